/* Two sweeps. One takes each section z of the map to (kx, ky), the other each sheet ky from
 * (kx, z) to (kx, kz). Between them lies the work array [ky][z][kx]. */
#include "fourier/ball.h"

#include <fftw3.h>
#include <omp.h>
#include <string.h>

#include "base/alloc.h"

/* Columns are transformed in tiles, [line][TILE_WIDTH], whose lines are cache lines. */
enum { TILE_WIDTH = 8, LINE_BYTES = TILE_WIDTH * sizeof(firn_complex) };

/* One thread's memory. */
typedef struct {
    firn_complex *tiles; /* a plane of length lines, with a spare tile in front */
    firn_complex *row;
    float *real_row;
} workbench;

struct firn_volume_transform {
    int box_px, length, thread_count;
    int column_size; /* a little more than length, so that columns fall into different cache sets */
    size_t tile_size;
    fftwf_plan row_forward, row_inverse, tile_forward, tile_inverse;
    firn_buffer benches;
};

/* The coefficients in play, and where they lie between the sweeps. */
typedef struct {
    int squared_radius, lowest, highest;
    size_t row_size, sheet_size;
    firn_complex *work;
} ball;

static int tiles_for(int width)
{
    return (width + TILE_WIDTH - 1) / TILE_WIDTH;
}

static int column_size_for(int length)
{
    return (tiles_for(length) | 1) * TILE_WIDTH;
}

/* Both rows fit the room of one tile. */
static size_t bench_size(int length)
{
    return (size_t)(tiles_for(length / 2 + 1) + 2) * column_size_for(length) * TILE_WIDTH;
}

static workbench bench_of(const firn_volume_transform *t, int thread)
{
    firn_complex *start = (firn_complex *)t->benches.memory + thread * bench_size(t->length);
    firn_complex *after_row = start + tiles_for(t->length / 2 + 1) * TILE_WIDTH;
    return (workbench){start + t->tile_size, start, (float *)after_row};
}

static ball ball_for(int box_px, int length, int radius)
{
    int highest = radius < length / 2 ? radius : length / 2;
    size_t row_size = (size_t)tiles_for(highest + 1) * TILE_WIDTH;
    return (ball){.squared_radius = radius * radius,
                  .lowest = 2 * highest == length ? 1 - highest : -highest,
                  .highest = highest,
                  .row_size = row_size,
                  .sheet_size = row_size * box_px + TILE_WIDTH};
}

size_t firn_volume_transform_work_bytes(int box_px, int length, int radius)
{
    ball b = ball_for(box_px, length, radius);
    return (size_t)(2 * b.highest + 1) * b.sheet_size * sizeof(firn_complex);
}

static firn_status open_ball(const firn_volume_transform *t, int radius, firn_buffer *work, ball *b,
                             firn_error *err)
{
    size_t bytes = firn_volume_transform_work_bytes(t->box_px, t->length, radius);
    FIRN_TRY(firn_buffer_reserve(work, (int64_t)bytes, 1, err));
    *b = ball_for(t->box_px, t->length, radius);
    b->work = work->memory;
    return FIRN_OK;
}

static int row_count(const ball *b, int y, int z)
{
    int count = firn_row_length(b->squared_radius, y, z);
    return count <= b->highest ? count : b->highest + 1;
}

static firn_complex *work_row(const ball *b, int ky, int section)
{
    return b->work + (size_t)(ky + b->highest) * b->sheet_size + (size_t)section * b->row_size;
}

/* From [line][column] to [column][line], one tile further to the left. FFTW's estimated plans are
 * up to twice as fast with contiguous output. */
static fftwf_plan plan_tile(const firn_volume_transform *t, firn_complex *tiles, int sign)
{
    return fftwf_plan_many_dft(1, &t->length, TILE_WIDTH, (fftwf_complex *)(tiles + t->tile_size),
                               NULL, TILE_WIDTH, 1, (fftwf_complex *)tiles, NULL, 1, t->column_size,
                               sign, FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
}

static firn_status make_plans(firn_volume_transform *t, firn_error *err)
{
    size_t bench_bytes = bench_size(t->length) * sizeof(firn_complex);
    FIRN_TRY(firn_buffer_reserve(&t->benches, t->thread_count, bench_bytes, err));
    workbench bench = bench_of(t, 0);
    fftwf_complex *row = (fftwf_complex *)bench.row;
    t->row_forward = fftwf_plan_dft_r2c_1d(t->length, bench.real_row, row, FFTW_ESTIMATE);
    t->row_inverse = fftwf_plan_dft_c2r_1d(t->length, row, bench.real_row, FFTW_ESTIMATE);
    t->tile_forward = plan_tile(t, bench.tiles, FFTW_FORWARD);
    t->tile_inverse = plan_tile(t, bench.tiles, FFTW_BACKWARD);
    if (!t->row_forward || !t->row_inverse || !t->tile_forward || !t->tile_inverse)
        return firn_fail(err, FIRN_NO_MEMORY, "FFTW cannot plan a transform of length %d",
                         t->length);
    return FIRN_OK;
}

firn_status firn_volume_transform_create(int box_px, int length, int thread_count,
                                         firn_volume_transform **out, firn_error *err)
{
    firn_volume_transform *t = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(t, 1, err));
    *t = (firn_volume_transform){.box_px = box_px,
                                 .length = length,
                                 .thread_count = thread_count,
                                 .column_size = column_size_for(length),
                                 .tile_size = (size_t)column_size_for(length) * TILE_WIDTH};
    firn_status status = make_plans(t, err);
    if (status == FIRN_OK)
        *out = t;
    else
        firn_volume_transform_free(t);
    return status;
}

firn_status firn_volume_transform_set_threads(firn_volume_transform *transform, int thread_count,
                                              firn_error *err)
{
    transform->thread_count = thread_count;
    return firn_buffer_reserve(&transform->benches, thread_count,
                               bench_size(transform->length) * sizeof(firn_complex), err);
}

void firn_volume_transform_free(firn_volume_transform *transform)
{
    if (!transform)
        return;
    fftwf_plan plans[] = {transform->row_forward, transform->row_inverse, transform->tile_forward,
                          transform->tile_inverse};
    for (int i = 0; i < 4; i++) {
        if (plans[i])
            fftwf_destroy_plan(plans[i]);
    }
    firn_buffer_release(&transform->benches);
    free(transform);
}

static size_t line_of(const firn_volume_transform *t, int position)
{
    return (size_t)(position < 0 ? position + t->length : position) * TILE_WIDTH;
}

static void clear_tile_end(firn_complex *row, int count)
{
    memset(row + count, 0, (size_t)(tiles_for(count) * TILE_WIDTH - count) * sizeof *row);
}

/* Stores a row at a signed position. Of its width, only the first count values are not zero; row
 * holds them, and zeros up to the end of their last tile. */
static void put_line(const firn_volume_transform *t, firn_complex *tiles, int position,
                     const firn_complex *row, int count, int width)
{
    firn_complex *line = tiles + t->tile_size + line_of(t, position);
    int x = 0;
    for (; x < count; x += TILE_WIDTH, line += t->tile_size)
        memcpy(line, row + x, LINE_BYTES);
    for (; x < width; x += TILE_WIDTH, line += t->tile_size)
        memset(line, 0, LINE_BYTES);
}

/* Fetches the start of a row of the result of transform_columns. */
static void get_line(const firn_volume_transform *t, const firn_complex *tiles, int position,
                     firn_complex *row, int count)
{
    const firn_complex *line = tiles + (position < 0 ? position + t->length : position);
    size_t stride = (size_t)t->column_size;
    for (int x = 0; x < count; x++)
        row[x] = line[x * stride];
}

/* The same into the work array, for put_line to take up. */
static void save_line(const firn_volume_transform *t, const firn_complex *tiles, int position,
                      firn_complex *row, int count)
{
    get_line(t, tiles, position, row, count);
    clear_tile_end(row, count);
}

/* The lines lowest <= 0 ... highest have been put; the others count as zero. */
static void transform_columns(const firn_volume_transform *t, fftwf_plan plan, firn_complex *tiles,
                              int lowest, int highest, int width)
{
    for (int x = 0; x < width; x += TILE_WIDTH, tiles += t->tile_size) {
        firn_complex *input = tiles + t->tile_size;
        memset(input + line_of(t, highest) + TILE_WIDTH, 0,
               (size_t)(t->length - (highest - lowest + 1)) * LINE_BYTES);
        fftwf_execute_dft(plan, (fftwf_complex *)input, (fftwf_complex *)tiles);
    }
}

/* Wraps a row of the map around index 0. The padding of real_row is zero already. */
static void pad_row(const firn_volume_transform *t, const float *row, const float *gain,
                    float *real_row)
{
    int centre = t->box_px / 2, after = t->box_px - centre;
    float *end = real_row + t->length;
    for (int x = 0; x < after; x++)
        real_row[x] = gain ? row[centre + x] * gain[x * x] : row[centre + x];
    for (int x = -centre; x < 0; x++)
        end[x] = gain ? row[centre + x] * gain[x * x] : row[centre + x];
}

static void section_forward(const firn_volume_transform *t, workbench bench, const ball *b,
                            const float *map, const float *gain, int section)
{
    int box = t->box_px, centre = box / 2, z = section - centre, width = b->highest + 1;
    memset(bench.real_row, 0, (size_t)t->length * sizeof(float));
    for (int y = -centre; y < box - centre; y++) {
        const float *row = map + ((size_t)section * box + (size_t)(y + centre)) * box;
        pad_row(t, row, gain ? gain + y * y + z * z : NULL, bench.real_row);
        fftwf_execute_dft_r2c(t->row_forward, bench.real_row, (fftwf_complex *)bench.row);
        put_line(t, bench.tiles, y, bench.row, width, width);
    }
    transform_columns(t, t->tile_forward, bench.tiles, -centre, box - centre - 1, width);
    for (int ky = b->lowest; ky <= b->highest; ky++)
        save_line(t, bench.tiles, ky, work_row(b, ky, section), row_count(b, ky, 0));
}

static void sheet_forward(const firn_volume_transform *t, workbench bench, const ball *b, int ky,
                          firn_row_sink *sink, void *context)
{
    int box = t->box_px, centre = box / 2, width = row_count(b, ky, 0);
    for (int section = 0; section < box; section++)
        put_line(t, bench.tiles, section - centre, work_row(b, ky, section), width, width);
    transform_columns(t, t->tile_forward, bench.tiles, -centre, box - centre - 1, width);
    for (int kz = b->lowest; kz <= b->highest; kz++) {
        int count = row_count(b, ky, kz);
        get_line(t, bench.tiles, kz, bench.row, count);
        if (count > 0)
            sink(context, ky, kz, count, bench.row);
    }
}

firn_status firn_volume_forward(firn_volume_transform *transform, const float *map,
                                const float *gain, int radius, firn_row_sink *sink, void *context,
                                firn_buffer *work, firn_error *err)
{
    ball b;
    FIRN_TRY(open_ball(transform, radius, work, &b, err));
#pragma omp parallel num_threads(transform->thread_count)
    {
        workbench bench = bench_of(transform, omp_get_thread_num());
#pragma omp for schedule(dynamic)
        for (int section = 0; section < transform->box_px; section++)
            section_forward(transform, bench, &b, map, gain, section);
#pragma omp for schedule(dynamic)
        for (int ky = b.lowest; ky <= b.highest; ky++)
            sheet_forward(transform, bench, &b, ky, sink, context);
    }
    return FIRN_OK;
}

static void sheet_inverse(const firn_volume_transform *t, workbench bench, const ball *b, int ky,
                          firn_row_source *source, void *context)
{
    int width = row_count(b, ky, 0);
    for (int kz = b->lowest; kz <= b->highest; kz++) {
        int count = row_count(b, ky, kz);
        if (count > 0)
            source(context, ky, kz, count, bench.row);
        clear_tile_end(bench.row, count);
        put_line(t, bench.tiles, kz, bench.row, count, width);
    }
    transform_columns(t, t->tile_inverse, bench.tiles, b->lowest, b->highest, width);
    for (int section = 0; section < t->box_px; section++)
        save_line(t, bench.tiles, section - t->box_px / 2, work_row(b, ky, section), width);
}

static void section_inverse(const firn_volume_transform *t, workbench bench, const ball *b,
                            float *map, int section)
{
    int box = t->box_px, centre = box / 2, width = b->highest + 1;
    for (int ky = b->lowest; ky <= b->highest; ky++)
        put_line(t, bench.tiles, ky, work_row(b, ky, section), row_count(b, ky, 0), width);
    transform_columns(t, t->tile_inverse, bench.tiles, b->lowest, b->highest, width);
    for (int y = 0; y < box; y++) {
        get_line(t, bench.tiles, y - centre, bench.row, width);
        memset(bench.row + width, 0, (size_t)(t->length / 2 + 1 - width) * sizeof *bench.row);
        fftwf_execute_dft_c2r(t->row_inverse, (fftwf_complex *)bench.row, bench.real_row);
        float *row = map + ((size_t)section * box + y) * box;
        memcpy(row, bench.real_row + t->length - centre, (size_t)centre * sizeof *row);
        memcpy(row + centre, bench.real_row, (size_t)(box - centre) * sizeof *row);
    }
}

firn_status firn_volume_inverse(firn_volume_transform *transform, int radius,
                                firn_row_source *source, void *context, float *map,
                                firn_buffer *work, firn_error *err)
{
    ball b;
    FIRN_TRY(open_ball(transform, radius, work, &b, err));
#pragma omp parallel num_threads(transform->thread_count)
    {
        workbench bench = bench_of(transform, omp_get_thread_num());
#pragma omp for schedule(dynamic)
        for (int ky = b.lowest; ky <= b.highest; ky++)
            sheet_inverse(transform, bench, &b, ky, source, context);
#pragma omp for schedule(dynamic)
        for (int section = 0; section < transform->box_px; section++)
            section_inverse(transform, bench, &b, map, section);
    }
    return FIRN_OK;
}
