/* The size of a cubic map. */
#ifndef FIRN_VOLUME_CUBE_H
#define FIRN_VOLUME_CUBE_H

#include <stdint.h>

static inline int64_t firn_cube(int box_px)
{
    return (int64_t)box_px * box_px * box_px;
}

#endif
