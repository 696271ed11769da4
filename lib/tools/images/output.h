/* A file of images or of one map, in the format of its name: PNG for ".png", TIFF for ".tif" and
 * ".tiff", and MRC for the extensions that are usual for it. It appears whole or not at all. */
#ifndef FIRN_TOOLS_IMAGES_OUTPUT_H
#define FIRN_TOOLS_IMAGES_OUTPUT_H

#include "base/file.h"
#include "io/mrc.h"
#include "tools/images/density.h"

typedef enum {
    FIRN_COLOURS_FIRE,
    FIRN_COLOURS_ICE,
    FIRN_COLOURS_FIRE_AND_ICE,
    FIRN_COLOURS_RAINBOW,
    FIRN_COLOURS_DIFFERENCE,
    FIRN_COLOURS_COUNT,
} firn_colours;

typedef struct {
    bool float16;
    /* The range of a PNG picture: black to white if they differ, else the mean plus and minus
     * sigma_contrast deviations if that is positive, else all values. */
    double black, white, sigma_contrast;
    bool colours[FIRN_COLOURS_COUNT]; /* at most one; otherwise grey */
} firn_image_output_style;

typedef enum {
    FIRN_FORMAT_NONE,
    FIRN_FORMAT_MRC,
    FIRN_FORMAT_TIFF,
    FIRN_FORMAT_PNG
} firn_file_format;

firn_file_format firn_file_format_of(const char *path);

/* Start from {0}. */
typedef struct {
    const char *path;
    const firn_image_output_style *style;
    firn_mrc_layout layout;
    firn_extent extent; /* of each image */
    int written;        /* sections */
    firn_mrc_writer *mrc;
    firn_writer *tiff;
} firn_image_output;

/* For image_count images of the shape of `first`. The origin and the voxels' shape are those of
 * `source`. Creates the folder, and borrows the path and the style. */
FIRN_NODISCARD firn_status firn_image_output_open(const char *path,
                                                  const firn_image_output_style *style,
                                                  const firn_density *first, int64_t image_count,
                                                  const firn_mrc_layout *source,
                                                  firn_image_output *output, firn_error *err);

/* Places count from 0, and only those of an MRC file may come in any order. The last image
 * completes the file, and leaves {0}. */
FIRN_NODISCARD firn_status firn_image_output_write(firn_image_output *output, int64_t place,
                                                   const firn_density *density, firn_error *err);

void firn_image_output_discard(firn_image_output *output); /* accepts {0} */

#endif
