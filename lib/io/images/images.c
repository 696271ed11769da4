#include "io/images/images.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/first_failure.h"
#include "base/log.h"
#include "base/offenders.h"
#include "base/progress.h"
#include "io/host_memory.h"
#include "io/images/background.h"
#include "io/images/cache.h"
#include "io/images/check.h"
#include "io/images/file_pool.h"
#include "io/images/stack_set.h"
#include "io/particles/tilt_stacks.h"

/* The rest is for maps, sums, the particle table and the system's own cache. */
#define DEFAULT_MEMORY_SHARE 0.5

#define REMEDY "remove such rows, or give --skip_bad_images"

/* A doubtful image is usable, and has yet to be judged with its stack. */
enum { UNCHECKED, NORMAL, DOUBTFUL, UNNORMALISED };

/* Copies of an image share the cache entry and the state of their original. */
struct firn_images {
    const firn_particles *particles;
    int thread_count;
    firn_pool pool; /* owns the arrays */
    firn_stack *stacks;
    firn_file_pool *files;
    firn_image_cache *cache;
    firn_scratch *scratch;
    int64_t capacity_bytes, stored_bytes;
    uint8_t **background_marks;  /* one a geometry; NULL for one without particles */
    int32_t *geometry_of_optics; /* as at the opening: a CTF fit may make other geometries */
    atomic_uchar *states;
    atomic_uchar *stack_kinds; /* firn_stack_kind */
    bool keeps_grey_scale, has_segments;
    _Atomic int64_t file_bytes;
    pthread_mutex_t background_lock;
    firn_backgrounds backgrounds;
};

static const firn_mrc_header *header_of(const firn_images *images, int64_t id)
{
    return &images->stacks[images->particles->stack[id]].header;
}

/* Of all of a particle's observations. */
static size_t stored_bytes_of(const firn_images *images, int64_t id)
{
    return (size_t)(firn_observation_count(images->particles, id) *
                    header_of(images, id)->section_bytes);
}

static size_t pixels_of(const firn_images *images, int64_t id)
{
    const firn_mrc_header *header = header_of(images, id);
    return (size_t)firn_observation_count(images->particles, id) * (size_t)header->columns *
           (size_t)header->rows;
}

static firn_status mark_backgrounds(firn_images *images, firn_error *err)
{
    const firn_particles *particles = images->particles;
    FIRN_TRY(FIRN_TAKE(&images->pool, images->background_marks, particles->optics_count, err));
    FIRN_TRY(FIRN_TAKE(&images->pool, images->geometry_of_optics, particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++) {
        images->geometry_of_optics[g] = particles->geometry_of_optics[g];
        uint8_t **marks = &images->background_marks[images->geometry_of_optics[g]];
        if (*marks || particles->optics_sizes[g] == 0)
            continue;
        int box_px = particles->optics[g].geometry.box_px;
        FIRN_TRY(FIRN_TAKE(&images->pool, *marks, (int64_t)3 * box_px * box_px, err));
        firn_background_mark(box_px, *marks);
    }
    return FIRN_OK;
}

static int64_t choose_capacity(const firn_images_options *options)
{
    if (options->preread)
        return INT64_MAX;
    if (options->max_memory_bytes >= 0)
        return options->max_memory_bytes;
    int processes = options->processes_on_host > 1 ? options->processes_on_host : 1;
    return (int64_t)(DEFAULT_MEMORY_SHARE * (double)firn_host_memory_allowance_bytes()) / processes;
}

static firn_status set_up(firn_images *images, const firn_images_options *options, firn_error *err)
{
    const firn_particles *particles = images->particles;
    FIRN_TRY(firn_stack_set_inspect(particles, images->thread_count, &images->stacks, err));
    FIRN_TRY(mark_backgrounds(images, err));
    FIRN_TRY(firn_file_pool_create(&images->files, err));
    FIRN_TRY(FIRN_TAKE(&images->pool, images->states, particles->count, err));
    FIRN_TRY(FIRN_TAKE(&images->pool, images->stack_kinds, particles->stack_count, err));
    images->keeps_grey_scale = options->keep_grey_scale;
    images->has_segments = firn_table_has(particles->table, "rlnHelicalTubeID");
    for (int64_t id = 0; id < particles->count; id++)
        if (particles->original[id] == id)
            images->stored_bytes += (int64_t)stored_bytes_of(images, id);
    images->capacity_bytes = choose_capacity(options);
    images->cache = firn_image_cache_create(particles->count, images->capacity_bytes);
    if (!images->cache)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory for the index of the image cache");
    return FIRN_OK;
}

firn_status firn_images_open(const firn_particles *particles, const firn_images_options *options,
                             firn_images **out, firn_error *err)
{
    firn_images *images = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(images, 1, err));
    images->particles = particles;
    images->thread_count = options->thread_count > 1 ? options->thread_count : 1;
    images->background_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    firn_status status = set_up(images, options, err);
    if (status == FIRN_OK)
        *out = images;
    else
        firn_images_close(images);
    return status;
}

void firn_images_close(firn_images *images)
{
    if (!images)
        return;
    firn_pool_release(&images->pool);
    firn_stack_set_free(images->stacks, images->particles->stack_count);
    firn_file_pool_free(images->files);
    firn_image_cache_free(images->cache);
    firn_scratch_close(images->scratch);
    free(images);
}

size_t firn_images_shared_cache_bytes(const firn_images *images)
{
    return firn_image_cache_shared_bytes(images->particles->count, images->stored_bytes);
}

void firn_images_share_cache(firn_images *images, void *memory, int process_count)
{
    int64_t capacity = images->capacity_bytes > INT64_MAX / process_count
                           ? INT64_MAX
                           : images->capacity_bytes * process_count;
    firn_image_cache *shared = firn_image_cache_attach(memory, images->particles->count, capacity);
    if (!shared)
        return;
    firn_image_cache_free(images->cache);
    images->cache = shared;
}

firn_status firn_images_open_scratch(firn_images *images, const firn_scratch_options *options,
                                     firn_error *err)
{
    return firn_scratch_open(images->particles, images->stacks, options, &images->scratch, err);
}

firn_scratch *firn_images_scratch(const firn_images *images)
{
    return images->scratch;
}

/* Reads the observations from first to end, with one call for each run of neighbours. */
static firn_status read_sections(firn_images *images, int64_t id, int first, int end, void *stored,
                                 firn_error *err)
{
    const firn_particles *particles = images->particles;
    const firn_stack *stack = &images->stacks[particles->stack[id]];
    int64_t bytes = stack->header.section_bytes;
    for (int k = first, length = 1; k < end; k += length) {
        int section = firn_observation_section(particles, id, k, stack->header.sections);
        for (length = 1; k + length < end; length++)
            if (firn_observation_section(particles, id, k + length, stack->header.sections) !=
                section + length)
                break;
        FIRN_TRY(firn_file_pool_read(images->files, particles->stack[id], stack->path,
                                     stack->header.data_offset + section * bytes,
                                     (char *)stored + (k - first) * bytes, (size_t)(length * bytes),
                                     err));
    }
    atomic_fetch_add_explicit(&images->file_bytes, (end - first) * bytes, memory_order_relaxed);
    return FIRN_OK;
}

/* From scratch or else from the stack, and into the faster stores that lack it. */
static firn_status read_stored(firn_images *images, int64_t id, bool kept, void *stored,
                               firn_error *err)
{
    const firn_particles *particles = images->particles;
    int64_t original = particles->original[id];
    size_t bytes = stored_bytes_of(images, id);
    bool copied = images->scratch && firn_scratch_find(images->scratch, original, stored, bytes);
    if (!copied)
        FIRN_TRY(read_sections(images, id, 0, firn_observation_count(particles, id), stored, err));
    bool in_memory = kept || firn_image_cache_offer(images->cache, original, stored, bytes);
    if (images->scratch && !copied)
        firn_scratch_offer(images->scratch, original, !in_memory, stored, bytes);
    return FIRN_OK;
}

/* The cache holds images as they are stored, so that 16-bit ones take half the room. */
static firn_status fetch(firn_images *images, int64_t id, bool kept, float *image, firn_error *err)
{
    const firn_particles *particles = images->particles;
    const firn_mrc_header *header = header_of(images, id);
    size_t count = pixels_of(images, id);

    const void *stored = firn_image_cache_find(images->cache, particles->original[id]);
    if (!stored) {
        void *landing = firn_pixels_landing(header->format, count, image);
        FIRN_TRY(read_stored(images, id, kept, landing, err));
        stored = landing;
    }
    firn_pixels_decode(header->format, stored, count, image);
    return FIRN_OK;
}

static const uint8_t *marks_of(const firn_images *images, int64_t id)
{
    return images
        ->background_marks[images->geometry_of_optics[images->particles->optics_group[id]]];
}

static void add_backgrounds(firn_images *images, firn_backgrounds term)
{
    pthread_mutex_lock(&images->background_lock);
    images->backgrounds.count += term.count;
    images->backgrounds.unnormalised_count += term.unnormalised_count;
    images->backgrounds.mean_sum += term.mean_sum;
    images->backgrounds.deviation_sum += term.deviation_sum;
    pthread_mutex_unlock(&images->background_lock);
}

static firn_status check_once(firn_images *images, int64_t id, const float *image, firn_error *err)
{
    const firn_particles *particles = images->particles;
    atomic_uchar *state = &images->states[particles->original[id]];
    unsigned char unchecked = UNCHECKED;
    if (*state != UNCHECKED)
        return FIRN_OK;

    /* A frame without weight may be blank, if another of the particle's is not. */
    int count = firn_observation_count(particles, id), blank_count = 0;
    int box_px = firn_particle_geometry(particles, id)->box_px;
    firn_pixel_statistics statistics = {0};
    for (int k = 0; k < count; k++) {
        firn_status status = firn_image_check(image + (size_t)k * box_px * box_px, box_px,
                                              marks_of(images, id), &statistics, err);
        bool blank = statistics.finite && statistics.minimum == 0 && statistics.maximum == 0;
        if (status == FIRN_OK || (blank && ++blank_count < count))
            continue;
        firn_error_context(
            err, "line %" PRId64 ": image %d of '%s'", particles->line[id],
            firn_observation_section(particles, id, k, header_of(images, id)->sections) + 1,
            images->stacks[particles->stack[id]].path);
        return status;
    }
    bool normal = particles->tilts ||
                  firn_background_is_normal(statistics.marked_mean, statistics.marked_deviation);
    if (atomic_compare_exchange_strong(state, &unchecked, normal ? NORMAL : DOUBTFUL))
        add_backgrounds(images, (firn_backgrounds){.count = 1});
    return FIRN_OK;
}

/* Samples the file and not the table's rows, so that every selection of them is judged alike. */
static firn_status judge_stack(firn_images *images, int64_t id, firn_error *err)
{
    const firn_particles *particles = images->particles;
    int32_t index = particles->stack[id];
    const firn_stack *stack = &images->stacks[index];
    const firn_mrc_header *header = &stack->header;
    int count =
        header->sections < FIRN_BACKGROUND_SAMPLE ? header->sections : FIRN_BACKGROUND_SAMPLE;
    size_t pixels = (size_t)header->columns * (size_t)header->rows;
    firn_background sample[FIRN_BACKGROUND_SAMPLE];
    double floors[FIRN_BACKGROUND_SAMPLE];
    float *image = NULL;
    FIRN_TRY(FIRN_ALLOCATE_ALIGNED(image, (int64_t)pixels, err));
    void *landing = firn_pixels_landing(header->format, pixels, image);
    firn_status status = FIRN_OK;
    for (int i = 0; i < count; i++) {
        int64_t section = (int64_t)i * header->sections / count;
        status = firn_file_pool_read(images->files, index, stack->path,
                                     header->data_offset + section * header->section_bytes, landing,
                                     (size_t)header->section_bytes, err);
        if (status != FIRN_OK)
            break;
        firn_pixels_decode(header->format, landing, pixels, image);
        sample[i] = firn_background_measure(image, header->columns, marks_of(images, id),
                                            images->has_segments);
        floors[i] = firn_background_noise_floor(image, header->columns, sample[i].mean);
    }
    free(image);
    if (status == FIRN_OK)
        images->stack_kinds[index] = (unsigned char)firn_background_judge(
            sample, floors, count, particles->optics[particles->optics_group[id]].premultiplied);
    return status;
}

/* Whether the image is known to be usable without a change. */
static bool is_as_stored(const firn_images *images, int64_t id)
{
    unsigned char state = images->states[images->particles->original[id]];
    return state == NORMAL || (state == UNNORMALISED && images->keeps_grey_scale);
}

static firn_status normalise(firn_images *images, int64_t id, float *image, firn_error *err)
{
    const firn_particles *particles = images->particles;
    atomic_uchar *state = &images->states[particles->original[id]];
    unsigned char doubtful = DOUBTFUL;
    if (is_as_stored(images, id))
        return FIRN_OK;
    if (images->stack_kinds[particles->stack[id]] == FIRN_STACK_UNJUDGED)
        FIRN_TRY(judge_stack(images, id, err));
    firn_stack_kind kind = images->stack_kinds[particles->stack[id]];
    int box_px = firn_particle_geometry(particles, id)->box_px;
    firn_background background =
        firn_background_measure(image, box_px, marks_of(images, id), images->has_segments);
    bool off = firn_background_is_off(background, kind);
    if (atomic_compare_exchange_strong(state, &doubtful, off ? UNNORMALISED : NORMAL) && off)
        add_backgrounds(images, (firn_backgrounds){0, 1, background.mean, background.deviation});
    if (off && !images->keeps_grey_scale)
        firn_background_normalise(background, kind, box_px, image);
    return FIRN_OK;
}

static firn_status make_usable(firn_images *images, int64_t id, float *image, firn_error *err)
{
    firn_status status = check_once(images, id, image, err);
    if (status == FIRN_OK)
        return normalise(images, id, image, err);
    firn_error_context(err, "'%s': an image cannot be used; " REMEDY, images->particles->path);
    return status;
}

firn_status firn_images_read(firn_images *images, int64_t id, bool kept, float *image,
                             firn_error *err)
{
    FIRN_TRY(fetch(images, id, kept, image, err));
    return make_usable(images, id, image, err);
}

bool firn_images_are_float16(const firn_images *images)
{
    const firn_particles *particles = images->particles;
    for (int64_t id = 0; id < particles->count; id++) {
        firn_pixel_format format = images->stacks[particles->stack[id]].header.format;
        if (format.type != FIRN_PIXEL_FLOAT16 || format.swapped)
            return false;
    }
    return true;
}

firn_status firn_images_read_float16(firn_images *images, int64_t id, bool kept, uint16_t *image,
                                     firn_error *err)
{
    const firn_particles *particles = images->particles;
    const firn_mrc_header *header = header_of(images, id);
    const void *stored = firn_image_cache_find(images->cache, particles->original[id]);
    if (stored)
        memcpy(image, stored, stored_bytes_of(images, id));
    else
        FIRN_TRY(read_stored(images, id, kept, image, err));
    if (is_as_stored(images, id))
        return FIRN_OK;

    size_t count = pixels_of(images, id);
    float *values = malloc(count * sizeof *values);
    if (!values)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory for checking an image");
    firn_pixels_decode(header->format, image, count, values);
    firn_status status = make_usable(images, id, values, err);
    if (status == FIRN_OK && !is_as_stored(images, id))
        firn_pixels_encode_float16(values, count, image);
    free(values);
    return status;
}

/* A particle is checked, and offered to the cache, as a whole at its first read. */
static firn_status read_one_stored(firn_images *images, int64_t id, int k, bool kept, void *stored,
                                   firn_error *err)
{
    if (!is_as_stored(images, id)) {
        float *all = NULL;
        FIRN_TRY(FIRN_ALLOCATE_ALIGNED(all, (int64_t)pixels_of(images, id), err));
        firn_status status = firn_images_read(images, id, kept, all, err);
        free(all);
        FIRN_TRY(status);
    }
    const char *cached = firn_image_cache_find(images->cache, images->particles->original[id]);
    int64_t bytes = header_of(images, id)->section_bytes;
    if (!cached)
        return read_sections(images, id, k, k + 1, stored, err);
    memcpy(stored, cached + k * bytes, (size_t)bytes);
    return FIRN_OK;
}

firn_status firn_images_read_observation(firn_images *images, int64_t id, int k, bool kept,
                                         float *image, firn_error *err)
{
    if (!images->particles->tilts)
        return firn_images_read(images, id, kept, image, err);
    const firn_mrc_header *header = header_of(images, id);
    size_t count = (size_t)header->columns * (size_t)header->rows;
    void *landing = firn_pixels_landing(header->format, count, image);
    FIRN_TRY(read_one_stored(images, id, k, kept, landing, err));
    firn_pixels_decode(header->format, landing, count, image);
    return FIRN_OK;
}

firn_status firn_images_read_observation_float16(firn_images *images, int64_t id, int k, bool kept,
                                                 uint16_t *image, firn_error *err)
{
    return images->particles->tilts ? read_one_stored(images, id, k, kept, image, err)
                                    : firn_images_read_float16(images, id, kept, image, err);
}

void firn_images_keep_grey_scale(firn_images *images)
{
    images->keeps_grey_scale = true;
}

const int64_t *firn_images_file_order(const firn_images *images)
{
    return images->particles->file_order;
}

static firn_status allocate_image(const firn_particles *particles, float **image, firn_error *err)
{
    int64_t box_px = 0;
    for (int g = 0; g < particles->optics_count; g++)
        if (particles->optics_sizes[g] > 0 && particles->optics[g].geometry.box_px > box_px)
            box_px = particles->optics[g].geometry.box_px;
    int count = particles->tilts ? particles->tilts->most_observations : 1;
    return FIRN_ALLOCATE_ALIGNED(*image, count * box_px * box_px, err);
}

/* Afterwards the images that are still unchecked are the unusable ones. */
static firn_status check_all(firn_images *images, firn_error *err)
{
    const firn_particles *particles = images->particles;
    firn_first_failure failure = {.err = err};
    firn_progress progress;
    firn_progress_start(&progress, "Checking images", particles->count);
#pragma omp parallel num_threads(images->thread_count)
    {
        firn_error own, ignored;
        float *image = NULL;
        firn_first_failure_note(&failure, 0, allocate_image(particles, &image, &own), &own);
#pragma omp for schedule(dynamic, 32)
        for (int64_t i = 0; i < particles->count; i++) {
            int64_t id = particles->file_order[i];
            if (failure.status == FIRN_OK && images->states[particles->original[id]] == UNCHECKED)
                firn_first_failure_note(&failure, i, fetch(images, id, false, image, &own), &own);
            if (failure.status == FIRN_OK)
                (void)check_once(images, id, image, &ignored);
            firn_progress_add(&progress, 1);
        }
        free(image);
    }
    firn_progress_finish(&progress);
    return failure.status;
}

firn_status firn_images_find_unusable(firn_images *images, bool *unusable, int64_t *count,
                                      firn_error *report, firn_error *err)
{
    const firn_particles *particles = images->particles;
    float *image = NULL;
    *count = 0;
    FIRN_TRY(check_all(images, err));
    FIRN_TRY(allocate_image(particles, &image, err));

    firn_offenders offenders = {0};
    firn_status status = FIRN_OK;
    for (int64_t id = 0; id < particles->count && status == FIRN_OK; id++) {
        bool bad = images->states[particles->original[id]] == UNCHECKED;
        if (bad && offenders.count < FIRN_OFFENDERS_LISTED) {
            status = fetch(images, id, true, image, err);
            bad = status == FIRN_OK && check_once(images, id, image, report) != FIRN_OK;
        }
        if (bad)
            firn_offenders_add(&offenders, "%s", report->message);
        if (unusable)
            unusable[id] = bad;
    }
    free(image);
    if (firn_offenders_report(&offenders, report, "'%s': images cannot be used; " REMEDY,
                              particles->path) != FIRN_OK)
        *count = offenders.count;
    return status;
}

firn_status firn_images_explain(firn_images *images, firn_status status, firn_error *err)
{
    int64_t count = 0;
    firn_error report, unreadable;
    if (status == FIRN_BAD_INPUT &&
        firn_images_find_unusable(images, NULL, &count, &report, &unreadable) == FIRN_OK &&
        count > 0)
        *err = report;
    return status;
}

firn_backgrounds firn_images_backgrounds(firn_images *images)
{
    pthread_mutex_lock(&images->background_lock);
    firn_backgrounds backgrounds = images->backgrounds;
    pthread_mutex_unlock(&images->background_lock);
    return backgrounds;
}

void firn_images_report_backgrounds(const firn_images *images, const firn_backgrounds *sums,
                                    bool warns)
{
    double count = sums->unnormalised_count;
    if (count == 0)
        return;
    char found[160];
    snprintf(found, sizeof found,
             "%.3g%% of the images are not normalised: their backgrounds average mean %.4g and "
             "standard deviation %.4g",
             100 * count / sums->count, sums->mean_sum / count, sums->deviation_sum / count);
    if (!images->keeps_grey_scale)
        firn_log_note("%s. They are normalised as they are read; the stacks are not changed",
                      found);
    else if (warns)
        firn_log_warning("%s. This job keeps their grey scale, as it was told to or as it began; "
                         "give --dont_check_norm to silence this",
                         found);
}

firn_images_usage firn_images_measure(const firn_images *images)
{
    return (firn_images_usage){images->capacity_bytes, firn_image_cache_used_bytes(images->cache),
                               atomic_load(&images->file_bytes), images->stored_bytes};
}
