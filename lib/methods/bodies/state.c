#include "methods/bodies/state.h"

static const firn_attachment_kind bodies_kind = {FIRN_ONE_ITEM, sizeof(firn_bodies)};
static const firn_attachment_kind poses_kind = {FIRN_ITEM_BY_CLASS_AND_PARTICLE,
                                                sizeof(firn_particle_pose)};

const firn_bodies *firn_bodies_of(const firn_model *model)
{
    return firn_model_attached(model, &bodies_kind);
}

firn_particle_pose *firn_body_poses_of(const firn_model *model)
{
    return firn_model_attached(model, &poses_kind);
}

firn_status firn_bodies_attach(const firn_bodies *bodies, firn_model *model, firn_error *err)
{
    FIRN_TRY(firn_model_attach(model, &bodies_kind, err));
    FIRN_TRY(firn_model_attach(model, &poses_kind, err));
    *(firn_bodies *)firn_model_attached(model, &bodies_kind) = *bodies;
    for (int64_t i = 0; i < bodies->count * model->shape.particle_count; i++)
        firn_body_poses_of(model)[i] = FIRN_BODY_AT_REST;
    return FIRN_OK;
}
