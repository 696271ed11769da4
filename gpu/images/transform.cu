/* From raw images to their transforms, in cache entries or in a chunk.
 *
 * Real images are stored with their centre at index 0, which puts the phase origin there. */
#include <cuda_fp16.h>

#include "gpu/images.cuh"
#include "gpu/images/transform.cuh"
#include "gpu/plans.cuh"

namespace firn
{

/* A block takes this many rows of an image or a transform, and a warp one at a time. */
constexpr int THREADS = 256, BLOCK_ROWS = 16;

void cut_preparation(const Plan &plan, Carver &carver, Chunk &chunk)
{
    size_t box = plan.imaging.plane.box_px, images = 2 * (size_t)image_batch((int)box);
    chunk.real_images = carver.take<float>(images * box * box);
    chunk.spectra = carver.take<float2>(images * box * (box / 2 + 1));
    chunk.fresh = carver.take<FreshImage>(chunk.count);
}

/* ---- Masking ---- */

__device__ static float widened(float pixel)
{
    return pixel;
}

__device__ static float widened(__half pixel)
{
    return __half2float(pixel);
}

/* A raw image after its shift by whole pixels. */
template <class Pixel> struct ShiftedImage {
    const Pixel *raw;
    int box, corner_x, corner_y;

    __device__ ShiftedImage(const void *pixels, const firn_batch_particle &particle, int box_px)
        : raw((const Pixel *)pixels), box(box_px), corner_x(box_px / 2 - particle.shift_x),
          corner_y(box_px / 2 - particle.shift_y)
    {
    }

    __device__ float at(int x, int y) const
    {
        unsigned column = x + corner_x, row = y + corner_y;
        return column < (unsigned)box && row < (unsigned)box ? widened(raw[row * box + column]) : 0;
    }
};

__device__ static firn_mask_value mask_at(const Plan &plan, firn_shift axis, int x, int y)
{
    return firn_image_mask(plan.mask_radius_px, plan.tube_radius_px, plan.mask_edge_px, axis, x, y);
}

/* For the constant fill. */
template <class Pixel>
static __global__ void __launch_bounds__(THREADS) sum_background(Plan plan, Chunk chunk)
{
    int box = plan.imaging.plane.box_px, low = -(box / 2);
    FreshImage &fresh = chunk.fresh[blockIdx.x];
    const firn_batch_particle &particle = chunk.particles[fresh.particle];
    ShiftedImage<Pixel> image(chunk.images[fresh.particle].raw, particle, box);
    firn_shift axis = particle.axis;
    float sum = 0, weight = 0;
    for (int row = blockIdx.y * (THREADS / WARP) + threadIdx.x / WARP; row < box;
         row += gridDim.y * (THREADS / WARP)) {
#pragma unroll 4
        for (int column = threadIdx.x % WARP; column < box; column += WARP) {
            float value = image.at(low + column, low + row);
            float outside = mask_at(plan, axis, low + column, low + row).background;
            sum += outside * value;
            weight += outside;
        }
    }
    sum = block_reduce(sum);
    weight = block_reduce(weight);
    if (threadIdx.x == 0) {
        atomicAdd(&fresh.background_sum, sum);
        atomicAdd(&fresh.background_weight, weight);
    }
}

/* Images [0, batch) become the masked ones, and hold the noise fill on entry; images
 * [batch, 2 batch) become the unmasked ones. */
template <class Pixel>
static __global__ void __launch_bounds__(THREADS)
    shift_and_mask(Plan plan, Chunk chunk, int first, int batch)
{
    int box = plan.imaging.plane.box_px;
    FreshImage fresh = chunk.fresh[first + blockIdx.y];
    const firn_batch_particle &particle = chunk.particles[fresh.particle];
    ParticleImage source = chunk.images[fresh.particle];
    ShiftedImage<Pixel> image(source.raw, particle, box), inserted(source.inserted, particle, box);
    firn_shift axis = particle.axis;
    float intensity = source.entry ? 1 : particle.intensity;
    float background = fresh.background_weight > 0
                           ? intensity * fresh.background_sum / fresh.background_weight
                           : 0;
    float *__restrict__ masked = chunk.real_images + (size_t)blockIdx.y * box * box;
    float *__restrict__ unmasked = masked + (size_t)batch * box * box;

    int end = min(box, (int)(blockIdx.x + 1) * BLOCK_ROWS);
    for (int row = blockIdx.x * BLOCK_ROWS + threadIdx.x / WARP; row < end; row += THREADS / WARP) {
#pragma unroll 4
        for (int column = threadIdx.x % WARP; column < box; column += WARP) {
            int x = firn_centred_position(column, box), y = firn_centred_position(row, box);
            float value = intensity * image.at(x, y), inside = mask_at(plan, axis, x, y).inside;
            float fill = plan.zero_mask ? background : masked[row * box + column];
            masked[row * box + column] = inside * value + (1 - inside) * fill;
            unmasked[row * box + column] = source.inserted ? inserted.at(x, y) : value;
        }
    }
}

static void draw_noise_fill(const Plan &plan, const Chunk &chunk, int first, int count)
{
    int box = plan.imaging.plane.box_px, width = box / 2 + 1;
    const firn_group_optics *groups = plan.imaging.groups;
    const firn_batch_particle *particles = chunk.particles;
    const FreshImage *fresh = chunk.fresh + first;
    float2 *spectra = chunk.spectra;
    uint32_t seed = plan.seed;
    for_each((size_t)count * box * width, [=] __device__(size_t i) {
        const firn_batch_particle &particle = particles[fresh[i / width / box].particle];
        firn_complex value =
            firn_noise_fill(seed, particle.id, groups[particle.group].noise_weight,
                            (int)(i % width), firn_frequency((int)(i / width % box), box), box);
        spectra[i] = make_float2(value.re, value.im);
    });
}

/* ---- Keeping what is needed of the transforms ---- */

/* Both transforms of image `index` of the batch, normalised. */
struct Spectra {
    const float2 *masked, *unmasked;
    float factor;

    __device__ Spectra(const Chunk &chunk, int box, int index, int batch)
        : masked(chunk.spectra + (size_t)index * box * (box / 2 + 1)),
          unmasked(masked + (size_t)batch * box * (box / 2 + 1)), factor(1.0f / (float)(box * box))
    {
    }

    __device__ PixelPair at(int source) const
    {
        return {scaled(masked[source], factor), scaled(unmasked[source], factor)};
    }
};

/* A whole warp calls it. Lanes of one shell are neighbours, and the first of them adds for all. */
__device__ static void add_to_shells(float *power, int shell, float value)
{
    int lane = threadIdx.x % WARP;
    unsigned firsts = __ballot_sync(ALL_LANES, __shfl_up_sync(ALL_LANES, shell, 1) != shell);
    unsigned later = firsts >> lane >> 1;
    int length = later ? __ffs(later) : WARP - lane; /* of the run, from this lane on */
    for (int distance = 1; distance < WARP; distance *= 2) {
        float other = __shfl_sync(ALL_LANES, value, (lane + distance) % WARP);
        value += distance < length ? other : 0;
    }
    if (shell >= 0 && (lane == 0 || (firsts >> lane & 1)))
        atomicAdd(&power[shell], value);
}

/* Fills the particle's entry, if it has one. Adds the masked image's power to the residuals, by
 * shell, and for a correlation that in the rectangle of the alignment size to the constant. */
static __global__ void __launch_bounds__(THREADS)
    scan_spectra(Plan plan, Chunk chunk, int first, int batch)
{
    __shared__ float power[MAX_SHELLS];
    const firn_plane &plane = plan.imaging.plane;
    int box = plane.box_px, width = box / 2 + 1, half = plane.alignment_size / 2;
    int particle = chunk.fresh[first + blockIdx.y].particle;
    CachedPixel *entry = chunk.images[particle].entry;
    const firn_complex *correction =
        plan.imaging.groups[chunk.particles[particle].group].correction;
    Spectra spectra(chunk, box, blockIdx.y, batch);
    for (int j = threadIdx.x; j < width; j += THREADS)
        power[j] = 0;
    __syncthreads();

    float rectangle = 0;
    int end = min(box, (int)(blockIdx.x + 1) * BLOCK_ROWS);
    for (int row = blockIdx.x * BLOCK_ROWS + threadIdx.x / WARP; row < end; row += THREADS / WARP) {
        for (int kx = threadIdx.x % WARP; kx < round_up(width, WARP); kx += WARP) {
            int ky = firn_frequency(row, box), source = row * width + min(kx, width - 1);
            float2 masked = scaled(spectra.masked[source], spectra.factor);
            int place = entry && kx < width ? plan.entries.place_of_source[source] : -1;
            if (place >= 0)
                entry[place] = CachedPixel::of(spectra.at(source));
            if (plane.correlation && kx <= half && ky > -half && ky <= half)
                rectangle += squared_modulus(corrected(masked, correction, source));
            add_to_shells(power, firn_half_disc_shell(kx, ky, box), squared_modulus(masked));
        }
    }
    __syncthreads();
    for (int j = threadIdx.x; j < width; j += THREADS)
        if (power[j] > 0)
            atomicAdd(&chunk.residuals[(size_t)particle * width + j], power[j]);
    if (plane.correlation) {
        double sum = block_reduce<double>(rectangle);
        if (threadIdx.x == 0)
            atomicAdd(&chunk.progress[particle].constant, sum);
    }
}

/* For the particles that have no entry. */
static __global__ void __launch_bounds__(THREADS)
    gather_pixels(Plan plan, Chunk chunk, int first, int batch)
{
    const Imaging &imaging = plan.imaging;
    int particle = chunk.fresh[first + blockIdx.y].particle, i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= imaging.pitch || chunk.images[particle].entry)
        return;
    PixelPair pair =
        Spectra(chunk, imaging.plane.box_px, blockIdx.y, batch).at(imaging.plane.source[i]);
    chunk.inserted[(size_t)particle * imaging.pitch + i] =
        make_float4(pair.masked.x, pair.masked.y, pair.unmasked.x, pair.unmasked.y);
}

/* ---- A chunk ---- */

template <class Pixel>
static firn_status transform_listed(Gpu &gpu, const Chunk &chunk,
                                    const std::vector<FreshImage> &fresh, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    int box = plan.imaging.plane.box_px, total = (int)fresh.size();
    auto has_entry = [&](FreshImage image) { return chunk.host_images[image.particle].entry; };
    if (plan.zero_mask)
        launch(sum_background<Pixel>, dim3(total, divide_up(box, 64)), THREADS, plan, chunk);
    for (int first = 0, batch; first < total; first += batch) {
        batch = image_batch(box, total - first);
        int count = std::min(batch, total - first);
        /* cuFFT may transform real images in pairs, so those not in use must be finite. */
        if (count < batch) {
            CUDA_TRY(clear(chunk.real_images, (size_t)2 * batch * box * box));
            if (!plan.zero_mask)
                CUDA_TRY(clear(chunk.spectra, (size_t)batch * box * (box / 2 + 1)));
        }
        dim3 by_rows(divide_up(box, BLOCK_ROWS), count);
        if (!plan.zero_mask) {
            draw_noise_fill(plan, chunk, first, count);
            FIRN_TRY(invert_images(gpu, box, batch, chunk.spectra, chunk.real_images, err));
        }
        launch(shift_and_mask<Pixel>, by_rows, THREADS, plan, chunk, first, batch);
        FIRN_TRY(transform_images(gpu, box, batch, chunk.real_images, chunk.spectra, err));
        launch(scan_spectra, by_rows, THREADS, plan, chunk, first, batch);
        if (!std::all_of(&fresh[first], &fresh[first] + count, has_entry))
            launch(gather_pixels, dim3(divide_up(plan.imaging.pitch, THREADS), count), THREADS,
                   plan, chunk, first, batch);
    }
    /* An image is read twice; two copies are written, transformed in two passes and read. */
    gpu.work_done[FIRN_STAGE_PREPARE].bytes +=
        (double)total * box * box * (2 * sizeof(Pixel) + 12 * sizeof(float));
    return FIRN_OK;
}

firn_status transform_fresh_images(Gpu &gpu, const Chunk &chunk, firn_error *err)
{
    std::vector<FreshImage> fresh;
    for (int i = 0; i < chunk.count; i++)
        if (chunk.host_images[i].fresh)
            fresh.push_back({i, 0, 0});
    if (fresh.empty())
        return FIRN_OK;
    size_t shell_count = gpu.search->plan.imaging.plane.box_px / 2 + 1;
    CUDA_TRY(to_device(chunk.fresh, fresh.data(), fresh.size()));
    CUDA_TRY(clear(chunk.residuals, chunk.count * shell_count));
    CUDA_TRY(clear(chunk.progress, chunk.count));
    return raw_pixel_bytes(gpu) == sizeof(float) ? transform_listed<float>(gpu, chunk, fresh, err)
                                                 : transform_listed<__half>(gpu, chunk, fresh, err);
}

} // namespace firn
