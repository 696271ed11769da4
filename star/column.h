/* Private to star/: how tables are laid out. */
#ifndef FIRN_STAR_COLUMN_H
#define FIRN_STAR_COLUMN_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "star/labels.h"

typedef struct firn_text_chunk firn_text_chunk;

/* The values of a column. Tables share one by counting owners, and only a sole owner changes it. */
typedef struct {
    atomic_int owners;
    firn_star_type type;
    union {
        int64_t *integers;
        double *reals;
        const char **texts; /* point into the chunks; neighbours that are equal share their bytes */
    };
    firn_text_chunk *chunks;
} firn_cells;

/* Full of 0 or "". */
FIRN_NODISCARD firn_status firn_cells_create(firn_star_type type, int64_t count, firn_cells **out,
                                             firn_error *err);

/* New cells that hold the given rows, or the first count rows if rows is NULL. */
FIRN_NODISCARD firn_status firn_cells_gather(const firn_cells *cells, const int64_t *rows,
                                             int64_t count, firn_cells **out, firn_error *err);

/* The same into cells that exist, from their row `first` on. */
FIRN_NODISCARD firn_status firn_cells_copy(const firn_cells *cells, const int64_t *rows,
                                           int64_t count, firn_cells *copy, int64_t first,
                                           firn_error *err);

/* Added cells are not initialised. */
FIRN_NODISCARD firn_status firn_cells_resize(firn_cells *cells, int64_t count, firn_error *err);

/* Copies a text into a row. The row before it must be initialised. False if memory is short. */
FIRN_NODISCARD bool firn_cells_set_text(firn_cells *cells, int64_t row, const char *text,
                                        size_t length);

firn_cells *firn_cells_share(firn_cells *cells); /* accepts NULL */
void firn_cells_release(firn_cells *cells);      /* accepts NULL */

typedef struct {
    char *label;
    firn_cells *cells;
    bool keeps_digits;
    bool may_be_undefined;
} firn_column;

struct firn_table {
    char *name;
    bool is_loop;
    firn_status failure;  /* of the first setter that failed */
    char cause[160];      /* its message */
    int64_t heading_line; /* in the file, or 0 */
    int64_t row_count;
    int column_count;
    firn_column *columns;
    firn_cells *lines; /* of each row in its file; may be NULL */
};

/* Appends a column of 0 or "". A known label overrides the type. */
FIRN_NODISCARD firn_status firn_table_append_column(struct firn_table *table, const char *label,
                                                    firn_star_type type, firn_error *err);

#endif
