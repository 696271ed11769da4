/* An initial model from several independent starts: firn_initial_model. */
#ifndef FIRN_TOOLS_INITIAL_INITIAL_MODEL_H
#define FIRN_TOOLS_INITIAL_INITIAL_MODEL_H

#include "tools/initial/recipe.h"

extern const firn_command firn_initial_model_command;
extern const firn_program firn_initial_model_program; /* its settings are firn_recipe_settings */

#endif
