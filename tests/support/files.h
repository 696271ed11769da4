/* Looking at the files that a test wrote, and making writes fail. */
#ifndef FIRN_TESTS_FILES_H
#define FIRN_TESTS_FILES_H

#include <dirent.h>
#include <sys/resource.h>
#include <zlib.h>

#include "base/file.h"
#include "tests/support/support.h"

/* A cmocka test that runs in an empty folder of its own. */
#define firn_test_in_folder(test)                                                                  \
    cmocka_unit_test_setup_teardown(test, firn_test_enter_folder, firn_test_leave_folder)

/* The caller frees the text. */
static inline char *firn_test_read_text(const char *path)
{
    firn_error err;
    char *text = NULL;
    size_t size = 0;
    assert_ok(firn_file_read(path, &text, &size, &err), &err);
    return text;
}

static inline void firn_test_assert_file_holds(const char *path, const char *expected)
{
    char *text = firn_test_read_text(path);
    assert_string_equal(expected, text);
    free(text);
}

/* Counts hidden files too. */
static inline int firn_test_count_files(const char *folder)
{
    DIR *listing = opendir(folder);
    assert_that(listing);
    int count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count - 2;
}

static inline void firn_test_write_gzipped(const char *path, const void *bytes, size_t size)
{
    gzFile file = gzopen(path, "wb");
    assert_that(file);
    assert_int_equal(size, gzwrite(file, bytes, (unsigned)size));
    assert_int_equal(Z_OK, gzclose(file));
}

/* Makes writes past a size fail as on a full disk, and returns the limit that held before.
 * Restore that before asserting anything: the test's own output may be going to a file. */
static inline rlim_t firn_test_limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    assert_int_equal(0, getrlimit(RLIMIT_FSIZE, &limit));
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = bytes;
    assert_int_equal(0, setrlimit(RLIMIT_FSIZE, &limit));
    return before;
}

#endif
