/* Micrographs that hold the simulated particles, and the STAR files that an extraction takes.
 * Everything here needs a settled simulation. */
#ifndef FIRN_TOOLS_SIMULATE_MICROGRAPHS_H
#define FIRN_TOOLS_SIMULATE_MICROGRAPHS_H

#include "tools/simulate/camera.h"

/* Fills side^2 values with noise and with the micrograph's `count` images, all negated. work and
 * tile, which has room for an image, are the calling thread's. */
void firn_micrograph_compose(const firn_simulation *simulation, const firn_camera *camera,
                             int64_t micrograph, const float *images, int count, firn_complex *work,
                             float *tile, float *values);

/* The coordinates of one micrograph's `count` particles. */
FIRN_NODISCARD firn_status firn_micrograph_write_picks(const firn_simulation *simulation,
                                                       int64_t micrograph, int count,
                                                       const char *path, firn_error *err);

/* The micrographs with their optics and defoci. */
FIRN_NODISCARD firn_status firn_micrographs_write_list(const firn_simulation *simulation,
                                                       const char *path, firn_error *err);

/* The micrographs with their coordinate files. */
FIRN_NODISCARD firn_status firn_micrographs_write_pick_list(const firn_simulation *simulation,
                                                            const char *path, firn_error *err);

#endif
