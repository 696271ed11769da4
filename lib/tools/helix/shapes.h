/* Starting references for helices. Each fills a map of zeros, for settings that have been checked
 * and have their box. */
#ifndef FIRN_TOOLS_HELIX_SHAPES_H
#define FIRN_TOOLS_HELIX_SHAPES_H

#include "tools/helix/settings.h"

/* A soft tube along z, within the soft sphere. A polar one's wall gets thinner towards the top. */
void firn_draw_cylinder(const firn_toolbox_settings *settings, float *map);

/* A soft ball, or if polar a cone, for each subunit. One lies on the x axis. Where they overlap the
 * higher value counts. The sphere is not applied. */
void firn_draw_subunits(const firn_toolbox_settings *settings, float *map);

#endif
