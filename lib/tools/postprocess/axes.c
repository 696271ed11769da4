#include "tools/postprocess/axes.h"

#include "base/alloc.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "base/sort.h"
#include "tools/postprocess/files.h"
#include "tools/postprocess/similarity.h"

/* Trials and their copies under the group leave gaps of about 8 degrees. Small groups need fewer,
 * because several of their settings are as good as each other. */
enum { TRIALS_WITH_COPIES = 30000, MOST_TRIALS_NEEDED = 4000 };

enum { CANDIDATE_COUNT = 12, LEVEL_COUNT = 3, MOST_ROUNDS = 200 };
#define DISTINCT_DEG 12.0

/* The blur of the first level keeps about this many waves around the particle. */
#define WAVES_AROUND 10.0

typedef struct {
    int samples;       /* points times operators */
    int fewest_points; /* however large the group is */
    double last_step_deg;
} effort;

static const effort efforts[LEVEL_COUNT] = {
    {4000, 300, 0.9}, {15000, 600, 0.4}, {100000, 4000, 0.02}};

typedef struct {
    firn_matrix turn;
    firn_vector centre;
    double mismatch;
} candidate;

typedef struct {
    const firn_axes_search *search;
    firn_symmetry *cube; /* the group O, which permutes the axes of D2 */
    double radius_px;    /* of gyration */
    firn_similarity similarity;
    candidate *trials;
} finder;

static const firn_vector unit_axes[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

static double trace(const firn_matrix *a)
{
    return a->m[0][0] + a->m[1][1] + a->m[2][2];
}

static firn_matrix turned(const firn_matrix *a, int axis, double angle_rad)
{
    firn_matrix step = firn_axis_rotation(unit_axes[axis], angle_rad);
    return firn_matrix_product(a, &step);
}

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
        starts[1] = turned(a, 2, 2 * FIRN_PI / group->order);
    if (group->family == 'T')
        starts[1] = turned(a, 0, FIRN_PI);
    if (group->family == 'D' && group->order == 4)
        group = f->cube;
    for (int i = 0; i < 2 * group->order; i++) {
        firn_matrix other = firn_matrix_product(&starts[i % 2], &group->operators[i / 2]);
        bool allowed = !f->search->only_about_z || other.m[2][2] > 1 - 1e-9;
        if (allowed && trace(&other) > trace(&best))
            best = other;
    }
    return best;
}

static bool are_distinct(const finder *f, const firn_matrix *a, const firn_matrix *b)
{
    firn_matrix back = firn_matrix_transpose(a), between = firn_matrix_product(&back, b);
    between = smallest_turn(f, &between);
    return trace(&between) < 1 + 2 * cos(DISTINCT_DEG * FIRN_RAD_PER_DEG);
}

/* Evenly spread by a super-Fibonacci spiral (Alexa 2022, CVPR, 8291). The first is the identity. */
static firn_matrix trial_turn(const firn_axes_search *search, int index, int count)
{
    if (index == 0 || search->only_about_z)
        return firn_axis_rotation(unit_axes[2], 2 * FIRN_PI * index / count);
    double s = index + 0.5, inner = sqrt(s / count), outer = sqrt(1 - s / count);
    double alpha = 2 * FIRN_PI * s / sqrt(2), beta = 2 * FIRN_PI * s / 1.533751168755204;
    firn_vector axis = {inner * sin(alpha), inner * cos(alpha), outer * sin(beta)};
    return firn_axis_rotation(axis, 2 * acos(outer * cos(beta)));
}

static int compare_candidates(const void *a, const void *b)
{
    double left = ((const candidate *)a)->mismatch, right = ((const candidate *)b)->mismatch;
    return FIRN_ORDER(left, right);
}

static void score(const finder *f, double enough, candidate *c)
{
    c->mismatch =
        firn_similarity_mismatch(&f->similarity, f->search->group, &c->turn, c->centre, enough);
}

/* Leaves the best that are unlike each other at the front, and gives their number. */
static int keep_best(const finder *f, int count, int wanted)
{
    qsort(f->trials, (size_t)count, sizeof *f->trials, compare_candidates);
    int kept = 1;
    for (int i = 1; i < count && kept < wanted; i++) {
        bool distinct = true;
        for (int k = 0; k < kept && distinct; k++)
            distinct = are_distinct(f, &f->trials[k].turn, &f->trials[i].turn);
        if (distinct)
            f->trials[kept++] = f->trials[i];
    }
    return kept;
}

static firn_status try_turns(const finder *f, firn_vector centre, int count, firn_error *err)
{
    enum { BATCH = 256 };
    firn_progress progress;
    firn_progress_start(&progress, "Trial orientations", count);
    for (int first = 0; first < count; first += BATCH) {
        int end = count - first < BATCH ? count : first + BATCH;
#pragma omp parallel for schedule(dynamic, 4)
        for (int i = first; i < end; i++) {
            f->trials[i] = (candidate){trial_turn(f->search, i, count), centre, 0};
            score(f, INFINITY, &f->trials[i]);
        }
        firn_progress_set(&progress, end);
        FIRN_TRY(firn_pipeline_check_stop(err));
    }
    firn_progress_finish(&progress);
    return FIRN_OK;
}

/* Moves 0 to 2 turn about the group's x, y and z, and 3 to 5 shift along them. */
static bool may_move(const firn_axes_search *search, int move)
{
    const firn_symmetry *group = search->group;
    int free_axis = group->family == 'C' ? 2 : group->order == 2 ? 0 : -1;
    if (move % 3 == free_axis)
        return false;
    return move < 3 ? move == 2 || !search->only_about_z : !search->keeps_centre;
}

static candidate moved(const finder *f, candidate c, int move, double step_rad)
{
    if (move < 3) {
        c.turn = turned(&c.turn, move, step_rad);
        return c;
    }
    firn_vector along = firn_matrix_apply(&c.turn, unit_axes[move - 3]);
    double length = step_rad * f->radius_px / 2;
    c.centre = (firn_vector){c.centre.x + length * along.x, c.centre.y + length * along.y,
                             c.centre.z + length * along.z};
    return c;
}

/* Takes every step that helps, and halves the step when none does. */
static void descend(const finder *f, double step_deg, double last_step_deg, candidate *c)
{
    score(f, INFINITY, c);
    for (int round = 0; round < MOST_ROUNDS && step_deg >= last_step_deg; round++) {
        double before = c->mismatch;
        for (int i = 0; i < 12; i++) {
            if (!may_move(f->search, i / 2))
                continue;
            candidate next = moved(f, *c, i / 2, (i % 2 ? -step_deg : step_deg) * FIRN_RAD_PER_DEG);
            score(f, c->mismatch, &next);
            if (next.mismatch < c->mismatch) {
                *c = next;
                i |= 1; /* the opposite step leads back */
            }
        }
        if (c->mismatch == before)
            step_deg /= 2;
    }
}

/* Weighs positive values by their squares, so that noise in the solvent counts for little. */
static firn_vector centre_of_mass(const float *map, int box, double *radius_px)
{
    double mass = 0, squares = 0;
    firn_vector sum = {0};
    for (int64_t i = 0; i < firn_cube(box); i++) {
        int row = (int)(i / box), x = (int)(i % box) - box / 2;
        int y = row % box - box / 2, z = row / box - box / 2;
        double weight = map[i] > 0 ? (double)map[i] * map[i] : 0;
        sum = (firn_vector){sum.x + weight * x, sum.y + weight * y, sum.z + weight * z};
        squares += weight * (x * x + y * y + z * z);
        mass += weight;
    }
    *radius_px = box / 4.0;
    if (mass == 0)
        return sum;
    firn_vector centre = {sum.x / mass, sum.y / mass, sum.z / mass};
    *radius_px = sqrt(fmax(squares / mass - firn_vector_dot(centre, centre), 1));
    return centre;
}

static firn_status enter_level(finder *f, const float *map, int box, int level, firn_vector centre,
                               firn_error *err)
{
    double coarsest = WAVES_AROUND * box / (2 * FIRN_PI * f->radius_px);
    double shell = fmin(coarsest * (1 << level), fmin(f->search->finest_shell, 0.35 * box));
    int points = efforts[level].samples / (f->search->group->order - 1);
    if (points < efforts[level].fewest_points)
        points = efforts[level].fewest_points;
    firn_similarity_release(&f->similarity);
    FIRN_TRY(firn_similarity_start(map, box, (int)fmax(shell + 0.5, 2), centre, points,
                                   &f->similarity, err));
    if (f->similarity.point_count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "the map has no features around its centre to align");
    return firn_pipeline_check_stop(err);
}

static firn_status find(finder *f, const float *map, int box, firn_axes *out, firn_error *err)
{
    const firn_axes_search *search = f->search;
    int count = (int)fmax(
        search->least_trial_count,
        fmin(ceil((double)TRIALS_WITH_COPIES / search->group->order), MOST_TRIALS_NEEDED));
    FIRN_TRY(firn_symmetry_create("O", &f->cube, err));
    FIRN_TRY(FIRN_ALLOCATE(f->trials, count, err));
    firn_vector centre = centre_of_mass(map, box, &f->radius_px);
    if (search->keeps_centre)
        centre = (firn_vector){0};

    for (int level = 0; level < LEVEL_COUNT; level++) {
        FIRN_TRY(enter_level(f, map, box, level, centre, err));
        if (level == 0)
            FIRN_TRY(try_turns(f, centre, count, err));
        count = keep_best(f, count, level == LEVEL_COUNT - 1 ? 1 : CANDIDATE_COUNT);
        double step_deg = level == 0 ? search->first_step_deg : efforts[level - 1].last_step_deg;
#pragma omp parallel for schedule(dynamic)
        for (int i = 0; i < count; i++)
            descend(f, step_deg, fmin(efforts[level].last_step_deg, step_deg), &f->trials[i]);
        count = keep_best(f, count, count);
        centre = f->trials[0].centre;
    }
    const firn_matrix *turn = &f->trials[0].turn;
    *out = (firn_axes){smallest_turn(f, turn), centre,
                       firn_similarity_correlation(&f->similarity, search->group, turn, centre)};
    return FIRN_OK;
}

firn_status firn_axes_find(const float *map, int box_px, const firn_axes_search *search,
                           firn_axes *out, firn_error *err)
{
    finder f = {.search = search};
    firn_status status = find(&f, map, box_px, out, err);
    firn_symmetry_free(f.cube);
    firn_similarity_release(&f.similarity);
    free(f.trials);
    return status;
}
