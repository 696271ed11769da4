#include "fourier/fft.h"

#include <fftw3.h>
#include <pthread.h>

/* FFTW's planner is for one thread at a time. */
static pthread_mutex_t planner = PTHREAD_MUTEX_INITIALIZER;

/* Estimating looks at the alignment of the arrays, and never at their content. */
static _Alignas(64) fftwf_complex model_input[8], model_output[8];

static firn_status check(int length, firn_fft *fft, firn_error *err)
{
    fft->length = length;
    if (fft->forward && fft->inverse)
        return FIRN_OK;
    firn_fft_release(fft);
    return firn_fail(err, FIRN_NO_MEMORY, "FFTW cannot plan a transform of length %d", length);
}

firn_status firn_fft_plan_real(int length, int dimensions, firn_fft *fft, firn_error *err)
{
    if (fft->length == length)
        return FIRN_OK;
    firn_fft_release(fft);
    const int sides[] = {length, length};
    float *values = (float *)model_input;
    pthread_mutex_lock(&planner);
    fft->forward = fftwf_plan_dft_r2c(dimensions, sides, values, model_output, FFTW_ESTIMATE);
    fft->inverse = fftwf_plan_dft_c2r(dimensions, sides, model_output, values, FFTW_ESTIMATE);
    pthread_mutex_unlock(&planner);
    return check(length, fft, err);
}

static fftwf_plan plan_lines(int length, int count, int output_stride, int sign)
{
    return fftwf_plan_many_dft(1, &length, count, model_input, NULL, count, 1, model_output, NULL,
                               1, output_stride, sign, FFTW_ESTIMATE);
}

firn_status firn_fft_plan_lines(int length, int count, int output_stride, firn_fft *fft,
                                firn_error *err)
{
    firn_fft_release(fft);
    pthread_mutex_lock(&planner);
    fft->forward = plan_lines(length, count, output_stride, FFTW_FORWARD);
    fft->inverse = plan_lines(length, count, output_stride, FFTW_BACKWARD);
    pthread_mutex_unlock(&planner);
    return check(length, fft, err);
}

void firn_fft_release(firn_fft *fft)
{
    pthread_mutex_lock(&planner);
    if (fft->forward)
        fftwf_destroy_plan(fft->forward);
    if (fft->inverse)
        fftwf_destroy_plan(fft->inverse);
    pthread_mutex_unlock(&planner);
    *fft = (firn_fft){0};
}

void firn_fft_forward(const firn_fft *fft, const float *values, firn_complex *coefficients)
{
    fftwf_execute_dft_r2c(fft->forward, (float *)values, (fftwf_complex *)coefficients);
}

void firn_fft_inverse(const firn_fft *fft, firn_complex *coefficients, float *values)
{
    fftwf_execute_dft_c2r(fft->inverse, (fftwf_complex *)coefficients, values);
}

void firn_fft_lines(const firn_fft *fft, bool inverse, const firn_complex *input,
                    firn_complex *output)
{
    fftwf_execute_dft(inverse ? fft->inverse : fft->forward, (fftwf_complex *)input,
                      (fftwf_complex *)output);
}
