/* Whether particles show a map, by more than a search would find in noise.
 *
 * A search through millions of poses finds, in any image, one that matches by four or five standard
 * deviations of the noise. Such images average to the template that picked or aligned them, and
 * their half maps agree. So the FSC cannot tell them from particles, but the strength of the match
 * can. Each particle is compared with the map of the other half set, which holds none of its noise.
 */
#ifndef FIRN_TOOLS_INITIAL_MATCH_H
#define FIRN_TOOLS_INITIAL_MATCH_H

#include <stdbool.h>

#include "base/error.h"

enum { FIRN_MATCH_SAMPLE = 1000 };

/* Noise reaches 5.2, and noise that is the best of 10^7 images for a template about 6.5. */
#define FIRN_LEAST_MATCH 7.0
/* Wrong shells of apoferritin reach 4.6, and the right one 5.9 to 6.4. */
#define FIRN_LEAST_MATCH_OF_FEATURES 5.0

/* In standard deviations of the noise. The two figures are upper quartiles, which junk among the
 * particles does not lower much. */
typedef struct {
    double whole; /* with the map's projection */
    /* With what is left of that once the map's spherical average has been fitted. Only this part
     * tells one orientation from another. */
    double features;
    /* Where the FSC of that part falls to 0.143, but no finer than 1/32 of the diameter. */
    double features_angstrom;
    int count;
    double sample[FIRN_MATCH_SAMPLE]; /* of the first kind, rising */
} firn_match;

/* With the right symmetry, the particles match a map better than one that was made without it. */
static inline bool firn_symmetry_is_doubtful(double match_with, double match_without)
{
    return match_without > 1.05 * match_with;
}

/* Of a finished auto-refinement under an output root. */
FIRN_NODISCARD firn_status firn_match_measure(const char *root, double diameter_angstrom,
                                              firn_match *out, firn_error *err);

#endif
