#include "cufft.h"

#include <fftw3.h>

struct EmulatedPlan {
    int shape[2], batch;
};

cufftResult cufftPlanMany(cufftHandle *plan, int, int *shape, int *, int, int, int *, int, int,
                          cufftType, int batch)
{
    *plan = new EmulatedPlan{{shape[0], shape[0]}, batch};
    return CUFFT_SUCCESS;
}

static cufftResult execute_once(fftwf_plan plan)
{
    fftwf_execute(plan);
    fftwf_destroy_plan(plan);
    return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle plan, float2 *in, float2 *out, int direction)
{
    return execute_once(fftwf_plan_many_dft(1, plan->shape, plan->batch, (fftwf_complex *)in,
                                            nullptr, plan->batch, 1, (fftwf_complex *)out, nullptr,
                                            plan->batch, 1, direction, FFTW_ESTIMATE));
}

cufftResult cufftExecR2C(cufftHandle plan, float *in, float2 *out)
{
    int box = plan->shape[0];
    return execute_once(fftwf_plan_many_dft_r2c(2, plan->shape, plan->batch, in, nullptr, 1,
                                                box * box, (fftwf_complex *)out, nullptr, 1,
                                                box * (box / 2 + 1), FFTW_ESTIMATE));
}

cufftResult cufftExecC2R(cufftHandle plan, float2 *in, float *out)
{
    int box = plan->shape[0];
    return execute_once(fftwf_plan_many_dft_c2r(2, plan->shape, plan->batch, (fftwf_complex *)in,
                                                nullptr, 1, box * (box / 2 + 1), out, nullptr, 1,
                                                box * box, FFTW_ESTIMATE));
}

cufftResult cufftDestroy(cufftHandle plan)
{
    delete plan;
    return CUFFT_SUCCESS;
}
