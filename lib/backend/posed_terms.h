/* The terms of backend/posed.h that come from the mean, at one pixel or a vector of them. Valid as
 * both C and CUDA. */
#ifndef FIRN_BACKEND_POSED_TERMS_H
#define FIRN_BACKEND_POSED_TERMS_H

#include "backend/peak_terms.h"
#include "backend/posed.h"

FIRN_MATH firn_peak_frame firn_posed_frame(const firn_slice_axes *axes)
{
    firn_peak_frame frame = {{{0}}, {0, 0}};
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        frame.axes[0][i] = axes->x[i];
        frame.axes[1][i] = axes->y[i];
        frame.axes[2][i] = axes->x[j] * axes->y[k] - axes->x[k] * axes->y[j];
    }
    return frame;
}

/* Fills terms from FIRN_TERM_MEAN on, without the CTF. The pixel needs no image or weight. */
FIRN_MATH void firn_terms_of_mean(const firn_peak_frame *frame, const firn_peak_pixel *pixel,
                                  firn_peak_value *terms)
{
    terms[FIRN_TERM_MEAN] = pixel->slice;
    firn_pose_derivatives(frame, pixel, terms + FIRN_TERM_TURN);
    terms[FIRN_TERM_BLUR] =
        firn_peak_times(pixel->slice, pixel->fx * pixel->fx + pixel->fy * pixel->fy);
}

#endif
