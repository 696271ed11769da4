#include "volume/padded.h"

#include <fftw3.h>
#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "fourier/ball.h"

/* An image goes row by row, and then along only those columns that reach into the radius. */
struct firn_padded {
    int box, length, depth;
    float *inverse_taper, *corner_gain; /* by r^2 */

    int pitch; /* of the columns, which keeps each aligned and in its own sets of the cache */
    float *real_row;
    firn_complex *row, *columns, *column;
    fftwf_plan row_forward, row_inverse, column_forward, column_inverse;

    firn_volume_transform *volume;
    firn_buffer work;
};

static firn_status plan_image(firn_padded *p, firn_error *err)
{
    int length = p->length;
    p->pitch = (length / 8 + 1 + length / 8 % 2) * 8;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(p->real_row, length, err));
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(p->row, length / 2 + 1, err));
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(p->column, length, err));
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(p->columns, (int64_t)(length / 2 + 1) * p->pitch, err));
    fftwf_complex *row = (fftwf_complex *)p->row, *column = (fftwf_complex *)p->column;
    fftwf_complex *columns = (fftwf_complex *)p->columns;
    p->row_forward = fftwf_plan_dft_r2c_1d(length, p->real_row, row, FFTW_ESTIMATE);
    p->row_inverse = fftwf_plan_dft_c2r_1d(length, row, p->real_row, FFTW_ESTIMATE);
    p->column_forward = fftwf_plan_dft_1d(length, columns, column, FFTW_FORWARD, FFTW_ESTIMATE);
    p->column_inverse = fftwf_plan_dft_1d(length, column, columns, FFTW_BACKWARD, FFTW_ESTIMATE);
    if (!p->row_forward || !p->row_inverse || !p->column_forward || !p->column_inverse)
        return firn_fail(err, FIRN_NO_MEMORY, "FFTW cannot plan a transform of length %d", length);
    return FIRN_OK;
}

static firn_status set_up(firn_volume_grid grid, firn_padded *p, firn_error *err)
{
    int count = (grid.planar ? 2 : 3) * (p->box / 2) * (p->box / 2) + 1;
    FIRN_TRY(FIRN_ALLOCATE(p->inverse_taper, count, err));
    FIRN_TRY(FIRN_ALLOCATE(p->corner_gain, count, err));
    for (int i = 0; i < count; i++) {
        float radius_px = sqrtf((float)i);
        p->inverse_taper[i] = 1 / firn_interpolation_taper(radius_px, grid);
        p->corner_gain[i] = firn_soft_step(radius_px, (float)p->box / 2, FIRN_CORNER_EDGE_PX);
    }
    if (grid.planar)
        return plan_image(p, err);
    return firn_volume_transform_create(p->box, p->length, omp_get_max_threads(), &p->volume, err);
}

firn_status firn_padded_create(firn_volume_grid grid, firn_padded **out, firn_error *err)
{
    firn_padded *p = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(p, 1, err));
    p->box = grid.box_px;
    p->length = grid.padding * grid.box_px;
    p->depth = grid.planar ? 1 : grid.box_px;
    firn_status status = set_up(grid, p, err);
    if (status == FIRN_OK)
        *out = p;
    else
        firn_padded_free(p);
    return status;
}

void firn_padded_free(firn_padded *padded)
{
    if (!padded)
        return;
    fftwf_plan plans[] = {padded->row_forward, padded->row_inverse, padded->column_forward,
                          padded->column_inverse};
    for (int i = 0; i < 4; i++)
        if (plans[i])
            fftwf_destroy_plan(plans[i]);
    firn_volume_transform_free(padded->volume);
    firn_buffer_release(&padded->work);
    free(padded->inverse_taper);
    free(padded->corner_gain);
    free(padded->real_row);
    free(padded->row);
    free(padded->column);
    free(padded->columns);
    free(padded);
}

/* ---- Images ---- */

static int wrapped(const firn_padded *p, int position)
{
    return position < 0 ? position + p->length : position;
}

/* The column x holds the frequencies from -lowest to highest. */
static void column_span(const firn_padded *p, int radius, int x, int *lowest, int *highest)
{
    *highest = firn_row_length(radius * radius, x, 0) - 1;
    *lowest = 2 * *highest == p->length ? *highest - 1 : *highest;
}

static void analyse_image(firn_padded *p, const float *image, const float *gain,
                          firn_volume_grid grid, firn_complex *coefficients)
{
    int box = p->box, centre = box / 2, width = grid.radius + 1, lowest, highest;
    float scale = 1 / (float)(box * box);
    memset(p->real_row, 0, (size_t)p->length * sizeof *p->real_row);
    memset(p->columns, 0, (size_t)width * p->pitch * sizeof *p->columns);
    for (int y = -centre; y < box - centre; y++) {
        const float *row = image + (int64_t)(y + centre) * box + centre;
        for (int x = -centre; x < box - centre; x++)
            p->real_row[wrapped(p, x)] = gain ? row[x] * gain[x * x + y * y] : row[x];
        fftwf_execute(p->row_forward);
        for (int64_t x = 0; x < width; x++)
            p->columns[x * p->pitch + wrapped(p, y)] = p->row[x];
    }
    for (int x = 0; x < width; x++) {
        fftwf_execute_dft(p->column_forward, (fftwf_complex *)p->columns + (int64_t)x * p->pitch,
                          (fftwf_complex *)p->column);
        column_span(p, grid.radius, x, &lowest, &highest);
        for (int y = -lowest; y <= highest; y++) {
            firn_complex value = p->column[wrapped(p, y)];
            coefficients[firn_host_index(grid, x, y, 0)] =
                (firn_complex){scale * value.re, scale * value.im};
        }
    }
}

static void synthesise_image(firn_padded *p, firn_volume_grid grid,
                             const firn_complex *coefficients, float *image)
{
    int box = p->box, centre = box / 2, width = grid.radius + 1, lowest, highest;
    float scale = 1 / (float)(grid.padding * grid.padding);
    for (int x = 0; x < width; x++) {
        memset(p->column, 0, (size_t)p->length * sizeof *p->column);
        column_span(p, grid.radius, x, &lowest, &highest);
        for (int y = -lowest; y <= highest; y++) {
            firn_complex value = coefficients[firn_host_index(grid, x, y, 0)];
            p->column[wrapped(p, y)] = (firn_complex){scale * value.re, scale * value.im};
        }
        fftwf_execute_dft(p->column_inverse, (fftwf_complex *)p->column,
                          (fftwf_complex *)p->columns + (int64_t)x * p->pitch);
    }
    for (int y = 0; y < box; y++) {
        for (int64_t x = 0; x < width; x++)
            p->row[x] = p->columns[x * p->pitch + wrapped(p, y - centre)];
        memset(p->row + width, 0, (size_t)(p->length / 2 + 1 - width) * sizeof *p->row);
        fftwf_execute(p->row_inverse);
        float *row = image + (int64_t)y * box;
        memcpy(row, p->real_row + p->length - centre, (size_t)centre * sizeof *row);
        memcpy(row + centre, p->real_row, (size_t)(box - centre) * sizeof *row);
    }
}

/* ---- Maps ---- */

typedef struct {
    firn_volume_grid grid;
    const firn_complex *from;
    firn_complex *to;
    float scale;
} passage;

static void scale_row(const firn_complex *from, int count, float scale, firn_complex *to)
{
    for (int x = 0; x < count; x++)
        to[x] = (firn_complex){scale * from[x].re, scale * from[x].im};
}

static void store_row(void *context, int y, int z, int count, const firn_complex *row)
{
    const passage *p = context;
    scale_row(row, count, p->scale, p->to + firn_host_index(p->grid, 0, y, z));
}

static void load_row(void *context, int y, int z, int count, firn_complex *row)
{
    const passage *p = context;
    scale_row(p->from + firn_host_index(p->grid, 0, y, z), count, p->scale, row);
}

/* ---- Either ---- */

firn_status firn_padded_analyse(firn_padded *padded, const float *map, bool for_slices,
                                firn_volume_grid grid, firn_complex *coefficients, firn_error *err)
{
    const float *gain = for_slices ? padded->inverse_taper : NULL;
    memset(coefficients, 0, (size_t)firn_host_voxels(grid) * sizeof *coefficients);
    if (grid.planar) {
        analyse_image(padded, map, gain, grid, coefficients);
        return FIRN_OK;
    }
    passage p = {grid, .to = coefficients, .scale = 1 / (float)(padded->box * padded->box)};
    FIRN_TRY(firn_volume_transform_set_threads(padded->volume, omp_get_max_threads(), err));
    return firn_volume_forward(padded->volume, map, gain, grid.radius, store_row, &p, &padded->work,
                               err);
}

firn_status firn_padded_synthesise(firn_padded *padded, firn_volume_grid grid,
                                   const firn_complex *coefficients, float *map, firn_error *err)
{
    if (grid.planar) {
        synthesise_image(padded, grid, coefficients, map);
        return FIRN_OK;
    }
    passage p = {grid, .from = coefficients,
                 .scale = 1 / (float)(grid.padding * grid.padding * padded->length)};
    FIRN_TRY(firn_volume_transform_set_threads(padded->volume, omp_get_max_threads(), err));
    return firn_volume_inverse(padded->volume, grid.radius, load_row, &p, map, &padded->work, err);
}

/* y^2 + z^2 of a line of the map. */
static int squared_offset(const firn_padded *p, int line)
{
    int y = line % p->box - p->box / 2, z = line / p->box - p->depth / 2;
    return y * y + z * z;
}

void firn_padded_correct(const firn_padded *padded, bool tapered, float *map)
{
    int box = padded->box, centre = box / 2, line_count = box * padded->depth;
    double sum = 0, weight = 0;
#pragma omp parallel for reduction(+ : sum, weight) if (padded->depth > 1)
    for (int line = 0; line < line_count; line++) {
        const float *gain = padded->corner_gain + squared_offset(padded, line);
        const float *row = map + (int64_t)line * box + centre;
        for (int64_t x = -centre; x < box - centre; x++) {
            sum += (1 - gain[x * x]) * row[x];
            weight += 1 - gain[x * x];
        }
    }
    float mean = weight > 0 ? (float)(sum / weight) : 0;
#pragma omp parallel for if (padded->depth > 1)
    for (int line = 0; line < line_count; line++) {
        const float *gain = padded->corner_gain + squared_offset(padded, line);
        const float *inverse_taper = padded->inverse_taper + squared_offset(padded, line);
        float *row = map + (int64_t)line * box + centre;
        for (int64_t x = -centre; x < box - centre; x++)
            row[x] = (mean + gain[x * x] * (row[x] - mean)) * (tapered ? inverse_taper[x * x] : 1);
    }
}

firn_status firn_padded_power(firn_volume_grid grid, const firn_complex *coefficients,
                              double *power, firn_error *err)
{
    int shell_count = grid.box_px / 2 + 1;
    double *counts = NULL;
    FIRN_TRY(FIRN_ALLOCATE(counts, shell_count, err));
    memset(power, 0, (size_t)shell_count * sizeof *power);
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.length; x++) {
            firn_complex value = coefficients[row.first + x];
            int shell = firn_host_shell(grid, row, x);
            power[shell] += (double)value.re * value.re + (double)value.im * value.im;
            counts[shell] += 2;
        }
    }
    for (int j = 0; j < shell_count; j++)
        power[j] = counts[j] > 0 ? power[j] / counts[j] : 0;
    free(counts);
    return FIRN_OK;
}
