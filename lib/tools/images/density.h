/* An image or a map of any shape in memory, whose room is reused. Start from {0}. */
#ifndef FIRN_TOOLS_IMAGES_DENSITY_H
#define FIRN_TOOLS_IMAGES_DENSITY_H

#include "tools/images/frame.h"
#include "volume/resample.h"

typedef struct {
    firn_extent extent;
    double pixel_angstrom; /* 0 if unknown */
    float *values;
    size_t capacity;
} firn_density;

/* Makes room for an extent. The values are then unspecified. */
FIRN_NODISCARD firn_status firn_density_shape(firn_density *density, firn_extent extent,
                                              firn_error *err);

FIRN_NODISCARD firn_status firn_density_copy(const firn_density *density, firn_density *copy,
                                             firn_error *err);

void firn_density_release(firn_density *density);

/* Exchanges values and extents, but not pixel sizes: the end of a step from one into the other. */
void firn_density_swap(firn_density *density, firn_density *spare);

/* Crops or pads about the centre, through the spare. */
FIRN_NODISCARD firn_status firn_density_window(firn_density *density, firn_extent extent,
                                               float fill, firn_density *spare, firn_error *err);

/* Fails, naming the purpose, if the pixel size is unknown. */
FIRN_NODISCARD firn_status firn_density_need_pixel(const firn_density *density, const char *purpose,
                                                   firn_error *err);

/* Pads an image with its mean until it is square, and if `even` is set pads a map too until the box
 * is even. A map that is not a cube is an error. Then makes the transform fit, if it does not. */
FIRN_NODISCARD firn_status firn_density_square(firn_density *density, bool even,
                                               firn_density *spare, firn_fourier **transform,
                                               firn_error *err);

/* firn_map_symmetrise_section for all sections, with progress under a label, heeding a stop. */
FIRN_NODISCARD firn_status firn_map_symmetrise(const char *label, const float *map, int box_px,
                                               const firn_matrix *matrices, int count,
                                               firn_vector offset_px, float *out, firn_error *err);

/* ---- Reports, on stdout and in RELION's layout ---- */

void firn_print_statistics(const char *name, const firn_density *density);
void firn_print_centre_of_mass(const char *name, const firn_density *density);

/* A STAR block: the power in each shell, or the correlation with `other` unless that is NULL. The
 * two have one extent. Errors do not name the image. */
FIRN_NODISCARD firn_status firn_print_spectrum(const firn_density *density,
                                               const firn_density *other, firn_error *err);

#endif
