/* Masks in real space, on the host. */
#ifndef FIRN_VOLUME_MASK_H
#define FIRN_VOLUME_MASK_H

#include <stdint.h>

#include "base/error.h"

typedef struct {
    float lowest, highest;
} firn_value_range;

/* Clips the values to 0..1, and returns the range that they had. */
firn_value_range firn_mask_clip(float *mask, int64_t count);

/* Blends what the mask covers into its own weighted mean. */
void firn_mask_flatten_inside(const float *mask, int64_t count, float *values);

/* product may be the same memory as values. */
void firn_mask_multiply(const float *mask, int64_t count, const float *values, float *product);

/* Multiplies an image or a map by firn_soft_step(r, radius_px, edge_px) about voxel box / 2. */
FIRN_NODISCARD firn_status firn_mask_keep_sphere(int box_px, int dimensions, float radius_px,
                                                 float edge_px, float *values, firn_error *err);

#endif
