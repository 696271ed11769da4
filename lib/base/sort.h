/* Sorting numbers into rising order, and comparing them for qsort. */
#ifndef FIRN_BASE_SORT_H
#define FIRN_BASE_SORT_H

#include <stdint.h>
#include <stdlib.h>

/* -1, 0 or 1, as a is below, equal to or above b. */
#define FIRN_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static inline int firn_compare_reals(const void *left, const void *right)
{
    return FIRN_ORDER(*(const double *)left, *(const double *)right);
}

static inline void firn_sort_reals(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, firn_compare_reals);
}

#endif
