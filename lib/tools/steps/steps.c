/* Running a step, unless its folder shows that it has been run. */
#include "tools/steps/steps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pipeline.h"

/* Holds the checksum of the step's command and inputs, and the seconds that it has taken. */
#define STAMP_NAME ".firn_step"

static firn_status find_earlier(const char *results, firn_steps *steps, firn_error *err)
{
    enum { ROOM_FOR_NAMES = 256 };
    if (strlen(steps->folder) > PATH_MAX - ROOM_FOR_NAMES)
        return firn_fail(err, FIRN_BAD_INPUT, "the name of --o is too long");
    firn_path root = firn_steps_path(steps, "%s", "");
    FIRN_TRY(firn_folder_prepare_for(root.text, err));
    FIRN_TRY(firn_earlier_files_find(root.text, results, &steps->earlier, err));
    for (int row = 0; row < FIRN_MAX_OPTIONS; row++) {
        const char *given = steps->common->parsed->given[row];
        for (int i = 0; given && i < steps->earlier.count; i++)
            if (firn_file_is_same(given, steps->earlier.files[i].path))
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "the results would replace the input '%s'; give another --o",
                                 given);
    }
    return FIRN_OK;
}

firn_status firn_steps_open(const firn_common_args *common, const char *folder, const char *results,
                            firn_steps *steps, firn_error *err)
{
    *steps = (firn_steps){.common = common, .folder = folder};
    firn_status status =
        firn_team_leads(common->team) ? find_earlier(results, steps, err) : FIRN_OK;
    return firn_steps_share(steps, status, NULL, 0, err);
}

void firn_steps_close(firn_steps *steps)
{
    for (int i = 0; i < steps->count; i++)
        firn_text_free(&steps->records[i].command);
    free(steps->records);
    firn_earlier_files_release(&steps->earlier);
    *steps = (firn_steps){0};
}

firn_status firn_steps_share(const firn_steps *steps, firn_status status, void *data, size_t bytes,
                             firn_error *err)
{
    firn_team *team = steps->common->team;
    FIRN_TRY(team->agree(team, "deciding on the next step", status, err));
    if (bytes > 0)
        team->broadcast(team, FIRN_LEADER, data, bytes);
    return status;
}

double firn_steps_seconds(const firn_steps *steps)
{
    double sum = 0;
    for (int i = 0; i < steps->count; i++)
        sum += steps->records[i].seconds;
    return sum;
}

/* ---- The leader's part ---- */

typedef enum { FRESH, BEGUN, FINISHED } progress;

typedef struct {
    progress found;
    uint32_t checksum;
    double seconds;
} stamp;

static firn_path file_of(const firn_step *step, const char *name)
{
    return firn_steps_path(step->steps, "%s/%s", step->name.text, name);
}

static firn_status read_stamp(const firn_step *step, const char *result, stamp *out,
                              firn_error *err)
{
    firn_digest sum = {0};
    firn_digest_add(&sum, step->words.bytes, step->counted);
    firn_digest_add(&sum, &step->steps->images, sizeof step->steps->images);
    for (int i = 0; i < step->input_count; i++) {
        firn_digest file = {0};
        FIRN_TRY(firn_file_digest(step->words.bytes + step->inputs[i], &file, err));
        firn_digest_add(&sum, &file.checksum, sizeof file.checksum);
    }
    *out = (stamp){.checksum = sum.checksum};

    char *text = NULL, *rest = NULL;
    size_t size = 0;
    firn_error absent;
    if (firn_file_read(file_of(step, STAMP_NAME).text, &text, &size, &absent) == FIRN_OK &&
        strtoul(text, &rest, 16) == sum.checksum) {
        bool has_ended = firn_file_exists(file_of(step, firn_pipeline_marker_name(FIRN_OK)).text);
        out->seconds = strtod(rest, NULL);
        out->found = !has_ended                                     ? BEGUN
                     : firn_file_exists(file_of(step, result).text) ? FINISHED
                                                                    : FRESH;
    }
    free(text);
    return FIRN_OK;
}

static firn_status write_stamp(const firn_step *step, const stamp *mark, firn_error *err)
{
    firn_text text = {0};
    firn_text_printf(&text, "%08" PRIx32 " %.2f\n", mark->checksum, mark->seconds);
    return firn_file_write_text(file_of(step, STAMP_NAME).text, &text, err);
}

static firn_status add_record(const firn_step *step, char *const *argv, firn_error *err)
{
    firn_steps *steps = step->steps;
    FIRN_TRY(FIRN_GROW(steps->records, steps->count, err));
    firn_step_record *record = &steps->records[steps->count++];
    *record = (firn_step_record){.name = step->name};
    for (char *const *word = argv; *word; word++) {
        firn_text_append(&record->command, " ", word != argv);
        firn_text_append_shell_word(&record->command, *word);
    }
    return firn_text_check(&record->command, err);
}

static firn_status open_log(const firn_step *step, const char *name, const char *mode, FILE **file,
                            firn_error *err)
{
    firn_path path = file_of(step, name);
    *file = fopen(path.text, mode);
    return *file
               ? FIRN_OK
               : firn_fail(err, FIRN_IO_ERROR, "cannot write '%s': %s", path.text, strerror(errno));
}

/* A step may write over any file in its folder. */
static firn_status spare_inputs(const firn_step *step, firn_error *err)
{
    char folder[PATH_MAX], input[PATH_MAX];
    if (!realpath(file_of(step, "").text, folder))
        return FIRN_OK;
    size_t length = strlen(folder);
    for (int row = 0; row < FIRN_MAX_OPTIONS; row++) {
        const char *given = step->steps->common->parsed->given[row];
        if (given && realpath(given, input) && strncmp(input, folder, length) == 0 &&
            input[length] == '/')
            return firn_fail(err, FIRN_BAD_INPUT,
                             "the step %s would replace the input '%s'; give another --o",
                             step->name.text, given);
    }
    return FIRN_OK;
}

static firn_status prepare_folder(const firn_step *step, const stamp *mark, firn_inner_log *log,
                                  firn_error *err)
{
    firn_steps *steps = step->steps;
    const firn_status outcomes[] = {FIRN_OK, FIRN_BAD_INPUT, FIRN_ABORTED};
    FIRN_TRY(spare_inputs(step, err));
    FIRN_TRY(firn_earlier_files_move(&steps->earlier, err));
    firn_earlier_files_release(&steps->earlier);
    FIRN_TRY(firn_folder_prepare_for(file_of(step, "").text, err));
    for (size_t i = 0; i < sizeof outcomes / sizeof *outcomes; i++)
        unlink(file_of(step, firn_pipeline_marker_name(outcomes[i])).text);
    FIRN_TRY(write_stamp(step, mark, err));

    firn_text note = {0};
    firn_text_printf(&note, "%s\n", steps->records[steps->count - 1].command.bytes);
    FIRN_TRY(firn_file_write_text(file_of(step, "note.txt").text, &note, err));
    FIRN_TRY(open_log(step, "run.out", mark->found == BEGUN ? "ae" : "we", &log->lines, err));
    return open_log(step, "run.err", "we", &log->warnings, err);
}

static void repeat_warnings(const firn_step *step)
{
    static const char mark[] = "WARNING: ";
    char *text = NULL;
    size_t size = 0;
    firn_error absent;
    if (step->steps->hides_warnings ||
        firn_file_read(file_of(step, "run.err").text, &text, &size, &absent) != FIRN_OK)
        return;
    char *error = strstr(text, "\nERROR: ");
    if (error)
        error[1] = '\0';
    for (char *start = strstr(text, mark), *next = NULL; start; start = next) {
        start += strlen(mark);
        next = strstr(start, "\nWARNING: ");
        int length = next ? (int)(next - start) : (int)strlen(start) - 1;
        firn_log_warning("%s: %.*s", step->name.text, length, start);
        next = next ? next + 1 : NULL;
    }
    free(text);
}

static firn_status leave_marker(const firn_step *step, const stamp *mark, firn_status outcome,
                                firn_error *err)
{
    FIRN_TRY(write_stamp(step, mark, err));
    return firn_file_write(file_of(step, firn_pipeline_marker_name(outcome)).text, "", 0, err);
}

/* ---- Every rank's ---- */

typedef struct {
    char name[64];
    int argc;
    char **argv;
    void *settings;
    firn_inner_log log;
} launch;

static firn_status list_words(const firn_step *step, launch *job, firn_error *err)
{
    FIRN_TRY(firn_text_check(&step->words, err));
    FIRN_TRY(FIRN_ALLOCATE(job->argv, (int64_t)step->words.length + 3, err));
    snprintf(job->name, sizeof job->name, "%s%s", step->kind->command->name,
             step->kind->has_team ? firn_program_suffix : "");
    job->argv[job->argc++] = job->name;
    for (size_t i = 0; i < step->words.length; i += strlen(step->words.bytes + i) + 1)
        job->argv[job->argc++] = step->words.bytes + i;
    job->settings = firn_allocate(1, step->kind->settings_bytes, err);
    return firn_allocation_status(job->settings);
}

/* Collective. */
static firn_status run_program(const firn_step *step, launch *job, firn_error *err)
{
    const firn_step_program *kind = step->kind;
    firn_team *team = step->steps->common->team, alone = firn_team_of_one();
    bool leads = firn_team_leads(team);
    firn_status status = FIRN_OK;
    team->enter(team, step->name.text);
    if (leads)
        firn_log_enter(&job->log);
    if (leads || kind->has_team)
        status = firn_program_run_within(kind->command, kind->program, job->settings, job->argc,
                                         job->argv, kind->has_team ? team : &alone, err);
    if (leads) {
        firn_log_leave();
        if (status != FIRN_OK)
            fprintf(job->log.warnings, "%s: %s\n", status == FIRN_ABORTED ? "ABORTED" : "ERROR",
                    err->message);
        fflush(job->log.warnings);
    }
    return firn_steps_share(step->steps, status, NULL, 0, err);
}

/* Collective. */
static firn_status work(const firn_step *step, launch *job, stamp *mark, firn_error *err)
{
    static char resume[] = "--resume";
    firn_steps *steps = step->steps;
    bool leads = firn_team_leads(steps->common->team);
    double start_s = firn_clock_seconds();
    firn_status status = firn_pipeline_check_stop(err);
    if (leads && status == FIRN_OK)
        status = prepare_folder(step, mark, &job->log, err);
    FIRN_TRY(firn_steps_share(steps, status, NULL, 0, err));
    firn_log_line(" %s: %s%s", step->name.text, job->name, mark->found == BEGUN ? ", resumed" : "");
    if (leads && steps->announce)
        steps->announce(steps->context);
    if (mark->found == BEGUN && step->kind->resumes)
        job->argv[job->argc++] = resume;

    status = run_program(step, job, err);
    if (status == FIRN_BAD_INPUT) /* which may be a checkpoint, so the next run starts afresh */
        mark->checksum = 0;
    mark->seconds += firn_clock_seconds() - start_s;
    firn_error unreported;
    firn_status marked =
        leads ? leave_marker(step, mark, status, status == FIRN_OK ? err : &unreported) : FIRN_OK;
    return status != FIRN_OK ? status : firn_steps_share(steps, marked, NULL, 0, err);
}

firn_status firn_step_run(firn_step *step, const char *result, firn_error *err)
{
    firn_steps *steps = step->steps;
    bool leads = firn_team_leads(steps->common->team);
    firn_step_forward_resources(step, (const char *const[]){NULL});
    firn_step_flags(step, "--j %d", steps->common->thread_count);

    launch job = {0};
    stamp mark = {0};
    int index = steps->count;
    firn_status status = list_words(step, &job, err);
    if (leads && status == FIRN_OK)
        status = add_record(step, job.argv, err);
    if (leads && status == FIRN_OK)
        status = read_stamp(step, result, &mark, err);
    status = firn_steps_share(steps, status, &mark, sizeof mark, err);
    if (status == FIRN_OK && mark.found == FINISHED)
        firn_log_line(" %s: done before", step->name.text);
    else if (status == FIRN_OK)
        status = work(step, &job, &mark, err);

    if (index < steps->count) {
        firn_step_record *record = &steps->records[index];
        record->seconds = mark.seconds;
        record->has_ended = true;
        record->outcome = status;
        repeat_warnings(step);
    }
    if (status != FIRN_OK)
        firn_error_context(err, "%s", file_of(step, "").text);
    if (job.log.lines)
        fclose(job.log.lines);
    if (job.log.warnings)
        fclose(job.log.warnings);
    free(job.settings);
    free((void *)job.argv);
    firn_text_free(&step->words);
    return status;
}
