/* Private to lib/methods/ctf: keeping only as much of each fitted change as the data bear out.
 *
 * Units are optics groups, micrographs or particles, and each has been fitted freely. The prior is
 * that some share of the units has a true error, which is normal, and that the listed values of the
 * rest are right. The share and the width are those under which all the fits together are likeliest
 * (empirical Bayes; Johnstone and Silverman 2004, Ann. Statist. 32, 1594), and each change becomes
 * its posterior's mean. Where chance alone explains the fits about as well, nothing changes. */
#ifndef FIRN_METHODS_CTF_SHRINKAGE_H
#define FIRN_METHODS_CTF_SHRINKAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "methods/linear.h"

/* The log-likelihood that true errors must add to chance. For one unit, that takes a change of
 * about three standard deviations. */
#define FIRN_LEAST_EVIDENCE 2.5

enum { FIRN_UNTESTED = -1 };

/* Unknowns with the same block number, from 0, stand or fall together, as the two parts of an
 * astigmatism do. Each is judged by what it adds to the unknowns before it. */
typedef struct {
    int count;
    int block[FIRN_MOST_UNKNOWNS]; /* FIRN_UNTESTED for an unknown that has a prior of its own */
} firn_blocks;

typedef struct {
    firn_blocks unknowns;
    int64_t unit_count;
    double *numbers; /* start as zeros, which is a unit that has not been fitted */
} firn_estimates;

/* One unit's numbers. */
typedef struct {
    double *gain;   /* the fall in cost from the listed values to the fitted ones */
    double *change; /* [unknown], from the listed values to the fitted ones */
    double *matrix; /* [unknown][unknown]: the cost's curvature; the lower triangle is read */
    double *kept;   /* [unknown]: the change after shrinking */
} firn_estimate;

/* The caller frees out->numbers. */
FIRN_NODISCARD firn_status firn_estimates_create(firn_blocks unknowns, int64_t unit_count,
                                                 firn_estimates *out, firn_error *err);

/* Of all its numbers, for sums over the ranks. */
size_t firn_estimates_length(const firn_estimates *estimates);

firn_estimate firn_estimate_of(const firn_estimates *estimates, int64_t unit);

/* Fills in every unit's `kept`. */
FIRN_NODISCARD firn_status firn_estimates_shrink(const firn_estimates *estimates, firn_error *err);

#endif
