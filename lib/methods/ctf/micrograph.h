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

typedef struct {
    firn_observer *observer;
    const int64_t *ids;
    int64_t count;
    firn_ctf_values *values; /* [particle]: those that are being fitted */

    /* The prior on FIRN_CTF_CHANGE is normal; a precision of 0 means none. */
    double centre_angstrom, precision;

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

/* Moves the defoci to the best places within the request's range. With `afresh`, it also decides
 * whether the prior's centre is to move, because the whole micrograph is off. */
FIRN_NODISCARD firn_status firn_defocus_search(firn_micrograph *micrograph, bool afresh,
                                               firn_error *err);

/* Moves each defocus to the mean of its posterior. */
FIRN_NODISCARD firn_status firn_defocus_average(firn_micrograph *micrograph, firn_error *err);

/* Collective. The deviation of the prior under which the study's sample is likeliest. */
FIRN_NODISCARD firn_status firn_defocus_estimate_spread(firn_study *study, double *spread_angstrom,
                                                        firn_error *err);

/* ---- descent.c: all terms of the phase together ---- */

/* Goes to the nearest minimum of the cost. */
FIRN_NODISCARD firn_status firn_phases_descend(firn_micrograph *micrograph, firn_error *err);

/* Gives the particles the study's astigmatism back, unless the new one fits clearly better. */
FIRN_NODISCARD firn_status firn_astigmatism_review(firn_micrograph *micrograph, firn_error *err);

/* ---- envelope.c ---- */

/* B-factors and scales, relative to the half map as it is. */
FIRN_NODISCARD firn_status firn_envelope_fit(firn_micrograph *micrograph, firn_error *err);

#endif
