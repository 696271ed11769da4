/* Making an image for each particle, in parallel, and writing them to stacks. */
#ifndef FIRN_TOOLS_RECONSTRUCT_STACKS_H
#define FIRN_TOOLS_RECONSTRUCT_STACKS_H

#include "tools/reconstruct/prediction.h"
#include "tools/reconstruct/queue.h"

typedef struct {
    const firn_views *views;
    /* By optics group. A stack is complete when the address changes, and is not opened again. */
    char *const *paths;
    /* The table that will name the stacks. An older one is removed before a stack is replaced. */
    const char *table_path;
    const int64_t *places; /* in the stack, by id; NULL for the order of arrival */
    int box_px;            /* if positive, in place of each group's own */
    bool float16;
    void *context;
    firn_status (*render)(void *context, int64_t id, firn_thread_scratch *scratch, float *image,
                          firn_error *err);
} firn_stack_plan;

/* Collective, as firn_queue_process. A failure discards the unfinished stack. */
FIRN_NODISCARD firn_status firn_write_stacks(const firn_stack_plan *plan, const firn_queue *queue,
                                             const char *label, firn_team *team, firn_error *err);

#endif
