/* Which images are not normalised, and what normalises them.
 *
 * The background is the corners of the box, beyond its circle. No option and no pose enters, so
 * every program, rank and continued job gives an image the same values. One image says little, for
 * a neighbour or an edge may lie in its corners: it is judged together with its stack. */
#ifndef FIRN_IO_IMAGES_BACKGROUND_H
#define FIRN_IO_IMAGES_BACKGROUND_H

#include "io/pixels.h"

typedef struct {
    double mean, deviation;
    double image_deviation; /* of all pixels */
} firn_background;

/* Fills three zeroed planes of box^2 marks: all corners, and those on each diagonal. */
void firn_background_mark(int box_px, uint8_t *marks);

/* A filament may cross two corners of a segment, so there the quieter diagonal counts. */
firn_background firn_background_measure(const float *image, int box_px, const uint8_t *marks,
                                        bool segment);

/* The deviation of the white noise that has the image's power in the corners of its transform,
 * where there is no signal. */
double firn_background_noise_floor(const float *image, int box_px, double mean);

/* So near mean 0 and deviation 1 that the image stays as it is in any stack. */
bool firn_background_is_normal(double mean, double deviation);

typedef enum {
    FIRN_STACK_UNJUDGED,
    FIRN_STACK_NORMALISED,
    FIRN_STACK_UNNORMALISED,
    FIRN_STACK_NOISELESS, /* signal outweighs noise, as in projections: only the level counts */
} firn_stack_kind;

enum { FIRN_BACKGROUND_SAMPLE = 9 };

/* From the backgrounds and noise floors of at most that many of a stack's images. */
firn_stack_kind firn_background_judge(const firn_background *sample, const double *floors,
                                      int count, bool premultiplied);

/* Whether an image of such a stack must be normalised. */
bool firn_background_is_off(firn_background background, firn_stack_kind kind);

void firn_background_normalise(firn_background background, firn_stack_kind kind, int box_px,
                               float *image);

#endif
