/* One thread's way through an expectation step: it takes a group of particles from their images to
 * the sums, and never waits for another thread's stage. */
#ifndef FIRN_CPU_WORKER_H
#define FIRN_CPU_WORKER_H

#include "cpu/coarse.h"
#include "cpu/fine.h"
#include "cpu/peaks.h"
#include "cpu/prepare.h"

/* The plans of all stages. Its parts point to each other, so it stays at one address. */
typedef struct {
    firn_search_setup setup;
    firn_image_source images;
    int group_size;
    firn_preparation preparation;
    firn_turns turns;
    firn_panels panels;        /* if the setup has them */
    firn_strips coarse_strips; /* otherwise */
    firn_strips fine_strips;
    firn_insertion insertion;
    firn_search_totals totals;
} firn_cpu_plan;

/* Start from zeros. It keeps its memory from search to search. */
typedef struct {
    _Alignas(64) const firn_cpu_plan *plan;
    firn_buffer memory;
    firn_work work[FIRN_STAGE_COUNT]; /* in this thread's seconds */
    double clock;

    firn_group_member *members;
    firn_frame_cache frames;
    firn_selector selector;
    firn_preparer preparer;
    firn_coarse coarse;
    firn_fine fine;
    firn_inserter inserter;
    firn_peak_finder finder;
} firn_worker;

/* The arguments of firn_backend.expect, and the order of work. */
typedef struct {
    const firn_batch *batch;
    firn_posterior *posteriors;
    float *residuals;
    const uint64_t *order; /* the indices of the particles as they are taken, in the low 32 bits */
} firn_worker_batch;

/* How many particles a thread should take together, once the other plans are made. */
int firn_cpu_plan_group_size(const firn_cpu_plan *plan);

/* Borrows the plan until the search ends. */
FIRN_NODISCARD firn_status firn_worker_begin(const firn_cpu_plan *plan, int thread,
                                             firn_worker *worker, firn_error *err);

/* Answers for a run of the request's order. */
FIRN_NODISCARD firn_status firn_worker_expect(firn_worker *worker, const firn_worker_batch *request,
                                              int first, int count, firn_error *err);

void firn_worker_release(firn_worker *worker);

#endif
