#include "report/pictures/difference.h"

#include <math.h>

#include "base/alloc.h"

/* The change is other - share * base. */
static firn_status paint(const firn_raster *base, const float *other, float share, double full,
                         firn_text *address, firn_error *err)
{
    static const float colours[2][3] = {{70, 155, 255}, {255, 90, 65}};
    int count = base->width * base->height;
    float white = (float)firn_raster_scale(base).white;
    uint8_t *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, (int64_t)3 * count, err));
    for (int i = 0; i < count; i++) {
        float change = (other[i] - share * base->values[i]) / (float)full;
        /* Faint changes are mostly noise, and fade out faster. */
        float cover = fminf(fmaxf(1.1f * fabsf(change) - 0.1f, 0), 1);
        float grey = 110 * fminf(fmaxf(base->values[i] / white, 0), 1);
        for (int c = 0; c < 3; c++)
            pixels[3 * i + c] = (uint8_t)(grey + cover * (colours[change > 0][c] - grey));
    }
    firn_status status =
        firn_picture_append(&(firn_picture){base->width, base->height, 3, pixels}, address, err);
    free(pixels);
    return status;
}

firn_status firn_draw_difference(const firn_raster *base, const firn_raster *other,
                                 firn_text *address, firn_error *err)
{
    return paint(base, other->values, 1, firn_raster_scale(base).white / 3, address, err);
}

static firn_status project(const firn_map_window *map, firn_raster *out, firn_error *err)
{
    firn_miniature small;
    FIRN_TRY(firn_miniature_interpolate(map, &small, err));
    firn_status status = firn_raster_of_projections(&small, out, err);
    free(small.values);
    return status;
}

firn_status firn_draw_change(const firn_map_window *base, const float *change, firn_text *address,
                             firn_error *err)
{
    firn_map_window window = *base;
    window.values = change;
    firn_raster rasters[2] = {0};
    firn_status status = project(base, &rasters[0], err);
    if (status == FIRN_OK)
        status = project(&window, &rasters[1], err);
    float largest = 0;
    for (int i = 0; status == FIRN_OK && i < rasters[1].width * rasters[1].height; i++)
        largest = fmaxf(largest, fabsf(rasters[1].values[i]));
    if (status == FIRN_OK)
        status = paint(&rasters[0], rasters[1].values, 0, 0.8 * largest, address, err);
    free(rasters[0].values);
    free(rasters[1].values);
    return status;
}
