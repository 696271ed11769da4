/* From raw images to the packed pixels that both passes and back-projection read.
 *
 * Real images are stored with their centre at index 0, which puts the phase origin there. */
#include "gpu/plans.cuh"
#include "gpu/search.cuh"

namespace firn
{

/* The products of a particle are scaled so that a typical large one is about this. Half precision
 * then has room for a slice 4,000 times its shell's mean, and resolves 2e-9 of it. */
constexpr int OPERAND_EXPONENT = 4;

void cut_preparation(const Plan &plan, Carver &carver, Chunk &chunk)
{
    size_t box = plan.imaging.plane.box_px, images = 2 * (size_t)image_batch((int)box);
    chunk.real_images = carver.take<float>(images * box * box);
    chunk.spectra = carver.take<float2>(images * box * (box / 2 + 1));
}

/* A particle after its norm correction and its shift by whole pixels. */
struct ShiftedImage {
    const float *raw;
    int box, corner_x, corner_y;
    float intensity;

    __device__ ShiftedImage(const Chunk &chunk, int index, int box_px, bool separate)
        : raw((separate ? chunk.inserted_images : chunk.images)[index]), box(box_px),
          corner_x(box_px / 2 - chunk.particles[index].shift_x),
          corner_y(box_px / 2 - chunk.particles[index].shift_y),
          intensity(separate ? 1 : chunk.particles[index].intensity)
    {
    }

    __device__ float at(int x, int y) const
    {
        unsigned column = x + corner_x, row = y + corner_y;
        return column < (unsigned)box && row < (unsigned)box ? intensity * raw[row * box + column]
                                                             : 0;
    }
};

__device__ static firn_mask_value mask_at(const Plan &plan, firn_shift axis, int x, int y)
{
    return firn_image_mask(plan.mask_radius_px, plan.tube_radius_px, plan.mask_edge_px, axis, x, y);
}

/* One block a particle. Images [0, batch) become the masked ones, and hold the noise fill on entry;
 * images [batch, 2 batch) become the unmasked ones. */
static __global__ void __launch_bounds__(1024)
    shift_and_mask(Plan plan, Chunk chunk, int first, int batch)
{
    int box = plan.imaging.plane.box_px, lane = threadIdx.x % WARP;
    ShiftedImage image(chunk, first + blockIdx.x, box, false);
    ShiftedImage inserted(chunk, first + blockIdx.x, box, chunk.inserted_images != nullptr);
    firn_shift axis = chunk.particles[first + blockIdx.x].axis;
    float *masked = chunk.real_images + (size_t)blockIdx.x * box * box;
    float *unmasked = masked + (size_t)batch * box * box;

    float sum = 0, weight = 0;
    for (int row = threadIdx.x / WARP; row < box; row += blockDim.x / WARP) {
#pragma unroll 4
        for (int column = lane; column < box; column += WARP) {
            int x = firn_centred_position(column, box), y = firn_centred_position(row, box);
            float value = image.at(x, y), outside = mask_at(plan, axis, x, y).background;
            unmasked[row * box + column] = chunk.inserted_images ? inserted.at(x, y) : value;
            sum += outside * value;
            weight += outside;
        }
    }
    sum = block_reduce(sum);
    weight = block_reduce(weight);
    float background = weight > 0 ? sum / weight : 0;

    for (int row = threadIdx.x / WARP; row < box; row += blockDim.x / WARP) {
#pragma unroll 4
        for (int column = lane; column < box; column += WARP) {
            int x = firn_centred_position(column, box), y = firn_centred_position(row, box);
            float inside = mask_at(plan, axis, x, y).inside;
            float fill = plan.zero_mask ? background : masked[row * box + column];
            float value = inside > 0 ? image.at(x, y) : 0;
            masked[row * box + column] = inside * value + (1 - inside) * fill;
        }
    }
}

static void draw_noise_fill(const Plan &plan, const Chunk &chunk, int first, int count)
{
    int box = plan.imaging.plane.box_px, width = box / 2 + 1;
    const firn_group_optics *groups = plan.imaging.groups;
    const firn_batch_particle *particles = chunk.particles + first;
    float2 *spectra = chunk.spectra;
    uint32_t seed = plan.seed;
    for_each((size_t)count * box * width, [=] __device__(size_t i) {
        const firn_batch_particle &particle = particles[i / width / box];
        firn_complex value =
            firn_noise_fill(seed, particle.id, groups[particle.group].noise_weight,
                            (int)(i % width), firn_frequency((int)(i / width % box), box), box);
        spectra[i] = make_float2(value.re, value.im);
    });
}

/* A transform with its normalisation and its optics group's correction. */
struct Spectrum {
    const float2 *values;
    const firn_complex *correction;
    float factor;

    __device__ float2 uncorrected(int source) const
    {
        return scaled(values[source], factor);
    }

    __device__ float2 at(int source) const
    {
        float2 value = uncorrected(source);
        if (!correction)
            return value;
        return multiply(value, make_float2(correction[source].re, correction[source].im));
    }
};

/* Adds the power beyond the current size to its shells, and returns the thread's share of the power
 * in the rectangle of the alignment size. */
__device__ static float sum_outer_power(const firn_plane &plane, Spectrum masked, float *power)
{
    int box = plane.box_px, width = box / 2 + 1, half = plane.alignment_size / 2;
    float rectangle = 0;
    for (int row = threadIdx.x / WARP; row < box; row += blockDim.x / WARP) {
        for (int kx = threadIdx.x % WARP; kx < width; kx += WARP) {
            int ky = firn_frequency(row, box), shell = firn_half_disc_shell(kx, ky, box);
            float value = squared_modulus(masked.at(row * width + kx));
            if (shell > plane.radius)
                atomicAdd(&power[shell], squared_modulus(masked.uncorrected(row * width + kx)));
            if (kx <= half && ky > -half && ky <= half)
                rectangle += value;
        }
    }
    return rectangle;
}

/* One block a particle. Its residuals start as the power of the masked image. */
static __global__ void __launch_bounds__(1024)
    pack_pixels(Plan plan, Chunk chunk, int first, int batch)
{
    __shared__ float power[MAX_SHELLS];
    const Imaging &imaging = plan.imaging;
    const firn_plane &plane = imaging.plane;
    int index = first + blockIdx.x, box = plane.box_px, shell_count = box / 2 + 1;
    firn_batch_particle particle = chunk.particles[index];
    firn_group_optics optics = imaging.groups[particle.group];
    Spectrum masked = {chunk.spectra + (size_t)blockIdx.x * box * shell_count, optics.correction,
                       1.0f / (float)(box * box)};
    Spectrum unmasked = masked;
    unmasked.values += (size_t)batch * box * shell_count;
    for (int j = threadIdx.x; j < shell_count; j += blockDim.x)
        power[j] = 0;
    __syncthreads();

    float rectangle = sum_outer_power(plane, masked, power), weighted = 0, largest = 0;
    for (int i = threadIdx.x; i < imaging.pitch; i += blockDim.x) {
        float travel = plane.kx[i] * particle.fraction.x + plane.ky[i] * particle.fraction.y;
        float2 phase = phase_of(travel / (float)box);
        float2 x =
            i < plane.count ? multiply(masked.at(plane.source[i]), phase) : make_float2(0, 0);
        float2 y = multiply(unmasked.at(plane.source[i]), phase);
        firn_transfer transfer = imaging.transfer(particle.ctf, particle.group, particle.scale, i);
        float noise_weight = optics.noise_weight[plane.shell[i]];
        float w = plane.correlation ? 1 : noise_weight, p = particle.scale * transfer.predict;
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

    double constant = block_reduce<double>(plane.correlation ? rectangle : weighted / 2);
    int exponent;
    frexpf(fmaxf(block_reduce(largest, Largest()), 1e-30f), &exponent);
    for (int j = threadIdx.x; j < shell_count; j += blockDim.x)
        chunk.residuals[(size_t)index * shell_count + j] = power[j];
    if (threadIdx.x == 0) {
        chunk.progress[index].constant = constant;
        chunk.progress[index].operand_scale = ldexpf(1, OPERAND_EXPONENT - exponent);
    }
}

firn_status prepare_images(Gpu &gpu, const Chunk &chunk, firn_error *err)
{
    const Plan &plan = gpu.search->plan;
    int box = plan.imaging.plane.box_px, batch = image_batch(box);
    int threads = box > 96 ? 1024 : 256;
    for (int first = 0; first < chunk.count; first += batch) {
        int count = std::min(batch, chunk.count - first);
        /* cuFFT may transform real images in pairs, so those not in use must be finite. */
        if (first == 0 && count < batch)
            CUDA_TRY(clear(chunk.real_images, (size_t)2 * batch * box * box));
        if (!plan.zero_mask) {
            if (first == 0 && count < batch)
                CUDA_TRY(clear(chunk.spectra, (size_t)batch * box * (box / 2 + 1)));
            draw_noise_fill(plan, chunk, first, count);
            FIRN_TRY(invert_images(gpu, box, chunk.spectra, chunk.real_images, err));
        }
        launch(shift_and_mask, count, threads, plan, chunk, first, batch);
        FIRN_TRY(transform_images(gpu, box, chunk.real_images, chunk.spectra, err));
        launch(pack_pixels, count, threads, plan, chunk, first, batch);
    }
    /* An image is read twice; two copies are written, transformed in two passes and read. */
    gpu.work_done[FIRN_STAGE_PREPARE].bytes += 14.0 * chunk.count * box * box * sizeof(float);
    return FIRN_OK;
}

} // namespace firn
