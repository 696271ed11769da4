/* The option table of a refinement, and what it fills. Private to the settings. */
#ifndef FIRN_REFINE_SETTINGS_TABLE_H
#define FIRN_REFINE_SETTINGS_TABLE_H

#include "base/options.h"
#include "refine/settings.h"

/* The settings as typed, and the flags that are only folded into them. */
typedef struct {
    firn_settings settings;
    bool ctf_corrected_reference, no_norm, no_scale, skip_gridding;
    double sigma_angles_deg;
    double spare_gpu_megabytes;
    const char *max_memory, *max_gpu_memory, *relax_symmetry;
} firn_refine_flags;

extern const firn_option firn_refine_options[];

#endif
