/* Finding the peaks of a particle's posterior between the points of the grid. Valid as both C and
 * CUDA; docs/search.md explains the method.
 *
 * A backend gives each particle a list of peaks from firn_peaks_start. For each level of the plane
 * it measures every live peak until firn_peak_advance is content, and then calls firn_peaks_thin.
 * firn_peaks_conclude says whether the peaks stand for the posterior, and gives their weights. */
#ifndef FIRN_BACKEND_PEAK_MATH_H
#define FIRN_BACKEND_PEAK_MATH_H

#include <string.h>

#include "backend/peak_climb.h"

enum {
    FIRN_SEED_COUNT = 32,       /* the best views of pass 1, among which climbs start */
    FIRN_PEAK_COUNT = 9,        /* of a particle; the first is for its previous pose */
    FIRN_SIGMA_POINT_COUNT = 4, /* the most of one peak */
};

/* A pose from which a climb may start. */
typedef struct {
    firn_peak_frame frame;
    int32_t direction;
    float prior; /* of the orientation; -INFINITY for no pose */
} firn_seed;

/* A pose at which an image is inserted, standing for the poses around it. */
typedef struct {
    firn_peak_frame frame;
    float weight;  /* Gamma */
    float damping; /* the image is multiplied by exp(damping |k|^2), with k in cycles per box */
} firn_sigma_point;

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
    memset(peak, 0, sizeof *peak);
    peak->frame = seed->frame;
    peak->frame.shift.x = firn_within(seed->frame.shift.x, rule->shift_reach.x);
    peak->frame.shift.y = firn_within(seed->frame.shift.y, rule->shift_reach.y);
    peak->direction = seed->direction;
    peak->height = peak->prior = seed->prior;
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
