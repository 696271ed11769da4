#include "job/refinement.h"

#include "methods/auto_refine/method.h"
#include "methods/bodies/files.h"
#include "methods/bodies/method.h"
#include "methods/class2d/method.h"
#include "methods/class3d/method.h"
#include "methods/ctf/method.h"
#include "methods/external/method.h"
#include "methods/gradient/method.h"
#include "methods/helix/method.h"
#include "methods/regularisers/auto_mask.h"
#include "methods/regularisers/local_symmetry.h"
#include "methods/regularisers/nonuniform.h"
#include "methods/states/method.h"
#include "methods/states/revival.h"
#include "methods/tilts/method.h"

/* The order matters: a method may change what those before it have decided, and new maps go through
 * the regularisers in this order. */
firn_status firn_refinement_add_methods(firn_refinement *job, firn_error *err)
{
    const firn_settings *settings = job->settings;
    firn_engine *engine = &job->engine;
    const firn_model_shape *shape = &engine->model->shape;
    firn_gradient_schedule gradient = firn_settings_gradient(settings, shape);
    firn_auto_refine_options halves = {.automatic = settings->auto_refine,
                                       .iteration_limit = settings->auto_iteration_limit,
                                       .must_converge =
                                           settings->force_converge || settings->join_halves,
                                       .join_angstrom = settings->join_halves_angstrom,
                                       .masks_fsc = settings->solvent_correct_fsc};
    if (settings->helix.enabled)
        FIRN_TRY(firn_filaments_create(engine->data.particles, &job->filaments, err));

    FIRN_TRY(firn_shape_is_2d(shape) ? firn_class2d_add(engine, !settings->gradient.enabled, err)
                                     : firn_class3d_add(engine, err));
    if (settings->refine_ctf)
        FIRN_TRY(firn_ctf_method_add(engine, settings->refine_ctf_angstrom,
                                     halves.must_converge || settings->engine.skip_maximize, err));
    if (settings->split_halves)
        FIRN_TRY(firn_auto_refine_add(engine, &halves, err));
    if (settings->auto_classify)
        FIRN_TRY(firn_auto_classify_add(engine, &settings->states, &settings->helix, err));
    else if (!firn_shape_is_2d(shape) && shape->class_count > 1 && !settings->gradient.enabled &&
             !settings->bodies_path)
        FIRN_TRY(firn_revival_add(engine, &settings->helix, err));
    if (settings->bodies_path)
        FIRN_TRY_IN(
            firn_multibody_add(engine, &job->bodies, settings->reconstructs_subtracted, err), err,
            "'%s'", settings->bodies_path);
    if (settings->gradient.enabled)
        FIRN_TRY(firn_gradient_add(engine, &gradient, &job->moments, err));
    if (settings->nonuniform)
        FIRN_TRY(firn_nonuniform_add(engine, job->filaments, err));
    if (settings->local_symmetry_path)
        FIRN_TRY(firn_local_symmetry_add(engine, settings->local_symmetry_path, err));
    if (settings->auto_mask)
        FIRN_TRY(firn_auto_mask_add(engine, err));
    if (settings->helix.enabled ||
        (firn_shape_is_2d(shape) && settings->helix.outer_diameter_angstrom > 0))
        FIRN_TRY(firn_helix_add(engine, &settings->helix, job->filaments,
                                settings->checkpoint != NULL, err));
    if (shape->has_tilts)
        FIRN_TRY(firn_tilts_add(engine, err));
    firn_external_options external = {.output_root = settings->output_root,
                                      .noun = firn_class_noun(settings->bodies_path != NULL, false),
                                      .blush = settings->blush,
                                      .skips_trailing = settings->blush_skips_trailing,
                                      .is_quiet = settings->verbosity == 0};
    if (settings->blush || settings->external_reconstruct)
        FIRN_TRY(firn_external_add(engine, &external, err));
    return FIRN_OK;
}

void firn_refinement_release(firn_refinement *job)
{
    firn_output_close(job->output);
    firn_engine_release(&job->engine);
    firn_moment_store_release(&job->moments);
    firn_bodies_release(&job->bodies);
    firn_filaments_free(job->filaments);
    firn_input_maps_release(&job->inputs);
    firn_input_priors_release(&job->priors);
    firn_shared_release(&job->shared_images);
    *job = (firn_refinement){0};
}
