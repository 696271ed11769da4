#include "tests/star/documents.h"
#include "tests/support/draws.h"

static void files_are_laid_out_like_relions(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = create_document();
    firn_table *general = firn_star_add_pairs(star, "general");
    firn_table_put_integer(general, "rlnNrClasses", 4);
    firn_table_put_text(general, "rlnSolventMaskName", NULL);
    firn_table *optics = firn_star_add_loop(star, "optics", 1);
    firn_table_set_integer(optics, "rlnopticsgroup", 0, 1);
    firn_table_set_integer(optics, "rlnVoltage", 0, 300);
    firn_table_set_text(optics, "rlnOpticsGroupName", 0, "my group");
    firn_star_add_comment(star, "--o %s", "job\ndata_more\r\n_label");
    assert_ok(firn_star_write(star, "out.star", &err), &err);
    firn_test_assert_file_holds("out.star",
                                "# --o job\n# data_more\n# _label\n"
                                "\n# version 30001\n\ndata_general\n\n"
                                "_rlnNrClasses                             4\n"
                                "_rlnSolventMaskName                  None\n \n"
                                "\n# version 30001\n\ndata_optics\n\nloop_ \n"
                                "_rlnOpticsGroup #1 \n_rlnVoltage #2 \n_rlnOpticsGroupName #3 \n"
                                "           1   300.000000 \"my group\" \n \n");
    firn_star_free(star);
}

/* Text with one kind of quote at most, which can always be written. */
static void draw_text(firn_test_draws *draws, char *text, size_t capacity)
{
    static const char *const starts[] = {"", "", "", "data_", "loop_", "_rln", "DATA_a."};
    char rest[12];
    firn_test_word(draws, firn_test_below(draws, 2) ? "ab1.@/ \t#_;\"\xc3" : "ab1.@/ \t#_;'\x01",
                   rest, sizeof rest);
    snprintf(text, capacity, "%s%s", starts[firn_test_below(draws, 7)], rest);
}

static void fill_column(firn_table *table, const char *label, firn_test_draws *draws)
{
    const firn_label *known = firn_label_find(label);
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        char text[32];
        draw_text(draws, text, sizeof text);
        if (!known || known->type == FIRN_STAR_TEXT)
            firn_table_set_text(table, label, row, text);
        else if (known->type == FIRN_STAR_REAL)
            firn_table_set_real(table, label, row, firn_test_real(draws));
        else
            firn_table_set_integer(table, label, row,
                                   (int64_t)firn_test_bits(draws) >> firn_test_below(draws, 64));
    }
    firn_table_keep_digits(table, label);
}

static void random_documents_survive_a_round_trip(void **state)
{
    (void)state;
    static const char *const labels[] = {"rlnImageName",   "rlnDefocusU", "rlnAngleRot",
                                         "rlnClassNumber", "myNote",      "other.note"};
    static const char *const names[] = {"particles", "", "model_class_1", "job.2"};
    firn_test_draws draws = {.seed = 1};
    for (int trial = 0; trial < 150; trial++) {
        firn_star *star = create_document();
        for (int block = firn_test_below(&draws, 4); block < 4; block++) {
            int rows = trial == 0 ? 8000 : 1 + firn_test_below(&draws, 20);
            firn_table *table = firn_test_below(&draws, 4)
                                    ? firn_star_add_loop(star, names[block], rows)
                                    : firn_star_add_pairs(star, names[block]);
            for (int count = firn_test_below(&draws, 7); count >= 0; count--)
                fill_column(table, labels[firn_test_below(&draws, 6)], &draws);
        }
        assert_survives_round_trip(star);
        firn_star_free(star);
    }
}

static void any_text_is_written_exactly_or_refused(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 2};
    int refused = 0;
    for (int trial = 0; trial < 150; trial++) {
        firn_error err;
        char text[12];
        firn_test_word(&draws, "a\"' ", text, sizeof text);
        firn_star *star = create_document();
        firn_table_put_text(firn_star_add_pairs(star, "general"), "note", text);
        if (strstr(text, "\" ") && strstr(text, "' ")) {
            assert_fails(firn_star_write(star, "out.star", &err), &err, "both kinds of quote");
            refused++;
        } else {
            assert_survives_round_trip(star);
        }
        firn_star_free(star);
    }
    assert_true(refused > 0);
}

static void unknown_columns_and_unedited_digits_are_kept(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document("data_\nloop_\n_rlnDefocusU\n_rlnAngleRot\n_myScore\n"
                                     "15000.123456789 10.123456789 001.50\n");
    double *angles = NULL;
    assert_ok(firn_table_edit_reals(block_of(star, ""), "rlnAngleRot", &angles, &err), &err);
    assert_ok(firn_star_write(star, "out.star", &err), &err);
    char *text = firn_test_read_text("out.star");
    assert_contains(text, "\n15000.123456789    10.123457     001.50 \n");
    free(text);
    firn_star_free(star);
}

/* Frees the document. */
static void assert_not_written(firn_star *star, const char *message)
{
    firn_error err;
    firn_test_write_text("out.star", "old");
    int files = firn_test_count_files(".");
    assert_fails(firn_star_write(star, "out.star", &err), &err, message);
    assert_contains(err.message, "'out.star'");
    firn_test_assert_file_holds("out.star", "old");
    assert_int_equal(files, firn_test_count_files("."));
    firn_star_free(star);
}

static void what_cannot_be_read_back_is_not_written(void **state)
{
    (void)state;
    firn_star *star = create_document();
    firn_table_set_real(firn_star_add_loop(star, "rows", 9000), "rlnAngleRot", 8999, NAN);
    assert_not_written(star, "block data_rows, row 9000: _rlnAngleRot is nan");

    star = create_document();
    firn_table_put_real(firn_star_add_pairs(star, "a"), "rlnEstimatedResolution", INFINITY);
    assert_not_written(star, "_rlnEstimatedResolution is inf");

    star = create_document();
    firn_table_put_text(firn_star_add_pairs(star, "a"), "rlnImageName", "x\ndata_b");
    assert_not_written(star, "cannot hold a line break");

    star = create_document();
    firn_table_put_integer(firn_star_add_pairs(star, "a b"), "rlnNrClasses", 1);
    assert_not_written(star, "'a b' cannot name a block");

    star = create_document();
    firn_table_put_integer(firn_star_add_pairs(star, "a"), "my label", 1);
    assert_not_written(star, "'my label' cannot be a label");
}

static void a_full_disk_leaves_no_file(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = create_document();
    firn_table_set_real(firn_star_add_loop(star, "rows", 100000), "rlnAngleRot", 0, 1);
    rlim_t usual = firn_test_limit_file_size(500000);
    firn_status status = firn_star_write(star, "out.star", &err);
    firn_test_limit_file_size(usual);
    assert_int_equal(FIRN_IO_ERROR, status);
    assert_string_equal("cannot write 'out.star': File too large", err.message);
    assert_int_equal(0, firn_test_count_files("."));
    firn_star_free(star);
}

static void a_block_written_in_pieces_is_the_same(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document("data_rows\nloop_\n_rlnAngleRot\n1\n2\n");
    assert_ok(firn_star_write(star, "whole.star", &err), &err);

    firn_text body = {0};
    firn_writer *writer = NULL;
    assert_ok(firn_table_format(block_of(star, "rows"), &body, &err), &err);
    assert_ok(firn_writer_open("pieces.star", &writer, &err), &err);
    firn_star_write_heading(writer, "rows");
    firn_writer_write(writer, body.bytes, body.length);
    assert_ok(firn_writer_commit(writer, &err), &err);

    char *whole = firn_test_read_text("whole.star");
    firn_test_assert_file_holds("pieces.star", whole);
    free(whole);
    firn_text_free(&body);
    firn_star_free(star);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(files_are_laid_out_like_relions),
        firn_test_in_folder(random_documents_survive_a_round_trip),
        firn_test_in_folder(any_text_is_written_exactly_or_refused),
        firn_test_in_folder(unknown_columns_and_unedited_digits_are_kept),
        firn_test_in_folder(what_cannot_be_read_back_is_not_written),
        firn_test_in_folder(a_full_disk_leaves_no_file),
        firn_test_in_folder(a_block_written_in_pieces_is_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
