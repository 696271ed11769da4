/* backend/posed.h on the CPU. The number of threads changes no result.
 *
 * Threads share the particles of a batch. To insert them they then share the targets and bands of
 * rings, every other band at a time, so that no two threads reach the same voxel. */
#include <assert.h>
#include <omp.h>
#include <string.h>

#include "base/first_failure.h"
#include "cpu/expectation.h"
#include "cpu/probe.h"
#include "fourier/fft.h"

/* A pixel reaches the square root of 3 voxels in and out, so bands this far apart do not meet. */
enum { BAND_VOXELS = 4 };

/* Of the pixels that wait to be inserted. */
enum { BATCH_BYTES_OF_THREAD = 4 << 20 };

typedef struct {
    float *image;
    firn_complex *spectrum;
    float *transform; /* of an image that is not kept */
    firn_posed_tile *tile;
} thread_scratch;

typedef struct {
    firn_posed_images base;
    const firn_search_setup *host;
    firn_image_source source;
    firn_posed_setup setup;

    firn_pool pool;
    firn_fft *plans;         /* [group]; made for the first group of each box only */
    int *plan_of;            /* [group] */
    thread_scratch *scratch; /* [thread] */
    /* By id, up to the highest so far. A transform is its real parts and then its imaginary parts,
     * and is NULL unless it is kept. */
    float **kept;
    int64_t id_count, free_bytes;
    firn_buffer batch;
} cpu_images;

typedef struct {
    cpu_images *self;
    const firn_posed_terms *terms;
    const firn_posed_particle *particles;
    float *products;

    const firn_posed_insertion *insertion;
    int first;               /* of the batch */
    int64_t tile_count;      /* that each particle has room for */
    firn_sum_tile *combined; /* [particle of the batch][tile] */
    float *power;            /* [particle of the batch][shell] */
} call;

typedef firn_status particle_task(const call *c, int index, thread_scratch *scratch,
                                  firn_error *err);

static firn_status share_particles(const call *c, int first, int end, particle_task *task,
                                   firn_error *err)
{
    firn_first_failure failure = {.err = err};
#pragma omp parallel for schedule(dynamic, 4) num_threads(c->self->host->thread_count)
    for (int i = first; i < end; i++) {
        if (failure.status != FIRN_OK)
            continue;
        firn_error own;
        firn_status status = c->self->setup.check_stop(&own);
        if (status == FIRN_OK)
            status = task(c, i, &c->self->scratch[omp_get_thread_num()], &own);
        firn_first_failure_note(&failure, i, status, &own);
        c->self->setup.count_done(c->self->setup.context, 1);
    }
    return failure.status;
}

/* ---- Images ---- */

static int64_t stored_length(const firn_posed_pixels *pixels)
{
    return (int64_t)(pixels->count + FIRN_TILE_STEP - 1) / FIRN_TILE_STEP * FIRN_TILE_STEP;
}

static firn_status transform_image(const cpu_images *self, const firn_posed_particle *particle,
                                   const thread_scratch *scratch, float *transform, firn_error *err)
{
    const firn_posed_pixels *pixels = &self->setup.groups[particle->group];
    bool kept = transform != scratch->transform;
    FIRN_TRY(self->source.read(self->source.context, particle->id, kept, scratch->image, err));
    firn_fft_forward(&self->plans[self->plan_of[particle->group]], scratch->image,
                     scratch->spectrum);
    int64_t length = stored_length(pixels);
    for (int i = 0; i < length; i++) {
        firn_complex value =
            firn_complex_product(scratch->spectrum[pixels->source[i]], pixels->correction[i]);
        transform[i] = value.re;
        transform[length + i] = value.im;
    }
    return FIRN_OK;
}

static firn_status fill_kept(const call *c, int index, thread_scratch *scratch, firn_error *err)
{
    const firn_posed_particle *particle = &c->particles[index];
    return transform_image(c->self, particle, scratch, c->self->kept[particle->id], err);
}

static firn_status make_room_for_ids(cpu_images *self, const firn_posed_particle *particles,
                                     int count, firn_error *err)
{
    int64_t end = self->id_count;
    for (int i = 0; i < count; i++)
        end = firn_most(end, particles[i].id + 1);
    if (end > self->id_count)
        FIRN_TRY(FIRN_RESIZE(self->kept, end, err));
    while (self->id_count < end)
        self->kept[self->id_count++] = NULL;
    return FIRN_OK;
}

/* Transforms the images that are new, as far as there is room for them. */
static firn_status keep_images(cpu_images *self, const firn_posed_particle *particles, int count,
                               firn_error *err)
{
    firn_posed_particle *fresh = NULL;
    int fresh_count = 0;
    FIRN_TRY(make_room_for_ids(self, particles, count, err));
    FIRN_TRY(FIRN_ALLOCATE(fresh, count, err));
    for (int i = 0; i < count; i++) {
        float **kept = &self->kept[particles[i].id];
        int64_t bytes = 2 * stored_length(&self->setup.groups[particles[i].group]) * sizeof **kept;
        if (*kept || bytes > self->free_bytes || !(*kept = malloc((size_t)bytes + 1)))
            continue;
        self->free_bytes -= bytes;
        fresh[fresh_count++] = particles[i];
    }
    firn_status status =
        share_particles(&(call){self, .particles = fresh}, 0, fresh_count, fill_kept, err);
    for (int i = 0; status != FIRN_OK && i < fresh_count; i++) {
        free(self->kept[fresh[i].id]);
        self->kept[fresh[i].id] = NULL;
    }
    free(fresh);
    return status;
}

/* ---- Tiles ---- */

/* Points the thread's tile at a particle, and gives the number of its tiles. */
static firn_status start_particle(const call *c, int index, const thread_scratch *scratch,
                                  int *tile_count, firn_error *err)
{
    firn_posed_tile *tile = scratch->tile;
    tile->particle = &c->particles[index];
    tile->pixels = &c->self->setup.groups[tile->particle->group];
    const float *kept = c->self->kept[tile->particle->id];
    tile->re = kept ? kept : scratch->transform;
    tile->im = tile->re + stored_length(tile->pixels);
    *tile_count = firn_tile_count(tile->pixels->ends[c->terms->last_shell]);
    return kept ? FIRN_OK
                : transform_image(c->self, tile->particle, scratch, scratch->transform, err);
}

static void weigh_tilt(const firn_kernels *kernels, firn_posed_tile *tile)
{
    float shares[FIRN_TILE], scale = tile->particle->ctf.scale;
    bool premultiplied = tile->pixels->premultiplied;
    for (int i = 0; i < FIRN_TILE; i++)
        shares[i] = 1;
    kernels->expose(tile->pixels->damage_rate + tile->first, tile->particle->dose, tile->length,
                    shares);
#pragma omp simd
    for (int i = 0; i < tile->length; i++) {
        firn_posed_factors factors =
            firn_tilt_factors(premultiplied, tile->ctf[i], scale, shares[i]);
        tile->terms[FIRN_TERM_IMAGE].re[i] *= factors.image;
        tile->terms[FIRN_TERM_IMAGE].im[i] *= factors.image;
        tile->ctf[i] = factors.ctf;
    }
}

static void fill_tile(const call *c, int number, firn_posed_tile *tile)
{
    const firn_posed_setup *setup = &c->self->setup;
    const firn_kernels *kernels = c->self->host->kernels;
    const firn_posed_pixels *pixels = tile->pixels;
    int end = pixels->ends[c->terms->last_shell], first = tile->first = number * FIRN_TILE;
    int count = tile->count = (int)firn_least(end - first, FIRN_TILE);
    int length = tile->length = firn_tile_length(end, number);
    const float *by_shell =
        c->terms->noise_weight + (int64_t)tile->particle->group * setup->shell_count;
    for (int i = 0; i < count; i++)
        tile->noise_weight[i] = by_shell[pixels->shell[first + i]];
    memset(tile->noise_weight + count, 0, (size_t)(length - count) * sizeof(float));
    kernels->ctf(&tile->particle->ctf, setup->ctf_mode, pixels->sx + first, pixels->sy + first,
                 pixels->even_rad + first, length, tile->ctf);
    for (int i = 0; pixels->premultiplied && !tile->particle->is_tilt && i < length; i++)
        tile->ctf[i] *= tile->ctf[i];
    kernels->fetch_terms(c->terms, tile);
    if (tile->particle->is_tilt)
        weigh_tilt(kernels, tile);
}

/* ---- Products ---- */

static firn_status multiply_particle(const call *c, int index, thread_scratch *scratch,
                                     firn_error *err)
{
    int tile_count = 0, length = firn_product_count(c->terms);
    float products[FIRN_MOST_TERMS * (FIRN_MOST_TERMS + 1) / 2] = {0};
    FIRN_TRY(start_particle(c, index, scratch, &tile_count, err));
    for (int t = 0; t < tile_count; t++) {
        fill_tile(c, t, scratch->tile);
        c->self->host->kernels->multiply_terms(scratch->tile, firn_term_count(c->terms), products);
    }
    memcpy(c->products + (int64_t)index * length, products, (size_t)length * sizeof *products);
    return FIRN_OK;
}

static firn_status multiply(firn_posed_images *images, const firn_posed_terms *terms,
                            const firn_posed_particle *particles, int count, float *products,
                            firn_error *err)
{
    call c = {(cpu_images *)images, terms, particles, .products = products};
    FIRN_TRY(keep_images(c.self, particles, count, err));
    return share_particles(&c, 0, count, multiply_particle, err);
}

/* ---- Insertion ---- */

static firn_status combine_particle(const call *c, int index, thread_scratch *scratch,
                                    firn_error *err)
{
    int tile_count = 0, term_count = firn_term_count(c->terms);
    int64_t place = index - c->first, shell_count = c->self->setup.shell_count;
    float *by_shell = memset(c->power + place * shell_count, 0, shell_count * sizeof(float));
    firn_posed_tile *tile = scratch->tile;
    FIRN_TRY(start_particle(c, index, scratch, &tile_count, err));
    for (int t = 0; t < tile_count; t++) {
        _Alignas(64) float power[FIRN_TILE];
        fill_tile(c, t, tile);
        c->self->host->kernels->combine_terms(
            tile, term_count, c->insertion->coefficients + (int64_t)index * term_count,
            &c->combined[place * c->tile_count + t], power);
        for (int i = 0; c->insertion->power && i < tile->count; i++)
            by_shell[tile->pixels->shell[tile->first + i]] += power[i];
    }
    return FIRN_OK;
}

/* Spreads a particle's pixels of the rings from first_ring to end_ring, exclusive. */
FIRN_WIDE_CLONES
static void spread_band(const call *c, int index, int target, int first_ring, int end_ring)
{
    const firn_posed_insertion *insertion = c->insertion;
    firn_target_share share = insertion->shares[(int64_t)index * insertion->target_count + target];
    if (share.data == 0 && share.weight == 0)
        return;
    const firn_posed_pixels *pixels = &c->self->setup.groups[c->particles[index].group];
    firn_slice_axes axes = c->particles[index].axes;
    for (int i = 0; i < 3; i++) {
        axes.x[i] *= (float)insertion->grid.padding;
        axes.y[i] *= (float)insertion->grid.padding;
    }
    for (int first = pixels->ends[first_ring], end = pixels->ends[end_ring]; first < end;) {
        const firn_sum_tile *tile =
            &c->combined[(index - c->first) * c->tile_count + first / FIRN_TILE];
        int at = first % FIRN_TILE, length = (int)firn_least(end - first, FIRN_TILE - at);
        assert(length > 0);
        float scaled[3][FIRN_TILE + FIRN_MOST_LANES];
#pragma omp simd
        for (int i = 0; i < length; i++) {
            scaled[0][i] = share.data * tile->data.re[at + i];
            scaled[1][i] = share.data * tile->data.im[at + i];
            scaled[2][i] = share.weight * tile->weight[at + i];
        }
        for (int k = 0; k < 3; k++)
            for (int i = length; i < length + FIRN_MOST_LANES; i++)
                scaled[k][i] = 0;
        firn_patch patch = {
            pixels->qx + first, pixels->qy + first, scaled[0], scaled[1], scaled[2], length, 0};
        c->self->host->kernels->spread(insertion->grid, &patch, &axes, insertion->sums[target]);
        first += length;
    }
}

static void spread_batch(const call *c, int end)
{
    int last = c->terms->last_shell, targets = c->insertion->target_count;
    int width = (BAND_VOXELS + c->insertion->grid.padding - 1) / c->insertion->grid.padding;
    int band_count = (last + width - 1) / width;
#pragma omp parallel num_threads(c->self->host->thread_count)
    for (int parity = 0; parity < 2; parity++) {
#pragma omp for schedule(dynamic)
        for (int task = 0; task < (band_count + 1 - parity) / 2 * targets; task++) {
            int end_ring = last - (task / targets * 2 + parity) * width; /* the longest first */
            for (int i = c->first; i < end; i++)
                spread_band(c, i, task % targets, (int)firn_most(end_ring - width, 0), end_ring);
        }
    }
}

static void add_power(const call *c, int end)
{
    int64_t shell_count = c->self->setup.shell_count;
    for (int i = c->first; c->insertion->power && i < end; i++)
        for (int j = 0; j < shell_count; j++)
            c->insertion->power[c->particles[i].group * shell_count + j] +=
                c->power[(i - c->first) * shell_count + j];
}

static void carve_batch(firn_carver *carver, int64_t capacity, call *c)
{
    FIRN_CARVE(carver, c->combined, capacity * c->tile_count);
    FIRN_CARVE(carver, c->power, capacity * c->self->setup.shell_count);
}

static firn_status insert(firn_posed_images *images, const firn_posed_terms *terms,
                          const firn_posed_particle *particles, int count,
                          const firn_posed_insertion *insertion, firn_error *err)
{
    cpu_images *self = (cpu_images *)images;
    call c = {self, terms, particles, .insertion = insertion, .tile_count = 1};
    FIRN_TRY(keep_images(self, particles, count, err));
    for (int g = 0; g < self->setup.group_count; g++)
        c.tile_count =
            firn_most(c.tile_count, firn_tile_count(self->setup.groups[g].ends[terms->last_shell]));
    int64_t each = BATCH_BYTES_OF_THREAD / (c.tile_count * (int64_t)sizeof *c.combined) + 1;
    int capacity =
        (int)firn_least(each, 16 * self->host->limits.group_size) * self->host->thread_count;
    firn_carver measure = {0};
    carve_batch(&measure, capacity, &c);
    FIRN_TRY(firn_buffer_reserve(&self->batch, (int64_t)measure.used, 1, err));
    carve_batch(&(firn_carver){.memory = self->batch.memory}, capacity, &c);
#pragma omp parallel for num_threads(self->host->thread_count)
    for (int t = 0; t < insertion->target_count; t++)
        memset(insertion->sums[t], 0, firn_volume_voxels(insertion->grid) * sizeof(firn_sum));
    for (; c.first < count; c.first += capacity) {
        int end = (int)firn_least(count, (int64_t)c.first + capacity);
        FIRN_TRY(share_particles(&c, c.first, end, combine_particle, err));
        spread_batch(&c, end);
        add_power(&c, end);
    }
    return FIRN_OK;
}

/* ---- Opening and closing ---- */

static void close_images(firn_posed_images *images)
{
    cpu_images *self = (cpu_images *)images;
    for (int64_t id = 0; id < self->id_count; id++)
        free(self->kept[id]);
    for (int g = 0; self->plans && g < self->setup.group_count; g++)
        firn_fft_release(&self->plans[g]);
    free((void *)self->kept);
    firn_buffer_release(&self->batch);
    firn_pool_release(&self->pool);
    free(self);
}

static firn_status make_scratch(cpu_images *self, firn_error *err)
{
    const firn_posed_pixels *groups = self->setup.groups;
    int64_t box = 0, length = 0;
    FIRN_TRY(FIRN_TAKE(&self->pool, self->plans, self->setup.group_count, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->plan_of, self->setup.group_count, err));
    for (int g = 0; g < self->setup.group_count; g++) {
        while (groups[self->plan_of[g]].box_px != groups[g].box_px)
            self->plan_of[g]++;
        FIRN_TRY(firn_fft_plan_real(groups[g].box_px, 2, &self->plans[self->plan_of[g]], err));
        box = firn_most(box, groups[g].box_px);
        length = firn_most(length, stored_length(&groups[g]));
    }
    FIRN_TRY(FIRN_TAKE(&self->pool, self->scratch, self->host->thread_count, err));
    for (int t = 0; t < self->host->thread_count; t++) {
        thread_scratch *scratch = &self->scratch[t];
        FIRN_TRY(FIRN_TAKE(&self->pool, scratch->image, box * box, err));
        FIRN_TRY(FIRN_TAKE(&self->pool, scratch->spectrum, box * (box / 2 + 1), err));
        FIRN_TRY(FIRN_TAKE(&self->pool, scratch->transform, 2 * length, err));
        FIRN_TRY(FIRN_TAKE(&self->pool, scratch->tile, 1, err));
    }
    return FIRN_OK;
}

firn_status firn_cpu_open_posed(firn_device *device, const firn_posed_setup *setup,
                                firn_posed_images **out, firn_error *err)
{
    static const firn_posed_operations operations = {close_images, multiply, insert};
    const firn_cpu_plan *plan = &((firn_expectation *)device)->plan;
    cpu_images *self = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    *self = (cpu_images){.base = {&operations, device},
                         .host = &plan->setup,
                         .source = plan->images,
                         .setup = *setup,
                         .free_bytes = setup->host_bytes};
    firn_status status = make_scratch(self, err);
    if (status == FIRN_OK)
        *out = &self->base;
    else
        close_images(&self->base);
    return status;
}
