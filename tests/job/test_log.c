#include "job/log.h"
#include "tests/base/capture.h"
#include "tests/job/command_line.h"
#include "tests/support/files.h"

static command_line line;
static firn_error err;
static firn_model *model;
static char *printed;
static const firn_iteration step = {.reviews = true, .offsets = &(firn_offsets){.count = 13}};

static void start(const char *arguments)
{
    assert_ok(parse_line(&line, arguments), &line.err);
    const firn_model_shape shape = {.box_px = 24,
                                    .shell_count = 13,
                                    .pixel_angstrom = 4,
                                    .class_count = line.settings.class_count,
                                    .half_count = line.settings.split_halves ? 2 : 1};
    assert_ok(firn_model_create(&shape, &model, &err), &err);
    model->sampling.steps = (firn_sampling_steps){2, 15, 8, 4};
    model->schedule = (firn_schedule){
        .iteration = 2, .resolution_shell = 6, .accuracy_deg = 3.5, .accuracy_angstrom = 1.25};
}

static int finish(void **state)
{
    firn_model_free(model);
    free(printed);
    model = NULL, printed = NULL;
    return firn_test_leave_folder(state);
}

static void read_back(capture captured)
{
    end_capture(captured);
    printed = firn_test_read_text("log");
}

static void a_classification_shows_its_classes(void **state)
{
    (void)state;
    start("--i p.star --o run --ref map.mrc --K 2 --iter 25");
    model->halves[0].classes[0].summary.weight = 0.25;
    model->halves[0].classes[1].summary.weight = 0.75;
    capture captured = start_capture(stdout, "log");
    firn_refine_log_expectation(&line.settings, model, &step);
    firn_refine_log_maximisation(&line.settings, model);
    read_back(captured);
    assert_contains(printed, "\n Expectation iteration 2 of 25\n");
    assert_contains(printed, "\n CurrentResolution= 16 ");
    assert_contains(printed, "\n Class shares= 0.250 0.750");
}

static void a_refinement_has_the_lines_that_users_search_for(void **state)
{
    (void)state;
    start("--i p.star --o run --ref map.mrc --auto_refine --split_random_halves");
    model->schedule.converged = true;
    capture captured = start_capture(stdout, "log");
    firn_refine_log_expectation(&line.settings, model, &step);
    firn_refine_log_maximisation(&line.settings, model);
    firn_refine_log_end(&line.settings, model, &(firn_ledger){0});
    read_back(captured);
    assert_contains(printed, "\n Expectation iteration 2\n");
    assert_contains(printed, "\n Auto-refine: Iteration= 2\n");
    assert_contains(printed, "\n Auto-refine: Resolution= 16 ");
    assert_contains(printed,
                    "\n Auto-refine: Estimated accuracy angles= 3.5 degrees; offsets= 1.25");
    assert_contains(printed, "\n Auto-refine: Angular step= 7.5 degrees; local searches= false");
    assert_contains(printed, "\n Auto-refine: Refinement has converged");
    assert_contains(printed, "\n Auto-refine: + Final resolution (without masking) is: 16\n");
}

static void an_unconverged_refinement_says_what_was_missing(void **state)
{
    (void)state;
    start("--i p.star --o run --ref map.mrc --auto_refine --split_random_halves --auto_iter_max 2");
    model->schedule.fine_enough = true;
    model->schedule.iterations_without_gain = 1;
    capture output = start_capture(stdout, "output"), captured = start_capture(stderr, "log");
    firn_refine_log_end(&line.settings, model, &(firn_ledger){0});
    end_capture(output);
    read_back(captured);
    assert_contains(printed, "--auto_iter_max 2");
    assert_contains(printed, "no final files; the poses are still changing\n");
}

static void a_mask_wider_than_the_box_draws_a_warning(void **state)
{
    (void)state;
    start("--i p.star --o run --ref map.mrc");
    capture output = start_capture(stdout, "output"), captured = start_capture(stderr, "log");
    model->shape.diameter_angstrom = 96;
    firn_refine_log_start(&line.settings, model);
    model->shape.diameter_angstrom = 200;
    firn_refine_log_start(&line.settings, model);
    end_capture(output);
    read_back(captured);
    assert_contains(printed, "--particle_diameter 200 does not suit a box of 96 ");
    assert_null(strstr(printed, "--particle_diameter 96"));
}

static void totals_add_the_iterations_but_not_the_background(void **state)
{
    (void)state;
    firn_ledger ledger = {0};
    capture captured = start_capture(stdout, "log");
    for (int iteration = 1; iteration <= 2; iteration++) {
        firn_ledger_add(&ledger, FIRN_COST_BACKEND + FIRN_STAGE_COARSE,
                        (firn_work){.seconds = 3, .products = 2e9});
        firn_ledger_add(&ledger, FIRN_COST_MAXIMISE, (firn_work){.seconds = 1});
        firn_ledger_add(&ledger, FIRN_COST_WRITE_BACKGROUND, (firn_work){.seconds = 2});
        firn_refine_log_costs(&ledger, iteration);
    }
    firn_refine_log_totals(&ledger);
    read_back(captured);
    assert_contains(printed,
                    " Time 2: all=4.000 coarse=3.000 maximise=1.000 write_background=2.000\n");
    assert_contains(printed, " Work 2: coarse.products=2e+09\n");
    assert_contains(printed, " Total coarse                6.000   75.0%      4e+09 ");
    assert_contains(printed, " Total all                   8.000  100.0% ");
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, firn_test_enter_folder, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_classification_shows_its_classes),
        IN_FOLDER(a_refinement_has_the_lines_that_users_search_for),
        IN_FOLDER(an_unconverged_refinement_says_what_was_missing),
        IN_FOLDER(a_mask_wider_than_the_box_draws_a_warning),
        IN_FOLDER(totals_add_the_iterations_but_not_the_background),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
