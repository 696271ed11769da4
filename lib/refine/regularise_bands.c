/* The map is cut into overlapping bands of frequency, each on the coarsest grid that holds it. */
#include "refine/regularise_bands.h"

#include "backend/image_math.h"
#include "backend/volume_math.h"
#include "base/alloc.h"
#include "maps/filter.h"

/* The middles of successive bands differ by this ratio, and by at least this many shells. */
#define BAND_RATIO 1.2
#define NARROWEST_BAND 2

/* Standard deviations of the Gaussian windows, in wavelengths of the band. */
#define MAP_WINDOW 0.7
#define NOISE_WINDOW (2 * MAP_WINDOW)

/* Power counts as signal above this multiple of the noise, about one standard error more. */
#define NOISE_MARGIN 1.15

enum { MAP, NOISE, RESULT, SPECTRUM_COUNT };

typedef struct {
    double low, middle, high; /* radii; the share is 1 at the middle and falls to 0 at the others */
} band;

typedef struct {
    const firn_band_task *task;
    firn_fourier *spectra[SPECTRUM_COUNT];
    firn_filter filter; /* room for gains */
    float *values, *powers[2];

    band band;
    int reach, size; /* the band's last shell, and its grid */
    firn_fourier *small;
} workshop;

/* Even, with factors that FFTW is fast at, and with room for what the gains spread. */
static int grid_size(int reach, int box_px)
{
    for (int size = 2 * reach + 4; size < box_px; size += 2) {
        int rest = size;
        for (int factor = 2; factor <= 5; factor++)
            while (rest % factor == 0)
                rest /= factor;
        if (rest == 1)
            return size;
    }
    return box_px;
}

static int64_t cube(int size)
{
    return (int64_t)size * size * size;
}

/* The shares of neighbouring bands add up to 1. */
static double share_of(band b, double radius)
{
    if (radius < b.middle)
        return b.low < 0 ? 1 : fmax(0, (radius - b.low) / (b.middle - b.low));
    return isinf(b.high) ? 1 : fmax(0, (b.high - radius) / (b.high - b.middle));
}

static void add_band(workshop *w, int source, firn_fourier *to)
{
    const double *gains = source == MAP ? w->task->map_gains : w->task->noise_gains;
    for (int squared = 0; squared <= w->reach * w->reach; squared++)
        w->filter.gains[squared] =
            (float)(share_of(w->band, sqrt(squared)) * gains[firn_shell(squared)]);
    firn_fourier_add(w->spectra[source], w->filter.gains, w->reach, to);
}

/* Leaves the band of the source in w->values. */
static void measure_power(workshop *w, int source, double window)
{
    float *power = w->powers[source];
    firn_fourier_clear(w->small);
    add_band(w, source, w->small);
    firn_fourier_inverse(w->small, w->values);
#pragma omp parallel for
    for (int64_t i = 0; i < cube(w->size); i++)
        power[i] = w->values[i] * w->values[i];

    double rate = 2 * pow(FIRN_PI * window / w->band.middle, 2);
    for (int squared = 0; squared <= 3 * (w->size / 2) * (w->size / 2); squared++)
        w->filter.gains[squared] = rate * squared < 20 ? (float)exp(-rate * squared) : 0;
    firn_fourier_forward(w->small, power);
    firn_fourier_multiply(w->small, w->filter.gains);
    firn_fourier_inverse(w->small, power);
}

static firn_status filter_band(workshop *w, firn_error *err)
{
    firn_fourier_free(w->small);
    w->size = grid_size(w->reach, w->task->box_px);
    FIRN_TRY(firn_fourier_create(w->size, 3, &w->small, err));
    measure_power(w, NOISE, NOISE_WINDOW);
    measure_power(w, MAP, MAP_WINDOW);
    float fudge = (float)w->task->fudge, margin = (float)NOISE_MARGIN;
#pragma omp parallel for
    for (int64_t i = 0; i < cube(w->size); i++) {
        float noise = margin * fmaxf(0, w->powers[NOISE][i]);
        float signal = fudge * (w->powers[MAP][i] - noise);
        w->values[i] *= signal > 0 ? signal / (signal + noise) : 0;
    }
    firn_fourier_forward(w->small, w->values);
    int reach = w->size / 2 < w->task->last_shell ? w->size / 2 : w->task->last_shell;
    firn_fourier_add(w->small, NULL, reach, w->spectra[RESULT]);
    return FIRN_OK;
}

static firn_status regularise(workshop *w, firn_error *err)
{
    const firn_band_task *task = w->task;
    int last = task->last_shell;
    int64_t voxels = cube(grid_size(last, task->box_px));
    FIRN_TRY(firn_filter_start(task->box_px, 3, &w->filter, err));
    FIRN_TRY(FIRN_ALLOCATE(w->values, 3 * voxels, err));
    w->powers[MAP] = w->values + voxels;
    w->powers[NOISE] = w->values + 2 * voxels;
    for (int i = 0; i < SPECTRUM_COUNT; i++)
        FIRN_TRY(firn_fourier_create(task->box_px, 3, &w->spectra[i], err));
    firn_fourier_forward_lowpass(w->spectra[MAP], task->map, last + 1);
    firn_fourier_forward_lowpass(w->spectra[NOISE], task->noise, last + 1);
    firn_fourier_clear(w->spectra[RESULT]);

    w->band = (band){.middle = -1, .high = FIRN_FIRST_REGULARISED_SHELL - 1};
    for (bool lowest = true; isfinite(w->band.high); lowest = false) {
        double middle = w->band.high, high = fmax(middle + NARROWEST_BAND, middle * BAND_RATIO);
        w->band = (band){w->band.middle, middle, high > last ? INFINITY : high};
        w->reach = (int)fmin(ceil(w->band.high), last);
        if (lowest)
            add_band(w, MAP, w->spectra[RESULT]);
        else
            FIRN_TRY(filter_band(w, err));
    }
    firn_fourier_inverse(w->spectra[RESULT], task->map);
    return FIRN_OK;
}

firn_status firn_bands_regularise(const firn_band_task *task, firn_error *err)
{
    workshop w = {.task = task};
    firn_status status = regularise(&w, err);
    for (int i = 0; i < SPECTRUM_COUNT; i++)
        firn_fourier_free(w.spectra[i]);
    firn_fourier_free(w.small);
    firn_filter_release(&w.filter);
    free(w.values);
    return status;
}
