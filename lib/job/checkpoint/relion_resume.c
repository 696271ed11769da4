#include "job/checkpoint/relion_resume.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/output_root.h"
#include "job/checkpoint/checkpoint.h"
#include "job/checkpoint/root_files.h"

/* ---- Whose checkpoints lie under a root ---- */

static firn_phrase identify(const firn_parsed *parsed)
{
    firn_phrase line;
    snprintf(line.text, sizeof line.text, "%08" PRIx32 "\n", firn_line_identity(parsed->given));
    return line;
}

static void name_label(const char *root, char path[PATH_MAX])
{
    int folder_length = (int)firn_path_folder_length(root);
    snprintf(path, PATH_MAX, "%.*s.%s.handed_over", folder_length, root, root + folder_length);
}

static bool is_labelled_as(const firn_parsed *parsed, const char *root)
{
    char path[PATH_MAX], *text = NULL;
    size_t size = 0;
    firn_error ignored;
    name_label(root, path);
    bool same = firn_file_read(path, &text, &size, &ignored) == FIRN_OK &&
                strcmp(text, identify(parsed).text) == 0;
    free(text);
    return same;
}

/* All but the files that the line itself starts from. A checkpoint that cannot be read is for
 * RELION to report, and nothing counts as replaceable then. */
static firn_status list_replaceable(const firn_parsed *parsed, const char *root,
                                    firn_earlier_files *list, firn_error *err)
{
    const char *path = firn_option_given_text(parsed, "continue");
    firn_checkpoint *from = NULL;
    firn_status status = FIRN_OK;
    if (!path || (firn_checkpoint_open(path, &from, err) == FIRN_OK &&
                  firn_checkpoint_load(from, false, err) == FIRN_OK))
        status = firn_root_find_earlier(root, from, list, err);
    firn_checkpoint_free(from);
    for (int row = 0; row < FIRN_MAX_OPTIONS; row++)
        firn_earlier_files_keep(list, parsed->given[row]);
    return status;
}

firn_status firn_relion_root_prepare(const firn_parsed *parsed, bool *busy, firn_error *err)
{
    const char *root = firn_option_given_text(parsed, "o");
    if (!root)
        return FIRN_OK;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s.", (int)firn_path_folder_length(root), root);
    if (!firn_file_exists(path)) /* RELION refuses such a job */
        return FIRN_OK;

    firn_root_claim claim = {0};
    firn_earlier_files list = {0};
    firn_status status = firn_root_claim_take(root, &claim, busy, err);
    if (status == FIRN_OK)
        status = list_replaceable(parsed, root, &list, err);
    if (status == FIRN_OK)
        status = firn_earlier_files_move(&list, err);
    firn_phrase line = identify(parsed);
    name_label(root, path);
    if (status == FIRN_OK)
        status = firn_file_write(path, line.text, strlen(line.text), err);
    firn_earlier_files_release(&list);
    firn_root_claim_release(&claim);
    return status;
}

/* ---- The checkpoint to go on from ---- */

/* Gives each optimiser file once, the newest first. Iteration 0 holds no work. */
static const char *take_newest(firn_earlier_files *list)
{
    firn_earlier_file *newest = NULL;
    for (int i = 0, highest = 0; i < list->count; i++) {
        firn_earlier_file *file = &list->files[i];
        int iteration = firn_root_iteration_in(file->ending);
        if (!file->stays && iteration > highest && firn_ends_with(file->path, "_optimiser.star")) {
            highest = iteration;
            newest = file;
        }
    }
    if (!newest)
        return NULL;
    newest->stays = true;
    return newest->path;
}

static firn_status choose(const firn_parsed *parsed, const char *root, firn_earlier_files *list,
                          char chosen[PATH_MAX], firn_error *err)
{
    const char *path = take_newest(list);
    if (!path)
        return FIRN_OK;
    if (!is_labelled_as(parsed, root))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' was not written for this command line. Go on from it with "
                         "--continue, or leave out --resume to start afresh",
                         path);
    for (; path; path = take_newest(list)) {
        firn_checkpoint *checkpoint = NULL;
        firn_status status = firn_checkpoint_open(path, &checkpoint, err);
        if (status == FIRN_OK)
            status = firn_checkpoint_load(checkpoint, true, err);
        if (status == FIRN_OK && checkpoint->record.format > 0)
            status = firn_fail(err, FIRN_BAD_INPUT, "'%s' comes from another job", path);
        firn_checkpoint_free(checkpoint);
        if (status == FIRN_OK)
            snprintf(chosen, PATH_MAX, "%s", path);
        if (status != FIRN_BAD_INPUT)
            return status;
    }
    firn_error_context(err, "RELION has left no complete checkpoint");
    return FIRN_BAD_INPUT;
}

/* ---- The line ---- */

/* RELION forgets some options on continuing and passes over those that are fixed, so the line is
 * repeated. These would instead begin a multi-body refinement anew, or undo what was learnt. */
static bool is_only_for_the_start(const firn_parsed *parsed, const char *word)
{
    static const char *const of_bodies[] = {"--multibody_masks", "--ini_high", "--healpix_order",
                                            "--offset_range", "--offset_step"};
    for (size_t i = 0; i < sizeof of_bodies / sizeof *of_bodies; i++)
        if (strcmp(word, of_bodies[i]) == 0)
            return firn_option_given(parsed, "multibody_masks");
    return strcmp(word, "--continue") == 0 || strcmp(word, "--offset") == 0 ||
           strcmp(word, "--sigma_off") == 0;
}

firn_status firn_relion_line_make(const firn_parsed *parsed, int argc, char *const *argv,
                                  firn_relion_line *line, firn_error *err)
{
    const char *root = firn_option_given_text(parsed, "o");
    firn_earlier_files list = {0};
    firn_status status = FIRN_OK;
    if (root && firn_option_given(parsed, "resume")) {
        status = list_replaceable(parsed, root, &list, err);
        if (status == FIRN_OK)
            status = choose(parsed, root, &list, line->checkpoint, err);
        if (status != FIRN_OK)
            firn_error_context(err, "--resume");
    }
    firn_earlier_files_release(&list);
    FIRN_TRY(status);

    FIRN_TRY(FIRN_ALLOCATE(line->words, argc + 2, err));
    for (int i = 0; i < argc; i++) {
        if (line->checkpoint[0] && is_only_for_the_start(parsed, argv[i]))
            i++;
        else if (strcmp(argv[i], "--resume") != 0)
            line->words[line->count++] = argv[i];
    }
    if (line->checkpoint[0]) {
        line->words[line->count++] = "--continue";
        line->words[line->count++] = line->checkpoint;
    }
    return FIRN_OK;
}
