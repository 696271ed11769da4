/* What a picker takes for particles: ice, the edge of a hole, and broken protein. */
#ifndef FIRN_TOOLS_SIMULATE_JUNK_H
#define FIRN_TOOLS_SIMULATE_JUNK_H

#include "tools/simulate/truth.h"

/* Overwrites an image, whose centre is pixel 0, with the mass of one piece of junk, before the CTF
 * and on any scale. No two are alike. Gives the variance that it is to have in the finished image,
 * as a multiple of a particle's. */
double firn_junk_draw(const firn_simulation *simulation, int64_t id, float *image);

#endif
