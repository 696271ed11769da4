/* The axes of a grid's orientations, without trigonometry for each of them. */
#ifndef FIRN_CPU_SETUP_AXES_H
#define FIRN_CPU_SETUP_AXES_H

#include "cpu/setup/setup.h"

enum { FIRN_REMEMBERED_DIRECTIONS = 512 };

/* An orientation is the frame of its direction, turned in its plane. */
typedef struct {
    const firn_search *search;
    double (*turns)[2]; /* [psi][parent, then each child]: cosine and sine */
} firn_turns;

/* One thread's cache of the frames of recent directions. */
typedef struct {
    const firn_turns *turns;
    const firn_batch_particle *particle; /* for a search that uses its own orientation */
    struct {
        int64_t key;
        double x[3], y[3];
    } entries[FIRN_REMEMBERED_DIRECTIONS];
} firn_frame_cache;

FIRN_NODISCARD firn_status firn_turns_plan(const firn_search_setup *setup, firn_turns *turns,
                                           firn_error *err);

void firn_frame_cache_reset(const firn_turns *turns, firn_frame_cache *frames);

/* The axes of firn_grid_orientation. direction is an index into the search's list. */
firn_slice_axes firn_frame_cache_axes(firn_frame_cache *frames, int direction, int psi, int child);

#endif
