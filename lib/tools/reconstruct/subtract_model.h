/* What a refinement predicts for each particle, outside a mask. */
#ifndef FIRN_TOOLS_RECONSTRUCT_SUBTRACT_MODEL_H
#define FIRN_TOOLS_RECONSTRUCT_SUBTRACT_MODEL_H

#include "job/checkpoint/checkpoint.h"
#include "tools/reconstruct/subtract_bodies.h"

/* Start from {0}. */
typedef struct {
    firn_checkpoint *checkpoint;
    firn_padded_shape shape;
    firn_ctf_mode ctf_mode;
    firn_pool pool;
    firn_subtracted_bodies bodies; /* the caller opens them, for a multi-body refinement */

    /* By particle. */
    int32_t *slot;    /* half * class_count + class; of the first body */
    float *intensity; /* multiplies the image */
    float *scale;     /* multiplies the prediction */

    firn_projector **projectors; /* by slot; NULL for those not in use */
} firn_subtract_model;

/* These three come in their order. Without `verify`, the checkpoint's particles may be missing or
 * edited. */
FIRN_NODISCARD firn_status firn_subtract_model_open(const char *optimiser_path, bool verify,
                                                    firn_subtract_model *model, firn_error *err);

FIRN_NODISCARD firn_status firn_subtract_model_assign(firn_subtract_model *model,
                                                      const firn_particles *particles,
                                                      bool ignore_class, bool ignore_missing_scales,
                                                      firn_error *err);

/* Makes the projectors that some particles need, of the maps times 1 - mask, which may be NULL. */
FIRN_NODISCARD firn_status firn_subtract_model_project(firn_subtract_model *model,
                                                       const float *mask, const int64_t *ids,
                                                       int64_t count, firn_error *err);

/* As firn_predict. */
void firn_subtract_model_predict(const firn_subtract_model *model, const firn_views *views,
                                 firn_thread_scratch *scratch, int64_t id, firn_prediction how);

void firn_subtract_model_release(firn_subtract_model *model); /* also after a failure */

/* For each of the particles' scale groups, the row of a model file's group of that name, or -1. The
 * model's name may lack the leading folders. */
FIRN_NODISCARD firn_status firn_match_groups(const firn_star *model,
                                             const firn_particles *particles, int32_t *rows,
                                             firn_error *err);

#endif
