#include "volume/alignment/fit.h"

#include "base/alloc.h"
#include "base/pipeline.h"
#include "volume/alignment/radial.h"
#include "volume/alignment/similarity.h"
#include "volume/alignment/trials.h"
#include "volume/cube.h"
#include "volume/rotate.h"

/* Larger maps are searched in the first box, and the best fit is polished in the second. */
enum { SEARCH_BOX = 64, POLISH_BOX = 128 };

/* No orientation is more than about 11 degrees from one of the first many trials. */
enum { TURN_COUNT = 5000, SHIFTED_TURN_COUNT = 2500, LEVEL_COUNT = 3 };

typedef struct {
    int point_count, candidate_count;
    double first_step_deg, last_step_deg;
} effort;

static const effort efforts[LEVEL_COUNT] = {
    {400, 32, 4, 2}, {1500, 10, 1, 0.5}, {6000, 1, 0.5, 0.03}};
static const effort polishing = {40000, 1, 0.12, 0.015};

/* A fit below this may be a false one. */
#define GOOD_CORRELATION 0.7

/* The shifts that are tried lie on a lattice of this step, in radii of gyration, out to three
 * steps. Each is first judged by a part of the points. */
#define SHIFT_STEP 0.35
enum { SHIFT_REACH = 3, QUICK_STRIDE = 12 };

/* Fits are sought in three ways, of which a later one must be better by a margin. */
typedef enum { AS_THEY_LIE, SAME_HAND, OTHER_HAND, WAY_COUNT } way;
#define MARGIN 0.003

/* A trial takes the point at centres[0] + r of the sampled map to centre_px + turn r of the other.
 */
typedef struct {
    const firn_fit_search *search;
    firn_map_grid grid;
    float *maps[2]; /* the sampled one first */
    bool swapped;   /* the sampled one is the reference */
    firn_vector centres[2];
    double outer_radius_px; /* of gyration, of the larger particle */
    firn_similarity blurred[2];
    firn_trial_judge judge;
    firn_trial *trials[WAY_COUNT];
    float *features[2];
} fitter;

typedef struct {
    firn_trial trial;
    double correlation; /* -INFINITY for a way that was not tried */
} finding;

static double match(const fitter *f, const firn_trial *t, int stride)
{
    return firn_similarity_match(&f->blurred[0], &f->blurred[1], &t->turn, f->centres[0],
                                 t->centre_px, stride);
}

static double mismatch(const void *context, const firn_trial *trial, double enough)
{
    (void)enough;
    return 1 - match(context, trial, 1);
}

static bool is_slight(const void *context, const firn_matrix *turn)
{
    (void)context;
    return firn_turn_is_slight(turn);
}

static firn_status blur(fitter *f, double shell, int point_count, firn_error *err)
{
    double finest = f->search->finest_angstrom;
    if (finest > 0)
        shell = fmin(shell, f->grid.box_px * f->grid.pixel_angstrom / finest);
    for (int i = 0; i < 2; i++) {
        firn_similarity_release(&f->blurred[i]);
        FIRN_TRY(firn_similarity_start(f->maps[i], f->grid.box_px, (int)fmax(shell + 0.5, 2),
                                       f->centres[i], i == 0 ? point_count : 0, &f->blurred[i],
                                       err));
    }
    if (point_count > 0 && f->blurred[0].point_count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "the %s has no features around its centre to align",
                         f->swapped ? "reference" : "map");
    return firn_pipeline_check_stop(err);
}

/* Finds the centres and sizes without the noise, and puts the smaller particle first. */
static firn_status locate(fitter *f, firn_error *err)
{
    int box = f->grid.box_px;
    double radii[2];
    FIRN_TRY(blur(f, fmin(10, 0.35 * box), 0, err));
    for (int i = 0; i < 2; i++) {
        float *map = f->blurred[i].map, level = firn_map_solvent_level(map, box);
        for (int64_t voxel = 0; voxel < firn_cube(box); voxel++)
            map[voxel] -= level;
        f->centres[i] = firn_map_centre_of_mass(map, box, &radii[i]);
    }
    f->swapped = radii[1] < radii[0];
    if (f->swapped) {
        float *map = f->maps[0];
        firn_vector centre = f->centres[0];
        f->maps[0] = f->maps[1], f->centres[0] = f->centres[1];
        f->maps[1] = map, f->centres[1] = centre;
    }
    f->judge = (firn_trial_judge){f, mismatch, is_slight, .radius_px = radii[f->swapped]};
    f->outer_radius_px = radii[!f->swapped];
    return FIRN_OK;
}

static void choose_shift(const fitter *f, firn_trial *t)
{
    enum { SIDE = 2 * SHIFT_REACH + 1 };
    double step = SHIFT_STEP * f->judge.radius_px, best = -INFINITY;
    step = fmax(step, (f->outer_radius_px - f->judge.radius_px / 2) / SHIFT_REACH);
    firn_trial next = *t;
    for (int i = 0; i < SIDE * SIDE * SIDE; i++) {
        int x = i % SIDE - SHIFT_REACH, y = i / SIDE % SIDE - SHIFT_REACH;
        int z = i / (SIDE * SIDE) - SHIFT_REACH;
        if (x * x + y * y + z * z > SHIFT_REACH * SHIFT_REACH)
            continue;
        firn_vector c = f->centres[1];
        next.centre_px = (firn_vector){c.x + step * x, c.y + step * y, c.z + step * z};
        if (match(f, &next, QUICK_STRIDE) < fmax(best, 0.3))
            continue;
        double correlation = match(f, &next, 1);
        if (correlation > best) {
            best = correlation;
            *t = next;
        }
    }
}

static firn_status try_turns(fitter *f, way w, bool shifts, int *count, firn_error *err)
{
    int n = w == AS_THEY_LIE ? 1 : shifts ? SHIFTED_TURN_COUNT : TURN_COUNT;
    firn_trial *trials = f->trials[w];
#pragma omp parallel for schedule(dynamic, 16)
    for (int i = 0; i < n; i++) {
        firn_matrix turn = firn_spread_turn(i, n);
        trials[i] = (firn_trial){w == OTHER_HAND ? firn_matrix_mirrored(&turn) : turn,
                                 f->centres[w != AS_THEY_LIE], 0};
        if (shifts && w != AS_THEY_LIE)
            choose_shift(f, &trials[i]);
    }
    *count = n;
    return firn_trials_score(&f->judge, n, trials, err);
}

static firn_vector offset_of(const fitter *f, const firn_trial *t)
{
    firn_vector moved = firn_matrix_apply(&t->turn, f->centres[0]), to = t->centre_px;
    return (firn_vector){to.x - moved.x, to.y - moved.y, to.z - moved.z};
}

/* Correlates the features at all voxels about the sampled particle, and replaces the findings that
 * are bettered. */
static firn_status judge_ways(fitter *f, int way_count, finding *findings, firn_error *err)
{
    int box = f->grid.box_px;
    float *own = f->features[0], *other = f->features[1];
    firn_vector centre = f->centres[0];
    double reach = fmin(firn_map_reach_px(box, centre), 1.8 * f->judge.radius_px);
    FIRN_TRY(firn_map_find_roundest(f->blurred[0].map, box, reach, own, &centre, err));
    FIRN_TRY(firn_map_features(f->blurred[0].map, box, centre, reach, own, err));
    for (int w = 0; w < way_count; w++) {
        const firn_trial *t = &f->trials[w][0];
#pragma omp parallel for
        for (int z = 0; z < box; z++)
            firn_map_symmetrise_section(f->blurred[1].map, box, &t->turn, 1, offset_of(f, t), z,
                                        other);
        FIRN_TRY(firn_map_features(other, box, centre, reach, other, err));
        double correlation = firn_values_correlation(own, other, NULL, firn_cube(box));
        if (correlation > findings[w].correlation)
            findings[w] = (finding){*t, correlation};
    }
    return FIRN_OK;
}

static double shell_of_level(const fitter *f, int level)
{
    int box = f->grid.box_px;
    return fmin(firn_trials_first_shell(box, f->judge.radius_px) * (1 << level), 0.3 * box);
}

static firn_status search_levels(fitter *f, int way_count, bool shifts, finding *findings,
                                 firn_error *err)
{
    int counts[WAY_COUNT] = {0};
    for (int level = 0; level < LEVEL_COUNT; level++) {
        const effort *e = &efforts[level];
        FIRN_TRY(blur(f, shell_of_level(f, level), e->point_count, err));
        if (level == LEVEL_COUNT - 1)
            firn_similarity_prepare_copies(&f->blurred[1]);
        for (int w = 0; w < way_count; w++) {
            if (level == 0)
                FIRN_TRY(try_turns(f, w, shifts, &counts[w], err));
            counts[w] =
                firn_trials_keep_best(&f->judge, counts[w], e->candidate_count, f->trials[w]);
            counts[w] = firn_trials_descend(&f->judge, e->first_step_deg, e->last_step_deg,
                                            counts[w], f->trials[w]);
        }
    }
    return judge_ways(f, way_count, findings, err);
}

static way best_way(const finding *findings)
{
    way best = AS_THEY_LIE;
    for (way w = SAME_HAND; w < WAY_COUNT; w++)
        if (findings[w].correlation > findings[best].correlation + MARGIN)
            best = w;
    return best;
}

static firn_status search_all(fitter *f, firn_trial *best, firn_fit *out, firn_error *err)
{
    const firn_fit_search *search = f->search;
    int way_count = search->range == FIRN_FIT_NEARBY ? 1 : search->keeps_hand ? 2 : 3;
    finding findings[WAY_COUNT];
    for (int w = 0; w < WAY_COUNT; w++) {
        findings[w].correlation = -INFINITY;
        FIRN_TRY(FIRN_ALLOCATE(f->trials[w], TURN_COUNT, err));
    }
    for (int i = 0; i < 2; i++)
        FIRN_TRY(FIRN_ALLOCATE(f->features[i], firn_cube(f->grid.box_px), err));
    FIRN_TRY(locate(f, err));
    FIRN_TRY(search_levels(f, way_count, false, findings, err));
    if (search->range == FIRN_FIT_TURNS_AND_SHIFTS &&
        findings[best_way(findings)].correlation < GOOD_CORRELATION)
        FIRN_TRY(search_levels(f, way_count, true, findings, err));

    way w = best_way(findings);
    double other = w == OTHER_HAND
                       ? fmax(findings[AS_THEY_LIE].correlation, findings[SAME_HAND].correlation)
                       : findings[OTHER_HAND].correlation;
    *best = findings[w].trial;
    *out = (firn_fit){.mirrored = w == OTHER_HAND,
                      .correlation = findings[w].correlation,
                      .other_hand_correlation = way_count == WAY_COUNT ? other : NAN,
                      .judged_angstrom =
                          f->grid.box_px * f->grid.pixel_angstrom / f->blurred[0].shell};
    return FIRN_OK;
}

/* Goes on with the maps of a finer grid of the same extent. */
static firn_status polish(fitter *f, firn_map_grid grid, float *fine[2], firn_trial *best,
                          firn_error *err)
{
    double factor = (double)grid.box_px / f->grid.box_px;
    for (int i = 0; i < 2; i++) {
        free(f->maps[i]);
        f->maps[i] = fine[i != f->swapped];
        fine[i != f->swapped] = NULL;
        f->centres[i] = firn_vector_scaled(f->centres[i], factor);
    }
    f->grid = grid;
    f->judge.radius_px *= factor;
    best->centre_px = firn_vector_scaled(best->centre_px, factor);
    FIRN_TRY(blur(f, shell_of_level(f, LEVEL_COUNT), polishing.point_count, err));
    firn_similarity_prepare_copies(&f->blurred[1]);
    firn_trials_descend(&f->judge, polishing.first_step_deg, polishing.last_step_deg, 1, best);
    return FIRN_OK;
}

static firn_map_motion motion_of(const fitter *f, const firn_trial *t)
{
    firn_map_motion motion = {t->turn, firn_vector_scaled(offset_of(f, t), f->grid.pixel_angstrom)};
    return f->swapped ? firn_map_motion_inverse(&motion) : motion;
}

static firn_status find(fitter *f, const float *const maps[2], const firn_map_grid grids[2],
                        float *fine[2], firn_fit *out, firn_error *err)
{
    double side = 0, pixel = f->search->finest_angstrom / 4;
    for (int i = 0; i < 2; i++) {
        if (grids[i].box_px < FIRN_SMALLEST_ALIGNED_BOX)
            return firn_fail(err, FIRN_BAD_INPUT, "box %d is too small", grids[i].box_px);
        side = fmax(side, grids[i].box_px * grids[i].pixel_angstrom);
        pixel = fmax(pixel, grids[i].pixel_angstrom);
    }
    int box = (int)fmax(fmin(round(side / pixel), POLISH_BOX), FIRN_SMALLEST_ALIGNED_BOX);
    int search_box = box < SEARCH_BOX ? box : SEARCH_BOX;
    firn_map_grid fine_grid = {box, side / box};
    f->grid = (firn_map_grid){search_box, side / search_box};
    for (int i = 0; i < 2; i++) {
        FIRN_TRY(firn_map_shrink(maps[i], grids[i], fine_grid, &fine[i], err));
        FIRN_TRY(firn_map_shrink(fine[i], fine_grid, f->grid, &f->maps[i], err));
    }
    firn_trial best;
    FIRN_TRY(search_all(f, &best, out, err));
    if (box > search_box)
        FIRN_TRY(polish(f, fine_grid, fine, &best, err));
    out->motion = motion_of(f, &best);
    return FIRN_OK;
}

firn_status firn_fit_find(const float *map, firn_map_grid grid, const float *reference,
                          firn_map_grid reference_grid, const firn_fit_search *search,
                          firn_fit *out, firn_error *err)
{
    fitter f = {.search = search};
    float *fine[2] = {NULL, NULL};
    firn_status status = find(&f, (const float *const[2]){map, reference},
                              (const firn_map_grid[2]){grid, reference_grid}, fine, out, err);
    for (int i = 0; i < 2; i++) {
        free(fine[i]);
        free(f.maps[i]);
        free(f.features[i]);
        firn_similarity_release(&f.blurred[i]);
    }
    for (int w = 0; w < WAY_COUNT; w++)
        free(f.trials[w]);
    return status;
}
