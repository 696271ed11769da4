#include "tools/ctf_refine/job.h"

#include <omp.h>
#include <string.h>

#include "base/log.h"
#include "base/pipeline.h"
#include "job/dataset.h"
#include "job/first_survey.h"
#include "parallel/hosts.h"
#include "parallel/image_reports.h"
#include "parallel/placement.h"
#include "tools/common/names.h"
#include "tools/ctf_refine/plots.h"
#include "tools/ranks/ranks.h"

typedef struct {
    const firn_ctf_refine_job *job;
    char *root, *star_path, *plots_path;
    firn_dataset data;
    firn_postprocessed maps;
    firn_ctf_pose *poses;
    double *defocus_change_angstrom;
    firn_pool pool;
} job_state;

static firn_status name_outputs(const firn_ctf_refine_job *job, job_state *state, firn_error *err)
{
    const char *folder = job->output_folder, *slash = firn_ends_with(folder, "/") ? "" : "/";
    FIRN_TRY(firn_pool_format(&state->pool, &state->root, err, "%s%sparticles_ctf_refine", folder,
                              slash));
    FIRN_TRY(firn_pool_format(&state->pool, &state->star_path, err, "%s.star", state->root));
    FIRN_TRY(
        firn_pool_format(&state->pool, &state->plots_path, err, "%s%slogfile.pdf", folder, slash));
    if (firn_file_is_same(state->star_path, job->particles_path) ||
        firn_file_is_same(state->star_path, job->maps.star_path))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--o %s would overwrite the input '%s'; choose another folder", folder,
                         state->star_path);
    return FIRN_OK;
}

static bool needs_micrographs(const firn_ctf_request *request)
{
    const firn_ctf_scope scopes[] = {
        request->defocus.phase_shift, request->defocus.defocus, request->defocus.astigmatism,
        request->defocus.spherical_aberration, request->envelope.scope};
    for (size_t i = 0; i < sizeof scopes / sizeof *scopes; i++)
        if (scopes[i] == FIRN_CTF_BY_MICROGRAPH)
            return true;
    return false;
}

static firn_status check_columns(const firn_ctf_request *request, firn_particles *particles,
                                 firn_error *err)
{
    FIRN_TRY(firn_particles_require_angles(particles, err));
    if (!firn_table_has(particles->table, "rlnRandomSubset"))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "'%s' has no rlnRandomSubset; give the _data.star file of an auto-refinement",
            particles->path);
    if (particles->half[0] == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' line %lld: rlnRandomSubset is 0; give the _data.star file of an "
                         "auto-refinement",
                         particles->path, (long long)particles->line[0]);
    if (needs_micrographs(request) && !firn_table_has(particles->table, "rlnMicrographName"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has no rlnMicrographName, so nothing can be fitted by micrograph; "
                         "add the column, or fit by particle, as with --fit_mode fpfff",
                         particles->path);
    return firn_particles_split_halves(particles, 0, err);
}

/* The fits find the maps' grey scale for themselves. */
static firn_status check_contrast(const firn_ctf_refine_job *job, job_state *state, firn_error *err)
{
    firn_mrc *half = &state->maps.halves[0];
    firn_settings settings = {.keep_grey_scale = true};
    firn_model_shape shape = {.box_px = half->nx, .pixel_angstrom = state->maps.pixel_angstrom};
    firn_input_maps maps = {.reference_count = 1, .references = &half->values};
    firn_survey_findings unused;
    return job->allow_opposite_contrast
               ? FIRN_OK
               : firn_first_survey(&settings, &state->data, &shape, &maps, &unused, err);
}

static firn_status read_inputs(const firn_ctf_refine_job *job, const firn_team *team,
                               job_state *state, firn_error *err)
{
    firn_settings settings = {.particles_path = job->particles_path,
                              .output_root = state->root,
                              .particles = job->particles,
                              .skip_bad_images = job->skip_bad_images,
                              .engine.thread_count = omp_get_max_threads(),
                              .max_memory_bytes = -1,
                              .processes_on_host = firn_hosts_ranks_here(team)};
    FIRN_TRY(firn_postprocessed_read(&job->maps, &state->maps, err));
    FIRN_TRY(firn_dataset_open(&settings, firn_team_leads(team), &state->data, err));
    firn_particles *p = state->data.particles;
    FIRN_TRY(firn_ctf_check_particles(p, err));
    FIRN_TRY(check_columns(&job->request, p, err));
    if (firn_team_leads(team))
        FIRN_TRY(check_contrast(job, state, err));
    FIRN_TRY(FIRN_TAKE(&state->pool, state->poses, p->count, err));
    for (int64_t id = 0; id < p->count; id++)
        state->poses[id] = (firn_ctf_pose){{p->rot_deg[id], p->tilt_deg[id], p->psi_deg[id]},
                                           p->origin_x_angstrom[id],
                                           p->origin_y_angstrom[id]};
    return FIRN_TAKE(&state->pool, state->defocus_change_angstrom, p->count, err);
}

static firn_status configure_device(job_state *state, firn_device *device, firn_error *err)
{
    int box_px = state->maps.halves[0].nx;
    firn_job_shape shape = {.box_px = box_px,
                            .padding = state->job->padding,
                            .class_count = 1,
                            .reference_count = 2,
                            .largest_size = firn_ctf_reference_size(box_px, state->maps.fsc),
                            .particle_count = state->data.particles->count,
                            .images = firn_dataset_source(&state->data)};
    return device->backend->configure(device, &shape, err);
}

/* Collective. */
static firn_status run(void *context, firn_device *device, firn_error *err)
{
    job_state *state = context;
    const firn_ctf_refine_job *job = state->job;
    firn_team *team = job->common.team;
    firn_status status = name_outputs(job, state, err);
    if (status == FIRN_OK && firn_team_leads(team))
        status = firn_folder_prepare_for(state->root, err);
    FIRN_TRY(team->agree(team, "opening the output", status, err));
    FIRN_TRY(team->agree(team, "reading the input", read_inputs(job, team, state, err), err));
    FIRN_TRY(team->agree(team, "preparing the devices", configure_device(state, device, err), err));

    const firn_postprocessed *maps = &state->maps;
    firn_ctf_input input = {.particles = state->data.particles,
                            .poses = state->poses,
                            .defocus_change_angstrom = state->defocus_change_angstrom,
                            .half_maps = {maps->halves[0].values, maps->halves[1].values},
                            .mask = maps->mask,
                            .box_px = maps->halves[0].nx,
                            .padding = job->padding,
                            .pixel_angstrom = maps->pixel_angstrom,
                            .fsc = maps->fsc,
                            .device = device,
                            .team = team,
                            .check_stop = firn_pipeline_check_stop};
    status = firn_ctf_fit(&job->request, &input, err);
    if (status == FIRN_OK)
        firn_team_report_backgrounds(team, state->data.images, false);
    if (!firn_team_leads(team))
        return status;
    FIRN_TRY(firn_images_explain(state->data.images, status, err));
    FIRN_TRY(firn_star_write(input.particles->document, state->star_path, err));
    FIRN_TRY(firn_ctf_write_plots(&job->request, &input, state->plots_path, err));
    FIRN_TRY(firn_ctf_write_pictures(&job->request, &input, job->output_folder, err));
    firn_log_line(" Wrote %s and %s", state->star_path, state->plots_path);
    return FIRN_OK;
}

/* The limits of B in --fit_mode, where RELION has none. */
#define WIDEST_BFACTOR_ANGSTROM2 500

static firn_status choose_scopes(const firn_ctf_refine_job *job, firn_ctf_request *request,
                                 firn_error *err)
{
    if (strlen(job->fit_mode) != 5 || strspn(job->fit_mode, "fpm") != 5)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--fit_mode %s: it takes five letters, each f, p or m", job->fit_mode);
    const char *mode = !job->fit_defocus ? "fffff" : job->search_only ? "fpfff" : job->fit_mode;
    request->defocus.phase_shift = (unsigned char)mode[0];
    request->defocus.defocus = (unsigned char)mode[1];
    request->defocus.astigmatism = (unsigned char)mode[2];
    request->defocus.spherical_aberration = (unsigned char)mode[3];

    firn_ctf_envelope_request *envelope = &request->envelope;
    if (envelope->lowest_angstrom2 > envelope->highest_angstrom2)
        return firn_fail(err, FIRN_BAD_INPUT, "--bfac_min_B %g is above --bfac_max_B %g",
                         envelope->lowest_angstrom2, envelope->highest_angstrom2);
    envelope->scope = job->bfactors_by_micrograph ? FIRN_CTF_BY_MICROGRAPH : FIRN_CTF_BY_PARTICLE;
    envelope->offset_angstrom2 = -envelope->lowest_angstrom2;
    if (!job->fit_bfactors)
        *envelope = (firn_ctf_envelope_request){.scope = (unsigned char)mode[4],
                                                .band = request->defocus.band,
                                                .lowest_angstrom2 = -WIDEST_BFACTOR_ANGSTROM2,
                                                .highest_angstrom2 = WIDEST_BFACTOR_ANGSTROM2,
                                                .least_scale = envelope->least_scale};
    if (strcmp(mode, "fffff") == 0 && !job->fit_bfactors && !request->odd.wanted &&
        !request->even.wanted && !request->magnification.wanted)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "there is nothing to fit; give --fit_defocus with a p or an m in "
                         "--fit_mode, --fit_bfacs, --fit_beamtilt, --fit_aberr or --fit_aniso");
    return FIRN_OK;
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_ctf_refine_job *job = args;
    if (job->no_prior && firn_option_given(job->common.parsed, "defocus_spread"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "give --defocus_spread or --no_defocus_prior, not both");
    if (job->no_prior)
        job->request.defocus.spread_angstrom = -1;
    job->particles.need_ctf = true;
    firn_optics_options_resolve(&job->common, &job->particles);
    FIRN_TRY(choose_scopes(job, &job->request, err));
    if (job->gpu)
        FIRN_TRY(firn_placement_check(job->gpu, err));

    job_state state = {.job = job};
    firn_status status =
        firn_ranks_work(job->gpu, job->common.thread_count, job->common.team, run, &state, err);
    firn_postprocessed_release(&state.maps);
    firn_dataset_close(&state.data);
    firn_pool_release(&state.pool);
    return status;
}

/* The pictures stay, since Doppio runs its three kinds of fit in one folder and shows them all. */
const firn_program firn_ctf_refine_program = {
    .run = run_program,
    .output_is_folder = true,
    .results = "particles_ctf_refine(_skipped)?[.]star|logfile[.]pdf"};
