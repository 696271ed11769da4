/* The writing half of mrc.h. */
#include "io/mrc.h"

#include <assert.h>
#include <math.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

enum { PIECE = 1 << 15 }; /* values measured and converted at a time */

struct firn_mrc_writer {
    firn_writer *file;
    char *path;
    firn_mrc_layout layout; /* nz counts the sections so far */
    firn_pixel_statistics statistics;
    size_t value_count;
    int64_t patch_offset; /* where the next values go; 0 for the end */
    uint16_t halves[PIECE];
    float rounded[PIECE];
};

static firn_status measure(const char *path, const float *values, size_t count,
                           firn_pixel_statistics *statistics, firn_error *err)
{
    *statistics = firn_pixels_measure(values, NULL, count);
    if (statistics->finite)
        return FIRN_OK;
    return firn_fail(err, FIRN_NUMERIC_ERROR,
                     "'%s' was not written, because it would hold values that are %s", path,
                     firn_pixels_find_non_finite(values, count) < count
                         ? "not finite"
                         : "too large to compute with");
}

/* The rounding in firn_pixels_measure is large beside a mean that is nearly zero, as after a
 * high-pass filter, and mrcfile's validation compares the two by their ratio. */
static double precise_mean(const float *values, size_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

firn_status firn_mrc_writer_open(const char *path, const firn_mrc_layout *layout,
                                 firn_mrc_writer **out, firn_error *err)
{
    *out = NULL;
    firn_mrc_writer *writer = NULL;
    FIRN_TRY(FIRN_ALLOCATE(writer, 1, err));
    writer->layout = *layout;
    writer->layout.nz = 0;
    firn_status status = firn_format(&writer->path, err, "%s", path);
    if (status == FIRN_OK)
        status = firn_writer_open(path, &writer->file, err);
    if (status != FIRN_OK) {
        firn_mrc_writer_discard(writer);
        return status;
    }
    static const unsigned char blank[FIRN_MRC_HEADER_BYTES];
    firn_writer_write(writer->file, blank, sizeof blank);
    *out = writer;
    return FIRN_OK;
}

static void store(firn_mrc_writer *writer, const void *bytes, size_t size)
{
    if (writer->patch_offset == 0) {
        firn_writer_write(writer->file, bytes, size);
    } else {
        firn_writer_patch(writer->file, writer->patch_offset, bytes, size);
        writer->patch_offset += (int64_t)size;
    }
}

/* The header describes the values as they are stored, hence rounded. */
static firn_status write_piece(firn_mrc_writer *writer, const float *values, size_t count,
                               firn_error *err)
{
    firn_pixel_statistics statistics;
    FIRN_TRY(measure(writer->path, values, count, &statistics, err));
    if (writer->layout.float16) {
        firn_pixels_encode_float16(values, count, writer->halves);
        firn_pixels_decode((firn_pixel_format){.type = FIRN_PIXEL_FLOAT16}, writer->halves, count,
                           writer->rounded);
        float extreme =
            -statistics.minimum > statistics.maximum ? statistics.minimum : statistics.maximum;
        statistics = firn_pixels_measure(writer->rounded, NULL, count);
        if (!statistics.finite)
            return firn_fail(err, FIRN_NUMERIC_ERROR,
                             "'%s' was not written, because the value %g is beyond the range of "
                             "16-bit floats (65504); leave out --float16",
                             writer->path, extreme);
        store(writer, writer->halves, count * sizeof *writer->halves);
    } else {
        store(writer, values, count * sizeof *values);
    }
    statistics.mean = precise_mean(writer->layout.float16 ? writer->rounded : values, count);
    writer->statistics =
        firn_pixels_merge(&writer->statistics, writer->value_count, &statistics, count);
    writer->value_count += count;
    return FIRN_OK;
}

firn_status firn_mrc_writer_place(firn_mrc_writer *writer, int64_t first_section,
                                  const float *values, int section_count, firn_error *err)
{
    firn_mrc_layout *layout = &writer->layout;
    int64_t end = first_section + section_count;
    if (end > INT32_MAX)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' cannot hold more than %d images", writer->path,
                         INT32_MAX);
    int64_t section_bytes = (int64_t)layout->nx * layout->ny * (layout->float16 ? 2 : 4);
    bool fills_gap = first_section < layout->nz;
    assert(!fills_gap || end < layout->nz);
    writer->patch_offset = fills_gap ? FIRN_MRC_HEADER_BYTES + first_section * section_bytes : 0;
    if (first_section > layout->nz)
        firn_writer_skip(writer->file, (size_t)((first_section - layout->nz) * section_bytes));
    size_t count = (size_t)layout->nx * (size_t)layout->ny * (size_t)section_count;
    for (size_t done = 0; done < count; done += PIECE)
        FIRN_TRY(
            write_piece(writer, values + done, count - done < PIECE ? count - done : PIECE, err));
    if (!fills_gap)
        layout->nz = (int)end;
    return firn_writer_check(writer->file, err);
}

firn_status firn_mrc_writer_append(firn_mrc_writer *writer, const float *values, int section_count,
                                   firn_error *err)
{
    return firn_mrc_writer_place(writer, writer->layout.nz, values, section_count, err);
}

firn_status firn_mrc_writer_commit(firn_mrc_writer *writer, firn_error *err)
{
    firn_status status = FIRN_OK;
    if (writer->layout.nz == 0) {
        status = firn_fail(err, FIRN_BAD_INPUT,
                           "'%s' was not written, because it would hold no images", writer->path);
    } else {
        assert(writer->value_count ==
               (size_t)writer->layout.nx * (size_t)writer->layout.ny * (size_t)writer->layout.nz);
        unsigned char header[FIRN_MRC_HEADER_BYTES];
        firn_mrc_header_encode(&writer->layout, &writer->statistics, header);
        firn_writer_patch(writer->file, 0, header, sizeof header);
        status = firn_writer_commit(writer->file, err);
        writer->file = NULL;
    }
    firn_mrc_writer_discard(writer);
    return status;
}

void firn_mrc_writer_discard(firn_mrc_writer *writer)
{
    if (!writer)
        return;
    firn_writer_discard(writer->file);
    free(writer->path);
    free(writer);
}

/* Either sign counts: masking leaves negative zeros. */
static bool is_all_zero(const float *values, size_t count)
{
    if (values[0] != 0)
        return false;
    int others = 0;
    for (size_t i = 0; i < count; i++) /* no early exit, so that it is vectorised */
        others |= values[i] != 0;
    return !others;
}

/* About half of the disk blocks of a flattened map hold only zeros. They become holes. */
static void write_values(firn_writer *writer, const float *values, size_t count)
{
    const size_t block = 4096 / sizeof *values, header = FIRN_MRC_HEADER_BYTES / sizeof *values;
    size_t done = 0;
    for (size_t start = block - header; start + block < count; start += block) {
        if (!is_all_zero(values + start, block))
            continue;
        firn_writer_write(writer, values + done, (start - done) * sizeof *values);
        done = start + block;
        while (done + block < count && is_all_zero(values + done, block))
            done += block;
        firn_writer_skip(writer, (done - start) * sizeof *values);
        start = done - block;
    }
    firn_writer_write(writer, values + done, (count - done) * sizeof *values);
}

static firn_status write_in_pieces(const char *path, const float *values,
                                   const firn_mrc_layout *layout, firn_error *err)
{
    firn_mrc_writer *writer = NULL;
    FIRN_TRY(firn_mrc_writer_open(path, layout, &writer, err));
    firn_status status = firn_mrc_writer_append(writer, values, layout->nz, err);
    if (status == FIRN_OK)
        return firn_mrc_writer_commit(writer, err);
    firn_mrc_writer_discard(writer);
    return status;
}

firn_status firn_mrc_write(const char *path, const float *values, const firn_mrc_layout *layout,
                           firn_error *err)
{
    assert(layout->nx > 0 && layout->ny > 0 && layout->nz > 0);
    if (layout->float16)
        return write_in_pieces(path, values, layout, err);

    size_t count = (size_t)layout->nx * (size_t)layout->ny * (size_t)layout->nz;
    firn_pixel_statistics statistics;
    FIRN_TRY(measure(path, values, count, &statistics, err));
    if (fabs(statistics.mean) < 1e-3 * statistics.deviation)
        statistics.mean = precise_mean(values, count);
    unsigned char header[FIRN_MRC_HEADER_BYTES];
    firn_mrc_header_encode(layout, &statistics, header);
    firn_writer *writer = NULL;
    FIRN_TRY(firn_writer_open(path, &writer, err));
    firn_writer_write(writer, header, sizeof header);
    write_values(writer, values, count);
    return firn_writer_commit(writer, err);
}

firn_status firn_mrc_write_map_at(const char *path, const float *values, int box_px,
                                  double pixel_angstrom, firn_map_origin origin, firn_error *err)
{
    firn_mrc_layout layout = {.nx = box_px,
                              .ny = box_px,
                              .nz = box_px,
                              .pixel_angstrom = pixel_angstrom,
                              .origin = origin};
    return firn_mrc_write(path, values, &layout, err);
}

firn_status firn_mrc_write_stack(const char *path, const float *values, int box_px, int image_count,
                                 double pixel_angstrom, firn_error *err)
{
    firn_mrc_layout layout = {.nx = box_px,
                              .ny = box_px,
                              .nz = image_count,
                              .pixel_angstrom = pixel_angstrom,
                              .is_stack = true};
    return firn_mrc_write(path, values, &layout, err);
}
