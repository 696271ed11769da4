#include "volume/sphere/sphere.h"

#include <omp.h>

#include "volume/sphere/state.h"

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
    int64_t shell_count = s->box / 2 + 1, lines = (int64_t)FIRN_SPHERE_MAPS * s->line_size;
    s->slab_size = (((size_t)s->side * s->side * FIRN_SPHERE_MAPS / 8 + 1) | 1) * 8;
    FIRN_TRY(firn_buffer_reserve(&s->slabs, shell_count * (int64_t)s->slab_size,
                                 sizeof(firn_complex), err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->sums, shell_count * shell_count * FIRN_SPHERE_SUMS, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->scratch, s->thread_count, err));
    for (firn_sphere_scratch *b = s->scratch; b < s->scratch + s->thread_count; b++) {
        FIRN_TRY(FIRN_TAKE(&s->pool, b->row, s->box, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->input, lines, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->outputs[0], lines, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->outputs[1], lines, err));
        FIRN_TRY(FIRN_TAKE(&s->pool, b->plane, lines * (s->side | 1), err));
        FIRN_TRY(
            FIRN_TAKE(&s->pool, b->products, (int64_t)FIRN_SPHERE_SUMS * 2 * s->line_size, err));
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
        status = firn_fft_plan_lines(box_px, FIRN_SPHERE_MAPS, s->line_size, &s->lines_fft, err);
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

firn_sphere_window firn_sphere_window_at(const firn_sphere *sphere, firn_sphere_centre centre)
{
    int middle = sphere->box / 2, reach = (int)sqrt(sphere->squared_reach);
    firn_sphere_window w = {.centre = {centre.x + middle, centre.y + middle, centre.z + middle}};
    for (int axis = 0; axis < 3; axis++) {
        int end = span(sphere->box, w.centre[axis], reach, &w.first[axis]);
        w.size[axis] = end - w.first[axis];
    }
    return w;
}

firn_sphere_row firn_sphere_row_at(const firn_sphere *sphere, const firn_sphere_window *window,
                                   int y, int z)
{
    y += window->first[1];
    z += window->first[2];
    int dy = y - window->centre[1], dz = z - window->centre[2];
    int length = firn_row_length(sphere->squared_reach, dy, dz);
    firn_sphere_row row = {.start = ((size_t)z * sphere->box + y) * sphere->box,
                           .centre = window->centre[0]};
    if (length > 0) {
        row.mask = sphere->mask + dy * dy + dz * dz;
        row.end = span(sphere->box, row.centre, length - 1, &row.first);
    }
    return row;
}

/* Adds the mask, times a cube of the window's values or, if that is NULL, times weight. */
static void add_masked(const firn_sphere *s, const firn_sphere_window *w, float weight,
                       const float *cube, float *map)
{
#pragma omp parallel for
    for (int z = 0; z < w->size[2]; z++) {
        for (int y = 0; y < w->size[1]; y++) {
            firn_sphere_row row = firn_sphere_row_at(s, w, y, z);
            ptrdiff_t start = ((ptrdiff_t)z * s->side + y) * s->side - w->first[0];
            for (int x = row.first; x < row.end; x++)
                map[row.start + x] += (cube ? cube[start + x] : weight) *
                                      row.mask[(x - row.centre) * (x - row.centre)];
        }
    }
}

void firn_sphere_add(const firn_sphere *sphere, firn_sphere_centre centre, float weight, float *map)
{
    firn_sphere_window w = firn_sphere_window_at(sphere, centre);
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
    firn_sphere_window w = firn_sphere_window_at(sphere, centre);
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
