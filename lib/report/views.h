/* The distribution of viewing directions as a map of the sphere.
 *
 * The picture is twice as wide as high, and the ellipse inside it is Mollweide's equal-area
 * projection: rot runs from -180° on the left to 180°, and tilt from 0 at the top to 180°. Colours
 * go from FIRN_VIEWS_RANGE times fewer views than an even spread would give to as many times more.
 */
#ifndef FIRN_REPORT_VIEWS_H
#define FIRN_REPORT_VIEWS_H

#include "report/job.h"

enum { FIRN_VIEWS_RANGE = 4 };

typedef struct {
    double rot_deg, tilt_deg;
    int64_t class_index; /* a particle of no class is left out */
} firn_view;

/* Fills the views of the job's pictures, with the copies that its symmetry makes. Of very many
 * particles, it asks for an even sample. A 2D job has no views, nor has iteration 0. */
FIRN_NODISCARD firn_status firn_job_draw_views(firn_job *job,
                                               firn_view (*view_of)(const void *source,
                                                                    int64_t particle),
                                               const void *source, firn_error *err);

/* Counts every particle for its class, and notes the file that lists them. */
void firn_job_count_classes(firn_job *job,
                            firn_view (*view_of)(const void *source, int64_t particle),
                            const void *source, const char *particles_path);

#endif
