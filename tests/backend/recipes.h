/* The searches that every backend is put through. */
#ifndef FIRN_TESTS_BACKEND_RECIPES_H
#define FIRN_TESTS_BACKEND_RECIPES_H

#include "tests/backend/scene.h"

/* From the simplest on, so that the first to fail names the feature at fault. */
extern const recipe RECIPES[];
extern const int RECIPE_COUNT;

/* Images with a larger box and smaller pixels than the model. */
extern const firn_geometry FINER;

const recipe *recipe_named(const char *name); /* which must exist */

#endif
