#include "maps/mask.h"

#include "base/math.h"

firn_value_range firn_mask_clip(float *mask, int64_t count)
{
    float lowest = INFINITY, highest = -INFINITY;
#pragma omp parallel for simd reduction(min : lowest) reduction(max : highest)
    for (int64_t i = 0; i < count; i++) {
        float value = mask[i];
        lowest = value < lowest ? value : lowest;
        highest = value > highest ? value : highest;
        mask[i] = value < 0 ? 0 : value > 1 ? 1 : value;
    }
    return (firn_value_range){lowest, highest};
}

void firn_mask_circle(int box_px, double radius_px, double edge_px, float *mask)
{
    int centre = box_px / 2;
    for (int y = 0; y < box_px; y++)
        for (int x = 0; x < box_px; x++)
            mask[y * box_px + x] = firn_soft_step((float)hypot(x - centre, y - centre),
                                                  (float)radius_px, (float)edge_px);
}

void firn_mask_flatten_outside(const float *mask, int64_t count, float *values)
{
    double sum = 0, area = 0;
#pragma omp simd reduction(+ : sum, area)
    for (int64_t i = 0; i < count; i++) {
        sum += (1 - mask[i]) * values[i];
        area += 1 - mask[i];
    }
    float mean = area > 0 ? (float)(sum / area) : 0;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        values[i] = mask[i] * values[i] + (1 - mask[i]) * mean;
}
