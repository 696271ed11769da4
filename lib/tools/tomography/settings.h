/* The programs that read particles out of tilt series. See docs/tomography.md. */
#ifndef FIRN_TOOLS_TOMOGRAPHY_SETTINGS_H
#define FIRN_TOOLS_TOMOGRAPHY_SETTINGS_H

#include "tools/program/program.h"

typedef struct {
    firn_common_args common;
    const char *set_path, *particles_path, *tomograms_path, *trajectories_path;
    const char *folder;
    int box_px, crop_px; /* binned; the crop is the box unless it is positive */
    double binning;
    bool no_ctf, no_circle, trust_defocus;

    /* Extraction */
    bool stack2d, float16, keep_contrast, keep_offsets, apply_orientations, only_unfinished;
    double most_dose; /* counts if positive */
    int fewest_frames;

    /* Reconstruction */
    const char *symmetry_name;
    double snr; /* counts if positive */
    double taper_px, least_dose_weight;
    bool keep_halves;
} firn_tomo_settings;

static inline int firn_tomo_crop_px(const firn_tomo_settings *settings)
{
    return settings->crop_px > 0 ? settings->crop_px : settings->box_px;
}

extern const firn_command firn_tomo_subtomo_command, firn_tomo_reconstruct_command;

/* Collective. Their settings are a firn_tomo_settings. */
FIRN_NODISCARD firn_status firn_tomo_extract(void *settings, firn_error *err);
FIRN_NODISCARD firn_status firn_tomo_reconstruct(void *settings, firn_error *err);

extern const firn_program firn_tomo_subtomo_program, firn_tomo_reconstruct_program;

#endif
