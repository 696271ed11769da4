#include "tests/backend/search_checks.h"

/* Clear of any rounding: in log weight, and in correlation. */
#define CLEAR_GAP 0.02
#define CLEAR_CORRELATION_GAP 1e-3

/* Scores of pass 2 must hold 0.005, and so weights 0.5%. The CPU's are better, but a sample at the
 * end of a significant run may still go either way. A slope jumps where rounding moves a pixel into
 * the next cell, and that moves a peak by a few hundredths of its width. */
static double weight_tolerance(const scene *s)
{
    return s->recipe.peaks ? 1e-2 : testing_gpu() ? 5e-3 : 1e-3;
}

static void check_posterior(const char *what, const scene *s, const firn_posterior *a,
                            const firn_posterior *b)
{
#define CHECK(member, tolerance)                                                                   \
    check_close(a->member, b->member, tolerance, "%s, %s", what, #member)
    double tolerance = weight_tolerance(s), shift = s->recipe.shift_range_px + 1;
    CHECK(off_grid, 0);
    for (int i = 0; i < 9; i++)
        CHECK(orientation[i / 3][i % 3], tolerance);
    CHECK(shift.x, tolerance);
    CHECK(shift.y, tolerance);
    CHECK(class_index, 0);
    CHECK(direction, 0);
    CHECK(psi, 0);
    CHECK(child, 0);
    CHECK(fine_shift, 0);
    bool capped = s->recipe.correlation || b->significant_count == s->search.max_significant;
    CHECK(significant_count, capped ? 0 : 1 + 0.01 * b->significant_count);
    CHECK(best_weight, tolerance * b->best_weight);
    CHECK(total_weight, tolerance);
    CHECK(log_evidence,
          s->recipe.correlation ? tolerance / 20 : tolerance + 1e-6 * s->recipe.signal);
    CHECK(shift_x, tolerance * shift);
    CHECK(shift_y, tolerance * shift);
    CHECK(shift_squared, tolerance * shift * shift);
    CHECK(shift_y_squared, tolerance * shift * shift);
    CHECK(scale_cross, tolerance * b->scale_power);
    CHECK(scale_power, tolerance * b->scale_power);
#undef CHECK
}

void check_outcome(const char *against, const scene *s, outcome actual, outcome expected)
{
    char what[120];
    double tolerance = weight_tolerance(s);
    for (int i = 0; i < s->batch.count; i++) {
        snprintf(what, sizeof what, "against %s: particle %d", against, i);
        check_posterior(what, s, &actual.posteriors[i], &expected.posteriors[i]);
        snprintf(what, sizeof what, "against %s: particle %d, residual", against, i);
        const double *residuals = expected.residuals + i * s->shell_count;
        /* The one pixel of shell 0 can be matched so well that little is left of it. */
        check_values(what, actual.residuals + i * s->shell_count, residuals, s->shell_count,
                     tolerance, tolerance * residuals[1] / 4);
    }
    snprintf(what, sizeof what, "against %s: weight of class and direction", against);
    check_values(what, actual.direction_weights, expected.direction_weights,
                 s->recipe.class_count * s->search.direction_count, tolerance, tolerance / 2);
    snprintf(what, sizeof what, "against %s: shift sum of class and axis", against);
    if (s->recipe.class_shift_sums)
        check_values(what, actual.class_shift_sums, expected.class_shift_sums,
                     2 * s->recipe.class_count, tolerance, 4 * tolerance);
    for (int c = 0; c < s->recipe.class_count; c++) {
        double share = 0;
        for (int d = 0; d < s->search.direction_count; d++)
            share += expected.direction_weights[c * s->search.direction_count + d];
        snprintf(what, sizeof what, "against %s: sums of class %d", against, c);
        /* An error of the weights counts against a whole particle, however light the class. */
        check_sums(what, actual.sums[c], expected.sums[c], 2 * tolerance / fmin(share + 1e-3, 1));
    }
}

/* Whether no decision in the scene is so close that rounding could change it. */
static bool is_fair(const scene *s, outcome *expected)
{
    double gap = 0;
    *expected = plain_search(s, &gap);
    return gap >= (s->recipe.correlation ? CLEAR_CORRELATION_GAP : CLEAR_GAP);
}

const scene *first_fair_scene(recipe r, outcome *expected)
{
    for (r.seed = 0; r.seed < 20; r.seed++) {
        const scene *s = make_scene(&r);
        if (is_fair(s, expected))
            return s;
    }
    firn_test_fail("every seed leaves a decision to rounding");
}

void check_against_plain_loops(const char *name, const scene *s, outcome actual)
{
    outcome expected;
    if (!is_fair(s, &expected))
        firn_test_fail("%s: this seed leaves a decision to rounding", name);
    check_outcome(name, s, actual, expected);
}
