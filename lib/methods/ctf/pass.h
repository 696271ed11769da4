/* Private to lib/methods/ctf: a pass over the particles, shared among the workers and their
 * threads. */
#ifndef FIRN_METHODS_CTF_PASS_H
#define FIRN_METHODS_CTF_PASS_H

#include "base/progress.h"
#include "methods/ctf/observer.h"

/* Some items of work, each for one thread of one worker. */
typedef struct {
    int64_t item_count, particle_count;
    firn_status (*visit)(void *context, firn_observer *observer, int thread, int64_t item,
                         firn_error *err);
    void *context;
    firn_progress *progress; /* counts particles */
} firn_pass;

/* Collective. The optics groups may have changed since the last pass. */
FIRN_NODISCARD firn_status firn_study_run(firn_study *study, const firn_pass *pass,
                                          firn_error *err);

/* Collective. A pass over the ids of the sample, whose items are their places in it. */
FIRN_NODISCARD firn_status firn_study_run_sample(firn_study *study, firn_pass pass,
                                                 firn_error *err);

#endif
