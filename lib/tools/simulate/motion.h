/* A continuous motion: the half of the specimen above z = 0 turns about z, against the other half.
 * The cut between them is soft. */
#ifndef FIRN_TOOLS_SIMULATE_MOTION_H
#define FIRN_TOOLS_SIMULATE_MOTION_H

#include "tools/simulate/camera.h"

/* The spectra of class k, in two parts if the simulation has a motion. The caller frees both, also
 * after a failure. */
FIRN_NODISCARD firn_status firn_motion_split(const firn_simulation *simulation,
                                             const firn_specimen *specimen, int k,
                                             firn_simulated_class *class, firn_error *err);

/* Overwrites a map with the mask of the part that turns, or of the other. Together they are 1. */
void firn_motion_mask(int box_px, bool turning, float *mask);

#endif
