/* Octets of a local pass 1 that are eight classes in one orientation.
 *
 * A copy of the references holds the eight values of a voxel in one cache line, so the classes
 * share the coordinates, the weights and the loads of every pixel. Particles that keep their own
 * orientations read too little to repay that copy, but still fill their lanes this way. */
#ifndef FIRN_CPU_CLASS_LANES_H
#define FIRN_CPU_CLASS_LANES_H

#include "cpu/setup/setup.h"

typedef struct {
    int class_count, block_count; /* 0 if lanes are orientations; a block fills an octet */
    int32_t *classes;             /* [block][lane]: the active ones, padded with the last */
    firn_volume_grid grid;
    firn_class_voxel *voxels; /* [block][voxel], or NULL */
} firn_class_lanes;

/* For slices at these pixels. Borrows memory until the search ends. */
FIRN_NODISCARD firn_status firn_class_lanes_plan(const firn_search_setup *setup,
                                                 firn_tile_place pixels, firn_buffer *memory,
                                                 firn_class_lanes *lanes, firn_error *err);

/* NULL if the references have no copy. */
static inline firn_class_voxel *firn_class_lanes_block(const firn_class_lanes *lanes, int block)
{
    return lanes->voxels ? lanes->voxels + (size_t)block * firn_volume_voxels(lanes->grid) : NULL;
}

#endif
