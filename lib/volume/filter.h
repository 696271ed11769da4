/* Filters that depend on the length of the frequency alone, for square images and cubic maps.
 *
 * A filter starts as 1 everywhere, and each call multiplies it by one more factor. Radii are in
 * Fourier pixels: resolution d lies at box * pixel / d. */
#ifndef FIRN_VOLUME_FILTER_H
#define FIRN_VOLUME_FILTER_H

#include "fourier/fourier.h"
#include "volume/masking.h"

typedef struct {
    int box_px;
    int count;    /* reaches the corner of the transform */
    float *gains; /* by squared radius */
} firn_filter;

/* dimensions is 2 or 3. The caller releases *filter, also after a failure. */
FIRN_NODISCARD firn_status firn_filter_start(int box_px, int dimensions, firn_filter *filter,
                                             firn_error *err);

void firn_filter_release(firn_filter *filter); /* accepts {0} */

/* The whole shell nearest to a resolution, which is where RELION puts the middle of an edge. */
int firn_nearest_shell(int box_px, double pixel_angstrom, double resolution_angstrom);

/* Raised cosines from shell - h to shell + h, where h is edge_shells / 2 rounded down. */
void firn_filter_lowpass(firn_filter *filter, int shell, int edge_shells);
void firn_filter_highpass(firn_filter *filter, int shell, int edge_shells);

/* The gain of that low-pass filter at one radius. */
float firn_lowpass_gain(double radius, int shell, int edge_shells);

/* exp(-B s^2 / 4) up to Nyquist, and zero beyond; a negative B sharpens. */
void firn_filter_bfactor(firn_filter *filter, double b_angstrom2, double pixel_angstrom);

/* The last squared radius whose gain is not zero, or 0. */
int firn_filter_end(const firn_filter *filter);

/* Multiplies each coefficient by gains[squared radius]. */
void firn_fourier_multiply(firn_fourier *fourier, const float *gains);

/* Transforms values, times firn_lowpass_at. Only the shells that this passes are held. */
void firn_fourier_forward_lowpass(firn_fourier *fourier, const float *values, double shell);

/* The next three work in place, with a transform of their own. For many images, keep a firn_fourier
 * and use the two above. */

FIRN_NODISCARD firn_status firn_filter_map(const firn_filter *filter, float *map, firn_error *err);

FIRN_NODISCARD firn_status firn_map_lowpass(int box_px, int dimensions, double shell, float *values,
                                            firn_error *err);

FIRN_NODISCARD firn_status firn_map_filter_apply(int box_px, int dimensions,
                                                 const firn_map_filter *filter, float *values,
                                                 firn_error *err);

#endif
