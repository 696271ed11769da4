#include "job/refinement.h"
#include "methods/auto_refine/method.h"
#include "methods/auto_refine/schedule.h"
#include "methods/helix/poses.h"
#include "tests/engine/small_model.h"

#define AUTO "--auto_refine --split_random_halves --particle_diameter 200 "

static firn_team team;
static firn_refinement job;

/* The model, in an engine that has the methods of these flags. */
static void open_job(small_model *m, int box_px, const char *flags)
{
    small_model_open(m, box_px, flags);
    team = firn_team_of_one();
    job = (firn_refinement){.settings = m->settings,
                            .engine = {.options = *m->options, .team = &team, .model = m->model}};
    assert_ok(firn_refinement_add_methods(&job, &m->line.err), &m->line.err);
    m->options = &job.engine.options;
}

static void close_job(void)
{
    firn_refinement_release(&job);
}

static void begin_iteration(small_model *m)
{
    firn_schedule_advance(m->options, m->model);
    assert_ok(
        firn_iteration_call_methods(&job.engine, &(firn_iteration){0}, FIRN_DECIDE, &m->line.err),
        &m->line.err);
    firn_schedule_set_sizes(m->options, m->model);
}

static void resolve_up_to(firn_model *model, int class_index, int shell)
{
    for (int j = 0; j < model->shape.shell_count; j++)
        model->halves[0].classes[class_index].ssnr[j] = j <= shell ? 2 : 0.5;
}

/* The state after an iteration that gained nothing and moved nothing. */
static void stall(firn_model *model)
{
    model->schedule.iteration = 5;
    model->schedule.resolution_shell = 10;
    model->schedule.iterations_without_gain = model->schedule.iterations_without_change = 1;
    model->schedule.accuracy_deg = 1;
    model->schedule.accuracy_angstrom = 2.83;
    model->schedule.changes.offset_angstrom = 2.27;
}

static void the_coarse_size_follows_the_angular_step(void **state)
{
    (void)state;
    const struct {
        const char *flags;
        int coarse, alignment;
    } cases[] = {{"", 14, 30},
                 {"--coarse_size 10", 10, 30},
                 {"--healpix_order 3", 30, 30},
                 {"--oversampling 0", 30, 30},
                 {"--strict_highres_exp 12", 16, 16}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        small_model m;
        char flags[128];
        snprintf(flags, sizeof flags, "--particle_diameter 66 --healpix_order 1 %s",
                 cases[i].flags);
        open_job(&m, 32, flags);
        m.model->schedule.resolution_shell = 5;
        begin_iteration(&m);
        assert_int_equal(m.model->schedule.current_size, 30);
        assert_int_equal(m.model->schedule.coarse_size, cases[i].coarse);
        assert_int_equal(m.model->schedule.alignment_size, cases[i].alignment);
        close_job();
    }
}

static void the_resolution_is_that_of_the_best_class_within_bounds(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 64, "--K 2");
    const int cases[][3] = {{7, 12, 12}, {2, 1, 5}, {32, 3, 31}};
    for (int i = 0; i < 3; i++) {
        resolve_up_to(m.model, 0, cases[i][0]);
        resolve_up_to(m.model, 1, cases[i][1]);
        m.model->halves[0].classes[1].ssnr[25] = 9; /* after a gap, which ends the run */
        firn_schedule_update_resolution(m.options, m.model);
        assert_int_equal(m.model->schedule.resolution_shell, cases[i][2]);
    }
    close_job();
}

static void auto_refinement_looks_past_a_dip_if_it_gains_four_shells(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 64, AUTO);
    for (int beyond = 13; beyond <= 14; beyond++) {
        resolve_up_to(m.model, 0, 10);
        m.model->halves[0].classes[0].ssnr[beyond] = 2;
        firn_schedule_update_resolution(m.options, m.model);
        assert_int_equal(m.model->schedule.resolution_shell, beyond == 14 ? 14 : 10);
    }
    close_job();
}

static void the_first_filter_sets_the_resolution_until_a_likelihood_has(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 64, "--particle_diameter 100 --ini_high 30 --firstiter_cc");
    resolve_up_to(m.model, 0, 12);
    const int shells[] = {6, 6, 12}, without_gain[] = {0, 1, 0};
    for (int iteration = 0; iteration < 3; iteration++) {
        firn_schedule_update_resolution(m.options, m.model);
        assert_int_equal(m.model->schedule.resolution_shell, shells[iteration]);
        assert_int_equal(m.model->schedule.iterations_without_gain, without_gain[iteration]);
        begin_iteration(&m);
    }
    close_job();
}

static void the_margin_of_the_size_follows_the_fsc(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 160, AUTO);
    firn_model *model = m.model;
    stall(model);
    resolve_up_to(model, 0, 19);
    for (int j = 0; j < 29; j++)
        model->halves[0].classes[0].fsc[j] = j < 20 ? 0.9 : 0.3;
    model->schedule.current_size = 70;
    firn_schedule_update_resolution(m.options, model);
    assert_int_equal(model->schedule.size_increment, 29 - 20 + 5);
    assert_int_equal(firn_schedule_next_size(model), 2 * (19 + 14));

    model->schedule.current_size = 58;
    firn_schedule_update_resolution(m.options, model);
    assert_true(model->schedule.high_fsc_at_limit);
    assert_int_equal(firn_schedule_next_size(model), 2 * (19 + 14));
    model->halves[0].average_pmax = 0.2;
    assert_int_equal(firn_schedule_next_size(model), 2 * (19 + 160 / 8));
    close_job();
}

static void a_stalled_sampling_becomes_finer_and_then_local(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 64, AUTO "--healpix_order 2 --offset_range 2 --offset_step 2");
    const firn_sampling *sampling = &m.model->sampling;
    stall(m.model);
    firn_sampling_update(m.options, m.model);
    assert_int_equal(sampling->steps.healpix_order, 3);
    assert_close(sampling->steps.psi_step_deg, 7.5, 1e-12);
    assert_close(sampling->steps.offset_step_angstrom, 3, 1e-12);
    assert_close(sampling->steps.offset_range_angstrom, 7.8, 1e-12);
    assert_false(sampling->local);

    firn_sampling_update(m.options, m.model); /* the counters start afresh */
    assert_int_equal(sampling->steps.healpix_order, 3);

    stall(m.model);
    firn_sampling_update(m.options, m.model);
    assert_true(sampling->local);
    assert_close(sampling->sigma_psi_deg, 3.75, 1e-12);
    assert_int_equal(sampling->original.healpix_order, 2);
    close_job();
}

static int order_after_update(const char *flags, int without_gain, int without_change)
{
    small_model m;
    open_job(&m, 64, flags);
    stall(m.model);
    m.model->schedule.resolution_shell = 31; /* calls for steps of 3.5 degrees */
    m.model->schedule.iterations_without_gain = without_gain;
    m.model->schedule.iterations_without_change = without_change;
    firn_sampling_update(m.options, m.model);
    int order = m.model->sampling.steps.healpix_order;
    close_job();
    return order;
}

/* From a poor reference the FSC falls at first. Order 3, the last global one, has steps of 7.5. */
static void a_stall_ends_the_global_search_only_once_poses_are_found(void **state)
{
    (void)state;
    const struct {
        double turn_deg;
        int iterations_without_change;
        bool ends;
    } cases[] = {{38, 0, false}, {3, 0, false}, {2, 0, true}, {38, 1, true}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        small_model m;
        open_job(&m, 64, AUTO "--healpix_order 3");
        stall(m.model);
        m.model->sampling.off_grid = true;
        m.model->schedule.changes.orientation_deg = cases[i].turn_deg;
        m.model->schedule.iterations_without_change = cases[i].iterations_without_change;
        firn_off_grid_update_sampling(m.options, m.model);
        assert_int_equal(m.model->schedule.fine_enough, cases[i].ends);
        assert_int_equal(m.model->sampling.local, cases[i].ends);
        close_job();
    }
}

static void each_flag_waives_one_condition_for_a_finer_sampling(void **state)
{
    (void)state;
    assert_int_equal(order_after_update(AUTO, 0, 1), 2);
    assert_int_equal(order_after_update(AUTO, 1, 0), 2);
    assert_int_equal(order_after_update(AUTO "--auto_ignore_angles", 1, 0), 3);
    assert_int_equal(order_after_update(AUTO "--auto_ignore_angles", 0, 1), 2);
    assert_int_equal(order_after_update(AUTO "--auto_resol_angles", 0, 1), 3);
    assert_int_equal(order_after_update(AUTO "--auto_resol_angles --healpix_order 3", 0, 1), 3);
    assert_int_equal(order_after_update("--particle_diameter 200", 1, 1), 2);
}

static void a_fine_enough_sampling_converges_at_full_size(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 65, AUTO "--exhaustive");
    firn_schedule *schedule = &m.model->schedule;
    stall(m.model);
    schedule->accuracy_deg = 10.1;
    begin_iteration(&m);
    assert_false(schedule->converged);
    firn_sampling_update(m.options, m.model);
    assert_true(schedule->fine_enough);
    assert_int_equal(m.model->sampling.steps.healpix_order, 2);

    schedule->iterations_without_gain = 0;
    begin_iteration(&m);
    assert_false(schedule->converged);
    assert_int_equal(schedule->current_size, 40);

    schedule->iterations_without_gain = 1;
    begin_iteration(&m);
    assert_true(schedule->converged);
    assert_int_equal(schedule->current_size, 64);
    close_job();
}

/* The fine steps are 7.5 degrees and 3 A. */
static void changes_settle_when_small_or_no_longer_falling(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 64, AUTO);
    const struct {
        firn_changes changes;
        int settled;
    } course[] = {{{40, 4, 0}, 0},  {{20, 4, 0}, 0},  {{19.5, 4, 0}, 1},
                  {{2.9, 5, 0}, 2}, {{2.9, 2, 0}, 0}, {{1, 1.1, 0}, 1}};
    for (size_t i = 0; i < sizeof course / sizeof *course; i++) {
        firn_schedule_record_changes(m.options, course[i].changes, m.model);
        assert_int_equal(m.model->schedule.iterations_without_change, course[i].settled);
    }
    close_job();
}

static void changes_are_judged_by_the_first_sampling_from_the_second_iteration(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 64, AUTO);
    m.model->sampling.steps.healpix_order += 2;
    m.model->sampling.steps.offset_step_angstrom /= 4;
    firn_schedule_record_changes(m.options, (firn_changes){2.9, 1.1, 0}, m.model);
    assert_int_equal(m.model->schedule.iterations_without_change, 0);
    firn_schedule_record_changes(m.options, (firn_changes){2, 0.8, 0}, m.model);
    assert_int_equal(m.model->schedule.iterations_without_change, 1);
    close_job();
}

static void halves_are_never_joined_beyond_the_resolution(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 64, AUTO "--low_resol_join_halves 30");
    m.model->schedule.resolution_shell = 12;
    assert_int_equal(firn_auto_refine_join_shell(m.line.settings.join_halves_angstrom, m.model), 7);
    m.model->schedule.resolution_shell = 5;
    assert_int_equal(firn_auto_refine_join_shell(m.line.settings.join_halves_angstrom, m.model), 5);
    m.line.settings.join_halves_angstrom = 0;
    assert_int_equal(firn_auto_refine_join_shell(m.line.settings.join_halves_angstrom, m.model),
                     -1);
    close_job();
}

static void subsets_grow_in_three_phases(void **state)
{
    (void)state;
    const int64_t cases[][3] = {{100000, 5, 3000}, {100000, 6, 9000}, {100000, 11, 30000},
                                {20000, 15, 9000}, {100000, 16, 0},   {9000, 6, 0}};
    small_model m;
    open_job(&m, 32, "--K 2 --iter 20 --fast_subsets");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        m.model->shape.particle_count = cases[i][0];
        m.model->schedule.iteration = (int)cases[i][1] - 1;
        begin_iteration(&m);
        assert_int_equal(m.model->schedule.subset_size, cases[i][2]);
    }
    close_job();
}

static void each_subset_is_drawn_afresh_unless_the_seed_is_zero(void **state)
{
    (void)state;
    enum { COUNT = 1000, SIZE = 300 };
    firn_model model = {.shape.particle_count = COUNT, .schedule.subset_size = SIZE, .seed = 1};
    bool chosen[3][COUNT];
    for (int i = 0; i < 3; i++) {
        model.schedule.iteration = i + 1;
        model.seed = i < 2;
        firn_schedule_choose_subset(&model, chosen[i]);
    }
    int first = 0, both = 0;
    for (int id = 0; id < COUNT; id++) {
        first += chosen[0][id];
        both += chosen[0][id] && chosen[1][id];
        assert_true(chosen[2][id] == (id < SIZE));
    }
    assert_int_equal(first, SIZE);
    assert_close(both, 90, 27); /* four standard deviations */
}

static void a_classification_is_sampled_no_finer_than_its_accuracy(void **state)
{
    (void)state;
    const struct {
        double accuracy_deg, accuracy_angstrom;
        int order;
        double step_angstrom;
    } cases[] = {{20, 5, 1, 8}, {10, 20, 2, 0.95 * 18}, {1, 1, 3, 6}};
    small_model m;
    open_job(&m, 32, "--K 2 --healpix_order 3 --allow_coarser_sampling");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        m.model->schedule.accuracy_deg = cases[i].accuracy_deg;
        m.model->schedule.accuracy_angstrom = cases[i].accuracy_angstrom;
        firn_sampling_update(m.options, m.model);
        assert_int_equal(m.model->sampling.steps.healpix_order, cases[i].order);
        assert_close(m.model->sampling.steps.psi_step_deg, 60.0 / (1 << cases[i].order), 1e-12);
        assert_close(m.model->sampling.steps.offset_step_angstrom, cases[i].step_angstrom, 1e-12);
    }
    close_job();
}

static void automatic_sampling_refines_a_classification_but_never_ends_it(void **state)
{
    (void)state;
    small_model m;
    open_job(&m, 32, "--auto_sampling --healpix_order 3");
    stall(m.model);
    firn_sampling_update(m.options, m.model);
    assert_int_equal(m.model->sampling.steps.healpix_order, 4);
    assert_true(m.model->sampling.local);
    stall(m.model);
    m.model->schedule.fine_enough = true;
    begin_iteration(&m);
    assert_false(m.model->schedule.converged);
    close_job();
}

static void a_helix_turns_local_with_a_wider_rot_and_its_own_tilt(void **state)
{
    (void)state;
    small_model m;
    small_model_open(&m, 128,
                     AUTO "--healpix_order 3 --sigma_tilt 5 --sigma_psi 3 --helix "
                          "--helical_outer_diameter 150 --helical_keep_tilt_prior_fixed "
                          "--helical_twist_initial 120 --helical_rise_initial 12");
    firn_sampling *sampling = &m.model->sampling;
    m.options->auto_sampling = true;
    firn_axial_grid axial =
        firn_helix_follow_sampling(&m.settings->helix, m.options, NULL, sampling);
    assert_false(firn_sampling_in_local_phase(m.options, sampling));
    assert_close(axial.step_angstrom, 4, 1e-12);
    stall(m.model);
    assert_int_equal(firn_sampling_update(m.options, m.model), FIRN_SAMPLING_REFINED);
    axial = firn_helix_follow_sampling(&m.settings->helix, m.options, &axial, sampling);
    assert_true(firn_sampling_in_local_phase(m.options, sampling));
    assert_close(axial.step_angstrom, 2, 1e-12);
    assert_close(sampling->sigma_psi_deg, 3.75, 1e-12);
    assert_close(sampling->sigma_tilt_deg, 5, 0);
    assert_close(sampling->sigma_rot_deg, 3.75 * ceil(120.0 * 2 / (6 * 12 * 1.875)), 1e-12);
    firn_model_free(m.model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_coarse_size_follows_the_angular_step),
        cmocka_unit_test(the_resolution_is_that_of_the_best_class_within_bounds),
        cmocka_unit_test(auto_refinement_looks_past_a_dip_if_it_gains_four_shells),
        cmocka_unit_test(the_first_filter_sets_the_resolution_until_a_likelihood_has),
        cmocka_unit_test(the_margin_of_the_size_follows_the_fsc),
        cmocka_unit_test(a_stalled_sampling_becomes_finer_and_then_local),
        cmocka_unit_test(a_stall_ends_the_global_search_only_once_poses_are_found),
        cmocka_unit_test(each_flag_waives_one_condition_for_a_finer_sampling),
        cmocka_unit_test(a_fine_enough_sampling_converges_at_full_size),
        cmocka_unit_test(changes_settle_when_small_or_no_longer_falling),
        cmocka_unit_test(changes_are_judged_by_the_first_sampling_from_the_second_iteration),
        cmocka_unit_test(halves_are_never_joined_beyond_the_resolution),
        cmocka_unit_test(subsets_grow_in_three_phases),
        cmocka_unit_test(each_subset_is_drawn_afresh_unless_the_seed_is_zero),
        cmocka_unit_test(a_classification_is_sampled_no_finer_than_its_accuracy),
        cmocka_unit_test(automatic_sampling_refines_a_classification_but_never_ends_it),
        cmocka_unit_test(a_helix_turns_local_with_a_wider_rot_and_its_own_tilt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
