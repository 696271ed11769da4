/* Private to lib/methods/ctf: some micrographs of one optics group, which are fitted in step so
 * that each call of the observer has many particles.
 *
 * Each particle is compared with its own half map alone, so that the halves stay independent. Its
 * cost is that of firn_product_weights. */
#ifndef FIRN_METHODS_CTF_BATCH_H
#define FIRN_METHODS_CTF_BATCH_H

#include "methods/ctf/study.h"

/* The particles that share a micrograph and an optics group. Arrays are parts of the batch's. */
typedef struct {
    const firn_study *study;
    int64_t number; /* of its run */
    int first, count;
    const int64_t *ids;
    firn_ctf_values *values; /* those that are being fitted */
    const float *ring_sums;
    const firn_phase_sums *phase_sums;
    /* The prior on FIRN_CTF_CHANGE is normal; a precision of 0 means none. */
    double centre_angstrom, precision;
} firn_micrograph;

typedef enum { FIRN_RING_SUMS, FIRN_PHASE_SUMS } firn_sum_kind;

typedef struct {
    const firn_study *study;
    int micrograph_count, count;
    firn_micrograph *micrographs;
    int64_t *ids;
    firn_ctf_values *values; /* start as the study's */

    struct {
        size_t bytes;        /* of one particle */
        char *sums;          /* [particle] */
        firn_ctf_values *at; /* [particle]: those that its sums belong to */
    } known[2];              /* [kind] */

    float *weights; /* [cross, power, echo][pixel] */
    int first_held; /* of the particles that the observer holds; -1 for none */
    firn_ctf_trial *trials;
    char *answers;
} firn_micrograph_batch;

/* What is done with the runs of particles that stand for micrographs. */
typedef struct {
    firn_study *study;
    const firn_runs *runs;
    bool (*is_wanted)(void *context, int64_t run); /* NULL for all; asked once for each */
    firn_status (*fit)(void *context, firn_micrograph_batch *batch, firn_error *err);
    void *context;
} firn_batch_task;

/* The visit of a firn_pass whose items are those runs, and whose context is the task. */
FIRN_NODISCARD firn_status firn_batch_visit(void *task, int64_t first, int64_t end,
                                            firn_error *err);

/* A batch starts with the weights of the likelihood, and without the echo. This weights each shell
 * by its FSC over its noise, and leaves the echo in, since the map's power has its noise too. */
void firn_batch_weigh_for_envelopes(firn_micrograph_batch *batch);

/* Makes the micrographs' sums of one kind those at these values, [particle]. Only particles whose
 * values have changed cost anything. */
FIRN_NODISCARD firn_status firn_batch_sum(firn_micrograph_batch *batch, firn_sum_kind kind,
                                          const firn_ctf_values *values, firn_error *err);

/* By ring. */
static inline const float *firn_ring_sums_of(const firn_micrograph *micrograph, int particle,
                                             int sum)
{
    int64_t pitch = micrograph->study->pixels.list.ring_pitch;
    return micrograph->ring_sums + (particle * FIRN_RING_SUM_COUNT + sum) * pitch;
}

#endif
