/* Reading what a finished step has found, and deciding from it. All are the leader's work, and read
 * only the steps' files, so that a resumed job decides and reports the same. */
#ifndef FIRN_TOOLS_AUTO_REVIEWS_H
#define FIRN_TOOLS_AUTO_REVIEWS_H

#include "tools/auto/project.h"

/* Says whether the good 2D classes hold enough particles to go on with them alone. */
FIRN_NODISCARD firn_status firn_review_averages(firn_project *project, bool *selects,
                                                firn_error *err);

/* Also after that step has failed, if it has left its table. */
void firn_review_starts(firn_project *project);

/* Gives the number of the main state's class. */
FIRN_NODISCARD firn_status firn_review_states(firn_project *project, int *main_class,
                                              firn_error *err);

/* Fails unless the particles support the last refinement's map. */
FIRN_NODISCARD firn_status firn_review_refinement(firn_project *project, double start_angstrom,
                                                  firn_error *err);

typedef struct {
    firn_phrase strong;      /* C1 unless the evidence for a group is strong */
    firn_phrase approximate; /* a larger group that the map nearly has; may be empty */
} firn_groups;

/* Of the last refinement's half maps. An approximate group is wanted only once. */
FIRN_NODISCARD firn_status firn_review_symmetry(firn_project *project, bool wants_approximate,
                                                firn_groups *groups, firn_error *err);

/* Whether this refinement of the same particles is likelier than the last. */
FIRN_NODISCARD firn_status firn_review_rival(firn_project *project, const char *refinement,
                                             bool *is_better, firn_error *err);

FIRN_NODISCARD firn_status firn_review_sharpening(firn_project *project, firn_error *err);

#endif
