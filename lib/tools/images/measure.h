/* What firn_image_handler reports of an image or a map, on stdout and in RELION's layout. */
#ifndef FIRN_TOOLS_IMAGES_MEASURE_H
#define FIRN_TOOLS_IMAGES_MEASURE_H

#include "tools/images/density.h"

void firn_print_statistics(const char *name, const firn_density *density);
void firn_print_centre_of_mass(const char *name, const firn_density *density);

/* A STAR block: the power in each shell, or the correlation with `other` unless that is NULL. The
 * two have one extent. Errors do not name the image. */
FIRN_NODISCARD firn_status firn_print_spectrum(const firn_density *density,
                                               const firn_density *other, firn_error *err);

#endif
