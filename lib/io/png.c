#include "io/png.h"

#include <assert.h>
#include <png.h>
#include <setjmp.h>
#include <zlib.h>

#include "base/file.h"

static void append_bytes(png_structp png, png_bytep bytes, size_t size)
{
    firn_text_append(png_get_io_ptr(png), (const char *)bytes, size);
}

static void flush_nothing(png_structp png)
{
    (void)png;
}

/* libpng allows no other way out of an error than a jump. */
static void take_error(png_structp png, png_const_charp message)
{
    firn_error_set(png_get_error_ptr(png), "cannot encode a PNG picture: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void write_rows(png_structp png, png_infop info, const firn_picture *picture)
{
    png_set_IHDR(png, info, (png_uint_32)picture->width, (png_uint_32)picture->height, 8,
                 picture->channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* Densities are noisy, so searching for repeated strings takes long and gains little. */
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_SUB);
    png_set_compression_strategy(png, Z_RLE);
    png_write_info(png, info);
    size_t row_bytes = (size_t)picture->width * (size_t)picture->channels;
    for (int row = 0; row < picture->height; row++)
        png_write_row(png, picture->pixels + (size_t)row * row_bytes);
    png_write_end(png, info);
}

static firn_status write_guarded(png_structp png, png_infop info, const firn_picture *picture,
                                 firn_text *bytes)
{
    if (setjmp(png_jmpbuf(png)))
        return FIRN_BAD_INPUT;
    png_set_write_fn(png, bytes, append_bytes, flush_nothing);
    write_rows(png, info, picture);
    return FIRN_OK;
}

firn_status firn_png_encode(const firn_picture *picture, firn_text *bytes, firn_error *err)
{
    assert(picture->channels == 1 || picture->channels == 3);
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, err, take_error, ignore_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    firn_status status = info ? write_guarded(png, info, picture, bytes)
                              : firn_fail(err, FIRN_NO_MEMORY, "no memory to encode a PNG picture");
    png_destroy_write_struct(&png, &info);
    if (status == FIRN_OK)
        status = firn_text_check(bytes, err);
    if (status != FIRN_OK)
        firn_text_free(bytes);
    return status;
}

firn_status firn_png_write(const char *path, const firn_picture *picture, firn_error *err)
{
    firn_text bytes = {0};
    firn_status status = firn_png_encode(picture, &bytes, err);
    if (status == FIRN_OK)
        return firn_file_write_text(path, &bytes, err);
    firn_error_context(err, "'%s'", path);
    return status;
}
