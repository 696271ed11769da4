/* The page of a job, from its files. */
#include "tools/program/options.h"
#include "tools/report/report.h"

#define SETTINGS firn_report_args

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i", PATH(job_path), .required = true, .unit = "job",
     .help = "The job's folder or output root, or the STAR file of one iteration or of a "
             "post-processing; or a project's folder. As the first argument it needs no --i"},
    {.name = "o", PATH(page_path), .unit = "file.html",
     .default_help = "report.html in the job's folder", .help = "The page"},
    {.name = "overview", SWITCH(overview),
     .help = "List the jobs below a folder, although it has a job of its own"},
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_report",
    .summary = "Shows a classification, refinement or post-processing of firn or RELION as one "
               "HTML page, or all jobs of a project. The page needs no other file and no network.",
    .example = "Class3D/job007/",
    .options = options,
};

int main(int argc, char **argv)
{
    firn_report_args settings = {0};
    char *words[FIRN_MAX_OPTIONS] = {argv[0], "--i"};
    bool lacks_i = argc >= 2 && argc < FIRN_MAX_OPTIONS - 1 && argv[1][0] != '-';
    for (int i = 1; lacks_i && i < argc; i++)
        words[i + 1] = argv[i];
    return firn_program_main(&command, &firn_report_program, &settings, argc + lacks_i,
                             lacks_i ? words : argv);
}
