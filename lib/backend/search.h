/* What a backend is told about an expectation step, and what it answers.
 *
 * A search covers the particles of one half set and one geometry in one iteration. Lengths are in
 * pixels of those images, and spectra are indexed by their shells, 0 to box / 2. Transforms carry
 * the factor 1 / box^2 and have their phase origin at pixel box / 2. Priors are natural logarithms,
 * -INFINITY for a sample that is not searched; a backend uses them as given. */
#ifndef FIRN_BACKEND_SEARCH_H
#define FIRN_BACKEND_SEARCH_H

#include "backend/plane.h"
#include "geometry/orientation_math.h"
#include "optics/ctf_math.h"
#include "volume/image_math.h"

/* Handles of one device: a map's padded transform, and a volume of firn_sum. Each backend casts
 * them to its own types. */
typedef struct firn_reference firn_reference;
typedef struct firn_sums firn_sums;

/* An optics group. Tables of pixels are indexed by firn_plane.source, and stay at one address with
 * one content for the life of a device, which may keep copies. */
typedef struct {
    const float *noise_weight;        /* by shell: 1 / sigma^2, or 0 beyond the model's shells */
    const float *even_aberration_rad; /* NULL for none */
    const firn_complex *correction;   /* multiplies both transforms of an image; NULL for none */
    bool premultiplied;
} firn_group_optics;

/* How images are compared with references. */
typedef struct {
    const firn_plane *plane;
    int class_count;
    firn_reference *const *references; /* [class]; classes may share one */
    int group_count;
    const firn_group_optics *groups; /* noise_weight is NULL for groups of other geometries */
    firn_ctf_mode ctf_mode;
    bool reference_has_ctf; /* the prediction uses C = 1; back-projection still uses C */
} firn_imaging;

/* How a search leaves the grid; see backend/peak_math.h. Shifts are in the frame of the search. */
typedef struct {
    bool enabled;
    float coarse_turn_rad, fine_turn_rad, fine_shift_px; /* the grid's steps */
    firn_shift shift_reach;                              /* no shift goes further along each axis */
    firn_shift shift_precision; /* of the prior: one over its variance, or 0 */
    float temperature;          /* multiplies the variances that the scores imply */
    /* If set, the prior on orientations is a Gaussian about each particle's turn_centre, in place
     * of that of the grid. Its precision is for turns about the map's axes, in 1 / rad^2. */
    bool restrains_turns;
    float turn_precision[3][3];
} firn_peak_rule;

/* What such a search knows of a particle beforehand. */
typedef struct {
    /* The previous pose, with firn_batch_particle.orientation. Its prior is that of the nearest
     * point of the grid, whose direction this is; -INFINITY if there is no such pose. */
    firn_shift shift;
    int32_t direction;
    float prior;
    firn_shift shift_centre; /* of the prior on shifts */
    float shift_prior;       /* there */
    firn_slice_axes turn_centre;
} firn_pose_start;

FIRN_MATH float firn_peak_shift_prior(const firn_peak_rule *rule, const firn_pose_start *start,
                                      firn_shift shift)
{
    float x = shift.x - start->shift_centre.x, y = shift.y - start->shift_centre.y;
    return start->shift_prior -
           (rule->shift_precision.x * x * x + rule->shift_precision.y * y * y) / 2;
}

/* Where a slice lies in a raw image: moving the image by the origin would centre it. */
typedef struct {
    firn_slice_axes axes;
    firn_shift origin;
} firn_slice_place;

/* Slices of other references, which are taken out of each prepared image. They get the CTF and the
 * scale of a prediction, and like one they are not masked. */
typedef struct {
    int count; /* 0 for none; at most the job's class_count */
    firn_reference *const *references;
    int64_t particle_count;
    const firn_slice_place *places; /* [particle id][count] */
    bool from_inserted;             /* out of the unmasked image too */
} firn_subtraction;

typedef struct {
    firn_imaging imaging;
    firn_sums *const *sums; /* [class], all different: where particles are added */
    int64_t particle_count; /* about how many this device will get; guides what is worth caching */
    /* By shell, about the mean of (P / V)^2, or NULL for 1. It guides what is worth scoring. */
    const float *ctf_power;
    bool images_recur; /* later searches will take these images too, with the same mask */

    float mask_radius_px, mask_edge_px;
    bool zero_mask; /* otherwise the fill is firn_noise_fill() */
    uint32_t seed;
    /* If positive, images are also masked to this distance from each particle's filament axis, and
     * a constant fill is the mean beyond that distance alone. See firn_image_mask. */
    float tube_radius_px;
    bool separate_insertion; /* the unmasked image is each particle's inserted_id */
    bool insert_residual;    /* B gets Y_t - P in place of Y_t: its term less W's times the slice */
    firn_subtraction subtraction;

    firn_orientation_grid grid;
    int32_t direction_count;
    const int32_t *direction_pixel; /* the nested HEALPix pixel of each direction */
    /* A global search has [class][direction] here. A local one has NULL, and candidates in each
     * batch. Under correlation, only whether a prior is finite matters. */
    const float *direction_prior;
    const bool *class_active; /* an inactive class is not searched, and needs no handles */
    const float *class_prior; /* by class, added in a local search; NULL for none */
    /* In a local search without oversampling: each particle has one candidate of each kind, and its
     * own orientation stands in for theirs. */
    bool own_orientations;
    /* In a local search: each particle's grid is turned so that its own orientation lies at the
     * angles (0, 90, 0), far from the poles. See firn_followed_axes. */
    bool grid_follows_particle;

    int shift_count;
    const firn_shift *shifts;      /* coarse, perturbation included */
    const firn_shift *fine_shifts; /* [coarse shift][4^oversampling] */
    /* All shifts, a posterior's sums too, are in the frame of firn_filament_frame. */
    bool shifts_in_filament_frame;
    bool shift_prior_by_class; /* firn_batch.shift_prior is [particle][class][coarse shift] */
    /* If not NULL, end_search adds to each class's x and y the sum of Gamma (shift + t), where
     * shift is the particle's and t is in the image's frame. */
    double *class_shift_sums;

    double adaptive_fraction;
    int max_significant; /* 0 for no cap */
    /* Every sample with a finite prior is scored. Otherwise a backend may pass over those that
     * are unlikely to be significant, and leave a mask a little off the particle's origin. */
    bool exhaustive;
    /* If enabled, sharp posteriors are found by their peaks in place of pass 2. For the likelihood
     * of one 3D reference, without insert_residual. A local search may then give a particle with a
     * previous pose no psi candidates, and it has no pass 1 either. */
    firn_peak_rule peaks;
    /* The point group, the identity first, if a backend may merge peaks that are symmetry mates. */
    const firn_matrix *operators;
    int operator_count;

    const bool *scale_shells; /* [class][shell]: whether it enters the scale sums */
} firn_search;

typedef struct {
    int64_t id; /* names the image to the image source, and keys its random draws */
    int32_t group;
    int32_t only_class;       /* -1 to search every active class */
    int32_t shift_x, shift_y; /* the rounded previous origin: pixel r moves to r + shift */
    float intensity;          /* multiplies the image: the norm correction */
    float scale;              /* multiplies the prediction: the scale of its group */
    firn_ctf ctf;
    /* A local search takes every pair of these two non-empty runs of firn_batch.candidates. */
    int64_t first_direction, first_psi;
    int32_t direction_count, psi_count;
    firn_shift fraction;     /* a further shift of both transforms, made as a phase */
    firn_shift axis;         /* the filament's (cos psi, sin psi), if the search uses it */
    float orientation[2][3]; /* the first two rows of its own, if the search uses it */
    int64_t inserted_id;     /* an image that is shifted like id, but not multiplied by intensity */
    firn_pose_start start;   /* if the search has peaks */
} firn_batch_particle;

/* The axes that those of the grid stand for, if the grid follows the particle. */
FIRN_MATH firn_slice_axes firn_followed_axes(firn_slice_axes grid, const float own[2][3])
{
    firn_slice_axes axes;
    for (int i = 0; i < 3; i++) {
        float view =
            own[0][(i + 1) % 3] * own[1][(i + 2) % 3] - own[0][(i + 2) % 3] * own[1][(i + 1) % 3];
        axes.x[i] = grid.x[0] * view + grid.x[1] * own[1][i] - grid.x[2] * own[0][i];
        axes.y[i] = grid.y[0] * view + grid.y[1] * own[1][i] - grid.y[2] * own[0][i];
    }
    return axes;
}

/* The shift that takes a slice from the centre to its place in a particle's prepared image. */
FIRN_MATH firn_shift firn_slice_offset(const firn_batch_particle *particle,
                                       const firn_slice_place *place)
{
    firn_shift offset = {(float)particle->shift_x + particle->fraction.x - place->origin.x,
                         (float)particle->shift_y + particle->fraction.y - place->origin.y};
    return offset;
}

/* Whether a particle has a pass 1. */
FIRN_MATH bool firn_has_grid(const firn_search *search, const firn_batch_particle *particle)
{
    return search->direction_prior || particle->psi_count > 0;
}

typedef struct {
    int count;
    const firn_batch_particle *particles;
    const float *shift_prior; /* [particle][coarse shift] */
    int64_t candidate_count;
    const firn_candidate *candidates;
    /* Images that the next batch will probably need, for a backend that reads ahead. */
    int upcoming_count;
    const int64_t *upcoming;
} firn_batch;

/* One particle's posterior. Sums run over the surviving fine samples, with weights Gamma. */
typedef struct {
    int32_t class_index, direction, psi, child; /* the heaviest sample; see firn_grid_orientation */
    int32_t fine_shift;                         /* its index in firn_search.fine_shifts */
    int32_t significant_count;                  /* in pass 1 */
    float best_weight, total_weight;
    /* ln of the sum of prior exp(-E) over pass 2, E with its constant term; or the best
     * correlation, normalised over the whole rectangle of the alignment size. */
    double log_evidence;
    float shift_x, shift_y, shift_squared; /* sums of Gamma t and of Gamma |t|^2 */
    float shift_y_squared;                 /* sum of Gamma t_y^2 */
    float scale_cross, scale_power; /* of Gamma Re(X_t conj P0) and Gamma |P0|^2, P0 = P / scale */
    /* For a posterior that was found by its peaks, the highest stands in place of the heaviest
     * sample, and best_weight is that of a fine cell around it. */
    bool off_grid;
    float orientation[3][3];
    firn_shift shift;
} firn_posterior;

/* A prediction against a turned and shifted copy of it, for the accuracy estimate. */
typedef struct {
    int32_t class_index, group;
    firn_ctf ctf;
    firn_matrix orientation, other_orientation;
    firn_shift other_shift;
} firn_probe;

#endif
