/* The peaks of a tilt stack's posterior. The method is that of backend/peak_math.h, with a third
 * shift. All peaks of a lane take their steps together, so that a GPU has enough to do. */
#include <string.h>

#include "methods/linear.h"
#include "methods/tilts/lane.h"

enum { N = FIRN_TILT_PARAMETERS };

static bool is_live(const firn_tilt_peak *peak)
{
    return peak->height > -INFINITY;
}

static double turn_variance(const firn_tilt_peak *peak)
{
    return peak->covariance[0][0] + peak->covariance[1][1] + peak->covariance[2][2];
}

static firn_peak_frame frame_of(const firn_turn *orientation)
{
    firn_peak_frame frame = {0};
    memcpy(frame.axes, orientation->m, sizeof frame.axes);
    return frame;
}

static float distance_rad2(const firn_turn *a, const firn_turn *b)
{
    firn_peak_frame left = frame_of(a), right = frame_of(b);
    return firn_frame_distance_rad2(&left, &right);
}

static void move(const firn_peak_rule *rule, const double *step, float share, firn_tilt_pose *pose)
{
    firn_peak_frame frame = frame_of(&pose->orientation);
    firn_frame_move(rule,
                    (float[FIRN_POSE_PARAMETERS]){(float)step[0], (float)step[1], (float)step[2]},
                    share, &frame);
    memcpy(pose->orientation.m, frame.axes, sizeof frame.axes);
    for (int i = 0; i < 3; i++)
        pose->shift.v[i] =
            firn_within(pose->shift.v[i] + share * (float)step[3 + i], rule->shift_reach.x);
}

void firn_tilt_start_peaks(const firn_tilt_lane *lane, int m, const firn_tilt_sample *seeds,
                           int64_t seed_count)
{
    const firn_batch_particle *particle = &lane->members[m].described;
    const float neighbours_rad = 1.3f * lane->plan->search->peaks.coarse_turn_rad;
    firn_tilt_peak *peaks = lane->members[m].peaks;
    for (int i = 0; i < FIRN_PEAK_COUNT; i++)
        peaks[i] = (firn_tilt_peak){.pose.particle = m, .height = -INFINITY};
    firn_seed own =
        firn_seed_at(particle->orientation[0], particle->orientation[1], (firn_shift){0}, 0, 0);
    memcpy(peaks->pose.orientation.m, own.frame.axes, sizeof own.frame.axes);
    peaks->direction = particle->start.direction;
    peaks->height = peaks->prior = particle->start.prior;
    for (int s = 0, count = 1; s < seed_count && count < FIRN_PEAK_COUNT; s++) {
        const firn_tilt_view *view = &lane->views.items[seeds[s].view];
        firn_turn orientation =
            firn_tilt_orientation(lane->plan, view->direction, view->psi, FIRN_PARENT);
        bool is_new = true;
        for (int i = 1; i < count; i++)
            is_new &= distance_rad2(&orientation, &peaks[i].pose.orientation) >
                      neighbours_rad * neighbours_rad;
        if (is_new)
            peaks[count++] = (firn_tilt_peak){
                {m, view->class_index, orientation, lane->plan->coarse[seeds[s].shift]},
                view->direction,
                view->prior,
                .height = view->prior};
    }
}

/* ---- One climb ---- */

/* As firn_peak_fit, but the covariance does not have the temperature. */
static void fit(const firn_peak_rule *rule, const float *sums, firn_tilt_peak *peak)
{
    const double weakest = 0.5, strongest = 4;
    double sharpness = fmax(sums[FIRN_TILT_SHARPNESS], 1e-20);
    double strength = fmax(weakest, fmin(sums[FIRN_PEAK_AGREEMENT] / sharpness, strongest));
    double matrix[N * N] = {0}, bounds[N], cells = 1, spread = 1, fitted = N;
    for (int i = 0; i < N; i++) {
        bounds[i] = i < 3 ? pow(rule->coarse_turn_rad, -2)
                          : rule->shift_precision.x + pow(rule->shift_reach.x, -2);
        for (int j = 0; j <= i; j++)
            matrix[i * N + j] = strength * sums[FIRN_TILT_CURVATURE + firn_triangle_index(i, j)];
        matrix[i * N + i] += bounds[i] + 1e-4 * matrix[i * N + i];
    }
    firn_triangle lower;
    firn_factorise(N, matrix, lower);
    for (int i = 0; i < N; i++) {
        double *column = memset(peak->covariance[i], 0, sizeof peak->covariance[i]);
        column[i] = 1;
        firn_solve_lower(N, lower, column);
        firn_solve_transposed(N, lower, column);
        double cells2 =
            2 * FIRN_PI / pow(lower[i][i] * (i < 3 ? rule->fine_turn_rad : rule->fine_shift_px), 2);
        cells *= sqrt(cells2);
        spread *= sqrt(1 + cells2);
        fitted -= bounds[i] * column[i];
    }
    peak->log_cells = (float)log(cells);
    peak->cell_share = (float)(1 / spread);
    peak->blur_px2 = (float)(rule->temperature * fmax(fitted, 0) / (strength * sharpness));
}

/* As firn_peak_advance. */
static bool advance(const firn_tilt_plan *plan, const firn_tilt_member *member, bool last_level,
                    const float *sums, firn_tilt_peak *peak)
{
    const double useful_gain = last_level ? 1 : 2, clear_gain = 10;
    const int most_steps = 4;
    const firn_peak_rule *rule = &plan->search->peaks;
    float height = sums[FIRN_PEAK_SCORE] + peak->prior + member->shift_prior_base +
                   firn_tilt_shift_prior(plan, member->drift, peak->pose.shift);
    if (peak->step_count > 0 && height < peak->height_before_step) {
        move(rule, peak->step, -0.5f, &peak->pose);
        peak->height = peak->height_before_step;
        return false;
    }
    fit(rule, sums, peak);
    double slope[N], gain = 0;
    for (int i = 0; i < N; i++)
        slope[i] = sums[FIRN_TILT_SLOPE + i];
    for (int i = 0; i < 3; i++)
        slope[3 + i] -= rule->shift_precision.x * (member->drift.v[i] + peak->pose.shift.v[i]);
    for (int i = 0; i < N; i++) {
        peak->step[i] = 0;
        for (int j = 0; j < N; j++)
            peak->step[i] += peak->covariance[i][j] * slope[j];
        gain += peak->step[i] * slope[i] / 2;
    }
    peak->height_before_step = height;
    peak->height = isfinite(height + gain + peak->log_cells) ? (float)(height + gain) : -INFINITY;
    if (!is_live(peak) ||
        (peak == member->peaks && !last_level && peak->step_count == 0 && gain < clear_gain))
        return false;
    move(rule, peak->step, 1, &peak->pose);
    return ++peak->step_count < most_steps && gain > useful_gain;
}

/* ---- A particle's peaks together ---- */

/* Drops the peaks that have met another, and those too low to catch up. */
static void thin(const firn_search *search, int level, firn_tilt_peak *peaks)
{
    const float depth = 20, previous_depth = 100; /* below the best log weight */
    const firn_plane *plane = search->imaging.plane;
    bool last_level = level == plane->level_count - 1;
    double resolved_rad2 = 0.15 * pow(search->peaks.coarse_turn_rad, 2) * plane->level_ends[0] /
                           plane->level_ends[level];
    float best = -INFINITY;
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        for (int j = 0; j < i && is_live(&peaks[i]); j++) {
            if (!is_live(&peaks[j]) ||
                distance_rad2(&peaks[i].pose.orientation, &peaks[j].pose.orientation) >
                    fmax(resolved_rad2, turn_variance(&peaks[j])))
                continue;
            if (peaks[i].height > peaks[j].height + (j > 0 || last_level ? 0 : depth))
                peaks[j] = peaks[i];
            peaks[j].height = fmaxf(peaks[j].height, peaks[i].height);
            peaks[i].height = -INFINITY;
        }
    }
    for (int i = 0; i < FIRN_PEAK_COUNT; i++)
        best = fmaxf(best, peaks[i].height);
    for (int i = 0; i < FIRN_PEAK_COUNT; i++)
        if (peaks[i].height < best - (i == 0 ? previous_depth : depth))
            peaks[i].height = -INFINITY;
}

static firn_status climb_level(firn_tilt_lane *lane, int first, int end, int level, firn_error *err)
{
    const firn_plane *plane = lane->plan->search->imaging.plane;
    firn_tilt_member *members = lane->members;
    for (bool starting = true;; starting = false) {
        int count = 0;
        for (int m = first; m < end; m++) {
            for (firn_tilt_peak *peak = members[m].peaks; peak < members[m].peaks + FIRN_PEAK_COUNT;
                 peak++) {
                if (starting) {
                    peak->climbs = is_live(peak);
                    peak->step_count = 0;
                }
                if (peak->climbs)
                    lane->poses.items[count++] = peak->pose;
            }
        }
        if (count == 0)
            return FIRN_OK;
        const float *sums = lane->values.items;
        FIRN_TRY(lane->device->operations->measure(lane->device, lane->number, lane->poses.items,
                                                   count, plane->level_ends[level],
                                                   lane->values.items, err));
        for (int m = first; m < end; m++) {
            for (firn_tilt_peak *peak = members[m].peaks; peak < members[m].peaks + FIRN_PEAK_COUNT;
                 peak++) {
                if (!peak->climbs)
                    continue;
                peak->climbs =
                    advance(lane->plan, &members[m], level == plane->level_count - 1, sums, peak);
                sums += FIRN_TILT_SUM_COUNT;
            }
        }
    }
}

/* As firn_peak_point: one damped pose, or a tetrahedron that has the covariance of the turns. */
static void add_entries(firn_tilt_lane *lane, const firn_tilt_peak *peak, float weight,
                        int32_t first_shift)
{
    const firn_peak_rule *rule = &lane->plan->search->peaks;
    const firn_plane *plane = lane->plan->search->imaging.plane;
    int count =
        firn_peak_point_count(plane, &(firn_peak){.weight = weight, .blur_px2 = peak->blur_px2});
    firn_triangle lower;
    double variance = peak->blur_px2;
    if (count > 1) {
        firn_factorise(N, peak->covariance[0], lower);
        variance = 0;
        for (int i = 3; i < N; i++)
            for (int j = 3; j <= i; j++)
                variance += rule->temperature * lower[i][j] * lower[i][j] / 3;
    }
    for (int index = 0; index < count; index++) {
        firn_tilt_pose pose = peak->pose;
        double step[N] = {0};
        for (int k = 0; k < 3 && count > 1; k++)
            for (int i = k; i < N; i++)
                step[i] += (index == 3 || index == k ? 1 : -1) * lower[i][k];
        move(rule, step, sqrtf(rule->temperature), &pose);
        lane->entries.items[lane->entries.count++] =
            (firn_tilt_entry){pose.particle, pose.class_index, (int32_t)lane->terms.count, 1,
                              first_shift,   pose.orientation};
        lane->terms.items[lane->terms.count++] = (firn_tilt_term){
            (int32_t)lane->damped_shifts.count - first_shift, weight / (float)count};
        lane->damped_shifts.items[lane->damped_shifts.count++] = (firn_damped_shift){
            pose.shift, (float)(-variance * pow(2 * FIRN_PI / plane->box_px, 2) / 2)};
    }
}

static float log_mass(const firn_tilt_peak *peak)
{
    return is_live(peak) ? peak->height + peak->log_cells : -INFINITY;
}

/* As firn_peaks_conclude. A member that leaves the grid loses its samples. */
static void conclude(firn_tilt_lane *lane, firn_tilt_member *member)
{
    const float least_mass = 0.02f, most_mass = 3; /* of a peak and of all, over the best's */
    const firn_peak_rule *rule = &lane->plan->search->peaks;
    const firn_tilt_peak *peaks = member->peaks, *best = peaks;
    for (int i = 1; i < FIRN_PEAK_COUNT; i++)
        best = log_mass(&peaks[i]) > log_mass(best) ? &peaks[i] : best;
    if (!is_live(best))
        return;
    float masses[FIRN_PEAK_COUNT], total = 0;
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        float mass = expf((log_mass(&peaks[i]) - log_mass(best)) / rule->temperature);
        total += masses[i] = mass > least_mass ? mass : 0;
    }
    bool has_grid = member->sample_count > 0;
    if (has_grid && (total > most_mass || turn_variance(best) > 3 * pow(rule->fine_turn_rad, 2)))
        return;
    firn_posterior *posterior = &member->posterior;
    *posterior = (firn_posterior){.class_index = best->pose.class_index,
                                  .significant_count = posterior->significant_count,
                                  .best_weight = best->cell_share / total,
                                  .total_weight = 1,
                                  .log_evidence = log_mass(best) + logf(total),
                                  .off_grid = true};
    memcpy(posterior->orientation, best->pose.orientation.m, sizeof posterior->orientation);
    member->shift = best->pose.shift;
    member->sample_count = 0;
    int32_t first_shift = (int32_t)lane->damped_shifts.count;
    for (int i = 0; i < FIRN_PEAK_COUNT; i++) {
        const firn_tilt_peak *peak = &peaks[i];
        float weight = masses[i] / total;
        if (weight == 0)
            continue;
        posterior->significant_count += !has_grid;
        member->drift_squares +=
            weight * (firn_shift3_squared(member->drift, peak->pose.shift) +
                      rule->temperature * (peak->covariance[3][3] + peak->covariance[4][4] +
                                           peak->covariance[5][5]));
        firn_tilt_count_direction(lane, peak->pose.class_index, peak->direction, weight);
        add_entries(lane, peak, weight, first_shift);
    }
}

firn_status firn_tilt_climb(firn_tilt_lane *lane, int first, int end, firn_error *err)
{
    const firn_search *search = lane->plan->search;
    int64_t peak_count = (int64_t)(end - first) * FIRN_PEAK_COUNT;
    FIRN_TRY(FIRN_LIST_RESERVE(lane->poses, peak_count, err));
    FIRN_TRY(FIRN_LIST_RESERVE(lane->values, peak_count * FIRN_TILT_SUM_COUNT, err));
    FIRN_TRY(FIRN_LIST_RESERVE(lane->entries, peak_count * FIRN_SIGMA_POINT_COUNT, err));
    FIRN_TRY(FIRN_LIST_RESERVE(lane->terms, peak_count * FIRN_SIGMA_POINT_COUNT, err));
    FIRN_TRY(FIRN_LIST_RESERVE(lane->damped_shifts, peak_count * FIRN_SIGMA_POINT_COUNT, err));
    for (int level = 0; level < search->imaging.plane->level_count; level++) {
        FIRN_TRY(climb_level(lane, first, end, level, err));
        for (int m = first; m < end; m++)
            thin(search, level, lane->members[m].peaks);
    }
    for (int m = first; m < end; m++)
        conclude(lane, &lane->members[m]);
    return FIRN_OK;
}
