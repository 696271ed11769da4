/* The starting references and the solvent mask, checked and on the model's grid. */
#ifndef FIRN_REFINE_INPUT_MAPS_H
#define FIRN_REFINE_INPUT_MAPS_H

#include "maps/resample.h"
#include "refine/settings.h"
#include "refine/team.h"

typedef struct {
    int class_count;
    int reference_count; /* class_count, or 1 where the classes are to be split from one map */
    float **references;
    float *solvent_mask; /* NULL for the sphere */
    bool mask_adjusted;  /* it was resampled or clipped */
} firn_input_maps;

/* *maps starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_input_maps_read(const firn_settings *settings, firn_map_grid grid,
                                                firn_input_maps *maps, firn_error *err);

/* Collective, but a failure is the rank's own. Gives followers the leader's counts, and room for
 * its maps. */
FIRN_NODISCARD firn_status firn_input_maps_match_leader(firn_team *team, int box_px,
                                                        firn_input_maps *maps, firn_error *err);

/* Frees the references' values, and keeps the counts and the mask. */
void firn_input_maps_drop_references(firn_input_maps *maps);

void firn_input_maps_release(firn_input_maps *maps);

#endif
