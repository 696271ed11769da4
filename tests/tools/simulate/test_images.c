#include "geometry/rotation.h"
#include "io/pixels.h"
#include "tests/support/programs.h"
#include "tests/tools/simulate/simulation.h"

#define STACK "Particles/mic0000.mrcs"

static firn_error err;

/* The projection of a Gaussian is known exactly, for odd boxes too. */
static void a_blob_appears_where_its_pose_puts_it(void **state)
{
    (void)state;
    for (int box = 32; box <= 33; box++) {
        write_blob("blob.mrc", box);
        simulate("--map blob.mrc --particles 20 --no_ctf --noise none --shift 1");
        firn_particles *truth = read_particles("truth.star");
        firn_mrc stack = read_mrc(STACK), map = read_mrc("truth_1.mrc");
        assert_int_equal(box, stack.nx);
        int centre = box / 2;
        double height = map.values[((centre - 3) * box + centre + 2) * box + centre + 5] * 1.5 *
                        sqrt(2 * FIRN_PI);
        for (int id = 0; id < 20; id++) {
            firn_matrix a = firn_euler_to_matrix(
                (firn_euler){truth->rot_deg[id], truth->tilt_deg[id], truth->psi_deg[id]});
            firn_vector at = firn_matrix_apply(&a, (firn_vector){5, 2, -3});
            for (int i = 0; i < box * box; i++) {
                int column = i % box - centre, row = i / box - centre;
                double x = column - at.x + truth->origin_x_angstrom[id] / 2;
                double y = row - at.y + truth->origin_y_angstrom[id] / 2;
                /* Trilinear interpolation, with padding 3. */
                assert_close(stack.values[id * box * box + i], height * exp(-(x * x + y * y) / 4.5),
                             0.01 * height);
            }
        }
        firn_mrc_free(&stack);
        firn_mrc_free(&map);
        firn_particles_free(truth);
    }
}

static void images_agree_with_relion_project(void **state)
{
    (void)state;
    write_blob("blob.mrc", 32);
    simulate("--map blob.mrc --particles 20 --noise none --voltage 200 --amplitude_contrast 0.2");
    firn_test_run("relion_project", "--i", "truth_1.mrc", "--ang", "truth.star", "--ctf",
                  "--angpix", "2", "--o", "relion");
    /* RELION pads by 2, and its interpolation error is most of this. */
    assert_close(relative_difference(STACK, "relion.mrcs"), 0, 0.02);
}

static void reconstruct(const char *options, const char *path)
{
    char line[256];
    snprintf(line, sizeof line, "--box 24 --angpix 3 --particles 300 --noise none %s", options);
    simulate(line);
    firn_test_run("relion_reconstruct", "--i", "truth.star", "--ctf", "--o", path);
}

/* With the wrong sign, or left out, the tilt and the anisotropy each change the map by over 10%. */
static void relion_reconstruct_undoes_tilt_and_anisotropy(void **state)
{
    (void)state;
    reconstruct("--optics_groups 2", "plain.mrc");
    reconstruct("--optics_groups 2 --beam_tilt 30", "tilted.mrc");
    assert_close(relative_difference("tilted.mrc", "plain.mrc"), 0, 1e-3);
    write_blob("blob.mrc", 24);
    reconstruct("--map blob.mrc --defocus_max 8000", "round.mrc");
    reconstruct("--map blob.mrc --defocus_max 8000 --anisotropy 20", "stretched.mrc");
    assert_close(relative_difference("stretched.mrc", "round.mrc"), 0, 0.03);
}

static firn_pixel_statistics measure_stack(double *neighbour_product)
{
    firn_mrc stack = read_mrc(STACK);
    size_t count = (size_t)stack.nx * stack.ny * stack.nz;
    firn_pixel_statistics statistics = firn_pixels_measure(stack.values, NULL, count);
    *neighbour_product = 0;
    for (size_t i = 1; i < count; i++)
        *neighbour_product += stack.values[i] * stack.values[i - 1] / (double)count;
    firn_mrc_free(&stack);
    return statistics;
}

static void noise_and_signal_have_the_variance_asked_for(void **state)
{
    (void)state;
    /* Small boxes, where the columns that hold both Friedel mates weigh most. Each has over
     * 160,000 pixels, so one standard error of the deviation is 0.002. */
    const char *const lines[] = {"--box 8 --noise white", "--box 9 --noise white", "--box 8"};
    double product = 0;
    for (int i = 0; i < 3; i++) {
        char line[128];
        snprintf(line, sizeof line, "%s --empty 1 --particles 2500 --per_micrograph 2500",
                 lines[i]);
        simulate(line);
        firn_pixel_statistics noise = measure_stack(&product);
        assert_close(noise.mean, 0, 0.015);
        assert_close(noise.deviation, 1, 0.007);
        assert_true(i < 2 ? fabs(product) < 0.01 : product > 0.05);
    }
    simulate("--box 24 --snr 0.3 --noise none --particles 200 --defocus_max 8000");
    assert_close(pow(measure_stack(&product).deviation, 2), 0.3, 0.015);
}

static void draws_follow_their_distributions(void **state)
{
    (void)state;
    simulate("--box 16 --particles 2001 --classes 3 --empty 0.25 --optics_groups 3 --shift 2");
    firn_particles *truth = read_particles("truth.star"), *known = read_particles("particles.star");
    assert_true(truth->count == 2001 && known->count == 2001 && known->stack_count == 11);
    assert_true(!known->has_angles && !known->class_number && known->optics_sizes[2] == 600);
    double shares[4] = {0}, z2 = 0, shift2 = 0;
    for (int id = 0; id < 2001; id++) {
        assert_in_range(truth->class_number[id], 0, 3);
        shares[truth->class_number[id]] += 1.0 / 2001;
        z2 += pow(cos(truth->tilt_deg[id] * FIRN_RAD_PER_DEG), 2) / 2001;
        shift2 += pow(truth->origin_y_angstrom[id], 2) / 2001;
    }
    /* Each within four standard errors. */
    for (int k = 0; k < 4; k++)
        assert_close(shares[k], 0.25, 0.04);
    assert_close(z2, 1.0 / 3, 0.027);
    assert_close(sqrt(shift2), 8, 0.5);
    firn_particles_free(truth);
    firn_particles_free(known);
}

static void each_image_shows_its_own_class(void **state)
{
    (void)state;
    simulate("--box 24 --particles 30 --classes 2 --empty 0.3 --no_ctf --noise none");
    firn_particles *truth = read_particles("truth.star");
    firn_mrc stack = read_mrc(STACK), maps[2] = {read_mrc("truth_1.mrc"), read_mrc("truth_2.mrc")};
    double masses[3] = {0};
    for (int k = 0; k < 2; k++)
        masses[k + 1] = 24 * firn_pixels_measure(maps[k].values, NULL, 24 * 24 * 24).mean;
    assert_true(masses[2] < 0.97 * masses[1] && masses[2] > 0.5 * masses[1]);
    for (int id = 0; id < 30; id++)
        assert_close(firn_pixels_measure(stack.values + id * 24 * 24, NULL, 24 * 24).mean,
                     masses[truth->class_number[id]], 0.012 * masses[1]);
    firn_mrc_free(&stack);
    firn_mrc_free(&maps[0]);
    firn_mrc_free(&maps[1]);
    firn_particles_free(truth);
}

static void only_the_seed_changes_the_images(void **state)
{
    (void)state;
    simulate("--o a --box 16 --sym C3 --classes 2 --particles 40 --per_micrograph 10");
    simulate("--o b --box 16 --sym C3 --classes 2 --particles 60 --per_micrograph 10 --j 3");
    simulate("--o c --box 16 --sym C3 --classes 2 --particles 40 --per_micrograph 10 --seed 2");
    assert_close(relative_difference("a/Particles/mic0003.mrcs", "b/Particles/mic0003.mrcs"), 0, 0);
    assert_close(relative_difference("a/reference.mrc", "b/reference.mrc"), 0, 0);
    assert_true(relative_difference("a/" STACK, "c/" STACK) > 1);
}

static void bad_requests_are_refused_before_any_write(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--map a.mrc --model b.pdb", "not both"},
        {"--map a.mrc,b.mrc --classes 3", "--classes 3 does not match the 2 files"},
        {"--map a.mrc,,b.mrc", "single commas"},
        {"--map absent.mrc", "'absent.mrc'"},
        {"--sym X5", "--sym"},
        {"--defocus_min 30000", "above --defocus_max"},
        {"--optics_groups 5 --particles 4", "--optics_groups 5"},
        {"--box 16 --shift 4", "--shift 4"},
        {"--box 4096 --classes 64", "of memory"},
        {"--snr 0", "--snr"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++)
        assert_fails(try_simulation(cases[c][0], &err), &err, cases[c][1]);
    assert_int_equal(0, firn_test_count_files("."));
}

static void only_an_earlier_simulation_is_replaced(void **state)
{
    (void)state;
    firn_test_write_text("particles.star", "precious");
    assert_fails(try_simulation("--box 16", &err), &err, "is not from a simulation");
    firn_test_assert_file_holds("particles.star", "precious");

    simulate("--o a --box 16 --particles 100 --classes 2");
    rlim_t before = firn_test_limit_file_size(50000); /* only the stack is larger */
    firn_status status = try_simulation("--o a --box 16 --particles 100", &err);
    firn_test_limit_file_size(before);
    assert_fails(status, &err, "cannot write 'a/" STACK "'");
    assert_false(firn_file_exists("a/particles.star") || firn_file_exists("a/truth_2.mrc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(a_blob_appears_where_its_pose_puts_it),
        firn_test_in_folder(images_agree_with_relion_project),
        firn_test_in_folder(relion_reconstruct_undoes_tilt_and_anisotropy),
        firn_test_in_folder(noise_and_signal_have_the_variance_asked_for),
        firn_test_in_folder(draws_follow_their_distributions),
        firn_test_in_folder(each_image_shows_its_own_class),
        firn_test_in_folder(only_the_seed_changes_the_images),
        firn_test_in_folder(bad_requests_are_refused_before_any_write),
        firn_test_in_folder(only_an_earlier_simulation_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
