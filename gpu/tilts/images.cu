/* A tilt stack's way from its raw images to operands, and from its posterior into the sums. */
#include <cuda_fp16.h>

#include "base/clock.h"
#include "gpu/images.cuh"
#include "gpu/plans.cuh"
#include "gpu/tilts/search.cuh"
#include "optics/dose_math.h"

namespace firn
{

/* A whole warp calls it. */
__device__ static void spread_pixel(bool adds, float4 *origin, const Cell &cell, Strides strides,
                                    float2 data, float weight)
{
    if (!joins_in_adding(adds))
        return;
#pragma unroll
    for (int corner = 0; corner < 8; corner++) {
        float share = cell.corner_weight(corner);
        add_atomically(adds ? origin + cell.corner_offset(corner, strides) : nullptr,
                       share * data.x, share * cell.sign * data.y, share * weight);
    }
}

/* The whole block calls both. The first starts a spectrum in shared memory, and the second adds it
 * to a particle's. */
__device__ static void clear_spectrum(float *spectrum, int box)
{
    for (int j = threadIdx.x; j <= box / 2; j += TILT_THREADS)
        spectrum[j] = 0;
    __syncthreads();
}

__device__ static void add_spectrum(const float *spectrum, int box, int kind, float *totals)
{
    __syncthreads();
    for (int j = threadIdx.x; j <= box / 2; j += TILT_THREADS)
        if (spectrum[j] != 0)
            atomicAdd(&totals[firn_tilt_spectrum_index(box, kind) + j], spectrum[j]);
}

/* ---- Preparing ---- */

/* As in gpu/images/transform.cu: images [0, batch) become the masked ones, and hold the noise fill
 * on entry. The centre goes to index 0. */
static __global__ void __launch_bounds__(TILT_THREADS)
    mask_tilts(TiltPlan plan, const char *raw, bool half_floats, int batch, float *real_images)
{
    int box = plan.imaging.plane.box_px, count = box * box;
    size_t first = (size_t)blockIdx.x * count;
    float *masked = real_images + first, *unmasked = masked + (size_t)batch * count;
    auto mask_at = [&](int i) {
        return firn_image_mask(plan.mask_radius_px, 0, plan.mask_edge_px, firn_shift{1, 0},
                               firn_centred_position(i % box, box),
                               firn_centred_position(i / box, box));
    };
    float sum = 0, area = 0;
    for (int i = threadIdx.x; i < count; i += TILT_THREADS) {
        size_t from = first + (firn_centred_position(i / box, box) + box / 2) * box +
                      firn_centred_position(i % box, box) + box / 2;
        float value =
            half_floats ? __half2float(((const __half *)raw)[from]) : ((const float *)raw)[from];
        float outside = mask_at(i).background;
        unmasked[i] = value;
        sum += outside * value;
        area += outside;
    }
    sum = block_reduce(sum);
    area = block_reduce(area);
    float mean = area > 0 ? sum / area : 0;
    for (int i = threadIdx.x; i < count; i += TILT_THREADS) {
        float fill = plan.zero_mask ? mean : masked[i];
        masked[i] = fill + mask_at(i).inside * (unmasked[i] - fill);
    }
}

static void draw_noise_fill(const TiltSearch &search, const TiltLane &lane, int first, int count)
{
    int box = search.plan.imaging.plane.box_px, width = box / 2 + 1;
    const firn_group_optics *groups = search.plan.imaging.groups;
    const firn_tilt_particle *particles = lane.particles;
    const firn_tilt_image *images = lane.images + first;
    float2 *spectra = search.spectra;
    uint32_t seed = search.setup.search->seed;
    for_each((size_t)count * box * width, [=] __device__(size_t i) {
        const firn_tilt_image &image = images[i / width / box];
        firn_complex value = firn_noise_fill(
            seed, image.number, groups[particles[image.particle].group].noise_weight,
            (int)(i % width), firn_frequency((int)(i / width % box), box), box);
        spectra[i] = make_float2(value.re, value.im);
    });
}

__device__ static float2 coefficient(const float2 *spectrum, const firn_complex *correction,
                                     int box, int source)
{
    float2 value = scaled(spectrum[source], 1.0f / (float)(box * box));
    return correction ? multiply(value, make_float2(correction[source].re, correction[source].im))
                      : value;
}

/* Adds the power beyond the plane, and gives what a score multiplies the image by. */
__device__ static float scan_spectrum(const firn_plane &plane, const float2 *masked,
                                      const firn_complex *correction, float *power)
{
    int box = plane.box_px, width = box / 2 + 1, half = plane.alignment_size / 2;
    float rectangle = 0;
    for (int source = threadIdx.x; source < box * width; source += TILT_THREADS) {
        int kx = source % width, ky = firn_frequency(source / width, box),
            shell = firn_half_disc_shell(kx, ky, box);
        if (shell > plane.radius)
            atomicAdd(&power[shell], squared_modulus(coefficient(masked, nullptr, box, source)));
        if (plane.correlation && kx <= half && ky > -half && ky <= half)
            rectangle += squared_modulus(coefficient(masked, correction, box, source));
    }
    rectangle = block_reduce(rectangle);
    return !plane.correlation ? 1 : rectangle > 0 ? 1 / sqrtf(rectangle) : 0;
}

static __global__ void __launch_bounds__(TILT_THREADS)
    pack_tilts(TiltPlan plan, TiltLane lane, int first, int batch, const float2 *spectra)
{
    __shared__ float power[MAX_SHELLS], transfers[MAX_SHELLS];
    const Imaging &imaging = plan.imaging;
    const firn_plane &plane = imaging.plane;
    int box = plane.box_px, index = first + blockIdx.x;
    const firn_tilt_image image = lane.images[index];
    const firn_tilt_particle particle = lane.particles[image.particle];
    const firn_group_optics optics = imaging.groups[particle.group];
    const float2 *masked = spectra + (size_t)blockIdx.x * box * (box / 2 + 1);
    const float2 *unmasked = masked + (size_t)batch * box * (box / 2 + 1);
    clear_spectrum(power, box);
    clear_spectrum(transfers, box);
    float gain = scan_spectrum(plane, masked, optics.correction, power), constant = 0;
    for (int i = threadIdx.x; i < imaging.pitch; i += TILT_THREADS) {
        int source = plane.source[i], shell = plane.shell[i];
        float2 phase = shift_phase(plane, i, image.origin);
        float2 x = multiply(coefficient(masked, optics.correction, box, source), phase);
        float2 y = multiply(coefficient(unmasked, optics.correction, box, source), phase);
        float sx = plane.sx[i], sy = plane.sy[i], noise_weight = optics.noise_weight[shell];
        float h =
            firn_ctf_value(&image.ctf, imaging.ctf_mode, sx, sy,
                           optics.even_aberration_rad ? optics.even_aberration_rad[source] : 0) *
            firn_dose_weight(image.dose, image.bfactor_per_dose, sx * sx + sy * sy);
        firn_transfer transfer =
            firn_pixel_transfer(h, particle.scale, optics.premultiplied, imaging.reference_has_ctf);
        float predict = i < plane.predicted_count ? transfer.predict : 0,
              inserted = plane.insert[i] * noise_weight;
        size_t at = (size_t)index * imaging.pitch + i;
        lane.model[at] = make_float4(predict * x.x, predict * x.y, predict * predict,
                                     imaging.pixels[i].w * (plane.correlation ? 1 : noise_weight));
        y = scaled(y, inserted * transfer.data);
        lane.inserted[at] = make_float4(y.x, y.y, inserted * transfer.weight, 0);
        if (i < plane.count) {
            atomicAdd(&power[shell], squared_modulus(x));
            atomicAdd(&transfers[shell], particle.scale * h * h);
            constant += plane.match[i] * noise_weight * squared_modulus(x) / 2;
        }
    }
    float *totals = lane.totals + image.particle * firn_tilt_total_count(box);
    constant = block_reduce(constant);
    if (threadIdx.x == 0) {
        lane.gains[index] = gain;
        atomicAdd(&totals[FIRN_TILT_CONSTANT], constant);
    }
    add_spectrum(power, box, FIRN_TILT_POWER, totals);
    add_spectrum(transfers, box, FIRN_TILT_TRANSFER, totals);
}

static __global__ void __launch_bounds__(TILT_THREADS) merge_tilts(TiltPlan plan, TiltLane lane)
{
    const firn_tilt_image &image = lane.images[blockIdx.x];
    const float *x = image.projection.m[0], *y = image.projection.m[1];
    firn_slice_axes axes = {{x[0], x[1], x[2]}, {y[0], y[1], y[2]}};
    Strides strides = strides_of(plan.merged_grid);
    float4 *origin = (float4 *)lane.merged + (size_t)image.particle * plan.merged_voxels +
                     firn_volume_index(plan.merged_grid, 0, 0, 0);
    int count = plan.imaging.plane.coarse_count;
    for (int i = threadIdx.x; i < round_up(count, WARP); i += TILT_THREADS) {
        float qx = plan.imaging.pixels[i].x / plan.padding,
              qy = plan.imaging.pixels[i].y / plan.padding;
        float4 operand =
            operand_at(plan, lane, blockIdx.x, lane.particles[image.particle].scale, i);
        spread_pixel(i < count &&
                         qx * qx + qy * qy <= (float)(plan.screen_radius * plan.screen_radius),
                     origin, cell_at(axes, qx, qy, strides), strides,
                     make_float2(operand.x, operand.y), operand.z);
    }
}

firn_status prepare_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_particle *particles,
                          int count, const firn_tilt_image *images, const char *raw,
                          firn_error *err)
{
    Gpu &gpu = *search.gpu;
    const TiltPlan &plan = search.plan;
    double clock = firn_clock_seconds();
    int box = plan.imaging.plane.box_px,
        total = particles[count - 1].first_image + particles[count - 1].image_count;
    size_t image_bytes = raw_image_bytes(gpu, box), pixels = (size_t)box * box;
    lane.count = count;
    CUDA_TRY(to_device(search.raw, raw, total * image_bytes));
    gpu.work_done[FIRN_STAGE_IMAGE_WAIT].bytes += (double)total * image_bytes;
    FIRN_TRY(end_stage(gpu, FIRN_STAGE_IMAGE_WAIT, &clock, err));
    CUDA_TRY(to_device(lane.particles, particles, count));
    CUDA_TRY(to_device(lane.images, images, total));
    CUDA_TRY(clear(lane.totals, (size_t)count * firn_tilt_total_count(box)));
    CUDA_TRY(clear(lane.merged, (size_t)count * plan.merged_voxels));
    for (int first = 0, batch; first < total; first += batch) {
        batch = image_batch(box, total - first);
        int used = std::min(batch, total - first);
        /* cuFFT may transform real images in pairs, so those not in use must be finite. */
        if (used < batch) {
            CUDA_TRY(clear(search.real_images, 2 * batch * pixels));
            CUDA_TRY(clear(search.spectra, (size_t)batch * box * (box / 2 + 1)));
        }
        if (!plan.zero_mask) {
            draw_noise_fill(search, lane, first, used);
            FIRN_TRY(invert_images(gpu, box, batch, search.spectra, search.real_images, err));
        }
        launch(mask_tilts, used, TILT_THREADS, plan, (const char *)search.raw + first * image_bytes,
               raw_pixel_bytes(gpu) == sizeof(__half), batch, search.real_images);
        FIRN_TRY(transform_images(gpu, box, batch, search.real_images, search.spectra, err));
        launch(pack_tilts, used, TILT_THREADS, plan, lane, first, batch,
               (const float2 *)search.spectra);
    }
    if (plan.screen_radius > 0)
        launch(merge_tilts, total, TILT_THREADS, plan, lane);
    return end_stage(gpu, FIRN_STAGE_PREPARE, &clock, err);
}

/* ---- Inserting ---- */

static __global__ void __launch_bounds__(TILT_THREADS)
    insert_entries(TiltPlan plan, TiltLane lane, firn_tilt_insertion insertion)
{
    __shared__ float residuals[MAX_SHELLS];
    const Imaging &imaging = plan.imaging;
    const firn_plane &plane = imaging.plane;
    const firn_tilt_entry entry = insertion.entries[blockIdx.x];
    const firn_tilt_particle particle = lane.particles[entry.particle];
    if ((int)blockIdx.y >= particle.image_count)
        return;
    size_t image = particle.first_image + blockIdx.y;
    const firn_turn projection = lane.images[image].projection;
    const firn_slice_axes axes = firn_tilt_axes(&projection, &entry.orientation);
    const bool *scale_shells = plan.scale_shells + entry.class_index * (plane.box_px / 2 + 1);
    float scale_cross = 0, scale_power = 0;
    clear_spectrum(residuals, plane.box_px);
    for (int i = threadIdx.x; i < imaging.pitch; i += TILT_THREADS) {
        float2 phase = make_float2(0, 0), slice = make_float2(0, 0);
        float weight = 0, k2 = plane.kx[i] * plane.kx[i] + plane.ky[i] * plane.ky[i];
        for (int t = entry.first_term; t < entry.first_term + entry.term_count; t++) {
            firn_tilt_term term = insertion.terms[t];
            firn_damped_shift damped = insertion.shifts[entry.first_shift + term.shift];
            float2 own = scaled(shift_phase(plane, i, firn_tilt_shift(&projection, damped.shift)),
                                term.weight * expf(damped.damping * k2));
            phase = make_float2(phase.x + own.x, phase.y + own.y);
            weight += term.weight;
        }
        Cell cell = cell_at(axes, imaging.pixels[i].x, imaging.pixels[i].y, imaging.strides);
        if (i < plane.predicted_count) {
            float4 model = lane.model[image * imaging.pitch + i];
            slice = interpolate(imaging.references[entry.class_index], cell, imaging.strides);
            float cross =
                multiply_conjugate(multiply(make_float2(model.x, model.y), phase), slice).x;
            float power = weight * model.z * squared_modulus(slice);
            atomicAdd(&residuals[plane.shell[i]],
                      particle.scale * (particle.scale * power - 2 * cross));
            scale_cross += scale_shells[plane.shell[i]] ? cross : 0;
            scale_power += scale_shells[plane.shell[i]] ? power : 0;
        }
        float4 terms = lane.inserted[image * imaging.pitch + i];
        float2 data = multiply(make_float2(terms.x, terms.y), phase);
        if (plan.insert_residual)
            data = make_float2(data.x - weight * terms.z * slice.x,
                               data.y - weight * terms.z * slice.y);
        spread_pixel(plane.insert[i] > 0, plan.sums[entry.class_index], cell, imaging.strides, data,
                     weight * terms.z);
    }
    float *totals = lane.totals + entry.particle * firn_tilt_total_count(plane.box_px);
    scale_cross = block_reduce(scale_cross);
    scale_power = block_reduce(scale_power);
    if (threadIdx.x == 0) {
        atomicAdd(&totals[FIRN_TILT_SCALE_CROSS], scale_cross);
        atomicAdd(&totals[FIRN_TILT_SCALE_POWER], scale_power);
    }
    add_spectrum(residuals, plane.box_px, FIRN_TILT_RESIDUAL, totals);
}

firn_status insert_tilts(TiltSearch &search, TiltLane &lane, const firn_tilt_insertion *insertion,
                         float *totals, firn_error *err)
{
    Gpu &gpu = *search.gpu;
    const firn_plane &plane = search.plan.imaging.plane;
    double clock = firn_clock_seconds();
    Tables tables(gpu, gpu.batch_tables, err);
    firn_tilt_insertion own = *insertion;
    own.entries = tables.upload(own.entries, own.entry_count);
    own.terms = tables.upload(own.terms, own.term_count);
    own.shifts = tables.upload(own.shifts, own.shift_count);
    FIRN_TRY(tables.status);
    launch(insert_entries, dim3(own.entry_count, search.setup.most_images), TILT_THREADS,
           search.plan, lane, own);
    CUDA_TRY(to_host(totals, (const float *)lane.totals,
                     (size_t)lane.count * firn_tilt_total_count(plane.box_px)));
    gpu.work_done[FIRN_STAGE_BACKPROJECT].pixels_scattered +=
        (double)own.entry_count * search.setup.most_images * plane.count;
    return end_stage(gpu, FIRN_STAGE_BACKPROJECT, &clock, err);
}

} // namespace firn
