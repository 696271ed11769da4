#include "report/directions.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "report/columns.h"
#include "report/curve.h"
#include "volume/views/cells.h"

enum { DIRECTION_COUNT = 100 };

/* Side views all around, at 0.81, cover Fourier space well. */
#define EVEN_FACTOR 0.7
#define SIDE_VIEW_FACTOR (8 / (FIRN_PI * FIRN_PI))

typedef enum { EVEN, SOMEWHAT_PREFERRED, STRONGLY_PREFERRED, VERDICT_COUNT } verdict;

static const struct {
    const char *word, *title, *consequence;
} verdicts[VERDICT_COUNT] = {
    {"even", "Even", "The views are even enough: no direction is short of data."},
    {"somewhat_preferred", "Somewhat preferred",
     "The views are somewhat preferred. That costs resolution, but every direction has data."},
    {"strongly_preferred", "Strongly preferred",
     "The views are strongly preferred. The map may be smeared in its weakest direction, and worse "
     "than its resolution suggests. Collect tilted images, or change the grids."},
};

/* ---- Curves ---- */

typedef struct {
    const firn_direction_findings *findings;
    firn_map_grid grid;
    double *fsc; /* the last curve that was made */
} curves;

/* A cone has few coefficients, so its curve dips below the threshold by chance. This gives the
 * shell up to which the curve lies most above it, which for a smooth one is where it crosses. */
static double make_curve(const curves *c, const firn_vector *axis)
{
    const double *by_mask = c->findings->mask_fsc;
    firn_cones_fsc(c->findings->cones, axis, c->fsc);
    double excess = 0, most = -INFINITY;
    int last = 1;
    for (int shell = 1; shell <= c->findings->cones->last_shell; shell++) {
        if (by_mask)
            c->fsc[shell] = firn_fsc_without_mask(c->fsc[shell], by_mask[shell]);
        excess += c->fsc[shell] - FIRN_FSC_THRESHOLD;
        last = excess > most ? shell : last;
        most = fmax(most, excess);
    }
    return firn_shell_angstrom(c->grid, last);
}

static void add_curve(const curves *c, const firn_vector *axis, const char *label,
                      firn_table *table)
{
    make_curve(c, axis);
    for (int shell = 0; shell <= c->grid.box_px / 2; shell++)
        firn_table_set_real(table, label, shell, c->fsc[shell]);
}

static double rot_deg(firn_vector d)
{
    return atan2(d.y, d.x) / FIRN_RAD_PER_DEG;
}

static double tilt_deg(firn_vector d)
{
    return acos(d.z) / FIRN_RAD_PER_DEG;
}

typedef struct {
    firn_vector axis;
    double angstrom, area;
} extreme;

/* Of directions with one resolution, the area under the curve decides. */
static bool is_better(extreme a, extreme b)
{
    return a.angstrom != b.angstrom ? a.angstrom < b.angstrom : a.area > b.area;
}

static void add_directions(const curves *c, firn_table *table, extreme *best, extreme *worst)
{
    for (int i = 0; i < DIRECTION_COUNT; i++) {
        extreme e = {.axis = firn_spread_line(i, DIRECTION_COUNT)};
        e.angstrom = make_curve(c, &e.axis);
        for (int shell = 1; shell <= c->grid.box_px / 2; shell++)
            e.area += c->fsc[shell];
        firn_table_set_real(table, "rlnAngleRot", i, rot_deg(e.axis));
        firn_table_set_real(table, "rlnAngleTilt", i, tilt_deg(e.axis));
        firn_table_set_real(table, "firnDirectionalResolution", i, e.angstrom);
        *best = i == 0 || is_better(e, *best) ? e : *best;
        *worst = i == 0 || is_better(*worst, e) ? e : *worst;
    }
}

/* ---- The verdict ---- */

static void add_verdict(const firn_direction_findings *f, firn_table *table)
{
    double factor = f->coverage.factor / (f->helical ? SIDE_VIEW_FACTOR : 1);
    verdict v = factor >= EVEN_FACTOR          ? EVEN
                : factor >= FIRN_POOR_COVERAGE ? SOMEWHAT_PREFERRED
                                               : STRONGLY_PREFERRED;
    char weakest[80] = "", summary[512];
    if (v != EVEN)
        snprintf(weakest, sizeof weakest, " Data are scarcest along rot %.0f, tilt %.0f.",
                 rot_deg(f->coverage.weakest), tilt_deg(f->coverage.weakest));
    snprintf(summary, sizeof summary,
             "%s%s The sampling compensation factor is %.2f, from the %s; %s.%s",
             verdicts[v].consequence, weakest, f->coverage.factor,
             f->from_poses ? "poses and the symmetry" : "noise of the half maps",
             f->helical ? "the side views of a helix give 0.81" : "even views give 1",
             v != EVEN && !f->from_poses ? " The symmetry of a helix makes that noise uneven too; "
                                           "for one, go by the verdict of its refinement."
                                         : "");
    firn_table_put_text(table, "firnViewsVerdict", verdicts[v].word);
    firn_table_put_text(table, "firnViewsSummary", summary);
    firn_table_put_real(table, "firnSamplingCompensationFactor", f->coverage.factor);
    firn_table_put_text(table, "firnSamplingMeasuredFrom", f->from_poses ? "poses" : "noise");
    firn_table_put_real(table, "firnLeastSampledRot", rot_deg(f->coverage.weakest));
    firn_table_put_real(table, "firnLeastSampledTilt", tilt_deg(f->coverage.weakest));
}

firn_status firn_directions_add_blocks(const firn_direction_findings *findings, firn_star *star,
                                       firn_error *err)
{
    curves c = {findings, {findings->cones->box_px, findings->pixel_angstrom}, NULL};
    FIRN_TRY(FIRN_ALLOCATE(c.fsc, c.grid.box_px / 2 + 1, err));
    firn_table *views = firn_star_add_pairs(star, "views");
    extreme best = {0}, worst = {0};
    add_verdict(findings, views);
    add_directions(&c, firn_star_add_loop(star, "directions", DIRECTION_COUNT), &best, &worst);
    firn_table_put_real(views, "firnBestDirectionalResolution", best.angstrom);
    firn_table_put_real(views, "firnWorstDirectionalResolution", worst.angstrom);
    firn_table_put_integer(views, "firnDirectionalFscIsMasked", findings->masked);

    firn_table *table = firn_curve_add_shells(c.grid, "directional_fsc", star);
    add_curve(&c, NULL, "firnFscAllDirections", table);
    add_curve(&c, &best.axis, "firnFscBestDirection", table);
    add_curve(&c, &worst.axis, "firnFscWorstDirection", table);
    add_curve(&c, &(firn_vector){1, 0, 0}, "firnFscAlongX", table);
    add_curve(&c, &(firn_vector){0, 1, 0}, "firnFscAlongY", table);
    add_curve(&c, &(firn_vector){0, 0, 1}, "firnFscAlongZ", table);
    free(c.fsc);
    return firn_star_check(star, err);
}

const char *firn_directions_verdict(const firn_star *star)
{
    const char *word =
        firn_text_of(star ? firn_star_find(star, "views") : NULL, "firnViewsVerdict", 0);
    for (int v = 0; v < VERDICT_COUNT; v++)
        if (strcmp(word, verdicts[v].word) == 0)
            return verdicts[v].title;
    return NULL;
}

void firn_directions_log(const firn_star *star)
{
    const firn_table *views = firn_star_find(star, "views");
    firn_log_line(" Views: %s", firn_text_of(views, "firnViewsSummary", 0));
    firn_log_line(" Directional FSC (%s): from %.2f A in the best direction to %.2f A in the worst",
                  firn_number_of(views, "firnDirectionalFscIsMasked", 0) ? "masked" : "unmasked",
                  firn_number_of(views, "firnBestDirectionalResolution", 0),
                  firn_number_of(views, "firnWorstDirectionalResolution", 0));
    if (firn_directions_verdict(star) == verdicts[STRONGLY_PREFERRED].title)
        firn_log_warning("the views are strongly preferred, so the map may be worse than its "
                         "resolution suggests: the sampling compensation factor is %.2f",
                         firn_number_of(views, "firnSamplingCompensationFactor", 0));
}
