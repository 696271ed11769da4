/* A Wiener filter in real space. A change seldom takes up more than a tenth of the particle, and
 * the rest of a component's map is noise, which would enter every coordinate. */
#include "base/sort.h"
#include "methods/variability/analysis.h"

/* Power is averaged over a Gaussian of this deviation, as a share of the box. */
#define WIDTH_OF_BOX (1.0 / 32)

/* No place is shut out altogether, so that a component can still grow there. */
#define LEAST_GAIN 0.15f

/* The local power of noise passes its median by this much in few places. */
#define NOISE_MARGIN 1.4f

enum { SAMPLES_ACROSS = 16 };

typedef struct {
    firn_volume_grid grid;
    const firn_complex *spectrum;
    float exponent;
} smoothing;

static void fill_smoothed(const void *context, int y, int z, int count, firn_complex *row)
{
    const smoothing *s = context;
    const firn_complex *from = s->spectrum + firn_host_index(s->grid, 0, y, z);
    for (int x = 0; x < count; x++)
        row[x] = firn_complex_scaled(from[x], expf(s->exponent * (float)(x * x + y * y + z * z)));
}

/* Without the correction for the taper, under which the noise is even. */
static void fill_power(const firn_padded *padded, int box, const float *map, float *power)
{
#pragma omp parallel for
    for (int row = 0; row < box * box; row++) {
        int y = row % box - box / 2, z = row / box - box / 2;
        for (int64_t x = -box / 2, i = (int64_t)row * box; x < box / 2; x++, i++) {
            float value = map[i] / padded->inverse_taper[x * x + y * y + z * z];
            power[i] = value * value;
        }
    }
}

/* The median within the box's sphere, most of which is solvent or at rest. */
static float noise_level(int box, const float *power)
{
    double samples[SAMPLES_ACROSS * SAMPLES_ACROSS * SAMPLES_ACROSS];
    int count = 0;
    for (int n = 0; n < SAMPLES_ACROSS * SAMPLES_ACROSS * SAMPLES_ACROSS; n++) {
        int64_t index = 0, squared_radius = 0;
        for (int axis = 0, rest = n; axis < 3; axis++, rest /= SAMPLES_ACROSS) {
            int64_t at = (2 * (rest % SAMPLES_ACROSS) + 1) * box / (2 * SAMPLES_ACROSS);
            index = index * box + at;
            squared_radius += (at - box / 2) * (at - box / 2);
        }
        if (4 * squared_radius < (int64_t)box * box)
            samples[count++] = power[index];
    }
    firn_sort_reals(samples, count);
    return (float)samples[count / 2];
}

static firn_status localise(const firn_aligned *set, firn_padded *padded, firn_volume_grid grid,
                            firn_complex *work, float *power, float *map, firn_error *err)
{
    double deviation = 1 / (2 * FIRN_PI * WIDTH_OF_BOX); /* in shells */
    int shell = (int)firn_least((int64_t)(3.5 * deviation), grid.radius / grid.padding);
    smoothing s = {firn_volume_grid_for(grid.box_px, grid.padding, 2 * shell), work,
                   (float)(-0.5 / pow(deviation * grid.padding, 2))};
    fill_power(padded, set->box_px, map, power);
    FIRN_TRY(firn_padded_analyse(padded, power, false, s.grid, work, err));
    FIRN_TRY(firn_padded_synthesise_from(padded, s.grid, fill_smoothed, &s, false, power, err));
    float noise = NOISE_MARGIN * noise_level(set->box_px, power);
    if (!(noise > 0))
        return FIRN_OK;
#pragma omp parallel for
    for (int64_t i = 0; i < set->voxel_count; i++)
        map[i] *= power[i] * (1 - LEAST_GAIN) > noise ? 1 - noise / power[i] : LEAST_GAIN;
    return FIRN_OK;
}

firn_status firn_analysis_localise(const firn_aligned *set, firn_padded *padded,
                                   firn_volume_grid grid, firn_complex *work, float *map,
                                   firn_error *err)
{
    float *power = NULL;
    FIRN_TRY(FIRN_ALLOCATE(power, set->voxel_count, err));
    firn_status status = localise(set, padded, grid, work, power, map, err);
    free(power);
    return status;
}
