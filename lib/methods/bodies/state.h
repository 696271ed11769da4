/* What a multi-body refinement keeps in the model. */
#ifndef FIRN_METHODS_BODIES_STATE_H
#define FIRN_METHODS_BODIES_STATE_H

#include "engine/model.h"
#include "methods/bodies/body.h"

/* Gives the model the bodies, whose masks and names it borrows, and puts all at rest. */
FIRN_NODISCARD firn_status firn_bodies_attach(const firn_bodies *bodies, firn_model *model,
                                              firn_error *err);

/* Both are NULL for a model of another method. The poses are [body][particle]. */
const firn_bodies *firn_bodies_of(const firn_model *model);
firn_particle_pose *firn_body_poses_of(const firn_model *model);

#endif
