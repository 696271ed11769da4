/* A refinement as a job: the engine, with the files that it comes from and goes to. */
#ifndef FIRN_JOB_REFINEMENT_H
#define FIRN_JOB_REFINEMENT_H

#include "engine/engine.h"
#include "job/input_maps.h"
#include "job/input_priors.h"
#include "job/output/output.h"
#include "methods/bodies/body.h"
#include "methods/gradient/moment_store.h"
#include "methods/helix/segments.h"
#include "parallel/hosts.h"

typedef struct {
    const firn_settings *settings;
    firn_settings amended_settings; /* what `settings` points to once the start has changed one */
    firn_engine engine;
    firn_output *output;  /* NULL on followers */
    firn_live_page *page; /* the same */

    /* The engine and its methods borrow these. */
    firn_input_maps inputs;
    firn_input_priors priors;
    firn_shared shared_images; /* the cache of a host's workers */
    firn_filaments *filaments; /* NULL without --helix */
    firn_bodies bodies;        /* with --multibody_masks */
    firn_moment_store moments; /* with --grad */
} firn_refinement;

/* Gives the engine, which has its model, the methods that the settings ask for. */
FIRN_NODISCARD firn_status firn_refinement_add_methods(firn_refinement *job, firn_error *err);

/* Finishes the files that are queued, and closes the device. Accepts a job in any state. */
void firn_refinement_release(firn_refinement *job);

static inline bool firn_refinement_has_ended(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    return settings->force_converge || settings->join_halves
               ? job->engine.model->schedule.converged
               : firn_settings_ends_with(settings, job->engine.model);
}

#endif
