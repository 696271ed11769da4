/* Moving the values of an image or a map of any shape: windows, mirrors and shifts.
 *
 * The centre is index n / 2 on each axis. Outputs lie apart from inputs. */
#ifndef FIRN_TOOLS_IMAGES_FRAME_H
#define FIRN_TOOLS_IMAGES_FRAME_H

#include <stddef.h>

#include "volume/centre.h"

typedef struct {
    int nx, ny, nz;
} firn_extent;

static inline size_t firn_extent_count(firn_extent extent)
{
    return (size_t)extent.nx * (size_t)extent.ny * (size_t)extent.nz;
}

static inline bool firn_extent_equal(firn_extent a, firn_extent b)
{
    return a.nx == b.nx && a.ny == b.ny && a.nz == b.nz;
}

/* Crops, or pads with `fill`, about the centre. */
void firn_frame_window(const float *values, firn_extent from, firn_extent to, float fill,
                       float *out);

/* The same, but pads with the nearest value. */
void firn_frame_window_repeating(const float *values, firn_extent from, firn_extent to, float *out);

/* Index i on one axis (0, 1, 2 for x, y, z) takes the value at pivot - i, wrapped. A pivot of n - 1
 * reverses the axis, and 2 (n / 2) keeps the centre in place. */
void firn_frame_mirror(const float *values, firn_extent extent, int axis, int pivot, float *out);

/* Mirrors a square image in its diagonal x = y, or in the other one. */
void firn_frame_transpose(const float *values, int box_px, bool other_diagonal, float *out);

/* Moves the content along one axis, interpolating linearly. What has no source becomes zero. */
void firn_frame_shift(const float *values, firn_extent extent, int axis, double shift_px,
                      float *out);

/* Undoes a particle's origin and psi in one bilinear step: shifts an image by x and y, and turns it
 * back about the centre. What has no source becomes zero. */
void firn_frame_align(const float *values, firn_extent extent, const double shift_px[2],
                      double psi_deg, float *out);

/* Of the positive values, from the centre; zero if there are none. */
static inline firn_vector firn_frame_centre_of_mass(const float *values, firn_extent extent)
{
    return firn_centre_of_mass(values, extent.nx, extent.ny, extent.nz);
}

#endif
