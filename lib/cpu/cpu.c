#include "cpu/cpu.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "cpu/expectation.h"
#include "cpu/probe.h"
#include "io/host_memory.h"
#include "volume/filter.h"
#include "volume/reconstruction/sums.h"

enum { MEGA = 1 << 20 };

static const firn_limits usual_limits = {.group_size = 256,
                                         .group_bytes = 16 * MEGA,
                                         .coarse_scores = 16 * MEGA,
                                         .fine_scores = 8 * MEGA,
                                         .selector_scores = MEGA,
                                         .contributions = 8192,
                                         .panel_bytes = 512 * MEGA,
                                         .slice_bytes = 512 * MEGA,
                                         .private_bytes = 64 * MEGA};

static const firn_limits small_limits = {.group_size = 3,
                                         .group_bytes = 16 * MEGA,
                                         .coarse_scores = 4096,
                                         .fine_scores = 4096,
                                         .selector_scores = 64,
                                         .contributions = 5,
                                         .panel_bytes = 16384,
                                         .slice_bytes = 65536,
                                         .private_bytes = 16384};

typedef struct {
    firn_expectation expectation;
    firn_job_shape job;
    firn_volume_grid grid;
    firn_padded *padded;
    firn_cpu_handle *handles; /* a list */
} cpu;

/* ---- Handles ---- */

static void *create_handle(firn_device *device, firn_error *err)
{
    cpu *self = (cpu *)device;
    firn_cpu_handle *handle = NULL;
    if (FIRN_ALLOCATE(handle, 1, err) != FIRN_OK)
        return NULL;
    handle->next = self->handles;
    return self->handles = handle;
}

static void free_handle(firn_device *device, firn_cpu_handle *handle)
{
    if (!handle)
        return;
    firn_cpu_handle **place = &((cpu *)device)->handles;
    while (*place != handle)
        place = &(*place)->next;
    *place = handle->next;
    firn_host_reference_release(&handle->reference);
    firn_host_sums_release(&handle->sums);
    free(handle);
}

static firn_status create_reference(firn_device *device, firn_reference **out, firn_error *err)
{
    *out = create_handle(device, err);
    return *out ? FIRN_OK : FIRN_NO_MEMORY;
}

static firn_status create_sums(firn_device *device, firn_sums **out, firn_error *err)
{
    *out = create_handle(device, err);
    return *out ? FIRN_OK : FIRN_NO_MEMORY;
}

static void free_reference(firn_device *device, firn_reference *reference)
{
    free_handle(device, (firn_cpu_handle *)reference);
}

static void free_sums(firn_device *device, firn_sums *sums)
{
    free_handle(device, firn_cpu_sums(sums));
}

/* ---- The device ---- */

static void close_device(firn_device *device)
{
    cpu *self = (cpu *)device;
    if (!self)
        return;
    firn_expectation_release(&self->expectation);
    while (self->handles)
        free_handle(device, self->handles);
    firn_padded_free(self->padded);
    free(self);
}

/* Work space included. */
static double volume_bytes(const firn_job_shape *job, int current_size)
{
    firn_volume_grid grid = firn_job_grid(job, current_size);
    size_t levels = job->particle_count > FIRN_PARTICLES_PER_FLUSH ? 2 : 1;
    size_t voxel_bytes =
        job->reference_count * sizeof(firn_complex) + job->sums_count * levels * sizeof(firn_sum);
    return (double)(firn_volume_voxels(grid) * voxel_bytes + firn_padded_work_bytes(grid));
}

static firn_status check_memory(const firn_job_shape *job, int size, firn_error *err)
{
    return firn_host_memory_check("holding the references and sums", volume_bytes(job, size),
                                  "use fewer classes, a smaller box or --pad 1", err);
}

static firn_status configure(firn_device *device, const firn_job_shape *job, firn_error *err)
{
    cpu *self = (cpu *)device;
    FIRN_TRY(check_memory(job, job->largest_size, err));
    /* Threads idle at the end of a batch, but a request to stop waits for that end. */
    device->batch_size = (job->box_px > 128 ? 64 : 256) * self->expectation.plan.setup.thread_count;
    self->job = *job;
    self->grid = firn_job_grid(job, 0);
    FIRN_TRY(firn_padded_create(self->grid, &self->padded, err));
    return firn_expectation_configure(&self->expectation, job->images, err);
}

static void *host_allocate(firn_device *device, size_t bytes)
{
    (void)device;
    return aligned_alloc(64, (bytes / 64 + 1) * 64);
}

static void host_release(firn_device *device, void *memory)
{
    (void)device;
    free(memory);
}

static firn_status begin_iteration(firn_device *device, int current_size, firn_error *err)
{
    cpu *self = (cpu *)device;
    assert(current_size <= self->job.box_px);
    FIRN_TRY(check_memory(&self->job, current_size, err));
    self->grid = self->expectation.plan.setup.grid = firn_job_grid(&self->job, current_size);
    for (firn_cpu_handle *handle = self->handles; handle; handle = handle->next) {
        handle->reference.voxels = NULL;
        handle->sums.voxels = NULL;
    }
    return FIRN_OK;
}

/* ---- References ---- */

static firn_status need_reference(firn_device *device, firn_reference *reference, firn_error *err)
{
    const cpu *self = (cpu *)device;
    firn_host_reference *own = firn_cpu_reference(reference);
    return own->voxels ? FIRN_OK
                       : firn_host_reference_reserve(own, self->grid, self->job.largest_size, err);
}

static firn_status set_reference(firn_device *device, firn_reference *reference, const float *map,
                                 double *power, firn_error *err)
{
    FIRN_TRY(need_reference(device, reference, err));
    return firn_host_reference_make(firn_cpu_reference(reference), ((cpu *)device)->padded, map,
                                    power, err);
}

static firn_status weigh_reference(firn_device *device, firn_reference *reference,
                                   const float *weights, double *power, firn_error *err)
{
    (void)device, (void)err;
    firn_host_reference *own = firn_cpu_reference(reference);
    assert(own->voxels && !own->grid.planar);
    firn_padded_weigh(own->grid, weights, own->voxels, power);
    return FIRN_OK;
}

static firn_status filter_reference(firn_device *device, firn_reference *reference,
                                    const firn_reference_filter *filter, firn_error *err)
{
    (void)device, (void)err;
    firn_host_reference *own = firn_cpu_reference(reference);
    assert(own->voxels && !own->grid.planar);
    firn_padded_filter(own->grid, filter, own->voxels);
    return FIRN_OK;
}

static firn_status set_planar_reference(firn_device *device, firn_reference *reference,
                                        const firn_complex *section, firn_error *err)
{
    FIRN_TRY(need_reference(device, reference, err));
    firn_host_reference_set_section(firn_cpu_reference(reference), section);
    return FIRN_OK;
}

static void place_reference(firn_device *device, firn_reference *reference, firn_complex *memory)
{
    firn_cpu_reference(reference)->grid = ((cpu *)device)->grid;
    firn_cpu_reference(reference)->voxels = memory;
}

/* ---- Searches ---- */

firn_status firn_cpu_need_sums(firn_device *device, firn_sums *sums, firn_error *err)
{
    const cpu *self = (cpu *)device;
    firn_cpu_handle *own = firn_cpu_sums(sums);
    if (own->sums.voxels)
        return FIRN_OK;
    own->unflushed = 0;
    return firn_host_sums_reset(&own->sums, self->grid, self->job.largest_size, err);
}

static firn_status begin_search(firn_device *device, const firn_search *search, firn_error *err)
{
    for (int c = 0; c < search->imaging.class_count; c++)
        if (search->class_active[c])
            FIRN_TRY(firn_cpu_need_sums(device, search->sums[c], err));
    return firn_expectation_begin_search((firn_expectation *)device, search, err);
}

/* ---- Sums ---- */

static void clear_sums(firn_device *device, firn_sums *sums)
{
    (void)device;
    firn_cpu_sums(sums)->sums.voxels = NULL;
}

static firn_status gather(firn_device *device, firn_sums *sums, firn_sum **voxels, firn_error *err)
{
    FIRN_TRY(firn_cpu_need_sums(device, sums, err));
    *voxels = firn_host_sums_gather(&firn_cpu_sums(sums)->sums);
    return FIRN_OK;
}

static firn_status read_sums(firn_device *device, firn_sums *sums, size_t first, size_t count,
                             firn_sum *voxels, firn_error *err)
{
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    assert(first + count <= firn_volume_voxels(((cpu *)device)->grid));
    memcpy(voxels, own + first, count * sizeof *voxels);
    return FIRN_OK;
}

static firn_status add_to_sums(firn_device *device, firn_sums *sums, size_t first, size_t count,
                               const firn_sum *voxels, firn_error *err)
{
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    assert(first + count <= firn_volume_voxels(((cpu *)device)->grid));
    own += first;
#pragma omp parallel for if (count > 1 << 18)
    for (size_t i = 0; i < count; i++)
        own[i] = (firn_sum){own[i].re + voxels[i].re, own[i].im + voxels[i].im,
                            own[i].weight + voxels[i].weight, 0};
    return FIRN_OK;
}

static bool holds_sums(firn_device *device, firn_sums *sums)
{
    (void)device;
    return firn_cpu_sums(sums)->sums.voxels != NULL;
}

static firn_status pack_sums(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                             float *values, firn_error *err)
{
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    firn_sums_pack(((cpu *)device)->grid, own, piece, values);
    return FIRN_OK;
}

static firn_status add_packed(firn_device *device, firn_sums *sums, const firn_ball_piece *piece,
                              const float *values, firn_error *err)
{
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    firn_sums_add_packed(((cpu *)device)->grid, piece, values, own);
    return FIRN_OK;
}

static firn_status add_sums(firn_device *device, firn_sums *sums, firn_sums *other, firn_error *err)
{
    FIRN_TRY(firn_cpu_need_sums(device, sums, err));
    FIRN_TRY(firn_cpu_need_sums(device, other, err));
    firn_host_sums_add(&firn_cpu_sums(sums)->sums, &firn_cpu_sums(other)->sums);
    return FIRN_OK;
}

static firn_status complete_sums(firn_device *device, firn_sums *sums, const firn_matrix *operators,
                                 int operator_count, firn_error *err)
{
    const cpu *self = (cpu *)device;
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    firn_sums_add_mates(self->grid, own);
    return firn_sums_symmetrise(self->padded, self->grid, operators, operator_count, own, err);
}

static firn_status add_copies(firn_device *device, firn_sums *sums, const firn_screw *screws,
                              int screw_count, firn_error *err)
{
    const cpu *self = (cpu *)device;
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    return firn_sums_add_copies(self->padded, self->grid, screws, screw_count, own, err);
}

static firn_status join_sums(firn_device *device, firn_sums *sums, firn_sums *other, int shell,
                             firn_error *err)
{
    firn_sum *own = NULL, *others = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    FIRN_TRY(gather(device, other, &others, err));
    firn_sums_join(((cpu *)device)->grid, shell, own, others);
    return FIRN_OK;
}

static firn_status correlate_sums(firn_device *device, firn_sums *sums, firn_sums *other,
                                  double *fsc, firn_error *err)
{
    firn_sum *own = NULL, *others = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    FIRN_TRY(gather(device, other, &others, err));
    firn_sums_correlate(((cpu *)device)->grid, own, others, fsc);
    return FIRN_OK;
}

static firn_status mean_weights(firn_device *device, firn_sums *sums, double *weights,
                                firn_error *err)
{
    const cpu *self = (cpu *)device;
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    firn_sums_mean_weights(self->padded, self->grid, own, weights);
    return FIRN_OK;
}

static firn_status reconstruct(firn_device *device, firn_sums *sums, const double *tau2,
                               double gridding_weight, const firn_map_filter *filter, float *map,
                               double *completeness, firn_error *err)
{
    const cpu *self = (cpu *)device;
    firn_sum *own = NULL;
    FIRN_TRY(gather(device, sums, &own, err));
    FIRN_TRY(firn_sums_reconstruct(self->padded, self->grid, own, tau2, gridding_weight, map,
                                   completeness, err));
    return filter ? firn_map_filter_apply(self->job.box_px, 3, filter, map, err) : FIRN_OK;
}

/* ---- The table ---- */

/* The work space is an upper bound: its pages are touched only as far as a search needs them. */
static firn_memory measure_memory(firn_device *device, int current_size)
{
    const cpu *self = (const cpu *)device;
    const firn_limits *limits = &self->expectation.plan.setup.limits;
    double each = (double)limits->group_bytes + (double)limits->private_bytes +
                  sizeof(float) * ((double)limits->coarse_scores + (double)limits->fine_scores);
    return (firn_memory){.host = volume_bytes(&self->job, current_size) +
                                 (double)limits->panel_bytes +
                                 each * self->expectation.plan.setup.thread_count};
}

static const firn_backend backend = {
    .close = close_device,
    .configure = configure,
    .host_allocate = host_allocate,
    .host_release = host_release,
    .load_images = firn_expectation_load_images,
    .create_reference = create_reference,
    .create_sums = create_sums,
    .free_reference = free_reference,
    .free_sums = free_sums,
    .begin_iteration = begin_iteration,
    .set_reference = set_reference,
    .weigh_reference = weigh_reference,
    .filter_reference = filter_reference,
    .set_planar_reference = set_planar_reference,
    .probe = firn_cpu_probe,
    .open_observer = firn_cpu_open_observer,
    .open_posed = firn_cpu_open_posed,
    .open_tilts = firn_cpu_open_tilts,
    .begin_search = begin_search,
    .expect = firn_expectation_expect,
    .end_search = firn_expectation_end_search,
    .clear_sums = clear_sums,
    .read_sums = read_sums,
    .add_to_sums = add_to_sums,
    .holds_sums = holds_sums,
    .pack_sums = pack_sums,
    .add_packed = add_packed,
    .complete_sums = complete_sums,
    .add_copies = add_copies,
    .join_sums = join_sums,
    .add_sums = add_sums,
    .correlate_sums = correlate_sums,
    .mean_weights = mean_weights,
    .reconstruct = reconstruct,
    .take_work = firn_expectation_take_work,
    .measure_memory = measure_memory,
    .place_reference = place_reference,
};

bool firn_cpu_is_device(const firn_device *device)
{
    return device->backend == &backend;
}

firn_status firn_cpu_open(int thread_count, firn_device **out, firn_error *err)
{
    *out = NULL;
    firn_search_setup setup = {.limits = usual_limits, .thread_count = thread_count};
    if (thread_count < 1)
        return firn_fail(err, FIRN_BAD_INPUT, "cannot run on %d threads", thread_count);
    if (firn_kernels_choose(getenv("FIRN_CPU_KERNELS"), &setup.kernels, err) != FIRN_OK) {
        firn_error_context(err, "FIRN_CPU_KERNELS");
        return FIRN_BAD_INPUT;
    }
    const char *paths = getenv("FIRN_CPU_PATHS");
    if (paths && strcmp(paths, "small") == 0)
        setup.limits = small_limits;
    else if (paths && *paths)
        return firn_fail(err, FIRN_BAD_INPUT, "FIRN_CPU_PATHS is '%s'; it can only be 'small'",
                         paths);

    cpu *self = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    *self = (cpu){.expectation = {.device.backend = &backend, .plan.setup = setup}};
    *out = &self->expectation.device;
    snprintf((*out)->description, sizeof(*out)->description, "CPU, %d thread%s, %s kernels",
             thread_count, thread_count == 1 ? "" : "s", setup.kernels->name);
    return FIRN_OK;
}
