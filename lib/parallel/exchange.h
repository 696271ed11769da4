/* Moving volumes between ranks, and sharing the work on them.
 *
 * Each class has an owner among the crew's chiefs, which gets the sums of all its halves and
 * reconstructs it. The ranks of a host keep one copy of the maps, and its CPU workers one of the
 * padded references; whoever makes a reference or a map there borrows the threads of those who
 * wait for it.
 *
 * For tests, FIRN_EXCHANGE is a list of words: `messages` adds sums as between hosts, and `all`
 * keeps slow workers from resting. */
#ifndef FIRN_PARALLEL_EXCHANGE_H
#define FIRN_PARALLEL_EXCHANGE_H

#include "engine/refinement.h"

/* Collective, once the devices are configured. Chooses how sums travel, and sets job->exchange. */
FIRN_NODISCARD firn_status firn_exchange_open(firn_refinement *job, firn_error *err);

void firn_exchange_free(firn_exchange *exchange); /* accepts NULL; before the device is closed */

/* Once the iteration's size is known. Plans the crew, and hides the device of a resting worker. */
void firn_exchange_begin_iteration(firn_refinement *job);

/* Brings that device back. Collective if the iteration is complete: the crew learns its speeds. */
void firn_exchange_end_iteration(firn_refinement *job, bool complete);

/* A rank. */
int firn_class_owner(const firn_refinement *job, int class_index);

/* For workers, around the setting of references. Placing says whether this worker must set the
 * slot's; if not, another of its host will have done so by the next agreement. `source` is the
 * slot, or another that has the same reference. */
FIRN_NODISCARD firn_status firn_exchange_begin_references(const firn_refinement *job,
                                                          firn_error *err);
bool firn_exchange_place_reference(const firn_refinement *job, int slot, int source);
FIRN_NODISCARD firn_status firn_exchange_end_references(const firn_refinement *job,
                                                        firn_error *err);

/* Collective. Adds the workers' sums of each class that has weight on its owner's device. */
FIRN_NODISCARD firn_status firn_exchange_sums(firn_refinement *job, firn_error *err);

/* Collective. Gives every rank the root's map. */
void firn_exchange_map(const firn_refinement *job, int root, float *map);

/* Collective. Gives every rank the root's spectra of a class. */
void firn_exchange_spectra(const firn_refinement *job, int root, firn_class_model *class);

/* Collective. Links the workers' devices, and compares sums over the link with the team's own. On
 * failure the link is closed, and the message says why. device is NULL on a leader that has
 * followers, and otherwise has a link. */
FIRN_NODISCARD firn_status firn_exchange_open_link(firn_team *team, firn_device *device,
                                                   firn_error *err);

#endif
