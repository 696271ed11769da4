/* From a batch's particles to the packed pixels that both passes and back-projection read. */
#include "gpu/images.cuh"
#include "gpu/images/transform.cuh"
#include "gpu/plans.cuh"

namespace firn
{

/* The products of a particle are scaled so that a typical large one is about this. Half precision
 * then has room for a slice 4,000 times its shell's mean, and resolves 2e-9 of it. */
constexpr int OPERAND_EXPONENT = 4;

/* ---- Finding the images ---- */

firn_status acquire_images(Gpu &gpu, const firn_batch &batch, std::vector<ParticleImage> &images,
                           firn_error *err)
{
    const firn_search &search = *gpu.search->request;
    std::vector<int64_t> ids, upcoming;
    FIRN_TRY(plan_images_early(gpu, search.imaging.plane->box_px, !search.zero_mask, err));
    images.resize(batch.count);
    find_entries(gpu, batch.particles, batch.count, images.data());
    for (int i = 0; i < batch.count; i++)
        if (images[i].fresh)
            ids.push_back(batch.particles[i].id);
    for (int i = 0; i < batch.count && search.separate_insertion; i++)
        ids.push_back(batch.particles[i].inserted_id);
    std::copy_if(batch.upcoming, batch.upcoming + batch.upcoming_count,
                 std::back_inserter(upcoming), [&](int64_t id) { return lacks_entry(gpu, id); });

    std::vector<const void *> raw;
    FIRN_TRY(acquire_raw_images(gpu, ids, upcoming, search.imaging.plane->box_px, raw, err));
    auto next = raw.begin();
    for (ParticleImage &image : images)
        if (image.fresh)
            image.raw = *next++;
    for (int i = 0; i < batch.count && search.separate_insertion; i++)
        images[i].inserted = *next++;
    return FIRN_OK;
}

void done_with_images(Gpu &gpu)
{
    done_with_raw_images(gpu);
    done_with_entries(gpu);
}

/* ---- Packing ---- */

__device__ static PixelPair pixel_pair(const Plan &plan, const Chunk &chunk,
                                       const CachedPixel *entry, int particle, int pixel)
{
    if (entry)
        return entry[plan.entries.place_of_pixel[pixel]].values();
    float4 pair = chunk.inserted[(size_t)particle * plan.imaging.pitch + pixel];
    return {make_float2(pair.x, pair.y), make_float2(pair.z, pair.w)};
}

/* The sum of the slices that are subtracted, at their places in the prepared image. */
__device__ static float2 sum_slices(const Plan &plan, const firn_batch_particle &particle,
                                    int pixel)
{
    const Imaging &imaging = plan.imaging;
    const firn_plane &plane = imaging.plane;
    const Subtraction &subtraction = plan.subtraction;
    float4 position = imaging.pixels[pixel];
    float2 sum = make_float2(0, 0);
    for (int k = 0; k < subtraction.count; k++) {
        const firn_slice_place &place = subtraction.places[particle.id * subtraction.count + k];
        firn_shift offset = firn_slice_offset(&particle, &place);
        float steps = plane.kx[pixel] * offset.x + plane.ky[pixel] * offset.y;
        Cell cell = cell_at(place.axes, position.x, position.y, imaging.strides);
        float2 moved = multiply(interpolate(subtraction.references[k], cell, imaging.strides),
                                phase_of(steps / (float)plane.box_px));
        sum = make_float2(sum.x + moved.x, sum.y + moved.y);
    }
    return sum;
}

/* One block a particle. Its residuals start as the power of the masked image. */
template <bool SUBTRACTS>
static __global__ void __launch_bounds__(512, 2) pack_pixels(Plan plan, Chunk chunk)
{
    __shared__ float power[MAX_SHELLS];
    const Imaging &imaging = plan.imaging;
    const firn_plane &plane = imaging.plane;
    int index = blockIdx.x, box = plane.box_px, shell_count = box / 2 + 1;
    firn_batch_particle particle = chunk.particles[index];
    ParticleImage image = chunk.images[index];
    firn_group_optics optics = imaging.groups[particle.group];
    float intensity = image.entry ? particle.intensity : 1;
    float *residuals = chunk.residuals + (size_t)index * shell_count;
    for (int j = threadIdx.x; j < shell_count; j += blockDim.x) {
        float own = image.fresh ? residuals[j] : plan.entries.power(image.entry)[j];
        if (image.fresh && image.entry)
            plan.entries.power(image.entry)[j] = own;
        power[j] = j > plane.radius ? intensity * intensity * own : 0;
    }
    __syncthreads();

    firn_shift shift = {particle.fraction.x + image.moved.x, particle.fraction.y + image.moved.y};
    float weighted = 0, largest = 0;
    for (int i = threadIdx.x; i < imaging.pitch; i += blockDim.x) {
        PixelPair pair = pixel_pair(plan, chunk, image.entry, index, i);
        float2 phase = phase_of((plane.kx[i] * shift.x + plane.ky[i] * shift.y) / (float)box);
        float2 factor = corrected(scaled(phase, intensity), optics.correction, plane.source[i]);
        float2 x = i < plane.count ? multiply(pair.masked, factor) : make_float2(0, 0);
        float2 y = multiply(pair.unmasked, factor);
        firn_transfer transfer = imaging.transfer(particle.ctf, particle.group, particle.scale, i);
        float noise_weight = optics.noise_weight[plane.shell[i]];
        float w = plane.correlation ? 1 : noise_weight, p = particle.scale * transfer.predict;
        if (SUBTRACTS && i < plane.predicted_count) {
            float2 other = scaled(sum_slices(plan, particle, i), p);
            x = make_float2(x.x - other.x, x.y - other.y);
            y = plan.subtraction.from_inserted ? make_float2(y.x - other.x, y.y - other.y) : y;
        }
        float2 compared = scaled(x, w * p);
        float2 data = scaled(y, plane.insert[i] * noise_weight * transfer.data);
        size_t at = (size_t)index * imaging.pitch + i;
        chunk.masked[at] = x;
        chunk.compared[at] = make_float4(compared.x, compared.y, w * p * p / 2, transfer.predict);
        chunk.inserted[at] =
            make_float4(data.x, data.y, plane.insert[i] * noise_weight * transfer.weight, 0);
        atomicAdd(&power[plane.shell[i]], squared_modulus(x));
        weighted += plane.match[i] * w * squared_modulus(x);
        if (imaging.pixels[i].w > 0)
            largest =
                fmaxf(largest, (fabsf(compared.x) + fabsf(compared.y)) * imaging.amplitude[i]);
    }

    double constant = block_reduce<double>(weighted / 2);
    int exponent;
    frexpf(fmaxf(block_reduce(largest, Largest()), 1e-30f), &exponent);
    for (int j = threadIdx.x; j < shell_count; j += blockDim.x)
        residuals[j] = power[j];
    if (threadIdx.x == 0) {
        Progress &progress = chunk.progress[index];
        progress.constant =
            plane.correlation ? intensity * intensity * progress.constant : constant;
        progress.operand_scale = ldexpf(1, OPERAND_EXPONENT - exponent);
    }
}

firn_status prepare_images(Gpu &gpu, const Chunk &chunk, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    FIRN_TRY(transform_fresh_images(gpu, chunk, err));
    launch(plan.subtraction.count > 0 ? pack_pixels<true> : pack_pixels<false>, chunk.count,
           plan.imaging.pitch > 4096 ? 512 : 256, plan, chunk);
    gpu.work_done[FIRN_STAGE_PREPARE].bytes +=
        (double)chunk.count * plan.imaging.pitch *
        (sizeof(CachedPixel) + sizeof(float2) + 2 * sizeof(float4));
    return FIRN_OK;
}

} // namespace firn
