#include "backend/plane.h"

#include <stdlib.h>
#include <string.h>

#include "volume/image_math.h"

/* The bands before these are the plane's levels. */
enum { PREDICTED_BAND = FIRN_MOST_LEVELS, RIM_BAND, ARRAY_COUNT = 11 };

typedef struct {
    uint64_t order; /* band, then position on the curve */
    int kx, ky;
} listed_pixel;

/* The geometry with lengths in units of the model's box. */
typedef struct {
    const firn_geometry *geometry;
    double box_ratio;
    int level_count, level_sizes[FIRN_MOST_LEVELS];
} frame;

static int image_size(const frame *f, int model_size)
{
    int size = 2 * (int)ceil(f->box_ratio * model_size / 2 - 1e-9);
    int largest = f->geometry->box_px / 2 * 2;
    return size < largest ? size : largest;
}

static double magnified(const frame *f, int axis, int kx, int ky)
{
    return f->geometry->magnification[axis][0] * kx + f->geometry->magnification[axis][1] * ky;
}

static bool reads_within(const frame *f, int kx, int ky, int model_size)
{
    double x = magnified(f, 0, kx, ky), y = magnified(f, 1, kx, ky);
    double limit = f->box_ratio * model_size / 2;
    return x * x + y * y <= limit * limit * (1 + 1e-12);
}

static bool in_half_disc(int kx, int ky, int size)
{
    return ky > -size / 2 && firn_half_disc_shell(kx, ky, size) >= 0;
}

/* Whether a slice of the given size is non-zero here, when the reference has reference_size. */
static bool predicted(const frame *f, int kx, int ky, int model_size, int reference_size)
{
    int radius = image_size(f, model_size) / 2;
    return kx * kx + ky * ky <= radius * radius && reads_within(f, kx, ky, reference_size);
}

/* A size that falls just short of the last is not worth a level. */
static void choose_levels(const firn_plane_sizes *sizes, frame *f)
{
    int size = sizes->coarse_size;
    for (; size < sizes->alignment_size && f->level_count < FIRN_MOST_LEVELS - 1; size *= 2)
        if (f->level_count == 0 || 4 * size <= 3 * sizes->alignment_size)
            f->level_sizes[f->level_count++] = size;
    f->level_sizes[f->level_count++] = sizes->alignment_size;
}

static int band_of(const frame *f, const firn_plane_sizes *sizes, int kx, int ky)
{
    for (int level = 0; level < f->level_count; level++)
        if (predicted(f, kx, ky, f->level_sizes[level], sizes->current_size))
            return level;
    return predicted(f, kx, ky, sizes->current_size, sizes->current_size) ? PREDICTED_BAND
                                                                          : RIM_BAND;
}

/* The position of (x, y), both below 2^14, on a Hilbert curve. */
static uint64_t curve_position(uint32_t x, uint32_t y)
{
    uint64_t position = 0;
    for (uint32_t side = 1U << 13; side > 0; side /= 2) {
        uint32_t right = (x & side) != 0, up = (y & side) != 0;
        position += (uint64_t)side * side * ((3 * right) ^ up);
        if (!up) {
            uint32_t turned_x = right ? ~y : y;
            y = right ? ~x : x;
            x = turned_x;
        }
    }
    return position;
}

static int compare_order(const void *a, const void *b)
{
    uint64_t left = ((const listed_pixel *)a)->order, right = ((const listed_pixel *)b)->order;
    return (left > right) - (left < right);
}

static float match_of(int kx, int ky, int size, bool correlation)
{
    if (!in_half_disc(kx, ky, size))
        return 0;
    if (correlation)
        return kx == 0 && ky > 0 && ky < size / 2 ? 2 : 1;
    return kx != 0 || ky != 0 ? 1 : 0;
}

/* All arrays share the allocation of kx. */
static bool allocate_arrays(firn_plane *plane)
{
    size_t length = ((size_t)plane->count / FIRN_PLANE_BLOCK + 2) * FIRN_PLANE_BLOCK;
    float *memory = aligned_alloc(64, ARRAY_COUNT * length * sizeof(float));
    if (!memory)
        return false;
    memset(memory, 0, ARRAY_COUNT * length * sizeof(float));
    float **reals[] = {&plane->kx, &plane->ky,           &plane->qx,    &plane->qy,    &plane->sx,
                       &plane->sy, &plane->coarse_match, &plane->match, &plane->insert};
    for (size_t i = 0; i < sizeof reals / sizeof *reals; i++, memory += length)
        *reals[i] = memory;
    plane->source = (int32_t *)memory;
    plane->shell = (int32_t *)(memory + length);
    return true;
}

static void describe_pixel(const frame *f, const firn_plane_sizes *sizes, int kx, int ky, int i,
                           firn_plane *plane)
{
    int box = plane->box_px;
    double x = magnified(f, 0, kx, ky), y = magnified(f, 1, kx, ky);
    bool inside = reads_within(f, kx, ky, sizes->current_size);
    plane->kx[i] = (float)kx;
    plane->ky[i] = (float)ky;
    /* Pixels beyond the reference point at its origin, so that no kernel leaves the volume. */
    plane->qx[i] = inside ? (float)(x * sizes->padding / f->box_ratio) : 0;
    plane->qy[i] = inside ? (float)(y * sizes->padding / f->box_ratio) : 0;
    plane->sx[i] = (float)(x / (box * f->geometry->pixel_angstrom));
    plane->sy[i] = (float)(y / (box * f->geometry->pixel_angstrom));
    plane->source[i] = (ky + box) % box * (box / 2 + 1) + kx;
    plane->shell[i] = firn_shell(kx * kx + ky * ky);
    if (i < plane->coarse_count)
        plane->coarse_match[i] = match_of(kx, ky, plane->coarse_size, sizes->correlation);
    plane->match[i] = match_of(kx, ky, plane->alignment_size, sizes->correlation);
    plane->insert[i] = inside ? 1 : 0;
}

firn_status firn_plane_create(const firn_geometry *geometry, const firn_plane_sizes *sizes,
                              firn_plane **out, firn_error *err)
{
    frame f = {geometry, .box_ratio = geometry->box_px * geometry->pixel_angstrom /
                                      (sizes->box_px * sizes->pixel_angstrom)};
    choose_levels(sizes, &f);
    int radius = image_size(&f, sizes->current_size) / 2;
    firn_plane *plane = calloc(1, sizeof *plane);
    listed_pixel *list = malloc((size_t)(radius + 1) * (size_t)(2 * radius + 1) * sizeof *list);
    *out = NULL;
    if (!plane || !list)
        goto done;

    *plane = (firn_plane){.box_px = geometry->box_px,
                          .coarse_size = image_size(&f, sizes->coarse_size),
                          .alignment_size = image_size(&f, sizes->alignment_size),
                          .radius = radius,
                          .level_count = f.level_count,
                          .correlation = sizes->correlation};
    for (int ky = -radius; ky <= radius; ky++) {
        for (int kx = 0; kx <= radius; kx++) {
            if (!in_half_disc(kx, ky, 2 * radius))
                continue;
            int band = band_of(&f, sizes, kx, ky);
            uint64_t position = curve_position((uint32_t)kx, (uint32_t)(ky + 4096));
            list[plane->count++] = (listed_pixel){(uint64_t)band << 32 | position, kx, ky};
            for (int level = band; level < f.level_count; level++)
                plane->level_ends[level]++;
            plane->predicted_count += band <= PREDICTED_BAND;
        }
    }
    plane->coarse_count = plane->level_ends[0];
    plane->alignment_count = plane->level_ends[f.level_count - 1];
    qsort(list, (size_t)plane->count, sizeof *list, compare_order);
    if (!allocate_arrays(plane))
        goto done;
    for (int i = 0; i < plane->count; i++)
        describe_pixel(&f, sizes, list[i].kx, list[i].ky, i, plane);
    *out = plane;
    plane = NULL;

done:
    free(list);
    firn_plane_free(plane);
    return *out ? FIRN_OK : firn_fail(err, FIRN_NO_MEMORY, "out of memory listing Fourier pixels");
}

void firn_plane_free(firn_plane *plane)
{
    if (plane)
        free(plane->kx);
    free(plane);
}
