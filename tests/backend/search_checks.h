/* Comparing the outcomes of searches. */
#ifndef FIRN_TESTS_BACKEND_SEARCH_CHECKS_H
#define FIRN_TESTS_BACKEND_SEARCH_CHECKS_H

#include "tests/backend/plain_search.h"

void check_outcome(const char *against, const scene *s, outcome actual, outcome expected);

const scene *first_fair_scene(recipe r, outcome *expected);

void check_against_plain_loops(const char *name, const scene *s, outcome actual);

#endif
