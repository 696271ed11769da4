/* The random lumps that make classes differ at a start without references. */
#ifndef FIRN_METHODS_GRADIENT_BLOBS_H
#define FIRN_METHODS_GRADIENT_BLOBS_H

#include "base/error.h"
#include "base/random.h"

typedef struct {
    int box_px, dimensions;
    double diameter_px;
    bool along_filament; /* they spread evenly along x in an image, and along z in a map */
} firn_blob_field;

/* Replaces the values by Gaussian blobs at random places, each as high as the magnitude of the
 * value there: 40 that are added, and 40 of half that height that are subtracted. The standard
 * deviation stays as it was. */
FIRN_NODISCARD firn_status firn_blobs_substitute(const firn_blob_field *field, firn_draw_key key,
                                                 float *values, firn_error *err);

#endif
