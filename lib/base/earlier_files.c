#include "base/earlier_files.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#define FOLDER_STEM "earlier_"

/* ---- Listing ---- */

static firn_status add(const char *root, const char *ending, firn_earlier_files *list,
                       firn_error *err)
{
    FIRN_TRY(FIRN_GROW(list->files, list->count, err));
    char *path = NULL;
    struct stat info;
    FIRN_TRY(firn_format(&path, err, "%s%s", root, ending));
    if (stat(path, &info) == 0 && S_ISREG(info.st_mode))
        list->files[list->count++] =
            (firn_earlier_file){path, path + strlen(root), info.st_dev, info.st_ino, false};
    else
        free(path);
    return FIRN_OK;
}

static firn_status list_matches(const char *root, const regex_t *endings, firn_earlier_files *list,
                                firn_error *err)
{
    firn_text found = {0};
    int cause = firn_folder_list(root, &found);
    firn_status status = FIRN_OK;
    if (cause != 0 && cause != ENOENT && cause != ENOTDIR)
        status = firn_fail(err, FIRN_IO_ERROR, "cannot list the folder of '%s': %s", root,
                           strerror(cause));
    for (size_t at = 0; at < found.length && status == FIRN_OK; at += strlen(found.bytes + at) + 1)
        if (regexec(endings, found.bytes + at, 0, NULL, 0) == 0)
            status = add(root, found.bytes + at, list, err);
    firn_text_free(&found);
    return status;
}

firn_status firn_earlier_files_find(const char *root, const char *endings, firn_earlier_files *list,
                                    firn_error *err)
{
    char *whole = NULL;
    regex_t pattern;
    FIRN_TRY(firn_format(&whole, err, "^(%s)$", endings));
    int failure = regcomp(&pattern, whole, REG_EXTENDED | REG_NOSUB);
    free(whole);
    if (failure != 0)
        return firn_fail(err, FIRN_NO_MEMORY, "cannot look for the files of '%s'", root);
    firn_status status = list_matches(root, &pattern, list, err);
    regfree(&pattern);
    return status;
}

static bool is_same(const firn_earlier_file *file, const struct stat *info)
{
    return file->device == info->st_dev && file->inode == info->st_ino;
}

void firn_earlier_files_keep(firn_earlier_files *list, const char *path)
{
    struct stat info;
    if (list->count == 0 || !path || stat(path, &info) != 0)
        return;
    for (int i = 0; i < list->count; i++)
        list->files[i].stays |= is_same(&list->files[i], &info);
}

void firn_earlier_files_release(firn_earlier_files *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->files[i].path);
    free(list->files);
    *list = (firn_earlier_files){0};
}

/* ---- Moving ---- */

static firn_status make_folder(const char *beside, char folder[PATH_MAX], firn_error *err)
{
    for (int number = 1;; number++) {
        snprintf(folder, PATH_MAX, "%.*s" FOLDER_STEM "%d", (int)firn_path_folder_length(beside),
                 beside, number);
        if (mkdir(folder, 0777) == 0)
            return FIRN_OK;
        if (errno != EEXIST)
            return firn_fail(err, FIRN_IO_ERROR,
                             "cannot make the folder '%s' for an earlier job's files: %s", folder,
                             strerror(errno));
    }
}

static firn_status move(const char *path, const char *folder, firn_error *err)
{
    char *target = NULL;
    FIRN_TRY(firn_format(&target, err, "%s/%s", folder, path + firn_path_folder_length(path)));
    firn_status status = FIRN_OK;
    if (rename(path, target) != 0)
        status = firn_fail(err, FIRN_IO_ERROR, "cannot move an earlier job's '%s' to '%s': %s",
                           path, folder, strerror(errno));
    free(target);
    return status;
}

/* The job may be killed in between, so a STAR file moves before the files that it names: what is
 * left must never look like a complete checkpoint. */
static int turn_of(const firn_earlier_file *file)
{
    return strstr(file->ending, "_optimiser.star") ? 0 : strstr(file->ending, ".star") ? 1 : 2;
}

firn_status firn_earlier_files_move(firn_earlier_files *list, firn_error *err)
{
    enum { TURNS = 3 };
    char folder[PATH_MAX] = "";
    int moved_count = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < list->count; i++) {
            const firn_earlier_file *file = &list->files[i];
            struct stat info;
            if (file->stays || turn_of(file) != turn || stat(file->path, &info) != 0 ||
                !is_same(file, &info))
                continue;
            if (moved_count++ == 0)
                FIRN_TRY(make_folder(file->path, folder, err));
            FIRN_TRY(move(file->path, folder, err));
        }
    }
    if (moved_count > 0)
        firn_log_note("%d file%s that an earlier job left under this --o went to %s/", moved_count,
                      moved_count > 1 ? "s" : "", folder);
    return FIRN_OK;
}

bool firn_file_was_moved_aside(const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    real[firn_path_folder_length(real) - 1] = '\0';
    return fnmatch(FOLDER_STEM "[0-9]*", real + firn_path_folder_length(real), 0) == 0;
}
