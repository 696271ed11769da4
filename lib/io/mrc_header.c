#include "io/mrc_header.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

typedef struct {
    int32_t size[3], mode, start[3], sampling[3];
    float cell_angstrom[3], cell_deg[3];
    int32_t axes[3];
    float minimum, maximum, mean;
    int32_t space_group, extended_bytes;
    int32_t unused[2];
    char extended_type[4];
    int32_t version;
    int32_t unused_too[21];
    float origin[3];
    char map[4];
    unsigned char stamp[4];
    float deviation;
    int32_t label_count;
    char labels[10][80];
} stored_header;

_Static_assert(sizeof(stored_header) == FIRN_MRC_HEADER_BYTES, "the header has no padding");

static bool is_small(int32_t word)
{
    return word >= -65535 && word <= 65535;
}

/* Many programs write a wrong machine stamp, so the values decide. A size that is a multiple of
 * 256 in the other byte order is above 65535 in this one too. */
static bool looks_swapped(const stored_header *stored)
{
    return (!is_small(stored->mode) || !is_small(stored->size[0])) &&
           is_small((int32_t)__builtin_bswap32((uint32_t)stored->mode)) &&
           is_small((int32_t)__builtin_bswap32((uint32_t)stored->size[0]));
}

static void swap_words(stored_header *stored)
{
    uint32_t words[offsetof(stored_header, labels) / 4];
    memcpy(words, stored, sizeof words);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = __builtin_bswap32(words[i]);
    memcpy(stored, words, sizeof words);
}

static firn_status check_mode(const stored_header *stored, firn_error *err)
{
    switch (stored->mode) {
    case FIRN_PIXEL_UINT4:
        if (stored->size[0] % 2 != 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "4-bit rows of odd length (%d) are stored differently by different "
                             "programs; convert the file to floats",
                             stored->size[0]);
        return FIRN_OK;
    case FIRN_PIXEL_INT8:
    case FIRN_PIXEL_INT16:
    case FIRN_PIXEL_FLOAT32:
    case FIRN_PIXEL_UINT16:
    case FIRN_PIXEL_FLOAT16:
        return FIRN_OK;
    case 3:
    case 4:
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it holds complex values (MRC mode %d), not a map or images",
                         stored->mode);
    default:
        return firn_fail(err, FIRN_BAD_INPUT,
                         "not an MRC file that can be read: its mode is %d, not 0, 1, 2, 6, 12 "
                         "or 101",
                         stored->mode);
    }
}

static firn_status check_sizes(const stored_header *stored, int largest_px, firn_error *err)
{
    const int32_t *size = stored->size;
    if (size[0] < 1 || size[1] < 1 || size[2] < 1)
        return firn_fail(err, FIRN_BAD_INPUT, "its header gives the impossible size %d x %d x %d",
                         size[0], size[1], size[2]);
    if (size[0] > largest_px || size[1] > largest_px)
        return firn_fail(
            err, FIRN_BAD_INPUT, "its header gives the size %d x %d x %d, and the largest %s is %d",
            size[0], size[1], size[2], largest_px == FIRN_LARGEST_BOX ? "box" : "edge", largest_px);
    if (stored->extended_bytes < 0)
        return firn_fail(err, FIRN_BAD_INPUT, "its extended header has the impossible length %d",
                         stored->extended_bytes);
    return FIRN_OK;
}

/* Anything but an order of 1, 2, 3 means that the writer did not care. */
static void read_axes(const stored_header *stored, int axes[3])
{
    unsigned seen = 0;
    for (int i = 0; i < 3; i++)
        if (stored->axes[i] >= 1 && stored->axes[i] <= 3)
            seen |= 1U << (stored->axes[i] - 1);
    for (int i = 0; i < 3; i++)
        axes[i] = seen == 7 ? stored->axes[i] - 1 : i;
}

/* An edge or an angle that is unset, or off by no more than rounding, is that of a cube. */
static firn_voxel_shape read_voxel_shape(const stored_header *stored, const double edges[3])
{
    firn_voxel_shape voxel = {0};
    for (int i = 0; i < 3; i++) {
        if (edges[0] > 0 && edges[i] > 0 && fabs(edges[i] / edges[0] - 1) > 1e-5)
            voxel.stretch[i] = edges[i] / edges[0] - 1;
        if (stored->cell_deg[i] > 1 && stored->cell_deg[i] < 179)
            voxel.skew_deg[i] = stored->cell_deg[i] - 90;
    }
    return voxel;
}

firn_status firn_mrc_header_parse(const void *bytes, int64_t byte_count, int largest_px,
                                  firn_mrc_header *out, firn_error *err)
{
    if (byte_count < FIRN_MRC_HEADER_BYTES)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the file ends after %" PRId64 " bytes, within the MRC header",
                         byte_count);
    stored_header stored;
    memcpy(&stored, bytes, sizeof stored);
    bool swapped = looks_swapped(&stored);
    if (swapped)
        swap_words(&stored);
    FIRN_TRY(check_mode(&stored, err));
    FIRN_TRY(check_sizes(&stored, largest_px, err));

    *out = (firn_mrc_header){
        .columns = stored.size[0],
        .rows = stored.size[1],
        .sections = stored.size[2],
        .format = {(firn_pixel_type)stored.mode, swapped},
        .data_offset = FIRN_MRC_HEADER_BYTES + (int64_t)stored.extended_bytes,
    };
    out->section_bytes =
        (int64_t)firn_pixels_bytes(out->format, (size_t)out->columns * (size_t)out->rows);
    read_axes(&stored, out->axes);
    for (int i = 0; i < 3; i++) {
        double cell = stored.cell_angstrom[i];
        if (stored.sampling[i] > 0 && isfinite(cell) && cell > 0)
            out->pixel_angstrom[i] = cell / stored.sampling[i];
        out->origin.angstrom[i] = isfinite(stored.origin[i]) ? stored.origin[i] : 0;
        out->origin.start_px[out->axes[i]] = stored.start[i];
    }
    out->voxel = read_voxel_shape(&stored, out->pixel_angstrom);
    return FIRN_OK;
}

firn_status firn_mrc_header_check_size(const firn_mrc_header *header, int64_t file_bytes,
                                       firn_error *err)
{
    int64_t needed = header->data_offset + header->section_bytes * header->sections;
    if (file_bytes >= needed)
        return FIRN_OK;
    int64_t data_bytes = file_bytes > header->data_offset ? file_bytes - header->data_offset : 0;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "the file is truncated: it ends after %" PRId64 " of %d sections (%" PRId64
                     " of %" PRId64 " bytes); copy or write it again",
                     data_bytes / header->section_bytes, header->sections, file_bytes, needed);
}

void firn_mrc_header_encode(const firn_mrc_layout *layout, const firn_pixel_statistics *statistics,
                            unsigned char bytes[FIRN_MRC_HEADER_BYTES])
{
    int depth = layout->is_stack ? 1 : layout->nz;
    double pixel = layout->pixel_angstrom;
    unsigned char order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0x44 : 0x11;
    stored_header stored = {
        .size = {layout->nx, layout->ny, layout->nz},
        .mode = layout->float16 ? FIRN_PIXEL_FLOAT16 : FIRN_PIXEL_FLOAT32,
        .sampling = {layout->nx, layout->ny, depth},
        .cell_angstrom = {(float)(layout->nx * pixel), (float)(layout->ny * pixel),
                          (float)(depth * pixel)},
        .cell_deg = {90, 90, 90},
        .axes = {1, 2, 3},
        .minimum = statistics->minimum,
        .maximum = statistics->maximum,
        .mean = (float)statistics->mean,
        .space_group = layout->is_stack ? 0 : 1,
        .version = 20140,
        .map = {'M', 'A', 'P', ' '},
        .stamp = {order, order},
        /* Negative for "not determined": mrcfile checks it in the data's own precision, which
         * overflows for all but the smallest files of 16-bit floats. */
        .deviation = layout->float16 ? -1 : (float)statistics->deviation,
        .label_count = 1,
    };
    for (int i = 0; i < 3 && !layout->is_stack; i++) {
        stored.cell_angstrom[i] *= (float)(1 + layout->voxel.stretch[i]);
        stored.cell_deg[i] += layout->voxel.skew_deg[i];
    }
    memcpy(stored.start, layout->origin.start_px, sizeof stored.start);
    memcpy(stored.origin, layout->origin.angstrom, sizeof stored.origin);
    static const char label[] = "firn " FIRN_VERSION;
    memset(stored.labels[0], ' ', sizeof stored.labels[0]);
    memcpy(stored.labels[0], label, sizeof label - 1);
    memcpy(bytes, &stored, sizeof stored);
}

firn_image_name firn_image_name_parse(const char *name)
{
    firn_image_name parsed = {.path = name};
    const char *cursor = name;
    int64_t number = 0;
    for (; *cursor >= '0' && *cursor <= '9'; cursor++)
        if (number <= INT32_MAX)
            number = 10 * number + (*cursor - '0');
    if (cursor > name && *cursor == '@')
        parsed = (firn_image_name){.numbered = true, .number = number, .path = cursor + 1};

    size_t length = strlen(parsed.path);
    if (firn_ends_with(parsed.path, ":mrcs"))
        length -= strlen(":mrcs");
    else if (firn_ends_with(parsed.path, ":mrc"))
        length -= strlen(":mrc");
    parsed.path_length = length;
    return parsed;
}
