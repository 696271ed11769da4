/* The starting references and the masks, checked and on the model's grid. */
#ifndef FIRN_JOB_INPUT_MAPS_H
#define FIRN_JOB_INPUT_MAPS_H

#include "job/settings/settings.h"
#include "parallel/team.h"
#include "volume/map_file.h"

typedef struct {
    int class_count;
    int reference_count; /* class_count; 1 to split the classes from one map; 2 for half maps */
    bool from_one_map;   /* they are; this outlasts a checkpoint from before the split */
    bool planar;         /* references and masks are images */
    float **references;  /* zeros where the job makes up its own */
    float *solvent_mask; /* NULL for the sphere */
    bool mask_adjusted;  /* it was resampled or clipped */
    float *second_mask, *lowpass_mask; /* NULL for none */
    firn_map_origin origin; /* of the first reference, on the model's grid; only the leader's */
} firn_input_maps;

/* *maps starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_input_maps_read(const firn_settings *settings, firn_map_grid grid,
                                                firn_input_maps *maps, firn_error *err);

/* One starting map or image, on the model's grid. origin may be NULL. The caller frees *map, also
 * after a failure. */
FIRN_NODISCARD firn_status firn_input_reference_read(const firn_settings *settings,
                                                     const char *path, firn_map_grid model,
                                                     bool planar, float **map,
                                                     firn_map_origin *origin, firn_error *err);

/* Collective, but a failure is the rank's own. Gives followers the leader's counts, and room for
 * its maps. */
FIRN_NODISCARD firn_status firn_input_maps_match_leader(firn_team *team, int box_px,
                                                        firn_input_maps *maps, firn_error *err);

/* Collective, once all ranks have room. Gives followers the leader's masks. */
void firn_input_maps_share_masks(firn_team *team, int box_px, firn_input_maps *maps);

/* Frees the references' values, and keeps the counts and the masks. */
void firn_input_maps_drop_references(firn_input_maps *maps);

void firn_input_maps_release(firn_input_maps *maps);

#endif
