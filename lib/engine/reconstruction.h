/* From the sums of a class to its new maps and spectra, on the rank that owns the class. */
#ifndef FIRN_ENGINE_RECONSTRUCTION_H
#define FIRN_ENGINE_RECONSTRUCTION_H

#include "engine/iteration.h"
#include "methods/helix/maps.h"

/* Where the results of an iteration go. */
typedef struct {
    int model_count; /* halves that get a model: 1 once they are joined */
    float **maps;    /* [slot]; NULL for a class without weight */
    /* Unregularised half maps, or NULL: those that are written, and those for a masked FSC, which
     * come after the low-resolution join. Before the last iteration they are the same. */
    float *unfiltered[2], *compared[2];
    float *masks[3]; /* of --auto_mask: each half's, and their mean. The caller leaves them NULL. */
    firn_helix_fit *fits; /* [class][half with a model] */
    double *prior;        /* [shell]: room to work in */
    double *ssnr_gain;    /* [shell]; NULL unless images are premultiplied */
} firn_targets;

/* The ranks' sums of the class must have been added on this one's device. Sets the spectra of the
 * class in the model, but neither its map nor its summary. */
FIRN_NODISCARD firn_status firn_reconstruct_class(firn_refinement *job, const firn_iteration *step,
                                                  const firn_targets *to, int class_index,
                                                  firn_error *err);

#endif
