/* The program around a refinement: its ranks, its checkpoint and its output root. */
#ifndef FIRN_TOOLS_REFINE_REFINE_H
#define FIRN_TOOLS_REFINE_REFINE_H

#include "job/settings/settings.h"
#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    firn_settings job;
} firn_refine_args;

extern const firn_program firn_refine_program;

#endif
