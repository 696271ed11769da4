/* One pass of a team over all particles, in batches. */
#ifndef FIRN_TOOLS_RECONSTRUCT_QUEUE_H
#define FIRN_TOOLS_RECONSTRUCT_QUEUE_H

#include "parallel/team.h"
#include "tools/reconstruct/views.h"

typedef enum {
    FIRN_BY_GEOMETRY,     /* and within one as the images lie in their stacks */
    FIRN_BY_OPTICS_GROUP, /* the same */
    FIRN_BY_LINE,         /* as the rows lie in their file */
} firn_queue_order;

/* All ids in some order, and by place the kind of particle: a batch is of one kind. */
typedef struct {
    int64_t count;
    int64_t *ids;
    int32_t *kinds;
} firn_queue;

/* Its arrays lie in the views' pool. */
FIRN_NODISCARD firn_status firn_queue_make(firn_views *views, firn_queue_order order,
                                           firn_queue *queue, firn_error *err);

/* Where a rank's run of the queue starts. It ends where the next rank's starts. */
int64_t firn_queue_start(const firn_queue *queue, int rank, int rank_count);

/* What takes the batches. Each implementation's state starts with this. */
typedef struct firn_batch_sink firn_batch_sink;
struct firn_batch_sink {
    int batch_size;
    firn_status (*add)(firn_batch_sink *sink, const int64_t *ids, int count, firn_error *err);
    firn_status (*finish)(firn_batch_sink *sink, firn_error *err); /* after the last; may be NULL */
};

/* Collective, and every rank gets the same status; `ready` is that of setting up its sink. Gives
 * each rank's run to that sink, shows progress, and heeds a request to stop. If an image is
 * unusable, the leader's error lists all. */
FIRN_NODISCARD firn_status firn_queue_process(const firn_views *views, const firn_queue *queue,
                                              const char *label, firn_team *team,
                                              firn_batch_sink *sink, firn_status ready,
                                              firn_error *err);

#endif
