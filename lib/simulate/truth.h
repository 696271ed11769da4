/* What is true of each simulated particle, drawn from the seed, and the STAR files that say so. */
#ifndef FIRN_SIMULATE_TRUTH_H
#define FIRN_SIMULATE_TRUTH_H

#include <inttypes.h>

#include "geometry/rotation.h"
#include "optics/optics.h"
#include "simulate/simulate.h"

/* A stack's path from the simulation's folder, by its micrograph. */
#define FIRN_SIMULATED_STACKS "Particles"
#define FIRN_SIMULATED_STACK FIRN_SIMULATED_STACKS "/mic%04" PRId64 ".mrcs"

typedef struct {
    int64_t micrograph;
    int optics_group; /* from 0 */
    firn_defocus defocus;
    firn_euler angles;
    double origin_x_angstrom, origin_y_angstrom;
    int class_number; /* from 1; 0 for an empty image */
    int tube_id;      /* this and the rest are for helical segments */
    double track_angstrom, psi_prior_deg;
} firn_truth;

/* These need a simulation whose box, pixel size and class count are settled. The first two are
 * pure functions. */
firn_optics_group firn_truth_optics(const firn_simulation *simulation, int group);
firn_truth firn_truth_draw(const firn_simulation *simulation, int64_t id);

/* Without `complete`, only what a user would know: no poses and no classes. */
FIRN_NODISCARD firn_status firn_truth_write(const firn_simulation *simulation, bool complete,
                                            const char *path, firn_error *err);

#endif
