/* Transforms of square images and cubic maps on the host, for what is done once a job.
 *
 * Coefficients carry the factor 1 / box^2, for maps too. The calls use the caller's OpenMP threads.
 * Creating and freeing use FFTW's planner, and are for one thread at a time; otherwise threads need
 * only have their own objects. */
#ifndef FIRN_MAPS_FOURIER_H
#define FIRN_MAPS_FOURIER_H

#include "base/error.h"
#include "base/math.h"

typedef struct firn_fourier firn_fourier;

/* dimensions is 2 or 3. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_fourier_create(int box_px, int dimensions, firn_fourier **out,
                                               firn_error *err);

void firn_fourier_free(firn_fourier *fourier); /* accepts NULL */

void firn_fourier_forward(firn_fourier *fourier, const float *values);

/* The same times firn_soft_step(|q|, shell - 1, 2), which is at half height at that shell. Less
 * work than the whole transform, and so is its inverse. */
void firn_fourier_forward_lowpass(firn_fourier *fourier, const float *values, double shell);

/* Multiplies each coefficient by gains[squared radius], as in a firn_filter. */
void firn_fourier_multiply(firn_fourier *fourier, const float *gains);

/* Sets all coefficients to zero. */
void firn_fourier_clear(firn_fourier *fourier);

/* Adds the coefficients up to a radius, times gains[squared radius] unless that is NULL, to those
 * of the same field sampled on another grid. The radius is at most half of either box. */
void firn_fourier_add(const firn_fourier *from, const float *gains, int radius, firn_fourier *to);

/* Gives each coefficient at a radius of first_shell or more its phase from a list, [z][y][x] over
 * the half transform and about the corner of the box. Friedel mates that then disagree count as
 * their mean. */
void firn_fourier_set_phases(firn_fourier *fourier, int first_shell, const float *phases_rad);

/* Uses up the coefficients. */
void firn_fourier_inverse(firn_fourier *fourier, float *values);

/* Half the mean of |F|^2 over the half space qx >= 0, in each of box / 2 + 1 shells. */
void firn_fourier_power(const firn_fourier *fourier, double *power);

/* Adds |F| and 1 to sums and counts, by squared radius, for each coefficient of the half space
 * qx >= 0 whose squared radius is below `limit`. */
void firn_fourier_add_amplitudes(const firn_fourier *fourier, int limit, double *sums,
                                 double *counts);

#endif
