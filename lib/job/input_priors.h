/* What a user may fix of the priors: the signal spectrum, weights on the references' frequencies,
 * and the centres of the prior on shifts. Every rank reads them for itself. */
#ifndef FIRN_JOB_INPUT_PRIORS_H
#define FIRN_JOB_INPUT_PRIORS_H

#include "engine/engine.h"
#include "job/settings/settings.h"

/* NULL for what is not given. */
typedef struct {
    double *tau2;           /* --tau, times T */
    float *fourier_weights; /* --fourier_mask */
} firn_input_priors;

/* For an engine that has its model, and then borrows them. *priors starts as {0}, and is released
 * also after a failure. */
FIRN_NODISCARD firn_status firn_input_priors_read(const firn_settings *settings,
                                                  firn_engine *engine, firn_input_priors *priors,
                                                  firn_error *err);

void firn_input_priors_release(firn_input_priors *priors);

#endif
