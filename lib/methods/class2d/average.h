/* From back-projected sums on the host to a class average, or to a map.
 *
 * This is what a backend does with volumes, and backend/backend.h defines the terms. Spectra have
 * box / 2 + 1 shells. */
#ifndef FIRN_METHODS_CLASS2D_AVERAGE_H
#define FIRN_METHODS_CLASS2D_AVERAGE_H

#include "volume/padded.h"

/* Adds the Friedel mates on the plane x = 0, but for the origin. */
void firn_sums_add_mates(firn_volume_grid grid, firn_sum *sums);

/* The noise variance of the map that the sums give, by shell; 0 where they have no weight. */
FIRN_NODISCARD firn_status firn_sums_variance(firn_volume_grid grid, const firn_sum *sums,
                                              double *variance, firn_error *err);

/* Each shell's share of voxels in which the data outweigh a prior of this variance. */
FIRN_NODISCARD firn_status firn_sums_completeness(firn_volume_grid grid, const firn_sum *sums,
                                                  const double *tau2, double *completeness,
                                                  firn_error *err);

/* Adds the inverse of the prior variance to the weights. */
void firn_sums_regularise(firn_volume_grid grid, const double *tau2, firn_sum *sums);

/* Overwrites the coefficients within the radius with B / W. */
FIRN_NODISCARD firn_status firn_sums_divide(firn_volume_grid grid, const firn_sum *sums,
                                            firn_complex *coefficients, firn_error *err);

/* The grid on which iterative gridding convolves. */
static inline firn_volume_grid firn_gridding_grid(firn_volume_grid grid)
{
    return (firn_volume_grid){2 * grid.reach + 1, 1, grid.radius, grid.reach, grid.planar};
}

/* The same by iterative gridding, for images only. convolver is for firn_gridding_grid, and
 * class_weight is the class's sum of Gamma. */
FIRN_NODISCARD firn_status firn_sums_compensate(firn_volume_grid grid, const firn_sum *sums,
                                                double class_weight, firn_padded *convolver,
                                                firn_complex *coefficients, firn_error *err);

#endif
