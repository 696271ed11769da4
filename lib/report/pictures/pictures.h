/* Pictures of maps, as data: addresses of PNG files.
 *
 * A strip has three square tiles: the map seen from +z (x right, y up), from -y (x right, z up) and
 * from +x (y right, z up). The work is bounded whatever the box: the more classes a page shows, the
 * smaller each picture, and a large map is sampled at every second or third voxel. */
#ifndef FIRN_REPORT_PICTURES_PICTURES_H
#define FIRN_REPORT_PICTURES_PICTURES_H

#include "base/text.h"
#include "io/png.h"
#include "report/pictures/miniature.h"

/* Any may be empty. */
typedef struct {
    firn_text surface, projections, slices; /* strips in grey */
    firn_text views;                        /* see report/views.h */
    firn_text average;                      /* of a 2D class, with its first row on top */
    int width_px;                           /* of a tile, in the map's pixels */
} firn_class_pictures;

FIRN_NODISCARD firn_status firn_draw_map(const firn_map_window *map, firn_class_pictures *pictures,
                                         firn_error *err);
FIRN_NODISCARD firn_status firn_draw_average(const firn_map_window *image,
                                             firn_class_pictures *pictures, firn_error *err);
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

/* Appends the address of any picture. */
FIRN_NODISCARD firn_status firn_picture_append(const firn_picture *picture, firn_text *address,
                                               firn_error *err);

/* The same in grey, from black to white over the values' range, less the far tails. */
FIRN_NODISCARD firn_status firn_grey_picture_append(const float *values, int width, int height,
                                                    firn_text *address, firn_error *err);

#endif
