#include "engine/accuracy.h"

#include "base/alloc.h"
#include "base/random.h"
#include "io/particles/tilt_stacks.h"

#define TELLING_SEPARATION 4.60517 /* ln 100 */
#define SMALLEST_CLASS_WEIGHT 0.01

enum { ANGLE, SHIFT, KIND_COUNT, MOST_RUNGS = 40 };

/* The errors that may be tried, in degrees or pixels. The first is 0, and the last is taken without
 * a trial. */
typedef struct {
    double errors[MOST_RUNGS];
    int top;
} ladder;

/* The search for the first telling error of one particle against one class. */
typedef struct {
    int64_t id;
    int class_index, kind;
    int below, above; /* rungs known not to tell, and to tell */
    int next;         /* the rung to try, between those */
    double *result;
    double unit; /* of the result: 1, or the size of the particle's pixels in the model's */
} trial;

typedef struct {
    ladder ladders[KIND_COUNT];
    double *errors; /* [class][particle of the sample][kind]; 0 for those of other workers */
    int64_t error_count;
    trial *trials; /* the open ones, and for each observation a probe and its separation */
    int trial_count;
    firn_probe *probes;
    double *separations;
} estimate;

firn_accuracy_sample firn_accuracy_choose_sample(const firn_model *model, int half)
{
    enum { PARTICLE_COUNT_IN_2D = 10 };
    int wanted =
        firn_shape_is_2d(&model->shape) ? PARTICLE_COUNT_IN_2D : FIRN_ACCURACY_PARTICLE_COUNT;
    firn_accuracy_sample sample = {0};
    double keys[FIRN_ACCURACY_PARTICLE_COUNT]; /* rising */
    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        if (model->half_of[id] != half)
            continue;
        firn_draw_key draw = {model->seed, FIRN_DRAW_SHUFFLE, 0, id};
        double key = model->seed == 0 ? 0 : firn_random_uniform(draw, 0);
        if (sample.count < wanted)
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

/* In doubles the steps fall just short of 1, so both ladders go on from 1.1, as RELION's do. */
static ladder ladder_of(int kind)
{
    static const double limits[] = {0.2, 1, 2, 5, 10, 20, INFINITY};
    static const double steps[] = {0.05, 0.1, 0.2, 0.5, 1, 2, 5};
    double largest = kind == ANGLE ? 30 : 10;
    ladder l = {0};
    for (int i = kind == ANGLE ? 0 : 1; l.errors[l.top] <= largest; l.top++) {
        i += l.errors[l.top] >= limits[i];
        l.errors[l.top + 1] = l.errors[l.top] + steps[i];
    }
    return l;
}

static bool is_estimated(const firn_class_model *class)
{
    return class->summary.weight >= SMALLEST_CLASS_WEIGHT;
}

/* A particle's angle and axis are drawn once for the whole run. */
static firn_probe probe_of(const firn_model *model, const firn_particles *particles, const trial *t,
                           double error)
{
    const firn_assignment *pose = &model->assignments[t->id];
    firn_draw_key key = {model->seed, FIRN_DRAW_ACCURACY, 0, t->id};
    double choice = firn_random_uniform(key, (uint32_t)t->kind);
    firn_euler angles = {pose->rot_deg, pose->tilt_deg, pose->psi_deg};
    bool in_plane = firn_shape_is_2d(&model->shape);
    if (in_plane)
        angles.rot_deg = angles.tilt_deg = 0;
    firn_probe probe = {.class_index = t->class_index,
                        .group = particles->optics_group[t->id],
                        .ctf = particles->ctf[t->id],
                        .orientation = firn_euler_to_matrix(angles)};
    double *each_angle[] = {&angles.rot_deg, &angles.tilt_deg, &angles.psi_deg};
    if (t->kind == ANGLE)
        *each_angle[in_plane ? 2 : (int)(3 * choice)] += error;
    else
        *(choice < 0.5 ? &probe.other_shift.x : &probe.other_shift.y) = (float)error;
    probe.other_orientation = firn_euler_to_matrix(angles);
    return probe;
}

/* A tilt stack has a probe for each image. The damage by its dose is taken for a B-factor, which
 * is right at two thirds of the resolution. Gives their number. */
static int list_probes(const firn_model *model, const firn_particles *particles, const trial *t,
                       double error, firn_probe *probes)
{
    const firn_probe whole = *probes = probe_of(model, particles, t, error);
    if (!particles->tilts)
        return 1;
    firn_draw_key key = {model->seed, FIRN_DRAW_ACCURACY, 0, t->id};
    int axis = (int)(3 * firn_random_uniform(key, SHIFT)),
        count = firn_observation_count(particles, t->id);
    double shift = t->kind == SHIFT ? error : 0;
    float s2 = (float)pow(
        1.5 * firn_model_resolution_angstrom(model, model->schedule.resolution_shell), -2);
    for (int k = 0; k < count; k++) {
        firn_observation seen = firn_observation_of(particles, t->id, k);
        seen.ctf.bfactor_angstrom2 +=
            4 * seen.dose_per_angstrom2 * firn_damage_rate(seen.bfactor_per_dose, s2) / s2;
        probes[k] = (firn_probe){whole.class_index,
                                 whole.group,
                                 seen.ctf,
                                 firn_matrix_product(&seen.projection, &whole.orientation),
                                 firn_matrix_product(&seen.projection, &whole.other_orientation),
                                 {(float)(shift * seen.projection.m[0][axis]),
                                  (float)(shift * seen.projection.m[1][axis])}};
    }
    return count;
}

/* Chooses the next rung; true if none is left. A separation is the square of a chord, so it hardly
 * grows faster than the square of the error, and the rungs that even this growth leaves short are
 * passed over. Where it did grow faster, the trial climbs back down. */
static bool advance(trial *t, const ladder *l, double separation)
{
    if (separation > TELLING_SEPARATION) {
        t->above = t->next--;
    } else {
        double reach = l->errors[t->next] * sqrt(TELLING_SEPARATION / separation);
        t->below = t->next++;
        while (t->next + 1 < t->above && l->errors[t->next + 1] <= reach)
            t->next++;
    }
    *t->result = l->errors[t->above] * t->unit;
    return t->above == t->below + 1;
}

static firn_status run_trials(firn_device *device, const firn_dataset *data,
                              const firn_model *model, const firn_imaging *imaging, estimate *e,
                              firn_error *err)
{
    while (e->trial_count > 0) {
        int probe_count = 0, open_count = 0;
        for (const trial *t = e->trials; t < e->trials + e->trial_count; t++)
            probe_count +=
                list_probes(model, data->particles, t, e->ladders[t->kind].errors[t->next],
                            e->probes + probe_count);
        FIRN_TRY(
            device->backend->probe(device, imaging, e->probes, probe_count, e->separations, err));
        const double *next = e->separations;
        for (trial *t = e->trials; t < e->trials + e->trial_count; t++) {
            double separation = 0;
            for (int k = 0; k < firn_observation_count(data->particles, t->id); k++)
                separation += *next++;
            if (!advance(t, &e->ladders[t->kind], separation))
                e->trials[open_count++] = *t;
        }
        e->trial_count = open_count;
    }
    return FIRN_OK;
}

/* This owner's share of the sample, as far as it has this geometry. */
static void list_trials(const firn_engine *engine, int half, int geometry, estimate *e)
{
    const firn_particles *particles = engine->data.particles;
    const firn_accuracy_sample *sample = &engine->accuracy_samples[half];
    int first = engine->balance.workers[firn_team_worker(engine->team)].owner_index;
    for (int c = 0; c < engine->model->shape.class_count; c++) {
        if (!is_estimated(&engine->model->halves[half].classes[c]))
            continue;
        for (int i = first; i < sample->count; i += engine->balance.owner_count) {
            int64_t id = sample->ids[i];
            double *errors = e->errors + ((int64_t)c * sample->count + i) * KIND_COUNT;
            if (particles->geometry_of_optics[particles->optics_group[id]] != geometry)
                continue;
            double pixel =
                firn_particle_geometry(particles, id)->pixel_angstrom / engine->data.pixel_angstrom;
            for (int kind = 0; kind < KIND_COUNT; kind++)
                e->trials[e->trial_count++] = (trial){.id = id,
                                                      .class_index = c,
                                                      .kind = kind,
                                                      .above = e->ladders[kind].top,
                                                      .next = 1,
                                                      .result = errors + kind,
                                                      .unit = kind == SHIFT ? pixel : 1};
        }
    }
}

static firn_status find_errors(const firn_engine *engine, firn_iteration *step, int half,
                               estimate *e, firn_error *err)
{
    e->error_count = (int64_t)engine->model->shape.class_count *
                     engine->accuracy_samples[half].count * KIND_COUNT;
    FIRN_TRY(FIRN_ALLOCATE(e->errors, e->error_count, err));
    if (!engine->device || engine->balance.workers[firn_team_worker(engine->team)].owner_index < 0)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE(e->trials, e->error_count, err));
    const firn_tilt_stacks *tilts = engine->data.particles->tilts;
    int64_t probe_count = e->error_count * (tilts ? tilts->most_observations : 1);
    FIRN_TRY(FIRN_ALLOCATE(e->probes, probe_count, err));
    FIRN_TRY(FIRN_ALLOCATE(e->separations, probe_count, err));
    for (int geometry = 0; geometry < step->plane_count; geometry++) {
        list_trials(engine, half, geometry, e);
        if (e->trial_count == 0)
            continue;
        firn_imaging imaging = firn_iteration_imaging(engine, step, half, geometry);
        imaging.reference_has_ctf = false;
        FIRN_TRY(run_trials(engine->device, &engine->data, engine->model, &imaging, e, err));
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

firn_status firn_accuracy_estimate(firn_engine *engine, firn_iteration *step, int half,
                                   firn_error *err)
{
    estimate e = {.ladders = {ladder_of(ANGLE), ladder_of(SHIFT)}};
    firn_status status = find_errors(engine, step, half, &e, err);
    status = firn_engine_agree(engine, FIRN_COST_ACCURACY, "estimating accuracies", status, err);
    if (status == FIRN_OK) {
        engine->team->sum(engine->team, e.errors, (size_t)e.error_count);
        record_means(e.errors, engine->accuracy_samples[half].count, half, engine->model);
    }
    free(e.errors);
    free(e.trials);
    free(e.probes);
    free(e.separations);
    return status;
}
