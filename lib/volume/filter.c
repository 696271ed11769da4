#include "volume/filter.h"

#include <float.h>

#include "base/alloc.h"

firn_status firn_filter_start(int box_px, int dimensions, firn_filter *filter, firn_error *err)
{
    *filter = (firn_filter){box_px, dimensions * (box_px / 2) * (box_px / 2) + 1, NULL};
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

firn_status firn_filter_map(const firn_filter *filter, float *map, firn_error *err)
{
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(filter->box_px, 3, &fourier, err));
    firn_fourier_forward(fourier, map);
    firn_fourier_multiply(fourier, filter->gains);
    firn_fourier_inverse(fourier, map);
    firn_fourier_free(fourier);
    return FIRN_OK;
}
