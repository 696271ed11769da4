/* The course of a component analysis. */
#include <assert.h>
#include <string.h>

#include "base/random.h"
#include "methods/variability/analysis.h"

/* The first third of the iterations uses half the shells, but no fewer than these. */
enum { LEAST_COARSE_SHELLS = 12 };

static firn_status list_half(firn_analysis *a, int half, firn_error *err)
{
    const firn_population *population = &a->request->population;
    firn_analysed_half *own = &a->halves[half];
    int64_t *ids = NULL;
    FIRN_TRY(FIRN_TAKE(&a->pool, ids, population->subset.count, err));
    FIRN_TRY(FIRN_TAKE(&a->pool, own->places, population->subset.count, err));
    own->subset.ids = ids;
    for (int64_t i = 0; i < population->subset.count; i++) {
        if (population->half_of[population->subset.ids[i]] != half)
            continue;
        ids[own->subset.count] = population->subset.ids[i];
        own->places[own->subset.count++] = i;
    }
    return FIRN_OK;
}

static firn_status allocate(firn_analysis *a, firn_error *err)
{
    for (int half = 0; half < 2; half++)
        FIRN_TRY(list_half(a, half, err));
    int64_t all = a->request->population.subset.count, count = a->count;
    int64_t most = firn_most(a->halves[0].subset.count, a->halves[1].subset.count);
    int terms = FIRN_TERMS_WITH_MEAN + a->count;
    FIRN_TRY(FIRN_TAKE(&a->pool, a->products, most * firn_triangle_index(terms, 0), err));
    FIRN_TRY(FIRN_TAKE(&a->pool, a->coefficients, most * terms, err));
    FIRN_TRY(FIRN_TAKE(&a->pool, a->shares, firn_most(most * count, all), err));
    FIRN_TRY(FIRN_ALLOCATE(a->found->maps, 2 * count * a->set->voxel_count, err));
    FIRN_TRY(FIRN_ALLOCATE(a->found->coordinates, all * count, err));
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

static firn_status analyse(firn_analysis *a, firn_error *err)
{
    const firn_components_request *request = a->request;
    FIRN_TRY(firn_aligned_agree(a->set, allocate(a, err), err));
    for (int64_t i = 0; i < a->set->voxel_count; i++)
        a->mask_share += (double)request->mask[i] * request->mask[i] / (double)a->set->voxel_count;
    if (request->start)
        memcpy(a->found->maps, request->start,
               2 * (size_t)a->count * (size_t)a->set->voxel_count * sizeof(float));
    else
        start_at_random(a);

    int last = request->population.last_shell;
    int coarse = (int)firn_least(last, firn_most(last / 2, LEAST_COARSE_SHELLS));
    for (int done = request->iterations_done; done < request->iteration_count; done++) {
        for (int half = 0; half < 2; half++)
            FIRN_TRY(firn_analysis_improve(
                a, half, done < request->iteration_count / 3 ? coarse : last, err));
        if (request->after_iteration)
            FIRN_TRY(firn_aligned_agree(
                a->set, request->after_iteration(request->context, done + 1, a->found, err), err));
    }
    return firn_analysis_conclude(a, err);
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
    free(found->coordinates);
    free(found->pulls);
    free(found->stiffness);
    *found = (firn_components){0};
}
