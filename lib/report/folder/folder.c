/* Which kind of job a path names, and the files of a post-processing. */
#include "report/folder/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "report/columns.h"
#include "report/folder/files.h"
#include "report/page/postprocess.h"

static firn_status read_refinement(const firn_saved_sets *list, firn_job *job, char **root,
                                   firn_error *err)
{
    const firn_saved_set *last = &list->sets[list->count - 1];
    FIRN_TRY(firn_format(root, err, "%.*s", (int)last->root_length, last->stem));
    FIRN_TRY(firn_job_read_sets(list, job, err));
    const firn_job_iteration *latest = firn_job_latest(job);
    if (!latest)
        return firn_fail(err, FIRN_BAD_INPUT, "no model file of '%s' can be read", *root);
    if (latest->joined || latest->number == job->last_iteration)
        job->state = FIRN_JOB_FINISHED;
    FIRN_TRY(firn_job_read_views(*root, job, err));
    return firn_job_read_pictures(*root, job, err);
}

static void read_map(firn_job_path path, firn_mrc *map)
{
    firn_error err;
    if (path.text[0] && firn_mrc_read_map(path.text, true, map, &err) != FIRN_OK)
        firn_log_warning("the page leaves out a file: %s", err.message);
}

static firn_status read_postprocess(const char *root, firn_job *job, firn_error *err)
{
    firn_job_path path = firn_job_file(root, ".star");
    firn_star *star = NULL;
    if (path.text[0])
        FIRN_TRY(firn_star_read(path.text, &star, err));
    if (star && !firn_star_find(star, "fsc")) {
        firn_star_free(star);
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has no block data_fsc, so it is no result of post-processing",
                         path.text);
    }
    firn_heading heading = firn_heading_read(path.text);
    firn_job_add_heading(job, &heading, "postprocess");

    firn_postprocess_results results = {.star = star};
    read_map(firn_job_file(root, "_locres.mrc"), &results.local_resolution);
    if (results.local_resolution.values)
        read_map(firn_job_file(root, "_locres_filtered.mrc"), &results.map);
    if (!results.map.values)
        read_map(firn_job_file(root, ".mrc"), &results.map);
    const firn_table *general = star ? firn_star_find(star, "general") : NULL;
    read_map(firn_job_project_file(root, firn_text_of(general, "rlnMaskName", 0)), &results.mask);
    firn_status status = firn_job_take_postprocess(job, &results, err);
    job->state = FIRN_JOB_FINISHED;
    firn_mrc_free(&results.map);
    firn_mrc_free(&results.mask);
    firn_mrc_free(&results.local_resolution);
    firn_star_free(star);
    return status;
}

/* The root of the post-processing that a file or root names, or "". */
static firn_job_path postprocess_root(const char *path)
{
    static const char *const endings[] = {".gz", ".star", "_locres.mrc"};
    firn_job_path root;
    snprintf(root.text, sizeof root.text, "%s", path);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        firn_cut_suffix(root.text, endings[i]);
    bool exists = firn_job_file(root.text, ".star").text[0] ||
                  firn_job_file(root.text, "_locres.mrc").text[0];
    return exists ? root : (firn_job_path){""};
}

/* A folder's name ends with a slash. */
static firn_status read_results(const char *path, firn_saved_sets *list, firn_job *job, char **root,
                                firn_error *err)
{
    FIRN_TRY(firn_saved_sets_find(path, list, err));
    firn_job_path other = firn_ends_with(path, "/") ? list->postprocess : postprocess_root(path);
    if (list->count > 0 && list->sets[list->count - 1].written_s >= list->postprocess_written_s)
        return read_refinement(list, job, root, err);
    FIRN_TRY(firn_format(root, err, "%s", other.text[0] ? other.text : path));
    if (other.text[0])
        return read_postprocess(other.text, job, err);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' holds no classification, refinement or post-processing: there is no "
                     "*_model.star, postprocess.star or *_locres.mrc",
                     path);
}

firn_status firn_job_read(const char *path, firn_job *job, char **root, firn_error *err)
{
    firn_job_path full_path = firn_job_path_with_slash(path);
    *root = NULL;
    job->state = FIRN_JOB_UNFINISHED;
    firn_saved_sets list = {0};
    firn_status status = read_results(full_path.text, &list, job, root, err);
    firn_saved_sets_release(&list);
    if (status != FIRN_OK)
        return status;
    if (job->name.length == 0)
        firn_text_printf(&job->name, "%s", *root);
    firn_job_read_logs(*root, job);
    return FIRN_OK;
}
