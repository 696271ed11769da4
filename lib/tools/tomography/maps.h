/* From the sums of tilt images to the maps of a reconstruction. */
#ifndef FIRN_TOOLS_TOMOGRAPHY_MAPS_H
#define FIRN_TOOLS_TOMOGRAPHY_MAPS_H

#include "geometry/symmetry.h"
#include "tools/tomography/insertion.h"

/* Writes data_TAG.mrc, weight_TAG.mrc, TAG_full.mrc if the map is cropped, and last TAG.mrc. */
FIRN_NODISCARD firn_status firn_tilt_maps_write(const firn_tomo_project *project,
                                                const firn_symmetry *symmetry,
                                                firn_volume_grid grid, const firn_voxel_sum *sums,
                                                const char *tag, firn_error *err);

#endif
