/* The products and the insertion of backend/posed.h. A block takes one particle, and a thread one
 * pixel of each round. */
#include "backend/posed_terms.h"
#include "gpu/posed.cuh"
#include "gpu/volume.cuh"
#include "optics/dose_math.h"

namespace firn
{

constexpr int THREADS = 128;

/* ---- Terms ---- */

struct PosedPixel {
    float ctf, noise_weight;
    int shell;
    float image_factor;
};

/* A call's terms, with their arrays on the device. Volumes are addressed from their origin. */
struct Terms {
    const firn_posed_pixels *groups;
    firn_ctf_mode ctf_mode;
    int shell_count, last_shell, count;
    const float *noise_weight;
    const float2 *mean;
    firn_volume_grid mean_grid;
    const float2 *maps;
    size_t map_voxels;
    int map_count;
    firn_volume_grid map_grid;

    __device__ PosedPixel pixel(const firn_posed_particle &particle, int i) const
    {
        const firn_posed_pixels &list = groups[particle.group];
        float ctf =
            firn_ctf_value(&particle.ctf, ctf_mode, list.sx[i], list.sy[i], list.even_rad[i]);
        int shell = list.shell[i];
        firn_posed_factors factors = {1, list.premultiplied ? ctf * ctf : ctf};
        if (particle.is_tilt)
            factors = firn_tilt_factors(
                list.premultiplied, ctf, particle.ctf.scale,
                firn_dose_weight(particle.dose, 0,
                                 list.sx[i] * list.sx[i] + list.sy[i] * list.sy[i]));
        return {factors.ctf, noise_weight[particle.group * shell_count + shell], shell,
                factors.image};
    }

    __device__ Cell cell(const firn_posed_particle &particle, int i, firn_volume_grid grid) const
    {
        const firn_posed_pixels &list = groups[particle.group];
        float padding = (float)grid.padding;
        return cell_at(particle.axes, padding * list.qx[i], padding * list.qy[i], strides_of(grid));
    }

    /* Calls take(term, value) for each term at a pixel. */
    template <class Take>
    __device__ void visit(const firn_posed_particle &particle, const float2 *transform, int i,
                          const PosedPixel &pixel, Take take) const
    {
        float ctf = pixel.ctf;
        const firn_posed_pixels &list = groups[particle.group];
        float fx = list.kx[i] / (float)list.box_px, fy = list.ky[i] / (float)list.box_px;
        float2 phase = phase_of(-(fx * particle.centre.x + fy * particle.centre.y));
        take(FIRN_TERM_IMAGE,
             multiply(transform[i], scaled(phase, particle.intensity * pixel.image_factor)));
        if (mean) {
            firn_peak_frame frame = firn_posed_frame(&particle.axes);
            firn_peak_pixel sloped;
            firn_peak_value values[FIRN_TERMS_WITH_MEAN];
            sloped.qx = (float)mean_grid.padding * list.qx[i];
            sloped.qy = (float)mean_grid.padding * list.qy[i];
            sloped.fx = (float)(2 * FIRN_PI) * fx;
            sloped.fy = (float)(2 * FIRN_PI) * fy;
            read_slopes(mean, cell(particle, i, mean_grid), strides_of(mean_grid), sloped);
            firn_terms_of_mean(&frame, &sloped, values);
#pragma unroll
            for (int t = FIRN_TERM_MEAN; t < FIRN_TERMS_WITH_MEAN; t++)
                take(t, make_float2(ctf * values[t].re, ctf * values[t].im));
        }
        Cell place = cell(particle, i, map_grid);
        for (int m = 0; m < map_count; m++)
            take(count - map_count + m,
                 scaled(interpolate(maps + m * map_voxels, place, strides_of(map_grid)), ctf));
    }
};

/* Also gives zeroed room for so many more bytes. */
static firn_status upload_terms(Gpu &gpu, Posed &posed, const firn_posed_terms &host,
                                size_t more_bytes, Terms &terms, char **more, firn_error *err)
{
    const firn_posed_setup &setup = posed.setup;
    size_t bins = (size_t)setup.group_count * setup.shell_count;
    size_t mean_voxels = host.mean ? firn_volume_voxels(host.mean_grid) : 0;
    size_t map_voxels = host.map_count > 0 ? firn_volume_voxels(host.map_grid) : 0;
    float *weights;
    float2 *mean, *maps;
    auto layout = [&](Carver &carver) {
        weights = carver.take<float>(bins);
        mean = carver.take<float2>(mean_voxels);
        maps = carver.take<float2>(host.map_count * map_voxels);
        *more = carver.take<char>(more_bytes);
    };
    Carver measure;
    layout(measure);
    FIRN_TRY(reserve_volumes(gpu, posed, measure.used, err));
    FIRN_TRY(carve(gpu, gpu.fine, 0, layout, err));
    CUDA_TRY(to_device(weights, host.noise_weight, bins));
    if (host.mean)
        CUDA_TRY(to_device(mean, (const float2 *)host.mean, mean_voxels));
    for (int m = 0; m < host.map_count; m++)
        CUDA_TRY(to_device(maps + m * map_voxels, (const float2 *)host.maps[m], map_voxels));
    if (more_bytes > 0)
        CUDA_TRY(clear(*more, more_bytes));
    terms = {posed.groups,
             setup.ctf_mode,
             setup.shell_count,
             host.last_shell,
             firn_term_count(&host),
             weights,
             host.mean ? origin_of<float2>(mean, host.mean_grid) : nullptr,
             host.mean_grid,
             host.map_count > 0 ? origin_of<float2>(maps, host.map_grid) : nullptr,
             map_voxels,
             host.map_count,
             host.map_grid};
    return FIRN_OK;
}

/* ---- Products ---- */

constexpr int PRODUCTS_OF_THREAD = divide_up(FIRN_MOST_TERMS * (FIRN_MOST_TERMS + 1) / 2, THREADS);

/* Each round leaves its whitened terms in shared memory, where a thread multiplies its own pairs.
 */
static __global__ void __launch_bounds__(THREADS)
    multiply_kernel(Terms terms, PosedRun run, float *products)
{
    __shared__ float2 values[FIRN_MOST_TERMS][THREADS + 1]; /* rows start in different banks */
    const firn_posed_particle particle = run.particles[blockIdx.x];
    int end = terms.groups[particle.group].ends[terms.last_shell];
    int product_count = firn_triangle_index(terms.count, 0);
    float sums[PRODUCTS_OF_THREAD] = {};
    for (int first = 0; first < end; first += THREADS) {
        int i = first + threadIdx.x, length = min(end - first, THREADS);
        if (i < end) {
            PosedPixel pixel = terms.pixel(particle, i);
            float root = sqrtf(pixel.noise_weight);
            terms.visit(particle, run.transforms[blockIdx.x], i, pixel,
                        [&](int t, float2 value) { values[t][threadIdx.x] = scaled(value, root); });
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < PRODUCTS_OF_THREAD; k++) {
            int product = k * THREADS + threadIdx.x;
            if (product >= product_count)
                continue;
            int row = (int)((sqrtf(8 * (float)product + 2) - 1) / 2);
            const float2 *a = values[row], *b = values[product - firn_triangle_index(row, 0)];
            float re = 0, im = 0;
            for (int j = 0; j < length; j++) {
                re += a[j].x * b[j].x;
                im += a[j].y * b[j].y;
            }
            sums[k] += re + im;
        }
        __syncthreads();
    }
#pragma unroll
    for (int k = 0; k < PRODUCTS_OF_THREAD; k++)
        if (k * THREADS + (int)threadIdx.x < product_count)
            products[(size_t)blockIdx.x * product_count + k * THREADS + threadIdx.x] = sums[k];
}

firn_status multiply_posed(Gpu &gpu, Posed &posed, const firn_posed_terms *host,
                           const firn_posed_particle *particles, int count, float *products,
                           firn_error *err)
{
    Terms terms;
    char *unused;
    size_t length = firn_product_count(host);
    FIRN_TRY(upload_terms(gpu, posed, *host, 0, terms, &unused, err));
    auto multiply_run = [&](const PosedRun &run, Tables &tables) {
        float *found = tables.take<float>(run.count * length);
        FIRN_TRY(tables.status);
        launch(multiply_kernel, run.count, THREADS, terms, run, found);
        CUDA_TRY(to_host(products + run.first * length, found, run.count * length));
        return FIRN_OK;
    };
    return for_each_run(gpu, posed, particles, count, multiply_run, err);
}

/* ---- Insertion ---- */

/* Arrays by particle start at the run's first. */
struct Targets {
    int count;
    firn_volume_grid grid;
    float4 *sums;  /* [voxel][target], from the origin */
    double *power; /* or NULL */
    const float *coefficients;
    const firn_target_share *shares;
};

struct Deposit {
    Cell cell;
    float2 data;
    float weight;
};

/* A voxel's targets, and those of its neighbour along x, are neighbours in memory and go to
 * neighbouring lanes. A warp's atomics then fill whole sectors. */
__device__ static void spread_round(const Targets &targets, const Deposit *deposits, int length,
                                    const int *active, int active_count)
{
    Strides strides = strides_of(targets.grid);
    int count = 2 * active_count * length;
    for (int place = threadIdx.x; place < round_up(count, WARP); place += THREADS) {
        int item = min(place, count - 1);
        int target = active[item % active_count], side = item / active_count;
        const Deposit &d = deposits[side / 2];
        firn_target_share share = targets.shares[(size_t)blockIdx.x * targets.count + target];
#pragma unroll
        for (int row = 0; row < 8; row += 2) {
            int corner = row + side % 2;
            float weight = d.cell.corner_weight(corner), data = weight * share.data;
            float4 *sum =
                targets.sums + (ptrdiff_t)d.cell.corner_offset(corner, strides) * targets.count;
            add_atomically(place < count ? sum + target : nullptr, data * d.data.x,
                           data * d.data.y * d.cell.sign, weight * share.weight * d.weight);
        }
    }
}

static __global__ void __launch_bounds__(THREADS)
    insert_kernel(Terms terms, PosedRun run, Targets targets)
{
    __shared__ Deposit deposits[THREADS];
    __shared__ float power[MAX_SHELLS];
    __shared__ int active[FIRN_MOST_TARGETS], active_count;
    const firn_posed_particle particle = run.particles[blockIdx.x];
    const float *coefficients = targets.coefficients + (size_t)blockIdx.x * terms.count;
    int end = terms.groups[particle.group].ends[terms.last_shell];
    for (int j = threadIdx.x; j <= terms.last_shell; j += THREADS)
        power[j] = 0;
    if (threadIdx.x == 0) {
        const firn_target_share *shares = targets.shares + (size_t)blockIdx.x * targets.count;
        active_count = 0;
        for (int t = 0; t < targets.count; t++)
            if (shares[t].data != 0 || shares[t].weight != 0)
                active[active_count++] = t;
    }
    __syncthreads();
    for (int first = 0; first < end; first += THREADS) {
        int i = first + threadIdx.x;
        if (i < end) {
            PosedPixel pixel = terms.pixel(particle, i);
            float2 sum = make_float2(0, 0);
            terms.visit(particle, run.transforms[blockIdx.x], i, pixel, [&](int t, float2 value) {
                sum.x += coefficients[t] * value.x;
                sum.y += coefficients[t] * value.y;
            });
            if (targets.power)
                atomicAdd(&power[pixel.shell], squared_modulus(sum));
            float factor = pixel.noise_weight * pixel.ctf;
            deposits[threadIdx.x] = {terms.cell(particle, i, targets.grid), scaled(sum, factor),
                                     factor * pixel.ctf};
        }
        __syncthreads();
        spread_round(targets, deposits, min(end - first, THREADS), active, active_count);
        __syncthreads();
    }
    for (int j = threadIdx.x; targets.power && j <= terms.last_shell; j += THREADS)
        atomicAdd(&targets.power[particle.group * terms.shell_count + j], (double)power[j]);
}

static firn_status download_sums(Gpu &gpu, const float4 *sums, const firn_posed_insertion &host,
                                 firn_error *err)
{
    size_t voxels = firn_volume_voxels(host.grid), piece = gpu.bounce.bytes / sizeof(float4);
    float4 *bounce = (float4 *)gpu.bounce.data;
    for (int t = 0, count = host.target_count; t < count; t++) {
        for (size_t first = 0; first < voxels; first += piece) {
            size_t length = std::min(piece, voxels - first);
            for_each(length,
                     [=] __device__(size_t i) { bounce[i] = sums[(first + i) * count + t]; });
            CUDA_TRY(to_host(host.sums[t] + first, (const firn_sum *)bounce, length));
        }
    }
    return FIRN_OK;
}

firn_status insert_posed(Gpu &gpu, Posed &posed, const firn_posed_terms *host,
                         const firn_posed_particle *particles, int count,
                         const firn_posed_insertion *insertion, firn_error *err)
{
    size_t target_count = insertion->target_count;
    size_t sum_count = target_count * firn_volume_voxels(insertion->grid);
    size_t bins = insertion->power ? (size_t)posed.setup.group_count * posed.setup.shell_count : 0;
    Terms terms;
    char *room;
    FIRN_TRY(upload_terms(gpu, posed, *host, sum_count * sizeof(float4) + bins * sizeof(double),
                          terms, &room, err));
    float4 *sums = (float4 *)room;
    Targets targets = {};
    targets.count = insertion->target_count;
    targets.grid = insertion->grid;
    targets.sums = sums + target_count * firn_volume_index(insertion->grid, 0, 0, 0);
    targets.power = insertion->power ? (double *)(sums + sum_count) : nullptr;
    auto insert_run = [&](const PosedRun &run, Tables &tables) {
        targets.coefficients =
            tables.upload(insertion->coefficients + (size_t)run.first * terms.count,
                          (size_t)run.count * terms.count);
        if (target_count > 0)
            targets.shares = tables.upload(insertion->shares + run.first * target_count,
                                           run.count * target_count);
        FIRN_TRY(tables.status);
        launch(insert_kernel, run.count, THREADS, terms, run, targets);
        return FIRN_OK;
    };
    FIRN_TRY(for_each_run(gpu, posed, particles, count, insert_run, err));
    std::vector<double> power(bins);
    if (bins > 0)
        CUDA_TRY(to_host(power.data(), targets.power, bins));
    for (size_t i = 0; i < bins; i++)
        insertion->power[i] += power[i];
    return download_sums(gpu, sums, *insertion, err);
}

} // namespace firn
