#include "volume/fourier.h"

#include <fftw3.h>
#include <string.h>

#include "base/alloc.h"
#include "volume/image_math.h"

/* A map is transformed section by section and then along z, so that plain plans serve any number
 * of threads. Rows are padded to whole cache lines, which gives every piece the plans' alignment,
 * and sections by one more, so that a column does not fall into one set of the cache. The
 * coefficients are stored unscaled, with their phase origin at the corner. */
struct firn_fourier {
    int box, depth, row_length, section_length;
    int reach; /* the coefficients are zero where |ky| or |kz| is larger */
    firn_complex *values;
    int16_t *shells;      /* by squared radius, as far as shell box / 2 goes */
    double *section_sums; /* [z][power, count][shell] */
    fftwf_plan section_forward, section_inverse, column_forward, column_inverse;
};

static firn_complex *row_at(const firn_fourier *f, int y, int z)
{
    return f->values + (size_t)z * f->section_length + (size_t)y * f->row_length;
}

static int squared_frequency(int index, int box)
{
    return firn_frequency(index, box) * firn_frequency(index, box);
}

static bool in_reach(const firn_fourier *f, int index)
{
    return abs(firn_frequency(index, f->box)) <= f->reach;
}

static int last_squared_radius(int shell)
{
    return shell * shell + shell;
}

static bool make_plans(firn_fourier *f)
{
    fftwf_complex *data = (fftwf_complex *)f->values;
    int sides[2] = {f->box, f->box};
    int reals[2] = {f->box, 2 * f->row_length}, complexes[2] = {f->box, f->row_length};
    f->section_forward = fftwf_plan_many_dft_r2c(2, sides, 1, (float *)data, reals, 1, 0, data,
                                                 complexes, 1, 0, FFTW_ESTIMATE);
    f->section_inverse = fftwf_plan_many_dft_c2r(2, sides, 1, data, complexes, 1, 0, (float *)data,
                                                 reals, 1, 0, FFTW_ESTIMATE);
    int stride = f->section_length, width = f->box / 2 + 1;
    f->column_forward = fftwf_plan_many_dft(1, &f->depth, width, data, NULL, stride, 1, data, NULL,
                                            stride, 1, FFTW_FORWARD, FFTW_ESTIMATE);
    f->column_inverse = fftwf_plan_many_dft(1, &f->depth, width, data, NULL, stride, 1, data, NULL,
                                            stride, 1, FFTW_BACKWARD, FFTW_ESTIMATE);
    return f->section_forward && f->section_inverse && f->column_forward && f->column_inverse;
}

static firn_status set_up(firn_fourier *f, firn_error *err)
{
    /* Left untouched, so that the threads which fill it also take its page faults. */
    size_t bytes = (size_t)f->depth * f->section_length * sizeof *f->values;
    f->values = aligned_alloc(64, bytes);
    if (!f->values)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory for a transform of %zu bytes", bytes);
    FIRN_TRY(FIRN_ALLOCATE(f->section_sums, (int64_t)f->depth * 2 * (f->box / 2 + 1), err));
    FIRN_TRY(FIRN_ALLOCATE(f->shells, last_squared_radius(f->box / 2) + 1, err));
    for (int squared = 0; squared <= last_squared_radius(f->box / 2); squared++)
        f->shells[squared] = (int16_t)(sqrt(squared) + 0.5);
    if (!make_plans(f))
        return firn_fail(err, FIRN_NO_MEMORY, "FFTW cannot plan a transform of size %d", f->box);
    return FIRN_OK;
}

firn_status firn_fourier_create(int box_px, int dimensions, firn_fourier **out, firn_error *err)
{
    firn_fourier *f = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(f, 1, err));
    f->box = box_px;
    f->depth = dimensions == 3 ? box_px : 1;
    f->row_length = (box_px / 2 + 8) / 8 * 8;
    f->section_length = box_px * f->row_length + 8;
    firn_status status = set_up(f, err);
    if (status == FIRN_OK)
        *out = f;
    else
        firn_fourier_free(f);
    return status;
}

void firn_fourier_free(firn_fourier *fourier)
{
    if (!fourier)
        return;
    fftwf_plan plans[] = {fourier->section_forward, fourier->section_inverse,
                          fourier->column_forward, fourier->column_inverse};
    for (int i = 0; i < 4; i++)
        if (plans[i])
            fftwf_destroy_plan(plans[i]);
    free(fourier->shells);
    free(fourier->section_sums);
    free(fourier->values);
    free(fourier);
}

static void transform_columns(firn_fourier *f, fftwf_plan plan)
{
    if (f->depth == 1)
        return;
#pragma omp parallel for schedule(dynamic)
    for (int y = 0; y < f->box; y++) {
        fftwf_complex *columns = (fftwf_complex *)row_at(f, y, 0);
        if (in_reach(f, y))
            fftwf_execute_dft(plan, columns, columns);
    }
}

static void transform(firn_fourier *fourier, const float *values, int reach)
{
    int box = fourier->box;
    fourier->reach = reach;
#pragma omp parallel for if (fourier->depth > 1)
    for (int z = 0; z < fourier->depth; z++) {
        for (int y = 0; y < box; y++)
            memcpy(row_at(fourier, y, z), values + ((size_t)z * box + y) * box,
                   box * sizeof *values);
        firn_complex *section = row_at(fourier, 0, z);
        fftwf_execute_dft_r2c(fourier->section_forward, (float *)section, (fftwf_complex *)section);
    }
    transform_columns(fourier, fourier->column_forward);
}

void firn_fourier_forward(firn_fourier *fourier, const float *values)
{
    transform(fourier, values, fourier->box / 2);
}

void firn_fourier_inverse(firn_fourier *fourier, float *values)
{
    int box = fourier->box;
    float scale = (float)(1 / ((double)box * box * fourier->depth));
    transform_columns(fourier, fourier->column_inverse);
#pragma omp parallel for if (fourier->depth > 1)
    for (int z = 0; z < fourier->depth; z++) {
        firn_complex *section = row_at(fourier, 0, z);
        fftwf_execute_dft_c2r(fourier->section_inverse, (fftwf_complex *)section, (float *)section);
        for (int y = 0; y < box; y++) {
            const float *from = (const float *)row_at(fourier, y, z);
            float *to = values + ((size_t)z * box + y) * box;
            for (int x = 0; x < box; x++)
                to[x] = scale * from[x];
        }
    }
}

void firn_fourier_forward_lowpass(firn_fourier *fourier, const float *values, double shell)
{
    int box = fourier->box;
    /* The last shell that the filter touches stays whole, for the sake of its mean. */
    transform(fourier, values, (int)fmin(shell + 2, box / 2));
#pragma omp parallel for if (fourier->depth > 1)
    for (int z = 0; z < fourier->depth; z++) {
        for (int y = 0; y < box; y++) {
            firn_complex *row = row_at(fourier, y, z);
            int across = squared_frequency(y, box) + squared_frequency(z, box), x = 0;
            for (; x <= box / 2 && x * x + across < (shell + 1) * (shell + 1); x++) {
                float gain = firn_soft_step(sqrtf((float)(x * x + across)), (float)shell - 1, 2);
                row[x].re *= gain;
                row[x].im *= gain;
            }
            memset(row + x, 0, (box / 2 + 1 - x) * sizeof *row);
        }
    }
}

void firn_fourier_multiply(firn_fourier *fourier, const float *gains)
{
    int box = fourier->box;
#pragma omp parallel for if (fourier->depth > 1)
    for (int z = 0; z < fourier->depth; z++) {
        for (int y = 0; y < box; y++) {
            firn_complex *row = row_at(fourier, y, z);
            const float *across = gains + squared_frequency(y, box) + squared_frequency(z, box);
            for (int x = 0; x <= box / 2; x++) {
                row[x].re *= across[x * x];
                row[x].im *= across[x * x];
            }
        }
    }
}

void firn_fourier_clear(firn_fourier *fourier)
{
    fourier->reach = 0;
#pragma omp parallel for if (fourier->depth > 1)
    for (int z = 0; z < fourier->depth; z++)
        memset(row_at(fourier, 0, z), 0, fourier->section_length * sizeof *fourier->values);
}

void firn_fourier_add(const firn_fourier *from, const float *gains, int radius, firn_fourier *to)
{
    float scale = (float)(pow((double)to->box / from->box, 2) * to->depth / from->depth);
    /* The Nyquist frequency counts as positive. */
    int lowest = -radius + (2 * radius == from->box || 2 * radius == to->box);
    int lowest_z = to->depth > 1 ? lowest : 0, highest_z = to->depth > 1 ? radius : 0;
    to->reach = radius > to->reach ? radius : to->reach;
#pragma omp parallel for schedule(dynamic) if (to->depth > 1)
    for (int z = lowest_z; z <= highest_z; z++) {
        for (int y = lowest; y <= radius; y++) {
            const firn_complex *terms =
                row_at(from, (y + from->box) % from->box, (z + from->box) % from->box);
            firn_complex *sums = row_at(to, (y + to->box) % to->box, (z + to->box) % to->box);
            for (int x = 0, across = y * y + z * z; x * x + across <= radius * radius; x++) {
                float gain = gains ? scale * gains[x * x + across] : scale;
                sums[x].re += gain * terms[x].re;
                sums[x].im += gain * terms[x].im;
            }
        }
    }
}

void firn_fourier_set_phases(firn_fourier *fourier, int first_shell, const float *phases_rad)
{
    int box = fourier->box;
#pragma omp parallel for if (fourier->depth > 1)
    for (int z = 0; z < fourier->depth; z++) {
        for (int y = 0; y < box; y++) {
            firn_complex *row = row_at(fourier, y, z);
            const float *phases = phases_rad + ((size_t)z * box + y) * (box / 2 + 1);
            int across = squared_frequency(y, box) + squared_frequency(z, box);
            for (int x = box / 2; x >= 0 && x * x + across >= first_shell * first_shell; x--) {
                float amplitude = sqrtf(row[x].re * row[x].re + row[x].im * row[x].im);
                row[x] = (firn_complex){amplitude * cosf(phases[x]), amplitude * sinf(phases[x])};
            }
        }
    }
}

static void sum_section_power(const firn_fourier *f, int z, double *power, double *count)
{
    int box = f->box;
    for (int y = 0; y < box; y++) {
        const firn_complex *row = row_at(f, y, z);
        int across = squared_frequency(y, box) + squared_frequency(z, box);
        if (!in_reach(f, y) || !in_reach(f, z))
            continue;
        for (int x = 0; x * x + across <= last_squared_radius(box / 2); x++) {
            int shell = f->shells[x * x + across];
            power[shell] += (double)row[x].re * row[x].re + (double)row[x].im * row[x].im;
            count[shell]++;
        }
    }
}

void firn_fourier_power(const firn_fourier *fourier, double *power)
{
    int shells = fourier->box / 2 + 1;
#pragma omp parallel for schedule(dynamic, 4) if (fourier->depth > 1)
    for (int z = 0; z < fourier->depth; z++) {
        double *sums = fourier->section_sums + (size_t)z * 2 * shells;
        memset(sums, 0, 2 * shells * sizeof *sums);
        sum_section_power(fourier, z, sums, sums + shells);
    }
    for (int j = 0; j < shells; j++) {
        double sum = 0, count = 0;
        for (int z = 0; z < fourier->depth; z++) {
            sum += fourier->section_sums[(size_t)z * 2 * shells + j];
            count += fourier->section_sums[((size_t)z * 2 + 1) * shells + j];
        }
        power[j] = sum > 0 ? sum / (2 * count * pow(fourier->box, 4)) : 0;
    }
}

void firn_fourier_add_amplitudes(const firn_fourier *fourier, int limit, double *sums,
                                 double *counts)
{
    int box = fourier->box;
    double scale = 1 / ((double)box * box);
    for (int z = 0; z < fourier->depth; z++) {
        for (int y = 0; y < box; y++) {
            const firn_complex *row = row_at(fourier, y, z);
            int across = squared_frequency(y, box) + squared_frequency(z, box);
            for (int x = 0; x <= box / 2 && x * x + across < limit; x++) {
                double re = row[x].re, im = row[x].im;
                sums[x * x + across] += scale * sqrt(re * re + im * im);
                counts[x * x + across]++;
            }
        }
    }
}

static double centred_real_part(const firn_fourier *f, int x, int y, int z)
{
    int box = f->box, centre = box / 2;
    firn_complex value = row_at(f, (y + box) % box, (z + box) % box)[x];
    double phase = 2 * FIRN_PI * (x + y + z) * centre / box;
    return (value.re * cos(phase) - value.im * sin(phase)) / ((double)box * box);
}

void firn_fourier_radial_mean(const firn_fourier *fourier, int shell_count, double *mean)
{
    for (int j = 0; j < shell_count; j++) {
        int z_reach = fourier->depth > 1 ? j : 0;
        double sum = 0, count = 0;
        for (int z = -z_reach; z <= z_reach; z++) {
            for (int y = -j; y <= j; y++) {
                for (int x = 0; x <= j; x++) {
                    if (firn_shell(x * x + y * y + z * z) != j)
                        continue;
                    int mates = x > 0 ? 2 : 1;
                    sum += mates * centred_real_part(fourier, x, y, z);
                    count += mates;
                }
            }
        }
        mean[j] = sum / count;
    }
}
