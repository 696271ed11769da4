/* The Fourier transform of a cubic map, for filtering and for central slices.
 *
 * This shares nothing with the backends' projectors on purpose: data that are made with it can
 * show their mistakes. Coefficients are plain sums, with the phase origin at voxel box / 2. The
 * calls use the caller's OpenMP threads, and FFTW's planner. */
#ifndef FIRN_TOOLS_SIMULATE_SPECTRUM_H
#define FIRN_TOOLS_SIMULATE_SPECTRUM_H

#include "base/error.h"
#include "base/math.h"

typedef struct {
    int box_px, padding;
    int size, width; /* size^2 rows of width = size / 2 + 1 coefficients, size = padding * box */
    firn_complex *values;
} firn_spectrum;

double firn_spectrum_bytes(int box_px, int padding);

/* With a padding above 1 the spectrum is for sampling: the map is first divided by the taper that
 * trilinear interpolation causes. A NULL map gives zeros. *out is empty on failure. */
FIRN_NODISCARD firn_status firn_spectrum_create(const float *map, int box_px, int padding,
                                                firn_spectrum *out, firn_error *err);

void firn_spectrum_free(firn_spectrum *spectrum); /* accepts an empty one */

/* The frequencies start + i step, in cycles a box. */
typedef struct {
    float start[3], step[3];
} firn_line;

/* Interpolates at count points of a line; zero beyond the radius (box - 1) / 2. Needs padding. */
void firn_spectrum_sample(const firn_spectrum *spectrum, firn_line line, int count,
                          firn_complex *values);

/* Multiplies the transform of a map, in place, by a function of the radius in cycles a box. */
FIRN_NODISCARD firn_status firn_map_filter_radially(float *map, int box_px,
                                                    double (*gain)(double radius, double parameter),
                                                    double parameter, firn_error *err);

/* Averages a map, in place, over rotations that form a group. */
FIRN_NODISCARD firn_status firn_map_average_rotations(float *map, int box_px, int padding,
                                                      const firn_matrix *rotations, int count,
                                                      firn_error *err);

#endif
