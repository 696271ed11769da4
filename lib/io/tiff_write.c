/* The writing half of tiff.h. libtiff reads back what it writes, which a firn_writer does not
 * allow, so the few tags of a plain page are laid out here. A page is its directory, its
 * resolution and one strip. */
#include "io/tiff.h"

#include <math.h>
#include <tiff.h>

enum { TAG_COUNT = 13, RATIONAL_BYTES = 8, DIRECTORY_ROOM = 288 };

typedef struct {
    firn_writer *writer;
    size_t word_bytes; /* of an offset: 4, or 8 in a BigTIFF */
    size_t written;
} stream;

/* In this machine's byte order. */
static void put(stream *out, uint64_t value, size_t bytes)
{
    size_t start = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : sizeof value - bytes;
    firn_writer_write(out->writer, (const char *)&value + start, bytes);
    out->written += bytes;
}

static void start_tag(stream *out, int tag, TIFFDataType type)
{
    put(out, (uint64_t)tag, 2);
    put(out, type, 2);
    put(out, 1, out->word_bytes);
}

static void put_short(stream *out, int tag, int value)
{
    start_tag(out, tag, TIFF_SHORT);
    put(out, (uint64_t)value, 2);
    put(out, 0, out->word_bytes - 2);
}

static void put_word(stream *out, int tag, uint64_t value)
{
    start_tag(out, tag, out->word_bytes == 8 ? TIFF_LONG8 : TIFF_LONG);
    put(out, value, out->word_bytes);
}

static void put_fraction(stream *out, uint32_t whole_number)
{
    put(out, whole_number, 4);
    put(out, 1, 4);
}

/* Only a BigTIFF has room for the fraction in the tag itself. */
static void put_resolution(stream *out, int tag, uint32_t per_unit, uint64_t fraction_offset)
{
    start_tag(out, tag, TIFF_RATIONAL);
    if (out->word_bytes == 8)
        put_fraction(out, per_unit);
    else
        put(out, fraction_offset, 4);
}

static void put_file_header(stream *out)
{
    put(out, __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? TIFF_LITTLEENDIAN : TIFF_BIGENDIAN, 2);
    put(out, out->word_bytes == 8 ? TIFF_VERSION_BIG : TIFF_VERSION_CLASSIC, 2);
    if (out->word_bytes == 8) {
        put(out, 8, 2);
        put(out, 0, 2);
    }
    put(out, 2 * out->word_bytes, out->word_bytes);
}

static void put_directory(stream *out, const firn_mrc_layout *layout, uint64_t strip_offset,
                          uint64_t strip_bytes, bool is_last)
{
    bool has_pixel = layout->pixel_angstrom > 1e8 / UINT32_MAX && layout->pixel_angstrom < 1e8;
    uint32_t per_unit = has_pixel ? (uint32_t)llround(1e8 / layout->pixel_angstrom) : 1;
    out->written = 0;
    put(out, TAG_COUNT, out->word_bytes == 8 ? 8 : 2);
    put_short(out, TIFFTAG_IMAGEWIDTH, layout->nx);
    put_short(out, TIFFTAG_IMAGELENGTH, layout->ny);
    put_short(out, TIFFTAG_BITSPERSAMPLE, 32);
    put_short(out, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    put_short(out, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    put_word(out, TIFFTAG_STRIPOFFSETS, strip_offset);
    put_short(out, TIFFTAG_SAMPLESPERPIXEL, 1);
    put_short(out, TIFFTAG_ROWSPERSTRIP, layout->ny);
    put_word(out, TIFFTAG_STRIPBYTECOUNTS, strip_bytes);
    put_resolution(out, TIFFTAG_XRESOLUTION, per_unit, strip_offset - RATIONAL_BYTES);
    put_resolution(out, TIFFTAG_YRESOLUTION, per_unit, strip_offset - RATIONAL_BYTES);
    put_short(out, TIFFTAG_RESOLUTIONUNIT, has_pixel ? RESUNIT_CENTIMETER : RESUNIT_NONE);
    put_short(out, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP);
    put(out, is_last ? 0 : strip_offset + strip_bytes, out->word_bytes);
    while (out->written < DIRECTORY_ROOM - RATIONAL_BYTES)
        put(out, 0, 2);
    put_fraction(out, per_unit);
}

void firn_tiff_write_page(firn_writer *writer, const firn_mrc_layout *layout, int page,
                          const float *values)
{
    uint64_t row_bytes = (uint64_t)layout->nx * sizeof *values;
    uint64_t strip_bytes = row_bytes * (uint64_t)layout->ny;
    uint64_t page_bytes = DIRECTORY_ROOM + strip_bytes;
    stream out = {writer, 8 + page_bytes * (uint64_t)layout->nz > UINT32_MAX ? 8 : 4, 0};
    if (page == 0)
        put_file_header(&out);
    put_directory(&out, layout, 2 * out.word_bytes + (uint64_t)page * page_bytes + DIRECTORY_ROOM,
                  strip_bytes, page == layout->nz - 1);
    for (int row = layout->ny - 1; row >= 0; row--)
        firn_writer_write(writer, values + (size_t)row * (size_t)layout->nx, row_bytes);
}
