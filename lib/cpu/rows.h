/* The significant samples of pass 1, and the scores of their children, in bounded memory. */
#ifndef FIRN_CPU_ROWS_H
#define FIRN_CPU_ROWS_H

#include "cpu/scene.h"

/* One member at one view, with the children of its significant shifts. */
typedef struct {
    firn_view view;
    int32_t member;
    int32_t first_shift, shift_count; /* in firn_rows.shifts */
    float highest;                    /* of its scores */
} firn_row;

/* Rows of one member are consecutive, and so are their scores. */
typedef struct {
    int octets; /* that the children of an orientation fill */
    int count, shift_count, most_shifts;
    firn_row *rows;
    int32_t *shifts; /* fine shifts */
    float *scores;   /* [row][octet][shift][lane] */
} firn_rows;

static inline float *firn_row_scores(const firn_rows *rows, const firn_row *row, int octet)
{
    return rows->scores +
           ((int64_t)row->first_shift * rows->octets + (int64_t)octet * row->shift_count) *
               FIRN_OCTET;
}

#endif
