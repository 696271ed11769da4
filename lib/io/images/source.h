/* How a device gets the raw images of particles. Valid as both C and CUDA. */
#ifndef FIRN_IO_IMAGES_SOURCE_H
#define FIRN_IO_IMAGES_SOURCE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    void *context;
    /* Fills image with box^2 floats, checked to be usable. Any thread may call it. `kept` says that
     * the device holds on to this image, so that the source need not. */
    firn_status (*read)(void *context, int64_t id, bool kept, float *image, firn_error *err);
    /* The same without the conversion, if all images are 16-bit floats. Otherwise NULL. */
    firn_status (*read_float16)(void *context, int64_t id, bool kept, uint16_t *image,
                                firn_error *err);
} firn_image_source;

#endif
