#include "base/output_root.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

/* False if a job that was ending has removed the file since it was opened. */
static bool is_still_named(int file, const char *path)
{
    struct stat opened, named;
    return fstat(file, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

/* Gives the open file, or -1. */
static int lock(const char *path, bool *busy)
{
    enum { ATTEMPTS = 3 };
    for (int attempt = 0; attempt < ATTEMPTS && !*busy; attempt++) {
        int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (file < 0)
            break;
        *busy = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!*busy && is_still_named(file, path))
            return file;
        close(file);
    }
    return -1;
}

firn_status firn_root_claim_take(const char *root, firn_root_claim *claim, bool *busy,
                                 firn_error *err)
{
    *claim = (firn_root_claim){0};
    *busy = false;
    char *path = NULL;
    int folder_length = (int)firn_path_folder_length(root);
    firn_status status = firn_folder_prepare_for(root, err);
    if (status == FIRN_OK)
        status = firn_format(&path, err, "%.*s.%s.lock", folder_length, root, root + folder_length);
    if (status != FIRN_OK) {
        firn_error_context(err, "--o %s", root);
        return status;
    }

    int file = lock(path, busy);
    if (file >= 0)
        *claim = (firn_root_claim){path, file};
    else
        free(path);
    if (*busy)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "a running job is writing to '%s'; stop it, or choose another name", root);
    return FIRN_OK;
}

void firn_root_claim_release(firn_root_claim *claim)
{
    if (!claim->lock_path)
        return;
    unlink(claim->lock_path);
    close(claim->lock_file);
    free(claim->lock_path);
    *claim = (firn_root_claim){0};
}
