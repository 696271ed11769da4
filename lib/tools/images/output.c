#include "tools/images/output.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "io/pixels.h"
#include "io/png.h"
#include "io/tiff.h"

firn_file_format firn_file_format_of(const char *path)
{
    static const struct {
        const char *extension;
        firn_file_format format;
    } known[] = {
        {".mrc", FIRN_FORMAT_MRC},  {".mrcs", FIRN_FORMAT_MRC},  {".map", FIRN_FORMAT_MRC},
        {".ccp4", FIRN_FORMAT_MRC}, {".st", FIRN_FORMAT_MRC},    {".rec", FIRN_FORMAT_MRC},
        {".tif", FIRN_FORMAT_TIFF}, {".tiff", FIRN_FORMAT_TIFF}, {".png", FIRN_FORMAT_PNG}};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < sizeof known / sizeof *known; i++)
        if (strcasecmp(extension, known[i].extension) == 0)
            return known[i].format;
    return FIRN_FORMAT_NONE;
}

static firn_mrc_layout make_layout(const char *path, const firn_density *first, int section_count,
                                   const firn_mrc_layout *source)
{
    firn_extent extent = first->extent;
    firn_mrc_layout layout = {.origin = source->origin, .voxel = source->voxel};
    layout.nx = extent.nx;
    layout.ny = extent.ny;
    layout.nz = section_count;
    layout.pixel_angstrom = first->pixel_angstrom;
    layout.is_stack =
        section_count == 1 || firn_ends_with(path, ".mrcs") || firn_ends_with(path, ".st");
    return layout;
}

firn_status firn_image_output_open(const char *path, const firn_image_output_style *style,
                                   const firn_density *first, int64_t image_count,
                                   const firn_mrc_layout *source, firn_image_output *output,
                                   firn_error *err)
{
    firn_file_format format = firn_file_format_of(path);
    if (image_count > INT32_MAX || (image_count > 1 && first->extent.nz > 1))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' cannot hold so many %s", path,
                         first->extent.nz > 1 ? "maps" : "images");
    int section_count = (int)image_count * first->extent.nz;
    if (format == FIRN_FORMAT_PNG && section_count > 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' can show one image, not %d; choose an image or a section as in "
                         "'--i 12@FILE'",
                         path, section_count);
    *output = (firn_image_output){.path = path,
                                  .style = style,
                                  .layout = make_layout(path, first, section_count, source),
                                  .extent = first->extent};
    output->layout.float16 = style->float16;
    FIRN_TRY(firn_folder_prepare_for(path, err));
    if (format == FIRN_FORMAT_PNG)
        return FIRN_OK;
    return format == FIRN_FORMAT_TIFF
               ? firn_writer_open(path, &output->tiff, err)
               : firn_mrc_writer_open(path, &output->layout, &output->mrc, err);
}

enum { LEVEL_COUNT = 256 };

/* Red, green and blue for each level, along evenly spaced stops. */
static void make_palette(firn_colours colours, uint8_t palette[LEVEL_COUNT][3])
{
    static const struct {
        int count;
        uint32_t stops[7];
    } ramps[FIRN_COLOURS_COUNT] = {
        [FIRN_COLOURS_FIRE] = {3, {0x000000, 0xffffff, 0xff0000}},
        [FIRN_COLOURS_ICE] = {3, {0x00ffff, 0x000000, 0xffffff}},
        [FIRN_COLOURS_FIRE_AND_ICE] = {4, {0x00ffff, 0x000000, 0xffffff, 0xff0000}},
        [FIRN_COLOURS_RAINBOW] = {5, {0x0000ff, 0x00ffff, 0x00ff00, 0xffff00, 0xff0000}},
        [FIRN_COLOURS_DIFFERENCE] = {7,
                                     {0x00ffff, 0x0000ff, 0x000080, 0x000000, 0x800000, 0xff0000,
                                      0xffff00}},
    };
    int last = ramps[colours].count - 1;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        double place = (double)level * last / (LEVEL_COUNT - 1);
        int stop = place < last ? (int)place : last - 1;
        for (int channel = 0; channel < 3; channel++) {
            double low = ramps[colours].stops[stop] >> (16 - 8 * channel) & 255;
            double high = ramps[colours].stops[stop + 1] >> (16 - 8 * channel) & 255;
            palette[level][channel] = (uint8_t)lround(low + (place - stop) * (high - low));
        }
    }
}

static void make_levels(const firn_image_output_style *style, const firn_pixel_statistics *s,
                        const float *values, size_t count, uint8_t *levels)
{
    double black = style->black, white = style->white;
    if (black == white) {
        double reach = style->sigma_contrast * s->deviation;
        black = reach > 0 ? s->mean - reach : s->minimum;
        white = reach > 0 ? s->mean + reach : s->maximum;
    }
    double range = white != black ? white - black : 1;
    for (size_t i = 0; i < count; i++) {
        double level = (values[i] - black) / range * (LEVEL_COUNT - 1);
        levels[i] = level >= LEVEL_COUNT ? LEVEL_COUNT - 1 : level > 0 ? (uint8_t)level : 0;
    }
}

/* The first row is at the top, as in RELION's pictures and its viewer. */
static firn_status write_picture(const firn_image_output *output,
                                 const firn_pixel_statistics *statistics, const float *values,
                                 firn_error *err)
{
    int colours = 0;
    while (colours < FIRN_COLOURS_COUNT && !output->style->colours[colours])
        colours++;
    int channels = colours < FIRN_COLOURS_COUNT ? 3 : 1;
    size_t count = firn_extent_count(output->extent);
    uint8_t *pixels = NULL, palette[LEVEL_COUNT][3];
    FIRN_TRY(FIRN_ALLOCATE(pixels, (int64_t)count * channels, err));
    make_levels(output->style, statistics, values, count, pixels);
    if (channels == 3) {
        make_palette((firn_colours)colours, palette);
        for (size_t i = count; i-- > 0;) /* backwards, so that it can be done in place */
            memcpy(pixels + 3 * i, palette[pixels[i]], 3);
    }
    firn_picture picture = {output->extent.nx, output->extent.ny, channels, pixels};
    firn_status status = firn_png_write(output->path, &picture, err);
    free(pixels);
    return status;
}

static firn_status write_sections(firn_image_output *output, int64_t place, const float *values,
                                  firn_error *err)
{
    firn_extent extent = output->extent;
    if (output->mrc)
        return firn_mrc_writer_place(output->mrc, place * extent.nz, values, extent.nz, err);
    firn_pixel_statistics statistics = firn_pixels_measure(values, NULL, firn_extent_count(extent));
    if (!statistics.finite)
        return firn_fail(err, FIRN_NUMERIC_ERROR,
                         "'%s' was not written, because it would hold values that are not finite "
                         "or too large to compute with",
                         output->path);
    if (!output->tiff)
        return write_picture(output, &statistics, values, err);
    for (int z = 0; z < extent.nz; z++)
        firn_tiff_write_page(output->tiff, &output->layout, output->written + z,
                             values + (size_t)z * (size_t)extent.nx * (size_t)extent.ny);
    return firn_writer_check(output->tiff, err);
}

firn_status firn_image_output_write(firn_image_output *output, int64_t place,
                                    const firn_density *density, firn_error *err)
{
    if (!firn_extent_equal(density->extent, output->extent))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "'%s' cannot hold images of both %d x %d and %d x %d pixels; give --new_box",
            output->path, output->extent.nx, output->extent.ny, density->extent.nx,
            density->extent.ny);
    FIRN_TRY(write_sections(output, place, density->values, err));
    output->written += density->extent.nz;
    if (output->written < output->layout.nz)
        return FIRN_OK;
    firn_image_output complete = *output;
    *output = (firn_image_output){0};
    if (complete.mrc)
        return firn_mrc_writer_commit(complete.mrc, err);
    return complete.tiff ? firn_writer_commit(complete.tiff, err) : FIRN_OK;
}

void firn_image_output_discard(firn_image_output *output)
{
    firn_mrc_writer_discard(output->mrc);
    firn_writer_discard(output->tiff);
    *output = (firn_image_output){0};
}
