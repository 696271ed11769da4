/* The detergent about a membrane protein: a disc with a round rim, across z, less the protein's
 * body. It is made of grains at random places, dense in the shell of head groups and slightly
 * lighter than the solvent within. Each particle has its own grains, shape and position. */
#ifndef FIRN_TOOLS_SIMULATE_BELT_H
#define FIRN_TOOLS_SIMULATE_BELT_H

#include "tools/simulate/specimen.h"

/* Immutable, so threads may share it. */
typedef struct {
    const firn_simulation *simulation;
    bool *body;
    double radius_px, half_thickness_px; /* the rim lies outside that radius */
    int try_count;                       /* places in the enclosing block */
    double head_weight;
} firn_belt;

/* Fits the belt to the specimen's first map, on whose grey scale it is. Borrows a settled
 * simulation. The caller frees belt->body, also after a failure. */
FIRN_NODISCARD firn_status firn_belt_start(const firn_simulation *simulation,
                                           const firn_specimen *specimen, firn_belt *belt,
                                           firn_error *err);

/* Adds the grains of a particle's belt, as points, to a periodic image whose origin is pixel 0 and
 * whose rows are stride apart. view takes a place in the map to x and y in the image. */
void firn_belt_project(const firn_belt *belt, int64_t id, const firn_matrix *view, int stride,
                       float *image);

/* What turns the transform of those points into that of grains. */
double firn_belt_form_factor(double s2_per_angstrom2);

/* Adds factor times the mean of many belts to a map. */
void firn_belt_add_mean(const firn_belt *belt, float factor, float *map);

/* A soft mask about the protein's body. The caller frees *out, after a failure too. */
FIRN_NODISCARD firn_status firn_belt_mask_core(const firn_belt *belt, float **out, firn_error *err);

#endif
