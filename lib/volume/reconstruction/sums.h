/* From back-projected sums, B and W, to a map or a class average.
 *
 * Sums lie as volume/coefficients.h says, aligned to 16 bytes. Spectra have box / 2 + 1 shells.
 * The number of threads changes no result. */
#ifndef FIRN_VOLUME_RECONSTRUCTION_SUMS_H
#define FIRN_VOLUME_RECONSTRUCTION_SUMS_H

#include "volume/padded.h"

/* A firn_sum as a vector: re, im, weight, unused. */
typedef float firn_voxel __attribute__((vector_size(16), may_alias));

/* B / weight, or 0 where there is no weight. */
static inline firn_complex firn_weighted_mean(firn_voxel sum, float weight)
{
    return weight > 0 ? (firn_complex){sum[0] / weight, sum[1] / weight} : (firn_complex){0, 0};
}

/* Adds the Friedel mates on the plane x = 0, but for the origin. The calls below need that. */
void firn_sums_add_mates(firn_volume_grid grid, firn_sum *sums);

/* Within the radius of a map's sums, adds the copies turned by each operator. The identity is not
 * among the operators. With it they form a group, or are all turns about z. */
FIRN_NODISCARD firn_status firn_sums_symmetrise(firn_padded *padded, firn_volume_grid grid,
                                                const firn_matrix *operators, int operator_count,
                                                firn_sum *sums, firn_error *err);

/* The same for screws: adds the sums at turn (x, y, z), B multiplied by
 * exp(2 pi i z shift_z_px / (padding box)). */
FIRN_NODISCARD firn_status firn_sums_add_copies(firn_padded *padded, firn_volume_grid grid,
                                                const firn_screw *screws, int screw_count,
                                                firn_sum *sums, firn_error *err);

/* Replaces the sums of two maps by their mean where r <= padding * shell. */
void firn_sums_join(firn_volume_grid grid, int shell, firn_sum *first, firn_sum *second);

/* The FSC of two maps' B / W on the unpadded grid: 1 in shell 0, and 0 beyond the radius. */
void firn_sums_correlate(firn_volume_grid grid, const firn_sum *first, const firn_sum *second,
                         double *fsc);

/* The mean of W by shell over r < radius; 0 for a shell without such voxels. */
void firn_sums_mean_weights(const firn_padded *padded, firn_volume_grid grid, const firn_sum *sums,
                            double *weights);

/* The noise variance of the map that the sums give, by shell; 0 where they have no weight. */
void firn_sums_variance(const firn_padded *padded, firn_volume_grid grid, const firn_sum *sums,
                        double *variance);

/* Each shell's share of voxels in which the data outweigh a prior of the variance tau2. */
void firn_sums_completeness(const firn_padded *padded, firn_volume_grid grid, const firn_sum *sums,
                            const double *tau2, double *completeness);

/* Makes a map or an image. tau2 is the prior variance by shell, times T, or NULL for no prior. B is
 * divided by W or, if gridding_weight is positive, compensated iteratively with that as the class's
 * sum of Gamma. completeness may be NULL. */
FIRN_NODISCARD firn_status firn_sums_reconstruct(firn_padded *padded, firn_volume_grid grid,
                                                 const firn_sum *sums, const double *tau2,
                                                 double gridding_weight, float *map,
                                                 double *completeness, firn_error *err);

#endif
