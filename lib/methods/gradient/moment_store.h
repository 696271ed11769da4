/* Where the moments of a gradient optimisation are.
 *
 * Those of a class stay with the rank that has last updated it, and travel only when another rank
 * takes the class over, or when the leader writes them. */
#ifndef FIRN_METHODS_GRADIENT_MOMENT_STORE_H
#define FIRN_METHODS_GRADIENT_MOMENT_STORE_H

#include "methods/gradient/descent.h"
#include "parallel/team.h"

/* Every rank has the same grid and holders. */
typedef struct {
    int class_count;
    firn_volume_grid grid; /* the largest so far */
    int *holders;          /* [class]: a rank */
    firn_moments *own;     /* [class]: up to date on its holder */
    firn_moments *saved;   /* [class]: the leader's copies, which the writer borrows */
} firn_moment_store;

/* The leader holds all classes, in their starting state. *store starts as {0}, and is released also
 * after a failure. */
FIRN_NODISCARD firn_status firn_moment_store_open(int class_count, firn_volume_grid grid,
                                                  firn_moment_store *store, firn_error *err);

void firn_moment_store_release(firn_moment_store *store);

/* Widens the store's grid to this one, if that is larger, for the classes that this rank holds or
 * that owners[class] gives it. All ranks must have succeeded before anything travels. */
FIRN_NODISCARD firn_status firn_moment_store_reserve(firn_moment_store *store, int rank,
                                                     const int *owners, firn_volume_grid grid,
                                                     firn_error *err);

/* Collective. Class `to` gets the moments of class `from`, which may be itself, and this holder. */
void firn_moment_store_pass(firn_moment_store *store, firn_team *team, int from, int to,
                            int holder);

/* Collective. Gives every rank each class's firn_moments_activity. */
void firn_moment_store_activities(const firn_moment_store *store, firn_team *team,
                                  firn_volume_grid grid, double *activities);

/* Collective. Fills the leader's store->saved, which nobody may be reading. `status` is the rank's
 * own so far. */
FIRN_NODISCARD firn_status firn_moment_store_save(firn_moment_store *store, firn_team *team,
                                                  firn_status status, firn_error *err);

#endif
