/* The views of a projection, as particles. */
#ifndef FIRN_TOOLS_RECONSTRUCT_PROJECT_VIEWS_H
#define FIRN_TOOLS_RECONSTRUCT_PROJECT_VIEWS_H

#include "tools/reconstruct/settings.h"
#include "tools/reconstruct/views.h"
#include "volume/resample.h"

/* Fills views->particles. Takes the grid in the map's header, and gives the one that counts. The
 * optics groups take that grid too, unless their own images are to be used. */
FIRN_NODISCARD firn_status firn_project_list_views(const firn_project_options *options,
                                                   firn_map_grid *grid, firn_views *views,
                                                   firn_error *err);

#endif
