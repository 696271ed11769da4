#include "tools/simulate/spectrum.h"

#include <fftw3.h>
#include <omp.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "io/mrc.h"

enum { COLUMNS = 32, CELLS_AHEAD = 16, PAGE = 4096 };

double firn_spectrum_bytes(int box_px, int padding)
{
    double size = (double)box_px * padding;
    return size * size * (floor(size / 2) + 1) * sizeof(firn_complex);
}

static firn_complex *row_at(const firn_spectrum *spectrum, int y, int z)
{
    return spectrum->values + ((int64_t)z * spectrum->size + y) * spectrum->width;
}

/* Where a coordinate of the map, or a frequency, lies in the transform's array. */
static int wrap(const firn_spectrum *spectrum, int signed_index)
{
    return signed_index < 0 ? signed_index + spectrum->size : signed_index;
}

/* A plan is reused at other addresses, which keep its alignment only for some sizes. */
static unsigned planning(const firn_spectrum *spectrum)
{
    return spectrum->size % 4 == 0 ? FFTW_ESTIMATE : FFTW_ESTIMATE | FFTW_UNALIGNED;
}

static firn_status refuse_plan(const firn_spectrum *spectrum, firn_error *err)
{
    return firn_fail(err, FIRN_NO_MEMORY, "FFTW cannot plan a transform of size %d",
                     spectrum->size);
}

/* Columns are gathered first: in place, every element would lie on a page of its own. */
static void transform_columns(firn_spectrum *spectrum, int y, int first, fftwf_plan plan,
                              firn_complex *columns)
{
    int size = spectrum->size;
    int count = spectrum->width - first < COLUMNS ? spectrum->width - first : COLUMNS;
    for (int z = 0; z < size; z++)
        for (int c = 0; c < count; c++)
            columns[c * size + z] = row_at(spectrum, y, z)[first + c];
    for (int c = 0; c < count; c++) {
        fftwf_complex *column = (fftwf_complex *)columns + c * size;
        fftwf_execute_dft(plan, column, column);
    }
    for (int z = 0; z < size; z++)
        for (int c = 0; c < count; c++)
            row_at(spectrum, y, z)[first + c] = columns[c * size + z];
}

static firn_status transform_along_z(firn_spectrum *spectrum, int direction, firn_error *err)
{
    int64_t room = (int64_t)COLUMNS * spectrum->size;
    firn_complex *columns = NULL;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(columns, room * omp_get_max_threads(), err));
    fftwf_plan plan = fftwf_plan_dft_1d(spectrum->size, (fftwf_complex *)columns,
                                        (fftwf_complex *)columns, direction, planning(spectrum));
    if (plan) {
#pragma omp parallel for
        for (int y = 0; y < spectrum->size; y++)
            for (int first = 0; first < spectrum->width; first += COLUMNS)
                transform_columns(spectrum, y, first, plan, columns + room * omp_get_thread_num());
        fftwf_destroy_plan(plan);
    }
    free(columns);
    return plan ? FIRN_OK : refuse_plan(spectrum, err);
}

static double taper(const firn_spectrum *spectrum, int coordinate)
{
    double angle = FIRN_PI * coordinate / spectrum->size;
    return coordinate == 0 || spectrum->padding == 1 ? 1 : pow(sin(angle) / angle, 2);
}

/* The sections that hold only padding stay zero. */
static firn_status transform_sections(const float *map, const float *gains, firn_spectrum *spectrum,
                                      firn_error *err)
{
    int box = spectrum->box_px, centre = box / 2;
    fftwf_plan plan = fftwf_plan_dft_r2c_2d(spectrum->size, spectrum->size, &spectrum->values->re,
                                            (fftwf_complex *)spectrum->values, planning(spectrum));
    if (!plan)
        return refuse_plan(spectrum, err);
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        int section = wrap(spectrum, z - centre);
        for (int y = 0; y < box; y++) {
            const float *from = map + ((int64_t)z * box + y) * box;
            float *to = (float *)row_at(spectrum, wrap(spectrum, y - centre), section);
            for (int x = 0; x < box; x++)
                to[wrap(spectrum, x - centre)] = from[x] * gains[x] * gains[y] * gains[z];
        }
        firn_complex *first = row_at(spectrum, 0, section);
        fftwf_execute_dft_r2c(plan, (float *)first, (fftwf_complex *)first);
    }
    fftwf_destroy_plan(plan);
    return FIRN_OK;
}

static firn_status transform(const float *map, firn_spectrum *spectrum, firn_error *err)
{
    float *gains = NULL;
    FIRN_TRY(FIRN_ALLOCATE(gains, spectrum->box_px, err));
    for (int i = 0; i < spectrum->box_px; i++)
        gains[i] = (float)(1 / taper(spectrum, i - spectrum->box_px / 2));
    firn_status status = transform_sections(map, gains, spectrum, err);
    free(gains);
    return status == FIRN_OK ? transform_along_z(spectrum, FFTW_FORWARD, err) : status;
}

firn_status firn_spectrum_create(const float *map, int box_px, int padding, firn_spectrum *out,
                                 firn_error *err)
{
    int size = box_px * padding;
    *out = (firn_spectrum){box_px, padding, size, size / 2 + 1, NULL};
    firn_status status = FIRN_ALLOCATE(out->values, (int64_t)size * size * out->width, err);
    if (status == FIRN_OK) /* slices touch pages all over; small ones serve too */
        (void)madvise((char *)out->values - (uintptr_t)out->values % PAGE,
                      (size_t)firn_spectrum_bytes(box_px, padding), MADV_HUGEPAGE);
    if (status == FIRN_OK && map)
        status = transform(map, out, err);
    if (status != FIRN_OK)
        firn_spectrum_free(out);
    return status;
}

void firn_spectrum_free(firn_spectrum *spectrum)
{
    free(spectrum->values);
    *spectrum = (firn_spectrum){0};
}

/* Uses up a spectrum without padding. */
static firn_status invert(firn_spectrum *spectrum, float *map, firn_error *err)
{
    FIRN_TRY(transform_along_z(spectrum, FFTW_BACKWARD, err));
    int box = spectrum->box_px, centre = box / 2;
    fftwf_plan plan = fftwf_plan_dft_c2r_2d(box, box, (fftwf_complex *)spectrum->values,
                                            &spectrum->values->re, planning(spectrum));
    if (!plan)
        return refuse_plan(spectrum, err);
    float scale = (float)pow(box, -3);
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        int section = wrap(spectrum, z - centre);
        firn_complex *first = row_at(spectrum, 0, section);
        fftwf_execute_dft_c2r(plan, (fftwf_complex *)first, (float *)first);
        for (int y = 0; y < box; y++) {
            const float *from = (float *)row_at(spectrum, wrap(spectrum, y - centre), section);
            for (int x = 0; x < box; x++)
                map[((int64_t)z * box + y) * box + x] = scale * from[wrap(spectrum, x - centre)];
        }
    }
    fftwf_destroy_plan(plan);
    return FIRN_OK;
}

/* The cell about a frequency: four pairs of neighbours along x, and the place within it. */
typedef struct {
    const firn_complex *pairs[4]; /* NULL beyond the radius */
    float x, y, z, side;
} cell;

static cell find_cell(const firn_spectrum *spectrum, const firn_line *line, int i)
{
    float q[3], radius = 0.5f * (float)(spectrum->box_px - 1);
    for (int axis = 0; axis < 3; axis++)
        q[axis] = line->start[axis] + (float)i * line->step[axis];
    if (q[0] * q[0] + q[1] * q[1] + q[2] * q[2] > radius * radius * 1.000001f)
        return (cell){0};
    /* Only qx >= 0 is stored: the rest are the conjugates of their opposites. */
    float side = q[0] < 0 ? -1.0f : 1.0f, stretch = side * (float)spectrum->padding;
    float x = stretch * q[0], y = stretch * q[1], z = stretch * q[2];
    int x0 = (int)x, y0 = (int)y - (y < 0), z0 = (int)z - (z < 0);
    cell found = {.x = x - (float)x0, .y = y - (float)y0, .z = z - (float)z0, .side = side};
    for (int p = 0; p < 4; p++) {
        found.pairs[p] =
            row_at(spectrum, wrap(spectrum, y0 + p % 2), wrap(spectrum, z0 + p / 2)) + x0;
        __builtin_prefetch(found.pairs[p]);
    }
    return found;
}

static firn_complex interpolate(const cell *at)
{
    firn_complex sum = {0, 0};
    for (int p = 0; p < 4 && at->pairs[p]; p++) {
        const firn_complex *pair = at->pairs[p];
        float weight = (p % 2 ? at->y : 1 - at->y) * (p / 2 ? at->z : 1 - at->z);
        sum.re += weight * (pair[0].re + at->x * (pair[1].re - pair[0].re));
        sum.im += weight * (pair[0].im + at->x * (pair[1].im - pair[0].im));
    }
    return (firn_complex){sum.re, at->side * sum.im};
}

/* Nearly every cell is a cache miss, so several are requested before the first is used. */
void firn_spectrum_sample(const firn_spectrum *spectrum, firn_line line, int count,
                          firn_complex *values)
{
    cell cells[CELLS_AHEAD];
    for (int i = 0; i < count + CELLS_AHEAD; i++) {
        if (i >= CELLS_AHEAD)
            values[i - CELLS_AHEAD] = interpolate(&cells[i % CELLS_AHEAD]);
        if (i < count)
            cells[i % CELLS_AHEAD] = find_cell(spectrum, &line, i);
    }
}

firn_status firn_map_filter_radially(float *map, int box_px,
                                     double (*gain)(double radius, double parameter),
                                     double parameter, firn_error *err)
{
    firn_spectrum spectrum;
    FIRN_TRY(firn_spectrum_create(map, box_px, 1, &spectrum, err));
#pragma omp parallel for
    for (int z = 0; z < box_px; z++) {
        for (int y = 0; y < box_px; y++) {
            firn_complex *row = row_at(&spectrum, y, z);
            int qy = firn_frequency(y, box_px), qz = firn_frequency(z, box_px);
            for (int x = 0; x < spectrum.width; x++) {
                float factor = (float)gain(sqrt(x * x + qy * qy + qz * qz), parameter);
                row[x] = (firn_complex){factor * row[x].re, factor * row[x].im};
            }
        }
    }
    firn_status status = invert(&spectrum, map, err);
    firn_spectrum_free(&spectrum);
    return status;
}

static void add_rotated_row(const firn_spectrum *padded, const firn_matrix *rotation, int qy,
                            int qz, float weight, firn_complex *row)
{
    firn_line line;
    for (int i = 0; i < 3; i++) {
        line.start[i] = (float)(rotation->m[i][1] * qy + rotation->m[i][2] * qz);
        line.step[i] = (float)rotation->m[i][0];
    }
    firn_complex values[FIRN_LARGEST_BOX / 2 + 1];
    int count = padded->box_px / 2 + 1;
    firn_spectrum_sample(padded, line, count, values);
    for (int x = 0; x < count; x++) {
        row[x].re += weight * values[x].re;
        row[x].im += weight * values[x].im;
    }
}

firn_status firn_map_average_rotations(float *map, int box_px, int padding,
                                       const firn_matrix *rotations, int count, firn_error *err)
{
    firn_spectrum padded, mean;
    FIRN_TRY(firn_spectrum_create(map, box_px, padding, &padded, err));
    firn_status status = firn_spectrum_create(NULL, box_px, 1, &mean, err);
    if (status == FIRN_OK) {
#pragma omp parallel for schedule(dynamic)
        for (int z = 0; z < box_px; z++)
            for (int r = 0; r < count; r++)
                for (int y = 0; y < box_px; y++)
                    add_rotated_row(&padded, &rotations[r], firn_frequency(y, box_px),
                                    firn_frequency(z, box_px), 1 / (float)count,
                                    row_at(&mean, y, z));
        status = invert(&mean, map, err);
    }
    firn_spectrum_free(&padded);
    firn_spectrum_free(&mean);
    return status;
}
