/* Standing in for RELION through a link named relion_*, and stepping aside where firn cannot. */
#ifndef FIRN_APPS_HANDOVER_H
#define FIRN_APPS_HANDOVER_H

#include "base/error.h"

/* Called through such a link with a refinement that firn cannot do, this says so and becomes the
 * next program of that name on PATH; it fails if there is none. Otherwise it does nothing. Every
 * rank decides alike. Call it before MPI starts, and before signals are set up. */
FIRN_NODISCARD firn_status firn_hand_over_refinement(int argc, char *const *argv, firn_error *err);

#endif
