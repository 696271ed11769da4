/* The refinements that firn leaves to RELION. */
#ifndef FIRN_TOOLS_REFINE_HANDOVER_H
#define FIRN_TOOLS_REFINE_HANDOVER_H

#include "base/error.h"

/* Called through a link with a refinement that firn cannot do, this is firn_hand_over. Otherwise
 * it does nothing. */
FIRN_NODISCARD firn_status firn_hand_over_refinement(int argc, char *const *argv, firn_error *err);

#endif
