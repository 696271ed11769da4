/* Whether an image can enter a refinement. */
#ifndef FIRN_IO_IMAGES_CHECK_H
#define FIRN_IO_IMAGES_CHECK_H

#include "base/error.h"
#include "io/pixels.h"

/* Fails for an image that is not finite, is constant, or has a pixel 100 times further from the
 * mean than 99.5% of the pixels are (280 deviations of Gaussian noise). The error gives the cause
 * alone. The statistics' marked pixels are the background. */
FIRN_NODISCARD firn_status firn_image_check(const float *image, int box_px,
                                            const uint8_t *background,
                                            firn_pixel_statistics *statistics, firn_error *err);

#endif
