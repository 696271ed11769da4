/* The bare transforms of FFTW, for loops that arrange their own data. Others use fourier/fourier.h.
 *
 * Both directions are plain sums about index 0, the forward one with exp(-2 pi i k x / length). The
 * caller moves the centre there, and scales, while it copies its data anyway. Input and output are
 * separate arrays, aligned to 64 bytes. Any thread may make plans, and threads may share them.
 * Plans are estimated, not measured, so that every run rounds alike. */
#ifndef FIRN_FOURIER_FFT_H
#define FIRN_FOURIER_FFT_H

#include "base/error.h"
#include "base/math.h"

/* The plans for both directions. Start from {0}. */
typedef struct {
    int length;
    struct fftwf_plan_s *forward, *inverse;
} firn_fft;

/* Between length real values and length / 2 + 1 coefficients; with two dimensions, between length
 * rows of each. Keeps plans that have this length already. */
FIRN_NODISCARD firn_status firn_fft_plan_real(int length, int dimensions, firn_fft *fft,
                                              firn_error *err);

/* Of count complex lines at once, from [position][line] to [line][position], where lines start
 * output_stride apart. Estimated plans are up to twice as fast with such contiguous output. */
FIRN_NODISCARD firn_status firn_fft_plan_lines(int length, int count, int output_stride,
                                               firn_fft *fft, firn_error *err);

void firn_fft_release(firn_fft *fft); /* leaves it empty and usable */

void firn_fft_forward(const firn_fft *fft, const float *values, firn_complex *coefficients);

/* Uses up the coefficients. */
void firn_fft_inverse(const firn_fft *fft, firn_complex *coefficients, float *values);

void firn_fft_lines(const firn_fft *fft, bool inverse, const firn_complex *input,
                    firn_complex *output);

#endif
