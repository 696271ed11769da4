#include "io/mrc_origin.h"

#include <math.h>

#include "base/log.h"

static bool is_in_angstrom(const firn_map_origin *origin)
{
    return origin->angstrom[0] != 0 || origin->angstrom[1] != 0 || origin->angstrom[2] != 0;
}

static bool is_in_pixels(const firn_map_origin *origin)
{
    return origin->start_px[0] != 0 || origin->start_px[1] != 0 || origin->start_px[2] != 0;
}

static bool is_ordinary(const firn_map_origin *origin)
{
    return !is_in_angstrom(origin) && !is_in_pixels(origin);
}

/* Viewers give a map without a pixel size 1 A. */
static double shown_pixel_angstrom(double pixel_angstrom)
{
    return pixel_angstrom > 0 ? pixel_angstrom : 1;
}

static double corner_angstrom(const firn_map_frame *frame, int axis)
{
    return is_in_angstrom(&frame->origin)
               ? frame->origin.angstrom[axis]
               : frame->origin.start_px[axis] * shown_pixel_angstrom(frame->pixel_angstrom);
}

static double centre_angstrom(const firn_map_frame *frame, int axis)
{
    int centre_px = frame->size_px[axis] / 2;
    return corner_angstrom(frame, axis) + centre_px * shown_pixel_angstrom(frame->pixel_angstrom);
}

firn_map_origin firn_origin_resized(const firn_map_frame *from, const int size_px[3],
                                    double pixel_angstrom)
{
    bool same = from->pixel_angstrom == pixel_angstrom;
    for (int axis = 0; axis < 3; axis++)
        same &= from->size_px[axis] == size_px[axis];
    if (same || is_ordinary(&from->origin))
        return from->origin;

    /* Model-building programs read only the index, so it is kept wherever it can say the place. */
    firn_map_origin by_angstrom = {0}, by_index = {0};
    double pixel = shown_pixel_angstrom(pixel_angstrom);
    bool index_serves = !is_in_angstrom(&from->origin);
    for (int axis = 0; axis < 3; axis++) {
        int centre_px = size_px[axis] / 2;
        double corner_px = centre_angstrom(from, axis) / pixel - centre_px;
        index_serves &= fabs(corner_px) < 1e9 && fabs(corner_px - round(corner_px)) < 1e-3;
        by_index.start_px[axis] = index_serves ? (int)round(corner_px) : 0;
        by_angstrom.angstrom[axis] = (float)(corner_px * pixel);
    }
    return index_serves ? by_index : by_angstrom;
}

void firn_origin_compare(const char *path, const firn_map_frame *frame, const char *other_path,
                         const firn_map_frame *other)
{
    double squares = 0;
    for (int axis = 0; axis < 3; axis++)
        squares += pow(centre_angstrom(frame, axis) - centre_angstrom(other, axis), 2);
    double voxel = shown_pixel_angstrom(fmax(frame->pixel_angstrom, other->pixel_angstrom));
    if (sqrt(squares) <= voxel / 2 || (is_ordinary(&frame->origin) && is_ordinary(&other->origin)))
        return;
    firn_log_warning("the origins differ: '%s' has (%g, %g, %g) A in its header and '%s' has (%g, "
                     "%g, %g) A. Their boxes are laid centre on centre, which moves one by %.1f A "
                     "from where a viewer shows it",
                     path, corner_angstrom(frame, 0), corner_angstrom(frame, 1),
                     corner_angstrom(frame, 2), other_path, corner_angstrom(other, 0),
                     corner_angstrom(other, 1), corner_angstrom(other, 2), sqrt(squares));
}
