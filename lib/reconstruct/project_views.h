/* The views of a projection, as particles. */
#ifndef FIRN_RECONSTRUCT_PROJECT_VIEWS_H
#define FIRN_RECONSTRUCT_PROJECT_VIEWS_H

#include "maps/resample.h"
#include "reconstruct/project.h"
#include "reconstruct/views.h"

/* Fills views->particles. Takes the grid in the map's header, and gives the one that counts. The
 * optics groups take that grid too, unless their own images are to be used. */
FIRN_NODISCARD firn_status firn_project_list_views(const firn_project_options *options,
                                                   firn_map_grid *grid, firn_views *views,
                                                   firn_error *err);

#endif
