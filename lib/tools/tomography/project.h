/* What both programs read and check before they look at a pixel. */
#ifndef FIRN_TOOLS_TOMOGRAPHY_PROJECT_H
#define FIRN_TOOLS_TOMOGRAPHY_PROJECT_H

#include "io/tomography/optimisation_set.h"
#include "io/tomography/placements.h"
#include "tools/tomography/settings.h"

/* Start from {0}. Threads may share it once it is open. */
typedef struct {
    const firn_tomo_settings *settings;
    char *folder; /* of the results, with its last slash */
    firn_tomo_files files;
    firn_tomograms *tomograms;

    /* The particles' file, whose optics describe the results and whose rows all have names. */
    firn_star *document;
    firn_table *table;
    int64_t count;
    firn_placement *placements;
    firn_vector *centres;  /* at which the particles are cut */
    firn_vector **motions; /* [row][frame]; NULL without trajectories */
    int64_t *optics_rows;
    firn_particles *optics;     /* holds only the groups, in the results' box */
    firn_optics_tables *tables; /* [group], in the working box */

    /* The rows of series s, in order, are by_series[starts[s]] up to by_series[starts[s + 1]]. */
    int64_t *by_series, *starts;
    int (*image_px)[2]; /* [series]; 0 for one without particles */
    firn_pool pool;
} firn_tomo_project;

/* Collective. Checks the header of every tilt image that has particles, and creates the folder.
 * Rounds the binning, so that the working box covers whole pixels of the tilt images.
 * Release the project after a failure too. */
FIRN_NODISCARD firn_status firn_tomo_project_open(firn_tomo_settings *settings,
                                                  firn_tomo_project *project, firn_error *err);

void firn_tomo_project_release(firn_tomo_project *project);

/* Whether this rank works on a series. */
bool firn_tomo_project_owns(const firn_tomo_project *project, int series);

/* The particles of those series. */
int64_t firn_tomo_project_own_count(const firn_tomo_project *project);

/* Where a particle appears in a frame, and whether that is inside by half a binned box of box_px.
 */
bool firn_tomo_project_find(const firn_tomo_project *project, int64_t row, int frame, int box_px,
                            double place_px[2]);

/* A row's three angles or origins; 0 where there is no column. */
firn_euler firn_row_angles(const firn_table *table, int64_t row);
firn_vector firn_row_origin(const firn_table *table, int64_t row);

extern const char *const firn_pose_labels[7]; /* those angles, those origins and NULL */

#endif
