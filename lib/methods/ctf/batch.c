#include "methods/ctf/batch.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "methods/ctf/pass.h"

/* ---- Weights ---- */

static void weigh(firn_micrograph_batch *batch, bool for_envelopes)
{
    const firn_study *study = batch->study;
    const firn_group_pixels *pixels = &study->pixels;
    const firn_calibration *calibration = &study->calibration;
    const firn_ctf_band *band =
        for_envelopes ? &study->request->envelope.band : &study->request->defocus.band;
    const double *noise_weight = firn_study_noise_weights(study);
    float *cross = batch->weights, *power = cross + pixels->list.length;
    float *echo = power + pixels->list.length;
    for (int i = 0; i < pixels->list.count; i++) {
        int shell = pixels->shell[i];
        double gain = for_envelopes ? study->input->fsc[shell] : calibration->gain[shell];
        double weight = firn_study_uses(study, band, shell) ? gain * noise_weight[shell] : 0;
        cross[i] = (float)weight;
        power[i] = (float)(for_envelopes ? weight : gain * weight);
        echo[i] = for_envelopes ? 0 : (float)calibration->echo[shell];
    }
    batch->first_held = -1;
    for (int kind = 0; kind < 2; kind++)
        for (int p = 0; p < batch->count; p++)
            batch->known[kind].at[p].of[0] = NAN;
}

void firn_batch_weigh_for_envelopes(firn_micrograph_batch *batch)
{
    weigh(batch, true);
}

/* ---- Sums ---- */

static firn_status hold(firn_micrograph_batch *batch, int first, int count, firn_error *err)
{
    const firn_study *study = batch->study;
    int64_t length = study->pixels.list.length;
    firn_product_weights weights = {batch->weights, batch->weights + length,
                                    batch->weights + 2 * length};
    firn_observed_particle *particles = NULL;
    batch->first_held = first;
    FIRN_TRY(firn_study_describe(study, batch->ids + first, count, study->values, &particles, err));
    firn_status status =
        study->observer->operations->hold(study->observer, particles, count, &weights, err);
    free(particles);
    return status;
}

static bool are_equal(const firn_ctf_values *a, const firn_ctf_values *b)
{
    for (int v = 0; v < FIRN_CTF_VALUE_COUNT; v++)
        if (a->of[v] != b->of[v])
            return false;
    return true;
}

/* For as many particles as the observer can hold. */
static firn_status sum_part(firn_micrograph_batch *batch, firn_sum_kind kind,
                            const firn_ctf_values *values, int first, int count, firn_error *err)
{
    firn_observer *observer = batch->study->observer;
    firn_ctf_trial *trials = batch->trials;
    firn_ctf_values *at = batch->known[kind].at + first;
    int trial_count = 0;
    for (int p = 0; p < count; p++)
        if (!are_equal(&values[first + p], &at[p]))
            trials[trial_count++].particle = p;
    if (trial_count == 0)
        return FIRN_OK;
    if (batch->first_held != first)
        FIRN_TRY(hold(batch, first, count, err));
#pragma omp parallel for
    for (int t = 0; t < trial_count; t++) {
        int p = trials[t].particle;
        at[p] = values[first + p];
        trials[t].ctf = firn_ctf_from_values(batch->study->pixels.optics, &at[p]);
    }
    size_t bytes = batch->known[kind].bytes;
    char *sums = batch->known[kind].sums + first * bytes;
    void *answers = trial_count == count ? sums : batch->answers;
    FIRN_TRY(kind == FIRN_RING_SUMS
                 ? observer->operations->sum_rings(observer, trials, trial_count, answers, err)
                 : observer->operations->sum_phases(observer, trials, trial_count, answers, err));
    for (int t = 0; trial_count < count && t < trial_count; t++)
        memcpy(sums + trials[t].particle * bytes, batch->answers + t * bytes, bytes);
    return FIRN_OK;
}

/* Only a single micrograph can be too large to hold. Its images are then read again and again. */
firn_status firn_batch_sum(firn_micrograph_batch *batch, firn_sum_kind kind,
                           const firn_ctf_values *values, firn_error *err)
{
    int capacity = batch->study->observer->capacity;
    for (int first = 0; first < batch->count; first += capacity) {
        int count = batch->count - first < capacity ? batch->count - first : capacity;
        FIRN_TRY(sum_part(batch, kind, values, first, count, err));
    }
    return FIRN_OK;
}

/* ---- Making batches ---- */

static firn_status allocate(firn_micrograph_batch *batch, firn_pool *pool, firn_error *err)
{
    const firn_observed_pixels *pixels = &batch->study->pixels.list;
    size_t ring_bytes = sizeof(float) * FIRN_RING_SUM_COUNT * pixels->ring_pitch;
    _Static_assert(sizeof(firn_phase_sums) <=
                       sizeof(float) * FIRN_RING_SUM_COUNT * FIRN_OBSERVED_BLOCK,
                   "the answers have room for either kind");
    batch->known[FIRN_RING_SUMS].bytes = ring_bytes;
    batch->known[FIRN_PHASE_SUMS].bytes = sizeof(firn_phase_sums);
    for (int kind = 0; kind < 2; kind++) {
        FIRN_TRY(FIRN_TAKE(pool, batch->known[kind].sums,
                           batch->count * (int64_t)batch->known[kind].bytes, err));
        FIRN_TRY(FIRN_TAKE(pool, batch->known[kind].at, batch->count, err));
    }
    FIRN_TRY(FIRN_TAKE(pool, batch->answers, batch->count * (int64_t)ring_bytes, err));
    FIRN_TRY(FIRN_TAKE(pool, batch->micrographs, batch->micrograph_count, err));
    FIRN_TRY(FIRN_TAKE(pool, batch->ids, batch->count, err));
    FIRN_TRY(FIRN_TAKE(pool, batch->values, batch->count, err));
    FIRN_TRY(FIRN_TAKE(pool, batch->trials, batch->count, err));
    return FIRN_TAKE(pool, batch->weights, 3 * (int64_t)pixels->length, err);
}

static void fill(firn_micrograph_batch *batch, const firn_runs *runs, const int64_t *numbers)
{
    for (int m = 0, first = 0; m < batch->micrograph_count; m++) {
        int count = (int)firn_run_size(runs, numbers[m]);
        const char *rings = batch->known[FIRN_RING_SUMS].sums;
        batch->micrographs[m] = (firn_micrograph){
            .study = batch->study,
            .number = numbers[m],
            .first = first,
            .count = count,
            .ids = batch->ids + first,
            .values = batch->values + first,
            .ring_sums = (const float *)(rings + first * batch->known[FIRN_RING_SUMS].bytes),
            .phase_sums = (const firn_phase_sums *)batch->known[FIRN_PHASE_SUMS].sums + first};
        memcpy(batch->ids + first, runs->ids + runs->start[numbers[m]], count * sizeof(int64_t));
        first += count;
    }
    for (int p = 0; p < batch->count; p++)
        batch->values[p] = batch->study->values[batch->ids[p]];
    weigh(batch, false);
}

static int group_of(const firn_batch_task *task, int64_t run)
{
    return task->study->input->particles->optics_group[task->runs->ids[task->runs->start[run]]];
}

/* Fits a batch from the front of a list of runs, and says how many it took. */
static firn_status fit_next(const firn_batch_task *task, const int64_t *numbers, int64_t count,
                            int *taken, firn_error *err)
{
    firn_study *study = task->study;
    int group = group_of(task, numbers[0]);
    FIRN_TRY(firn_study_focus(study, group, err));
    double limit = fmin(study->observer->capacity, study->observer->device->batch_size);
    firn_micrograph_batch batch = {.study = study};
    for (int m = 0; m < count && group_of(task, numbers[m]) == group; m++) {
        int size = (int)firn_run_size(task->runs, numbers[m]);
        if (m > 0 && batch.count + size > limit)
            break;
        batch.count += size;
        batch.micrograph_count++;
    }
    *taken = batch.micrograph_count;
    firn_pool pool = {0};
    firn_status status = allocate(&batch, &pool, err);
    if (status == FIRN_OK) {
        fill(&batch, task->runs, numbers);
        status = task->fit(task->context, &batch, err);
    }
    firn_pool_release(&pool);
    return status;
}

firn_status firn_batch_visit(void *untyped, int64_t first, int64_t end, firn_error *err)
{
    const firn_batch_task *task = untyped;
    int64_t *numbers = NULL, count = 0;
    FIRN_TRY(FIRN_ALLOCATE(numbers, end - first, err));
    for (int64_t run = first; run < end; run++)
        if (!task->is_wanted || task->is_wanted(task->context, run))
            numbers[count++] = run;
    firn_status status = FIRN_OK;
    int taken = 0;
    for (int64_t done = 0; done < count && status == FIRN_OK; done += taken)
        status = fit_next(task, numbers + done, count - done, &taken, err);
    free(numbers);
    return status;
}
