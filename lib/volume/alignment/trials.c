#include "volume/alignment/trials.h"

#include <stdlib.h>

#include "base/pipeline.h"
#include "base/progress.h"
#include "base/sort.h"

enum { MOST_ROUNDS = 200 };
#define DISTINCT_DEG 12.0

static const firn_vector unit_axes[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

/* A super-Fibonacci spiral (Alexa 2022, CVPR, 8291). */
firn_matrix firn_spread_turn(int index, int count)
{
    if (index == 0)
        return firn_matrix_identity();
    double s = index + 0.5, inner = sqrt(s / count), outer = sqrt(1 - s / count);
    double alpha = 2 * FIRN_PI * s / sqrt(2), beta = 2 * FIRN_PI * s / 1.533751168755204;
    firn_vector axis = {inner * sin(alpha), inner * cos(alpha), outer * sin(beta)};
    return firn_axis_rotation(axis, 2 * acos(outer * cos(beta)));
}

bool firn_turn_is_slight(const firn_matrix *turn)
{
    return firn_matrix_trace(turn) >= 1 + 2 * cos(DISTINCT_DEG * FIRN_RAD_PER_DEG);
}

firn_matrix firn_matrix_turned(const firn_matrix *a, int axis, double angle_rad)
{
    firn_matrix step = firn_axis_rotation(unit_axes[axis], angle_rad);
    return firn_matrix_product(a, &step);
}

firn_status firn_trials_score(const firn_trial_judge *judge, int count, firn_trial *trials,
                              firn_error *err)
{
    enum { BATCH = 256 };
    firn_progress progress;
    firn_progress_start(&progress, "Trial orientations", count);
    for (int first = 0; first < count; first += BATCH) {
        int end = count - first < BATCH ? count : first + BATCH;
#pragma omp parallel for schedule(dynamic, 4)
        for (int i = first; i < end; i++)
            trials[i].mismatch = judge->mismatch(judge->context, &trials[i], INFINITY);
        firn_progress_set(&progress, end);
        FIRN_TRY(firn_pipeline_check_stop(err));
    }
    firn_progress_finish(&progress);
    return FIRN_OK;
}

static int compare_trials(const void *a, const void *b)
{
    double left = ((const firn_trial *)a)->mismatch, right = ((const firn_trial *)b)->mismatch;
    return FIRN_ORDER(left, right);
}

static bool are_alike(const firn_trial_judge *judge, const firn_trial *a, const firn_trial *b)
{
    firn_matrix back = firn_matrix_transpose(&a->turn);
    firn_matrix between = firn_matrix_product(&back, &b->turn);
    return judge->is_slight(judge->context, &between);
}

int firn_trials_keep_best(const firn_trial_judge *judge, int count, int wanted, firn_trial *trials)
{
    qsort(trials, (size_t)count, sizeof *trials, compare_trials);
    int kept = 1;
    for (int i = 1; i < count && kept < wanted; i++) {
        bool distinct = true;
        for (int k = 0; k < kept && distinct; k++)
            distinct = !are_alike(judge, &trials[k], &trials[i]);
        if (distinct)
            trials[kept++] = trials[i];
    }
    return kept;
}

static firn_trial moved(const firn_trial_judge *judge, firn_trial t, int move, double step_rad)
{
    if (move < 3) {
        t.turn = firn_matrix_turned(&t.turn, move, step_rad);
        return t;
    }
    firn_vector along = firn_matrix_apply(&t.turn, unit_axes[move - 3]), c = t.centre_px;
    double length = step_rad * judge->radius_px / 2;
    t.centre_px =
        (firn_vector){c.x + length * along.x, c.y + length * along.y, c.z + length * along.z};
    return t;
}

/* Takes every step that helps, and halves the step when none does. */
static void descend(const firn_trial_judge *judge, double step_deg, double last_step_deg,
                    firn_trial *t)
{
    t->mismatch = judge->mismatch(judge->context, t, INFINITY);
    for (int round = 0; round < MOST_ROUNDS && step_deg >= last_step_deg; round++) {
        double before = t->mismatch;
        for (int i = 0; i < 2 * FIRN_TRIAL_MOVE_COUNT; i++) {
            if (judge->forbidden[i / 2])
                continue;
            firn_trial next =
                moved(judge, *t, i / 2, (i % 2 ? -step_deg : step_deg) * FIRN_RAD_PER_DEG);
            next.mismatch = judge->mismatch(judge->context, &next, t->mismatch);
            if (next.mismatch < t->mismatch) {
                *t = next;
                i |= 1; /* the opposite step leads back */
            }
        }
        if (t->mismatch == before)
            step_deg /= 2;
    }
}

int firn_trials_descend(const firn_trial_judge *judge, double first_step_deg, double last_step_deg,
                        int count, firn_trial *trials)
{
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < count; i++)
        descend(judge, first_step_deg, fmin(last_step_deg, first_step_deg), &trials[i]);
    return firn_trials_keep_best(judge, count, count, trials);
}
