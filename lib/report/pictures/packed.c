#include "report/pictures/packed.h"

#include <math.h>

#include "base/alloc.h"
#include "report/pictures/raster.h"

firn_status firn_pack_miniature(const firn_miniature *map, float level, firn_packed_map *out,
                                firn_error *err)
{
    int side = map->side, count = side * side * side;
    float top = 0;
    for (int i = 0; i < count; i++)
        top = map->values[i] > top ? map->values[i] : top;
    if (!(top > 1e-30f && top < 1e30f && level < 1e30f))
        return FIRN_OK;
    out->top = top;
    out->level = level;
    uint8_t *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, count, err));
    /* What lies far below any useful threshold is noise, which would be most of the file. */
    float least = 0.1f * level, gain = 255 / top;
    for (int i = 0; i < count; i++)
        pixels[i] = (uint8_t)(map->values[i] > least ? map->values[i] * gain + 0.5f : 0);
    firn_status status =
        firn_picture_append(&(firn_picture){side, side * side, 1, pixels}, &out->address, err);
    free(pixels);
    return status;
}

firn_status firn_pack_map(const firn_map_window *map, firn_packed_map *out, firn_error *err)
{
    firn_miniature small;
    FIRN_TRY(firn_miniature_interpolate(map, &small, err));
    firn_status status = firn_pack_miniature(&small, firn_miniature_level(&small), out, err);
    free(small.values);
    return status;
}
