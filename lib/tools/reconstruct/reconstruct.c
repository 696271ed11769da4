#include <inttypes.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "cpu/cpu.h"
#include "engine/spectra.h"
#include "io/mrc.h"
#include "job/dataset.h"
#include "parallel/placement.h"
#include "tools/ranks/ranks.h"
#include "tools/reconstruct/insertion.h"
#include "tools/reconstruct/reconstruct_input.h"
#include "tools/reconstruct/settings.h"

/* Ranks send their sums in such runs. */
enum { RUN_VOXELS = 1 << 20 };

typedef struct {
    const firn_reconstruct_options *options;
    firn_team *team;
    firn_device *device;
    firn_sums *sums;
    firn_reconstruct_input input;
    firn_queue queue;
} job;

/* ---- Insertion ---- */

static firn_status start(job *j, firn_error *err)
{
    firn_views *views = &j->input.views;
    FIRN_TRY(firn_reconstruct_input_read(j->options, firn_team_leads(j->team), &j->input, err));
    FIRN_TRY(firn_queue_make(views, FIRN_BY_GEOMETRY, &j->queue, err));
    firn_log_line(" Reconstructing %" PRId64 " particles in %s, to %.4g A, in a box of %d at %g A",
                  views->particles->count, j->input.symmetry->name,
                  2 * views->shape.box_px * views->shape.pixel_angstrom / views->shape.size,
                  views->shape.box_px, views->shape.pixel_angstrom);
    firn_job_shape shape = {.box_px = views->shape.box_px,
                            .padding = views->shape.padding,
                            .class_count = 1,
                            .reference_count = !firn_cpu_is_device(j->device),
                            .sums_count = 1,
                            .largest_size = views->shape.size,
                            .particle_count = views->particles->count,
                            .images = firn_search_image_source(views)};
    FIRN_TRY(j->device->backend->configure(j->device, &shape, err));
    FIRN_TRY(j->device->backend->begin_iteration(j->device, views->shape.size, err));
    return j->device->backend->create_sums(j->device, &j->sums, err);
}

/* Collective. */
static firn_status insert(const job *j, firn_error *err)
{
    firn_insertion_job job = {.views = &j->input.views,
                              .queue = &j->queue,
                              .team = j->team,
                              .device = j->device,
                              .sums = j->sums,
                              .weights = j->input.weights,
                              .subtracted = j->input.subtracted,
                              .ewald = j->options->ewald ? &j->options->sphere : NULL};
    return (firn_cpu_is_device(j->device) ? firn_insert_directly : firn_insert_by_search)(&job,
                                                                                          err);
}

/* Collective. Brings one run of the followers' sums to the leader. */
static firn_status gather_run(const job *j, size_t first, size_t count, firn_sum *run,
                              firn_error *err)
{
    firn_team *team = j->team;
    const firn_backend *backend = j->device->backend;
    int collector = firn_team_first_worker(team);
    if (firn_team_leads(team)) {
        team->receive(team, collector, run, count * sizeof *run);
        return backend->add_to_sums(j->device, j->sums, first, count, run, err);
    }
    firn_status status = backend->read_sums(j->device, j->sums, first, count, run, err);
    team->sum_to_worker(team, collector, &run->re, count * (sizeof *run / sizeof(float)));
    if (team->rank == collector)
        team->send(team, FIRN_LEADER, run, count * sizeof *run);
    return status;
}

/* Collective. */
static firn_status gather_sums(job *j, firn_error *err)
{
    firn_padded_shape shape = j->input.views.shape;
    size_t voxels =
        firn_volume_voxels(firn_volume_grid_for(shape.box_px, shape.padding, shape.size));
    size_t run = voxels < RUN_VOXELS ? voxels : RUN_VOXELS;
    firn_sum *room = NULL;
    firn_status own = FIRN_TAKE(&j->input.views.pool, room, (int64_t)run, err);
    FIRN_TRY(j->team->agree(j->team, "adding up the sums", own, err));
    for (size_t first = 0; room && first < voxels; first += run) {
        own = gather_run(j, first, voxels - first < run ? voxels - first : run, room, err);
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
    int mate_count = symmetry->full_order - 1, copy_count = j->options->asu_count - 1;
    if (copy_count < 1)
        return backend->complete_sums(j->device, j->sums, mates, mate_count, err);
    firn_screw *screws = NULL;
    FIRN_TRY(FIRN_TAKE(&j->input.views.pool, screws,
                       copy_count > mate_count ? copy_count : mate_count, err));
    firn_helix_screws(j->options->helix, copy_count + 1, j->input.views.shape.pixel_angstrom,
                      screws);
    FIRN_TRY(backend->complete_sums(j->device, j->sums, mates, 0, err));
    FIRN_TRY(backend->add_copies(j->device, j->sums, screws, copy_count, err));
    FIRN_TRY(firn_pipeline_check_stop(err));
    for (int i = 0; i < mate_count; i++)
        screws[i] = (firn_screw){.turn = mates[i]};
    return mate_count > 0 ? backend->add_copies(j->device, j->sums, screws, mate_count, err)
                          : FIRN_OK;
}

/* As for the joined halves of an auto-refinement. */
static firn_status derive_prior(job *j, double **tau2, firn_error *err)
{
    int shells = j->input.views.shape.box_px / 2 + 1;
    firn_class_model spectra = {.fsc = j->input.fsc};
    FIRN_TRY(FIRN_TAKE(&j->input.views.pool, spectra.sigma2, shells, err));
    FIRN_TRY(FIRN_TAKE(&j->input.views.pool, spectra.ssnr, shells, err));
    FIRN_TRY(FIRN_TAKE(&j->input.views.pool, spectra.tau2, shells, err));
    FIRN_TRY(j->device->backend->mean_weights(j->device, j->sums, spectra.sigma2, err));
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
    firn_status status = j->device->backend->reconstruct(j->device, j->sums, tau2,
                                                         j->options->iterative_gridding ? 1 : 0,
                                                         NULL, map.memory, NULL, err);
    if (status == FIRN_OK)
        status = firn_pipeline_check_stop(err);
    if (status == FIRN_OK)
        status = firn_mrc_write_map_at(j->options->output_path, map.memory, shape.box_px,
                                       shape.pixel_angstrom, j->input.origin, err);
    firn_buffer_release(&map);
    return status;
}

static firn_status reconstruct(void *context, firn_device *device, firn_error *err)
{
    const firn_reconstruct_options *options = context;
    firn_team *team = options->common.team;
    job j = {.options = options, .team = team, .device = device};
    double start_s = firn_clock_seconds();
    firn_status status = team->agree(team, "reading the input", start(&j, err), err);
    if (status == FIRN_OK)
        status = insert(&j, err);
    if (status == FIRN_OK && team->size > 1)
        status = gather_sums(&j, err);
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
    return status;
}

static firn_status check(const firn_reconstruct_options *options, firn_error *err)
{
    const firn_ewald_options *sphere = &options->sphere;
    const firn_rule rules[] = {
        {!options->output_path, "--o needs the name of a map"},
        {options->skip_gridding && options->iterative_gridding,
         "--skip_gridding and --dont_skip_gridding contradict each other"},
        {options->asu_count > 1 && options->helix.rise_angstrom == 0 &&
             options->helix.twist_deg == 0,
         "--nr_helical_asu needs --helical_rise and --helical_twist"},
        {options->ewald && sphere->mask_diameter_angstrom <= 0 &&
             !(sphere->skip_mask && sphere->skip_weighting),
         "--ewald needs --mask_diameter, which is about that of the particle"},
        {options->ewald && options->ctf_mode.phase_flipped,
         "--ewald needs the images as they were recorded, and not --ctf_phase_flipped"},
        {options->ewald && options->subtracted_path, "--subtract does not go with --ewald"},
        {options->box_px > 0 && options->box_px < FIRN_SMALLEST_BOX, "--newbox must be at least 8"},
        {options->gpu && (options->ewald || options->subtracted_path),
         "--ewald and --subtract run only on the CPU; leave out --gpu"},
        {0},
    };
    FIRN_TRY(firn_rules_check(rules, err));
    return options->gpu ? firn_placement_check(options->gpu, err) : FIRN_OK;
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_reconstruct_options *options = args;
    firn_optics_options_resolve(&options->common, &options->particles);
    FIRN_TRY(check(options, err));
    options->ctf_mode.enabled |= options->ewald;
    return firn_ranks_work(options->gpu, options->common.thread_count, options->common.team,
                           reconstruct, options, err);
}

const firn_program firn_reconstruct_program = {
    .run = run_program, .results = "_skipped[.]star", .results_replace_extension = true};
