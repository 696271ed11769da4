#include "io/mrc.h"
#include "io/pixels.h"
#include "tests/io/fixtures.h"
#include "tests/support/programs.h"

static firn_error err;

static void every_mode_order_and_packing_reads_the_same_values(void **state)
{
    (void)state;
    static const int modes[] = {0, 1, 2, 6, 12, 101};
    static const int orders[7][3] = {{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1},
                                     {3, 1, 2}, {3, 2, 1}, {0, 0, 0}};
    static float stored[24 * 24 * 24];
    firn_test_draws draws = {.seed = 1};
    for (int trial = 0; trial < 6 * 7 * 4; trial++) {
        mrc_layout layout = {.mode = modes[trial % 6],
                             .big_endian = trial / 42 % 2,
                             .gzipped = trial / 84,
                             .extended_bytes = firn_test_below(&draws, 2) * (trial + 1),
                             .pixel_angstrom = 1.25f};
        int along[3], size[3] = {0};
        for (int i = 0; i < 3; i++) {
            layout.size[i] = 1 + firn_test_below(&draws, 23);
            layout.size[i] += i == 0 && layout.mode == 101 && layout.size[i] % 2;
            layout.axes[i] = orders[trial / 6 % 7][i];
            along[i] = layout.axes[i] ? layout.axes[i] - 1 : i;
            size[along[i]] = layout.size[i];
        }
        int count = size[0] * size[1] * size[2];
        for (int i = 0; i < count; i++)
            stored[i] = draw_value(&draws, layout.mode);
        write_mrc("a.mrc", layout, stored, count);

        firn_mrc mrc;
        assert_ok(firn_mrc_read("a.mrc", &mrc, &err), &err);
        assert_true(mrc.nx == size[0] && mrc.ny == size[1] && mrc.nz == size[2]);
        assert_close(mrc.pixel_angstrom, 1.25, 0);
        for (int i = 0; i < count; i++) {
            int at[3] = {0};
            at[along[0]] = i % layout.size[0];
            at[along[1]] = i / layout.size[0] % layout.size[1];
            at[along[2]] = i / layout.size[0] / layout.size[1];
            assert_close(mrc.values[(at[2] * size[1] + at[1]) * size[0] + at[0]], stored[i], 0);
        }
        firn_mrc_free(&mrc);
    }
}

/* Mode 0 reads the same in both orders, and 256 is the size whose bytes mislead most. */
static void big_endian_bytes_of_width_256_are_recognised(void **state)
{
    (void)state;
    static float values[256] = {[255] = -7};
    write_mrc("a.mrc", (mrc_layout){{256, 1, 1}, 0, .big_endian = true}, values, 256);
    firn_mrc mrc;
    assert_ok(firn_mrc_read("a.mrc", &mrc, &err), &err);
    assert_int_equal(256, mrc.nx);
    assert_close(mrc.values[255], -7, 0);
    assert_close(mrc.pixel_angstrom, 0, 0);
    firn_mrc_free(&mrc);
}

/* One at a time takes the portable path, and all together the processor's instruction. */
static void all_half_floats_decode_exactly(void **state)
{
    (void)state;
    static uint16_t halves[65536];
    static float together[65536];
    firn_pixel_format format = {FIRN_PIXEL_FLOAT16, false};
    for (int i = 0; i < 65536; i++)
        halves[i] = (uint16_t)i;
    firn_pixels_decode(format, halves, 65536, together);
    for (int i = 0; i < 65536; i++) {
        float alone;
        firn_pixels_decode(format, &halves[i], 1, &alone);
        int exponent = i >> 10 & 31, fraction = i & 1023;
        double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                     : ldexp(fraction, -24);
        double expected = i >> 15 ? -size : size;
        assert_true(isnan(expected) ? isnan(alone) && isnan(together[i])
                                    : alone == expected && together[i] == expected);
    }
}

/* Eight values at once take the processor's instruction where it has one, and one alone never. */
static void half_floats_round_to_even_on_both_paths(void **state)
{
    (void)state;
    for (uint16_t half = 0; half < 0x7c00; half++) {
        float ends[2];
        firn_pixels_decode((firn_pixel_format){.type = FIRN_PIXEL_FLOAT16},
                           (uint16_t[]){half, half + 1}, 2, ends);
        float tie = half == 0x7bff ? 65520 : (ends[0] + ends[1]) / 2;
        const float values[8] = {ends[0], nextafterf(tie, 0), tie, nextafterf(tie, INFINITY), -tie};
        const int expected[5] = {half, half, half + half % 2, half + 1, 0x8000 + half + half % 2};
        uint16_t together[8], alone;
        firn_pixels_encode_float16(values, 8, together);
        for (int i = 0; i < 5; i++) {
            firn_pixels_encode_float16(&values[i], 1, &alone);
            assert_int_equal(expected[i], together[i]);
            assert_int_equal(expected[i], alone);
        }
    }
}

static void statistics_survive_a_large_mean(void **state)
{
    (void)state;
    enum { SIZE = 5000 };
    static float values[SIZE];
    static uint8_t marks[SIZE];
    for (int i = 0; i < SIZE; i++) {
        values[i] = 1e6f + (float)(i % 4); /* 1 and 3 are marked */
        marks[i] = i % 2;
    }
    firn_pixel_statistics found = firn_pixels_measure(values, marks, SIZE);
    assert_true(found.finite && found.minimum == 1e6f && found.maximum == 1e6f + 3);
    assert_close(found.mean, 1e6 + 1.5, 1e-6);
    assert_close(found.deviation, sqrt(1.25), 1e-6);
    assert_close(found.marked_mean, 1e6 + 2, 1e-6);
    assert_close(found.marked_deviation, 1, 1e-6);
}

static void a_number_picks_one_section(void **state)
{
    (void)state;
    const float values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    write_mrc("a.mrc", (mrc_layout){{2, 2, 3}, 2, .extended_bytes = 80}, values, 12);
    firn_mrc mrc;
    assert_ok(firn_mrc_read("000002@a.mrc:mrcs", &mrc, &err), &err);
    assert_int_equal(1, mrc.nz);
    assert_memory_equal(values + 4, mrc.values, 4 * sizeof(float));
    firn_mrc_free(&mrc);
    assert_fails(firn_mrc_read("0@a.mrc", &mrc, &err), &err, "'a.mrc': it has no section 0");
    assert_fails(firn_mrc_read("4@a.mrc", &mrc, &err), &err, "from 1 to 3");
}

static void bad_maps_are_refused_by_name_and_cause(void **state)
{
    (void)state;
    static const struct {
        mrc_layout layout;
        float sixth_value;
        const char *cause;
    } cases[] = {
        {{{2, 2, 2}, 2, .missing_bytes = 1}, 1, "ends after 1 of 2 sections"},
        {{{2, 2, 2}, 2, .missing_bytes = 1, .gzipped = true}, 1, "ends after 1 of 2 sections"},
        {{{2, 2, 2}, 2, .missing_bytes = 56}, 1, "ends after 1000 bytes, within the MRC header"},
        {{{4096, 4096, 4096}, .mode = 2}, 1, "ends after 0 of 4096 sections"},
        {{{4096, 4096, 4096}, 2, .gzipped = true}, 1, "ends after 0 of 4096 sections"},
        {{{4097, 2, 2}, .mode = 2}, 1, "the largest box is 4096"},
        {{{2, 0, 2}, .mode = 2}, 1, "impossible size 2 x 0 x 2"},
        {{{2, 2, 2}, 2, .extended_bytes = -4}, 1, "impossible length -4"},
        {{{2, 2, 2}, .mode = 4}, 1, "complex values"},
        {{{2, 2, 2}, .mode = 16}, 1, "its mode is 16"},
        {{{1, 1, 1}, .mode = 101}, 1, "odd length"},
        {{{4, 2, 1}, .mode = 2}, 1, "4 x 2 x 1, but a map must be a cube"},
        {{{2, 2, 2}, .mode = 2}, NAN, "voxel (1, 0, 1) is not finite"},
        {{{2, 2, 2}, .mode = 2}, -INFINITY, "voxel (1, 0, 1) is not finite"},
        {{{2, 2, 2}, .mode = 2}, 1e30f, "too large"},
        {{{2, 2, 2}, .mode = 2}, 0, "all zero"},
    };
    firn_mrc mrc;
    for (int c = 0; c < COUNT(cases); c++) {
        write_mrc("bad.mrc", cases[c].layout, (float[8]){[5] = cases[c].sixth_value}, 8);
        assert_fails(firn_mrc_read_map("bad.mrc", false, &mrc, &err), &err, cases[c].cause);
        assert_contains(err.message, "'bad.mrc'");
        assert_null(mrc.values);
    }
    assert_ok(firn_mrc_read_map("bad.mrc", true, &mrc, &err), &err);
    firn_mrc_free(&mrc);
    assert_fails(firn_mrc_read("absent.mrc", &mrc, &err), &err, "'absent.mrc': No such file");
    assert_fails(firn_mrc_read(".", &mrc, &err), &err, "'.': Is a directory");
}

static void damaged_headers_never_crash(void **state)
{
    (void)state;
    static float values[512] = {1};
    write_mrc("good.mrc", (mrc_layout){{8, 8, 8}, 2, .axes = {1, 2, 3}}, values, 512);
    firn_test_draws draws = {.seed = 2};
    int refused = 0, trials = 500;
    for (int trial = 0; trial < trials; trial++) {
        char *bytes = firn_test_read_text("good.mrc");
        for (int i = 0; i < 3; i++)
            bytes[firn_test_below(&draws, 96)] = (char)(firn_test_bits(&draws) % (i ? 4 : 256));
        firn_test_write_bytes("bad.mrc", bytes, 1024 + sizeof values);
        free(bytes);
        firn_mrc mrc;
        if (firn_mrc_read("bad.mrc", &mrc, &err) == FIRN_OK) {
            assert_true((int64_t)mrc.nx * mrc.ny * mrc.nz <= 2 * (int64_t)sizeof values);
        } else {
            assert_contains(err.message, "'bad.mrc'");
            refused++;
        }
        firn_mrc_free(&mrc);
    }
    assert_in_range(refused, 1, trials - 1);
}

enum { BOX = 33, VOXELS = BOX * BOX * BOX };

/* With runs of zeros, as a flattened map has, at its start, middle and end. */
static const float *write_map_and_stack(void)
{
    static float values[VOXELS];
    firn_test_draws draws = {.seed = 3};
    for (int i = 0; i < VOXELS; i++)
        values[i] = i / 4000 % 2 ? draw_value(&draws, 2) : 0;
    assert_ok(firn_mrc_write_map_at("a.mrc", values, BOX, 1.07, (firn_map_origin){0}, &err), &err);
    assert_ok(firn_mrc_write_stack("a.mrcs", values, BOX, 5, 1.07, &err), &err);
    return values;
}

static void written_files_read_back_exactly(void **state)
{
    (void)state;
    const float *values = write_map_and_stack();
    for (int stack = 0; stack < 2; stack++) {
        firn_mrc mrc;
        assert_ok(firn_mrc_read(stack ? "a.mrcs" : "a.mrc", &mrc, &err), &err);
        assert_int_equal(stack ? 5 : BOX, mrc.nz);
        assert_close(mrc.pixel_angstrom, 1.07, 1e-7);
        assert_memory_equal(values, mrc.values, (size_t)mrc.nz * BOX * BOX * sizeof(float));
        firn_mrc_free(&mrc);
    }
}

static void runs_of_zeros_read_back_wherever_they_end(void **state)
{
    (void)state;
    enum { SIDE = 32, COUNT = SIDE * SIDE * SIDE };
    /* The first disk block ends after value 767, and the others hold 1024 each. */
    const int places[] = {0, 767, 768, 1791, 1792, 20000, COUNT - 257, COUNT - 256, COUNT - 1};
    static float values[COUNT];
    for (size_t p = 0; p < sizeof places / sizeof places[0]; p++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = i == places[p] ? 1 : -0.0f;
        firn_error failure;
        firn_mrc map;
        assert_ok(firn_mrc_write_map_at("map.mrc", values, SIDE, 1, (firn_map_origin){0}, &failure),
                  &failure);
        assert_ok(firn_mrc_read_map("map.mrc", false, &map, &failure), &failure);
        for (int i = 0; i < COUNT; i++)
            assert_true(map.values[i] == values[i]);
        firn_mrc_free(&map);
    }
}

static void written_files_pass_mrcfile_validation(void **state)
{
    (void)state;
    write_map_and_stack();
    firn_test_run("mrcfile-validate", "a.mrc", "a.mrcs");
}

static void a_failed_write_leaves_no_file(void **state)
{
    (void)state;
    float values[8] = {[3] = NAN};
    assert_int_equal(FIRN_NUMERIC_ERROR,
                     firn_mrc_write_map_at("a.mrc", values, 2, 1, (firn_map_origin){0}, &err));
    assert_contains(err.message, "'a.mrc' was not written");
    values[3] = 1;
    rlim_t before = firn_test_limit_file_size(1030);
    firn_status status = firn_mrc_write_map_at("a.mrc", values, 2, 1, (firn_map_origin){0}, &err);
    firn_test_limit_file_size(before);
    assert_fails(status, &err, "cannot write 'a.mrc'");
    assert_int_equal(0, firn_test_count_files("."));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(every_mode_order_and_packing_reads_the_same_values),
        firn_test_in_folder(big_endian_bytes_of_width_256_are_recognised),
        cmocka_unit_test(all_half_floats_decode_exactly),
        cmocka_unit_test(half_floats_round_to_even_on_both_paths),
        cmocka_unit_test(statistics_survive_a_large_mean),
        firn_test_in_folder(a_number_picks_one_section),
        firn_test_in_folder(bad_maps_are_refused_by_name_and_cause),
        firn_test_in_folder(damaged_headers_never_crash),
        firn_test_in_folder(written_files_read_back_exactly),
        firn_test_in_folder(runs_of_zeros_read_back_wherever_they_end),
        firn_test_in_folder(written_files_pass_mrcfile_validation),
        firn_test_in_folder(a_failed_write_leaves_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
