#include "parallel/load_balance.h"
#include "tests/support/support.h"

enum { THREADS = 8 };

static firn_load_balance form(const firn_worker_placement *placements, int count)
{
    firn_load_balance balance;
    firn_error err;
    assert_ok(firn_load_balance_form(placements, count, THREADS, &balance, &err), &err);
    return balance;
}

static void one_worker_of_each_gpu_reconstructs(void **state)
{
    (void)state;
    const firn_worker_placement placements[] = {
        {0, 0, false}, {1, 1, false}, {1, 1, false}, {1, 3, true}};
    firn_load_balance balance = form(placements, 4);
    assert_int_equal(balance.part_count, 3);
    assert_int_equal(balance.workers[0].part, -1);
    for (int c = 0; c < 4; c++)
        assert_int_equal(firn_load_balance_owner(&balance, c), c % 2 == 0 ? 1 : 3);
    assert_int_equal(firn_load_balance_second_owner(&balance), 3);
    firn_load_balance_release(&balance);
}

static void a_worker_that_proves_slow_loses_its_classes(void **state)
{
    (void)state;
    firn_load_balance balance = form(NULL, 3);
    assert_int_equal(firn_load_balance_owner(&balance, 0), 0);
    firn_load_balance_review(&balance, (firn_worker_report[]){{40, 1, 0}, {100, 1, 0}, {90, 1, 0}},
                             1);
    firn_load_balance_plan(&balance, 1e6);
    assert_int_equal(balance.working_count, 3);
    assert_int_equal(balance.owner_count, 2);
    assert_int_equal(firn_load_balance_owner(&balance, 0), 1);
    assert_close(balance.workers[0].share, 40.0 / 230, 1e-12);
    firn_load_balance_release(&balance);
}

static void a_cpu_beside_a_gpu_works_only_where_it_pays(void **state)
{
    (void)state;
    const firn_worker_placement placements[] = {{1, 0, true}, {0, 1, false}};
    const firn_worker_report alone[] = {{1000, 1, 0.01}, {0, 0, 0}};
    firn_load_balance balance = form(placements, 2);
    firn_load_balance_plan(&balance, 1e8);
    assert_true(balance.workers[1].resting && !balance.workers[0].resting);
    firn_load_balance_review(&balance, alone, 1);
    firn_load_balance_plan(&balance, 1e8);
    assert_true(balance.workers[1].resting);
    firn_load_balance_review(&balance, alone, 100);
    firn_load_balance_plan(&balance, 1e8);
    assert_false(balance.workers[1].resting);

    /* It does 1% of the work, and its references take 2 s. */
    const firn_worker_report both[] = {{9900, 100, 0}, {100, 100, 2}};
    firn_load_balance_review(&balance, both, 1000);
    firn_load_balance_plan(&balance, 1e8);
    assert_false(balance.workers[1].resting);
    firn_load_balance_review(&balance, both, 100);
    firn_load_balance_plan(&balance, 1e8);
    assert_true(balance.workers[1].resting);
    assert_int_equal(balance.owner_count, 1);
    firn_load_balance_release(&balance);
}

/* The seconds until a fast and a slow worker have done all particles, on a model's clock. */
static double finishing_time(double count, double fast_rate, double slow_rate)
{
    const double rates[2] = {fast_rate, slow_rate};
    double free_s[2] = {0, 0}, in_hand[2] = {0, 0};
    bool gone[2] = {false, false};
    while (count > 0) {
        int w = gone[1] || free_s[0] < free_s[1] ? 0 : 1;
        double share = gone[1] ? 1 : rates[w] / (fast_rate + slow_rate);
        firn_batch_request request = {.wanted = w == 0 ? 2560 : 512,
                                      .fair = share * (count + in_hand[1 - w] / 2),
                                      .particles_per_s = rates[w],
                                      .dispensable = rates[1 - w] > 2 * rates[w]};
        in_hand[w] = fmin(firn_load_balance_batch(request), count);
        gone[w] = in_hand[w] == 0;
        assert_false(gone[0]);
        count -= in_hand[w];
        free_s[w] += in_hand[w] / rates[w];
    }
    return fmax(free_s[0], free_s[1]);
}

static void a_slow_worker_never_delays_the_end(void **state)
{
    (void)state;
    for (int count = 100; count <= 1000000; count *= 10) {
        for (int ratio = 1; ratio <= 3000; ratio *= 3) {
            double rate = 1e4, seconds = finishing_time(count, rate, rate / ratio);
            assert_true(seconds <= 1.05 * count / rate);
            if (count >= 10000)
                assert_true(seconds <= 1.05 * count / (rate + rate / ratio));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_worker_of_each_gpu_reconstructs),
        cmocka_unit_test(a_worker_that_proves_slow_loses_its_classes),
        cmocka_unit_test(a_cpu_beside_a_gpu_works_only_where_it_pays),
        cmocka_unit_test(a_slow_worker_never_delays_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
