/* Between an image or a map and its padded transform, out to a radius only.
 *
 * The coefficients are those of a refinement: they carry the factor 1 / box^2, and lie as
 * volume/coefficients.h says. Spectra have box / 2 + 1 shells. */
#ifndef FIRN_VOLUME_PADDED_H
#define FIRN_VOLUME_PADDED_H

#include "fourier/fourier.h"
#include "volume/coefficients.h"

/* Tables, plans and work space, for one call at a time. */
typedef struct {
    firn_fourier *fourier;
    uint16_t *half_shell; /* floor(2 r / padding) by r^2, up to the largest radius */
    float *inverse_taper; /* 1 / firn_interpolation_taper by r^2, over the whole box */
    float *corner_gain;   /* by r^2: a voxel's own share, when the corners fade into their mean */
} firn_padded;

/* round(r / padding). */
static inline int firn_shell_of(int half_shell)
{
    return (half_shell + 1) / 2;
}

/* For grids that differ from this one in their radius at most. The caller owns *out, which is NULL
 * on failure. */
FIRN_NODISCARD firn_status firn_padded_create(firn_volume_grid grid, firn_padded **out,
                                              firn_error *err);

void firn_padded_free(firn_padded *padded); /* accepts NULL */

/* The most work space that a transform, or symmetrising sums, takes on a grid. */
size_t firn_padded_work_bytes(firn_volume_grid grid);

/* Overwrites all of the grid, with zeros beyond its radius. for_slices makes up for the taper of
 * the interpolation that will read them. */
FIRN_NODISCARD firn_status firn_padded_analyse(firn_padded *padded, const float *map,
                                               bool for_slices, firn_volume_grid grid,
                                               firn_complex *coefficients, firn_error *err);

/* The inverse, without regard to a taper. The corners of the map fade into their mean. */
FIRN_NODISCARD firn_status firn_padded_synthesise(firn_padded *padded, firn_volume_grid grid,
                                                  const firn_complex *coefficients, float *map,
                                                  firn_error *err);

/* The same from rows that `fill` computes. Those from back-projected sums are `tapered` by their
 * interpolation, which is undone. */
FIRN_NODISCARD firn_status firn_padded_synthesise_from(firn_padded *padded, firn_volume_grid grid,
                                                       firn_row_visitor *fill, const void *context,
                                                       bool tapered, float *map, firn_error *err);

/* Half the mean power by shell, and zero beyond the radius. */
void firn_padded_power(const firn_padded *padded, firn_volume_grid grid,
                       const firn_complex *coefficients, double *power);

/* Multiplies by weights as in volume/weights_math.h, and gives the power that is defined there. */
void firn_padded_weigh(firn_volume_grid grid, const float *weights, firn_complex *coefficients,
                       double *power);

void firn_padded_filter(firn_volume_grid grid, const firn_reference_filter *filter,
                        firn_complex *coefficients);

#endif
