#include "io/images/check.h"

#include <math.h>

/* The squares of larger values, summed over an image, overflow single precision. */
#define LARGEST_VALUE 1e15f

#define OUTLIER_FACTOR 100
#define OUTLIER_SHARE 0.005

static bool has_outlier(const float *image, size_t count, const firn_pixel_statistics *statistics)
{
    double reach =
        fmax(statistics->maximum - statistics->mean, statistics->mean - statistics->minimum);
    /* With an outlier the variance is below (SHARE + 1 / FACTOR^2) reach^2, so reach is above 14
     * deviations, and ordinary images need no second pass. */
    if (reach < 12 * statistics->deviation)
        return false;
    size_t far_count = 0;
    float mean = (float)statistics->mean, limit = (float)(reach / OUTLIER_FACTOR);
    for (size_t i = 0; i < count; i++)
        far_count += fabsf(image[i] - mean) > limit;
    return (double)far_count <= OUTLIER_SHARE * (double)count;
}

static size_t find_furthest(const float *image, size_t count, double centre)
{
    size_t furthest = 0;
    for (size_t i = 1; i < count; i++)
        if (fabs(image[i] - centre) > fabs(image[furthest] - centre))
            furthest = i;
    return furthest;
}

static firn_status refuse_pixel(const float *image, int box_px, size_t pixel, const char *cause,
                                firn_error *err)
{
    return firn_fail(err, FIRN_BAD_INPUT, "pixel (%d, %d) is %s (%g)", (int)pixel % box_px,
                     (int)pixel / box_px, cause, image[pixel]);
}

firn_status firn_image_check(const float *image, int box_px, const uint8_t *background,
                             firn_pixel_statistics *statistics, firn_error *err)
{
    size_t count = (size_t)box_px * (size_t)box_px;
    *statistics = firn_pixels_measure(image, background, count);

    if (!statistics->finite || fmaxf(statistics->maximum, -statistics->minimum) > LARGEST_VALUE) {
        size_t pixel = firn_pixels_find_non_finite(image, count);
        if (pixel < count)
            return refuse_pixel(image, box_px, pixel, "not finite", err);
        return refuse_pixel(image, box_px, find_furthest(image, count, 0), "an extreme outlier",
                            err);
    }
    if (statistics->minimum == statistics->maximum)
        return firn_fail(err, FIRN_BAD_INPUT, "the image is constant (%g)", statistics->minimum);
    if (has_outlier(image, count, statistics))
        return refuse_pixel(image, box_px, find_furthest(image, count, statistics->mean),
                            "an extreme outlier", err);
    return FIRN_OK;
}
