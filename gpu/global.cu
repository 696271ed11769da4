/* Pass 1 of a global search, as a matrix product of slices and shifted images.
 *
 * Both operands are stored as the registers that tensor.cuh wants, so that a warp loads them in
 * whole lines and needs no shared memory. A step of the depth is 16 pixels, of which lane c of four
 * holds 4c to 4c + 3. Real and imaginary parts are multiplied apart: their sum scores a slice, and
 * their difference the slice turned by 180 degrees. */
#include "gpu/search.cuh"
#include "gpu/tensor.cuh"

namespace firn
{

constexpr int STEP_PIXELS = 16;
constexpr int WARP_COLUMNS = 32, WARP_SHIFT_TILES = 4;
constexpr int BLOCK_COLUMNS = 128, BLOCK_PARTICLES = 2;
constexpr int NORM_PARTICLES = 16, NORM_PIXELS = 64;

__host__ __device__ static int step_count(const Plan &plan)
{
    return divide_up(plan.imaging.plane.coarse_count, STEP_PIXELS);
}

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
    chunk.slice_norms = carver.take<float>((size_t)chunk.count * search.coarse.tile_columns);
}

/* Four pixels of one row of an operand. */
struct Quad {
    SplitPair re[2], im[2];

    __device__ explicit Quad(const float2 (&v)[4])
        : re{split(v[0].x, v[1].x), split(v[2].x, v[3].x)}, im{split(v[0].y, v[1].y),
                                                               split(v[2].y, v[3].y)}
    {
    }
};

__device__ static unsigned part(SplitPair pair, bool low)
{
    return low ? pair.low : pair.high;
}

__device__ static Quad coarse_quad(const Plan &plan, const View &view, const firn_slice_axes &axes,
                                   int pixel, float *powers, int power_pitch)
{
    const Imaging &imaging = plan.imaging;
    float2 values[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float4 at = imaging.pixels[pixel + i];
        float2 value = interpolate(imaging.references[view.class_index],
                                   cell_at(axes, at.x, at.y, imaging.strides), imaging.strides);
        powers[(size_t)(pixel + i) * power_pitch] = at.z * squared_modulus(value);
        values[i] = scaled(value, at.z / imaging.amplitude[pixel + i]);
    }
    return Quad(values);
}

/* One warp for 16 columns. Fragments are [16 columns][step][term][real, imaginary][lane]. */
static __global__ void make_coarse_slices(Plan plan, CoarseSlices slices, int first_column)
{
    int lane = threadIdx.x % WARP, tile = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    int column = 16 * tile + lane / 4, steps = step_count(plan);
    View upper = column_view(plan, first_column + column);
    View lower = column_view(plan, first_column + column + 8);
    firn_slice_axes upper_axes = plan.axes(upper.direction, upper.psi, FIRN_PARENT);
    firn_slice_axes lower_axes = plan.axes(lower.direction, lower.psi, FIRN_PARENT);
    uint4 *out = slices.fragments + (size_t)tile * steps * slices.terms * 2 * WARP + lane;
    for (int step = 0; step < steps; step++) {
        int pixel = step * STEP_PIXELS + 4 * (lane % 4), pitch = slices.tile_columns;
        Quad a = coarse_quad(plan, upper, upper_axes, pixel, slices.powers + column, pitch);
        Quad b = coarse_quad(plan, lower, lower_axes, pixel, slices.powers + column + 8, pitch);
        for (int term = 0; term < slices.terms; term++, out += 2 * WARP) {
            bool low = term == 2;
            out[0] = make_uint4(part(a.re[0], low), part(b.re[0], low), part(a.re[1], low),
                                part(b.re[1], low));
            out[WARP] = make_uint4(part(a.im[0], low), part(b.im[0], low), part(a.im[1], low),
                                   part(b.im[1], low));
        }
    }
}

/* A block for 8 shifts of a particle. Fragments are [particle][8 shifts][step][term][lane]. */
static __global__ void shift_images(Plan plan, Chunk chunk, int terms)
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
            values[i] =
                scaled(value, imaging.pixels[pixel].z > 0 ? scale * imaging.amplitude[pixel] : 0);
        }
        Quad q(values);
        for (int term = 0; term < terms; term++) {
            bool low = term == 1;
            out[(step * terms + term) * WARP + lane] = make_uint4(
                part(q.re[0], low), part(q.re[1], low), part(q.im[0], low), part(q.im[1], low));
        }
    }
}

/* The third term of E, in single precision. A thread takes one column for 16 particles. */
static __global__ void __launch_bounds__(BLOCK_COLUMNS)
    sum_slice_norms(Plan plan, Chunk chunk, CoarseSlices slices)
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
            float power = slices.powers[(size_t)(base + i) * slices.tile_columns + column];
#pragma unroll
            for (int p = 0; p < NORM_PARTICLES; p++)
                sums[p] += weights[i][p] * power;
        }
    }
#pragma unroll
    for (int p = 0; p < NORM_PARTICLES; p++)
        if (first + p < chunk.count)
            chunk.slice_norms[(size_t)(first + p) * slices.tile_columns + column] = sums[p];
}

/* A warp's sums: [16 columns][8 shifts][fragment]. */
struct Products {
    float re[2][WARP_SHIFT_TILES][4], im[2][WARP_SHIFT_TILES][4];
};

__device__ static void multiply_tiles(const uint4 *slices, const uint4 *images, int depth,
                                      int tile_count, Products &sums)
{
    for (int step = 0; step < depth; step++) {
        uint4 re[2], im[2];
#pragma unroll
        for (int m = 0; m < 2; m++) {
            re[m] = __ldg(slices + (m * depth + step) * 2 * WARP);
            im[m] = __ldg(slices + (m * depth + step) * 2 * WARP + WARP);
        }
#pragma unroll
        for (int n = 0; n < WARP_SHIFT_TILES; n++) {
            if (n >= tile_count)
                continue;
            uint4 image = __ldg(images + (n * depth + step) * WARP);
#pragma unroll
            for (int m = 0; m < 2; m++) {
                multiply_add(re[m], make_uint2(image.x, image.y), sums.re[m][n]);
                multiply_add(im[m], make_uint2(image.z, image.w), sums.im[m][n]);
            }
        }
    }
}

/* Stores the scores of one of a lane's four columns, for up to 32 shifts from first_shift on. */
__device__ static void store_scores(const Plan &plan, const Chunk &chunk, int particle, int column,
                                    float norm, int first_shift,
                                    const float (&re)[WARP_SHIFT_TILES][4],
                                    const float (&im)[WARP_SHIFT_TILES][4], int half)
{
    View view = column_view(plan, column);
    int only_class = chunk.particles[particle].only_class, c = threadIdx.x % 4;
    float prior = only_class < 0 || only_class == view.class_index ? view.prior : -INFINITY;
    float unscale = 1 / chunk.progress[particle].operand_scale;
    const float *shift_prior =
        chunk.shift_prior + plan.shift_prior_index(particle, view.class_index);
    for (int turned = 0; turned <= (int)plan.mirrored(); turned++) {
        size_t candidate = column + turned * plan.column_pitch, pitch = chunk.candidate_pitch;
        float *scores = chunk.scores + particle * pitch * plan.shift_count + candidate;
        float *view_best = chunk.view_best + particle * pitch + candidate;
        float best = first_shift > 0 && c == 0 ? *view_best : -INFINITY, sign = turned ? -1 : 1;
#pragma unroll
        for (int i = 0; i < 2 * WARP_SHIFT_TILES; i++) {
            int shift = first_shift + 8 * (i / 2) + 2 * c + i % 2, at = 2 * half + i % 2;
            if (shift >= plan.shift_count)
                continue;
            float cross = (re[i / 2][at] + sign * im[i / 2][at]) * unscale;
            float score = score_of(plan, cross, norm, prior + shift_prior[shift]);
            scores[shift * pitch] = score;
            best = fmaxf(best, score);
        }
        best = fmaxf(best, __shfl_xor_sync(ALL_LANES, best, 1));
        best = fmaxf(best, __shfl_xor_sync(ALL_LANES, best, 2));
        if (c == 0)
            *view_best = best;
    }
}

/* One warp for 32 columns and one particle. */
static __global__ void __launch_bounds__(BLOCK_COLUMNS *BLOCK_PARTICLES, 2)
    score_columns(Plan plan, Chunk chunk, CoarseSlices slices, int first_column)
{
    int particle = blockIdx.x * BLOCK_PARTICLES + threadIdx.y, lane = threadIdx.x % WARP;
    if (particle >= chunk.count)
        return;
    int column = blockIdx.y * BLOCK_COLUMNS + threadIdx.x / WARP * WARP_COLUMNS;
    int depth = step_count(plan) * slices.terms, tiles = divide_up(plan.shift_count, 8);
    const float *norms = chunk.slice_norms + (size_t)particle * slices.tile_columns;
    for (int tile = 0; tile < tiles; tile += WARP_SHIFT_TILES) {
        Products sums = {};
        multiply_tiles(slices.fragments + (size_t)(column / 16) * depth * 2 * WARP + lane,
                       chunk.shifted + ((size_t)particle * tiles + tile) * depth * WARP + lane,
                       depth, tiles - tile, sums);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int own = column + 8 * i + lane / 4;
            store_scores(plan, chunk, particle, first_column + own, norms[own], 8 * tile,
                         sums.re[i / 2], sums.im[i / 2], i % 2);
        }
    }
}

void score_globally(Gpu &gpu, const Chunk &chunk)
{
    const Plan &plan = gpu.search->plan;
    CoarseSlices &slices = gpu.search->coarse;
    firn_work &work = gpu.work_done[FIRN_STAGE_COARSE];
    double pixels = plan.imaging.plane.coarse_count;
    launch(shift_images, dim3(chunk.count, divide_up(plan.shift_count, 8)), 128, plan, chunk,
           slices.terms);
    for (int first = 0; first < plan.column_pitch; first += slices.tile_columns) {
        int columns = std::min(slices.tile_columns, plan.column_pitch - first);
        if (!slices.complete) {
            launch(make_coarse_slices, columns / 32, 2 * WARP, plan, slices, first);
            work.pixels_fetched += pixels * columns;
        }
        launch(sum_slice_norms,
               dim3(divide_up(chunk.count, NORM_PARTICLES), columns / BLOCK_COLUMNS), BLOCK_COLUMNS,
               plan, chunk, slices);
        launch(score_columns,
               dim3(divide_up(chunk.count, BLOCK_PARTICLES), columns / BLOCK_COLUMNS),
               dim3(BLOCK_COLUMNS, BLOCK_PARTICLES), plan, chunk, slices, first);
    }
    slices.complete = slices.tile_columns == plan.column_pitch;
    work.products +=
        pixels * chunk.count * plan.column_count * (2.0 * plan.shift_count * slices.terms + 1);
}

} // namespace firn
