#include "cpu/fine.h"

#include <assert.h>

#include "cpu/setup/sort.h"

/* A grid of HEALPix order 10 has 2^35 views that are not mates, which leaves 2^7 for the classes.
 */
enum { ROW_BITS = 21 };

void firn_fine_carve(const firn_strips *strips, firn_group_member *members,
                     firn_frame_cache *frames, firn_work *work, firn_carver *carver,
                     firn_fine *fine)
{
    const firn_search_setup *setup = strips->setup;
    int shift_children = firn_setup_shift_children(setup);
    int longest_row = setup->search->shift_count * shift_children;
    firn_rows *rows = &fine->rows;
    fine->setup = setup;
    fine->members = members;
    fine->frames = frames;
    rows->count = rows->shift_count = 0;
    rows->octets = (firn_orientation_children(&setup->search->grid) + FIRN_OCTET - 1) / FIRN_OCTET;
    rows->most_shifts =
        (int)firn_most(setup->limits.fine_scores / (rows->octets * FIRN_OCTET), longest_row);
    int most_rows = rows->most_shifts / shift_children;
    assert(most_rows <= 1 << ROW_BITS);
    firn_strip_queue_carve(strips, frames, work, carver, &fine->queue);
    FIRN_CARVE(carver, fine->terms, longest_row);
    FIRN_CARVE(carver, fine->order, 2 * most_rows);
    FIRN_CARVE(carver, rows->rows, most_rows);
    FIRN_CARVE(carver, rows->shifts, rows->most_shifts);
    FIRN_CARVE(carver, rows->scores, (int64_t)rows->most_shifts * rows->octets * FIRN_OCTET);
}

static void order_rows(firn_fine *fine)
{
    uint64_t psi_count = (uint64_t)firn_setup_distinct_psi(fine->setup);
    for (int i = 0; i < fine->rows.count; i++) {
        firn_coarse_pose view = fine->rows.rows[i].view;
        uint64_t pair =
            (uint64_t)view.class_index * (uint64_t)fine->setup->search->direction_count +
            (uint64_t)view.direction;
        fine->order[i] =
            (pair * psi_count + (uint64_t)view.psi % psi_count) << ROW_BITS | (uint64_t)i;
    }
    firn_sort_keys(fine->order, fine->rows.count, ROW_BITS);
}

static firn_row *row_at(const firn_fine *fine, int position)
{
    return &fine->rows.rows[fine->order[position] & ((1U << ROW_BITS) - 1)];
}

/* The end of the rows that share their slices with the one at this position. */
static int end_of_view(const firn_fine *fine, int position)
{
    uint64_t view = fine->order[position] >> ROW_BITS;
    while (position < fine->rows.count && fine->order[position] >> ROW_BITS == view)
        position++;
    return position;
}

static bool is_mate(const firn_fine *fine, const firn_row *row)
{
    return row->view.psi >= firn_setup_distinct_psi(fine->setup);
}

static firn_pose shared_pose(const firn_fine *fine, const firn_row *row, int child)
{
    int psi = row->view.psi % firn_setup_distinct_psi(fine->setup);
    return (firn_pose){row->view.class_index, row->view.direction, psi, child};
}

static firn_slice_axes shared_axes(const firn_fine *fine, const firn_row *row, int child)
{
    firn_pose pose = shared_pose(fine, row, child);
    return firn_frame_cache_axes(fine->frames, pose.direction, pose.psi, child);
}

/* Only the children of an in-plane angle can be too few for an octet. */
static int lane_count(const firn_fine *fine)
{
    return (int)firn_least(firn_orientation_children(&fine->setup->search->grid), FIRN_OCTET);
}

static void add_priors(const firn_fine *fine, firn_row *row)
{
    const firn_rows *rows = &fine->rows;
    const float *shift_prior =
        firn_setup_shift_prior(fine->setup, &fine->members[row->member], row->view.class_index);
    const int32_t *shifts = rows->shifts + row->first_shift;
    int split_bits = 2 * fine->setup->search->grid.oversampling;
    float *scores = firn_row_scores(rows, row, 0), priors[FIRN_OCTET], lanes[FIRN_OCTET];
    for (int lane = 0; lane < FIRN_OCTET; lane++) {
        priors[lane] = lane < lane_count(fine) ? row->view.prior : -INFINITY;
        lanes[lane] = -INFINITY;
    }
    for (int octet = 0; octet < rows->octets; octet++)
        for (int i = 0; i < row->shift_count; i++, scores += FIRN_OCTET)
            firn_add_priors(priors, shift_prior[shifts[i] >> split_bits], scores, lanes);
    row->highest = firn_highest_lane(lanes);
}

void firn_fine_score(firn_fine *fine)
{
    const firn_rows *rows = &fine->rows;
    order_rows(fine);
    if (fine->setup->search->grid.oversampling == 0)
        return;
    for (int first = 0, end = 0; first < rows->count; first = end) {
        end = end_of_view(fine, first);
        for (int octet = 0; octet < rows->octets; octet++) {
            firn_pose poses[FIRN_OCTET];
            for (int lane = 0; lane < FIRN_OCTET; lane++)
                poses[lane] = shared_pose(fine, row_at(fine, first), octet * FIRN_OCTET + lane);
            firn_strip_queue_octet(&fine->queue, poses, lane_count(fine));
            for (int at = first; at < end; at++) {
                const firn_row *row = row_at(fine, at);
                firn_strip_queue_compare(&fine->queue, &fine->members[row->member].fine_image,
                                         is_mate(fine, row), rows->shifts + row->first_shift,
                                         row->shift_count, firn_row_scores(rows, row, octet));
            }
        }
    }
    firn_strip_queue_run(&fine->queue);
    for (int i = 0; i < rows->count; i++)
        add_priors(fine, &rows->rows[i]);
    fine->queue.work->bytes +=
        (double)rows->shift_count * rows->octets * FIRN_OCTET * sizeof(float);
}

/* Of Gamma, and of Gamma times the whole shift of the image. */
typedef struct {
    double weight, x, y;
} view_sums;

static void count_term(const firn_search_setup *setup, firn_term term, firn_group_member *member,
                       view_sums *sums)
{
    firn_shift t = setup->search->fine_shifts[term.shift];
    member->shift_x += term.weight * t.x;
    member->shift_y += term.weight * t.y;
    member->shift_squared += term.weight * (t.x * t.x + t.y * t.y);
    member->shift_y_squared += term.weight * t.y * t.y;
    if (setup->search->class_shift_sums) {
        t = firn_setup_image_shift(setup, member, t);
        sums->x += term.weight * (t.x + (double)member->particle->shift_x);
        sums->y += term.weight * (t.y + (double)member->particle->shift_y);
    }
}

/* The surviving samples of one child orientation of a row. Its terms last until the next call. */
static firn_contribution weigh_child(firn_fine *fine, const firn_row *row, int child,
                                     view_sums *sums)
{
    firn_group_member *member = &fine->members[row->member];
    const firn_selection selection = member->fine;
    const float *scores =
        firn_row_scores(&fine->rows, row, child / FIRN_OCTET) + child % FIRN_OCTET;
    float normaliser = (float)(1 / selection.total);
    firn_contribution contribution = {fine->terms,       0, row->member, 0, member->particle->scale,
                                      is_mate(fine, row)};
    double sum = 0;
    for (int i = 0; i < row->shift_count; i++) {
        float score = scores[i * FIRN_OCTET];
        if (!firn_selection_keeps(&selection, score))
            continue;
        bool heaviest = score == selection.best && member->posterior.best_weight == 0;
        if (fine->setup->plane->correlation && !heaviest)
            continue;
        firn_term term = {fine->rows.shifts[row->first_shift + i],
                          expf(score - selection.best) * normaliser};
        if (heaviest)
            member->posterior = (firn_posterior){
                row->view.class_index,     row->view.direction, row->view.psi, child, term.shift,
                .best_weight = term.weight};
        count_term(fine->setup, term, member, sums);
        sum += term.weight;
        fine->terms[contribution.term_count++] = term;
    }
    member->weight += sum;
    sums->weight += sum;
    contribution.weight = (float)sum;
    return contribution;
}

/* Weighs the rows from first to end, which share their slices. */
static view_sums weigh_view(firn_fine *fine, int first, int end, firn_inserter *inserter)
{
    view_sums sums = {0};
    for (int child = 0; child < firn_orientation_children(&fine->setup->search->grid); child++) {
        bool open = false;
        for (int at = first; at < end; at++) {
            const firn_row *row = row_at(fine, at);
            if (!firn_selection_keeps(&fine->members[row->member].fine, row->highest))
                continue;
            firn_contribution contribution = weigh_child(fine, row, child, &sums);
            if (contribution.term_count == 0)
                continue;
            if (!open)
                firn_inserter_open(inserter, row->view.class_index, shared_axes(fine, row, child));
            open = true;
            firn_inserter_add(inserter, &contribution);
        }
    }
    return sums;
}

static void add_atomically(double *sum, double term)
{
    if (term == 0)
        return;
#pragma omp atomic
    *sum += term;
}

void firn_fine_weigh(firn_fine *fine, const firn_search_totals *totals, firn_inserter *inserter)
{
    int64_t direction_count = fine->setup->search->direction_count;
    for (int first = 0, end = 0; first < fine->rows.count; first = end) {
        end = end_of_view(fine, first);
        firn_coarse_pose view = row_at(fine, first)->view;
        view_sums sums = weigh_view(fine, first, end, inserter);
        add_atomically(
            &totals->direction_weights[view.class_index * direction_count + view.direction],
            sums.weight);
        add_atomically(&totals->class_shifts[2 * view.class_index], sums.x);
        add_atomically(&totals->class_shifts[2 * view.class_index + 1], sums.y);
    }
}
