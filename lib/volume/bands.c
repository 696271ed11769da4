#include "volume/bands.h"

#include "volume/image_math.h"
#include "volume/volume_math.h"

/* The middles of successive bands differ by this ratio, and by at least this many shells. */
#define BAND_RATIO 1.2
#define NARROWEST_BAND 2

/* Standard deviations of the Gaussian windows, in wavelengths of the band. */
#define MAP_WINDOW 0.7
#define NOISE_WINDOW (2 * MAP_WINDOW)

/* A window's transform counts as zero below exp(-WINDOW_END). */
#define WINDOW_END 20

/* Even, with factors that transforms are fast at, and with room for what the gains spread. */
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

static firn_band band_about(const firn_band_task *task, double low, double middle)
{
    double high = fmax(middle + NARROWEST_BAND, middle * BAND_RATIO);
    int reach = (int)fmin(ceil(high), task->last_shell);
    return (firn_band){low, middle, high > task->last_shell ? INFINITY : high, reach,
                       grid_size(reach, task->box_px)};
}

firn_band firn_lowest_band(const firn_band_task *task)
{
    return band_about(task, -1, FIRN_FIRST_REGULARISED_SHELL - 1);
}

bool firn_next_band(const firn_band_task *task, firn_band *band)
{
    if (isinf(band->high))
        return false;
    *band = band_about(task, band->middle, band->high);
    return true;
}

int firn_largest_band_size(const firn_band_task *task)
{
    return grid_size(task->last_shell, task->box_px);
}

/* The shares of neighbouring bands add up to 1. */
static double share_of(const firn_band *b, double radius)
{
    if (radius < b->middle)
        return b->low < 0 ? 1 : fmax(0, (radius - b->low) / (b->middle - b->low));
    return isinf(b->high) ? 1 : fmax(0, (b->high - radius) / (b->high - b->middle));
}

void firn_band_shares(const firn_band_task *task, const firn_band *band, firn_band_source source,
                      float *gains)
{
    const double *by_shell = source == FIRN_BAND_MAP ? task->map_gains : task->noise_gains;
    for (int squared = 0; squared <= band->reach * band->reach; squared++)
        gains[squared] = (float)(share_of(band, sqrt(squared)) * by_shell[firn_shell(squared)]);
}

int firn_band_window(const firn_band *band, firn_band_source source, float *gains)
{
    double window = source == FIRN_BAND_MAP ? MAP_WINDOW : NOISE_WINDOW;
    double rate = 2 * pow(FIRN_PI * window / band->middle, 2);
    int nyquist = band->size / 2;
    for (int squared = 0; squared <= 3 * nyquist * nyquist; squared++)
        gains[squared] = rate * squared < WINDOW_END ? (float)exp(-rate * squared) : 0;
    return (int)fmin(sqrt(WINDOW_END / rate), nyquist);
}
