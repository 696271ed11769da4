/* Threads that claim balls of a shared volume exclude each other, and only where they must. */
#include <sched.h>

#include "cpu/targets.h"
#include "tests/support/support.h"

enum { THREADS = 4, ROUNDS = 100 };

/* Radii of 10 with centres 23 apart: pixels at their rims share corners. Some are Friedel mates. */
static void touching_claims_take_turns(void **state)
{
    (void)state;
    static const firn_claimed_ball balls[THREADS] = {
        {{40, -7, 3}, 10}, {{63, -7, 3}, 10}, {{-40, 7, -3}, 10}, {{-63, 7, -3}, 10}};
    firn_claim claims[THREADS] = {0};
    firn_insertion_targets targets = {&(firn_search_setup){.thread_count = THREADS},
                                      .claims = claims};
    volatile int count = 0;
#pragma omp parallel for schedule(static, 1) num_threads(THREADS)
    for (int thread = 0; thread < THREADS; thread++) {
        for (int round = 0; round < ROUNDS; round++) {
            firn_targets_claim(&targets, thread, 2, balls[thread]);
            int before = count;
            if (round % 10 == 0)
                sched_yield(); /* invites the others in */
            count = before + 1;
            firn_targets_release(&targets, thread);
        }
    }
    assert_int_equal(THREADS * ROUNDS, count);
}

/* One thread makes all the claims, so a needless wait would never end. */
static void other_places_and_classes_are_held_at_once(void **state)
{
    (void)state;
    firn_claim claims[3] = {0};
    firn_insertion_targets targets = {&(firn_search_setup){.thread_count = 3}, .claims = claims};
    firn_targets_claim(&targets, 1, 0, (firn_claimed_ball){{40, 0, 0}, 10});
    firn_targets_claim(&targets, 0, 0, (firn_claimed_ball){{0, 40, 0}, 10});
    firn_targets_claim(&targets, 2, 1, (firn_claimed_ball){{40, 0, 0}, 10});
    for (int thread = 0; thread < 3; thread++)
        assert_int_not_equal(0, atomic_load(&claims[thread].word));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(touching_claims_take_turns),
        cmocka_unit_test(other_places_and_classes_are_held_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
