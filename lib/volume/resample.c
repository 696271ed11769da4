#include "volume/resample.h"

#include "base/alloc.h"
#include "base/math.h"

/* The share of an old sample in a new one that lies `distance` old pixels away. */
static double series_weight(double distance, int box, double highest_frequency)
{
    double sum = 1;
    for (int k = 1; k <= highest_frequency; k++)
        sum += (2 * k == box ? 1 : 2) * cos(2 * FIRN_PI * k * distance / box);
    return sum / box;
}

/* weights is [new][old] and starts as zeros. */
static void fill_weights(firn_map_grid from, firn_map_grid to, float *weights)
{
    double step = to.pixel_angstrom / from.pixel_angstrom;
    double highest_frequency = 0.5 * from.box_px / fmax(step, 1);
#pragma omp parallel for
    for (int i = 0; i < to.box_px; i++) {
        double position = (i - to.box_px / 2) * step + from.box_px / 2;
        float *row = weights + (size_t)i * from.box_px;
        if (position < -0.5 || position >= from.box_px - 0.5)
            continue;
        if (step == 1) {
            row[(int)position] = 1;
            continue;
        }
        for (int k = 0; k < from.box_px; k++)
            row[k] = (float)series_weight(position - k, from.box_px, highest_frequency);
    }
}

/* Resamples the slowest axis and makes it the fastest: in is [old][rest] and out is [rest][new].
 * One such turn for each axis restores their order. */
static void resample_and_turn(const float *in, const float *weights, int old_count, int new_count,
                              int64_t rest, float *out)
{
    enum { STRIP = 64 };
#pragma omp parallel for
    for (int64_t first = 0; first < rest; first += STRIP) {
        int width = rest - first < STRIP ? (int)(rest - first) : STRIP;
        for (int i = 0; i < new_count; i++) {
            float sums[STRIP] = {0};
            for (int k = 0; k < old_count; k++) {
                float weight = weights[(size_t)i * old_count + k];
                if (weight == 0)
                    continue;
                for (int c = 0; c < width; c++)
                    sums[c] += weight * in[k * rest + first + c];
            }
            for (int c = 0; c < width; c++)
                out[(first + c) * new_count + i] = sums[c];
        }
    }
}

firn_status firn_map_resample(const float *map, firn_map_grid from, firn_map_grid to, float **out,
                              firn_error *err)
{
    int64_t old = from.box_px, new = to.box_px;
    int64_t rests[3] = {old * old, old * new, new *new};
    float *weights = NULL, *turned = NULL;
    firn_status status = FIRN_ALLOCATE(weights, old * new, err);
    if (status == FIRN_OK)
        fill_weights(from, to, weights);
    for (int turn = 0; turn < 3 && status == FIRN_OK; turn++) {
        float *next = NULL;
        status = FIRN_ALLOCATE(next, rests[turn] * new, err);
        if (status == FIRN_OK)
            resample_and_turn(turned ? turned : map, weights, from.box_px, to.box_px, rests[turn],
                              next);
        free(turned);
        turned = next;
    }
    free(weights);
    *out = turned;
    return status;
}

struct firn_image_resampler {
    int old_box, new_box;
    float *weights, *turned;
};

firn_status firn_image_resampler_create(firn_map_grid from, firn_map_grid to,
                                        firn_image_resampler **out, firn_error *err)
{
    firn_image_resampler *resampler = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(resampler, 1, err));
    *resampler = (firn_image_resampler){.old_box = from.box_px, .new_box = to.box_px};
    int64_t count = (int64_t)from.box_px * to.box_px;
    firn_status status = FIRN_ALLOCATE(resampler->weights, count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(resampler->turned, count, err);
    if (status != FIRN_OK) {
        firn_image_resampler_free(resampler);
        return status;
    }
    fill_weights(from, to, resampler->weights);
    *out = resampler;
    return FIRN_OK;
}

void firn_image_resampler_free(firn_image_resampler *resampler)
{
    if (!resampler)
        return;
    free(resampler->weights);
    free(resampler->turned);
    free(resampler);
}

void firn_image_resampler_apply(firn_image_resampler *resampler, const float *image, float *out)
{
    int old = resampler->old_box, new = resampler->new_box;
    resample_and_turn(image, resampler->weights, old, new, old, resampler->turned);
    resample_and_turn(resampler->turned, resampler->weights, old, new, new, out);
}

typedef struct {
    const firn_fourier *from;
    const float *gains;
    int squared_radius;
    float scale;
    double rad_per_step; /* the centre of an odd box is not the middle of the field */
} added_field;

static void add_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const added_field *a = context;
    const firn_ball *ball = &a->from->ball;
    if (y < ball->lowest || y > ball->highest || z < ball->lowest || z > ball->highest)
        return;
    int held = firn_ball_row_length(ball, y, z), wanted = firn_row_length(a->squared_radius, y, z);
    count = count < held ? count : held;
    count = count < wanted ? count : wanted;
    const firn_complex *terms = firn_fourier_at(a->from, y, z);
    for (int x = 0; x < count; x++) {
        firn_complex term = firn_complex_scaled(
            terms[x], a->gains ? a->scale * a->gains[x * x + y * y + z * z] : a->scale);
        if (a->rad_per_step != 0)
            term = firn_complex_product(term, firn_phasor(a->rad_per_step * (x + y + z)));
        row[x] = (firn_complex){row[x].re + term.re, row[x].im + term.im};
    }
}

void firn_fourier_add(const firn_fourier *from, const float *gains, int squared_radius,
                      firn_fourier *to)
{
    double old = from->box_px, new = to->box_px;
    added_field field = {from, gains, squared_radius, (float)pow(new / old, to->dimensions),
                         FIRN_PI * (from->box_px % 2 / old - to->box_px % 2 / new)};
    firn_fourier_visit(to, add_row, &field);
}

void firn_fourier_rescale(firn_fourier *from, firn_fourier *to, const float *values, float *out)
{
    int nyquist = from->box_px / 2;
    firn_ball shared = to->box_px <= from->box_px ? firn_ball_whole(to->box_px, to->dimensions)
                                                  : firn_fourier_ball(from, nyquist * nyquist);
    firn_fourier_forward_within(from, values, shared);
    firn_fourier_clear(to, shared);
    firn_fourier_add(from, NULL, shared.squared_radius, to);
    firn_fourier_inverse(to, out);
}
