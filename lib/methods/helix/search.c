/* The search for the twist and rise of a map. */
#include <stddef.h>

#include "methods/helix/maps.h"
#include "methods/helix/orbits.h"

enum { FEWEST_INTERVALS = 5, MOST_INTERVALS = 1000 };

/* A shrunken grid reaches two half steps either way. */
enum { SHRUNKEN_REACH = 2 };

/* Ten or so rounds halve the steps; the rest is for a grid that walks along a valley. */
enum { MOST_ROUNDS = 200 };

#define RELATIVE_PRECISION 1e-5

/* The values of one parameter that a round tries, ascending and within its range. */
typedef struct {
    firn_helix_range range;
    double step;
    int count;
    double values[MOST_INTERVALS + 1];
} axis;

static void span_range(firn_helix_range range, double step, axis *a)
{
    double width = range.most - range.least;
    int intervals = (int)fmin(fmax(ceil(width / step - 1e-9), FEWEST_INTERVALS), MOST_INTERVALS);
    a->range = range;
    a->step = width / intervals;
    a->count = width > 0 ? intervals + 1 : 1;
    for (int i = 0; i < a->count; i++)
        a->values[i] = fmin(range.least + i * a->step, range.most);
}

static void centre_on(double best, axis *a)
{
    a->count = 0;
    for (int i = -SHRUNKEN_REACH; i <= SHRUNKEN_REACH; i++) {
        double value = fmax(a->range.least, fmin(best + i * a->step, a->range.most));
        if (a->count == 0 || value > a->values[a->count - 1])
            a->values[a->count++] = value;
    }
}

static bool is_at_limit(const axis *a, double value)
{
    return a->step > 0 && (value <= a->range.least || value >= a->range.most);
}

static bool is_on_edge(const axis *a, double value)
{
    return a->count > 1 && !is_at_limit(a, value) &&
           (value == a->values[0] || value == a->values[a->count - 1]);
}

static bool is_precise(const axis *a, double value)
{
    return a->step < RELATIVE_PRECISION * fmax(fabs(value), 0.01);
}

/* Improves best, and gives the largest variance met. */
static double try_grid(firn_orbits *orbits, const axis *twist, const axis *rise,
                       firn_helix_fit *best)
{
    double variances[FIRN_TWISTS_AT_ONCE * (MOST_INTERVALS + 1)], largest = 0;
    for (int first = 0; first < twist->count; first += FIRN_TWISTS_AT_ONCE) {
        const double *twists = twist->values + first;
        int count = (int)fmin(twist->count - first, FIRN_TWISTS_AT_ONCE);
        firn_orbits_variances(orbits, twists, count, rise->values, rise->count, variances);
        for (int i = 0; i < count * rise->count; i++) {
            largest = fmax(largest, variances[i]);
            if (variances[i] < best->variance) {
                best->helix = (firn_helix){twists[i / rise->count], rise->values[i % rise->count]};
                best->variance = variances[i];
            }
        }
    }
    return largest;
}

static void refine(firn_orbits *orbits, axis *twist, axis *rise, firn_helix_fit *best)
{
    for (int round = 0; round < MOST_ROUNDS; round++) {
        firn_helix at = best->helix;
        bool shrinks =
            round == 0 || !(is_on_edge(twist, at.twist_deg) || is_on_edge(rise, at.rise_angstrom));
        if (shrinks && is_precise(twist, at.twist_deg) && is_precise(rise, at.rise_angstrom))
            break;
        if (shrinks) {
            twist->step /= 2;
            rise->step /= 2;
        }
        centre_on(at.twist_deg, twist);
        centre_on(at.rise_angstrom, rise);
        try_grid(orbits, twist, rise, best);
    }
    best->twist_at_limit = is_at_limit(twist, best->helix.twist_deg);
    best->rise_at_limit = is_at_limit(rise, best->helix.rise_angstrom);
}

firn_status firn_helix_search(const firn_helix_options *options, const firn_helix_box *box,
                              const float *map, firn_helix_fit *fit, firn_error *err)
{
    firn_helix_options used = firn_helix_in_effect(options);
    firn_helix_range twists = used.twist_deg, rises = used.rise_angstrom;
    double rise_step = 0.01 * (rises.least + rises.most) / 2;
    axis twist, rise;
    span_range(twists, twists.first_step > 0 ? twists.first_step : 1, &twist);
    span_range(rises, rises.first_step > 0 ? fmin(rises.first_step, rise_step) : rise_step, &rise);

    firn_orbits *orbits = NULL;
    FIRN_TRY(firn_orbits_create(&used, box, map, rise.count, &orbits, err));
    *fit = (firn_helix_fit){.helix = used.initial, .variance = INFINITY};
    if (try_grid(orbits, &twist, &rise, fit) > 0)
        refine(orbits, &twist, &rise, fit);
    else
        fit->helix = used.initial;
    firn_orbits_free(orbits);
    if (!isfinite(fit->variance))
        return firn_fail(err, FIRN_NUMERIC_ERROR,
                         "the map whose twist and rise are searched is not finite");
    return FIRN_OK;
}
