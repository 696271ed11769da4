/* Poses off the grid, against planted poses and against grids. */

#include "cpu/cpu.h"
#include "geometry/grid.h"
#include "geometry/healpix.h"
#include "tests/backend/search_checks.h"
#include "tests/backend/search_run.h"
#include "tests/backend/search_suites.h"

/* Every previous pose is 115 degrees off. */
static void wrong_peaks_are_left(void **state)
{
    scene *s = make_scene(*state);
    firn_batch_particle *particles = (firn_batch_particle *)s->batch.particles;
    firn_matrix turn = firn_axis_rotation((firn_vector){1, 2, 3}, 2);
    for (int i = 0; i < s->batch.count; i++) {
        firn_matrix truth = orientation_of(s, &particles[i], s->truth[i]);
        firn_matrix wrong = firn_matrix_product(&truth, &turn);
        firn_slice_axes axes = firn_slice_axes_of(&wrong);
        memcpy(particles[i].orientation, &axes, sizeof axes);
        particles[i].start.prior = 0;
    }
    outcome o = run_on(open_device(&s->job), s);
    for (int i = 0; i < s->batch.count; i++) {
        firn_matrix truth = orientation_of(s, &particles[i], s->truth[i]);
        assert_true(o.posteriors[i].off_grid);
        for (int k = 0; k < 9; k++)
            check_close(o.posteriors[i].orientation[k / 3][k % 3], truth.m[k / 3][k % 3], 0.1,
                        "particle %d, element %d of the orientation", i, k);
    }
}

/* The directions cover the sphere, so every peak is found twice. Only a CPU merges them. */
static void symmetry_mates_are_one_peak(void **state)
{
    scene *s = make_scene(*state);
    firn_device *device = open_device(&s->job);
    if (!firn_cpu_is_device(device))
        skip();
    memset((float *)s->search.direction_prior, 0,
           (size_t)s->search.direction_count * sizeof(float));
    for (int i = 1; i < s->batch.count; i++)
        ((firn_batch_particle *)s->batch.particles)[i].start.prior = 0;
    outcome apart = run_on(device, s);
    firn_matrix operators[] = {firn_matrix_identity(),
                               firn_axis_rotation((firn_vector){0, 0, 1}, FIRN_PI)};
    s->search.operators = operators;
    s->search.operator_count = 2;
    outcome merged = run_on(open_device(&s->job), s);
    for (int i = 0; i < s->batch.count; i++) {
        const firn_posterior *a = &merged.posteriors[i], *b = &apart.posteriors[i];
        assert_true(a->off_grid);
        /* Two climbs stop a little apart. */
        check_close(a->best_weight / b->best_weight, 2, 0.2, "particle %d, weight", i);
        check_close(a->scale_cross / b->scale_cross, 1, 0.01, "particle %d, scale", i);
        for (int row = 0; row < 3; row++)
            check_close(a->orientation[row][2], b->orientation[row][2], 0.02,
                        "particle %d, element %d of the symmetry axis", i, row);
    }
}

static void broad_posteriors_stay_on_the_grid(void **state)
{
    scene *s = make_scene(*state);
    outcome o = run_on(open_device(&s->job), s);
    s->search.peaks.enabled = false;
    check_outcome("the grid", s, o, run_on(open_device(&s->job), s));
}

/* The same particle, searched exhaustively around its true pose in steps of about its deviation. */
static scene *on_fine_grid(const scene *s, int order, float shift_step_px)
{
    enum { REACH = 4, SIDE = 2 * REACH + 1 };
    scene *fine = SCRATCH(scene, 1);
    *fine = *s;
    firn_batch_particle *particle = SCRATCH(firn_batch_particle, 1);
    *particle = s->batch.particles[0];
    firn_matrix truth = orientation_of(s, particle, s->truth[0]);
    int direction_count = 12 << 2 * order, psi_count = 6 << order, count = 0;
    int32_t *pixels = SCRATCH(int32_t, direction_count);
    firn_candidate *candidates = SCRATCH(firn_candidate, direction_count + 2 * SIDE);
    for (int32_t d = 0; d < direction_count; d++) {
        double angle =
            firn_vector_angle_rad(firn_healpix_vector(order, d), firn_matrix_row(&truth, 2));
        if (angle < REACH * firn_healpix_step_deg(order) * FIRN_RAD_PER_DEG)
            candidates[count++].index = d;
        pixels[d] = d;
    }
    particle->first_psi = particle->direction_count = count;
    particle->psi_count = 2 * SIDE; /* psi makes up for turns of rot */
    int middle = (int)lround(firn_matrix_to_euler(&truth).psi_deg * psi_count / 360);
    for (int i = 0; i < particle->psi_count; i++)
        candidates[count++].index = (middle + i - SIDE + psi_count) % psi_count;

    firn_shift *shifts = SCRATCH(firn_shift, SIDE * SIDE);
    firn_shift centre = s->search.fine_shifts[s->truth[0].fine_shift];
    float *priors = SCRATCH(float, SIDE *SIDE);
    for (int t = 0; t < SIDE * SIDE; t++) {
        int column = t % SIDE - REACH, row = t / SIDE - REACH;
        shifts[t] = (firn_shift){centre.x + shift_step_px * (float)column,
                                 centre.y + shift_step_px * (float)row};
        priors[t] = firn_peak_shift_prior(&s->search.peaks, &particle->start, shifts[t]);
    }
    fine->batch = (firn_batch){1, particle, priors, count, candidates, .upcoming_count = 0};
    fine->shift_children = 1;
    fine->search.peaks.enabled = false;
    fine->search.grid = firn_orientation_grid_for(order, psi_count, 0, 0);
    fine->search.direction_count = direction_count;
    fine->search.direction_pixel = pixels;
    fine->search.shift_count = SIDE * SIDE;
    fine->search.shifts = fine->search.fine_shifts = shifts;
    return fine;
}

/* The multiple of the reference that fits the sums best. A posterior's width lowers it. */
static double amplitude_of(const scene *s, plain_sums sums)
{
    cube reference = reference_of(s, 0);
    double cross = 0, power = 0;
    FOR_VOXELS (reference, x, y, z) {
        double complex value = *cube_at(reference, x, y, z);
        cross += creal(*cube_at(sums.data, x, y, z) * conj(value));
        power += creal(*cube_at(sums.weight, x, y, z)) * squared_modulus(value);
    }
    return cross / power;
}

/* A peak's Gaussian is an approximation, so the tolerances are shares of the posterior's own width
 * and of what that width does to the sums. */
static void peaks_agree_with_a_fine_grid(void **state)
{
    const int order = 4;
    const float shift_step_px = 0.12f;
    scene *s = make_scene(*state);
    firn_batch_particle *particle = (firn_batch_particle *)s->batch.particles;
    particle->psi_count = 0;
    particle->start.prior = 0;
    s->search.peaks.temperature = 1;
    s->search.peaks.fine_turn_rad = (float)(firn_healpix_step_deg(order) * FIRN_RAD_PER_DEG);
    s->search.peaks.fine_shift_px = shift_step_px;
    const scene *fine = on_fine_grid(s, order, shift_step_px);
    outcome actual = run_on(open_device(&s->job), s), expected = plain_search(fine, &(double){0});
    const firn_posterior *a = actual.posteriors, *b = expected.posteriors;
    assert_true(a->off_grid);
    check_close(b->best_weight, 0, 0.1, "the heaviest sample of the grid");

    firn_matrix best = orientation_of(fine, particle, (pose){0, b->direction, b->psi, 0, 0});
    for (int i = 0; i < 9; i++)
        check_close(a->orientation[i / 3][i % 3], best.m[i / 3][i % 3],
                    s->search.peaks.fine_turn_rad, "orientation, element %d", i);
    double x = b->shift_x / b->total_weight, y = b->shift_y / b->total_weight;
    double variance = b->shift_squared / b->total_weight - x * x - y * y;
    check_close(hypot(a->shift.x - x, a->shift.y - y), 0, sqrt(variance) / 4, "shift");
    check_close(a->shift_squared - a->shift_x * a->shift_x - a->shift_y * a->shift_y, variance,
                variance / 4, "variance of the shift");
    check_close(a->log_evidence, b->log_evidence, 0.5, "evidence");
    check_close(a->scale_cross / a->scale_power, b->scale_cross / b->scale_power, 0.005, "scale");
    double excess = 0; /* the width adds 5, one for each parameter */
    for (int j = 1; j < s->shell_count; j++)
        excess += s->search.imaging.groups[0].noise_weight[j] *
                  (actual.residuals[j] - expected.residuals[j]);
    check_close(excess, 0, 1.5, "residual over the noise");
    check_close(amplitude_of(s, actual.sums[0]), amplitude_of(s, expected.sums[0]), 0.005,
                "amplitude of the sums");
}

void add_peak_tests(void)
{
    static const recipe sharp[] = {
        {.name = "one",
         .seed = 1,
         .peaks = true,
         .local = true,
         .particle_count = 1,
         .signal = 300},
        {.name = "another",
         .seed = 2,
         .peaks = true,
         .local = true,
         .particle_count = 1,
         .signal = 300},
    };
    for (size_t i = 0; i < sizeof sharp / sizeof *sharp; i++)
        add_test("peaks_on_fine_grid", sharp[i].name, peaks_agree_with_a_fine_grid, &sharp[i]);
    static const recipe strong = {
        .peaks = true, .healpix_order = 1, .oversampling = 1, .signal = 5000};
    static const recipe faint = {.peaks = true, .healpix_order = 1, .oversampling = 1, .signal = 2};
    static const recipe symmetric = {
        .peaks = true, .twofold = true, .healpix_order = 2, .oversampling = 1, .signal = 1000};
    add_test("peaks", "mates", symmetry_mates_are_one_peak, &symmetric);
    add_test("peaks", "escape", wrong_peaks_are_left, &strong);
    add_test("peaks", "broad", broad_posteriors_stay_on_the_grid, &faint);
}
