/* What the workers share during an iteration: their speeds, and on one host references and threads.
 *
 * Each class has an owner, which gets the sums of all its halves and reconstructs it. Where an
 * iteration allows, the second half has an owner of its own. The CPU workers of a host keep one
 * copy of the padded references. Its GPUs each make some of them and copy the others, as long as a
 * reference is smaller than its map. Whoever makes a reference or a map on the CPU borrows the
 * threads of those who wait for it. */
#ifndef FIRN_PARALLEL_EXCHANGE_H
#define FIRN_PARALLEL_EXCHANGE_H

#include "backend/backend.h"
#include "parallel/dispatch.h"

typedef struct firn_exchange firn_exchange;

/* All pointers are borrowed. */
typedef struct {
    firn_team *team;
    firn_device *device; /* configured; NULL on a leader that has followers */
    firn_load_balance *balance;
    int thread_count;                 /* of each worker */
    int class_count, reference_count; /* reference i belongs to class i % class_count */
    firn_volume_grid largest_grid;
} firn_exchange_setup;

/* Collective, but each rank has its own status. The caller frees *out, also after a failure, before
 * it closes the device. */
FIRN_NODISCARD firn_status firn_exchange_open(const firn_exchange_setup *setup, firn_exchange **out,
                                              firn_error *err);

void firn_exchange_free(firn_exchange *exchange); /* accepts NULL */

typedef struct {
    firn_volume_grid grid;
    bool allows_half_owners;
    bool maps_are_withheld; /* only the leader's host has the model's maps */
} firn_exchange_plan;

/* Once the iteration's grid is known. Chooses the owners and the workers that rest. Gives the
 * device with which this rank works in the iteration, which is NULL if it rests. */
firn_device *firn_exchange_begin_iteration(firn_exchange *exchange, firn_exchange_plan plan);

/* Gives the rank's device back. Collective if the iteration is complete: the load balance then
 * learns the workers' speeds. */
firn_device *firn_exchange_end_iteration(firn_exchange *exchange, const firn_dispatch *dispatch,
                                         bool complete);

/* The rank that owns a class in this iteration, or at least its first half. */
int firn_exchange_owner(const firn_exchange *exchange, int class_index);

int firn_exchange_half_owner(const firn_exchange *exchange, int half, int class_index);

/* For workers, around the setting of one half's references. Placing says whether this worker must
 * set reference number `index`; if not, another of its host will have done so by the next
 * agreement. */
void firn_exchange_begin_references(firn_exchange *exchange, int half);
bool firn_exchange_place_reference(const firn_exchange *exchange, firn_reference *reference,
                                   int index);
void firn_exchange_end_references(firn_exchange *exchange);

/* Whether the other hosts get this iteration's references in place of the maps that were withheld,
 * which they otherwise need now. */
bool firn_exchange_sends_references(const firn_exchange *exchange);

/* Collective, if so, once a half's references have been set and the ranks have agreed. Sends those
 * that are searched[class], and gives their bytes. */
double firn_exchange_send_references(const firn_exchange *exchange, int half, const bool *searched);

/* Before reconstructions, borrows the threads of the host's idle workers. They go back when this is
 * called with false, or at the end of the next references. */
void firn_exchange_borrow_threads(const firn_exchange *exchange, bool borrows);

#endif
