/* The expectation step of a multi-body refinement: one pass over all particles for each body.
 *
 * During a pass the model's assignments hold that body's whole orientation and its relative origin,
 * and each search sees that body alone. */
#ifndef FIRN_METHODS_BODIES_SEARCH_H
#define FIRN_METHODS_BODIES_SEARCH_H

#include "engine/iteration.h"
#include "methods/bodies/body.h"

/* The caller fills in the first three, and zeroes the rest. */
typedef struct {
    const firn_bodies *bodies;
    bool reconstructs_subtracted;
    bool normalises; /* images get the consensus's norm corrections */

    int aligned;                                   /* the body of this pass */
    firn_assignment *consensus;                    /* [particle] */
    void (*complete_plan)(firn_search_plan *plan); /* of the methods before this one */

    /* Only workers have these. The references are [half][each other body], and so are their maps.
     */
    firn_reference **references;
    float **maps;
    firn_slice_place *places;
} firn_body_search;

/* Makes the iteration search the bodies in turn. */
void firn_body_search_plan(firn_body_search *search, firn_iteration *step);

void firn_body_search_release(firn_body_search *search);

/* A fixed body keeps its map, until the last iteration gives it half maps like the others. */
static inline bool firn_body_is_reconstructed(const firn_body *body, const firn_model *model)
{
    return !body->fixed || model->schedule.converged;
}

#endif
