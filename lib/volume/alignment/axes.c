#include "volume/alignment/axes.h"

#include "base/alloc.h"
#include "base/pipeline.h"
#include "volume/alignment/radial.h"
#include "volume/alignment/similarity.h"
#include "volume/alignment/trials.h"

/* Trials and their copies under the group leave gaps of about 8 degrees. Small groups need fewer,
 * because several of their settings are as good as each other. */
enum { TRIALS_WITH_COPIES = 30000, MOST_TRIALS_NEEDED = 4000, CYCLIC_TRIALS_NEEDED = 800 };

enum { CANDIDATE_COUNT = 12, ROUGH_CANDIDATE_COUNT = 4, LEVEL_COUNT = 3 };

typedef struct {
    int samples;       /* points times operators */
    int fewest_points; /* however large the group is */
    double last_step_deg;
} effort;

static const effort efforts[LEVEL_COUNT] = {
    {4000, 300, 0.9}, {15000, 600, 0.4}, {100000, 4000, 0.02}};
static const effort rough_efforts[LEVEL_COUNT - 1] = {{1200, 100, 0.9}, {4000, 150, 0.4}};
static const effort polishing = {8000, 300, 0.05};

typedef struct {
    const firn_axes_search *search;
    firn_symmetry *cube; /* the group O, which permutes the axes of D2 */
    firn_similarity similarity;
    firn_trial_judge judge;
    firn_trial *trials;
} finder;

/* The axis of a cyclic group may be turned about itself, and point either way. */
static firn_matrix smallest_cyclic_turn(const firn_matrix *a)
{
    double sign = a->m[2][2] < 0 ? -1 : 1;
    firn_vector across = {-sign * a->m[1][2], sign * a->m[0][2], 0};
    double sine = hypot(across.x, across.y);
    return sine > 1e-12 ? firn_axis_rotation(across, atan2(sine, fabs(a->m[2][2])))
                        : firn_matrix_identity();
}

/* The smallest of the turns a X, where X leaves the group's operators the same set. */
static firn_matrix smallest_turn(const finder *f, const firn_matrix *a)
{
    const firn_symmetry *group = f->search->group;
    if (group->family == 'C')
        return smallest_cyclic_turn(a);
    firn_matrix starts[2] = {*a, *a}, best = *a;
    if (group->family == 'D')
        starts[1] = firn_matrix_turned(a, 2, 2 * FIRN_PI / group->order);
    if (group->family == 'T')
        starts[1] = firn_matrix_turned(a, 0, FIRN_PI);
    if (group->family == 'D' && group->order == 4)
        group = f->cube;
    for (int i = 0; i < 2 * group->order; i++) {
        firn_matrix other = firn_matrix_product(&starts[i % 2], &group->operators[i / 2]);
        bool allowed = !f->search->only_about_z || other.m[2][2] > 1 - 1e-9;
        if (allowed && firn_matrix_trace(&other) > firn_matrix_trace(&best))
            best = other;
    }
    return best;
}

static bool is_slight(const void *context, const firn_matrix *turn)
{
    firn_matrix smallest = smallest_turn(context, turn);
    return firn_turn_is_slight(&smallest);
}

static double mismatch(const void *context, const firn_trial *trial, double enough)
{
    const finder *f = context;
    return firn_similarity_mismatch(&f->similarity, f->search->group, &trial->turn,
                                    trial->centre_px, enough);
}

static bool may_move(const firn_axes_search *search, int move)
{
    const firn_symmetry *group = search->group;
    int free_axis = group->family == 'C' ? 2 : group->order == 2 ? 0 : -1;
    if (move % 3 == free_axis)
        return false;
    return move < 3 ? move == 2 || !search->only_about_z : !search->keeps_centre;
}

static firn_status try_turns(const finder *f, firn_vector centre, int count, firn_error *err)
{
    for (int i = 0; i < count; i++) {
        firn_matrix turn = f->search->only_about_z
                               ? firn_axis_rotation((firn_vector){0, 0, 1}, 2 * FIRN_PI * i / count)
                               : firn_spread_turn(i, count);
        f->trials[i] = (firn_trial){turn, centre, 0};
    }
    return firn_trials_score(&f->judge, count, f->trials, err);
}

static firn_status sample(finder *f, const float *map, int box, double shell, const effort *e,
                          firn_vector centre, firn_error *err)
{
    int points = (int)firn_most(e->samples / (f->search->group->order - 1), e->fewest_points);
    firn_similarity_release(&f->similarity);
    FIRN_TRY(firn_similarity_start(map, box, (int)fmax(shell + 0.5, 2), centre, points,
                                   &f->similarity, err));
    if (f->similarity.point_count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "the map has no features around its centre to align");
    firn_similarity_prepare_copies(&f->similarity);
    return firn_pipeline_check_stop(err);
}

static firn_status start(finder *f, firn_error *err)
{
    f->judge = (firn_trial_judge){.context = f, .mismatch = mismatch, .is_slight = is_slight};
    for (int move = 0; move < FIRN_TRIAL_MOVE_COUNT; move++)
        f->judge.forbidden[move] = !may_move(f->search, move);
    return firn_symmetry_create("O", &f->cube, err);
}

static firn_status finish(finder *f, const firn_trial *best, firn_axes *out, firn_error *err)
{
    FIRN_TRY(firn_similarity_keep_features(&f->similarity, best->centre_px, err));
    *out = (firn_axes){smallest_turn(f, &best->turn), best->centre_px,
                       firn_similarity_correlation(&f->similarity, f->search->group, &best->turn,
                                                   best->centre_px)};
    return FIRN_OK;
}

static firn_status release(finder *f, firn_status status)
{
    firn_symmetry_free(f->cube);
    firn_similarity_release(&f->similarity);
    free(f->trials);
    return status;
}

static firn_status find(finder *f, const float *map, int box, firn_axes *out, firn_error *err)
{
    const firn_axes_search *search = f->search;
    int most = search->group->family == 'C' ? CYCLIC_TRIALS_NEEDED : MOST_TRIALS_NEEDED;
    int count = (int)fmax(search->least_trial_count,
                          fmin(ceil((double)TRIALS_WITH_COPIES / search->group->order), most));
    FIRN_TRY(start(f, err));
    FIRN_TRY(FIRN_ALLOCATE(f->trials, count, err));
    firn_vector centre = firn_map_centre_of_mass(map, box, &f->judge.radius_px);
    if (search->keeps_centre)
        centre = (firn_vector){0};

    const effort *levels = search->rough ? rough_efforts : efforts;
    int last = search->rough ? LEVEL_COUNT - 2 : LEVEL_COUNT - 1;
    for (int level = 0; level <= last; level++) {
        double shell = firn_trials_first_shell(box, f->judge.radius_px) * (1 << level);
        shell = fmin(shell, fmin(search->finest_shell, 0.35 * box));
        FIRN_TRY(sample(f, map, box, shell, &levels[level], centre, err));
        if (level == 0)
            FIRN_TRY(try_turns(f, centre, count, err));
        int wanted = level == LEVEL_COUNT - 1 ? 1
                     : level == last          ? ROUGH_CANDIDATE_COUNT
                                              : CANDIDATE_COUNT;
        count = firn_trials_keep_best(&f->judge, count, wanted, f->trials);
        double step_deg = level == 0 ? search->first_step_deg : levels[level - 1].last_step_deg;
        count =
            firn_trials_descend(&f->judge, step_deg, levels[level].last_step_deg, count, f->trials);
        centre = f->trials[0].centre_px;
    }
    return finish(f, &f->trials[0], out, err);
}

firn_status firn_axes_find(const float *map, int box_px, const firn_axes_search *search,
                           firn_axes *out, firn_error *err)
{
    finder f = {.search = search};
    return release(&f, find(&f, map, box_px, out, err));
}

static firn_status polish(finder *f, const float *map, int box, double radius_px, firn_axes *axes,
                          firn_error *err)
{
    FIRN_TRY(start(f, err));
    f->judge.radius_px = radius_px;
    /* The filter's edge is wide, so it is put beyond the last shell. */
    FIRN_TRY(sample(f, map, box, 1.25 * f->search->finest_shell, &polishing, axes->centre_px, err));
    firn_trial trial = {axes->turn, axes->centre_px, 0};
    firn_trials_descend(&f->judge, 0.8, polishing.last_step_deg, 1, &trial);
    return finish(f, &trial, axes, err);
}

firn_status firn_axes_polish(const float *map, int box_px, const firn_axes_search *search,
                             double radius_px, firn_axes *axes, firn_error *err)
{
    finder f = {.search = search};
    return release(&f, polish(&f, map, box_px, radius_px, axes, err));
}
