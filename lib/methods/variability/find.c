/* The course of a component analysis. */
#include <assert.h>
#include <string.h>

#include "base/random.h"
#include "methods/variability/analysis.h"

/* The first third of the iterations uses half the shells, but no fewer than these. The second half
 * of them also localises the maps, which sooner would hold them to where their noise was strongest.
 */
enum { LEAST_COARSE_SHELLS = 12 };

typedef struct {
    uint32_t view;
    int64_t place;
} viewed;

/* The place of a viewing direction, or of its opposite, on a curve that fills the disc. */
static uint32_t view_key(const firn_assignment *pose)
{
    firn_vector d = firn_viewing_direction(pose->rot_deg, pose->tilt_deg);
    double factor = copysign(127.9 / (1 + fabs(d.z)), d.z);
    uint32_t x = (uint32_t)(128 + factor * d.x), y = (uint32_t)(128 + factor * d.y), key = 0;
    for (int bit = 0; bit < 8; bit++)
        key |= (x >> bit & 1) << 2 * bit | (y >> bit & 1) << (2 * bit + 1);
    return key;
}

static int compare_views(const void *a, const void *b)
{
    const viewed *left = a, *right = b;
    if (left->view != right->view)
        return left->view < right->view ? -1 : 1;
    return (left->place > right->place) - (left->place < right->place);
}

/* Particles of like views follow each other, and so find their voxels in the cache. */
static firn_status list_half(firn_analysis *a, int half, firn_error *err)
{
    const firn_population *population = &a->request->population;
    const int64_t *all = population->subset.ids;
    firn_analysed_half *own = &a->halves[half];
    int64_t *ids = NULL, count = 0;
    viewed *order = NULL;
    FIRN_TRY(FIRN_TAKE(&a->pool, order, population->subset.count, err));
    for (int64_t i = 0; i < population->subset.count; i++)
        if (population->half_of[all[i]] == half)
            order[count++] = (viewed){view_key(&a->set->input.poses[all[i]]), i};
    qsort(order, (size_t)count, sizeof *order, compare_views);
    FIRN_TRY(FIRN_TAKE(&a->pool, ids, count, err));
    FIRN_TRY(FIRN_TAKE(&a->pool, own->places, count, err));
    for (int64_t i = 0; i < count; i++)
        ids[i] = all[own->places[i] = order[i].place];
    own->subset = (firn_subset){count, ids};
    return FIRN_OK;
}

static firn_status allocate(firn_analysis *a, firn_error *err)
{
    for (int half = 0; half < 2; half++)
        FIRN_TRY(list_half(a, half, err));
    int64_t all = a->request->population.subset.count, count = a->count;
    int64_t most = firn_most(a->halves[0].subset.count, a->halves[1].subset.count);
    int terms = firn_analysis_term_count(a);
    FIRN_TRY(FIRN_TAKE(&a->pool, a->offsets, 2 * a->set->voxel_count, err));
    FIRN_TRY(
        firn_rigid_changes_make(a->set->box_px, a->request->mean->map, &a->pool, &a->rigid, err));
    FIRN_TRY(FIRN_TAKE(&a->pool, a->work_map, a->set->voxel_count, err));
    FIRN_TRY(FIRN_TAKE(&a->pool, a->products, most * firn_triangle_index(terms, 0), err));
    FIRN_TRY(FIRN_TAKE(&a->pool, a->coefficients, most * terms, err));
    FIRN_TRY(FIRN_TAKE(&a->pool, a->shares, firn_most(most * count, all), err));
    FIRN_TRY(FIRN_ALLOCATE(a->found->maps, 2 * count * a->set->voxel_count, err));
    FIRN_TRY(FIRN_ALLOCATE(a->found->coordinates, all * count, err));
    if (a->request->joins)
        FIRN_TRY(FIRN_ALLOCATE(a->found->joined, count * a->set->voxel_count, err));
    FIRN_TRY(FIRN_ALLOCATE(a->found->pulls, all * count, err));
    return FIRN_ALLOCATE(a->found->stiffness, all * firn_triangle_index(a->count, 0), err);
}

static void start_at_random(const firn_analysis *a)
{
#pragma omp parallel for
    for (int index = 0; index < 2 * a->count; index++) {
        firn_draw_key key = {a->request->seed, FIRN_DRAW_COMPONENTS, 0, index};
        float *map = firn_component_map(a, 0, index);
        for (int64_t i = 0; i < a->set->voxel_count; i += 4) { /* the box is even */
            philox4x32_ctr_t bits = firn_random_bits(key, (uint32_t)(i / 4));
            for (int k = 0; k < 4; k++)
                map[i + k] = a->request->mask[i + k] * ((float)bits.v[k] / 4294967296.0f - 0.5f);
        }
    }
}

static void join_halves(const firn_analysis *a)
{
#pragma omp parallel for
    for (int j = 0; j < a->count; j++) {
        const float *first = firn_component_map(a, 0, j), *second = firn_component_map(a, 1, j);
        float *map = a->found->joined + j * a->set->voxel_count;
        for (int64_t i = 0; i < a->set->voxel_count; i++)
            map[i] = (first[i] + second[i]) / 2;
        firn_rigid_changes_confine(&a->rigid, a->request->mask, map);
    }
}

static firn_status analyse(firn_analysis *a, firn_error *err)
{
    const firn_components_request *request = a->request;
    FIRN_TRY(firn_aligned_agree(a->set, allocate(a, err), err));
    for (int64_t i = 0; i < a->set->voxel_count; i++)
        a->mask_share += (double)request->mask[i] * request->mask[i] / (double)a->set->voxel_count;
    for (int half = 0; half < 2; half++)
        FIRN_TRY(firn_analysis_fit_offset(a, half, err));
    if (request->start)
        memcpy(a->found->maps, request->start,
               2 * (size_t)a->count * (size_t)a->set->voxel_count * sizeof(float));
    else
        start_at_random(a);

    int last = request->population.last_shell;
    int coarse = (int)firn_least(last, firn_most(last / 2, LEAST_COARSE_SHELLS));
    for (int done = request->iterations_done; done < request->iteration_count; done++) {
        for (int half = 0; half < 2; half++)
            FIRN_TRY(firn_analysis_improve(a, half,
                                           done < request->iteration_count / 3 ? coarse : last,
                                           done >= request->iteration_count / 2, err));
        if (request->after_iteration)
            FIRN_TRY(firn_aligned_agree(
                a->set, request->after_iteration(request->context, done + 1, a->found, err), err));
    }
    FIRN_TRY(firn_analysis_conclude(a, err));
    if (request->joins)
        join_halves(a);
    return FIRN_OK;
}

firn_status firn_components_find(firn_aligned *set, const firn_components_request *request,
                                 firn_components *found, firn_error *err)
{
    assert(request->count >= 1 && request->count <= FIRN_MOST_COMPONENTS);
    assert(request->population.last_shell >= 2);
    firn_analysis a = {.set = set, .request = request, .found = found, .count = request->count};
    found->count = request->count;
    firn_status status = analyse(&a, err);
    firn_volumes_release(&a.spectra);
    firn_volumes_release(&a.sums);
    firn_pool_release(&a.pool);
    return status;
}

void firn_components_release(firn_components *found)
{
    free(found->maps);
    free(found->joined);
    free(found->coordinates);
    free(found->pulls);
    free(found->stiffness);
    *found = (firn_components){0};
}
