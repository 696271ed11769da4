/* A file system that misbehaves, for LD_PRELOAD. FIRN_MISHAP is "KIND FIRST COUNT PATTERN": of the
 * calls on files whose paths match the shell pattern, those numbered FIRST ... FIRST + COUNT - 1
 * go wrong. The kinds:
 *
 *     full   creating, writing, flushing, closing or renaming fails with ENOSPC
 *     kill   the process gets SIGKILL before such a call
 *     hang   such a call never returns
 *     doze   nor does this one, and minutes seem to pass
 *     note   such a call works, and is only recorded
 *     read   reading past an MRC header fails with EIO
 *     look   it works, and is only recorded
 *     tiny   the machine seems to have FIRST pages of memory
 *
 * Each such call adds "CALL PATH" to the file FIRN_MISHAP_LOG. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { MRC_HEADER_BYTES = 1024, KIND_LENGTH = 4 };

static atomic_long skipped_s;

static void record(const char *call, const char *path)
{
    char line[PATH_MAX + 16];
    int length = snprintf(line, sizeof line, "%s %s\n", call, path);
    long log = syscall(SYS_openat, AT_FDCWD, getenv("FIRN_MISHAP_LOG"),
                       O_WRONLY | O_CREAT | O_APPEND, 0666);
    syscall(SYS_write, log, line, length);
    syscall(SYS_close, log);
}

static bool is_kind(const char *kind)
{
    const char *mishap = getenv("FIRN_MISHAP");
    return mishap && strncmp(mishap, kind, KIND_LENGTH) == 0;
}

/* Sets errno if so. */
static bool goes_wrong(const char *call, const char *path)
{
    static atomic_long call_count;
    const char *mishap = getenv("FIRN_MISHAP");
    bool reads = strcmp(call, "read") == 0;
    if (!mishap || reads != (is_kind("read") || is_kind("look")))
        return false;
    char *rest = NULL;
    long first = strtol(mishap + KIND_LENGTH, &rest, 10), count = strtol(rest, &rest, 10);
    if (fnmatch(rest + 1, path, 0) != 0)
        return false;
    long number = ++call_count;
    if (number < first || number >= first + count)
        return false;
    record(call, path);
    if (is_kind("kill"))
        raise(SIGKILL);
    while (is_kind("hang"))
        pause();
    for (; is_kind("doze"); skipped_s += 60)
        nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
    errno = reads ? EIO : ENOSPC;
    return is_kind("read") || is_kind("full");
}

static bool goes_wrong_on(const char *call, int descriptor)
{
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && goes_wrong(call, path);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the system's are reserved */
int open64(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode =
        (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return (flags & O_CREAT) && goes_wrong("create", path) ? -1 : REAL(open64)(path, flags, mode);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t size, off64_t offset)
{
    return goes_wrong_on("write", descriptor) ? -1
                                              : REAL(pwrite64)(descriptor, bytes, size, offset);
}

ssize_t pwritev64(int descriptor, const struct iovec *parts, int count, off64_t offset)
{
    return goes_wrong_on("write", descriptor) ? -1
                                              : REAL(pwritev64)(descriptor, parts, count, offset);
}

int fdatasync(int descriptor)
{
    return goes_wrong_on("flush", descriptor) ? -1 : REAL(fdatasync)(descriptor);
}

/* The descriptor is gone even if closing fails. */
int close(int descriptor)
{
    bool fails = goes_wrong_on("close", descriptor);
    int result = REAL(close)(descriptor);
    if (fails)
        errno = ENOSPC;
    return fails ? -1 : result;
}

int rename(const char *from, const char *to)
{
    return goes_wrong("rename", from) ? -1 : REAL(rename)(from, to);
}

ssize_t pread64(int descriptor, void *bytes, size_t size, off64_t offset)
{
    bool fails = offset >= MRC_HEADER_BYTES && goes_wrong_on("read", descriptor);
    return fails ? -1 : REAL(pread64)(descriptor, bytes, size, offset);
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *until)
{
    struct timespec truly = {until->tv_sec - skipped_s, until->tv_nsec};
    return REAL(sem_clockwait)(semaphore, clock, &truly);
}

/* A sanitizer calls the next two before dlsym can be used. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    long result = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC)
        now->tv_sec += skipped_s;
    return (int)result;
}

long sysconf(int name)
{
    const char *mishap = name == _SC_PHYS_PAGES ? getenv("FIRN_MISHAP") : NULL;
    return mishap && is_kind("tiny") ? strtol(mishap + KIND_LENGTH, NULL, 10) : __sysconf(name);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
