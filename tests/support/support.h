/* What the C tests share. Brings in cmocka and the headers that it needs. */
#ifndef FIRN_TESTS_SUPPORT_H
#define FIRN_TESTS_SUPPORT_H

#include <ftw.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/error.h"

/* The exit status of a test program that could test nothing here. */
enum { FIRN_TEST_SKIPPED = 77 };

/* Fails the test. Unlike cmocka's own, this tells static analysis that it does not return. */
#define firn_test_fail(...)                                                                        \
    do {                                                                                           \
        fail_msg(__VA_ARGS__);                                                                     \
        abort();                                                                                   \
    } while (0)

/* Asserts a condition that the following lines rely on, such as a pointer being set. */
#define assert_that(condition)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            firn_test_fail("%s is false", #condition);                                             \
    } while (0)

/* Asserts that a call returns FIRN_OK; err is the firn_error pointer that it was given. */
#define assert_ok(call, err)                                                                       \
    do {                                                                                           \
        if ((call) != FIRN_OK)                                                                     \
            firn_test_fail("%s: %s", #call, (err)->message);                                       \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            firn_test_fail("\"%s\" is not in \"%s\"", part, text);                                 \
    } while (0)

/* Asserts that a call fails with a message that contains part. */
#define assert_fails(call, err, part)                                                              \
    do {                                                                                           \
        if ((call) == FIRN_OK)                                                                     \
            firn_test_fail("%s succeeded", #call);                                                 \
        assert_contains((err)->message, part);                                                     \
    } while (0)

/* Asserts |actual - expected| <= tolerance, in double. NaN fails. */
#define assert_close(actual, expected, tolerance)                                                  \
    do {                                                                                           \
        double close_actual = (actual), close_expected = (expected), close_limit = (tolerance);    \
        if (!(fabs(close_actual - close_expected) <= close_limit))                                 \
            firn_test_fail("%s is %.12g, not %.12g within %g", #actual, close_actual,              \
                           close_expected, close_limit);                                           \
    } while (0)

typedef struct {
    char text[1024];
} firn_test_path;

/* Finds a file or folder below $FIRN_TEST_DATA. If this is false, call cmocka's skip(). */
static inline bool firn_test_find_data(const char *relative_path, firn_test_path *path)
{
    const char *folder = getenv("FIRN_TEST_DATA");
    if (!folder || !*folder)
        return false;
    snprintf(path->text, sizeof path->text, "%s/%s", folder, relative_path);
    return access(path->text, R_OK) == 0;
}

/* A cmocka set-up, for a group or one test: makes a temporary folder the working directory, so
 * that tests use plain file names. It does not touch *state. */
static inline int firn_test_enter_folder(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    firn_test_path path;
    snprintf(path.text, sizeof path.text, "%s/firn-test-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(path.text) ? chdir(path.text) : -1;
}

static inline int firn_test_remove_entry(const char *path, const struct stat *info, int kind,
                                         struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

/* The matching tear-down: removes that folder with all in it. */
static inline int firn_test_leave_folder(void **state)
{
    (void)state;
    firn_test_path path;
    if (!getcwd(path.text, sizeof path.text))
        return -1;
    const char *name = strrchr(path.text, '/');
    if (!name || strncmp(name, "/firn-test-", strlen("/firn-test-")) != 0 || chdir("..") != 0)
        return -1;
    return nftw(path.text, firn_test_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static inline void firn_test_write_bytes(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    assert_that(file);
    size_t written = fwrite(bytes, 1, size, file);
    assert_int_equal(0, fclose(file));
    assert_int_equal(size, written);
}

static inline void firn_test_write_text(const char *path, const char *text)
{
    firn_test_write_bytes(path, text, strlen(text));
}

/* RELION's default for --limit_tilt, which keeps every direction. */
#define NO_TILT_LIMIT (-91.0)

#endif
