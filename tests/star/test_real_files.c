/* STAR files that other programs wrote, from $FIRN_TEST_DATA. */
#include "tests/star/documents.h"

static int files_checked;

/* Counts words outside comments in the plainest way, so that no row or label can go missing. */
static int64_t count_words(const char *path)
{
    char *text = firn_test_read_text(path);
    int64_t count = 0;
    for (const char *c = text; *(c += strspn(c, " \t\r\n"));) {
        bool quoted = *c == '"' || *c == '\'';
        const char *closing = quoted ? strchr(c + 1, *c) : NULL;
        count += *c != '#';
        c = closing ? closing + 1 : c + strcspn(c, *c == '#' ? "\n" : " \t\r\n");
    }
    free(text);
    return count;
}

static int check_file(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)place;
    if (kind != FTW_F || !(firn_ends_with(path, ".star") || firn_ends_with(path, ".star.gz")))
        return 0;
    firn_star *star = read_document(path);
    int64_t words = 0;
    for (int i = 0; i < firn_star_block_count(star); i++) {
        const firn_table *table = firn_star_block(star, i);
        words += 1 + firn_table_is_loop(table) +
                 firn_table_column_count(table) * (1 + firn_table_row_count(table));
    }
    if (words != count_words(path))
        firn_test_fail("%s: %ld words were read, of %ld", path, (long)words,
                       (long)count_words(path));
    assert_survives_round_trip(star);
    firn_star_free(star);
    files_checked++;
    return 0;
}

static void every_file_is_read_whole_and_survives_a_round_trip(void **state)
{
    (void)state;
    firn_test_path folder;
    assert_that(firn_test_find_data(".", &folder));
    assert_int_equal(0, nftw(folder.text, check_file, 16, 0));
    print_message("%d files\n", files_checked);
    assert_true(files_checked > 0);
}

static void a_relion_4_iteration_gives_its_known_values(void **state)
{
    (void)state;
    firn_test_path path;
    assert_that(firn_test_find_data("formats/relion4_refine3d/run_it016_data.star.gz", &path));
    firn_star *star = read_document(path.text);
    const firn_table *particles = block_of(star, "particles");
    assert_int_equal(4748, firn_table_row_count(particles));
    assert_int_equal(26, firn_table_column_count(particles));
    assert_close(firn_table_reals(block_of(star, "optics"), "rlnVoltage")[0], 200, 0);
    firn_star_free(star);
}

int main(void)
{
    firn_test_path path;
    if (!firn_test_find_data("formats", &path)) {
        puts("Skipped: FIRN_TEST_DATA does not name a folder of real files.");
        return FIRN_TEST_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_file_is_read_whole_and_survives_a_round_trip),
        cmocka_unit_test(a_relion_4_iteration_gives_its_known_values),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
