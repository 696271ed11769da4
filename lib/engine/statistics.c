#include "engine/statistics.h"

#include "base/alloc.h"
#include "base/sort.h"
#include "volume/image_math.h"

enum { TOTALS_LENGTH = sizeof(firn_totals) / sizeof(double) };

#define NEGLIGIBLE_NOISE 1e-14
#define PREMULTIPLIED_NOISE_FLOOR 1e-15
#define SMALLEST_OFFSET_VARIANCE_ANGSTROM2 2.0
#define LARGEST_SCALE_RATIO 5.0

firn_status firn_statistics_create(const firn_model *model, firn_statistics *sums, firn_error *err)
{
    const firn_model_shape *shape = &model->shape;
    int64_t residual_length = (int64_t)shape->optics_group_count * shape->shell_count;
    sums->block_length = TOTALS_LENGTH + residual_length + shape->optics_group_count +
                         2 * (int64_t)shape->scale_group_count + shape->shell_count +
                         (int64_t)shape->class_count * (model->direction_count + 2);
    FIRN_TRY(FIRN_ALLOCATE(sums->block, sums->block_length, err));
    sums->totals = (firn_totals *)sums->block;
    sums->residual = sums->block + TOTALS_LENGTH;
    sums->optics_weight = sums->residual + residual_length;
    sums->scale_cross = sums->optics_weight + shape->optics_group_count;
    sums->scale_power = sums->scale_cross + shape->scale_group_count;
    sums->transfer = sums->scale_power + shape->scale_group_count;
    sums->direction_weight = sums->transfer + shape->shell_count;
    sums->class_offset =
        sums->direction_weight + (int64_t)shape->class_count * model->direction_count;
    return FIRN_OK;
}

void firn_statistics_release(firn_statistics *sums)
{
    free(sums->block);
    *sums = (firn_statistics){0};
}

void firn_totals_add(firn_totals *totals, const firn_totals *more)
{
    totals->particle_count += more->particle_count;
    totals->weight += more->weight;
    totals->max_probability += more->max_probability;
    totals->log_likelihood += more->log_likelihood;
    totals->norm_correction += more->norm_correction;
    totals->offset_angstrom2 += more->offset_angstrom2;
    totals->turn_deg += more->turn_deg;
    totals->move_angstrom2 += more->move_angstrom2;
    totals->class_changes += more->class_changes;
}

void firn_statistics_add(firn_statistics *sums, const firn_statistics *more)
{
    for (int64_t i = 0; i < sums->block_length; i++)
        sums->block[i] += more->block[i];
}

double firn_statistics_class_weight(const firn_statistics *sums, const firn_model *model,
                                    int class_index)
{
    const double *weights = sums->direction_weight + (int64_t)class_index * model->direction_count;
    double sum = 0;
    for (int32_t d = 0; d < model->direction_count; d++)
        sum += weights[d];
    return sum;
}

firn_changes firn_totals_changes(const firn_totals *totals)
{
    double count = totals->particle_count;
    return (firn_changes){.orientation_deg = totals->turn_deg / count,
                          .offset_angstrom = sqrt(totals->move_angstrom2 / (2 * count)),
                          .class_share = totals->class_changes / count};
}

bool firn_noise_fill_gaps(double *noise, int shell_count)
{
    int first = 0;
    while (first < shell_count && noise[first] <= 0)
        first++;
    if (first == shell_count)
        return false;
    for (int j = 0; j < shell_count; j++)
        if (noise[j] <= 0)
            noise[j] = noise[j < first ? first : j - 1];
    return true;
}

void firn_count_shell_pixels(int box_px, double *counts)
{
    for (int j = 0; j <= box_px / 2; j++)
        counts[j] = 0;
    for (int y = 0; y < box_px; y++) {
        for (int kx = 0; kx <= box_px / 2; kx++) {
            int shell = firn_half_disc_shell(kx, firn_frequency(y, box_px), box_px);
            if (shell >= 0)
                counts[shell]++;
        }
    }
}

void firn_statistics_mean_transfer(const firn_statistics *sums, int box_px, double *mean)
{
    firn_count_shell_pixels(box_px, mean);
    for (int j = 0; j <= box_px / 2; j++)
        mean[j] = sums->transfer[j] / (mean[j] * sums->totals->weight);
}

static double blend(firn_updates updates, double old, double estimate)
{
    return updates.memory > 0 ? updates.memory * old + (1 - updates.memory) * estimate : estimate;
}

/* A group without particles in this half keeps its spectrum. */
static firn_status update_noise(const firn_statistics *sums, firn_updates updates,
                                const firn_model_shape *shape, firn_half_model *half,
                                firn_error *err)
{
    int shells = shape->shell_count;
    double *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, shells, err));
    firn_count_shell_pixels(shape->box_px, pixels);
    for (int64_t g = 0; g < shape->optics_group_count; g++) {
        double *noise = half->noise + g * shells;
        for (int j = 0; j < shells && sums->optics_weight[g] > 0; j++) {
            double value =
                blend(updates, noise[j],
                      sums->residual[g * shells + j] / (2 * pixels[j] * sums->optics_weight[g]));
            if (updates.premultiplied)
                value = fmax(value, PREMULTIPLIED_NOISE_FLOOR);
            if (value < NEGLIGIBLE_NOISE && j > 0 && noise[j - 1] > NEGLIGIBLE_NOISE)
                value = noise[j - 1];
            if (value > 0)
                noise[j] = value;
        }
    }
    free(pixels);
    return FIRN_OK;
}

static firn_status update_scales(const firn_statistics *sums, firn_updates updates, int count,
                                 firn_half_model *half, firn_error *err)
{
    double *scales = half->group_scale, *sorted = NULL;
    FIRN_TRY(FIRN_ALLOCATE(sorted, count, err));
    for (int g = 0; g < count; g++)
        sorted[g] = scales[g] =
            blend(updates, scales[g],
                  sums->scale_power[g] > 0 ? sums->scale_cross[g] / sums->scale_power[g] : 1);
    firn_sort_reals(sorted, count);
    double median = sorted[count / 2], sum = 0, particles = 0;
    free(sorted);

    /* Images that mostly oppose the reference say nothing about their scale. */
    for (int g = 0; g < count; g++) {
        scales[g] = median > 0 ? fmin(fmax(scales[g], median / LARGEST_SCALE_RATIO),
                                      median * LARGEST_SCALE_RATIO)
                               : 1;
        sum += scales[g] * (double)half->group_particle_count[g];
        particles += (double)half->group_particle_count[g];
    }
    for (int g = 0; g < count; g++)
        scales[g] *= particles / sum;
    return FIRN_OK;
}

static void update_class_weights(const firn_statistics *sums, firn_updates updates,
                                 const firn_model *model, firn_half_model *half)
{
    for (int64_t c = 0; c < model->shape.class_count; c++) {
        double class_weight = 0;
        for (int64_t i = c * model->direction_count; i < (c + 1) * model->direction_count; i++) {
            double weight = sums->direction_weight[i] / sums->totals->weight;
            if (!updates.keep_directions)
                half->direction_weight[i] = blend(updates, half->direction_weight[i], weight);
            class_weight += weight;
        }
        half->classes[c].summary.weight =
            blend(updates, half->classes[c].summary.weight, class_weight);
    }
}

/* The particles' sums of squares are about zero; this moves them to each class's centre. As in
 * RELION, a centre is the mean origin times the share of its class, and is a number in angstrom
 * that the prior takes for pixels. */
static double update_class_offsets(const firn_statistics *sums, firn_updates updates,
                                   const firn_model *model, firn_half_model *half)
{
    double squares = sums->totals->offset_angstrom2, total = sums->totals->weight;
    for (int c = 0; c < model->shape.class_count; c++) {
        firn_offset *mean = &half->classes[c].summary.mean_offset;
        const double *sum = sums->class_offset + (int64_t)2 * c;
        double x = mean->x_angstrom * model->shape.pixel_angstrom,
               y = mean->y_angstrom * model->shape.pixel_angstrom;
        double weight = firn_statistics_class_weight(sums, model, c);
        squares += (x * x + y * y) * weight - 2 * (x * sum[0] + y * sum[1]);
        *mean = (firn_offset){blend(updates, mean->x_angstrom, sum[0] / total),
                              blend(updates, mean->y_angstrom, sum[1] / total)};
        if (weight == 0)
            *mean = (firn_offset){0, 0};
    }
    return squares;
}

firn_status firn_statistics_update(const firn_statistics *sums, firn_updates updates,
                                   const firn_model *model, firn_half_model *half, firn_error *err)
{
    const firn_totals *totals = sums->totals;
    update_class_weights(sums, updates, model, half);
    half->average_pmax = totals->max_probability / totals->weight;
    half->log_likelihood = totals->log_likelihood / (updates.correlation ? totals->weight : 1);
    if (updates.norm)
        half->norm_average =
            blend(updates, half->norm_average, totals->norm_correction / totals->weight);
    double squares = updates.class_offsets ? update_class_offsets(sums, updates, model, half)
                                           : totals->offset_angstrom2;
    int axes = model->shape.has_tilts ? 3 : 2;
    double variance =
        blend(updates, pow(half->sigma_offset_angstrom, 2), squares / (axes * totals->weight));
    if (updates.offset)
        half->sigma_offset_angstrom = sqrt(fmax(variance, SMALLEST_OFFSET_VARIANCE_ANGSTROM2));
    if (updates.noise)
        FIRN_TRY(update_noise(sums, updates, &model->shape, half, err));
    if (updates.scale)
        FIRN_TRY(update_scales(sums, updates, model->shape.scale_group_count, half, err));
    return FIRN_OK;
}
