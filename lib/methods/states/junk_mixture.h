/* Three kinds of image: particles; junk that is as dull as noise; and junk with contrast of its
 * own, such as ice. All functions are pure. */
#ifndef FIRN_METHODS_STATES_JUNK_MIXTURE_H
#define FIRN_METHODS_STATES_JUNK_MIXTURE_H

#include <stdint.h>

typedef struct {
    /* In deviations of the noise: how well the image matches the detail of its best map, and how
     * well a usual particle would. */
    float match, full_match;
    /* The coarse power that the map leaves, over the usual. */
    float leftover;
} firn_image_fit;

enum { FIRN_PARTICLE_KIND, FIRN_DULL_KIND, FIRN_BRIGHT_KIND, FIRN_KIND_COUNT };

typedef struct {
    double shares[FIRN_KIND_COUNT];
    double log_scale, log_scale_variance; /* of a particle's match over its full match */
    double chance, chance_variance;       /* of the match of dull junk */
    double leftover, leftover_variance;   /* of particles and dull junk */
    double excess;                        /* the mean by which bright junk leaves more */
} firn_junk_mixture;

/* Junk has no share unless it explains the images clearly better. */
firn_junk_mixture firn_junk_mixture_fit(const firn_image_fit *fits, int64_t count);

double firn_junk_probability(const firn_junk_mixture *mixture, firn_image_fit fit);

#endif
