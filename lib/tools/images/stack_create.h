/* firn_stack_create: the images of a STAR file as one stack, or one for each micrograph. */
#ifndef FIRN_TOOLS_IMAGES_STACK_CREATE_H
#define FIRN_TOOLS_IMAGES_STACK_CREATE_H

#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    const char *particles_path, *output_root;
    bool splits;  /* --split_per_micrograph */
    bool centres; /* --apply_rounded_offsets_only */
    bool aligns;  /* --apply_transformation */
    bool float16;
} firn_stack_settings;

extern const firn_program firn_stack_create_program;

#endif
