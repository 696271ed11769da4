/* Helpers for finding the rows that show one particle. */
#ifndef FIRN_IO_PARTICLES_COPIES_H
#define FIRN_IO_PARTICLES_COPIES_H

#include <stddef.h>

#include "star/table.h"

/* Union-find. A forest is an array of parents, and each tree a set of ids. A root is its own parent
 * and its tree's lowest id. */
static inline int64_t firn_forest_root(int64_t *parent, int64_t id)
{
    for (; parent[id] != id; id = parent[id])
        parent[id] = parent[parent[id]];
    return id;
}

static inline void firn_forest_join(int64_t *parent, int64_t id, int64_t other)
{
    int64_t a = firn_forest_root(parent, id), b = firn_forest_root(parent, other);
    parent[a > b ? a : b] = a > b ? b : a;
}

/* The column of an optics table that best gives the unit of the coordinates, or NULL. */
static inline const char *firn_micrograph_pixel_label(const firn_table *optics)
{
    static const char binned[] = "rlnMicrographPixelSize", raw[] = "rlnMicrographOriginalPixelSize";
    return firn_table_has(optics, binned) ? binned : firn_table_has(optics, raw) ? raw : NULL;
}

#endif
