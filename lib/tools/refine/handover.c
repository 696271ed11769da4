/* The refinements that firn leaves to RELION. A file that cannot be read is left for firn to
 * report. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/tomography/optimisation_set.h"
#include "job/checkpoint/checkpoint.h"
#include "job/checkpoint/relion_resume.h"
#include "job/settings/table.h"
#include "tools/program/handover.h"
#include "tools/program/outcome.h"
#include "tools/refine/refine.h"

typedef struct {
    char text[96]; /* "" if firn can do the job */
} obstacle;

static obstacle named(const char *prefix, const char *name)
{
    obstacle found = {""};
    if (name)
        snprintf(found.text, sizeof found.text, "%s%s", prefix, name);
    return found;
}

/* The first bytes of a file, as text. */
typedef struct {
    char bytes[1 << 16];
    size_t size;
} file_start;

static void read_start(const char *path, file_start *start)
{
    firn_reader *reader = NULL;
    firn_error ignored;
    if (!path || firn_reader_open(path, &reader, &ignored) != FIRN_OK ||
        firn_reader_read(reader, start->bytes, sizeof start->bytes - 1, &start->size, &ignored) !=
            FIRN_OK)
        start->size = 0;
    start->bytes[start->size] = '\0';
    firn_reader_close(reader);
}

static bool has_planar_references(const char *path)
{
    if (!path || !*path || strcmp(path, "None") == 0)
        return true;
    file_start start;
    read_start(path, &start);
    if (strstr(start.bytes, "_rlnReferenceImage"))
        return strstr(start.bytes, ".mrcs") != NULL;
    int32_t sizes[3] = {0};
    if (start.size >= sizeof sizes)
        memcpy(sizes, start.bytes, sizeof sizes);
    bool is_cube = sizes[0] == sizes[1] && sizes[1] == sizes[2] && sizes[0] != 0;
    return sizes[2] == 1 || (!is_cube && strstr(path, ".mrcs"));
}

/* RELION 3.1's subtomograms come with a volume for each CTF. */
static bool has_subtomograms(const char *path)
{
    static const char stacks[] = "_rlnTomoSubTomosAre2DStacks";
    file_start start;
    read_start(path, &start);
    const char *flag = strstr(start.bytes, stacks);
    if (flag && flag[strlen(stacks) + strspn(flag + strlen(stacks), " \t")] != '0')
        return false;
    return strstr(start.bytes, "\n_rlnTomoName") ||
           (strstr(start.bytes, "\n_rlnCtfImage") && strstr(start.bytes, "\n_rlnCoordinateZ"));
}

static obstacle examine_particles(const firn_parsed *parsed)
{
    const char *set = firn_option_given_text(parsed, "ios"),
               *own = firn_option_given_text(parsed, "i");
    const char *tomograms = firn_option_given_text(parsed, "tomograms");
    firn_tomo_files files = {0};
    firn_error ignored;
    bool found =
        set && firn_tomo_files_find(set, own, tomograms, NULL, &files, &ignored) == FIRN_OK;
    bool are_volumes = has_subtomograms(found ? files.particles : own);
    firn_tomo_files_release(&files);
    if (are_volumes)
        return named("", "3D subtomograms");
    bool helical = (set || tomograms) && firn_option_given(parsed, "helix");
    return named("", helical ? "helices in tilt stacks" : NULL);
}

static obstacle examine_checkpoint(const char *path, const char *forgotten)
{
    firn_checkpoint *checkpoint = NULL;
    firn_error ignored;
    obstacle found = {""};
    if (firn_checkpoint_open(path, &checkpoint, &ignored) == FIRN_OK &&
        checkpoint->record.format == 0 &&
        firn_checkpoint_load(checkpoint, false, &ignored) == FIRN_OK) {
        found = named("", firn_checkpoint_foreign_kind(checkpoint));
        if (!found.text[0])
            found = named("--", firn_stored_unsupported(&checkpoint->record.stored, forgotten));
    }
    firn_checkpoint_free(checkpoint);
    return found;
}

static obstacle examine(const firn_parsed *parsed, char *const *argv)
{
    const firn_option *option = firn_option_for_relion(parsed, argv);
    if (option)
        return named("--", option->name);
    const char *checkpoint = firn_option_given_text(parsed, "continue");
    if (checkpoint)
        return examine_checkpoint(checkpoint, firn_option_given_text(parsed, "forget"));
    obstacle found = examine_particles(parsed);
    if (found.text[0] || !firn_option_given(parsed, "split_random_halves"))
        return found;
    if (firn_option_given(parsed, "grad"))
        return named("", "a gradient refinement of half sets");
    bool has_map = !has_planar_references(firn_option_given_text(parsed, "ref"));
    return named("", has_map ? NULL : "a refinement of half sets without a 3D reference");
}

/* RELION would run the job without them, and only warn. */
static firn_status check_own_options(const firn_parsed *parsed, const char *reason, firn_error *err)
{
    static const char *const own[] = {"dry_run",    "nonuniform",        "auto_mask",
                                      "refine_ctf", "skip_bad_images",   "voltage",
                                      "cs",         "amplitude_contrast"};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (firn_option_given(parsed, own[i]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "firn does not support %s, and RELION does not know --%s; leave out "
                             "one of them",
                             reason, own[i]);
    return FIRN_OK;
}

/* The other ranks are turning into RELION's, so a failure cannot wait to be agreed on. */
static void prepare_root(const firn_parsed *parsed, const char *checkpoint)
{
    firn_error err;
    bool busy = false;
    firn_status status = checkpoint[0] ? FIRN_OK : firn_relion_root_prepare(parsed, &busy, &err);
    if (checkpoint[0])
        firn_log_note("--resume lets RELION continue from %s", checkpoint);
    if (status == FIRN_OK)
        return;
    firn_pipeline_begin(busy ? NULL : firn_option_given_text(parsed, "pipeline_control"));
    exit(firn_pipeline_exit_code(firn_outcome_report(status, &err)));
}

firn_status firn_hand_over_refinement(int argc, char *const *argv, firn_error *err)
{
    firn_parsed parsed;
    firn_options_scan(&firn_refine_command, argc, argv, &parsed);
    if (!firn_may_hand_over(&parsed, argc, argv))
        return FIRN_OK;
    obstacle found = examine(&parsed, argv);
    if (!found.text[0])
        return FIRN_OK;
    if (!firn_relion_is_at_hand(argv))
        return firn_hand_over(found.text, argc, argv, err); /* which says what is missing */
    FIRN_TRY(check_own_options(&parsed, found.text, err));

    firn_relion_line line = {0};
    firn_status status = firn_relion_line_make(&parsed, argc, argv, &line, err);
    if (status == FIRN_OK && firn_is_first_rank())
        prepare_root(&parsed, line.checkpoint);
    if (status == FIRN_OK)
        status = firn_hand_over(found.text, line.count, line.words, err);
    free((void *)line.words);
    return status;
}
