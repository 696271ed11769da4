#include "refine/accuracy.h"

#include "base/alloc.h"
#include "base/random.h"

#define TELLING_SEPARATION 4.60517 /* ln 100 */
#define SMALLEST_CLASS_WEIGHT 0.01

/* The first error above these is final. */
#define LARGEST_ANGLE_ERROR_DEG 30.0
#define LARGEST_SHIFT_ERROR_PX 10.0

/* Each call on the device tries this many further errors of every open trial. */
enum { STEPS_PER_ROUND = 4 };

enum { ANGLE, SHIFT, KIND_COUNT };

/* One error of one particle against one class. */
typedef struct {
    int64_t id;
    int class_index, kind;
    double *error; /* the last that was tried, in degrees or pixels */
} trial;

typedef struct {
    double *errors; /* [class][particle of the sample][kind]; 0 for those of other workers */
    int64_t error_count;
    trial *trials; /* the open ones */
    int trial_count;
    firn_probe *probes; /* [trial][step] */
    double *separations;
} estimate;

firn_accuracy_sample firn_accuracy_choose_sample(const firn_model *model, int half)
{
    firn_accuracy_sample sample = {0};
    double keys[FIRN_ACCURACY_PARTICLE_COUNT]; /* rising */
    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        if (model->half_of[id] != half)
            continue;
        firn_draw_key draw = {model->seed, FIRN_DRAW_SHUFFLE, 0, id};
        double key = model->seed == 0 ? 0 : firn_random_uniform(draw, 0);
        if (sample.count < FIRN_ACCURACY_PARTICLE_COUNT)
            sample.count++;
        else if (key >= keys[sample.count - 1])
            continue;
        int place = sample.count - 1;
        for (; place > 0 && keys[place - 1] > key; place--) {
            keys[place] = keys[place - 1];
            sample.ids[place] = sample.ids[place - 1];
        }
        keys[place] = key;
        sample.ids[place] = id;
    }
    return sample;
}

/* In doubles the steps fall just short of 1, so both series go on from 1.1, as RELION's do. */
static double next_error(int kind, double error)
{
    static const double limits[] = {0.2, 1, 2, 5, 10, 20, INFINITY};
    static const double steps[] = {0.05, 0.1, 0.2, 0.5, 1, 2, 5};
    int i = kind == ANGLE ? 0 : 1;
    while (error >= limits[i])
        i++;
    return error + steps[i];
}

static bool is_estimated(const firn_class_model *class)
{
    return class->summary.weight >= SMALLEST_CLASS_WEIGHT;
}

/* A particle's angle and axis are drawn once for the whole job. */
static void describe_probes(const firn_refinement *job, const trial *t, firn_probe *probes)
{
    const firn_assignment *pose = &job->model->assignments[t->id];
    firn_draw_key key = {job->model->seed, FIRN_DRAW_ACCURACY, 0, t->id};
    double choice = firn_random_uniform(key, (uint32_t)t->kind), error = *t->error;
    firn_euler angles = {pose->rot_deg, pose->tilt_deg, pose->psi_deg};
    firn_matrix orientation = firn_euler_to_matrix(angles);
    for (firn_probe *probe = probes; probe < probes + STEPS_PER_ROUND; probe++) {
        error = next_error(t->kind, error);
        *probe = (firn_probe){.class_index = t->class_index,
                              .group = job->data.particles->optics_group[t->id],
                              .ctf = job->data.particles->ctf[t->id],
                              .orientation = orientation,
                              .other_orientation = orientation};
        if (t->kind == SHIFT) {
            *(choice < 0.5 ? &probe->other_shift.x : &probe->other_shift.y) = (float)error;
            continue;
        }
        firn_euler other = angles;
        double *each_angle[] = {&other.rot_deg, &other.tilt_deg, &other.psi_deg};
        *each_angle[(int)(3 * choice)] += error;
        probe->other_orientation = firn_euler_to_matrix(other);
    }
}

/* Moves the error on as far as these separations say. True if it is final. */
static bool advance(const trial *t, const double *separations)
{
    double largest = t->kind == ANGLE ? LARGEST_ANGLE_ERROR_DEG : LARGEST_SHIFT_ERROR_PX;
    for (int i = 0; i < STEPS_PER_ROUND; i++) {
        *t->error = next_error(t->kind, *t->error);
        if (*t->error > largest || separations[i] > TELLING_SEPARATION)
            return true;
    }
    return false;
}

static firn_status run_trials(const firn_refinement *job, const firn_imaging *imaging, estimate *e,
                              firn_error *err)
{
    while (e->trial_count > 0) {
        for (int64_t i = 0; i < e->trial_count; i++)
            describe_probes(job, &e->trials[i], e->probes + i * STEPS_PER_ROUND);
        FIRN_TRY(job->device->backend->probe(job->device, imaging, e->probes,
                                             e->trial_count * STEPS_PER_ROUND, e->separations,
                                             err));
        int open_count = 0;
        for (int64_t i = 0; i < e->trial_count; i++)
            if (!advance(&e->trials[i], e->separations + i * STEPS_PER_ROUND))
                e->trials[open_count++] = e->trials[i];
        e->trial_count = open_count;
    }
    return FIRN_OK;
}

/* This worker's share of the sample, as far as it has this geometry. */
static void list_trials(const firn_refinement *job, int half, int geometry, estimate *e)
{
    const firn_particles *particles = job->data.particles;
    const firn_accuracy_sample *sample = &job->accuracy_samples[half];
    int stride = firn_team_worker_count(job->team);
    for (int c = 0; c < job->model->shape.class_count; c++) {
        if (!is_estimated(&job->model->halves[half].classes[c]))
            continue;
        for (int i = firn_refinement_worker(job); i < sample->count; i += stride) {
            int64_t id = sample->ids[i];
            double *errors = e->errors + ((int64_t)c * sample->count + i) * KIND_COUNT;
            if (particles->geometry_of_optics[particles->optics_group[id]] != geometry)
                continue;
            for (int kind = 0; kind < KIND_COUNT; kind++)
                e->trials[e->trial_count++] = (trial){id, c, kind, errors + kind};
        }
    }
}

static firn_status find_errors(const firn_refinement *job, firn_iteration *step, int half,
                               estimate *e, firn_error *err)
{
    e->error_count =
        (int64_t)job->model->shape.class_count * job->accuracy_samples[half].count * KIND_COUNT;
    FIRN_TRY(FIRN_ALLOCATE(e->errors, e->error_count, err));
    if (!job->device)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE(e->trials, e->error_count, err));
    FIRN_TRY(FIRN_ALLOCATE(e->probes, e->error_count * STEPS_PER_ROUND, err));
    FIRN_TRY(FIRN_ALLOCATE(e->separations, e->error_count * STEPS_PER_ROUND, err));
    for (int geometry = 0; geometry < step->plane_count; geometry++) {
        list_trials(job, half, geometry, e);
        if (e->trial_count == 0)
            continue;
        firn_imaging imaging = firn_iteration_imaging(job, step, half, geometry);
        imaging.reference_has_ctf = false;
        FIRN_TRY(run_trials(job, &imaging, e, err));
    }
    return FIRN_OK;
}

static void record_means(const double *errors, int count, int half, firn_model *model)
{
    double best_deg = FIRN_UNMEASURED, best_angstrom = FIRN_UNMEASURED;
    for (int c = 0; c < model->shape.class_count; c++) {
        firn_class_model *class = &model->halves[half].classes[c];
        double sums[KIND_COUNT] = {0};
        for (int i = 0; i < count * KIND_COUNT; i++)
            sums[i % KIND_COUNT] += *errors++;
        class->summary.accuracy_deg = class->summary.accuracy_angstrom = FIRN_UNMEASURED;
        if (is_estimated(class)) {
            class->summary.accuracy_deg = sums[ANGLE] / count;
            class->summary.accuracy_angstrom = sums[SHIFT] / count * model->shape.pixel_angstrom;
        }
        best_deg = fmin(best_deg, class->summary.accuracy_deg);
        best_angstrom = fmin(best_angstrom, class->summary.accuracy_angstrom);
    }
    if (half == 0) {
        model->schedule.accuracy_deg = best_deg;
        model->schedule.accuracy_angstrom = best_angstrom;
    }
}

firn_status firn_accuracy_estimate(firn_refinement *job, firn_iteration *step, int half,
                                   firn_error *err)
{
    estimate e = {0};
    firn_status status = find_errors(job, step, half, &e, err);
    status = firn_refinement_agree(job, FIRN_COST_ACCURACY, "estimating accuracies", status, err);
    if (status == FIRN_OK) {
        job->team->sum(job->team, e.errors, (size_t)e.error_count);
        record_means(e.errors, job->accuracy_samples[half].count, half, job->model);
    }
    free(e.errors);
    free(e.trials);
    free(e.probes);
    free(e.separations);
    return status;
}
