/* The two ways in which images with known poses enter a device's sums. */
#ifndef FIRN_TOOLS_RECONSTRUCT_INSERTION_H
#define FIRN_TOOLS_RECONSTRUCT_INSERTION_H

#include "backend/backend.h"
#include "tools/reconstruct/ewald.h"
#include "tools/reconstruct/feeder.h"

/* All of it is borrowed for as long as the feeder lives. */
typedef struct {
    const firn_views *views;
    firn_sums *sums;
    const double *weights;            /* [particle], none negative; NULL for 1 */
    const firn_projector *subtracted; /* or NULL */
    const firn_ewald_options *ewald;  /* or NULL */
    int64_t particle_count;           /* that this process will add */
} firn_feed;

/* Both need an iteration that has begun, and batches of one geometry. The caller frees *out, if it
 * is set, also after a failure. */

/* Transforms the images and spreads them into the sums of a CPU device. */
FIRN_NODISCARD firn_status firn_direct_feeder_open(const firn_feed *feed, firn_device *device,
                                                   firn_feeder **out, firn_error *err);

/* Has any device search each particle's one pose. It can neither subtract nor follow the Ewald
 * sphere. The device must read its images from firn_search_feeder_source. */
FIRN_NODISCARD firn_status firn_search_feeder_open(const firn_feed *feed, firn_device *device,
                                                   firn_feeder **out, firn_error *err);

firn_image_source firn_search_feeder_source(firn_views *views);

#endif
