/* What the plain loops on the grid and off it share. */
#ifndef FIRN_TESTS_BACKEND_PLAIN_VISIT_H
#define FIRN_TESTS_BACKEND_PLAIN_VISIT_H

#include "tests/backend/scene.h"

typedef struct {
    pose pose;    /* in pass 1 the child is FIRN_PARENT, and fine_shift holds the coarse shift */
    double prior; /* logarithms, like the score, which includes it */
    double score;
} sample;

typedef struct {
    sample *items;
    int count;
} sample_list;

/* One particle on its way through a search. Arrays are indexed like the plane. */
typedef struct {
    const scene *scene;
    const firn_plane *plane;
    const cube *references;
    int index;
    const firn_batch_particle *particle;
    double complex *masked, *unmasked;    /* X and Y */
    double *noise_weight, *predict, *ctf; /* P0 = predict V */
    double rectangle_power;
    double complex *phases, *fine_phases; /* [shift][pixel] */
    pose slice_pose;
    double complex *slice; /* V, of slice_pose */
    double closest_call;
} visit;

/* The sums over a particle's samples, which firn_posterior holds in single precision. */
typedef struct {
    double weight, shift_x, shift_y, shift_squared, shift_y_squared, scale_cross, scale_power;
} moments;

/* The shift is x + i y. */
double complex phase_at(const firn_plane *plane, double complex t, int i);

firn_vector point_at(const firn_plane *plane, const firn_matrix *a, int i);

/* Adds the images times `phases`, against v->slice, to the volumes and the residual and scale sums.
 */
void add_slice(const visit *v, int class_index, const firn_matrix *a, const double complex *phases,
               double gamma, moments *m, outcome *o);

/* In plain_peaks.c. Takes the samples of pass 1, best first. If peaks stand for the posterior, adds
 * them to the outcome and returns true. */
bool search_peaks(visit *v, sample_list coarse, outcome *o);

#endif
