/* A filter that varies in space, found by cross-validation (after Punjani, Zhang and Fleet 2020,
 * Nature Methods 17, 1214). docs/regularisation.md has the method. */
#ifndef FIRN_REFINE_REGULARISE_BANDS_H
#define FIRN_REFINE_REGULARISE_BANDS_H

#include "base/error.h"

/* A map, and a sample of noise like its own but uncorrelated with it. Both are first multiplied by
 * their gains, which are by shell. */
typedef struct {
    int box_px, last_shell;
    double fudge; /* multiplies the signal that is found */
    const double *map_gains, *noise_gains;
    const float *noise;
    float *map;
} firn_band_task;

/* Filters the map in place, on the caller's OpenMP threads, whose number does not change the
 * result. Uses FFTW's planner. */
FIRN_NODISCARD firn_status firn_bands_regularise(const firn_band_task *task, firn_error *err);

#endif
