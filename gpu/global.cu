/* Pass 1 of a global search, as a matrix product of slices and shifted images. */
#include "gpu/global.cuh"

namespace firn
{

constexpr int BLOCK_PARTICLES = 2, LISTED_WARPS = 4;
constexpr int NORM_PARTICLES = 16, NORM_PIXELS = 64;

void cut_coarse_slices(const Plan &plan, size_t most_bytes, Carver &carver, CoarseSlices &slices)
{
    /* Plain halves are off by up to 0.05 in E. That moves only the far tail of a posterior, unless
     * pass 1 decides alone, picks a single sample, or is cut short. */
    bool decisive =
        plan.imaging.plane.correlation || plan.max_significant > 0 || plan.grid.oversampling == 0;
    slices.terms = decisive ? 3 : 1;
    size_t pixels = (size_t)step_count(plan) * STEP_PIXELS;
    size_t fitting = most_bytes / (pixels * (slices.terms + 1) * sizeof(float)) / BLOCK_COLUMNS;
    slices.tile_columns =
        (int)std::clamp<size_t>(fitting * BLOCK_COLUMNS, BLOCK_COLUMNS, plan.column_pitch);
    slices.fragments = carver.take<uint4>(pixels * slices.terms * slices.tile_columns / 4);
    slices.powers = carver.take<float>(pixels * slices.tile_columns);
    slices.complete = false;
}

void cut_global_pass(const Search &search, Carver &carver, Chunk &chunk)
{
    size_t steps = (size_t)step_count(search.plan) * search.coarse.terms;
    size_t tiles = (size_t)chunk.count * divide_up(search.plan.shift_count, 8);
    chunk.shifted = carver.take<uint4>(tiles * steps * WARP);
    int norms = search.screen.columns ? search.screen.power_pitch : search.coarse.tile_columns;
    chunk.slice_norms = carver.take<float>((size_t)chunk.count * norms);
    if (search.screen.columns)
        cut_screening(search, carver, chunk);
}

static __global__ void make_coarse_slices(Plan plan, CoarseSlices slices, int first_column)
{
    const Imaging &imaging = plan.imaging;
    const float2 *references[2];
    firn_slice_axes axes[2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        View view = column_view(plan, first_column + own_column() + 8 * i);
        references[i] = imaging.references[view.class_index];
        axes[i] = plan.axes(view.direction, view.psi, FIRN_PARENT);
    }
    write_fragments(slices.fragments, step_count(plan), slices.terms, [&](int i, int pixel) {
        float4 at = imaging.pixels[pixel];
        float2 value = interpolate(references[i], cell_at(axes[i], at.x, at.y, imaging.strides),
                                   imaging.strides);
        slices.powers[(size_t)pixel * slices.tile_columns + own_column() + 8 * i] =
            at.z * squared_modulus(value);
        return scaled(value, at.z / imaging.amplitude[pixel]);
    });
}

/* Makes the slices from a column on, unless all are there, and returns how many there are. */
static int need_slices(Gpu &gpu, int first)
{
    const Plan &plan = gpu.search->plan;
    CoarseSlices &slices = gpu.search->coarse;
    int columns = std::min(slices.tile_columns, plan.column_pitch - first);
    if (!slices.complete) {
        launch(make_coarse_slices, columns / 32, 2 * WARP, plan, slices, first);
        gpu.work_done[FIRN_STAGE_COARSE].pixels_fetched +=
            (double)plan.imaging.plane.coarse_count * columns;
    }
    slices.complete = slices.tile_columns == plan.column_pitch;
    return columns;
}

/* A block for 8 shifts of a particle. Fragments are [particle][8 shifts][step][term][lane]. */
static __global__ void shift_kernel(Plan plan, Chunk chunk, int terms)
{
    const Imaging &imaging = plan.imaging;
    int particle = blockIdx.x, lane = threadIdx.x % WARP, steps = step_count(plan);
    firn_shift shift = plan.shifts[min(8 * (int)blockIdx.y + lane / 4, plan.shift_count - 1)];
    float scale = chunk.progress[particle].operand_scale;
    uint4 *out = chunk.shifted + ((size_t)particle * gridDim.y + blockIdx.y) * steps * terms * WARP;
    for (int step = threadIdx.x / WARP; step < steps; step += blockDim.x / WARP) {
        float2 values[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int pixel = step * STEP_PIXELS + 4 * (lane % 4) + i;
            float4 compared = chunk.compared[(size_t)particle * imaging.pitch + pixel];
            float2 k = plan.shift_frequency(chunk.particles[particle].axis, pixel);
            float2 value = multiply(make_float2(compared.x, compared.y),
                                    phase_of(k.x * shift.x + k.y * shift.y));
            float amplitude = imaging.pixels[pixel].z > 0 ? imaging.amplitude[pixel] : 0;
            values[i] = scaled(value, scale * amplitude);
            if (chunk.norm_weights && blockIdx.y == 0 && lane < 4)
                chunk.norm_weights[(size_t)particle * steps * STEP_PIXELS + pixel] =
                    compared.z * amplitude * amplitude;
        }
        Quad q(values);
        for (int term = 0; term < terms; term++) {
            bool low = term == 1;
            out[(step * terms + term) * WARP + lane] = make_uint4(
                part(q.re[0], low), part(q.re[1], low), part(q.im[0], low), part(q.im[1], low));
        }
    }
}

void shift_images(const Search &search, const Chunk &chunk)
{
    launch(shift_kernel, dim3(chunk.count, divide_up(search.plan.shift_count, 8)), 128, search.plan,
           chunk, search.coarse.terms);
}

/* The third term of E, in single precision. A thread takes one column for 16 particles. */
static __global__ void __launch_bounds__(BLOCK_COLUMNS)
    norm_kernel(Plan plan, Chunk chunk, const float *powers, int pitch)
{
    __shared__ __align__(16) float weights[NORM_PIXELS][NORM_PARTICLES];
    int first = blockIdx.x * NORM_PARTICLES, column = blockIdx.y * BLOCK_COLUMNS + threadIdx.x;
    int pixel_count = step_count(plan) * STEP_PIXELS;
    float sums[NORM_PARTICLES] = {};
    for (int base = 0; base < pixel_count; base += NORM_PIXELS) {
        __syncthreads();
        for (int i = threadIdx.x; i < NORM_PIXELS * NORM_PARTICLES; i += BLOCK_COLUMNS) {
            size_t particle = min(first + i % NORM_PARTICLES, chunk.count - 1);
            weights[i / NORM_PARTICLES][i % NORM_PARTICLES] =
                chunk.compared[particle * plan.imaging.pitch + base + i / NORM_PARTICLES].z;
        }
        __syncthreads();
        int count = min(NORM_PIXELS, pixel_count - base);
#pragma unroll 8
        for (int i = 0; i < count; i++) {
            float power = powers[(size_t)(base + i) * pitch + column];
#pragma unroll
            for (int p = 0; p < NORM_PARTICLES; p++)
                sums[p] += weights[i][p] * power;
        }
    }
#pragma unroll
    for (int p = 0; p < NORM_PARTICLES; p++)
        if (first + p < chunk.count)
            chunk.slice_norms[(size_t)(first + p) * pitch + column] = sums[p];
}

void sum_norms(const Plan &plan, const Chunk &chunk, const float *powers, int pitch, int columns)
{
    launch(norm_kernel, dim3(divide_up(chunk.count, NORM_PARTICLES), columns / BLOCK_COLUMNS),
           BLOCK_COLUMNS, plan, chunk, powers, pitch);
}

/* A tile of columns, and where its candidates and their conjugates lie in a particle's rows. */
struct Tile {
    int particle, first_column, first_candidate, conjugate_distance;
};

/* Stores the scores of one of a lane's four columns, for up to 32 shifts from first_shift on. */
__device__ static void store_scores(const Plan &plan, const Chunk &chunk, const Tile &tile,
                                    int quarter, float norm, int first_shift,
                                    const Products<WARP_SHIFT_TILES> &sums)
{
    int own = 8 * quarter + threadIdx.x % WARP / 4, c = threadIdx.x % 4;
    View view = column_view(plan, tile.first_column + own);
    int only_class = chunk.particles[tile.particle].only_class;
    float prior = only_class < 0 || only_class == view.class_index ? view.prior : -INFINITY;
    float unscale = 1 / chunk.progress[tile.particle].operand_scale;
    const float *shift_prior =
        chunk.shift_prior + plan.shift_prior_index(tile.particle, view.class_index);
    ScoreRows rows(plan, chunk, tile.particle);
    for (int turned = 0; turned <= (int)plan.mirrored(); turned++) {
        int candidate = tile.first_candidate + own + turned * tile.conjugate_distance;
        float best = first_shift > 0 && c == 0 ? rows.view_best[candidate] : -INFINITY;
        float sign = turned ? -1 : 1;
#pragma unroll
        for (int i = 0; i < 2 * WARP_SHIFT_TILES; i++) {
            int shift = first_shift + 8 * (i / 2) + 2 * c + i % 2, at = 2 * (quarter % 2) + i % 2;
            if (shift >= plan.shift_count)
                continue;
            float cross = sums.re[quarter / 2][i / 2][at] + sign * sums.im[quarter / 2][i / 2][at];
            float score = score_of(plan, cross * unscale, norm, prior + shift_prior[shift]);
            rows.scores[shift * rows.pitch + candidate] = score;
            best = fmaxf(best, score);
        }
        best = fmaxf(best, __shfl_xor_sync(ALL_LANES, best, 1));
        best = fmaxf(best, __shfl_xor_sync(ALL_LANES, best, 2));
        if (c == 0)
            rows.view_best[candidate] = best;
    }
}

/* One warp for a tile and one particle. */
static __global__ void __launch_bounds__(BLOCK_COLUMNS *BLOCK_PARTICLES, 2)
    score_columns(Plan plan, Chunk chunk, CoarseSlices slices, int first_column)
{
    int particle = blockIdx.x * BLOCK_PARTICLES + threadIdx.y, lane = threadIdx.x % WARP;
    if (particle >= chunk.count)
        return;
    int column = blockIdx.y * BLOCK_COLUMNS + threadIdx.x / WARP * TILE_COLUMNS;
    int depth = step_count(plan) * slices.terms, tiles = divide_up(plan.shift_count, 8);
    const float *norms = chunk.slice_norms + (size_t)particle * slices.tile_columns + column;
    Tile own = {particle, first_column + column, first_column + column, plan.column_pitch};
    for (int tile = 0; tile < tiles; tile += WARP_SHIFT_TILES) {
        auto sums =
            multiply_tiles(column_fragments(slices.fragments, column, depth),
                           shift_fragments(chunk.shifted, (size_t)particle * tiles + tile, depth),
                           depth, tiles - tile, NoVisit());
#pragma unroll
        for (int i = 0; i < 4; i++)
            store_scores(plan, chunk, own, i, norms[8 * i + lane / 4], 8 * tile, sums);
    }
}

static void count_products(Gpu &gpu, double columns)
{
    const Plan &plan = gpu.search->plan;
    firn_work &work = gpu.work_done[FIRN_STAGE_COARSE];
    work.products += columns * plan.imaging.plane.coarse_count *
                     (2.0 * plan.shift_count * gpu.search->coarse.terms + 1);
    work.bytes += columns * (plan.mirrored() ? 2 : 1) * (plan.shift_count + 5) * sizeof(float);
}

void score_globally(Gpu &gpu, const Chunk &chunk)
{
    const Plan &plan = gpu.search->plan;
    const CoarseSlices &slices = gpu.search->coarse;
    shift_images(*gpu.search, chunk);
    for (int first = 0; first < plan.column_pitch; first += slices.tile_columns) {
        int columns = need_slices(gpu, first);
        sum_norms(plan, chunk, slices.powers, slices.tile_columns, columns);
        launch(score_columns,
               dim3(divide_up(chunk.count, BLOCK_PARTICLES), columns / BLOCK_COLUMNS),
               dim3(BLOCK_COLUMNS, BLOCK_PARTICLES), plan, chunk, slices, first);
    }
    count_products(gpu, (double)chunk.count * plan.column_count);
}

/* Adds a step to the third term of a lane's four columns, from the halves that the product reads.
 * low has the second halves of split values, or is NULL. */
__device__ static void add_norms(const ColumnStep &high, const ColumnStep *low, float4 weights,
                                 float (&norms)[4])
{
    auto word = [](const ColumnStep &step, int i) {
        uint4 four = i / 4 % 2 ? step.im[i / 8] : step.re[i / 8];
        return unpack(i % 4 == 0 ? four.x : i % 4 == 1 ? four.y : i % 4 == 2 ? four.z : four.w);
    };
#pragma unroll
    for (int i = 0; i < 16; i++) {
        float2 v = word(high, i), rest = low ? word(*low, i) : make_float2(0, 0);
        if (low)
            v = make_float2(v.x + rest.x, v.y + rest.y);
        float2 w =
            i % 4 < 2 ? make_float2(weights.x, weights.y) : make_float2(weights.z, weights.w);
        norms[i / 8 * 2 + i % 2] += w.x * v.x * v.x + w.y * v.y * v.y;
    }
}

/* The particle that has one of a chunk's tiles. */
__device__ static int owner_of(const Chunk &chunk, int tile)
{
    int first = 0;
    for (int count = chunk.count; count > 1; count -= count / 2)
        first += chunk.listings[first + count / 2].first_tile <= tile ? count / 2 : 0;
    return first;
}

/* One warp for a listed tile. */
template <int TERMS>
static __global__ void __launch_bounds__(LISTED_WARPS *WARP, 4)
    score_tiles(Plan plan, Chunk chunk, CoarseSlices slices, int tile_count)
{
    int number = blockIdx.x * LISTED_WARPS + threadIdx.x / WARP;
    if (number >= tile_count)
        return;
    int particle = owner_of(chunk, number), steps = step_count(plan), depth = steps * TERMS;
    number -= chunk.listings[particle].first_tile;
    Tile own = {particle, listed_column(plan, chunk, particle, number), number * TILE_CANDIDATES,
                TILE_COLUMNS};
    const uint4 *columns = column_fragments(slices.fragments, own.first_column, depth);
    const float4 *weights =
        (const float4 *)chunk.norm_weights + (size_t)particle * steps * 4 + threadIdx.x % 4;
    for (int tile = 0, tiles = divide_up(plan.shift_count, 8); tile < tiles;
         tile += WARP_SHIFT_TILES) {
        float norms[4] = {};
        auto sums = multiply_tiles(
            columns, shift_fragments(chunk.shifted, (size_t)particle * tiles + tile, depth), depth,
            tiles - tile, [&](int step, const ColumnStep &last) {
                if (TERMS == 1)
                    add_norms(last, nullptr, __ldg(weights + 4 * step), norms);
                else if (step % TERMS == 2)
                    add_norms(ColumnStep(columns, depth, step - 1), &last,
                              __ldg(weights + 4 * (step / TERMS)), norms);
            });
#pragma unroll
        for (int i = 0; i < 4; i++) {
            norms[i] += __shfl_xor_sync(ALL_LANES, norms[i], 1);
            norms[i] += __shfl_xor_sync(ALL_LANES, norms[i], 2);
            store_scores(plan, chunk, own, i, norms[i], 8 * tile, sums);
        }
    }
}

void score_listed(Gpu &gpu, const Chunk &chunk, int tile_count)
{
    const Search &search = *gpu.search;
    need_slices(gpu, 0);
    launch(search.coarse.terms == 1 ? score_tiles<1> : score_tiles<3>,
           divide_up(tile_count, LISTED_WARPS), LISTED_WARPS * WARP, search.plan, chunk,
           search.coarse, tile_count);
    count_products(gpu, (double)tile_count * TILE_COLUMNS);
}

} // namespace firn
