/* What a job's folder tells outside its tables: commands, markers and logs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/log.h"
#include "report/folder/files.h"

/* What follows that start of a line, whatever the indent and the case, or NULL. */
static const char *after(const char *line, const char *start)
{
    line += strspn(line, " ");
    return strncasecmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

/* ---- Headings ---- */

static void copy_line(const char *line, char *to, size_t capacity)
{
    size_t length = strcspn(line, "\r\n");
    while (length > 0 && line[length - 1] == ' ')
        length--;
    snprintf(to, capacity, "%.*s", (int)length, line);
}

firn_heading firn_heading_read(const char *path)
{
    static const char version_mark[] = "; version ";
    firn_heading heading = {"", ""};
    char text[sizeof heading.arguments] = "";
    size_t size = 0;
    firn_error err;
    firn_reader *reader = NULL;
    bool was_read = firn_reader_open(path, &reader, &err) == FIRN_OK &&
                    firn_reader_read(reader, text, sizeof text - 1, &size, &err) == FIRN_OK;
    firn_reader_close(reader);
    char *line_end = strchr(text, '\n');
    bool ours = after(text, "# firn_");
    if (!was_read || !line_end || !(ours || after(text, "# RELION ")))
        return heading;
    *line_end = '\0';
    if (strncmp(line_end + 1, "# ", 2) == 0)
        copy_line(line_end + 3, heading.arguments, sizeof heading.arguments);
    const char *mark = strstr(text, version_mark);
    char version[64];
    copy_line(mark ? mark + strlen(version_mark) : "", version, sizeof version);
    const char *own_version = after(version, "firn-");
    snprintf(heading.program, sizeof heading.program, "%s%s%s",
             ours || own_version ? "firn" : "RELION", mark ? " " : "",
             own_version ? own_version : version);
    return heading;
}

void firn_job_add_heading(firn_job *job, const firn_heading *heading, const char *program_name)
{
    if (!heading->program[0])
        return;
    firn_text_free(&job->program);
    firn_text_printf(&job->program, "%s", heading->program);
    firn_text line = {0};
    firn_text_printf(&line, "%s_%s %s\n", heading->program[0] == 'f' ? "firn" : "relion",
                     program_name, heading->arguments);
    if (heading->arguments[0] && !strstr(firn_text_string(&job->commands), firn_text_string(&line)))
        firn_text_printf(&job->commands, "%s", firn_text_string(&line));
    firn_text_free(&line);
}

/* ---- Logs ---- */

/* " Time 3: all=0.214 references=0.008 ..." */
static void read_firn_times(char *line, firn_job *job)
{
    for (char *rest = NULL, *word = strtok_r(line, " ", &rest); word;
         word = strtok_r(NULL, " ", &rest)) {
        char *sign = strchr(word, '=');
        if (!sign)
            continue;
        *sign = '\0';
        if (strcmp(word, "all") != 0 && strcmp(word, "write_background") != 0)
            firn_job_add_time(job, word, strtod(sign + 1, NULL));
    }
}

/* The last state of one of RELION's progress bars: "0.45/0.45 min .....". Negative for none. */
static double bar_seconds(const char *line)
{
    const char *last = strrchr(line, '\r');
    char *end = NULL;
    double elapsed = strtod(last ? last + 1 : line, &end);
    if (!last || *end != '/')
        return -1;
    end += strspn(end, "/0123456789. ");
    return after(end, "sec")   ? elapsed
           : after(end, "min") ? 60 * elapsed
           : after(end, "hrs") ? 3600 * elapsed
                               : -1;
}

static const char *announced_stage(const char *line)
{
    static const char *const stages[][2] = {
        {"Estimating initial noise", "read"},     {"Estimating accuracies", "accuracy"},
        {"Expectation iteration", "Expectation"}, {"Gradient optimisation", "Expectation"},
        {"Stochastic Gradient", "Expectation"},   {"Maximization", "maximise"},
    };
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++)
        if (after(line, stages[i][0]))
            return stages[i][1];
    return NULL;
}

/* Under MPI, other lines break a bar into pieces, so a stage takes the longest of its bars. */
static void read_times(char *log, firn_job *job)
{
    const char *stage = NULL;
    double counted_s = 0;
    for (char *line = strsep(&log, "\n"); line; line = strsep(&log, "\n")) {
        if (after(line, "Time ") && strstr(line, ": all=")) {
            read_firn_times(line, job);
        } else if (announced_stage(line)) {
            stage = announced_stage(line);
            counted_s = 0;
        } else if (stage && bar_seconds(line) > counted_s) {
            firn_job_add_time(job, stage, bar_seconds(line) - counted_s);
            counted_s = bar_seconds(line);
        }
    }
}

/* Lines without a mark belong to the warning or error before them. The log of a continued job
 * holds all of its runs, so the last error counts. */
static void read_complaints(char *log, firn_job *job)
{
    firn_text *to = NULL;
    for (char *line = strsep(&log, "\n"); line; line = strsep(&log, "\n")) {
        const char *warning = after(line, "WARNING:"), *words = line;
        const char *stop = after(line, "ERROR:") ? after(line, "ERROR:") : after(line, "ABORTED:");
        if (stop) {
            firn_text_free(to = &job->message);
            words = stop + strspn(stop, " ");
        } else if (after(line, "===") || after(line, "in: ") || after(line, "-----")) {
            to = NULL; /* RELION's backtrace, and MPI's remarks */
        } else if (warning) {
            words = warning + strspn(warning, " ");
            bool repeats = *words && strstr(firn_text_string(&job->warnings), words);
            to = repeats || job->warnings.length > FIRN_KEPT_WARNING_BYTES ? NULL : &job->warnings;
            if (to)
                firn_text_printf(to, "WARNING: ");
        }
        if (to && (*words || warning) && to->length < 2 * (size_t)FIRN_KEPT_WARNING_BYTES)
            firn_text_printf(to, "%.4000s\n", words);
    }
}

static void read_log(const char *root, const char *name, void (*parse)(char *log, firn_job *job),
                     firn_job *job)
{
    firn_job_path path = firn_job_named_file(root, name);
    char *log = NULL;
    size_t size = 0;
    firn_error err;
    if (path.text[0] && firn_file_read(path.text, &log, &size, &err) != FIRN_OK)
        firn_log_warning("the page leaves out a log: %s", err.message);
    if (log)
        parse(log, job);
    free(log);
}

void firn_job_read_logs(const char *root, firn_job *job)
{
    read_log(root, "run.out", read_times, job);
    read_log(root, "run.err", read_complaints, job);
    if (job->state == FIRN_JOB_UNFINISHED && job->message.length > 0)
        job->state = FIRN_JOB_FAILED;
    if (firn_job_named_file(root, "RELION_JOB_EXIT_SUCCESS").text[0])
        job->state = FIRN_JOB_FINISHED;
    else if (firn_job_named_file(root, "RELION_JOB_EXIT_FAILURE").text[0])
        job->state = FIRN_JOB_FAILED;
    else if (firn_job_named_file(root, "RELION_JOB_EXIT_ABORTED").text[0])
        job->state = FIRN_JOB_ABORTED;
    if (job->state == FIRN_JOB_FINISHED)
        firn_text_free(&job->message);
}
