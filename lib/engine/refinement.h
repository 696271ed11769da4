/* What the stages of a refinement share from its start to its end.
 *
 * Every rank holds the same model and updates it from the same sums, so all take the same
 * decisions. A function marked collective is called by every rank and gives each the same status.
 */
#ifndef FIRN_ENGINE_REFINEMENT_H
#define FIRN_ENGINE_REFINEMENT_H

#include "base/pipeline.h"
#include "engine/dataset.h"
#include "geometry/directions.h"
#include "job/input_maps.h"
#include "job/log.h"
#include "job/output/output.h"
#include "methods/gradient/moment_store.h"
#include "methods/gradient/workshop.h"
#include "parallel/dispatch.h"
#include "parallel/exchange.h"
#include "parallel/hosts.h"
#include "parallel/map_store.h"
#include "parallel/reduction.h"
#include "volume/correlation.h"

enum { FIRN_ACCURACY_PARTICLE_COUNT = 100 };

/* The particles of one half set on which accuracies are estimated. */
typedef struct {
    int count;
    int64_t ids[FIRN_ACCURACY_PARTICLE_COUNT];
} firn_accuracy_sample;

/* --nonuniform's map of a part, and the masks of --auto_mask: each half's, and their mean. */
enum { FIRN_WORK_PART, FIRN_WORK_MASKS, FIRN_WORK_MAP_COUNT = FIRN_WORK_MASKS + 3 };

typedef struct {
    const firn_settings *settings;
    firn_team *team;
    firn_device *device;  /* NULL on a leader that has followers, and on a worker while it rests */
    firn_output *output;  /* NULL on followers */
    firn_live_page *page; /* the same */

    firn_dataset data;
    firn_shared shared_images; /* the cache of a host's workers */
    firn_input_maps inputs;
    firn_symmetry *symmetry;
    firn_accuracy_sample accuracy_samples[2]; /* [half] */

    firn_model *model;
    firn_directions *directions; /* those of the model's sampling; NULL in 2D */
    firn_map_store *maps;
    firn_map_store *work_maps; /* this rank's own, with the slots above; NULL if none is used */
    int bank, saved_bank;      /* of the model's maps, and of those last given to the writer */
    firn_workshop workshop;
    firn_moment_store moments;   /* with --grad */
    firn_correlator *correlator; /* made at its first use */
    float *cylinder_mask;        /* see firn_helix_job_flattening */

    firn_load_balance balance;
    firn_exchange *exchange;
    firn_reduction *reduction;
    firn_particle_queue *queue;
    firn_dispatch *dispatch;

    firn_ledger ledger;
    double clock_s; /* up to here the time is in the ledger */
} firn_refinement;

/* Charges the time since the last charge to a cost. */
void firn_refinement_charge(firn_refinement *job, firn_cost cost);

/* Collective. Looks for a request to stop, agrees on the status of what `stage` names, and charges
 * the time. Inline, so that static analysis sees that a rank's own failure stands. */
FIRN_NODISCARD static inline firn_status firn_refinement_agree(firn_refinement *job, firn_cost cost,
                                                               const char *stage,
                                                               firn_status status, firn_error *err)
{
    if (status == FIRN_OK)
        status = firn_pipeline_check_stop(err);
    firn_status agreed = job->team->agree(job->team, stage, status, err);
    firn_refinement_charge(job, cost);
    return agreed != FIRN_OK ? agreed : status;
}

/* A gradient step reads the last maps, which need not be the last that are being written. */
static inline int firn_refinement_bank_count(const firn_refinement *job)
{
    return job->settings->gradient.enabled ? 3 : 2;
}

static inline bool firn_refinement_keeps_unmasked(const firn_refinement *job)
{
    return job->model->shape.planar && !job->settings->gradient.enabled;
}

/* In each bank of the map store: the classes' slots, then the half maps for a masked FSC, or the
 * unmasked 2D averages. */
static inline int firn_refinement_map_count(const firn_refinement *job)
{
    const firn_model_shape *shape = &job->model->shape;
    if (firn_refinement_keeps_unmasked(job))
        return 2 * shape->class_count;
    return shape->half_count * shape->class_count + (job->settings->solvent_correct_fsc ? 2 : 0);
}

/* Lists the directions anew if the sampling's order has changed, which resets their weights. */
FIRN_NODISCARD firn_status firn_refinement_update_directions(firn_refinement *job, firn_error *err);

/* Counts from 0 among the workers; negative on a leader that has followers. */
static inline int firn_refinement_worker(const firn_refinement *job)
{
    return firn_team_worker(job->team);
}

/* Collective. Adds the workers' sums of each class that has weight on its owner's device. */
FIRN_NODISCARD firn_status firn_refinement_add_sums(firn_refinement *job, firn_error *err);

/* Collective. Gives every rank the root's spectra of a class. */
void firn_refinement_share_spectra(const firn_refinement *job, int root, firn_class_model *class);

/* Finishes the files that are queued, and closes the device. Accepts a job in any state. */
void firn_refinement_release(firn_refinement *job);

#endif
