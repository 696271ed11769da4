/* What a helical job asks of a backend's transforms. */
#ifndef FIRN_METHODS_HELIX_FOURIER_H
#define FIRN_METHODS_HELIX_FOURIER_H

#include "backend/backend.h"
#include "methods/helix/helix.h"

/* Fills the asu_count - 1 screws of add_copies: the powers of the helix's screw from
 * -((asu_count - 1) / 2) upwards, less the identity. */
void firn_helix_screws(firn_helix helix, int asu_count, double pixel_angstrom, firn_screw *screws);

/* Fills gains, 0 to grid.reach, for firn_reference_filter.axial_gain. The text is pairs of
 * resolutions, the larger first, with commas between all numbers. The unpadded layers along z
 * that lie within a pair get 0, but the first and the last of them 1/2. Other text is an error. */
FIRN_NODISCARD firn_status firn_helix_axial_gains(const char *excluded_angstrom,
                                                  firn_volume_grid grid, double pixel_angstrom,
                                                  float *gains, firn_error *err);

#endif
