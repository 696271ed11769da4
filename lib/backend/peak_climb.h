/* The climb to one peak of a posterior, and the Gaussian that fits it. Valid as both C and CUDA.
 *
 * The five parameters are small turns about the image's x, y and z axes, in radians, and the two
 * shifts, in pixels. */
#ifndef FIRN_BACKEND_PEAK_CLIMB_H
#define FIRN_BACKEND_PEAK_CLIMB_H

#include "backend/search.h"

enum {
    FIRN_POSE_PARAMETERS = 5,
    FIRN_TRIANGLE_SIZE = FIRN_POSE_PARAMETERS * (FIRN_POSE_PARAMETERS + 1) / 2,
};

/* The places of the sums over the pixels of a level, at one pose. */
enum {
    FIRN_PEAK_SCORE,     /* -E, without its constant term */
    FIRN_PEAK_AGREEMENT, /* Re(w X_t conj P), weighted by the square of the frequency */
    FIRN_PEAK_SLOPE,
    FIRN_PEAK_CURVATURE = FIRN_PEAK_SLOPE + FIRN_POSE_PARAMETERS, /* of E: a lower triangle */
    FIRN_PEAK_SUM_COUNT = FIRN_PEAK_CURVATURE + FIRN_TRIANGLE_SIZE,
};

/* The rows of an orientation, and a shift in the frame of the search. */
typedef struct {
    float axes[3][3];
    firn_shift shift;
} firn_peak_frame;

typedef struct {
    firn_peak_frame frame;
    int32_t direction; /* of its seed */
    float prior;       /* of its seed's orientation */
    float height;      /* the log weight at the frame, as far as known; -INFINITY once dropped */

    int step_count; /* at this level */
    float step[FIRN_POSE_PARAMETERS], height_before_step;

    /* The Gaussian that has the curvature of the peak, widened by the rule's temperature. */
    float covariance[FIRN_TRIANGLE_SIZE];
    float log_cells;  /* its integral, in fine cells of the grid, over its height */
    float cell_share; /* of that integral, in the cell at its centre */
    float blur_px2;   /* the variance of a shift that would blur the slice as much */

    float weight; /* Gamma, after firn_peaks_conclude */
} firn_peak;

FIRN_MATH bool firn_peak_is_live(const firn_peak *peak)
{
    return peak->height > -INFINITY;
}

FIRN_MATH float firn_peak_variance(const firn_peak *peak, int parameter)
{
    return peak->covariance[firn_triangle_index(parameter, parameter)];
}

/* Summed over the three axes. */
FIRN_MATH float firn_peak_turn_variance(const firn_peak *peak)
{
    return firn_peak_variance(peak, 0) + firn_peak_variance(peak, 1) + firn_peak_variance(peak, 2);
}

/* ---- Poses ---- */

/* Makes the first two rows orthonormal, and the third their cross product. */
FIRN_MATH void firn_frame_complete(firn_peak_frame *frame)
{
    float *x = frame->axes[0], *y = frame->axes[1];
    for (int row = 0; row < 2; row++) {
        float *axis = frame->axes[row];
        float overlap = row == 0 ? 0 : x[0] * y[0] + x[1] * y[1] + x[2] * y[2];
        for (int i = 0; i < 3; i++)
            axis[i] -= overlap * x[i];
        float length = sqrtf(axis[0] * axis[0] + axis[1] * axis[1] + axis[2] * axis[2]);
        for (int i = 0; i < 3; i++)
            axis[i] /= length;
    }
    for (int i = 0; i < 3; i++)
        frame->axes[2][i] = x[(i + 1) % 3] * y[(i + 2) % 3] - x[(i + 2) % 3] * y[(i + 1) % 3];
}

FIRN_MATH firn_slice_axes firn_frame_axes(const firn_peak_frame *frame)
{
    const float *x = frame->axes[0], *y = frame->axes[1];
    firn_slice_axes axes = {{x[0], x[1], x[2]}, {y[0], y[1], y[2]}};
    return axes;
}

FIRN_MATH float firn_within(float value, float limit)
{
    return fmaxf(-limit, fminf(value, limit));
}

FIRN_MATH void firn_frame_move(const firn_peak_rule *rule, const float *step, float share,
                               firn_peak_frame *frame)
{
    for (int i = 0; i < 3; i++) {
        float x = frame->axes[0][i], y = frame->axes[1][i], z = frame->axes[2][i];
        frame->axes[0][i] += share * (step[2] * y - step[1] * z);
        frame->axes[1][i] += share * (step[0] * z - step[2] * x);
    }
    firn_frame_complete(frame);
    frame->shift.x = firn_within(frame->shift.x + share * step[3], rule->shift_reach.x);
    frame->shift.y = firn_within(frame->shift.y + share * step[4], rule->shift_reach.y);
}

/* The square of the angle between two orientations, while that is small. */
FIRN_MATH float firn_frame_distance_rad2(const firn_peak_frame *a, const firn_peak_frame *b)
{
    float sum = 0;
    for (int row = 0; row < 3; row++)
        for (int i = 0; i < 3; i++)
            sum += (a->axes[row][i] - b->axes[row][i]) * (a->axes[row][i] - b->axes[row][i]);
    return sum / 2;
}

/* ---- A Gaussian prior on orientations ---- */

/* Adds the prior's slope and curvature by the three turns, and gives its logarithm. */
FIRN_MATH float firn_add_turn_prior(const firn_peak_rule *rule, const firn_pose_start *start,
                                    const firn_peak_frame *frame, float *slope, float *curvature)
{
    const float *x = start->turn_centre.x, *y = start->turn_centre.y;
    firn_peak_frame centre = {{{x[0], x[1], x[2]}, {y[0], y[1], y[2]}, {0, 0, 0}}, {0, 0}};
    firn_frame_complete(&centre);
    /* From the centre to the frame, about the map's axes, with twice the sine of half the angle. */
    float turn[3] = {0, 0, 0}, log_prior = 0;
    float secant = 1 / sqrtf(fmaxf(4 - firn_frame_distance_rad2(frame, &centre), 1e-6f));
    for (int row = 0; row < 3; row++)
        for (int i = 0; i < 3; i++)
            turn[i] += secant * (frame->axes[row][(i + 1) % 3] * centre.axes[row][(i + 2) % 3] -
                                 frame->axes[row][(i + 2) % 3] * centre.axes[row][(i + 1) % 3]);
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) {
            float precision = rule->turn_precision[i][j];
            log_prior -= precision * turn[i] * turn[j] / 2;
            for (int a = 0; a < 3; a++) {
                slope[a] += frame->axes[a][i] * precision * turn[j];
                for (int b = 0; b <= a; b++)
                    curvature[firn_triangle_index(a, b)] +=
                        frame->axes[a][i] * precision * frame->axes[b][j];
            }
        }
    }
    return log_prior;
}

/* ---- One climb ---- */

/* Replaces a positive definite lower triangle by its inverse, and gives the pivots of its
 * elimination. This is the sweep operator (Goodnight 1979, Am. Stat. 33, 149). */
FIRN_MATH void firn_triangle_invert(float *triangle, float *pivots)
{
    FIRN_UNROLLED
    for (int k = 0; k < FIRN_POSE_PARAMETERS; k++) {
        float column[FIRN_POSE_PARAMETERS];
        FIRN_UNROLLED
        for (int i = 0; i < FIRN_POSE_PARAMETERS; i++)
            column[i] = triangle[i > k ? firn_triangle_index(i, k) : firn_triangle_index(k, i)];
        pivots[k] = column[k];
        float inverse = 1 / column[k];
        FIRN_UNROLLED
        for (int i = 0; i < FIRN_POSE_PARAMETERS; i++) {
            FIRN_UNROLLED
            for (int j = 0; j <= i; j++) {
                float *entry = &triangle[firn_triangle_index(i, j)];
                *entry = i == k && j == k ? -inverse
                         : i == k         ? column[j] * inverse
                         : j == k         ? column[i] * inverse
                                          : *entry - column[i] * column[j] * inverse;
            }
        }
    }
    for (int i = 0; i < FIRN_TRIANGLE_SIZE; i++)
        triangle[i] = -triangle[i];
}

/* The sum of w |P|^2 times the square of the frequency. */
FIRN_MATH float firn_peak_sharpness(const float *sums)
{
    return sums[FIRN_PEAK_CURVATURE + firn_triangle_index(3, 3)] +
           sums[FIRN_PEAK_CURVATURE + firn_triangle_index(4, 4)];
}

/* Fits the peak's Gaussian, and gives its covariance. An image that is stronger than its prediction
 * has a sharper peak in proportion. The grid's coarse steps bound the widths, and so does the
 * curvature of the prior on turns, which the covariance holds at first. */
FIRN_MATH void firn_peak_fit(const firn_peak_rule *rule, const float *sums, float *covariance,
                             firn_peak *peak)
{
    const float weakest = 0.5f, strongest = 4;
    const float *curvature = sums + FIRN_PEAK_CURVATURE;
    float sharpness = fmaxf(firn_peak_sharpness(sums), 1e-20f);
    float strength = fmaxf(weakest, fminf(sums[FIRN_PEAK_AGREEMENT] / sharpness, strongest));
    float turn = 1 / (rule->coarse_turn_rad * rule->coarse_turn_rad);
    float bounds[FIRN_POSE_PARAMETERS] = {
        turn, turn, turn, rule->shift_precision.x + 1 / (rule->shift_reach.x * rule->shift_reach.x),
        rule->shift_precision.y + 1 / (rule->shift_reach.y * rule->shift_reach.y)};
    float cell[FIRN_POSE_PARAMETERS] = {rule->fine_turn_rad, rule->fine_turn_rad,
                                        rule->fine_turn_rad, rule->fine_shift_px,
                                        rule->fine_shift_px};
    float pivots[FIRN_POSE_PARAMETERS];
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++) {
        bounds[i] += covariance[firn_triangle_index(i, i)];
        covariance[firn_triangle_index(i, i)] = 0;
    }
    for (int i = 0; i < FIRN_TRIANGLE_SIZE; i++)
        covariance[i] += strength * curvature[i];
    /* The share keeps rounding from making a pivot negative, as for a sphere without noise. */
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++)
        covariance[firn_triangle_index(i, i)] +=
            bounds[i] + 1e-4f * covariance[firn_triangle_index(i, i)];
    firn_triangle_invert(covariance, pivots);

    float cells = 1, spread = 1, fitted = FIRN_POSE_PARAMETERS;
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++) {
        float cells2 = (float)(2 * FIRN_PI) / (pivots[i] * cell[i] * cell[i]);
        cells *= sqrtf(cells2);
        spread *= sqrtf(1 + cells2);
        fitted -= bounds[i] * covariance[firn_triangle_index(i, i)];
    }
    peak->log_cells = logf(cells);
    peak->cell_share = 1 / spread;
    for (int i = 0; i < FIRN_TRIANGLE_SIZE; i++)
        peak->covariance[i] = rule->temperature * covariance[i];
    /* Each parameter that the image decides adds 1 to the mean of sum w |P - P at the peak|^2. */
    peak->blur_px2 = rule->temperature * fmaxf(fitted, 0) / (strength * sharpness);
}

/* Takes the sums at the peak's frame, and moves the frame by one step of Gauss and Newton. Returns
 * whether to measure again at this level. The previous pose was found with all the pixels, so it
 * yields to a coarser level only if that clearly disagrees. */
FIRN_MATH bool firn_peak_advance(const firn_peak_rule *rule, const firn_pose_start *start,
                                 bool is_previous, bool last_level, const float *sums,
                                 firn_peak *peak)
{
    /* Gains in log weight: one that is worth measuring again, and one far beyond chance. */
    const float useful_gain = last_level ? 1 : 2, clear_gain = 10;
    const int most_steps = 4;
    firn_shift shift = peak->frame.shift;
    firn_shift pull = {rule->shift_precision.x * (shift.x - start->shift_centre.x),
                       rule->shift_precision.y * (shift.y - start->shift_centre.y)};
    float covariance[FIRN_TRIANGLE_SIZE] = {0}, gain = 0;
    float slope[FIRN_POSE_PARAMETERS] = {0, 0, 0, -pull.x, -pull.y};
    float prior = rule->restrains_turns
                      ? firn_add_turn_prior(rule, start, &peak->frame, slope, covariance)
                      : peak->prior;
    float height = sums[FIRN_PEAK_SCORE] + prior + firn_peak_shift_prior(rule, start, shift);
    if (peak->step_count > 0 && height < peak->height_before_step) {
        firn_frame_move(rule, peak->step, -0.5f, &peak->frame);
        peak->height = peak->height_before_step;
        return false;
    }

    firn_peak_fit(rule, sums, covariance, peak);
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++)
        slope[i] += sums[FIRN_PEAK_SLOPE + i];
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++) {
        peak->step[i] = 0;
        for (int j = 0; j < FIRN_POSE_PARAMETERS; j++)
            peak->step[i] +=
                covariance[i > j ? firn_triangle_index(i, j) : firn_triangle_index(j, i)] *
                slope[j];
        gain += peak->step[i] * slope[i] / 2;
    }
    if (!isfinite(height + gain + peak->log_cells)) {
        peak->height = -INFINITY;
        return false;
    }
    peak->height_before_step = height;
    peak->height = height + gain;
    if (is_previous && !last_level && peak->step_count == 0 && gain < clear_gain)
        return false;
    firn_frame_move(rule, peak->step, 1, &peak->frame);
    peak->step_count++;
    return peak->step_count < most_steps && gain > useful_gain;
}

#endif
