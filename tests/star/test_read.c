#include "tests/star/documents.h"
#include "tests/support/draws.h"

#define GENERAL "data_general\n_rlnNrClasses 4\n_rlnOutputRootName 'my job/run'\n\n"
#define LABELS "data_particles\nloop_\n_rlnImageName #1\n_rlnDefocusU #2\n_rlnClassNumber #3\n"
#define FIRST_ROW "1@a.mrcs 15000.5 1\n"
#define SECOND_ROW "\"2@my stack.mrcs\" -2e4 3\n"
#define CLEAN GENERAL LABELS FIRST_ROW SECOND_ROW

static void values_have_their_types_and_lines(void **state)
{
    (void)state;
    firn_star *star = parse_document(CLEAN);
    const firn_table *general = block_of(star, "general"), *rows = block_of(star, "particles");
    assert_int_equal(2, firn_star_block_count(star));
    assert_false(firn_table_is_loop(general));
    assert_int_equal(4, firn_table_integers(general, "rlnNrClasses")[0]);
    assert_string_equal("my job/run", firn_table_texts(general, "rlnOutputRootName")[0]);
    assert_true(firn_table_is_loop(rows));
    assert_int_equal(2, firn_table_row_count(rows));
    assert_string_equal("2@my stack.mrcs", firn_table_texts(rows, "rlnImageName")[1]);
    assert_close(firn_table_reals(rows, "rlnDefocusU")[0], 15000.5, 0);
    assert_close(firn_table_reals(rows, "rlnDefocusU")[1], -20000, 0);
    assert_int_equal(3, firn_table_integers(rows, "rlnClassNumber")[1]);
    assert_int_equal(11, firn_table_line(rows, 1));
    firn_star_free(star);
}

static void assert_reads_as_clean(firn_star *star)
{
    firn_star *clean = parse_document(CLEAN);
    assert_documents_equal(clean, star);
    firn_star_free(clean);
    firn_star_free(star);
}

static void other_spellings_read_the_same(void **state)
{
    (void)state;
    static const char *const variants[] = {
        "\xEF\xBB\xBF" CLEAN,
        "Exported by someone's script\n_stray \"text\n" CLEAN,
        "# version 50001\n\n" CLEAN " \n\n# the end",
        GENERAL LABELS FIRST_ROW "'2@my stack.mrcs' -20000 3",
        GENERAL LABELS "\n" FIRST_ROW "\n \n# a comment\n" SECOND_ROW,
        GENERAL LABELS "\t1@a.mrcs\t15000.5 \t 1.000000 # good\n" SECOND_ROW,
        GENERAL "DATA_particles\nLOOP_\n_RLNIMAGENAME\n\n_rlndefocusu\n_rlnClassNumber\n" FIRST_ROW
            SECOND_ROW,
        GENERAL "data_particles # ours\n loop_\n _rlnImageName 1\n _rlnDefocusU 2\n"
                " _rlnClassNumber 3\n" FIRST_ROW SECOND_ROW,
    };
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        assert_reads_as_clean(parse_document(variants[i]));

        firn_text windows = {0};
        for (const char *c = variants[i]; *c; c++)
            firn_text_append(&windows, *c == '\n' ? "\r\n" : c, *c == '\n' ? 2 : 1);
        assert_reads_as_clean(parse_document(firn_text_string(&windows)));
        firn_test_write_gzipped("packed", windows.bytes, windows.length);
        assert_reads_as_clean(read_document("packed"));
        for (char *c = windows.bytes; (c = strchr(c, '\n'));)
            *c = ' '; /* leaves the CR alone, as spreadsheets on a Mac do */
        assert_reads_as_clean(parse_document(firn_text_string(&windows)));
        firn_text_free(&windows);
    }
}

static void quotes_close_only_before_a_blank(void **state)
{
    (void)state;
    firn_star *star = parse_document("data_\nloop_\n_note\n\"it\"s so\"\n'a \"b\" c'\n\"\"\nit's\n"
                                     "\"# no comment\"\na#b\n'data_x'\n\"_label\"\n");
    const char *const expected[] = {"it\"s so",     "a \"b\" c", "",       "it's",
                                    "# no comment", "a#b",       "data_x", "_label"};
    assert_int_equal(8, firn_table_row_count(block_of(star, "")));
    for (int row = 0; row < 8; row++)
        assert_string_equal(expected[row], firn_table_texts(block_of(star, ""), "note")[row]);
    firn_star_free(star);
}

static void unquoted_file_names_may_look_like_keywords(void **state)
{
    (void)state;
    firn_star *star = parse_document(LABELS "data_01/a.mrc 1 1\n_b.mrc 2 1\nloop_c.mrc 3 1\n"
                                            "data_list\nloop_\n_rlnMicrographName\ndata_02/d.mrc\n"
                                            "data_last\n");
    assert_int_equal(3, firn_star_block_count(star));
    assert_int_equal(3, firn_table_row_count(block_of(star, "particles")));
    assert_int_equal(1, firn_table_row_count(block_of(star, "list")));
    firn_star_free(star);
}

static void statistics_of_an_empty_class_may_be_undefined(void **state)
{
    (void)state;
    firn_star *star = parse_document("data_\nloop_\n_rlnEstimatedResolution\ninf\n-nan\n");
    const double *values = firn_table_reals(block_of(star, ""), "rlnEstimatedResolution");
    assert_true(isinf(values[0]) && isnan(values[1]));
    assert_survives_round_trip(star);
    firn_star_free(star);
}

static void assert_refused(const char *bytes, size_t size, const char *message)
{
    firn_error err;
    firn_star *star = NULL;
    firn_test_write_bytes("bad.star", bytes, size);
    assert_fails(firn_star_read("bad.star", &star, &err), &err, message);
    assert_contains(err.message, "'bad.star'");
    assert_null(star);
}

static void faults_name_the_file_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {CLEAN "3@a 1\n", "line 12: 2 fields, but block data_particles has 3 labels"},
        {CLEAN "3@my a 1 1\n", "line 12: 4 fields, but block data_particles has 3 labels (text"},
        {CLEAN "3@a 27,000.0 1\n", "line 12: _rlnDefocusU is '27,000.0', not a finite number"},
        {"data_\nloop_\n_rlnAngleRot\nnan\n", "line 4: _rlnAngleRot is 'nan', not a finite number"},
        {"data_\nloop_\n_rlnAngleRot\n-inf\n",
         "line 4: _rlnAngleRot is '-inf', not a finite number"},
        {CLEAN "3@a 1e999 1\n", "line 12: _rlnDefocusU is '1e999', not a finite number"},
        {CLEAN "3@a \"\" 1\n", "line 12: _rlnDefocusU is '', not a finite number"},
        {CLEAN "3@a 1 1.5\n", "line 12: _rlnClassNumber is '1.5', not a whole number"},
        {CLEAN "\"3@a 1 1\n", "line 12: the quote before '3@a 1 1' is never closed"},
        {CLEAN "\"3@\ra\" 1 1\r\n", "line 12: the quote before '3@' is never closed"},
        {CLEAN "_rlnAngleRot #4\n", "line 12: '_rlnAngleRot' follows the rows of a loop"},
        {CLEAN "loop_\n", "line 12: 'loop_' needs a data_ line"},
        {CLEAN LABELS FIRST_ROW, "line 12: block data_particles appears again"},
        {LABELS "_RLNDEFOCUSU #4\n", "line 6: _RLNDEFOCUSU is given twice"},
        {LABELS "_rlnAngleRot 0.5\n", "line 6: _rlnAngleRot must stand alone"},
        {LABELS "_\n", "line 6: '_' is not a label"},
        {"data_\nloop_ _rlnImageName\n", "line 2: 'loop_' must stand alone"},
        {"data_\n_rlnImageName\n1@a\n", "line 3: '1@a' is neither a label nor part of a loop"},
        {"data_\n_rlnOutputRootName my job\n", "line 2: _rlnOutputRootName has 2 values"},
        {"data_\n_rlnNrClasses\n", "line 2: _rlnNrClasses is '', not a whole number"},
        {"loop_\n_rlnImageName\n1@a\n", "line 1: 'loop_' needs a data_ line"},
        {"", "is empty"},
        {LABELS "_rlnAnglePsi#4\n", "line 6: _rlnAnglePsi#4 is not a label"},
        {LABELS "_rlnAnglePsi\xC2\xA0\n", "is not a label; only a plain space"},
        {"data_particles,,\nloop_,,\n", "line 1: 'data_particles,,' looks like CSV"},
        {"\xFF\xFE"
         "d",
         "is saved as UTF-16"},
        {"\x93NUMPY", "is a cryoSPARC file"},
        {"PK\x03\x04", "is a workbook"},
        {"{\\rtf1", "is rich text"},
        {"# version 30001\n", "it has no data_ line"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
}

static void zero_bytes_and_huge_lines_are_refused(void **state)
{
    (void)state;
    static const char after_a_crash[] = CLEAN "\0\0\0\0";
    assert_refused(after_a_crash, sizeof after_a_crash - 1, "line 12 holds zero bytes");

    firn_text text = {0};
    firn_text_printf(&text, CLEAN "%0*d 1 1\n", (1 << 20) - 4, 0);
    firn_star_free(parse_document(firn_text_string(&text)));
    firn_text_printf(&text, "%0*d 1 1\n", (1 << 20) - 3, 0);
    assert_refused(text.bytes, text.length, "line 13 is longer than 1 MB");
    firn_text_free(&text);
}

static void many_faults_are_one_error_with_their_total(void **state)
{
    (void)state;
    firn_text text = {0};
    firn_text_printf(&text, LABELS);
    for (int row = 0; row < 30000; row++) /* several windows of the scanner */
        firn_text_printf(&text, "%d@a.mrcs %s 1\n", row, row % 1000 == 999 ? "x" : "1");
    assert_refused(text.bytes, text.length,
                   "line 20005: _rlnDefocusU is 'x', not a finite number\n"
                   "  (the first 20 of 30 in all)");
    firn_text_free(&text);
}

/* A cut inside the last field of a row cannot be told from a missing final newline. */
static void a_row_cut_before_its_last_field_is_refused(void **state)
{
    (void)state;
    size_t row_start = strlen(CLEAN) - strlen(SECOND_ROW);
    for (size_t size = row_start + 1; size < strlen(CLEAN) - 1; size++)
        assert_refused(CLEAN, size, "line 11: ");
}

static void damaged_files_are_refused_or_read_consistently(void **state)
{
    (void)state;
    static const char damage[] = " \n\r\t\"'#_.-e0x\xff";
    firn_test_draws draws = {.seed = 1};
    int accepted = 0;
    enum { TRIALS = 300 };
    for (int trial = 0; trial < TRIALS; trial++) {
        char text[] = CLEAN;
        for (int hits = firn_test_below(&draws, 3); hits >= 0; hits--)
            text[firn_test_below(&draws, sizeof text - 1)] =
                damage[firn_test_below(&draws, sizeof damage)];
        firn_test_write_text("in.star", text);

        firn_error err;
        firn_star *star = NULL;
        if (firn_star_read("in.star", &star, &err) == FIRN_OK) {
            assert_survives_round_trip(star);
            accepted++;
        } else {
            assert_contains(err.message, "'in.star'");
        }
        firn_star_free(star);
    }
    assert_in_range(accepted, TRIALS / 10, TRIALS - TRIALS / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_have_their_types_and_lines),
        cmocka_unit_test(other_spellings_read_the_same),
        cmocka_unit_test(quotes_close_only_before_a_blank),
        cmocka_unit_test(unquoted_file_names_may_look_like_keywords),
        cmocka_unit_test(statistics_of_an_empty_class_may_be_undefined),
        cmocka_unit_test(faults_name_the_file_line_and_cause),
        cmocka_unit_test(zero_bytes_and_huge_lines_are_refused),
        cmocka_unit_test(many_faults_are_one_error_with_their_total),
        cmocka_unit_test(a_row_cut_before_its_last_field_is_refused),
        cmocka_unit_test(damaged_files_are_refused_or_read_consistently),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
