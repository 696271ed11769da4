/* Screens a chunk: lists, for each particle, the tiles of columns that are worth exact scores.
 *
 * It is the product of pass 1 with features in place of pixels. No score is stored, only each
 * tile's highest bounds. */
#include "gpu/global.cuh"

namespace firn
{

/* An image's features are sums over its pixels, and this keeps them within half precision. */
constexpr float FEATURE_SCALE = 1.0f / 16;

constexpr int BOUND_PARTICLES = 8, BOUND_THREADS = 128, PICK_THREADS = 256;
constexpr int SHIFT_TILES = 3, TILE_PARTICLES = 4, TILE_ROUNDS = 8;

void cut_screening(const Search &search, Carver &carver, Chunk &chunk)
{
    const Plan &plan = search.plan;
    size_t count = chunk.count, tiles = plan.column_pitch / TILE_COLUMNS;
    chunk.listings = carver.take<Listing>(count);
    chunk.tiles = carver.take<int>(count * tiles);
    chunk.tile_bounds = carver.take<float2>(count * tiles);
    chunk.pair_bounds = carver.take<float2>(count * plan.pair_count());
    chunk.norm_weights = carver.take<float>(count * step_count(plan) * STEP_PIXELS);
    chunk.image_features = carver.take<uint4>(count * divide_up(plan.shift_count, 8) *
                                              search.screen.step_count * WARP);
}

void skip_screened(const Search &search, size_t count, Chunk &chunk)
{
    const Plan &plan = search.plan;
    size_t steps = count * step_count(plan);
    chunk.listings += count;
    chunk.tiles += count * (plan.column_pitch / TILE_COLUMNS);
    chunk.norm_weights += steps * STEP_PIXELS;
    chunk.shifted += steps * search.coarse.terms * divide_up(plan.shift_count, 8) * WARP;
}

/* One warp for 32 columns of features and one particle. It writes them as shifted images. */
static __global__ void __launch_bounds__(4 * WARP)
    expand_images(Plan plan, Chunk chunk, Screen screen, int terms)
{
    int column = (blockIdx.x * 4 + threadIdx.x / WARP) * TILE_COLUMNS;
    if (column >= screen.feature_columns())
        return;
    int depth = step_count(plan) * terms, tiles = divide_up(plan.shift_count, 8);
    int g = threadIdx.x % WARP / 4, c = threadIdx.x % 4;
    for (int first = 0; first < tiles; first += WARP_SHIFT_TILES) {
        size_t tile = (size_t)blockIdx.y * tiles + first;
        auto sums = multiply_tiles(column_fragments(screen.features, column, depth),
                                   shift_fragments(chunk.shifted, tile, depth), depth,
                                   tiles - first, NoVisit());
#pragma unroll
        for (int i = 0; i < 4 * WARP_SHIFT_TILES; i++) {
            int m = i % 2, odd = i / 2 % 2, n = i / 4, step = column / 16 + m;
            if (first + n >= tiles || step >= screen.step_count)
                continue;
            uint4 *fragment = chunk.image_features + ((tile + n) * screen.step_count + step) * WARP;
            unsigned *words = (unsigned *)(fragment + 4 * (2 * c + odd) + g / 2) + g % 2;
            const float(&re)[4] = sums.re[m][n], (&im)[4] = sums.im[m][n];
            words[0] = split(FEATURE_SCALE * re[odd], FEATURE_SCALE * re[2 + odd]).high;
            words[2] = split(FEATURE_SCALE * im[odd], FEATURE_SCALE * im[2 + odd]).high;
        }
    }
}

/* A thread takes one class and direction for several particles. */
static __global__ void __launch_bounds__(BOUND_THREADS)
    bound_pairs(Plan plan, Chunk chunk, Screen screen)
{
    __shared__ __align__(16) float weights[FIRN_SCREEN_MOST_POWERS][BOUND_PARTICLES];
    int first = blockIdx.x * BOUND_PARTICLES, rings = screen.fit.polar.ring_count;
    for (int i = threadIdx.x; i < (FIRN_POWER_WAVES * rings + 1) * BOUND_PARTICLES;
         i += BOUND_THREADS) {
        size_t particle = min(first + i % BOUND_PARTICLES, chunk.count - 1);
        weights[i / BOUND_PARTICLES][i % BOUND_PARTICLES] =
            2 * chunk.slice_norms[particle * screen.power_pitch + i / BOUND_PARTICLES];
    }
    __syncthreads();
    size_t pair = blockIdx.y * BOUND_THREADS + threadIdx.x, pair_count = plan.pair_count();
    if (pair >= pair_count)
        return;
    firn_screen_terms terms[BOUND_PARTICLES] = {};
    for (int ring = 0; ring < rings; ring++) {
        const float *powers = screen.ring_powers + ring * pair_count + pair;
        float mean = powers[0], a = powers[rings * pair_count], b = powers[2 * rings * pair_count];
#pragma unroll
        for (int p = 0; p < BOUND_PARTICLES; p++) {
            float cosine = weights[rings + ring][p], sine = weights[2 * rings + ring][p];
            terms[p].power += weights[ring][p] * mean;
            terms[p].ripple_cos += cosine * a + sine * b;
            terms[p].ripple_sin += cosine * b - sine * a;
        }
    }
    ClassDirection own = plan.pairs[pair];
#pragma unroll
    for (int p = 0; p < BOUND_PARTICLES; p++) {
        if (first + p >= chunk.count)
            continue;
        terms[p].omitted_rms =
            screen.omitted_rms[pair] * sqrtf(weights[FIRN_POWER_WAVES * rings][p]);
        firn_screen_bounds bounds = firn_screen_bounds_of(terms[p]);
        int only = chunk.particles[first + p].only_class;
        float prior = only < 0 || only == own.class_index ? own.prior : -INFINITY;
        chunk.pair_bounds[(first + p) * pair_count + pair] =
            make_float2(bounds.upper + prior, bounds.lower + prior);
    }
}

/* Raises a particle's bounds by the thread's products for 24 shifts from first_shift on. pairs has
 * the class and direction of each of its columns, or -1. */
__device__ static void raise_bounds(const Plan &plan, const Chunk &chunk, int particle,
                                    const int (&pairs)[4], int first_shift,
                                    const Products<SHIFT_TILES> &sums, float2 &highest)
{
    float unscale = 1 / (FEATURE_SCALE * chunk.progress[particle].operand_scale);
    float priors[2 * SHIFT_TILES];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int pair = max(pairs[i], 0);
        if (i == 0 || plan.shift_prior_by_class) {
            int class_index = plan.shift_prior_by_class ? plan.pairs[pair].class_index : 0;
            const float *own = chunk.shift_prior + plan.shift_prior_index(particle, class_index);
#pragma unroll
            for (int k = 0; k < 2 * SHIFT_TILES; k++) {
                int shift = first_shift + 8 * (k / 2) + 2 * (threadIdx.x % 4) + k % 2;
                priors[k] = shift < plan.shift_count ? __ldg(own + shift) : -INFINITY;
            }
        }
        float peak = -INFINITY;
#pragma unroll
        for (int k = 0; k < 2 * SHIFT_TILES; k++) {
            int at = 2 * (i % 2) + k % 2;
            float cross = sums.re[i / 2][k / 2][at] + fabsf(sums.im[i / 2][k / 2][at]);
            peak = fmaxf(peak, cross * unscale + priors[k]);
        }
        float2 bounds = __ldg(chunk.pair_bounds + (size_t)particle * plan.pair_count() + pair);
        if (pairs[i] >= 0)
            highest =
                make_float2(fmaxf(highest.x, peak + bounds.x), fmaxf(highest.y, peak + bounds.y));
    }
}

/* One warp for a tile of columns and one particle at a time. A block stays with its columns for
 * some rounds, so that it finds them in the first-level cache. */
static __global__ void __launch_bounds__(BLOCK_COLUMNS *TILE_PARTICLES, 1)
    bound_tiles(Plan plan, Chunk chunk, Screen screen)
{
    int column = blockIdx.y * BLOCK_COLUMNS + threadIdx.x / WARP * TILE_COLUMNS, pairs[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int own = column + 8 * i + threadIdx.x % WARP / 4;
        pairs[i] = own < plan.column_count ? own / plan.distinct_psi : -1;
    }
    int depth = screen.step_count, tiles = divide_up(plan.shift_count, 8);
    const uint4 *columns = column_fragments(screen.columns, column, depth);
    for (int round = 0; round < TILE_ROUNDS; round++) {
        int particle = (blockIdx.x * TILE_ROUNDS + round) * TILE_PARTICLES + threadIdx.y;
        if (particle >= chunk.count)
            return;
        const uint4 *images =
            shift_fragments(chunk.image_features, (size_t)particle * tiles, depth);
        float2 highest = make_float2(-INFINITY, -INFINITY);
        for (int tile = 0; tile < tiles; tile += SHIFT_TILES) {
            Products<SHIFT_TILES> sums = {};
#pragma unroll 2
            for (int step = 0; step < depth; step++) {
                ColumnStep own(columns, depth, step);
#pragma unroll
                for (int n = 0; n < SHIFT_TILES; n++) /* spare tiles repeat the last */
                    sums.add(own, n,
                             __ldg(images + (min(tile + n, tiles - 1) * depth + step) * WARP));
            }
            raise_bounds(plan, chunk, particle, pairs, 8 * tile, sums, highest);
        }
        highest = make_float2(warp_reduce(highest.x, Largest()), warp_reduce(highest.y, Largest()));
        if (threadIdx.x % WARP == 0)
            chunk.tile_bounds[((size_t)particle * plan.column_pitch + column) / TILE_COLUMNS] =
                highest;
    }
}

/* One block a particle. */
static __global__ void __launch_bounds__(PICK_THREADS)
    pick_tiles(Plan plan, Chunk chunk, firn_screen_rule rule)
{
    __shared__ int picked;
    if (threadIdx.x == 0)
        picked = 0;
    size_t count = plan.column_pitch / TILE_COLUMNS;
    const float2 *bounds = chunk.tile_bounds + blockIdx.x * count;
    float highest = INFINITY, ranked = INFINITY;
    for (int rank = 0; rank < rule.leader_count; rank++) {
        float next = -INFINITY;
        for (size_t tile = threadIdx.x; tile < count; tile += PICK_THREADS)
            next = rank == 0 || bounds[tile].y < ranked ? fmaxf(next, bounds[tile].y) : next;
        ranked = block_reduce(next, Largest());
        highest = rank == 0 ? ranked : highest;
    }
    float threshold = firn_screen_threshold(rule, highest);
    for (size_t tile = threadIdx.x; tile < count; tile += PICK_THREADS)
        if (bounds[tile].x >= threshold || bounds[tile].y >= ranked)
            chunk.tiles[blockIdx.x * count + atomicAdd(&picked, 1)] = (int)tile;
    __syncthreads();
    if (threadIdx.x == 0)
        chunk.listings[blockIdx.x] = {0, picked};
}

void screen_chunk(Gpu &gpu, const Chunk &chunk)
{
    const Search &search = *gpu.search;
    const Plan &plan = search.plan;
    const Screen &screen = search.screen;
    shift_images(search, chunk);
    launch(expand_images, dim3(divide_up(screen.feature_columns(), 4 * TILE_COLUMNS), chunk.count),
           4 * WARP, plan, chunk, screen, search.coarse.terms);
    sum_norms(plan, chunk, screen.power_functions, screen.power_pitch, screen.power_pitch);
    launch(
        bound_pairs,
        dim3(divide_up(chunk.count, BOUND_PARTICLES), divide_up(plan.pair_count(), BOUND_THREADS)),
        BOUND_THREADS, plan, chunk, screen);
    launch(bound_tiles,
           dim3(divide_up(chunk.count, TILE_PARTICLES * TILE_ROUNDS),
                plan.column_pitch / BLOCK_COLUMNS),
           dim3(BLOCK_COLUMNS, TILE_PARTICLES), plan, chunk, screen);
    launch(pick_tiles, chunk.count, PICK_THREADS, plan, chunk, screen.fit.rule);
    double depth = 2.0 * plan.imaging.plane.coarse_count * search.coarse.terms;
    gpu.work_done[FIRN_STAGE_COARSE].products += (double)chunk.count * plan.shift_count *
                                                 screen.fit.feature_count *
                                                 (plan.column_count + depth / 2);
}

} // namespace firn
