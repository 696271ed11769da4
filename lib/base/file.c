/* The part of file.h that is about names and folders. */
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

bool firn_file_is_same(const char *path, const char *other_path)
{
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool firn_file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

int firn_folder_list(const char *prefix, firn_text *endings)
{
    char path[PATH_MAX];
    const char *stem = prefix + firn_path_folder_length(prefix);
    snprintf(path, sizeof path, "%.*s.", (int)(stem - prefix), prefix);
    DIR *folder = opendir(path);
    if (!folder)
        return errno;
    size_t length = strlen(stem);
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (strncmp(entry->d_name, stem, length) == 0)
            firn_text_append(endings, entry->d_name + length, strlen(entry->d_name + length) + 1);
    closedir(folder);
    return endings->failed ? ENOMEM : 0;
}

static firn_status create_one_folder(const char *path, firn_error *err)
{
    if (mkdir(path, 0777) == 0)
        return FIRN_OK;
    int cause = errno;
    struct stat info;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return FIRN_OK;
    return firn_fail(err, FIRN_IO_ERROR, "cannot create the folder '%s': %s", path,
                     cause == EEXIST ? "a file of that name is in the way" : strerror(cause));
}

/* Creates the folder that the first length bytes of a path name. */
static firn_status create_folders(const char *path, size_t length, firn_error *err)
{
    char *partial = NULL;
    FIRN_TRY(FIRN_ALLOCATE(partial, (int64_t)length + 1, err));
    firn_status status = FIRN_OK;
    for (size_t i = 0; i < length && status == FIRN_OK; i++) {
        partial[i] = path[i];
        if (path[i] != '/' && (i + 1 == length || path[i + 1] == '/'))
            status = create_one_folder(partial, err);
    }
    free(partial);
    return status;
}

firn_status firn_folder_create(const char *path, firn_error *err)
{
    return create_folders(path, strlen(path), err);
}

firn_status firn_folder_prepare_for(const char *prefix, firn_error *err)
{
    size_t length = firn_path_folder_length(prefix);
    FIRN_TRY(create_folders(prefix, length, err));

    /* Permission bits say nothing of read-only mounts and quotas, so try it. */
    char *path = NULL;
    firn_writer *trial = NULL;
    FIRN_TRY(firn_format(&path, err, "%s_*", prefix));
    firn_status status = firn_writer_open(path, &trial, err);
    firn_writer_discard(trial);
    free(path);
    return status;
}

size_t firn_path_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}
