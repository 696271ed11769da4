/* The scores of a global pass 1, a panel of orientations at a time.
 *
 * All particles meet the same panels, which are therefore kept as far as they fit. A panel scores
 * twice as many views as it has lanes: its own, and then their mates. */
#ifndef FIRN_CPU_GLOBAL_H
#define FIRN_CPU_GLOBAL_H

#include "cpu/setup/axes.h"
#include "cpu/setup/lattice.h"

typedef struct {
    const firn_search_setup *setup;
    int lanes, panel_count, cached_count;
    firn_coarse_pose
        *views;   /* [panel][lane]; a prior of -INFINITY pads the last panel of a class */
    float *cache; /* [panel][pixel][real, imaginary][lane] */

    firn_panel_layout layout;
    float *qx, *qy, *match;   /* in the order of the layout */
    int32_t *pixel;           /* in the plane */
    firn_complex *line_phase; /* [pixel][line], times match */
} firn_panels;

typedef struct {
    const firn_panels *panels;
    firn_frame_cache *frames;
    firn_work *work;
    float *images;  /* [member]: as firn_panel_operands.image */
    float *weights; /* [member / FIRN_PANEL_PARTICLES][pixel][member % FIRN_PANEL_PARTICLES] */
    float *fetched, *scratch;
    bool sparse; /* few members meet each panel, so they do not share the sums of its powers */

    /* The open panel. */
    const float *slices;
    int powered_block;
    _Alignas(64) float powers[FIRN_PANEL_PARTICLES * FIRN_MOST_LANES];
    float priors[2 * FIRN_MOST_LANES];
} firn_global;

/* Borrows cache until the search ends. */
FIRN_NODISCARD firn_status firn_panels_plan(const firn_search_setup *setup, const firn_turns *turns,
                                            firn_buffer *cache, firn_panels *panels,
                                            firn_work *work, firn_error *err);

/* The view of one of a panel's 2 * lanes scores. */
firn_coarse_pose firn_panels_view(const firn_panels *panels, int panel, int lane);

/* What a thread holds for each member of its group. */
int64_t firn_panels_member_bytes(const firn_panels *panels);

void firn_global_carve(const firn_panels *panels, int group_size, firn_frame_cache *frames,
                       firn_work *work, firn_carver *carver, firn_global *global);

/* Takes a member's operands, in the plane's order. Members come in rising order. */
void firn_global_pack(firn_global *global, int member, const firn_pixel_operand *by_pixel);

/* firn_kernels.score_panel for any slices in the panels' layout, with a member's image. */
float firn_global_multiply(firn_global *global, int member, const float *slices,
                           firn_panel_operands operands, float *scores);

void firn_global_open(firn_global *global, int panel);

/* Writes a member's scores for the open panel as [shift][2 * lanes], and returns the highest. */
float firn_global_score(firn_global *global, int member, const float *shift_prior, float *scores);

#endif
