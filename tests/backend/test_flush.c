/* The second level of the CPU's sums, which only very many particles reach through the backend. */
#include "cpu/volumes.h"
#include "tests/support/support.h"

/* Each term alone would be rounded away against the first. */
static void small_terms_survive_a_large_total(void **state)
{
    (void)state;
    firn_job_shape job = {
        .box_px = 8, .padding = 2, .class_count = 1, .half_count = 1, .largest_size = 8};
    firn_volumes *volumes = NULL;
    firn_error err;
    assert_ok(firn_volumes_create(&job, 2, &volumes, &err), &err);
    for (int size = 8; size >= 6; size -= 2) {
        assert_ok(firn_volumes_begin_iteration(volumes, size, &err), &err);
        size_t last = firn_volume_voxels(firn_volumes_grid(volumes)) - 1;
        firn_sum *voxel = firn_volumes_sums(volumes, 0) + last, total;
        voxel->weight += 1 << 25;
        for (int round = 0; round < 3; round++) {
            assert_ok(firn_volumes_flush(volumes, 0, &err), &err);
            for (int i = 0; i < 100; i++)
                voxel->weight += 1;
        }
        for (int reading = 0; reading < 2; reading++) {
            firn_volumes_read_sums(volumes, 0, last, 1, &total);
            assert_close(total.weight, (1 << 25) + 300, 0);
        }
        assert_ok(firn_volumes_flush(volumes, 0, &err), &err); /* for the next to forget */
    }
    firn_volumes_free(volumes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(small_terms_survive_a_large_total)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
