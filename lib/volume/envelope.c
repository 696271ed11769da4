#include "volume/envelope.h"

#include "base/alloc.h"
#include "base/math.h"
#include "volume/distance.h"
#include "volume/filter.h"

int64_t firn_mask_threshold(double threshold, int64_t count, float *values)
{
    int64_t ones = 0;
#pragma omp parallel for simd reduction(+ : ones)
    for (int64_t i = 0; i < count; i++) {
        ones += values[i] >= threshold;
        values[i] = values[i] >= threshold ? 1 : 0;
    }
    return ones;
}

void firn_mask_invert(int64_t count, float *mask)
{
#pragma omp parallel for simd
    for (int64_t i = 0; i < count; i++)
        mask[i] = 1 - mask[i];
}

static firn_status extend(int box_px, double extension_px, float *mask, firn_error *err)
{
    int64_t count = (int64_t)box_px * box_px * box_px;
    bool shrinks = extension_px < 0;
    if (shrinks)
        firn_mask_invert(count, mask);
    FIRN_TRY(firn_map_squared_distances(box_px, fabs(extension_px), mask, err));
#pragma omp parallel for simd
    for (int64_t i = 0; i < count; i++)
        mask[i] = (mask[i] < INFINITY) != shrinks ? 1 : 0;
    return FIRN_OK;
}

static firn_status soften(int box_px, double edge_px, float *mask, firn_error *err)
{
    int64_t count = (int64_t)box_px * box_px * box_px;
    FIRN_TRY(firn_map_squared_distances(box_px, edge_px, mask, err));
#pragma omp parallel for schedule(static, 4096)
    for (int64_t i = 0; i < count; i++) {
        float squared = mask[i];
        mask[i] = squared == 0 ? 1 : firn_soft_step(sqrtf(squared), 0, (float)edge_px);
    }
    return FIRN_OK;
}

firn_status firn_mask_grow(int box_px, double extension_px, double edge_px, float *mask,
                           firn_error *err)
{
    if (fabs(extension_px) > 1)
        FIRN_TRY(extend(box_px, extension_px, mask, err));
    return edge_px > 1 ? soften(box_px, edge_px, mask, err) : FIRN_OK;
}

#define FINEST_OUTLINE_ANGSTROM 15
#define MASK_LEVEL 0.2 /* of the low-passed map's maximum */

/* The mask reaches this far beyond that level, and then falls over this width. */
#define EXTENSION_ANGSTROM 6
#define LEAST_EXTENSION_PX 1.5
#define EDGE_ANGSTROM 10
#define LEAST_EDGE_PX 4

firn_outline firn_outline_choose(firn_map_grid grid, double resolution_shell, double radius_px)
{
    double pixel = grid.pixel_angstrom;
    double finest = grid.box_px * pixel / FINEST_OUTLINE_ANGSTROM;
    return (firn_outline){.box_px = grid.box_px,
                          .lowpass_shell = fmax(fmin(resolution_shell, finest), 2),
                          .radius_px = radius_px,
                          .level = MASK_LEVEL,
                          .extension_px = fmax(LEAST_EXTENSION_PX, EXTENSION_ANGSTROM / pixel),
                          .edge_px = fmax(LEAST_EDGE_PX, EDGE_ANGSTROM / pixel)};
}

float firn_outline_keep_sphere(int box_px, double radius_px, float *values)
{
    int centre = box_px / 2;
    float highest = 0;
#pragma omp parallel for reduction(max : highest)
    for (int line = 0; line < box_px * box_px; line++) {
        int y = line % box_px - centre, z = line / box_px - centre;
        float *row = values + (int64_t)line * box_px + centre;
        for (int x = -centre; x < box_px - centre; x++) {
            row[x] = x * x + y * y + z * z > radius_px * radius_px ? 0 : row[x];
            highest = fmaxf(highest, row[x]);
        }
    }
    return highest;
}

firn_status firn_mask_outline(const firn_outline *outline, const float *map, float *mask,
                              firn_error *err)
{
    int box = outline->box_px;
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(box, 3, &fourier, err));
    firn_fourier_forward_lowpass(fourier, map, outline->lowpass_shell);
    firn_fourier_inverse(fourier, mask);
    firn_fourier_free(fourier);
    float highest = firn_outline_keep_sphere(box, outline->radius_px, mask);
    firn_mask_threshold(firn_outline_threshold(outline, highest), (int64_t)box * box * box, mask);
    return firn_mask_grow(box, outline->extension_px, outline->edge_px, mask, err);
}

void firn_mask_keep_central_sections(int box_px, double fraction, double edge_px, float *mask)
{
    size_t section_size = (size_t)box_px * box_px;
    double half_length = fraction * box_px / 2;
#pragma omp parallel for
    for (int z = 0; z < box_px; z++) {
        double beyond = abs(z - box_px / 2) - half_length;
        float gain = beyond <= 0 ? 1 : firn_soft_step((float)beyond, 0, (float)edge_px);
        for (size_t i = 0; gain < 1 && i < section_size; i++)
            mask[z * section_size + i] *= gain;
    }
}

void firn_mask_draw_shell(int box_px, firn_vector centre_px, double inner_px, double outer_px,
                          double edge_px, float *mask)
{
    int middle = box_px / 2;
#pragma omp parallel for
    for (int row = 0; row < box_px * box_px; row++) {
        int y = row % box_px - middle, z = row / box_px - middle;
        double across = pow(y - centre_px.y, 2) + pow(z - centre_px.z, 2);
        for (int x = 0; x < box_px; x++) {
            double radius = sqrt(pow(x - middle - centre_px.x, 2) + across);
            double beyond = radius < inner_px ? inner_px - radius : radius - outer_px;
            mask[(size_t)row * box_px + x] = firn_soft_step((float)beyond, 0, (float)edge_px);
        }
    }
}
