/* A lane's particles: what the device is told of them, and what their posteriors do to the model.
 */
#ifndef FIRN_METHODS_TILTS_PARTICLES_H
#define FIRN_METHODS_TILTS_PARTICLES_H

#include "methods/tilts/lane.h"

/* Makes the particle the lane's member m. Its images go to images + particle->first_image. */
FIRN_NODISCARD firn_status firn_tilt_describe(firn_tilt_lane *lane, int m, int64_t id,
                                              firn_tilt_particle *particle, firn_tilt_image *images,
                                              firn_error *err);

/* Replaces the member's assignment in the model, and adds to the sums, as one thread at a time. A
 * particle counts once, with the mean spectra of its images. It overwrites the device's totals. */
FIRN_NODISCARD firn_status firn_tilt_assign(const firn_tilt_plan *plan, firn_tilt_member *member,
                                            float *totals, firn_statistics *sums, firn_error *err);

#endif
