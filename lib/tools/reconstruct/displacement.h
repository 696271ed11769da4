/* Whether subtracted images still lie where their originals do, as their common noise tells. */
#ifndef FIRN_TOOLS_RECONSTRUCT_DISPLACEMENT_H
#define FIRN_TOOLS_RECONSTRUCT_DISPLACEMENT_H

#include "io/particles/particles.h"

/* Compares rlnImageName with rlnImageOriginalName in a sample of the rows. Either image may be
 * cropped about its centre. Those that cannot be read are not counted. */
void firn_count_displaced_images(const firn_particles *particles, int *compared, int *displaced);

#endif
