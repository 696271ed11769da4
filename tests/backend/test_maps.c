/* The entries that a GPU has for whole maps, against the host's way of doing the same. */
#include "backend/maps.h"
#include "tests/backend/plain_volumes.h"
#include "volume/envelope.h"
#include "volume/local_filter.h"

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

/* Calls the device's own entry, so that the host cannot stand in for it. */
#define ON_MAPS(on, box, entry, ...)                                                               \
    assert_ok((on)->map_operations->entry(&(firn_maps){.device = (on), .box_px = (box)},           \
                                          __VA_ARGS__, &err),                                      \
              &err)

static firn_device *open_for(int box_px)
{
    return open_device(&(firn_job_shape){.box_px = box_px,
                                         .padding = 2,
                                         .class_count = 1,
                                         .sums_count = 1,
                                         .largest_size = box_px / 2 * 2,
                                         .particle_count = 1});
}

/* The map has twice the noise's amplitude on one side and the same on the other, so that the gains
 * take all values. */
static firn_band_task random_task(int box_px, int last_shell)
{
    firn_test_draws draws = {.seed = 1};
    int voxels = box_px * box_px * box_px;
    float *map = SCRATCH(float, voxels), *part = SCRATCH(float, voxels);
    double *map_gains = SCRATCH(double, box_px), *noise_gains = SCRATCH(double, box_px);
    for (int i = 0; i < voxels; i++) {
        map[i] = (float)(draw_normal(&draws) * (i % box_px < box_px / 3 ? 2 : 1));
        part[i] = map[i] + (float)draw_normal(&draws);
    }
    for (int j = 0; j < box_px; j++) {
        map_gains[j] = draw_between(&draws, 1, 1.3);
        noise_gains[j] = draw_between(&draws, 0.8, 1.1);
    }
    return (firn_band_task){box_px, last_shell, 1.5, map_gains, noise_gains, part, map};
}

static void the_filter_matches_the_hosts(void **state)
{
    const shape *s = *state;
    firn_error err;
    firn_band_task task = random_task(s->box_px, s->last_shell);
    firn_band_task on_host = random_task(s->box_px, s->last_shell);
    firn_device *device = open_for(s->box_px);
    ON_MAPS(device, s->box_px, filter_locally, &task);
    assert_ok(firn_map_filter_locally(&on_host, &err), &err);
    extent span = map_extent(s->box_px);
    check_cube("map", cube_from_floats(span, task.map), cube_from_floats(span, on_host.map),
               s->tolerance, 1);
}

/* A lump near one face of the box, in noise. */
static float *noisy_lump(int box_px, double height, int seed)
{
    firn_test_draws draws = {.seed = seed};
    float *map = SCRATCH(float, box_px *box_px *box_px), *value = map;
    for (int z = 0; z < box_px; z++)
        for (int y = 0; y < box_px; y++)
            for (int x = 0; x < box_px; x++) {
                double squared = pow(x - 0.2 * box_px, 2) + pow(y - 0.5 * box_px, 2) +
                                 2 * pow(z - 0.6 * box_px, 2);
                *value++ = (float)(height * (exp(-squared / 12) + 0.01 * draw_normal(&draws)));
            }
    return map;
}

static void check_outline(firn_device *device, const firn_outline *outline, const float *map)
{
    firn_error err;
    extent span = map_extent(outline->box_px);
    size_t voxels = (size_t)outline->box_px * outline->box_px * outline->box_px;
    float *mask = SCRATCH(float, voxels), *on_host = SCRATCH(float, voxels);
    ON_MAPS(device, outline->box_px, outline, outline, map, mask);
    assert_ok(firn_mask_outline(outline, map, on_host, &err), &err);
    check_cube("mask", cube_from_floats(span, mask), cube_from_floats(span, on_host), ROUNDING, 1);
}

static void the_outline_matches_the_hosts(void **state)
{
    const shape *s = *state;
    int box = s->box_px;
    firn_device *device = open_for(box);
    firn_outline outline = {box, 0.7 * s->last_shell, 0.4 * box, 0.2, 2, 4.3};
    check_outline(device, &outline, noisy_lump(box, 1, 1));
    check_outline(device, &outline, noisy_lump(box, 0, 1));
    outline.extension_px = 1.5;
    outline.edge_px = 2 * box;
    check_outline(device, &outline, noisy_lump(box, 1, 2));
}

/* The mask's hard edge cuts the lump, so that there is much to correct. */
static void the_corrected_fsc_matches_the_hosts(void **state)
{
    const shape *s = *state;
    int box = s->box_px;
    firn_error err;
    const float *maps[] = {noisy_lump(box, 1, 1), noisy_lump(box, 1, 2)};
    float *mask = noisy_lump(box, 1, 3);
    for (int i = 0; i < box * box * box; i++)
        mask[i] = mask[i] > 0.3f;
    double *fsc = SCRATCH(double, box), *on_host = SCRATCH(double, box);
    firn_draw_key key = {.seed = 1, .purpose = FIRN_DRAW_TEST};
    firn_fsc_task task = {{maps[0], maps[1]}, mask, s->last_shell, .key = key};
    firn_device *device = open_for(box);
    firn_maps host = {.box_px = box};
    ON_MAPS(device, box, correlate, &task, fsc);
    assert_ok(firn_maps_correlate(&host, &task, on_host, &err), &err);
    firn_maps_release(&host);
    check_values("FSC", fsc, on_host, box / 2 + 1, 0, 1e-4);
}

static void check_padded_transforms(int box, int padding, int size)
{
    firn_error err;
    firn_volume_grid grid = firn_volume_grid_for(box, padding, size);
    int count = (int)firn_volume_voxels(grid);
    firn_padded_spectrum own = {grid, NULL, SCRATCH(firn_complex, count)}, on_host = own;
    on_host.coefficients = SCRATCH(firn_complex, count);
    assert_ok(firn_padded_create(grid, &on_host.padded, &err), &err);
    firn_device *device = open_for(box);
    firn_maps host = {.box_px = box};
    const float *map = noisy_lump(box, 1, 1);
    ON_MAPS(device, box, analyse, map, &own);
    assert_ok(firn_maps_analyse(&host, map, &on_host, &err), &err);
    double largest = on_host.coefficients[firn_volume_index(grid, 0, 0, 0)].re, worst = 0;
    for (int i = 0; i < count; i++)
        worst = fmax(worst, hypot(own.coefficients[i].re - on_host.coefficients[i].re,
                                  own.coefficients[i].im - on_host.coefficients[i].im));
    check_close(worst, 0, ROUNDING * largest, "coefficients with padding %d", padding);

    const firn_map_filter sphere = {.flatten = true, .radius_px = 0.3f * (float)box, .edge_px = 3};
    const firn_map_filter *filter = padding == 1 ? &sphere : NULL;
    float *made = noisy_lump(box, 0, 1), *expected = noisy_lump(box, 0, 1);
    ON_MAPS(device, box, synthesise, &own, filter, made);
    assert_ok(firn_maps_synthesise(&host, &on_host, filter, expected, &err), &err);
    firn_padded_free(on_host.padded);
    extent span = map_extent(box);
    check_cube("map", cube_from_floats(span, made), cube_from_floats(span, expected), ROUNDING, 1);
}

static void padded_transforms_match_the_hosts(void **state)
{
    const shape *s = *state;
    for (int padding = 1; padding <= 2; padding++)
        check_padded_transforms(s->box_px, padding, 2 * s->last_shell);
}

int main(int argc, char **argv)
{
    for (const shape *s = SHAPES; s < SHAPES + sizeof SHAPES / sizeof *SHAPES; s++) {
        add_test("filter", s->name, the_filter_matches_the_hosts, s);
        add_test("padded", s->name, padded_transforms_match_the_hosts, s);
        add_test("outline", s->name, the_outline_matches_the_hosts, s);
        add_test("corrected_fsc", s->name, the_corrected_fsc_matches_the_hosts, s);
    }
    return run_added_tests(argc, argv);
}
