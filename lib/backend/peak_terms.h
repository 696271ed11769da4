/* One pixel's share of a score and of its derivatives by the pose. Valid as both C and CUDA.
 *
 * Code that works on vectors of pixels defines FIRN_PEAK_LANES as their type. */
#ifndef FIRN_BACKEND_PEAK_TERMS_H
#define FIRN_BACKEND_PEAK_TERMS_H

#include "backend/peak_climb.h"

#ifndef FIRN_PEAK_LANES
#define FIRN_PEAK_LANES float
#endif

typedef struct {
    FIRN_PEAK_LANES re, im;
} firn_peak_value;

typedef struct {
    FIRN_PEAK_LANES qx, qy;      /* as in firn_plane */
    FIRN_PEAK_LANES fx, fy;      /* radians of phase for a shift of one pixel */
    firn_peak_value image;       /* w p X_t, where the prediction is p V */
    FIRN_PEAK_LANES weight;      /* w p^2 */
    firn_peak_value slice;       /* V */
    firn_peak_value gradient[3]; /* of V along the map's axes, for each padded voxel */
} firn_peak_pixel;

FIRN_MATH FIRN_PEAK_LANES firn_peak_dot(firn_peak_value a, firn_peak_value b)
{
    return a.re * b.re + a.im * b.im;
}

FIRN_MATH firn_peak_value firn_peak_times(firn_peak_value a, FIRN_PEAK_LANES factor)
{
    firn_peak_value product = {a.re * factor, a.im * factor};
    return product;
}

FIRN_MATH void firn_peak_value_add(firn_peak_value *sum, firn_peak_value a, FIRN_PEAK_LANES factor)
{
    sum->re += a.re * factor;
    sum->im += a.im * factor;
}

/* Of the slice, by the FIRN_POSE_PARAMETERS. The pixel needs no image or weight. */
FIRN_MATH void firn_pose_derivatives(const firn_peak_frame *frame, const firn_peak_pixel *p,
                                     firn_peak_value *derivative)
{
    FIRN_PEAK_LANES zero = {0};
    /* The slopes of V out of the slice, and around the origin within it. */
    firn_peak_value across = {zero, zero}, around = {zero, zero};
    for (int i = 0; i < 3; i++) {
        FIRN_PEAK_LANES tangent = p->qx * frame->axes[1][i] - p->qy * frame->axes[0][i];
        across.re += p->gradient[i].re * frame->axes[2][i];
        across.im += p->gradient[i].im * frame->axes[2][i];
        firn_peak_value_add(&around, p->gradient[i], tangent);
    }
    firn_peak_value turned = {-p->slice.im, p->slice.re};
    derivative[0] = firn_peak_times(across, p->qy);
    derivative[1] = firn_peak_times(across, -p->qx);
    derivative[2] = around;
    derivative[3] = firn_peak_times(turned, p->fx);
    derivative[4] = firn_peak_times(turned, p->fy);
}

/* Adds to the FIRN_PEAK_SUM_COUNT sums. The curvature is that of Gauss and Newton, which leaves out
 * the second derivatives of the slice. */
FIRN_MATH void firn_peak_add_pixel(const firn_peak_frame *frame, const firn_peak_pixel *p,
                                   FIRN_PEAK_LANES *sums)
{
    firn_peak_value derivative[FIRN_POSE_PARAMETERS];
    firn_pose_derivatives(frame, p, derivative);
    firn_peak_value residual = {p->image.re - p->weight * p->slice.re,
                                p->image.im - p->weight * p->slice.im};
    FIRN_PEAK_LANES cross = firn_peak_dot(p->image, p->slice);
    sums[FIRN_PEAK_SCORE] += 0.5f * (cross + firn_peak_dot(residual, p->slice));
    sums[FIRN_PEAK_AGREEMENT] += cross * (p->fx * p->fx + p->fy * p->fy);
    FIRN_UNROLLED
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++) {
        firn_peak_value weighted = firn_peak_times(derivative[i], p->weight);
        sums[FIRN_PEAK_SLOPE + i] += firn_peak_dot(residual, derivative[i]);
        FIRN_UNROLLED
        for (int j = 0; j <= i; j++)
            sums[FIRN_PEAK_CURVATURE + firn_triangle_index(i, j)] +=
                firn_peak_dot(weighted, derivative[j]);
    }
}

#endif
