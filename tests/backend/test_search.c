/* The expectation step, against plain loops, the portable CPU kernels and planted poses. */

#include "tests/backend/recipes.h"
#include "tests/backend/search_checks.h"
#include "tests/backend/search_run.h"
#include "tests/backend/search_suites.h"

static void search_matches_plain_loops(void **state)
{
    outcome expected;
    const scene *s = first_fair_scene(*(const recipe *)*state, &expected);
    check_outcome("plain loops", s, run_on(open_device(&s->job), s), expected);
}

static void search_matches_portable_kernels(void **state)
{
    outcome plain;
    const scene *s = first_fair_scene(*(const recipe *)*state, &plain);
    check_outcome("the portable kernels", s, run_on(open_device(&s->job), s),
                  run_on(open_portable_device(&s->job), s));
}

/* The images come from the formula of a projection, so this pins the conventions. */
static void planted_poses_are_found(void **state)
{
    const scene *s = make_scene(*state);
    outcome o = run_on(open_device(&s->job), s);
    for (int i = 0; i < s->batch.count; i++) {
        const firn_posterior *found = &o.posteriors[i];
        const pose *truth = &s->truth[i];
        check_close(found->class_index, truth->class_index, 0, "particle %d, class", i);
        check_close(found->direction, truth->direction, 0, "particle %d, direction", i);
        check_close(found->psi, truth->psi, 0, "particle %d, psi", i);
        check_close(found->child, truth->child, 0, "particle %d, child", i);
        check_close(found->fine_shift, truth->fine_shift, 0, "particle %d, fine shift", i);
        /* The mask and the rounded origin cut a little off a particle. */
        check_close(found->scale_cross / found->scale_power, s->batch.particles[i].scale, 0.25,
                    "particle %d, scale", i);
    }
}

static void probes_match_plain_loops(void **state)
{
    enum { COUNT = 7 };
    const scene *s = make_scene(*state);
    firn_probe probes[COUNT];
    double separations[COUNT], expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        const firn_batch_particle *p = &s->batch.particles[i % s->batch.count];
        firn_euler angles = {50.0 * i - 100, 25.0 * i + 11, 70.0 * i}, other = angles;
        other.tilt_deg += i % 2 * 3.0 * i; /* probe 0 has no difference, and probe 3 both */
        probes[i] = (firn_probe){i % s->recipe.class_count,
                                 p->group,
                                 p->ctf,
                                 firn_euler_to_matrix(angles),
                                 firn_euler_to_matrix(other),
                                 {i / 2 % 2 ? 0.6f : 0, i == 4 ? -0.3f : 0}};
        expected[i] = plain_probe(s, &probes[i]);
    }
    firn_device *device = open_device(&s->job);
    begin_iteration(device, s);
    ON_DEVICE(device, probe, &search_on(device, s)->imaging, probes, COUNT, separations);
    check_values("separation", separations, expected, COUNT, 1e-4, 1e-6);
}

int main(int argc, char **argv)
{
    static const recipe planted[] = {
        {.name = "global", .healpix_order = 1, .class_count = 2, .signal = 2000},
        {.name = "local",
         .healpix_order = 2,
         .local = true,
         .oversampling = 1,
         .coarse_size = 4,
         .box_px = 20,
         .current_size = 16,
         .signal = 20000},
        {.name = "correlation", .correlation = true, .aberrations = true, .signal = 2000},
        {.name = "finer_pixels", .images = &FINER, .signal = 2000},
        {.name = "frame", .filament_frame = true, .fraction = true, .signal = 2000},
        {.name = "planar", .planar = true, .psi_count = 12, .class_count = 2, .signal = 2000},
    };
    static const char *const compared[] = {"global",      "local",      "classes",   "broad",
                                           "correlation", "noise_fill", "larger_box"};
    static const char *const probed[] = {"second_half",       "limited_alignment", "aberrations",
                                         "premultiplied",     "full_size",         "finer_pixels",
                                         "reference_has_ctf", "filtered_classes"};
    for (size_t i = 0; i < sizeof probed / sizeof *probed; i++)
        add_test("probe", probed[i], probes_match_plain_loops, recipe_named(probed[i]));
    for (int i = 0; i < RECIPE_COUNT; i++)
        add_test("plain", RECIPES[i].name, search_matches_plain_loops, &RECIPES[i]);
    for (size_t i = 0; i < sizeof compared / sizeof *compared; i++)
        add_test("portable", compared[i], search_matches_portable_kernels,
                 recipe_named(compared[i]));
    for (size_t i = 0; i < sizeof planted / sizeof *planted; i++)
        add_test("planted", planted[i].name, planted_poses_are_found, &planted[i]);
    add_pruning_tests();
    add_peak_tests();
    add_device_tests();
    add_kept_image_tests();
    return run_added_tests(argc, argv);
}
