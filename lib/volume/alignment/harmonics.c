#include "volume/alignment/harmonics.h"

#include "base/alloc.h"
#include "fourier/fft.h"
#include "volume/alignment/splines.h"
#include "volume/shells.h"

enum { MOST_SAMPLES = 2 * FIRN_MOST_HARMONICS };

/* Standard deviations by which the signal must exceed chance. */
#define LEAST_SIGNIFICANCE 4

typedef struct {
    const float *const *halves;
    int box_px;
    float centre[3], axis[3]; /* from the first voxel */
    float spokes[MOST_SAMPLES][3];
    firn_fft fft;
} rings;

static void add_ring(const rings *r, int height, int radius, firn_harmonics *sums)
{
    _Alignas(64) float values[MOST_SAMPLES];
    _Alignas(64) firn_complex waves[2][MOST_SAMPLES / 2 + 8];
    for (int h = 0; h < 2; h++) {
        for (int i = 0; i < r->fft.length; i++) {
            float at[3];
            for (int k = 0; k < 3; k++)
                at[k] = r->centre[k] + (float)height * r->axis[k] + (float)radius * r->spokes[i][k];
            values[i] = firn_splines_at(r->halves[h], r->box_px, at);
        }
        firn_fft_forward(&r->fft, values, waves[h]);
    }
    for (int m = 1; m < r->fft.length / 2; m++) {
        firn_complex a = waves[0][m], b = waves[1][m];
        sums->signal[m] += radius * ((double)a.re * b.re + (double)a.im * b.im);
        sums->chance[m] += radius * ((double)a.im * b.re - (double)a.re * b.im);
        sums->noise[m] += radius * firn_power_of((firn_complex){a.re - b.re, a.im - b.im});
    }
}

static void place_rings(firn_vector centre, firn_vector axis, rings *r)
{
    int middle = r->box_px / 2;
    double tilt_rad = acos(fmax(-1, fmin(axis.z, 1))), rot_rad = atan2(axis.y, axis.x);
    firn_matrix frame =
        firn_euler_matrix(cos(rot_rad), sin(rot_rad), cos(tilt_rad), sin(tilt_rad), 1, 0);
    const double point[3] = {centre.x, centre.y, centre.z};
    for (int k = 0; k < 3; k++) {
        r->centre[k] = (float)(point[k] + middle);
        r->axis[k] = (float)frame.m[2][k];
        for (int i = 0; i < r->fft.length; i++) {
            double angle = 2 * FIRN_PI * i / r->fft.length;
            r->spokes[i][k] = (float)(cos(angle) * frame.m[0][k] + sin(angle) * frame.m[1][k]);
        }
    }
}

firn_status firn_harmonics_measure(const float *const halves[2], int box_px, firn_vector centre_px,
                                   firn_vector axis, double reach_px, firn_harmonics *out,
                                   firn_error *err)
{
    /* About one sample for each pixel of the largest ring. */
    int reach = (int)fmax(reach_px, 0), length = 32 * (int)(6.0 * reach / 32 + 1);
    length = length < MOST_SAMPLES ? length : MOST_SAMPLES;
    *out = (firn_harmonics){.count = length / 2};
    rings r = {.halves = halves, .box_px = box_px};
    firn_harmonics *planes = NULL;
    firn_status status = firn_fft_plan_real(length, 1, &r.fft, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(planes, 2 * reach + 1, err);
    if (status == FIRN_OK) {
        place_rings(centre_px, axis, &r);
#pragma omp parallel for schedule(dynamic)
        for (int height = -reach; height <= reach; height++)
            for (int radius = 1; radius * radius + height * height <= reach * reach; radius++)
                add_ring(&r, height, radius, &planes[height + reach]);
    }
    for (int i = 0; status == FIRN_OK && i <= 2 * reach; i++) {
        for (int m = 1; m < out->count; m++) {
            out->signal[m] += planes[i].signal[m];
            out->chance[m] += planes[i].chance[m];
            out->noise[m] += planes[i].noise[m];
        }
    }
    firn_fft_release(&r.fft);
    free(planes);
    return status;
}

static double turned_sum(const double *powers, int count, double angle_rad)
{
    double sum = 0;
    for (int m = 1; m < count; m++)
        sum += powers[m] * cos(m * angle_rad);
    return sum;
}

firn_agreement firn_harmonics_agreement(const firn_harmonics *harmonics, int fold)
{
    const firn_harmonics *h = harmonics;
    double signal = turned_sum(h->signal, h->count, 0), noise = turned_sum(h->noise, h->count, 0);
    double variance = 0, worst_rad = 0;
    for (int m = 1; m < h->count; m++)
        variance += h->chance[m] * h->chance[m];
    if (signal <= LEAST_SIGNIFICANCE * sqrt(variance))
        return (firn_agreement){0};

    firn_agreement worst = {INFINITY, 0, INFINITY};
    for (int step = 1; 2 * step <= fold; step++) {
        double angle = 2 * FIRN_PI * step / fold;
        double value = turned_sum(h->signal, h->count, angle) / signal;
        worst_rad = value < worst.value ? angle : worst_rad;
        worst.value = fmin(worst.value, value);
        worst.of_noise =
            fmin(worst.of_noise, noise > 0 ? turned_sum(h->noise, h->count, angle) / noise : 0);
    }
    for (int m = 1; m < h->count; m++)
        worst.error += pow(h->chance[m] * (cos(m * worst_rad) - worst.value) / signal, 2);
    worst.error = sqrt(worst.error);
    return worst;
}
