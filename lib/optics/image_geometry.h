/* The grid of a group's images. Valid as both C and CUDA. */
#ifndef FIRN_OPTICS_IMAGE_GEOMETRY_H
#define FIRN_OPTICS_IMAGE_GEOMETRY_H

/* What optics groups must have in common to share slices. */
typedef struct {
    int box_px;
    double pixel_angstrom;
    double magnification[2][2]; /* multiplies the frequency as a column vector */
} firn_geometry;

#endif
