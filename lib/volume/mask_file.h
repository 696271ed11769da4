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

    /* The map that the mask is for, and its origin on the grid; NULL if there is none. */
    const char *map_path;
    firn_map_origin origin;
    /* The option that would give the grid's pixel size, if that is only the map's header's. */
    const char *pixel_option;
} firn_mask_target;

/* Values within 0.1 of 0..1 are clipped with a note, and others are an error. A mask on another
 * grid is resampled with a warning. adjusted, which may be NULL, is set if either happened. A mask
 * of the right box with a placeholder for its pixel size is taken voxel for voxel. The caller frees
 * *mask, also after a failure. */
FIRN_NODISCARD firn_status firn_mask_read(const char *path, firn_mask_target target, float **mask,
                                          bool *adjusted, firn_error *err);

#endif
