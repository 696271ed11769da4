#include "tests/io/fixtures.h"

#define DEFOCUS "_rlnDefocusU\n_rlnDefocusV\n_rlnDefocusAngle\n"
#define ONE_ROW PARTICLES DEFOCUS "1@a.mrcs 1 15000 12000 30\n"

static firn_error err;
static const firn_particles_options with_ctf = {.need_ctf = true};

static void rows_reach_their_arrays(void **state)
{
    (void)state;
    firn_particles *p = load_with(
        OPTICS PARTICLES DEFOCUS
        "_rlnPhaseShift\n_rlnCtfBfactor\n_rlnCtfScalefactor\n_rlnAngleTilt\n_rlnOriginYAngst\n"
        "_rlnAnglePsiPrior\n_rlnClassNumber\n_myOwn\n"
        "'7@my folder/a.mrc:mrcs' 1 15000 12000 30 20 80 0.9 50 -1.5 12 3 kept\n"
        "b.mrc 1 15000 12000 30 0 0 1 0 0 999 1 too\n",
        with_ctf);
    assert_true(p->count == 2 && p->has_ctf && p->has_angles && p->stack_count == 2);
    assert_string_equal("my folder/a.mrc", p->stack_names[p->stack[0]]);
    assert_true(p->image_index[0] == 6 && p->image_index[1] == 0);
    firn_ctf_mode mode = {.enabled = true};
    assert_close(firn_ctf_value(&p->ctf[0], mode, 0.1f, 0.05f, 0), -0.383576, 4e-6);
    assert_close(firn_ctf_value(&p->ctf[1], mode, 0.1f, -0.05f, 0), -0.570024, 4e-6);
    assert_true(p->rot_deg[0] == 0 && p->tilt_deg[0] == 50 && p->origin_y_angstrom[0] == -1.5);
    assert_true(p->norm_correction[1] == 1 && p->class_number[0] == 3 && p->half[0] == 0);
    assert_true(!p->rot_prior_deg && p->psi_prior_deg[0] == 12 && isnan(p->psi_prior_deg[1]));
    assert_string_equal("kept", firn_table_texts(p->table, "myOwn")[0]);
    assert_int_equal(1, p->scale_group_count);
    assert_string_equal("group", p->scale_group_names[0]);
    firn_particles_free(p);
}

/* The order and the names are those that RELION 3.1.3 gives. */
static void rows_are_sorted_and_grouped_by_micrograph(void **state)
{
    (void)state;
    firn_particles *p = load(OPTICS PARTICLES "_rlnMicrographName\n"
                                              "1@a 1 b/job002/M/x9.mrc\n2@a 1 b/job002/M/x10.mrc\n"
                                              "3@a 1 /abs/A/job012/M/y.mrc\n4@a 1 a/job12/z.mrc\n"
                                              "5@a 1 job001/q.mrc\n6@a 1 A/job003/M/x9.mrc\n"
                                              "7@a 1 c/job001/d/job002/e.mrc\n"
                                              "8@a 1 b/job002/M/x10.mrc\n");
    const int numbers[] = {3, 6, 4, 2, 8, 1, 7, 5};
    const char *names[] = {"M/y.mrc",   "M/x9.mrc", "a/job12/z.mrc",  "M/x10.mrc",
                           "M/x10.mrc", "M/x9.mrc", "d/job002/e.mrc", "q.mrc"};
    for (int id = 0; id < 8; id++) {
        assert_int_equal(numbers[id], p->image_index[id] + 1);
        assert_int_equal(FIRST_ROW_LINE + numbers[id], p->line[id]);
        assert_string_equal(names[id], p->scale_group_names[p->scale_group[id]]);
    }
    assert_true(p->scale_group_count == 6 && p->scale_group_sizes[1] == 2);
    firn_particles_free(p);

    p = load(OPTICS PARTICLES "_rlnMicrographName\n_rlnGroupName\n1@a 1 m1 g\n2@a 1 m2 g\n");
    assert_int_equal(1, p->scale_group_count);
    assert_string_equal("g", p->scale_group_names[0]);
    firn_particles_free(p);
}

static firn_particles *load_random_rows(uint32_t seed, int count, int image_count)
{
    firn_test_draws draws = {.seed = seed};
    firn_text text = {0};
    firn_text_printf(&text, OPTICS PARTICLES "_rlnMicrographName\n");
    for (int row = 0; row < count; row++) {
        int image = firn_test_below(&draws, image_count);
        firn_text_printf(&text, "%d@s%d.mrcs 1 m%d\n", image / 100 + 1, image % 100,
                         firn_test_below(&draws, 200));
    }
    firn_particles *particles = load(firn_text_string(&text));
    firn_text_free(&text);
    return particles;
}

static void sorting_is_stable_and_copies_share_a_half(void **state)
{
    (void)state;
    firn_particles *p = load_random_rows(1, 1000, 1500);
    assert_ok(firn_particles_split_halves(p, 5, &err), &err);
    const char *const *micrographs = firn_table_texts(p->table, "rlnMicrographName");
    const char *const *names = firn_table_texts(p->table, "rlnImageName");
    int copies = 0, first_half = 0;
    for (int id = 0; id < p->count; id++) {
        int order = id ? strcmp(micrographs[id - 1], micrographs[id]) : -1, original = 0;
        assert_true(order < 0 || (order == 0 && p->line[id - 1] < p->line[id]));
        while (strcmp(names[original], names[id]) != 0)
            original++;
        assert_int_equal(original, p->original[id]);
        double coin = firn_random_uniform((firn_draw_key){5, FIRN_DRAW_HALF_SET, 0, original}, 0);
        assert_int_equal(coin < 0.5 ? 1 : 2, p->half[id]);
        copies += original != id;
        first_half += p->half[id] == 1;
    }
    assert_true(copies > 100 && copies == p->copy_count);
    assert_in_range(first_half, 420, 580);
    firn_particles_free(p);
}

static void given_halves_are_kept_or_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"1@a 1 2\n2@a 1 1\n", NULL},
        {"1@a 1 1\n2@a 1 0\n", "line 16: rlnRandomSubset is 0"},
        {"1@a 1 3\n2@a 1 4294967297\n", "line 16: rlnRandomSubset"},
        {"1@a 1 1\n2@a 1 1\n", "half set 2 is empty; remove the column rlnRandomSubset"},
        {"1@a 1 1\n001@a 1 2\n", "lines 15 and 16: image 1 of 'a'"},
        {"1@a 1 0\n1@a 1 0\n", "too few distinct images"},
    };
    for (int c = 0; c < COUNT(cases); c++) {
        char text[512];
        snprintf(text, sizeof text, OPTICS PARTICLES "_rlnRandomSubset\n%s", cases[c][0]);
        firn_particles *p = load(text);
        firn_status status = firn_particles_split_halves(p, 1, &err);
        if (cases[c][1])
            assert_fails(status, &err, cases[c][1]);
        else
            assert_true(status == FIRN_OK && p->half[0] == 2 && p->half[1] == 1);
        firn_particles_free(p);
    }
}

static void dropping_rows_equals_a_file_without_them(void **state)
{
    (void)state;
    firn_particles *p = load_random_rows(2, 300, 400), *fresh = NULL, *listed = NULL;
    bool drop[300];
    for (int id = 0; id < 300; id++)
        drop[id] = id % 3 == 0;
    int32_t fourth_image = p->image_index[3];
    assert_ok(firn_particles_drop(p, drop, "list.star", &err), &err);
    assert_ok(firn_star_write(p->document, "rest.star", &err), &err);
    assert_ok(firn_particles_load("rest.star", &(firn_particles_options){0}, &fresh, &err), &err);
    assert_ok(firn_particles_load("list.star", &(firn_particles_options){0}, &listed, &err), &err);
    assert_true(p->count == 200 && p->optics_sizes[0] == 200 && listed->count == 100);
    assert_int_equal(fourth_image, listed->image_index[1]);
    assert_true(p->stack_count == fresh->stack_count && p->copy_count == fresh->copy_count);
    assert_memory_equal(fresh->original, p->original, 200 * sizeof *p->original);
    assert_memory_equal(fresh->scale_group, p->scale_group, 200 * sizeof *p->scale_group);
    memset(drop, true, sizeof drop);
    assert_fails(firn_particles_drop(p, drop, NULL, &err), &err, "no particles are left");
    firn_particles_free(p);
    firn_particles_free(fresh);
    firn_particles_free(listed);
}

static void optics_groups_are_renumbered_and_share_geometries(void **state)
{
    (void)state;
    firn_test_write_text("k2.star", "data_mtf\nloop_\n_rlnResolutionInversePixel\n_rlnMtfValue\n"
                                    "0 1\n0.5 0.6\n");
    firn_test_write_text("k3.star",
                         "data_\nloop_\n_rlnResolutionInversePixel\n_rlnMtfValue\n0 1\n");
    firn_particles *p =
        load(OPTICS_LABELS "_rlnMagMat01\n_rlnOddZernike\n_rlnBeamTiltY\n_rlnMtfFileName\n"
                           "_rlnMicrographOriginalPixelSize\n"
                           "9 2 8 300 2.7 0.1 0 [1.5,-2e-1] 0.3 k2.star 0.5\n"
                           "2 2 8 200 2.7 0.1 0.01 '[ 1, 2 ,3]' 0 k3.star 1\n"
                           "4 2 8 200 2.7 0.1 -0.0 [] 0 k3.star 1\n" PARTICLES "1@a 2\n2@a 9\n");
    assert_true(p->optics_count == 3 && p->geometry_count == 2);
    assert_true(p->optics_group[0] == 1 && p->optics_group[1] == 0 && p->optics_sizes[2] == 0);
    assert_true(p->geometry_of_optics[1] == 1 && p->geometry_of_optics[2] == 0);
    assert_int_equal(2, firn_table_integers(p->table, "rlnOpticsGroup")[0]);
    assert_true(p->geometries[1].magnification[0][1] == 0.01);
    assert_true(p->optics[0].odd.count == 2 && p->optics[0].odd.coefficients[1] == -0.2);
    assert_true(p->optics[1].odd.count == 3 && p->optics[2].odd.count == 0);
    assert_true(p->optics[0].beam_tilt_y_mrad == 0.3);
    assert_close(firn_mtf_value(&p->optics[0].mtf, 0.5), 0.8, 1e-12);
    assert_string_equal("opticsGroup3", p->optics[2].name);
    firn_particles_free(p);

    /* One MTF for all is never opened, and a table of one row may be written as pairs. */
    p = load("data_optics\n_rlnOpticsGroup 1\n_rlnImagePixelSize 2\n_rlnImageSize 8\n"
             "_rlnMtfFileName absent.star\n" PARTICLES "1@a 1\n");
    assert_int_equal(0, p->optics[0].mtf.count);
    firn_particles_free(p);
}

static void old_files_gain_an_optics_table(void **state)
{
    (void)state;
    static const float zeros[3 * 36];
    write_mrc("a.mrcs", (mrc_layout){{6, 6, 3}, .mode = 2}, zeros, COUNT(zeros));
    firn_particles *p = load_with(
        "data_images\nloop_\n_rlnImageName\n_rlnVoltage\n_rlnSphericalAberration\n"
        "_rlnMagnification\n_rlnDetectorPixelSize\n_rlnOriginX\n_rlnOriginYPrior\n" DEFOCUS
        "1@a.mrcs 300 2.7 40000 5 2 999 9000 9000 0\n"
        "2@a.mrcs 200 2.7 20000 5 2 1 9000 9000 0\n"
        "3@a.mrcs 300 2.7 40000 5 -1 1 9000 9000 0\n",
        (firn_particles_options){true, .voltage_kv = 120, .has_amplitude_contrast = true,
                                 .amplitude_contrast = 0.07});
    assert_ok(firn_star_write(p->document, "new.star", &err), &err);
    firn_particles *again = NULL;
    assert_ok(firn_particles_load("new.star", &with_ctf, &again, &err), &err);
    for (int pass = 0; pass < 2; pass++) {
        const firn_particles *q = pass ? again : p;
        assert_true(q->optics_count == 2 && q->optics_group[1] == 1 && q->optics_group[2] == 0);
        assert_true(q->optics[0].geometry.pixel_angstrom == 1.25 && q->geometries[1].box_px == 6);
        assert_true(q->optics[1].voltage_kv == 200 && q->optics[1].amplitude_contrast == 0.07);
        assert_true(q->origin_x_angstrom[0] == 2.5 && q->origin_x_angstrom[1] == 5);
        assert_true(isnan(q->origin_y_prior_angstrom[0]) && q->origin_y_prior_angstrom[1] == 2.5);
        assert_string_equal("optics", firn_table_name(firn_star_block(q->document, 0)));
        assert_string_equal("particles", firn_table_name(q->table));
        assert_false(firn_table_has(q->table, "rlnVoltage") ||
                     firn_table_has(q->table, "rlnOriginX"));
    }
    firn_particles_free(p);
    firn_particles_free(again);
}

static void corrected_images_need_no_defocus(void **state)
{
    (void)state;
    firn_particles *p = load_with(OPTICS_LABELS "_rlnCtfDataAreCtfCorrected\n"
                                                "1 2 8 300 2.7 0.1 1\n" PARTICLES "1@a 1\n",
                                  with_ctf);
    assert_false(p->has_ctf);
    firn_particles_free(p);
}

static void bad_files_are_refused_by_name_place_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {OPTICS PARTICLES, "has no particles"},
        {OPTICS "data_micrographs\nloop_\n_rlnMicrographName\nm\n", "rlnImageName is missing"},
        {OPTICS "data_particles\nloop_\n_rlnImageName\n1@a\n", "lacks the column rlnOpticsGroup"},
        {OPTICS PARTICLES "1@a 1\n2@a 3\n", "line 15: optics group 3"},
        {OPTICS "1 2 8 300 2.7 0.1\n" ONE_ROW, "line 10: optics group 1 is defined twice"},
        {OPTICS_LABELS ONE_ROW, "defines no optics group"},
        {OPTICS PARTICLES "_rlnDefocusU\n_rlnDefocusAngle\n1@a 1 9000 0\n", "rlnDefocusV"},
        {OPTICS PARTICLES DEFOCUS "0@a.mrcs 1 9000 9000 0\n", "line 17: '0@a.mrcs'"},
        {OPTICS PARTICLES DEFOCUS "-1@a.mrcs 1 9000 9000 0\n", "line 17: '-1@a.mrcs'"},
        {OPTICS PARTICLES DEFOCUS "4294967297@a.mrcs 1 9000 9000 0\n", "line 17"},
        {OPTICS PARTICLES DEFOCUS "1@ 1 9000 9000 0\n", "line 17: '1@'"},
        {OPTICS PARTICLES DEFOCUS "1@a 1 1e40 1 0\n", "line 17: rlnDefocusU is 1e+40"},
        {OPTICS PARTICLES "_rlnOriginXAngst\n1@a 1 -170\n",
         "rlnOriginXAngst is -170, outside -160"},
        {OPTICS PARTICLES "_rlnNormCorrection\n1@a 1 0\n", "line 15: rlnNormCorrection is 0"},
        {OPTICS_LABELS "1 0 8 300 2.7 0.1\n" ONE_ROW, "line 9: optics group 1: rlnImagePixelSize"},
        {OPTICS_LABELS "1 2 5000 300 2.7 0.1\n" ONE_ROW, "rlnImageSize is 5000"},
        {OPTICS_LABELS "1 2 8 300000 2.7 0.1\n" ONE_ROW, "rlnVoltage (kV) is 300000"},
        {OPTICS_LABELS "1 2 8 300 2.7 10\n" ONE_ROW, "rlnAmplitudeContrast is 10"},
        {OPTICS_LABELS "_rlnMagMat00\n1 2 8 300 2.7 0.1 0\n" ONE_ROW, "determinant"},
        {OPTICS_LABELS "_rlnImageDimensionality\n1 2 8 300 2.7 0.1 3\n" ONE_ROW, "only 2D"},
        {OPTICS_LABELS "_rlnEvenZernike\n1 2 8 300 2.7 0.1 [1,nan]\n" ONE_ROW, "is '[1,nan]'"},
        {OPTICS_LABELS "_rlnEvenZernike\n1 2 8 300 2.7 0.1 [1,2\n" ONE_ROW, "is '[1,2'"},
        {OPTICS_LABELS
         "_rlnCtfDataAreCtfCorrected\n1 2 8 300 2.7 0.1 0\n2 2 8 300 2.7 0.1 1\n" ONE_ROW,
         "only 1 of 2"},
        {OPTICS_LABELS "_rlnMtfFileName\n_rlnMicrographOriginalPixelSize\n"
                       "1 2 8 300 2.7 0.1 no.star 1\n2 2 8 300 2.7 0.1 in.star 1\n" ONE_ROW,
         "'no.star' does not exist\n  line 12: optics group 2: MTF 'in.star': it has no table"},
        {"data_general\n_rlnTomoSubTomosAre2DStacks 1\n" OPTICS ONE_ROW, "tomography"},
        {"data_optics\n_rlnOpticsGroup 1\n_rlnImageSize 8\n_rlnVoltage 300\n" ONE_ROW,
         "rlnImagePixelSize: add the column, or give --angpix\n"
         "  rlnSphericalAberration: add the column, or give --cs\n  rlnAmplitudeContrast"},
        {"data_\nloop_\n_rlnImageName\n1@a.mrcs\n", "line 4: reading the box from the stack"},
    };
    for (int c = 0; c < COUNT(cases); c++) {
        firn_particles *p = NULL;
        firn_test_write_text("in.star", cases[c][0]);
        assert_fails(firn_particles_load("in.star", &with_ctf, &p, &err), &err, cases[c][1]);
        assert_contains(err.message, "'in.star'");
        assert_null(p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(rows_reach_their_arrays),
        firn_test_in_folder(rows_are_sorted_and_grouped_by_micrograph),
        firn_test_in_folder(sorting_is_stable_and_copies_share_a_half),
        firn_test_in_folder(given_halves_are_kept_or_refused),
        firn_test_in_folder(dropping_rows_equals_a_file_without_them),
        firn_test_in_folder(optics_groups_are_renumbered_and_share_geometries),
        firn_test_in_folder(old_files_gain_an_optics_table),
        firn_test_in_folder(corrected_images_need_no_defocus),
        firn_test_in_folder(bad_files_are_refused_by_name_place_and_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
