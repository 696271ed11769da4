/* How well two half maps agree with each other's copies about one axis.
 *
 * On rings about the axis, a map is a sum of angular waves, and an n-fold one has only the waves
 * whose number n divides. The halves' noise is independent, so their cross-power in a wave is that
 * of the signal alone. Wave 0 fits every fold, and is left out. */
#ifndef FIRN_VOLUME_ALIGNMENT_HARMONICS_H
#define FIRN_VOLUME_ALIGNMENT_HARMONICS_H

#include "base/error.h"
#include "geometry/rotation.h"

enum { FIRN_MOST_HARMONICS = 256 };

/* Sums over all rings, by wave. */
typedef struct {
    int count;
    double signal[FIRN_MOST_HARMONICS]; /* the real part of the cross-power */
    double chance[FIRN_MOST_HARMONICS]; /* its imaginary part, which has the same noise */
    double noise[FIRN_MOST_HARMONICS];  /* the power of the difference */
} firn_harmonics;

/* Takes the coefficients of splines, and the rings within reach_px of a point on the axis. Uses the
 * caller's OpenMP threads, whose number does not change the result. */
FIRN_NODISCARD firn_status firn_harmonics_measure(const float *const halves[2], int box_px,
                                                  firn_vector centre_px, firn_vector axis,
                                                  double reach_px, firn_harmonics *out,
                                                  firn_error *err);

typedef struct {
    /* The correlation of one half with the other, turned, over that without the turn: 1 if the
     * symmetry is exact however noisy the maps are, and about 0 if there is none. */
    double value;
    double error;    /* its standard deviation */
    double of_noise; /* the same ratio for the noise, which is 1 if the symmetry was imposed */
} firn_agreement;

/* For the worst of the turns of an n-fold axis. It is 0 if the signal is no more than chance. */
firn_agreement firn_harmonics_agreement(const firn_harmonics *harmonics, int fold);

#endif
