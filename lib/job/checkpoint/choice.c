#include "job/checkpoint/choice.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "job/checkpoint/root_files.h"

#define ENDING "_optimiser.star"

enum { FINAL = INT_MAX }; /* the number of the set that ends an auto-refinement */

/* What the leader tells the others. */
typedef struct {
    char path[PATH_MAX]; /* "" to start afresh */
    bool same_line;
} choice;

/* ---- The checkpoints under a root ---- */

/* The number in a name such as "_it012_optimiser.star", or -1. */
static int number_in(const char *name)
{
    if (strcmp(name, ENDING) == 0)
        return FINAL;
    int number = firn_root_iteration_in(name);
    return number >= 0 && strcmp(name + strlen("_it") + strspn(name + 3, "0123456789"), ENDING) == 0
               ? number
               : -1;
}

/* Puts into `found` the optimiser file with the highest number below *number, and lowers that; or
 * gives "". The folder is read again each time, since the first is nearly always the one. */
static firn_status find_older(const char *root, int64_t *number, choice *found, firn_error *err)
{
    firn_text endings = {0};
    int cause = firn_folder_list(root, &endings), best = -1;
    found->path[0] = '\0';
    for (size_t at = 0; at < endings.length; at += strlen(endings.bytes + at) + 1) {
        int candidate = number_in(endings.bytes + at);
        if (candidate > best && candidate < *number) {
            best = candidate;
            snprintf(found->path, sizeof found->path, "%s%s", root, endings.bytes + at);
        }
    }
    firn_text_free(&endings);
    *number = best;
    return cause ? firn_fail(err, FIRN_IO_ERROR, "cannot list the folder of '%s': %s", root,
                             strerror(cause))
                 : FIRN_OK;
}

static firn_status open_verified(const char *path, firn_checkpoint **out, firn_error *err)
{
    FIRN_TRY(firn_checkpoint_open(path, out, err));
    return firn_checkpoint_load(*out, true, err);
}

static bool is_newer_format(const firn_checkpoint *checkpoint)
{
    return checkpoint && checkpoint->record.format > FIRN_CHECKPOINT_FORMAT;
}

static void discard(firn_checkpoint **checkpoint)
{
    firn_checkpoint_free(*checkpoint);
    *checkpoint = NULL;
}

/* Adds to the error about a damaged checkpoint where to go on from. */
static void name_newest_complete(const char *damaged_path, firn_error *err)
{
    char root[PATH_MAX];
    snprintf(root, sizeof root, "%s", damaged_path);
    char *ending = root;
    while (*ending && number_in(ending) < 0)
        ending++;
    if (!*ending)
        return;
    *ending = '\0';

    firn_error cause = *err, ignored;
    choice other;
    for (int64_t number = FINAL; find_older(root, &number, &other, &ignored) == FIRN_OK;) {
        if (number < 0) {
            firn_error_set(err, "%s\nThere is no complete checkpoint of '%s'", cause.message, root);
            return;
        }
        firn_checkpoint *checkpoint = NULL;
        firn_status status = open_verified(other.path, &checkpoint, &ignored);
        firn_checkpoint_free(checkpoint);
        if (status == FIRN_OK) {
            firn_error_set(err, "%s\nThe newest complete checkpoint is %s", cause.message,
                           other.path);
            return;
        }
    }
}

/* ---- Choosing, on the leader ---- */

/* A checkpoint that cannot be read just now is an error: passing over it would overwrite it. */
static firn_status find_own(const firn_settings *settings, choice *chosen, firn_checkpoint **out,
                            firn_error *err)
{
    choice foreign = {0};
    for (int64_t number = (int64_t)FINAL + 1;; discard(out)) {
        FIRN_TRY(find_older(settings->output_root, &number, chosen, err));
        if (number < 0)
            break;
        firn_status status = firn_checkpoint_open(chosen->path, out, err);
        if (status == FIRN_OK && ((*out)->record.format == 0 ||
                                  (*out)->record.line != firn_line_identity(settings->typed))) {
            foreign = foreign.path[0] ? foreign : *chosen;
            continue;
        }
        if (status == FIRN_OK)
            status = firn_checkpoint_load(*out, true, err);
        if (status != FIRN_BAD_INPUT || is_newer_format(*out))
            return status;
        firn_log_warning("--resume passes over '%s': %s", chosen->path, err->message);
    }
    if (foreign.path[0] && !settings->continue_path)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' comes from another command line. Go on from it with --continue, or "
                         "leave out --resume to start afresh",
                         foreign.path);
    return FIRN_OK;
}

/* Bodies start from half sets, which the final files of a consensus have joined. */
static firn_status find_consensus(choice *chosen, firn_error *err)
{
    firn_checkpoint *named = NULL;
    firn_error ignored; /* whoever opens it next reports that */
    const char *bodies = "None";
    bool is_final =
        firn_checkpoint_open(chosen->path, &named, &ignored) == FIRN_OK && named->converged &&
        (firn_table_get_text(named->optimiser.general, "rlnBodyStarFile", 0, &bodies, &ignored) !=
             FIRN_OK ||
         strcmp(bodies, "None") == 0);
    firn_checkpoint_free(named);
    if (!is_final || !firn_ends_with(chosen->path, ENDING))
        return FIRN_OK;
    choice root = *chosen;
    root.path[strlen(root.path) - strlen(ENDING)] = '\0';
    int64_t number = FINAL;
    FIRN_TRY(find_older(root.path, &number, chosen, err));
    if (number >= 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "a multi-body refinement starts from the last iteration with half sets, but "
                     "there is no '%s_itNNN" ENDING "'",
                     root.path);
}

static firn_status choose(const firn_settings *settings, choice *chosen, firn_checkpoint **out,
                          firn_error *err)
{
    if (settings->resume) {
        firn_status status = find_own(settings, chosen, out, err);
        if (status != FIRN_OK)
            firn_error_context(err, "--resume");
        chosen->same_line = *out != NULL;
        if (status != FIRN_OK || *out)
            return status;
    }
    if (!settings->continue_path) {
        firn_log_note("--resume found no checkpoint of '%s', so the job starts afresh",
                      settings->output_root);
        return FIRN_OK;
    }
    snprintf(chosen->path, sizeof chosen->path, "%s", settings->continue_path);
    if (settings->bodies_path)
        FIRN_TRY_IN(find_consensus(chosen, err), err, "--continue %s", settings->continue_path);
    firn_status status = open_verified(chosen->path, out, err);
    if (status != FIRN_OK && !is_newer_format(*out))
        name_newest_complete(chosen->path, err);
    if (status != FIRN_OK)
        firn_error_context(err, "--continue %s", settings->continue_path);
    return status;
}

/* --continue takes its table from the checkpoint, and may be meant to try an edited mask. */
static firn_status verify_inputs(const firn_settings *settings, const choice *chosen,
                                 const firn_checkpoint *checkpoint, firn_error *err)
{
    if (!checkpoint || settings->allow_changed_inputs)
        return FIRN_OK;
    firn_status status =
        firn_input_files_verify(&checkpoint->record.inputs, !chosen->same_line, err);
    if (status != FIRN_OK)
        firn_error_context(err, "%s %s", chosen->same_line ? "--resume from" : "--continue",
                           chosen->path);
    return status;
}

/* ---- Taking it up, on every rank ---- */

/* The optimisation set that the job began with may have changed or gone. */
static void take_tomograms(const firn_table *optimiser, firn_settings *settings)
{
    const char *const *tomograms = firn_table_texts(optimiser, "rlnTomoTomogramsFile");
    const char *const *trajectories = firn_table_texts(optimiser, "rlnTomoTrajectoriesFile");
    if (!tomograms || !firn_settings_have_tilts(settings))
        return;
    settings->optimisation_set_path = NULL;
    settings->tomograms_path = tomograms[0];
    settings->trajectories_path = trajectories ? trajectories[0] : NULL;
}

static firn_status complete_settings(const firn_checkpoint *checkpoint, bool same_line,
                                     firn_settings *settings, bool *finished, firn_error *err)
{
    bool was_last = firn_record_number(&checkpoint->record, "is_last", 0) != 0;
    *finished = (checkpoint->converged || was_last) && same_line;
    if (*finished)
        return FIRN_OK;
    const char *kind = firn_checkpoint_foreign_kind(checkpoint);
    if (kind)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it comes from %s, which firn does not support: continue it with RELION",
                         kind);
    if (checkpoint->converged)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "this refinement has converged and its halves are joined; to go further, "
                         "continue from a numbered _itNNN" ENDING);
    FIRN_TRY(firn_settings_continue(checkpoint->optimiser.path, &checkpoint->record.stored,
                                    same_line, settings, err));
    settings->checkpoint = checkpoint;
    settings->resumed = same_line;
    settings->particles_path = checkpoint->data_path;
    take_tomograms(checkpoint->optimiser.general, settings);

    if (settings->renewed.bodies)
        return FIRN_OK;

    int last = firn_settings_last_iteration(settings);
    const char *flag = settings->auto_refine ? "auto_iter_max" : "iter";
    bool goes_on = checkpoint->iteration < last || settings->engine.skip_maximize ||
                   settings->force_converge || settings->join_halves;
    *finished = !goes_on && same_line;
    if (goes_on || same_line)
        return FIRN_OK;
    if (checkpoint->iteration > last)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--%s %d: iteration %d is done already; give the number of the last one",
                         flag, last, checkpoint->iteration);
    firn_log_warning("iteration %d was the last, so there is nothing to do: raise --%s", last,
                     flag);
    return FIRN_OK;
}

static firn_status load_chosen(const choice *chosen, firn_settings *settings, firn_checkpoint **out,
                               bool *finished, firn_error *err)
{
    if (!*out) {
        FIRN_TRY(firn_checkpoint_open(chosen->path, out, err));
        FIRN_TRY(firn_checkpoint_load(*out, false, err));
    }
    FIRN_TRY(complete_settings(*out, chosen->same_line, settings, finished, err));
    if (*finished)
        firn_log_line(" The job has finished already%s: see %s",
                      settings->auto_refine && !(*out)->converged ? ", but did not converge" : "",
                      chosen->path);
    else if (settings->renewed.bodies)
        firn_log_line(" The consensus is iteration %d, from %s", (*out)->iteration, chosen->path);
    else
        firn_log_line(" Continuing after iteration %d, from %s", (*out)->iteration, chosen->path);
    return FIRN_OK;
}

firn_status firn_checkpoint_take_up(firn_team *team, firn_settings *settings, firn_checkpoint **out,
                                    bool *finished, firn_error *err)
{
    *out = NULL;
    *finished = false;
    if (!settings->continue_path && !settings->resume)
        return FIRN_OK;
    choice chosen = {0};
    firn_status status = firn_team_leads(team) ? choose(settings, &chosen, out, err) : FIRN_OK;
    if (status == FIRN_OK)
        status = verify_inputs(settings, &chosen, *out, err);
    FIRN_TRY(team->agree(team, "verifying the checkpoint", status, err));
    team->broadcast(team, FIRN_LEADER, &chosen, sizeof chosen);
    if (!chosen.path[0])
        return FIRN_OK;
    status = load_chosen(&chosen, settings, out, finished, err);
    if (status != FIRN_OK)
        firn_error_context(err, "continuing from '%s'", chosen.path);
    return team->agree(team, "loading the checkpoint", status, err);
}
