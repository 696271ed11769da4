/* Labels, and editing tables and documents. */
#include "tests/star/documents.h"

#define SAMPLE                                                                                     \
    "data_rows\nloop_\n_rlnImageName\n_rlnAngleRot\n_myScore\n_myNote\n"                           \
    "a 10 1 x\nb 20 2 y\nc 30 3 z\n"

static void labels_are_found_whole_and_in_any_letter_case(void **state)
{
    (void)state;
    const firn_label *found = firn_label_find("RLNdefocusu");
    assert_that(found);
    assert_string_equal("rlnDefocusU", found->name);
    assert_int_equal(FIRN_STAR_REAL, found->type);
    assert_null(firn_label_find("rlnDefocus"));
}

static void a_copy_is_independent_of_its_original(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document(SAMPLE), *copy = NULL;
    assert_ok(firn_star_copy(star, &copy, &err), &err);
    firn_table *table = block_of(star, "rows");
    double *angles = NULL;
    assert_ok(firn_table_edit_reals(table, "rlnAngleRot", &angles, &err), &err);
    assert_close(angles[2], 30, 0);
    angles[2] = -1;
    firn_table_set_text(table, "rlnImageName", 0, "changed");
    firn_table_set_integer(table, "rlnClassNumber", 1, 7);
    firn_table_remove(table, "myNote");
    firn_star_free(star);

    firn_star *expected = parse_document(SAMPLE);
    assert_documents_equal(expected, copy);
    firn_star_free(expected);
    firn_star_free(copy);
}

static void selected_rows_keep_their_values_and_lines(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document(SAMPLE);
    firn_table *table = block_of(star, "rows");
    assert_ok(firn_table_select_rows(table, (int64_t[]){2, 0, 2, 2}, 4, &err), &err);
    firn_table_remove(table, "myScore");
    firn_star *expected = parse_document("data_rows\nloop_\n_rlnImageName\n_rlnAngleRot\n_myNote\n"
                                         "c 30 z\na 10 x\nc 30 z\nc 30 z\n");
    assert_documents_equal(expected, star);
    assert_int_equal(9, firn_table_line(table, 0));
    assert_int_equal(7, firn_table_line(table, 1));

    assert_ok(firn_table_select_rows(table, NULL, 0, &err), &err);
    assert_int_equal(0, firn_table_row_count(table));
    assert_survives_round_trip(star);
    firn_star_free(expected);
    firn_star_free(star);
}

static void unknown_columns_serve_as_numbers_if_they_hold_numbers(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document(SAMPLE);
    firn_table *table = block_of(star, "rows");
    double real = 0;
    int64_t *integers = NULL;
    assert_ok(firn_table_get_real(table, "myScore", 1, &real, &err), &err);
    assert_close(real, 2, 0);
    assert_ok(firn_table_edit_integers(table, "myScore", &integers, &err), &err);
    assert_int_equal(3, integers[2]);

    assert_fails(firn_table_edit_integers(table, "myNote", &integers, &err), &err,
                 "_myNote is 'x', not a whole number");
    assert_string_equal("z", firn_table_texts(table, "myNote")[2]);
    firn_table_set_real(table, "myNote", 0, 1);
    assert_fails(firn_star_check(star, &err), &err, "_myNote is 'x', not a finite number");
    firn_star_free(star);
}

static void absent_things_are_named(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document(SAMPLE);
    firn_table *table = NULL;
    double real = 0;
    assert_fails(firn_star_require(star, "optics", &table, &err), &err, "no block data_optics");
    table = block_of(star, "ROWS");
    assert_null(firn_table_reals(table, "rlnDefocusU"));
    assert_fails(firn_table_get_real(table, "rlnDefocusU", 0, &real, &err), &err,
                 "block data_rows lacks _rlnDefocusU");
    assert_fails(firn_table_get_real(table, "rlnAngleRot", 3, &real, &err), &err,
                 "has 3 rows, but row 4 is needed");
    firn_star_free(star);
}

static void a_renamed_column_keeps_its_place(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document(SAMPLE);
    firn_table *table = block_of(star, "rows");
    assert_ok(firn_table_rename_column(table, "rlnAngleRot", "rlnAnglePsi", &err), &err);
    assert_int_equal(1, firn_table_find(table, "rlnAnglePsi"));
    assert_false(firn_table_has(table, "rlnAngleRot"));
    assert_fails(firn_table_rename_column(table, "myScore", "myNote", &err), &err,
                 "has both _myScore and _myNote");
    firn_star_free(star);
}

static void blocks_can_be_moved_and_are_found_in_any_order(void **state)
{
    (void)state;
    firn_error err;
    firn_star *star = parse_document("data_a\ndata_b\ndata_c\n");
    firn_table *last = block_of(star, "c");
    assert_ptr_equal(last, firn_star_take(star, 2));
    assert_null(firn_star_find(star, "c"));
    assert_ok(firn_star_insert(star, 0, last, &err), &err);
    const char *const order[] = {"c", "a", "b"};
    for (int i = 2; i >= 0; i--)
        assert_ptr_equal(firn_star_block(star, i), firn_star_find(star, order[i]));
    firn_star_free(star);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_are_found_whole_and_in_any_letter_case),
        cmocka_unit_test(a_copy_is_independent_of_its_original),
        cmocka_unit_test(selected_rows_keep_their_values_and_lines),
        cmocka_unit_test(unknown_columns_serve_as_numbers_if_they_hold_numbers),
        cmocka_unit_test(absent_things_are_named),
        cmocka_unit_test(a_renamed_column_keeps_its_place),
        cmocka_unit_test(blocks_can_be_moved_and_are_found_in_any_order),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
