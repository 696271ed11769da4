#include "tools/reconstruct/reconstruct.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "cpu/cpu.h"
#include "engine/spectra.h"
#include "io/mrc.h"
#include "methods/helix/fourier.h"
#include "tools/reconstruct/insertion.h"
#include "tools/reconstruct/reconstruct_input.h"

/* Ranks send their sums in such runs. */
enum { RUN_VOXELS = 1 << 20 };

typedef struct {
    const firn_reconstruct_options *options;
    firn_team *team;
    firn_device *device;
    firn_reconstruct_input input;
    firn_queue queue;
    firn_feeder *feeder;
    firn_pool pool;
} job;

/* ---- Insertion ---- */

static firn_status start(job *j, firn_error *err)
{
    firn_views *views = &j->input.views;
    FIRN_TRY(firn_reconstruct_input_read(j->options, firn_team_leads(j->team), &j->input, err));
    FIRN_TRY(firn_queue_make(views->particles, FIRN_BY_GEOMETRY, &j->queue, err));
    firn_log_line(" Reconstructing %" PRId64 " particles in %s, to %.4g A, in a box of %d at %g A",
                  views->particles->count, j->input.symmetry->name,
                  2 * views->shape.box_px * views->shape.pixel_angstrom / views->shape.size,
                  views->shape.box_px, views->shape.pixel_angstrom);
    firn_job_shape shape = {.box_px = views->shape.box_px,
                            .padding = views->shape.padding,
                            .class_count = 1,
                            .half_count = 1,
                            .largest_size = views->shape.size,
                            .particle_count = views->particles->count,
                            .images = firn_search_feeder_source(views),
                            .sums_only = firn_cpu_is_device(j->device)};
    FIRN_TRY(j->device->backend->configure(j->device, &shape, err));
    FIRN_TRY(j->device->backend->begin_iteration(j->device, views->shape.size, err));
    firn_feed feed = {.views = views,
                      .weights = j->input.weights,
                      .subtracted = j->input.subtracted,
                      .ewald = j->options->ewald ? &j->options->sphere : NULL,
                      .particle_count = views->particles->count / j->team->size + 1};
    if (shape.sums_only)
        return firn_direct_feeder_open(&feed, firn_cpu_volumes(j->device), &j->feeder, err);
    return firn_search_feeder_open(&feed, j->device, &j->feeder, err);
}

/* Collective. Brings one run of the followers' sums to the leader. */
static firn_status gather_run(const job *j, size_t first, size_t count, firn_sum *own,
                              firn_sum *others, firn_error *err)
{
    firn_team *team = j->team;
    const firn_backend *backend = j->device->backend;
    int collector = firn_team_first_worker(team);
    firn_status status = backend->read_sums(j->device, 0, first, count, own, err);
    if (!firn_team_leads(team)) {
        team->sum_to_worker(team, collector, &own->re, count * (sizeof *own / sizeof(float)));
        if (team->rank == collector)
            team->send(team, FIRN_LEADER, own, count * sizeof *own);
        return status;
    }
    team->receive(team, collector, others, count * sizeof *others);
    FIRN_TRY(status);
    for (size_t i = 0; i < count; i++)
        own[i] = (firn_sum){own[i].re + others[i].re, own[i].im + others[i].im,
                            own[i].weight + others[i].weight, 0};
    return backend->write_sums(j->device, 0, first, count, own, err);
}

/* Collective. */
static firn_status gather_sums(job *j, firn_error *err)
{
    firn_padded_shape shape = j->input.views.shape;
    size_t voxels =
        firn_volume_voxels(firn_volume_grid_for(shape.box_px, shape.padding, shape.size));
    size_t run = voxels < RUN_VOXELS ? voxels : RUN_VOXELS;
    firn_sum *room = NULL;
    firn_status own = FIRN_TAKE(&j->pool, room, 2 * (int64_t)run, err);
    FIRN_TRY(j->team->agree(j->team, "adding up the sums", own, err));
    for (size_t first = 0; room && first < voxels; first += run) {
        own = gather_run(j, first, voxels - first < run ? voxels - first : run, room, room + run,
                         err);
        if (own == FIRN_OK)
            own = firn_pipeline_check_stop(err);
        FIRN_TRY(j->team->agree(j->team, "adding up the sums", own, err));
    }
    return FIRN_OK;
}

/* ---- The map, on the leader ---- */

static firn_status symmetrise(job *j, firn_error *err)
{
    const firn_backend *backend = j->device->backend;
    const firn_symmetry *symmetry = j->input.symmetry;
    const firn_matrix *mates = symmetry->operators + 1;
    int mate_count = symmetry->order - 1, copy_count = j->options->asu_count - 1;
    if (copy_count < 1)
        return backend->complete_sums(j->device, 0, mates, mate_count, err);
    firn_screw *screws = NULL;
    FIRN_TRY(FIRN_TAKE(&j->pool, screws, copy_count > mate_count ? copy_count : mate_count, err));
    firn_helix_screws(j->options->helix, copy_count + 1, j->input.views.shape.pixel_angstrom,
                      screws);
    FIRN_TRY(backend->complete_sums(j->device, 0, mates, 0, err));
    FIRN_TRY(backend->add_copies(j->device, 0, screws, copy_count, err));
    FIRN_TRY(firn_pipeline_check_stop(err));
    for (int i = 0; i < mate_count; i++)
        screws[i] = (firn_screw){.turn = mates[i]};
    return mate_count > 0 ? backend->add_copies(j->device, 0, screws, mate_count, err) : FIRN_OK;
}

/* As for the joined halves of an auto-refinement. */
static firn_status derive_prior(job *j, double **tau2, firn_error *err)
{
    int shells = j->input.views.shape.box_px / 2 + 1;
    firn_class_model spectra = {.fsc = j->input.fsc};
    FIRN_TRY(FIRN_TAKE(&j->pool, spectra.sigma2, shells, err));
    FIRN_TRY(FIRN_TAKE(&j->pool, spectra.ssnr, shells, err));
    FIRN_TRY(FIRN_TAKE(&j->pool, spectra.tau2, shells, err));
    FIRN_TRY(j->device->backend->mean_weights(j->device, 0, spectra.sigma2, err));
    firn_spectra_invert_weights(shells, j->options->padding, &spectra);
    firn_spectra_from_fsc(shells, 1, true, &spectra);
    *tau2 = spectra.tau2;
    return FIRN_OK;
}

static firn_status write_map(job *j, firn_error *err)
{
    firn_padded_shape shape = j->input.views.shape;
    double *tau2 = NULL;
    FIRN_TRY(symmetrise(j, err));
    if (j->input.fsc)
        FIRN_TRY(derive_prior(j, &tau2, err));
    FIRN_TRY(firn_pipeline_check_stop(err));
    firn_buffer map = {0};
    FIRN_TRY(firn_buffer_reserve(&map, (int64_t)shape.box_px * shape.box_px * shape.box_px,
                                 sizeof(float), err));
    firn_status status = j->device->backend->reconstruct(
        j->device, 0, tau2, j->options->iterative_gridding ? 1 : 0, NULL, map.memory, NULL, err);
    if (status == FIRN_OK)
        status = firn_pipeline_check_stop(err);
    if (status == FIRN_OK)
        status = firn_mrc_write_map(j->options->output_path, map.memory, shape.box_px,
                                    shape.pixel_angstrom, err);
    firn_buffer_release(&map);
    return status;
}

firn_status firn_reconstruct(const firn_reconstruct_options *options, firn_team *team,
                             firn_device *device, firn_error *err)
{
    job j = {.options = options, .team = team, .device = device};
    double start_s = firn_clock_seconds();
    firn_status status = team->agree(team, "reading the input", start(&j, err), err);
    if (status == FIRN_OK)
        status = firn_feed_queue(&j.input.views, &j.queue, "Inserting images", team, j.feeder, err);
    if (status == FIRN_OK && team->size > 1)
        status = gather_sums(&j, err);
    if (j.feeder)
        j.feeder->free(j.feeder);
    double inserted_s = firn_clock_seconds();
    if (status == FIRN_OK && firn_team_leads(team)) {
        firn_log_line(" Inserted the images in %s; making the map",
                      firn_describe_duration(inserted_s - start_s).text);
        status = write_map(&j, err);
    }
    if (status == FIRN_OK)
        firn_log_line(" Wrote '%s' after another %s", options->output_path,
                      firn_describe_duration(firn_clock_seconds() - inserted_s).text);
    firn_reconstruct_input_release(&j.input);
    firn_queue_release(&j.queue);
    firn_pool_release(&j.pool);
    return status;
}
