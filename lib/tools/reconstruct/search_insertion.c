/* A search with one orientation and one shift gives that pose all the weight, whatever the
 * reference is. With a noise variance of 1 the sums are then those of a plain reconstruction. */
#include "base/buffer.h"
#include "geometry/grid.h"
#include "tools/reconstruct/insertion.h"

typedef struct {
    firn_batch_sink base;
    firn_insertion_job job;
    firn_reference *reference;
    int geometry; /* of the search that has begun, or -1 */
    firn_search search;
    firn_pool pool;
    firn_group_optics *groups;
    float *noise_weight, *shift_prior, *residuals;
    bool *scale_shells;
    firn_batch_particle *particles;
    firn_posterior *posteriors;
} searcher;

static const firn_shift no_shift = {0, 0};
static const firn_candidate only_candidate = {0, 0};
static const int32_t only_direction = 0;
static const bool is_active = true;

/* The zero frequency is not inserted, so images lose their mean. */
static firn_status read_image(void *context, int64_t id, bool kept, float *image, firn_error *err)
{
    const firn_views *views = context;
    int box = firn_particle_geometry(views->particles, id)->box_px;
    FIRN_TRY(firn_images_read(views->images, id, kept, image, err));
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < box * box; i++)
        sum += image[i];
    float mean = (float)(sum / (box * box));
    for (int i = 0; i < box * box; i++)
        image[i] -= mean;
    return FIRN_OK;
}

firn_image_source firn_search_image_source(firn_views *views)
{
    return (firn_image_source){.context = views, .read = read_image};
}

static firn_status finish(firn_batch_sink *sink, firn_error *err)
{
    searcher *self = (searcher *)sink;
    double direction_weight = 0;
    if (self->geometry < 0)
        return FIRN_OK;
    self->geometry = -1;
    return self->job.device->backend->end_search(self->job.device, &direction_weight, err);
}

static firn_status begin_search(searcher *self, int geometry, firn_error *err)
{
    const firn_views *views = self->job.views;
    for (int g = 0; g < views->particles->optics_count; g++) {
        self->groups[g] = views->groups[g];
        if (views->particles->geometry_of_optics[g] == geometry)
            self->groups[g].noise_weight = self->noise_weight;
        if (!views->ctf_mode.enabled)
            self->groups[g].correction = NULL;
    }
    self->search =
        (firn_search){.imaging = firn_views_imaging(views, geometry),
                      .sums = &self->job.sums,
                      .particle_count = views->particles->count / self->job.team->size + 1,
                      .mask_radius_px = (float)views->planes[geometry]->box_px / 2,
                      .mask_edge_px = 1,
                      .zero_mask = true,
                      .grid = firn_orientation_grid_for(0, 1, 0, 0),
                      .direction_count = 1,
                      .direction_pixel = &only_direction,
                      .class_active = &is_active,
                      .own_orientations = true,
                      .shift_count = 1,
                      .shifts = &no_shift,
                      .fine_shifts = &no_shift,
                      .adaptive_fraction = 0.999,
                      .scale_shells = self->scale_shells};
    self->search.imaging.groups = self->groups;
    self->search.imaging.references = &self->reference;
    FIRN_TRY(self->job.device->backend->begin_search(self->job.device, &self->search, err));
    self->geometry = geometry;
    return FIRN_OK;
}

/* B takes intensity times scale, and W the scale squared; of premultiplied images, B takes the
 * intensity and W the scale. */
static firn_batch_particle describe(const searcher *self, int64_t id)
{
    const firn_views *views = self->job.views;
    int group = views->particles->optics_group[id];
    double weight = self->job.weights ? self->job.weights[id] : 1;
    float factor = (float)(views->groups[group].premultiplied ? weight : sqrt(weight));
    firn_batch_particle particle = {.id = id,
                                    .inserted_id = id,
                                    .group = group,
                                    .only_class = -1,
                                    .intensity = factor,
                                    .scale = factor,
                                    .ctf = views->particles->ctf[id],
                                    .direction_count = 1,
                                    .psi_count = 1,
                                    .fraction = firn_view_origin_px(views, id)};
    firn_matrix a = firn_view_orientation(views, id);
    for (int i = 0; i < 6; i++)
        particle.orientation[i / 3][i % 3] = (float)a.m[i / 3][i % 3];
    return particle;
}

static firn_status add(firn_batch_sink *sink, const int64_t *ids, int count, firn_error *err)
{
    searcher *self = (searcher *)sink;
    int geometry = firn_view_geometry(self->job.views, ids[0]);
    if (geometry != self->geometry) {
        FIRN_TRY(finish(sink, err));
        FIRN_TRY(begin_search(self, geometry, err));
    }
    for (int i = 0; i < count; i++)
        self->particles[i] = describe(self, ids[i]);
    firn_batch batch = {.count = count,
                        .particles = self->particles,
                        .shift_prior = self->shift_prior,
                        .candidate_count = 1,
                        .candidates = &only_candidate};
    FIRN_TRY(self->job.device->backend->expect(self->job.device, &batch, self->posteriors,
                                               self->residuals, err));
    for (int i = 0; i < count; i++)
        if (!(fabsf(self->posteriors[i].total_weight - 1) < 1e-3f))
            return firn_fail(err, FIRN_NUMERIC_ERROR,
                             "'%s' line %lld: the device gave the image a weight of %g in place of "
                             "1; check its grey scale, or leave out --gpu",
                             self->job.views->particles->path,
                             (long long)self->job.views->particles->line[ids[i]],
                             self->posteriors[i].total_weight);
    return FIRN_OK;
}

/* One point, whose flat spectrum keeps the device's scaled operands in their usual range. */
static firn_status set_reference(searcher *self, firn_error *err)
{
    int64_t box = self->job.views->shape.box_px;
    float *map = NULL;
    double *power = NULL;
    FIRN_TRY(FIRN_TAKE(&self->pool, map, box * box * box, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, power, box / 2 + 1, err));
    map[box / 2 * (box * box + box + 1)] = 1;
    FIRN_TRY(self->job.device->backend->create_reference(self->job.device, &self->reference, err));
    return self->job.device->backend->set_reference(self->job.device, self->reference, map, power,
                                                    err);
}

static firn_status prepare(searcher *self, firn_error *err)
{
    const firn_views *views = self->job.views;
    int64_t batch = self->base.batch_size, shells = views->largest_box_px / 2 + 1;
    FIRN_TRY(FIRN_TAKE(&self->pool, self->groups, views->particles->optics_count, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->noise_weight, shells, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->scale_shells, shells, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->particles, batch, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->posteriors, batch, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->shift_prior, batch, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->residuals, batch * shells, err));
    for (int j = 0; j < shells; j++)
        self->noise_weight[j] = 1;
    return set_reference(self, err);
}

firn_status firn_insert_by_search(const firn_insertion_job *job, firn_error *err)
{
    firn_device *device = job->device;
    /* Within a call, a GPU reads the next images while it inserts the last. */
    int batch_size = (device->off_host ? 8 : 1) * device->batch_size;
    searcher self = {.base = {batch_size, add, finish}, .job = *job, .geometry = -1};
    firn_status status = firn_queue_process(job->views, job->queue, "Inserting images", job->team,
                                            &self.base, prepare(&self, err), err);
    firn_error ignored;
    (void)finish(&self.base, &ignored); /* the search borrows what is freed here */
    device->backend->free_reference(device, self.reference);
    firn_pool_release(&self.pool);
    return status;
}
