/* The second level of the CPU's sums, which only very many particles reach through the backend. */
#include "tests/support/support.h"
#include "volume/reconstruction/storage.h"

/* Each term alone would be rounded away against the first. */
static void small_terms_survive_a_large_total(void **state)
{
    (void)state;
    firn_host_sums sums = {0};
    firn_error err;
    for (int size = 8; size >= 6; size -= 2) {
        assert_ok(firn_host_sums_reset(&sums, firn_volume_grid_for(8, 2, size), 8, &err), &err);
        size_t last = firn_volume_voxels(sums.grid) - 1;
        sums.voxels[last].weight += 1 << 25;
        for (int round = 0; round < 3; round++) {
            assert_ok(firn_host_sums_flush(&sums, &err), &err);
            for (int i = 0; i < 100; i++)
                sums.voxels[last].weight += 1;
        }
        for (int reading = 0; reading < 2; reading++)
            assert_close(firn_host_sums_gather(&sums)[last].weight, (1 << 25) + 300, 0);
        assert_ok(firn_host_sums_flush(&sums, &err), &err); /* for the next to forget */
    }
    firn_host_sums_release(&sums);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(small_terms_survive_a_large_total)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
