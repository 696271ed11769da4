/* Cells that hold a list of numbers, as "[1.5,0,2]". Quoted, one may have spaces. */
#ifndef FIRN_STAR_VECTOR_H
#define FIRN_STAR_VECTOR_H

#include <stdbool.h>

/* False unless the text is such a list of at most `capacity` finite numbers. */
bool firn_star_parse_vector(const char *text, int capacity, double *values, int *count);

#endif
