#include "tools/simulate/tilt_images.h"

#include <limits.h>
#include <omp.h>

#include "base/pipeline.h"
#include "base/progress.h"
#include "io/mrc.h"
#include "tools/common/tasks.h"
#include "tools/simulate/tilts.h"

typedef struct {
    const firn_camera *camera;
    const firn_simulated_class *classes;
    float gain;
    firn_progress progress;
} session;

typedef struct {
    char text[PATH_MAX];
} output_path;

static output_path path_of(const firn_simulation *simulation, const char *name)
{
    output_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", simulation->folder, name);
    return path;
}

static void expose(const session *run, int64_t id, const firn_truth *view, bool for_stack,
                   firn_complex *work, float *image)
{
    const firn_simulation *simulation = run->camera->simulation;
    firn_exposure exposure = {.class =
                                  view->class_number ? &run->classes[view->class_number - 1] : NULL,
                              .gain = run->gain * (float)view->signal,
                              .with_noise = for_stack && simulation->noise != FIRN_NOISE_NONE,
                              .premultiply = for_stack && !simulation->dont_premultiply};
    firn_camera_expose_view(run->camera, id, view, &exposure, work, image);
}

/* Writes images that were made with that status, and frees them with the camera's work space. */
static firn_status finish(session *run, firn_status status, const char *name, int side, int count,
                          float *values, firn_complex *work, firn_error *err)
{
    const firn_simulation *simulation = run->camera->simulation;
    const firn_mrc_layout layout = {side,
                                    side,
                                    count,
                                    simulation->pixel_angstrom,
                                    .is_stack = true,
                                    .float16 = simulation->float16};
    firn_writer_set_flushing(false); /* there may be a million, and they can be made again */
    if (status == FIRN_OK)
        status = firn_mrc_write(path_of(simulation, name).text, values, &layout, err);
    firn_writer_set_flushing(true);
    free(values);
    free(work);
    firn_progress_add(&run->progress, 1);
    return status == FIRN_OK ? firn_pipeline_check_stop(err) : status;
}

static firn_status write_stack(void *context, int64_t id, int thread, firn_error *err)
{
    (void)thread;
    session *run = context;
    const firn_simulation *simulation = run->camera->simulation;
    int64_t pixels = (int64_t)simulation->box_px * simulation->box_px;
    firn_tilted_truth particle = firn_tilts_draw(simulation, id);
    firn_complex *work = NULL;
    float *images = NULL;
    FIRN_TRY(firn_camera_allocate_work(run->camera, &work, err));
    firn_status status = FIRN_ALLOCATE(images, simulation->tilt_count * pixels, err);
    int count = 0;
    for (int f = 0; f < simulation->tilt_count && status == FIRN_OK; f++) {
        if (!firn_tilts_show(simulation, id, f))
            continue;
        firn_truth view = firn_tilts_view(simulation, &particle, f, NULL);
        expose(run, id, &view, true, work, images + count++ * pixels);
    }
    return finish(run, status, firn_tilts_stack_name(simulation, id).text, simulation->box_px,
                  count, images, work, err);
}

/* Particles may overlap at high tilts, as real ones do. */
static firn_status write_frame(void *context, int64_t index, int thread, firn_error *err)
{
    (void)thread;
    session *run = context;
    const firn_simulation *simulation = run->camera->simulation;
    int box = simulation->box_px, side = firn_tilts_image_px(simulation);
    int64_t series = index / simulation->tilt_count, first = series * simulation->per_micrograph;
    int64_t end = firn_least(first + simulation->per_micrograph, simulation->particle_count);
    int frame = (int)(index % simulation->tilt_count);
    firn_complex *work = NULL;
    float *values = NULL;
    FIRN_TRY(firn_camera_allocate_work(run->camera, &work, err));
    firn_status status = FIRN_ALLOCATE(values, (int64_t)side * side + (int64_t)box * box, err);
    if (status == FIRN_OK) {
        float *tile = values + (int64_t)side * side;
        firn_camera_fill_with_noise(run->camera, index, side, work, tile, values);
        for (int64_t id = first; id < end; id++) {
            int corner[2];
            firn_tilted_truth particle = firn_tilts_draw(simulation, id);
            firn_truth view = firn_tilts_view(simulation, &particle, frame, corner);
            expose(run, id, &view, false, work, tile);
            for (int i = 0; i < box * box; i++) {
                int x = corner[0] + i % box, y = corner[1] + i / box;
                if (x >= 0 && y >= 0 && x < side && y < side)
                    values[(int64_t)y * side + x] -= tile[i];
            }
        }
    }
    return finish(run, status, firn_tilts_image_name(series, frame).text, side, 1, values, work,
                  err);
}

static firn_status write_all(session *run, const char *label, int64_t count, firn_task *task,
                             firn_error *err)
{
    firn_progress_start(&run->progress, label, count);
    firn_status status = firn_tasks_run(count, omp_get_max_threads(), task, run, err);
    firn_progress_finish(&run->progress);
    return status;
}

firn_status firn_tilt_images_write(const firn_camera *camera, const firn_simulated_class *classes,
                                   float gain, firn_error *err)
{
    const firn_simulation *simulation = camera->simulation;
    int64_t series_count = firn_truth_micrograph_count(simulation);
    FIRN_TRY(firn_folder_create(path_of(simulation, FIRN_SIMULATED_SERIES).text, err));
    for (int64_t s = 0; s < series_count; s++)
        FIRN_TRY(
            firn_folder_create(path_of(simulation, firn_tilts_stack_folder(s).text).text, err));
    session run = {camera, classes, .gain = gain};
    FIRN_TRY(
        write_all(&run, "Simulating tilt stacks", simulation->particle_count, write_stack, err));
    if (simulation->micrographs)
        FIRN_TRY(write_all(&run, "Simulating tilt series", series_count * simulation->tilt_count,
                           write_frame, err));
    else
        FIRN_TRY(firn_mrc_write_stack(path_of(simulation, FIRN_SIMULATED_PLACEHOLDER).text,
                                      (const float[4]){0}, 2, 1, simulation->pixel_angstrom, err));
    return firn_tilts_write_tomograms(simulation, err);
}
