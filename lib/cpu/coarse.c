#include "cpu/coarse.h"

#include <string.h>

#include "volume/image_math.h"

static int64_t block_floats(const firn_coarse *coarse)
{
    return (int64_t)coarse->width * coarse->setup->search->shift_count;
}

static firn_block_note *notes_of(const firn_coarse *coarse, int member)
{
    return (firn_block_note *)coarse->notes.memory + (int64_t)member * coarse->block_count;
}

void firn_coarse_carve(const firn_search_setup *setup, const firn_coarse_parts *parts,
                       firn_carver *carver, firn_coarse *coarse)
{
    coarse->setup = setup;
    coarse->members = parts->members;
    coarse->panels = parts->panels;
    coarse->work = parts->work;
    coarse->width = parts->panels ? 2 * parts->panels->lanes : FIRN_OCTET;
    if (parts->panels) {
        firn_screener_carve(parts->screening, parts->group_size, carver, &coarse->screener);
        firn_global_carve(parts->panels, parts->group_size, parts->frames, parts->work, carver,
                          &coarse->global);
        coarse->global.sparse = parts->screening->block_count > 0;
    } else {
        firn_local_carve(parts->strips, parts->frames, parts->work, carver, &coarse->local);
    }
    coarse->most_stored = (int)(setup->limits.coarse_scores / block_floats(coarse));
    FIRN_CARVE(carver, coarse->fresh, FIRN_QUEUED_OCTETS * block_floats(coarse));
    FIRN_CARVE(carver, coarse->stored, coarse->most_stored * block_floats(coarse));
}

void firn_coarse_pack(firn_coarse *coarse, int member, const firn_pixel_operand *by_pixel)
{
    if (coarse->panels)
        firn_global_pack(&coarse->global, member, by_pixel);
    else
        firn_strips_pack(coarse->local.queue.strips, coarse->members[member].particle, by_pixel,
                         &coarse->members[member].coarse_image);
}

static void note_block(firn_coarse *coarse, int member, int block, const float *scores,
                       float highest)
{
    float *best = &coarse->members[member].coarse.best;
    float margin = coarse->setup->plane->correlation ? 0 : FIRN_NEGLIGIBLE_LOG_WEIGHT;
    firn_block_note note = {highest, -1};
    if (highest >= *best - margin && coarse->stored_count < coarse->most_stored) {
        size_t bytes = (size_t)block_floats(coarse) * sizeof *scores;
        note.stored_at = coarse->stored_count++;
        memcpy(coarse->stored + note.stored_at * block_floats(coarse), scores, bytes);
        coarse->work->bytes += (double)bytes;
    }
    *best = highest > *best ? highest : *best;
    notes_of(coarse, member)[block] = note;
}

static void score_globally(firn_coarse *coarse, int member_count)
{
    firn_screener_run(&coarse->screener, &coarse->global, coarse->members, member_count);
    for (int panel = 0; panel < coarse->block_count; panel++) {
        int class_index = firn_panels_view(coarse->panels, panel, 0).class_index;
        bool open = false;
        for (int m = 0; m < member_count; m++) {
            const firn_group_member *member = &coarse->members[m];
            if (!firn_screener_wants(&coarse->screener, m, panel) ||
                !firn_setup_searches(coarse->setup, member, class_index)) {
                notes_of(coarse, m)[panel] = (firn_block_note){-INFINITY, -1};
                continue;
            }
            if (!open)
                firn_global_open(&coarse->global, panel);
            open = true;
            float highest = firn_global_score(
                &coarse->global, m, firn_setup_shift_prior(coarse->setup, member, class_index),
                coarse->fresh);
            note_block(coarse, m, panel, coarse->fresh, highest);
        }
    }
}

static void score_locally(firn_coarse *coarse)
{
    const firn_group_member *member = coarse->members;
    firn_local_shape shape = firn_local_shape_of(&coarse->local, member);
    for (int first = 0, count = 0; first < coarse->block_count; first += count) {
        count = (int)firn_least(FIRN_QUEUED_OCTETS, shape.run_length - first % shape.run_length);
        if (!firn_local_searches(&coarse->local, member, first / shape.run_length)) {
            for (int i = 0; i < count; i++)
                notes_of(coarse, 0)[first + i] = (firn_block_note){-INFINITY, -1};
            continue;
        }
        float highest[FIRN_QUEUED_OCTETS];
        firn_local_score(&coarse->local, member, first, count, coarse->fresh, highest);
        for (int i = 0; i < count; i++)
            note_block(coarse, 0, first + i, coarse->fresh + i * block_floats(coarse), highest[i]);
    }
}

/* Valid until the next call. */
static const float *block_scores(firn_coarse *coarse, int member, int block)
{
    int stored_at = notes_of(coarse, member)[block].stored_at;
    if (stored_at >= 0)
        return coarse->stored + stored_at * block_floats(coarse);
    if (coarse->panels) {
        firn_global_open(&coarse->global, block);
        int class_index = firn_panels_view(coarse->panels, block, 0).class_index;
        firn_global_score(
            &coarse->global, member,
            firn_setup_shift_prior(coarse->setup, &coarse->members[member], class_index),
            coarse->fresh);
    } else {
        float highest;
        firn_local_score(&coarse->local, &coarse->members[member], block, 1, coarse->fresh,
                         &highest);
    }
    return coarse->fresh;
}

/* Of a block, over its shifts. */
static void find_lane_maxima(const firn_coarse *coarse, const float *scores, float *highest)
{
    for (int lane = 0; lane < coarse->width; lane++)
        highest[lane] = -INFINITY;
    for (int s = 0; s < coarse->setup->search->shift_count; s++, scores += coarse->width)
#pragma omp simd
        for (int lane = 0; lane < coarse->width; lane++)
            highest[lane] = scores[lane] > highest[lane] ? scores[lane] : highest[lane];
}

typedef struct {
    firn_coarse *coarse;
    int member;
} member_scores;

static void sweep_member(void *context, firn_selector *selector)
{
    const member_scores *of = context;
    const firn_block_note *notes = notes_of(of->coarse, of->member);
    for (int block = 0; block < of->coarse->block_count; block++)
        if (firn_selector_wants(selector, notes[block].highest))
            firn_selector_add(selector, block_scores(of->coarse, of->member, block),
                              block_floats(of->coarse));
}

firn_status firn_coarse_select(firn_coarse *coarse, int member_count, firn_selector *selector,
                               firn_error *err)
{
    const firn_search *search = coarse->setup->search;
    if (coarse->panels) {
        coarse->block_count = coarse->panels->panel_count;
    } else {
        firn_local_shape shape = firn_local_shape_of(&coarse->local, coarse->members);
        coarse->block_count = shape.run_count * shape.run_length;
    }
    FIRN_TRY(firn_buffer_reserve(&coarse->notes, (int64_t)member_count * coarse->block_count,
                                 sizeof(firn_block_note), err));
    coarse->stored_count = 0;
    for (int m = 0; m < member_count; m++)
        coarse->members[m].coarse.best = -INFINITY;
    if (coarse->panels)
        score_globally(coarse, member_count);
    else
        score_locally(coarse);

    firn_significance rule = {search->adaptive_fraction, search->max_significant};
    for (int m = 0; m < member_count; m++) {
        firn_selection *selection = &coarse->members[m].coarse;
        member_scores context = {coarse, m};
        *selection =
            coarse->setup->plane->correlation
                ? firn_select_best(selection->best)
                : firn_selector_select(selector, rule, selection->best, sweep_member, &context);
    }
    return FIRN_OK;
}

static firn_coarse_pose view_at(const firn_coarse *coarse, int member, int block, int lane)
{
    return coarse->panels ? firn_panels_view(coarse->panels, block, lane)
                          : firn_local_view(&coarse->local, &coarse->members[member], block, lane);
}

/* The block that comes after `last` when all are in falling order; -1 at the start and the end. */
static int next_best_block(const firn_block_note *notes, int count, int last)
{
    float bound = last < 0 ? INFINITY : notes[last].highest, highest = -INFINITY;
    int next = -1;
    for (int block = 0; block < count; block++) {
        float score = notes[block].highest;
        if (score > highest && (score < bound || (score == bound && block > last))) {
            highest = score;
            next = block;
        }
    }
    return next;
}

int firn_coarse_best(firn_coarse *coarse, int member, int most, firn_sample *best)
{
    const firn_block_note *notes = notes_of(coarse, member);
    float floor = -INFINITY;
    int count = 0, block = -1;
    while ((block = next_best_block(notes, coarse->block_count, block)) >= 0 &&
           notes[block].highest > floor) {
        const float *scores = block_scores(coarse, member, block);
        float highest[2 * FIRN_MOST_LANES];
        find_lane_maxima(coarse, scores, highest);
        for (int lane = 0; lane < coarse->width; lane++) {
            if (!(highest[lane] > floor))
                continue;
            firn_sample sample = {.score = highest[lane]};
            while (scores[sample.shift * coarse->width + lane] != sample.score)
                sample.shift++;
            sample.view = view_at(coarse, member, block, lane);
            count += count < most;
            int place = count - 1;
            for (; place > 0 && best[place - 1].score < sample.score; place--)
                best[place] = best[place - 1];
            best[place] = sample;
            floor = count == most ? best[count - 1].score : floor;
        }
    }
    return count;
}

/* Appends the row of one lane, if it has one. The rows have room for it. */
static void list_view(const firn_coarse *coarse, int member, int block, int lane,
                      const float *scores, firn_rows *rows)
{
    const firn_search_setup *setup = coarse->setup;
    const firn_selection selection = coarse->members[member].coarse;
    int children = firn_setup_shift_children(setup), first = rows->shift_count;
    float highest = -INFINITY;
    for (int s = 0; s < setup->search->shift_count; s++) {
        float score = scores[s * coarse->width + lane];
        if (setup->plane->correlation ? score != selection.best
                                      : !firn_selection_keeps(&selection, score))
            continue;
        highest = fmaxf(highest, score);
        for (int i = 0; i < FIRN_OCTET && children == 1; i++)
            rows->scores[(int64_t)rows->shift_count * FIRN_OCTET + i] = i == 0 ? score : -INFINITY;
        for (int child = 0; child < children; child++)
            rows->shifts[rows->shift_count++] = s * children + child;
        if (setup->plane->correlation)
            break;
    }
    if (rows->shift_count == first)
        return;
    firn_coarse_pose view = view_at(coarse, member, block, lane);
    rows->rows[rows->count++] = (firn_row){view, member, first, rows->shift_count - first, highest};
}

bool firn_coarse_list(firn_coarse *coarse, int member, int64_t *cursor, firn_rows *rows)
{
    const firn_search_setup *setup = coarse->setup;
    const firn_block_note *notes = notes_of(coarse, member);
    int longest_row = setup->search->shift_count * firn_setup_shift_children(setup);
    int first_row = rows->count, lane = (int)(*cursor % coarse->width);
    for (int block = (int)(*cursor / coarse->width); block < coarse->block_count;
         block++, lane = 0) {
        if (!firn_selection_keeps(&coarse->members[member].coarse, notes[block].highest))
            continue;
        const float *scores = block_scores(coarse, member, block);
        float highest[2 * FIRN_MOST_LANES];
        find_lane_maxima(coarse, scores, highest);
        for (; lane < coarse->width; lane++) {
            if (!firn_selection_keeps(&coarse->members[member].coarse, highest[lane]))
                continue;
            if (rows->shift_count + longest_row > rows->most_shifts) {
                *cursor = (int64_t)block * coarse->width + lane;
                return false;
            }
            list_view(coarse, member, block, lane, scores, rows);
            if (setup->plane->correlation && rows->count > first_row)
                return true;
        }
    }
    return true;
}
