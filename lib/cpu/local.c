#include "cpu/local.h"

void firn_local_carve(const firn_strips *strips, firn_compass *compass, firn_work *work,
                      firn_carver *carver, firn_local *local)
{
    int shift_count = strips->scene->search->shift_count;
    local->compass = compass;
    firn_strip_queue_carve(strips, work, carver, &local->queue);
    FIRN_CARVE(carver, local->all_shifts, shift_count);
    for (int i = 0; i < shift_count && local->all_shifts; i++)
        local->all_shifts[i] = i;
}

static int64_t candidate_count(const firn_member *member)
{
    return (int64_t)member->particle->direction_count * member->particle->psi_count;
}

int firn_local_octets_per_class(const firn_member *member)
{
    return (int)((candidate_count(member) + FIRN_OCTET - 1) / FIRN_OCTET);
}

firn_view firn_local_view(const firn_scene *scene, const firn_member *member, int octet, int lane)
{
    int per_class = firn_local_octets_per_class(member), psi_count = member->particle->psi_count;
    int64_t wanted = (int64_t)(octet % per_class) * FIRN_OCTET + lane;
    int64_t number = firn_least(wanted, candidate_count(member) - 1);
    firn_candidate direction = member->directions[number / psi_count];
    firn_candidate psi = member->psis[number % psi_count];
    float prior =
        number == wanted ? firn_scene_prior(scene, direction.prior + psi.prior) : -INFINITY;
    return (firn_view){octet / per_class, direction.index, psi.index, prior};
}

void firn_local_score(firn_local *local, const firn_member *member, int first_octet,
                      int octet_count, float *scores, float *highest)
{
    const firn_scene *scene = local->queue.strips->scene;
    int shift_count = scene->search->shift_count, per_class = firn_local_octets_per_class(member);
    for (int o = 0; o < octet_count; o++) {
        firn_axes *axes = firn_strip_queue_octet(&local->queue, (first_octet + o) / per_class);
        for (int lane = 0; lane < FIRN_OCTET; lane++) {
            firn_view view = firn_local_view(scene, member, first_octet + o, lane);
            axes[lane] = firn_compass_axes(local->compass, view.direction, view.psi, FIRN_PARENT);
        }
        firn_strip_queue_compare(&local->queue, member->coarse_operand, false, local->all_shifts,
                                 shift_count, scores + (int64_t)o * shift_count * FIRN_OCTET);
    }
    firn_strip_queue_run(&local->queue);

    for (int o = 0; o < octet_count; o++) {
        float priors[FIRN_OCTET], lanes[FIRN_OCTET];
        for (int lane = 0; lane < FIRN_OCTET; lane++) {
            priors[lane] = firn_local_view(scene, member, first_octet + o, lane).prior;
            lanes[lane] = -INFINITY;
        }
        for (int s = 0; s < shift_count; s++, scores += FIRN_OCTET)
            firn_add_priors(priors, member->shift_prior[s], scores, lanes);
        highest[o] = firn_highest_lane(lanes);
    }
}
