#include "methods/states/junk.h"

#include <string.h>

#include "base/alloc.h"
#include "base/sort.h"
#include "methods/states/junk_mixture.h"

/* Junk matches a particle's outline, but not what is finer than its diameter over this. */
#define DETAIL_PERIODS 4

/* Junk has its contrast at lengths above the particle's diameter over this. The finer shells, of
 * which there are at least this share, say how noisy an image is. */
#define COARSE_PERIODS 10
#define LEAST_FINE_SHARE 0.4

/* A state is expected to match at least this part as well as the largest, and if that one does, by
 * so many deviations. Otherwise junk would pass for particles of a faint map of its own. */
#define FAINTEST_STATE 0.5
#define FAINTEST_MATCH 9.0

typedef struct {
    firn_sorting *sorting;
    firn_image_fit *fits;   /* by id */
    float *whole_leftovers; /* by id: of all shells */
    firn_volumes detail;
    double *values; /* room for medians */
} junk_work;

/* Makes *out the coarse spectrum of the detail of a state's map. */
static firn_status take_detail(const firn_sorting *sorting, int state, int half, firn_volumes *out,
                               firn_error *err)
{
    const firn_volumes *whole = &sorting->coarse[2 * state + half];
    firn_volume_grid grid = whole->grid;
    double edge = firn_sorting_shell(sorting, DETAIL_PERIODS);
    FIRN_TRY(firn_volumes_reserve(out, grid, 1, sizeof(firn_complex), err));
    firn_complex *values = memcpy(out->buffer.memory, whole->buffer.memory, whole->stride_bytes);
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.length; x++) {
            float radius = sqrtf((float)(x * x + row.y * row.y + row.z * row.z));
            float gain = 1 - firn_soft_step(radius, (float)(0.5 * edge), (float)edge);
            values[row.first + x] = firn_complex_scaled(values[row.first + x], gain);
        }
    }
    return FIRN_OK;
}

static void measure_match(void *context, const float *products, int64_t id)
{
    enum { DETAIL = FIRN_TERMS_WITH_MEAN };
    const junk_work *work = context;
    float length = sqrtf(fmaxf(products[firn_triangle_index(DETAIL, DETAIL)], 1e-20F));
    firn_projected p;
    firn_project_out_pose(products, 1, &p);
    work->whole_leftovers[id] = p.products[0];
    work->fits[id].match = products[firn_triangle_index(DETAIL, FIRN_TERM_IMAGE)] / length;
    work->fits[id].full_match = products[firn_triangle_index(DETAIL, FIRN_TERM_MEAN)] / length;
}

static void measure_leftover(void *context, const float *products, int64_t id)
{
    firn_projected p;
    firn_project_out_pose(products, 0, &p);
    ((junk_work *)context)->fits[id].leftover = p.products[0];
}

/* Collective. Against the other half's map of the state. */
static firn_status measure_group(junk_work *work, int state, int half, firn_error *err)
{
    firn_sorting *sorting = work->sorting;
    const firn_aligned *set = sorting->input.set;
    const firn_volumes *map = &sorting->fine[2 * state + 1 - half];
    int last_shell = sorting->input.last_shell;
    int coarse_shell = (int)ceil(
        fmin(firn_sorting_shell(sorting, COARSE_PERIODS), (1 - LEAST_FINE_SHARE) * last_shell));
    FIRN_TRY(
        firn_aligned_agree(set, take_detail(sorting, state, 1 - half, &work->detail, err), err));
    firn_posed_terms terms = firn_aligned_terms(set, last_shell, map, &work->detail, 0, 1);
    firn_group_visit visit = {state, half, true, measure_match, work};
    FIRN_TRY(firn_sorting_visit(sorting, &terms, &visit, err));
    terms = firn_aligned_terms(set, coarse_shell, map, NULL, 0, 0);
    visit.take = measure_leftover;
    return firn_sorting_visit(sorting, &terms, &visit, err);
}

static double median_of(double *values, int64_t count)
{
    firn_sort_reals(values, count);
    return count > 0 ? fmax(values[count / 2], 1e-30) : 1;
}

static double fine_leftover(const junk_work *work, int64_t id)
{
    return fmax(work->whole_leftovers[id] - work->fits[id].leftover, 1e-30);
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
            work->values[members++] = work->fits[id].full_match;
    double usual_match = median_of(work->values, members);
    double faintest = fmax(FAINTEST_STATE * usual_match, fmin(usual_match, FAINTEST_MATCH));
    for (int64_t id = 0; id < count; id++)
        work->values[id] = fine_leftover(work, id);
    double usual_noise = median_of(work->values, count);

    for (int64_t id = 0; id < count; id++) {
        const firn_image_fit *p = &work->fits[id];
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
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(work->whole_leftovers, sorting->particle_count, err);
    FIRN_TRY(firn_aligned_agree(set, status, err));
    for (int slot = 0; slot < 2 * sorting->state_count; slot++)
        FIRN_TRY(measure_group(work, slot / 2, slot % 2, err));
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
    free(work.whole_leftovers);
    firn_volumes_release(&work.detail);
    return status;
}
