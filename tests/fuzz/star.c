/* STAR files, and the particle sets that refinement makes of them. */
#include <math.h>
#include <string.h>

#include "io/particles/particles.h"
#include "tests/fuzz/fuzz.h"

static bool same_value(const firn_table *a, const firn_table *b, int column, int64_t row)
{
    const char *label = firn_table_label(a, column);
    if (firn_table_type(a, column) == FIRN_STAR_TEXT)
        return strcmp(firn_table_texts(a, label)[row], firn_table_texts(b, label)[row]) == 0;
    if (firn_table_type(a, column) == FIRN_STAR_INTEGER)
        return firn_table_integers(a, label)[row] == firn_table_integers(b, label)[row];
    double x = firn_table_reals(a, label)[row], y = firn_table_reals(b, label)[row];
    return x == y || (isnan(x) && isnan(y));
}

static void expect_same_table(const firn_table *a, const firn_table *b)
{
    const char *name = firn_table_name(a);
    firn_fuzz_expect(strcmp(name, firn_table_name(b)) == 0 &&
                         firn_table_row_count(a) == firn_table_row_count(b) &&
                         firn_table_column_count(a) == firn_table_column_count(b),
                     "a block keeps its name and shape", name);
    for (int column = 0; column < firn_table_column_count(a); column++) {
        const char *label = firn_table_label(a, column);
        firn_fuzz_expect(strcmp(label, firn_table_label(b, column)) == 0, "labels stay", label);
        for (int64_t row = 0; row < firn_table_row_count(a); row++)
            firn_fuzz_expect(same_value(a, b, column, row), "values stay", label);
    }
}

static void expect_round_trip(const firn_star *star)
{
    firn_star *back = firn_fuzz_write_and_read(star);
    firn_fuzz_expect(firn_star_block_count(star) == firn_star_block_count(back), "blocks stay", "");
    for (int i = 0; i < firn_star_block_count(star); i++)
        expect_same_table(firn_star_block(star, i), firn_star_block(back, i));
    firn_star_free(back);
}

static void load_particles(const char *path, bool need_ctf)
{
    firn_error err;
    firn_particles *particles = NULL;
    const firn_particles_options options = {.need_ctf = need_ctf, .pixel_angstrom = !need_ctf};
    if (firn_particles_load(path, &options, &particles, &err) != FIRN_OK) {
        firn_fuzz_expect_named(path, &err);
        return;
    }
    if (firn_particles_split_halves(particles, 1, &err) != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    firn_particles_free(particles);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = firn_fuzz_file(bytes, size);
    firn_error err;
    firn_star *star = NULL;
    firn_status status = size % 2 ? firn_star_read_curve(path, &star, &err)
                                  : firn_star_read_for_editing(path, &star, &err);
    if (status != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    firn_star_free(star);
    if (firn_star_read(path, &star, &err) != FIRN_OK) {
        firn_fuzz_expect_named(path, &err);
        return 0;
    }
    expect_round_trip(star);
    firn_star_free(star);
    load_particles(path, size % 2);
    return 0;
}
