#include "base/output_root.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

/* What a lock file holds, a line each. */
typedef struct {
    char host[128], job[128];
    char run[128]; /* differs between the runs of a job that its scheduler has started again */
} holder;

static holder this_process(void)
{
    holder own = {"", "none", "0"};
    gethostname(own.host, sizeof own.host - 1);
    const char *slurm = getenv("SLURM_JOB_ID"), *pbs = getenv("PBS_JOBID");
    const char *restarts = getenv("SLURM_RESTART_COUNT");
    if (slurm || pbs)
        snprintf(own.job, sizeof own.job, "%s", slurm ? slurm : pbs);
    /* PBS does not count its reruns, but runs a job's script on one host. */
    if (slurm ? restarts : pbs)
        snprintf(own.run, sizeof own.run, "%s", slurm ? restarts : own.host);
    return own;
}

/* False for the file of a job that has not yet signed it. */
static bool read_holder(int file, holder *found)
{
    char text[sizeof *found + 1] = "";
    return firn_read_at(file, 0, text, sizeof text - 1) > 0 &&
           sscanf(text, "%127s %127s %127s", found->host, found->job, found->run) == 3;
}

/* A failure only costs the next job its knowledge of this one. */
static void sign(int file, const holder *own)
{
    if (ftruncate(file, 0) == 0 &&
        dprintf(file, "%s\n%s\n%s\n", own->host, own->job, own->run) > 0 &&
        strcmp(own->job, "none") != 0)
        (void)fdatasync(file);
}

static bool is_earlier_run(const holder *other, const holder *own)
{
    if (strcmp(other->job, own->job) != 0 || strcmp(other->run, own->run) == 0)
        return false;
    return !getenv("SLURM_JOB_ID") || strtol(other->run, NULL, 10) < strtol(own->run, NULL, 10);
}

/* Gives the open file, or -1. If the lock is busy, *other may get its holder. */
static int lock(const char *path, const holder *own, bool *busy, holder *other)
{
    enum { ATTEMPTS = 3 };
    for (int attempt = 0; attempt < ATTEMPTS && !*busy; attempt++) {
        int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (file < 0)
            break;
        *busy = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!*busy && is_still_named(file, path))
            return file;
        if (*busy && read_holder(file, other) && is_earlier_run(other, own))
            *busy = is_still_named(file, path) && unlink(path) != 0;
        close(file);
    }
    return -1;
}

static firn_status refuse(const char *root, const char *path, const holder *own,
                          const holder *other, firn_error *err)
{
    if (!other->host[0] || strcmp(other->host, own->host) == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "a running job is writing to '%s'; stop it, or choose another name", root);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "a running job on %s is writing to '%s'; stop it, or choose another name. If "
                     "that host has died, remove '%s'",
                     other->host, root, path);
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

    holder own = this_process(), other = {0};
    int file = lock(path, &own, busy, &other);
    if (file >= 0) {
        sign(file, &own);
        *claim = (firn_root_claim){path, file};
        return FIRN_OK;
    }
    status = *busy ? refuse(root, path, &own, &other, err) : FIRN_OK;
    free(path);
    return status;
}

void firn_root_claim_release(firn_root_claim *claim)
{
    if (!claim->lock_path)
        return;
    if (is_still_named(claim->lock_file, claim->lock_path))
        unlink(claim->lock_path);
    close(claim->lock_file);
    free(claim->lock_path);
    *claim = (firn_root_claim){0};
}
