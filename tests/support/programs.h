/* Running other projects' programs as oracles. */
#ifndef FIRN_TESTS_PROGRAMS_H
#define FIRN_TESTS_PROGRAMS_H

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>

#include "tests/support/support.h"

/* Asserts that a program on the PATH succeeds, and skips the test if it is not installed. */
#define firn_test_run(...) firn_test_run_words((const char *const[]){__VA_ARGS__, NULL})

static inline void firn_test_run_words(const char *const *words)
{
    pid_t child = 0;
    int failure = posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ);
    if (failure == ENOENT) {
        print_message("%s is not installed\n", words[0]);
        skip();
    }
    assert_int_equal(0, failure);
    int status = 0;
    assert_int_equal(child, waitpid(child, &status, 0));
    assert_int_equal(0, status);
}

#endif
