/* The program around a refinement: its ranks, its checkpoint and its output root. */
#ifndef FIRN_TOOLS_REFINE_REFINE_H
#define FIRN_TOOLS_REFINE_REFINE_H

#include "base/error.h"
#include "job/settings/settings.h"
#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    firn_settings job;
} firn_refine_args;

extern const firn_program firn_refine_program;

/* Called through a link with a refinement that firn cannot do, this is firn_hand_over. Otherwise
 * it does nothing. */
FIRN_NODISCARD firn_status firn_hand_over_refinement(int argc, char *const *argv, firn_error *err);

#endif
