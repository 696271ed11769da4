/* Back-projection, and the residual and scale sums that come from the same samples.
 *
 * Strokes wait in a list, which is then worked through once for each tile of pixels. The strokes of
 * one orientation are added in its plane and spread into the volume together. */
#ifndef FIRN_CPU_INSERT_H
#define FIRN_CPU_INSERT_H

#include "cpu/targets.h"

/* A circle around the pixels of a tile, in padded voxels. */
typedef struct {
    float x, y, radius;
    float reach; /* the distance of its farthest pixel from the origin */
} firn_tile_bounds;

typedef struct {
    const firn_scene *scene;
    firn_targets targets;
    int pixel_count, tile_count; /* the pixels that are predicted or inserted */
    float *qx, *qy;              /* the others stand in the place of a neighbour */
    firn_tile_bounds *bounds;
    float *scale_mask; /* [class][tile][pixel] */
} firn_insertion;

typedef struct {
    firn_axes axes;
    int32_t class_index, stroke_count;
} firn_slice_strokes;

typedef struct {
    const firn_insertion *insertion;
    int thread;
    firn_member *members;
    firn_work *work;

    int slice_count, stroke_count, term_count, most_strokes, most_terms;
    firn_slice_strokes *slices;
    firn_stroke *strokes;
    firn_term *terms; /* their shifts are slots */

    int slot_count;
    int32_t *shift_of_slot, *slot_of_shift; /* -1 for a shift that no term has */
    firn_complex_tile *phases;              /* [slot] */
} firn_inserter;

/* Borrows copies, as firn_targets_plan does. */
FIRN_NODISCARD firn_status firn_insertion_plan(const firn_scene *scene, firn_buffer *copies,
                                               firn_insertion *insertion, firn_error *err);

void firn_inserter_carve(const firn_insertion *insertion, int thread, firn_member *members,
                         firn_work *work, firn_carver *carver, firn_inserter *inserter);

/* Sets the orientation of the following strokes, of which there must be at least one. */
void firn_inserter_open(firn_inserter *inserter, int class_index, firn_axes axes);

/* Copies the stroke and its terms. */
void firn_inserter_add(firn_inserter *inserter, const firn_stroke *stroke);

/* Adds all waiting strokes to the volumes and to their members. */
void firn_inserter_run(firn_inserter *inserter);

#endif
