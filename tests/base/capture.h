/* Sends stdout or stderr to a file for a while. Assert nothing meanwhile: cmocka prints there. */
#ifndef FIRN_TESTS_BASE_CAPTURE_H
#define FIRN_TESTS_BASE_CAPTURE_H

#include <fcntl.h>

#include "tests/support/files.h"

typedef struct {
    FILE *stream;
    int original;
} capture;

static inline capture start_capture(FILE *stream, const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, 0600);
    capture captured = {stream, dup(fileno(stream))};
    assert_that(file >= 0 && captured.original >= 0);
    fflush(stream);
    dup2(file, fileno(stream));
    close(file);
    return captured;
}

static inline void end_capture(capture captured)
{
    fflush(captured.stream);
    dup2(captured.original, fileno(captured.stream));
    close(captured.original);
}

#endif
