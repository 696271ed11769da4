/* Tilt stacks for backend/posed.h, to which each of their images is a particle.
 *
 * A stack's turns are about its own axes, and its shifts are along its own x and y. The shift along
 * z has no term, so what it explains is taken out of the products. */
#ifndef FIRN_METHODS_VARIABILITY_OBSERVATIONS_H
#define FIRN_METHODS_VARIABILITY_OBSERVATIONS_H

#include "backend/posed.h"
#include "engine/dataset.h"
#include "engine/model.h"

/* Both take stacks, of which they read only the ids, and stand in for the operation of that name.
 * poses is by id. */
FIRN_NODISCARD firn_status firn_observations_multiply(firn_posed_images *images,
                                                      const firn_dataset *data,
                                                      const firn_assignment *poses,
                                                      const firn_posed_terms *terms,
                                                      const firn_posed_particle *stacks, int count,
                                                      float *products, firn_error *err);

FIRN_NODISCARD firn_status firn_observations_insert(
    firn_posed_images *images, const firn_dataset *data, const firn_assignment *poses,
    const firn_posed_terms *terms, const firn_posed_particle *stacks, int count,
    const firn_posed_insertion *insertion, firn_error *err);

#endif
