/* What is true of each simulated particle, drawn from the seed, and the STAR files that say so. */
#ifndef FIRN_TOOLS_SIMULATE_TRUTH_H
#define FIRN_TOOLS_SIMULATE_TRUTH_H

#include <inttypes.h>

#include "base/random.h"
#include "geometry/rotation.h"
#include "optics/optics.h"
#include "star/star.h"
#include "tools/simulate/settings.h"

/* A stack's path from the simulation's folder, by its micrograph. */
#define FIRN_SIMULATED_STACKS "Particles"
#define FIRN_SIMULATED_STACK FIRN_SIMULATED_STACKS "/mic%04" PRId64 ".mrcs"
#define FIRN_SIMULATED_MICROGRAPHS "Movies"
#define FIRN_SIMULATED_PICKS "_pick.star" /* replaces a micrograph's extension */

typedef enum {
    FIRN_OF_PARTICLE,
    FIRN_OF_MICROGRAPH,
    FIRN_OF_FILAMENT,
    FIRN_OF_BELT,
    FIRN_OF_JUNK,
    FIRN_OF_FRAME
} firn_owner;

firn_draw_key firn_truth_key(const firn_simulation *simulation, firn_owner owner, int64_t item);

typedef struct {
    int64_t micrograph;
    int optics_group; /* from 0 */
    firn_defocus defocus, listed_defocus;
    int x_px, y_px; /* the centre of its box in a micrograph, if those are written */
    firn_euler angles;
    double origin_x_angstrom, origin_y_angstrom;
    int class_number; /* from 1; 0 for an empty image and for junk */
    bool is_junk;
    double signal, motion_deg;
    int frame_number; /* from 1 for a view in a tilt series, which also has a dose */
    double dose_per_angstrom2;
    int tube_id; /* this and the rest are for helical segments */
    double track_angstrom, psi_prior_deg;
} firn_truth;

typedef struct {
    char text[64];
} firn_simulated_name;

/* Sets the limits of the classes' shares, and the class count if it is open. */
FIRN_NODISCARD firn_status firn_truth_read_shares(firn_simulation *simulation, firn_error *err);

/* Uniform over all orientations, from three draws that start at an index. */
firn_euler firn_truth_any_angles(firn_draw_key key, uint32_t index);

firn_defocus firn_truth_micrograph_defocus(const firn_simulation *simulation, int64_t micrograph);

/* These need a simulation whose box, pixel size and classes are settled. The first five are
 * pure functions. */
firn_optics_group firn_truth_optics(const firn_simulation *simulation, int group);
firn_truth firn_truth_draw(const firn_simulation *simulation, int64_t id);
int64_t firn_truth_micrograph_count(const firn_simulation *simulation);
int firn_truth_micrograph_px(const firn_simulation *simulation); /* they are square */
firn_simulated_name firn_truth_micrograph_name(const firn_simulation *simulation,
                                               int64_t micrograph, const char *ending);

/* Adds the optics and the particles. Without `complete`, only what a user would know: no poses and
 * no classes. */
void firn_truth_describe(const firn_simulation *simulation, bool complete, firn_star *star);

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
