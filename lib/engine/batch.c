#include "engine/batch.h"

#include <assert.h>
#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/particle.h"

/* For a batch up to this size, threads cost more than they save. */
enum { SMALL_BATCH = 32 };

/* One thread's part of a batch. */
typedef struct {
    firn_candidate_list candidates;
    firn_status status;
    firn_error err;
} batch_part;

/* Arrays are by particle. */
struct firn_batch_work {
    firn_batch_particle *particles;
    float *shift_prior; /* [particle][firn_shift_prior_count] */
    firn_posterior *posteriors;
    float *residuals; /* [particle][shell] */
    firn_totals *totals;
    firn_candidate_list candidates;
    batch_part *parts;
    int thread_count;
};

firn_status firn_batch_work_create(int64_t capacity, int prior_count, int shell_count,
                                   firn_batch_work **out, firn_error *err)
{
    firn_batch_work *work = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(work, 1, err));
    work->thread_count = omp_get_max_threads();
    if (FIRN_ALLOCATE(work->particles, capacity, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->shift_prior, capacity * prior_count, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->posteriors, capacity, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->residuals, capacity * shell_count, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->totals, capacity, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->parts, work->thread_count, err) != FIRN_OK) {
        firn_batch_work_free(work);
        return FIRN_NO_MEMORY;
    }
    *out = work;
    return FIRN_OK;
}

void firn_batch_work_free(firn_batch_work *work)
{
    if (!work)
        return;
    for (int i = 0; work->parts && i < work->thread_count; i++)
        firn_candidate_list_release(&work->parts[i].candidates);
    firn_candidate_list_release(&work->candidates);
    free(work->parts);
    free(work->particles);
    free(work->shift_prior);
    free(work->posteriors);
    free(work->residuals);
    free(work->totals);
    free(work);
}

/* ---- To the device ---- */

static int64_t part_start(int64_t count, int part, int part_count)
{
    return count * part / part_count;
}

/* Makes one list of the parts' candidates. */
static firn_status join_parts(firn_batch_work *work, int64_t count, int part_count, firn_error *err)
{
    firn_candidate_list *all = &work->candidates;
    all->count = 0;
    for (int p = 0; p < part_count; p++) {
        const batch_part *part = &work->parts[p];
        if (part->status != FIRN_OK) {
            *err = part->err;
            return part->status;
        }
        if (part->candidates.count == 0)
            continue;
        if (all->count + part->candidates.count > all->capacity) {
            int64_t capacity = all->count + (part_count - p + 1) * part->candidates.count;
            FIRN_TRY(FIRN_RESIZE(all->items, capacity, err));
            all->capacity = capacity;
        }
        memcpy(all->items + all->count, part->candidates.items,
               (size_t)part->candidates.count * sizeof *all->items);
        for (int64_t i = part_start(count, p, part_count); i < part_start(count, p + 1, part_count);
             i++) {
            work->particles[i].first_direction += all->count;
            work->particles[i].first_psi += all->count;
        }
        all->count += part->candidates.count;
    }
    return FIRN_OK;
}

static firn_status describe_batch(firn_batch_work *work, const firn_search_plan *plan,
                                  firn_id_list list, firn_error *err)
{
    int part_count = list.count > SMALL_BATCH ? work->thread_count : 1;
    int prior_count = firn_shift_prior_count(plan->step, &plan->model->shape);
#pragma omp parallel for if (part_count > 1)
    for (int p = 0; p < part_count; p++) {
        batch_part *part = &work->parts[p];
        int64_t end = part_start(list.count, p + 1, part_count);
        part->candidates.count = 0;
        part->status = FIRN_OK;
        for (int64_t i = part_start(list.count, p, part_count); i < end && !part->status; i++)
            part->status = firn_particle_describe(plan, list.ids[i], &work->particles[i],
                                                  work->shift_prior + i * prior_count,
                                                  &part->candidates, &part->err);
    }
    return join_parts(work, list.count, part_count, err);
}

/* ---- From the device ---- */

static firn_status check_posteriors(const firn_batch_work *work, const firn_search_plan *plan,
                                    int64_t count, firn_error *err)
{
    const firn_particles *particles = plan->data->particles;
    for (int64_t i = 0; i < count; i++) {
        const firn_posterior *p = &work->posteriors[i];
        int64_t id = work->particles[i].id;
        double all = p->log_evidence + p->best_weight + p->total_weight + p->shift_squared +
                     p->scale_cross + p->scale_power;
        for (int j = 0; j < plan->shell_count; j++)
            all += work->residuals[i * plan->shell_count + j];
        if (!isfinite(all) || p->total_weight <= 0)
            return firn_fail(err, FIRN_NUMERIC_ERROR,
                             "'%s' line %" PRId64 ": the probabilities of image %" PRId32
                             "@%s are not finite; check that image and its row, and that the "
                             "reference has the grey scale of the data or --firstiter_cc is given",
                             particles->path, particles->line[id], particles->image_index[id] + 1,
                             particles->stack_names[particles->stack[id]]);
    }
    return FIRN_OK;
}

static void add_to_sums(const firn_batch_work *work, const firn_search_plan *plan, int64_t count,
                        firn_statistics *sums)
{
    int64_t shells = plan->model->shape.shell_count;
    for (int64_t i = 0; i < count; i++) {
        const firn_batch_particle *particle = &work->particles[i];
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
        for (int j = 0; j < plan->modelled_shell_count; j++)
            sums->residual[particle->group * shells + plan->model_shell[j]] +=
                work->residuals[i * plan->shell_count + j];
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
        sum_transfer(&plan->search.imaging, &work->particles[i], shells,
                     work->residuals + i * shells);
    for (int64_t i = 0; i < count; i++)
        for (int j = 0; j < plan->modelled_shell_count; j++)
            sums->transfer[plan->model_shell[j]] += work->residuals[i * shells + j];
}

firn_status firn_batch_expect(firn_device *device, firn_batch_work *work,
                              const firn_search_plan *plan, firn_portion portion,
                              firn_statistics *sums, firn_error *err)
{
    int64_t count = portion.batch.count, shells = plan->shell_count;
    assert(count <= device->batch_size);
    FIRN_TRY(describe_batch(work, plan, portion.batch, err));
    firn_batch batch = {.count = (int)count,
                        .particles = work->particles,
                        .shift_prior = work->shift_prior,
                        .candidate_count = work->candidates.count,
                        .candidates = work->candidates.items,
                        .upcoming_count = (int)portion.upcoming.count,
                        .upcoming = portion.upcoming.ids};
    FIRN_TRY(device->backend->expect(device, &batch, work->posteriors, work->residuals, err));
    FIRN_TRY(check_posteriors(work, plan, count, err));

#pragma omp parallel for if (count > SMALL_BATCH)
    for (int64_t i = 0; i < count; i++)
        work->totals[i] = firn_particle_assign(plan, &work->particles[i], &work->posteriors[i],
                                               work->residuals + i * shells);
    add_to_sums(work, plan, count, sums);
    if (plan->data->premultiplied && plan->model->shape.half_count == 1)
        add_transfers(work, plan, count, sums);
    return FIRN_OK;
}
