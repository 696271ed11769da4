/* The axes of a grid's orientations, without trigonometry for each of them. */
#ifndef FIRN_CPU_AXES_H
#define FIRN_CPU_AXES_H

#include "cpu/scene.h"

enum { FIRN_REMEMBERED_DIRECTIONS = 512 };

/* An orientation is the frame of its direction, turned in its plane. */
typedef struct {
    const firn_search *search;
    double (*turns)[2]; /* [psi][parent, then each child]: cosine and sine */
} firn_turns;

/* One thread's recently used frames. */
typedef struct {
    const firn_turns *turns;
    const firn_batch_particle *particle; /* whose own orientation stands in, if any does */
    struct {
        int64_t key;
        double x[3], y[3];
    } frames[FIRN_REMEMBERED_DIRECTIONS];
} firn_compass;

FIRN_NODISCARD firn_status firn_turns_plan(const firn_scene *scene, firn_turns *turns,
                                           firn_error *err);

void firn_compass_reset(const firn_turns *turns, firn_compass *compass);

/* The axes of firn_grid_orientation. direction is an index into the search's list. */
firn_axes firn_compass_axes(firn_compass *compass, int direction, int psi, int child);

firn_axes firn_axes_of(const firn_matrix *orientation);

#endif
