#include "base/text.h"
#include "parallel/placement.h"
#include "tests/support/support.h"

enum { MOST_WORKERS = 16 };

/* A layout has a word for each worker: its host's letter, and a digit for each device it sees. */
static int read_layout(const char *layout, firn_visible_gpus *views)
{
    int count = 0;
    for (const char *c = layout; *c; c++) {
        if (*c >= 'a')
            views[count++] = (firn_visible_gpus){.host = *c};
        else if (*c != ' ')
            views[count - 1].identity[views[count - 1].device_count++] = (uint64_t)*c;
    }
    return count;
}

/* The answer has a word for each worker: the devices' own digits, or c for the CPU. */
static void expect_choices(const char *value, const char *layout, int threads, const char *answer)
{
    firn_visible_gpus views[MOST_WORKERS] = {0};
    firn_gpu_choice choices[MOST_WORKERS];
    firn_error err;
    int count = read_layout(layout, views), unseen = 0;
    assert_ok(firn_placement_check(value, &err), &err);
    assert_int_equal(firn_placement_choose(value, views, count, threads, choices, &unseen), -1);
    firn_text text = {0};
    for (int w = 0; w < count; w++) {
        firn_text_printf(&text, "%s%s", w > 0 ? " " : "", choices[w].device_count > 0 ? "" : "c");
        for (int i = 0; i < choices[w].device_count; i++)
            firn_text_printf(&text, "%c", (char)views[w].identity[choices[w].id[i]]);
        assert_int_equal(firn_placement_wants_gpu(value, w), choices[w].device_count > 0);
    }
    assert_string_equal(firn_text_string(&text), answer);
    firn_text_free(&text);
}

static void listed_devices_all_get_work(void **state)
{
    (void)state;
    expect_choices("0", "a01 a01 a01", 4, "0 0 0");
    expect_choices("6:7", "a01234567 a01234567", 4, "6 7");
    expect_choices("0:1", "a01 a01 a01 a01", 4, "0 1 0 1");
    expect_choices("0,1", "a01 a01", 4, "0 1");
    expect_choices("0,1:2,3", "a0123 a0123", 4, "01 23");
    expect_choices("0,1:2,3", "a0123 a0123 a0123 a0123", 4, "0 2 1 3");
    expect_choices("0,1:0", "a01 a01", 4, "1 0");
    expect_choices("0,1,2,3", "a0123", 1, "0123");
    expect_choices("0,1,2,3", "a0123 a0123 a0123", 1, "03 1 2");
    expect_choices("0:1:2:3", "a0123 a0123", 1, "02 13");
    expect_choices("0:1:2", "a012 a012 b012 b012", 1, "0 1 2 0");
    expect_choices("0,1", "a01 b01 a01", 1, "0 01 1");
    expect_choices("0,0", "a0", 1, "00");
    expect_choices("0:0", "a0", 1, "0");
    expect_choices("0:1", "a0", 1, "0");
}

static void automatic_placement_spreads_each_host(void **state)
{
    (void)state;
    expect_choices("", "a0123", 8, "0123");
    expect_choices("", "a0123", 2, "01");
    expect_choices("", "a0123 a0123", 1, "0 2");
    expect_choices("", "a0123 a0123", 2, "01 23");
    expect_choices("1:0:", "a01 a01", 1, "0 1");
    expect_choices("", "a01 a01 a01 a01 b0123", 4, "0 1 1 0 0123");
}

static void devices_are_known_by_identity_and_not_by_number(void **state)
{
    (void)state;
    expect_choices("", "a3 a1 a2 a0", 4, "3 1 2 0");
    expect_choices("0", "a3 a1", 4, "3 1");
    expect_choices("0:1", "a3 a1", 4, "3 1");
    expect_choices("0,1", "a01 a10", 4, "0 1");
    expect_choices("", "a01 a0", 4, "1 0");
}

static void cpu_entries_take_no_device(void **state)
{
    (void)state;
    expect_choices("cpu", "a", 4, "c");
    expect_choices("0:cpu", "a0 a a0 a", 4, "0 c 0 c");
    expect_choices("cpu:0,1", "a a01", 4, "c 01");
    expect_choices("0:cpu", "a01", 4, "0");
}

/* Up to 2 hosts of 8 devices, with the ranks dealt to them in turn. */
static void automatic_placement_is_even_and_counts_sharers(void **state)
{
    (void)state;
    for (int layout = 0; layout < 2 * 8 * MOST_WORKERS; layout++) {
        int hosts = 1 + layout % 2, devices = 1 + layout / 2 % 8, count = 1 + layout / 16;
        int loads[2][8] = {{0}}, unseen = 0;
        firn_visible_gpus views[MOST_WORKERS] = {0};
        firn_gpu_choice choices[MOST_WORKERS];
        for (int w = 0; w < count; w++)
            views[w] = (firn_visible_gpus){w % hosts, devices, {0, 1, 2, 3, 4, 5, 6, 7}};
        assert_int_equal(firn_placement_choose("", views, count, 8, choices, &unseen), -1);
        for (int w = 0; w < count; w++)
            for (int i = 0; i < choices[w].device_count; i++)
                loads[w % hosts][choices[w].id[i]]++;
        for (int w = 0; w < count; w++) {
            const int *load = loads[w % hosts];
            for (int d = 0; d < devices; d++)
                assert_true(load[d] >= 1 && load[d] <= load[choices[w].id[0]] + 1);
            assert_int_equal(choices[w].sharing_count[0], load[choices[w].id[0]]);
            assert_true(choices[w].first_sharer <= w);
            assert_int_equal(choices[choices[w].first_sharer].id[0], choices[w].id[0]);
        }
    }
}

static void a_missing_device_is_named(void **state)
{
    (void)state;
    firn_visible_gpus views[MOST_WORKERS] = {0};
    firn_gpu_choice choices[MOST_WORKERS];
    int unseen = 0;
    assert_int_equal(
        firn_placement_choose("6:7", views, read_layout("a0 a0", views), 1, choices, &unseen), 0);
    assert_int_equal(unseen, 6);
    assert_int_equal(
        firn_placement_choose("0:0,3", views, read_layout("a0123 b01", views), 1, choices, &unseen),
        1);
    assert_int_equal(unseen, 3);
}

static void malformed_values_are_refused(void **state)
{
    (void)state;
    const char *const values[] = {"0,", "0::1",        ":1",    "0 1",  "1.5",  "0:x:1",
                                  "64", "99999999999", "0,cpu", "cpu:", "0:CPU"};
    firn_error err;
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++)
        assert_fails(firn_placement_check(values[i], &err), &err, values[i]);
}

static void schedulers_grants_are_read(void **state)
{
    (void)state;
    assert_int_equal(firn_placement_slurm_grant("0,2-3"), 13);
    assert_int_equal(firn_placement_slurm_grant("5"), 32);
    assert_int_equal(firn_placement_slurm_grant("1,GPU-ab"), 0);
    assert_int_equal(firn_placement_slurm_grant(""), 0);
    const char *file = "n1-gpu0\nn10-gpu1\nn1.site-gpu2\nn2-gpu3\nn1-gpu4";
    assert_int_equal(firn_placement_pbs_grant(file, "n1.site"), 21);
    assert_int_equal(firn_placement_pbs_grant(file, "n3"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(listed_devices_all_get_work),
        cmocka_unit_test(automatic_placement_spreads_each_host),
        cmocka_unit_test(devices_are_known_by_identity_and_not_by_number),
        cmocka_unit_test(cpu_entries_take_no_device),
        cmocka_unit_test(automatic_placement_is_even_and_counts_sharers),
        cmocka_unit_test(a_missing_device_is_named),
        cmocka_unit_test(malformed_values_are_refused),
        cmocka_unit_test(schedulers_grants_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
