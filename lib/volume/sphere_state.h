/* What the files of sphere.h share.
 *
 * Both directions make two sweeps: one between the sphere's rows and frequencies kx, and one for
 * each kx between (y, z) and (ky, kz), which stays in the cache. */
#ifndef FIRN_VOLUME_SPHERE_STATE_H
#define FIRN_VOLUME_SPHERE_STATE_H

#include <fftw3.h>

#include "fourier/ball.h"
#include "volume/sphere.h"

/* The sums of a shell are cross, first power and second power, for each pair of maps. */
enum { FIRN_SPHERE_MAPS = 4, FIRN_SPHERE_SUMS = 6 };

/* One thread's memory. */
typedef struct {
    float *row;
    firn_complex *input;      /* a line, or [position][map] */
    firn_complex *outputs[2]; /* [map][frequency], for ky and -ky */
    firn_complex *plane;      /* [ky][z][map], or [z][ky] */
    float *products;          /* [sum][kz][real, imaginary] */
} firn_sphere_bench;

struct firn_sphere {
    int box, thread_count;
    int side;           /* of the largest window */
    int line_size;      /* a little more than box, so that lines fall into different cache sets */
    int squared_reach;  /* the mask is zero further out */
    int squared_limit;  /* the last squared radius of shell box / 2 */
    float *mask;        /* by squared radius */
    int16_t *shells;    /* the same */
    size_t sheet_size;  /* of one kx in sheets */
    firn_buffer sheets; /* [kx][z][y][map], or [kx][z][y] */
    firn_buffer source; /* [kx][ky][kz] */
    double *sums;       /* [kx][shell][sum] */
    firn_sphere_bench *benches;
    firn_pool pool;
    fftwf_plan row_forward, row_inverse, lines_forward, line_inverse;
};

/* The part of the box around a sphere, along x, y and z. Voxels count from the first of the box. */
typedef struct {
    int centre[3], first[3], size[3];
} firn_sphere_window;

firn_sphere_window firn_sphere_window_at(const firn_sphere *sphere, firn_sphere_centre centre);

/* The voxels start + first ... start + end - 1 of a map. Each has mask[(x - centre)^2]. */
typedef struct {
    size_t start;
    int first, end, centre;
    const float *mask;
} firn_sphere_row;

/* y and z count from the corner of the window. A row that misses the sphere has first == end. */
firn_sphere_row firn_sphere_row_at(const firn_sphere *sphere, const firn_sphere_window *window,
                                   int y, int z);

/* The largest frequency along one axis whose square is at most `room`, or -1. */
static inline int firn_sphere_highest(const firn_sphere *sphere, int room)
{
    int highest = firn_row_length(room, 0, 0) - 1;
    return highest < sphere->box / 2 ? highest : sphere->box / 2;
}

#endif
