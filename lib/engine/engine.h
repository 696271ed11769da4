/* What the stages of a refinement share from its start to its end.
 *
 * Every rank holds the same model and updates it from the same sums, so all take the same
 * decisions. A function marked collective is called by every rank and gives each the same status.
 */
#ifndef FIRN_ENGINE_ENGINE_H
#define FIRN_ENGINE_ENGINE_H

#include "backend/maps.h"
#include "base/pipeline.h"
#include "engine/dataset.h"
#include "engine/ledger.h"
#include "engine/method.h"
#include "engine/model.h"
#include "engine/options.h"
#include "geometry/directions.h"
#include "parallel/exchange.h"
#include "parallel/map_store.h"
#include "parallel/reduction.h"

enum { FIRN_ACCURACY_PARTICLE_COUNT = 100, FIRN_MOST_METHODS = 12 };

/* The particles of one half set on which accuracies are estimated. */
typedef struct {
    int count;
    int64_t ids[FIRN_ACCURACY_PARTICLE_COUNT];
} firn_accuracy_sample;

/* Whoever holds copies of earlier models, which borrow their maps and the particles. */
typedef struct {
    void *context;
    /* Returns once all but the newest `pending` copies are given up. */
    firn_status (*wait)(void *context, int pending, firn_error *err);
} firn_model_readers;

struct firn_engine {
    firn_engine_options options;
    firn_team *team;
    firn_device *device; /* NULL on a leader that has followers, and on a worker while it rests */
    firn_model_readers readers; /* {0} for none */

    firn_dataset data;
    firn_symmetry *symmetry;
    const float *solvent_mask, *second_mask, *lowpass_mask; /* borrowed; NULL for none */
    const float *fourier_weights; /* on the references, as in volume/weights_math.h; the same */
    const double *fixed_tau2;     /* by shell, in place of the references' power; the same */
    bool from_one_map;            /* the classes are to be split from one reference */
    firn_accuracy_sample accuracy_samples[2]; /* [half] */

    struct {
        const firn_method *table;
        void *self;
    } methods[FIRN_MOST_METHODS];
    int method_count;

    firn_model *model;
    int class_capacity;          /* if a method adds classes, the most that the model will have */
    firn_directions *directions; /* those of the model's sampling; NULL in 2D */

    /* The device's handles; all NULL on a rank that has none. */
    firn_reference **references; /* [half of the model][class] */
    firn_sums **sums;            /* [set][class] */
    firn_maps whole_maps;

    /* A bank has a map for each class of each half, and then the spare maps that a method has asked
     * for. Iterations fill the banks in turn. */
    firn_map_store *maps;
    int bank_count, spare_map_count;
    int bank, saved_bank; /* of the model's maps, and of those that its newest copy borrows */
    bool withholds_maps;  /* only the leader's host has the model's; see FIRN_LOCAL_MAPS */

    firn_queue_split split; /* how the particles fall into sets, each with its own sums */
    firn_load_balance balance;
    firn_exchange *exchange;
    firn_reduction *reduction;
    firn_particle_queue *queue;
    firn_dispatch *dispatch;
    void *batch_memory; /* from the device, which is slow to give it */
    size_t batch_bytes;

    firn_ledger ledger;
    double clock_s; /* up to here the time is in the ledger */
};

/* ---- Starting, in this order ---- */

/* Makes a model of that shape, with the particles' own poses and neither maps nor spectra. */
FIRN_NODISCARD firn_status firn_engine_create_model(firn_engine *engine,
                                                    const firn_model_shape *shape, uint32_t seed,
                                                    firn_error *err);

/* Copies the method's first state, of `bytes`, which may be 0. */
FIRN_NODISCARD firn_status firn_engine_add_method(firn_engine *engine, const firn_method *table,
                                                  const void *state, size_t bytes, firn_error *err);

/* Gives the model the sampling and the schedule of iteration 0, and starts the methods. */
FIRN_NODISCARD firn_status firn_engine_start(firn_engine *engine, firn_error *err);

/* Collective. Configures the device, for image sizes up to at least largest_size, and prepares the
 * traffic between ranks. `status` is the rank's own so far. */
FIRN_NODISCARD firn_status firn_engine_connect(firn_engine *engine, int largest_size,
                                               firn_status status, firn_error *err);

/* Collective. Shares the particles among the workers; again if their geometries have changed. */
FIRN_NODISCARD firn_status firn_engine_share_particles(firn_engine *engine, firn_cost cost,
                                                       firn_error *err);

/* ---- For the stages ---- */

/* Whether every method does. */
bool firn_engine_allows(const firn_engine *engine, firn_allowance allowance);

/* Charges the time since the last charge to a cost. */
void firn_engine_charge(firn_engine *engine, firn_cost cost);

/* Collective. Looks for a request to stop, agrees on the status of what `stage` names, and charges
 * the time. Inline, so that static analysis sees that a rank's own failure stands. */
FIRN_NODISCARD static inline firn_status firn_engine_agree(firn_engine *engine, firn_cost cost,
                                                           const char *stage, firn_status status,
                                                           firn_error *err)
{
    if (status == FIRN_OK)
        status = firn_pipeline_check_stop(err);
    firn_status agreed = engine->team->agree(engine->team, stage, status, err);
    firn_engine_charge(engine, cost);
    return agreed != FIRN_OK ? agreed : status;
}

/* Tells the team which stage of the model's iteration this rank is in. */
void firn_engine_enter(const firn_engine *engine, const char *stage);

/* Calls the readers' wait. The time before it is charged to maximisation. */
FIRN_NODISCARD firn_status firn_engine_wait_for_readers(firn_engine *engine, int pending,
                                                        firn_error *err);

/* Makes batch_memory at least this large. Growing loses its content. */
FIRN_NODISCARD firn_status firn_engine_reserve_batch_memory(firn_engine *engine, size_t bytes,
                                                            firn_error *err);

/* Lists the directions anew if the sampling's order has changed, which resets their weights. */
FIRN_NODISCARD firn_status firn_engine_update_directions(firn_engine *engine, firn_error *err);

static inline int firn_engine_most_classes(const firn_engine *engine)
{
    return (int)firn_most(engine->class_capacity, engine->model->shape.class_count);
}

static inline int firn_engine_maps_per_bank(const firn_engine *engine)
{
    const firn_model_shape *shape = &engine->model->shape;
    return shape->half_count * shape->class_count + engine->spare_map_count;
}

/* In the bank of the model's maps. */
FIRN_NODISCARD firn_status firn_engine_spare_map(firn_engine *engine, int index, float **map,
                                                 firn_error *err);

/* Collective. Gives every host the model's maps, if they have been withheld. */
void firn_engine_send_maps(firn_engine *engine);

/* Collective. Lets the methods save; a copy of the model is about to borrow its maps. */
FIRN_NODISCARD firn_status firn_engine_save(firn_engine *engine, firn_error *err);

/* Closes the device too. Accepts an engine in any state, once the readers have finished. */
void firn_engine_release(firn_engine *engine);

#endif
