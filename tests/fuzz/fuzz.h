/* What the fuzz targets share. A target gives one input to a parser, which may accept or refuse
 * it, but may not crash, leak, hang or break a promise of its header. See docs/fuzzing.md. */
#ifndef FIRN_TESTS_FUZZ_H
#define FIRN_TESTS_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "star/star.h"

/* Each target defines this. It returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Silences the log, and moves into an empty folder that is removed at exit. */
int LLVMFuzzerInitialize(int *argc, char ***argv);

/* The path of a file in memory that holds the bytes until the next call. */
const char *firn_fuzz_file(const void *bytes, size_t size);

/* Aborts, showing the promise and the detail, unless it holds. */
void firn_fuzz_expect(bool holds, const char *promise, const char *detail);

/* Every refusal names the file. */
void firn_fuzz_expect_named(const char *path, const firn_error *err);

/* What was read can be written, and read again. The caller frees the result. */
firn_star *firn_fuzz_write_and_read(const firn_star *star);

#endif
