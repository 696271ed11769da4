/* MRC files: maps and stacks of images.
 *
 * Modes 0, 1, 2, 6, 12 and 101 are read, in either byte order, with any extended header, and plain
 * or gzipped. Everything is written as mode 2. Values run x fastest, then y, then z. Every error
 * names the file. */
#ifndef FIRN_IO_MRC_H
#define FIRN_IO_MRC_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum { FIRN_LARGEST_BOX = 4096 };

/* A map, or nz images. */
typedef struct {
    int nx, ny, nz;
    double pixel_angstrom; /* along x; 0 if the header has none */
    float *values;
} firn_mrc;

/* Reads a whole file, and puts its axes in the order x, y, z. The path may end in ":mrc" or
 * ":mrcs", and "3@path" reads only the third section. *out is empty on failure. */
FIRN_NODISCARD firn_status firn_mrc_read(const char *path, firn_mrc *out, firn_error *err);

/* The same for a reference or a mask: it must be a cube of finite values. One that is all zero is
 * an error unless allow_zero is set, as it is for the emptied class of a checkpoint. */
FIRN_NODISCARD firn_status firn_mrc_read_map(const char *path, bool allow_zero, firn_mrc *out,
                                             firn_error *err);

void firn_mrc_free(firn_mrc *mrc); /* frees the values; accepts an empty one */

/* Writing is atomic, borrows the values for the call, and may happen on any thread. Values that
 * are not finite are refused with FIRN_NUMERIC_ERROR. The same values give the same bytes. Long
 * runs of zeros become holes in the file, and lose their signs. */
FIRN_NODISCARD firn_status firn_mrc_write_map(const char *path, const float *values, int box_px,
                                              double pixel_angstrom, firn_error *err);

FIRN_NODISCARD firn_status firn_mrc_write_stack(const char *path, const float *values, int box_px,
                                                int image_count, double pixel_angstrom,
                                                firn_error *err);

#endif
