/* The description of a search, made from the model: grids, priors and masks. */
#ifndef FIRN_ENGINE_SEARCH_PLAN_H
#define FIRN_ENGINE_SEARCH_PLAN_H

#include "engine/iteration.h"
#include "geometry/grid.h"

/* The search of one half set and one geometry, and what it points to. */
typedef struct {
    firn_search search;
    const firn_refinement *job;
    const firn_iteration *step;
    const firn_offsets *offsets;
    int half; /* of the model */
    double pixel_angstrom;

    /* Spectra of the search have the images' shells, of which the first ones are in the model. */
    int shell_count, modelled_shell_count;
    int *model_shell; /* [modelled shell] */

    firn_shift *shifts; /* coarse, then fine */
    float *direction_prior, *class_prior;
    bool *scale_shells;
    double *class_shift_sums;
    double *log_normaliser; /* [optics group]: the sum of ln(2 pi sigma^2) over the plane */
} firn_search_plan;

/* Whether each class has its own prior on shifts. Segments have one across their filament. */
static inline bool firn_has_class_offsets(const firn_refinement *job)
{
    return job->model->shape.planar && !firn_helix_has_symmetry(&job->settings->helix);
}

static inline int firn_shift_prior_count(const firn_refinement *job, const firn_offsets *offsets)
{
    return offsets->count * (firn_has_class_offsets(job) ? job->model->shape.class_count : 1);
}

/* For workers. Borrows its arguments, and takes firn_iteration_imaging for itself. *plan starts as
 * {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_search_plan_make(const firn_refinement *job, firn_iteration *step,
                                                 const firn_offsets *offsets, int run,
                                                 firn_search_plan *plan, firn_error *err);

void firn_search_plan_release(firn_search_plan *plan);

#endif
