/* Where a map's header puts it in space, so that maps made from it overlay it in a viewer.
 *
 * A header has two ways to say so. Viewers take ORIGIN if it is set, and otherwise the index of the
 * first voxel. All zeros is the ordinary map, whose place no one has chosen. */
#ifndef FIRN_IO_MRC_ORIGIN_H
#define FIRN_IO_MRC_ORIGIN_H

#include <stdbool.h>

/* Of the first voxel, along x, y and z. */
typedef struct {
    float angstrom[3];
    int start_px[3];
} firn_map_origin;

/* How voxels depart from cubes, as those of a crystal's map do; zeros if they do not. */
typedef struct {
    double stretch[3]; /* each edge over the one along x, less 1 */
    float skew_deg[3]; /* the cell's angles, less 90 */
} firn_voxel_shape;

/* A map's box in space. */
typedef struct {
    int size_px[3];
    double pixel_angstrom;
    firn_map_origin origin;
} firn_map_frame;

static inline firn_map_frame firn_cube_frame(int box_px, double pixel_angstrom,
                                             firn_map_origin origin)
{
    return (firn_map_frame){{box_px, box_px, box_px}, pixel_angstrom, origin};
}

/* The origin of a map that is cropped, padded or rescaled about its voxel size / 2. That of an
 * ordinary map stays zero. */
firn_map_origin firn_origin_resized(const firn_map_frame *from, const int size_px[3],
                                    double pixel_angstrom);

/* For two maps that a job lays centre on centre: warns if their headers put those centres more than
 * half a voxel apart. Two ordinary maps never draw the warning. */
void firn_origin_compare(const char *path, const firn_map_frame *frame, const char *other_path,
                         const firn_map_frame *other);

#endif
