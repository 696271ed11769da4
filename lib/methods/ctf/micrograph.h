/* Private to lib/methods/ctf: the particles of one micrograph and one optics group, as their fits
 * see them.
 *
 * Each particle is compared with its own half map alone, so that the halves stay independent. With
 * Y its slice, a particle's cost is the sum over the observer's pixels of
 *
 *     power_weight power C^2 / 2 - cross_weight cross C */
#ifndef FIRN_METHODS_CTF_MICROGRAPH_H
#define FIRN_METHODS_CTF_MICROGRAPH_H

#include "methods/ctf/observer.h"
#include "methods/ctf/shrinkage.h"

typedef struct {
    firn_observer *observer;
    const int64_t *ids;
    int64_t count;
    firn_ctf_values *values; /* [particle]: those that are being fitted */

    /* The prior on FIRN_CTF_CHANGE is normal; a precision of 0 means none. */
    double centre_angstrom, precision;
    bool defoci_alone; /* the particles' other terms are settled */

    float *cross_weight, *power_weight; /* [pixel] */
    /* Some particles' products are kept. The others share one more place, and are made again. */
    int64_t kept_count;
    float *products; /* [particle][cross, power][pixel] */
} firn_micrograph;

/* Reads the particles, and starts from the study's values. *micrograph is released also after a
 * failure. */
FIRN_NODISCARD firn_status firn_micrograph_open(firn_observer *observer, const int64_t *ids,
                                                int64_t count, firn_micrograph *micrograph,
                                                firn_error *err);

void firn_micrograph_release(firn_micrograph *micrograph);

typedef struct {
    const float *cross; /* Re(X conj Y), less the echo under the study's values */
    const float *power; /* |Y|^2 */
} firn_products;

/* Valid until the next call. It may overwrite the observer's results. */
FIRN_NODISCARD firn_status firn_micrograph_products(const firn_micrograph *micrograph,
                                                    int64_t particle, firn_products *products,
                                                    firn_error *err);

static inline double firn_prior_cost(const firn_micrograph *micrograph, double change_angstrom)
{
    double distance = change_angstrom - micrograph->centre_angstrom;
    return micrograph->precision * distance * distance / 2;
}

/* ---- curve.c: the search in defocus ---- */

/* Fits the centre of the prior, for a whole micrograph may be off. */
FIRN_NODISCARD firn_status firn_defocus_fit_centre(const firn_micrograph *micrograph,
                                                   firn_estimate centre, firn_error *err);

/* Moves the defoci to the best places within the request's range. */
FIRN_NODISCARD firn_status firn_defocus_search(firn_micrograph *micrograph, firn_error *err);

/* Moves each defocus to the mean of its posterior. */
FIRN_NODISCARD firn_status firn_defocus_average(firn_micrograph *micrograph, firn_error *err);

/* Collective. The deviation of the prior under which the study's sample is likeliest. */
FIRN_NODISCARD firn_status firn_defocus_estimate_spread(firn_study *study, double *spread_angstrom,
                                                        firn_error *err);

/* ---- descent.c: all terms of the phase together ---- */

/* Goes to the nearest minimum of the cost. */
FIRN_NODISCARD firn_status firn_phases_descend(firn_micrograph *micrograph, firn_error *err);

/* The terms that the particles share, or each one's own. Defoci alone are none, having a prior. */
firn_blocks firn_phases_blocks(const firn_ctf_defocus_request *request, bool own);

/* At a minimum: fills in the micrograph's unit of `shared`, and its particles' units of `own`. */
FIRN_NODISCARD firn_status firn_phases_record(firn_micrograph *micrograph, int64_t number,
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
FIRN_NODISCARD firn_status firn_envelope_fit(firn_micrograph *micrograph, firn_error *err);

#endif
