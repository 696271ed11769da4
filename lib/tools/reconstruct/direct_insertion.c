#include "base/alloc.h"
#include "base/pipeline.h"
#include "cpu/axes.h"
#include "cpu/cpu.h"
#include "cpu/prepare.h"
#include "tools/reconstruct/insertion.h"

/* The more slices are spread together, the more often a voxel is found in the cache. */
enum { MOST_SLICES = 1024, MOST_TERM_BYTES = 1 << 30 };

typedef struct {
    firn_feeder base;
    firn_feed feed;
    firn_host_sums *sums;
    firn_benches *benches;
    firn_ewald *ewald;
    int slices_per_particle;
    firn_slice_terms *slices;
    firn_buffer terms;
    int64_t unflushed;
    const int64_t *ids; /* of the batch */
} direct;

static void fill_tile(const direct *self, int64_t id, int tile, const firn_complex *spectrum,
                      const firn_slice_terms *slice)
{
    const firn_views *views = self->feed.views;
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
        ctf[i] = self->feed.subtracted ? 1 : ctf[i];
    }
    float weight = self->feed.weights ? (float)self->feed.weights[id] : 1;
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
static float subtract_projection(const direct *self, int64_t id, int box, firn_bench *bench)
{
    firn_prediction how = {.scale = 1, .aberrated = self->feed.views->ctf_mode.enabled};
    firn_bench_predict(bench, self->feed.subtracted, id, how);
    firn_bench_compare(bench, id);
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < box * box; i++) {
        bench->image[i] -= bench->other_image[i];
        sum += bench->other_image[i];
    }
    return (float)sum;
}

static firn_status prepare_particle(void *context, int index, firn_bench *bench, firn_error *err)
{
    const direct *self = context;
    const firn_views *views = self->feed.views;
    int64_t id = self->ids[index];
    const firn_plane *plane = views->planes[firn_view_geometry(views, id)];
    int box = plane->box_px;
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_images_read(views->images, id, true, bench->image, err));
    float subtracted = self->feed.subtracted ? subtract_projection(self, id, box, bench) : 0;
    firn_bench_forward(bench, box, bench->image, bench->spectrum);
    const firn_complex *correction = views->groups[views->particles->optics_group[id]].correction;
    for (int i = 0; correction && views->ctf_mode.enabled && i < box * (box / 2 + 1); i++)
        bench->spectrum[i] = firn_complex_product(bench->spectrum[i], correction[i]);

    firn_slice_terms *slices = self->slices + (int64_t)index * self->slices_per_particle;
    firn_matrix orientation = firn_view_orientation(views, id);
    for (int s = 0; s < self->slices_per_particle; s++)
        slices[s].axes = firn_slice_axes_of(&orientation);
    if (self->ewald) {
        firn_ewald_split(self->ewald, id, self->feed.weights ? (float)self->feed.weights[id] : 1,
                         bench, slices);
        return FIRN_OK;
    }
    bench->spectrum[0] = (firn_complex){-subtracted, 0}; /* the image's own mean is dropped */
    for (int tile = 0; tile < firn_tile_count(plane->count); tile++)
        fill_tile(self, id, tile, bench->spectrum, slices);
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

static firn_status add(firn_feeder *feeder, const int64_t *ids, int count, firn_error *err)
{
    direct *self = (direct *)feeder;
    const firn_views *views = self->feed.views;
    int geometry = firn_view_geometry(views, ids[0]);
    int slice_count = count * self->slices_per_particle;
    const firn_plane *plane = views->planes[geometry];
    if (self->ewald)
        FIRN_TRY(firn_ewald_begin(self->ewald, geometry, err));
    if (self->unflushed >= FIRN_PARTICLES_PER_FLUSH) {
        FIRN_TRY(firn_host_sums_flush(self->sums, err));
        self->unflushed = 0;
    }
    self->unflushed += count;
    self->ids = ids;
    FIRN_TRY(lay_out_terms(self, plane, slice_count, err));
    FIRN_TRY(firn_benches_run(self->benches, count, prepare_particle, self, err));
    return firn_spread_slices(views->kernels, plane, self->slices, slice_count, self->sums->grid,
                              self->sums->voxels, err);
}

static void free_feeder(firn_feeder *feeder)
{
    direct *self = (direct *)feeder;
    firn_ewald_free(self->ewald);
    firn_benches_free(self->benches);
    firn_buffer_release(&self->terms);
    free(self->slices);
    free(self);
}

firn_status firn_direct_feeder_open(const firn_feed *feed, firn_device *device, firn_feeder **out,
                                    firn_error *err)
{
    const firn_views *views = feed->views;
    direct *self = NULL;
    FIRN_TRY(firn_cpu_need_sums(device, feed->sums, err));
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    *self = (direct){.base = {.add = add, .free = free_feeder},
                     .feed = *feed,
                     .sums = &firn_cpu_sums(feed->sums)->sums,
                     .slices_per_particle = feed->ewald ? 2 : 1};
    *out = &self->base;
    int64_t slice_count = MOST_SLICES;
    for (int g = 0; g < views->particles->geometry_count; g++)
        if (views->planes[g])
            slice_count =
                firn_least(slice_count, MOST_TERM_BYTES / (3 * (int64_t)sizeof(float) *
                                                           padded_length(views->planes[g])));
    self->base.batch_size = (int)slice_count / self->slices_per_particle;
    FIRN_TRY(FIRN_ALLOCATE(self->slices, slice_count, err));
    if (feed->ewald)
        FIRN_TRY(firn_ewald_create(views, feed->ewald, &self->ewald, err));
    return firn_benches_create(views, &self->benches, err);
}
