/* TIFF files of grey pages, all of one size.
 *
 * A TIFF file stores its top row first, and an MRC file its bottom row. As in RELION, the order of
 * rows is therefore reversed on reading and writing, whatever the orientation tag says. Every error
 * names the file. One thread at a time may use an object. */
#ifndef FIRN_IO_TIFF_H
#define FIRN_IO_TIFF_H

#include "base/file.h"
#include "io/mrc.h"

/* Whether a file's first four bytes are those of TIFF or BigTIFF. */
bool firn_looks_like_tiff(const unsigned char start[4]);

/* Reads integers of 8, 16 and 32 bits, signed or not, and floats of 16, 32 and 64 bits, in strips
 * or tiles, with any compression that libtiff knows. Thumbnails are not counted as pages. */
typedef struct firn_tiff firn_tiff;

/* Checks that every page is within the open file, and describes them in *layout. Borrows the path
 * and the descriptor until the close. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_tiff_open(const char *path, int descriptor, int64_t file_bytes,
                                          firn_mrc_layout *layout, firn_tiff **out,
                                          firn_error *err);

/* Pages count from 0. */
FIRN_NODISCARD firn_status firn_tiff_read(firn_tiff *tiff, int page, float *values,
                                          firn_error *err);

void firn_tiff_close(firn_tiff *tiff); /* accepts NULL */

/* Appends a page of uncompressed 32-bit floats. A file is complete after the pages 0 to
 * layout->nz - 1, in that order. It is a BigTIFF if it would pass 4 GB. */
void firn_tiff_write_page(firn_writer *writer, const firn_mrc_layout *layout, int page,
                          const float *values);

#endif
