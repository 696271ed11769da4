/* Sums over the shells of a half transform: spectra, and the Fourier shell correlation.
 *
 * The calls use the caller's OpenMP threads, whose number does not change the results. */
#ifndef FIRN_VOLUME_SHELLS_H
#define FIRN_VOLUME_SHELLS_H

#include "fourier/fourier.h"

/* Adds the terms of the first count voxels of the row (y, z) to their bins. */
typedef void firn_row_terms(const void *context, int y, int z, int count, double *bins);

/* Overwrites bins with the sums of such terms over a ball. */
void firn_sum_rows(firn_ball ball, firn_row_terms *add_row, const void *context, int bin_count,
                   double *bins);

/* The same with two bins a shell, a sum and a count. A shell without a count has the mean 0. */
void firn_average_rows(firn_ball ball, firn_row_terms *add_row, const void *context,
                       int shell_count, double *means);

static inline double firn_power_of(firn_complex value)
{
    return (double)value.re * value.re + (double)value.im * value.im;
}

/* The bins of one shell of an FSC are the cross term and the two powers. */
enum { FIRN_FSC_BINS = 3 };

static inline void firn_fsc_add(firn_complex a, firn_complex b, double *bins)
{
    bins[0] += (double)a.re * b.re + (double)a.im * b.im;
    bins[1] += firn_power_of(a);
    bins[2] += firn_power_of(b);
}

/* From bins that start `stride` apart to a curve. It is 1 in shell 0, and 0 without power. */
void firn_fsc_from_bins(const double *bins, int stride, int shell_count, double *fsc);

/* ---- Of the coefficients that a transform holds ---- */

/* Of two transforms of one ball. The curve has box / 2 + 1 shells, and is 0 beyond last_shell. */
void firn_fourier_correlate(const firn_fourier *a, const firn_fourier *b, int last_shell,
                            double *fsc);

typedef enum {
    FIRN_MEAN_AMPLITUDE,
    FIRN_MEAN_POWER,
} firn_shell_mean;

void firn_fourier_shell_means(const firn_fourier *fourier, firn_shell_mean kind, int shell_count,
                              double *means);

/* The next two are on the scale of a refinement, where coefficients carry the factor 1 / box^2. */

/* Half the mean power, in each of box / 2 + 1 shells. */
void firn_fourier_power(const firn_fourier *fourier, double *power);

#endif
