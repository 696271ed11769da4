/* How a class looks: the figures that tell a particle from junk, of a 2D average or of a map. */
#ifndef FIRN_TOOLS_SELECT_APPEARANCE_H
#define FIRN_TOOLS_SELECT_APPEARANCE_H

#include "base/error.h"

typedef struct {
    const float *values;
    int box_px, dimensions;
    double diameter_px; /* of the mask; the box if that is not positive */
} firn_class_image;

/* The body is the dense part that hangs together, and the background is what lies clear of it
 * within the mask. A class with no positive density has zeros, and an infinite clutter.
 *
 * Nothing fixes the turn of a round particle such as ferritin, so its neighbours are what gets
 * aligned. Such an average is judged by its rotational average, and its clutter counts as fair. */
typedef struct {
    double mass;     /* the body's sum, as a share of the mask's pixels */
    double contrast; /* the body's root mean square */
    double length;   /* of an even rod with its spread along its long axis, over the diameter */
    double clutter;  /* the background's deviation from its own radial profile, over the contrast */
} firn_appearance;

FIRN_NODISCARD firn_status firn_appearance_measure(const firn_class_image *image,
                                                   firn_appearance *out, firn_error *err);

#endif
