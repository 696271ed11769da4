/* A pruned search against an exhaustive one. */

#include "tests/backend/search_run.h"
#include "tests/backend/search_suites.h"

/* Returns the outcome, and gives the work of pass 1. */
static outcome run_counted(firn_device *device, scene *s, bool exhaustive, firn_work *coarse)
{
    firn_work work[FIRN_STAGE_COUNT];
    s->search.exhaustive = exhaustive;
    outcome o = run_iteration(device, s);
    device->backend->take_work(device, work);
    *coarse = work[FIRN_STAGE_COARSE];
    return o;
}

/* The evidence is the posterior's weight before it is normalised, so the ratio of the two is the
 * share that is kept. Samples that only the pruned search has count against it too. The evidence of
 * a peak depends on where its climb stopped, so it is kept if it is the same peak. */
static double kept_share(const firn_posterior *pruned, const firn_posterior *exhaustive)
{
    if (!pruned->off_grid || !exhaustive->off_grid)
        return exp(-fabs(pruned->log_evidence - exhaustive->log_evidence));
    double trace = 0;
    for (int i = 0; i < 9; i++)
        trace += pruned->orientation[i / 3][i % 3] * exhaustive->orientation[i / 3][i % 3];
    return trace > 1 + 2 * cos(2 * FIRN_RAD_PER_DEG);
}

static void pruning_keeps_the_posterior(void **state)
{
    recipe r = *(const recipe *)*state;
    r.box_px = 24;
    r.current_size = 20;
    r.coarse_size = 16;
    r.particle_count = 36;
    r.mixed_signal = true;
    scene *s = make_scene(&r);
    s->search.particle_count = 100000; /* so that a screen pays */
    firn_device *device = open_device(&s->job);
    firn_work all, some;
    outcome exhaustive = run_counted(device, s, true, &all);
    outcome pruned = run_counted(device, s, false, &some);
    double kept = 0;
    for (int i = 0; i < s->batch.count; i++)
        kept += kept_share(&pruned.posteriors[i], &exhaustive.posteriors[i]);
    check_close(kept / s->batch.count, 1, 0.001, "the share of the weight that is kept");
    check_values("direction weights", pruned.direction_weights, exhaustive.direction_weights,
                 r.class_count * s->search.direction_count, 0.02, 0.02);
    const char *paths = testing_gpu() ? getenv("FIRN_GPU_PATHS") : NULL;
    if (!paths || !strstr(paths, "small")) /* small buffers have no room for a screen */
        check_close(some.products / all.products, 0, 0.99, "the share of the products");
}

void add_pruning_tests(void)
{
    static const firn_geometry STRETCHED = {24, 4, {{1.03, 0.02}, {0.01, 0.98}}};
    static const recipe pruned[] = {
        {.name = "global", .healpix_order = 2, .oversampling = 1, .signal = 400},
        {.name = "faint", .healpix_order = 1, .oversampling = 1, .class_count = 3, .signal = 100},
        {.name = "one_pass",
         .healpix_order = 1,
         .class_count = 3,
         .inactive_class = true,
         .signal = 400},
        {.name = "peaks",
         .healpix_order = 2,
         .oversampling = 1,
         .psi_count = 12,
         .peaks = true,
         .signal = 2000},
        {.name = "confined",
         .healpix_order = 1,
         .oversampling = 1,
         .class_count = 4,
         .only_class = true,
         .zero_priors = true,
         .batch_size = 13,
         .signal = 400},
        {.name = "optics",
         .healpix_order = 1,
         .oversampling = 1,
         .class_count = 3,
         .images = &STRETCHED,
         .aberrations = true,
         .premultiplied = true,
         .grey_scale = 1e-4,
         .signal = 3000},
        {.name = "planar",
         .planar = true,
         .psi_count = 150,
         .oversampling = 1,
         .class_count = 5,
         .shift_range_px = 3,
         .shift_prior_by_class = true,
         .signal = 400},
    };
    for (size_t i = 0; i < sizeof pruned / sizeof *pruned; i++)
        add_test("pruned", pruned[i].name, pruning_keeps_the_posterior, &pruned[i]);
}
