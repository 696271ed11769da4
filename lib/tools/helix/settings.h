/* firn_helix_toolbox: references and masks for helices, and their symmetry in real space. */
#ifndef FIRN_TOOLS_HELIX_SETTINGS_H
#define FIRN_TOOLS_HELIX_SETTINGS_H

#include "methods/helix/helix.h"
#include "tools/program/program.h"

typedef enum {
    FIRN_TOOLBOX_CYLINDER,
    FIRN_TOOLBOX_SIMULATE,
    FIRN_TOOLBOX_IMPOSE,
    FIRN_TOOLBOX_SEARCH,
    FIRN_TOOLBOX_SPHERICAL_MASK,
    FIRN_TOOLBOX_CENTRAL_MASK,
    FIRN_TOOLBOX_MODE_COUNT,
} firn_toolbox_mode;

typedef struct {
    firn_common_args common;
    bool modes[FIRN_TOOLBOX_MODE_COUNT];
    bool shows_usage, is_verbose;
    const char *map_path, *output_path;

    /* Of its options, the diameters, the helix, its ranges and the central share are used. */
    firn_helix_options helix;
    firn_helix_box box; /* its diameter comes from the next */
    double sphere_share;

    double subunit_angstrom; /* a diameter */
    int fold;
    bool is_polar;
    double narrowing; /* --topbottom_ratio */
} firn_toolbox_settings;

extern const firn_program firn_helix_toolbox_program;

#endif
