/* The rules that steer a gradient optimisation: its phases, batches, steps and regularisation.
 * These are RELION's. Iterations count from 1. */
#ifndef FIRN_METHODS_GRADIENT_SCHEDULE_H
#define FIRN_METHODS_GRADIENT_SCHEDULE_H

#include "engine/model.h"
#include "engine/options.h"

/* A size, a step or a scheme that was not given is 0, and then depends on
 * the kind of job. */
typedef struct {
    bool enabled;                      /* --grad */
    int write_interval;                /* --grad_write_iter */
    double first_share, last_share;    /* --grad_ini_frac, --grad_fin_frac */
    int first_batch, last_batch;       /* --grad_ini_subset, --grad_fin_subset */
    double step;                       /* --grad_stepsize */
    double step_factor, fudge_divisor; /* --grad_stepsize_scheme, --tau2_fudge_scheme */
    double memory;                     /* --mu */
    int closing_iterations;            /* --grad_em_iters */
    double inactivity_threshold;       /* --class_inactivity_threshold */
} firn_gradient_options;

typedef struct {
    firn_gradient_options options; /* with the defaults of this kind of job filled in */
    int middle_start, middle_end;  /* batches grow, and steps shrink, between these two */
    int iteration_count;
    double tau2_fudge; /* T at the end */
} firn_gradient_schedule;

firn_gradient_schedule firn_gradient_schedule_for(const firn_gradient_options *options,
                                                  const firn_engine_options *engine,
                                                  const firn_model_shape *shape,
                                                  bool initial_model);

/* Whether the iteration is one of --grad_em_iters, which take no gradient step. */
bool firn_gradient_is_closing(const firn_gradient_schedule *schedule, int iteration);

/* The number of particles of an iteration, or 0 for all. */
int64_t firn_gradient_batch_size(const firn_gradient_schedule *schedule,
                                 const firn_model_shape *shape, int iteration);

/* Lists schedule.subset_size particles, drawn afresh; with a seed of 0 they are the first. The work
 * is in proportion to their number. */
FIRN_NODISCARD firn_status firn_gradient_draw_batch(const firn_model *model, int64_t *ids,
                                                    firn_error *err);

double firn_gradient_step(const firn_gradient_schedule *schedule, int iteration);
double firn_gradient_fudge(const firn_gradient_schedule *schedule, int iteration); /* T */

#endif
