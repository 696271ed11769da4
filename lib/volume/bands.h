/* A filter that varies in space, found by cross-validation (after Punjani, Zhang and Fleet 2020,
 * Nature Methods 17, 1214). docs/regularisation.md has the method. This is what the host's and the
 * GPU's versions share: the overlapping bands of frequency, each on the coarsest grid that holds
 * it, and their gains. Valid as both C and CUDA. */
#ifndef FIRN_VOLUME_BANDS_H
#define FIRN_VOLUME_BANDS_H

#include <stdbool.h>

#include "base/math.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A map, and the map of a part of its particles. The part less the map is a sample of noise like
 * the map's own but uncorrelated with it. Map and noise are first multiplied by their gains, which
 * are by shell. */
typedef struct {
    int box_px, last_shell;
    double fudge; /* multiplies the signal that is found */
    const double *map_gains, *noise_gains;
    float *part; /* may be overwritten */
    float *map;
} firn_band_task;

typedef enum { FIRN_BAND_MAP, FIRN_BAND_NOISE, FIRN_BAND_SOURCE_COUNT } firn_band_source;

typedef struct {
    double low, middle, high; /* radii; the share is 1 at the middle and falls to 0 at the others */
    int reach, size;          /* the band's last shell, and the side of its grid */
} firn_band;

/* The band that passes unfiltered. */
firn_band firn_lowest_band(const firn_band_task *task);

/* Steps to the next band, unless this is the last. */
bool firn_next_band(const firn_band_task *task, firn_band *band);

/* The side of the last band's grid, which is the largest. */
int firn_largest_band_size(const firn_band_task *task);

/* What cuts the band from a source, by squared radius up to reach^2. */
void firn_band_shares(const firn_band_task *task, const firn_band *band, firn_band_source source,
                      float *gains);

/* The transform of the window in which a source's power is averaged, by squared radius up to
 * 3 (size / 2)^2. Gives the last frequency along an axis, at most size / 2, that it passes. */
int firn_band_window(const firn_band *band, firn_band_source source, float *gains);

/* The gain of a band at one place, from the averaged powers there. */
FIRN_MATH float firn_band_gain(float map_power, float noise_power, float fudge)
{
    /* Power counts as signal above this multiple of the noise, about one standard error more. */
    const float margin = 1.15f;
    float noise = margin * fmaxf(0, noise_power), signal = fudge * (map_power - noise);
    return signal > 0 ? signal / (signal + noise) : 0;
}

#ifdef __cplusplus
}
#endif

#endif
