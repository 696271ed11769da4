/* Slices and projections as numbers, and their pictures as data: addresses of PNG files.
 *
 * A strip has three square tiles: the map seen from +z (x right, y up), from -y (x right, z up) and
 * from +x (y right, z up). */
#ifndef FIRN_REPORT_PICTURES_RASTER_H
#define FIRN_REPORT_PICTURES_RASTER_H

#include "base/text.h"
#include "io/png.h"
#include "report/pictures/miniature.h"

typedef struct {
    int width, height;
    float *values; /* the top row first; the owner frees them */
} firn_raster;

/* A strip of the sections that lie so many pixels from the centre along z, y and x. */
FIRN_NODISCARD firn_status firn_raster_of_slices(const firn_map_window *map,
                                                 const int offsets_px[FIRN_TILES], firn_raster *out,
                                                 firn_error *err);
FIRN_NODISCARD firn_status firn_raster_of_projections(const firn_miniature *map, firn_raster *out,
                                                      firn_error *err);
FIRN_NODISCARD firn_status firn_raster_of_average(const firn_map_window *image, firn_raster *out,
                                                  firn_error *err);

typedef struct {
    double black, white;
} firn_grey_scale;

/* The values' range, less the far tails. */
firn_grey_scale firn_raster_scale(const firn_raster *raster);

FIRN_NODISCARD firn_status firn_raster_draw(const firn_raster *raster, firn_grey_scale scale,
                                            firn_text *address, firn_error *err);

/* Appends the address of any picture. */
FIRN_NODISCARD firn_status firn_picture_append(const firn_picture *picture, firn_text *address,
                                               firn_error *err);

#endif
