/* Simulated tilt series. Each "micrograph" of the simulation becomes a tomogram. */
#ifndef FIRN_TOOLS_SIMULATE_TILTS_H
#define FIRN_TOOLS_SIMULATE_TILTS_H

#include "io/tomography/placements.h"
#include "tools/simulate/truth.h"

#define FIRN_SIMULATED_SERIES "TiltSeries"
/* RELION opens a tilt image even to refine, so this stands in for those that are not written. */
#define FIRN_SIMULATED_PLACEHOLDER FIRN_SIMULATED_SERIES "/placeholder.mrc"

typedef struct {
    firn_truth truth; /* its angles are A, and its origin has a third part */
    double origin_z_angstrom;
    firn_euler axes;
    firn_placement placement;
} firn_tilted_truth;

/* All but the last two are pure functions of a settled simulation. Paths start from its folder. */
firn_tilted_truth firn_tilts_draw(const firn_simulation *simulation, int64_t id);
bool firn_tilts_show(const firn_simulation *simulation, int64_t id, int frame); /* in its stack */
int firn_tilts_image_px(const firn_simulation *simulation); /* they are square */

/* The particle as a single image would be described. With a corner, its box is the one that starts
 * at those pixels of the tilt image, and otherwise that of its stack. */
firn_truth firn_tilts_view(const firn_simulation *simulation, const firn_tilted_truth *particle,
                           int frame, int corner_px[2]);

firn_simulated_name firn_tilts_stack_folder(int64_t series);
firn_simulated_name firn_tilts_stack_name(const firn_simulation *simulation, int64_t id);
firn_simulated_name firn_tilts_image_name(int64_t series, int frame);

/* Turns the document of firn_truth_describe into one of tilt stacks. */
FIRN_NODISCARD firn_status firn_tilts_describe(const firn_simulation *simulation, bool complete,
                                               firn_star *star, firn_error *err);

/* tomograms.star, and the table of each series, whose folder exists. */
FIRN_NODISCARD firn_status firn_tilts_write_tomograms(const firn_simulation *simulation,
                                                      firn_error *err);

#endif
