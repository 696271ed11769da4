#include "base/log.h"
#include "job/settings/table.h"
#include "tests/job/command_line.h"

#define BASIC "--i p.star --o run --ref map.mrc "

static command_line line;

static const firn_settings *accepted(const char *text)
{
    assert_ok(parse_line(&line, text), &line.err);
    return &line.settings;
}

static void defaults_are_those_of_relion_5(void **state)
{
    (void)state;
    const firn_settings *s = accepted(BASIC);
    assert_int_equal(1, s->class_count);
    assert_int_equal(50, s->engine.iteration_count);
    assert_int_equal(2, s->engine.padding);
    assert_int_equal(5, s->engine.mask_edge_px);
    assert_int_equal(2, s->engine.healpix_order);
    assert_int_equal(1, s->engine.oversampling);
    assert_int_equal(10, s->engine.size_increment);
    assert_int_equal(4, s->engine.auto_local_healpix_order);
    assert_int_equal(999, s->auto_iteration_limit);
    assert_int_equal(1000, s->noise_particle_count);
    assert_int_equal(-1, s->random_seed);
    assert_int_equal(-1, s->max_memory_bytes);
    assert_close(s->engine.tau2_fudge, 1, 0);
    assert_close(s->engine.offset_range_px, 6, 0);
    assert_close(s->engine.offset_step_px, 2, 0);
    assert_close(s->engine.adaptive_fraction, 0.999, 0);
    assert_close(s->engine.perturbation, 0.5, 0);
    assert_close(s->sigma_offset_angstrom, 10, 0);
    assert_close(s->engine.tilt_limit_deg, -91, 0);
    assert_false(s->ctf || s->engine.local_search || s->engine.correct_norm ||
                 s->engine.ctf_uncorrected_reference);
    assert_null(s->gpu);
    assert_null(s->solvent_mask_path);
}

static void the_guis_class3d_line_works(void **state)
{
    (void)state;
    const firn_settings *s = accepted(
        "--o Class3D/job011/run --i Select/job009/particles.star --ref initial_model.mrc "
        "--firstiter_cc --trust_ref_size --ini_high 60 --dont_combine_weights_via_disc --pool 3 "
        "--pad 1 --ctf --iter 25 --tau2_fudge 4 --particle_diameter 200 --K 4 --flatten_solvent "
        "--zero_mask --oversampling 1 --healpix_order 3 --offset_range 5 --offset_step 1 --sym C1 "
        "--norm --scale --j 6 --gpu ~ --pipeline_control Class3D/job011/");
    assert_string_equal("Class3D/job011/run", s->output_root);
    assert_string_equal("Select/job009/particles.star", s->particles_path);
    assert_string_equal("initial_model.mrc", s->reference_path);
    assert_string_equal("Class3D/job011/", s->pipeline_control);
    assert_string_equal("", s->gpu);
    assert_true(s->engine.first_iteration_cc && s->trust_reference_size && s->ctf &&
                s->particles.need_ctf);
    assert_true(s->engine.flatten_solvent && s->engine.zero_mask && s->engine.correct_norm &&
                s->engine.correct_scale);
    assert_false(s->auto_refine || s->split_halves);
    assert_int_equal(4, s->class_count);
    assert_int_equal(25, s->engine.iteration_count);
    assert_int_equal(1, s->engine.padding);
    assert_int_equal(3, s->engine.healpix_order);
    assert_int_equal(6, s->engine.thread_count);
    assert_close(s->engine.initial_lowpass_angstrom, 60, 0);
    assert_close(s->engine.tau2_fudge, 4, 0);
    assert_close(s->particle_diameter_angstrom, 200, 0);
    assert_close(s->engine.offset_range_px, 5, 0);
    assert_close(s->engine.offset_step_px, 1, 0);
}

static void the_guis_refine3d_line_works(void **state)
{
    (void)state;
    const firn_settings *s = accepted(
        "--o Refine3D/job013/run --auto_refine --split_random_halves --i particles.star --ref "
        "class001.mrc --firstiter_cc --trust_ref_size --ini_high 60 "
        "--dont_combine_weights_via_disc --scratch_dir /ssd --pool 3 --pad 2 --skip_gridding --ctf "
        "--ctf_corrected_ref --particle_diameter 200 --flatten_solvent --zero_mask --solvent_mask "
        "mask.mrc --oversampling 1 --healpix_order 2 --auto_local_healpix_order 5 --offset_range 5 "
        "--offset_step 2 --sym D2 --low_resol_join_halves 40 --norm --scale --j 6 --gpu "
        "--pipeline_control Refine3D/job013/");
    assert_true(s->auto_refine && s->split_halves);
    assert_false(s->engine.ctf_uncorrected_reference);
    assert_string_equal("D2", s->symmetry);
    assert_string_equal("mask.mrc", s->solvent_mask_path);
    assert_string_equal("", s->gpu);
    assert_string_equal("Refine3D/job013/", s->pipeline_control);
    assert_int_equal(5, s->engine.auto_local_healpix_order);
    assert_close(s->join_halves_angstrom, 40, 0);
}

static void flags_combine_as_in_relion(void **state)
{
    (void)state;
    assert_int_equal(3, accepted(BASIC "--K 2 --K 3")->class_count);
    assert_false(accepted(BASIC "--no_norm --norm")->engine.correct_norm);
    assert_false(accepted(BASIC "--no_scale --scale")->engine.correct_scale);
    assert_false(accepted(BASIC "--only_flip_phases")->only_flip_phases);
    assert_true(accepted(BASIC "--ctf --only_flip_phases")->only_flip_phases);
    assert_true(accepted(BASIC "--preread_images")->preread_images);
    assert_false(accepted(BASIC "--max_memory 8 --preread_images")->preread_images);
    assert_null(accepted(BASIC "--solvent_mask None")->solvent_mask_path);

    const firn_settings *s = accepted(BASIC "--ini_high -1 --maxsig -1 --sigma_ang -1");
    assert_close(s->engine.initial_lowpass_angstrom, 0, 0);
    assert_int_equal(0, s->engine.max_significant);
    assert_false(s->engine.local_search);

    s = accepted(BASIC "--sigma_ang 2 --healpix_order 9");
    assert_true(s->engine.local_search);
    assert_true(s->engine.sigma_rot_deg == 2 && s->engine.sigma_tilt_deg == 2 &&
                s->engine.sigma_psi_deg == 2);
    s = accepted(BASIC "--sigma_rot 0 --sigma_tilt 5");
    assert_true(s->engine.local_search);
    assert_true(s->engine.sigma_rot_deg == 0 && s->engine.sigma_tilt_deg == 5 &&
                s->engine.sigma_psi_deg == 0);

    s = accepted(BASIC "--cs 0");
    assert_true(s->particles.has_spherical_aberration && !s->particles.has_amplitude_contrast);
}

static void sizes_are_gigabytes_or_have_a_suffix(void **state)
{
    (void)state;
    assert_int_equal(8000000000, accepted(BASIC "--max_memory 8")->max_memory_bytes);
    assert_int_equal(1500000000, accepted(BASIC "--max_memory 1.5G")->max_memory_bytes);
    assert_int_equal(500000000, accepted(BASIC "--max_memory 500MB")->max_memory_bytes);
    assert_int_equal(0, accepted(BASIC "--max_memory 0")->max_memory_bytes);
    assert_int_equal(2147483648, accepted(BASIC "--max_gpu_memory 2GiB")->max_gpu_bytes);
    assert_int_equal(100 << 20, accepted(BASIC "--free_gpu_memory 100")->spare_gpu_bytes);
}

static void errors_name_the_option_and_its_value(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {BASIC "--healpix_oder 3", "did you mean --healpix_order?"},
        {BASIC "--k 3", "did you mean --K?"},
        {BASIC "--do_norm", "unknown option --do_norm; leave it out"},
        {BASIC "--mask m.mrc", "unknown option --mask; leave it out"},
        {BASIC "--realign_movie_frames m.star", "--realign_movie_frames; leave it out"},
        {BASIC "--K=3", "--K 3"},
        {BASIC "--K 0", "--K 0"},
        {BASIC "--iter many", "--iter 'many'"},
        {BASIC "--tau2_fudge nan", "--tau2_fudge 'nan'"},
        {BASIC "--j", "--j needs a value"},
        {BASIC "--sym Q7", "--sym Q7"},
        {BASIC "--gpu 0;1", "--gpu 0;1"},
        {BASIC "--coarse_size 15", "--coarse_size 15"},
        {BASIC "--healpix_order 12", "--healpix_order 12"},
        {BASIC "--healpix_order 9", "a global search"},
        {BASIC "--psi_step 0.0001", "--psi_step 0.0001"},
        {BASIC "--offset_step 0.001", "--offset_step 0.001"},
        {BASIC "--max_memory lots", "--max_memory lots"},
        {BASIC "--max_memory -1", "--max_memory -1"},
        {BASIC "--max_gpu_memory 8X", "--max_gpu_memory 8X"},
        {BASIC "--max_gpu_memory 0", "--max_gpu_memory 0"},
        {BASIC "--auto_refine", "add --split_random_halves"},
        {BASIC "--split_random_halves --fast_subsets --iter 20", "half sets"},
        {BASIC "--auto_refine --split_random_halves --K 2", "--K 2"},
        {BASIC "--ctf --ctf_corrected_ref --ctf_uncorrected_ref", "contradict"},
        {BASIC "--o a\nb", "line break"},
        {"--i p.star --o run --auto_refine --split_random_halves", "--ref is missing"},
        {BASIC "--denovo_3dref", "either it or --ref"},
        {BASIC "--grad --auto_refine --split_random_halves", "--grad is for classification"},
        {BASIC "--grad --fast_subsets", "--fast_subsets"},
        {BASIC "--grad --grad_stepsize_scheme 0-step", "--grad_stepsize_scheme 0-step"},
        {BASIC "--grad --tau2_fudge_scheme steep", "--tau2_fudge_scheme steep"},
        {"--o run --ref map.mrc", "--i is required"},
        {"--i p.star --o ~ --ref map.mrc", "--o is required"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_fails(parse_line(&line, cases[i][0]), &line.err, cases[i][1]);
}

static void every_unbuilt_flag_is_refused_by_name(void **state)
{
    (void)state;
    int count = 0;
    for (const firn_option *o = firn_refine_options; o->name || o->section; o++) {
        if (!o->name || o->support != FIRN_OPTION_UNSUPPORTED)
            continue;
        char flag[80], text[160];
        snprintf(flag, sizeof flag, "--%s%s", o->name, o->type == FIRN_OPTION_SWITCH ? "" : " 7");
        snprintf(text, sizeof text, BASIC "%s", flag);
        assert_fails(parse_line(&line, text), &line.err, flag);
        count++;
    }
    assert_true(count > 0);
    accepted(BASIC "--helical_outer_diameter -1 --local_symmetry None --relax_sym ~");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_those_of_relion_5),
        cmocka_unit_test(the_guis_class3d_line_works),
        cmocka_unit_test(the_guis_refine3d_line_works),
        cmocka_unit_test(flags_combine_as_in_relion),
        cmocka_unit_test(sizes_are_gigabytes_or_have_a_suffix),
        cmocka_unit_test(errors_name_the_option_and_its_value),
        cmocka_unit_test(every_unbuilt_flag_is_refused_by_name),
    };
    firn_log_set_level(FIRN_LOG_WARNINGS);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
