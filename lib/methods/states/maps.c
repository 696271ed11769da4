/* The states' maps from the particles' shares.
 *
 * A state is its nearest larger neighbour plus a difference, of which only what stands above the
 * noise is kept, band by band and place by place. A small state is then as sharp as its neighbour,
 * and is noisy only where the two differ. */
#include <string.h>

#include "base/alloc.h"
#include "methods/states/sorting.h"
#include "volume/local_filter.h"
#include "volume/mask.h"
#include "volume/reconstruction/sums.h"

/* A smaller share is not worth inserting. */
#define LEAST_SHARE 0.03F

typedef struct {
    firn_sorting *sorting;
    int half;                         /* or FIRN_BOTH_HALVES */
    int neighbours[FIRN_MOST_STATES]; /* -1 for the largest state */
} map_work;

static int map_count(const map_work *work)
{
    return (work->half == FIRN_BOTH_HALVES ? 2 : 1) * work->sorting->state_count;
}

/* 2 state + half of one of those maps. */
static int slot_of(const void *context, int index)
{
    const map_work *work = context;
    return work->half == FIRN_BOTH_HALVES ? index : 2 * index + work->half;
}

static float *half_map(const firn_sorting *sorting, float *maps, int half)
{
    return maps + half * sorting->input.set->voxel_count;
}

/* ---- Corrections ---- */

/* Inserts what the state's map of this half leaves of its particles. */
static firn_status insert_residuals(firn_sorting *sorting, int slot, float *coefficients,
                                    firn_target_share *shares, firn_error *err)
{
    firn_aligned *set = sorting->input.set;
    int state = slot / 2, half = slot % 2, last_shell = sorting->input.last_shell;
    int64_t count = 0;
    for (int64_t id = 0; id < sorting->particle_count; id++) {
        const firn_sorted_particle *particle = &sorting->particles[id];
        float share = (1 - particle->junk) * particle->shares[state], scale = particle->scale;
        if (sorting->input.half_of[id] != half || share < LEAST_SHARE)
            continue;
        coefficients[2 * count] = 1;
        coefficients[2 * count + 1] = -scale;
        shares[count] = (firn_target_share){share * scale, share * scale * scale};
        sorting->ids[count++] = id;
    }
    firn_posed_terms terms = firn_aligned_terms(set, last_shell, NULL, &sorting->fine[slot], 0, 1);
    firn_aligned_insertion insertion = {coefficients, 1, shares,
                                        firn_aligned_grid(set, 1, last_shell)};
    return firn_aligned_insert(set, (firn_subset){count, sorting->ids}, &terms, &insertion,
                               &sorting->sums[slot], err);
}

static firn_status insert_all(const map_work *work, firn_error *err)
{
    firn_sorting *sorting = work->sorting;
    float *coefficients = NULL;
    firn_target_share *shares = NULL;
    firn_status status = FIRN_ALLOCATE(coefficients, 2 * sorting->particle_count, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(shares, sorting->particle_count, err);
    status = firn_aligned_agree(sorting->input.set, status, err);
    for (int i = 0; status == FIRN_OK && i < map_count(work); i++)
        status = insert_residuals(sorting, slot_of(work, i), coefficients, shares, err);
    free(coefficients);
    free(shares);
    return status;
}

static firn_status correct_map(void *context, int index, firn_padded *padded, firn_error *err)
{
    int slot = slot_of(context, index);
    const firn_sorting *sorting = ((map_work *)context)->sorting;
    const firn_sorting_input *input = &sorting->input;
    const firn_state *state = &sorting->states[slot / 2];
    firn_volume_grid grid = sorting->sums[slot].grid;
    firn_sum *sums = firn_sums_in(&sorting->sums[slot], 0);
    const float *old = half_map(sorting, state->maps, slot % 2);
    float *raw = half_map(sorting, state->raw_maps, slot % 2);
    if (input->symmetry->order > 1)
        FIRN_TRY(firn_sums_symmetrise(padded, grid, input->symmetry->operators + 1,
                                      input->symmetry->order - 1, sums, err));
    FIRN_TRY(firn_sums_reconstruct(padded, grid, sums, sorting->prior, 0, raw, NULL, err));
    for (int64_t i = 0; i < input->set->voxel_count; i++)
        raw[i] += old[i];
    return input->symmetrise ? input->symmetrise(input->context, state->source, raw, err) : FIRN_OK;
}

/* ---- Filtering ---- */

/* Over the variable region, and from the product of the halves, to which noise adds nothing. */
static double squared_distance(const firn_sorting *sorting, int state, int other)
{
    int64_t voxels = sorting->input.set->voxel_count;
    const float *a = sorting->states[state].raw_maps, *b = sorting->states[other].raw_maps;
    const float *mask = sorting->input.variable;
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < voxels; i++)
        sum += mask[i] * (a[i] - b[i]) * (a[voxels + i] - b[voxels + i]);
    return sum;
}

static void find_neighbours(const int *order, map_work *work)
{
    for (int place = 0; place < work->sorting->state_count; place++) {
        double least = INFINITY;
        work->neighbours[order[place]] = place > 0 ? order[0] : -1;
        for (int larger = 0; place > 1 && larger < place; larger++) {
            double distance = squared_distance(work->sorting, order[place], order[larger]);
            if (distance < least)
                work->neighbours[order[place]] = order[larger];
            least = fmin(least, distance);
        }
    }
}

/* Leaves in the state's map its filtered difference from its neighbour. */
static firn_status filter_difference(void *context, int index, firn_padded *padded, firn_error *err)
{
    int slot = slot_of(context, index);
    (void)padded;
    const map_work *work = context;
    const firn_sorting *sorting = work->sorting;
    const firn_aligned *set = sorting->input.set;
    const firn_state *state = &sorting->states[slot / 2];
    int half = slot % 2, neighbour = work->neighbours[slot / 2];
    int64_t voxels = set->voxel_count, own = half * voxels, other = voxels - own;
    const float *raw = state->raw_maps;
    const float *base = neighbour < 0 ? NULL : sorting->states[neighbour].raw_maps;
    float *map = half_map(sorting, state->maps, half), *part = NULL;
    double ones[set->shell_count + 1];
    for (int j = 0; j <= set->shell_count; j++)
        ones[j] = 1;

    FIRN_TRY(FIRN_ALLOCATE(part, voxels, err));
    for (int64_t i = 0; i < voxels; i++) {
        map[i] = raw[own + i] - (base ? base[own + i] : 0);
        float twin = raw[other + i] - (base ? base[other + i] : 0);
        part[i] = map[i] + (map[i] - twin) * sqrtf(0.5F);
    }
    firn_band_task task = {set->box_px, sorting->input.last_shell, 1, ones, ones, part, map};
    firn_status status = firn_map_filter_locally(&task, err);
    firn_mask_multiply(base ? sorting->input.variable : sorting->input.outline, voxels, map, map);
    free(part);
    return status;
}

static void add_neighbours(const int *order, const map_work *work)
{
    const firn_state *states = work->sorting->states;
    int64_t voxels = work->sorting->input.set->voxel_count;
    int64_t first = work->half == 1 ? voxels : 0, end = work->half == 0 ? voxels : 2 * voxels;
    for (int place = 1; place < work->sorting->state_count; place++) {
        float *maps = states[order[place]].maps;
        const float *base = states[work->neighbours[order[place]]].maps;
        for (int64_t i = first; i < end; i++)
            maps[i] += base[i];
    }
}

/* ---- Spectra ---- */

static firn_status analyse_map(void *context, int index, firn_padded *padded, firn_error *err)
{
    int slot = slot_of(context, index);
    firn_sorting *sorting = ((map_work *)context)->sorting;
    const firn_aligned *set = sorting->input.set;
    int padding = padded->fourier->length / set->box_px;
    firn_volumes *spectrum = padding == 1 ? &sorting->coarse[slot] : &sorting->fine[slot];
    firn_volume_grid grid = firn_aligned_grid(set, padding, sorting->input.last_shell);
    FIRN_TRY(firn_volumes_reserve(spectrum, grid, 1, sizeof(firn_complex), err));
    return firn_padded_analyse(padded, half_map(sorting, sorting->states[slot / 2].maps, slot % 2),
                               true, grid, firn_spectrum_in(spectrum, 0), err);
}

static firn_status make_maps(map_work *work, firn_error *err)
{
    firn_aligned *set = work->sorting->input.set;
    int order[FIRN_MOST_STATES], count = map_count(work);
    firn_sorting_rank(work->sorting, order);
    FIRN_TRY(firn_aligned_each_map(set, 1, count, correct_map, work, err));
    find_neighbours(order, work);
    FIRN_TRY(firn_aligned_each_map(set, 1, count, filter_difference, work, err));
    add_neighbours(order, work);
    FIRN_TRY(firn_aligned_each_map(set, 1, count, analyse_map, work, err));
    return firn_aligned_each_map(set, 2, count, analyse_map, work, err);
}

firn_status firn_sorting_update_maps(firn_sorting *sorting, int half, firn_error *err)
{
    map_work work = {.sorting = sorting, .half = half};
    FIRN_TRY(insert_all(&work, err));
    return firn_aligned_agree(sorting->input.set, make_maps(&work, err), err);
}
