/* Reading, writing and comparing whole documents in tests. The caller frees what is returned. */
#ifndef FIRN_TESTS_STAR_DOCUMENTS_H
#define FIRN_TESTS_STAR_DOCUMENTS_H

#include "star/star.h"
#include "tests/support/files.h"

static inline firn_star *create_document(void)
{
    firn_error err;
    firn_star *star = NULL;
    assert_ok(firn_star_create(&star, &err), &err);
    return star;
}

static inline firn_star *read_document(const char *path)
{
    firn_error err;
    firn_star *star = NULL;
    assert_ok(firn_star_read(path, &star, &err), &err);
    return star;
}

static inline firn_star *parse_document(const char *text)
{
    firn_test_write_text("in.star", text);
    return read_document("in.star");
}

static inline firn_table *block_of(const firn_star *star, const char *name)
{
    firn_error err;
    firn_table *table = NULL;
    assert_ok(firn_star_require(star, name, &table, &err), &err);
    return table;
}

static inline void assert_columns_equal(const firn_table *a, const firn_table *b, int column)
{
    const char *label = firn_table_label(a, column);
    firn_star_type type = firn_table_type(a, column);
    assert_string_equal(label, firn_table_label(b, column));
    assert_int_equal(type, firn_table_type(b, column));
    for (int64_t row = 0; row < firn_table_row_count(a); row++) {
        if (type == FIRN_STAR_TEXT) {
            assert_string_equal(firn_table_texts(a, label)[row], firn_table_texts(b, label)[row]);
        } else if (type == FIRN_STAR_INTEGER) {
            assert_int_equal(firn_table_integers(a, label)[row],
                             firn_table_integers(b, label)[row]);
        } else {
            double x = firn_table_reals(a, label)[row], y = firn_table_reals(b, label)[row];
            if (x != y && !(isnan(x) && isnan(y)))
                firn_test_fail("%s: %.17g became %.17g", label, x, y);
        }
    }
}

static inline void assert_documents_equal(const firn_star *first, const firn_star *second)
{
    assert_int_equal(firn_star_block_count(first), firn_star_block_count(second));
    for (int i = 0; i < firn_star_block_count(first); i++) {
        const firn_table *a = firn_star_block(first, i), *b = firn_star_block(second, i);
        assert_string_equal(firn_table_name(a), firn_table_name(b));
        assert_int_equal(firn_table_is_loop(a), firn_table_is_loop(b));
        assert_int_equal(firn_table_row_count(a), firn_table_row_count(b));
        assert_int_equal(firn_table_column_count(a), firn_table_column_count(b));
        for (int column = 0; column < firn_table_column_count(a); column++)
            assert_columns_equal(a, b, column);
    }
}

static inline void assert_survives_round_trip(const firn_star *star)
{
    firn_error err;
    firn_writer_set_flushing(false); /* or hundreds of trips would mostly wait for the disk */
    assert_ok(firn_star_write(star, "trip.star", &err), &err);
    firn_writer_set_flushing(true);
    firn_star *back = read_document("trip.star");
    assert_documents_equal(star, back);
    firn_star_free(back);
}

#endif
