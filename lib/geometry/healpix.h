/* What the direction lists need of HEALPix beyond orientation_math.h: the sizes of pixels, and
 * their arrangement in rings of equal tilt (Gorski et al. 2005, ApJ 622, 759). */
#ifndef FIRN_GEOMETRY_HEALPIX_H
#define FIRN_GEOMETRY_HEALPIX_H

#include "geometry/orientation_math.h"

enum { FIRN_HEALPIX_FACES = 12 };

/* The centre of a nested pixel. */
firn_vector firn_healpix_vector(int order, int32_t pixel);

/* The largest angle between the centre of a pixel of this order and one of its corners. */
double firn_healpix_radius_rad(int order);

/* Pixel i of a ring, from 0 to 4 quarter - 1, has rot = (i + phase) * 90 degrees / quarter. */
typedef struct {
    int order;
    int number; /* from 1 next to the north pole, to 4 * 2^order - 1 */
    int quarter;
    double phase; /* 0 or 0.5 */
    double cos_tilt, sin_tilt;
} firn_ring;

firn_ring firn_healpix_ring(int order, int number);

/* The ring number, as a continuous function of the tilt from 0 to pi. */
double firn_healpix_ring_at(int order, double tilt_rad);

/* The nested number of a ring's pixel. */
int32_t firn_ring_pixel(const firn_ring *ring, int position);

#endif
