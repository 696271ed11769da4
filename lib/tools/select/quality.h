/* A score from 0 to 1 for each class of a 2D or 3D classification, with no trained weights.
 *
 * It is the product of four factors. Each compares a class with the job's convincing classes:
 *
 * - Background. Aligned particles reinforce each other and all else averages out, so that a good
 *   class is one body in flat solvent. Junk leaves neighbours, edges and fitted noise around it.
 * - Mass. Every projection of a molecule has the same integral. Empty picks and ice have another.
 * - Length. The edge of a hole crosses the mask, which particles do only if they are filaments.
 * - Resolution. A class of unlike objects is blurred. */
#ifndef FIRN_TOOLS_SELECT_QUALITY_H
#define FIRN_TOOLS_SELECT_QUALITY_H

#include <stdbool.h>
#include <stdint.h>

#include "tools/select/appearance.h"

typedef struct {
    int64_t particle_count;
    firn_appearance looks;
    double resolution_angstrom; /* NAN if it is not known */
    bool marked_junk;           /* by the job itself */

    double score;
    const char *weakness; /* what lowers the score most, as "cluttered background"; or "" */
} firn_class_quality;

/* Fills in the scores and weaknesses. */
void firn_classes_score(firn_class_quality *classes, int count, int dimensions);

#endif
