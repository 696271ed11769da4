/* The option table of a refinement, and what it fills. Private to the settings. */
#ifndef FIRN_JOB_SETTINGS_TABLE_H
#define FIRN_JOB_SETTINGS_TABLE_H

#include "base/options.h"
#include "job/settings/settings.h"

/* The settings as typed, and the flags that are only folded into them. */
typedef struct {
    firn_settings settings;
    bool ctf_corrected_reference, no_norm, no_scale, skip_gridding;
    bool print_labels, print_operators;
    double sigma_angles_deg;
    double spare_gpu_megabytes;
    const char *max_memory, *max_gpu_memory, *relax_symmetry, *forgotten;
    const char *step_scheme, *fudge_scheme;
} firn_refine_flags;

extern const firn_option firn_refine_options[];

#define FIRN_GRADIENT_SECTION "Gradient optimisation"

/* Whether a row of that table is in the section of this title. */
bool firn_settings_row_is_in(int row, const char *section);

/* Under the serial program's name. */
extern const firn_command firn_refine_command;

/* Prints what --print_metadata_labels or --print_symmetry_ops asks for, and then sets *answered.
 * Neither needs a job's options. */
FIRN_NODISCARD firn_status firn_settings_print_lists(const firn_parsed *parsed, bool *answered,
                                                     firn_error *err);

/* From the flags that in_force has filled to settings, with all checks across flags. Only options
 * in `noted` draw a note if they have no effect. */
FIRN_NODISCARD firn_status firn_settings_resolve(const firn_refine_flags *flags,
                                                 const firn_parsed *in_force,
                                                 const firn_parsed *noted, firn_settings *settings,
                                                 firn_error *err);

/* Fails if the resolved flags do not go together, and notes those of `noted` that have no effect.
 */
FIRN_NODISCARD firn_status firn_settings_check(const firn_refine_flags *flags,
                                               const firn_parsed *noted,
                                               const firn_settings *settings, firn_error *err);

#endif
