/* What an extraction is asked to do. The fields follow the options of firn_preprocess. Paths may be
 * NULL, and a size or a threshold that is not positive is off. */
#ifndef FIRN_TOOLS_EXTRACT_SETTINGS_H
#define FIRN_TOOLS_EXTRACT_SETTINGS_H

#include "tools/program/program.h"

/* What is done to a particle once it is cut out, in this order. */
typedef struct {
    int scale_px, window_px;
    bool normalise, keep_ramp;
    double background_radius_px;
    double white_dust_sigma, black_dust_sigma;
    bool invert;
} firn_finish_settings;

typedef struct {
    bool enabled, tubes, cut_into_segments, bimodal;
    double outer_diameter_angstrom, rise_angstrom;
    int unit_count;
} firn_filament_settings;

typedef struct {
    firn_common_args common;
    bool extract;
    const char *micrographs_path;
    const char *coordinate_list, *coordinate_folder, *coordinate_suffix;
    double least_merit; /* of a pick; FIRN_ANY_MERIT takes all */
    int selection_type;
    double bias_px[2];
    bool trust_scale; /* of the coordinates */

    const char *particles_path; /* to extract again */
    bool micrograph_ctfs, reset_offsets, recentre;
    double centre_px[3], reference_pixel_angstrom;

    int box_px, ctf_box_px;
    bool premultiply, phase_flip, intact_first_peak, trust_defocus;
    firn_finish_settings finish;
    firn_filament_settings helix;

    const char *stack_folder, *star_path, *pick_list_path;
    bool float16, only_unfinished;

    const char *operate_on, *operate_out;
} firn_extract_settings;

#define FIRN_ANY_MERIT (-999.0)

/* Refuses options that are missing or contradict each other, and makes odd sizes even. */
FIRN_NODISCARD firn_status firn_extract_settings_check(firn_extract_settings *settings,
                                                       firn_error *err);

/* The box after the rescaling, and after the window too. */
static inline int firn_scaled_box(const firn_finish_settings *finish, int box_px)
{
    return finish->scale_px > 0 ? finish->scale_px : box_px;
}

static inline int firn_finished_box(const firn_finish_settings *finish, int box_px)
{
    return finish->window_px > 0 ? finish->window_px : firn_scaled_box(finish, box_px);
}

static inline double firn_finished_pixel(const firn_finish_settings *finish, int box_px,
                                         double pixel_angstrom)
{
    return pixel_angstrom * box_px / firn_scaled_box(finish, box_px);
}

/* Checks every coordinate file and micrograph header, then writes a stack and a STAR
 * file for each micrograph, and last the joined STAR file. Ranks and threads share the micrographs,
 * and their numbers never change the results. */
extern const firn_program firn_preprocess_program;

/* Finishes the images of settings->operate_on into settings->operate_out. */
FIRN_NODISCARD firn_status firn_operate_on_stack(const firn_extract_settings *settings,
                                                 firn_error *err);

#endif
