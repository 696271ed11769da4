/* Small simulated searches: references, images with planted poses, and all that a backend is told
 * about them. A scene lasts until the test ends. */
#ifndef FIRN_TESTS_BACKEND_SCENE_H
#define FIRN_TESTS_BACKEND_SCENE_H

#include "tests/backend/plain_volumes.h"

enum { MOST_CLASSES = 13 };

/* Members left at zero take the values in brackets. */
typedef struct {
    const char *name;
    uint32_t seed;
    int box_px, padding;                           /* [16], [2] */
    int coarse_size, alignment_size, current_size; /* [8], [current], [12] */
    int class_count, particle_count;               /* [1], [3] */
    int batch_size;                                /* [all] */
    bool second_half;
    bool twofold; /* the maps are symmetric about z */

    int healpix_order, psi_count; /* 0, [6 * 2^order] */
    int oversampling;
    const char *symmetry; /* of the list of directions alone [C1] */
    bool unperturbed;
    double shift_range_px; /* at steps of 1 [1, which gives 5 shifts]; negative for one shift */
    bool local, correlation;
    double adaptive_fraction; /* [0.999] */
    int max_significant;
    bool only_class;     /* confines each particle but the last to a class */
    bool inactive_class; /* class 1 */
    bool zero_priors;    /* for some directions and one shift */

    double signal;     /* about the sum of |P|^2 / sigma^2 [40] */
    bool mixed_signal; /* a third of the particles have a tenth of that, and a third none */
    double grey_scale; /* multiplies references and images [1] */
    bool noise_fill, premultiplied, aberrations, reference_has_ctf, no_ctf;
    firn_ctf_mode ctf_mode;
    const firn_geometry *images; /* [the model's, with pixels of 4 angstrom] */

    bool tube, filament_frame; /* the frame also makes the steps along the axis shorter */
    bool own_orientations;     /* a local search of each particle's pose, a little off the grid */
    bool fraction, class_prior, separate_insertion, insert_residual;
    bool shift_prior_by_class, class_shift_sums;
    bool float16; /* images are rounded to 16 bits, and offered so */
    bool planar;  /* with an in-plane grid; the references are the maps' projections along z */
    /* The search leaves the grid. Particles but the first have a previous pose near the truth, and
     * in a local search the odd ones have no pass 1. */
    bool peaks;
    /* As for a body: the grid follows the particle, turns have a prior, and a slice of each class
     * is subtracted, with whole_inserted from the masked image alone. */
    bool body, whole_inserted;
    bool zero_centre, axial_gain; /* the parts of a reference filter */
} recipe;

/* What was planted. */
typedef struct {
    int class_index, direction, psi, child, fine_shift;
} pose;

typedef struct {
    recipe recipe; /* with the defaults filled in */
    firn_geometry geometry;
    firn_job_shape job;
    firn_volume_grid grid;
    int shell_count, shift_children; /* shells of the images; 4^oversampling */
    const float *maps[MOST_CLASSES];
    firn_reference_filter filter;
    firn_search search; /* without handles, and without an outcome's class_shift_sums */
    firn_batch batch;   /* of all particles */
    const float **images, **inserted_images;
    pose *truth;
    int64_t unreadable_id; /* the image source fails for this one; -1 for none */
} scene;

scene *make_scene(const recipe *given);

/* The filtered padded transform of a class, on the scene's grid. */
cube reference_of(const scene *s, int class_index);

firn_matrix orientation_of(const scene *s, const firn_batch_particle *p, pose h);

/* One of the search's shifts in the frame of the particle's image, as x + i y. */
double complex image_shift(const scene *s, const firn_batch_particle *p, firn_shift t);

/* The length of a particle's run of firn_batch.shift_prior. */
int shift_priors_per_particle(const scene *s);

/* The CTF at pixel i of the plane, with the group's aberrations. */
double ctf_at(const scene *s, const firn_ctf *ctf, int group, int i);

/* What a search yields. */
typedef struct {
    firn_posterior *posteriors;
    double *residuals;             /* [particle][shell] */
    double *direction_weights;     /* [class][direction] */
    double *class_shift_sums;      /* [class][x, y] */
    plain_sums sums[MOST_CLASSES]; /* completed, without symmetry */
} outcome;

outcome empty_outcome(const scene *s);

#endif
