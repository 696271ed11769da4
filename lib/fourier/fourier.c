/* A map takes two sweeps. One takes each section z to (kx, ky), the other each slab ky from (kx, z)
 * to (kx, kz). Between them lies the work array [ky][z][kx], and coefficients that are held take
 * the place of their slab. An image has the work array [y][kx], and its columns are shared out. */
#include "fourier/fourier.h"

#include <omp.h>
#include <string.h>

/* Columns are transformed in tiles, [line][TILE_WIDTH], whose lines are cache lines. */
enum { TILE_WIDTH = 8, LINE_BYTES = TILE_WIDTH * sizeof(firn_complex) };

/* A smaller image is not worth waking threads for. */
enum { THREADED_BOX = 512 };

typedef struct {
    firn_complex *tiles; /* with a spare one in front: a tile's transform lands one to its left */
    firn_complex *row;
    float *real_row;
} thread_scratch;

/* Where the rows of a transform go or come from; without a function, the object holds them. */
typedef struct {
    firn_row_visitor *visit;
    const void *context;
} row_stream;

static int tiles_for(int width)
{
    return (width + TILE_WIDTH - 1) / TILE_WIDTH;
}

/* An odd number of cache lines, so that successive rows fall into different sets of the cache. */
static int room_for(int width)
{
    return (tiles_for(width) | 1) * TILE_WIDTH;
}

static size_t tile_size(const firn_fourier *f)
{
    return (size_t)room_for(f->length) * TILE_WIDTH;
}

/* Both rows fit the room of one tile. */
static size_t scratch_size(const firn_fourier *f)
{
    return tile_size(f) * (size_t)(2 + (f->dimensions == 3 ? tiles_for(f->length / 2 + 1) : 1));
}

static thread_scratch own_scratch(const firn_fourier *f)
{
    firn_complex *start =
        (firn_complex *)f->scratch.memory + (size_t)omp_get_thread_num() * scratch_size(f);
    return (thread_scratch){start + tile_size(f), start,
                            (float *)(start + room_for(f->length / 2 + 1))};
}

static int wanted_threads(const firn_fourier *f)
{
    return f->dimensions == 3 || f->box_px >= THREADED_BOX ? omp_get_max_threads() : 1;
}

static int threads(const firn_fourier *f)
{
    return wanted_threads(f) < f->thread_count ? wanted_threads(f) : f->thread_count;
}

static firn_status reserve_scratch(firn_fourier *f, firn_error *err)
{
    f->thread_count = wanted_threads(f);
    return firn_buffer_reserve(&f->scratch, f->thread_count, scratch_size(f) * sizeof(firn_complex),
                               err);
}

/* The work array has y and z from minus these to plus these. */
typedef struct {
    int y_reach, z_reach;
    ptrdiff_t y_stride, z_stride;
} layout;

static layout layout_for(int box_px, firn_ball ball, bool held)
{
    int both = ball.highest > box_px / 2 ? ball.highest : box_px / 2;
    ptrdiff_t row_size = room_for(ball.highest + 1);
    if (ball.planar)
        return (layout){both, 0, row_size, 0};
    int z_reach = held ? both : box_px / 2;
    return (layout){ball.highest, z_reach, row_size * (2 * z_reach + 1), row_size};
}

static size_t bytes_of(layout l)
{
    return (size_t)(2 * l.y_reach + 1) * (size_t)l.y_stride * sizeof(firn_complex);
}

size_t firn_fourier_work_bytes(int box_px, firn_ball ball)
{
    return bytes_of(layout_for(box_px, ball, false));
}

static void lay_out(firn_fourier *f, firn_ball ball, bool held)
{
    layout l = layout_for(f->box_px, ball, held);
    f->ball = ball;
    f->y_stride = l.y_stride;
    f->z_stride = l.z_stride;
    f->origin = (firn_complex *)f->work.memory + l.y_reach * l.y_stride + l.z_reach * l.z_stride;
}

firn_status firn_fourier_reserve(firn_fourier *fourier, firn_error *err)
{
    firn_ball whole = firn_ball_whole(fourier->length, fourier->dimensions);
    return firn_buffer_reserve(&fourier->work, 1,
                               bytes_of(layout_for(fourier->box_px, whole, true)), err);
}

static firn_status create(int box_px, int length, int dimensions, bool holds, firn_fourier **out,
                          firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_fourier *f = *out;
    *f = (firn_fourier){.box_px = box_px, .dimensions = dimensions, .length = length};
    firn_status status = firn_fft_plan_real(length, 1, &f->row_fft, err);
    if (status == FIRN_OK)
        status = firn_fft_plan_lines(length, TILE_WIDTH, room_for(length), &f->tile_fft, err);
    if (status == FIRN_OK)
        status = reserve_scratch(f, err);
    if (status == FIRN_OK && holds)
        status = firn_fourier_reserve(f, err);
    if (status != FIRN_OK) {
        firn_fourier_free(f);
        *out = NULL;
    }
    return status;
}

firn_status firn_fourier_create(int box_px, int dimensions, firn_fourier **out, firn_error *err)
{
    return create(box_px, box_px, dimensions, true, out, err);
}

firn_status firn_fourier_create_padded(int box_px, int length, int dimensions, firn_fourier **out,
                                       firn_error *err)
{
    return create(box_px, length, dimensions, false, out, err);
}

firn_status firn_fourier_fit(int box_px, int dimensions, firn_fourier **fourier, firn_error *err)
{
    if (*fourier && (*fourier)->box_px == box_px && (*fourier)->dimensions == dimensions)
        return FIRN_OK;
    firn_fourier_free(*fourier);
    return firn_fourier_create(box_px, dimensions, fourier, err);
}

void firn_fourier_free(firn_fourier *fourier)
{
    if (!fourier)
        return;
    firn_fft_release(&fourier->row_fft);
    firn_fft_release(&fourier->tile_fft);
    firn_buffer_release(&fourier->scratch);
    firn_buffer_release(&fourier->work);
    free(fourier);
}

/* ---- Rows and tiles ---- */

static int wrapped(const firn_fourier *f, int position)
{
    return position < 0 ? position + f->length : position - (position >= f->length) * f->length;
}

static void clear_to_tile_end(firn_complex *row, int count, int width)
{
    memset(row + count, 0, (size_t)(tiles_for(width) * TILE_WIDTH - count) * sizeof *row);
}

/* Stores a row at a signed position. Of its width, only the first count values are not zero; row
 * holds them, and zeros up to the end of their last tile. */
static inline void put_line(const firn_fourier *f, firn_complex *tiles, int position,
                            const firn_complex *row, int count, int width)
{
    size_t step = tile_size(f);
    firn_complex *line = tiles + step + (size_t)wrapped(f, position) * TILE_WIDTH;
    int x = 0;
    for (; x < count; x += TILE_WIDTH, line += step)
        memcpy(line, row + x, LINE_BYTES);
    for (; x < width; x += TILE_WIDTH, line += step)
        memset(line, 0, LINE_BYTES);
}

/* The lines lowest <= 0 ... highest have been put; the others count as zero. */
static void transform_columns(const firn_fourier *f, bool inverse, firn_complex *tiles, int lowest,
                              int highest, int width)
{
    for (int x = 0; x < width; x += TILE_WIDTH, tiles += tile_size(f)) {
        firn_complex *input = tiles + tile_size(f);
        memset(input + (size_t)(highest + 1) * TILE_WIDTH, 0,
               (size_t)(f->length - (highest - lowest + 1)) * LINE_BYTES);
        firn_fft_lines(&f->tile_fft, inverse, input, tiles);
    }
}

/* Fetches the start of a row of the result of transform_columns. */
static inline void get_line(const firn_fourier *f, const firn_complex *tiles, int position,
                            firn_complex *row, int count)
{
    const firn_complex *line = tiles + wrapped(f, position);
    size_t stride = (size_t)room_for(f->length);
    for (int x = 0; x < count; x++)
        row[x] = line[x * stride];
}

/* The same into the work array, for put_line to take up. */
static void save_line(const firn_fourier *f, const firn_complex *tiles, int position,
                      firn_complex *row, int count)
{
    get_line(f, tiles, position, row, count);
    clear_to_tile_end(row, count, count);
}

/* Wraps a row of the box around index 0, and transforms it into s.row. */
static void row_forward(const firn_fourier *f, thread_scratch s, const float *row,
                        const float *gains)
{
    int centre = f->box_px / 2, after = f->box_px - centre;
    float *end = s.real_row + f->length;
    for (int x = 0; x < after; x++)
        s.real_row[x] = gains ? row[centre + x] * gains[x * x] : row[centre + x];
    for (int x = -centre; x < 0; x++)
        end[x] = gains ? row[centre + x] * gains[x * x] : row[centre + x];
    firn_fft_forward(&f->row_fft, s.real_row, s.row);
}

/* From the start of s.row to a row of the box. */
static void row_inverse(const firn_fourier *f, thread_scratch s, float *row)
{
    int width = f->ball.highest + 1, first = wrapped(f, f->offset_px[0] - f->box_px / 2);
    int before_wrap = f->length - first < f->box_px ? f->length - first : f->box_px;
    float side = (float)f->length, scale = 1 / (side * side * (f->dimensions == 3 ? side : 1));
    memset(s.row + width, 0, (size_t)(f->length / 2 + 1 - width) * sizeof *s.row);
    firn_fft_inverse(&f->row_fft, s.row, s.real_row);
    for (int x = 0; x < before_wrap; x++)
        row[x] = scale * s.real_row[first + x];
    for (int x = before_wrap; x < f->box_px; x++)
        row[x] = scale * s.real_row[x - before_wrap];
}

/* ---- Maps ---- */

static void section_forward(const firn_fourier *f, thread_scratch s, const float *map,
                            const float *gains, int z)
{
    int box = f->box_px, centre = box / 2, width = f->ball.highest + 1;
    const float *row = map + (size_t)(z + centre) * box * box;
    for (int y = -centre; y < box - centre; y++, row += box) {
        row_forward(f, s, row, gains ? gains + y * y + z * z : NULL);
        put_line(f, s.tiles, y, s.row, width, width);
    }
    transform_columns(f, false, s.tiles, -centre, box - centre - 1, width);
    for (int ky = f->ball.lowest; ky <= f->ball.highest; ky++)
        save_line(f, s.tiles, ky, firn_fourier_at(f, ky, z), firn_ball_row_length(&f->ball, ky, 0));
}

static void slab_forward(const firn_fourier *f, thread_scratch s, int ky, row_stream stream)
{
    int box = f->box_px, centre = box / 2, width = firn_ball_row_length(&f->ball, ky, 0);
    for (int z = -centre; z < box - centre; z++)
        put_line(f, s.tiles, z, firn_fourier_at(f, ky, z), width, width);
    transform_columns(f, false, s.tiles, -centre, box - centre - 1, width);
    for (int kz = f->ball.lowest; kz <= f->ball.highest; kz++) {
        int count = firn_ball_row_length(&f->ball, ky, kz);
        get_line(f, s.tiles, kz, stream.visit ? s.row : firn_fourier_at(f, ky, kz), count);
        if (stream.visit && count > 0)
            stream.visit(stream.context, ky, kz, count, s.row);
    }
}

static void slab_inverse(const firn_fourier *f, thread_scratch s, int ky, row_stream stream)
{
    int box = f->box_px, centre = box / 2, width = firn_ball_row_length(&f->ball, ky, 0);
    for (int kz = f->ball.lowest; kz <= f->ball.highest; kz++) {
        int count = firn_ball_row_length(&f->ball, ky, kz);
        firn_complex *row = stream.visit ? s.row : firn_fourier_at(f, ky, kz);
        if (stream.visit && count > 0)
            stream.visit(stream.context, ky, kz, count, row);
        clear_to_tile_end(row, count, count);
        put_line(f, s.tiles, kz, row, count, width);
    }
    transform_columns(f, true, s.tiles, f->ball.lowest, f->ball.highest, width);
    for (int z = -centre; z < box - centre; z++)
        save_line(f, s.tiles, z + f->offset_px[2], firn_fourier_at(f, ky, z), width);
}

static void section_inverse(const firn_fourier *f, thread_scratch s, float *map, int z)
{
    int box = f->box_px, centre = box / 2, width = f->ball.highest + 1;
    for (int ky = f->ball.lowest; ky <= f->ball.highest; ky++)
        put_line(f, s.tiles, ky, firn_fourier_at(f, ky, z), firn_ball_row_length(&f->ball, ky, 0),
                 width);
    transform_columns(f, true, s.tiles, f->ball.lowest, f->ball.highest, width);
    float *row = map + (size_t)(z + centre) * box * box;
    for (int y = -centre; y < box - centre; y++, row += box) {
        get_line(f, s.tiles, y + f->offset_px[1], s.row, width);
        row_inverse(f, s, row);
    }
}

/* ---- Images. All threads of a parallel region call these together. ---- */

static void image_columns(const firn_fourier *f, thread_scratch s, bool inverse)
{
    const int in_box[] = {-(f->box_px / 2), (f->box_px - 1) / 2};
    const int in_ball[] = {f->ball.lowest, f->ball.highest};
    const int *from = inverse ? in_ball : in_box, *to = inverse ? in_box : in_ball;
    int offset = inverse ? f->offset_px[1] : 0;
#pragma omp for schedule(static)
    for (int x = 0; x <= f->ball.highest; x += TILE_WIDTH) {
        for (int y = from[0]; y <= from[1]; y++)
            put_line(f, s.tiles, y, firn_fourier_at(f, y, 0) + x, TILE_WIDTH, TILE_WIDTH);
        transform_columns(f, inverse, s.tiles, from[0], from[1], TILE_WIDTH);
        for (int y = to[0]; y <= to[1]; y++)
            get_line(f, s.tiles, y + offset, firn_fourier_at(f, y, 0) + x, TILE_WIDTH);
    }
}

static void image_forward(const firn_fourier *f, thread_scratch s, const float *image,
                          const float *gains)
{
    int box = f->box_px, centre = box / 2;
#pragma omp for schedule(static)
    for (int y = -centre; y < box - centre; y++) {
        row_forward(f, s, image + (size_t)(y + centre) * box, gains ? gains + y * y : NULL);
        memcpy(firn_fourier_at(f, y, 0), s.row,
               (size_t)tiles_for(f->ball.highest + 1) * LINE_BYTES);
    }
    image_columns(f, s, false);
}

static void image_inverse(const firn_fourier *f, thread_scratch s, float *image)
{
    int box = f->box_px, centre = box / 2, width = f->ball.highest + 1;
#pragma omp for schedule(static)
    for (int ky = f->ball.lowest; ky <= f->ball.highest; ky++)
        clear_to_tile_end(firn_fourier_at(f, ky, 0), firn_ball_row_length(&f->ball, ky, 0), width);
    image_columns(f, s, true);
#pragma omp for schedule(static)
    for (int y = -centre; y < box - centre; y++) {
        memcpy(s.row, firn_fourier_at(f, y, 0), (size_t)width * sizeof *s.row);
        row_inverse(f, s, image + (size_t)(y + centre) * box);
    }
}

/* ---- Either ---- */

void firn_fourier_visit(const firn_fourier *fourier, firn_row_visitor *visit, const void *context)
{
    const firn_ball *ball = &fourier->ball;
    int z_lowest = ball->planar ? 0 : ball->lowest, z_highest = ball->planar ? 0 : ball->highest;
#pragma omp parallel for schedule(static, 2) num_threads(wanted_threads(fourier))
    for (int y = ball->lowest; y <= ball->highest; y++) {
        for (int z = z_lowest; z <= z_highest; z++) {
            int count = firn_ball_row_length(ball, y, z);
            if (count > 0)
                visit(context, y, z, count, firn_fourier_at(fourier, y, z));
        }
    }
}

static void forward(const firn_fourier *f, const float *values, const float *gains,
                    row_stream stream)
{
#pragma omp parallel num_threads(threads(f))
    {
        thread_scratch s = own_scratch(f);
        memset(s.real_row, 0, (size_t)f->length * sizeof *s.real_row);
        if (f->ball.planar) {
            image_forward(f, s, values, gains);
        } else {
#pragma omp for schedule(dynamic)
            for (int section = 0; section < f->box_px; section++)
                section_forward(f, s, values, gains, section - f->box_px / 2);
#pragma omp for schedule(dynamic)
            for (int ky = f->ball.lowest; ky <= f->ball.highest; ky++)
                slab_forward(f, s, ky, stream);
        }
    }
    if (f->ball.planar && stream.visit)
        firn_fourier_visit(f, stream.visit, stream.context);
}

static void inverse(const firn_fourier *f, row_stream stream, float *values)
{
    if (f->ball.planar && stream.visit)
        firn_fourier_visit(f, stream.visit, stream.context);
#pragma omp parallel num_threads(threads(f))
    {
        thread_scratch s = own_scratch(f);
        if (f->ball.planar) {
            image_inverse(f, s, values);
        } else {
#pragma omp for schedule(dynamic)
            for (int ky = f->ball.lowest; ky <= f->ball.highest; ky++)
                slab_inverse(f, s, ky, stream);
#pragma omp for schedule(dynamic)
            for (int section = 0; section < f->box_px; section++)
                section_inverse(f, s, values, section - f->box_px / 2);
        }
    }
}

void firn_fourier_forward_within(firn_fourier *fourier, const float *values, firn_ball ball)
{
    lay_out(fourier, ball, true);
    forward(fourier, values, NULL, (row_stream){0});
}

void firn_fourier_forward(firn_fourier *fourier, const float *values)
{
    firn_fourier_forward_within(fourier, values,
                                firn_ball_whole(fourier->length, fourier->dimensions));
}

static void clear_row(const void *context, int y, int z, int count, firn_complex *row)
{
    (void)context, (void)y, (void)z;
    memset(row, 0, (size_t)count * sizeof *row);
}

void firn_fourier_clear(firn_fourier *fourier, firn_ball ball)
{
    lay_out(fourier, ball, true);
    firn_fourier_visit(fourier, clear_row, NULL);
}

void firn_fourier_inverse(firn_fourier *fourier, float *values)
{
    inverse(fourier, (row_stream){0}, values);
}

static firn_status open_stream(firn_fourier *f, firn_ball ball, firn_error *err)
{
    FIRN_TRY(reserve_scratch(f, err));
    FIRN_TRY(firn_buffer_reserve(&f->work, 1, firn_fourier_work_bytes(f->box_px, ball), err));
    lay_out(f, ball, false);
    return FIRN_OK;
}

firn_status firn_fourier_forward_to(firn_fourier *fourier, const float *values, const float *gains,
                                    firn_ball ball, firn_row_visitor *take, const void *context,
                                    firn_error *err)
{
    FIRN_TRY(open_stream(fourier, ball, err));
    forward(fourier, values, gains, (row_stream){take, context});
    return FIRN_OK;
}

firn_status firn_fourier_inverse_from(firn_fourier *fourier, firn_ball ball, firn_row_visitor *fill,
                                      const void *context, float *values, firn_error *err)
{
    FIRN_TRY(open_stream(fourier, ball, err));
    inverse(fourier, (row_stream){fill, context}, values);
    return FIRN_OK;
}
