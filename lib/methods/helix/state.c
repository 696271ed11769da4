#include "methods/helix/state.h"

static const firn_attachment_kind helices = {FIRN_ITEM_BY_CLASS, sizeof(firn_helix)};
static const firn_attachment_kind segments = {FIRN_ITEM_BY_PARTICLE, sizeof(firn_segment)};
static const firn_attachment_kind axial_grid = {FIRN_ONE_ITEM, sizeof(firn_axial_grid)};

firn_status firn_helix_attach(firn_model *model, firn_error *err)
{
    FIRN_TRY(firn_model_attach(model, &helices, err));
    FIRN_TRY(firn_model_attach(model, &axial_grid, err));
    return firn_shape_is_2d(&model->shape) ? FIRN_OK : firn_model_attach(model, &segments, err);
}

firn_helix *firn_helices_of(const firn_model *model)
{
    return firn_model_attached(model, &helices);
}

firn_segment *firn_segments_of(const firn_model *model)
{
    return firn_model_attached(model, &segments);
}

firn_axial_grid *firn_axial_grid_of(const firn_model *model)
{
    return firn_model_attached(model, &axial_grid);
}

firn_helix firn_helix_of_class(const firn_model *model, int class_index)
{
    return firn_helices_of(model) ? firn_helices_of(model)[class_index] : (firn_helix){0};
}

double firn_filament_psi_deg(const firn_particles *particles, const firn_model *model, int64_t id)
{
    const double *priors = particles->psi_prior_deg;
    return priors && !isnan(priors[id]) ? priors[id] : model->assignments[id].psi_deg;
}
