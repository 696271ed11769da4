#include "methods/regularisers/quarters.h"
#include "tests/support/support.h"

static firn_error err;

static void filaments_and_copies_stay_in_one_quarter(void **state)
{
    (void)state;
    int32_t half[] = {1, 1, 1, 1, 2, 2, 2, 1};
    int64_t first_copy[] = {0, 1, 2, 3, 4, 5, 6, 1}, count = 0;
    firn_particles particles = {
        .path = "a.star", .count = 8, .half = half, .first_fixed_copy = first_copy};
    bool chosen[8];
    assert_ok(firn_quarters_choose(&particles, NULL, 1, chosen, &count, &err), &err);
    assert_memory_equal(chosen, ((bool[]){0, 1, 0, 1, 0, 1, 0, 1}), sizeof chosen);
    assert_int_equal(4, count);

    int64_t starts[] = {0, 3, 5, 7, 8}, members[] = {0, 1, 7, 2, 3, 4, 5, 6};
    const firn_filaments *filaments = &(firn_filaments){4, starts, members};
    assert_ok(firn_quarters_choose(&particles, filaments, 0, chosen, &count, &err), &err);
    assert_memory_equal(chosen, ((bool[]){1, 1, 0, 0, 1, 1, 0, 1}), sizeof chosen);
    filaments = &(firn_filaments){3, (int64_t[]){0, 3, 5, 8}, members};
    assert_fails(firn_quarters_choose(&particles, filaments, 0, chosen, &count, &err), &err,
                 "only one filament");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filaments_and_copies_stay_in_one_quarter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
