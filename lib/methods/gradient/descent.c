#include "methods/gradient/descent.h"

#include <string.h>

#include "base/alloc.h"

#define FIRST_RATE 0.1f
#define SECOND_RATE 0.001f
#define TINY 1e-12f

static float squared_modulus(firn_complex value)
{
    return value.re * value.re + value.im * value.im;
}

static firn_complex mean_of(const firn_complex pair[2])
{
    return (firn_complex){(pair[0].re + pair[1].re) / 2, (pair[0].im + pair[1].im) / 2};
}

static float squared_difference(const firn_complex pair[2])
{
    return squared_modulus((firn_complex){pair[0].re - pair[1].re, pair[0].im - pair[1].im});
}

static firn_complex direction_of(const firn_moment *moment)
{
    firn_complex mean = mean_of(moment->first);
    float gain = 1 / (sqrtf(moment->second) + TINY);
    return (firn_complex){gain * mean.re, gain * mean.im};
}

static firn_moment *moments_of(const firn_moments *moments, firn_host_row row)
{
    return moments->values + firn_host_index(moments->grid, 0, row.y, row.z);
}

firn_status firn_moments_grow(firn_moments *moments, firn_volume_grid grid, firn_error *err)
{
    if (moments->values && moments->grid.reach >= grid.reach)
        return FIRN_OK;
    firn_moments grown = {.grid = grid};
    FIRN_TRY(FIRN_ALLOCATE(grown.values, firn_host_voxels(grid), err));
    for (int64_t i = 0; i < firn_host_voxels(grid); i++)
        grown.values[i].second = 1;
    for (int number = 0; moments->values && number < firn_host_row_count(moments->grid); number++) {
        firn_host_row row = firn_host_row_at(moments->grid, number);
        memcpy(moments_of(&grown, row), moments->values + row.first,
               (size_t)row.length * sizeof *grown.values);
    }
    free(moments->values);
    *moments = grown;
    return FIRN_OK;
}

void firn_moments_release(firn_moments *moments)
{
    free(moments->values);
    *moments = (firn_moments){0};
}

double firn_moments_activity(const firn_moments *moments, firn_volume_grid grid)
{
    double sum = 0, count = 0;
#pragma omp parallel for schedule(static, 16) reduction(+ : sum, count) if (!grid.planar)
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.length; x++)
            sum += squared_modulus(direction_of(moments_of(moments, row) + x));
        count += row.length;
    }
    return sum / count;
}

void firn_moments_translate(firn_moments *moments, const double offset_px[3])
{
    firn_volume_grid grid = moments->grid;
    double rad_per_px = 2 * FIRN_PI / (grid.padding * grid.box_px);
#pragma omp parallel for schedule(static, 16) if (!grid.planar)
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.length; x++) {
            float angle = (float)(rad_per_px *
                                  (x * offset_px[0] + row.y * offset_px[1] + row.z * offset_px[2]));
            float c = cosf(angle), s = sinf(angle);
            for (int h = 0; h < 2; h++) {
                firn_complex *m = &moments->values[row.first + x].first[h];
                *m = (firn_complex){c * m->re - s * m->im, s * m->re + c * m->im};
            }
        }
    }
}

/* A class that has taken no step has nothing at its origin, which every particle reaches. */
static bool is_fresh(const firn_moments *moments, int half)
{
    return moments->values[firn_host_index(moments->grid, 0, 0, 0)].first[half].re == 0;
}

static void add_gradients(firn_sum *const sums[2], int64_t index, const float rates[2],
                          firn_moment *moment)
{
    firn_complex gradients[2];
    for (int h = 0; h < 2; h++) {
        firn_sum sum = sums[h][index];
        float weight = sum.weight > 1 ? sum.weight : 1;
        gradients[h] = (firn_complex){sum.re / weight, sum.im / weight};
        moment->first[h].re += rates[h] * (gradients[h].re - moment->first[h].re);
        moment->first[h].im += rates[h] * (gradients[h].im - moment->first[h].im);
    }
    float disagreement =
        squared_difference(gradients) / (squared_modulus(mean_of(gradients)) + TINY);
    moment->second += SECOND_RATE * (disagreement - moment->second);
}

/* Gives each shell's share of signal: its amplitude in the reference, against that of the
 * difference between the halves. trust has room for twice the shells. */
static void update_moments(firn_volume_grid grid, firn_sum *const sums[2], double fudge,
                           const firn_complex *reference, firn_moments *moments, double *trust)
{
    int shells = grid.box_px / 2 + 1;
    const float rates[] = {is_fresh(moments, 0) ? 1 : FIRST_RATE,
                           is_fresh(moments, 1) ? 1 : FIRST_RATE};
#pragma omp parallel for schedule(static, 16) reduction(+ : trust[:2 * shells]) if (!grid.planar)
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        firn_moment *moment = moments_of(moments, row);
        for (int x = 0; x < row.inner; x++) {
            int shell = firn_host_shell(grid, row, x);
            add_gradients(sums, row.first + x, rates, &moment[x]);
            trust[shell] += sqrtf(squared_modulus(reference[row.first + x]));
            trust[shells + shell] += sqrtf(squared_difference(moment[x].first));
        }
    }
    for (int j = 0; j < shells; j++) {
        double ratio = trust[shells + j] > 0 ? 2 * fudge * trust[j] / trust[shells + j] : 0;
        trust[j] = ratio / (1 + ratio);
    }
}

firn_status firn_descend(firn_volume_grid grid, firn_sum *const sums[2], double step, double fudge,
                         firn_moments *moments, firn_complex *reference, firn_error *err)
{
    double *trust = NULL;
    FIRN_TRY(FIRN_ALLOCATE(trust, (int64_t)2 * (grid.box_px / 2 + 1), err));
    update_moments(grid, sums, fudge, reference, moments, trust);
#pragma omp parallel for schedule(static, 16) if (!grid.planar)
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        const firn_moment *moment = moments_of(moments, row);
        for (int x = 0; x < row.inner; x++) {
            double share = trust[firn_host_shell(grid, row, x)];
            firn_complex direction = direction_of(&moment[x]), *value = &reference[row.first + x];
            value->re += (float)(step * (share * direction.re - (1 - share) * value->re));
            value->im += (float)(step * (share * direction.im - (1 - share) * value->im));
        }
    }
    free(trust);
    return FIRN_OK;
}
