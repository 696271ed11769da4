/* Private to lib/methods/ctf: a pass over the particles, shared among the workers. */
#ifndef FIRN_METHODS_CTF_PASS_H
#define FIRN_METHODS_CTF_PASS_H

#include "base/progress.h"
#include "methods/ctf/study.h"

/* Some items of work. Each worker visits runs of them. */
typedef struct {
    int64_t item_count, particle_count;
    firn_status (*visit)(void *context, int64_t first, int64_t end, firn_error *err);
    void *context;
    firn_progress *progress; /* counts particles */
} firn_pass;

/* Collective. */
FIRN_NODISCARD firn_status firn_study_run(const firn_study *study, const firn_pass *pass,
                                          firn_error *err);

/* Collective. A pass whose items are the particles of the sample. */
FIRN_NODISCARD firn_status firn_study_run_sample(const firn_study *study, firn_pass pass,
                                                 firn_error *err);

/* Some particles of the group that the study is focused on, for its observer. values is by id. The
 * caller frees *out. */
FIRN_NODISCARD firn_status firn_study_describe(const firn_study *study, const int64_t *ids,
                                               int count, const firn_ctf_values *values,
                                               firn_observed_particle **out, firn_error *err);

/* Adds such particles to sums, which are by pixel. */
FIRN_NODISCARD firn_status firn_study_sum_pixels(const firn_study *study, const int64_t *ids,
                                                 int count, const firn_ctf_values *values,
                                                 firn_pixel_purpose purpose, firn_pixel_sums *sums,
                                                 firn_error *err);

#endif
