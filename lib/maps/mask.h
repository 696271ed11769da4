/* Masks in real space, on the host. */
#ifndef FIRN_MAPS_MASK_H
#define FIRN_MAPS_MASK_H

#include <stdint.h>

typedef struct {
    float lowest, highest;
} firn_value_range;

/* Clips the values to 0..1, and returns the range that they had. */
firn_value_range firn_mask_clip(float *mask, int64_t count);

/* Fills box^2 values with firn_soft_step(r, radius_px, edge_px), r counting from pixel box / 2. */
void firn_mask_circle(int box_px, double radius_px, double edge_px, float *mask);

/* Blends what the mask leaves out into its own weighted mean. */
void firn_mask_flatten_outside(const float *mask, int64_t count, float *values);

/* The same for what the mask covers. */
void firn_mask_flatten_inside(const float *mask, int64_t count, float *values);

/* product may be the same memory as values. */
void firn_mask_multiply(const float *mask, int64_t count, const float *values, float *product);

#endif
