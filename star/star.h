/* STAR files: a list of tables, read and written in RELION's dialect.
 *
 *     firn_star *star = NULL;
 *     FIRN_TRY(firn_star_create(&star, err));
 *     firn_table *general = firn_star_add_pairs(star, "model_general");
 *     firn_table_put_integer(general, "rlnNrClasses", class_count);
 *     firn_table *classes = firn_star_add_loop(star, "model_classes", class_count);
 *     for (int k = 0; k < class_count; k++)
 *         firn_table_set_real(classes, "rlnClassDistribution", k, fractions[k]);
 *     firn_status status = firn_star_write(star, path, err);
 *     firn_star_free(star);
 */
#ifndef FIRN_STAR_STAR_H
#define FIRN_STAR_STAR_H

#include "base/file.h"
#include "base/text.h"
#include "star/table.h"

typedef struct firn_star firn_star;

/* In these four the caller owns *out, which is NULL on failure. */
FIRN_NODISCARD firn_status firn_star_create(firn_star **out, firn_error *err);

/* Reads every block of a plain or gzipped file. Accepts CR LF or CR, a byte-order mark, tabs,
 * quotes, text above the first block, and blank lines and comments anywhere. A wrong number of
 * fields, a repeated label or block, a malformed number under a known label, nan or inf under one
 * that must be finite (labels.h) and a line above 1 MB are errors that name the file and list the
 * lines. A block may have no rows. */
FIRN_NODISCARD firn_status firn_star_read(const char *path, firn_star **out, firn_error *err);

/* The same for the first blocks alone, without looking at the rest of the file. */
FIRN_NODISCARD firn_status firn_star_read_start(const char *path, int block_count, firn_star **out,
                                                firn_error *err);

/* The same with nan and inf under any real label, for programs that mostly carry columns through.
 */
FIRN_NODISCARD firn_status firn_star_read_for_editing(const char *path, firn_star **out,
                                                      firn_error *err);

/* The same for a file that ends in a loop of numbers, such as an MTF. Text after the last row is
 * passed over, with a note. Rows after such text are errors. */
FIRN_NODISCARD firn_status firn_star_read_curve(const char *path, firn_star **out, firn_error *err);

/* Reads nan, inf and the other spellings that programs write for them. */
bool firn_star_parse_undefined(const char *text, size_t length, double *value);

/* Shares the columns, as firn_table_copy does: a snapshot for a thread that writes it. */
FIRN_NODISCARD firn_status firn_star_copy(const firn_star *star, firn_star **out, firn_error *err);

void firn_star_free(firn_star *star); /* frees its tables; accepts NULL */

/* Writes atomically (see base/file.h). Fails, leaving no file, if building the document failed,
 * a computed real is not finite, or a text holds a line break or cannot be quoted. */
FIRN_NODISCARD firn_status firn_star_write(const firn_star *star, const char *path,
                                           firn_error *err);

/* ---- Writing in pieces, for callers that reuse the text of a block ---- */

/* The whole document, without the commit. */
FIRN_NODISCARD firn_status firn_star_write_to(const firn_star *star, firn_writer *writer,
                                              firn_error *err);

/* The version comment and the "data_" line that start a block. */
void firn_star_write_heading(firn_writer *writer, const char *name);

/* Appends all of a block that follows its heading. */
FIRN_NODISCARD firn_status firn_table_format(const firn_table *table, firn_text *text,
                                             firn_error *err);

/* ---- Blocks. The document owns them; pointers stay valid while blocks come and go. ---- */

int firn_star_block_count(const firn_star *star);
firn_table *firn_star_block(const firn_star *star, int index);

/* The block of a name (without "data_"; any letter case), or NULL. The search starts at the
 * last block found, so looking up many blocks in their order takes linear time. */
firn_table *firn_star_find(const firn_star *star, const char *name);

/* The same, with an error that names the block if it is absent. */
FIRN_NODISCARD firn_status firn_star_require(const firn_star *star, const char *name,
                                             firn_table **table, firn_error *err);

/* Puts a table before the block at index, or last if that is the block count. Takes the table,
 * even on failure. */
FIRN_NODISCARD firn_status firn_star_insert(firn_star *star, int index, firn_table *table,
                                            firn_error *err);

/* Takes a block out of the document and hands it to the caller. */
FIRN_NODISCARD firn_table *firn_star_take(firn_star *star, int index);

/* ---- Building. A failure gives NULL, which the setters of table.h accept, and is reported by
 * firn_star_check or firn_star_write. ---- */

firn_table *firn_star_add_pairs(firn_star *star, const char *name);
firn_table *firn_star_add_loop(firn_star *star, const char *name, int64_t row_count);
firn_table *firn_star_add_copy(firn_star *star, const firn_table *table);

/* Adds "# text" at the top of the file. Each line of the text stays a comment. */
FIRN_PRINTF(2, 3) void firn_star_add_comment(firn_star *star, const char *format, ...);

FIRN_NODISCARD firn_status firn_star_check(const firn_star *star, firn_error *err);

#endif
