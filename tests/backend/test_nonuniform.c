/* The entries that a GPU has for --nonuniform, against the host's way of doing the same. */
#include "maps/local_filter.h"
#include "tests/backend/plain_volumes.h"

#define ROUNDING 2e-5

typedef struct {
    const char *name;
    int box_px, last_shell;
    double tolerance;
} shape;

/* In an odd box the two sample a band at different points, so that its gain aliases differently. */
static const shape SHAPES[] = {{"full", 32, 16, ROUNDING},
                               {"part", 44, 13, ROUNDING},
                               {"one_band", 16, 3, ROUNDING},
                               {"odd_box", 27, 13, 0.01}};

static firn_device *open_for(int box_px)
{
    return open_device(&(firn_job_shape){.box_px = box_px,
                                         .padding = 2,
                                         .class_count = 1,
                                         .half_count = 2,
                                         .largest_size = box_px / 2 * 2,
                                         .particle_count = 1});
}

/* The map has twice the noise's amplitude on one side and the same on the other, so that the gains
 * take all values. */
static firn_band_task random_task(int box_px, int last_shell)
{
    firn_test_draws draws = {.seed = 1};
    int voxels = box_px * box_px * box_px;
    float *map = SCRATCH(float, voxels), *noise = SCRATCH(float, voxels);
    double *map_gains = SCRATCH(double, box_px), *noise_gains = SCRATCH(double, box_px);
    for (int i = 0; i < voxels; i++) {
        map[i] = (float)(draw_normal(&draws) * (i % box_px < box_px / 3 ? 2 : 1));
        noise[i] = (float)draw_normal(&draws);
    }
    for (int j = 0; j < box_px; j++) {
        map_gains[j] = draw_between(&draws, 1, 1.3);
        noise_gains[j] = draw_between(&draws, 0.8, 1.1);
    }
    return (firn_band_task){box_px, last_shell, 1.5, map_gains, noise_gains, noise, map};
}

static void the_filter_matches_the_hosts(void **state)
{
    const shape *s = *state;
    firn_error err;
    firn_band_task task = random_task(s->box_px, s->last_shell);
    firn_band_task on_host = random_task(s->box_px, s->last_shell);
    firn_device *device = open_for(s->box_px);
    ON_DEVICE(device, filter_locally, &task);
    assert_ok(firn_map_filter_locally(&on_host, &err), &err);
    extent span = map_extent(s->box_px);
    check_cube("map", cube_from_floats(span, task.map), cube_from_floats(span, on_host.map),
               s->tolerance, 1);
}

static plain_sums ramp(firn_volume_grid grid, double factor)
{
    plain_sums sums = empty_sums(grid);
    for (size_t v = 0; v < sums.data.size; v++) {
        sums.data.values[v] = factor * ((double)v - 3 * I);
        sums.weight.values[v] = factor * (double)(v % 7);
    }
    return sums;
}

static void check_ramp(const char *what, firn_device *device, int slot, firn_volume_grid grid,
                       double factor)
{
    check_sums(what, read_device_sums(device, slot, grid), ramp(grid, factor), 0);
}

/* At changing sizes, since the buffers change places. */
static void kept_sums_outlast_the_beginning_of_an_iteration(void **state)
{
    (void)state;
    firn_device *device = open_for(16);
    const int sizes[] = {8, 16, 12};
    for (int i = 0; i < 3; i++) {
        firn_volume_grid grid = firn_volume_grid_for(16, 2, sizes[i]);
        ON_DEVICE(device, begin_iteration, sizes[i]);
        for (int slot = 0; slot < 2; slot++) {
            write_device_sums(device, slot, ramp(grid, 1 + slot));
            ON_DEVICE(device, keep_sums, slot);
        }
        ON_DEVICE(device, begin_iteration, sizes[i]);
        for (int slot = 0; slot < 2; slot++) {
            check_ramp("emptied slot", device, slot, grid, 0);
            write_device_sums(device, slot, ramp(grid, 4));
            ON_DEVICE(device, add_kept_sums, slot);
            check_ramp("total", device, slot, grid, 5 + slot);
            ON_DEVICE(device, restore_kept_sums, slot);
            check_ramp("restored sums", device, slot, grid, 1 + slot);
        }
    }
}

int main(int argc, char **argv)
{
    for (const shape *s = SHAPES; s < SHAPES + sizeof SHAPES / sizeof *SHAPES; s++)
        add_test("filter", s->name, the_filter_matches_the_hosts, s);
    add_test("kept_sums", NULL, kept_sums_outlast_the_beginning_of_an_iteration, NULL);
    return run_added_tests(argc, argv);
}
