/* The STAR labels whose type firn knows.
 *
 * Labels are named without the leading underscore, as "rlnDefocusU", and compared without regard
 * to case. A label that is not in the table is read as text and written back unchanged. */
#ifndef FIRN_STAR_LABELS_H
#define FIRN_STAR_LABELS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* What a column of integers holds for nan. */
#define FIRN_STAR_NO_INTEGER INT64_MIN

static inline double firn_star_integer_as_real(int64_t value)
{
    return value == FIRN_STAR_NO_INTEGER ? NAN : (double)value;
}

typedef enum {
    FIRN_STAR_INTEGER, /* int64_t; booleans are 0 and 1 */
    FIRN_STAR_REAL,    /* double */
    FIRN_STAR_TEXT,    /* vectors such as [1.5,0,2] too */
} firn_star_type;

typedef struct {
    const char *name; /* in RELION's spelling */
    firn_star_type type;
    const char *description;
    /* It may hold nan or inf, as after a failed fit or for an empty class. Code that computes with
     * such a column calls firn_table_require_finite. */
    bool may_be_undefined;
} firn_label;

/* All of them, in alphabetical order. */
const firn_label *firn_labels_sorted(int *count);

/* NULL if the label is unknown. */
const firn_label *firn_label_find(const char *name);

#endif
