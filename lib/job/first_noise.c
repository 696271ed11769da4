#include "job/first_noise.h"

#include <omp.h>

#include "base/alloc.h"
#include "base/pipeline.h"
#include "engine/particle.h"
#include "engine/statistics.h"
#include "io/particles/tilt_stacks.h"
#include "methods/helix/state.h"
#include "volume/map_file.h"
#include "volume/shells.h"

/* What one thread works with. */
typedef struct {
    firn_noise_sums sums;
    firn_fourier *fourier;
    float *image;                      /* on the grid of any optics group */
    firn_mask_value *mask;             /* likewise */
    const firn_geometry *masked;       /* for which the mask was made */
    firn_image_resampler **resamplers; /* [geometry], made at their first use */
    double *power;
    firn_status status;
    firn_error err;
} reader;

typedef struct {
    int64_t *ids, count;
    firn_first_averages *averages;
    reader *readers;
    int reader_count;
} reading;

static int64_t pixel_count(const firn_model_shape *shape)
{
    return (int64_t)shape->box_px * shape->box_px;
}

static int64_t spectrum_count(const firn_model_shape *shape)
{
    return (int64_t)shape->half_count * shape->optics_group_count;
}

static int64_t spectrum_of(const firn_model_source *source, int64_t id)
{
    return (int64_t)source->model->half_of[id] * source->model->shape.optics_group_count +
           source->data->particles->optics_group[id];
}

static firn_status create_sums(const firn_model_shape *shape, firn_noise_sums *sums,
                               firn_error *err)
{
    sums->block_length = pixel_count(shape) + spectrum_count(shape) * (1 + shape->shell_count);
    FIRN_TRY(FIRN_ALLOCATE(sums->block, sums->block_length, err));
    sums->image = sums->block;
    sums->counts = sums->image + pixel_count(shape);
    sums->power = sums->counts + spectrum_count(shape);
    return FIRN_OK;
}

static firn_status choose_images(const firn_model_source *source, reading *r, firn_error *err)
{
    const firn_model_shape *shape = &source->model->shape;
    int *taken = NULL, worker_count = firn_team_worker_count(source->team);
    FIRN_TRY(FIRN_ALLOCATE(r->ids, shape->particle_count / worker_count + 1, err));
    FIRN_TRY(FIRN_ALLOCATE(taken, spectrum_count(shape), err));
    for (int64_t id = 0, chosen = 0; id < shape->particle_count; id++) {
        if (taken[spectrum_of(source, id)] == source->image_count)
            continue;
        taken[spectrum_of(source, id)]++;
        if (chosen++ % worker_count == firn_team_worker(source->team))
            r->ids[r->count++] = id;
    }
    free(taken);
    return FIRN_OK;
}

static firn_status prepare_reading(const firn_model_source *source, reading *r, firn_error *err)
{
    const firn_model_shape *shape = &source->model->shape;
    FIRN_TRY(choose_images(source, r, err));
    int64_t widest = 2 * (int64_t)source->data->largest_shell_count;
    int thread_count = omp_get_max_threads();
    FIRN_TRY(FIRN_ALLOCATE(r->readers, thread_count, err));
    r->reader_count = thread_count;
    for (reader *one = r->readers; one < r->readers + thread_count; one++) {
        FIRN_TRY(create_sums(shape, &one->sums, err));
        FIRN_TRY(firn_fourier_create(shape->box_px, 2, &one->fourier, err));
        FIRN_TRY(FIRN_ALLOCATE(one->image, widest * widest, err));
        FIRN_TRY(FIRN_ALLOCATE(one->mask, widest * widest, err));
        FIRN_TRY(FIRN_ALLOCATE(one->resamplers, source->data->particles->geometry_count, err));
        FIRN_TRY(FIRN_ALLOCATE(one->power, shape->shell_count, err));
    }
    return FIRN_OK;
}

static void release_reading(int geometry_count, reading *r)
{
    for (int i = 0; i < r->reader_count; i++) {
        free(r->readers[i].sums.block);
        firn_fourier_free(r->readers[i].fourier);
        free(r->readers[i].image);
        for (int g = 0; r->readers[i].resamplers && g < geometry_count; g++)
            firn_image_resampler_free(r->readers[i].resamplers[g]);
        free((void *)r->readers[i].resamplers);
        free(r->readers[i].mask);
        free(r->readers[i].power);
    }
    free(r->readers);
    free(r->ids);
}

/* As in a search, but a segment's band lies along its psi prior. */
static void make_mask(const firn_model_source *source, int64_t id, firn_mask_value *mask)
{
    const firn_model *model = source->model;
    const firn_geometry *geometry = firn_particle_geometry(source->data->particles, id);
    int box = geometry->box_px;
    float radius_px = (float)(model->shape.diameter_angstrom / (2 * geometry->pixel_angstrom));
    float tube_px = (float)(source->options->tube_radius_angstrom / geometry->pixel_angstrom);
    firn_shift axis =
        firn_axis_at(firn_filament_psi_deg(source->data->particles, source->model, id));
    for (int y = 0; y < box; y++)
        for (int x = 0; x < box; x++)
            *mask++ = firn_image_mask(radius_px, tube_px, (float)source->options->mask_edge_px,
                                      axis, x - box / 2, y - box / 2);
}

static void mask_image(const firn_model_source *source, int64_t id, reader *one)
{
    const firn_geometry *geometry = firn_particle_geometry(source->data->particles, id);
    const firn_mask_value *mask = one->mask;
    int count = geometry->box_px * geometry->box_px;
    if (source->options->tube_radius_angstrom > 0 || one->masked != geometry)
        make_mask(source, id, one->mask);
    one->masked = geometry;
    double sum = 0, weight = 0;
    for (int i = 0; i < count; i++) {
        sum += mask[i].background * one->image[i];
        weight += mask[i].background;
    }
    float fill = weight > 0 ? (float)(sum / weight) : 0;
    for (int i = 0; i < count; i++)
        one->image[i] = mask[i].inside * one->image[i] + (1 - mask[i].inside) * fill;
}

static firn_status move_to_model_grid(const firn_model_source *source, int64_t id, reader *one)
{
    const firn_geometry *geometry = firn_particle_geometry(source->data->particles, id);
    firn_map_grid from = {geometry->box_px, geometry->pixel_angstrom};
    firn_map_grid to = {source->data->box_px, source->data->pixel_angstrom};
    if (fabs(from.pixel_angstrom - to.pixel_angstrom) <= FIRN_PIXEL_TOLERANCE_ANGSTROM)
        from.pixel_angstrom = to.pixel_angstrom;
    if (from.box_px == to.box_px && from.pixel_angstrom == to.pixel_angstrom)
        return FIRN_OK;
    const firn_particles *particles = source->data->particles;
    firn_image_resampler **resampler =
        &one->resamplers[particles->geometry_of_optics[particles->optics_group[id]]];
    if (!*resampler)
        FIRN_TRY(firn_image_resampler_create(from, to, resampler, &one->err));
    firn_image_resampler_apply(*resampler, one->image, one->image);
    return FIRN_OK;
}

/* The image is not cached: which rank keeps it, and where, is decided when all are loaded. */
static firn_status add_image(const firn_model_source *source, int64_t id, int k, reader *one)
{
    const firn_model_shape *shape = &source->model->shape;
    int64_t spectrum = spectrum_of(source, id), pixels = pixel_count(shape);
    FIRN_TRY(firn_pipeline_check_stop(&one->err));
    FIRN_TRY(
        firn_images_read_observation(source->data->images, id, k, true, one->image, &one->err));
    if (source->options->zero_mask)
        mask_image(source, id, one);
    FIRN_TRY(move_to_model_grid(source, id, one));
    for (int64_t i = 0; i < pixels; i++)
        one->sums.image[i] += one->image[i];
    firn_fourier_forward(one->fourier, one->image);
    firn_fourier_power(one->fourier, one->power);
    for (int j = 0; j < shape->shell_count; j++)
        one->sums.power[spectrum * shape->shell_count + j] += one->power[j];
    one->sums.counts[spectrum]++;
    return FIRN_OK;
}

static firn_status read_images(const firn_model_source *source, const reading *r,
                               firn_noise_sums *sums, firn_error *err)
{
#pragma omp parallel for
    for (int t = 0; t < r->reader_count; t++) {
        reader *one = &r->readers[t];
        int64_t end = r->count * (t + 1) / r->reader_count;
        for (int64_t i = r->count * t / r->reader_count; i < end && one->status == FIRN_OK; i++) {
            int64_t turn =
                i * firn_team_worker_count(source->team) + firn_team_worker(source->team);
            int count = firn_observation_count(source->data->particles, r->ids[i]);
            for (int k = 0; k < count && one->status == FIRN_OK; k++) {
                one->status = add_image(source, r->ids[i], k, one);
                if (one->status == FIRN_OK && r->averages)
                    one->status = firn_first_averages_add(r->averages, t, r->ids[i], k, turn,
                                                          one->image, &one->err);
            }
        }
    }
    for (const reader *one = r->readers; one < r->readers + r->reader_count; one++) {
        if (one->status != FIRN_OK) {
            *err = one->err;
            return firn_images_explain(source->data->images, one->status, err);
        }
        for (int64_t i = 0; i < sums->block_length; i++)
            sums->block[i] += one->sums.block[i];
    }
    return FIRN_OK;
}

firn_status firn_first_noise_sum(const firn_model_source *source, firn_first_averages *averages,
                                 firn_noise_sums *sums, firn_error *err)
{
    FIRN_TRY(create_sums(&source->model->shape, sums, err));
    if (!firn_team_works(source->team))
        return FIRN_OK;
    reading r = {.averages = averages};
    firn_status status = prepare_reading(source, &r, err);
    if (status == FIRN_OK)
        status = read_images(source, &r, sums, err);
    release_reading(source->data->particles->geometry_count, &r);
    return status;
}

/* A single image is its own mean and leaves nothing, so it keeps its whole power. */
static bool set_spectrum(const double *power, double count, const double *mean_power,
                         int shell_count, double *noise)
{
    for (int j = 0; j < shell_count; j++) {
        noise[j] = power[j] / count - mean_power[j];
        if (noise[j] < 1e-6 * mean_power[j])
            noise[j] = 0;
    }
    if (firn_noise_fill_gaps(noise, shell_count))
        return true;
    for (int j = 0; j < shell_count; j++)
        noise[j] = power[j] / count;
    return firn_noise_fill_gaps(noise, shell_count);
}

static firn_status set_half(const firn_noise_sums *sums, const double *mean_power, int half,
                            firn_model *model, firn_error *err)
{
    int64_t groups = model->shape.optics_group_count, shells = model->shape.shell_count;
    const double *counts = sums->counts + half * groups;
    double *noise = model->halves[half].noise, measured = 0;
    for (int g = 0; g < groups; g++) {
        if (counts[g] == 0)
            continue;
        measured++;
        if (!set_spectrum(sums->power + (half * groups + g) * shells, counts[g], mean_power,
                          (int)shells, noise + g * shells))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "the images of optics group %d are zero within the mask; check them "
                             "and --particle_diameter",
                             g + 1);
    }
    for (int j = 0; j < shells; j++) {
        double mean = firn_mean_noise(model, half, j) * (double)groups / measured;
        for (int g = 0; g < groups; g++)
            if (counts[g] == 0)
                noise[g * shells + j] = mean;
    }
    return FIRN_OK;
}

firn_status firn_first_noise_finish(const firn_noise_sums *sums, firn_model *model,

                                    firn_error *err)
{
    const firn_model_shape *shape = &model->shape;
    firn_fourier *fourier = NULL;
    float *mean = NULL;
    double *mean_power = NULL;
    double image_count = 0;
    for (int64_t i = 0; i < spectrum_count(shape); i++)
        image_count += sums->counts[i];

    firn_status status = firn_fourier_create(shape->box_px, 2, &fourier, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(mean, pixel_count(shape), err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(mean_power, shape->shell_count, err);
    if (status == FIRN_OK) {
        for (int64_t i = 0; i < pixel_count(shape); i++)
            mean[i] = (float)(sums->image[i] / image_count);
        firn_fourier_forward(fourier, mean);
        firn_fourier_power(fourier, mean_power);
    }
    for (int h = 0; status == FIRN_OK && h < shape->half_count; h++)
        status = set_half(sums, mean_power, h, model, err);
    free(mean_power);
    free(mean);
    firn_fourier_free(fourier);
    return status;
}

double firn_mean_noise(const firn_model *model, int half, int shell)
{
    double sum = 0;
    for (int64_t g = 0; g < model->shape.optics_group_count; g++)
        sum += model->halves[half].noise[g * model->shape.shell_count + shell];
    return sum / model->shape.optics_group_count;
}
