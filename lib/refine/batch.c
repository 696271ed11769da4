#include "refine/batch.h"

#include <assert.h>
#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "refine/priors.h"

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
    float *shift_prior; /* [particle][coarse shift] */
    firn_posterior *posteriors;
    float *residuals; /* [particle][shell] */
    firn_totals *totals;
    firn_candidate_list candidates;
    batch_part *parts;
    int thread_count;
};

firn_status firn_batch_work_create(const firn_refinement *job, int shift_count,
                                   firn_batch_work **out, firn_error *err)
{
    int64_t capacity = job->device->batch_size;
    firn_batch_work *work = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(work, 1, err));
    work->thread_count = omp_get_max_threads();
    if (FIRN_ALLOCATE(work->particles, capacity, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->shift_prior, capacity * shift_count, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->posteriors, capacity, err) != FIRN_OK ||
        FIRN_ALLOCATE(work->residuals, capacity * job->model->shape.shell_count, err) != FIRN_OK ||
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

/* An origin beyond the box leaves an empty image however far out it is. */
static int32_t whole_pixels(double origin_angstrom, const firn_geometry *geometry)
{
    double shift = round(origin_angstrom / geometry->pixel_angstrom);
    return (int32_t)fmax(-geometry->box_px, fmin(shift, geometry->box_px));
}

static firn_batch_particle describe_particle(const firn_search_plan *plan, int64_t id)
{
    const firn_particles *particles = plan->job->data.particles;
    const firn_geometry *geometry = firn_particle_geometry(particles, id);
    const firn_model *model = plan->job->model;
    const firn_half_model *half = &model->halves[plan->half];
    const firn_assignment *previous = &model->assignments[id];
    bool normalises = plan->job->settings->correct_norm;
    return (firn_batch_particle){
        .id = id,
        .group = particles->optics_group[id],
        .only_class = plan->step->splits_classes
                          ? firn_split_class(model->seed, id, model->shape.class_count)
                          : -1,
        .shift_x = whole_pixels(previous->origin_x_angstrom, geometry),
        .shift_y = whole_pixels(previous->origin_y_angstrom, geometry),
        .intensity = normalises ? (float)(half->norm_average / previous->norm_correction) : 1,
        .scale = (float)half->group_scale[particles->scale_group[id]],
        .ctf = particles->ctf[id]};
}

static firn_status describe_priors(const firn_search_plan *plan, firn_batch_particle *particle,
                                   float *shift_prior, batch_part *part)
{
    const firn_particles *particles = plan->job->data.particles;
    const firn_model *model = plan->job->model;
    int64_t id = particle->id;
    firn_offset_prior(plan->offsets, firn_origin_drift(particles, particle),
                      firn_particle_geometry(particles, id)->pixel_angstrom,
                      model->halves[plan->half].sigma_offset_angstrom, shift_prior);
    if (!model->sampling.local)
        return FIRN_OK;
    firn_euler centre = firn_local_centre(&model->sampling, particles, id, &model->assignments[id]);
    return firn_local_prior(&model->sampling, plan->job->directions, plan->search.grid.psi_count,
                            centre, &part->candidates, particle, &part->err);
}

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
#pragma omp parallel for if (part_count > 1)
    for (int p = 0; p < part_count; p++) {
        batch_part *part = &work->parts[p];
        int64_t end = part_start(list.count, p + 1, part_count);
        part->candidates.count = 0;
        part->status = FIRN_OK;
        for (int64_t i = part_start(list.count, p, part_count); i < end && !part->status; i++) {
            work->particles[i] = describe_particle(plan, list.ids[i]);
            part->status = describe_priors(plan, &work->particles[i],
                                           work->shift_prior + i * plan->offsets->count, part);
        }
    }
    return join_parts(work, list.count, part_count, err);
}

/* ---- From the device ---- */

static double sum_of(const float *values, int first, int end)
{
    double sum = 0;
    for (int i = first; i < end; i++)
        sum += values[i];
    return sum;
}

static firn_assignment best_sample(const firn_search_plan *plan,
                                   const firn_batch_particle *particle,
                                   const firn_posterior *posterior, const firn_matrix *orientation,
                                   const float *residual)
{
    const firn_refinement *job = plan->job;
    double pixel_angstrom =
        firn_particle_geometry(job->data.particles, particle->id)->pixel_angstrom;
    int first_outer = plan->search.imaging.plane->radius + 1;
    double inner = sum_of(residual, 0, first_outer);
    double outer = sum_of(residual, first_outer, job->model->shape.shell_count);
    firn_euler angles = firn_matrix_to_euler(orientation);
    firn_offset offset = plan->offsets->fine[posterior->fine_shift];
    firn_assignment best = {
        .rot_deg = angles.rot_deg,
        .tilt_deg = angles.tilt_deg,
        .psi_deg = angles.psi_deg,
        .origin_x_angstrom = particle->shift_x * pixel_angstrom + offset.x_angstrom,
        .origin_y_angstrom = particle->shift_y * pixel_angstrom + offset.y_angstrom,
        .norm_correction = job->model->assignments[particle->id].norm_correction,
        .log_likelihood = posterior->log_evidence,
        .max_probability = posterior->best_weight,
        .class_index = posterior->class_index,
        .significant_count = posterior->significant_count};
    if (!plan->step->correlation)
        best.log_likelihood -= outer / 2 + plan->log_normaliser[particle->group];
    if (job->settings->correct_norm && inner + outer > 0)
        best.norm_correction *=
            sqrt(2 * (inner + outer)) / job->model->halves[plan->half].norm_average;
    return best;
}

/* The sum of Gamma times the squared distance from the prior origin. */
static double offset_angstrom2(const firn_particles *particles, const firn_batch_particle *particle,
                               const firn_posterior *posterior)
{
    double pixel_angstrom = firn_particle_geometry(particles, particle->id)->pixel_angstrom;
    firn_drift d = firn_origin_drift(particles, particle);
    double squares = posterior->total_weight * (d.x_px * d.x_px + d.y_px * d.y_px) +
                     2 * (d.x_px * posterior->shift_x + d.y_px * posterior->shift_y) +
                     posterior->shift_squared;
    return squares * pixel_angstrom * pixel_angstrom;
}

/* Replaces the particle's assignment, and gives its share of the totals. */
static firn_totals assign(const firn_search_plan *plan, const firn_batch_particle *particle,
                          const firn_posterior *posterior, const float *residual)
{
    const firn_refinement *job = plan->job;
    firn_assignment *stored = &job->model->assignments[particle->id], old = *stored;
    firn_matrix before = firn_euler_to_matrix((firn_euler){old.rot_deg, old.tilt_deg, old.psi_deg});
    firn_matrix after = firn_grid_orientation(&plan->search.grid,
                                              plan->search.direction_pixel[posterior->direction],
                                              posterior->psi, posterior->child);
    *stored = best_sample(plan, particle, posterior, &after, residual);
    double dx = stored->origin_x_angstrom - old.origin_x_angstrom;
    double dy = stored->origin_y_angstrom - old.origin_y_angstrom;
    return (firn_totals){.particle_count = 1,
                         .weight = posterior->total_weight,
                         .max_probability = stored->max_probability,
                         .log_likelihood = stored->log_likelihood,
                         .norm_correction = stored->norm_correction,
                         .offset_angstrom2 =
                             offset_angstrom2(job->data.particles, particle, posterior),
                         .turn_deg = firn_orientation_distance_deg(job->symmetry, &before, &after),
                         .move_angstrom2 = dx * dx + dy * dy,
                         .class_changes = stored->class_index != old.class_index};
}

static firn_status check_posteriors(const firn_batch_work *work, const firn_refinement *job,
                                    int64_t count, firn_error *err)
{
    const firn_particles *particles = job->data.particles;
    int shells = job->model->shape.shell_count;
    for (int64_t i = 0; i < count; i++) {
        const firn_posterior *p = &work->posteriors[i];
        int64_t id = work->particles[i].id;
        double all = p->log_evidence + p->best_weight + p->total_weight + p->shift_squared +
                     p->scale_cross + p->scale_power +
                     sum_of(work->residuals + i * shells, 0, shells);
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

static void add_to_sums(const firn_batch_work *work, const firn_refinement *job, int64_t count,
                        firn_statistics *sums)
{
    int64_t shells = job->model->shape.shell_count;
    for (int64_t i = 0; i < count; i++) {
        const firn_batch_particle *particle = &work->particles[i];
        const firn_posterior *posterior = &work->posteriors[i];
        int scale_group = job->data.particles->scale_group[particle->id];
        firn_totals_add(sums->totals, &work->totals[i]);
        sums->optics_weight[particle->group] += posterior->total_weight;
        sums->scale_cross[scale_group] += posterior->scale_cross;
        sums->scale_power[scale_group] += posterior->scale_power;
        for (int j = 0; j < shells; j++)
            sums->residual[particle->group * shells + j] += work->residuals[i * shells + j];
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
    int shells = plan->job->model->shape.shell_count;
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        sum_transfer(&plan->search.imaging, &work->particles[i], shells,
                     work->residuals + i * shells);
    for (int64_t i = 0; i < count * shells; i++)
        sums->transfer[i % shells] += work->residuals[i];
}

firn_status firn_batch_expect(firn_batch_work *work, const firn_search_plan *plan,
                              firn_portion portion, firn_statistics *sums, firn_error *err)
{
    const firn_refinement *job = plan->job;
    int64_t count = portion.batch.count, shells = job->model->shape.shell_count;
    assert(count <= job->device->batch_size);
    FIRN_TRY(describe_batch(work, plan, portion.batch, err));
    firn_batch batch = {.count = (int)count,
                        .particles = work->particles,
                        .shift_prior = work->shift_prior,
                        .candidate_count = work->candidates.count,
                        .candidates = work->candidates.items,
                        .upcoming_count = (int)portion.upcoming.count,
                        .upcoming = portion.upcoming.ids};
    FIRN_TRY(
        job->device->backend->expect(job->device, &batch, work->posteriors, work->residuals, err));
    FIRN_TRY(check_posteriors(work, job, count, err));

#pragma omp parallel for if (count > SMALL_BATCH)
    for (int64_t i = 0; i < count; i++)
        work->totals[i] =
            assign(plan, &work->particles[i], &work->posteriors[i], work->residuals + i * shells);
    add_to_sums(work, job, count, sums);
    if (job->data.premultiplied && !job->settings->split_halves)
        add_transfers(work, plan, count, sums);
    return FIRN_OK;
}
