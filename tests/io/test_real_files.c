/* Maps, stacks and particle files that other programs wrote, from $FIRN_TEST_DATA. */
#include "io/images/images.h"
#include "io/mrc.h"
#include "io/mrc_header.h"
#include "tests/io/fixtures.h"

static firn_error err;

static firn_test_path data_path(const char *name)
{
    firn_test_path path;
    assert_that(firn_test_find_data(name, &path));
    return path;
}

/* The expected values are those of Python's mrcfile, with the axes put in order. */
static void maps_give_their_known_sizes_and_values(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int size[3];
        double pixel_angstrom, value; /* 3/7 of the way through */
    } files[] = {
        {"formats/cistem_montage.mrc", {100, 100, 1}, 0, 0.527211726},
        {"formats/emd_3001.map.gz", {43, 25, 73}, 0.44825, -0.162862673},
        {"formats/fei_extended_header.mrc.gz", {16, 16, 1}, 56.791, 6767},
        {"formats/relion_float16.mrc", {64, 64, 1}, 3.5953, 0.211181641},
        {"maps/EMD-3197.map", {20, 20, 20}, 11.4, 2.60769367},
        {"maps/betagal_half1.mrc", {64, 64, 64}, 3.54, 0.0558466911},
        {"maps/betagal_half2.mrc", {64, 64, 64}, 3.54, 0.126371279},
        {"maps/betagal_reference_box64.mrc", {64, 64, 64}, 3.54, 0.0372579619},
        {"maps/emd_5625.map.gz", {56, 56, 56}, 4.23, 1.29900873e-05},
    };
    firn_mrc mrc;
    for (int f = 0; f < COUNT(files); f++) {
        assert_ok(firn_mrc_read(data_path(files[f].name).text, &mrc, &err), &err);
        const int size[3] = {mrc.nx, mrc.ny, mrc.nz};
        assert_memory_equal(files[f].size, size, sizeof size);
        assert_close(mrc.pixel_angstrom, files[f].pixel_angstrom, 1e-3);
        assert_close(mrc.values[mrc.nx * mrc.ny * mrc.nz * 3 / 7], (float)files[f].value, 0);
        firn_mrc_free(&mrc);
    }
    assert_fails(firn_mrc_read(data_path("formats/digitalmicrograph.tif").text, &mrc, &err), &err,
                 "digitalmicrograph.tif'");
}

/* The stacks of these files are not at hand, and an old file takes its box from them. */
static void make_stand_in_stacks(const char *star_path)
{
    static const float zeros[64 * 64];
    firn_star *star = NULL;
    assert_ok(firn_star_read(star_path, &star, &err), &err);
    const firn_table *table = firn_star_block(star, 0);
    const char *const *names = firn_table_texts(table, "rlnImageName");
    for (int64_t row = 0; names && row < firn_table_row_count(table); row++) {
        const char *path = firn_image_name_parse(names[row]).path;
        assert_that(path[0] != '/' && !strstr(path + 1, "..")); /* within the test's folder */
        if (firn_file_exists(path))
            continue;
        assert_ok(firn_folder_prepare_for(path, &err), &err);
        write_mrc(path, (mrc_layout){{64, 64, 1}, .mode = 2}, zeros, COUNT(zeros));
    }
    firn_star_free(star);
}

static void particle_files_of_every_age_load(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int count, optics_count;
        double pixel_angstrom, amplitude_contrast;
    } files[] = {
        {"formats/frealign_style_empiar10076.star", 7, 1, 1.309998, 0.07},
        {"formats/pyem_from_cryosparc.star.gz", 1000, 1, 1.7138, 0.1},
        {"formats/relion1_class2d/manual_it025_data.star.gz", 1099, 1, 3.540002, 0.1},
        {"formats/relion2_particles.star", 17, 2, 1.338000, 0.1},
        {"formats/relion30_particles.star", 5, 1, 1.035, 0.25}, /* it has none of its own */
        {"formats/relion4_refine3d/run_it016_data.star.gz", 4748, 1, 1.244835, 0.1},
        {"formats/relion5_class2d/run_it025_data.star.gz", 2374, 1, 3.54, 0.1},
        {"formats/relion5_particles.star", 17, 1, 0.89, 0.1},
        {"formats/scipion_particles.star.gz", 300, 1, 3, 0.1},
        {"formats/six_optics_groups.star", 139, 6, 1.25, 0.1},
        {"formats/warp_particle_series.star", 219, 1, 1.96, 0.07},
        {"particles/betagal/particles_ctf.star", 1408, 1, 3.54, 0.1},
        {"particles/betagal/particles_original_wrong_defocus.star.gz", 1408, 1, 3.54, 0.1},
        {"particles/betagal/particles_posed.star", 720, 1, 3.54, 0.1},
    };
    assert_ok(firn_folder_create("project", &err), &err);
    assert_int_equal(0, chdir("project"));
    firn_particles_options options = {true, .has_amplitude_contrast = true,
                                      .amplitude_contrast = 0.25};
    firn_particles *p = NULL;
    for (int f = 0; f < COUNT(files); f++) {
        firn_test_path path = data_path(files[f].name);
        make_stand_in_stacks(path.text);
        assert_ok(firn_particles_load(path.text, &options, &p, &err), &err);
        assert_int_equal(files[f].count, p->count);
        assert_int_equal(files[f].optics_count, p->optics_count);
        assert_close(p->optics[0].geometry.pixel_angstrom, files[f].pixel_angstrom, 1e-9);
        assert_close(p->optics[0].amplitude_contrast, files[f].amplitude_contrast, 0);
        assert_ok(firn_particles_split_halves(p, 1, &err), &err);
        firn_particles_free(p);
    }
    assert_int_equal(0, chdir(".."));

    const char *others[] = {"formats/cistem_matches.star.gz", "formats/relion5_postprocess.star",
                            "formats/relion5_class2d/micrographs_ctf.star",
                            "formats/relion5_class2d/run_it025_model.star.gz"};
    for (int f = 0; f < COUNT(others); f++)
        assert_fails(firn_particles_load(data_path(others[f]).text, &options, &p, &err), &err,
                     "rlnImageName is missing");
}

static void experimental_images_are_usable_and_normalised(void **state)
{
    (void)state;
    firn_particles *particles = NULL;
    firn_images *images = NULL;
    assert_ok(firn_particles_load(data_path("particles/betagal/particles_ctf.star").text,
                                  &(firn_particles_options){.need_ctf = true}, &particles, &err),
              &err);
    assert_int_equal(6, particles->scale_group_count);
    assert_string_equal("Movies/20170629_00021_frameImage.mrc", particles->scale_group_names[0]);
    firn_images_options options = {2, .max_memory_bytes = -1};
    assert_ok(firn_images_open(particles, &options, &images, &err), &err);
    int64_t unusable = -1;
    firn_error report;
    assert_ok(firn_images_find_unusable(images, NULL, &unusable, &report, &err), &err);
    assert_int_equal(0, unusable);
    firn_backgrounds background = firn_images_backgrounds(images);
    assert_close(background.count, 1408, 0);
    static float image[64 * 64];
    for (int id = 0; id < 1408; id++)
        assert_ok(firn_images_read(images, id, false, image, &err), &err);
    assert_close(firn_images_backgrounds(images).unnormalised_count, 0, 0);
    assert_close(image[5 * 64 + 9], 1.693359375, 0);
    firn_images_close(images);
    firn_particles_free(particles);
}

int main(void)
{
    firn_test_path path;
    if (!firn_test_find_data("formats", &path)) {
        puts("FIRN_TEST_DATA does not name the folder of real data");
        return FIRN_TEST_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_give_their_known_sizes_and_values),
        firn_test_in_folder(particle_files_of_every_age_load),
        cmocka_unit_test(experimental_images_are_usable_and_normalised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
