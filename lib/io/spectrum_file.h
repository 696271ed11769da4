/* A spectrum that the first block of a STAR file lists by rlnSpectralIndex. */
#ifndef FIRN_IO_SPECTRUM_FILE_H
#define FIRN_IO_SPECTRUM_FILE_H

#include "base/error.h"

/* Reads the first column of `labels`, which end with NULL, that the block has, and gives its place
 * in *found. A shell that is not listed gets NAN. An index that repeats or is no shell, a value
 * that is not finite and a negative rlnReferenceTau2 are errors. */
FIRN_NODISCARD firn_status firn_spectrum_read(const char *path, const char *const *labels,
                                              int shell_count, double *values, int *found,
                                              firn_error *err);

#endif
