/* Making a mask from a map, in place and on the caller's OpenMP threads: firn_mask_threshold and
 * then firn_mask_grow. Lengths are Euclidean, without wrap-around. */
#ifndef FIRN_VOLUME_ENVELOPE_H
#define FIRN_VOLUME_ENVELOPE_H

#include <stdint.h>

#include "base/error.h"
#include "geometry/rotation.h"
#include "volume/masking.h"
#include "volume/resample.h"

/* 1 where the value is at least the threshold, and 0 elsewhere. Gives the number of ones. */
int64_t firn_mask_threshold(double threshold, int64_t count, float *values);

/* Takes zeros and ones. Sets every voxel closer than extension_px to a one; a negative extension
 * clears those that are as close to a zero. Then adds a raised cosine of edge_px outside. */
FIRN_NODISCARD firn_status firn_mask_grow(int box_px, double extension_px, double edge_px,
                                          float *mask, firn_error *err);

/* The outline that --auto_mask draws about a map of this resolution, within a radius. */
firn_outline firn_outline_choose(firn_map_grid grid, double resolution_shell, double radius_px);

/* Zeroes what lies outside the sphere, and gives the highest value within, or 0. */
float firn_outline_keep_sphere(int box_px, double radius_px, float *values);

FIRN_NODISCARD firn_status firn_mask_outline(const firn_outline *outline, const float *map,
                                             float *mask, firn_error *err);

/* Keeps the central `fraction` of the box along z, with a raised cosine of edge_px outside. */
void firn_mask_keep_central_sections(int box_px, double fraction, double edge_px, float *mask);

/* Fills the mask with 1 from inner_px up to outer_px around a point, which counts from voxel
 * box / 2, and with raised cosines of edge_px on both sides of that. */
void firn_mask_draw_shell(int box_px, firn_vector centre_px, double inner_px, double outer_px,
                          double edge_px, float *mask);

/* Takes 1 - mask. */
void firn_mask_invert(int64_t count, float *mask);

#endif
