/* Tilt series and their particles: values worked out by hand, faults, and the files of RELION 5 and
 * WarpTools from $FIRN_TEST_DATA. */
#include <sys/stat.h>

#include "io/images/images.h"
#include "io/mrc.h"
#include "io/particles/tilt_stacks.h"
#include "io/tomography/optimisation_set.h"
#include "star/vector.h"
#include "tests/io/fixtures.h"

static firn_error err;

#define GLOBAL                                                                                     \
    "data_global\nloop_\n_rlnTomoName\n_rlnVoltage\n_rlnSphericalAberration\n"                     \
    "_rlnAmplitudeContrast\n_rlnTomoTiltSeriesPixelSize\n_rlnTomoSizeX\n_rlnTomoSizeY\n"           \
    "_rlnTomoSizeZ\n_rlnTomoHand\n"
#define SERIES "A 300 2.7 0.1 2 1000 1200 300 -1"
#define FRAMES                                                                                     \
    "data_A\nloop_\n_rlnDefocusU\n_rlnDefocusV\n_rlnDefocusAngle\n_rlnMicrographPreExposure\n"
#define ANGLES                                                                                     \
    FRAMES "_rlnTomoXTilt\n_rlnTomoYTilt\n_rlnTomoZRot\n_rlnTomoXShiftAngst\n_"                    \
           "rlnTomoYShiftAngst\n"
#define THREE_FRAMES                                                                               \
    ANGLES "30000 30000 0 60 2 30 85 10 -6\n2e4 2e4 0 0 0 0 85 0 0\n2e4 2e4 0 3 0 -30 85 0 0\n"
#define MATRICES FRAMES "_rlnTomoProjX\n_rlnTomoProjY\n_rlnTomoProjZ\n"
#define STACKS "data_general\n_rlnTomoSubTomosAre2DStacks 1\n" OPTICS
#define ROWS                                                                                       \
    PARTICLES "_rlnTomoName\n_rlnTomoVisibleFrames\n_rlnCenteredCoordinateXAngst\n"                \
              "_rlnCenteredCoordinateYAngst\n_rlnCenteredCoordinateZAngst\n"

static const firn_particles_options tilted = {.need_ctf = true, .tomograms_path = "tomograms.star"};

static void check_worked_values(void)
{
    firn_particles *p =
        load_with(STACKS ROWS "_rlnTomoSubtomogramRot\n_rlnTomoSubtomogramTilt\n"
                              "_rlnTomoSubtomogramPsi\n_rlnOriginXAngst\n_rlnOriginYAngst\n"
                              "_rlnOriginZAngst\na.mrcs 1 A [1] 200 -100 50 10 20 30 3 -2 4\n",
                  tilted);
    firn_vector o = {p->origin_x_angstrom[0], p->origin_y_angstrom[0], p->origin_z_angstrom[0]};
    firn_vector y = firn_placement_centre(&p->tilts->placements[0], o);
    assert_close(y.x, 200.308399, 1e-6);
    assert_close(y.y, -97.302203, 1e-6);
    assert_close(y.z, 45.349540, 1e-6);
    double place[2];
    firn_frame_project(firn_particle_series(p, 0), 0, (const int[2]){1024, 1440}, y, place);
    assert_close(place[0], 574.697845, 1e-3); /* the matrix has six decimals */
    assert_close(place[1], 809.541058, 1e-3);

    firn_observation seen = firn_particle_observation(p, 0, 0, o);
    assert_close(seen.ctf.xx / (FIRN_PI * firn_wavelength_angstrom(300)), 30063.845, 0.01);
    assert_close(firn_matrix_apply(&seen.projection, o).x, 3.022728, 1e-5);
    assert_close(firn_matrix_apply(&seen.projection, o).y, 1.752879, 1e-5);
    firn_matrix a = firn_euler_to_matrix((firn_euler){30, 50, 70});
    firn_matrix view = firn_matrix_product(&seen.projection, &a);
    const double row[3] = {0.224202, 0.595822, -0.771187};
    for (int i = 0; i < 3; i++)
        assert_close(view.m[0][i], row[i], 2e-6);
    assert_close(firn_dose_weight(seen.dose_per_angstrom2, 0, 0.02f * 0.02f), 0.836453, 1e-6);
    assert_close(firn_dose_weight(60, seen.bfactor_per_dose, 0.01f), 0.119805, 1e-6);
    assert_close(firn_dose_weight(60, 4, 0.01f), 0.548812, 1e-6);
    assert_close(firn_dose_weight(60, 0, 0), 1, 0);
    firn_particles_free(p);
}

static void both_layouts_and_both_forms_give_the_worked_values(void **state)
{
    (void)state;
    static const char *const tables[] = {
        ANGLES "30000 30000 0 60 2 30 85 10 -6\n", MATRICES
        "_rlnTomoYTilt\n30000 30000 0 60 [0.075479,-0.994067,0.078318,1063.952952] "
        "[0.862730,0.104486,0.494752,148.730610] \"[-0.5, 0.030224, 0.865498, 102.041]\" 7\n"};
    for (int t = 0; t < COUNT(tables); t++) {
        char text[2000];
        snprintf(text, sizeof text, GLOBAL SERIES "\n%s", tables[t]);
        firn_test_write_text("tomograms.star", text);
        check_worked_values();
        firn_test_write_text("tomograms.star",
                             GLOBAL "_rlnTomoTiltSeriesStarFile\n" SERIES " a.star\n");
        firn_test_write_text("a.star", tables[t]);
        check_worked_values();
    }
}

static void faults_are_named(void **state)
{
    (void)state;
#define GOOD_SET GLOBAL SERIES "\n" THREE_FRAMES
#define GOOD_ROWS STACKS ROWS "a.mrcs 1 A [1,0,1] 0 0 0\n"
    static const struct {
        const char *tomograms, *particles, *message;
    } cases[] = {
        {GOOD_SET, STACKS ROWS "a.mrcs 1 B [1,0,1] 0 0 0\n", "line 21: 'B'"},
        {GOOD_SET, STACKS ROWS "a.mrcs 1 A [1,1] 0 0 0\n", "2 flags, but tilt series 'A' has 3"},
        {GOOD_SET, STACKS ROWS "a.mrcs 1 A [0,0,0] 0 0 0\n", "line 21: no frame is visible"},
        {GOOD_SET, STACKS ROWS "a.mrcs 1 A [0,2,0] 0 0 0\n", "no list such as"},
        {GOOD_SET, STACKS ROWS "a.mrcs 1 A [1,0,1] 0 nan 0\n", "rlnCenteredCoordinateYAngst"},
        {GOOD_SET, OPTICS ROWS "a.mrcs 1 A [1,0,1] 0 0 0\n", "--stack2d"},
        {GLOBAL SERIES "\n", GOOD_ROWS, "no block data_A"},
        {GLOBAL SERIES "\n" SERIES "\n" THREE_FRAMES, GOOD_ROWS, "of their own"},
        {GLOBAL "_rlnTomoTiltSeriesStarFile\n" SERIES " gone.star\n", GOOD_ROWS, "'gone.star'"},
        {GLOBAL "A 300 2.7 0.1 2 1000 1200 300 0\n" THREE_FRAMES, GOOD_ROWS, "rlnTomoHand is 0"},
        {GLOBAL "A 200 2.7 0.1 2 1000 1200 300 1\n" THREE_FRAMES, GOOD_ROWS, "rlnVoltage is 300"},
        {GLOBAL SERIES "\n" FRAMES "2e4 2e4 0 0\n", GOOD_ROWS, "align the tilt series"},
        {GLOBAL SERIES "\n" ANGLES "2e4 nan 0 0 0 0 0 0 0\n", GOOD_ROWS, "rlnDefocusV is nan"},
        {GLOBAL SERIES "\n" MATRICES "2e4 2e4 0 0 [1,0,0,1] [1,0,0,1] [0,0,1,1]\n", GOOD_ROWS,
         "no rotation"},
        {GLOBAL SERIES "\n" ANGLES "2 2 0 0 0 0 0 0 0\n", STACKS ROWS "a.mrcs 1 A [1] 0 0 0\n",
         "look like micrometres"},
    };
    for (int c = 0; c < COUNT(cases); c++) {
        firn_particles *p = NULL;
        firn_test_write_text("tomograms.star", cases[c].tomograms);
        firn_test_write_text("in.star", cases[c].particles);
        assert_fails(firn_particles_load("in.star", &tilted, &p, &err), &err, cases[c].message);
        assert_contains(err.message, ".star'");
    }
}

static void trajectories_are_matched_by_name_or_place(void **state)
{
    (void)state;
#define MOTION "\nloop_\n_rlnOriginXAngst\n_rlnOriginYAngst\n_rlnOriginZAngst\n0 0 0\n0 0 0\n"
    firn_test_write_text("tomograms.star", GOOD_SET);
    firn_particles *p = load_with(GOOD_ROWS "b.mrcs 1 A [1,1,1] 90 0 0\n", tilted);
    const firn_placement *placements = p->tilts->placements;
    assert_ok(firn_placements_name(p->table, p->tomograms, placements, &err), &err);
    static const char *const files[] = {
        "data_general\n_rlnParticleNumber 2\ndata_A/2" MOTION "4 5 6\ndata_A/1" MOTION "1 2 3\n",
        "data_general\n_rlnParticleNumber 2\ndata_0" MOTION "1 2 3\ndata_1" MOTION "4 5 6\n"};
    for (int f = 0; f < COUNT(files); f++) {
        firn_pool pool = {0};
        firn_vector *motions[2];
        firn_test_write_text("motion.star", files[f]);
        assert_ok(firn_trajectories_read("motion.star", p->table, p->tomograms, placements, &pool,
                                         motions, &err),
                  &err);
        assert_close(motions[0][2].y, 2, 0);
        assert_close(motions[1][2].z, 6, 0);
        firn_pool_release(&pool);
    }
    firn_particles_free(p);
    firn_particles_options moving = tilted;
    moving.trajectories_path = "motion.star";
    firn_test_write_text("motion.star", "data_A/1" MOTION);
    assert_fails(firn_particles_load("in.star", &moving, &p, &err), &err, "'A/1' has 2 rows");
    assert_contains(err.message, "'A/2' has no trajectory");
}

static void an_optimisation_set_yields_to_given_files(void **state)
{
    (void)state;
    firn_tomo_files files;
    assert_int_equal(0, mkdir("job", 0700));
    firn_test_write_text("job/p.star", "");
    firn_test_write_text("t.star", "");
    firn_test_write_text("job/set.star",
                         "data_\n_rlnTomoParticlesFile p.star\n_rlnTomoTomogramsFile "
                         "gone.star\n_rlnTomoTrajectoriesFile \"\"\n");
    assert_fails(firn_tomo_files_find("job/set.star", NULL, "", NULL, &files, &err), &err,
                 "gone.star");
    firn_tomo_files_release(&files);
    assert_ok(firn_tomo_files_find("job/set.star", NULL, "t.star", NULL, &files, &err), &err);
    assert_string_equal("job/p.star", files.particles);
    assert_string_equal("t.star", files.tomograms);
    assert_null(files.trajectories);
    firn_tomo_files_release(&files);

    /* Its tomograms are in its folder, so the working directory's particles are another job's. */
    firn_test_write_text("p.star", "");
    firn_test_write_text("job/gone.star", "");
    assert_ok(firn_tomo_files_find("job/set.star", NULL, NULL, NULL, &files, &err), &err);
    assert_string_equal("job/p.star", files.particles);
    firn_tomo_files_release(&files);
}

/* Every pixel of section s is between s and s + 1. */
static void write_numbered_stack(const char *path, int sections)
{
    float values[4 * 64];
    for (int i = 0; i < sections * 64; i++)
        values[i] = (float)i / 64;
    write_mrc(path, (mrc_layout){{8, 8, sections}, .mode = 12}, values, sections * 64);
}

static void images_are_the_visible_frames_of_either_kind_of_stack(void **state)
{
    (void)state;
    firn_test_write_text("tomograms.star", GOOD_SET);
    firn_particles *p = load_with(GOOD_ROWS "b.mrcs 1 A [1,0,1] 90 0 0\n", tilted);
    assert_int_equal(2, firn_particle_observation(p, 1, 1, (firn_vector){0}).frame);
    assert_int_equal(1, firn_observation_owner(p, 2));
    write_numbered_stack("a.mrcs", 2);
    write_numbered_stack("b.mrcs", 3);
    firn_images *images = NULL;
    for (int memory = -1; memory <= 0; memory++) {
        assert_ok(
            firn_images_open(p, &(firn_images_options){.max_memory_bytes = memory}, &images, &err),
            &err);
        for (int id = 0; id < 2; id++) {
            float all[2 * 64], one[64];
            assert_ok(firn_images_read_observation(images, id, 1, false, one, &err), &err);
            assert_ok(firn_images_read(images, id, false, all, &err), &err);
            assert_close(all[32], 0.5, 0);
            assert_close(all[64 + 32], id + 1.5, 0);
            assert_memory_equal(one, all + 64, sizeof one);
        }
        firn_images_close(images);
    }
    write_numbered_stack("b.mrcs", 4);
    assert_fails(firn_images_open(p, &(firn_images_options){0}, &images, &err), &err,
                 "line 22: 'b.mrcs' holds 4 images, but rlnTomoVisibleFrames marks 2 of 3");
    firn_particles_free(p);
}

static void picks_coincide_only_at_the_same_depth(void **state)
{
    (void)state;
    firn_test_write_text("tomograms.star", GOOD_SET);
    firn_particles *p =
        load_with(GOOD_ROWS "b.mrcs 1 A [1,1,1] 0 0 90\nc.mrcs 1 A [1,1,1] 0 0.2 90\n"
                            "d.mrcs 1 A [1,1,1] 500 0 0\n",
                  tilted);
    assert_memory_equal(((const int64_t[]){0, 1, 1, 3}), p->first_copy, 4 * sizeof(int64_t));
    firn_particles_free(p);
}

/* ---- Real files ---- */

static firn_test_path real_file(const char *name)
{
    firn_test_path path;
    char relative[200];
    snprintf(relative, sizeof relative, "formats/tomography/%s", name);
    if (!firn_test_find_data(relative, &path))
        skip();
    return path;
}

static firn_particles *load_relion(const char *name)
{
    firn_particles *p = NULL;
    firn_test_path set = real_file("relion5_tomograms.star");
    assert_ok(
        firn_particles_load(real_file(name).text,
                            &(firn_particles_options){.need_ctf = true, .tomograms_path = set.text},
                            &p, &err),
        &err);
    return p;
}

/* That extraction had --crop 192 --max_dose 50, and images of 3710 x 3838 pixels. */
static void relions_flags_and_centres_are_reproduced(void **state)
{
    (void)state;
    firn_test_path table = real_file("relion5_TS_03.star");
    assert_ok(firn_folder_create("Denoise/job008/tilt_series", &err), &err);
    assert_int_equal(0, symlink(table.text, "Denoise/job008/tilt_series/TS_03.star"));
    firn_particles *cut = load_relion("relion5_particles_extracted.star");
    firn_particles *refined = load_relion("relion5_particles_refined.star");
    const firn_tilt_series *series = firn_particle_series(cut, 0);
    const int size[2] = {3710, 3838};
    int64_t next = 0, at_edge = 0;
    for (int64_t id = 0; id < cut->count; id++) {
        for (int f = 0; f < series->frame_count; f++) {
            double place[2];
            firn_frame_project(series, f, size, cut->tilts->placements[id].position, place);
            if (series->frames[f].dose_per_angstrom2 > 50)
                continue;
            if (firn_frame_holds(size, place, 96))
                assert_int_equal(f, cut->tilts->frames[next++]);
            else
                at_edge++;
        }
        assert_int_equal(next, cut->tilts->first[id + 1]);
    }
    assert_int_equal(148, at_edge);
    for (int64_t id = 0; id < refined->count; id++) {
        firn_vector x = cut->tilts->placements[id].position;
        firn_vector y = firn_placement_centre(&refined->tilts->placements[id],
                                              (firn_vector){refined->origin_x_angstrom[id],
                                                            refined->origin_y_angstrom[id],
                                                            refined->origin_z_angstrom[id]});
        assert_close(fabs(x.x - y.x) + fabs(x.y - y.y) + fabs(x.z - y.z), 0, 3e-5);
    }
    firn_particles_free(cut);
    firn_particles_free(refined);
}

static void a_warp_export_is_read_despite_its_faults(void **state)
{
    (void)state;
#define WARP "warptools/warptools_test_4-tomos_10-ptcls_box-32_angpix-12"
    firn_tomo_files files;
    firn_particles *p = NULL;
    assert_ok(firn_tomo_files_find(real_file(WARP "_optimisation_set.star").text, NULL, NULL, NULL,
                                   &files, &err),
              &err);
    assert_ok(firn_particles_load(
                  files.particles,
                  &(firn_particles_options){.need_ctf = true, .tomograms_path = files.tomograms},
                  &p, &err),
              &err);
    assert_int_equal(4, p->scale_group_count);
    assert_close(p->tilts->placements[0].position.x, 12 * 494.521 - 1.667 * 2200, 1e-6);
    for (int s = 0; s < 4; s++)
        assert_close(p->tomograms->series[s].hand, 1, 0); /* the table has -1 */

    firn_images *images = NULL;
    firn_mrc stack;
    static float all[34 * 32 * 32];
    assert_int_equal(34, firn_observation_count(p, 0));
    assert_ok(firn_images_open(p, &(firn_images_options){0}, &images, &err), &err);
    assert_ok(firn_images_read(images, 0, false, all, &err), &err);
    assert_ok(
        firn_mrc_read(real_file(WARP "/Unt_083/Unt_083_12.00A_000001.mrcs").text, &stack, &err),
        &err);
    assert_memory_equal(stack.values + 6 * 1024, all + 4 * 1024, 1024 * sizeof(float));
    int64_t unusable = 1;
    firn_error report;
    assert_ok(firn_images_find_unusable(images, NULL, &unusable, &report, &err), &err);
    assert_int_equal(0, unusable);
    firn_mrc_free(&stack);
    firn_images_close(images);
    firn_particles_free(p);

    /* A series whose hand is listed rightly keeps it, against the majority. */
    char *text = NULL;
    size_t size = 0;
    assert_ok(firn_file_read(files.tomograms, &text, &size, &err), &err);
    text[strcspn(text, "-")] = ' ';
    firn_test_write_text("tomograms.star", text);
    assert_ok(firn_particles_load(files.particles, &tilted, &p, &err), &err);
    for (int s = 0; s < 4; s++)
        assert_close(p->tomograms->series[s].hand, 1, 0);
    free(text);
    firn_particles_free(p);
    firn_tomo_files_release(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(both_layouts_and_both_forms_give_the_worked_values),
        firn_test_in_folder(faults_are_named),
        firn_test_in_folder(trajectories_are_matched_by_name_or_place),
        firn_test_in_folder(an_optimisation_set_yields_to_given_files),
        firn_test_in_folder(images_are_the_visible_frames_of_either_kind_of_stack),
        firn_test_in_folder(picks_coincide_only_at_the_same_depth),
        firn_test_in_folder(relions_flags_and_centres_are_reproduced),
        firn_test_in_folder(a_warp_export_is_read_despite_its_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
