/* What firn_image_handler reports of an image or a map, on stdout and in RELION's layout. */
#ifndef FIRN_TOOLS_IMAGES_MEASURE_H
#define FIRN_TOOLS_IMAGES_MEASURE_H

#include "tools/images/density.h"

/* The shell of a coefficient, which is at most the box. */
static inline int firn_transform_shell(const firn_transform *t, int x, int y, int z)
{
    int ky = firn_frequency(y, t->box), kz = firn_frequency(z, t->depth);
    return (int)(sqrt(x * x + ky * ky + kz * kz) + 0.5);
}

/* In each of box + 1 shells, the mean over the half space of Re(a conj(b)), or of |a| if b is NULL.
 * The caller frees *means, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_shell_means(const firn_transform *a, const firn_transform *b,
                                            double **means, firn_error *err);

void firn_print_statistics(const char *name, const firn_density *density);
void firn_print_centre_of_mass(const char *name, const firn_density *density);

/* A STAR block: the power in each shell, or the correlation with `other` unless that is NULL. The
 * two have one extent. Errors do not name the image. */
FIRN_NODISCARD firn_status firn_print_spectrum(const firn_density *density,
                                               const firn_density *other, firn_error *err);

#endif
