#include "tools/simulate/folder.h"

#include <stdarg.h>
#include <string.h>

#include "base/file.h"
#include "tools/common/names.h"
#include "tools/simulate/tilts.h"
#include "tools/simulate/truth.h"

enum { LONGEST_NAME = 64 };

firn_simulated_path firn_simulated_path_of(const firn_simulation *settings, const char *name, ...)
{
    firn_simulated_path path;
    int length = snprintf(path.text, sizeof path.text, "%s/", settings->folder);
    va_list arguments;
    va_start(arguments, name);
    (void)vsnprintf(path.text + length, sizeof path.text - (size_t)length, name, arguments);
    va_end(arguments);
    return path;
}

/* Files that only some simulations have. */
static const char *const optional_names[] = {
    "core_mask.mrc",    "micrographs_ctf.star", "coordinates.star",     "resting_mask.mrc",
    "turning_mask.mrc", "tomograms.star",       "optimisation_set.star"};

static firn_status check_absent(const firn_simulation *settings, const char *name, firn_error *err)
{
    if (firn_file_exists(firn_simulated_path_of(settings, "%s", name).text))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' exists and is not from a simulation; give another --o",
                         firn_simulated_path_of(settings, "%s", name).text);
    return FIRN_OK;
}

/* truth.star is written first, and so marks a folder whose files may be replaced. */
static firn_status check_folder(const firn_simulation *settings, firn_error *err)
{
    static const char *const names[] = {"particles.star", "reference.mrc", "truth_1.mrc",
                                        FIRN_SIMULATED_STACKS};
    if (firn_file_exists(firn_simulated_path_of(settings, "truth.star").text))
        return FIRN_OK;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        FIRN_TRY(check_absent(settings, names[i], err));
    for (size_t i = 0; i < sizeof optional_names / sizeof *optional_names; i++)
        FIRN_TRY(check_absent(settings, optional_names[i], err));
    if (settings->tilt_count > 0)
        return check_absent(settings, FIRN_SIMULATED_SERIES, err);
    return settings->micrographs ? check_absent(settings, FIRN_SIMULATED_MICROGRAPHS, err)
                                 : FIRN_OK;
}

static bool is_written_map(const firn_simulation *settings, const char *path)
{
    bool written = firn_file_is_same(path, firn_simulated_path_of(settings, "reference.mrc").text);
    for (size_t i = 0; i < sizeof optional_names / sizeof *optional_names; i++)
        written |=
            firn_file_is_same(path, firn_simulated_path_of(settings, "%s", optional_names[i]).text);
    for (int k = 1; k <= FIRN_MOST_SIMULATED_CLASSES; k++)
        written |=
            firn_file_is_same(path, firn_simulated_path_of(settings, "truth_%d.mrc", k).text);
    return written;
}

static firn_status spare_inputs(const firn_simulation *settings, firn_error *err)
{
    for (const char *rest = settings->map_paths; rest && *rest;) {
        char path[PATH_MAX];
        size_t length = strcspn(rest, ",");
        snprintf(path, sizeof path, "%.*s", (int)length, rest);
        if (is_written_map(settings, path))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--o %s would replace the input '%s'; choose another folder",
                             settings->folder, path);
        rest += length + (rest[length] == ',');
    }
    return FIRN_OK;
}

firn_status firn_simulation_write_particles(const firn_simulation *settings, bool complete,
                                            firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_truth_describe(settings, complete, star);
    firn_status status =
        settings->tilt_count > 0 ? firn_tilts_describe(settings, complete, star, err) : FIRN_OK;
    if (status == FIRN_OK)
        status = firn_star_write(
            star,
            firn_simulated_path_of(settings, "%s.star", complete ? "truth" : "particles").text,
            err);
    firn_star_free(star);
    return status;
}

/* An old particles.star must not outlast its stacks, nor an old class pass for a new one. */
firn_status firn_simulation_claim_folder(const firn_simulation *settings, firn_error *err)
{
    FIRN_TRY(firn_folder_create(settings->folder, err));
    if (firn_file_exists(firn_simulated_path_of(settings, "truth.star").text)) {
        FIRN_TRY(firn_remove_output(firn_simulated_path_of(settings, "particles.star").text, err));
        for (int k = settings->class_count; k < FIRN_MOST_SIMULATED_CLASSES; k++)
            FIRN_TRY(firn_remove_output(
                firn_simulated_path_of(settings, "truth_%d.mrc", k + 1).text, err));
        for (size_t i = 0; i < sizeof optional_names / sizeof *optional_names; i++)
            FIRN_TRY(firn_remove_output(
                firn_simulated_path_of(settings, "%s", optional_names[i]).text, err));
    }
    FIRN_TRY(firn_simulation_write_particles(settings, true, err));
    if (settings->micrographs && settings->tilt_count == 0)
        FIRN_TRY(firn_folder_create(
            firn_simulated_path_of(settings, FIRN_SIMULATED_MICROGRAPHS).text, err));
    return firn_folder_create(firn_simulated_path_of(settings, FIRN_SIMULATED_STACKS).text, err);
}

firn_status firn_simulation_check_folder(const firn_simulation *settings, firn_error *err)
{
    if (!settings->folder || strlen(settings->folder) + LONGEST_NAME >= PATH_MAX)
        return firn_fail(err, FIRN_BAD_INPUT, "--o must name a folder, in under %d characters",
                         PATH_MAX - LONGEST_NAME);
    FIRN_TRY(spare_inputs(settings, err));
    return check_folder(settings, err);
}
