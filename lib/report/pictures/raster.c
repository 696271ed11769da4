#include "report/pictures/raster.h"

#include <math.h>

#include "base/alloc.h"
#include "io/pixels.h"

firn_status firn_picture_append(const firn_picture *picture, firn_text *address, firn_error *err)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    firn_text png = {0};
    FIRN_TRY(firn_png_encode(picture, &png, err));
    const unsigned char *bytes = (unsigned char *)png.bytes;
    size_t size = png.length;
    firn_text_printf(address, "data:image/png;base64,");
    if (firn_text_reserve(address, size / 3 * 4 + 4)) {
        char *to = address->bytes + address->length;
        for (size_t i = 0; i < size; i += 3) {
            uint32_t group = 0;
            for (size_t k = 0; k < 3; k++)
                group = group << 8 | (i + k < size ? bytes[i + k] : 0);
            for (size_t k = 0; k < 4; k++)
                *to++ = (char)(i + k <= size ? digits[group >> (18 - 6 * k) & 63] : '=');
        }
        *to = '\0';
        address->length = (size_t)(to - address->bytes);
    }
    firn_text_free(&png);
    return firn_text_check(address, err);
}

firn_grey_scale firn_raster_scale(const firn_raster *raster)
{
    firn_pixel_statistics all =
        firn_pixels_measure(raster->values, NULL, (size_t)raster->width * (size_t)raster->height);
    return (firn_grey_scale){
        fmax(all.minimum, all.mean - 2.5 * all.deviation),
        fmin(all.maximum, fmax(all.mean + 6 * all.deviation, 0.75 * all.maximum))};
}

firn_status firn_raster_draw(const firn_raster *raster, firn_grey_scale scale, firn_text *address,
                             firn_error *err)
{
    int count = raster->width * raster->height;
    float gain = scale.white > scale.black ? (float)(255 / (scale.white - scale.black)) : 0;
    uint8_t *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, count, err));
    for (int i = 0; i < count; i++) {
        float grey = (raster->values[i] - (float)scale.black) * gain + 0.5f;
        pixels[i] = (uint8_t)(grey > 0 ? grey < 255 ? grey : 255 : 0);
    }
    firn_status status = firn_picture_append(
        &(firn_picture){raster->width, raster->height, 1, pixels}, address, err);
    free(pixels);
    return status;
}

static firn_status create(int tile_count, int side, firn_raster *out, firn_error *err)
{
    *out = (firn_raster){tile_count * side, side, NULL};
    return FIRN_ALLOCATE(out->values, (int64_t)out->width * side, err);
}

/* Averages squares of step x step values of a plane, which starts at the picture's top left. */
static void bin_plane(const float *plane, firn_sight sight, firn_sampled_axis axis, float *pixels,
                      ptrdiff_t row_length)
{
    float share = 1.0f / (float)(axis.step * axis.step);
    for (int y = 0; y < axis.side * axis.step; y++) {
        float *to = pixels + y / axis.step * row_length;
        const float *from = plane + y * sight.down;
        for (int x = 0; x < axis.side; x++)
            for (int k = 0; k < axis.step; k++, from += sight.right)
                to[x] += share * *from;
    }
}

firn_status firn_raster_of_slices(const firn_map_window *map, const int offsets_px[FIRN_TILES],
                                  firn_raster *out, firn_error *err)
{
    firn_sampled_axis axis = firn_sample_window(map, map->class_count > 1 ? 128 : 256);
    int box = map->box_px;
    FIRN_TRY(create(FIRN_TILES, axis.side, out, err));
    for (int tile = 0; tile < FIRN_TILES; tile++) {
        firn_sight sight = firn_tile_sight(tile, box);
        int top = box - axis.first - axis.side * axis.step, section = box / 2 + offsets_px[tile];
        int depth = sight.away > 0 ? section : box - 1 - section;
        bin_plane(map->values + sight.origin + axis.first * sight.right + top * sight.down +
                      depth * sight.away,
                  sight, axis, out->values + (ptrdiff_t)tile * axis.side, out->width);
    }
    return FIRN_OK;
}

firn_status firn_raster_of_projections(const firn_miniature *map, firn_raster *out, firn_error *err)
{
    FIRN_TRY(create(FIRN_TILES, map->side, out, err));
    firn_miniature_project(map, out->values);
    return FIRN_OK;
}

firn_status firn_raster_of_average(const firn_map_window *image, firn_raster *out, firn_error *err)
{
    const double pixels_of_a_page = 1.5e6;
    int most_px = (int)fmax(64, fmin(sqrt(pixels_of_a_page / image->class_count), 200));
    firn_sampled_axis axis = firn_sample_window(image, most_px);
    FIRN_TRY(create(1, axis.side, out, err));
    bin_plane(image->values + (ptrdiff_t)axis.first * (image->box_px + 1),
              (firn_sight){.right = 1, .down = image->box_px}, axis, out->values, axis.side);
    return FIRN_OK;
}
