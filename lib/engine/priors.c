#include "engine/priors.h"

#include "base/random.h"

void firn_direction_prior(const double *weights, const bool *class_active, int class_count,
                          int32_t direction_count, float *prior)
{
    int64_t pair_count = (int64_t)class_count * direction_count;
    double sum = 0;
    for (int64_t i = 0; i < pair_count; i++)
        sum += weights[i];
    for (int64_t i = 0; i < pair_count; i++)
        prior[i] = class_active[i / direction_count] && weights[i] > 0
                       ? (float)log(weights[i] * (double)pair_count / sum)
                       : -INFINITY;
}

void firn_class_prior(const firn_class_model *classes, int class_count, float *prior)
{
    double sum = 0;
    for (int c = 0; c < class_count; c++)
        sum += classes[c].summary.weight;
    for (int c = 0; c < class_count; c++)
        prior[c] = classes[c].summary.weight > 0
                       ? (float)log(classes[c].summary.weight * class_count / sum)
                       : -INFINITY;
}

/* Takes the candidates from `first` on from a sum of 1 to a mean of 1, and counts them. */
static int32_t scale_to_unit_mean(firn_candidate_list *list, int64_t first)
{
    float log_count = logf((float)(list->count - first));
    for (int64_t i = first; i < list->count; i++)
        list->items[i].prior += log_count;
    return (int32_t)(list->count - first);
}

static firn_status end_directions(const firn_settings *settings, const firn_directions *directions,
                                  firn_candidate_list *list, firn_batch_particle *particle,
                                  firn_error *err)
{
    if (settings->engine.relax_order > 1)
        FIRN_TRY(firn_relax_directions(directions, settings->engine.relax_order,
                                       particle->first_direction, list, err));
    particle->direction_count = scale_to_unit_mean(list, particle->first_direction);
    particle->first_psi = list->count;
    return FIRN_OK;
}

static firn_status add_psis(const firn_settings *settings, const firn_sampling *sampling,
                            int psi_count, double centre_psi_deg, firn_candidate_list *list,
                            firn_batch_particle *particle, firn_error *err)
{
    FIRN_TRY((settings->engine.bimodal_psi ? firn_bimodal_psis : firn_local_psis)(
        psi_count, centre_psi_deg, sampling->sigma_psi_deg, list, err));
    particle->psi_count = scale_to_unit_mean(list, particle->first_psi);
    return FIRN_OK;
}

firn_status firn_local_prior(const firn_settings *settings, const firn_sampling *sampling,
                             const firn_directions *directions, int psi_count, firn_euler centre,
                             firn_candidate_list *list, firn_batch_particle *particle,
                             firn_error *err)
{
    particle->first_direction = list->count;
    FIRN_TRY(firn_local_directions(directions, centre, sampling->sigma_rot_deg,
                                   sampling->sigma_tilt_deg, list, err));
    FIRN_TRY(end_directions(settings, directions, list, particle, err));
    return add_psis(settings, sampling, psi_count, centre.psi_deg, list, particle, err);
}

firn_status firn_planar_prior(const firn_settings *settings, const firn_sampling *sampling,
                              int psi_count, double centre_psi_deg, firn_candidate_list *list,
                              firn_batch_particle *particle, firn_error *err)
{
    particle->first_direction = list->count;
    particle->direction_count = 1;
    FIRN_TRY(firn_local_psis(1, 0, 0, list, err)); /* index 0, with all the weight */
    particle->first_psi = list->count;
    return add_psis(settings, sampling, psi_count, centre_psi_deg, list, particle, err);
}

firn_status firn_segment_prior(const firn_settings *settings, const firn_helix_prior *prior,
                               const firn_directions *directions, int psi_count,
                               firn_candidate_list *list, firn_batch_particle *particle,
                               firn_error *err)
{
    particle->first_direction = list->count;
    FIRN_TRY(firn_helix_directions(directions, prior, list, err));
    FIRN_TRY(end_directions(settings, directions, list, particle, err));
    FIRN_TRY(firn_helix_psis(psi_count, prior, list, err));
    particle->psi_count = scale_to_unit_mean(list, particle->first_psi);
    return FIRN_OK;
}

static double given_or(const double *column, int64_t id, double otherwise)
{
    return column && !isnan(column[id]) ? column[id] : otherwise;
}

firn_euler firn_local_centre(const firn_sampling *sampling, const firn_particles *particles,
                             int64_t id, const firn_assignment *previous)
{
    if (sampling->sigma_rot_deg > 0 && sampling->sigma_tilt_deg > 0 && sampling->sigma_psi_deg > 0)
        return (firn_euler){previous->rot_deg, previous->tilt_deg, previous->psi_deg};
    return (firn_euler){given_or(particles->rot_prior_deg, id, previous->rot_deg),
                        given_or(particles->tilt_prior_deg, id, previous->tilt_deg),
                        given_or(particles->psi_prior_deg, id, previous->psi_deg)};
}

firn_drift firn_origin_drift(const firn_particles *particles, const firn_batch_particle *particle)
{
    int64_t id = particle->id;
    double pixel_angstrom = firn_particle_geometry(particles, id)->pixel_angstrom;
    double x_px = given_or(particles->origin_x_prior_angstrom, id, 0) / pixel_angstrom;
    double y_px = given_or(particles->origin_y_prior_angstrom, id, 0) / pixel_angstrom;
    return (firn_drift){.x_px = particle->shift_x - x_px + particle->fraction.x,
                        .y_px = particle->shift_y - y_px + particle->fraction.y};
}

firn_drift firn_filament_drift(firn_drift drift, const firn_batch_particle *particle)
{
    firn_shift turned = firn_filament_frame(particle->axis, (float)drift.x_px, (float)drift.y_px);
    return (firn_drift){turned.x, turned.y, true};
}

static double mixed_square(firn_offset offset, firn_drift drift)
{
    double x = drift.x_px + offset.x_angstrom, y = drift.y_px + offset.y_angstrom;
    return drift.across_only ? y * y : x * x + y * y;
}

void firn_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                       double sigma_angstrom, float *prior)
{
    double steepness = 0.5 * pow(pixel_angstrom / sigma_angstrom, 2), nearest = INFINITY, sum = 0;
    for (int t = 0; t < offsets->count; t++)
        nearest = fmin(nearest, mixed_square(offsets->plain[t], drift));
    for (int t = 0; t < offsets->count; t++) {
        prior[t] = (float)(steepness * (nearest - mixed_square(offsets->plain[t], drift)));
        sum += expf(prior[t]);
    }
    float log_mean = (float)log(sum / offsets->count);
    for (int t = 0; t < offsets->count; t++)
        prior[t] -= log_mean;
}

void firn_class_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                             const firn_half_model *half, int class_count, float *prior)
{
    double steepness = 0.5 * pow(pixel_angstrom / half->sigma_offset_angstrom, 2);
    int count = class_count * offsets->count;
    float highest = -INFINITY, sum = 0;
    for (int c = 0, i = 0; c < class_count; c++) {
        firn_offset centre = half->classes[c].summary.mean_offset;
        firn_drift own = {.x_px = drift.x_px - centre.x_angstrom,
                          .y_px = drift.y_px - centre.y_angstrom};
        for (int t = 0; t < offsets->count; t++, i++) {
            prior[i] = (float)(-steepness * mixed_square(offsets->plain[t], own));
            highest = prior[i] > highest ? prior[i] : highest;
        }
    }
    for (int i = 0; i < count; i++)
        sum += expf(prior[i] - highest);
    float log_mean = highest + logf(sum / (float)count);
    for (int i = 0; i < count; i++)
        prior[i] -= log_mean;
}

int firn_split_class(uint32_t seed, int64_t id, int class_count)
{
    firn_draw_key key = {seed, FIRN_DRAW_CLASS_SPLIT, 0, id};
    return (int)(class_count * firn_random_uniform(key, 0));
}
