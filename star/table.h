/* One block of a STAR file: named, typed columns of equal length.
 *
 * A block of "_label value" lines is a table of one row. Labels are as in labels.h. A known label
 * always has its listed type; asking for it as another type is a programming mistake.
 *
 * Threads may read a table together, but a change needs it alone. A copy shares its columns with
 * the original until either changes one, and is from then on independent: another thread may
 * write or free it while the original is edited. */
#ifndef FIRN_STAR_TABLE_H
#define FIRN_STAR_TABLE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "star/labels.h"

typedef struct firn_table firn_table;

/* ---- Making tables. The caller owns *out, which is NULL on failure. Names lack "data_". ---- */

FIRN_NODISCARD firn_status firn_table_create_loop(const char *name, int64_t row_count,
                                                  firn_table **out, firn_error *err);
FIRN_NODISCARD firn_status firn_table_create_pairs(const char *name, firn_table **out,
                                                   firn_error *err);

/* Takes a few microseconds, however many rows there are. */
FIRN_NODISCARD firn_status firn_table_copy(const firn_table *table, firn_table **out,
                                           firn_error *err);

void firn_table_free(firn_table *table); /* accepts NULL */

/* ---- Shape ---- */

const char *firn_table_name(const firn_table *table);
bool firn_table_is_loop(const firn_table *table);
int64_t firn_table_row_count(const firn_table *table);
int firn_table_column_count(const firn_table *table);
const char *firn_table_label(const firn_table *table, int column);
firn_star_type firn_table_type(const firn_table *table, int column);

/* The position of a label, or -1. */
int firn_table_find(const firn_table *table, const char *label);
bool firn_table_has(const firn_table *table, const char *label);

/* The line of the file that a row came from, counted from 1; 0 for a table made in memory. */
int64_t firn_table_line(const firn_table *table, int64_t row);

/* ---- Reading. Arrays and texts are valid until their column is changed or removed. ---- */

/* A whole column, or NULL if the table lacks it. */
const int64_t *firn_table_integers(const firn_table *table, const char *label);
const double *firn_table_reals(const firn_table *table, const char *label);
const char *const *firn_table_texts(const firn_table *table, const char *label);

/* One value, with an error that names the label and block if it is absent. The numeric ones also
 * read a column of unknown label, with an error for text that is no such number. */
FIRN_NODISCARD firn_status firn_table_get_integer(const firn_table *table, const char *label,
                                                  int64_t row, int64_t *value, firn_error *err);
FIRN_NODISCARD firn_status firn_table_get_real(const firn_table *table, const char *label,
                                               int64_t row, double *value, firn_error *err);
FIRN_NODISCARD firn_status firn_table_get_text(const firn_table *table, const char *label,
                                               int64_t row, const char **value, firn_error *err);

/* An error that lists the lines where a column holds nan or inf. The labels end with NULL, and
 * absent ones pass. The path is for the message, and may be NULL. */
FIRN_NODISCARD firn_status firn_table_require_finite(const firn_table *table,
                                                     const char *const *labels, const char *path,
                                                     firn_error *err);

/* ---- Changing whole columns ---- */

/* Yields a column to write into: with its present values, or appended and full of zeros. The
 * pointer must not be written through after the table is copied or its rows are selected: ask
 * again. Edited reals are written with RELION's six decimals; reals that were read from a file
 * and never edited keep all of their digits. */
FIRN_NODISCARD firn_status firn_table_edit_integers(firn_table *table, const char *label,
                                                    int64_t **values, firn_error *err);
FIRN_NODISCARD firn_status firn_table_edit_reals(firn_table *table, const char *label,
                                                 double **values, firn_error *err);

/* Has a real column written with as many digits as read back exactly, until it is next edited. */
void firn_table_keep_digits(firn_table *table, const char *label);

/* Lets a converted column be written with the nan or inf of its source. In a computed column they
 * are refused. */
void firn_table_keep_undefined(firn_table *table, const char *label);

/* Does nothing if the label is absent. */
void firn_table_remove(firn_table *table, const char *label);

/* Keeps the column's place. The new label must be absent and, if known, of the column's type. */
FIRN_NODISCARD firn_status firn_table_rename_column(firn_table *table, const char *label,
                                                    const char *new_label, firn_error *err);

FIRN_NODISCARD firn_status firn_table_rename(firn_table *table, const char *name, firn_error *err);

/* Makes row i of the table what row rows[i] was: permutes, drops or repeats rows. Line numbers
 * follow their rows. The table becomes a loop. After a failure it can only be freed. */
FIRN_NODISCARD firn_status firn_table_select_rows(firn_table *table, const int64_t *rows,
                                                  int64_t count, firn_error *err);

/* Appends the rows of another table, which has all of this one's columns, with their types. The
 * table becomes a loop, and forgets its line numbers. After a failure it can only be freed. */
FIRN_NODISCARD firn_status firn_table_append_rows(firn_table *table, const firn_table *more,
                                                  firn_error *err);

/* ---- Setting single values ----
 *
 * A missing column is appended, filled with 0 or "". An integer may be set in a real column. These
 * calls accept a NULL table and only remember a failure, which firn_table_check or
 * firn_star_write then reports, so a block is built without a check on every line. */

void firn_table_set_integer(firn_table *table, const char *label, int64_t row, int64_t value);
void firn_table_set_real(firn_table *table, const char *label, int64_t row, double value);
void firn_table_set_text(firn_table *table, const char *label, int64_t row,
                         const char *value); /* copied */

/* The same for a key-value block. NULL text is written as RELION's None. */
void firn_table_put_integer(firn_table *table, const char *label, int64_t value);
void firn_table_put_real(firn_table *table, const char *label, double value);
void firn_table_put_text(firn_table *table, const char *label, const char *value);

FIRN_NODISCARD firn_status firn_table_check(const firn_table *table, firn_error *err);

#endif
