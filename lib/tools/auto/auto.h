/* From unsorted picks to a checked, sharpened map: firn_auto. */
#ifndef FIRN_TOOLS_AUTO_AUTO_H
#define FIRN_TOOLS_AUTO_AUTO_H

#include "tools/initial/recipe.h"

extern const firn_command firn_auto_command;
extern const firn_program firn_auto_program; /* its settings are firn_recipe_settings */

#endif
