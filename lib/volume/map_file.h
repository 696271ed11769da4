/* Reading a user's map, or with `planar` one square image, and bringing it to a job's grid. */
#ifndef FIRN_VOLUME_MAP_FILE_H
#define FIRN_VOLUME_MAP_FILE_H

#include <math.h>

#include "io/mrc.h"
#include "volume/resample.h"

/* Pixel sizes that differ by no more count as the same. */
#define FIRN_PIXEL_TOLERANCE_ANGSTROM 1e-3

/* Programs that do not know a map's pixel size write 0 or 1 A. */
static inline bool firn_pixel_is_placeholder(double pixel_angstrom)
{
    return pixel_angstrom <= 0 || fabs(pixel_angstrom - 1) < 1e-5;
}

static inline int64_t firn_map_value_count(int box_px, bool planar)
{
    return (int64_t)box_px * box_px * (planar ? 1 : box_px);
}

static inline bool firn_map_grids_equal(firn_map_grid a, firn_map_grid b)
{
    return a.box_px == b.box_px && a.pixel_angstrom == b.pixel_angstrom;
}

/* As firn_mrc_read_map. */
FIRN_NODISCARD firn_status firn_map_file_read(const char *path, bool planar, bool allow_zero,
                                              firn_mrc *out, firn_error *err);

/* The file's grid. A pixel size that is missing, which draws a warning, or as good as the wanted
 * one becomes that one. */
firn_map_grid firn_map_file_grid(const char *path, const firn_mrc *mrc, firn_map_grid wanted);

/* The origin that a map has after firn_map_file_move. */
firn_map_origin firn_map_file_origin(firn_map_origin origin, firn_map_grid from, firn_map_grid to);

/* Resamples, and replaces *map. Fails if nothing is left within the new box. */
FIRN_NODISCARD firn_status firn_map_file_move(const char *path, firn_map_grid from,
                                              firn_map_grid to, bool planar, float **map,
                                              firn_error *err);

/* Turns the last "half1" or "half2" of a file's own name into the other; gives its digit, or NULL.
 */
char *firn_name_other_half(char *path);

#endif
