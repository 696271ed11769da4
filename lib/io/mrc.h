/* MRC files: maps and stacks of images.
 *
 * Modes 0, 1, 2, 6, 12 and 101 are read, in either byte order, with any extended header, and plain
 * or gzipped. Modes 2 and 12 are written. Values run x fastest, then y, then z. Every error
 * names the file. */
#ifndef FIRN_IO_MRC_H
#define FIRN_IO_MRC_H

#include "io/mrc_header.h"

/* A map, or nz images. */
typedef struct {
    int nx, ny, nz;
    double pixel_angstrom; /* along x; 0 if the header has none */
    float *values;
    firn_map_origin origin;
    firn_voxel_shape voxel;
} firn_mrc;

static inline firn_map_frame firn_mrc_frame(const firn_mrc *mrc)
{
    return (firn_map_frame){{mrc->nx, mrc->ny, mrc->nz}, mrc->pixel_angstrom, mrc->origin};
}

/* Reads a whole file, and puts its axes in the order x, y, z. The path may end in ":mrc" or
 * ":mrcs", and "3@path" reads only the third section. *out is empty on failure. */
FIRN_NODISCARD firn_status firn_mrc_read(const char *path, firn_mrc *out, firn_error *err);

/* The same for a plain path and edges up to FIRN_LARGEST_MICROGRAPH. With NULL for out it stops
 * after the header. */
FIRN_NODISCARD firn_status firn_mrc_read_large(const char *path, firn_mrc_header *header,
                                               firn_mrc *out, firn_error *err);

/* The same for a reference or a mask: it must be a cube of finite values. One that is all zero is
 * an error unless allow_zero is set, as it is for the emptied class of a checkpoint. */
FIRN_NODISCARD firn_status firn_mrc_read_map(const char *path, bool allow_zero, firn_mrc *out,
                                             firn_error *err);

/* As firn_mrc_read_map, for a map that need not be a cube. */
FIRN_NODISCARD firn_status firn_mrc_read_oblong_map(const char *path, bool allow_zero,
                                                    firn_mrc *out, firn_error *err);

void firn_mrc_free(firn_mrc *mrc); /* frees the values; accepts an empty one */

/* Writing is atomic, borrows the values for the call, and may happen on any thread. Values that
 * are not finite are refused with FIRN_NUMERIC_ERROR. The same values give the same bytes. Long
 * runs of zeros become holes in the file, and lose their signs. */
FIRN_NODISCARD firn_status firn_mrc_write(const char *path, const float *values,
                                          const firn_mrc_layout *layout, firn_error *err);

/* The same for a cube with an origin, and for square images, of 32-bit floats. */
FIRN_NODISCARD firn_status firn_mrc_write_map_at(const char *path, const float *values, int box_px,
                                                 double pixel_angstrom, firn_map_origin origin,
                                                 firn_error *err);

FIRN_NODISCARD firn_status firn_mrc_write_stack(const char *path, const float *values, int box_px,
                                                int image_count, double pixel_angstrom,
                                                firn_error *err);

/* Writes a file section by section, in constant memory. It appears at the commit, with the number
 * of sections and their statistics in its header. One thread at a time may use a writer. */
typedef struct firn_mrc_writer firn_mrc_writer;

/* Ignores layout->nz. The caller ends *out with a commit or a discard; NULL on failure. */
FIRN_NODISCARD firn_status firn_mrc_writer_open(const char *path, const firn_mrc_layout *layout,
                                                firn_mrc_writer **out, firn_error *err);

/* Reports a full disk at once. After a failure, only a discard may follow. */
FIRN_NODISCARD firn_status firn_mrc_writer_append(firn_mrc_writer *writer, const float *values,
                                                  int section_count, firn_error *err);

/* The same at any place, counted from 0. By the commit, every place up to the last must have been
 * written once. */
FIRN_NODISCARD firn_status firn_mrc_writer_place(firn_mrc_writer *writer, int64_t first_section,
                                                 const float *values, int section_count,
                                                 firn_error *err);

/* Fails if nothing was appended. Frees the writer in either case. */
FIRN_NODISCARD firn_status firn_mrc_writer_commit(firn_mrc_writer *writer, firn_error *err);

void firn_mrc_writer_discard(firn_mrc_writer *writer); /* accepts NULL */

#endif
