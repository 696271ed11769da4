#include "methods/ctf/pass.h"

#include <omp.h>

#include "base/alloc.h"
#include "base/first_failure.h"

/* A worker reads about so many pixels between two reports of progress. */
#define ROUND_PIXELS 2e8

static firn_status visit_items(const firn_study *study, firn_observer **observers,
                               const firn_pass *pass, int64_t first, int64_t end, firn_error *err)
{
    _Atomic int64_t next = first;
    firn_first_failure failure = {.err = err};
#pragma omp parallel num_threads(study->thread_count)
    {
        int thread = omp_get_thread_num();
        firn_error own;
        if (!observers[thread])
            firn_first_failure_note(&failure, first,
                                    firn_observer_create(study, &observers[thread], &own), &own);
        for (int64_t item = next++; item < end && failure.status == FIRN_OK; item = next++)
            firn_first_failure_note(
                &failure, item, pass->visit(pass->context, observers[thread], thread, item, &own),
                &own);
    }
    return failure.status;
}

static firn_status run_rounds(const firn_study *study, firn_observer **observers,
                              const firn_pass *pass, firn_error *err)
{
    enum { LEAST_ITEMS_OF_THREAD = 4 };
    firn_team *team = study->input->team;
    int worker = team->rank - study->input->first_worker;
    int workers = team->size - study->input->first_worker;
    double threads = worker >= 0 ? study->thread_count : 0;
    team->sum(team, &threads, 1);
    double pixels = (double)pass->particle_count * study->shape.box_px * study->shape.box_px;
    int64_t rounds = 1 + (int64_t)fmin(pixels / threads / ROUND_PIXELS,
                                       (double)pass->item_count / threads / LEAST_ITEMS_OF_THREAD);

    for (int64_t turn = 0; turn < rounds; turn++) {
        int64_t part = worker * rounds + turn, parts = workers * rounds;
        firn_status status =
            worker < 0 ? FIRN_OK
                       : visit_items(study, observers, pass, pass->item_count * part / parts,
                                     pass->item_count * (part + 1) / parts, err);
        if (status == FIRN_OK)
            status = study->input->check_stop(err);
        FIRN_TRY(firn_ctf_agree(team, status, err));
        firn_progress_add(pass->progress, pass->particle_count * (turn + 1) / rounds -
                                              pass->particle_count * turn / rounds);
    }
    return FIRN_OK;
}

firn_status firn_study_run(firn_study *study, const firn_pass *pass, firn_error *err)
{
    firn_observer **observers = NULL; /* [thread], each made at its first use */
    firn_status status = FIRN_ALLOCATE(observers, study->thread_count, err);
    status = firn_ctf_agree(study->input->team, status, err);
    if (status == FIRN_OK)
        status = run_rounds(study, observers, pass, err);
    for (int t = 0; observers && t < study->thread_count; t++)
        firn_observer_free(observers[t]);
    free((void *)observers);
    return status;
}

firn_status firn_study_run_sample(firn_study *study, firn_pass pass, firn_error *err)
{
    firn_progress progress;
    pass.item_count = pass.particle_count = firn_run_size(&study->sample, 0);
    pass.progress = &progress;
    firn_progress_start(&progress, "Measuring signal and noise", pass.particle_count);
    firn_status status = firn_study_run(study, &pass, err);
    firn_progress_finish(&progress);
    return status;
}
