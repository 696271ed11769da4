/* The rules that steer a run: resolution, image sizes, subsets and the counts that tell when it has
 * stalled.
 *
 * These are RELION's, and depend on nothing but the options and the model. */
#ifndef FIRN_ENGINE_SCHEDULE_H
#define FIRN_ENGINE_SCHEDULE_H

#include "engine/model.h"
#include "engine/options.h"

/* That of iteration 0, but for its resolution. */
firn_schedule firn_schedule_start(const firn_engine_options *options);

/* The last shell of the unbroken run from shell 1 in which the SSNR is at least 1. */
int firn_last_resolved_shell(const double *ssnr, int shell_count);

/* Whether an iteration scores by correlation, and whether --ini_high is applied to its maps. */
bool firn_schedule_correlates(const firn_engine_options *options, int iteration);
bool firn_schedule_filters(const firn_engine_options *options, int iteration);

/* Where the references of iteration 0 are filtered, in a job that has --ini_high or no --ref. */
double firn_schedule_first_shell(const firn_engine_options *options, const firn_model_shape *shape);

/* The current size that the next iteration will have. */
int firn_schedule_next_size(const firn_model *model);

/* Marks the schedule.subset_size particles of this iteration, drawn afresh; with a seed of 0 they
 * are the first. */
void firn_schedule_choose_subset(const firn_model *model, bool *chosen);

/* Counts an iteration on, sizes its subset and moves the perturbation. */
void firn_schedule_advance(const firn_engine_options *options, firn_model *model);

/* Sets the iteration's image sizes, once it is known whether it is the last. */
void firn_schedule_set_sizes(const firn_engine_options *options, firn_model *model);

/* From the spectra of half 1: the resolution, the count of iterations without a gain in it, and,
 * with halves, the margin that the next size leaves beyond it. */
void firn_schedule_update_resolution(const firn_engine_options *options, firn_model *model);

/* Records the changes, and counts the iterations in which they have not become smaller. */
void firn_schedule_record_changes(const firn_engine_options *options, firn_changes changes,
                                  firn_model *model);

#endif
