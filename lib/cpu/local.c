#include "cpu/local.h"

#include <string.h>

void firn_local_carve(const firn_strips *strips, firn_frame_cache *frames, firn_work *work,
                      firn_carver *carver, firn_local *local)
{
    int shift_count = strips->setup->search->shift_count;
    firn_strip_queue_carve(strips, frames, work, carver, &local->queue);
    FIRN_CARVE(carver, local->all_shifts, shift_count);
    for (int i = 0; i < shift_count && local->all_shifts; i++)
        local->all_shifts[i] = i;
}

static int psi_count_of(const firn_search *search, const firn_group_member *member)
{
    return search->direction_prior ? search->grid.psi_count : member->particle->psi_count;
}

static int64_t candidate_count(const firn_search *search, const firn_group_member *member)
{
    int64_t directions =
        search->direction_prior ? search->direction_count : member->particle->direction_count;
    return directions * psi_count_of(search, member);
}

/* NULL if the member's lanes are orientations. */
static const firn_class_lanes *class_lanes_of(const firn_local *local,
                                              const firn_group_member *member)
{
    const firn_class_lanes *lanes = &local->queue.strips->class_lanes;
    return lanes->block_count > 0 && member->particle->only_class < 0 ? lanes : NULL;
}

firn_local_shape firn_local_shape_of(const firn_local *local, const firn_group_member *member)
{
    const firn_search *search = local->queue.strips->setup->search;
    const firn_class_lanes *lanes = class_lanes_of(local, member);
    int64_t count = candidate_count(search, member);
    return lanes ? (firn_local_shape){lanes->block_count, (int)count}
                 : (firn_local_shape){search->imaging.class_count,
                                      (int)((count + FIRN_OCTET - 1) / FIRN_OCTET)};
}

bool firn_local_searches(const firn_local *local, const firn_group_member *member, int run)
{
    return class_lanes_of(local, member) ||
           firn_setup_searches(local->queue.strips->setup, member, run);
}

firn_coarse_pose firn_local_view(const firn_local *local, const firn_group_member *member,
                                 int octet, int lane)
{
    const firn_search_setup *setup = local->queue.strips->setup;
    const firn_search *search = setup->search;
    const firn_class_lanes *lanes = class_lanes_of(local, member);
    int length = firn_local_shape_of(local, member).run_length, run = octet / length;
    int psi_count = psi_count_of(search, member), place = run * FIRN_OCTET + lane;
    int64_t number = lanes ? octet % length : (int64_t)(octet % length) * FIRN_OCTET + lane;
    firn_coarse_pose view = {lanes ? lanes->classes[place] : run, 0, 0, -INFINITY};
    if (lanes ? place >= lanes->class_count : number >= candidate_count(search, member))
        return view;
    view.direction = (int32_t)(number / psi_count);
    view.psi = (int32_t)(number % psi_count);
    if (search->direction_prior) {
        view.prior = search->direction_prior[(int64_t)view.class_index * search->direction_count +
                                             view.direction];
    } else {
        firn_candidate direction = member->directions[view.direction], psi = member->psis[view.psi];
        float class_prior = search->class_prior ? search->class_prior[view.class_index] : 0;
        view = (firn_coarse_pose){view.class_index, direction.index, psi.index,
                                  direction.prior + psi.prior + class_prior};
    }
    view.prior = firn_setup_prior(setup, view.prior);
    return view;
}

/* Gives the lanes' priors. The lanes after the last one that is searched are not fetched. */
static void queue_octet(firn_local *local, const firn_group_member *member, int octet,
                        float *priors, float *scores)
{
    const firn_search_setup *setup = local->queue.strips->setup;
    int shift_count = setup->search->shift_count, lane_count = 0;
    firn_pose poses[FIRN_OCTET];
    for (int lane = 0; lane < FIRN_OCTET; lane++) {
        firn_coarse_pose view = firn_local_view(local, member, octet, lane);
        poses[lane] = (firn_pose){view.class_index, view.direction, view.psi, FIRN_PARENT};
        priors[lane] = view.prior;
        lane_count = priors[lane] > -INFINITY ? lane + 1 : lane_count;
    }
    if (lane_count == 0) {
        memset(scores, 0, (size_t)shift_count * FIRN_OCTET * sizeof *scores);
        return;
    }
    if (class_lanes_of(local, member))
        firn_strip_queue_classes(&local->queue,
                                 octet / firn_local_shape_of(local, member).run_length, poses,
                                 lane_count);
    else
        firn_strip_queue_octet(&local->queue, poses, lane_count);
    firn_strip_queue_compare(&local->queue, &member->coarse_image, false, local->all_shifts,
                             shift_count, scores);
}

void firn_local_score(firn_local *local, const firn_group_member *member, int first_octet,
                      int octet_count, float *scores, float *highest)
{
    const firn_search_setup *setup = local->queue.strips->setup;
    int shift_count = setup->search->shift_count;
    float priors[FIRN_QUEUED_OCTETS][FIRN_OCTET];
    for (int o = 0; o < octet_count; o++)
        queue_octet(local, member, first_octet + o, priors[o],
                    scores + (int64_t)o * shift_count * FIRN_OCTET);
    firn_strip_queue_run(&local->queue);

    for (int o = 0; o < octet_count; o++) {
        const float *shift_prior = firn_setup_shift_prior(
            setup, member, firn_local_view(local, member, first_octet + o, 0).class_index);
        float lanes[FIRN_OCTET];
        for (int lane = 0; lane < FIRN_OCTET; lane++)
            lanes[lane] = -INFINITY;
        for (int s = 0; s < shift_count; s++, scores += FIRN_OCTET)
            firn_add_priors(priors[o], shift_prior[s], scores, lanes);
        highest[o] = firn_highest_lane(lanes);
    }
}
