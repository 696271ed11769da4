/* The two independent half sets of a gold-standard refinement. */
#include <inttypes.h>

#include "base/offenders.h"
#include "base/random.h"
#include "io/particles.h"

#define AFRESH "remove the column rlnRandomSubset to split the particles afresh"

static firn_status check_given(const firn_particles *particles, firn_error *err)
{
    const int32_t *half = particles->half;
    firn_offenders offenders = {0};
    for (int64_t id = 0; id < particles->count; id++)
        if (half[id] != 1 && half[id] != 2)
            firn_offenders_add(&offenders, "line %" PRId64 ": rlnRandomSubset is %d",
                               particles->line[id], half[id]);
    FIRN_TRY(firn_offenders_report(&offenders, err, "rows are in neither half 1 nor 2; " AFRESH));

    for (int64_t id = 0; id < particles->count; id++)
        if (half[id] != half[particles->original[id]])
            firn_offenders_add(&offenders, "lines %" PRId64 " and %" PRId64 ": image %d of '%s'",
                               particles->line[particles->original[id]], particles->line[id],
                               particles->image_index[id] + 1,
                               particles->stack_names[particles->stack[id]]);
    return firn_offenders_report(&offenders, err,
                                 "copies of one image are in both half sets, which would inflate "
                                 "the resolution; " AFRESH);
}

static firn_status split(firn_particles *particles, uint32_t seed, firn_error *err)
{
    bool given = false;
    for (int64_t id = 0; id < particles->count && !given; id++)
        given = particles->half[id] != 0;
    if (given)
        FIRN_TRY(check_given(particles, err));

    int64_t first_count = 0;
    for (int64_t id = 0; id < particles->count; id++) {
        firn_draw_key key = {seed, FIRN_DRAW_HALF_SET, 0, particles->original[id]};
        if (!given)
            particles->half[id] = firn_random_uniform(key, 0) < 0.5 ? 1 : 2;
        first_count += particles->half[id] == 1;
    }
    if (first_count > 0 && first_count < particles->count)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "half set %d is empty; %s", first_count == 0 ? 1 : 2,
                     given ? AFRESH : "there are too few distinct images to split");
}

firn_status firn_particles_split_halves(firn_particles *particles, uint32_t seed, firn_error *err)
{
    firn_status status = split(particles, seed, err);
    if (status != FIRN_OK)
        firn_error_context(err, "'%s'", particles->path);
    return status;
}
