/* The description of a search, made from the model: grids, priors and masks. */
#ifndef FIRN_ENGINE_SEARCH_PLAN_H
#define FIRN_ENGINE_SEARCH_PLAN_H

#include "engine/iteration.h"

/* The search of one half set and one geometry, and what it points to. */
struct firn_search_plan {
    firn_search search;
    const firn_engine_options *options;
    const firn_dataset *data;
    firn_model *model;
    const firn_symmetry *symmetry;
    const firn_directions *directions;
    const firn_iteration *step;
    int half; /* of the model */
    double pixel_angstrom;

    /* Spectra of the search have the images' shells, of which the first ones are in the model. */
    int shell_count, modelled_shell_count;
    int *model_shell; /* [modelled shell] */

    firn_shift *shifts; /* coarse, then fine */
    float *direction_prior, *class_prior;
    bool *scale_shells;
    double *class_shift_sums;
    struct firn_class_prior_means *class_prior_means;
    double *log_normaliser; /* [optics group]: the sum of ln(2 pi sigma^2) over the plane */
};

/* The number of a particle's priors on shifts. */
static inline int firn_shift_prior_count(const firn_iteration *step, const firn_model_shape *shape)
{
    return step->offsets->count * (step->modes.shift_prior_by_class ? shape->class_count : 1);
}

/* For workers. Borrows its arguments, and takes firn_iteration_imaging for itself. *plan starts as
 * {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_search_plan_make(const firn_engine *engine, firn_iteration *step,
                                                 int run, firn_search_plan *plan, firn_error *err);

void firn_search_plan_release(firn_search_plan *plan);

#endif
