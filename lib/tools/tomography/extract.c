/* Writes a stack of tilt images for each particle. Ranks take tilt series, and threads particles.
 */
#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "io/mrc.h"
#include "io/stack.h"
#include "tools/common/names.h"
#include "tools/common/tasks.h"
#include "tools/tomography/stack_list.h"
#include "tools/tomography/window.h"

typedef struct {
    firn_tomo_project project;
    firn_stack_list list;
    firn_window_cutter cutter;
    firn_circle circle;     /* without gains if there is none */
    firn_complex *centring; /* [frequency's index]: moves the phase origin to pixel 0 */
    firn_progress progress;
    double kept_count; /* of series that an earlier run has finished */
} extraction;

/* Leaves the finished image at the start of the window's pixels. */
static void finish_image(const extraction *job, firn_window *own)
{
    const firn_tomo_settings *settings = job->project.settings;
    int box = settings->box_px, width = box / 2 + 1, crop = firn_tomo_crop_px(settings);
    float scale = (float)((settings->keep_contrast ? 1 : -1) / (settings->binning * box * box));
    for (int y = 0, i = 0; y < box; y++)
        for (int x = 0; x < width; x++, i++)
            own->transform[i] = firn_complex_product(
                firn_complex_scaled(own->transform[i], scale * own->transfer[i]),
                firn_complex_product(job->centring[x], job->centring[y]));
    firn_fft_inverse(&job->cutter.binned_fft, own->transform, own->pixels);
    if (job->circle.gains)
        firn_circle_apply(&job->circle, own->pixels);
    int margin = box / 2 - crop / 2;
    for (int y = 0; y < crop; y++)
        memmove(own->pixels + y * crop, own->pixels + (y + margin) * box + margin,
                (size_t)crop * sizeof(float));
}

static firn_status write_stack(void *context, int64_t index, int thread, firn_error *err)
{
    extraction *job = context;
    const firn_tomo_project *project = &job->project;
    int64_t row = project->by_series[project->starts[job->cutter.series] + index];
    const char *path = job->list.paths[row];
    firn_progress_add(&job->progress, 1);
    if (!path)
        return FIRN_OK;
    const firn_geometry *geometry = &project->optics->optics[project->optics_rows[row]].geometry;
    const firn_mrc_layout layout = {
        geometry->box_px,         geometry->box_px, 0,
        geometry->pixel_angstrom, .is_stack = true, .float16 = project->settings->float16};
    firn_mrc_writer *writer = NULL;
    FIRN_TRY(firn_mrc_writer_open(path, &layout, &writer, err));
    firn_status status = FIRN_OK;
    int frame_count = project->tomograms->series[job->cutter.series].frame_count;
    for (int f = 0; f < frame_count && status == FIRN_OK; f++) {
        if (!firn_stack_has_frame(project, row, f) ||
            (status = firn_pipeline_check_stop(err)) != FIRN_OK)
            continue;
        firn_window *own = firn_window_cut(&job->cutter, row, f, thread);
        finish_image(job, own);
        status = firn_mrc_writer_append(writer, own->pixels, 1, err);
    }
    if (status == FIRN_OK)
        return firn_mrc_writer_commit(writer, err);
    firn_mrc_writer_discard(writer);
    return status;
}

static void digest_row(const extraction *job, int64_t row, int frame, firn_digest *digest)
{
    const firn_tomo_project *project = &job->project;
    const firn_tilt_series *series = &project->tomograms->series[project->placements[row].series];
    firn_defocus defocus = firn_frame_defocus(series, frame, project->centres[row]);
    firn_ctf ctf = firn_ctf_make(&project->optics->optics[project->optics_rows[row]], &defocus);
    double values[4] = {0, 0, frame, series->frames[frame].dose_per_angstrom2};
    (void)firn_tomo_project_find(project, row, frame, 0, values);
    firn_digest_add(digest, values, sizeof values);
    firn_digest_add(digest, &ctf, sizeof ctf);
}

static void digest_optics(const firn_optics_group *group, firn_digest *digest)
{
    const double tilt[2] = {group->beam_tilt_x_mrad, group->beam_tilt_y_mrad};
    firn_digest_add(digest, tilt, sizeof tilt);
    firn_digest_add(digest, group->geometry.magnification, sizeof group->geometry.magnification);
    firn_digest_add(digest, group->even.coefficients, (size_t)group->even.count * sizeof(double));
    firn_digest_add(digest, group->odd.coefficients, (size_t)group->odd.count * sizeof(double));
}

/* Finds the frames that a series' stacks need, and a checksum of all that they are made from. */
static firn_status survey_series(const extraction *job, int s, bool *wanted, firn_digest *digest,
                                 firn_error *err)
{
    const firn_tomo_project *project = &job->project;
    const firn_tomo_settings *settings = project->settings;
    const firn_tilt_series *series = &project->tomograms->series[s];
    const double values[] = {
        settings->box_px,        firn_tomo_crop_px(settings), settings->binning,
        settings->no_ctf,        settings->no_circle,         settings->float16,
        settings->keep_contrast, series->pixel_angstrom,      series->bfactor_per_dose};
    firn_digest_add(digest, values, sizeof values);
    for (int64_t i = project->starts[s]; i < project->starts[s + 1]; i++) {
        int64_t row = project->by_series[i];
        const char *path = job->list.paths[row];
        if (!path)
            continue;
        path += strlen(project->folder);
        firn_digest_add(digest, path, strlen(path));
        digest_optics(&project->optics->optics[project->optics_rows[row]], digest);
        for (int f = 0; f < series->frame_count; f++) {
            if (!firn_stack_has_frame(project, row, f))
                continue;
            wanted[f] = true;
            digest_row(job, row, f, digest);
        }
    }
    int size[2];
    return firn_tilt_images_inspect(project->tomograms, s, size, digest, err);
}

static bool is_finished(const extraction *job, int s, const char *record_path, const char *record)
{
    const firn_tomo_project *project = &job->project;
    firn_error ignored;
    char *text = NULL;
    size_t size = 0;
    bool finished =
        firn_file_read(record_path, &text, &size, &ignored) == FIRN_OK && strcmp(text, record) == 0;
    free(text);
    for (int64_t i = project->starts[s]; finished && i < project->starts[s + 1]; i++) {
        const char *path = job->list.paths[project->by_series[i]];
        firn_stack stack = {0};
        finished = !path || firn_stack_inspect(path, "", &stack, &ignored) == FIRN_OK;
        free(stack.path);
    }
    return finished;
}

static firn_status create_folders(const extraction *job, int s, firn_error *err)
{
    const char *latest = "";
    for (int64_t i = job->project.starts[s]; i < job->project.starts[s + 1]; i++) {
        const char *path = job->list.paths[job->project.by_series[i]];
        if (!path || strncmp(path, latest, firn_path_folder_length(path)) == 0)
            continue;
        FIRN_TRY(firn_folder_prepare_for(path, err));
        latest = path;
    }
    return FIRN_OK;
}

/* A record beside the stacks says what they were made from, for --only_do_unfinished. */
static firn_status extract_series(extraction *job, int s, firn_error *err)
{
    const firn_tomo_project *project = &job->project;
    const char *name = project->tomograms->series[s].name;
    int64_t count = project->starts[s + 1] - project->starts[s];
    bool wanted[FIRN_MOST_TILTS] = {0};
    firn_digest sources = {0}, of_name = {0};
    char *record = NULL, *record_path = NULL;
    FIRN_TRY(survey_series(job, s, wanted, &sources, err));
    firn_digest_add(&of_name, name, strlen(name));
    FIRN_TRY(firn_pool_format(&job->list.pool, &record, err, "%s %" PRId64 " %08" PRIx32 "\n", name,
                              sources.bytes, sources.checksum));
    FIRN_TRY(firn_pool_format(&job->list.pool, &record_path, err,
                              "%sSubtomograms/.finished_%08" PRIx32, project->folder,
                              of_name.checksum));
    if (project->settings->only_unfinished && is_finished(job, s, record_path, record)) {
        firn_progress_add(&job->progress, count);
        job->kept_count++;
        return FIRN_OK;
    }
    FIRN_TRY(firn_window_cutter_load(&job->cutter, s, wanted, err));
    FIRN_TRY(firn_folder_prepare_for(record_path, err));
    FIRN_TRY(firn_stack_list_remove_files(project, &job->list, err));
    FIRN_TRY(firn_remove_output(record_path, err));
    FIRN_TRY(create_folders(job, s, err));
    FIRN_TRY(firn_tasks_run(count, omp_get_max_threads(), write_stack, job, err));
    return firn_file_write(record_path, record, strlen(record), err);
}

static firn_status extract_all(extraction *job, firn_error *err)
{
    const firn_tomo_project *project = &job->project;
    int box = project->settings->box_px, middle = box / 2;
    FIRN_TRY(firn_stack_list_make(project, &job->list, err));
    FIRN_TRY(firn_window_cutter_start(project, false, &job->cutter, err));
    if (!project->settings->no_circle)
        FIRN_TRY(firn_circle_make(box, firn_tomo_crop_px(project->settings), &job->list.pool,
                                  &job->circle, err));
    FIRN_TRY(FIRN_TAKE(&job->list.pool, job->centring, box, err));
    for (int i = 0; i < box; i++)
        job->centring[i] = firn_phasor(-2 * FIRN_PI * i * middle / box);

    firn_status status = FIRN_OK;
    firn_progress_start(&job->progress, "Extraction", firn_tomo_project_own_count(project));
    for (int s = 0; s < project->tomograms->count && status == FIRN_OK; s++)
        if (firn_tomo_project_owns(project, s))
            status = extract_series(job, s, err);
    firn_progress_finish(&job->progress);
    return status;
}

static firn_status run(firn_tomo_settings *settings, extraction *job, firn_error *err)
{
    firn_team *team = settings->common.team;
    if (!settings->stack2d)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "firn does not make 3D pseudo-subtomograms; give --stack2d, or use RELION "
                         "for this job");
    FIRN_TRY(firn_tomo_project_open(settings, &job->project, err));
    team->enter(team, "extracting");
    FIRN_TRY(team->agree(team, "extracting", extract_all(job, err), err));
    team->sum(team, &job->kept_count, 1);
    if (job->kept_count > 0)
        firn_log_note("%.0f tilt series were extracted before, from the same settings and inputs",
                      job->kept_count);
    return firn_team_leads(team) ? firn_stack_list_write(&job->project, &job->list, err) : FIRN_OK;
}

firn_status firn_tomo_extract(void *settings, firn_error *err)
{
    extraction job = {0};
    firn_status status = run(settings, &job, err);
    firn_window_cutter_release(&job.cutter);
    firn_pool_release(&job.list.pool);
    firn_tomo_project_release(&job.project);
    return status;
}
