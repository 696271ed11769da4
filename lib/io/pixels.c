#include "io/pixels.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/math.h"

/* Pixels handled at a time: they fit the first cache, and their sums a float. */
enum { RUN = 2048 };

size_t firn_pixels_bytes(firn_pixel_format format, size_t count)
{
    switch (format.type) {
    case FIRN_PIXEL_UINT4:
        return count / 2;
    case FIRN_PIXEL_INT8:
        return count;
    case FIRN_PIXEL_FLOAT32:
        return count * 4;
    default:
        return count * 2;
    }
}

void *firn_pixels_landing(firn_pixel_format format, size_t count, float *values)
{
    return (char *)(values + count) - firn_pixels_bytes(format, count);
}

static float half_to_float(uint16_t half)
{
    int exponent = (half >> 10) & 31, fraction = half & 1023;
    float magnitude;
    if (exponent == 0) {
        magnitude = (float)fraction * 0x1p-24f;
    } else {
        uint32_t widened = exponent == 31 ? 255 : (uint32_t)exponent + 112;
        uint32_t bits = widened << 23 | (uint32_t)fraction << 13;
        memcpy(&magnitude, &bits, sizeof magnitude);
    }
    return half & 0x8000 ? -magnitude : magnitude;
}

#ifdef __x86_64__
__attribute__((target("avx,f16c"))) static size_t decode_halves_f16c(const uint16_t *halves,
                                                                     size_t count, float *values)
{
    size_t done = 0;
    for (; done + 8 <= count; done += 8)
        _mm256_storeu_ps(values + done,
                         _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(halves + done))));
    return done;
}
#endif

static void decode_halves(const uint16_t *halves, size_t count, float *values)
{
    size_t done = 0;
#ifdef __x86_64__
    /* Every processor with AVX2 has F16C, which not every compiler can ask about. */
    if (__builtin_cpu_supports("avx2"))
        done = decode_halves_f16c(halves, count, values);
#endif
    for (; done < count; done++)
        values[done] = half_to_float(halves[done]);
}

static uint16_t float_to_half(float value)
{
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (!(magnitude < 65520))
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    if (magnitude < 0x1p-14f)
        return sign | (uint16_t)lrintf(magnitude * 0x1p24f);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits += 0xfff + (bits >> 13 & 1);
    return sign | (uint16_t)((bits >> 13) - (112 << 10));
}

#ifdef __x86_64__
__attribute__((target("avx,f16c"))) static size_t encode_halves_f16c(const float *values,
                                                                     size_t count, uint16_t *halves)
{
    size_t done = 0;
    for (; done + 8 <= count; done += 8)
        _mm_storeu_si128((__m128i *)(halves + done), _mm256_cvtps_ph(_mm256_loadu_ps(values + done),
                                                                     _MM_FROUND_TO_NEAREST_INT));
    return done;
}
#endif

void firn_pixels_encode_float16(const float *values, size_t count, uint16_t *halves)
{
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        done = encode_halves_f16c(values, count, halves);
#endif
    for (; done < count; done++)
        halves[done] = float_to_half(values[done]);
}

typedef union {
    int8_t int8[RUN];
    uint8_t uint8[RUN];
    int16_t int16[RUN];
    uint16_t uint16[RUN];
    uint32_t uint32[RUN];
} stored_run;

FIRN_WIDE_CLONES static void decode_run(firn_pixel_format format, stored_run *restrict run,
                                        size_t count, float *restrict values)
{
    if (format.swapped && firn_pixels_bytes(format, 2) == 4)
        for (size_t i = 0; i < count; i++)
            run->uint16[i] = __builtin_bswap16(run->uint16[i]);

    switch (format.type) {
    case FIRN_PIXEL_UINT4:
        for (size_t i = 0; i < count / 2; i++) {
            values[2 * i] = run->uint8[i] & 15;
            values[2 * i + 1] = run->uint8[i] >> 4;
        }
        break;
    case FIRN_PIXEL_INT8:
        for (size_t i = 0; i < count; i++)
            values[i] = run->int8[i];
        break;
    case FIRN_PIXEL_INT16:
        for (size_t i = 0; i < count; i++)
            values[i] = run->int16[i];
        break;
    case FIRN_PIXEL_UINT16:
        for (size_t i = 0; i < count; i++)
            values[i] = run->uint16[i];
        break;
    case FIRN_PIXEL_FLOAT16:
        decode_halves(run->uint16, count, values);
        break;
    case FIRN_PIXEL_FLOAT32:
        if (format.swapped)
            for (size_t i = 0; i < count; i++)
                run->uint32[i] = __builtin_bswap32(run->uint32[i]);
        memcpy(values, run->uint32, count * sizeof *values);
        break;
    }
}

void firn_pixels_decode(firn_pixel_format format, const void *stored, size_t count, float *values)
{
    if (format.type == FIRN_PIXEL_FLOAT32 && !format.swapped) {
        if (stored != values)
            memcpy(values, stored, count * sizeof *values);
        return;
    }
    /* Going forwards, a run's output never reaches the stored pixels of the next run. */
    stored_run run;
    for (size_t first = 0; first < count; first += RUN) {
        size_t length = count - first < RUN ? count - first : RUN;
        memcpy(&run, (const char *)stored + firn_pixels_bytes(format, first),
               firn_pixels_bytes(format, length));
        decode_run(format, &run, length, values + first);
    }
}

/* Of differences from a pivot, so that a large mean does not drown the variance. */
typedef struct {
    double count, sum, squares;
} moments;

FIRN_WIDE_CLONES static void add_run(const float *values, size_t count, float pivot, moments *total,
                                     firn_pixel_statistics *statistics)
{
    float sum = 0, squares = 0, least = statistics->minimum, most = statistics->maximum;
#pragma omp simd reduction(+ : sum, squares) reduction(min : least) reduction(max : most)
    for (size_t i = 0; i < count; i++) {
        float value = values[i], difference = value - pivot;
        sum += difference;
        squares += difference * difference;
        least = value < least ? value : least;
        most = value > most ? value : most;
    }
    statistics->minimum = least;
    statistics->maximum = most;
    *total = (moments){total->count + (double)count, total->sum + sum, total->squares + squares};
}

FIRN_WIDE_CLONES static void add_marked_run(const float *values, const uint8_t *marks, size_t count,
                                            float pivot, moments *total)
{
    float sum = 0, squares = 0;
    int marked = 0;
#pragma omp simd reduction(+ : sum, squares, marked)
    for (size_t i = 0; i < count; i++) {
        float difference = (values[i] - pivot) * (float)marks[i];
        sum += difference;
        squares += difference * difference;
        marked += marks[i];
    }
    *total = (moments){total->count + marked, total->sum + sum, total->squares + squares};
}

static double deviation_of(moments total)
{
    double mean = total.sum / total.count;
    return sqrt(fmax(0, total.squares / total.count - mean * mean));
}

static float median_of_three(float a, float b, float c)
{
    return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

firn_pixel_statistics firn_pixels_measure(const float *values, const uint8_t *marks, size_t count)
{
    firn_pixel_statistics statistics = {.minimum = values[0], .maximum = values[0]};
    float pivot = median_of_three(values[0], values[count / 2], values[count - 1]);
    moments all = {0}, marked = {0};
    for (size_t first = 0; first < count; first += RUN) {
        size_t length = count - first < RUN ? count - first : RUN;
        add_run(values + first, length, pivot, &all, &statistics);
        if (marks)
            add_marked_run(values + first, marks + first, length, pivot, &marked);
    }
    statistics.finite = isfinite(all.squares);
    statistics.mean = pivot + all.sum / all.count;
    statistics.deviation = deviation_of(all);
    if (marked.count > 0) {
        statistics.marked_mean = pivot + marked.sum / marked.count;
        statistics.marked_deviation = deviation_of(marked);
    }
    return statistics;
}

/* Chan, Golub and LeVeque's update. */
firn_pixel_statistics firn_pixels_merge(const firn_pixel_statistics *first, size_t first_count,
                                        const firn_pixel_statistics *second, size_t second_count)
{
    if (first_count == 0)
        return *second;
    double share = (double)second_count / (double)(first_count + second_count);
    double step = second->mean - first->mean;
    return (firn_pixel_statistics){
        .finite = first->finite && second->finite,
        .minimum = fminf(first->minimum, second->minimum),
        .maximum = fmaxf(first->maximum, second->maximum),
        .mean = first->mean + share * step,
        .deviation =
            sqrt((1 - share) * first->deviation * first->deviation +
                 share * second->deviation * second->deviation + share * (1 - share) * step * step),
    };
}

size_t firn_pixels_find_non_finite(const float *values, size_t count)
{
    size_t i = 0;
    while (i < count && isfinite(values[i]))
        i++;
    return i;
}
