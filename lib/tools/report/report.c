#include "tools/report/report.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "report/folder/folder.h"
#include "report/folder/project.h"
#include "report/page/page.h"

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

static firn_status write_overview(const firn_report_args *args, firn_error *err)
{
    firn_job_path usual = firn_project_page_path(args->job_path);
    const char *path = args->page_path ? args->page_path : usual.text;
    if (args->page_path)
        FIRN_TRY(firn_folder_prepare_for(path, err));
    FIRN_TRY(firn_project_write_page(args->job_path, path, err));
    firn_log_line(" Wrote %s", path);
    return FIRN_OK;
}

static firn_status run(void *context, firn_error *err)
{
    const firn_report_args *args = context;
    /* No input has such a name, so none can be overwritten. */
    if (args->page_path && !firn_ends_with(args->page_path, ".html"))
        return firn_fail(err, FIRN_BAD_INPUT, "--o %s: the page's name must end in .html",
                         args->page_path);
    if (args->overview || firn_is_project(args->job_path))
        return write_overview(args, err);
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

const firn_program firn_report_program = {.run = run};
