/* What a search among tilt stacks adds to the engine's plan: shifts in 3D, and the screen. Lengths
 * are in pixels, and shifts count from a particle's previous origin, which is not rounded. */
#ifndef FIRN_METHODS_TILTS_PLAN_H
#define FIRN_METHODS_TILTS_PLAN_H

#include "backend/tilts.h"
#include "engine/search_plan.h"

typedef struct {
    const firn_search_plan *base;
    const firn_search *search;
    firn_tilt_setup setup;
    firn_pool pool;

    int shift_count, shift_children;
    firn_shift3 *plain, *coarse; /* without the perturbation, for the prior; and with it */
    firn_shift3 *fine;           /* [coarse shift][child] */
    float screen_step;

    firn_turn *orientations; /* [direction][psi], if the search is global or has a screen */
} firn_tilt_plan;

FIRN_NODISCARD firn_status firn_tilt_check_offsets(const firn_engine_options *options,
                                                   const firn_sampling_steps *steps,
                                                   firn_error *err);

/* Borrows base. Release *plan also after a failure. */
FIRN_NODISCARD firn_status firn_tilt_plan_make(const firn_search_plan *base, firn_tilt_plan *plan,
                                               firn_error *err);

void firn_tilt_plan_release(firn_tilt_plan *plan);

firn_turn firn_turn_of(const firn_matrix *a);

firn_turn firn_tilt_orientation(const firn_tilt_plan *plan, int32_t direction, int32_t psi,
                                int child);

/* The logarithm of the prior on a shift, but for a constant. drift leads from the centre of the
 * prior to the previous origin. */
float firn_tilt_shift_prior(const firn_tilt_plan *plan, firn_shift3 drift, firn_shift3 shift);

/* Overwrites FIRN_SCREEN_SHIFTS priors. */
void firn_tilt_screen_priors(const firn_tilt_plan *plan, firn_shift3 drift, float *priors);

static inline float firn_shift3_squared(firn_shift3 a, firn_shift3 plus)
{
    float sum = 0;
    for (int i = 0; i < 3; i++)
        sum += (a.v[i] + plus.v[i]) * (a.v[i] + plus.v[i]);
    return sum;
}

#endif
