/* Finding the peaks of a particle's posterior between the points of the grid. Valid as both C and
 * CUDA; docs/search.md explains the method.
 *
 * A backend gives each particle a list of peaks from firn_peaks_start. For each level of the plane
 * it measures every live peak until firn_peak_advance is content, and then calls firn_peaks_thin.
 * firn_peaks_conclude says whether the peaks stand for the posterior, and gives their weights. */
#ifndef FIRN_BACKEND_PEAK_MATH_H
#define FIRN_BACKEND_PEAK_MATH_H

#include "backend/search.h"

enum {
    FIRN_POSE_PARAMETERS = 5,
    FIRN_TRIANGLE_SIZE = FIRN_POSE_PARAMETERS * (FIRN_POSE_PARAMETERS + 1) / 2,
    FIRN_SEED_COUNT = 32,       /* the best views of pass 1, among which climbs start */
    FIRN_PEAK_COUNT = 9,        /* of a particle; the first is for its previous pose */
    FIRN_SIGMA_POINT_COUNT = 4, /* the most of one peak */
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

/* A pose from which a climb may start. */
typedef struct {
    firn_peak_frame frame;
    int32_t direction;
    float prior; /* of the orientation; -INFINITY for no pose */
} firn_seed;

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

/* A pose at which an image is inserted, standing for the poses around it. */
typedef struct {
    firn_peak_frame frame;
    float weight;  /* Gamma */
    float damping; /* the image is multiplied by exp(damping |k|^2), with k in cycles per box */
} firn_sigma_point;

FIRN_MATH int firn_triangle_index(int row, int column)
{
    return row * (row + 1) / 2 + column;
}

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

/* ---- The start ---- */

FIRN_MATH firn_seed firn_seed_at(const float x[3], const float y[3], firn_shift shift,
                                 int32_t direction, float prior)
{
    firn_seed seed = {
        {{{x[0], x[1], x[2]}, {y[0], y[1], y[2]}, {0, 0, 0}}, shift}, direction, prior};
    if (prior > -INFINITY)
        firn_frame_complete(&seed.frame);
    return seed;
}

FIRN_MATH void firn_peak_start(const firn_peak_rule *rule, const firn_seed *seed, firn_peak *peak)
{
    peak->frame = seed->frame;
    peak->frame.shift.x = firn_within(seed->frame.shift.x, rule->shift_reach.x);
    peak->frame.shift.y = firn_within(seed->frame.shift.y, rule->shift_reach.y);
    peak->direction = seed->direction;
    peak->height = peak->prior = seed->prior;
    peak->step_count = 0;
    peak->weight = 0;
}

/* Fills FIRN_PEAK_COUNT peaks. The seeds come best first, and those next to a better one on the
 * grid are passed over, since they lie on the same peak. */
FIRN_MATH void firn_peaks_start(const firn_peak_rule *rule, const firn_batch_particle *particle,
                                const firn_seed *seeds, int seed_count, firn_peak *peaks)
{
    const float neighbours_rad = 1.3f * rule->coarse_turn_rad;
    firn_seed own =
        firn_seed_at(particle->orientation[0], particle->orientation[1], particle->start.shift,
                     particle->start.direction, particle->start.prior);
    firn_peak_start(rule, &own, &peaks[0]);
    int count = 1;
    for (int s = 0; s < seed_count && count < FIRN_PEAK_COUNT; s++) {
        bool is_new = true;
        for (int i = 1; i < count; i++)
            is_new &= firn_frame_distance_rad2(&seeds[s].frame, &peaks[i].frame) >
                      neighbours_rad * neighbours_rad;
        if (is_new)
            firn_peak_start(rule, &seeds[s], &peaks[count++]);
    }
    own.prior = -INFINITY;
    while (count < FIRN_PEAK_COUNT)
        firn_peak_start(rule, &own, &peaks[count++]);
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
 * has a sharper peak in proportion. The grid's coarse steps bound the widths. */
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
    for (int i = 0; i < FIRN_TRIANGLE_SIZE; i++)
        covariance[i] = strength * curvature[i];
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++)
        covariance[firn_triangle_index(i, i)] += bounds[i];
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
    float height = sums[FIRN_PEAK_SCORE] + peak->prior + firn_peak_shift_prior(rule, start, shift);
    if (peak->step_count > 0 && height < peak->height_before_step) {
        firn_frame_move(rule, peak->step, -0.5f, &peak->frame);
        peak->height = peak->height_before_step;
        return false;
    }

    float covariance[FIRN_TRIANGLE_SIZE], slope[FIRN_POSE_PARAMETERS], gain = 0;
    firn_peak_fit(rule, sums, covariance, peak);
    for (int i = 0; i < FIRN_POSE_PARAMETERS; i++)
        slope[i] = sums[FIRN_PEAK_SLOPE + i] - (i == 3 ? pull.x : i == 4 ? pull.y : 0);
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

/* ---- A particle's peaks together ---- */

FIRN_MATH float firn_peak_log_mass(const firn_peak *peak)
{
    return firn_peak_is_live(peak) ? peak->height + peak->log_cells : -INFINITY;
}

/* After a level, drops the peaks that have met another, and those too low to catch up. Each finer
 * level has room for fewer. */
FIRN_MATH void firn_peaks_thin(const firn_peak_rule *rule, const firn_plane *plane, int level,
                               firn_peak *peaks)
{
    const float depth = 20, previous_depth = 100; /* below the best log weight */
    bool last_level = level == plane->level_count - 1;
    /* The first level tells poses apart from 0.4 coarse steps on. */
    float resolved_rad2 = 0.15f * rule->coarse_turn_rad * rule->coarse_turn_rad *
                          (float)plane->level_ends[0] / (float)plane->level_ends[level];
    float best = -INFINITY;
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        for (int j = 0; j < i && firn_peak_is_live(&peaks[i]); j++) {
            if (!firn_peak_is_live(&peaks[j]) ||
                firn_frame_distance_rad2(&peaks[i].frame, &peaks[j].frame) >
                    fmaxf(resolved_rad2, firn_peak_turn_variance(&peaks[j]) / rule->temperature))
                continue;
            if (peaks[i].height > peaks[j].height && (j > 0 || last_level))
                peaks[j] = peaks[i];
            peaks[j].height = fmaxf(peaks[j].height, peaks[i].height);
            peaks[i].height = -INFINITY;
        }
        best = fmaxf(best, peaks[i].height);
    }
    int room = level + 2 < plane->level_count ? 4 : 3;
    bool dropped[FIRN_PEAK_COUNT];
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        int rank = 0;
        for (int j = 1; j < FIRN_PEAK_COUNT; j++)
            rank += peaks[j].height > peaks[i].height;
        dropped[i] = i == 0 ? peaks[i].height < best - previous_depth
                            : peaks[i].height < best - depth || (rank >= room && !last_level);
    }
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        peaks[i].height = dropped[i] ? -INFINITY : peaks[i].height;
        peaks[i].step_count = 0;
    }
}

/* Gives the peaks their weights, and fills in the posterior but for its significant count, its
 * scale sums and the constant term of its evidence. Returns false, and leaves all weights 0, if
 * pass 2 is to find the posterior instead: that of a particle with a pass 1 whose best peak is
 * wider than a fine step, or has less than a third of the weight. */
FIRN_MATH bool firn_peaks_conclude(const firn_peak_rule *rule, bool has_grid, firn_peak *peaks,
                                   firn_posterior *posterior)
{
    const float least_mass = 0.02f, most_mass = 3; /* of a peak and of all, over the best's */
    int best = 0;
    for (int i = 1; i < FIRN_PEAK_COUNT; i++)
        best = firn_peak_log_mass(&peaks[i]) > firn_peak_log_mass(&peaks[best]) ? i : best;
    if (!firn_peak_is_live(&peaks[best]))
        return false;
    float top = firn_peak_log_mass(&peaks[best]), total = 0;
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        float mass = expf((firn_peak_log_mass(&peaks[i]) - top) / rule->temperature);
        peaks[i].weight = mass > least_mass ? mass : 0;
        total += peaks[i].weight;
    }
    bool is_broad = firn_peak_turn_variance(&peaks[best]) >
                    3 * rule->fine_turn_rad * rule->fine_turn_rad * rule->temperature;
    bool stays = has_grid && (is_broad || total > most_mass);
    for (int i = 0; i < FIRN_PEAK_COUNT; i++)
        peaks[i].weight = stays ? 0 : peaks[i].weight / total;
    if (stays)
        return false;

    posterior->off_grid = true;
    for (int i = 0; i < 9; i++)
        posterior->orientation[i / 3][i % 3] = peaks[best].frame.axes[i / 3][i % 3];
    posterior->shift = peaks[best].frame.shift;
    posterior->best_weight = peaks[best].weight * peaks[best].cell_share;
    posterior->total_weight = 1;
    posterior->log_evidence = top + logf(total);
    for (const firn_peak *peak = peaks; peak < peaks + FIRN_PEAK_COUNT; peak++) {
        if (peak->weight == 0)
            continue;
        posterior->significant_count++;
        firn_shift t = peak->frame.shift;
        float y_squared = t.y * t.y + firn_peak_variance(peak, 4);
        posterior->shift_x += peak->weight * t.x;
        posterior->shift_y += peak->weight * t.y;
        posterior->shift_squared +=
            peak->weight * (t.x * t.x + firn_peak_variance(peak, 3) + y_squared);
        posterior->shift_y_squared += peak->weight * y_squared;
    }
    return true;
}

/* ---- Insertion ---- */

/* One point is enough for a light peak, and for one that hardly blurs the outermost shell. */
FIRN_MATH int firn_peak_point_count(const firn_plane *plane, const firn_peak *peak)
{
    const float light = 0.2f, sharp_rad2 = 0.2f;
    float radians = (float)(2 * FIRN_PI) * (float)plane->radius / (float)plane->box_px;
    if (peak->weight == 0)
        return 0;
    bool spreads = peak->weight > light && peak->blur_px2 * radians * radians > sharp_rad2;
    return spreads ? FIRN_SIGMA_POINT_COUNT : 1;
}

/* Four points lie at the corners of a tetrahedron that has the covariance of the turns, with the
 * shifts that go with those. What is left of the shifts' covariance becomes a damping. */
FIRN_MATH firn_sigma_point firn_peak_point(const firn_peak_rule *rule, const firn_plane *plane,
                                           const firn_peak *peak, int index)
{
    int count = firn_peak_point_count(plane, peak);
    firn_sigma_point point = {peak->frame, peak->weight / (float)count, peak->blur_px2};
    if (count > 1) {
        float rest[FIRN_TRIANGLE_SIZE], step[FIRN_POSE_PARAMETERS] = {0};
        for (int i = 0; i < FIRN_TRIANGLE_SIZE; i++)
            rest[i] = peak->covariance[i];
        FIRN_UNROLLED
        for (int k = 0; k < 3; k++) {
            float column[FIRN_POSE_PARAMETERS] = {0};
            float scale = (index == 3 || index == k ? 1.0f : -1.0f) /
                          sqrtf(fmaxf(rest[firn_triangle_index(k, k)], 1e-20f));
            for (int i = k; i < FIRN_POSE_PARAMETERS; i++) {
                column[i] = scale * rest[firn_triangle_index(i, k)];
                step[i] += column[i];
                for (int j = k; j <= i; j++)
                    rest[firn_triangle_index(i, j)] -= column[i] * column[j];
            }
        }
        firn_frame_move(rule, step, 1, &point.frame);
        point.damping =
            fmaxf(rest[firn_triangle_index(3, 3)] + rest[firn_triangle_index(4, 4)], 0) / 2;
    }
    float radians = (float)(2 * FIRN_PI) / (float)plane->box_px;
    point.damping *= -radians * radians / 2;
    return point;
}

#endif
