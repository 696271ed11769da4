/* The rules that steer a run: resolution, image sizes, sampling and convergence.
 *
 * These are RELION's, and depend on nothing but the settings and the model. */
#ifndef FIRN_ENGINE_SCHEDULE_H
#define FIRN_ENGINE_SCHEDULE_H

#include "engine/model.h"
#include "job/settings/settings.h"

/* Sets the sampling and the schedule of iteration 0, but for its resolution. */
void firn_schedule_start(const firn_settings *settings, firn_model *model);

/* The box length over a resolution: a shell, with its fraction. */
double firn_shell_at(const firn_model_shape *shape, double resolution_angstrom);

/* The last shell of the unbroken run from shell 1 in which the SSNR is at least 1. */
int firn_last_resolved_shell(const double *ssnr, int shell_count);

/* Whether an iteration scores by correlation, and whether --ini_high is applied to its maps. */
bool firn_schedule_correlates(const firn_settings *settings, int iteration);
bool firn_schedule_filters(const firn_settings *settings, int iteration);

/* Where the references of iteration 0 are filtered, in a job that has --ini_high or no --ref. */
double firn_schedule_first_shell(const firn_settings *settings, const firn_model_shape *shape);

/* The current size that the next iteration will have. */
int firn_schedule_next_size(const firn_model *model);

/* Whether a helical search keeps to one polarity and lets offsets along the axis add up. With only
 * some angles restrained, it counts as global. */
bool firn_schedule_helix_is_local(const firn_settings *settings, const firn_sampling *sampling);

/* Marks the schedule.subset_size particles of this iteration, drawn afresh; with a seed of 0 they
 * are the first. */
void firn_schedule_choose_subset(const firn_model *model, bool *chosen);

/* Counts an iteration on, tests for convergence, sets the sizes and moves the perturbation. */
void firn_schedule_begin_iteration(const firn_settings *settings, firn_model *model);

/* Under automatic sampling, makes it finer if the last one has given all that it can. With
 * --allow_coarser_sampling, fits it to the accuracies. Needs those of this iteration. */
void firn_schedule_update_sampling(const firn_settings *settings, firn_model *model);

/* The last shell in which the halves share their sums, or -1 for none. */
int firn_schedule_join_shell(const firn_settings *settings, const firn_model *model);

/* From the spectra of half 1: the resolution, the count of iterations without a gain in it, and,
 * with halves, the margin that the next size leaves beyond it. */
void firn_schedule_update_resolution(const firn_settings *settings, firn_model *model);

/* Records the changes, and counts the iterations in which they have not become smaller. */
void firn_schedule_record_changes(const firn_settings *settings, firn_changes changes,
                                  firn_model *model);

#endif
