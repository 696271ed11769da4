/* A feeder that makes an image for each particle, in parallel, and writes them to stacks. */
#ifndef FIRN_TOOLS_RECONSTRUCT_STACK_FEEDER_H
#define FIRN_TOOLS_RECONSTRUCT_STACK_FEEDER_H

#include "tools/reconstruct/bench.h"
#include "tools/reconstruct/feeder.h"

/* All of it is borrowed for as long as the feeder lives. */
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
    firn_status (*render)(void *context, int64_t id, firn_bench *bench, float *image,
                          firn_error *err);
} firn_stack_plan;

/* The caller frees *out, if it is set, also after a failure; that discards an unfinished stack. */
FIRN_NODISCARD firn_status firn_stack_feeder_open(const firn_stack_plan *plan, firn_feeder **out,
                                                  firn_error *err);

/* Makes rlnImageName say that a row's image is that of a stack, counted from 0. */
FIRN_NODISCARD firn_status firn_name_image(firn_table *table, int64_t row, int64_t index,
                                           const char *path, firn_error *err);

#endif
