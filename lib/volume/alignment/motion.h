/* Moving a map rigidly, or bringing it to a coarser grid, on the caller's OpenMP threads. */
#ifndef FIRN_VOLUME_ALIGNMENT_MOTION_H
#define FIRN_VOLUME_ALIGNMENT_MOTION_H

#include "geometry/rotation.h"
#include "volume/resample.h"

enum { FIRN_SMALLEST_ALIGNED_BOX = 8 };

/* Takes what lies at v to matrix v + shift. Places count from voxel box / 2 of each map. A matrix
 * that changes the hand is a rotation after the mirror x -> -x. */
typedef struct {
    firn_matrix matrix;
    firn_vector shift_angstrom;
} firn_map_motion;

firn_map_motion firn_map_motion_inverse(const firn_map_motion *motion);

/* The matrix after that mirror. It makes a rotation of one that changes the hand, and back. */
firn_matrix firn_matrix_mirrored(const firn_matrix *a);

/* The mean of the faces of the box. */
float firn_map_solvent_level(const float *map, int box_px);

/* firn_fourier_rescale for a single map or image, with 3 or 2 dimensions. */
FIRN_NODISCARD firn_status firn_map_rescale(const float *values, int dimensions, int old_box_px,
                                            int new_box_px, float *out, firn_error *err);

/* As firn_map_resample, but far faster from a large box to a small one, and with the solvent's
 * level where the old box ends. */
FIRN_NODISCARD firn_status firn_map_shrink(const float *map, firn_map_grid from, firn_map_grid to,
                                           float **out, firn_error *err);

/* The moved map on any grid. Cubic splines interpolate it, which keep detail nearly up to Nyquist
 * and leave a map that does not move as it is. What comes from outside the box has the solvent's
 * level. Checks for requests to stop. The caller frees *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_map_move(const float *map, firn_map_grid from,
                                         const firn_map_motion *motion, firn_map_grid to,
                                         float **out, firn_error *err);

#endif
