/* backend/observer.h on the CPU. Threads share the particles of each call. */
#include <stdatomic.h>
#include <string.h>

#include "backend/observer_terms.h"
#include "base/first_failure.h"
#include "cpu/expectation.h"
#include "cpu/probe.h"
#include "fourier/fft.h"

_Static_assert((int)FIRN_OBSERVED_BLOCK == FIRN_TILE_STEP, "the last tile ends with the padding");

typedef struct {
    firn_observer base;
    const firn_search_setup *host;
    firn_image_source images;
    firn_observer_setup setup;

    const firn_observed_pixels *pixels;
    int64_t cell_count;
    firn_fft fft;
    firn_buffer products; /* floats, [particle][cross, power][cell] */
} cpu_observer;

typedef double tile_sums[FIRN_PIXEL_SUM_COUNT][FIRN_TILE];

typedef struct {
    int index; /* of the particle in hand */
    float *image;
    firn_complex *spectrum;
    firn_observed_tile *tile;
    tile_sums *sums; /* [tile], if the call has any */
} thread_scratch;

/* A call that reads images. It has either sums or weights. */
typedef struct {
    const cpu_observer *self;
    const firn_observed_particle *particles;
    int count;
    _Atomic int next;

    firn_pixel_purpose purpose;
    const float *own_gain;
    firn_pixel_sums *sums;
    const firn_product_weights *weights;
} reading;

static float *products_of(const cpu_observer *self, int particle)
{
    return (float *)self->products.memory + 2 * self->cell_count * particle;
}

/* ---- One tile ---- */

static void centre_image(const cpu_observer *self, const firn_observed_particle *particle,
                         const firn_complex *spectrum, firn_observed_tile *tile)
{
    const firn_observed_pixels *pixels = self->pixels;
    firn_complex_tile *image = &tile->image;
    self->host->kernels->phases(pixels->kx + tile->first, pixels->ky + tile->first,
                                particle->centre, pixels->box_px, tile->length, image);
    for (int i = 0, at = tile->first; i < tile->length; i++, at++) {
        firn_complex value = firn_complex_product(
            firn_complex_product(spectrum[pixels->source[at]], pixels->correction[at]),
            (firn_complex){image->re[i], image->im[i]});
        image->re[i] = value.re;
        image->im[i] = value.im;
    }
}

static void fetch(const cpu_observer *self, const firn_observed_particle *particle, bool own,
                  const float *const places[2], int length, firn_complex_tile *slice)
{
    const firn_host_reference *half =
        firn_cpu_reference(self->setup.halves[own ? particle->half : 1 - particle->half]);
    firn_tile_place place = {half->grid, places[0], places[1], length};
    self->host->kernels->fetch(half->voxels, &place, &particle->axes, slice);
}

static void fetch_slope(const cpu_observer *self, const firn_observed_particle *particle,
                        const float *const places[2], int axis, firn_observed_tile *tile)
{
    float step = FIRN_SLOPE_STEP * (float)firn_cpu_reference(self->setup.halves[0])->grid.padding;
    _Alignas(64) float moved[FIRN_TILE];
    const float *const beside[] = {axis == 0 ? moved : places[0], axis == 0 ? places[1] : moved};
    firn_complex_tile behind, *slope = &tile->slopes[axis];
    for (int side = -1; side <= 1; side += 2) {
        for (int i = 0; i < tile->length; i++)
            moved[i] = places[axis][i] + (float)side * step;
        fetch(self, particle, false, beside, tile->length, side < 0 ? &behind : slope);
    }
    float factor = 1 / (2 * step);
    for (int i = 0; i < tile->length; i++) {
        slope->re[i] = (slope->re[i] - behind.re[i]) * factor;
        slope->im[i] = (slope->im[i] - behind.im[i]) * factor;
    }
}

static void add_tile(const reading *call, const firn_observed_particle *particle,
                     firn_observed_tile *tile, tile_sums sums)
{
    const cpu_observer *self = call->self;
    const float *const places[] = {self->pixels->qx + tile->first, self->pixels->qy + tile->first};
    fetch(self, particle, false, places, tile->length, &tile->other);
    for (int axis = 0; axis < 2 && call->purpose == FIRN_FOR_MAGNIFICATION; axis++)
        fetch_slope(self, particle, places, axis, tile);
    if (call->purpose != FIRN_FOR_ABERRATIONS)
        fetch(self, particle, true, places, tile->length, &tile->own);
    tile->own_gain = call->own_gain + tile->first;
    self->host->kernels->add_pixel_terms(tile, call->purpose, sums);
}

static void hold_tile(const reading *call, const firn_observed_particle *particle,
                      firn_observed_tile *tile, float *products)
{
    const cpu_observer *self = call->self;
    const firn_observed_pixels *pixels = self->pixels;
    const firn_product_weights *weights = call->weights;
    int first = tile->first;
    _Alignas(64) float sines[FIRN_TILE];
    fetch(self, particle, true, (const float *const[]){pixels->qx + first, pixels->qy + first},
          tile->length, &tile->own);
    self->host->kernels->ctf(&particle->ctf, (firn_ctf_mode){.enabled = true}, pixels->sx + first,
                             pixels->sy + first, pixels->even_rad + first, tile->length, sines);
    for (int i = 0, at = first; i < tile->length && at < pixels->count; i++, at++) {
        firn_observed_pixel pixel = {.image = {tile->image.re[i], tile->image.im[i]},
                                     .own = {tile->own.re[i], tile->own.im[i]},
                                     .ctf.sine = sines[i]};
        firn_products both =
            firn_products_of(&pixel, weights->cross[at], weights->power[at], weights->echo[at]);
        products[pixels->cell[at]] = both.cross;
        products[self->cell_count + pixels->cell[at]] = both.power;
    }
}

/* ---- Reading particles ---- */

/* Tile by tile, so that the slopes find their voxels in the cache. */
static firn_status observe(const reading *call, int index, const thread_scratch *scratch,
                           firn_error *err)
{
    const cpu_observer *self = call->self;
    const firn_observed_particle *particle = &call->particles[index];
    FIRN_TRY(self->setup.check_stop(err));
    FIRN_TRY(self->images.read(self->images.context, particle->id, false, scratch->image, err));
    firn_fft_forward(&self->fft, scratch->image, scratch->spectrum);
    if (!call->sums)
        memset(products_of(self, index), 0, 2 * (size_t)self->cell_count * sizeof(float));
    firn_observed_tile *tile = scratch->tile;
    tile->pixels = self->pixels;
    tile->ctf = &particle->ctf;
    for (int t = 0; t < firn_tile_count(self->pixels->count); t++) {
        tile->first = t * FIRN_TILE;
        tile->length = firn_tile_length(self->pixels->count, t);
        centre_image(self, particle, scratch->spectrum, tile);
        if (call->sums)
            add_tile(call, particle, tile, scratch->sums[t]);
        else
            hold_tile(call, particle, tile, products_of(self, index));
    }
    return FIRN_OK;
}

static firn_status observe_share(reading *call, thread_scratch *scratch, firn_error *err)
{
    const firn_observed_pixels *pixels = call->self->pixels;
    int64_t box = pixels->box_px;
    scratch->index = call->next++;
    if (scratch->index >= call->count)
        return FIRN_OK;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(scratch->image, box * box, err));
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(scratch->spectrum, box * (box / 2 + 1), err));
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(scratch->tile, 1, err));
    if (call->sums)
        FIRN_TRY(FIRN_ALLOCATE_ALIGNED(scratch->sums, firn_tile_count(pixels->count), err));
    for (; scratch->index < call->count; scratch->index = call->next++)
        FIRN_TRY(observe(call, scratch->index, scratch, err));
    if (!call->sums)
        return FIRN_OK;
    int end = firn_end_of_pixel_sums(call->purpose);
#pragma omp critical(firn_observer_sums)
    for (int i = 0; i < pixels->count; i++)
        for (int k = firn_first_pixel_sum(call->purpose); k < end; k++)
            call->sums[i].of[k] += scratch->sums[i / FIRN_TILE][k][i % FIRN_TILE];
    return FIRN_OK;
}

static firn_status observe_all(reading *call, firn_error *err)
{
    firn_first_failure failure = {.err = err};
#pragma omp parallel num_threads(call->self->host->thread_count)
    {
        thread_scratch scratch = {0};
        firn_error own;
        firn_status status = observe_share(call, &scratch, &own);
        if (status != FIRN_OK)
            atomic_store(&call->next, call->count);
        firn_first_failure_note(&failure, scratch.index, status, &own);
        free(scratch.sums);
        free(scratch.tile);
        free(scratch.spectrum);
        free(scratch.image);
    }
    return failure.status;
}

/* ---- The operations ---- */

static void close_observer(firn_observer *observer)
{
    cpu_observer *self = (cpu_observer *)observer;
    firn_buffer_release(&self->products);
    firn_fft_release(&self->fft);
    free(self);
}

static firn_status focus(firn_observer *observer, const firn_observed_pixels *pixels,
                         firn_error *err)
{
    cpu_observer *self = (cpu_observer *)observer;
    self->pixels = pixels;
    self->cell_count = (int64_t)pixels->ring_depth * pixels->ring_pitch;
    int64_t fitting =
        self->host->limits.slice_bytes / (2 * self->cell_count * (int64_t)sizeof(float));
    observer->capacity = fitting > 1 ? (int)fitting : 1;
    return firn_fft_plan_real(pixels->box_px, 2, &self->fft, err);
}

static firn_status sum_pixels(firn_observer *observer, const firn_observed_particle *particles,
                              int count, firn_pixel_purpose purpose, const float *own_gain,
                              firn_pixel_sums *sums, firn_error *err)
{
    reading call = {(cpu_observer *)observer, particles,   count, .purpose = purpose,
                    .own_gain = own_gain,     .sums = sums};
    return observe_all(&call, err);
}

static firn_status hold(firn_observer *observer, const firn_observed_particle *particles, int count,
                        const firn_product_weights *weights, firn_error *err)
{
    cpu_observer *self = (cpu_observer *)observer;
    FIRN_TRY(
        firn_buffer_reserve(&self->products, 2 * self->cell_count * count, sizeof(float), err));
    return observe_all(&(reading){self, particles, count, .weights = weights}, err);
}

static firn_status sum_rings(firn_observer *observer, const firn_ctf_trial *trials, int count,
                             float *sums, firn_error *err)
{
    const cpu_observer *self = (cpu_observer *)observer;
    int64_t length = (int64_t)FIRN_RING_SUM_COUNT * self->pixels->ring_pitch;
#pragma omp parallel for schedule(dynamic, 4) num_threads(self->host->thread_count)
    for (int t = 0; t < count; t++) {
        const float *cross = products_of(self, trials[t].particle);
        self->host->kernels->sum_rings(self->pixels, &trials[t].ctf, cross,
                                       cross + self->cell_count, sums + t * length);
    }
    return self->setup.check_stop(err);
}

static firn_status sum_phases(firn_observer *observer, const firn_ctf_trial *trials, int count,
                              firn_phase_sums *sums, firn_error *err)
{
    const cpu_observer *self = (cpu_observer *)observer;
#pragma omp parallel for schedule(dynamic, 4) num_threads(self->host->thread_count)
    for (int t = 0; t < count; t++) {
        const float *cross = products_of(self, trials[t].particle);
        self->host->kernels->sum_phases(self->pixels, &trials[t].ctf, cross,
                                        cross + self->cell_count, &sums[t]);
    }
    return self->setup.check_stop(err);
}

firn_status firn_cpu_open_observer(firn_device *device, const firn_observer_setup *setup,
                                   firn_observer **out, firn_error *err)
{
    static const firn_observer_operations operations = {close_observer, focus,     sum_pixels,
                                                        hold,           sum_rings, sum_phases};
    const firn_cpu_plan *plan = &((firn_expectation *)device)->plan;
    cpu_observer *self = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    *self = (cpu_observer){.base = {&operations, device, 1},
                           .host = &plan->setup,
                           .images = plan->images,
                           .setup = *setup};
    *out = &self->base;
    return FIRN_OK;
}
