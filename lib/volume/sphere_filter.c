/* The source has its phase origin at voxel box / 2, so lines come back wrapped around that. */
#include <omp.h>
#include <string.h>

#include "volume/sphere_state.h"

static int wrapped(const firn_sphere *s, int position)
{
    return position < 0 ? position + s->box : position;
}

static firn_complex *source_line(const firn_sphere *s, int kx, int ky)
{
    return (firn_complex *)s->source.memory +
           ((size_t)kx * (s->box + 1) + wrapped(s, ky)) * s->line_size;
}

typedef struct {
    const firn_sphere *sphere;
    const float *gains;
} source_sink;

static void store_row(void *context, int y, int z, int count, const firn_complex *row)
{
    const source_sink *sink = context;
    const firn_sphere *s = sink->sphere;
    float scale = (float)pow(s->box, -3);
    for (int x = 0; x < count; x++) {
        float gain = scale * sink->gains[x * x + y * y + z * z];
        source_line(s, x, y)[wrapped(s, z)] = (firn_complex){gain * row[x].re, gain * row[x].im};
    }
}

firn_status firn_sphere_set_source(firn_sphere *sphere, const float *map, const firn_filter *filter,
                                   firn_error *err)
{
    int box = sphere->box;
    FIRN_TRY(firn_buffer_reserve(&sphere->source,
                                 (int64_t)(box / 2 + 1) * (box + 1) * sphere->line_size,
                                 sizeof(firn_complex), err));
    firn_volume_transform *transform = NULL;
    FIRN_TRY(firn_volume_transform_create(box, box, sphere->thread_count, &transform, err));
    firn_buffer work = {0};
    source_sink sink = {sphere, filter->gains};
    firn_status status =
        firn_volume_forward(transform, map, NULL, box / 2 + 1, store_row, &sink, &work, err);
    firn_buffer_release(&work);
    firn_volume_transform_free(transform);
    return status;
}

/* Transforms the bench's input, and stores what lies in the window along one axis. */
static void invert_line(const firn_sphere *s, const firn_sphere_bench *b,
                        const firn_sphere_window *w, int axis, firn_complex *to, size_t stride)
{
    fftwf_execute_dft(s->line_inverse, (fftwf_complex *)b->input, (fftwf_complex *)b->outputs[0]);
    for (int i = 0; i < w->size[axis]; i++)
        to[i * stride] = b->outputs[0][wrapped(s, w->first[axis] + i - s->box / 2)];
}

/* The Nyquist frequency counts as positive. */
static int lowest_for(const firn_sphere *s, int highest)
{
    return 2 * highest == s->box ? 1 - highest : -highest;
}

static void invert_sheet(const firn_sphere *s, const firn_sphere_bench *b,
                         const firn_sphere_window *w, const float *gains, int limit, int kx)
{
    size_t stride = (size_t)s->line_size, line_bytes = (size_t)s->box * sizeof *b->input;
    int highest = firn_sphere_highest(s, limit - kx * kx), lowest = lowest_for(s, highest);
    for (int ky = lowest; ky <= highest; ky++) {
        int across = kx * kx + ky * ky, top = firn_sphere_highest(s, limit - across);
        const firn_complex *line = source_line(s, kx, ky);
        memset(b->input, 0, line_bytes);
        for (int kz = lowest_for(s, top); kz <= top; kz++) {
            float gain = gains[across + kz * kz];
            int i = wrapped(s, kz);
            b->input[i] = (firn_complex){gain * line[i].re, gain * line[i].im};
        }
        invert_line(s, b, w, 2, b->plane + wrapped(s, ky), stride);
    }
    firn_complex *sheet = (firn_complex *)s->sheets.memory + kx * s->sheet_size;
    memset(b->input, 0, line_bytes);
    for (int z = 0; z < w->size[2]; z++) {
        const firn_complex *line = b->plane + z * stride;
        memcpy(b->input, line, (size_t)(highest + 1) * sizeof *line);
        memcpy(b->input + s->box + lowest, line + s->box + lowest, (size_t)-lowest * sizeof *line);
        invert_line(s, b, w, 1, sheet + (size_t)z * w->size[1], 1);
    }
}

static void add_section(const firn_sphere *s, const firn_sphere_bench *b,
                        const firn_sphere_window *w, int highest, int z, float *map)
{
    for (int y = 0; y < w->size[1]; y++) {
        firn_sphere_row row = firn_sphere_row_at(s, w, y, z);
        if (row.first == row.end)
            continue;
        const firn_complex *from = (firn_complex *)s->sheets.memory + (size_t)z * w->size[1] + y;
        for (int kx = 0; kx <= s->box / 2; kx++)
            b->input[kx] = kx <= highest ? from[kx * s->sheet_size] : (firn_complex){0};
        fftwf_execute_dft_c2r(s->row_inverse, (fftwf_complex *)b->input, b->row);
        for (int x = row.first; x < row.end; x++)
            map[row.start + x] +=
                b->row[wrapped(s, x - s->box / 2)] * row.mask[(x - row.centre) * (x - row.centre)];
    }
}

void firn_sphere_add_filtered(firn_sphere *sphere, firn_sphere_centre centre,
                              const firn_filter *filter, float *map)
{
    firn_sphere_window w = firn_sphere_window_at(sphere, centre);
    int limit = sphere->squared_limit;
    while (limit > 0 && filter->gains[limit] == 0)
        limit--;
    int highest = firn_sphere_highest(sphere, limit);
#pragma omp parallel num_threads(sphere->thread_count)
    {
        const firn_sphere_bench *bench = &sphere->benches[omp_get_thread_num()];
#pragma omp for schedule(dynamic)
        for (int kx = 0; kx <= highest; kx++)
            invert_sheet(sphere, bench, &w, filter->gains, limit, kx);
#pragma omp for schedule(dynamic)
        for (int z = 0; z < w.size[2]; z++)
            add_section(sphere, bench, &w, highest, z, map);
    }
}
