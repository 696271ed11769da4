/* Telling junk from particles, by how well each image matches the detail of its best map, and by
 * how much of the image that map leaves. */
#ifndef FIRN_METHODS_STATES_JUNK_H
#define FIRN_METHODS_STATES_JUNK_H

#include "methods/states/sorting.h"

/* Collective, and after a firn_sorting_assign with junk. Sets each particle's probability of being
 * junk, which is 0 for all unless some images form a kind that matches no better than chance. */
FIRN_NODISCARD firn_status firn_find_junk(firn_sorting *sorting, firn_error *err);

#endif
