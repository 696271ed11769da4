#include "methods/states/tree.h"

#include "base/log.h"
#include "methods/states/compare.h"
#include "methods/states/settle.h"
#include "methods/states/split.h"

enum { ROUNDS_AFTER_MERGING = 2, ROUNDS_AFTER_SPLITTING = 6, MOST_FAILED_SPLITS = 2 };

/* A state that did not split is tried again once its size has changed by this part. */
#define REOPENING_CHANGE 0.15

/* A nearer state would not have passed for junk. What the junk's map draws from that near is only
 * the poorest particles. */
#define UNLIKE_SEPARATION 6

/* The two parts of a split keep their parent's node while they are on trial. */
typedef struct {
    firn_sorting *sorting;
    firn_findings *findings;
    firn_tree_limits limits;
    bool has_changed;
} growth;

static bool has_junk(const firn_sorting *sorting)
{
    for (int64_t id = 0; id < sorting->particle_count; id++)
        if (firn_is_junk(&sorting->particles[id]))
            return true;
    return false;
}

/* The other part of a split that is on trial, or -1. */
static int sibling_of(const firn_sorting *sorting, int state)
{
    for (int s = 0; s < sorting->state_count; s++)
        if (s != state && sorting->states[s].node == sorting->states[state].node)
            return s;
    return -1;
}

/* ---- Merging ---- */

static void merge(growth *g, int state, int heir, double separation)
{
    firn_state *states = g->sorting->states;
    firn_state_node *node = &g->findings->nodes[states[state].node];
    if (sibling_of(g->sorting, state) >= 0) {
        node->separation = separation;
        node->failed_count++;
        firn_log_line(" Group %d stays whole: its halves vary alike, but a part of %.0f particles "
                      "is no state of its own (separation %.1f)",
                      states[state].node + 1, states[state].particle_count, separation);
    } else {
        node->merged_into = states[heir].node;
        node->particle_count = states[state].particle_count;
        g->has_changed = true;
        firn_log_line(" Group %d joins group %d: it is too like it, or too small (separation %.1f)",
                      states[state].node + 1, states[heir].node + 1, separation);
    }
    firn_sorting_dissolve(g->sorting, state, heir);
}

/* Merges the nearest two states that are not distinct, if there are any. */
static firn_status merge_nearest(growth *g, bool *has_merged, firn_error *err)
{
    firn_sorting *sorting = g->sorting;
    int order[FIRN_MOST_STATES], smaller = -1, larger = -1;
    double least = INFINITY;
    firn_sorting_rank(sorting, order);
    for (int i = 1; i < sorting->state_count; i++) {
        for (int j = 0; j < i; j++) {
            firn_state_contrast contrast;
            FIRN_TRY(firn_compare_states(sorting, order[j], order[i], &contrast, err));
            if (sibling_of(sorting, order[i]) == order[j])
                g->findings->nodes[sorting->states[order[i]].node].separation = contrast.separation;
            if (contrast.is_distinct || contrast.separation >= least)
                continue;
            least = contrast.separation;
            smaller = order[i];
            larger = order[j];
        }
    }
    *has_merged = smaller >= 0;
    /* A part on trial gives way to a state that has lasted, whichever is larger. */
    if (*has_merged && sibling_of(sorting, larger) >= 0 && sibling_of(sorting, smaller) < 0)
        merge(g, larger, smaller, least);
    else if (*has_merged)
        merge(g, smaller, larger, least);
    return FIRN_OK;
}

static firn_status merge_alike(growth *g, firn_error *err)
{
    int count = g->sorting->state_count;
    for (bool has_merged = true; has_merged;)
        FIRN_TRY(merge_nearest(g, &has_merged, err));
    if (g->sorting->state_count == count)
        return FIRN_OK;
    FIRN_TRY(firn_sorting_update_maps(g->sorting, FIRN_BOTH_HALVES, err));
    return firn_sorting_settle(g->sorting, ROUNDS_AFTER_MERGING, err);
}

/* Some particles of a state may have settled in another frame, as those of a nearly symmetric one
 * do. The search is slow, and so is left to the end and to copies of the largest states. */
static firn_status merge_moved_copies(growth *g, firn_error *err)
{
    enum { LARGEST_STATES = 3 };
    firn_sorting *sorting = g->sorting;
    int order[FIRN_MOST_STATES], count = sorting->state_count;
    firn_sorting_rank(sorting, order);
    for (int i = count - 1; i > 0 && sorting->input.movable_poses; i--) {
        for (int j = 0; j < i && j < LARGEST_STATES; j++) {
            firn_state_contrast contrast;
            FIRN_TRY(firn_bring_into_frame(sorting, order[j], order[i], &contrast, err));
            if (contrast.is_distinct)
                continue;
            firn_log_line(" Group %d is group %d in another frame, and its poses are moved",
                          sorting->states[order[i]].node + 1, sorting->states[order[j]].node + 1);
            g->findings->nodes[sorting->states[order[j]].node].settled_count = 0;
            merge(g, order[i], order[j], contrast.separation);
            firn_sorting_rank(sorting, order);
            break;
        }
    }
    return sorting->state_count == count ? FIRN_OK
                                         : firn_sorting_update_maps(sorting, FIRN_BOTH_HALVES, err);
}

/* ---- Splitting ---- */

static bool is_open(const growth *g, int state)
{
    const firn_state_node *node = &g->findings->nodes[g->sorting->states[state].node];
    double change = fabs(g->sorting->states[state].particle_count - node->settled_count);
    return node->failed_count < MOST_FAILED_SPLITS &&
           change > REOPENING_CHANGE * node->settled_count;
}

/* For one more state, besides `on_trial` splits that have no nodes yet. */
static bool has_room(const growth *g, int on_trial)
{
    int most = (int)firn_least(g->limits.most_classes - has_junk(g->sorting), FIRN_MOST_STATES);
    return g->limits.may_split && g->sorting->state_count < most &&
           g->findings->node_count + 2 * (on_trial + 1) <= FIRN_MOST_NODES;
}

static firn_status propose_splits(growth *g, firn_error *err)
{
    firn_sorting *sorting = g->sorting;
    int order[FIRN_MOST_STATES], count = sorting->state_count;
    firn_sorting_rank(sorting, order);
    for (int i = 0; i < count && has_room(g, sorting->state_count - count); i++) {
        const firn_state *state = &sorting->states[order[i]];
        firn_state_node *node = &g->findings->nodes[state->node];
        firn_component_evidence evidence;
        if (!is_open(g, order[i]))
            continue;
        node->particle_count = state->particle_count;
        FIRN_TRY(firn_propose_split(sorting, order[i], node->failed_count, &evidence, err));
        node->correlation = evidence.correlation;
        node->chance = evidence.chance;
        node->separation = 0;
        node->settled_count = evidence.repeats ? 0 : node->particle_count;
        if (evidence.repeats)
            sorting->states[sorting->state_count - 1].node = state->node;
        else
            firn_log_line(" Group %d stays whole: %s (correlation %.2f, chance %.2f)",
                          state->node + 1,
                          evidence.chance == 0 ? "it has too few particles"
                          : evidence.correlation > evidence.chance
                              ? "what repeats between its halves is too faint"
                              : "its halves do not vary alike",
                          evidence.correlation, evidence.chance);
    }
    return FIRN_OK;
}

static int add_node(growth *g, int parent)
{
    g->findings->nodes[g->findings->node_count] = (firn_state_node){
        .parent = parent, .merged_into = FIRN_NO_NODE, .iteration = g->limits.iteration};
    return g->findings->node_count++;
}

static void confirm_splits(growth *g)
{
    firn_state *states = g->sorting->states;
    int order[FIRN_MOST_STATES];
    firn_sorting_rank(g->sorting, order);
    for (int i = 0; i < g->sorting->state_count; i++) {
        int first = order[i], second = sibling_of(g->sorting, first), parent = states[first].node;
        if (second < 0)
            continue;
        const firn_state_node *node = &g->findings->nodes[parent];
        states[first].node = add_node(g, parent);
        states[second].node = add_node(g, parent);
        g->has_changed = true;
        firn_log_line(" Group %d splits into groups %d and %d, of %.0f and %.0f particles "
                      "(correlation %.2f, chance %.2f, separation %.1f)",
                      parent + 1, states[first].node + 1, states[second].node + 1,
                      states[first].particle_count, states[second].particle_count,
                      node->correlation, node->chance, node->separation);
    }
}

static firn_status try_splits(growth *g, firn_error *err)
{
    int count = g->sorting->state_count;
    FIRN_TRY(propose_splits(g, err));
    if (g->sorting->state_count == count)
        return FIRN_OK;
    FIRN_TRY(firn_sorting_update_maps(g->sorting, FIRN_BOTH_HALVES, err));
    FIRN_TRY(firn_sorting_settle(g->sorting, ROUNDS_AFTER_SPLITTING, err));
    FIRN_TRY(merge_alike(g, err));
    confirm_splits(g);
    return FIRN_OK;
}

/* A state that is unlike the first map passes for junk. It shows by matching a map of the junk. */
static firn_status try_junk_as_state(growth *g, firn_error *err)
{
    enum { ROUNDS = 2 };
    firn_sorting *sorting = g->sorting;
    int64_t junk_count =
        sorting->particle_count - firn_sorting_list(sorting, -1, FIRN_BOTH_HALVES).count;
    if (junk_count < 2 * (int64_t)FIRN_FEWEST_IN_STATE || !has_room(g, 0))
        return FIRN_OK;
    FIRN_TRY(firn_sorting_copy_state(sorting, 0, err));
    for (int64_t id = 0; id < sorting->particle_count; id++)
        if (firn_is_junk(&sorting->particles[id]))
            sorting->particles[id] = (firn_sorted_particle){.shares[1] = 1, .scale = 1};
    firn_sorting_count(sorting);
    FIRN_TRY(firn_sorting_update_maps(sorting, FIRN_BOTH_HALVES, err));
    for (int round = 0; round < ROUNDS && sorting->states[1].particle_count >= FIRN_FEWEST_IN_STATE;
         round++)
        FIRN_TRY(firn_sorting_review(sorting, err));

    firn_state_contrast contrast;
    FIRN_TRY(firn_compare_states(sorting, 0, 1, &contrast, err));
    if (!contrast.is_distinct || contrast.separation < UNLIKE_SEPARATION) {
        firn_sorting_dissolve(sorting, 1, 0);
        return firn_sorting_review(sorting, err);
    }
    firn_state_node *root = &g->findings->nodes[sorting->states[1].node = 0];
    root->particle_count = sorting->states[0].particle_count + sorting->states[1].particle_count;
    root->correlation = contrast.correlation;
    root->chance = FIRN_LEAST_CONTRAST_CORRELATION;
    root->separation = contrast.separation;
    confirm_splits(g);
    return FIRN_OK;
}

firn_status firn_tree_grow(firn_sorting *sorting, firn_tree_limits limits, firn_findings *findings,
                           bool *is_complete, firn_error *err)
{
    bool is_first = findings->node_count == 0;
    growth g = {sorting, findings, limits, .has_changed = is_first};
    if (is_first)
        add_node(&g, FIRN_NO_NODE);
    for (int n = 0; n < findings->node_count; n++)
        if (findings->nodes[n].class_index >= 0)
            sorting->states[findings->nodes[n].class_index].node = n;

    bool has_room_for_junk = sorting->state_count < limits.most_classes;
    FIRN_TRY(has_room_for_junk ? firn_sorting_review(sorting, err)
                               : firn_sorting_settle(sorting, ROUNDS_AFTER_MERGING, err));
    if (is_first)
        FIRN_TRY(try_junk_as_state(&g, err));
    FIRN_TRY(merge_alike(&g, err));
    FIRN_TRY(try_splits(&g, err));
    *is_complete = !g.has_changed;
    for (int s = 0; s < sorting->state_count && has_room(&g, 0); s++)
        *is_complete &= !is_open(&g, s);
    if (*is_complete)
        FIRN_TRY(merge_moved_copies(&g, err));
    *is_complete &= !g.has_changed;
    return FIRN_OK;
}
