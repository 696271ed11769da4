/* The bodies of a multi-body refinement, as they are subtracted: each at its own pose. */
#ifndef FIRN_TOOLS_RECONSTRUCT_SUBTRACT_BODIES_H
#define FIRN_TOOLS_RECONSTRUCT_SUBTRACT_BODIES_H

#include "job/checkpoint/checkpoint.h"
#include "methods/bodies/body.h"
#include "tools/reconstruct/prediction.h"
#include "volume/mask_file.h"

/* Start from {0}. */
typedef struct {
    firn_bodies bodies;
    int kept;                      /* the body that the mask covers most of */
    firn_particle_pose *consensus; /* [particle] */
    firn_particle_pose *poses;     /* [body][particle] */
} firn_subtracted_bodies;

/* The particles may be any of the checkpoint's. They get the kept body's poses, in their table too,
 * which loses the bodies' blocks. */
FIRN_NODISCARD firn_status firn_subtracted_bodies_open(const firn_checkpoint *checkpoint,
                                                       firn_mask_target target, const float *mask,
                                                       firn_particles *particles,
                                                       firn_subtracted_bodies *self,
                                                       firn_error *err);

/* As firn_predict, with a projector of firn_body_reference for each body. */
void firn_subtracted_bodies_predict(const firn_subtracted_bodies *self, const firn_views *views,
                                    firn_thread_scratch *scratch, firn_projector *const *projectors,
                                    int64_t id, firn_prediction how);

void firn_subtracted_bodies_release(firn_subtracted_bodies *self); /* also after a failure */

#endif
