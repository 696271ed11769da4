#include "engine/batch.h"

#include <assert.h>
#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "engine/particle.h"

/* A thread takes at least this many particles at a time; for fewer, it costs more than it saves. */
enum { SMALL_BATCH = 32, MOST_PARTS = 128 };

/* A run of a batch, which one thread describes. */
typedef struct {
    firn_candidate_list candidates;
    firn_status status;
    firn_error err;
} batch_part;

/* What the device is told. Arrays are by particle. */
typedef struct {
    int64_t count; /* 0 unless it is complete */
    firn_batch_particle *particles;
    float *shift_prior; /* [particle][firn_shift_prior_count] */
    firn_candidate_list candidates;
} description;

struct firn_batch_work {
    firn_device *device;
    int64_t capacity;
    int prior_count, shell_count;
    description now, next;
    firn_posterior *posteriors;
    float *residuals; /* [particle][shell] */
    firn_totals *totals;
    double *shell_sums;
    batch_part parts[MOST_PARTS];
};

/* The arrays that travel to and from the device. */
static void carve_arrays(firn_carver *carver, firn_batch_work *work)
{
    for (int i = 0; i < (work->device->off_host ? 2 : 1); i++) {
        description *d = i == 0 ? &work->now : &work->next;
        FIRN_CARVE(carver, d->particles, work->capacity);
        FIRN_CARVE(carver, d->shift_prior, work->capacity * work->prior_count);
    }
    FIRN_CARVE(carver, work->posteriors, work->capacity);
    FIRN_CARVE(carver, work->residuals, work->capacity * work->shell_count);
}

static firn_status allocate_arrays(firn_engine *engine, firn_batch_work *work, firn_error *err)
{
    firn_carver measure = {0};
    carve_arrays(&measure, work);
    FIRN_TRY(firn_engine_reserve_batch_memory(engine, measure.used, err));
    carve_arrays(&(firn_carver){.memory = engine->batch_memory}, work);
    FIRN_TRY(FIRN_ALLOCATE(work->totals, work->capacity, err));
    return FIRN_ALLOCATE(work->shell_sums, work->shell_count, err);
}

firn_status firn_batch_work_create(firn_engine *engine, const firn_search_plan *plan,
                                   firn_batch_work **out, firn_error *err)
{
    const firn_model_shape *shape = &plan->model->shape;
    firn_batch_work *work = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(work, 1, err));
    work->device = engine->device;
    work->capacity = (int64_t)fmin(engine->device->batch_size, (double)shape->particle_count);
    work->prior_count = firn_shift_prior_count(plan->step, shape);
    work->shell_count = plan->shell_count;
    firn_status status = allocate_arrays(engine, work, err);
    if (status == FIRN_OK)
        *out = work;
    else
        firn_batch_work_free(work);
    return status;
}

void firn_batch_work_free(firn_batch_work *work)
{
    if (!work)
        return;
    for (int i = 0; i < MOST_PARTS; i++)
        firn_candidate_list_release(&work->parts[i].candidates);
    firn_candidate_list_release(&work->now.candidates);
    firn_candidate_list_release(&work->next.candidates);
    free(work->totals);
    free(work->shell_sums);
    free(work);
}

/* ---- To the device ---- */

static int count_parts(int64_t count)
{
    int64_t parts = (count + SMALL_BATCH - 1) / SMALL_BATCH;
    return parts < MOST_PARTS ? (int)parts : MOST_PARTS;
}

static int64_t part_start(int64_t count, int part)
{
    return count * part / count_parts(count);
}

/* Every thread of a parallel region calls it. */
static void describe_parts(batch_part *parts, const firn_search_plan *plan, firn_id_list list,
                           description *d)
{
    int prior_count = firn_shift_prior_count(plan->step, &plan->model->shape);
#pragma omp for schedule(dynamic) nowait
    for (int p = 0; p < count_parts(list.count); p++) {
        batch_part *part = &parts[p];
        int64_t end = part_start(list.count, p + 1);
        part->candidates.count = 0;
        part->status = FIRN_OK;
        for (int64_t i = part_start(list.count, p); i < end && !part->status; i++)
            part->status = firn_particle_describe(plan, list.ids[i], &d->particles[i],
                                                  d->shift_prior + i * prior_count,
                                                  &part->candidates, &part->err);
    }
}

/* Completes a description, with one list of the parts' candidates. */
static firn_status join_parts(const batch_part *parts, int64_t count, description *d,
                              firn_error *err)
{
    firn_candidate_list *all = &d->candidates;
    int64_t total = 0;
    d->count = all->count = 0;
    for (int p = 0; p < count_parts(count); p++) {
        if (parts[p].status != FIRN_OK) {
            *err = parts[p].err;
            return parts[p].status;
        }
        total += parts[p].candidates.count;
    }
    if (total > all->capacity) {
        FIRN_TRY(FIRN_RESIZE(all->items, total + total / 8, err));
        all->capacity = total + total / 8;
    }
    for (int p = 0; p < count_parts(count); p++) {
        const firn_candidate_list *own = &parts[p].candidates;
        if (own->count == 0)
            continue;
        memcpy(all->items + all->count, own->items, (size_t)own->count * sizeof *all->items);
        for (int64_t i = part_start(count, p), end = part_start(count, p + 1); i < end; i++) {
            d->particles[i].first_direction += all->count;
            d->particles[i].first_psi += all->count;
        }
        all->count += own->count;
    }
    d->count = count;
    return FIRN_OK;
}

static bool describes(const description *d, firn_id_list list)
{
    for (int64_t i = 0; i < d->count && i < list.count; i++)
        if (d->particles[i].id != list.ids[i])
            return false;
    return d->count >= list.count;
}

static firn_status describe_batch(firn_batch_work *work, const firn_search_plan *plan,
                                  firn_id_list list, firn_error *err)
{
    if (describes(&work->next, list)) {
        description spent = work->now;
        work->now = work->next;
        work->next = spent;
        return FIRN_OK;
    }
#pragma omp parallel if (list.count > SMALL_BATCH)
    describe_parts(work->parts, plan, list, &work->now);
    return join_parts(work->parts, list.count, &work->now, err);
}

/* The threads that a device leaves free describe the upcoming particles meanwhile. */
static firn_status search_batch(firn_batch_work *work, const firn_search_plan *plan,
                                firn_portion portion, firn_error *err)
{
    firn_device *device = work->device;
    firn_batch batch = {.count = (int)portion.batch.count,
                        .particles = work->now.particles,
                        .shift_prior = work->now.shift_prior,
                        .candidate_count = work->now.candidates.count,
                        .candidates = work->now.candidates.items,
                        .upcoming_count = (int)portion.upcoming.count,
                        .upcoming = portion.upcoming.ids};
    work->next.count = 0;
    if (!device->off_host || portion.upcoming.count == 0)
        return device->backend->expect(device, &batch, work->posteriors, work->residuals, err);
    firn_status status = FIRN_OK;
#pragma omp parallel
    {
        if (omp_get_thread_num() == 0)
            status =
                device->backend->expect(device, &batch, work->posteriors, work->residuals, err);
        describe_parts(work->parts, plan, portion.upcoming, &work->next);
    }
    return status == FIRN_OK ? join_parts(work->parts, portion.upcoming.count, &work->next, err)
                             : status;
}

/* ---- From the device ---- */

static bool is_sound(const firn_posterior *p, const float *residuals, int shell_count)
{
    double all = p->log_evidence + p->best_weight + p->total_weight + p->shift_squared +
                 p->scale_cross + p->scale_power;
#pragma omp simd reduction(+ : all)
    for (int j = 0; j < shell_count; j++)
        all += residuals[j];
    return isfinite(all) && p->total_weight > 0;
}

static firn_status assign_batch(firn_batch_work *work, const firn_search_plan *plan, int64_t count,
                                firn_error *err)
{
    int64_t unsound = count;
#pragma omp parallel for reduction(min : unsound) if (count > SMALL_BATCH)
    for (int64_t i = 0; i < count; i++) {
        const float *residuals = work->residuals + i * plan->shell_count;
        if (is_sound(&work->posteriors[i], residuals, plan->shell_count))
            work->totals[i] = firn_particle_assign(plan, &work->now.particles[i],
                                                   &work->posteriors[i], residuals);
        else if (i < unsound)
            unsound = i;
    }
    if (unsound == count)
        return FIRN_OK;
    const firn_particles *particles = plan->data->particles;
    int64_t id = work->now.particles[unsound].id;
    return firn_fail(err, FIRN_NUMERIC_ERROR,
                     "'%s' line %" PRId64 ": the probabilities of image %" PRId32
                     "@%s are not finite; check that image and its row, and that the "
                     "reference has the grey scale of the data or --firstiter_cc is given",
                     particles->path, particles->line[id], particles->image_index[id] + 1,
                     particles->stack_names[particles->stack[id]]);
}

/* Adds the residuals of the particles from first to end, exclusive, to the model's shells. */
static void add_shells(const firn_batch_work *work, const firn_search_plan *plan, int64_t first,
                       int64_t end, double *model_sums)
{
    int shells = plan->modelled_shell_count;
    double *restrict sums = memset(work->shell_sums, 0, (size_t)shells * sizeof *sums);
    for (int64_t i = first; i < end; i++) {
        const float *residuals = work->residuals + i * plan->shell_count;
#pragma omp simd
        for (int j = 0; j < shells; j++)
            sums[j] += residuals[j];
    }
    for (int j = 0; j < shells; j++)
        model_sums[plan->model_shell[j]] += sums[j];
}

static void add_to_sums(const firn_batch_work *work, const firn_search_plan *plan, int64_t count,
                        firn_statistics *sums)
{
    int64_t shells = plan->model->shape.shell_count;
    for (int64_t i = 0, first_of_group = 0; i < count; i++) {
        const firn_batch_particle *particle = &work->now.particles[i];
        const firn_posterior *posterior = &work->posteriors[i];
        int scale_group = plan->data->particles->scale_group[particle->id];
        firn_totals_add(sums->totals, &work->totals[i]);
        if (plan->search.class_shift_sums) { /* the device counts only whole pixels of an origin */
            double *sum = plan->search.class_shift_sums + (int64_t)2 * posterior->class_index;
            sum[0] += posterior->total_weight * particle->fraction.x;
            sum[1] += posterior->total_weight * particle->fraction.y;
        }
        sums->optics_weight[particle->group] += posterior->total_weight;
        sums->scale_cross[scale_group] += posterior->scale_cross;
        sums->scale_power[scale_group] += posterior->scale_power;
        if (i + 1 == count || particle[1].group != particle->group) {
            add_shells(work, plan, first_of_group, i + 1,
                       sums->residual + particle->group * shells);
            first_of_group = i + 1;
        }
    }
}

/* Overwrites power, by shell, with the sum of g C^2 of a premultiplied image. */
static void sum_transfer(const firn_imaging *imaging, const firn_batch_particle *particle,
                         int shell_count, float *power)
{
    const firn_plane *plane = imaging->plane;
    const firn_group_optics *group = &imaging->groups[particle->group];
    memset(power, 0, (size_t)shell_count * sizeof *power);
    for (int i = 0; group->premultiplied && i < plane->count; i++) {
        const float *even = group->even_aberration_rad;
        float ctf = firn_ctf_value(&particle->ctf, imaging->ctf_mode, plane->sx[i], plane->sy[i],
                                   even ? even[plane->source[i]] : 0);
        power[plane->shell[i]] += particle->scale * ctf * ctf;
    }
}

/* Takes the room of the residuals, which have been added by now. */
static void add_transfers(firn_batch_work *work, const firn_search_plan *plan, int64_t count,
                          firn_statistics *sums)
{
    int shells = plan->shell_count;
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        sum_transfer(&plan->search.imaging, &work->now.particles[i], shells,
                     work->residuals + i * shells);
    add_shells(work, plan, 0, count, sums->transfer);
}

firn_status firn_batch_expect(firn_batch_work *work, const firn_search_plan *plan,
                              firn_portion portion, firn_statistics *sums, firn_error *err)
{
    int64_t count = portion.batch.count;
    assert(count <= work->capacity && portion.upcoming.count <= work->capacity);
    FIRN_TRY(describe_batch(work, plan, portion.batch, err));
    FIRN_TRY(search_batch(work, plan, portion, err));
    FIRN_TRY(assign_batch(work, plan, count, err));
    add_to_sums(work, plan, count, sums);
    if (plan->data->premultiplied && plan->model->shape.half_count == 1)
        add_transfers(work, plan, count, sums);
    return FIRN_OK;
}
