/* The Fourier pixels that one iteration works on, for images of one geometry.
 *
 * The pixels of the half disc S(n) form one packed list. Those with a prediction at the coarse
 * size come first, then the others with one at the alignment size, then the others with one at the
 * current size, then the rim, whose prediction is zero. Each pass therefore reads a prefix, and no
 * kernel tests a radius. Within a band the list follows a space-filling curve, so that neighbours
 * in the list are neighbours in the reference. A plane is immutable. */
#ifndef FIRN_BACKEND_PLANE_H
#define FIRN_BACKEND_PLANE_H

#include "base/error.h"
#include "base/math.h"
#include "optics/image_geometry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Even sizes on the model's grid, coarse <= alignment <= current <= box. */
typedef struct {
    int box_px;
    double pixel_angstrom;
    int padding;
    int coarse_size, alignment_size, current_size;
    bool correlation; /* weights for normalised correlation, not for the likelihood */
} firn_plane_sizes;

/* Arrays are 64-byte aligned and padded with zeros to a multiple of this, plus one more block. */
enum { FIRN_PLANE_BLOCK = 64 };

enum { FIRN_MOST_LEVELS = 6 };

typedef struct {
    int box_px;                      /* of the images */
    int coarse_size, alignment_size; /* on the images' grid */
    int radius;                      /* half of the current size, on the images' grid */
    bool correlation;

    int coarse_count, alignment_count, predicted_count, count; /* ends of the four bands */

    /* Prefixes whose radius doubles, from coarse_count to alignment_count. */
    int level_count, level_ends[FIRN_MOST_LEVELS];

    float *kx, *ky;  /* cycles per image box; a shift t multiplies by exp(-2 pi i k.t / box) */
    float *qx, *qy;  /* orientation A reads padded voxel qx A[0] + qy A[1] (rows of A) */
    float *sx, *sy;  /* magnified frequency in 1/angstrom, for the CTF */
    int32_t *source; /* index in the image's half transform, box_px rows of box_px / 2 + 1 */
    int32_t *shell;  /* round(|k|) */
    /* How often the pixel counts in the score of pass 1 and of pass 2. For the likelihood: 0 at the
     * origin and outside S(size), otherwise 1. For correlation the origin counts, and a pixel of
     * the column kx = 0 counts twice where its Friedel mate lies in the rectangle too.
     * coarse_match is zero from coarse_count on. */
    float *coarse_match, *match;
    float *insert; /* 1 where the pixel is back-projected, otherwise 0 */
} firn_plane;

/* The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_plane_create(const firn_geometry *geometry,
                                             const firn_plane_sizes *sizes, firn_plane **out,
                                             firn_error *err);

void firn_plane_free(firn_plane *plane); /* accepts NULL */

#ifdef __cplusplus
}
#endif

#endif
