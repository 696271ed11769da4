#include "cpu/cpu.h"

#include <stdio.h>
#include <string.h>

#include "cpu/expectation.h"
#include "cpu/probe.h"
#include "io/host_memory.h"

enum { MEGA = 1 << 20 };

static const firn_limits usual_limits = {.group_size = 32,
                                         .group_bytes = 16 * MEGA,
                                         .coarse_scores = 16 * MEGA,
                                         .fine_scores = 8 * MEGA,
                                         .sieve_scores = MEGA,
                                         .strokes = 2048,
                                         .panel_bytes = 512 * MEGA,
                                         .slice_bytes = 512 * MEGA,
                                         .private_bytes = 64 * MEGA};

static const firn_limits small_limits = {.group_size = 3,
                                         .group_bytes = 16 * MEGA,
                                         .coarse_scores = 4096,
                                         .fine_scores = 4096,
                                         .sieve_scores = 64,
                                         .strokes = 5,
                                         .panel_bytes = 16384,
                                         .slice_bytes = 65536,
                                         .private_bytes = 16384};

typedef struct {
    firn_device device;
    firn_scene scene; /* the parts that no search changes */
    firn_expectation *expectation;
    firn_job_shape job;
} cpu;

static firn_volumes *volumes_of(firn_device *device)
{
    return ((cpu *)device)->scene.volumes;
}

static firn_expectation *expectation_of(firn_device *device)
{
    return ((cpu *)device)->expectation;
}

static void close_device(firn_device *device)
{
    if (!device)
        return;
    firn_expectation_free(expectation_of(device));
    firn_volumes_free(volumes_of(device));
    free(device);
}

static firn_status check_memory(const firn_job_shape *job, int size, firn_error *err)
{
    return firn_host_memory_check("holding the references and sums",
                                  (double)firn_volumes_bytes(job, size),
                                  "use fewer classes, a smaller box or --pad 1", err);
}

static firn_status configure(firn_device *device, const firn_job_shape *job, firn_error *err)
{
    cpu *self = (cpu *)device;
    FIRN_TRY(check_memory(job, job->largest_size, err));
    /* Threads idle at the end of a batch, but a request to stop waits for that end. */
    device->batch_size = (job->box_px > 128 ? 64 : 256) * self->scene.thread_count;
    self->job = *job;
    FIRN_TRY(firn_volumes_create(job, self->scene.thread_count, &self->scene.volumes, err));
    return firn_expectation_create(&self->scene, job, &self->expectation, err);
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

static firn_status load_images(firn_device *device, const int64_t *ids, int count, int box_px,
                               firn_error *err)
{
    return firn_expectation_load_images(expectation_of(device), ids, count, box_px, err);
}

static firn_status filter_map(firn_device *device, const firn_map_filter *filter, float *map,
                              firn_error *err)
{
    return firn_volumes_filter_map(volumes_of(device), filter, map, err);
}

static firn_status begin_iteration(firn_device *device, int current_size, firn_error *err)
{
    FIRN_TRY(check_memory(&((cpu *)device)->job, current_size, err));
    firn_expectation_begin_iteration(expectation_of(device));
    return firn_volumes_begin_iteration(volumes_of(device), current_size, err);
}

static firn_status set_reference(firn_device *device, int slot, const float *map, double *power,
                                 firn_error *err)
{
    return firn_volumes_set_reference(volumes_of(device), slot, map, power, err);
}

static firn_status filter_reference(firn_device *device, int slot,
                                    const firn_reference_filter *filter, firn_error *err)
{
    (void)err;
    firn_volumes_filter_reference(volumes_of(device), slot, filter);
    return FIRN_OK;
}

static firn_status set_planar_reference(firn_device *device, int slot, const firn_complex *section,
                                        firn_error *err)
{
    return firn_volumes_set_planar_reference(volumes_of(device), slot, section, err);
}

static firn_status probe(firn_device *device, const firn_imaging *imaging, const firn_probe *probes,
                         int count, double *separations, firn_error *err)
{
    const firn_scene *scene = &((cpu *)device)->scene;
    (void)err;
    firn_cpu_probe(scene->kernels, scene->volumes, scene->thread_count, imaging, probes, count,
                   separations);
    return FIRN_OK;
}

static firn_status begin_search(firn_device *device, const firn_search *search, firn_error *err)
{
    return firn_expectation_begin_search(expectation_of(device), search, err);
}

static firn_status expect(firn_device *device, const firn_batch *batch, firn_posterior *posteriors,
                          float *residuals, firn_error *err)
{
    return firn_expectation_expect(expectation_of(device), batch, posteriors, residuals, err);
}

static firn_status end_search(firn_device *device, double *direction_weights, firn_error *err)
{
    (void)err;
    firn_expectation_end_search(expectation_of(device), direction_weights);
    return FIRN_OK;
}

static firn_status read_sums(firn_device *device, int slot, size_t first, size_t count,
                             firn_sum *voxels, firn_error *err)
{
    (void)err;
    firn_volumes_read_sums(volumes_of(device), slot, first, count, voxels);
    return FIRN_OK;
}

static firn_status write_sums(firn_device *device, int slot, size_t first, size_t count,
                              const firn_sum *voxels, firn_error *err)
{
    (void)err;
    firn_volumes_write_sums(volumes_of(device), slot, first, count, voxels);
    return FIRN_OK;
}

static firn_status complete_sums(firn_device *device, int slot, const firn_matrix *operators,
                                 int operator_count, firn_error *err)
{
    return firn_volumes_complete_sums(volumes_of(device), slot, operators, operator_count, err);
}

static firn_status add_copies(firn_device *device, int slot, const firn_screw *screws,
                              int screw_count, firn_error *err)
{
    return firn_volumes_add_copies(volumes_of(device), slot, screws, screw_count, err);
}

static firn_status join_sums(firn_device *device, int slot, int other_slot, int shell,
                             firn_error *err)
{
    (void)err;
    firn_volumes_join_sums(volumes_of(device), slot, other_slot, shell);
    return FIRN_OK;
}

static firn_status add_sums(firn_device *device, int slot, int other_slot, firn_error *err)
{
    (void)err;
    firn_volumes_add_sums(volumes_of(device), slot, other_slot);
    return FIRN_OK;
}

static firn_status correlate_sums(firn_device *device, int slot, int other_slot, double *fsc,
                                  firn_error *err)
{
    return firn_volumes_correlate_sums(volumes_of(device), slot, other_slot, fsc, err);
}

static firn_status mean_weights(firn_device *device, int slot, double *weights, firn_error *err)
{
    return firn_volumes_mean_weights(volumes_of(device), slot, weights, err);
}

static firn_status reconstruct(firn_device *device, int slot, const double *tau2,
                               double gridding_weight, const firn_map_filter *filter, float *map,
                               double *completeness, firn_error *err)
{
    return firn_volumes_reconstruct(volumes_of(device), slot, tau2, gridding_weight, filter, map,
                                    completeness, err);
}

static void take_work(firn_device *device, firn_work *work)
{
    firn_expectation_take_work(expectation_of(device), work);
}

/* The work space is an upper bound: its pages are touched only as far as a search needs them. */
static firn_memory measure_memory(firn_device *device, int current_size)
{
    const cpu *self = (const cpu *)device;
    const firn_limits *limits = &self->scene.limits;
    double each = (double)limits->group_bytes + (double)limits->private_bytes +
                  sizeof(float) * ((double)limits->coarse_scores + (double)limits->fine_scores);
    return (firn_memory){.host = (double)firn_volumes_bytes(&self->job, current_size) +
                                 (double)limits->panel_bytes + each * self->scene.thread_count};
}

static void place_reference(firn_device *device, int slot, firn_complex *memory)
{
    firn_volumes_place_reference(volumes_of(device), slot, memory);
}

static firn_status set_volume_threads(firn_device *device, int count, firn_error *err)
{
    return firn_volumes_set_threads(volumes_of(device), count, err);
}

static const firn_backend backend = {
    .close = close_device,
    .configure = configure,
    .host_allocate = host_allocate,
    .host_release = host_release,
    .load_images = load_images,
    .filter_map = filter_map,
    .begin_iteration = begin_iteration,
    .set_reference = set_reference,
    .filter_reference = filter_reference,
    .set_planar_reference = set_planar_reference,
    .probe = probe,
    .begin_search = begin_search,
    .expect = expect,
    .end_search = end_search,
    .read_sums = read_sums,
    .write_sums = write_sums,
    .complete_sums = complete_sums,
    .add_copies = add_copies,
    .join_sums = join_sums,
    .add_sums = add_sums,
    .correlate_sums = correlate_sums,
    .mean_weights = mean_weights,
    .reconstruct = reconstruct,
    .take_work = take_work,
    .measure_memory = measure_memory,
    .place_reference = place_reference,
    .set_volume_threads = set_volume_threads,
};

bool firn_cpu_is_device(const firn_device *device)
{
    return device->backend == &backend;
}

firn_volumes *firn_cpu_volumes(firn_device *device)
{
    return volumes_of(device);
}

firn_status firn_cpu_open(int thread_count, firn_device **out, firn_error *err)
{
    *out = NULL;
    firn_scene scene = {.limits = usual_limits, .thread_count = thread_count};
    if (thread_count < 1)
        return firn_fail(err, FIRN_BAD_INPUT, "cannot run on %d threads", thread_count);
    if (firn_kernels_choose(getenv("FIRN_CPU_KERNELS"), &scene.kernels, err) != FIRN_OK) {
        firn_error_context(err, "FIRN_CPU_KERNELS");
        return FIRN_BAD_INPUT;
    }
    const char *paths = getenv("FIRN_CPU_PATHS");
    if (paths && strcmp(paths, "small") == 0)
        scene.limits = small_limits;
    else if (paths && *paths)
        return firn_fail(err, FIRN_BAD_INPUT, "FIRN_CPU_PATHS is '%s'; it can only be 'small'",
                         paths);

    cpu *self = NULL;
    FIRN_TRY(FIRN_ALLOCATE(self, 1, err));
    *self = (cpu){.device.backend = &backend, .scene = scene};
    snprintf(self->device.description, sizeof self->device.description,
             "CPU, %d thread%s, %s kernels", thread_count, thread_count == 1 ? "" : "s",
             scene.kernels->name);
    *out = &self->device;
    return FIRN_OK;
}
