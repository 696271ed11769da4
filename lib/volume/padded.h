/* Between an image or a map and its padded transform, out to a radius only.
 *
 * Coefficients carry the factor 1 / box^2 and have their phase origin at voxel box / 2. Creating
 * and freeing use FFTW's planner, and are for one thread at a time; otherwise threads need only
 * have their own objects. */
#ifndef FIRN_VOLUME_PADDED_H
#define FIRN_VOLUME_PADDED_H

#include "base/error.h"
#include "volume/coefficients.h"

typedef struct firn_padded firn_padded;

/* For grids that differ from this one in their radius at most. The caller owns *out, which is NULL
 * on failure. */
FIRN_NODISCARD firn_status firn_padded_create(firn_volume_grid grid, firn_padded **out,
                                              firn_error *err);

void firn_padded_free(firn_padded *padded); /* accepts NULL */

/* Overwrites all of the grid, with zeros beyond its radius. for_slices makes up for the taper of
 * the interpolation that will read them. */
FIRN_NODISCARD firn_status firn_padded_analyse(firn_padded *padded, const float *map,
                                               bool for_slices, firn_volume_grid grid,
                                               firn_complex *coefficients, firn_error *err);

/* The inverse, without regard to a taper. */
FIRN_NODISCARD firn_status firn_padded_synthesise(firn_padded *padded, firn_volume_grid grid,
                                                  const firn_complex *coefficients, float *map,
                                                  firn_error *err);

/* Blends the corners of a map into their mean. One from back-projected sums is `tapered` by their
 * interpolation, which is undone. */
void firn_padded_correct(const firn_padded *padded, bool tapered, float *map);

/* Half the mean power in each of box / 2 + 1 shells. */
FIRN_NODISCARD firn_status firn_padded_power(firn_volume_grid grid,
                                             const firn_complex *coefficients, double *power,
                                             firn_error *err);

#endif
