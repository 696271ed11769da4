#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

#define WRITTEN "written.star"

static char folder[PATH_MAX];

static void remove_folder(void)
{
    unlink(WRITTEN);
    rmdir(folder);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    firn_log_set_level(FIRN_LOG_NOTHING);
    firn_writer_set_flushing(false);
    const char *parent = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/firn-fuzz-XXXXXX", parent ? parent : "/tmp");
    firn_fuzz_expect(mkdtemp(folder) && chdir(folder) == 0 && atexit(remove_folder) == 0,
                     "a folder can be made", folder);
    return 0;
}

const char *firn_fuzz_file(const void *bytes, size_t size)
{
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0) {
        descriptor = memfd_create("input", 0);
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    firn_fuzz_expect(ftruncate(descriptor, (off_t)size) == 0 &&
                         pwrite(descriptor, bytes, size, 0) == (ssize_t)size,
                     "the input can be stored", path);
    return path;
}

void firn_fuzz_expect(bool holds, const char *promise, const char *detail)
{
    if (holds)
        return;
    (void)fprintf(stderr, "It is not true that %s: %s\n", promise, detail);
    abort();
}

void firn_fuzz_expect_named(const char *path, const firn_error *err)
{
    firn_fuzz_expect(strstr(err->message, path), "an error names its file", err->message);
}

firn_star *firn_fuzz_write_and_read(const firn_star *star)
{
    firn_error err = {""};
    firn_star *back = NULL;
    firn_fuzz_expect(firn_star_write(star, WRITTEN, &err) == FIRN_OK,
                     "what was read can be written", err.message);
    firn_fuzz_expect(firn_star_read(WRITTEN, &back, &err) == FIRN_OK,
                     "what was written can be read", err.message);
    return back;
}
