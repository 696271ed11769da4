/* gpu.h for builds without CUDA. */
#include "gpu/gpu.h"

bool firn_gpu_built(void)
{
    return false;
}

firn_status firn_gpu_count(int *count, firn_error *err)
{
    *count = 0;
    return firn_fail(err, FIRN_DEVICE_ERROR,
                     "--gpu: this firn was built without CUDA; leave --gpu out, or build it again "
                     "with nvcc on PATH");
}

firn_status firn_gpu_describe(int ordinal, firn_gpu_facts *facts, firn_error *err)
{
    *facts = (firn_gpu_facts){0};
    return firn_gpu_test(ordinal, err);
}

void firn_gpu_versions(int *driver, int *runtime)
{
    *driver = *runtime = 0;
}

const char *firn_gpu_architectures(void)
{
    return "";
}

firn_status firn_gpu_test(int ordinal, firn_error *err)
{
    return firn_gpu_count(&ordinal, err);
}

firn_status firn_gpu_open(const firn_gpu_options *options, firn_device **out, firn_error *err)
{
    (void)options;
    int count = 0;
    *out = NULL;
    return firn_gpu_count(&count, err);
}
