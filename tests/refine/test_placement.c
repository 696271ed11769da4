#include "refine/placement.h"
#include "tests/support/support.h"

enum { MOST_WORKERS = 16 };

/* hosts has a letter for each worker. */
static firn_workers workers_on(const char *hosts, int *numbers)
{
    int count = (int)strlen(hosts);
    for (int i = 0; i < count; i++)
        numbers[i] = (unsigned char)hosts[i];
    return (firn_workers){count, numbers};
}

static void workers_get_the_devices_of_the_value(void **state)
{
    (void)state;
    const struct {
        const char *value, *hosts;
        int device_count;
        const char *devices, *sharing; /* a digit for each worker */
    } cases[] = {
        {"0", "aaa", 2, "000", "333"},
        {"0:1", "aa", 2, "01", "11"},
        {"6:7", "aa", 2, "67", "11"},
        {"0:0", "aa", 1, "00", "22"},
        {"0:1", "aaaa", 2, "0101", "2222"},
        {"2:1:0", "a", 4, "2", "1"},
        {"0,1", "aa", 2, "01", "11"},
        {"0,1,2,3", "aaaa", 4, "0123", "1111"},
        {"0,1:2,3", "aaaa", 4, "0213", "1111"},
        {"0,1:0", "aa", 2, "10", "11"},
        {"0:1:2", "aabb", 4, "0120", "1111"},
        {"0,1", "abab", 2, "0011", "1111"},
        {"", "a", 4, "0", "1"},
        {"", "aaaa", 2, "0011", "2222"},
        {"", "aa", 4, "02", "11"},
        {"", "aaa", 2, "001", "221"},
        {"", "aaab", 2, "0010", "2211"},
        {"1:0:", "aa", 2, "01", "11"},
        {"", "abababababababab", 8, "0011223344556677", "1111111111111111"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        int numbers[MOST_WORKERS];
        firn_workers workers = workers_on(cases[i].hosts, numbers);
        char devices[MOST_WORKERS + 1] = "", sharing[MOST_WORKERS + 1] = "";
        firn_error err;
        assert_ok(firn_placement_check(cases[i].value, &err), &err);
        for (int w = 0; w < workers.count; w++) {
            firn_seat seat = firn_placement_seat(cases[i].value, workers, w, cases[i].device_count);
            devices[w] = (char)('0' + seat.device);
            sharing[w] = (char)('0' + seat.sharing_count);
        }
        assert_string_equal(cases[i].devices, devices);
        assert_string_equal(cases[i].sharing, sharing);
    }
}

static void automatic_placement_is_even(void **state)
{
    (void)state;
    const int hosts[MOST_WORKERS] = {0};
    for (int count = 1; count <= MOST_WORKERS; count++) {
        for (int device_count = 1; device_count <= 8; device_count++) {
            int loads[8] = {0};
            for (int w = 0; w < count; w++) {
                int device =
                    firn_placement_seat("", (firn_workers){count, hosts}, w, device_count).device;
                assert_that(device >= 0 && device < device_count);
                loads[device]++;
            }
            for (int d = 0; d < device_count; d++)
                assert_in_range(loads[d], count / device_count, (count - 1) / device_count + 1);
        }
    }
}

static void devices_without_a_worker_are_listed(void **state)
{
    (void)state;
    int numbers[MOST_WORKERS];
    firn_text ids = {0};
    assert_int_equal(0, firn_placement_list_idle("0:1", workers_on("aa", numbers), &ids));
    assert_int_equal(0, firn_placement_list_idle("", workers_on("a", numbers), &ids));
    assert_int_equal(2, firn_placement_list_idle("0,1:2,3", workers_on("aa", numbers), &ids));
    assert_string_equal("1, 3", firn_text_string(&ids));
    firn_text_free(&ids);
}

static void malformed_values_are_refused(void **state)
{
    (void)state;
    const char *const values[] = {"0,", "0::1", ":1", "0 1", "1.5", "0:x:1", "256", "99999999999"};
    firn_error err;
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++)
        assert_fails(firn_placement_check(values[i], &err), &err, values[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_get_the_devices_of_the_value),
        cmocka_unit_test(automatic_placement_is_even),
        cmocka_unit_test(devices_without_a_worker_are_listed),
        cmocka_unit_test(malformed_values_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
