/* Everything that a reconstruction reads, checked before any image is inserted. */
#ifndef FIRN_TOOLS_RECONSTRUCT_RECONSTRUCT_INPUT_H
#define FIRN_TOOLS_RECONSTRUCT_RECONSTRUCT_INPUT_H

#include "geometry/symmetry.h"
#include "io/mrc_origin.h"
#include "tools/reconstruct/settings.h"

typedef struct {
    firn_views views; /* the chosen particles, aimed at the map */
    firn_symmetry *symmetry;
    double *weights;            /* [particle], or NULL */
    double *fsc;                /* by the map's shells, or NULL */
    firn_projector *subtracted; /* or NULL */
    firn_map_origin origin;     /* of the subtracted map, if any */
} firn_reconstruct_input;

/* The same on every rank; the one that `reports` also makes ready for the output. *input starts as
 * {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_reconstruct_input_read(const firn_reconstruct_options *options,
                                                       bool reports, firn_reconstruct_input *input,
                                                       firn_error *err);

void firn_reconstruct_input_release(firn_reconstruct_input *input);

#endif
