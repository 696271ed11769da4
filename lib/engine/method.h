/* A method: what a kind of job adds to the engine's loop.
 *
 * A job has a list of methods, which job/refinement.c puts together. The
 * engine calls each entry of the table for all methods in the order in which they were added, so a
 * later method may change what an earlier one has decided. Any entry may be NULL. `self` is the
 * method's own state.
 *
 * Every rank makes every call, and so an entry may communicate. It returns the rank's own status,
 * on which the ranks then agree. */
#ifndef FIRN_ENGINE_METHOD_H
#define FIRN_ENGINE_METHOD_H

#include "base/error.h"

typedef struct firn_engine firn_engine;
typedef struct firn_iteration firn_iteration;

typedef firn_status firn_method_stage(void *self, firn_engine *engine, firn_iteration *step,
                                      firn_error *err);

/* What lets the ranks exchange less, if every method of a job allows it. */
typedef enum {
    /* The second half of a class may have an owner of its own; see firn_exchange_half_owner. */
    FIRN_HALF_OWNERS = 1,
    /* A follower's assignments need be current only for the particles that it is searching. */
    FIRN_LOCAL_ASSIGNMENTS = 2,
    /* A follower reads the maps of classes that it does not own only to set a reference that it has
     * placed; see firn_exchange_place_reference. Or it calls firn_engine_send_maps first. */
    FIRN_LOCAL_MAPS = 4,
    FIRN_ALL_ALLOWANCES = 7,
} firn_allowance;

typedef struct {
    /* Once the model has its particles and its first sampling. It may not communicate. */
    firn_status (*start)(void *self, firn_engine *engine, firn_error *err);

    /* When an iteration has its number. Says in *step what it is to do, and who makes its
     * references and classes; and in the model's schedule whether it is the last. */
    firn_method_stage *decide;

    /* When the iteration has its sampling. Says in *step how the particles are searched. */
    firn_method_stage *plan_search;

    /* When the model has its new parameters and classes. */
    firn_method_stage *update;

    /* Before the model is copied for its files. Brings the leader's attachments up to date. */
    firn_status (*save)(void *self, firn_engine *engine, firn_error *err);

    /* Releases what the state holds, but not the state itself. */
    void (*release)(void *self);

    unsigned allows; /* firn_allowance bits */
} firn_method;

#endif
