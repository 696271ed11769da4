/* The job of firn_variability, from its files to its files. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/earlier_files.h"
#include "base/log.h"
#include "base/version.h"
#include "io/host_memory.h"
#include "parallel/image_reports.h"
#include "parallel/placement.h"
#include "report/folder/files.h"
#include "tools/ranks/ranks.h"
#include "tools/variability/state.h"

#define RESULTS                                                                                    \
    "_(data|components|skipped)[.]star|"                                                           \
    "_(mean|variance|variance_mask|component[0-9]{3}(_frame[0-9]{3})?)[.]mrc"

/* The mean is taken to be resolved where its halves agree this well. */
#define RESOLVED_FSC 0.143

static bool leads(const firn_variability *v)
{
    return firn_team_leads(v->job->common.team);
}

/* Collective. Ends a stage. */
static firn_status agree(firn_variability *v, const char *stage, firn_status status,
                         firn_error *err)
{
    firn_team *team = v->job->common.team;
    firn_status agreed = team->agree(team, stage, status, err);
    firn_job_add_time(&v->page, stage, firn_clock_lap(&v->clock_s));
    return agreed != FIRN_OK ? agreed : status;
}

/* ---- Starting ---- */

static firn_status prepare_output(const firn_variability_job *job, firn_error *err)
{
    firn_earlier_files files = {0};
    firn_status status = firn_folder_prepare_for(job->output_root, err);
    if (status == FIRN_OK)
        status = firn_earlier_files_find(job->output_root, RESULTS, &files, err);
    for (int i = 0; status == FIRN_OK && i < files.count; i++) {
        const char *path = files.files[i].path;
        if (firn_file_is_same(path, job->particles_path) ||
            (job->mask_path && firn_file_is_same(path, job->mask_path)))
            status = firn_fail(err, FIRN_BAD_INPUT,
                               "--o %s would replace the input '%s'; give another --o",
                               job->output_root, path);
    }
    firn_earlier_files_release(&files);
    if (status == FIRN_OK && firn_saved_set_model(job->output_root).text[0])
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--o %s would replace the _data.star of the refinement that has this "
                         "root; give another --o",
                         job->output_root);
    return status;
}

/* In cubes of the small box: the mean's two padded sums and its spectrum, and its rigid changes;
 * for each component its maps, spectra and sums; and the same for each frame. */
static firn_status check_memory(const firn_variability *v, firn_error *err)
{
    double small = pow(2.0 * v->population.last_shell + 2, 3), model = pow(v->data.box_px, 3);
    double cubes =
        60 + 8 * (v->job->component_count + FIRN_SPARE_COMPONENTS) + 4 * v->job->frame_count;
    return firn_host_memory_check("the analysis", sizeof(float) * (cubes * small + 4 * model),
                                  "give a coarser --resolution, or a lower --k or --frames", err);
}

/* The analysis has volumes of its own, so the device needs no room for the usual ones. */
static firn_status configure_device(firn_variability *v, firn_device *device, firn_error *err)
{
    firn_job_shape shape = {.box_px = v->data.box_px,
                            .padding = 1,
                            .class_count = 1,
                            .largest_size = 2,
                            .particle_count = firn_dataset_image_count(&v->data),
                            .images = firn_dataset_source(&v->data)};
    FIRN_TRY(check_memory(v, err));
    return device->backend->configure(device, &shape, err);
}

static firn_status make_mask(firn_variability *v, float **mask, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&v->pool, *mask, v->set.voxel_count, err));
    if (!v->given_mask) {
        firn_aligned_sphere(&v->set, v->diameter_angstrom, *mask);
        return FIRN_OK;
    }
    FIRN_TRY(firn_aligned_shrink_mask(&v->set, v->given_mask, *mask, err));
    for (int64_t i = 0; i < v->set.voxel_count; i++)
        if ((*mask)[i] > 0.25f)
            return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--mask %s holds next to nothing at a resolution of %.3g A; give a larger "
                     "mask or a finer --resolution",
                     v->job->mask_path, firn_variability_resolution(v, v->population.last_shell));
}

/* Collective. Completes the request with its mask and its start. */
static firn_status take_up(firn_variability *v, firn_components_request *request, firn_error *err)
{
    firn_team *team = v->job->common.team;
    int64_t value_count = v->job->resume ? 2 * v->set.voxel_count * request->count : 0;
    float *mask = NULL, *start = NULL;
    firn_status status = make_mask(v, &mask, err);
    if (status == FIRN_OK)
        status = FIRN_TAKE(&v->pool, start, value_count, err);
    if (status == FIRN_OK && leads(v))
        status = firn_variability_take_up(v, start, err);
    FIRN_TRY(agree(v, "Reading", status, err));
    request->mask = mask;
    request->iterations_done = v->saved_iteration;
    team->broadcast(team, FIRN_LEADER, &request->iterations_done, sizeof request->iterations_done);
    if (request->iterations_done > 0) {
        team->broadcast(team, FIRN_LEADER, start, (size_t)value_count * sizeof *start);
        request->start = start;
    }
    return FIRN_OK;
}

/* ---- The analysis ---- */

static firn_status fit_mean(firn_variability *v, firn_error *err)
{
    firn_status status = firn_mean_fit(&v->set, &v->population, true, &v->mean, err);
    FIRN_TRY(agree(v, "Images and mean", status, err));
    firn_team_report_backgrounds(v->job->common.team, v->data.images, false);
    int shell = 1, last = v->population.last_shell;
    while (shell < last && v->mean.fsc[shell] >= RESOLVED_FSC)
        shell++;
    if (shell < last)
        firn_log_line(" The mean's halves agree to %.3g A, without a mask",
                      firn_variability_resolution(v, shell));
    return FIRN_OK;
}

static firn_status end_iteration(void *context, int done, firn_components *found, firn_error *err)
{
    firn_variability *v = context;
    double seconds = firn_clock_lap(&v->clock_s);
    firn_job_add_time(&v->page, "Components", seconds);
    firn_status status = leads(v) ? firn_variability_save(v, done, found->maps, err) : FIRN_OK;
    firn_log_line(" Iteration %d of %d took %s", done, v->job->iteration_count,
                  firn_describe_duration(seconds).text);
    return status;
}

static void log_evidence(const firn_variability *v)
{
    firn_log_line(" %9s  %15s  %11s  %6s", "Component", "Signal to noise", "Correlation", "Chance");
    for (int j = 0; j < v->job->component_count; j++) {
        const firn_component_evidence *e = &v->found.evidence[j];
        firn_log_line(" %9d  %15.2f  %11.2f  %6.2f  %s", j + 1, fmax(e->signal, 0), e->correlation,
                      e->chance, e->repeats ? "repeats between the halves" : "does not repeat");
    }
    if (firn_variability_repeat_count(v) == 0)
        firn_log_note("no component repeats: these particles show no change above their noise, "
                      "and there is no mask of where the map varies");
    else if (v->found.evidence[v->job->component_count].repeats)
        firn_log_note("the next component repeats too, so a higher --k would show more");
}

static firn_status make_series(firn_variability *v, int component, firn_error *err)
{
    v->series.count = v->job->frame_count;
    firn_status status =
        firn_map_series_make(&v->set, &v->population, &v->mean, v->found.coordinates + component,
                             v->found.count, &v->series, err);
    FIRN_TRY(agree(v, "Series", status, err));
    if (leads(v))
        status = firn_variability_write_series(v, component, err);
    if (status == FIRN_OK && leads(v))
        status = firn_variability_draw_series(v, component, err);
    return agree(v, "Writing", status, err);
}

static firn_status write_results(firn_variability *v, firn_error *err)
{
    FIRN_TRY(firn_variability_write_maps(v, err));
    FIRN_TRY(firn_variability_write_tables(v, err));
    return firn_variability_draw_results(v, err);
}

/* Collective. */
static firn_status analyse(firn_variability *v, firn_device *device, firn_error *err)
{
    const firn_variability_job *job = v->job;
    firn_aligned_input input = {job->common.team,         device, &v->data, v->poses,
                                v->population.last_shell, 0};
    firn_components_request request = {.population = v->population,
                                       .mean = &v->mean,
                                       .count = job->component_count + FIRN_SPARE_COMPONENTS,
                                       .iteration_count = job->iteration_count,
                                       .seed = (uint32_t)job->random_seed,
                                       .joins = true,
                                       .after_iteration = end_iteration,
                                       .context = v};
    FIRN_TRY(firn_aligned_open(&input, &v->set, err));
    FIRN_TRY(take_up(v, &request, err));
    firn_log_line(" Seeking %d component%s of %" PRId64 " particles, to %.3g A, in a box of %d",
                  job->component_count, job->component_count > 1 ? "s" : "",
                  v->data.particles->count,
                  firn_variability_resolution(v, v->population.last_shell), v->set.box_px);
    FIRN_TRY(fit_mean(v, err));
    FIRN_TRY(agree(v, "Components", firn_components_find(&v->set, &request, &v->found, err), err));
    log_evidence(v);
    for (int j = 0; j < job->component_count; j++)
        FIRN_TRY(make_series(v, j, err));
    return agree(v, "Writing", leads(v) ? write_results(v, err) : FIRN_OK, err);
}

/* Collective. */
static firn_status run(void *context, firn_device *device, firn_error *err)
{
    firn_variability *v = context;
    firn_status status = firn_variability_read(v, err);
    if (status == FIRN_OK)
        status = configure_device(v, device, err);
    FIRN_TRY(agree(v, "Reading", status, err));
    status = analyse(v, device, err);
    firn_aligned_close(&v->set);
    return leads(v) && !v->mean.spectrum.count ? firn_images_explain(v->data.images, status, err)
                                               : status;
}

/* ---- The program ---- */

static void start_page(firn_variability *v)
{
    const firn_common_args *common = &v->job->common;
    v->page.own_title = "3D variability";
    firn_text_printf(&v->page.name, "%s", v->job->output_root);
    firn_text_printf(&v->page.program, "firn %s", FIRN_VERSION);
    firn_job_add_command(&v->page, common->argc, common->argv);
    firn_variability_publish(v);
}

static void finish(firn_variability *v, firn_status status, firn_error *err)
{
    const char *root = v->job->output_root;
    if (status != FIRN_OK && v->saved_iteration > 0) {
        firn_error cause = *err;
        firn_error_set(err, "%s\nThe same command with --resume goes on from %s_checkpoint.star",
                       cause.message, root);
    }
    firn_job_end(&v->page, status, err->message);
    firn_variability_publish(v);
    if (status != FIRN_OK)
        return;
    firn_variability_remove_checkpoint(v);
    firn_text stages = {0};
    for (const firn_job_stage *s = v->page.stages; s < v->page.stages + v->page.stage_count; s++)
        firn_text_printf(&stages, "%s%s %s", s > v->page.stages ? "; " : "", s->name.text,
                         firn_describe_duration(s->seconds).text);
    firn_log_line(" Time: %s", firn_text_string(&stages));
    firn_text_free(&stages);
    firn_log_line(" Wrote %s_data.star and the maps; open %.*sreport.html", root,
                  (int)firn_path_folder_length(root), root);
}

static void release(firn_variability *v)
{
    firn_map_series_release(&v->series);
    firn_components_release(&v->found);
    firn_mean_release(&v->mean);
    free(v->given_mask);
    firn_symmetry_free(v->symmetry);
    firn_symmetry_free(v->refined_symmetry);
    firn_dataset_close(&v->data);
    firn_text_free(&v->identity);
    firn_text_free(&v->component_cards);
    firn_text_free(&v->viewer_cards);
    firn_text_free(&v->variance_card);
    firn_job_release(&v->page);
    firn_pool_release(&v->pool);
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_variability_job *job = args;
    firn_variability v = {.job = job, .clock_s = firn_clock_seconds()};
    job->particles.need_ctf = !job->no_ctf;
    firn_optics_options_resolve(&job->common, &job->particles);
    if (job->no_ctf && firn_option_given(job->common.parsed, "ctf"))
        return firn_fail(err, FIRN_BAD_INPUT, "give --ctf or --no_ctf, not both");
    if (job->gpu)
        FIRN_TRY(firn_placement_check(job->gpu, err));
    firn_status status = firn_variability_find_inputs(&v, job, err);
    if (status == FIRN_OK && leads(&v))
        status = prepare_output(job, err);
    status = agree(&v, "Reading", status, err);
    if (status != FIRN_OK) {
        release(&v);
        return status;
    }
    if (leads(&v))
        start_page(&v);
    status = firn_ranks_work(job->gpu, job->common.thread_count, job->common.team, run, &v, err);
    if (leads(&v))
        finish(&v, status, err);
    release(&v);
    return status;
}

/* A job that resumes keeps its checkpoint. */
static const char *name_results(const void *args)
{
    const firn_variability_job *job = args;
    return job->resume ? RESULTS : RESULTS "|_checkpoint([.]star|_it[0-9]{3}[.]mrcs)";
}

const firn_program firn_variability_program = {.run = run_program, .name_results = name_results};
