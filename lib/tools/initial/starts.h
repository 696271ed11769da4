/* Independent starts towards an initial model: their ranking, their agreement and the verdict.
 *
 * Each start ends in a trial, a gold-standard refinement on the same small images. The trials'
 * likelihoods rank them. That of a gradient search would not: it is of a batch, and rewards fitted
 * noise. All here is the leader's work. */
#ifndef FIRN_TOOLS_INITIAL_STARTS_H
#define FIRN_TOOLS_INITIAL_STARTS_H

#include "star/star.h"
#include "tools/initial/match.h"
#include "volume/resample.h"

enum { FIRN_MOST_STARTS = 99 };

/* Two starts from this agreement on have found the same structure. */
#define FIRN_LEAST_AGREEMENT 0.7

typedef struct {
    int number;            /* from 1 */
    bool has_symmetry;     /* its search had it, and not only its trial */
    double log_likelihood; /* of a particle, on average */
    double resolution_angstrom;
    float *map;

    /* With the best start. The agreement is the mean FSC of the two maps' features (radial.h), from
     * a quarter to a twelfth of the diameter. */
    int compared_with; /* its number */
    double agreement;
    bool mirrored;
    float *aligned;
} firn_start;

/* Starts as {0} with the diameter, and is released also after a failure. */
typedef struct {
    double diameter_angstrom;
    firn_map_grid grid;
    int count;
    firn_start starts[FIRN_MOST_STARTS]; /* once ranked, the best first */
    firn_match match;                    /* of the particles with the best */
    double match_without_symmetry;       /* of a trial in C1, if there was one; otherwise 0 */
} firn_starts;

void firn_starts_release(firn_starts *all);

/* Takes in the trial under an output root. */
FIRN_NODISCARD firn_status firn_starts_add(firn_starts *all, int number, bool has_symmetry,
                                           const char *root, firn_error *err);

/* Sorts them, and aligns all with the best. */
FIRN_NODISCARD firn_status firn_starts_rank(firn_starts *all, firn_error *err);

/* Not counting the best itself. */
int firn_starts_count_agreeing(const firn_starts *all);

/* Adds the blocks data_starts_general and data_starts. */
void firn_starts_tabulate(const firn_starts *all, firn_star *star);

#endif
