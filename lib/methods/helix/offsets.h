/* The offsets of a job with helical symmetry: a rectangle in the filament's frame.
 *
 * x runs along the axis and y across it, as in firn_filament_frame. The rise is always the
 * initial one. The offset prior and its variance are those of y alone. */
#ifndef FIRN_METHODS_HELIX_OFFSETS_H
#define FIRN_METHODS_HELIX_OFFSETS_H

#include "geometry/grid.h"
#include "methods/helix/helix.h"

/* Offsets along the axis are i * step for |i| <= reach. */
typedef struct {
    double step_angstrom; /* rlnHelicalOffsetStep */
    int reach;
} firn_axial_grid;

/* At the start of a job. wanted_step_angstrom is --helical_offset_step or a checkpoint's step, and
 * counts if positive. auto_local says that an auto-refinement is in its local phase. */
firn_axial_grid firn_axial_grid_for(double rise_angstrom, double offset_step_angstrom,
                                    double wanted_step_angstrom, bool auto_local);

/* Each time that auto-refinement makes its sampling finer, with the new offset step. */
firn_axial_grid firn_axial_grid_refine(firn_axial_grid grid, double rise_angstrom,
                                       double offset_step_angstrom, bool auto_local);

/* What multiplies sigma_rot in the local phase of an auto-refinement, at least 1: a step along the
 * axis turns the view. fine_step_deg is the oversampled angular step. */
double firn_helix_rot_widening(firn_helix initial, firn_axial_grid grid, double fine_step_deg);

/* Like firn_offsets_create; range and step are those across the axis. */
FIRN_NODISCARD firn_status firn_helix_offsets_create(firn_axial_grid along, double range_angstrom,
                                                     double step_angstrom, int oversampling,
                                                     double perturbation, firn_offsets **out,
                                                     firn_error *err);

/* Between the image's (x, y) and (along, across) for a filament at psi. */
firn_offset firn_offset_to_filament(double psi_deg, firn_offset offset);
firn_offset firn_offset_to_image(double psi_deg, firn_offset offset);

/* The origin that a search starts from, before it is rounded to pixels. A global search drops the
 * part along the axis, so that segments cannot drift. psi and origin are the previous ones. */
firn_offset firn_helix_starting_origin(double psi_deg, firn_offset origin, bool local);

#endif
