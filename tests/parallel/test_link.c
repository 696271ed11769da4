/* NCCL on a communicator of one or, given an argument, a stand-in whose first sum hangs. Skips
 * without a GPU or without the library. */
#include "gpu/gpu.h"
#include "parallel/link.h"
#include "tests/support/support.h"

enum { SKIPPED = 77, BOX = 16 };

static firn_device *device;
static firn_error err;

static void the_link_passes_its_check_and_adds_sums(void **state)
{
    (void)state;
    const firn_backend *backend = device->backend;
    firn_team team = firn_team_of_one();
    double available = backend->measure_memory(device, BOX).available;
    assert_ok(firn_link_open(&team, device, &err), &err);
    if (!getenv("FIRN_NCCL")) /* the real library takes memory, which the budget must lose */
        assert_true(backend->measure_memory(device, BOX).available < available);

    size_t last = firn_volume_voxels(firn_volume_grid_for(BOX, 2, BOX)) - 1;
    firn_sum given = {1, 2, 3, 0}, found = {0};
    firn_sums *sums = NULL;
    assert_ok(backend->create_sums(device, &sums, &err), &err);
    assert_ok(backend->begin_iteration(device, BOX, &err), &err);
    assert_ok(backend->add_to_sums(device, sums, last, 1, &given, &err), &err);
    firn_packed_ball ball = firn_packed_ball_whole(firn_volume_grid_for(BOX, 2, BOX));
    assert_ok(backend->link->reduce(device, 0, sums, &ball, 60, &err), &err);
    assert_ok(backend->read_sums(device, sums, last, 1, &found, &err), &err);
    assert_memory_equal(&given, &found, sizeof given);

    assert_ok(backend->link->close(device, &err), &err);
    assert_fails(backend->link->reduce(device, 0, sums, &ball, 60, &err), &err, "is closed");
}

static void a_link_that_hangs_is_given_up_and_the_device_goes_on(void **state)
{
    (void)state;
    firn_team team = firn_team_of_one();
    team.timeout_s = 1;
    assert_fails(firn_link_open(&team, device, &err), &err, "did not reach the other GPUs");
    assert_ok(firn_link_give_up(&team, device, &err), &err);
    firn_sum found = {1, 1, 1, 0};
    firn_sums *sums = NULL;
    assert_ok(device->backend->create_sums(device, &sums, &err), &err);
    assert_ok(device->backend->begin_iteration(device, BOX, &err), &err);
    assert_ok(device->backend->read_sums(device, sums, 0, 1, &found, &err), &err);
    assert_true(found.weight == 0);
}

int main(int argc, char **argv)
{
    (void)argv;
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_link_passes_its_check_and_adds_sums)};
    const struct CMUnitTest hanging[] = {
        cmocka_unit_test(a_link_that_hangs_is_given_up_and_the_device_goes_on)};
    firn_job_shape job = {
        .box_px = BOX, .padding = 2, .class_count = 1, .sums_count = 1, .largest_size = BOX};
    int outcome = SKIPPED;
    if (firn_gpu_open(&(firn_gpu_options){0}, &device, &err) != FIRN_OK ||
        device->backend->link->name(device, NULL, &err) != FIRN_OK)
        printf("skipped: %s\n", err.message);
    else if (device->backend->configure(device, &job, &err) != FIRN_OK)
        outcome = printf("%s\n", err.message) != 0;
    else
        outcome = argc > 1 ? cmocka_run_group_tests(hanging, NULL, NULL)
                           : cmocka_run_group_tests(tests, NULL, NULL);
    if (device)
        device->backend->close(device);
    return outcome;
}
