#include "io/images/background.h"

#include <complex.h>

#include "base/math.h"
#include "base/sort.h"

/* How far a stack's median background may be from mean 0, and from deviation 1 as a factor. The
 * median of n images gets SCATTER / sqrt(n) more, on the mean and on the factor's logarithm. */
#define MEAN_TOLERANCE 0.2
#define DEVIATION_TOLERANCE 1.25
#define SCATTER 0.6

/* No neighbour or edge takes the corners of a normalised image this far. */
#define WILD_MEAN 3.0
#define WILD_DEVIATION 4.0

/* Corners below this share of the whole image's deviation mean thrice as much signal as noise. */
#define NOISELESS_SHARE 0.5

/* The same for the noise floor, where a small box has signal in its corners too. */
#define NOISELESS_FLOOR 0.2

/* The root mean square of a CTF. Noise that was multiplied after its normalisation keeps this. */
#define CTF_GAIN 0.7

void firn_background_mark(int box_px, uint8_t *marks)
{
    size_t count = (size_t)box_px * (size_t)box_px;
    for (size_t i = 0; i < count; i++) {
        int dx = (int)i % box_px - box_px / 2, dy = (int)i / box_px - box_px / 2;
        marks[i] = marks[(dx * dy > 0 ? 1 : 2) * count + i] =
            4 * (dx * dx + dy * dy) > box_px * box_px;
    }
}

firn_background firn_background_measure(const float *image, int box_px, const uint8_t *marks,
                                        bool segment)
{
    size_t count = (size_t)box_px * (size_t)box_px;
    firn_pixel_statistics found = firn_pixels_measure(image, marks + (segment ? count : 0), count);
    if (segment) {
        firn_pixel_statistics other = firn_pixels_measure(image, marks + 2 * count, count);
        if (other.marked_deviation < found.marked_deviation)
            found = other;
    }
    return (firn_background){found.marked_mean, found.marked_deviation,
                             found.finite ? found.deviation : 0};
}

double firn_background_noise_floor(const float *image, int box_px, double mean)
{
    enum { SIDE = 4 };
    double power = 0;
    for (int i = 0; i < SIDE; i++) {
        int kx = box_px / 2 - i;
        double complex sums[SIDE] = {0}, step = cexp(2 * FIRN_PI * I * kx / box_px);
        for (int y = 0; y < box_px; y++) {
            double complex row = 0;
            for (int x = 0; x < box_px; x++)
                row = row * step + (image[y * box_px + x] - mean);
            for (int j = 0; j < SIDE; j++) {
                int ky = box_px / 2 + j - 1;
                sums[j] += row * cexp(2 * FIRN_PI * I * ky * y / box_px);
            }
        }
        for (int j = 0; j < SIDE; j++)
            power += creal(sums[j] * conj(sums[j]));
    }
    return sqrt(power) / (SIDE * box_px);
}

static bool is_within(double mean, double deviation, double mean_limit, double factor)
{
    return fabs(mean) <= mean_limit && deviation <= factor && deviation * factor >= 1;
}

static bool is_tolerable(double mean, double deviation, int image_count)
{
    double scatter = SCATTER / sqrt(image_count);
    return is_within(mean, deviation, MEAN_TOLERANCE + scatter, DEVIATION_TOLERANCE * exp(scatter));
}

bool firn_background_is_normal(double mean, double deviation)
{
    return is_tolerable(mean, deviation, FIRN_BACKGROUND_SAMPLE);
}

static double median(double *values, int count)
{
    firn_sort_reals(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

firn_stack_kind firn_background_judge(const firn_background *sample, const double *floors,
                                      int count, bool premultiplied)
{
    double means[FIRN_BACKGROUND_SAMPLE], deviations[FIRN_BACKGROUND_SAMPLE];
    double shares[FIRN_BACKGROUND_SAMPLE], noise[FIRN_BACKGROUND_SAMPLE];
    int used = 0;
    for (const firn_background *one = sample; one < sample + count; one++) {
        if (!(one->image_deviation > 0))
            continue;
        noise[used] = floors[one - sample];
        means[used] = one->mean;
        deviations[used] = one->deviation;
        shares[used++] = one->deviation / one->image_deviation;
    }
    if (used == 0)
        return FIRN_STACK_NORMALISED;
    double mean = median(means, used), deviation = median(deviations, used);
    double noise_floor = median(noise, used);
    if (median(shares, used) < NOISELESS_SHARE || noise_floor < NOISELESS_FLOOR * deviation)
        return FIRN_STACK_NOISELESS;
    if (premultiplied && deviation < 1)
        deviation = fmin(1, deviation / CTF_GAIN);
    if (is_tolerable(mean, deviation, used))
        return FIRN_STACK_NORMALISED;
    bool strong_on_unit_noise =
        deviation > DEVIATION_TOLERANCE * noise_floor &&
        is_within(mean / deviation, noise_floor, 2 * MEAN_TOLERANCE, DEVIATION_TOLERANCE);
    return strong_on_unit_noise ? FIRN_STACK_NOISELESS : FIRN_STACK_UNNORMALISED;
}

bool firn_background_is_off(firn_background background, firn_stack_kind kind)
{
    if (kind == FIRN_STACK_NOISELESS)
        return fabs(background.mean) > background.image_deviation;
    return kind == FIRN_STACK_UNNORMALISED ||
           !is_within(background.mean, fmax(background.deviation, background.image_deviation / 2),
                      WILD_MEAN, WILD_DEVIATION);
}

void firn_background_normalise(firn_background background, firn_stack_kind kind, int box_px,
                               float *image)
{
    /* Corners that were padded or masked are no measure of the noise. */
    double deviation = fmax(background.deviation, background.image_deviation / 4);
    float mean = (float)background.mean;
    float gain = kind == FIRN_STACK_NOISELESS ? 1 : (float)(1 / deviation);
    for (int i = 0; i < box_px * box_px; i++)
        image[i] = (image[i] - mean) * gain;
}
