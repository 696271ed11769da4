#include "cpu/insert.h"

#include <assert.h>
#include <string.h>

enum { TERMS_PER_CONTRIBUTION = 16, SLICES_PER_CLAIM = 8 };

/* Slices share a claim while their tiles lie within this many voxels of the first. */
#define CLAIM_SPREAD 12.0f

static firn_tile_bounds bound_tile(const float *qx, const float *qy, int length)
{
    float left = INFINITY, right = -INFINITY, bottom = INFINITY, top = -INFINITY;
    for (int i = 0; i < length; i++) {
        left = fminf(left, qx[i]);
        right = fmaxf(right, qx[i]);
        bottom = fminf(bottom, qy[i]);
        top = fmaxf(top, qy[i]);
    }
    firn_tile_bounds bounds = {(left + right) / 2, (bottom + top) / 2, 0, 0};
    for (int i = 0; i < length; i++) {
        bounds.radius = fmaxf(bounds.radius, hypotf(qx[i] - bounds.x, qy[i] - bounds.y));
        bounds.reach = fmaxf(bounds.reach, hypotf(qx[i], qy[i]));
    }
    return bounds;
}

firn_status firn_insertion_plan(const firn_search_setup *setup, firn_buffer *copies,
                                firn_insertion *insertion, firn_error *err)
{
    const firn_plane *plane = setup->plane;
    int count = plane->count, class_count = setup->search->imaging.class_count;
    while (count > plane->predicted_count && plane->insert[count - 1] == 0)
        count--;
    *insertion =
        (firn_insertion){setup, .pixel_count = count, .tile_count = firn_tile_count(count)};
    int64_t padded = (int64_t)insertion->tile_count * FIRN_TILE;
    FIRN_TRY(FIRN_TAKE(setup->pool, insertion->qx, padded, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, insertion->qy, padded, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, insertion->bounds, insertion->tile_count, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, insertion->scale_mask, padded * class_count, err));
    for (int i = 0, last = 0; i < padded; i++) {
        last = i < count && plane->insert[i] > 0 ? i : last;
        insertion->qx[i] = plane->qx[last];
        insertion->qy[i] = plane->qy[last];
    }
    for (int t = 0; t < insertion->tile_count; t++)
        insertion->bounds[t] =
            bound_tile(insertion->qx + t * FIRN_TILE, insertion->qy + t * FIRN_TILE, FIRN_TILE);
    for (int c = 0; c < class_count; c++) {
        const bool *shells = setup->search->scale_shells + c * (plane->box_px / 2 + 1);
        for (int i = 0; i < count; i++)
            insertion->scale_mask[c * padded + i] = shells[plane->shell[i]] ? 1 : 0;
    }
    return firn_targets_plan(setup, copies, &insertion->targets, err);
}

void firn_inserter_carve(const firn_insertion *insertion, int thread, firn_group_member *members,
                         firn_work *work, firn_carver *carver, firn_inserter *inserter)
{
    const firn_search_setup *setup = insertion->setup;
    int shift_count = setup->search->shift_count * firn_setup_shift_children(setup);
    shift_count = (int)firn_most(shift_count, FIRN_SIGMA_POINT_COUNT);
    *inserter = (firn_inserter){insertion,
                                thread,
                                members,
                                work,
                                .most_contributions = setup->limits.contributions,
                                .most_terms = setup->limits.contributions * TERMS_PER_CONTRIBUTION +
                                              shift_count};
    FIRN_CARVE(carver, inserter->slices, inserter->most_contributions + 1);
    FIRN_CARVE(carver, inserter->contributions, inserter->most_contributions);
    FIRN_CARVE(carver, inserter->terms, inserter->most_terms);
    FIRN_CARVE(carver, inserter->shift_of_slot, shift_count);
    FIRN_CARVE(carver, inserter->slot_of_shift, shift_count);
    FIRN_CARVE(carver, inserter->phases, shift_count);
    for (int i = 0; i < shift_count && inserter->slot_of_shift; i++)
        inserter->slot_of_shift[i] = -1;
}

void firn_inserter_open(firn_inserter *inserter, int class_index, firn_slice_axes axes)
{
    inserter->slices[inserter->slice_count++] = (firn_slice_contributions){axes, class_index, 0};
}

void firn_inserter_add(firn_inserter *inserter, const firn_contribution *contribution)
{
    if (inserter->contribution_count == inserter->most_contributions ||
        inserter->term_count + contribution->term_count > inserter->most_terms) {
        firn_slice_contributions open = inserter->slices[inserter->slice_count - 1];
        firn_inserter_run(inserter);
        firn_inserter_open(inserter, open.class_index, open.axes);
    }
    firn_term *terms = inserter->terms + inserter->term_count;
    for (int i = 0; i < contribution->term_count; i++) {
        int32_t *slot = &inserter->slot_of_shift[contribution->terms[i].shift];
        if (*slot < 0) {
            *slot = inserter->slot_count++;
            inserter->shift_of_slot[*slot] = contribution->terms[i].shift;
        }
        terms[i] = (firn_term){*slot, contribution->terms[i].weight};
    }
    inserter->term_count += contribution->term_count;
    inserter->contributions[inserter->contribution_count] = *contribution;
    inserter->contributions[inserter->contribution_count++].terms = terms;
    inserter->slices[inserter->slice_count - 1].contribution_count++;
}

static firn_tile_place place_of(const firn_insertion *insertion, int tile, firn_volume_grid grid)
{
    return (firn_tile_place){grid, insertion->qx + tile * FIRN_TILE,
                             insertion->qy + tile * FIRN_TILE,
                             firn_tile_length(insertion->pixel_count, tile)};
}

/* Adds a slice's contributions in its plane, and returns the contribution after them. */
static const firn_contribution *paint_slice(const firn_inserter *inserter, int tile,
                                            const firn_slice_contributions *slice,
                                            const firn_contribution *contribution,
                                            firn_sum_tile *sums)
{
    const firn_insertion *insertion = inserter->insertion;
    const firn_search_setup *setup = insertion->setup;
    const float *scale_mask =
        insertion->scale_mask +
        ((int64_t)slice->class_index * insertion->tile_count + tile) * FIRN_TILE;
    firn_tile_place place = place_of(insertion, tile, setup->grid);
    firn_complex_tile values;
    setup->kernels->fetch(firn_setup_reference(setup, slice->class_index), &place, &slice->axes,
                          &values);
    for (int i = 0; i < slice->contribution_count; i++, contribution++) {
        firn_group_member *member = &inserter->members[contribution->particle];
        setup->kernels->add_contribution(contribution, inserter->phases, &values, scale_mask,
                                         place.length, &member->tiles[tile], sums,
                                         member->scale_sums);
    }
    if (setup->search->insert_residual) {
        int predicted =
            (int)firn_least(place.length, setup->plane->predicted_count - tile * FIRN_TILE);
        for (int i = 0; i < predicted; i++) {
            sums->data.re[i] -= sums->weight[i] * values.re[i];
            sums->data.im[i] -= sums->weight[i] * values.im[i];
        }
    }
    return contribution;
}

static firn_claimed_ball ball_of(const firn_tile_bounds *bounds, const firn_slice_axes *axes)
{
    firn_claimed_ball ball = {.radius = bounds->radius};
    for (int i = 0; i < 3; i++)
        ball.centre[i] = bounds->x * axes->x[i] + bounds->y * axes->y[i];
    return ball;
}

/* How many slices from the first on share one claim, and the ball that holds their tiles. */
static int gather_claim(const firn_slice_contributions *slices, int most,
                        const firn_tile_bounds *bounds, firn_claimed_ball *ball)
{
    *ball = ball_of(bounds, &slices->axes);
    int count = 1;
    for (; count < most && slices[count].class_index == slices->class_index; count++) {
        firn_claimed_ball next = ball_of(bounds, &slices[count].axes);
        float squared = 0;
        for (int i = 0; i < 3; i++)
            squared += (next.centre[i] - ball->centre[i]) * (next.centre[i] - ball->centre[i]);
        if (squared > CLAIM_SPREAD * CLAIM_SPREAD)
            break;
        ball->radius = fmaxf(ball->radius, bounds->radius + sqrtf(squared));
    }
    return count;
}

/* sums are zero before and after. */
static void insert_tile(const firn_inserter *inserter, int tile, firn_sum_tile *sums)
{
    const firn_insertion *insertion = inserter->insertion;
    const firn_tile_bounds *bounds = &insertion->bounds[tile];
    const firn_contribution *contribution = inserter->contributions;
    for (int first = 0, count = 0; first < inserter->slice_count; first += count) {
        const firn_slice_contributions *slices = inserter->slices + first;
        firn_target target = firn_targets_find(&insertion->targets, inserter->thread,
                                               slices->class_index, bounds->reach);
        firn_tile_place place = place_of(insertion, tile, target.grid);
        int most =
            target.shared ? (int)firn_least(SLICES_PER_CLAIM, inserter->slice_count - first) : 1;
        firn_claimed_ball ball;
        count = gather_claim(slices, most, bounds, &ball);
        for (int i = 0; i < count; i++)
            contribution = paint_slice(inserter, tile, &slices[i], contribution, &sums[i]);
        if (target.shared)
            firn_targets_claim(&insertion->targets, inserter->thread, slices->class_index, ball);
        for (int i = 0; i < count; i++)
            insertion->setup->kernels->scatter(&place, &slices[i].axes, &sums[i], target.sums);
        if (target.shared)
            firn_targets_release(&insertion->targets, inserter->thread);
    }
}

static void make_phases(firn_inserter *inserter, const firn_sigma_point *points, int tile)
{
    const firn_search_setup *setup = inserter->insertion->setup;
    const firn_plane *plane = setup->plane;
    const float *kx = plane->kx + tile * FIRN_TILE, *ky = plane->ky + tile * FIRN_TILE;
    int length = firn_tile_length(inserter->insertion->pixel_count, tile);
    for (int slot = 0; slot < inserter->slot_count; slot++) {
        int index = inserter->shift_of_slot[slot];
        firn_shift shift = points ? points[index].frame.shift : setup->search->fine_shifts[index];
        /* A particle whose shifts have their own frame is the only member of its group. */
        setup->kernels->phases(kx, ky, firn_setup_image_shift(setup, inserter->members, shift),
                               plane->box_px, length, &inserter->phases[slot]);
        if (points)
            setup->kernels->damp(kx, ky, points[index].damping, length, &inserter->phases[slot]);
    }
}

/* Points, if there are any, stand in for the shifts. */
static void run(firn_inserter *inserter, const firn_sigma_point *points)
{
    const firn_insertion *insertion = inserter->insertion;
    firn_sum_tile sums[SLICES_PER_CLAIM];
    memset(sums, 0, sizeof sums);
    for (int tile = 0; tile < insertion->tile_count; tile++) {
        make_phases(inserter, points, tile);
        insert_tile(inserter, tile, sums);
    }

    double pixels = insertion->pixel_count;
    inserter->work->pixels_fetched += pixels * inserter->slice_count;
    inserter->work->pixels_scattered += pixels * inserter->slice_count;
    inserter->work->products += 2 * pixels * inserter->term_count;
    inserter->work->bytes += pixels * inserter->contribution_count * 3 * sizeof(float);
    for (int slot = 0; slot < inserter->slot_count; slot++)
        inserter->slot_of_shift[inserter->shift_of_slot[slot]] = -1;
    inserter->slice_count = inserter->contribution_count = inserter->term_count =
        inserter->slot_count = 0;
}

void firn_inserter_run(firn_inserter *inserter)
{
    run(inserter, inserter->points);
}

void firn_inserter_run_points(firn_inserter *inserter, int member, const firn_sigma_point *points,
                              int count)
{
    assert(count <= FIRN_SIGMA_POINT_COUNT && count <= inserter->most_contributions);
    float scale = inserter->members[member].particle->scale;
    for (int i = 0; i < count; i++) {
        firn_term term = {i, points[i].weight};
        firn_inserter_open(inserter, 0, firn_frame_axes(&points[i].frame));
        firn_inserter_add(inserter,
                          &(firn_contribution){&term, 1, member, term.weight, scale, false});
    }
    run(inserter, points);
}
