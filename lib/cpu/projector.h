/* Central slices through one map, on the host, outside any search.
 *
 * The map is padded and read by trilinear interpolation, exactly as a reference of a refinement is.
 * Slices carry the factor 1 / box^2 and have their phase origin at pixel box / 2. They have no CTF
 * and no shift. A projector is immutable, so threads may share it. */
#ifndef FIRN_CPU_PROJECTOR_H
#define FIRN_CPU_PROJECTOR_H

#include "backend/plane.h"

typedef struct firn_projector firn_projector;

typedef struct {
    int box_px;
    double pixel_angstrom;
    int padding;
    int size; /* even, at most box_px: frequencies beyond size / 2 are zero */
} firn_padded_shape;

/* Borrows map for this call only, which uses the caller's OpenMP threads. The
 * caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_projector_create(const float *map, firn_padded_shape shape,
                                                 firn_projector **out, firn_error *err);

void firn_projector_free(firn_projector *projector); /* accepts NULL */

/* The pixels of images of some geometry, with their places in a map of that shape: magnification
 * and another box or pixel size are in the plane. As firn_plane_create. */
FIRN_NODISCARD firn_status firn_padded_plane(firn_padded_shape shape, const firn_geometry *geometry,
                                             firn_plane **out, firn_error *err);

/* Fills slice with plane->count values, which are zero from plane->predicted_count on. */
void firn_projector_slice(const firn_projector *projector, const firn_plane *plane,
                          const firn_matrix *orientation, firn_complex *slice);

/* The same at any count places of the slice, in padded voxels like firn_plane.qx and qy. A place
 * beyond padding * size / 2 gives zero. */
void firn_projector_sample(const firn_projector *projector, const firn_matrix *orientation,
                           const float *qx, const float *qy, int count, firn_complex *values);

#endif
