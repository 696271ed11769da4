/* Particle sets with known poses and classes. See docs/simulate.md.
 *
 * The files depend on the settings alone: the number of threads changes no byte. */
#ifndef FIRN_TOOLS_SIMULATE_SETTINGS_H
#define FIRN_TOOLS_SIMULATE_SETTINGS_H

#include "tools/program/program.h"

enum { FIRN_MOST_SIMULATED_CLASSES = 64 };

typedef enum { FIRN_NOISE_ICE, FIRN_NOISE_WHITE, FIRN_NOISE_NONE } firn_noise_kind;

/* Filled from firn_simulate_command. A size or count of 0 is worked out from the specimen. */
typedef struct {
    firn_common_args common;
    const char *folder;
    bool micrographs, float16;

    const char *map_paths, *model_paths; /* separated by commas; both NULL for the phantom */
    int box_px;
    double pixel_angstrom;
    const char *symmetry_name;
    int class_count;
    const char *shares_text; /* separated by commas; NULL for equal shares */
    double share_limits[FIRN_MOST_SIMULATED_CLASSES]; /* their running sum, up to 1; worked out */
    double motion_deg; /* the range through which the half z > 0 turns about z */
    double reference_lowpass_angstrom;

    double rise_angstrom, twist_deg; /* a positive rise makes the particles helical segments */
    int per_filament;

    int tilt_count; /* a positive one makes the micrographs tomograms */
    double tilt_step_deg, dose_per_tilt, lost_tilt_share;
    bool dont_premultiply;

    double belt_angstrom, belt_contrast; /* a positive thickness makes a membrane protein */

    int64_t particle_count;
    int per_micrograph;
    double snr, signal_spread, empty_share, junk_share, shift_px;
    double preferred_share, preferred_rot_deg, preferred_tilt_deg, preferred_spread_deg;
    firn_noise_kind noise;

    bool no_ctf;
    double voltage_kv, spherical_aberration_mm, amplitude_contrast;
    double lowest_defocus_angstrom, highest_defocus_angstrom;
    int optics_count;
    double beam_tilt_mrad, anisotropy_percent, trefoil_rad, fourth_order_rad;
    bool hide_optics;
    double defocus_error_angstrom;

    int seed;
} firn_simulation;

extern const firn_command firn_simulate_command;

/* Writes truth.star, truth_K.mrc, reference.mrc, the stacks, what the options add and, last,
 * particles.star into the folder. Replaces an earlier simulation there, but no other data. */
FIRN_NODISCARD firn_status firn_simulate(const firn_simulation *simulation, firn_error *err);

#endif
