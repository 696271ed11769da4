/* All that a refinement knows after an iteration: what its _model, _optimiser, _sampling and _data
 * files hold, beyond the settings and the input's own columns.
 *
 * Spectra have shell_count = box / 2 + 1 entries, and variances are per real component. Indices
 * count from 0. Particles are numbered as in the particle set. */
#ifndef FIRN_ENGINE_MODEL_H
#define FIRN_ENGINE_MODEL_H

#include "base/error.h"
#include "base/math.h"
#include "geometry/grid.h"
#include "io/mrc_origin.h"
#include "volume/volume_math.h"

/* Stands for an accuracy or a change that has not been measured. */
#define FIRN_UNMEASURED 999.0

/* The coarse grid, before oversampling. */
typedef struct {
    int healpix_order;   /* FIRN_IN_PLANE for references of two dimensions */
    double psi_step_deg; /* 360 over a whole number */
    double offset_range_angstrom, offset_step_angstrom;
} firn_sampling_steps;

static inline double firn_angular_step_deg(const firn_sampling_steps *steps)
{
    return steps->healpix_order == FIRN_IN_PLANE ? steps->psi_step_deg
                                                 : firn_healpix_step_deg(steps->healpix_order);
}

typedef struct {
    firn_sampling_steps steps, original;
    double perturbation; /* rlnSamplingPerturbInstance, in coarse steps */
    bool local;          /* rlnOrientationalPriorMode */
    double sigma_rot_deg, sigma_tilt_deg, sigma_psi_deg; /* 0 leaves the angle free */
    bool off_grid; /* posteriors with sharp peaks are found between the points of the grid */
} firn_sampling;

/* Between the best samples of successive iterations. */
typedef struct {
    double orientation_deg; /* mean distance */
    double offset_angstrom; /* root mean square, per axis */
    double class_share;     /* of particles that changed class */
} firn_changes;

#define FIRN_UNMEASURED_CHANGES ((firn_changes){FIRN_UNMEASURED, FIRN_UNMEASURED, FIRN_UNMEASURED})

/* What the halves share, and what steers the run. */
typedef struct {
    int iteration;
    int current_size, alignment_size, coarse_size; /* those that this iteration used */
    int resolution_shell;      /* rlnCurrentResolution is box length over this */
    int best_resolution_shell; /* rlnBestResolutionThusFar */
    int size_increment;        /* rlnIncrementImageSize */
    bool high_fsc_at_limit;
    int64_t subset_size; /* particles that this iteration used, if not all; otherwise 0 */
    /* Off the grid, the sum of the FSC over the shells, and the share of it that this iteration
     * has gained. */
    double fsc_sum, fsc_gain;
    int iterations_without_gain, iterations_without_change;
    double accuracy_deg, accuracy_angstrom; /* the best of any class */
    firn_changes changes, smallest_changes;
    bool fine_enough;      /* the angular step is below what the data can tell apart */
    bool converged;        /* this iteration is the last, and joins the halves */
    int revival_iteration; /* from which on an emptied class may start again; 0 for never */
    bool is_last;          /* a method has found nothing more to do; there are no halves to join */
} firn_schedule;

/* The figures of a class that are not spectra. */
typedef struct {
    double weight; /* rlnClassDistribution */
    double accuracy_deg, accuracy_angstrom;
    double resolution_angstrom; /* rlnEstimatedResolution */
    double completeness;        /* rlnOverallFourierCompleteness */
    firn_offset mean_offset;    /* rlnClassPriorOffsetX and Y; zeros in 3D */
    int alike_class; /* in the end, the number of a larger class that it is like; otherwise 0 */
} firn_class_summary;

enum { FIRN_CLASS_SPECTRUM_COUNT = 5 };

typedef struct {
    const float *map;      /* borrowed, and classes may share one */
    const float *unmasked; /* a 2D average before its flattening, or NULL; borrowed */
    /* The half set's unregularised map, or NULL; borrowed. The last iteration makes it, and with
     * --solvent_correct_fsc every iteration does. */
    const float *unfiltered;
    firn_class_summary summary;
    double *ssnr, *fsc, *completeness, *sigma2, *tau2; /* one block, which starts at ssnr */
} firn_class_model;

/* The model of one half set, or of all particles where there are no halves. */
typedef struct {
    firn_class_model *classes;
    double *direction_weight;      /* [class][direction]: rlnOrientationDistribution */
    double *noise;                 /* [optics group][shell]: rlnSigma2Noise */
    double *group_scale;           /* [scale group] */
    int64_t *group_particle_count; /* [scale group], of this half */
    double norm_average, sigma_offset_angstrom, log_likelihood, average_pmax;
} firn_half_model;

/* One particle's best sample. */
typedef struct {
    double rot_deg, tilt_deg, psi_deg;
    double origin_x_angstrom, origin_y_angstrom;
    double origin_z_angstrom; /* of a tilt stack */
    double norm_correction, log_likelihood, max_probability;
    int32_t class_index; /* -1 before the first iteration */
    int32_t significant_count;
} firn_assignment;

typedef struct {
    int box_px, shell_count;
    double pixel_angstrom;
    double diameter_angstrom; /* of the particles' mask, with the default filled in */
    int class_count, half_count, optics_group_count, scale_group_count;
    int64_t particle_count;
    int dimensions;         /* of the references: 2 or 3 */
    bool has_tilts;         /* particles are tilt stacks, whose origins have three axes */
    firn_map_origin origin; /* for the headers of its maps */
} firn_model_shape;

static inline bool firn_shape_is_2d(const firn_model_shape *shape)
{
    return shape->dimensions == 2;
}

/* The number of values of a map. */
static inline int64_t firn_shape_voxels(const firn_model_shape *shape)
{
    return (int64_t)shape->box_px * shape->box_px * (firn_shape_is_2d(shape) ? 1 : shape->box_px);
}

/* That of references and sums at an image size. */
static inline firn_volume_grid firn_shape_grid(const firn_model_shape *shape, int padding, int size)
{
    return firn_volume_grid_in(shape->dimensions, shape->box_px, padding, size);
}

/* The box length over a resolution: a shell, with its fraction. */
static inline double firn_shell_at(const firn_model_shape *shape, double resolution_angstrom)
{
    return shape->box_px * shape->pixel_angstrom / resolution_angstrom;
}

/* Plain data that a method keeps in the model, so that each copy of the model has it too. A kind is
 * a constant, and is known by its address. */
typedef struct {
    enum {
        FIRN_ONE_ITEM,
        FIRN_ITEM_BY_CLASS,
        FIRN_ITEM_BY_PARTICLE,
        FIRN_ITEM_BY_CLASS_AND_PARTICLE
    } items;
    size_t item_bytes;
} firn_attachment_kind;

typedef struct {
    const firn_attachment_kind *kind;
    char *items;
} firn_attachment;

typedef struct {
    firn_model_shape shape;
    uint32_t seed; /* the one in use, also where it came from the clock */
    firn_sampling sampling;
    firn_schedule schedule;

    int32_t direction_count;
    int32_t
        *direction_pixel; /* ascending nested HEALPix pixels of the sampling's order; one in 2D */

    /* Once schedule.converged is set and the iteration is over, halves[0] is the model of all
     * particles, with the joined maps. */
    firn_half_model halves[2];
    firn_assignment *assignments; /* [particle] */
    uint8_t *half_of;             /* [particle]: rlnRandomSubset - 1, or 0 without halves */

    firn_attachment *attachments;
    int attachment_count;
} firn_model;

/* That of references and sums, at the current size. */
static inline firn_volume_grid firn_model_grid(const firn_model *model, int padding)
{
    return firn_shape_grid(&model->shape, padding, model->schedule.current_size);
}

/* A model of zeros, without directions. The caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_model_create(const firn_model_shape *shape, firn_model **out,
                                             firn_error *err);

/* Copies all but the maps, which both models then borrow. The caller owns *out. */
FIRN_NODISCARD firn_status firn_model_copy(const firn_model *model, firn_model **out,
                                           firn_error *err);

/* Adds zeros of that kind to the model. */
FIRN_NODISCARD firn_status firn_model_attach(firn_model *model, const firn_attachment_kind *kind,
                                             firn_error *err);

/* The items of that kind, or NULL if the model has none. */
void *firn_model_attached(const firn_model *model, const firn_attachment_kind *kind);

/* In a model without halves, makes class `to` like class `from`, whose map it then shares. */
void firn_model_copy_class(firn_model *model, int from, int to);

/* In a model without halves, replaces the classes by copies of those that are listed. Particles
 * keep their class numbers. */
FIRN_NODISCARD firn_status firn_model_choose_classes(firn_model *model, const int *sources,
                                                     int count, firn_error *err);

/* Copies the list. As in RELION, all pairs of a class and a direction become equally likely. */
FIRN_NODISCARD firn_status firn_model_set_directions(firn_model *model, const int32_t *pixels,
                                                     int32_t count, firn_error *err);

void firn_model_free(firn_model *model); /* accepts NULL */

/* The box length over a shell; FIRN_UNMEASURED for shell 0. */
double firn_model_resolution_angstrom(const firn_model *model, int shell);

#endif
