#include "volume/alignment/point_group.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "volume/alignment/axes.h"
#include "volume/alignment/detail.h"
#include "volume/alignment/radial.h"
#include "volume/alignment/trials.h"
#include "volume/cube.h"
#include "volume/filter.h"
#include "volume/rotate.h"

enum { SEARCH_BOX = 48, LARGEST_FOLD = 60 };

/* A symmetry holds if its agreement is this high, and would be that high two deviations lower. */
#define HOLDING_AGREEMENT 0.88
#define LEAST_HOLDING_AGREEMENT 0.75
#define APPROXIMATE_AGREEMENT 0.55
#define IMPOSED_AGREEMENT 0.7 /* of the noise */

/* Axes that fit the blurred map worse than this are not worth polishing. */
#define HOPELESS_CORRELATION 0.3

/* With fewer waves around it, any smooth particle looks symmetric. */
#define LEAST_WAVES 15

/* An odd part counts from this share of the map's highest density, and so many deviations. */
#define ODD_PART 0.35
#define ODD_PART_DEVIATIONS 6

typedef struct {
    firn_detail detail;
    firn_map_grid small_grid;
    float *small; /* the mean, for the searches */
    float *blurred, *symmetrised;
    double blurred_noise;
    firn_symmetry *group; /* the one that is being tried */
    firn_matrix *turns;
    firn_harmonics harmonics; /* about the last axis that was judged */
    firn_point_group *out;
} examiner;

static firn_axes rescaled(firn_axes axes, double factor)
{
    axes.centre_px = firn_vector_scaled(axes.centre_px, factor);
    return axes;
}

/* In the pixels of the detail. Searches over all orientations unless a start is given. */
static firn_status find_axes(examiner *e, const firn_axes *start, firn_axes *axes, firn_error *err)
{
    const firn_detail *d = &e->detail;
    firn_axes_search search = {
        .group = e->group, .first_step_deg = 2, .finest_shell = d->last_shell, .rough = true};
    if (start) {
        *axes = *start;
    } else {
        FIRN_TRY(firn_axes_find(e->small, e->small_grid.box_px, &search, axes, err));
        *axes = rescaled(*axes, (double)d->grid.box_px / e->small_grid.box_px);
        if (axes->correlation < HOPELESS_CORRELATION)
            return FIRN_OK;
    }
    return firn_axes_polish(d->whitened, d->grid.box_px, &search, d->radius_px, axes, err);
}

/* Gives the fold of a rotation by a whole part of a turn, and otherwise 0. */
static int axis_of(const firn_matrix *g, firn_vector *axis)
{
    double trace = firn_matrix_trace(g), longest = 0;
    double fold = 2 * FIRN_PI / acos(fmax(-1, fmin((trace - 1) / 2, 1 - 1e-12)));
    /* G + G^T - (trace - 1) I is a multiple of the axis times its transpose. */
    for (int i = 0; i < 3; i++) {
        double row[3];
        for (int j = 0; j < 3; j++)
            row[j] = g->m[i][j] + g->m[j][i] - (i == j ? trace - 1 : 0);
        double length = sqrt(row[0] * row[0] + row[1] * row[1] + row[2] * row[2]);
        if (length > longest) {
            longest = length;
            *axis = (firn_vector){row[0] / length, row[1] / length, row[2] / length};
        }
    }
    return fabs(fold - round(fold)) < 0.01 ? (int)round(fold) : 0;
}

/* The first three axes, from the highest fold down but at most two of one, generate any group. */
static firn_status judge_axes(examiner *e, const firn_axes *axes, firn_agreement *worst,
                              firn_error *err)
{
    const firn_detail *d = &e->detail;
    int box = d->grid.box_px, count = 0;
    double reach = fmin(d->reach_px, firn_map_reach_px(box, axes->centre_px));
    firn_vector judged[3];
    *worst = (firn_agreement){INFINITY, 0, INFINITY};
    for (int fold = LARGEST_FOLD; fold >= 2; fold--) {
        int end = (int)firn_least(3, count + (fold == 2 ? 3 : 1));
        for (int g = 1; g < e->group->order && count < end; g++) {
            firn_vector axis = {0};
            bool fresh = axis_of(&e->group->operators[g], &axis) == fold;
            for (int i = 0; i < count; i++)
                fresh &= fabs(firn_vector_dot(axis, judged[i])) < 1 - 1e-6;
            if (!fresh)
                continue;
            judged[count++] = axis;
            FIRN_TRY(firn_harmonics_measure(
                (const float *const[2]){d->halves[0], d->halves[1]}, box, axes->centre_px,
                firn_matrix_apply(&axes->turn, axis), reach, &e->harmonics, err));
            firn_agreement a = firn_harmonics_agreement(&e->harmonics, fold);
            a.of_noise = worst->of_noise = fmin(worst->of_noise, a.of_noise);
            *worst = a.value < worst->value ? a : *worst;
        }
    }
    return FIRN_OK;
}

/* One subunit that is added or missing has too little power to lower the agreement much. */
static firn_status measure_odd_part(examiner *e, const firn_axes *found, double *odd_part,
                                    firn_error *err)
{
    int box = e->small_grid.box_px, order = e->group->order, middle = box / 2;
    firn_axes axes = rescaled(*found, (double)box / e->detail.grid.box_px);
    int64_t section = (int64_t)box * box;
    float *upright = e->symmetrised + firn_cube(box);
    FIRN_TRY(FIRN_RESIZE(e->turns, order, err));
    for (int g = 0; g < order; g++)
        e->turns[g] = firn_matrix_product(&axes.turn, &e->group->operators[g]);
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        firn_map_symmetrise_section(e->blurred, box, e->turns, order, axes.centre_px, z,
                                    e->symmetrised);
        firn_map_symmetrise_section(e->blurred, box, e->turns, 1, axes.centre_px, z, upright);
    }
    double reach = firn_map_reach_px(box, axes.centre_px), peak = 0, largest = 0;
    for (int64_t i = 0; i < firn_cube(box); i++) {
        int64_t x = i % box - middle, y = i / box % box - middle, z = i / section - middle;
        if ((double)(x * x + y * y + z * z) > reach * reach)
            continue;
        peak = fmax(peak, upright[i]);
        largest = fmax(largest, fabsf(upright[i] - e->symmetrised[i]));
    }
    bool real = peak > 0 && largest > ODD_PART_DEVIATIONS * e->blurred_noise;
    *odd_part = real ? largest * order / (order - 1) / peak : 0;
    return FIRN_OK;
}

static const firn_group_evidence *evidence_for(const examiner *e, char family, int fold)
{
    char name[16];
    snprintf(name, sizeof name, fold > 0 ? "%c%d" : "%c", family, fold);
    for (int i = 0; i < e->out->tried_count; i++)
        if (strcmp(e->out->tried[i].name, name) == 0)
            return &e->out->tried[i];
    return NULL;
}

static bool has_support(const examiner *e, char family, int fold)
{
    const firn_group_evidence *evidence = evidence_for(e, family, fold);
    return evidence && evidence->support != FIRN_SYMMETRY_ABSENT;
}

static firn_symmetry_support support_of(firn_agreement a)
{
    if (a.value >= HOLDING_AGREEMENT && a.value - 2 * a.error >= LEAST_HOLDING_AGREEMENT)
        return FIRN_SYMMETRY_HOLDS;
    return a.value >= APPROXIMATE_AGREEMENT ? FIRN_SYMMETRY_APPROXIMATE : FIRN_SYMMETRY_ABSENT;
}

/* The fold is 0 for T, O and I. Of two trials of one group, the better is kept. */
static firn_status try_group(examiner *e, char family, int fold, const firn_axes *start,
                             firn_axes *axes, firn_error *err)
{
    firn_point_group *out = e->out;
    firn_group_evidence found = {0};
    snprintf(found.name, sizeof found.name, fold > 0 ? "%c%d" : "%c", family, fold % 100);
    firn_symmetry_free(e->group);
    FIRN_TRY(firn_symmetry_create(found.name, &e->group, err));
    FIRN_TRY(find_axes(e, start, axes, err));
    FIRN_TRY(judge_axes(e, axes, &found.agreement, err));
    found.order = e->group->order;
    found.support = support_of(found.agreement);
    if (found.support == FIRN_SYMMETRY_HOLDS)
        FIRN_TRY(measure_odd_part(e, axes, &found.odd_part, err));
    if (found.odd_part >= ODD_PART)
        found.support = FIRN_SYMMETRY_APPROXIMATE;
    firn_map_motion back = {axes->turn, rescaled(*axes, e->detail.grid.pixel_angstrom).centre_px};
    found.motion = firn_map_motion_inverse(&back);

    const firn_group_evidence *earlier = evidence_for(e, family, fold);
    if (earlier && earlier->agreement.value < found.agreement.value)
        out->tried[earlier - out->tried] = found;
    else if (!earlier && out->tried_count < FIRN_MOST_TRIED_GROUPS)
        out->tried[out->tried_count++] = found;
    return FIRN_OK;
}

/* The best axis of a small fold is also that of a ring of any fold, so this tries the highest that
 * holds about it, and the highest that nearly does. */
static firn_status try_axis(examiner *e, int fold, firn_error *err)
{
    firn_axes found, other;
    FIRN_TRY(try_group(e, 'C', fold, NULL, &found, err));
    int highest[FIRN_SYMMETRY_HOLDS + 1] = {0};
    for (int n = 2; n <= LARGEST_FOLD; n++)
        highest[support_of(firn_harmonics_agreement(&e->harmonics, n))] = n;
    for (int support = FIRN_SYMMETRY_HOLDS; support > FIRN_SYMMETRY_ABSENT; support--) {
        int n = highest[support];
        if (n >= highest[FIRN_SYMMETRY_HOLDS] && n > 0 && n != fold && !has_support(e, 'C', n))
            FIRN_TRY(try_group(e, 'C', n, &found, &other, err));
    }
    return FIRN_OK;
}

static firn_status try_groups(examiner *e, firn_error *err)
{
    static const int primes[] = {2, 3, 5, 7};
    firn_axes axes;
    for (size_t i = 0; i < sizeof primes / sizeof *primes; i++)
        FIRN_TRY(try_axis(e, primes[i], err));
    if (!has_support(e, 'C', 2))
        return FIRN_OK;
    if (!has_support(e, 'C', 4))
        FIRN_TRY(try_axis(e, 4, err));
    bool cubic = has_support(e, 'C', 3), holds = false;
    if (cubic && has_support(e, 'C', 5))
        FIRN_TRY(try_group(e, 'I', 0, NULL, &axes, err));
    if (cubic && has_support(e, 'C', 4))
        FIRN_TRY(try_group(e, 'O', 0, NULL, &axes, err));
    for (int i = 0; i < e->out->tried_count; i++)
        holds |= !e->out->tried[i].name[1] && e->out->tried[i].support == FIRN_SYMMETRY_HOLDS;
    if (cubic && !holds)
        FIRN_TRY(try_group(e, 'T', 0, NULL, &axes, err));
    for (int fold = LARGEST_FOLD; fold >= 2 && !holds; fold--) {
        if (!has_support(e, 'C', fold))
            continue;
        FIRN_TRY(try_group(e, 'D', fold, NULL, &axes, err));
        const firn_group_evidence *evidence = evidence_for(e, 'D', fold);
        holds = evidence && evidence->support == FIRN_SYMMETRY_HOLDS;
    }
    return FIRN_OK;
}

static firn_status prepare_small_maps(examiner *e, firn_error *err)
{
    const firn_detail *d = &e->detail;
    int box = (int)firn_least(d->grid.box_px, SEARCH_BOX);
    double scale = (double)box / d->grid.box_px, squares = 0, count = 0;
    e->small_grid = (firn_map_grid){box, d->grid.pixel_angstrom / scale};
    FIRN_TRY(firn_map_shrink(d->mean, d->grid, e->small_grid, &e->small, err));
    FIRN_TRY(firn_map_shrink(d->noise, d->grid, e->small_grid, &e->blurred, err));
    FIRN_TRY(FIRN_ALLOCATE(e->symmetrised, 2 * firn_cube(box), err));
    double shell = 1.5 * firn_trials_first_shell(d->grid.box_px, d->radius_px);
    shell = fmin(shell, fmin(d->last_shell, box / 4.0));
    FIRN_TRY(firn_map_lowpass(box, 3, shell, e->blurred, err));
    /* The noise is highest within the particle, whose voxels this weighs by their density. */
    for (int64_t i = 0; i < firn_cube(box); i++) {
        double weight = pow(fmaxf(e->small[i], 0), 2);
        squares += weight * e->blurred[i] * e->blurred[i];
        count += weight;
    }
    e->blurred_noise = count > 0 ? sqrt(squares / count) : 0;
    memcpy(e->blurred, e->small, (size_t)firn_cube(box) * sizeof *e->small);
    return firn_map_lowpass(box, 3, shell, e->blurred, err);
}

static void choose_groups(firn_point_group *out)
{
    for (int i = 0; i < out->tried_count; i++) {
        const firn_group_evidence *found = &out->tried[i];
        firn_group_evidence *best =
            found->support == FIRN_SYMMETRY_HOLDS ? &out->group : &out->approximate;
        if (found->support != FIRN_SYMMETRY_ABSENT && found->order > best->order)
            *best = *found;
    }
    if (out->approximate.order <= out->group.order)
        out->approximate = (firn_group_evidence){0};
}

/* Why the evidence for the group is not strong, or NULL. */
static const char *weakness(const examiner *e, bool alone)
{
    const firn_detail *d = &e->detail;
    if (alone)
        return "one map cannot show how much of it is noise";
    if (e->out->group.agreement.of_noise >= IMPOSED_AGREEMENT)
        return "the noise has that symmetry too, so it was imposed on these half maps";
    if (2 * FIRN_PI * d->radius_px * d->last_shell / d->grid.box_px < LEAST_WAVES)
        return "at so low a resolution, a pseudo-symmetry would look the same";
    return NULL;
}

static void give_verdict(const examiner *e, bool alone)
{
    firn_point_group *out = e->out;
    const firn_group_evidence *group = &out->group, *near = &out->approximate;
    const char *doubt = weakness(e, alone);
    char first[280], second[180] = "";
    out->strong = group->order > 1 && !doubt;
    if (e->detail.last_shell == 0)
        snprintf(first, sizeof first,
                 "No symmetry can be judged: the half maps share nothing but a round profile.");
    else if (group->order == 1)
        snprintf(first, sizeof first, "No symmetry holds in the detail to %.1f A.",
                 out->judged_angstrom);
    else
        snprintf(
            first, sizeof first,
            "%s holds: its copies agree by %.2f in the detail to %.1f A, where 1 is exact. The "
            "evidence is %s%s.",
            group->name, group->agreement.value, out->judged_angstrom, doubt ? "weak: " : "strong",
            doubt ? doubt : "");
    if (near->odd_part >= ODD_PART)
        snprintf(
            second, sizeof second,
            " %s is only approximate: one part of the map differs from its copies by %.0f%% of "
            "the highest density.",
            near->name, 100 * near->odd_part);
    else if (near->order > 0)
        snprintf(
            second, sizeof second,
            " %s is only approximate, or the maps are too poor to show it: its copies agree by "
            "%.2f +- %.2f.",
            near->name, near->agreement.value, near->agreement.error);
    snprintf(out->verdict, sizeof out->verdict, "%s%s", first, second);
}

static firn_status examine(examiner *e, const float *const halves[2], firn_map_grid grid,
                           double finest_angstrom, firn_error *err)
{
    if (grid.box_px < FIRN_SMALLEST_ALIGNED_BOX)
        return firn_fail(err, FIRN_BAD_INPUT, "box %d is too small", grid.box_px);
    FIRN_TRY(firn_detail_prepare(halves, grid, finest_angstrom, &e->detail, err));
    if (e->detail.last_shell > 0) {
        e->out->judged_angstrom = grid.box_px * grid.pixel_angstrom / e->detail.last_shell;
        FIRN_TRY(prepare_small_maps(e, err));
        FIRN_TRY(try_groups(e, err));
    }
    choose_groups(e->out);
    give_verdict(e, !halves[1]);
    return FIRN_OK;
}

firn_status firn_point_group_find(const float *const halves[2], firn_map_grid grid,
                                  double finest_angstrom, firn_point_group *out, firn_error *err)
{
    *out = (firn_point_group){
        .group = {
            "C1", 1, FIRN_SYMMETRY_HOLDS, {.value = 1}, .motion.matrix = firn_matrix_identity()}};
    examiner e = {.out = out};
    firn_status status = examine(&e, halves, grid, finest_angstrom, err);
    firn_detail_release(&e.detail);
    free(e.small);
    free(e.blurred);
    free(e.symmetrised);
    free(e.turns);
    firn_symmetry_free(e.group);
    return status;
}
