/* The page of a job, from its files. */
#include <stdlib.h>
#include <string.h>

#include "apps/program.h"
#include "base/file.h"
#include "base/log.h"
#include "report/folder.h"
#include "report/page.h"

typedef struct {
    const char *job_path, *page_path;
    firn_common_args common;
} report_args;

static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i",
     FIRN_PATH(report_args, job_path),
     .required = true,
     .unit = "job",
     .help = "The job's folder or output root, or the STAR file of one iteration or of a "
             "post-processing. As the first argument it needs no --i"},
    {.name = "o",
     FIRN_PATH(report_args, page_path),
     .unit = "file.html",
     .default_help = "report.html in the job's folder",
     .help = "The page"},
    FIRN_COMMON_OPTIONS(report_args),
    {0},
};

static const firn_command command = {
    .name = "firn_report",
    .summary = "Shows a classification, refinement or post-processing of firn or RELION as one "
               "HTML page, which needs no other file and no network.",
    .example = "Class3D/job007/",
    .options = options,
};

static firn_status write_page(firn_job *job, const char *path, firn_error *err)
{
    char own_warnings[FIRN_KEPT_WARNING_BYTES];
    firn_log_copy_warnings(own_warnings);
    firn_text_printf(&job->warnings, "%s", own_warnings);
    FIRN_TRY(firn_folder_prepare_for(path, err));
    FIRN_TRY(firn_page_write(job, path, err));
    firn_log_line(" Wrote %s", path);
    return FIRN_OK;
}

static firn_status run(void *context, const firn_parsed *parsed, firn_team *team, firn_error *err)
{
    (void)parsed, (void)team;
    const report_args *args = context;
    /* No input has such a name, so none can be overwritten. */
    if (args->page_path && !firn_ends_with(args->page_path, ".html"))
        return firn_fail(err, FIRN_BAD_INPUT, "--o %s: the page's name must end in .html",
                         args->page_path);
    firn_job job = {0};
    char *root = NULL, *usual_path = NULL;
    firn_status status = firn_job_read(args->job_path, &job, &root, err);
    if (status == FIRN_OK)
        status = firn_page_path(root, &usual_path, err);
    if (status == FIRN_OK)
        status = write_page(&job, args->page_path ? args->page_path : usual_path, err);
    firn_job_release(&job);
    free(root);
    free(usual_path);
    return status;
}

int main(int argc, char **argv)
{
    report_args args = {0};
    const firn_program program = {&command, &args, &args.common, run};
    char *words[FIRN_MAX_OPTIONS] = {argv[0], "--i"};
    if (argc < 2 || argc >= FIRN_MAX_OPTIONS - 1 || argv[1][0] == '-')
        return firn_program_main(&program, argc, argv);
    memcpy((void *)&words[2], (void *)&argv[1], (size_t)(argc - 1) * sizeof *argv);
    return firn_program_main(&program, argc + 1, words);
}
