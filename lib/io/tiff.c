/* The reading half of tiff.h. */
#include "io/tiff.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <tiffio.h>

#include "base/alloc.h"
#include "base/file.h"

enum { LARGEST_PIXEL_ANGSTROM = 10000 }; /* above this, a resolution is a printer's */

/* A strip counts as a tile that is as wide as the page. */
typedef struct {
    uint32_t width, height, tile_width, tile_height;
    uint16_t bits, format;
} page_shape;

struct firn_tiff {
    const char *path;
    int descriptor;
    uint64_t bytes, position;
    int read_failure; /* an errno, or 0 */
    TIFF *file;
    int page_count;
    uint64_t *page_offsets;
};

/* The first error of libtiff on this thread since it was last cleared. */
static _Thread_local char complaint[256];

FIRN_PRINTF(2, 0) static void keep_complaint(const char *module, const char *format, va_list values)
{
    (void)module;
    if (complaint[0] == '\0')
        (void)vsnprintf(complaint, sizeof complaint, format, values);
}

/* Warnings are about tags that libtiff does not know, which most cameras write. */
static void take_over_messages(void)
{
    TIFFSetErrorHandler(keep_complaint);
    TIFFSetWarningHandler(NULL);
}

static firn_status fail_as_damaged(firn_error *err)
{
    return firn_fail(err, FIRN_BAD_INPUT,
                     "the TIFF data are damaged or truncated (%s); copy or write the file again",
                     complaint[0] ? complaint : "they end too soon");
}

/* libtiff takes a failed read for damage, or for a tag that it can do without. */
static firn_status check_reading(firn_tiff *tiff, firn_status status, firn_error *err)
{
    int cause = tiff->read_failure;
    tiff->read_failure = 0;
    return cause ? firn_fail(err, FIRN_IO_ERROR, "cannot read it: %s", strerror(cause)) : status;
}

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t size)
{
    firn_tiff *tiff = handle;
    if (tiff->read_failure || tiff->position >= tiff->bytes)
        return 0;
    int64_t count =
        firn_read_patiently(tiff->descriptor, (int64_t)tiff->position, bytes, (size_t)size);
    if (count < 0) {
        tiff->read_failure = errno;
        return 0;
    }
    tiff->position += (uint64_t)count;
    return count;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    firn_tiff *tiff = handle;
    tiff->position = offset + (whence == SEEK_CUR   ? tiff->position
                               : whence == SEEK_END ? tiff->bytes
                                                    : 0);
    return tiff->position;
}

static toff_t count_bytes(thandle_t handle)
{
    return ((const firn_tiff *)handle)->bytes;
}

static int leave_open(thandle_t handle)
{
    (void)handle;
    return 0;
}

bool firn_looks_like_tiff(const unsigned char start[4])
{
    return memcmp(start, "II*\0", 4) == 0 || memcmp(start, "MM\0*", 4) == 0 ||
           memcmp(start, "II+\0", 4) == 0 || memcmp(start, "MM\0+", 4) == 0;
}

static firn_status check_samples(TIFF *file, const page_shape *shape, firn_error *err)
{
    uint16_t channels = 1, compression = COMPRESSION_NONE, colours = PHOTOMETRIC_MINISBLACK;
    TIFFGetField(file, TIFFTAG_SAMPLESPERPIXEL, &channels);
    TIFFGetField(file, TIFFTAG_COMPRESSION, &compression);
    TIFFGetField(file, TIFFTAG_PHOTOMETRIC, &colours);
    if (channels != 1 || colours == PHOTOMETRIC_PALETTE)
        return firn_fail(err, FIRN_BAD_INPUT, "it is in colour; convert it to grey");
    if (!TIFFIsCODECConfigured(compression))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its compression (number %d) is not known to libtiff; convert it to LZW",
                         compression);
    int bits = shape->bits;
    bool integer = shape->format == SAMPLEFORMAT_UINT || shape->format == SAMPLEFORMAT_INT;
    bool real = shape->format == SAMPLEFORMAT_IEEEFP;
    if (!(integer && (bits == 8 || bits == 16 || bits == 32)) &&
        !(real && (bits == 16 || bits == 32 || bits == 64)))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its pixels have %d bits and sample format %d; convert them to integers "
                         "of 8, 16 or 32 bits or to floats",
                         bits, shape->format);
    return FIRN_OK;
}

static bool is_possible_edge(uint32_t length)
{
    return length >= 1 && length <= FIRN_LARGEST_MICROGRAPH;
}

static firn_status read_shape(TIFF *file, page_shape *shape, firn_error *err)
{
    *shape = (page_shape){0};
    TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &shape->width);
    TIFFGetField(file, TIFFTAG_IMAGELENGTH, &shape->height);
    TIFFGetFieldDefaulted(file, TIFFTAG_BITSPERSAMPLE, &shape->bits);
    TIFFGetFieldDefaulted(file, TIFFTAG_SAMPLEFORMAT, &shape->format);
    if (!is_possible_edge(shape->width) || !is_possible_edge(shape->height))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its size is %" PRIu32 " x %" PRIu32 ", and the largest edge is %d",
                         shape->width, shape->height, FIRN_LARGEST_MICROGRAPH);
    if (TIFFIsTiled(file)) {
        TIFFGetField(file, TIFFTAG_TILEWIDTH, &shape->tile_width);
        TIFFGetField(file, TIFFTAG_TILELENGTH, &shape->tile_height);
    } else {
        TIFFGetFieldDefaulted(file, TIFFTAG_ROWSPERSTRIP, &shape->tile_height);
        shape->tile_width = shape->width;
        if (shape->tile_height > shape->height)
            shape->tile_height = shape->height;
    }
    if (!is_possible_edge(shape->tile_width) || !is_possible_edge(shape->tile_height))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its tiles have the impossible size %" PRIu32 " x %" PRIu32,
                         shape->tile_width, shape->tile_height);
    return check_samples(file, shape, err);
}

static firn_status check_extent(TIFF *file, uint64_t file_bytes, firn_error *err)
{
    uint32_t count = TIFFIsTiled(file) ? TIFFNumberOfTiles(file) : TIFFNumberOfStrips(file);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t offset = TIFFGetStrileOffset(file, i), bytes = TIFFGetStrileByteCount(file, i);
        if (bytes == 0 || offset > file_bytes || bytes > file_bytes - offset)
            return fail_as_damaged(err);
    }
    return FIRN_OK;
}

static double read_pixel_angstrom(TIFF *file)
{
    uint16_t unit = RESUNIT_NONE;
    float per_unit = 0;
    TIFFGetField(file, TIFFTAG_RESOLUTIONUNIT, &unit);
    TIFFGetField(file, TIFFTAG_XRESOLUTION, &per_unit);
    double angstrom = unit == RESUNIT_CENTIMETER ? 1e8 : unit == RESUNIT_INCH ? 2.54e8 : 0;
    return per_unit > angstrom / LARGEST_PIXEL_ANGSTROM ? angstrom / per_unit : 0;
}

static firn_status add_page(firn_tiff *tiff, firn_mrc_layout *layout, firn_error *err)
{
    page_shape shape;
    FIRN_TRY(read_shape(tiff->file, &shape, err));
    FIRN_TRY(check_extent(tiff->file, tiff->bytes, err));
    int count = tiff->page_count, width = (int)shape.width, height = (int)shape.height;
    if (count == 0)
        *layout = (firn_mrc_layout){.nx = width,
                                    .ny = height,
                                    .pixel_angstrom = read_pixel_angstrom(tiff->file),
                                    .is_stack = true};
    if (width != layout->nx || height != layout->ny)
        return firn_fail(err, FIRN_BAD_INPUT, "its size is %d x %d, but the first page is %d x %d",
                         width, height, layout->nx, layout->ny);
    FIRN_TRY(FIRN_GROW(tiff->page_offsets, count, err));
    tiff->page_offsets[count] = TIFFCurrentDirOffset(tiff->file);
    layout->nz = ++tiff->page_count;
    return FIRN_OK;
}

static firn_status list_pages(firn_tiff *tiff, firn_mrc_layout *layout, firn_error *err)
{
    complaint[0] = '\0';
    /* Not mapped: a failed read must not be a signal. Nothing is written. */
    tiff->file = TIFFClientOpen(tiff->path, "rm", tiff, read_bytes, read_bytes, seek, leave_open,
                                count_bytes, NULL, NULL);
    if (!tiff->file)
        return fail_as_damaged(err);
    for (;;) {
        uint32_t kind = 0;
        TIFFGetField(tiff->file, TIFFTAG_SUBFILETYPE, &kind);
        complaint[0] = '\0';
        firn_status status = kind & FILETYPE_REDUCEDIMAGE ? FIRN_OK : add_page(tiff, layout, err);
        if (status == FIRN_OK && TIFFLastDirectory(tiff->file))
            break;
        if (status == FIRN_OK && !TIFFReadDirectory(tiff->file))
            status = fail_as_damaged(err);
        if (status != FIRN_OK) {
            firn_error_context(err, "page %d", tiff->page_count + 1);
            return status;
        }
    }
    return tiff->page_count > 0 ? FIRN_OK
                                : firn_fail(err, FIRN_BAD_INPUT, "it holds only thumbnails");
}

firn_status firn_tiff_open(const char *path, int descriptor, int64_t file_bytes,
                           firn_mrc_layout *layout, firn_tiff **out, firn_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_over_messages);
    *out = NULL;
    firn_tiff *tiff = NULL;
    FIRN_TRY(FIRN_ALLOCATE(tiff, 1, err));
    *tiff = (firn_tiff){.path = path, .descriptor = descriptor, .bytes = (uint64_t)file_bytes};
    firn_status status = check_reading(tiff, list_pages(tiff, layout, err), err);
    if (status == FIRN_OK) {
        *out = tiff;
    } else {
        firn_error_context(err, "'%s'", path);
        firn_tiff_close(tiff);
    }
    return status;
}

void firn_tiff_close(firn_tiff *tiff)
{
    if (!tiff)
        return;
    if (tiff->file)
        TIFFClose(tiff->file);
    free(tiff->page_offsets);
    free(tiff);
}

/* libtiff has put the bytes in this machine's order. */
static void decode_row(const page_shape *shape, const void *stored, size_t count, float *values)
{
    bool is_signed = shape->format == SAMPLEFORMAT_INT, real = shape->format == SAMPLEFORMAT_IEEEFP;
    firn_pixel_format format = {.type = FIRN_PIXEL_FLOAT32};
    if (shape->bits == 64) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)((const double *)stored)[i];
    } else if (shape->bits == 32 && !real) {
        for (size_t i = 0; i < count; i++)
            values[i] = is_signed ? (float)((const int32_t *)stored)[i]
                                  : (float)((const uint32_t *)stored)[i];
    } else if (shape->bits == 8 && !is_signed) {
        for (size_t i = 0; i < count; i++)
            values[i] = ((const uint8_t *)stored)[i];
    } else {
        if (shape->bits == 8)
            format.type = FIRN_PIXEL_INT8;
        if (shape->bits == 16)
            format.type = real        ? FIRN_PIXEL_FLOAT16
                          : is_signed ? FIRN_PIXEL_INT16
                                      : FIRN_PIXEL_UINT16;
        firn_pixels_decode(format, stored, count, values);
    }
}

static firn_status read_tile(TIFF *file, const page_shape *shape, uint32_t x, uint32_t y,
                             char *stored, float *values, firn_error *err)
{
    size_t rows = shape->height - y < shape->tile_height ? shape->height - y : shape->tile_height;
    size_t columns = shape->width - x < shape->tile_width ? shape->width - x : shape->tile_width;
    size_t row_bytes = (size_t)shape->tile_width * shape->bits / 8;
    tmsize_t room = (tmsize_t)(row_bytes * shape->tile_height);
    tmsize_t received =
        TIFFIsTiled(file)
            ? TIFFReadEncodedTile(file, TIFFComputeTile(file, x, y, 0, 0), stored, room)
            : TIFFReadEncodedStrip(file, y / shape->tile_height, stored, room);
    if (received < (tmsize_t)(rows * row_bytes) || complaint[0])
        return fail_as_damaged(err);
    for (size_t row = 0; row < rows; row++)
        decode_row(shape, stored + row * row_bytes, columns,
                   values + (shape->height - 1 - y - row) * shape->width + x);
    return FIRN_OK;
}

static firn_status read_page(firn_tiff *tiff, int page, float *values, firn_error *err)
{
    complaint[0] = '\0';
    if (TIFFCurrentDirOffset(tiff->file) != tiff->page_offsets[page] &&
        !TIFFSetSubDirectory(tiff->file, tiff->page_offsets[page]))
        return fail_as_damaged(err);
    page_shape shape;
    FIRN_TRY(read_shape(tiff->file, &shape, err));
    char *stored = NULL;
    firn_status status =
        FIRN_ALLOCATE(stored, (int64_t)shape.tile_width * shape.tile_height * shape.bits / 8, err);
    complaint[0] = '\0';
    for (uint32_t y = 0; y < shape.height && status == FIRN_OK; y += shape.tile_height)
        for (uint32_t x = 0; x < shape.width && status == FIRN_OK; x += shape.tile_width)
            status = read_tile(tiff->file, &shape, x, y, stored, values, err);
    free(stored);
    return status;
}

firn_status firn_tiff_read(firn_tiff *tiff, int page, float *values, firn_error *err)
{
    firn_status status = check_reading(tiff, read_page(tiff, page, values, err), err);
    if (status != FIRN_OK)
        firn_error_context(err, "'%s': page %d", tiff->path, page + 1);
    return status;
}
