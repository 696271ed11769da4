#include "parallel/sparse_map.h"
#include "tests/support/draws.h"
#include "tests/support/support.h"

enum { MOST = 5000 };

static float map[MOST], found[MOST + 1];
static double packed[MOST];

/* Gives the bytes that travel. */
static size_t check_round_trip(size_t count, int share_count)
{
    size_t bytes = firn_sparse_map_pack(map, count, packed);
    assert_true(bytes <= firn_sparse_map_room(count));
    memset((char *)packed + bytes, 0xff, sizeof packed - bytes);
    for (size_t i = 0; i <= count; i++)
        found[i] = -7;
    for (int share = 0; share < share_count; share++)
        firn_sparse_map_unpack(packed, count, share, share_count, found);
    assert_memory_equal(map, found, count * sizeof *map);
    assert_true(found[count] == -7);
    return bytes;
}

static void any_map_arrives_as_it_was(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 1};
    const size_t counts[] = {1, 1023, 1024, 1025, MOST};
    for (int trial = 0; trial < 20; trial++) {
        for (int i = 0; i < MOST; i++)
            map[i] = firn_test_below(&draws, 1 + 3 * trial) ? 0 : (float)firn_test_fraction(&draws);
        map[100] = NAN;
        check_round_trip(counts[trial % 5], 1 + trial % 7);
    }
}

static void zeros_hardly_travel(void **state)
{
    (void)state;
    memset(map, 0, sizeof map);
    for (int i = 1024; i < 2048; i++)
        map[i] = 1;
    assert_true(check_round_trip(4096, 2) < 1.1 * 1024 * sizeof(float));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_map_arrives_as_it_was),
                                       cmocka_unit_test(zeros_hardly_travel)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
