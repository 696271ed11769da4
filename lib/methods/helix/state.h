/* What a helical job keeps in its model. Each function gives NULL where the job has no such thing.
 */
#ifndef FIRN_METHODS_HELIX_STATE_H
#define FIRN_METHODS_HELIX_STATE_H

#include "engine/model.h"
#include "methods/helix/offsets.h"
#include "methods/helix/segments.h"

/* Adds zeros: the classes' helices and the axial grid, and in 3D the segments. */
FIRN_NODISCARD firn_status firn_helix_attach(firn_model *model, firn_error *err);

firn_helix *firn_helices_of(const firn_model *model);    /* [class] */
firn_segment *firn_segments_of(const firn_model *model); /* [particle] */
firn_axial_grid *firn_axial_grid_of(const firn_model *model);

/* A class's helix, or zeros. */
firn_helix firn_helix_of_class(const firn_model *model, int class_index);

/* The direction of a segment's filament at the start: its psi prior, or else its psi. */
double firn_filament_psi_deg(const firn_particles *particles, const firn_model *model, int64_t id);

#endif
