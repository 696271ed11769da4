/* A small copy of a map, and its shaded surface. */
#ifndef FIRN_REPORT_PICTURES_MINIATURE_H
#define FIRN_REPORT_PICTURES_MINIATURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    const float *values; /* a cube, or a square for an average */
    int box_px;
    int shown_px;    /* the side of the central part that is drawn */
    int class_count; /* on the page */
} firn_map_window;

enum { FIRN_TILES = 3 };

/* The view of a cube that one tile of a picture shows. The voxel behind a pixel has the index
 * origin + column * right + row * down + depth * away. */
typedef struct {
    ptrdiff_t origin, right, down, away;
} firn_sight;

firn_sight firn_tile_sight(int tile, int side);

/* The voxels of a window that a picture of at most that many pixels a side stands for. */
typedef struct {
    int side, step, first;
} firn_sampled_axis;

firn_sampled_axis firn_sample_window(const firn_map_window *window, int most_px);

typedef struct {
    int side;
    float *values; /* the owner frees them */
} firn_miniature;

/* Takes every first, second or further voxel as it is. */
FIRN_NODISCARD firn_status firn_miniature_create(const firn_map_window *map, firn_miniature *out,
                                                 firn_error *err);

/* Adds the three projections to a strip of FIRN_TILES side x side values. */
void firn_miniature_project(const firn_miniature *map, float *pixels);

/* Mixes eight voxels for each, which is smoother. The page's maps share about a million. */
FIRN_NODISCARD firn_status firn_miniature_interpolate(const firn_map_window *map,
                                                      firn_miniature *out, firn_error *err);

/* A level between the solvent and the particle. */
float firn_miniature_level(const firn_miniature *map);

/* A strip of the surface at a level. */
typedef struct {
    int side;       /* of a tile */
    uint8_t *light; /* 0 for the background */
    int32_t *voxel; /* of the miniature, just under the surface */
} firn_surface;

/* The caller frees both arrays, also after a failure. */
FIRN_NODISCARD firn_status firn_miniature_surface(const firn_miniature *map, float level,
                                                  int least_px, firn_surface *out, firn_error *err);

#endif
