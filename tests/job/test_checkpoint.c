/* Checkpoints of real RELION jobs, which come without their maps and images. Whole jobs are
 * continued in tests/programs/refinement/test_continue.py. */
#include "job/restore.h"
#include "tests/job/command_line.h"

static command_line line;

/* NULL if the test data are absent. */
static firn_checkpoint *load(const char *name)
{
    firn_test_path path;
    firn_checkpoint *checkpoint = NULL;
    if (!firn_test_find_data(name, &path))
        return NULL;
    assert_ok(firn_checkpoint_open(path.text, &checkpoint, &line.err), &line.err);
    assert_ok(firn_checkpoint_load(checkpoint, false, &line.err), &line.err);
    return checkpoint;
}

static void assert_options(const firn_checkpoint *checkpoint)
{
    assert_ok(parse_line(&line, "--continue x --o run --pad 1 --particle_diameter 200 --j 6"),
              &line.err);
    const firn_settings *s = &line.settings;
    assert_ok(
        firn_settings_continue("x", &checkpoint->record.stored, false, &line.settings, &line.err),
        &line.err);
    assert_true(s->auto_refine && s->split_halves && s->solvent_correct_fsc && s->ctf);
    assert_string_equal(s->symmetry, "D2");
    assert_string_equal(s->solvent_mask_path, "MaskCreate/job020/mask.mrc");
    assert_int_equal(s->random_seed, 1622621066);
    assert_int_equal(s->engine.healpix_order, 2);
    assert_true(s->engine.offset_range_px == 5 && s->engine.offset_step_px == 2);
    assert_int_equal(s->engine.padding, 1);
    assert_int_equal(s->engine.thread_count, 6);
    assert_false(s->renewed.steps || s->renewed.sigmas);
}

static void assert_model(const firn_checkpoint *checkpoint)
{
    firn_particles *particles = NULL;
    assert_ok(
        firn_particles_load(checkpoint->data_path, &line.settings.particles, &particles, &line.err),
        &line.err);
    const firn_model_shape shape = {.box_px = 256,
                                    .shell_count = 129,
                                    .class_count = 1,
                                    .half_count = 2,
                                    .optics_group_count = particles->optics_count,
                                    .scale_group_count = particles->scale_group_count,
                                    .particle_count = particles->count};
    firn_model *model = NULL;
    assert_ok(firn_model_create(&shape, &model, &line.err), &line.err);
    for (int64_t id = 0; id < particles->count; id++)
        model->half_of[id] = (uint8_t)(particles->half[id] - 1);
    assert_ok(firn_checkpoint_restore_half(checkpoint, particles, 0, model, &line.err), &line.err);
    const firn_half_model *half = &model->halves[0];
    assert_true(half->group_scale[0] == 0.919159 && half->group_scale[23] == 0.987916);
    assert_true(half->norm_average == 0.473815 && half->classes[0].ssnr[13] == 751.705299);
    /* The mean of its 24 groups, weighted by their rlnGroupNrParticles. */
    assert_true(fabs(half->noise[4] - 3.415422e-06) < 1e-12);
    firn_model_free(model);
    firn_particles_free(particles);
}

static void a_refinement_of_relion_4_gives_its_options_and_model(void **state)
{
    (void)state;
    firn_checkpoint *checkpoint = load("formats/relion4_refine3d/run_it016_optimiser.star");
    if (!checkpoint) {
        skip();
        return;
    }
    assert_int_equal(checkpoint->iteration, 16);
    assert_null(firn_checkpoint_foreign_kind(checkpoint));
    assert_null(firn_stored_unsupported(&checkpoint->record.stored, NULL));
    assert_options(checkpoint);
    assert_model(checkpoint);
    firn_checkpoint_free(checkpoint);
}

static void a_2d_classification_of_relion_5_is_recognised(void **state)
{
    (void)state;
    firn_checkpoint *checkpoint = load("formats/relion5_class2d/run_it025_optimiser.star");
    if (!checkpoint) {
        skip();
        return;
    }
    assert_int_equal(checkpoint->class_count, 50);
    assert_true(checkpoint->planar);
    assert_null(firn_checkpoint_foreign_kind(checkpoint));
    firn_checkpoint_free(checkpoint);
}

/* The identity is stored in checkpoints, so its value is part of their format. */
static void a_lines_identity_ignores_order_and_resources(void **state)
{
    (void)state;
    const char *const lines[] = {"--i a --ref b --o run --ctf",
                                 "--ctf --ref b --i a --o other --j 4 --pool 3 --resume",
                                 "--i b --ref a --o run --ctf"};
    for (int i = 0; i < 3; i++) {
        assert_ok(parse_line(&line, lines[i]), &line.err);
        assert_int_equal(firn_line_identity(line.settings.typed) == 0x91a9f834u, i < 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refinement_of_relion_4_gives_its_options_and_model),
        cmocka_unit_test(a_2d_classification_of_relion_5_is_recognised),
        cmocka_unit_test(a_lines_identity_ignores_order_and_resources),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
