/* The screen of backend/screen.h on the CPU. It names the panels that a particle has to meet.
 *
 * A block is as many pairs of a class and a direction as a vector has lanes. */
#ifndef FIRN_CPU_SCREEN_H
#define FIRN_CPU_SCREEN_H

#include "backend/screen.h"
#include "cpu/global.h"

typedef struct {
    int32_t class_index[FIRN_MOST_LANES];
    int32_t first_view[FIRN_MOST_LANES]; /* in firn_panels.views */
    float prior[FIRN_MOST_LANES];        /* -INFINITY pads the last block */
    float omitted_rms[FIRN_MOST_LANES];  /* for a typical particle */
} firn_screen_block;

typedef struct {
    const firn_panels *panels;
    firn_screen screen;
    int pair_count;
    int block_count; /* 0 if the search has no screen */
    firn_screen_block *blocks;
    float *coefficients; /* [block][feature][lane], with features in the order of the layout */
    float *ring_powers;  /* [block][power wave][ring][lane] */

    firn_screen_layout layout;
    int32_t *place; /* [feature of the screen]: in the layout */
    /* Features as the real and imaginary parts of slices, so that the kernel of pass 1 expands the
     * shifted images. part_place is [panel][lane][real, imaginary], and -1 for none. */
    int feature_panel_count, power_panel_count;
    float *feature_panels;
    int32_t *part_place;
    float *power_panels; /* [panel][pixel][lane]: the functions that weights are summed against */
} firn_screening;

typedef struct {
    float lower_bound;
    int32_t first_view;
} firn_screen_leader;

/* One thread's work space. */
typedef struct {
    const firn_screening *screening;
    float *images;                                           /* [member][feature][shift] */
    float *weights;                                          /* [member]: as in sum_weights */
    float *uppers;                                           /* [member][block][lane] */
    firn_screen_leader (*leaders)[FIRN_SCREEN_MOST_LEADERS]; /* [member], best first */
    bool *wanted;                                            /* [member][panel] */
    float *sums, *zeros, *lane_priors, *scratch;
} firn_screener;

FIRN_NODISCARD firn_status firn_screening_plan(const firn_panels *panels, const firn_turns *turns,
                                               firn_screening *screening, firn_work *work,
                                               firn_error *err);

void firn_screener_carve(const firn_screening *screening, int group_size, firn_carver *carver,
                         firn_screener *screener);

/* Screens the members that global has packed. */
void firn_screener_run(firn_screener *screener, firn_global *global,
                       const firn_group_member *members, int member_count);

/* After that, whether a member has to meet a panel. Without a screen it always has to. */
static inline bool firn_screener_wants(const firn_screener *screener, int member, int panel)
{
    const firn_screening *screening = screener->screening;
    return screening->block_count == 0 ||
           screener->wanted[(int64_t)member * screening->panels->panel_count + panel];
}

#endif
