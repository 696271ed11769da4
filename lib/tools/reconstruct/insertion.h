/* The two ways in which images with known poses enter a device's sums. */
#ifndef FIRN_TOOLS_RECONSTRUCT_INSERTION_H
#define FIRN_TOOLS_RECONSTRUCT_INSERTION_H

#include "backend/backend.h"
#include "tools/reconstruct/ewald.h"
#include "tools/reconstruct/queue.h"

typedef struct {
    const firn_views *views;
    const firn_queue *queue; /* by geometry */
    firn_team *team;
    firn_device *device;
    firn_sums *sums;
    const double *weights;            /* [particle], none negative; NULL for 1 */
    const firn_projector *subtracted; /* or NULL */
    const firn_ewald_options *ewald;  /* or NULL */
} firn_insertion_job;

/* Both are collective, and need an iteration that has begun. */

/* Transforms the images and spreads them into the sums of a CPU device. */
FIRN_NODISCARD firn_status firn_insert_directly(const firn_insertion_job *job, firn_error *err);

/* Has any device search each particle's one pose. It can neither subtract nor follow the Ewald
 * sphere. The device must read its images from firn_search_image_source. */
FIRN_NODISCARD firn_status firn_insert_by_search(const firn_insertion_job *job, firn_error *err);

firn_image_source firn_search_image_source(firn_views *views);

#endif
