#include <omp.h>

#include "base/pipeline.h"
#include "cpu/cpu.h"
#include "cpu/prepare.h"
#include "cpu/setup/axes.h"
#include "tools/common/tasks.h"
#include "tools/reconstruct/insertion.h"

/* The more slices are spread together, the more often a voxel is found in the cache. */
enum { MOST_SLICES = 1024, MOST_TERM_BYTES = 1 << 30 };

typedef struct {
    firn_batch_sink base;
    firn_insertion_job job;
    firn_host_sums *sums;
    firn_ewald ewald;
    int slices_per_particle;
    firn_slice_terms slices[MOST_SLICES];
    firn_buffer terms;
    int64_t unflushed;
    const int64_t *ids; /* of the batch */
} direct;

static void fill_tile(const direct *self, int64_t id, int tile, const firn_complex *spectrum,
                      const firn_slice_terms *slice)
{
    const firn_views *views = self->job.views;
    firn_imaging imaging = firn_views_imaging(views, firn_view_geometry(views, id));
    const firn_plane *plane = imaging.plane;
    int group = views->particles->optics_group[id], box = plane->box_px;
    int first = tile * FIRN_TILE, length = firn_tile_length(plane->count, tile);
    float ctf[FIRN_TILE], scale = 1 / (float)(box * box);
    firn_complex_tile phases, x;
    firn_tile_ctf(views->kernels, &imaging, group, &views->particles->ctf[id], tile, ctf);
    views->kernels->phases(plane->kx + first, plane->ky + first,
                           firn_centring_shift(firn_view_origin_px(views, id), box), box, length,
                           &phases);
    for (int i = 0; i < length; i++) {
        x.re[i] = spectrum[plane->source[first + i]].re;
        x.im[i] = spectrum[plane->source[first + i]].im;
        ctf[i] = self->job.subtracted ? 1 : ctf[i];
    }
    float weight = self->job.weights ? (float)self->job.weights[id] : 1;
    bool premultiplied = views->groups[group].premultiplied;
    float *restrict re = slice->re + first, *restrict im = slice->im + first;
    float *restrict weights = slice->weight + first;
    for (int i = 0; i < length; i++) {
        float gain = scale * weight * (premultiplied ? 1 : ctf[i]);
        re[i] = gain * (x.re[i] * phases.re[i] + x.im[i] * phases.im[i]);
        im[i] = gain * (x.im[i] * phases.re[i] - x.re[i] * phases.im[i]);
        weights[i] = weight * ctf[i] * ctf[i];
    }
}

/* Gives the sum of the projection's pixels. */
static float subtract_projection(const direct *self, int64_t id, int box,
                                 firn_thread_scratch *scratch)
{
    firn_prediction how = {.scale = 1, .aberrated = self->job.views->ctf_mode.enabled};
    firn_predict(self->job.views, scratch, self->job.subtracted, id, how);
    firn_prediction_compare(self->job.views, scratch, id);
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < box * box; i++) {
        scratch->image[i] -= scratch->other_image[i];
        sum += scratch->other_image[i];
    }
    return (float)sum;
}

static firn_status prepare_particle(void *context, int64_t index, int thread, firn_error *err)
{
    direct *self = context;
    const firn_views *views = self->job.views;
    firn_thread_scratch *scratch = &views->scratch[thread];
    int64_t id = self->ids[index];
    const firn_plane *plane = views->planes[firn_view_geometry(views, id)];
    int box = plane->box_px;
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_images_read(views->images, id, true, scratch->image, err));
    float subtracted = self->job.subtracted ? subtract_projection(self, id, box, scratch) : 0;
    firn_fft_forward(firn_view_fft(views, id), scratch->image, scratch->spectrum);
    const firn_complex *correction = views->groups[views->particles->optics_group[id]].correction;
    for (int i = 0; correction && views->ctf_mode.enabled && i < box * (box / 2 + 1); i++)
        scratch->spectrum[i] = firn_complex_product(scratch->spectrum[i], correction[i]);

    firn_slice_terms *slices = self->slices + index * self->slices_per_particle;
    firn_matrix orientation = firn_view_orientation(views, id);
    for (int s = 0; s < self->slices_per_particle; s++)
        slices[s].axes = firn_slice_axes_of(&orientation);
    if (self->job.ewald) {
        firn_ewald_split(&self->ewald, id, self->job.weights ? (float)self->job.weights[id] : 1,
                         scratch, slices);
        return FIRN_OK;
    }
    scratch->spectrum[0] = (firn_complex){-subtracted, 0}; /* the image's own mean is dropped */
    for (int tile = 0; tile < firn_tile_count(plane->count); tile++)
        fill_tile(self, id, tile, scratch->spectrum, slices);
    return FIRN_OK;
}

static int64_t padded_length(const firn_plane *plane)
{
    return ((int64_t)plane->count / FIRN_PLANE_BLOCK + 2) * FIRN_PLANE_BLOCK;
}

static firn_status lay_out_terms(direct *self, const firn_plane *plane, int slice_count,
                                 firn_error *err)
{
    int64_t length = padded_length(plane);
    FIRN_TRY(firn_buffer_reserve(&self->terms, 3 * length * slice_count, sizeof(float), err));
    float *terms = self->terms.memory;
    for (int s = 0; s < slice_count; s++, terms += 3 * length)
        self->slices[s] =
            (firn_slice_terms){.re = terms, .im = terms + length, .weight = terms + 2 * length};
    return FIRN_OK;
}

static firn_status add(firn_batch_sink *sink, const int64_t *ids, int count, firn_error *err)
{
    direct *self = (direct *)sink;
    const firn_views *views = self->job.views;
    int geometry = firn_view_geometry(views, ids[0]);
    int slice_count = count * self->slices_per_particle;
    const firn_plane *plane = views->planes[geometry];
    if (self->job.ewald)
        FIRN_TRY(firn_ewald_begin(&self->ewald, geometry, err));
    if (self->unflushed >= FIRN_PARTICLES_PER_FLUSH) {
        FIRN_TRY(firn_host_sums_flush(self->sums, err));
        self->unflushed = 0;
    }
    self->unflushed += count;
    self->ids = ids;
    FIRN_TRY(lay_out_terms(self, plane, slice_count, err));
    FIRN_TRY(firn_tasks_run(count, omp_get_max_threads(), prepare_particle, self, err));
    return firn_spread_slices(views->kernels, plane, self->slices, slice_count, self->sums->grid,
                              self->sums->voxels, err);
}

firn_status firn_insert_directly(const firn_insertion_job *job, firn_error *err)
{
    const firn_views *views = job->views;
    firn_status status = firn_cpu_need_sums(job->device, job->sums, err);
    direct self = {.base.add = add,
                   .job = *job,
                   .sums = &firn_cpu_sums(job->sums)->sums,
                   .slices_per_particle = job->ewald ? 2 : 1};
    if (job->ewald)
        self.ewald = (firn_ewald){.views = views, .options = *job->ewald};
    int64_t slice_count = MOST_SLICES;
    for (int g = 0; g < views->particles->geometry_count; g++)
        if (views->planes[g])
            slice_count =
                firn_least(slice_count, MOST_TERM_BYTES / (3 * (int64_t)sizeof(float) *
                                                           padded_length(views->planes[g])));
    self.base.batch_size = (int)slice_count / self.slices_per_particle;
    status = firn_queue_process(views, job->queue, "Inserting images", job->team, &self.base,
                                status, err);
    firn_pool_release(&self.ewald.pool);
    firn_buffer_release(&self.terms);
    return status;
}
