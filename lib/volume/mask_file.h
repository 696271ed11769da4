/* Reading a user's mask for use on a given grid. */
#ifndef FIRN_VOLUME_MASK_FILE_H
#define FIRN_VOLUME_MASK_FILE_H

#include "volume/map_file.h"

typedef struct {
    firn_map_grid grid;
    /* A mask with this pixel size counts as having the grid's; 0 for none. It is the header's value
     * of a map whose pixel size the user has corrected. */
    double alias_pixel_angstrom;
    bool planar; /* the mask is an image */
} firn_mask_target;

/* Values within 0.1 of 0..1 are clipped with a note, and others are an error. A mask on another
 * grid is resampled with a warning. adjusted, which may be NULL, is set if either happened. The
 * caller frees *mask, also after a failure. */
FIRN_NODISCARD firn_status firn_mask_read(const char *path, firn_mask_target target, float **mask,
                                          bool *adjusted, firn_error *err);

#endif
