#include "methods/states/junk.h"

#include "base/alloc.h"
#include "base/sort.h"
#include "methods/states/junk_mixture.h"

/* Junk has its contrast at lengths above the particle's diameter over this. The finer shells, of
 * which there are at least this share, say how noisy an image is. */
#define COARSE_PERIODS 10
#define LEAST_FINE_SHARE 0.4

/* A state is expected to match at least this well against the largest. Otherwise junk would pass
 * for particles of a faint map of its own. */
#define FAINTEST_STATE 0.5

typedef struct {
    firn_sorting *sorting;
    firn_image_fit *fits; /* by id */
    double *values;       /* room for medians */
} junk_work;

static void measure_leftover(void *context, const float *products, int64_t id)
{
    firn_projected p;
    firn_project_out_pose(products, 0, &p);
    ((junk_work *)context)->fits[id].leftover = p.products[0];
}

static double median_of(double *values, int64_t count)
{
    firn_sort_reals(values, count);
    return count > 0 ? fmax(values[count / 2], 1e-30) : 1;
}

static double fine_leftover(const junk_work *work, int64_t id)
{
    return fmax(work->sorting->particles[id].leftover - work->fits[id].leftover, 1e-30);
}

/* Puts each image's figures in terms of its own noise. */
static void normalise(const junk_work *work)
{
    const firn_sorting *sorting = work->sorting;
    int64_t count = sorting->particle_count, members = 0;
    int order[FIRN_MOST_STATES];
    firn_sorting_rank(sorting, order);
    for (int64_t id = 0; id < count; id++)
        if (sorting->particles[id].state == order[0])
            work->values[members++] = sorting->particles[id].full_match;
    double faintest = FAINTEST_STATE * median_of(work->values, members);
    for (int64_t id = 0; id < count; id++)
        work->values[id] = fine_leftover(work, id);
    double usual_noise = median_of(work->values, count);

    for (int64_t id = 0; id < count; id++) {
        const firn_sorted_particle *p = &sorting->particles[id];
        double noise = fmax(fine_leftover(work, id) / usual_noise, 0.01);
        work->values[id] = work->fits[id].leftover / noise;
        work->fits[id] =
            (firn_image_fit){(float)(p->match / sqrt(noise)), (float)fmax(p->full_match, faintest),
                             (float)work->values[id]};
    }
    double usual_leftover = median_of(work->values, count);
    for (int64_t id = 0; id < count; id++)
        work->fits[id].leftover /= (float)usual_leftover;
}

static firn_status find(junk_work *work, firn_error *err)
{
    firn_sorting *sorting = work->sorting;
    const firn_aligned *set = sorting->input.set;
    firn_status status = FIRN_ALLOCATE(work->fits, sorting->particle_count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(work->values, sorting->particle_count, err);
    FIRN_TRY(firn_aligned_agree(set, status, err));
    int shell = (int)ceil(fmin(firn_sorting_shell(sorting, COARSE_PERIODS),
                               (1 - LEAST_FINE_SHARE) * sorting->input.last_shell));
    for (int slot = 0; slot < 2 * sorting->state_count; slot++) {
        firn_posed_terms terms =
            firn_aligned_terms(set, shell, &sorting->fine[slot ^ 1], NULL, 0, 0);
        firn_group_visit visit = {slot / 2, slot % 2, true, measure_leftover, work};
        FIRN_TRY(firn_sorting_visit(sorting, &terms, &visit, err));
    }
    normalise(work);
    firn_junk_mixture mixture = firn_junk_mixture_fit(work->fits, sorting->particle_count);
#pragma omp parallel for
    for (int64_t id = 0; id < sorting->particle_count; id++)
        sorting->particles[id].junk = (float)firn_junk_probability(&mixture, work->fits[id]);
    /* Without particles to tell it from, nothing is junk. */
    int64_t kept = firn_least(firn_sorting_list(sorting, -1, 0).count,
                              firn_sorting_list(sorting, -1, 1).count);
    for (int64_t id = 0; 2 * kept < FIRN_FEWEST_IN_STATE && id < sorting->particle_count; id++)
        sorting->particles[id].junk = 0;
    firn_sorting_count(sorting);
    return FIRN_OK;
}

firn_status firn_find_junk(firn_sorting *sorting, firn_error *err)
{
    junk_work work = {.sorting = sorting};
    firn_status status = find(&work, err);
    free(work.fits);
    free(work.values);
    return status;
}
