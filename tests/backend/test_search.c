/* The expectation step, against plain loops, the portable CPU kernels and planted poses. */

#include "cpu/cpu.h"
#include "geometry/grid.h"
#include "geometry/healpix.h"
#include "tests/backend/plain_search.h"
#include "tests/backend/recipes.h"

/* Clear of any rounding: in log weight, and in correlation. */
#define CLEAR_GAP 0.02
#define CLEAR_CORRELATION_GAP 1e-3

static const firn_complex *central_section(cube reference)
{
    size_t count = reference.size / 3;
    firn_complex *section = SCRATCH(firn_complex, count);
    const double complex *values = reference.values + count;
    for (size_t i = 0; i < count; i++)
        section[i] = (firn_complex){(float)creal(values[i]), (float)cimag(values[i])};
    return section;
}

/* The scene's search. Unless that names handles, it gets the device's for its half. */
static firn_search *search_on(const firn_device *device, const scene *s)
{
    int first = s->recipe.second_half ? s->recipe.class_count : 0;
    firn_search *search = SCRATCH(firn_search, 1);
    *search = s->search;
    search->imaging.references =
        s->search.sums ? s->search.imaging.references : references_on(device) + first;
    search->sums = s->search.sums ? s->search.sums : sums_on(device) + first;
    return search;
}

static void set_references(firn_device *device, const scene *s)
{
    double *power = SCRATCH(double, s->recipe.box_px / 2 + 1);
    for (int c = 0; c < s->recipe.class_count; c++) {
        firn_reference *reference = search_on(device, s)->imaging.references[c];
        if (!s->search.class_active[c])
            continue;
        if (s->job.is_2d)
            ON_DEVICE(device, set_planar_reference, reference, central_section(reference_of(s, c)));
        else
            ON_DEVICE(device, set_reference, reference, s->maps[c], power);
        if (s->recipe.zero_centre || s->recipe.axial_gain)
            ON_DEVICE(device, filter_reference, reference, &s->filter);
    }
}

static void begin_iteration(firn_device *device, const scene *s)
{
    ON_DEVICE(device, begin_iteration, s->recipe.current_size);
    set_references(device, s);
}

static int64_t *ids_of(const scene *s)
{
    int64_t *ids = SCRATCH(int64_t, s->batch.count);
    for (int i = 0; i < s->batch.count; i++)
        ids[i] = s->batch.particles[i].id;
    return ids;
}

/* Half of the images are loaded beforehand; the others are first met in a batch. */
static firn_device *with_images(firn_device *device, const scene *s)
{
    ON_DEVICE(device, load_images, ids_of(s), (s->batch.count + 1) / 2, s->geometry.box_px);
    if (s->search.separate_insertion)
        ON_DEVICE(device, load_images, &s->batch.particles[1].inserted_id, 1, s->geometry.box_px);
    return device;
}

/* One search, of the particles from `first` to `end`, exclusive. */
static void search_particles(firn_device *device, const scene *s, int first, int end, outcome *o)
{
    const int64_t *ids = ids_of(s);
    firn_search *search = search_on(device, s);
    search->class_shift_sums = s->recipe.class_shift_sums ? o->class_shift_sums : NULL;
    ON_DEVICE(device, begin_search, search);
    for (; first < end; first += s->recipe.batch_size) {
        firn_batch batch = s->batch;
        batch.count = (int)fmin(s->recipe.batch_size, end - first);
        batch.particles += first;
        batch.shift_prior += first * shift_priors_per_particle(s);
        batch.upcoming = ids + first + batch.count;
        batch.upcoming_count = (int)fmin(2, end - first - batch.count);
        float *residuals = SCRATCH(float, batch.count * s->shell_count);
        memset(residuals, 0xff, (size_t)batch.count * s->shell_count * sizeof *residuals);
        ON_DEVICE(device, expect, &batch, o->posteriors + first, residuals);
        for (int i = 0; i < batch.count * s->shell_count; i++)
            o->residuals[first * s->shell_count + i] = residuals[i];
    }
    ON_DEVICE(device, end_search, o->direction_weights);
}

static void collect_sums(firn_device *device, const scene *s, outcome *o)
{
    for (int c = 0; c < s->recipe.class_count; c++) {
        firn_sums *handle = search_on(device, s)->sums[c];
        if (!s->job.is_2d)
            ON_DEVICE(device, complete_sums, handle, NULL, 0);
        plain_sums sums = read_device_sums(device, handle, s->grid);
        o->sums[c] = s->job.is_2d ? plain_complete(sums, NULL, 0) : sums;
    }
}

static outcome run_iteration(firn_device *device, const scene *s)
{
    outcome o = empty_outcome(s);
    begin_iteration(device, s);
    search_particles(device, s, 0, s->batch.count, &o);
    collect_sums(device, s, &o);
    return o;
}

/* Scores of pass 2 must hold 0.005, and so weights 0.5%. The CPU's are better, but a sample at the
 * end of a significant run may still go either way. A slope jumps where rounding moves a pixel into
 * the next cell, and that moves a peak by a few hundredths of its width. */
static double weight_tolerance(const scene *s)
{
    return s->recipe.peaks ? 1e-2 : testing_gpu() ? 5e-3 : 1e-3;
}

static void check_posterior(const char *what, const scene *s, const firn_posterior *a,
                            const firn_posterior *b)
{
#define CHECK(member, tolerance)                                                                   \
    check_close(a->member, b->member, tolerance, "%s, %s", what, #member)
    double tolerance = weight_tolerance(s), shift = s->recipe.shift_range_px + 1;
    CHECK(off_grid, 0);
    for (int i = 0; i < 9; i++)
        CHECK(orientation[i / 3][i % 3], tolerance);
    CHECK(shift.x, tolerance);
    CHECK(shift.y, tolerance);
    CHECK(class_index, 0);
    CHECK(direction, 0);
    CHECK(psi, 0);
    CHECK(child, 0);
    CHECK(fine_shift, 0);
    bool capped = s->recipe.correlation || b->significant_count == s->search.max_significant;
    CHECK(significant_count, capped ? 0 : 1 + 0.01 * b->significant_count);
    CHECK(best_weight, tolerance * b->best_weight);
    CHECK(total_weight, tolerance);
    CHECK(log_evidence,
          s->recipe.correlation ? tolerance / 20 : tolerance + 1e-6 * s->recipe.signal);
    CHECK(shift_x, tolerance * shift);
    CHECK(shift_y, tolerance * shift);
    CHECK(shift_squared, tolerance * shift * shift);
    CHECK(shift_y_squared, tolerance * shift * shift);
    CHECK(scale_cross, tolerance * b->scale_power);
    CHECK(scale_power, tolerance * b->scale_power);
#undef CHECK
}

static void check_outcome(const char *against, const scene *s, outcome actual, outcome expected)
{
    char what[120];
    double tolerance = weight_tolerance(s);
    for (int i = 0; i < s->batch.count; i++) {
        snprintf(what, sizeof what, "against %s: particle %d", against, i);
        check_posterior(what, s, &actual.posteriors[i], &expected.posteriors[i]);
        snprintf(what, sizeof what, "against %s: particle %d, residual", against, i);
        const double *residuals = expected.residuals + i * s->shell_count;
        /* The one pixel of shell 0 can be matched so well that little is left of it. */
        check_values(what, actual.residuals + i * s->shell_count, residuals, s->shell_count,
                     tolerance, tolerance * residuals[1] / 4);
    }
    snprintf(what, sizeof what, "against %s: weight of class and direction", against);
    check_values(what, actual.direction_weights, expected.direction_weights,
                 s->recipe.class_count * s->search.direction_count, tolerance, tolerance / 2);
    snprintf(what, sizeof what, "against %s: shift sum of class and axis", against);
    if (s->recipe.class_shift_sums)
        check_values(what, actual.class_shift_sums, expected.class_shift_sums,
                     2 * s->recipe.class_count, tolerance, 4 * tolerance);
    for (int c = 0; c < s->recipe.class_count; c++) {
        double share = 0;
        for (int d = 0; d < s->search.direction_count; d++)
            share += expected.direction_weights[c * s->search.direction_count + d];
        snprintf(what, sizeof what, "against %s: sums of class %d", against, c);
        /* An error of the weights counts against a whole particle, however light the class. */
        check_sums(what, actual.sums[c], expected.sums[c], 2 * tolerance / fmin(share + 1e-3, 1));
    }
}

/* Whether no decision in the scene is so close that rounding could change it. */
static bool is_fair(const scene *s, outcome *expected)
{
    double gap = 0;
    *expected = plain_search(s, &gap);
    return gap >= (s->recipe.correlation ? CLEAR_CORRELATION_GAP : CLEAR_GAP);
}

static const scene *first_fair_scene(recipe r, outcome *expected)
{
    for (r.seed = 0; r.seed < 20; r.seed++) {
        const scene *s = make_scene(&r);
        if (is_fair(s, expected))
            return s;
    }
    firn_test_fail("every seed leaves a decision to rounding");
}

static void check_against_plain_loops(const char *name, const scene *s, outcome actual)
{
    outcome expected;
    if (!is_fair(s, &expected))
        firn_test_fail("%s: this seed leaves a decision to rounding", name);
    check_outcome(name, s, actual, expected);
}

static outcome run_on(firn_device *device, const scene *s)
{
    return run_iteration(with_images(device, s), s);
}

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

static void searches_add_up(void **state)
{
    const scene *s = make_scene(*state);
    firn_device *device = with_images(open_device(&s->job), s);
    outcome o = empty_outcome(s);
    begin_iteration(device, s);
    search_particles(device, s, 0, 1, &o);
    search_particles(device, s, 1, 1, &o);
    search_particles(device, s, 1, s->batch.count, &o);
    collect_sums(device, s, &o);
    check_against_plain_loops("plain loops", s, o);
}

/* Both halves have the same images and maps, but other searches. */
static void halves_stay_apart(void **state)
{
    recipe r = *(const recipe *)*state;
    const scene *first = make_scene(&r);
    r.second_half = r.local = true;
    const scene *second = make_scene(&r);
    firn_device *device = with_images(open_device(&second->job), second);
    outcome a = empty_outcome(first), b = empty_outcome(second);
    begin_iteration(device, first);
    set_references(device, second);
    search_particles(device, first, 0, 1, &a);
    search_particles(device, second, 0, second->batch.count, &b);
    search_particles(device, first, 1, first->batch.count, &a);
    collect_sums(device, first, &a);
    collect_sums(device, second, &b);
    check_against_plain_loops("plain loops, half 1", first, a);
    check_against_plain_loops("plain loops, half 2", second, b);
}

/* Between two searches that add up, another runs on handles of its own, which are then freed. The
 * first search's reference is replaced by a new one. */
static void check_new_handles(firn_device *(*open)(const firn_job_shape *), recipe r)
{
    scene *first = make_scene(&r);
    r.local = true;
    scene *second = make_scene(&r);
    firn_device *device = with_images(open(&first->job), first);
    firn_reference *reference = references_on(device)[0];
    firn_sums *sums = NULL;
    first->search.imaging.references = second->search.imaging.references = &reference;
    first->search.sums = sums_on(device);
    second->search.sums = &sums;
    outcome a = empty_outcome(first);
    begin_iteration(device, first);
    search_particles(device, first, 0, 1, &a);

    for (int round = 0; round < 2; round++) {
        outcome b = empty_outcome(second);
        device->backend->free_reference(device, reference);
        ON_DEVICE(device, create_reference, &reference);
        ON_DEVICE(device, create_sums, &sums);
        set_references(device, second);
        if (round == 1) {
            search_particles(device, second, 0, 1, &b);
            device->backend->clear_sums(device, sums);
            b = empty_outcome(second);
        }
        search_particles(device, second, 0, second->batch.count, &b);
        collect_sums(device, second, &b);
        check_against_plain_loops("plain loops, new handles", second, b);
        device->backend->free_sums(device, sums);
    }
    device->backend->free_sums(device, NULL);
    device->backend->free_reference(device, NULL);

    read_device_sums(device, first->search.sums[0], first->grid); /* must not count twice */
    search_particles(device, first, 1, first->batch.count, &a);
    collect_sums(device, first, &a);
    check_against_plain_loops("plain loops, old sums", first, a);
}

static void handles_come_and_go(void **state)
{
    check_new_handles(open_device, *(const recipe *)*state);
}

static void handles_come_and_go_on_two_devices(void **state)
{
    check_new_handles(open_two_devices, *(const recipe *)*state);
}

/* The size falls, and then rises beyond the one that the job announced. */
static void iterations_leave_nothing_behind(void **state)
{
    recipe r = *(const recipe *)*state;
    const scene *s = make_scene(&r);
    firn_device *device = with_images(open_device(&s->job), s);
    const char *names[] = {"plain loops, size 12", "plain loops, size 8", "plain loops, size 16"};
    const int sizes[] = {12, 8, 16};
    for (int i = 0; i < 3; i++) {
        r.current_size = sizes[i];
        r.local = i == 1;
        s = make_scene(&r);
        check_against_plain_loops(names[i], s, run_iteration(device, s));
    }
}

/* ---- Images that a device may keep prepared ---- */

static scene *recurring_scene(recipe r, int current_size)
{
    r.current_size = current_size;
    scene *s = make_scene(&r);
    s->search.images_recur = s->search.exhaustive = true;
    return s;
}

static firn_batch_particle *particle_of(scene *s, int index)
{
    return (firn_batch_particle *)&s->batch.particles[index];
}

static bool keeps_transforms(void)
{
    const char *paths = getenv("FIRN_GPU_PATHS");
    return testing_gpu() && !(paths && (strstr(paths, "page") || strstr(paths, "fresh")));
}

/* Checks an iteration, and gives the bytes that preparing its images took. */
static double check_iteration(const char *name, firn_device *device, const scene *s)
{
    firn_work work[FIRN_STAGE_COUNT];
    double gap = 0;
    check_outcome(name, s, run_iteration(device, s), plain_search(s, &gap));
    device->backend->take_work(device, work);
    return work[FIRN_STAGE_PREPARE].bytes;
}

static void kept_images_follow_their_particles(void **state)
{
    recipe r = *(const recipe *)*state;
    scene *s = recurring_scene(r, 8);
    firn_device *device = with_images(open_device(&s->job), s);
    double first = check_iteration("plain loops, new", device, s);
    particle_of(s, 0)->intensity *= 1.2f;
    double again = check_iteration("plain loops, brighter", device, s);
    if (keeps_transforms() && !r.noise_fill && !r.correlation && !r.separate_insertion)
        assert_true(again < first / 2);
    particle_of(s, 1)->shift_x++;
    particle_of(s, 2)->axis = particle_of(s, 0)->axis;
    check_iteration("plain loops, moved", device, s);
    check_iteration("plain loops, still moved", device, s);
    s->search.mask_radius_px--;
    check_iteration("plain loops, another mask", device, s);

    check_iteration("plain loops, grown", device, recurring_scene(r, 12));
    check_iteration("plain loops, outgrown", device, recurring_scene(r, 16));
    s = recurring_scene(r, 10);
    s->search.images_recur = false;
    particle_of(s, 0)->shift_y--;
    check_iteration("plain loops, shrunk, for the last time", device, s);
}

/* The mask has a radius of 26 pixels, and so may lie one off. */
static void kept_images_move_by_a_phase(void **state)
{
    if (!keeps_transforms())
        skip();
    scene *s = recurring_scene(*(const recipe *)*state, 8);
    firn_device *device = with_images(open_device(&s->job), s);
    run_iteration(device, s);
    s->search.exhaustive = false;
    particle_of(s, 0)->shift_x++;
    particle_of(s, 1)->shift_y -= 2;
    outcome actual = run_iteration(device, s);
    particle_of(s, 0)->shift_x--;
    particle_of(s, 0)->fraction.x++;
    double gap = 0;
    check_outcome("plain loops", s, actual, plain_search(s, &gap));
}

static void filters_end_with_their_reference(void **state)
{
    recipe r = *(const recipe *)*state;
    const scene *filtered = make_scene(&r);
    r.zero_centre = r.axial_gain = false;
    const scene *s = make_scene(&r);
    firn_device *device = with_images(open_device(&s->job), s);
    begin_iteration(device, filtered);
    check_against_plain_loops("plain loops", s, run_iteration(device, s));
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

static void unreadable_images_are_reported(void **state)
{
    scene *s = make_scene(*state);
    firn_device *device = open_device(&s->job);
    firn_error err;
    s->unreadable_id = s->batch.particles[1].id;
    assert_fails(
        device->backend->load_images(device, ids_of(s), s->batch.count, s->geometry.box_px, &err),
        &err, "image 4 is unreadable");
    device = open_device(&s->job);
    begin_iteration(device, s);
    ON_DEVICE(device, begin_search, search_on(device, s));
    assert_fails(device->backend->expect(device, &s->batch, SCRATCH(firn_posterior, s->batch.count),
                                         SCRATCH(float, s->batch.count * s->shell_count), &err),
                 &err, "image 4 is unreadable");
}

static void work_is_counted_once(void **state)
{
    const scene *s = make_scene(*state);
    firn_device *device = with_images(open_device(&s->job), s);
    assert_true(device->batch_size > 0 && device->description[0] != '\0');
    run_iteration(device, s);
    firn_work work[FIRN_STAGE_COUNT];
    device->backend->take_work(device, work);
    assert_true(work[FIRN_STAGE_COARSE].products > 0 && work[FIRN_STAGE_FINE].products > 0);
    assert_true(work[FIRN_STAGE_BACKPROJECT].pixels_scattered > 0);
    device->backend->take_work(device, work);
    for (const firn_work *w = work; w < work + FIRN_STAGE_COUNT; w++)
        assert_true(w->seconds + w->products + w->pixels_fetched + w->pixels_scattered + w->bytes ==
                    0);
}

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

int main(int argc, char **argv)
{
    static const firn_geometry STRETCHED = {24, 4, {{1.03, 0.02}, {0.01, 0.98}}};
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
    for (size_t i = 0; i < sizeof pruned / sizeof *pruned; i++)
        add_test("pruned", pruned[i].name, pruning_keeps_the_posterior, &pruned[i]);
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
    const recipe *global = recipe_named("global");
    add_test("device", "two_searches", searches_add_up, recipe_named("classes"));
    add_test("device", "two_searches_shift_sums", searches_add_up,
             recipe_named("class_shift_sums"));
    add_test("device", "halves", halves_stay_apart, global);
    add_test("device", "handles", handles_come_and_go, global);
    add_test("device", "handles_of_two", handles_come_and_go_on_two_devices, global);
    add_test("device", "iterations", iterations_leave_nothing_behind, global);
    add_test("device", "planar_iterations", iterations_leave_nothing_behind,
             recipe_named("planar"));
    static const recipe recurring[] = {
        {.name = "plain", .particle_count = 5, .batch_size = 2},
        {.name = "float16", .float16 = true, .aberrations = true, .fraction = true},
        {.name = "faint", .grey_scale = 1e-6, .box_px = 17},
        {.name = "tube", .tube = true},
        {.name = "noise_fill", .noise_fill = true, .float16 = true},
        {.name = "correlation", .correlation = true, .aberrations = true},
        {.name = "separate", .separate_insertion = true},
    };
    for (size_t i = 0; i < sizeof recurring / sizeof *recurring; i++)
        add_test("kept", recurring[i].name, kept_images_follow_their_particles, &recurring[i]);
    static const recipe wide = {.box_px = 72, .padding = 1, .planar = true, .psi_count = 6};
    add_test("kept", "phase", kept_images_move_by_a_phase, &wide);
    add_test("device", "filter_ends", filters_end_with_their_reference,
             recipe_named("filtered_classes"));
    add_test("device", "unreadable_image", unreadable_images_are_reported, global);
    add_test("device", "work", work_is_counted_once, global);
    return run_added_tests(argc, argv);
}
