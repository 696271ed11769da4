/* The images of a tilt series, in a file each or in one stack. Errors name the series and the file.
 */
#ifndef FIRN_TOOLS_TOMOGRAPHY_TILT_IMAGES_H
#define FIRN_TOOLS_TOMOGRAPHY_TILT_IMAGES_H

#include "base/file.h"
#include "io/tomography/series.h"

/* Checks the headers, and gives the one size of all images. Unless it is NULL, the digest is
 * continued with each file's length and time. */
FIRN_NODISCARD firn_status firn_tilt_images_inspect(const firn_tomograms *tomograms, int series,
                                                    int size_px[2], firn_digest *digest,
                                                    firn_error *err);

/* Start from {0}, and use it for one series after another. */
typedef struct {
    int size_px[2];
    firn_buffer pixels;
    float *frames[FIRN_MOST_TILTS]; /* NULL for one that was not wanted */
} firn_tilt_images;

/* Reads the frames that are wanted, with the caller's OpenMP threads, and checks that they are
 * finite. `sharers` processes hold as much on this host. */
FIRN_NODISCARD firn_status firn_tilt_images_read(const firn_tomograms *tomograms, int series,
                                                 const int size_px[2], const bool *wanted,
                                                 int sharers, firn_tilt_images *images,
                                                 firn_error *err);

void firn_tilt_images_release(firn_tilt_images *images);

#endif
