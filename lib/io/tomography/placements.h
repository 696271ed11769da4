/* Where the rows of a particle table lie in their tomograms, and how they move during a series. */
#ifndef FIRN_IO_TOMOGRAPHY_PLACEMENTS_H
#define FIRN_IO_TOMOGRAPHY_PLACEMENTS_H

#include "io/tomography/series.h"
#include "star/star.h"

typedef struct {
    int32_t series;
    firn_vector position; /* x: where it was picked or cut, in angstrom from the centre */
    firn_matrix axes;     /* A_s: from the axes of the particle's origin to the tomogram's */
} firn_placement;

/* Fills a placement for each row. image_pixel_angstrom is that of the particles' stacks, in which
 * WarpTools counts coordinates, for each row; or NULL. Errors do not name the particles' file. */
FIRN_NODISCARD firn_status firn_placements_read(const firn_table *table,
                                                const firn_tomograms *tomograms,
                                                const double *image_pixel_angstrom,
                                                firn_placement *placements, firn_error *err);

/* A_s of one row. */
firn_matrix firn_placement_axes(const firn_table *table, int64_t row);

/* These write a row's cells, and report through firn_table_check. */
void firn_placement_set_position(firn_table *table, int64_t row, firn_vector position);
void firn_placement_set_axes(firn_table *table, int64_t row, firn_euler axes);
void firn_placement_set_visible(firn_table *table, int64_t row, const bool *visible,
                                int frame_count);

/* Has a document of particles say that they are stacks of tilt images. */
FIRN_NODISCARD firn_status firn_star_mark_tilt_stacks(firn_star *document, firn_error *err);

/* y = x - A_s o, the centre of a particle with that origin. */
firn_vector firn_placement_centre(const firn_placement *placement, firn_vector origin_angstrom);

/* Gives a table without rlnTomoParticleName that column: "TS_01/1" and so on in each tomogram. */
FIRN_NODISCARD firn_status firn_placements_name(firn_table *table, const firn_tomograms *tomograms,
                                                const firn_placement *placements, firn_error *err);

/* Reads a file of trajectories for the rows of a table with names. Unless motions is NULL,
 * motions[row] gets, from the pool, the particle's displacement in each frame of its series. */
FIRN_NODISCARD firn_status firn_trajectories_read(const char *path, const firn_table *table,
                                                  const firn_tomograms *tomograms,
                                                  const firn_placement *placements, firn_pool *pool,
                                                  firn_vector **motions, firn_error *err);

#endif
