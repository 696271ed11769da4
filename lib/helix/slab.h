/* The central slab of a map, stored with z fastest. Private to this library.
 *
 * A screw turns every plane by the same angle and lifts every column by the same height. So one
 * set of bilinear weights serves a whole column, and the loops over z vectorise. */
#ifndef FIRN_HELIX_SLAB_H
#define FIRN_HELIX_SLAB_H

#include <stddef.h>

#include "helix/helix.h"

/* A read may run this many values past a column's last plane. */
enum { FIRN_SLAB_OVERRUN = 8 };

typedef struct {
    double half_height_px; /* the slab is |z| <= this */
    int lowest, height;    /* planes: those of the slab, and one more on either side */
    int reach;             /* columns have |x|, |y| <= this; those beyond the box are zero */
    float *values;         /* [y][x][z]; release with free() */
} firn_slab;

/* Holds all that is needed to interpolate up to radius_px from the axis. */
FIRN_NODISCARD firn_status firn_slab_make(const firn_helix_options *options,
                                          const firn_helix_box *box, double radius_px,
                                          const float *map, firn_slab *slab, firn_error *err);

typedef struct {
    float cosine, sine;
} firn_turn;

static inline firn_turn firn_turn_by(double angle_deg)
{
    return (firn_turn){(float)cos(angle_deg * FIRN_RAD_PER_DEG),
                       (float)sin(angle_deg * FIRN_RAD_PER_DEG)};
}

/* The four columns around a point, from plane z = 0, and their weights. */
typedef struct {
    const float *near, *far; /* rows y and y + 1; column x + 1 is `height` further on */
    ptrdiff_t height;
    float weights[4];
} firn_slab_column;

/* Around where a turn takes (x, y). */
static inline firn_slab_column firn_slab_column_at(const firn_slab *slab, firn_turn turn, float x,
                                                   float y)
{
    float u = x * turn.cosine - y * turn.sine + (float)slab->reach;
    float v = x * turn.sine + y * turn.cosine + (float)slab->reach;
    int column = (int)u, row = (int)v;
    float a = u - (float)column, b = v - (float)row;
    ptrdiff_t height = slab->height, side = 2 * slab->reach + 1;
    const float *near = slab->values + ((row * side + column) * height - slab->lowest);
    return (firn_slab_column){
        near, near + side * height, height, {(1 - a) * (1 - b), a * (1 - b), (1 - a) * b, a * b}};
}

static inline float firn_slab_value(const firn_slab_column *c, ptrdiff_t z)
{
    return c->weights[0] * c->near[z] + c->weights[1] * c->near[z + c->height] +
           (c->weights[2] * c->far[z] + c->weights[3] * c->far[z + c->height]);
}

#endif
