/* The states' lists and their start. maps.c and assign.c have the two steps of sorting. */
#include "methods/states/sorting.h"

#include <string.h>

#include "base/alloc.h"
#include "volume/filter.h"

/* The halves' first maps share what is coarser than the particle's diameter over this. */
#define SHARED_PERIODS 5

/* Maps are corrected by what they leave of the images. From the shared start this many rounds bring
 * them within the noise. */
enum { FIRST_ROUNDS = 2 };

/* The prior of a correction over the power of the mean, which its filter has lowered. */
#define PRIOR_FACTOR 2

firn_subset firn_sorting_list(firn_sorting *sorting, int state, int half)
{
    int64_t count = 0;
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        const firn_sorted_particle *particle = &sorting->particles[id];
        if (!firn_is_junk(particle) && (state < 0 || particle->state == state) &&
            (half == FIRN_BOTH_HALVES || sorting->input.half_of[id] == half))
            sorting->ids[count++] = id;
    }
    return (firn_subset){count, sorting->ids};
}

firn_status firn_sorting_visit(firn_sorting *sorting, const firn_posed_terms *terms,
                               const firn_group_visit *visit, firn_error *err)
{
    enum { MOST_AT_ONCE = 1 << 16 };
    firn_aligned *set = sorting->input.set;
    int length = firn_product_count(terms);
    int64_t room = firn_least(MOST_AT_ONCE, sorting->particle_count);
    FIRN_TRY(firn_aligned_agree(
        set, firn_buffer_reserve(&sorting->products, room * length, sizeof(float), err), err));
    float *products = sorting->products.memory;
    for (int64_t id = 0; id < sorting->particle_count;) {
        firn_subset part = {0, sorting->ids};
        for (; id < sorting->particle_count && part.count < room; id++) {
            const firn_sorted_particle *particle = &sorting->particles[id];
            if (particle->state == visit->state && sorting->input.half_of[id] == visit->half &&
                (visit->with_junk || !firn_is_junk(particle)))
                sorting->ids[part.count++] = id;
        }
        FIRN_TRY(firn_aligned_multiply(set, part, terms, products, err));
#pragma omp parallel for
        for (int64_t i = 0; i < part.count; i++)
            visit->take(visit->context, products + i * length, part.ids[i]);
    }
    return FIRN_OK;
}

firn_population firn_sorting_population(firn_sorting *sorting, int state)
{
    const firn_sorting_input *input = &sorting->input;
    return (firn_population){.subset = firn_sorting_list(sorting, state, FIRN_BOTH_HALVES),
                             .half_of = input->half_of,
                             .last_shell = input->last_shell,
                             .diameter_angstrom = input->diameter_angstrom,
                             .symmetry = input->symmetry};
}

void firn_sorting_count(firn_sorting *sorting)
{
    for (int s = 0; s < sorting->state_count; s++)
        sorting->states[s].particle_count = 0;
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        firn_sorted_particle *particle = &sorting->particles[id];
        particle->state = firn_likeliest_state(sorting, particle);
        for (int s = 0; s < sorting->state_count; s++)
            sorting->states[s].particle_count += (1 - particle->junk) * particle->shares[s];
    }
}

void firn_sorting_rank(const firn_sorting *sorting, int *order)
{
    const firn_state *states = sorting->states;
    for (int s = 0; s < sorting->state_count; s++) {
        int place = s;
        for (; place > 0 && states[order[place - 1]].particle_count < states[s].particle_count;
             place--)
            order[place] = order[place - 1];
        order[place] = s;
    }
}

static firn_status add_state(firn_sorting *sorting, int source, firn_error *err)
{
    int64_t voxels = sorting->input.set->voxel_count;
    firn_state *state = &sorting->states[sorting->state_count++];
    *state = (firn_state){.source = source, .node = FIRN_NO_NODE};
    FIRN_TRY(FIRN_ALLOCATE(state->maps, 4 * voxels, err));
    state->raw_maps = state->maps + 2 * voxels;
    return FIRN_OK;
}

/* Not collective. */
static firn_status analyse_copy(firn_sorting *sorting, int state, firn_error *err)
{
    firn_aligned *set = sorting->input.set;
    for (int half = 0; half < 2; half++)
        FIRN_TRY(firn_aligned_analyse(set, sorting->states[state].maps + half * set->voxel_count, 1,
                                      firn_aligned_grid(set, 2, sorting->input.last_shell),
                                      &sorting->fine[2 * state + half], err));
    return FIRN_OK;
}

static firn_status copy_state(firn_sorting *sorting, int state, firn_error *err)
{
    int copy = sorting->state_count;
    FIRN_TRY(add_state(sorting, sorting->states[state].source, err));
    memcpy(sorting->states[copy].maps, sorting->states[state].maps,
           4 * (size_t)sorting->input.set->voxel_count * sizeof(float));
    return analyse_copy(sorting, copy, err);
}

firn_status firn_sorting_copy_state(firn_sorting *sorting, int state, firn_error *err)
{
    return firn_aligned_agree(sorting->input.set, copy_state(sorting, state, err), err);
}

static void swap_volumes(firn_volumes *volumes, int state, int other)
{
    for (int half = 0; half < 2; half++) {
        firn_volumes kept = volumes[2 * state + half];
        volumes[2 * state + half] = volumes[2 * other + half];
        volumes[2 * other + half] = kept;
    }
}

void firn_sorting_dissolve(firn_sorting *sorting, int state, int heir)
{
    int last = --sorting->state_count;
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        float *shares = sorting->particles[id].shares;
        shares[heir] += shares[state];
        shares[state] = shares[last];
        shares[last] = 0;
    }
    free(sorting->states[state].maps);
    sorting->states[state] = sorting->states[last];
    swap_volumes(sorting->fine, state, last);
    swap_volumes(sorting->coarse, state, last);
    firn_sorting_count(sorting);
}

/* ---- The start ---- */

static firn_status take_classes(firn_sorting *sorting, int first_class, int state_count,
                                firn_error *err)
{
    const firn_aligned *set = sorting->input.set;
    FIRN_TRY(FIRN_ALLOCATE(sorting->particles, sorting->particle_count, err));
    FIRN_TRY(FIRN_ALLOCATE(sorting->ids, sorting->particle_count, err));
    FIRN_TRY(FIRN_ALLOCATE(sorting->prior, set->shell_count, err));
    for (int s = 0; s < state_count; s++)
        FIRN_TRY(add_state(sorting, first_class + s, err));
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        int state = set->input.poses[id].class_index - first_class;
        bool is_junk = state < 0 || state >= state_count;
        sorting->particles[id] = (firn_sorted_particle){.junk = is_junk, .scale = 1};
        sorting->particles[id].shares[is_junk ? 0 : state] = 1;
    }
    firn_sorting_count(sorting);
    return FIRN_OK;
}

static firn_status start_maps(firn_sorting *sorting, firn_mean *mean, firn_error *err)
{
    const firn_aligned *set = sorting->input.set;
    for (int j = 0; j < set->shell_count; j++)
        sorting->prior[j] = PRIOR_FACTOR * mean->power[j];
    double shell = firn_sorting_shell(sorting, SHARED_PERIODS);
    FIRN_TRY(firn_map_lowpass(set->box_px, 3, shell, mean->map, err));
    for (int s = 0; s < sorting->state_count; s++) {
        for (int half = 0; half < 2; half++)
            memcpy(sorting->states[s].maps + half * set->voxel_count, mean->map,
                   (size_t)set->voxel_count * sizeof(float));
        FIRN_TRY(analyse_copy(sorting, s, err));
    }
    return FIRN_OK;
}

firn_status firn_sorting_start(const firn_sorting_input *input, int first_class, int state_count,
                               firn_sorting *sorting, firn_error *err)
{
    firn_aligned *set = input->set;
    sorting->input = *input;
    sorting->particle_count = set->input.data->particles->count;
    FIRN_TRY(firn_aligned_agree(set, take_classes(sorting, first_class, state_count, err), err));

    firn_mean mean = {0};
    firn_population all = firn_sorting_population(sorting, -1);
    firn_status status = firn_mean_fit(set, &all, true, &mean, err);
    if (status == FIRN_OK)
        status = firn_aligned_agree(set, start_maps(sorting, &mean, err), err);
    firn_mean_release(&mean);
    for (int round = 0; status == FIRN_OK && round < FIRST_ROUNDS; round++)
        status = firn_sorting_update_maps(sorting, FIRN_BOTH_HALVES, err);
    return status;
}

void firn_sorting_release(firn_sorting *sorting)
{
    for (int s = 0; s < sorting->state_count; s++)
        free(sorting->states[s].maps);
    for (int slot = 0; slot < 2 * FIRN_MOST_STATES; slot++) {
        firn_volumes_release(&sorting->fine[slot]);
        firn_volumes_release(&sorting->coarse[slot]);
        firn_volumes_release(&sorting->sums[slot]);
    }
    free(sorting->particles);
    free(sorting->ids);
    firn_buffer_release(&sorting->products);
    free(sorting->prior);
    *sorting = (firn_sorting){0};
}
