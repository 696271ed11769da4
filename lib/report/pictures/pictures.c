#include "report/pictures/pictures.h"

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

firn_status firn_grey_picture_append(const float *values, int width, int height, firn_text *address,
                                     firn_error *err)
{
    int count = width * height;
    firn_pixel_statistics all = firn_pixels_measure(values, NULL, (size_t)count);
    double low = fmax(all.minimum, all.mean - 2.5 * all.deviation);
    double high = fmin(all.maximum, all.mean + 6 * all.deviation);
    float gain = high > low ? (float)(255 / (high - low)) : 0;
    uint8_t *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, count, err));
    for (int i = 0; i < count; i++) {
        float grey = (values[i] - (float)low) * gain + 0.5f;
        pixels[i] = (uint8_t)(grey > 0 ? grey < 255 ? grey : 255 : 0);
    }
    firn_status status =
        firn_picture_append(&(firn_picture){width, height, 1, pixels}, address, err);
    free(pixels);
    return status;
}

/* Adds up squares of step x step values of a plane, which starts at the picture's top left. */
static void bin_plane(const float *plane, firn_sight sight, firn_sampled_axis axis, float *pixels,
                      ptrdiff_t row_length)
{
    for (int y = 0; y < axis.side * axis.step; y++) {
        float *to = pixels + y / axis.step * row_length;
        const float *from = plane + y * sight.down;
        for (int x = 0; x < axis.side; x++)
            for (int k = 0; k < axis.step; k++, from += sight.right)
                to[x] += *from;
    }
}

static firn_status draw_slices(const firn_map_window *map, firn_text *address, firn_error *err)
{
    firn_sampled_axis axis = firn_sample_window(map, map->class_count > 1 ? 128 : 256);
    int width = FIRN_TILES * axis.side, box = map->box_px;
    float *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, (int64_t)width * axis.side, err));
    for (int tile = 0; tile < FIRN_TILES; tile++) {
        firn_sight sight = firn_tile_sight(tile, box);
        int top = box - axis.first - axis.side * axis.step;
        int depth = sight.away > 0 ? box / 2 : box - 1 - box / 2;
        bin_plane(map->values + sight.origin + axis.first * sight.right + top * sight.down +
                      depth * sight.away,
                  sight, axis, pixels + (ptrdiff_t)tile * axis.side, width);
    }
    firn_status status = firn_grey_picture_append(pixels, width, axis.side, address, err);
    free(pixels);
    return status;
}

static firn_status draw_projections(const firn_miniature *map, firn_text *address, firn_error *err)
{
    ptrdiff_t side = map->side, width = FIRN_TILES * side;
    float *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, width * side, err));
    firn_miniature_project(map, pixels);
    firn_status status = firn_grey_picture_append(pixels, (int)width, map->side, address, err);
    free(pixels);
    return status;
}

static firn_status draw_surface(const firn_miniature *map, int least_px, firn_text *address,
                                firn_error *err)
{
    firn_surface surface;
    firn_status status =
        firn_miniature_surface(map, firn_miniature_level(map), least_px, &surface, err);
    if (status == FIRN_OK)
        status = firn_picture_append(
            &(firn_picture){FIRN_TILES * surface.side, surface.side, 1, surface.light}, address,
            err);
    free(surface.light);
    free(surface.voxel);
    return status;
}

firn_status firn_draw_map(const firn_map_window *map, firn_class_pictures *pictures,
                          firn_error *err)
{
    pictures->width_px = map->shown_px;
    FIRN_TRY(draw_slices(map, &pictures->slices, err));
    firn_miniature small;
    FIRN_TRY(firn_miniature_create(map, &small, err));
    firn_status status = draw_projections(&small, &pictures->projections, err);
    if (status == FIRN_OK)
        status = draw_surface(&small, map->class_count > 1 ? 112 : 200, &pictures->surface, err);
    free(small.values);
    return status;
}

firn_status firn_draw_average(const firn_map_window *image, firn_class_pictures *pictures,
                              firn_error *err)
{
    const double pixels_of_a_page = 1.5e6;
    int most_px = (int)fmax(64, fmin(sqrt(pixels_of_a_page / image->class_count), 200));
    firn_sampled_axis axis = firn_sample_window(image, most_px);
    float *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, (int64_t)axis.side * axis.side, err));
    bin_plane(image->values + (ptrdiff_t)axis.first * (image->box_px + 1),
              (firn_sight){.right = 1, .down = image->box_px}, axis, pixels, axis.side);
    pictures->width_px = image->shown_px;
    firn_status status =
        firn_grey_picture_append(pixels, axis.side, axis.side, &pictures->average, err);
    free(pixels);
    return status;
}

void firn_class_pictures_release(firn_class_pictures *pictures)
{
    firn_text_free(&pictures->surface);
    firn_text_free(&pictures->projections);
    firn_text_free(&pictures->slices);
    firn_text_free(&pictures->views);
    firn_text_free(&pictures->average);
}
