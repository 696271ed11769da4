/* One step of gradient optimisation on the padded transform of one class.
 *
 * A batch falls into two halves, each of which gives a gradient. Their running means set the
 * direction, and their disagreement says how far to trust each voxel and each shell (VDAM; Kimanius
 * et al. 2021, Biochem. J. 478, 4169). */
#ifndef FIRN_METHODS_GRADIENT_DESCENT_H
#define FIRN_METHODS_GRADIENT_DESCENT_H

#include "base/error.h"
#include "volume/coefficients.h"

typedef struct {
    firn_complex first[2]; /* the running mean of each half's gradient */
    float second;          /* that of their squared relative difference; starts at 1 */
} firn_moment;

/* Start from {0}. The grid only grows, so that nothing is forgotten while the size is smaller. */
typedef struct {
    firn_volume_grid grid;
    firn_moment *values;
} firn_moments;

/* Makes the grid at least this large, with new voxels in their starting state. */
FIRN_NODISCARD firn_status firn_moments_grow(firn_moments *moments, firn_volume_grid grid,
                                             firn_error *err);

void firn_moments_release(firn_moments *moments); /* leaves them empty and usable */

/* The mean squared step that the moments ask for, within the radius of a grid that they cover. */
double firn_moments_activity(const firn_moments *moments, firn_volume_grid grid);

/* Makes the moments follow a reference whose point at this offset has been moved to its centre. */
void firn_moments_translate(firn_moments *moments, const double offset_px[3]);

/* sums are the completed residual sums of the two halves. Updates the moments, which must cover the
 * grid, and moves the reference by the share `step` of the way that they suggest. fudge is T. As in
 * RELION, voxels exactly on the rim stay as they are. */
FIRN_NODISCARD firn_status firn_descend(firn_volume_grid grid, firn_sum *const sums[2], double step,
                                        double fudge, firn_moments *moments,
                                        firn_complex *reference, firn_error *err);

#endif
