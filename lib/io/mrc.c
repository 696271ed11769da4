#include "io/mrc.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "io/host_memory.h"

enum { SMALL_BYTES = 1 << 24 }; /* not worth a look at the limit on memory */

/* A file on its way in. Failures of the reader name the file; `named` records that. */
typedef struct {
    bool is_map, cubic, large, header_only; /* what the caller asks for */
    firn_image_name name;
    char *path;
    firn_reader *reader;
    int64_t position;
    bool size_checked, named;
    firn_mrc_header header;
} source;

static firn_status take_some(source *in, void *bytes, size_t size, size_t *received,
                             firn_error *err)
{
    firn_status status = firn_reader_read(in->reader, bytes, size, received, err);
    in->named = status != FIRN_OK;
    in->position += (int64_t)*received;
    return status;
}

static firn_status take(source *in, void *bytes, size_t size, firn_error *err)
{
    size_t received = 0;
    FIRN_TRY(take_some(in, bytes, size, &received, err));
    return received == size ? FIRN_OK : firn_mrc_header_check_size(&in->header, in->position, err);
}

static firn_status skip_to(source *in, int64_t position, firn_error *err)
{
    char unwanted[1 << 16];
    while (in->position < position) {
        size_t left = (size_t)(position - in->position);
        FIRN_TRY(take(in, unwanted, left < sizeof unwanted ? left : sizeof unwanted, err));
    }
    return FIRN_OK;
}

static firn_status read_header(source *in, firn_error *err)
{
    unsigned char bytes[FIRN_MRC_HEADER_BYTES];
    size_t received = 0;
    FIRN_TRY(take_some(in, bytes, sizeof bytes, &received, err));
    int largest_px = in->large ? FIRN_LARGEST_MICROGRAPH : FIRN_LARGEST_BOX;
    FIRN_TRY(firn_mrc_header_parse(bytes, (int64_t)received, largest_px, &in->header, err));

    int64_t file_bytes = firn_reader_plain_bytes(in->reader);
    in->size_checked = file_bytes >= 0;
    return in->size_checked ? firn_mrc_header_check_size(&in->header, file_bytes, err) : FIRN_OK;
}

/* Where the length of the data is unknown, memory grows only as they arrive, so that a wrong
 * header cannot cause a large allocation. */
static firn_status read_sections(source *in, int section_count, float **values, firn_error *err)
{
    firn_pixel_format format = in->header.format;
    int64_t section_size = (int64_t)in->header.columns * in->header.rows;
    for (int64_t done = 0, end = 0; done < section_count; done = end) {
        end = in->size_checked || 2 * done >= section_count ? section_count : 2 * done + 1;
        double bytes = (double)end * (double)section_size * sizeof(float);
        if (bytes > SMALL_BYTES)
            FIRN_TRY(firn_host_memory_check("reading it", bytes, "use a larger machine", err));
        FIRN_TRY(FIRN_RESIZE(*values, end * section_size, err));
        float *first = *values + done * section_size;
        size_t count = (size_t)((end - done) * section_size);
        void *stored = firn_pixels_landing(format, count, first);
        FIRN_TRY(take(in, stored, firn_pixels_bytes(format, count), err));
        firn_pixels_decode(format, stored, count, first);
    }
    return FIRN_OK;
}

/* The sizes of mrc are those of the file's columns, rows and sections until this is done. */
static firn_status order_axes(const int axes[3], firn_mrc *mrc, firn_error *err)
{
    if (axes[0] == 0 && axes[1] == 1)
        return FIRN_OK;
    const int stored[3] = {mrc->nx, mrc->ny, mrc->nz};
    int size[3] = {0};
    for (int i = 0; i < 3; i++)
        size[axes[i]] = stored[i];
    const int64_t stride[3] = {1, size[0], (int64_t)size[0] * size[1]};

    float *ordered = NULL;
    FIRN_TRY(FIRN_ALLOCATE(ordered, stride[2] * size[2], err));
    const float *next = mrc->values;
    for (int section = 0; section < stored[2]; section++)
        for (int row = 0; row < stored[1]; row++)
            for (int column = 0; column < stored[0]; column++)
                ordered[column * stride[axes[0]] + row * stride[axes[1]] +
                        section * stride[axes[2]]] = *next++;
    free(mrc->values);
    mrc->values = ordered;
    mrc->nx = size[0];
    mrc->ny = size[1];
    mrc->nz = size[2];
    return FIRN_OK;
}

static void warn_of_uneven_voxels(const source *in)
{
    const double *pixel = in->header.pixel_angstrom;
    if (pixel[0] > 0 && pixel[1] > 0 && pixel[2] > 0 &&
        fmax(fabs(pixel[1] - pixel[0]), fabs(pixel[2] - pixel[0])) > 0.01 * pixel[0])
        firn_log_warning("the header of '%s' gives voxels of %g x %g x %g A; they are taken as "
                         "cubes of %g A",
                         in->path, pixel[0], pixel[1], pixel[2], pixel[0]);
}

static firn_status read_content(source *in, firn_mrc *out, firn_error *err)
{
    FIRN_TRY(read_header(in, err));
    if (in->header_only)
        return FIRN_OK;
    const firn_mrc_header *header = &in->header;
    int64_t first = in->name.numbered ? in->name.number - 1 : 0;
    if (first < 0 || first >= header->sections)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it has no section %" PRId64 ": they are numbered from 1 to %d", first + 1,
                         header->sections);
    *out = (firn_mrc){header->columns,
                      header->rows,
                      in->name.numbered ? 1 : header->sections,
                      header->pixel_angstrom[0],
                      NULL,
                      header->origin,
                      header->voxel};
    if (in->cubic && (out->nx != out->ny || out->nx != out->nz))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its size is %d x %d x %d, but a map must be a cube; pad or crop it",
                         out->nx, out->ny, out->nz);
    if (in->is_map)
        warn_of_uneven_voxels(in);

    FIRN_TRY(skip_to(in, header->data_offset + first * header->section_bytes, err));
    FIRN_TRY(read_sections(in, out->nz, &out->values, err));
    /* gzip's checksum is tested only at the end of the data. */
    char beyond;
    size_t received = 0;
    FIRN_TRY(take_some(in, &beyond, 1, &received, err));
    return order_axes(header->axes, out, err);
}

static firn_status check_map(const firn_mrc *map, bool allow_zero, firn_error *err)
{
    size_t nx = (size_t)map->nx, ny = (size_t)map->ny, count = nx * ny * (size_t)map->nz;
    firn_pixel_statistics statistics = firn_pixels_measure(map->values, NULL, count);
    if (statistics.finite) {
        if (!allow_zero && statistics.minimum == 0 && statistics.maximum == 0)
            return firn_fail(err, FIRN_BAD_INPUT, "the map is all zero");
        return FIRN_OK;
    }
    size_t at = firn_pixels_find_non_finite(map->values, count);
    if (at == count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "its values, from %g to %g, are too large to compute with",
                         statistics.minimum, statistics.maximum);
    return firn_fail(err, FIRN_BAD_INPUT, "voxel (%zu, %zu, %zu) is not finite (%g)", at % nx,
                     at / nx % ny, at / nx / ny, map->values[at]);
}

static firn_status read_file(source *in, firn_mrc *out, firn_error *err)
{
    *out = (firn_mrc){0};
    FIRN_TRY(firn_format(&in->path, err, "%.*s", (int)in->name.path_length, in->name.path));
    firn_status status = firn_reader_open(in->path, &in->reader, err);
    if (status == FIRN_OK) {
        status = read_content(in, out, err);
        if (status != FIRN_OK && !in->named)
            firn_error_context(err, "'%s'", in->path);
    }
    if (status != FIRN_OK)
        firn_mrc_free(out);
    firn_reader_close(in->reader);
    free(in->path);
    return status;
}

firn_status firn_mrc_read(const char *path, firn_mrc *out, firn_error *err)
{
    source in = {.name = firn_image_name_parse(path)};
    return read_file(&in, out, err);
}

firn_status firn_mrc_read_large(const char *path, firn_mrc_header *header, firn_mrc *out,
                                firn_error *err)
{
    source in = {
        .large = true, .header_only = !out, .name = {.path = path, .path_length = strlen(path)}};
    firn_mrc nothing;
    FIRN_TRY(read_file(&in, out ? out : &nothing, err));
    *header = in.header;
    return FIRN_OK;
}

static firn_status read_map(const char *path, bool cubic, bool allow_zero, firn_mrc *out,
                            firn_error *err)
{
    source in = {.is_map = true, .cubic = cubic, .name = firn_image_name_parse(path)};
    FIRN_TRY(read_file(&in, out, err));
    firn_status status = check_map(out, allow_zero, err);
    if (status != FIRN_OK) {
        firn_error_context(err, "'%s'", path);
        firn_mrc_free(out);
    }
    return status;
}

firn_status firn_mrc_read_map(const char *path, bool allow_zero, firn_mrc *out, firn_error *err)
{
    return read_map(path, true, allow_zero, out, err);
}

firn_status firn_mrc_read_oblong_map(const char *path, bool allow_zero, firn_mrc *out,
                                     firn_error *err)
{
    return read_map(path, false, allow_zero, out, err);
}

void firn_mrc_free(firn_mrc *mrc)
{
    free(mrc->values);
    *mrc = (firn_mrc){0};
}
