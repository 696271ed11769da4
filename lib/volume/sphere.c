#include "volume/sphere.h"

#include <omp.h>

#include "volume/image_math.h"
#include "volume/sphere_state.h"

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
    s->squared_limit = s->box / 2 * (s->box / 2 + 1);
    FIRN_TRY(FIRN_TAKE(&s->pool, s->shells, s->squared_limit + 1, err));
    for (int squared = 0; squared <= s->squared_limit; squared++)
        s->shells[squared] = (int16_t)firn_shell(squared);
    return FIRN_OK;
}

static firn_status make_room(firn_sphere *s, firn_error *err)
{
    int64_t shell_count = s->box / 2 + 1, lines = (int64_t)FIRN_SPHERE_MAPS * s->line_size;
    s->sheet_size = (((size_t)s->side * s->side * FIRN_SPHERE_MAPS / 8 + 1) | 1) * 8;
    FIRN_TRY(firn_buffer_reserve(&s->sheets, shell_count * (int64_t)s->sheet_size,
                                 sizeof(firn_complex), err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->sums, shell_count * shell_count * FIRN_SPHERE_SUMS, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->benches, s->thread_count, err));
    for (firn_sphere_bench *b = s->benches; b < s->benches + s->thread_count; b++) {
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

/* All but the inverse of a row leave their input as it is, and so keep its padding. */
static firn_status make_plans(firn_sphere *s, firn_error *err)
{
    float *row = s->benches->row;
    fftwf_complex *in = (fftwf_complex *)s->benches->input;
    fftwf_complex *out = (fftwf_complex *)s->benches->outputs[0];
    s->row_forward = fftwf_plan_dft_r2c_1d(s->box, row, out, FFTW_ESTIMATE);
    s->row_inverse = fftwf_plan_dft_c2r_1d(s->box, in, row, FFTW_ESTIMATE);
    s->lines_forward =
        fftwf_plan_many_dft(1, &s->box, FIRN_SPHERE_MAPS, in, NULL, FIRN_SPHERE_MAPS, 1, out, NULL,
                            1, s->line_size, FFTW_FORWARD, FFTW_ESTIMATE);
    s->line_inverse = fftwf_plan_dft_1d(s->box, in, out, FFTW_BACKWARD, FFTW_ESTIMATE);
    if (!s->row_forward || !s->row_inverse || !s->lines_forward || !s->line_inverse)
        return firn_fail(err, FIRN_NO_MEMORY, "FFTW cannot plan a transform of size %d", s->box);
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
        status = make_plans(s, err);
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
    fftwf_plan plans[] = {sphere->row_forward, sphere->row_inverse, sphere->lines_forward,
                          sphere->line_inverse};
    for (int i = 0; i < 4; i++)
        if (plans[i])
            fftwf_destroy_plan(plans[i]);
    firn_buffer_release(&sphere->sheets);
    firn_buffer_release(&sphere->source);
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

void firn_sphere_add(const firn_sphere *sphere, firn_sphere_centre centre, float weight, float *map)
{
    firn_sphere_window w = firn_sphere_window_at(sphere, centre);
#pragma omp parallel for num_threads(sphere->thread_count)
    for (int z = 0; z < w.size[2]; z++) {
        for (int y = 0; y < w.size[1]; y++) {
            firn_sphere_row row = firn_sphere_row_at(sphere, &w, y, z);
            for (int x = row.first; x < row.end; x++)
                map[row.start + x] += weight * row.mask[(x - row.centre) * (x - row.centre)];
        }
    }
}
