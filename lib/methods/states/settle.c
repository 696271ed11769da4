#include "methods/states/settle.h"

#include "methods/states/junk.h"

/* Sorting has settled when no state changes by more than this part. */
#define SETTLED_CHANGE 0.04

enum { MOST_REVIEWS = 2, ROUNDS_AFTER_REVIEW = 3 };

static bool has_settled(const firn_sorting *sorting, const double *moved)
{
    for (int s = 0; s < sorting->state_count; s++)
        if (moved[s] > SETTLED_CHANGE * sorting->states[s].particle_count)
            return false;
    return true;
}

/* The halves take turns. Sorted at once, each would follow the other's last division, and two
 * different divisions could change places for ever. */
firn_status firn_sorting_settle(firn_sorting *sorting, int most_rounds, firn_error *err)
{
    for (int round = 0; round < most_rounds; round++) {
        double moved[FIRN_MOST_STATES] = {0};
        for (int half = 0; half < 2; half++) {
            FIRN_TRY(firn_sorting_assign(sorting, half, false, moved, err));
            FIRN_TRY(firn_sorting_update_maps(sorting, half, err));
        }
        if (has_settled(sorting, moved))
            break;
    }
    return FIRN_OK;
}

static double count_kept(const firn_sorting *sorting)
{
    double count = 0;
    for (int s = 0; s < sorting->state_count; s++)
        count += sorting->states[s].particle_count;
    return count;
}

firn_status firn_sorting_review(firn_sorting *sorting, firn_error *err)
{
    double moved[FIRN_MOST_STATES] = {0};
    for (int review = 0; review < MOST_REVIEWS; review++) {
        double kept = count_kept(sorting);
        for (int half = 0; half < 2; half++)
            FIRN_TRY(firn_sorting_assign(sorting, half, true, moved, err));
        FIRN_TRY(firn_find_junk(sorting, err));
        FIRN_TRY(firn_sorting_update_maps(sorting, FIRN_BOTH_HALVES, err));
        if (fabs(count_kept(sorting) - kept) < SETTLED_CHANGE * kept)
            break;
    }
    return has_settled(sorting, moved) ? FIRN_OK
                                       : firn_sorting_settle(sorting, ROUNDS_AFTER_REVIEW, err);
}
