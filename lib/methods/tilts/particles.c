#include "methods/tilts/particles.h"

#include <inttypes.h>

#include "engine/particle.h"
#include "io/particles/tilt_stacks.h"

/* ---- To the device ---- */

static firn_shift3 drift_of(const firn_search_plan *base, int64_t id, firn_vector origin)
{
    const firn_particles *particles = base->data->particles;
    const double *priors[3] = {particles->origin_x_prior_angstrom,
                               particles->origin_y_prior_angstrom,
                               particles->origin_z_prior_angstrom};
    double angstrom[3] = {origin.x, origin.y, origin.z};
    firn_shift3 drift;
    for (int i = 0; i < 3; i++) {
        double centre = priors[i] && !isnan(priors[i][id]) ? priors[i][id] : 0;
        drift.v[i] = (float)((angstrom[i] - centre) / base->pixel_angstrom);
    }
    return drift;
}

static float shift_prior_base(const firn_tilt_plan *plan, firn_shift3 drift)
{
    float highest = -INFINITY, sum = 0;
    for (int t = 0; t < plan->shift_count; t++)
        highest = fmaxf(highest, firn_tilt_shift_prior(plan, drift, plan->plain[t]));
    for (int t = 0; t < plan->shift_count; t++)
        sum += expf(firn_tilt_shift_prior(plan, drift, plan->plain[t]) - highest);
    return -highest - logf(sum / (float)plan->shift_count);
}

firn_status firn_tilt_describe(firn_tilt_lane *lane, int m, int64_t id,
                               firn_tilt_particle *particle, firn_tilt_image *images,
                               firn_error *err)
{
    const firn_search_plan *base = lane->plan->base;
    const firn_particles *particles = base->data->particles;
    const firn_assignment *pose = &base->model->assignments[id];
    firn_vector origin = {pose->origin_x_angstrom, pose->origin_y_angstrom,
                          pose->origin_z_angstrom};
    firn_tilt_member *member = &lane->members[m];
    *member = (firn_tilt_member){.drift = drift_of(base, id, origin)};
    member->shift_prior_base = shift_prior_base(lane->plan, member->drift);
    /* The values take the engine's priors on shifts in a plane, which nothing reads. */
    FIRN_TRY(FIRN_LIST_RESERVE(lane->values, base->search.shift_count, err));
    FIRN_TRY(firn_particle_describe(base, id, &member->described, lane->values.items,
                                    &lane->candidates, err));
    *particle =
        (firn_tilt_particle){id, member->described.group, particle->first_image,
                             firn_observation_count(particles, id), member->described.scale};
    for (int k = 0; k < particle->image_count; k++) {
        firn_observation seen = firn_particle_observation(particles, id, k, origin);
        firn_vector shift = firn_matrix_apply(&seen.projection, origin);
        images[particle->first_image + k] = (firn_tilt_image){
            firn_turn_of(&seen.projection),
            {(float)(shift.x / base->pixel_angstrom), (float)(shift.y / base->pixel_angstrom)},
            seen.ctf,
            base->data->ctf_mode.enabled ? seen.dose_per_angstrom2 : 0,
            seen.bfactor_per_dose,
            m,
            particles->tilts->first[id] + k};
    }
    return FIRN_OK;
}

/* ---- From the device ---- */

static firn_totals assign(const firn_tilt_plan *plan, const firn_tilt_member *member,
                          const float *residual, int image_count)
{
    const firn_search_plan *base = plan->base;
    firn_assignment *best = &base->model->assignments[member->described.id], old = *best;
    firn_totals totals =
        firn_particle_assign(base, &member->described, &member->posterior, residual);
    /* The engine has moved the origin in a plane, and subtracted one image's terms. */
    double evidence = member->posterior.log_evidence, unit = base->pixel_angstrom;
    totals.log_likelihood = best->log_likelihood =
        evidence + image_count * (best->log_likelihood - evidence);
    best->origin_x_angstrom = old.origin_x_angstrom + unit * member->shift.v[0];
    best->origin_y_angstrom = old.origin_y_angstrom + unit * member->shift.v[1];
    best->origin_z_angstrom = old.origin_z_angstrom + unit * member->shift.v[2];
    totals.move_angstrom2 = unit * unit * firn_shift3_squared(member->shift, (firn_shift3){0});
    totals.offset_angstrom2 = unit * unit * member->drift_squares;
    return totals;
}

firn_status firn_tilt_assign(const firn_tilt_plan *plan, firn_tilt_member *member, float *totals,
                             firn_statistics *sums, firn_error *err)
{
    const firn_search_plan *base = plan->base;
    const firn_particles *particles = base->data->particles;
    const firn_plane *plane = plan->search->imaging.plane;
    firn_posterior *posterior = &member->posterior;
    int64_t id = member->described.id, group = member->described.group;
    int image_count = firn_observation_count(particles, id);
    const float *power = totals + firn_tilt_spectrum_index(plane->box_px, FIRN_TILT_POWER);
    const float *transfer = totals + firn_tilt_spectrum_index(plane->box_px, FIRN_TILT_TRANSFER);
    float *residual = totals + firn_tilt_spectrum_index(plane->box_px, FIRN_TILT_RESIDUAL);
    double all = posterior->log_evidence;
    for (int i = 0; i < firn_tilt_total_count(plane->box_px); i++)
        all += totals[i];
    if (!isfinite(all) || !(posterior->total_weight > 0))
        return firn_fail(
            err, FIRN_NUMERIC_ERROR,
            "'%s' line %" PRId64 ": the probabilities of %s are not finite; check that "
            "stack and its row, and that the reference has the grey scale of the data "
            "or --firstiter_cc is given",
            particles->path, particles->line[id], particles->stack_names[particles->stack[id]]);
    for (int j = 0; j < base->shell_count; j++)
        residual[j] =
            fmaxf(0, residual[j] + power[j] * (j <= plane->radius ? posterior->total_weight : 1)) /
            (float)image_count;
    posterior->log_evidence = plane->correlation
                                  ? posterior->log_evidence / image_count
                                  : posterior->log_evidence - totals[FIRN_TILT_CONSTANT];
    firn_totals own = assign(plan, member, residual, image_count);
    bool premultiplied = plan->search->imaging.groups[group].premultiplied;
#pragma omp critical(firn_tilt_sums)
    {
        firn_totals_add(sums->totals, &own);
        sums->optics_weight[group] += posterior->total_weight;
        sums->scale_cross[particles->scale_group[id]] += totals[FIRN_TILT_SCALE_CROSS];
        sums->scale_power[particles->scale_group[id]] += totals[FIRN_TILT_SCALE_POWER];
        for (int j = 0; j < base->modelled_shell_count; j++) {
            sums->residual[group * base->model->shape.shell_count + base->model_shell[j]] +=
                residual[j];
            sums->transfer[base->model_shell[j]] +=
                premultiplied ? transfer[j] / (float)image_count : 0;
        }
    }
    return FIRN_OK;
}
