/* Back-projection, and the residual and scale sums that come from the same samples.
 *
 * Contributions wait in a list, which is then worked through once for each tile of pixels. The
 * contributions of one orientation are added in its plane and spread into the volume together. */
#ifndef FIRN_CPU_INSERT_H
#define FIRN_CPU_INSERT_H

#include "cpu/targets.h"

/* A circle around the pixels of a tile, in padded voxels. */
typedef struct {
    float x, y, radius;
    float reach; /* the distance of its farthest pixel from the origin */
} firn_tile_bounds;

typedef struct {
    const firn_search_setup *setup;
    firn_insertion_targets targets;
    int pixel_count, tile_count; /* the pixels that are predicted or inserted */
    float *qx, *qy;              /* the others stand in the place of a neighbour */
    firn_tile_bounds *bounds;
    float *scale_mask; /* [class][tile][pixel] */
} firn_insertion;

typedef struct {
    firn_slice_axes axes;
    int32_t class_index, contribution_count;
} firn_slice_contributions;

typedef struct {
    const firn_insertion *insertion;
    int thread;
    firn_group_member *members;
    firn_work *work;

    int slice_count, contribution_count, term_count, most_contributions, most_terms;
    firn_slice_contributions *slices;
    firn_contribution *contributions;
    firn_term *terms; /* their shifts are slots */

    int slot_count;
    int32_t *shift_of_slot, *slot_of_shift; /* -1 for a shift that no term has */
    firn_complex_tile *phases;              /* [slot] */
    const firn_sigma_point *points; /* NULL, or what stands in for the search's fine shifts */
} firn_inserter;

/* Borrows copies, as firn_targets_plan does. */
FIRN_NODISCARD firn_status firn_insertion_plan(const firn_search_setup *setup, firn_buffer *copies,
                                               firn_insertion *insertion, firn_error *err);

void firn_inserter_carve(const firn_insertion *insertion, int thread, firn_group_member *members,
                         firn_work *work, firn_carver *carver, firn_inserter *inserter);

/* Sets the orientation of the following contributions, of which there must be at least one. */
void firn_inserter_open(firn_inserter *inserter, int class_index, firn_slice_axes axes);

/* Copies the contribution and its terms. */
void firn_inserter_add(firn_inserter *inserter, const firn_contribution *contribution);

/* Adds all waiting contributions to the volumes and to their members. */
void firn_inserter_run(firn_inserter *inserter);

/* Adds a member at the points of one peak of the first class, while no contribution is waiting. */
void firn_inserter_run_points(firn_inserter *inserter, int member, const firn_sigma_point *points,
                              int count);

#endif
