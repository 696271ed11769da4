/* The pictures of classes, as strips of report/pictures/raster.h.
 *
 * The work is bounded whatever the box: the more classes a page shows, the smaller each picture,
 * and a large map is sampled. */
#ifndef FIRN_REPORT_PICTURES_PICTURES_H
#define FIRN_REPORT_PICTURES_PICTURES_H

#include "report/pictures/mask.h"
#include "report/pictures/raster.h"

enum {
    FIRN_PROJECTION_BLACK,
    FIRN_PROJECTION_WHITE,
    FIRN_SLICE_BLACK,
    FIRN_SLICE_WHITE,
    FIRN_SURFACE_LEVEL,
    FIRN_MEASURES
};

/* What is kept of a class until all are there, and their common grey scale is known. */
typedef struct {
    double share; /* of the particles, for the caller to set; 0 in all makes them equal */
    firn_raster slices, projections; /* a 2D average is a projection */
    firn_miniature miniature;
    int surface_px;
    double measures[FIRN_MEASURES];
} firn_sketch;

/* Any may be empty. */
typedef struct {
    firn_text surface, projections, slices; /* strips in grey */
    firn_text difference;                   /* see report/pictures/difference.h */
    firn_text views;                        /* see report/views.h */
    firn_text average;                      /* of a 2D class, with its first row on top */
    firn_packed_map packed;
    int width_px;           /* of a tile, in the map's pixels */
    int64_t particle_count; /* whose best class this is */
    firn_sketch sketch;
} firn_class_pictures;

/* The slices go through the mask. */
FIRN_NODISCARD firn_status firn_sketch_map(const firn_map_window *map,
                                           const firn_mask_pictures *mask,
                                           firn_class_pictures *pictures, firn_error *err);
FIRN_NODISCARD firn_status firn_sketch_average(const firn_map_window *image,
                                               firn_class_pictures *pictures, firn_error *err);

/* Turns the sketches, of one window, into pictures with one grey scale and one surface level.
 * Unless base is NULL, it gets the index of the main class, and the others their differences. */
FIRN_NODISCARD firn_status firn_draw_sketches(firn_class_pictures *classes, int count, int *base,
                                              firn_error *err);

/* Both steps, for a map on a scale of its own. */
FIRN_NODISCARD firn_status firn_draw_map(const firn_map_window *map, firn_class_pictures *pictures,
                                         firn_error *err);

void firn_class_pictures_release(firn_class_pictures *pictures);

enum { FIRN_LOCAL_BINS = 30 };

typedef struct {
    firn_text surface, slices; /* strips, from blue at best_angstrom to red at worst_angstrom */
    double best_angstrom, median_angstrom, worst_angstrom; /* the percentiles 2, 50 and 98 */
    double bin_angstrom[FIRN_LOCAL_BINS], bin_percent[FIRN_LOCAL_BINS];
} firn_local_pictures;

/* Colours a map by its local resolution. The figures count the voxels inside the mask or, if that
 * is NULL, inside the map's surface. If there are none, the pictures stay empty. */
FIRN_NODISCARD firn_status firn_draw_local_resolution(const firn_map_window *map,
                                                      const float *resolution_angstrom,
                                                      const float *mask,
                                                      firn_local_pictures *pictures,
                                                      firn_error *err);
void firn_local_pictures_release(firn_local_pictures *pictures);

#endif
