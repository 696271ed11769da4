#include "volume/filter.h"

#include <float.h>

#include "volume/mask.h"

firn_status firn_filter_start(int box_px, int dimensions, firn_filter *filter, firn_error *err)
{
    *filter = (firn_filter){box_px, firn_squared_radius_count(box_px, dimensions), NULL};
    FIRN_TRY(FIRN_ALLOCATE(filter->gains, filter->count, err));
    for (int squared = 0; squared < filter->count; squared++)
        filter->gains[squared] = 1;
    return FIRN_OK;
}

void firn_filter_release(firn_filter *filter)
{
    free(filter->gains);
    *filter = (firn_filter){0};
}

int firn_nearest_shell(int box_px, double pixel_angstrom, double resolution_angstrom)
{
    /* Far beyond any corner, and small enough to square. */
    return (int)fmin(box_px * pixel_angstrom / resolution_angstrom + 0.5, 30000);
}

float firn_lowpass_gain(double radius, int shell, int edge_shells)
{
    int half = edge_shells / 2, start = shell > half ? shell - half : 0;
    return radius <= start
               ? 1
               : firn_soft_step((float)radius, (float)start, (float)(shell + half - start));
}

void firn_filter_lowpass(firn_filter *filter, int shell, int edge_shells)
{
    for (int squared = 0; squared < filter->count; squared++)
        filter->gains[squared] *= firn_lowpass_gain(sqrt(squared), shell, edge_shells);
}

void firn_filter_highpass(firn_filter *filter, int shell, int edge_shells)
{
    for (int squared = 0; squared < filter->count; squared++)
        filter->gains[squared] *= 1 - firn_lowpass_gain(sqrt(squared), shell, edge_shells);
}

void firn_filter_bfactor(firn_filter *filter, double b_angstrom2, double pixel_angstrom)
{
    int box = filter->box_px;
    double rate = -b_angstrom2 / (4 * pow(box * pixel_angstrom, 2));
    for (int squared = 0; squared < filter->count; squared++) {
        /* Finite, so that a gain of zero stays zero. */
        float factor = (float)fmin(exp(rate * squared), FLT_MAX);
        filter->gains[squared] *= 4 * squared <= box * box ? factor : 0;
    }
}

int firn_filter_end(const firn_filter *filter)
{
    int squared = filter->count - 1;
    while (squared > 0 && filter->gains[squared] == 0)
        squared--;
    return squared;
}

static void multiply_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const float *gains = (const float *)context + y * y + z * z;
    for (int x = 0; x < count; x++)
        row[x] = firn_complex_scaled(row[x], gains[x * x]);
}

void firn_fourier_multiply(firn_fourier *fourier, const float *gains)
{
    firn_fourier_visit(fourier, multiply_row, gains);
}

static void lowpass_row(const void *context, int y, int z, int count, firn_complex *row)
{
    float shell = *(const float *)context;
    for (int x = count - 1; x >= 0; x--) {
        float radius = sqrtf((float)(x * x + y * y + z * z));
        if (radius < shell - 1)
            break;
        row[x] = firn_complex_scaled(row[x], firn_lowpass_at(radius, shell));
    }
}

void firn_fourier_forward_lowpass(firn_fourier *fourier, const float *values, double shell)
{
    /* The last shell that the filter touches stays whole, for the sake of its mean. */
    int last_shell = (int)fmin(shell + 1.5, fourier->box_px);
    firn_fourier_forward_within(fourier, values,
                                firn_fourier_ball(fourier, firn_shell_end(last_shell)));
    firn_fourier_visit(fourier, lowpass_row, &(float){(float)shell});
}

firn_status firn_filter_map(const firn_filter *filter, float *map, firn_error *err)
{
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(filter->box_px, 3, &fourier, err));
    firn_fourier_forward_within(fourier, map, firn_fourier_ball(fourier, firn_filter_end(filter)));
    firn_fourier_multiply(fourier, filter->gains);
    firn_fourier_inverse(fourier, map);
    firn_fourier_free(fourier);
    return FIRN_OK;
}

firn_status firn_map_lowpass(int box_px, int dimensions, double shell, float *values,
                             firn_error *err)
{
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(box_px, dimensions, &fourier, err));
    firn_fourier_forward_lowpass(fourier, values, shell);
    firn_fourier_inverse(fourier, values);
    firn_fourier_free(fourier);
    return FIRN_OK;
}

firn_status firn_map_filter_apply(int box_px, int dimensions, const firn_map_filter *filter,
                                  float *values, firn_error *err)
{
    if (filter->lowpass_shell > 0)
        FIRN_TRY(firn_map_lowpass(box_px, dimensions, filter->lowpass_shell, values, err));
    if (!filter->flatten)
        return FIRN_OK;
    if (!filter->mask)
        return firn_mask_keep_sphere(box_px, dimensions, filter->radius_px, filter->edge_px, values,
                                     err);
    firn_mask_multiply(filter->mask, (int64_t)box_px * box_px * (dimensions == 3 ? box_px : 1),
                       values, values);
    return FIRN_OK;
}
