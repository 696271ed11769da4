/* Which GPUs there are, and whether they work. */
#include <string>

#include "gpu/plans.cuh"

namespace firn
{

static firn_status unknown_device(int ordinal, int count, firn_error *err)
{
    std::string list;
    for (int i = 0; i < count; i++) {
        cudaDeviceProp properties;
        CUDA_TRY(cudaGetDeviceProperties(&properties, i));
        list += (i > 0 ? ", " : "") + std::to_string(i) + " (" + properties.name + ")";
    }
    return firn_fail(err, FIRN_BAD_INPUT, "--gpu: there is no device %d; this host has %s", ordinal,
                     list.c_str());
}

static std::string format_uuid(const char *bytes)
{
    std::string text = "GPU";
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        char digits[4];
        snprintf(digits, sizeof digits, "%s%02x", starts_group ? "-" : "", (unsigned char)bytes[i]);
        text += digits;
    }
    return text;
}

/* Line l of the interleaved lines gets a wave of frequency l, so its transform is one peak. */
static firn_status transform_waves(Gpu &gpu, firn_error *err)
{
    constexpr int LENGTH = 256;
    int lines = line_batch(LENGTH);
    std::vector<float2> spectra((size_t)lines * LENGTH);
    FIRN_TRY(reserve(gpu, gpu.work, spectra.size() * sizeof(float2), err));
    float2 *waves = (float2 *)gpu.work.data;
    for_each(spectra.size(), [=] __device__(size_t i) {
        waves[i] = phase_of(-(float)(i / lines * (i % lines) % LENGTH) / LENGTH);
    });
    FIRN_TRY(transform_lines(gpu, LENGTH, CUFFT_FORWARD, waves, err));
    CUDA_TRY(to_host(spectra.data(), waves, spectra.size()));
    for (size_t i = 0; i < spectra.size(); i++) {
        float expected = i / lines == i % lines % LENGTH ? LENGTH : 0;
        if (!(hypotf(spectra[i].x - expected, spectra[i].y) < 0.01f))
            return firn_fail(err, FIRN_DEVICE_ERROR,
                             "device %d computes wrongly: value %zu of a test is %g, not %g",
                             gpu.options.ordinal, i, (double)spectra[i].x, (double)expected);
    }
    return FIRN_OK;
}

} // namespace firn

bool firn_gpu_built(void)
{
    return true;
}

firn_status firn_gpu_count(int *count, firn_error *err)
{
    *count = 0;
    cudaError_t code = cudaGetDeviceCount(count);
    if (code == cudaSuccess && *count > 0)
        return FIRN_OK;
    *count = 0;
    return firn_fail(err, FIRN_DEVICE_ERROR,
                     "--gpu: no usable GPU (%s); check the driver and CUDA_VISIBLE_DEVICES, or "
                     "leave --gpu out to run on the CPU",
                     cudaGetErrorString(code == cudaSuccess ? cudaErrorNoDevice : code));
}

firn_status firn_gpu_describe(int ordinal, firn_gpu_facts *facts, firn_error *err)
{
    *facts = {};
    int count;
    FIRN_TRY(firn_gpu_count(&count, err));
    if (ordinal < 0 || ordinal >= count)
        return firn::unknown_device(ordinal, count, err);
    cudaDeviceProp properties;
    CUDA_TRY(cudaGetDeviceProperties(&properties, ordinal));
    snprintf(facts->name, sizeof facts->name, "%.100s", properties.name);
    snprintf(facts->uuid, sizeof facts->uuid, "%s",
             firn::format_uuid(properties.uuid.bytes).c_str());
    facts->bus_address =
        (int64_t)properties.pciDomainID << 16 | properties.pciBusID << 8 | properties.pciDeviceID;
    facts->total_bytes = properties.totalGlobalMem;
    facts->capability = 10 * properties.major + properties.minor;
    return FIRN_OK;
}

void firn_gpu_versions(int *driver, int *runtime)
{
    if (cudaDriverGetVersion(driver) != cudaSuccess)
        *driver = 0;
    *runtime = CUDART_VERSION;
}

const char *firn_gpu_architectures(void)
{
    return FIRN_GPU_ARCHITECTURES;
}

firn_status firn_gpu_test(int ordinal, firn_error *err)
{
    firn_gpu_options options = {};
    options.ordinal = ordinal;
    firn_device *device;
    FIRN_TRY(firn_gpu_open(&options, &device, err));
    firn::Gpu &gpu = *static_cast<firn::Gpu *>(device);
    gpu.budget = (size_t)1 << 30;
    firn_status status = firn::transform_waves(gpu, err);
    device->backend->close(device);
    return status;
}
