/* What the stages of one iteration share. A slot is half * class_count + class,
 * with firn_model_sum_halves halves. */
#ifndef FIRN_ENGINE_ITERATION_H
#define FIRN_ENGINE_ITERATION_H

#include "engine/refinement.h"
#include "engine/statistics.h"

typedef struct {
    bool correlation; /* scores are correlations */
    /* Several classes from one map: all particles go to the first class in a first iteration by
     * correlation, and each is confined to a random class in the iteration that follows. */
    bool single_class, splits_classes;
    bool *searched; /* [half of the model][class] */

    /* Of a gradient optimisation. */
    int64_t *batch;                 /* its particles, unless it uses all */
    firn_assignment *batch_results; /* room for theirs, in a team */
    double *earlier_weights;        /* [class], as the iteration began */
    double *activities;             /* [class]: room to compare them */
    int replaced_class;             /* has just become a copy of another; -1 for none */

    /* Only workers fill these. */
    firn_plane **planes; /* [geometry]; NULL for one without particles */
    int plane_count;
    float *noise_weight;       /* [half][optics group][the images' shell, of the largest count] */
    float *axial_gain;         /* see firn_reference_filter */
    firn_group_optics *groups; /* [optics group]; see firn_iteration_imaging */
    double *reference_power;   /* [slot][shell]; sure to be there only on the class's owner */
    firn_complex *sections;    /* [class]: the references of a 2D classification */

    float **unmasked;        /* [class]: room for 2D averages before their flattening, or NULL */
    firn_statistics sums[2]; /* [half] */
} firn_iteration;

/* For the iteration that the model's schedule has just begun, which it also begins on the device.
 * *step starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_iteration_begin(firn_refinement *job, firn_iteration *step,
                                                firn_error *err);

/* For workers. Gives the device the references of one half of the model, and takes their power
 * spectra. */
FIRN_NODISCARD firn_status firn_iteration_set_references(const firn_refinement *job,
                                                         firn_iteration *step, int half,
                                                         firn_error *err);

/* For workers. half counts the slots. Valid until the next call. */
firn_imaging firn_iteration_imaging(const firn_refinement *job, firn_iteration *step, int half,
                                    int geometry);

void firn_iteration_release(firn_iteration *step);

#endif
