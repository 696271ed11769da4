/* The particles' viewing directions, for those who take them from a function. */
#ifndef FIRN_ENGINE_VIEWS_H
#define FIRN_ENGINE_VIEWS_H

#include "engine/model.h"

/* assignments is an array of firn_assignment. */
static inline firn_vector firn_assigned_direction(const void *assignments, int64_t particle)
{
    const firn_assignment *pose = (const firn_assignment *)assignments + particle;
    return firn_viewing_direction(pose->rot_deg, pose->tilt_deg);
}

#endif
