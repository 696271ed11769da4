/* The central slab of a map, stored with z fastest. Private to this library.
 *
 * A screw turns every plane by the same angle and lifts every column by the same height. So one
 * set of bilinear weights serves a whole column, and the loops over z vectorise. */
#ifndef FIRN_METHODS_HELIX_SLAB_H
#define FIRN_METHODS_HELIX_SLAB_H

#include <stddef.h>

#include "methods/helix/helix.h"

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
} firn_slab_turn;

static inline firn_slab_turn firn_slab_turn_by(double angle_deg)
{
    return (firn_slab_turn){(float)cos(angle_deg * FIRN_RAD_PER_DEG),
                            (float)sin(angle_deg * FIRN_RAD_PER_DEG)};
}

/* A point between four columns: the first of them, and how far on it lies in x and y. */
typedef struct {
    int32_t column;
    float x, y;
} firn_slab_point;

/* Where a turn takes (x, y). */
static inline firn_slab_point firn_slab_turned(int reach, firn_slab_turn turn, float x, float y)
{
    float u = x * turn.cosine - y * turn.sine + (float)reach;
    float v = x * turn.sine + y * turn.cosine + (float)reach;
    int32_t column = (int32_t)u, row = (int32_t)v;
    return (firn_slab_point){row * (2 * reach + 1) + column, u - (float)column, v - (float)row};
}

/* The bilinear values of `count` planes from z upwards. */
static inline void firn_slab_read(const firn_slab *slab, firn_slab_point point, int z, int count,
                                  float *restrict values)
{
    ptrdiff_t height = slab->height;
    const float *near = slab->values + (point.column * height + z - slab->lowest);
    const float *far = near + (2 * slab->reach + 1) * height;
#pragma omp simd
    for (ptrdiff_t i = 0; i < count; i++) {
        float low = near[i] + point.x * (near[i + height] - near[i]);
        float high = far[i] + point.x * (far[i + height] - far[i]);
        values[i] = low + point.y * (high - low);
    }
}

/* FIRN_WIDE_CLONES for a function and all that it calls. The results are the same. */
#ifdef __clang__
#define FIRN_WIDE_VECTORS
#else
#define FIRN_WIDE_VECTORS FIRN_WIDE_CLONES __attribute__((flatten))
#endif

#endif
