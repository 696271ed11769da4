#include "job/resources.h"

#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "io/host_memory.h"
#include "job/log.h"
#include "methods/bodies/method.h"
#include "methods/external/method.h"
#include "methods/regularisers/auto_mask.h"
#include "methods/regularisers/nonuniform.h"

#define BYTES(count) firn_describe_bytes(count).text

/* ---- Images ---- */

static void share_cache(firn_refinement *job)
{
    int workers = firn_hosts_workers_here(job->engine.team);
    size_t bytes = workers > 1 ? firn_images_shared_cache_bytes(job->engine.data.images) : 0;
    job->shared_images = firn_hosts_share(job->engine.team, bytes);
    if (workers > 1 && job->shared_images.memory)
        firn_images_share_cache(job->engine.data.images, job->shared_images.memory, workers);
}

static void open_scratch(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    firn_team *team = job->engine.team;
    uint64_t number = (uint64_t)(firn_clock_seconds() * 1e9) ^ (uint64_t)getpid() << 40;
    team->broadcast(team, FIRN_LEADER, &number, sizeof number);
    firn_scratch_options options = {.folder = settings->scratch_folder,
                                    .keep_free_bytes = settings->keep_free_scratch_gb * (1 << 30),
                                    .keep = settings->keep_scratch,
                                    .reuse = settings->reuse_scratch,
                                    .job = number + (uint64_t)team->host[team->rank]};
    firn_error why;
    firn_status status = firn_team_works(team)
                             ? firn_images_open_scratch(job->engine.data.images, &options, &why)
                             : FIRN_OK;
    if (team->agree(team, "opening the scratch file", status, &why) != FIRN_OK)
        firn_log_warning("--scratch_dir %s: %s; images are read from their stacks there",
                         options.folder, why.message);
    firn_scratch *scratch = firn_images_scratch(job->engine.data.images);
    status = scratch ? firn_scratch_unlink(scratch, &why) : FIRN_OK;
    if (team->agree(team, "unlinking the scratch file", status, &why) != FIRN_OK)
        firn_log_warning("--scratch_dir %s: %s; remove it when the job has ended", options.folder,
                         why.message);
}

static bool uses_scratch(const firn_settings *settings)
{
    return settings->scratch_folder && *settings->scratch_folder && !settings->dry_run;
}

void firn_resources_open_stores(firn_refinement *job)
{
    share_cache(job);
    if (uses_scratch(job->settings))
        open_scratch(job);
}

void firn_resources_log_scratch(const firn_refinement *job)
{
    const firn_settings *settings = job->settings;
    if (!uses_scratch(settings))
        return;
    const firn_scratch *scratch = firn_images_scratch(job->engine.data.images);
    firn_scratch_usage usage = scratch ? firn_scratch_measure(scratch) : (firn_scratch_usage){0};
    job->engine.team->sum(job->engine.team, (double *)&usage, sizeof usage / (sizeof(double)));
    firn_log_line(" Scratch %s: copied= %s; found there= %s%s", settings->scratch_folder,
                  BYTES(usage.written_bytes), BYTES(usage.found_bytes),
                  settings->keep_scratch ? "" : "; images that fit in memory are not copied");
    if (usage.refused_bytes > 0)
        firn_log_note("%s of images found no room on scratch (--keep_free_scratch %g), and are "
                      "read from their stacks",
                      BYTES(usage.refused_bytes), settings->keep_free_scratch_gb);
}

/* ---- Each rank's memory ---- */

typedef struct {
    char description[sizeof((firn_device *)NULL)->description];
    firn_memory memory; /* at the largest size */
    double so_far_bytes, cache_bytes, host_bytes;
} account;

/* The caller frees *accounts, also after a failure. */
static firn_status gather_accounts(const firn_refinement *job, account **accounts, firn_error *err)
{
    firn_team *team = job->engine.team;
    firn_status status = FIRN_ALLOCATE(*accounts, team->size, err);
    FIRN_TRY(team->agree(team, "measuring memory", status, err));
    FIRN_TRY(status);
    account *own = &(*accounts)[team->rank];
    own->so_far_bytes = firn_peak_memory_bytes();
    own->host_bytes = (double)firn_host_memory_bytes();
    if (job->engine.device) {
        memcpy(own->description, job->engine.device->description, sizeof own->description);
        own->memory = job->engine.device->backend->measure_memory(job->engine.device,
                                                                  job->engine.data.box_px / 2 * 2);
        if (firn_team_worker(team) == 0 && job->settings->nonuniform)
            own->memory.host +=
                firn_nonuniform_bytes(job->engine.data.box_px, job->settings->engine.padding);
        if (firn_team_worker(team) == 0 && job->settings->auto_mask)
            own->memory.host += firn_auto_mask_bytes(job->engine.data.box_px);
        if (job->settings->bodies_path)
            own->memory.host +=
                firn_multibody_bytes(job->bodies.count, job->engine.data.box_px,
                                     job->settings->engine.padding, !job->engine.device->off_host);
        own->cache_bytes = (double)firn_images_measure(job->engine.data.images).capacity_bytes;
    }
    firn_hosts_gather(team, *accounts, sizeof **accounts);
    return FIRN_OK;
}

firn_status firn_resources_log_use(const firn_refinement *job, firn_error *err)
{
    account *accounts = NULL;
    firn_status status = gather_accounts(job, &accounts, err);
    double total = 0;
    for (int w = 0; w < job->engine.balance.count; w++)
        total += (double)job->engine.balance.workers[w].particle_total;
    for (int w = 0; status == FIRN_OK && w < job->engine.balance.count; w++) {
        int rank = firn_team_first_worker(job->engine.team) + w;
        firn_text line = {0};
        firn_text_printf(&line, " Rank %d: device= %s", rank, accounts[rank].description);
        if (total > 0)
            firn_text_printf(&line, "; particles= %.1f%%",
                             100 * (double)job->engine.balance.workers[w].particle_total / total);
        if (accounts[rank].memory.peak > 0)
            firn_text_printf(&line, "; peak device memory= %s", BYTES(accounts[rank].memory.peak));
        firn_log_line("%s", firn_text_string(&line));
        firn_text_free(&line);
    }
    free(accounts);
    return status;
}

/* ---- The plan ---- */

static double map_bytes(const firn_model *model)
{
    return (double)firn_shape_voxels(&model->shape) * sizeof(float);
}

/* Of all classes. */
static double moment_bytes(const firn_refinement *job)
{
    firn_volume_grid grid = firn_shape_grid(&job->engine.model->shape,
                                            job->settings->engine.padding, job->engine.data.box_px);
    return (double)firn_host_voxels(grid) * sizeof(firn_moment) * job->moments.class_count;
}

static void log_device(const firn_refinement *job, int rank, const firn_memory *memory)
{
    double images = (double)job->engine.data.particles->count * pow(job->engine.data.box_px, 2) *
                    sizeof(float) / job->engine.balance.part_count;
    firn_log_line(" Device memory of rank %d: peak= %s; least= %s; available= %s", rank,
                  BYTES(fmin(memory->all + images, memory->available)), BYTES(memory->least),
                  BYTES(memory->available));
    if (memory->least > memory->available)
        firn_log_warning("rank %d runs out of device memory if the job reaches the full image size",
                         rank);
}

/* What the ranks hold now includes the images that they have cached. A worker may later cache more,
 * when it takes over others' particles. */
static double host_peak_bytes(const firn_refinement *job, const account *accounts, int host)
{
    enum { USUAL_STATE_MAPS = 12 }; /* six classes, and their half maps in one of two banks */
    double maps = job->engine.bank_count * map_bytes(job->engine.model) *
                      (job->settings->auto_classify ? USUAL_STATE_MAPS
                                                    : firn_engine_maps_per_bank(&job->engine)) +
                  2 * moment_bytes(job);
    double peak = job->shared_images.memory ? maps : 0;
    for (int rank = host; rank < job->engine.team->size; rank++)
        if (job->engine.team->host[rank] == host)
            peak += accounts[rank].so_far_bytes + accounts[rank].memory.host +
                    (job->shared_images.memory ? 0 : maps);
    return peak;
}

static void warn_of_short_memory(const firn_refinement *job, const account *accounts, int host)
{
    double peak = host_peak_bytes(job, accounts, host);
    if (peak > accounts[host].host_bytes)
        firn_log_warning(
            "the host of rank %d may run out of memory: at the full image size the job "
            "needs up to %s, and there are %s. Use fewer ranks with more threads, "
            "--max_memory or --pad 1",
            host, BYTES(peak), BYTES(accounts[host].host_bytes));
}

firn_status firn_resources_check_hosts(const firn_refinement *job, firn_error *err)
{
    account *accounts = NULL;
    firn_status status = gather_accounts(job, &accounts, err);
    for (int rank = 0; status == FIRN_OK && rank < job->engine.team->size; rank++)
        if (firn_team_leads(job->engine.team) && job->engine.team->host[rank] == rank)
            warn_of_short_memory(job, accounts, rank);
    free(accounts);
    return status;
}

static void log_host(const firn_refinement *job, const account *accounts, int host)
{
    double images = (double)firn_images_measure(job->engine.data.images).stored_bytes, cache = 0;
    for (int rank = host; rank < job->engine.team->size; rank++)
        cache += job->engine.team->host[rank] == host ? accounts[rank].cache_bytes : 0;
    firn_log_line(" Host memory at rank %d: peak= %s; available= %s; images= %s, of which it may "
                  "cache %s",
                  host, BYTES(host_peak_bytes(job, accounts, host)),
                  BYTES(accounts[host].host_bytes), BYTES(images), BYTES(fmin(images, cache)));
}

/* A row of the particle table gains about ten columns, and a value takes about 13 characters. */
static void log_disk(const firn_refinement *job)
{
    enum { USUAL_AUTO_ITERATIONS = 20 };
    const firn_settings *settings = job->settings;
    const firn_model_shape *shape = &job->engine.model->shape;
    int columns = firn_table_column_count(job->engine.data.particles->table) + 10;
    double set_bytes = map_bytes(job->engine.model) * shape->half_count * shape->class_count +
                       moment_bytes(job) + (double)shape->particle_count * (13.0 * columns + 60);
    if (settings->blush || settings->external_reconstruct)
        set_bytes += firn_external_bytes(shape, settings->engine.padding) * shape->half_count *
                     shape->class_count;
    double iterations = ceil(
        (double)(firn_settings_last_iteration(settings) - job->engine.model->schedule.iteration) /
        firn_settings_write_interval(settings));
    if (settings->auto_refine)
        iterations = fmin(iterations, USUAL_AUTO_ITERATIONS);

    char folder[4096];
    struct statvfs disk = {0};
    snprintf(folder, sizeof folder, "%.*s.", (int)firn_path_folder_length(settings->output_root),
             settings->output_root);
    bool known = statvfs(folder, &disk) == 0 && disk.f_blocks > 0;
    double needed = (iterations + 1) * set_bytes;
    double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    firn_log_line(" Disk: each iteration= %s; the start and %.0f iterations= %s; free= %s",
                  BYTES(set_bytes), iterations, BYTES(needed),
                  known ? BYTES(free_bytes) : "unknown");
    if (known && needed > free_bytes)
        firn_log_warning("--o %s: the disk looks too small for the job", settings->output_root);
}

firn_status firn_resources_log_plan(const firn_refinement *job, firn_error *err)
{
    account *accounts = NULL;
    firn_status status = gather_accounts(job, &accounts, err);
    if (status == FIRN_OK && firn_team_leads(job->engine.team)) {
        firn_log_line(" Upper estimates, for an iteration at the full image size of %d:",
                      job->engine.data.box_px / 2 * 2);
        for (int rank = 0; rank < job->engine.team->size; rank++) {
            if (job->engine.team->host[rank] == rank)
                log_host(job, accounts, rank);
            if (accounts[rank].memory.available > 0)
                log_device(job, rank, &accounts[rank].memory);
        }
        log_disk(job);
        firn_log_line(" Dry run: all inputs are usable, and nothing has been refined");
    }
    free(accounts);
    return status;
}
