/* The grids of angles and offsets that a run starts with, and how they change. These are RELION's
 * rules. */
#ifndef FIRN_ENGINE_SAMPLING_H
#define FIRN_ENGINE_SAMPLING_H

#include "engine/model.h"
#include "engine/options.h"

firn_sampling firn_sampling_start(const firn_engine_options *options,
                                  const firn_model_shape *shape);

/* The angular step after oversampling. */
double firn_sampling_fine_step_deg(const firn_engine_options *options,
                                   const firn_sampling *sampling);

/* Whether automatic sampling has reached the order from which searches are local. */
bool firn_sampling_in_local_phase(const firn_engine_options *options,
                                  const firn_sampling *sampling);

/* Whether no angle is left free. */
static inline bool firn_sampling_restrains_all(const firn_sampling *sampling)
{
    return sampling->sigma_rot_deg > 0 && sampling->sigma_tilt_deg > 0 &&
           sampling->sigma_psi_deg > 0;
}

static inline bool firn_poses_have_settled(const firn_engine_options *options,
                                           const firn_schedule *schedule)
{
    return options->auto_ignore_angles || schedule->iterations_without_change >= 1;
}

/* Whether --auto_resol_angles asks for a finer angular step. */
bool firn_sampling_lags_resolution(const firn_engine_options *options, const firn_model *model);

/* Whether the angular step is below what the data can tell apart, within the user's limits. */
bool firn_sampling_is_fine_enough(const firn_engine_options *options, const firn_model *model);

/* Halves the angular steps, turns local if that is due, and counts gains and changes afresh. */
void firn_sampling_raise_order(const firn_engine_options *options, firn_model *model);

typedef enum {
    FIRN_SAMPLING_KEPT,
    FIRN_SAMPLING_FITTED,  /* to the accuracies, by --allow_coarser_sampling */
    FIRN_SAMPLING_REFINED, /* by automatic sampling, since the last has given all that it can */
} firn_sampling_change;

/* Needs the accuracies of this iteration. */
firn_sampling_change firn_sampling_update(const firn_engine_options *options, firn_model *model);

#endif
