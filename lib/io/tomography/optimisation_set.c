#include "io/tomography/optimisation_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "io/stack.h"

static const char *const labels[3] = {"rlnTomoParticlesFile", "rlnTomoTomogramsFile",
                                      "rlnTomoTrajectoriesFile"};

static bool is_named(const char *path)
{
    return path && path[0] != '\0' && strcmp(path, "None") != 0;
}

/* Gives *path, which the caller frees, only if a column names a file in the set's folder. */
static firn_status look_beside(const firn_table *block, int column, const char *set_path,
                               const char **name, char **path, firn_error *err)
{
    int folder_length = (int)firn_path_folder_length(set_path);
    if (firn_table_type(block, column) != FIRN_STAR_TEXT || folder_length == 0)
        return FIRN_OK;
    *name = firn_table_texts(block, firn_table_label(block, column))[0];
    if (!is_named(*name) || **name == '/')
        return FIRN_OK;
    FIRN_TRY(firn_format(path, err, "%.*s%s", folder_length, set_path, *name));
    if (!firn_file_exists(*path)) {
        free(*path);
        *path = NULL;
    }
    return FIRN_OK;
}

/* If one file is only in the set's folder, all paths start from there: the working directory may
 * hold another job's particles.star. A file that is nowhere keeps its name, and may not be needed.
 */
static firn_status settle_paths(firn_table *block, const char *set_path, firn_error *err)
{
    bool from_folder = false;
    for (int pass = 0; pass < 2; pass++)
        for (int c = 0; c < firn_table_column_count(block); c++) {
            const char *name = NULL;
            char *path = NULL;
            FIRN_TRY(look_beside(block, c, set_path, &name, &path, err));
            from_folder = from_folder || (path && !firn_file_exists(name));
            if (pass == 1 && from_folder && path)
                firn_table_set_text(block, firn_table_label(block, c), 0, path);
            free(path);
        }
    if (from_folder)
        firn_log_note("files of '%s' were found from its folder, not from the working directory",
                      set_path);
    return firn_table_check(block, err);
}

firn_status firn_optimisation_set_read(const char *path, firn_star **out, firn_error *err)
{
    FIRN_TRY(firn_star_read(path, out, err));
    while (firn_star_block_count(*out) > 0) {
        firn_table *block = firn_star_block(*out, 0);
        if (firn_table_row_count(block) == 1 &&
            (firn_table_has(block, labels[0]) || firn_table_has(block, labels[1])))
            return settle_paths(block, path, err);
        firn_table_free(firn_star_take(*out, 0));
    }
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' is no optimisation set, which has one %s and one %s; particles and "
                     "tomograms have options of their own",
                     path, labels[0], labels[1]);
}

const char *firn_optimisation_set_entry(const firn_star *set, const char *label)
{
    const char *const *names = firn_table_texts(firn_star_block(set, 0), label);
    return names && is_named(names[0]) ? names[0] : NULL;
}

static firn_status take_names(const firn_star *set, const char *set_path, char **paths[3],
                              firn_error *err)
{
    for (int i = 0; i < 3; i++) {
        const char *name = firn_optimisation_set_entry(set, labels[i]);
        bool beside_set = false;
        if (*paths[i] || !name)
            continue;
        FIRN_TRY_IN(firn_locate_file(name, set_path, paths[i], &beside_set, err), err, "'%s': %s",
                    set_path, labels[i]);
    }
    return FIRN_OK;
}

firn_status firn_tomo_files_find(const char *set_path, const char *particles, const char *tomograms,
                                 const char *trajectories, firn_tomo_files *out, firn_error *err)
{
    *out = (firn_tomo_files){0};
    const char *given[3] = {particles, tomograms, trajectories};
    char **paths[3] = {&out->particles, &out->tomograms, &out->trajectories};
    bool beside = false;
    for (int i = 0; i < 3; i++)
        if (is_named(given[i]))
            FIRN_TRY(firn_locate_file(given[i], "", paths[i], &beside, err));
    if (is_named(set_path)) {
        firn_star *set = NULL;
        firn_status status = firn_optimisation_set_read(set_path, &set, err);
        if (status == FIRN_OK)
            status = take_names(set, set_path, paths, err);
        firn_star_free(set);
        FIRN_TRY(status);
    }
    if (out->particles && out->tomograms)
        return FIRN_OK;
    const char *missing = out->particles ? "tomograms" : "particles";
    if (is_named(set_path))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' names no %s; add %s, or give that file too",
                         set_path, missing, labels[out->particles != NULL]);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "no %s are given; give an optimisation set, or both particles and tomograms",
                     missing);
}

void firn_tomo_files_release(firn_tomo_files *files)
{
    free(files->particles);
    free(files->tomograms);
    free(files->trajectories);
    *files = (firn_tomo_files){0};
}

firn_status firn_optimisation_set_write(const char *path, const char *particles,
                                        const char *tomograms, const char *trajectories,
                                        firn_error *err)
{
    firn_star *set = NULL;
    FIRN_TRY(firn_star_create(&set, err));
    firn_table *block = firn_star_add_pairs(set, "");
    firn_table_put_text(block, labels[0], particles);
    firn_table_put_text(block, labels[1], tomograms);
    if (is_named(trajectories))
        firn_table_put_text(block, labels[2], trajectories);
    firn_status status = firn_star_write(set, path, err);
    firn_star_free(set);
    return status;
}
