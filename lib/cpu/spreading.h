/* Back-projection of many slices whose poses are known.
 *
 * One slice at a time, every pixel would miss the cache. So the slices are cut into patches, and
 * the patches are sorted by the brick of the volume that they lie in. Threads take bricks that do
 * not touch, which needs no locks and gives the same bits with any number of threads. */
#ifndef FIRN_CPU_SPREADING_H
#define FIRN_CPU_SPREADING_H

#include "cpu/kernels/kernels.h"

/* The arrays are in the order of a plane's pixels, and padded like the plane's own. */
typedef struct {
    firn_slice_axes axes;
    float curvature; /* as in firn_patch */
    float *re, *im, *weight;
} firn_slice_terms;

/* Adds the pixels that the plane inserts to sums, on the caller's OpenMP threads. */
FIRN_NODISCARD firn_status firn_spread_slices(const firn_kernels *kernels, const firn_plane *plane,
                                              const firn_slice_terms *slices, int slice_count,
                                              firn_volume_grid grid, firn_sum *sums,
                                              firn_error *err);

#endif
