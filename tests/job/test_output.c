#include "base/log.h"
#include "io/mrc.h"
#include "job/output/output.h"
#include "tests/job/command_line.h"
#include "tests/support/files.h"

enum { BOX = 24, SHELLS = BOX / 2 + 1, DIRECTIONS = 48 };

#define CLASSIFY "--i p.star --ref map.mrc --K 2 --iter 3 "
#define REFINE "--i p.star --ref map.mrc --auto_refine --split_random_halves "

static const char particles_text[] = "data_optics\n\nloop_\n_rlnOpticsGroup\n_rlnImagePixelSize\n"
                                     "_rlnImageSize\n_rlnVoltage\n_rlnSphericalAberration\n"
                                     "1 4 24 300 2.7\n2 4 24 200 2.7\n\n"
                                     "data_particles\n\nloop_\n_rlnImageName\n_rlnMicrographName\n"
                                     "_rlnOpticsGroup\n_rlnClassNumber\n_myNote\n"
                                     "1@s.mrcs a.mrc 2 7 'first one'\n"
                                     "2@s.mrcs b.mrc 1 7 second\n"
                                     "3@s.mrcs c.mrc 2 7 third\n";

static command_line line;
static firn_error err;
static firn_particles *particles;
static firn_model *model;
static firn_output *output;
static firn_star *star; /* the file that was read last */
static float maps[4][BOX * BOX * BOX];

static void fill_half(int h)
{
    firn_half_model *half = &model->halves[h];
    for (int c = 0; c < model->shape.class_count; c++) {
        half->classes[c].map = maps[h + c];
        half->classes[c].summary.weight = 1.0 / model->shape.class_count;
        half->classes[c].tau2[1] = 0.001234567;
    }
    for (int i = 0; i < 2 * SHELLS; i++)
        half->noise[i] = 100 * h + i;
}

static void start(const char *arguments)
{
    firn_test_write_text("p.star", particles_text);
    assert_ok(parse_line(&line, arguments), &line.err);
    assert_ok(firn_particles_load("p.star", &line.settings.particles, &particles, &err), &err);
    const firn_model_shape shape = {.box_px = BOX,
                                    .shell_count = SHELLS,
                                    .pixel_angstrom = 4,
                                    .class_count = line.settings.class_count,
                                    .half_count = line.settings.split_halves ? 2 : 1,
                                    .optics_group_count = 2,
                                    .scale_group_count = 3,
                                    .particle_count = 3};
    assert_ok(firn_model_create(&shape, &model, &err), &err);
    model->sampling.steps = (firn_sampling_steps){1, 30, 8, 4};
    model->schedule = (firn_schedule){.iteration = 1, .resolution_shell = 6};
    for (int m = 0; m < 4; m++)
        maps[m][5] = (float)m + 1;
    for (int h = 0; h < shape.half_count; h++)
        fill_half(h);

    int32_t pixels[DIRECTIONS];
    for (int d = 0; d < DIRECTIONS; d++)
        pixels[d] = d;
    assert_ok(firn_model_set_directions(model, pixels, DIRECTIONS, &err), &err);
    assert_ok(firn_output_open(&line.settings, particles, NULL, &output, &err), &err);
}

static int finish(void **state)
{
    firn_output_close(output);
    firn_model_free(model);
    firn_particles_free(particles);
    firn_star_free(star);
    output = NULL, model = NULL, particles = NULL, star = NULL;
    return firn_test_leave_folder(state);
}

static firn_status write_set(void)
{
    FIRN_TRY(firn_output_submit(output, model, &err));
    return firn_output_wait(output, 0, &err);
}

/* Hidden files count too. */
static void assert_files(const char *expected)
{
    struct dirent **entries = NULL;
    int count = scandir("job", &entries, NULL, alphasort);
    assert_that(count >= 2);
    firn_text names = {0};
    for (int i = 0; i < count; i++) {
        if (i >= 2)
            firn_text_printf(&names, "%s ", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    assert_string_equal(expected, firn_text_string(&names));
    firn_text_free(&names);
}

static const firn_table *block(const char *path, const char *name)
{
    firn_star_free(star);
    assert_ok(firn_star_read(path, &star, &err), &err);
    firn_table *table = NULL;
    assert_ok(firn_star_require(star, name, &table, &err), &err);
    return table;
}

static double number(const firn_table *table, const char *label, int64_t row)
{
    double value = 0;
    int64_t integer = 0;
    assert_that(firn_table_has(table, label));
    if (firn_table_type(table, firn_table_find(table, label)) == FIRN_STAR_INTEGER)
        assert_ok(firn_table_get_integer(table, label, row, &integer, &err), &err);
    else
        assert_ok(firn_table_get_real(table, label, row, &value, &err), &err);
    return value + (double)integer;
}

static const char *text(const firn_table *table, const char *label, int64_t row)
{
    const char *value = NULL;
    assert_ok(firn_table_get_text(table, label, row, &value, &err), &err);
    return value;
}

static void assert_map(const char *path, int index)
{
    firn_mrc map;
    assert_ok(firn_mrc_read_map(path, false, &map, &err), &err);
    assert_close(map.pixel_angstrom, 4, 1e-6);
    assert_memory_equal(maps[index], map.values, sizeof maps[index]);
    firn_mrc_free(&map);
}

static void a_classification_has_relions_files(void **state)
{
    (void)state;
    start(CLASSIFY "--o job/run");
    assert_ok(write_set(), &err);
    assert_files("run_it001_class001.mrc run_it001_class001_angdist.bild run_it001_class002.mrc "
                 "run_it001_class002_angdist.bild run_it001_data.star run_it001_model.star "
                 "run_it001_optimiser.star run_it001_sampling.star ");
    assert_map("job/run_it001_class002.mrc", 1);
    assert_true(firn_output_take_work(output).bytes > 2.0 * sizeof maps[0]);
}

static void a_refinement_has_halves_and_then_final_files(void **state)
{
    (void)state;
    start(REFINE "--o job/run --flush_interval 3600"); /* the first set is not flushed */
    for (int id = 0; id < 3; id++)
        particles->half[id] = 1 + id % 2;
    model->half_of[1] = 1;
    assert_ok(firn_output_submit(output, model, &err), &err);
    model->schedule.converged = true;
    model->halves[0].classes[0].unfiltered = maps[2];
    model->halves[1].classes[0].unfiltered = maps[3];
    assert_ok(write_set(), &err);
    assert_files("run_class001.mrc run_class001_angdist.bild run_data.star "
                 "run_half1_class001_unfil.mrc run_half2_class001_unfil.mrc run_it001_data.star "
                 "run_it001_half1_class001.mrc run_it001_half1_class001_angdist.bild "
                 "run_it001_half1_model.star run_it001_half2_class001.mrc "
                 "run_it001_half2_class001_angdist.bild run_it001_half2_model.star "
                 "run_it001_optimiser.star run_it001_sampling.star run_model.star "
                 "run_optimiser.star run_sampling.star ");
    assert_map("job/run_it001_half2_class001.mrc", 1);
    assert_map("job/run_half2_class001_unfil.mrc", 3);
    const firn_table *final = block("job/run_optimiser.star", "optimiser_general");
    assert_close(number(final, "rlnCurrentIteration", 0), -1, 0);
    assert_close(number(final, "rlnDoSplitRandomHalves", 0), 0, 0);
    assert_string_equal(
        "job/run_it001_half2_model.star",
        text(block("job/run_it001_optimiser.star", "optimiser_general"), "rlnModelStarFile2", 0));
    assert_close(number(block("job/run_it001_half2_model.star", "model_optics_group_1"),
                        "rlnSigma2Noise", 0),
                 100, 0);
    const firn_table *table = block("job/run_data.star", "particles");
    assert_true(number(table, "rlnRandomSubset", 0) == 1 &&
                number(table, "rlnRandomSubset", 1) == 2);
}

static void particles_keep_their_columns_and_gain_their_poses(void **state)
{
    (void)state;
    start(CLASSIFY "--o job/run");
    model->schedule.iteration = 0;
    model->assignments[2].class_index = -1;
    assert_ok(firn_output_submit(output, model, &err), &err);
    model->schedule.iteration = 1;
    model->assignments[2] = (firn_assignment){1, 2, 3, 4, 5, 0, 6, 7, 8, 8, 10};
    assert_ok(write_set(), &err);

    const firn_table *table = block("job/run_it000_data.star", "particles");
    assert_close(number(table, "rlnClassNumber", 2), 7, 0);
    assert_close(number(table, "rlnAngleRot", 2), 0, 0);

    const char *const labels[] = {"rlnAngleRot",
                                  "rlnAngleTilt",
                                  "rlnAnglePsi",
                                  "rlnOriginXAngst",
                                  "rlnOriginYAngst",
                                  "rlnNormCorrection",
                                  "rlnLogLikeliContribution",
                                  "rlnMaxValueProbDistribution",
                                  "rlnClassNumber",
                                  "rlnNrOfSignificantSamples"};
    table = block("job/run_it001_data.star", "particles");
    for (int i = 0; i < 10; i++)
        assert_close(number(table, labels[i], 2), i + 1, 0);
    assert_close(number(table, "rlnGroupNumber", 2), 3, 0);
    assert_string_equal("first one", text(table, "myNote", 0));
    assert_false(firn_table_has(table, "rlnRandomSubset"));
    assert_false(firn_table_has(particles->table, "rlnAngleRot"));
}

static void the_model_has_noise_for_both_kinds_of_group(void **state)
{
    (void)state;
    const char *path = "job/run_it001_model.star";
    start(CLASSIFY "--o job/run");
    assert_ok(write_set(), &err);
    assert_close(number(block(path, "model_general"), "rlnCurrentResolution", 0), 16, 0);
    assert_close(number(block(path, "model_general"), "rlnNrOpticsGroups", 0), 2, 0);
    assert_close(number(block(path, "model_class_2"), "rlnReferenceTau2", 1), 0.001234567, 0);
    assert_close(number(block(path, "model_optics_group_2"), "rlnSigma2Noise", 3), SHELLS + 3, 0);
    assert_close(number(block(path, "model_group_1"), "rlnSigma2Noise", 3), SHELLS + 3, 0);
    assert_close(number(block(path, "model_group_2"), "rlnSigma2Noise", 3), 3, 0);
    assert_close(number(block(path, "model_group_3"), "rlnResolution", 3), 1 / 32.0, 0);
    assert_int_equal(DIRECTIONS, firn_table_row_count(block(path, "model_pdf_orient_class_2")));
}

static void the_directions_follow_the_sampling(void **state)
{
    (void)state;
    start(CLASSIFY "--o job/run");
    assert_ok(firn_output_submit(output, model, &err), &err);
    model->schedule.iteration = 2;
    model->sampling.steps.healpix_order = 0;
    assert_ok(firn_model_set_directions(model, (const int32_t[]){0, 4}, 2, &err), &err);
    assert_ok(write_set(), &err);
    assert_int_equal(DIRECTIONS, firn_table_row_count(
                                     block("job/run_it001_sampling.star", "sampling_directions")));
    const firn_table *table = block("job/run_it002_sampling.star", "sampling_directions");
    assert_int_equal(2, firn_table_row_count(table));
    assert_close(number(table, "rlnAngleRot", 0), 45, 0);
    assert_close(number(table, "rlnAngleTilt", 1), 90, 0);
}

/* RELION 3.1.3 draws the fullest direction with these numbers, if that is the first. */
static void cylinders_are_relions(void **state)
{
    (void)state;
    start(CLASSIFY "--o job/run");
    memset(model->halves[0].direction_weight, 0, DIRECTIONS * sizeof(double));
    model->halves[0].direction_weight[0] = 0.5;
    assert_ok(write_set(), &err);
    firn_test_assert_file_holds("job/run_it001_class001_angdist.bild",
                                ".color 1 0 0\n.cylinder 80 80 64 89.6 89.6 68.8 6.28319\n");
}

static void the_users_text_stays_text(void **state)
{
    (void)state;
    start(CLASSIFY "--o job/my~'run'~#1 --scratch_dir a\ndata_injected");
    assert_ok(write_set(), &err);
    const firn_table *table = block("job/my 'run' #1_it001_optimiser.star", "optimiser_general");
    assert_int_equal(1, firn_star_block_count(star));
    assert_string_equal("job/my 'run' #1_it001_model.star", text(table, "rlnModelStarFile", 0));
    assert_map(
        text(block("job/my 'run' #1_it001_model.star", "model_classes"), "rlnReferenceImage", 1),
        1);
}

static void a_failed_set_has_no_optimiser_file(void **state)
{
    (void)state;
    start(CLASSIFY "--o job/run");
    assert_ok(write_set(), &err);
    model->schedule.iteration = 2;
    firn_test_write_text("job/run_it002_optimiser.star", "from an earlier run");

    rlim_t usual = firn_test_limit_file_size(sizeof maps[0] / 2);
    firn_status status = write_set();
    firn_test_limit_file_size(usual);
    assert_int_equal(FIRN_IO_ERROR, status);
    assert_contains(err.message, "job/run_it002_class00");
    assert_false(firn_file_exists("job/run_it002_optimiser.star"));
    assert_false(firn_file_exists("job/run_it002_class001.mrc"));

    assert_fails(firn_output_submit(output, model, &err), &err, "File too large");
    firn_output_name_checkpoint(output, &err);
    assert_contains(err.message, "job/run_it001_optimiser.star");
}

static void values_that_are_not_finite_are_never_written(void **state)
{
    (void)state;
    start(CLASSIFY "--o job/run");
    model->halves[0].noise[2] = NAN;
    assert_int_equal(FIRN_NUMERIC_ERROR, write_set());
    assert_contains(err.message, "job/run_it001_model.star");
    assert_contains(err.message, "rlnSigma2Noise");
    assert_false(firn_file_exists("job/run_it001_model.star"));
    assert_false(firn_file_exists("job/run_it001_optimiser.star"));
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, firn_test_enter_folder, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_classification_has_relions_files),
        IN_FOLDER(a_refinement_has_halves_and_then_final_files),
        IN_FOLDER(particles_keep_their_columns_and_gain_their_poses),
        IN_FOLDER(the_model_has_noise_for_both_kinds_of_group),
        IN_FOLDER(the_directions_follow_the_sampling),
        IN_FOLDER(cylinders_are_relions),
        IN_FOLDER(the_users_text_stays_text),
        IN_FOLDER(a_failed_set_has_no_optimiser_file),
        IN_FOLDER(values_that_are_not_finite_are_never_written),
    };
    firn_log_set_level(FIRN_LOG_WARNINGS);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
