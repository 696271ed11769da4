/* The principal components of the bodies' poses (Nakane et al. 2018, eLife 7, e36861).
 *
 * A particle's row has six numbers for each body: its three relative angles and its movement along
 * x, y and z. Each is weighted by how much one degree or voxel changes the body's map. */
#ifndef FIRN_TOOLS_FLEX_ANALYSIS_H
#define FIRN_TOOLS_FLEX_ANALYSIS_H

#include "base/buffer.h"
#include "base/text.h"
#include "io/mrc_origin.h"
#include "methods/bodies/body.h"
#include "star/star.h"
#include "tools/flex/settings.h"

enum { FIRN_BODY_COORDINATES = 6 };

/* Start from {0}. */
typedef struct {
    const firn_flex_settings *settings;
    firn_pool pool;

    firn_bodies bodies;
    float **maps; /* [body] */
    firn_map_origin origin;
    firn_star *data;
    firn_table *particles;
    int64_t count;
    firn_particle_pose *consensus, *poses; /* [particle], and [body][particle] */

    int width;       /* of a row, and the number of components */
    double *weights; /* [coordinate] */
    double *mean;    /* the weighted row */
    double *vectors; /* [component][coordinate], of unit length */
    double *shares;  /* [component] of the variance, falling */
    double *scores;  /* [component][particle]: the row less the mean, along the vector */

    firn_text movies; /* their cards, for the page */
} firn_flex_analysis;

/* Fills in the third part of *self from the second. */
FIRN_NODISCARD firn_status firn_flex_find_components(firn_flex_analysis *self, firn_error *err);

/* Writes the series of maps along one of movie_count components, and adds its card. */
FIRN_NODISCARD firn_status firn_flex_write_movie(firn_flex_analysis *self, int component,
                                                 int movie_count, firn_error *err);

/* The tables of numbers, the plots and the page. */
FIRN_NODISCARD firn_status firn_flex_write_tables(firn_flex_analysis *self, firn_error *err);
FIRN_NODISCARD firn_status firn_flex_write_plots(firn_flex_analysis *self, firn_error *err);
FIRN_NODISCARD firn_status firn_flex_write_page(firn_flex_analysis *self, firn_error *err);

/* One section of a map after its point r has moved to c + turn (r - c) + shift. */
void firn_flex_move_section(const float *map, int box_px, const firn_matrix *turn,
                            firn_vector centre_px, firn_vector shift_px, int section, float *moved);

#endif
