/* How accurately a particle's angles and origin can be told from its image.
 *
 * An error in one angle, or a shift along one axis, grows step by step until the prediction has
 * become a hundred times less likely than the true one. The accuracy is the mean of that error over
 * a sample of particles. */
#ifndef FIRN_ENGINE_ACCURACY_H
#define FIRN_ENGINE_ACCURACY_H

#include "engine/iteration.h"

/* The first particles of a half set in a seeded shuffle; with seed 0, in their own order. */
firn_accuracy_sample firn_accuracy_choose_sample(const firn_model *model, int half);

/* Collective. Sets the accuracies of a half's classes and, for the first half, the overall ones.
 * Needs the references of that half. */
FIRN_NODISCARD firn_status firn_accuracy_estimate(firn_engine *engine, firn_iteration *step,
                                                  int half, firn_error *err);

#endif
