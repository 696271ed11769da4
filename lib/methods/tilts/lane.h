/* One thread's way through a search. It takes a few particles, its members, from their images to
 * the sums, on a lane of the device. A view is a class in a coarse orientation. */
#ifndef FIRN_METHODS_TILTS_LANE_H
#define FIRN_METHODS_TILTS_LANE_H

#include "backend/peak_math.h"
#include "methods/tilts/plan.h"
#include "methods/tilts/samples.h"

#define FIRN_LIST(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        int64_t count, capacity;                                                                   \
    }

/* Makes room for so many more items, and yields a status. */
#define FIRN_LIST_RESERVE(list, more, err)                                                         \
    firn_list_reserve((void *)&(list).items, &(list).capacity, (list).count + (more),              \
                      sizeof *(list).items, err)

static inline firn_status firn_list_reserve(void *items, int64_t *capacity, int64_t count,
                                            size_t item_bytes, firn_error *err)
{
    if (count <= *capacity)
        return FIRN_OK;
    FIRN_TRY(firn_resize(items, count + count / 2, item_bytes, err));
    *capacity = count + count / 2;
    return FIRN_OK;
}

typedef struct {
    int32_t class_index, direction, psi;
    float prior, boost;
} firn_tilt_view;

typedef struct {
    firn_tilt_pose pose;
    int32_t direction; /* these two are its seed's */
    float prior;
    float height; /* the log weight at the pose, as far as known; -INFINITY once dropped */
    bool climbs;
    int step_count; /* at this level */
    double step[FIRN_TILT_PARAMETERS];
    float height_before_step;
    /* Its Gaussian, as in firn_peak. */
    double covariance[FIRN_TILT_PARAMETERS][FIRN_TILT_PARAMETERS];
    float log_cells, cell_share, blur_px2;
} firn_tilt_peak;

typedef struct {
    firn_batch_particle described; /* by the engine, whose origin and CTF are of no use here */
    firn_shift3 drift;      /* from the centre of the prior on shifts to the previous origin */
    float shift_prior_base; /* gives that prior a mean of 1 over the coarse shifts */
    int64_t first_view, view_count;
    int64_t first_sample,
        sample_count; /* those of pass 1 that go on, in the order of their views */
    firn_tilt_peak peaks[FIRN_PEAK_COUNT];

    /* Its evidence lacks the constant term, and its shifts are the two fields below. */
    firn_posterior posterior;
    firn_shift3 shift;
    double drift_squares; /* the sum of Gamma |drift + t|^2 */
} firn_tilt_member;

typedef struct {
    const firn_tilt_plan *plan;
    firn_tilt_search *device;
    int number;
    double *direction_weights; /* [class][direction], which lanes share */

    int count;
    firn_tilt_member *members;
    firn_candidate_list candidates;
    FIRN_LIST(float) screened; /* [class][member][orientation] */
    FIRN_LIST(firn_tilt_view) views;
    FIRN_LIST(firn_tilt_sample) samples, choices;

    /* What the device is asked, and its answer. */
    FIRN_LIST(firn_tilt_block) blocks;
    FIRN_LIST(firn_turn) orientations;
    FIRN_LIST(firn_shift3) shifts;
    FIRN_LIST(firn_tilt_pose) poses;
    FIRN_LIST(float) values;

    /* What is to be inserted. The shifts begin with the plan's fine ones. */
    FIRN_LIST(firn_tilt_entry) entries;
    FIRN_LIST(firn_tilt_term) terms;
    FIRN_LIST(firn_damped_shift) damped_shifts;
} firn_tilt_lane;

static inline void firn_tilt_count_direction(const firn_tilt_lane *lane, int class_index,
                                             int32_t direction, double weight)
{
    double *sum = lane->direction_weights +
                  (int64_t)class_index * lane->plan->search->direction_count + direction;
#pragma omp atomic
    *sum += weight;
}

/* ---- The stages, in their order. Each takes the members from first to end, exclusive. ---- */

/* For all members, if the search has a screen. */
FIRN_NODISCARD firn_status firn_tilt_screen_members(firn_tilt_lane *lane, firn_error *err);

/* Pass 1, for as many members as its scores have room. It gives them their samples, and starts
 * their peaks. */
FIRN_NODISCARD firn_status firn_tilt_first_pass(firn_tilt_lane *lane, int first, int *end,
                                                firn_error *err);

/* Gives the members whose posteriors are sharp peaks those posteriors, and their entries. */
FIRN_NODISCARD firn_status firn_tilt_climb(firn_tilt_lane *lane, int first, int end,
                                           firn_error *err);

/* Pass 2 does that for the others. A member without a finite score keeps a total weight of 0. */
FIRN_NODISCARD firn_status firn_tilt_second_pass(firn_tilt_lane *lane, int first, int end,
                                                 firn_error *err);

/* From the previous pose, and from seeds, which come best first. */
void firn_tilt_start_peaks(const firn_tilt_lane *lane, int member, const firn_tilt_sample *seeds,
                           int64_t seed_count);

#endif
