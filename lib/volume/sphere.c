#include "volume/sphere.h"

#include <omp.h>
#include <string.h>

#include "volume/shells.h"

/* The sums of a shell are cross, first power and second power, for each pair of maps. */
enum { MAPS = 4, SUMS = 2 * FIRN_FSC_BINS };

/* One thread's memory. */
typedef struct {
    float *row;
    firn_complex *input;      /* [position][map] */
    firn_complex *outputs[2]; /* [map][frequency], for ky and -ky */
    firn_complex *plane;      /* [ky][z][map] */
    float *products;          /* [sum][kz][real, imaginary] */
} sphere_scratch;

struct firn_sphere {
    int box, thread_count;
    int side;          /* of the largest window */
    int line_size;     /* a little more than box, so that lines fall into different cache sets */
    int squared_reach; /* the mask is zero further out */
    int squared_limit; /* the last squared radius of shell box / 2 */
    float *mask;       /* by squared radius */
    int16_t *shells;   /* the same */
    size_t slab_size;  /* of one kx in slabs */
    firn_buffer slabs; /* [kx][z][y][map] */
    double *sums;      /* [kx][shell][sum] */
    sphere_scratch *scratch;
    firn_pool pool;
    firn_fft row_fft, lines_fft;

    firn_fourier *source; /* for filtering */
    firn_fourier *window; /* gives the filtered source in one window, into the slabs' memory */
};

/* The part of the box around a sphere, along x, y and z. Voxels count from the first of the box. */
typedef struct {
    int centre[3], first[3], size[3];
} sphere_window;

/* The voxels start + first ... start + end - 1 of a map. Each has mask[(x - centre)^2]. */
typedef struct {
    size_t start;
    int first, end, centre;
    const float *mask;
} sphere_row;

/* The largest frequency along one axis whose square is at most `room`, or -1. */
static inline int highest_within(const firn_sphere *sphere, int room)
{
    int highest = firn_row_length(room, 0, 0) - 1;
    return highest < sphere->box / 2 ? highest : sphere->box / 2;
}

static firn_status make_tables(firn_sphere *s, int radius_px, int edge_px, firn_error *err)
{
    double outer = (double)radius_px + edge_px;
    s->squared_reach = (int)fmin(outer * outer - (edge_px > 0), 3.0 * s->box * s->box);
    s->side = (int)fmin(2 * floor(sqrt(s->squared_reach)) + 1, s->box);
    FIRN_TRY(FIRN_TAKE(&s->pool, s->mask, s->squared_reach + 1, err));
    for (int squared = 0; squared <= s->squared_reach; squared++) {
        float beyond = (float)(sqrt(squared) - radius_px);
        s->mask[squared] = beyond <= 0 ? 1 : firn_soft_step(beyond, 0, (float)edge_px);
    }
    s->squared_limit = firn_shell_end(s->box / 2);
    FIRN_TRY(FIRN_TAKE(&s->pool, s->shells, s->squared_limit + 1, err));
    for (int squared = 0; squared <= s->squared_limit; squared++)
        s->shells[squared] = (int16_t)firn_shell(squared);
    return FIRN_OK;
}

static firn_status make_room(firn_sphere *s, firn_error *err)
{
    int64_t shell_count = s->box / 2 + 1, lines = (int64_t)MAPS * s->line_size;
    s->slab_size = (((size_t)s->side * s->side * MAPS / 8 + 1) | 1) * 8;
    FIRN_TRY(firn_buffer_reserve(&s->slabs, shell_count * (int64_t)s->slab_size,
                                 sizeof(firn_complex), err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->sums, shell_count * shell_count * SUMS, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->scratch, s->thread_count, err));
    for (sphere_scratch *b = s->scratch; b < s->scratch + s->thread_count; b++) {
        FIRN_TRY(FIRN_TAKE(&s->pool, b->row, s->box, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->input, lines, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->outputs[0], lines, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->outputs[1], lines, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->plane, lines * (s->side | 1), err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->products, (int64_t)SUMS * 2 * s->line_size, err));
    }
    return FIRN_OK;
}

firn_status firn_sphere_create(int box_px, int radius_px, int edge_px, firn_sphere **out,
                               firn_error *err)
{
    firn_sphere *s = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(s, 1, err));
    s->box = box_px;
    s->thread_count = omp_get_max_threads();
    s->line_size = ((box_px + 7) / 8 | 1) * 8;
    firn_status status = make_tables(s, radius_px, edge_px, err);
    if (status == FIRN_OK)
        status = make_room(s, err);
    if (status == FIRN_OK)
        status = firn_fft_plan_real(box_px, 1, &s->row_fft, err);
    if (status == FIRN_OK)
        status = firn_fft_plan_lines(box_px, MAPS, s->line_size, &s->lines_fft, err);
    if (status == FIRN_OK)
        *out = s;
    else
        firn_sphere_free(s);
    return status;
}

void firn_sphere_free(firn_sphere *sphere)
{
    if (!sphere)
        return;
    firn_fft_release(&sphere->row_fft);
    firn_fft_release(&sphere->lines_fft);
    firn_buffer_release(&sphere->slabs);
    firn_fourier_free(sphere->source);
    firn_fourier_free(sphere->window);
    firn_pool_release(&sphere->pool);
    free(sphere);
}

/* The voxels *first ... result - 1 lie within reach of the centre and within the box. */
static int span(int box, int centre, int reach, int *first)
{
    *first = centre > reach ? centre - reach : 0;
    return centre + reach < box ? centre + reach + 1 : box;
}

static sphere_window window_at(const firn_sphere *sphere, firn_sphere_centre centre)
{
    int middle = sphere->box / 2, reach = (int)sqrt(sphere->squared_reach);
    sphere_window w = {.centre = {centre.x + middle, centre.y + middle, centre.z + middle}};
    for (int axis = 0; axis < 3; axis++) {
        int end = span(sphere->box, w.centre[axis], reach, &w.first[axis]);
        w.size[axis] = end - w.first[axis];
    }
    return w;
}

/* y and z count from the corner of the window. A row that misses the sphere has first == end. */
static sphere_row row_at(const firn_sphere *sphere, const sphere_window *window, int y, int z)
{
    y += window->first[1];
    z += window->first[2];
    int dy = y - window->centre[1], dz = z - window->centre[2];
    int length = firn_row_length(sphere->squared_reach, dy, dz);
    sphere_row row = {.start = ((size_t)z * sphere->box + y) * sphere->box,
                      .centre = window->centre[0]};
    if (length > 0) {
        row.mask = sphere->mask + dy * dy + dz * dz;
        row.end = span(sphere->box, row.centre, length - 1, &row.first);
    }
    return row;
}

/* ---- Adding and filtering ---- */

/* Adds the mask, times a cube of the window's values or, if that is NULL, times weight. */
static void add_masked(const firn_sphere *s, const sphere_window *w, float weight,
                       const float *cube, float *map)
{
#pragma omp parallel for
    for (int z = 0; z < w->size[2]; z++) {
        for (int y = 0; y < w->size[1]; y++) {
            sphere_row row = row_at(s, w, y, z);
            ptrdiff_t start = ((ptrdiff_t)z * s->side + y) * s->side - w->first[0];
            for (int x = row.first; x < row.end; x++)
                map[row.start + x] += (cube ? cube[start + x] : weight) *
                                      row.mask[(x - row.centre) * (x - row.centre)];
        }
    }
}

void firn_sphere_add(const firn_sphere *sphere, firn_sphere_centre centre, float weight, float *map)
{
    sphere_window w = window_at(sphere, centre);
    add_masked(sphere, &w, weight, NULL, map);
}

firn_status firn_sphere_set_source(firn_sphere *sphere, const float *map, const firn_filter *filter,
                                   firn_error *err)
{
    FIRN_TRY(firn_fourier_fit(sphere->box, 3, &sphere->source, err));
    firn_fourier_forward_within(sphere->source, map,
                                firn_fourier_ball(sphere->source, sphere->squared_limit));
    firn_fourier_multiply(sphere->source, filter->gains);
    return sphere->window
               ? FIRN_OK
               : firn_fourier_create_padded(sphere->side, sphere->box, 3, &sphere->window, err);
}

typedef struct {
    const firn_fourier *source;
    const float *gains;
} filtered_source;

static void load_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const filtered_source *f = context;
    const firn_complex *from = firn_fourier_at(f->source, y, z);
    const float *gains = f->gains + y * y + z * z;
    for (int x = 0; x < count; x++)
        row[x] = firn_complex_scaled(from[x], gains[x * x]);
}

firn_status firn_sphere_add_filtered(firn_sphere *sphere, firn_sphere_centre centre,
                                     const firn_filter *filter, float *map, firn_error *err)
{
    sphere_window w = window_at(sphere, centre);
    for (int axis = 0; axis < 3; axis++)
        sphere->window->offset_px[axis] = w.first[axis] + sphere->side / 2 - sphere->box / 2;
    int end = (int)fmin(firn_filter_end(filter), sphere->squared_limit);
    float *cube = sphere->slabs.memory;
    FIRN_TRY(firn_fourier_inverse_from(sphere->window, firn_fourier_ball(sphere->window, end),
                                       load_row, &(filtered_source){sphere->source, filter->gains},
                                       cube, err));
    add_masked(sphere, &w, 1, cube, map);
    return FIRN_OK;
}

/* ---- Correlating ----
 *
 * Two sweeps, so that no transform is ever stored whole: one from the sphere's rows to frequencies
 * kx, and one for each kx from (y, z) to (ky, kz), which stays in the cache. The four maps go
 * through them side by side. The window's corner is their origin along y and z, which turns the
 * phases of all alike and so leaves the products as they are. */

static void transform_section(const firn_sphere *s, const sphere_scratch *b, const sphere_window *w,
                              const float *const maps[MAPS], int z)
{
    firn_complex *out = b->outputs[0];
    for (int y = 0; y < w->size[1]; y++) {
        sphere_row row = row_at(s, w, y, z);
        if (row.first == row.end)
            continue;
        memset(b->row, 0, (size_t)s->box * sizeof *b->row);
        for (int m = 0; m < MAPS; m++) {
            for (int x = row.first; x < row.end; x++)
                b->row[x] = maps[m][row.start + x] * row.mask[(x - row.centre) * (x - row.centre)];
            firn_fft_forward(&s->row_fft, b->row, out + m * s->line_size);
        }
        firn_complex *to = (firn_complex *)s->slabs.memory + ((size_t)z * w->size[1] + y) * MAPS;
        for (int kx = 0; kx <= s->box / 2; kx++, to += s->slab_size)
            for (int m = 0; m < MAPS; m++)
                to[m] = out[m * s->line_size + kx];
    }
}

static firn_complex *column_at(const firn_sphere *s, const sphere_scratch *b, int ky)
{
    return b->plane + (size_t)(ky < 0 ? ky + s->box : ky) * (s->side | 1) * MAPS;
}

/* From a slab to the scratch's plane. Rows that miss the sphere were never written. */
static void transform_along_y(const firn_sphere *s, const sphere_scratch *b, const sphere_window *w,
                              int kx, int highest)
{
    const firn_complex *slab = (firn_complex *)s->slabs.memory + kx * s->slab_size;
    const firn_complex *out = b->outputs[0];
    size_t stride = (size_t)s->line_size;
    int middle = w->centre[1] - w->first[1];
    for (int z = 0; z < w->size[2]; z++) {
        int reach = firn_row_length(s->squared_reach, 0, z + w->first[2] - w->centre[2]) - 1;
        int first = middle > reach ? middle - reach : 0;
        int end = middle + reach < w->size[1] ? middle + reach + 1 : w->size[1];
        memset(b->input, 0, (size_t)w->size[1] * MAPS * sizeof *slab);
        memcpy(b->input + first * MAPS, slab + ((size_t)z * w->size[1] + first) * MAPS,
               (size_t)(end - first) * MAPS * sizeof *slab);
        firn_fft_lines(&s->lines_fft, false, b->input, b->outputs[0]);
        for (int ky = -highest; ky <= highest; ky++) {
            firn_complex *to = column_at(s, b, ky) + z * MAPS;
            const firn_complex *from = out + (ky < 0 ? ky + s->box : ky);
            for (int m = 0; m < MAPS; m++)
                to[m] = from[m * stride];
        }
    }
}

/* Of one pair of maps, summed over ky and -ky, for the floats first ... end - 1 of a line. */
static void multiply_pair(const float *restrict plus, const float *restrict minus, int stride,
                          int first, int end, float *restrict products)
{
#pragma omp simd
    for (int i = first; i < end; i++) {
        float a = plus[i], b = plus[i + stride], c = minus[i], d = minus[i + stride];
        products[i] = a * b + c * d;
        products[i + stride] = a * a + c * c;
        products[i + 2 * stride] = b * b + d * d;
    }
}

/* The four coefficients (kx, +-ky, +-kz) share a shell, and are added up before they enter it. */
static void sum_columns(const firn_sphere *s, const sphere_scratch *b, int across, double *sums)
{
    int box = s->box, stride = 2 * s->line_size;
    int highest = highest_within(s, s->squared_limit - across);
    for (int pair = 0; pair < 2; pair++) {
        const float *plus = (const float *)b->outputs[0] + 2 * pair * stride;
        const float *minus = (const float *)b->outputs[1] + 2 * pair * stride;
        float *products = b->products + 3 * pair * stride;
        multiply_pair(plus, minus, stride, 0, 2 * highest + 2, products);
        multiply_pair(plus, minus, stride, 2 * (box - highest), 2 * box, products);
    }
    for (int kz = 0; kz <= highest; kz++) {
        double *bin = sums + s->shells[across + kz * kz] * SUMS;
        bool mirrored = kz > 0 && 2 * kz < box;
        const float *up = b->products + 2 * kz;
        const float *down = mirrored ? b->products + 2 * (box - kz) : up;
        float share = mirrored ? 1 : 0.5f;
        for (int i = 0; i < SUMS; i++, up += stride, down += stride)
            bin[i] += share * ((up[0] + down[0]) + (up[1] + down[1]));
    }
}

static void sum_slab(const firn_sphere *s, const sphere_scratch *b, const sphere_window *w, int kx,
                     double *sums)
{
    int highest = highest_within(s, s->squared_limit - kx * kx);
    size_t line_bytes = (size_t)s->line_size * MAPS * sizeof *b->input;
    memset(sums, 0, (size_t)(s->box / 2 + 1) * SUMS * sizeof *sums);
    memset(b->input, 0, line_bytes);
    transform_along_y(s, b, w, kx, highest);
    memset(b->input, 0, line_bytes);
    for (int ky = 0; ky <= highest; ky++) {
        for (int side = 0; side < 2; side++) {
            if (side == 1 && (ky == 0 || 2 * ky == s->box)) {
                memset(b->outputs[side], 0, line_bytes);
                continue;
            }
            memcpy(b->input, column_at(s, b, side ? -ky : ky),
                   (size_t)w->size[2] * MAPS * sizeof *b->input);
            firn_fft_lines(&s->lines_fft, false, b->input, b->outputs[side]);
        }
        sum_columns(s, b, kx * kx + ky * ky, sums);
    }
}

void firn_sphere_correlate(firn_sphere *sphere, firn_sphere_centre centre,
                           const float *const maps[4], double *const fsc[2])
{
    sphere_window w = window_at(sphere, centre);
    int shell_count = sphere->box / 2 + 1;
    size_t size = (size_t)shell_count * SUMS;
    double *sums = sphere->sums;
#pragma omp parallel num_threads(sphere->thread_count)
    {
        const sphere_scratch *scratch = &sphere->scratch[omp_get_thread_num()];
#pragma omp for schedule(dynamic)
        for (int z = 0; z < w.size[2]; z++)
            transform_section(sphere, scratch, &w, maps, z);
#pragma omp for schedule(dynamic)
        for (int kx = 0; kx < shell_count; kx++)
            sum_slab(sphere, scratch, &w, kx, sums + kx * size);
    }
    for (int kx = 1; kx < shell_count; kx++)
        for (size_t i = 0; i < size; i++)
            sums[i] += sums[kx * size + i];
    for (int pair = 0; pair < 2; pair++)
        firn_fsc_from_bins(sums + FIRN_FSC_BINS * pair, SUMS, shell_count, fsc[pair]);
}
