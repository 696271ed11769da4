/* Rotational averages of images, and the one that a map predicts. They need no poses. */
#ifndef FIRN_JOB_RADIAL_PROFILE_H
#define FIRN_JOB_RADIAL_PROFILE_H

#include "engine/model.h"
#include "io/particles/particles.h"

enum { FIRN_RING_COUNT = 32 };

/* Rings of equal width, out to half the model's box. An image's ring may have no pixels. */
typedef struct {
    double sums[FIRN_RING_COUNT], areas[FIRN_RING_COUNT];
} firn_radial_profile;

/* About the particle's centre, as far as the table knows it. */
firn_radial_profile firn_radial_profile_of_image(const firn_model_shape *shape,
                                                 const firn_particles *particles, int64_t id, int k,
                                                 const float *image);

/* What the mean image would be at low resolution: all views alike, or a helix from the side, with
 * the particles' mean CTF. Each ring has area 1. */
firn_radial_profile firn_radial_profile_of_map(const firn_model_shape *shape,
                                               const firn_particles *particles,
                                               firn_ctf_mode ctf_mode, bool helical,
                                               const float *map);

void firn_radial_profile_add(const firn_radial_profile *term, firn_radial_profile *sum);

typedef struct {
    double gain, correlation; /* both 0 if either profile is flat */
} firn_profile_fit;

/* Fits `seen` as a constant plus gain times `model`, weighted by the areas of `seen`. */
firn_profile_fit firn_radial_profile_fit(const firn_radial_profile *seen,
                                         const firn_radial_profile *model);

#endif
