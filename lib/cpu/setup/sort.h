/* Puts numbered keys in order, in a time that is proportional to their count. */
#ifndef FIRN_CPU_SETUP_SORT_H
#define FIRN_CPU_SETUP_SORT_H

#include <stdint.h>

/* Sorts by the bits from first_bit up, and keeps the order of keys that are equal in those. The
 * array has room for twice as many keys. */
void firn_sort_keys(uint64_t *keys, int count, int first_bit);

#endif
