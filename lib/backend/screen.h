/* The screen of a global pass 1: approximate scores that tell which views are worth exact ones.
 *
 * On rings around the origin a slice is a sum of angular waves, and a turn in its plane only
 * changes their phases. The radial profiles of each harmonic have few principal components (Zhao
 * and Singer 2013, J. Opt. Soc. Am. A 30, 871). A feature is such a profile times a wave. Features
 * hold nearly all that tells slices apart in a quarter as many numbers as their pixels do, and what
 * they leave out is known for each direction, which bounds the error of a score.
 *
 * A backend plans the screen, samples some slices on its polar grid, fits the features to their
 * covariance, and then expands the slice at psi = 0 of every class and direction. */
#ifndef FIRN_BACKEND_SCREEN_H
#define FIRN_BACKEND_SCREEN_H

#include "backend/screen_math.h"
#include "backend/search.h"
#include "base/buffer.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    FIRN_SCREEN_SAMPLES = 256,      /* slices that are enough for the covariance */
    FIRN_SCREEN_LARGEST_SIZE = 128, /* of pass 1; the covariance grows with its cube */
    FIRN_SCREEN_MOST_LEADERS = 16,
    FIRN_SCREEN_MOST_WAVES = 4 * FIRN_SCREEN_LARGEST_SIZE,
    FIRN_SCREEN_MOST_POWERS = FIRN_POWER_WAVES * FIRN_SCREEN_LARGEST_SIZE,
};

typedef struct {
    firn_screen_rule rule;
    firn_polar_grid polar;
    int wave_count;     /* twice the number of angles, and of harmonics */
    float *qx, *qy;     /* [ring][angle], as in firn_plane */
    float *waves;       /* [angle][wave]: from the values on a ring to its waves */
    float *ring_weight; /* from a ring's mean power to its share of a typical sum of w |P|^2 */

    /* The fit. Features 2i and 2i + 1 are the cosine and sine of one profile, or two profiles of
     * harmonic 0. Their coefficients have a mean square of 1. */
    int feature_count;
    int32_t *feature_wave;
    float *analysis; /* [feature][ring]: from that wave of each ring to the coefficient */
    float *profile;  /* [feature][ring]: and back */
    float *strength; /* [feature]: its weighted power, for a coefficient of 1 */
    float *omitted;  /* [ring]: the power left out, scaled to a weighted sum of 1 */

    /* To expand an image, features stand as the real and imaginary parts of so many slices. */
    int column_count;
    int32_t *feature_column;
} firn_screen;

/* Whether a search with so many classes and directions can have a screen, and is likely to gain.
 * Making one takes as long as scoring least_pairs pairs of a particle and a slice. */
bool firn_screen_pays(const firn_search *search, int64_t direction_count, double least_pairs);

/* Both take their memory from the pool. */
FIRN_NODISCARD firn_status firn_screen_plan(const firn_search *search, firn_pool *pool,
                                            firn_screen *screen, firn_error *err);

/* covariance is [harmonic][ring][ring], the mean over slices of the products of their cosine waves
 * plus those of their sine waves. It is used up. Slices without power give no features. */
FIRN_NODISCARD firn_status firn_screen_fit(const firn_plane *plane, float *covariance,
                                           firn_pool *pool, firn_screen *screen, firn_error *err);

/* A particle's weights w p^2 are summed against this many functions: each power wave of each ring,
 * and last the power left out. */
FIRN_MATH int firn_screen_power_count(const firn_screen *screen)
{
    return FIRN_POWER_WAVES * screen->polar.ring_count + 1;
}

/* The features and those functions at a point of a slice. */
FIRN_MATH void firn_screen_evaluate(const firn_screen *screen, float qx, float qy, float *features,
                                    float *powers)
{
    firn_polar_grid polar = screen->polar;
    float radius = hypotf(qx, qy), angle = atan2f(qy, qx), waves[FIRN_SCREEN_MOST_WAVES];
    for (int wave = 0; wave < screen->wave_count; wave++)
        waves[wave] = firn_wave(wave, angle);
    int last = firn_screen_power_count(screen) - 1;
    for (int f = 0; f < screen->feature_count; f++)
        features[f] = 0;
    powers[last] = 0;
    for (int ring = 0; ring < polar.ring_count; ring++) {
        float share = firn_ring_share(polar, ring, radius);
        for (int i = 0; i < FIRN_POWER_WAVES; i++)
            powers[i * polar.ring_count + ring] = share * waves[firn_power_wave(i)];
        if (share == 0)
            continue;
        powers[last] += share * screen->omitted[ring];
        for (int64_t f = 0; f < screen->feature_count; f++)
            features[f] += share * screen->profile[f * polar.ring_count + ring] *
                           waves[screen->feature_wave[f]];
    }
    powers[last] = fmaxf(powers[last], 0);
}

#ifdef __cplusplus
}
#endif

#endif
