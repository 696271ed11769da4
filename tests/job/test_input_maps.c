#include "io/mrc.h"
#include "job/input_maps.h"
#include "tests/job/command_line.h"

static const firn_map_grid model_grid = {8, 2};

typedef struct {
    command_line line;
    firn_input_maps maps;
} fixture;

static void write_constant(const char *path, int box_px, double pixel_angstrom, float value)
{
    static float values[16 * 16 * 16];
    firn_error err;
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        values[i] = value;
    assert_ok(
        firn_mrc_write_map_at(path, values, box_px, pixel_angstrom, (firn_map_origin){0}, &err),
        &err);
}

static firn_status read_maps(fixture *f, const char *flags)
{
    char text[256];
    snprintf(text, sizeof text, "--i p.star --o job/run --flatten_solvent %s", flags);
    assert_ok(parse_line(&f->line, text), &f->line.err);
    firn_input_maps_release(&f->maps);
    return firn_input_maps_read(&f->line.settings, model_grid, &f->maps, &f->line.err);
}

static void a_reference_on_another_grid_needs_consent(void **state)
{
    (void)state;
    fixture f = {0};
    write_constant("fine.mrc", 16, 1, 3);
    write_constant("mislabelled.mrc", 8, 1, 3);
    assert_fails(read_maps(&f, "--ref fine.mrc"), &f.line.err,
                 "box 16 at 1 A a pixel, but the particles have box 8 at 2 A");
    assert_ok(read_maps(&f, "--ref fine.mrc --trust_ref_size"), &f.line.err);
    assert_close(f.maps.references[0][100], 3, 1e-5);
    assert_fails(read_maps(&f, "--ref mislabelled.mrc"), &f.line.err, "--ref_angpix");
    assert_ok(read_maps(&f, "--ref mislabelled.mrc --ref_angpix 2 --K 3"), &f.line.err);
    assert_true(f.maps.class_count == 3 && f.maps.reference_count == 1);
    firn_input_maps_release(&f.maps);
}

static void a_list_of_references_sets_the_number_of_classes(void **state)
{
    (void)state;
    fixture f = {0};
    write_constant("a.mrc", 8, 2, 1);
    write_constant("b.mrc", 8, 2, 2);
    firn_test_write_text("two.star", "data_\nloop_\n_rlnReferenceImage\na.mrc\nb.mrc\n");
    firn_test_write_text("none.star", "data_\nloop_\n_rlnImageName\na.mrc\n");
    assert_ok(read_maps(&f, "--ref two.star --K 5"), &f.line.err);
    assert_true(f.maps.class_count == 2 && f.maps.reference_count == 2);
    assert_close(f.maps.references[1][0], 2, 0);
    assert_fails(read_maps(&f, "--ref two.star --auto_refine --split_random_halves"), &f.line.err,
                 "auto-refinement takes one");
    assert_fails(read_maps(&f, "--ref none.star"), &f.line.err, "'none.star' lists no map");
    firn_input_maps_release(&f.maps);
}

static void a_mask_is_clipped_or_resampled_but_a_density_is_refused(void **state)
{
    (void)state;
    fixture f = {0};
    const char *flags = "--ref a.mrc --solvent_mask mask.mrc";
    write_constant("a.mrc", 8, 2, 1);
    write_constant("mask.mrc", 8, 2, 0.5f);
    assert_ok(read_maps(&f, flags), &f.line.err);
    assert_false(f.maps.mask_adjusted);

    write_constant("mask.mrc", 8, 2, 1.05f);
    assert_ok(read_maps(&f, flags), &f.line.err);
    assert_true(f.maps.mask_adjusted && f.maps.solvent_mask[0] == 1);

    write_constant("mask.mrc", 16, 1, 0.5f);
    assert_ok(read_maps(&f, flags), &f.line.err);
    assert_true(f.maps.mask_adjusted);
    assert_close(f.maps.solvent_mask[8 * 8 * 8 - 1], 0.5, 1e-5);

    write_constant("mask.mrc", 8, 2, 1.2f);
    assert_fails(read_maps(&f, flags), &f.line.err, "--solvent_mask: 'mask.mrc' has values");
    firn_input_maps_release(&f.maps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reference_on_another_grid_needs_consent),
        cmocka_unit_test(a_list_of_references_sets_the_number_of_classes),
        cmocka_unit_test(a_mask_is_clipped_or_resampled_but_a_density_is_refused),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
