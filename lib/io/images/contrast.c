#include "io/images/contrast.h"

#include "base/alloc.h"
#include "base/offenders.h"

#define CERTAINTY 5.0 /* standard errors */
/* Stacks that hold less than this share of the particles must meet the stricter limits. */
#define SMALL_SHARE 0.01
#define STRICT_CERTAINTY 7.0
#define STRICT_STRENGTH 0.75

enum { FEWEST_IMAGES = 4 };

bool firn_contrast_wants_more(const firn_contrast *stack)
{
    double count = 0;
#pragma omp atomic read
    count = stack->count;
    return count < FIRN_CONTRAST_IMAGES;
}

void firn_contrast_add(firn_contrast *stack, double score)
{
#pragma omp atomic
    stack->count++;
#pragma omp atomic
    stack->sum += score;
#pragma omp atomic
    stack->squares += score * score;
}

/* The sum of squares about the mean. */
static double scatter_of(const firn_contrast *stack)
{
    return stack->count > 0 ? fmax(0, stack->squares - stack->sum * stack->sum / stack->count) : 0;
}

/* Of all stacks but the `skipped`, which may be NULL. */
static firn_contrast_mean mean_of(const firn_contrast *stacks, int32_t stack_count,
                                  const bool *skipped)
{
    firn_contrast all = {0};
    for (int32_t s = 0; s < stack_count; s++)
        if (!skipped || !skipped[s])
            all = (firn_contrast){all.count + stacks[s].count, all.sum + stacks[s].sum,
                                  all.squares + stacks[s].squares};
    if (all.count < 2)
        return (firn_contrast_mean){all.sum, INFINITY};
    return (firn_contrast_mean){all.sum / all.count,
                                sqrt(scatter_of(&all) / (all.count - 1) / all.count)};
}

firn_contrast_mean firn_contrast_overall(const firn_contrast *stacks, int32_t stack_count)
{
    return mean_of(stacks, stack_count, NULL);
}

/* Gives the share of the scored stacks' particles that it has marked. */
static double mark_opposite(const firn_particles *particles, const firn_contrast *stacks,
                            double certainty, double strength, bool *opposite)
{
    double scatter = 0, freedom = 0, size = 0, scored = 0;
    for (const firn_contrast *one = stacks; one < stacks + particles->stack_count; one++) {
        if (one->count == 0)
            continue;
        scatter += scatter_of(one);
        freedom += one->count - 1;
        size += fabs(one->sum) / one->count;
        scored++;
    }
    for (int32_t s = 0; s < particles->stack_count; s++) {
        const firn_contrast *one = &stacks[s];
        opposite[s] = false;
        if (one->count < FEWEST_IMAGES)
            continue;
        double mean = one->sum / one->count;
        double variance = fmax(scatter / freedom, scatter_of(one) / (one->count - 1));
        opposite[s] =
            -mean > fmax(certainty * sqrt(variance / one->count), strength * size / scored);
    }
    double seen = 0, against = 0;
    for (int64_t id = 0; id < particles->count; id++) {
        seen += stacks[particles->stack[id]].count > 0;
        against += opposite[particles->stack[id]];
    }
    return against > 0 ? against / seen : 0;
}

bool firn_contrast_find_opposite(const firn_particles *particles, const firn_contrast *stacks,
                                 bool *opposite)
{
    double share = mark_opposite(particles, stacks, CERTAINTY, 0.5, opposite);
    if (share > 0 && share <= SMALL_SHARE)
        share = mark_opposite(particles, stacks, STRICT_CERTAINTY, STRICT_STRENGTH, opposite);
    return share > 0;
}

firn_status firn_contrast_refuse(const firn_particles *particles, const bool *opposite,
                                 const char *subject, firn_error *err)
{
    if (!opposite)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': the particles' contrast is opposite to that of %s. Both should be "
                         "white on dark: extract with --invert_contrast, or multiply the map by "
                         "-1. If this is meant, give --allow_opposite_contrast",
                         particles->path, subject);
    firn_offenders offenders = {0};
    for (int32_t s = 0; s < particles->stack_count; s++)
        if (opposite[s])
            firn_offenders_add(&offenders, "'%s'", particles->stack_names[s]);
    return firn_offenders_report(&offenders, err,
                                 "'%s': the contrast of some stacks is opposite to that of %s. "
                                 "Extract all alike, with --invert_contrast, or remove their rows. "
                                 "If this is meant, give --allow_opposite_contrast",
                                 particles->path, subject);
}

firn_status firn_contrast_check(const firn_particles *particles, const firn_contrast *stacks,
                                const char *subject, firn_error *err)
{
    bool *opposite = NULL;
    FIRN_TRY(FIRN_ALLOCATE(opposite, particles->stack_count, err));
    firn_contrast_mean all = firn_contrast_overall(stacks, particles->stack_count);
    bool some = firn_contrast_find_opposite(particles, stacks, opposite);
    firn_status status = FIRN_OK;
    if (some && mean_of(stacks, particles->stack_count, opposite).mean > 0)
        status = firn_contrast_refuse(particles, opposite, subject, err);
    else if (some || -all.mean > CERTAINTY * all.error)
        status = firn_contrast_refuse(particles, NULL, subject, err);
    free(opposite);
    return status;
}
