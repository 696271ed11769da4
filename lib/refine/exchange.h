/* Moving volumes between ranks. Each class has an owner among the workers, which gets the sums of
 * all its halves and reconstructs it. */
#ifndef FIRN_REFINE_EXCHANGE_H
#define FIRN_REFINE_EXCHANGE_H

#include "refine/refinement.h"

/* A rank. */
int firn_class_owner(const firn_team *team, int class_index);

/* Collective. Adds the workers' sums of each class that has weight on its owner's device. */
FIRN_NODISCARD firn_status firn_exchange_sums(firn_refinement *job, firn_error *err);

/* Collective. Gives every rank the root's box^3 values. */
void firn_exchange_map(const firn_refinement *job, int root, float *map);

/* Collective. Gives every rank the root's spectra of a class. */
void firn_exchange_spectra(const firn_refinement *job, int root, firn_class_model *class);

#endif
