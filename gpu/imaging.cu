/* Puts a firn_imaging on the device, and compares predictions for the accuracy estimate. */
#include "gpu/handles.cuh"
#include "gpu/search.cuh"

namespace firn
{

static firn_plane upload_plane(firn_plane plane, int pitch, Tables &tables)
{
    for (float **array : {&plane.kx, &plane.ky, &plane.sx, &plane.sy, &plane.match, &plane.insert})
        *array = tables.upload(*array, pitch);
    for (int32_t **array : {&plane.source, &plane.shell})
        *array = tables.upload(*array, pitch);
    plane.qx = plane.qy = plane.coarse_match = nullptr; /* in Imaging::pixels */
    return plane;
}

static std::vector<float4> pack_pixels(const firn_plane &plane, int pitch)
{
    std::vector<float4> pixels(pitch);
    for (int i = 0; i < pitch; i++)
        pixels[i] = make_float4(plane.qx[i], plane.qy[i], plane.coarse_match[i],
                                i < plane.alignment_count ? plane.match[i] : 0);
    return pixels;
}

/* Interpolation reaches into the neighbouring shells, so the largest of three counts. */
static std::vector<float> pixel_amplitudes(const std::vector<double> &by_shell,
                                           const firn_plane &plane, int pitch, int padding)
{
    std::vector<float> amplitudes(pitch);
    int last = (int)by_shell.size() - 1;
    for (int i = 0; i < pitch; i++) {
        int shell = (int)lroundf(hypotf(plane.qx[i], plane.qy[i]) / (float)padding);
        double amplitude = 1e-30;
        for (int j = std::max(shell - 1, 0); j <= std::min(shell + 1, last); j++)
            amplitude = std::max(amplitude, by_shell[j]);
        amplitudes[i] = (float)amplitude;
    }
    return amplitudes;
}

static firn_status upload_groups(Gpu &gpu, const firn_imaging &imaging, Tables &tables,
                                 const firn_group_optics **out, firn_error *err)
{
    size_t box = imaging.plane->box_px, shell_count = box / 2 + 1, pixels = box * shell_count;
    std::vector<firn_group_optics> groups(imaging.groups, imaging.groups + imaging.group_count);
    std::vector<float> weights(groups.size() * shell_count);
    for (size_t g = 0; g < groups.size(); g++)
        if (groups[g].noise_weight)
            std::copy_n(groups[g].noise_weight, shell_count, &weights[g * shell_count]);
    const float *all_weights = tables.upload(weights);
    FIRN_TRY(tables.status);
    for (size_t g = 0; g < groups.size(); g++) {
        firn_group_optics &group = groups[g];
        if (!group.noise_weight)
            continue;
        const void *even, *correction;
        FIRN_TRY(constant_copy(gpu, group.even_aberration_rad, pixels * sizeof(float), &even, err));
        FIRN_TRY(
            constant_copy(gpu, group.correction, pixels * sizeof(firn_complex), &correction, err));
        group.noise_weight = all_weights + g * shell_count;
        group.even_aberration_rad = (const float *)even;
        group.correction = (const firn_complex *)correction;
    }
    *out = tables.upload(groups);
    return tables.status;
}

firn_status upload_imaging(Gpu &gpu, const firn_imaging &imaging, const bool *class_active,
                           Tables &tables, Imaging *out, firn_error *err)
{
    std::vector<const float2 *> references(imaging.class_count);
    std::vector<double> amplitude(gpu.job.box_px / 2 + 1);
    for (int c = 0; c < imaging.class_count; c++) {
        if ((class_active && !class_active[c]) || !imaging.references[c])
            continue;
        Reference &reference = unwrap(imaging.references[c]);
        if (reference.source.empty() && !reference.placed)
            continue;
        FIRN_TRY(need_reference(gpu, reference, err));
        references[c] = origin_of<float2>(reference.buffer.data, gpu.grid);
        for (size_t j = 0; j < amplitude.size(); j++)
            amplitude[j] = std::max(amplitude[j], reference.amplitude[j]);
    }
    const firn_plane &plane = *imaging.plane;
    int pitch = round_up(plane.count, FIRN_PLANE_BLOCK);
    *out = {upload_plane(plane, pitch, tables),
            pitch,
            tables.upload(pack_pixels(plane, pitch)),
            tables.upload(pixel_amplitudes(amplitude, plane, pitch, gpu.grid.padding)),
            nullptr,
            imaging.ctf_mode,
            imaging.reference_has_ctf,
            strides_of(gpu.grid),
            tables.upload(references)};
    return upload_groups(gpu, imaging, tables, &out->groups, err);
}

/* One block a probe. */
static __global__ void separate(Imaging imaging, const firn_probe *probes, double *separations)
{
    const firn_probe &probe = probes[blockIdx.x];
    const firn_plane &plane = imaging.plane;
    const float2 *reference = imaging.references[probe.class_index];
    const float *noise_weight = imaging.groups[probe.group].noise_weight;
    firn_slice_axes axes = firn_slice_axes_of(&probe.orientation),
                    other_axes = firn_slice_axes_of(&probe.other_orientation);
    Strides strides = imaging.strides;
    float sum = 0;
    for (int i = threadIdx.x; i < plane.alignment_count; i += blockDim.x) {
        float4 pixel = imaging.pixels[i];
        float2 value = interpolate(reference, cell_at(axes, pixel.x, pixel.y, strides), strides);
        float2 other =
            interpolate(reference, cell_at(other_axes, pixel.x, pixel.y, strides), strides);
        float steps = plane.kx[i] * probe.other_shift.x + plane.ky[i] * probe.other_shift.y;
        other = multiply(other, phase_of(steps / (float)plane.box_px));
        float predict = imaging.transfer(probe.ctf, probe.group, 1, i).predict;
        float2 difference = scaled(make_float2(value.x - other.x, value.y - other.y), predict);
        sum += pixel.w * noise_weight[plane.shell[i]] * squared_modulus(difference);
    }
    double total = block_reduce<double>(sum);
    if (threadIdx.x == 0)
        separations[blockIdx.x] = total / 2;
}

firn_status probe(Gpu &gpu, const firn_imaging *imaging, const firn_probe *probes, int count,
                  double *separations, firn_error *err)
{
    Tables tables(gpu, gpu.search_tables, err);
    Imaging on_device;
    FIRN_TRY(upload_imaging(gpu, *imaging, nullptr, tables, &on_device, err));
    const firn_probe *questions = tables.upload(probes, count);
    double *answers = tables.take<double>(count);
    FIRN_TRY(tables.status);
    launch(separate, count, 256, on_device, questions, answers);
    CUDA_TRY(to_host(separations, answers, count));
    return FIRN_OK;
}

} // namespace firn
