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
    double mean, variance;
} firn_normal_law;

typedef struct {
    double shares[FIRN_KIND_COUNT];
    firn_normal_law log_scale;  /* of a particle's match over its full match */
    firn_normal_law chances[2]; /* of the match of dull and of bright junk, over its contrast */
    firn_normal_law leftover;   /* of particles and dull junk */
    firn_normal_law log_excess; /* of what bright junk leaves beyond that */
} firn_junk_mixture;

/* Junk has no share unless it explains the images clearly better. */
firn_junk_mixture firn_junk_mixture_fit(const firn_image_fit *fits, int64_t count);

double firn_junk_probability(const firn_junk_mixture *mixture, firn_image_fit fit);

#endif
