#include "report/folder/project.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "base/sort.h"
#include "report/folder/folder.h"
#include "report/page/frame.h"
#include "report/page/overview.h"
#include "report/page/page.h"

enum { MOST_LEVELS = 4, MOST_TABLES = 12 };

/* ---- Finding jobs ---- */

typedef struct {
    char *path; /* ends with a slash */
    int level;  /* below the project */
    bool is_within_job;
    bool has_results, is_marked;
    char *table; /* the newest STAR file, unless there are many, as of micrographs */
    double written_s;
} folder;

typedef struct {
    folder *folders;
    int count;
} folder_list;

static void release_list(folder_list *list)
{
    for (int i = 0; i < list->count; i++) {
        free(list->folders[i].path);
        free(list->folders[i].table);
    }
    free(list->folders);
}

static firn_status add_folder(folder_list *list, const char *start, const char *name, folder like,
                              firn_error *err)
{
    FIRN_TRY(FIRN_GROW(list->folders, list->count, err));
    FIRN_TRY(firn_format(&like.path, err, "%s%s%s", start, name, *name ? "/" : ""));
    list->folders[list->count++] = like;
    return FIRN_OK;
}

static bool is_subfolder(const char *parent, const struct dirent *entry)
{
    const char *name = entry->d_name;
    if (name[0] == '.' || strcmp(name, "Trash") == 0 || strncmp(name, "earlier_", 8) == 0)
        return false;
    struct stat info;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return lstat(firn_job_file(parent, name).text, &info) == 0 && S_ISDIR(info.st_mode);
}

static void judge_folder(folder *f)
{
    static const char *const marks[] = {"report.html",
                                        "job.star",
                                        "run.out",
                                        "RELION_JOB_EXIT_SUCCESS",
                                        "RELION_JOB_EXIT_FAILURE",
                                        "RELION_JOB_EXIT_ABORTED"};
    firn_saved_sets sets = {0};
    firn_error err;
    if (firn_saved_sets_find(f->path, &sets, &err) == FIRN_OK)
        f->written_s =
            fmax(sets.count ? sets.sets[sets.count - 1].written_s : 0, sets.postprocess_written_s);
    f->has_results = sets.count > 0 || sets.postprocess.text[0];
    firn_saved_sets_release(&sets);
    for (size_t i = 0; i < sizeof marks / sizeof *marks && f->level > 0 && !f->has_results; i++) {
        firn_job_path path = firn_job_file(f->path, marks[i]);
        f->is_marked |= path.text[0] != '\0';
        f->written_s = fmax(f->written_s, firn_job_file_seconds(path.text));
    }
}

/* The folders within a job of RELION's hold only its micrographs' files, by the thousand. */
static firn_status look_into(folder_list *list, int index, firn_error *err)
{
    judge_folder(&list->folders[index]);
    const folder f = list->folders[index];
    const folder below = {.level = f.level + 1,
                          .is_within_job = f.is_within_job || f.has_results || f.is_marked};
    bool descends =
        f.level < MOST_LEVELS && !(f.level && firn_job_file(f.path, "job.star").text[0]);
    DIR *listing = opendir(f.path);
    if (!listing) {
        firn_log_warning("the page leaves out the folder '%s', which cannot be listed", f.path);
        return FIRN_OK;
    }
    firn_status status = FIRN_OK;
    firn_job_path newest = {""};
    int table_count = 0;
    for (const struct dirent *e = readdir(listing); e && status == FIRN_OK; e = readdir(listing)) {
        if (descends && is_subfolder(f.path, e))
            status = add_folder(list, f.path, e->d_name, below, err);
        if (!firn_ends_with(e->d_name, ".star") || strncmp(e->d_name, "job", 3) == 0 ||
            firn_ends_with(e->d_name, "_pipeline.star") || ++table_count > MOST_TABLES)
            continue;
        firn_job_path path = firn_job_file(f.path, e->d_name);
        if (strcmp(e->d_name, "particles.star") == 0 ||
            (!firn_ends_with(newest.text, "/particles.star") &&
             firn_job_file_seconds(path.text) > firn_job_file_seconds(newest.text)))
            newest = path;
    }
    closedir(listing);
    FIRN_TRY(status);
    if (!newest.text[0] || table_count > MOST_TABLES || f.level == 0 || f.has_results ||
        (f.is_within_job && !f.is_marked))
        return FIRN_OK;
    list->folders[index].written_s = fmax(f.written_s, firn_job_file_seconds(newest.text));
    return firn_format(&list->folders[index].table, err, "%s", newest.text);
}

/* The project's own folder comes first. Release the list also after a failure. */
static firn_status find_folders(const char *path, folder_list *list, firn_error *err)
{
    firn_job_path start = firn_job_path_with_slash(path);
    if (!firn_ends_with(start.text, "/") || !firn_file_exists(start.text))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' is no folder", path);
    FIRN_TRY(add_folder(list, start.text, "", (folder){0}, err));
    for (int i = 0; i < list->count; i++)
        FIRN_TRY(look_into(list, i, err));
    return FIRN_OK;
}

bool firn_is_project(const char *path)
{
    firn_job_path start = firn_job_path_with_slash(path);
    if (!firn_ends_with(start.text, "/"))
        return false;
    folder own = {.path = start.text};
    judge_folder(&own);
    folder_list list = {0};
    firn_error err;
    bool has_jobs = false;
    if (!own.has_results && find_folders(path, &list, &err) == FIRN_OK)
        for (int i = 0; i < list.count; i++)
            has_jobs |= list.folders[i].has_results || list.folders[i].is_marked;
    release_list(&list);
    return has_jobs;
}

/* ---- Rows ---- */

/* What the page in a folder says of its job, for the kinds whose files are not read here. */
typedef struct {
    char title[64], state[32], progress[32], resolution[32];
} page_words;

static const char *copy_after(const char *text, const char *start, const char *ends, char *to,
                              size_t capacity)
{
    const char *found = text ? strstr(text, start) : NULL;
    if (found) {
        found += strlen(start);
        snprintf(to, capacity, "%.*s", (int)strcspn(found, ends), found);
    }
    return found;
}

static page_words read_page(const char *folder_path)
{
    page_words words = {0};
    char *page = NULL;
    size_t size = 0;
    firn_error err;
    if (firn_file_read(firn_job_file(folder_path, "report.html").text, &page, &size, &err) !=
        FIRN_OK)
        return words;
    const char *at = copy_after(page, "<h1>", "<", words.title, sizeof words.title);
    at = copy_after(at, "</h1><span class=\"state ", "\"", words.state, sizeof words.state);
    copy_after(at, ">", "<", words.progress, sizeof words.progress);
    copy_after(at, "<dt>Resolution</dt><dd><b>", "<", words.resolution, sizeof words.resolution);
    free(page);
    return words;
}

firn_job_path firn_project_page_path(const char *path)
{
    firn_job_path page = firn_job_path_with_slash(path);
    bool is_taken = firn_job_file(page.text, "report.html").text[0] &&
                    strcmp(read_page(page.text).title, FIRN_OVERVIEW_TITLE) != 0;
    size_t length = strlen(page.text);
    snprintf(page.text + length, sizeof page.text - length, "%s.html",
             is_taken ? "overview" : "report");
    return page;
}

static int64_t count_particles(const char *path)
{
    firn_star *star = NULL;
    firn_error err;
    int64_t count = 0;
    if (path && firn_star_read_for_editing(path, &star, &err) == FIRN_OK)
        for (int b = 0; b < firn_star_block_count(star); b++)
            if (firn_table_has(firn_star_block(star, b), "rlnImageName"))
                count = firn_table_row_count(firn_star_block(star, b));
    firn_star_free(star);
    return count;
}

static firn_status read_job(const folder *f, const page_words *words, firn_job *job,
                            firn_error *err)
{
    char *root = NULL;
    firn_status status = f->has_results ? firn_job_read(f->path, job, &root, err) : FIRN_OK;
    free(root);
    if (status == FIRN_NO_MEMORY)
        return status;
    if (status != FIRN_OK) {
        firn_log_warning("the page leaves out the results in '%s': %s", f->path, err->message);
        firn_job_release(job);
        firn_text_printf(&job->message, "%s", err->message);
    }
    if (status != FIRN_OK || !f->has_results) {
        job->state = f->has_results || f->is_marked ? FIRN_JOB_UNFINISHED : FIRN_JOB_FINISHED;
        job->particle_count = count_particles(f->table);
        firn_job_read_logs(f->path, job);
    }
    /* Outside a pipeline there are no markers, and only the job's own page knows. */
    for (int state = 0; state < FIRN_JOB_UNFINISHED && job->state == FIRN_JOB_UNFINISHED; state++)
        if (strcmp(words->state, firn_page_state_style(state)) == 0)
            job->state = state;
    return FIRN_OK;
}

/* `base` leads from the overview to the project's folder, whose path has that length. */
static firn_status add_row(const folder *f, const char *base, size_t project_length,
                           firn_overview *overview, firn_error *err)
{
    FIRN_TRY(firn_pipeline_check_stop(err));
    page_words words = read_page(f->path);
    if (!f->has_results && strcmp(words.title, FIRN_OVERVIEW_TITLE) == 0)
        return FIRN_OK;
    const char *name = f->path + project_length;
    firn_job job = {0};
    firn_text link = {0};
    firn_status status = read_job(f, &words, &job, err);
    if (words.state[0])
        firn_text_printf(&link, "%s%sreport.html", base, name);
    bool is_read = job.iteration_count > 0 || job.kind == FIRN_JOB_POSTPROCESS;
    const char *title = is_read ? firn_page_heading_of(&job).title : words.title;
    if (status == FIRN_OK && (f->has_results || f->is_marked || job.particle_count > 0))
        firn_overview_add(overview, &(firn_overview_row){
                                        .name = *name ? name : "./",
                                        .link = firn_text_string(&link),
                                        .title = title,
                                        .progress = is_read ? "" : words.progress,
                                        .resolution = words.resolution,
                                        .written_s = f->written_s,
                                        .job = &job,
                                    });
    firn_text_free(&link);
    firn_job_release(&job);
    return status;
}

static int newest_first(const void *first, const void *second)
{
    const folder *a = first, *b = second;
    return a->written_s != b->written_s ? FIRN_ORDER(b->written_s, a->written_s)
                                        : strcmp(b->path, a->path);
}

firn_status firn_project_write_page(const char *path, const char *page_path, firn_error *err)
{
    firn_job_path project = firn_job_path_with_slash(path), beside, whole = {""};
    snprintf(beside.text, sizeof beside.text, "%.*s.", (int)firn_path_folder_length(page_path),
             page_path);
    folder_list list = {0};
    firn_overview overview = {0};
    firn_text base = {0};
    firn_status status = find_folders(path, &list, err);
    const char *name = realpath(path, whole.text) ? whole.text : path;
    if (!firn_file_is_same(beside.text, path))
        firn_text_printf(&base, "%s/", name);
    if (status == FIRN_OK)
        qsort(list.folders, (size_t)list.count, sizeof *list.folders, newest_first);
    for (const folder *f = list.folders; status == FIRN_OK && f < list.folders + list.count; f++)
        if (f->has_results || f->is_marked || f->table)
            status = add_row(f, firn_text_string(&base), strlen(project.text), &overview, err);
    if (status == FIRN_OK && overview.count == 0)
        status = firn_fail(err, FIRN_BAD_INPUT, "there is no job in or below '%s'", path);
    if (status == FIRN_OK)
        status = firn_overview_write(&overview, name, page_path, err);
    firn_text_free(&base);
    firn_overview_release(&overview);
    release_list(&list);
    return status;
}
