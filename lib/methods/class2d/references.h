/* The references of a 2D classification, which the host transforms for the device. */
#ifndef FIRN_METHODS_CLASS2D_REFERENCES_H
#define FIRN_METHODS_CLASS2D_REFERENCES_H

#include "engine/iteration.h"

/* For workers. Fills step->sections and the power spectra, and gives the device the references of
 * all its slots. zero_radius is as in firn_reference_filter. */
FIRN_NODISCARD firn_status firn_planar_set_references(const firn_refinement *job,
                                                      firn_iteration *step, int zero_radius,
                                                      firn_error *err);

#endif
