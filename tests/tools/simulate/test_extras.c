/* Micrographs, detergent belts, and errors that the STAR file does not declare. */
#include "geometry/rotation.h"
#include "io/pixels.h"
#include "tests/support/programs.h"
#include "tests/tools/simulate/simulation.h"

#define STACK "Particles/mic0001.mrcs"

static firn_error err;

static firn_particles *read_with_ctf(const char *path)
{
    firn_particles *particles = NULL;
    firn_particles_options options = {.need_ctf = true};
    assert_ok(firn_particles_load(path, &options, &particles, &err), &err);
    return particles;
}

static void relion_extracts_the_stacks_from_the_micrographs(void **state)
{
    (void)state;
    simulate("--box 24 --particles 17 --per_micrograph 10 --micrographs");
    firn_test_run("relion_preprocess", "--i", "micrographs_ctf.star", "--coord_dir", "./",
                  "--coord_suffix", "_pick.star", "--extract", "--extract_size", "24",
                  "--invert_contrast", "--part_dir", "Extract/", "--part_star", "extracted.star");
    assert_close(relative_difference("Extract/Movies/mic0001.mrcs", STACK), 0, 1e-6);
    firn_particles *truth = read_with_ctf("truth.star"), *cut = read_with_ctf("extracted.star");
    assert_int_equal(17, cut->count);
    for (int id = 0; id < 17; id++)
        assert_close(cut->ctf[id].xx, truth->ctf[id].xx, 1e-3);
    firn_mrc micrograph = read_mrc("Movies/mic0000.mrc");
    assert_true(micrograph.nx == 144 && micrograph.ny == 144 && micrograph.nz == 1);
    assert_close(firn_pixels_measure(micrograph.values, NULL, 144 * 144).deviation, 1, 0.03);
    firn_mrc_free(&micrograph);
    firn_particles_free(truth);
    firn_particles_free(cut);

    simulate("--box 24 --particles 5");
    assert_false(firn_file_exists("micrographs_ctf.star") || firn_file_exists("coordinates.star"));
}

static void only_the_truth_lists_planted_errors(void **state)
{
    (void)state;
    simulate("--box 8 --particles 2000 --defocus_error 300 --beam_tilt 0.5 --anisotropy 1 "
             "--trefoil 1 --fourth_order 2 --hide_optics");
    firn_particles *truth = read_with_ctf("truth.star"), *known = read_with_ctf("particles.star");
    double squares = 0, trefoil = 0, fourth = 0;
    for (int id = 0; id < 2000; id++)
        squares += pow(
            (truth->ctf[id].yy - known->ctf[id].yy) / (FIRN_PI * firn_wavelength_angstrom(300)), 2);
    assert_close(sqrt(squares / 2000), 300, 19); /* four standard errors */
    firn_optics_group real = truth->optics[0], listed = known->optics[0];
    assert_true(listed.beam_tilt_x_mrad == 0 && listed.geometry.magnification[0][0] == 1 &&
                listed.odd.count == 0 && listed.even.count == 0);
    assert_close(hypot(real.beam_tilt_x_mrad, real.beam_tilt_y_mrad), 0.5, 1e-5);
    real.beam_tilt_x_mrad = real.beam_tilt_y_mrad = 0;
    for (int degree = 0; degree < 360; degree++) {
        double sx = cos(degree * FIRN_RAD_PER_DEG) / 8, sy = sin(degree * FIRN_RAD_PER_DEG) / 8;
        trefoil = fmax(trefoil, firn_odd_phase_rad(&real, sx, sy));
        fourth = fmax(fourth, firn_even_phase_rad(&real, sx, sy));
    }
    assert_close(trefoil, 1, 0.001);
    assert_close(fourth, 2, 0.001);
    firn_particles_free(truth);
    firn_particles_free(known);
}

static void relion_reconstruct_undoes_trefoil_and_fourth_order(void **state)
{
    (void)state;
#define SMALL "--box 24 --angpix 3 --particles 300 --noise none"
    simulate(SMALL);
    firn_test_run("relion_reconstruct", "--i", "truth.star", "--ctf", "--o", "plain.mrc");
    simulate(SMALL " --trefoil 3 --fourth_order 6 --hide_optics");
    firn_test_run("relion_reconstruct", "--i", "truth.star", "--ctf", "--o", "bent.mrc");
    assert_true(relative_difference("bent.mrc", "plain.mrc") < 0.05);
    simulate(SMALL " --o same");
    assert_true(relative_difference(STACK, "same/" STACK) > 0.2);
}

/* Without its belt, an image is a projection of the truth. */
static void the_belt_surrounds_the_core_and_differs_for_every_particle(void **state)
{
    (void)state;
    enum { BOX = 40, PIXELS = BOX * BOX, COUNT = 20 };
    simulate("--belt 44 --box 40 --particles 20 --no_ctf --noise none --shift 0");
    firn_test_run("relion_project", "--i", "truth_1.mrc", "--ang", "truth.star", "--o", "core");
    firn_mrc whole = read_mrc("Particles/mic0000.mrcs"), core = read_mrc("core.mrcs");
    firn_particles *truth = read_particles("truth.star");
    float masses[COUNT] = {0};
    for (int id = 0; id < COUNT; id++) {
        firn_matrix a = firn_euler_to_matrix(
            (firn_euler){truth->rot_deg[id], truth->tilt_deg[id], truth->psi_deg[id]});
        double along = 0, across = 0; /* second moments about the projected normal */
        for (int i = 0; i < PIXELS; i++) {
            float belt = whole.values[id * PIXELS + i] - core.values[id * PIXELS + i];
            int x = i % BOX - BOX / 2, y = i / BOX - BOX / 2;
            masses[id] += belt;
            along += belt * pow(x * a.m[0][2] + y * a.m[1][2], 2);
            across += belt * pow(x * a.m[1][2] - y * a.m[0][2], 2);
        }
        assert_true(fabs(a.m[2][2]) > 0.5 || across > 1.5 * along);
    }
    firn_pixel_statistics mass = firn_pixels_measure(masses, NULL, COUNT);
    assert_true(mass.deviation > 0.02 * mass.mean && mass.deviation < 0.3 * mass.mean);

    firn_mrc map = read_mrc("truth_1.mrc"), mask = read_mrc("core_mask.mrc");
    double power = 0, lost = 0;
    for (int i = 0; i < BOX * PIXELS; i++) {
        assert_true(mask.values[i] >= 0 && mask.values[i] <= 1);
        power += pow(map.values[i], 2);
        lost += pow((1 - mask.values[i]) * map.values[i], 2);
    }
    assert_true(lost < 0.03 * power);
    assert_true(firn_pixels_measure(mask.values, NULL, BOX * PIXELS).mean < 0.1);
    firn_mrc_free(&map);
    firn_mrc_free(&mask);
    firn_mrc_free(&whole);
    firn_mrc_free(&core);
    firn_particles_free(truth);
}

static void impossible_requests_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--belt 44 --box 32 --angpix 3", "too much for a box of 96 A"},
        {"--belt 44 --helical_rise 5", "--belt cannot be combined"},
        {"--micrographs --helical_rise 5", "--micrographs cannot be combined"},
        {"--micrographs --box 16 --particles 90000 --per_micrograph 90000", "7200 pixels wide"},
        {"--no_ctf --defocus_error 300", "--defocus_error cannot be combined"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++)
        assert_fails(try_simulation(cases[c][0], &err), &err, cases[c][1]);
    assert_int_equal(0, firn_test_count_files("."));
    assert_ok(firn_folder_create("Movies", &err), &err);
    assert_fails(try_simulation("--micrographs", &err), &err, "is not from a simulation");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(relion_extracts_the_stacks_from_the_micrographs),
        firn_test_in_folder(only_the_truth_lists_planted_errors),
        firn_test_in_folder(relion_reconstruct_undoes_trefoil_and_fourth_order),
        firn_test_in_folder(the_belt_surrounds_the_core_and_differs_for_every_particle),
        firn_test_in_folder(impossible_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
