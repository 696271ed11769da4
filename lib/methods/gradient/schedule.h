/* The rules that steer a gradient optimisation: its phases, batches, steps and regularisation.
 *
 * These are RELION's, and depend on nothing but the settings and the model's shape, seed and
 * iteration. Without --grad they give what holds in any classification. */
#ifndef FIRN_METHODS_GRADIENT_SCHEDULE_H
#define FIRN_METHODS_GRADIENT_SCHEDULE_H

#include "engine/model.h"
#include "job/settings/settings.h"

/* Iterations count from 1. Batches grow, and steps shrink, between these two. */
typedef struct {
    int middle_start, middle_end;
} firn_gradient_phases;

firn_gradient_phases firn_gradient_phases_of(const firn_settings *settings);

/* The options, with the defaults of this kind of job filled in. */
firn_gradient_options firn_gradient_in_effect(const firn_settings *settings,
                                              const firn_model_shape *shape);

/* Whether the iteration takes a gradient step. One that finds the grey scale by correlation does
 * not, and nor do those of --grad_em_iters. */
bool firn_gradient_descends(const firn_settings *settings, int iteration);

/* With --grad: the number of particles of the model's iteration, or 0 for all. */
int64_t firn_gradient_batch_size(const firn_settings *settings, const firn_model *model);

/* Lists schedule.subset_size particles, drawn afresh; with a seed of 0 they are the first. The work
 * is in proportion to their number. */
FIRN_NODISCARD firn_status firn_gradient_draw_batch(const firn_model *model, int64_t *ids,
                                                    firn_error *err);

double firn_gradient_step(const firn_settings *settings, const firn_model *model);
double firn_gradient_fudge(const firn_settings *settings, const firn_model *model); /* T */

/* The cap on a particle's significant samples; 0 for none. */
int firn_gradient_max_significant(const firn_settings *settings, const firn_model_shape *shape);

/* Whether the iteration estimates accuracies and reconsiders the sampling. */
bool firn_gradient_reviews(const firn_settings *settings, int iteration);

/* Whether the iteration's files are written. */
bool firn_gradient_writes(const firn_settings *settings, const firn_schedule *schedule);

#endif
