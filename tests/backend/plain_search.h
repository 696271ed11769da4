/* The expectation step as plain loops over every sample and pixel, in double precision. */
#ifndef FIRN_TESTS_BACKEND_PLAIN_SEARCH_H
#define FIRN_TESTS_BACKEND_PLAIN_SEARCH_H

#include "tests/backend/scene.h"

/* *closest_call is the least gap in score at a decision that rounding must not change: between the
 * best two fine samples, at max_significant, and between the best two coarse correlations. */
outcome plain_search(const scene *s, double *closest_call);

double plain_probe(const scene *s, const firn_probe *probe);

#endif
