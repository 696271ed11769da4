/* Padded 3D Fourier transforms that touch only the lines which hold data.
 *
 * A map of side box sits in a grid of side length, and only frequencies up to reach matter. Going
 * one axis at a time and cropping in between, the padded cube is never stored. Positions are
 * signed, measured from the centre of the map or from the zero frequency. */
#ifndef FIRN_GPU_TRANSFORM_CUH
#define FIRN_GPU_TRANSFORM_CUH

#include "gpu/plans.cuh"

namespace firn
{

/* Positions low to high, inclusive. */
struct Span {
    int low, high;

    __host__ __device__ int count() const
    {
        return high - low + 1;
    }
};

/* An array [outer][position][inner], seen as lines along its middle axis. */
struct Lines {
    float2 *data;
    Span span;
    int inner;

    __device__ float2 &at(int line, int position) const
    {
        size_t row = (size_t)(line / inner) * span.count() + (position - span.low);
        return data[row * inner + line % inner];
    }

    __device__ float2 operator()(int line, int position) const
    {
        return at(line, position);
    }

    __device__ void operator()(int line, int position, float2 value) const
    {
        at(line, position) = value;
    }
};

struct Transform {
    int box, length, reach;
    float2 *batch;
    float2 *after_x; /* [z][y][frequency x] */
    float2 *after_y; /* [z][frequency y][frequency x] */

    static Transform cut(Carver &carver, int box, int length, int reach)
    {
        return {box,
                length,
                reach,
                carver.take<float2>((size_t)length * line_batch(length)),
                carver.take<float2>((size_t)box * box * (reach + 1)),
                carver.take<float2>((size_t)box * (2 * reach + 1) * (reach + 1))};
    }

    Span space() const
    {
        return {-(box / 2), (box - 1) / 2};
    }

    Span frequencies() const
    {
        return {-reach, reach};
    }

    /* Those that the padded grid tells apart. */
    Span distinct_frequencies() const
    {
        return {-std::min(reach, (length - 1) / 2), std::min(reach, length / 2)};
    }
};

struct LineBatch {
    float2 *data;
    int length, pitch;
    int first_line, line_count;
};

template <class Source> __global__ void load_lines(LineBatch batch, Span span, Source source)
{
    int line = blockIdx.x * blockDim.x + threadIdx.x;
    int element = blockIdx.y * blockDim.y + threadIdx.y;
    if (element >= batch.length)
        return;
    int position = element <= span.high ? element : element - batch.length;
    bool filled = line < batch.line_count && position >= span.low;
    batch.data[element * batch.pitch + line] =
        filled ? source(batch.first_line + line, position) : make_float2(0, 0);
}

template <class Sink> __global__ void store_lines(LineBatch batch, Span span, Sink sink)
{
    int line = blockIdx.x * blockDim.x + threadIdx.x;
    int position = span.low + (int)(blockIdx.y * blockDim.y + threadIdx.y);
    if (line >= batch.line_count || position > span.high)
        return;
    int element = (position + batch.length) % batch.length;
    sink(batch.first_line + line, position, batch.data[element * batch.pitch + line]);
}

/* Short lines are loaded, transformed and stored by one kernel, in two stages of plain sums. That
 * needs no plan, which takes cuFFT some 25 ms for each new length. */
constexpr int LONGEST_SHORT_LINE = 320, MOST_SHORT_TERMS = 48, SHORT_LINES_A_BLOCK = 8;

/* The terms of the first stage: the largest factor up to the root. 0 if the line is not short. */
inline int short_line_factor(int length)
{
    int factor = (int)sqrt((double)length);
    while (length % factor != 0)
        factor--;
    return length <= LONGEST_SHORT_LINE && factor + length / factor <= MOST_SHORT_TERMS ? factor
                                                                                        : 0;
}

/* The sum of values[i * stride] turns[i * step mod length], with step below length. */
__device__ inline float2 turned_sum(const float2 *values, int stride, int count,
                                    const float2 *turns, int step, int length)
{
    float2 sum = values[0];
    for (int i = 1, turn = step; i < count; i++) {
        float2 value = values[i * stride], phase = turns[turn];
        sum.x = fmaf(value.x, phase.x, fmaf(-value.y, phase.y, sum.x));
        sum.y = fmaf(value.x, phase.y, fmaf(value.y, phase.x, sum.y));
        turn += turn + step < length ? step : step - length;
    }
    return sum;
}

template <class Source, class Sink>
__global__ void transform_short_lines(int length, int factor, float sign, int line_count, Span from,
                                      Source source, Span to, Sink sink)
{
    constexpr int LINES = SHORT_LINES_A_BLOCK;
    __shared__ float2 turns[LONGEST_SHORT_LINE];
    __shared__ float2 given[LONGEST_SHORT_LINE * LINES], halfway[LONGEST_SHORT_LINE * LINES];
    int lane = threadIdx.x % LINES, first = threadIdx.x / LINES, step = blockDim.x / LINES;
    int line = blockIdx.x * LINES + lane, rest = length / factor;
    for (int i = threadIdx.x; i < length; i += blockDim.x)
        sincospif(sign * (float)(2 * firn_frequency(i, length)) / (float)length, &turns[i].y,
                  &turns[i].x);
    for (int element = first; element < length; element += step) {
        int position = element <= from.high ? element : element - length;
        bool filled = line < line_count && position >= from.low;
        given[element * LINES + lane] = filled ? source(line, position) : make_float2(0, 0);
    }
    __syncthreads();
    for (int element = first; element < length; element += step)
        halfway[element * LINES + lane] =
            turned_sum(given + element / factor * LINES + lane, rest * LINES, factor, turns,
                       element % factor * rest, length);
    __syncthreads();
    for (int position = to.low + first; position <= to.high && line < line_count;
         position += step) {
        int element = (position + length) % length;
        sink(line, position,
             turned_sum(halfway + element % factor * LINES + lane, factor * LINES, rest, turns,
                        element, length));
    }
}

/* Along x a warp takes 4 lines of 8 elements, which fills whole sectors on both sides. */
enum Axis { ALONG_X = 4, ACROSS_X = 32 };

template <class Source, class Sink>
firn_status transform_axis(Gpu &gpu, const Transform &t, int direction, Axis axis, int line_count,
                           Span from, Source source, Span to, Sink sink, firn_error *err)
{
    if (int factor = gpu.paths.small ? 0 : short_line_factor(t.length)) {
        launch(transform_short_lines<Source, Sink>, divide_up(line_count, SHORT_LINES_A_BLOCK), 256,
               t.length, factor, direction == CUFFT_FORWARD ? -1.0f : 1.0f, line_count, from,
               source, to, sink);
        return FIRN_OK;
    }
    int pitch = line_batch(t.length);
    dim3 block(axis, 256 / axis);
    for (int first = 0; first < line_count; first += pitch) {
        LineBatch batch = {t.batch, t.length, pitch, first, std::min(pitch, line_count - first)};
        launch(load_lines<Source>, dim3(pitch / axis, divide_up(t.length, block.y)), block, batch,
               from, source);
        FIRN_TRY(transform_lines(gpu, t.length, direction, t.batch, err));
        launch(store_lines<Sink>,
               dim3(divide_up(batch.line_count, axis), divide_up(to.count(), block.y)), block,
               batch, to, sink);
    }
    return FIRN_OK;
}

/* Calls put(x, y, z, float2) for every frequency with the plain sum over map(x, y, z). */
template <class Map, class Put>
firn_status forward_transform(Gpu &gpu, const Transform &t, Map map, Put put, firn_error *err)
{
    int box = t.box, reach = t.reach, width = reach + 1;
    auto from_map = [=] __device__(int line, int x) {
        return make_float2(map(x, line % box - box / 2, line / box - box / 2), 0);
    };
    auto to_spectrum = [=] __device__(int line, int z, float2 value) {
        put(line % width, line / width - reach, z, value);
    };
    Span half = {0, reach}, space = t.space(), all = t.frequencies();
    FIRN_TRY(transform_axis(gpu, t, CUFFT_FORWARD, ALONG_X, box * box, space, from_map, half,
                            Lines{t.after_x, half, 1}, err));
    FIRN_TRY(transform_axis(gpu, t, CUFFT_FORWARD, ACROSS_X, box * width, space,
                            Lines{t.after_x, space, width}, all, Lines{t.after_y, all, width},
                            err));
    int columns = all.count() * width;
    return transform_axis(gpu, t, CUFFT_FORWARD, ACROSS_X, columns, space,
                          Lines{t.after_y, space, columns}, all, to_spectrum, err);
}

/* Fills map with factor times the plain Fourier series of spectrum(x, y, z), x >= 0. */
template <class Spectrum>
firn_status inverse_transform(Gpu &gpu, const Transform &t, Spectrum spectrum, float factor,
                              float *map, firn_error *err)
{
    int box = t.box, reach = t.reach, width = reach + 1;
    const float2 *rows = t.after_x;
    auto from_spectrum = [=] __device__(int line, int z) {
        return spectrum(line % width, line / width - reach, z);
    };
    auto from_half_rows = [=] __device__(int line, int x) {
        float2 value = rows[(size_t)line * width + abs(x)];
        return make_float2(value.x, x < 0 ? -value.y : value.y);
    };
    auto to_map = [=] __device__(int line, int x, float2 value) {
        map[(size_t)line * box + x + box / 2] = factor * value.x;
    };
    Span space = t.space(), all = t.frequencies(), distinct = t.distinct_frequencies();
    int columns = all.count() * width;
    FIRN_TRY(transform_axis(gpu, t, CUFFT_INVERSE, ACROSS_X, columns, distinct, from_spectrum,
                            space, Lines{t.after_y, space, columns}, err));
    FIRN_TRY(transform_axis(gpu, t, CUFFT_INVERSE, ACROSS_X, box * width, distinct,
                            Lines{t.after_y, all, width}, space, Lines{t.after_x, space, width},
                            err));
    return transform_axis(gpu, t, CUFFT_INVERSE, ALONG_X, box * box, distinct, from_half_rows,
                          space, to_map, err);
}

} // namespace firn

#endif
