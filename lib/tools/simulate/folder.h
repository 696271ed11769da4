/* The folder of a simulation: the names in it, and what may be replaced there. */
#ifndef FIRN_TOOLS_SIMULATE_FOLDER_H
#define FIRN_TOOLS_SIMULATE_FOLDER_H

#include <limits.h>

#include "tools/simulate/settings.h"

typedef struct {
    char text[PATH_MAX];
} firn_simulated_path;

/* Fails if the simulation would replace an input, or files that are not from a simulation. The
 * calls below need a folder that has passed. */
FIRN_NODISCARD firn_status firn_simulation_check_folder(const firn_simulation *settings,
                                                        firn_error *err);

FIRN_PRINTF(2, 3)
firn_simulated_path firn_simulated_path_of(const firn_simulation *settings, const char *name, ...);

/* Removes what an earlier simulation has left, and writes truth.star. */
FIRN_NODISCARD firn_status firn_simulation_claim_folder(const firn_simulation *settings,
                                                        firn_error *err);

/* truth.star if `complete` is set, and otherwise particles.star. */
FIRN_NODISCARD firn_status firn_simulation_write_particles(const firn_simulation *settings,
                                                           bool complete, firn_error *err);

#endif
