#include "volume/mask.h"

#include "base/alloc.h"
#include "fourier/ball.h"

/* Fewer values are not worth waking threads for. */
enum { THREADED_COUNT = 1 << 18 };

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

void firn_mask_flatten_inside(const float *mask, int64_t count, float *values)
{
    /* Summed in fixed parts, so that the number of threads changes nothing. */
    enum { PARTS = 64 };
    double sums[PARTS], areas[PARTS];
#pragma omp parallel for if (count >= THREADED_COUNT)
    for (int part = 0; part < PARTS; part++) {
        double sum = 0, area = 0;
        int64_t end = count * (part + 1) / PARTS;
#pragma omp simd reduction(+ : sum, area)
        for (int64_t i = count * part / PARTS; i < end; i++) {
            sum += mask[i] * values[i];
            area += mask[i];
        }
        sums[part] = sum;
        areas[part] = area;
    }
    for (int part = 1; part < PARTS; part++) {
        sums[0] += sums[part];
        areas[0] += areas[part];
    }
    float mean = areas[0] > 0 ? (float)(sums[0] / areas[0]) : 0;
#pragma omp parallel for simd if (parallel : count >= THREADED_COUNT)
    for (int64_t i = 0; i < count; i++)
        values[i] = (1 - mask[i]) * values[i] + mask[i] * mean;
}

void firn_mask_multiply(const float *mask, int64_t count, const float *values, float *product)
{
#pragma omp parallel for simd if (parallel : count >= THREADED_COUNT)
    for (int64_t i = 0; i < count; i++)
        product[i] = mask[i] * values[i];
}

firn_status firn_mask_keep_sphere(int box_px, int dimensions, float radius_px, float edge_px,
                                  float *values, firn_error *err)
{
    int count = firn_squared_radius_count(box_px, dimensions);
    int centre = box_px / 2, depth = dimensions == 3 ? box_px : 1;
    float *gains = NULL;
    FIRN_TRY(FIRN_ALLOCATE(gains, count, err));
    for (int i = 0; i < count; i++)
        gains[i] = firn_soft_step(sqrtf((float)i), radius_px, edge_px);
#pragma omp parallel for schedule(static) if (depth > 1)
    for (int line = 0; line < box_px * depth; line++) {
        int y = line % box_px - centre, z = line / box_px - depth / 2;
        float *row = values + (size_t)line * box_px + centre;
        for (int x = -centre; x < box_px - centre; x++)
            row[x] *= gains[x * x + y * y + z * z];
    }
    free(gains);
    return FIRN_OK;
}
