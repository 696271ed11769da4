/* The mean map of some aligned particles, and what is left of each once that is fitted to it. */
#ifndef FIRN_METHODS_VARIABILITY_MEAN_H
#define FIRN_METHODS_VARIABILITY_MEAN_H

#include "geometry/symmetry.h"
#include "methods/variability/aligned.h"

/* The particles of an analysis. All is borrowed. */
typedef struct {
    firn_subset subset;
    const uint8_t *half_of; /* by id: 0 or 1. The subset has particles of both */
    int last_shell;
    double diameter_angstrom;      /* of the sphere that holds the mean; 0 for the whole box */
    const firn_symmetry *symmetry; /* of all maps; NULL for none */
} firn_population;

typedef struct {
    float *map;            /* small, and filtered by its FSC */
    firn_volumes spectrum; /* of that, for firn_aligned_terms */
    double *fsc, *power;   /* by shell: between the halves; of the map */
    /* In the subset's order: each particle's signal against the mean's, drawn towards the average
     * as far as it is uncertain. */
    float *scales;
} firn_mean;

/* Adds the turned copies to a volume of sums, if the population has a symmetry. */
FIRN_NODISCARD firn_status firn_population_symmetrise(const firn_population *population,
                                                      firn_padded *padded, const firn_volumes *sums,
                                                      int index, firn_error *err);

/* Collective. With measures_noise it sets the set's noise weights too, from what the scaled mean
 * leaves. *mean starts as {0}, and is released also after a failure. */
FIRN_NODISCARD firn_status firn_mean_fit(firn_aligned *set, const firn_population *population,
                                         bool measures_noise, firn_mean *mean, firn_error *err);

void firn_mean_release(firn_mean *mean);

/* The ratio of signal to noise, within the particle, of the map of two halves with this FSC. */
double firn_joined_ssnr(const double *fsc, int shell, int last_shell);

/* Not collective. Makes a small map from the sums of two halves, which it uses up: their joined
 * reconstruction, filtered by their FSC, which fsc gets. */
FIRN_NODISCARD firn_status firn_mean_of_halves(const firn_population *population,
                                               firn_padded *padded, const firn_volumes *sums,
                                               int first, double *fsc, float *map, firn_error *err);

enum { FIRN_NUISANCE_COUNT = FIRN_TERMS_WITH_MEAN - FIRN_TERM_MEAN };

/* One particle's products, once the mean's scale, pose and blur are projected out of all terms. Of
 * the terms that remain, 0 is the image and 1 + j is map j. */
typedef struct {
    float products[(FIRN_MOST_POSED_MAPS + 1) * (FIRN_MOST_POSED_MAPS + 2) / 2]; /* a triangle */
    /* [term][from FIRN_TERM_MEAN on]: the combination that was taken out of each. The image's is
     * its scale and, times that, a Gauss-Newton step of its pose and blur. */
    float fits[FIRN_MOST_POSED_MAPS + 1][FIRN_NUISANCE_COUNT];
} firn_projected;

/* From one particle's products of terms with a mean. */
void firn_project_out_pose(const float *products, int map_count, firn_projected *out);

#endif
