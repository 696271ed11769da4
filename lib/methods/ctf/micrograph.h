/* Private to lib/methods/ctf: the fits of particles and micrographs. */
#ifndef FIRN_METHODS_CTF_MICROGRAPH_H
#define FIRN_METHODS_CTF_MICROGRAPH_H

#include "methods/ctf/batch.h"
#include "methods/ctf/shrinkage.h"

static inline double firn_prior_cost(const firn_micrograph *micrograph, double change_angstrom)
{
    double distance = change_angstrom - micrograph->centre_angstrom;
    return micrograph->precision * distance * distance / 2;
}

/* ---- curve.c: the search in defocus ---- */

/* Fits the centre of each micrograph's prior, for a whole one may be off. */
FIRN_NODISCARD firn_status firn_defocus_fit_centres(firn_micrograph_batch *batch,
                                                    const firn_estimates *centres, firn_error *err);

/* Moves the defoci to the best places within the request's range. */
FIRN_NODISCARD firn_status firn_defocus_search(firn_micrograph_batch *batch, firn_error *err);

/* Moves each defocus to the mean of its posterior. */
FIRN_NODISCARD firn_status firn_defocus_average(firn_micrograph_batch *batch, firn_error *err);

/* Collective. The deviation of the prior under which the study's sample is likeliest. */
FIRN_NODISCARD firn_status firn_defocus_estimate_spread(firn_study *study, double *spread_angstrom,
                                                        firn_error *err);

/* ---- descent.c: all terms of the phase together ---- */

/* Goes to the nearest minimum of the cost, in all terms or in the particles' defoci alone. */
FIRN_NODISCARD firn_status firn_phases_descend(firn_micrograph_batch *batch, bool defoci_alone,
                                               firn_error *err);

/* The terms that the particles share, or each one's own. Defoci alone are none, having a prior. */
firn_blocks firn_phases_blocks(const firn_ctf_defocus_request *request, bool own);

/* At a minimum: fills in the micrographs' units of `shared`, and their particles' units of `own`.
 */
FIRN_NODISCARD firn_status firn_phases_record(firn_micrograph_batch *batch,
                                              const firn_estimates *shared,
                                              const firn_estimates *own, firn_error *err);

/* Sets those terms of *values to the listed ones plus a change. */
void firn_phases_set(const firn_ctf_defocus_request *request, bool own,
                     const firn_ctf_values *listed, const double *change, firn_ctf_values *values);

/* ---- micrograph_review.c ---- */

/* What the free fits have found. Each rank fills in its own micrographs. */
typedef struct {
    firn_estimates centres, shared; /* by micrograph */
    firn_estimates own;             /* by particle */
    double *first_centres_angstrom; /* [micrograph]: the priors' centres in the free fits */
} firn_micrograph_review;

/* *review starts as {0}, and is closed also after a failure. */
FIRN_NODISCARD firn_status firn_micrograph_review_open(const firn_study *study, bool has_prior,
                                                       firn_micrograph_review *review,
                                                       firn_error *err);

void firn_micrograph_review_close(firn_micrograph_review *review);

/* Collective. Works out what is kept. */
FIRN_NODISCARD firn_status firn_micrograph_review_decide(const firn_study *study,
                                                         const firn_micrograph_review *review,
                                                         firn_error *err);

/* Gives one micrograph's particles, in values[id], the kept terms in place of the fitted ones. Says
 * whether that is so large a change that what was fitted beside them must be fitted again. */
bool firn_micrograph_review_apply(const firn_study *study, const firn_micrograph_review *review,
                                  int64_t micrograph, firn_ctf_values *values);

/* Of one of the values, from the study's. */
double firn_rms_change(const firn_study *study, const firn_ctf_values *values, int index);

void firn_log_changes(const firn_study *study, const firn_ctf_values *values);

/* ---- envelope.c ---- */

/* B-factors and scales, relative to the half map as it is. */
FIRN_NODISCARD firn_status firn_envelope_fit(firn_micrograph_batch *batch, firn_error *err);

#endif
