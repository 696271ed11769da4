/* The Fourier transform of a cubic map, for filtering and for central slices.
 *
 * Its interpolation shares nothing with the backends' on purpose: data that are made with it can
 * show their mistakes. The calls use the caller's OpenMP threads. */
#ifndef FIRN_TOOLS_SIMULATE_SPECTRUM_H
#define FIRN_TOOLS_SIMULATE_SPECTRUM_H

#include "fourier/fourier.h"

double firn_spectrum_bytes(int box_px, int padding);

/* The padded transform of a map that is first divided by the taper of trilinear interpolation. The
 * caller owns *out, also after a failure. */
FIRN_NODISCARD firn_status firn_spectrum_create(const float *map, int box_px, int padding,
                                                firn_fourier **out, firn_error *err);

/* The frequencies start + i step, in cycles a box. */
typedef struct {
    float start[3], step[3];
} firn_line;

/* Interpolates at count points of a line; zero beyond the radius (box - 1) / 2. */
void firn_spectrum_sample(const firn_fourier *spectrum, firn_line line, int count,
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
