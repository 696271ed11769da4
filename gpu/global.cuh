/* The matrix product of a global pass 1, which its screen uses too.
 *
 * Both operands are stored as the registers that tensor.cuh wants, so that a warp loads them in
 * whole lines and needs no shared memory. A step of the depth is 16 pixels, of which lane c of four
 * holds 4c to 4c + 3. Real and imaginary parts are multiplied apart: their sum scores a slice, and
 * their difference the slice turned by 180 degrees. */
#ifndef FIRN_GPU_GLOBAL_CUH
#define FIRN_GPU_GLOBAL_CUH

#include "gpu/search.cuh"
#include "gpu/tensor.cuh"

namespace firn
{

constexpr int STEP_PIXELS = 16;
constexpr int WARP_SHIFT_TILES = 4, BLOCK_COLUMNS = 128;

__host__ __device__ inline int step_count(const Plan &plan)
{
    return divide_up(plan.imaging.plane.coarse_count, STEP_PIXELS);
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

__device__ inline unsigned part(SplitPair pair, bool low)
{
    return low ? pair.low : pair.high;
}

/* In a kernel with one warp for 16 columns, the first of the thread's two; the other is 8 later. */
__device__ inline int own_column()
{
    return (blockIdx.x * blockDim.x + threadIdx.x) / WARP * 16 + threadIdx.x % WARP / 4;
}

/* Such a kernel's body. value(0 or 1, pixel) is the operand in either of the thread's columns.
 * Fragments are [16 columns][step][term][real, imaginary][lane]. */
template <class Value>
__device__ void write_fragments(uint4 *fragments, int steps, int terms, Value value)
{
    int lane = threadIdx.x % WARP;
    uint4 *out = fragments + (size_t)(own_column() / 16) * steps * terms * 2 * WARP + lane;
    for (int step = 0; step < steps; step++) {
        float2 values[2][4];
#pragma unroll
        for (int i = 0; i < 8; i++)
            values[i / 4][i % 4] = value(i / 4, step * STEP_PIXELS + 4 * (lane % 4) + i % 4);
        Quad a(values[0]), b(values[1]);
        for (int term = 0; term < terms; term++, out += 2 * WARP) {
            bool low = term == 2;
            out[0] = make_uint4(part(a.re[0], low), part(b.re[0], low), part(a.re[1], low),
                                part(b.re[1], low));
            out[WARP] = make_uint4(part(a.im[0], low), part(b.im[0], low), part(a.im[1], low),
                                   part(b.im[1], low));
        }
    }
}

/* The thread's place in the fragments of 32 columns, and in those of 8 shifts. */
__device__ inline const uint4 *column_fragments(const uint4 *fragments, int column, int depth)
{
    return fragments + (size_t)(column / 16) * depth * 2 * WARP + threadIdx.x % WARP;
}

__device__ inline const uint4 *shift_fragments(const uint4 *fragments, size_t tile, int depth)
{
    return fragments + tile * depth * WARP + threadIdx.x % WARP;
}

/* One step of 32 columns. */
struct ColumnStep {
    uint4 re[2], im[2];

    __device__ ColumnStep(const uint4 *columns, int depth, int step)
    {
#pragma unroll
        for (int m = 0; m < 2; m++) {
            re[m] = __ldg(columns + (m * depth + step) * 2 * WARP);
            im[m] = __ldg(columns + (m * depth + step) * 2 * WARP + WARP);
        }
    }
};

/* A warp's sums: [16 columns][8 shifts][fragment]. */
template <int TILES> struct Products {
    float re[2][TILES][4], im[2][TILES][4];

    __device__ void add(const ColumnStep &columns, int tile, uint4 image)
    {
#pragma unroll
        for (int m = 0; m < 2; m++) {
            multiply_add(columns.re[m], make_uint2(image.x, image.y), re[m][tile]);
            multiply_add(columns.im[m], make_uint2(image.z, image.w), im[m][tile]);
        }
    }
};

/* Multiplies 32 columns by up to 32 shifts, and calls visit(step, ColumnStep) on the way. */
template <class Visit>
__device__ Products<WARP_SHIFT_TILES> multiply_tiles(const uint4 *slices, const uint4 *images,
                                                     int depth, int tile_count, Visit visit)
{
    Products<WARP_SHIFT_TILES> sums = {};
    for (int step = 0; step < depth; step++) {
        ColumnStep columns(slices, depth, step);
#pragma unroll
        for (int n = 0; n < WARP_SHIFT_TILES; n++)
            if (n < tile_count)
                sums.add(columns, n, __ldg(images + (n * depth + step) * WARP));
        visit(step, columns);
    }
    return sums;
}

struct NoVisit {
    __device__ void operator()(int, const ColumnStep &) const
    {
    }
};

/* Fills chunk.shifted, and chunk.norm_weights if there are any. */
void shift_images(const Search &search, const Chunk &chunk);

/* Fills chunk.slice_norms with each particle's sums of w p^2 / 2 times powers[pixel][column]. */
void sum_norms(const Plan &plan, const Chunk &chunk, const float *powers, int pitch, int columns);

} // namespace firn

#endif
