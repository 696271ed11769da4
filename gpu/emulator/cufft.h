/* The part of cuFFT that the backend uses, on FFTW. */
#ifndef FIRN_GPU_EMULATOR_CUFFT_H
#define FIRN_GPU_EMULATOR_CUFFT_H

#include "cuda_runtime.h"

enum cufftResult { CUFFT_SUCCESS, CUFFT_ALLOC_FAILED, CUFFT_INTERNAL_ERROR };
enum cufftType { CUFFT_C2C, CUFFT_R2C, CUFFT_C2R };
enum { CUFFT_FORWARD = -1, CUFFT_INVERSE = 1 };
using cufftHandle = struct EmulatedPlan *;

/* Lines that are interleaved, or square images that follow each other. */
cufftResult cufftPlanMany(cufftHandle *plan, int rank, int *shape, int *in_shape, int in_stride,
                          int in_distance, int *out_shape, int out_stride, int out_distance,
                          cufftType type, int batch);
cufftResult cufftExecC2C(cufftHandle plan, float2 *in, float2 *out, int direction);
cufftResult cufftExecR2C(cufftHandle plan, float *in, float2 *out);
cufftResult cufftExecC2R(cufftHandle plan, float2 *in, float *out);
cufftResult cufftDestroy(cufftHandle plan);

#endif
