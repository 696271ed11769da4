#include "engine/priors.h"

#include "base/random.h"
#include "engine/sampling.h"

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

firn_status firn_prior_end_directions(const firn_directions *directions, int relax_order,
                                      firn_candidate_list *list, firn_batch_particle *particle,
                                      firn_error *err)
{
    if (directions && relax_order > 1)
        FIRN_TRY(
            firn_relax_directions(directions, relax_order, particle->first_direction, list, err));
    particle->direction_count = scale_to_unit_mean(list, particle->first_direction);
    particle->first_psi = list->count;
    return FIRN_OK;
}

void firn_prior_end_psis(firn_candidate_list *list, firn_batch_particle *particle)
{
    particle->psi_count = scale_to_unit_mean(list, particle->first_psi);
}

firn_status firn_local_prior(const firn_engine_options *options, const firn_sampling *sampling,
                             const firn_directions *directions, int psi_count, firn_euler centre,
                             firn_candidate_list *list, firn_batch_particle *particle,
                             firn_error *err)
{
    particle->first_direction = list->count;
    FIRN_TRY(directions ? firn_local_directions(directions, centre, sampling->sigma_rot_deg,
                                                sampling->sigma_tilt_deg, list, err)
                        : firn_local_psis(1, 0, 0, list, err)); /* index 0, with all the weight */
    FIRN_TRY(firn_prior_end_directions(directions, options->relax_order, list, particle, err));
    FIRN_TRY(firn_multimodal_psis(psi_count, centre.psi_deg, sampling->sigma_psi_deg,
                                  options->bimodal_psi ? 2 : 1, list, err));
    firn_prior_end_psis(list, particle);
    return FIRN_OK;
}

static double given_or(const double *column, int64_t id, double otherwise)
{
    return column && !isnan(column[id]) ? column[id] : otherwise;
}

firn_euler firn_local_centre(const firn_sampling *sampling, const firn_particles *particles,
                             int64_t id, const firn_assignment *previous)
{
    if (firn_sampling_restrains_all(sampling))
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

/* What multiplies the square along each axis. */
typedef struct {
    double x, y;
} steepness;

static steepness steepness_of(double pixel_angstrom, firn_offset sigma, firn_drift drift)
{
    return (steepness){drift.y_only ? 0 : 0.5 * pow(pixel_angstrom / sigma.x_angstrom, 2),
                       0.5 * pow(pixel_angstrom / sigma.y_angstrom, 2)};
}

static double mixed_exponent(firn_offset offset, firn_drift drift, steepness s)
{
    double x = drift.x_px + offset.x_angstrom, y = drift.y_px + offset.y_angstrom;
    return s.x * x * x + s.y * y * y;
}

void firn_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                       firn_offset sigma, float *prior)
{
    steepness s = steepness_of(pixel_angstrom, sigma, drift);
    double nearest = INFINITY, sum = 0;
    for (int t = 0; t < offsets->count; t++)
        nearest = fmin(nearest, mixed_exponent(offsets->plain[t], drift, s));
    for (int t = 0; t < offsets->count; t++) {
        prior[t] = (float)(nearest - mixed_exponent(offsets->plain[t], drift, s));
        sum += expf(prior[t]);
    }
    float log_mean = (float)log(sum / offsets->count);
    for (int t = 0; t < offsets->count; t++)
        prior[t] -= log_mean;
}

static float log_mean_of(const float *priors, int count)
{
    float highest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        highest = priors[i] > highest ? priors[i] : highest;
    for (int i = 0; i < count; i++)
        sum += expf(priors[i] - highest);
    return highest + logf(sum / (float)count);
}

/* NULL unless the drift is in the table. */
static _Atomic float *place_of(firn_class_prior_means *means, firn_drift drift)
{
    bool listed = fmax(fabs(drift.x_px), fabs(drift.y_px)) <= FIRN_LISTED_DRIFT_PX &&
                  drift.x_px == floor(drift.x_px) && drift.y_px == floor(drift.y_px);
    return listed ? &means->log_mean[(int)drift.y_px + FIRN_LISTED_DRIFT_PX]
                                    [(int)drift.x_px + FIRN_LISTED_DRIFT_PX]
                  : NULL;
}

void firn_class_offset_prior(const firn_offsets *offsets, firn_drift drift, double pixel_angstrom,
                             firn_offset sigma, const firn_half_model *half, int class_count,
                             firn_class_prior_means *means, float *prior)
{
    steepness s = steepness_of(pixel_angstrom, sigma, drift);
    int count = class_count * offsets->count;
    for (int c = 0; c < class_count; c++) {
        firn_offset centre = half->classes[c].summary.mean_offset;
        firn_drift own = {.x_px = drift.x_px - centre.x_angstrom,
                          .y_px = drift.y_px - centre.y_angstrom};
        float *row = prior + c * offsets->count;
#pragma omp simd
        for (int t = 0; t < offsets->count; t++)
            row[t] = (float)-mixed_exponent(offsets->plain[t], own, s);
    }
    _Atomic float *known = place_of(means, drift);
    float log_mean = known ? *known : 0;
    if (log_mean == 0) {
        log_mean = log_mean_of(prior, count);
        if (known)
            *known = log_mean;
    }
#pragma omp simd
    for (int i = 0; i < count; i++)
        prior[i] -= log_mean;
}

int firn_split_class(uint32_t seed, int64_t id, int class_count)
{
    firn_draw_key key = {seed, FIRN_DRAW_CLASS_SPLIT, 0, id};
    return (int)(class_count * firn_random_uniform(key, 0));
}
