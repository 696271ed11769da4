/* The particles of a helical job: their priors, the filaments that they were cut from, and how
 * the priors follow each iteration. Arrays have one entry a particle, by id. */
#ifndef FIRN_METHODS_HELIX_SEGMENTS_H
#define FIRN_METHODS_HELIX_SEGMENTS_H

#include "geometry/grid.h"
#include "io/particles/particles.h"
#include "methods/helix/helix.h"

/* What changes from one iteration to the next. Plain data, which may be copied or sent as bytes. */
typedef struct {
    firn_euler prior;      /* NAN for an angle without one: its last value then stands in */
    double flip_ratio;     /* the probability that the polarity is opposite; NAN counts as 0.5 */
    double track_angstrom; /* the position along the filament; NAN if unknown */
} firn_segment;

typedef struct {
    firn_euler angles;
    firn_offset origin;
    int32_t class_index; /* from 0 */
} firn_segment_pose;

/* Whether two in-plane angles belong to opposite polarities of a filament. */
static inline bool firn_psis_are_opposed(double psi_deg, double other_psi_deg)
{
    return fabs(firn_wrap_deg(psi_deg - other_psi_deg)) > 90;
}

/* Checks the helical columns that the options need, and fills segments. */
FIRN_NODISCARD firn_status firn_segments_read(const firn_particles *particles,
                                              const firn_helix_options *options,
                                              firn_segment *segments, firn_error *err);

/* Puts the segments into a table with the particles' rows. Only smoothing adds a column, the rot
 * prior. Columns that the options never change are left alone. */
FIRN_NODISCARD firn_status firn_segments_write(const firn_segment *segments,
                                               const firn_helix_options *options, firn_table *table,
                                               firn_error *err);

/* The angles of the input, except that a particle with both a tilt and a psi prior but without a
 * tilt of its own, as after picking or a 2D classification, starts at those priors. */
firn_euler firn_segment_first_angles(const firn_segment *segment, firn_euler given);

/* Particles grouped by micrograph and tube id, or by whichever of the two the file has. */
typedef struct {
    int64_t count;    /* of filaments */
    int64_t *starts;  /* count + 1 places in members */
    int64_t *members; /* particle ids, filament after filament */
} firn_filaments;

/* The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_filaments_create(const firn_particles *particles,
                                                 firn_filaments **out, firn_error *err);

void firn_filaments_free(firn_filaments *filaments); /* accepts NULL */

/* Does nothing if the particles have halves. Otherwise shuffles the filaments and gives each whole
 * to the half with fewer segments so far. Filaments that share an image go together. Follow it with
 * firn_particles_split_halves, which checks the result. */
FIRN_NODISCARD firn_status firn_filaments_split_halves(const firn_filaments *filaments,
                                                       uint32_t seed, firn_particles *particles,
                                                       firn_error *err);

/* How many filaments have segments in both halves, which inflates the resolution. */
int64_t firn_filaments_in_both_halves(const firn_filaments *filaments, const int32_t *half);

/* What smoothing needs to know of the job. */
typedef struct {
    int box_px;
    int axial_fold;            /* the n of Cn or Dn; see firn_helix_axial_fold */
    const firn_helix *helices; /* by class; zeros without symmetry */
    double sigma_offset_angstrom;
} firn_smoothing;

/* After an iteration that aligned in 3D. Each prior that exists becomes the new angle; or, with a
 * positive sigma_distance, all become means along the filament, and an origin that lies far across
 * from its neighbours' is moved, in poses. */
FIRN_NODISCARD firn_status firn_segments_refresh(const firn_filaments *filaments,
                                                 const firn_helix_options *options,
                                                 const firn_smoothing *smoothing,
                                                 firn_segment_pose *poses, firn_segment *segments,
                                                 firn_error *err);

#endif
