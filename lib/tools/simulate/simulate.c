#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "io/host_memory.h"
#include "io/mrc.h"
#include "io/pixels.h"
#include "io/tomography/optimisation_set.h"
#include "tools/common/tasks.h"
#include "tools/simulate/camera.h"
#include "tools/simulate/folder.h"
#include "tools/simulate/motion.h"
#include "tools/simulate/settings.h"
#include "tools/simulate/tilt_images.h"
#include "tools/simulate/tilts.h"

enum { CALIBRATION_VIEWS = 200, REFERENCE_LOWPASS_PX = 5 };

/* The share of the machine's memory that the threads' stacks may take together. */
#define STACK_MEMORY_SHARE 0.25

typedef struct {
    firn_complex *work; /* the camera's */
    float *images;
} thread_scratch;

typedef struct {
    firn_simulation settings; /* settled: no size or count is left open */
    firn_specimen specimen;
    firn_simulated_class classes[FIRN_MOST_SIMULATED_CLASSES];
    firn_belt belt; /* without a body if there is none */
    firn_camera camera;
    thread_scratch *scratch;
    double variances[CALIBRATION_VIEWS];
    firn_progress progress;
    float gain; /* from the specimen's grey scale to the images' */
} simulator;

static firn_status check_tilts(const firn_simulation *settings, firn_error *err)
{
    if (settings->tilt_count == 0 && (settings->lost_tilt_share > 0 || settings->dont_premultiply))
        return firn_fail(err, FIRN_BAD_INPUT, "--lost_tilts and --dont_premultiply need --tilts");
    const char *untilted = settings->rise_angstrom > 0            ? "helical_rise"
                           : settings->no_ctf                     ? "no_ctf"
                           : settings->beam_tilt_mrad > 0         ? "beam_tilt"
                           : settings->anisotropy_percent > 0     ? "anisotropy"
                           : settings->trefoil_rad > 0            ? "trefoil"
                           : settings->fourth_order_rad > 0       ? "fourth_order"
                           : settings->defocus_error_angstrom > 0 ? "defocus_error"
                                                                  : NULL;
    if (settings->tilt_count > 0 && untilted)
        return firn_fail(err, FIRN_BAD_INPUT, "--%s cannot be combined with --tilts", untilted);
    int steps = settings->tilt_count / 2;
    if (steps * settings->tilt_step_deg >= 90)
        return firn_fail(err, FIRN_BAD_INPUT, "--tilts %d with --tilt_step %g reach 90 degrees",
                         settings->tilt_count, settings->tilt_step_deg);
    return FIRN_OK;
}

static firn_status check_settings(const firn_simulation *settings, firn_error *err)
{
    if (settings->lowest_defocus_angstrom > settings->highest_defocus_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT, "--defocus_min %g is above --defocus_max %g",
                         settings->lowest_defocus_angstrom, settings->highest_defocus_angstrom);
    if (settings->optics_count > settings->particle_count)
        return firn_fail(err, FIRN_BAD_INPUT, "--optics_groups %d is above --particles %" PRId64,
                         settings->optics_count, settings->particle_count);
    if (settings->twist_deg != 0 && settings->rise_angstrom == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--helical_twist %g needs a --helical_rise",
                         settings->twist_deg);
    const char *not_helical = settings->micrographs           ? "micrographs"
                              : settings->belt_angstrom > 0   ? "belt"
                              : settings->motion_deg > 0      ? "motion"
                              : settings->preferred_share > 0 ? "preferred_views"
                                                              : NULL;
    if (settings->rise_angstrom > 0 && not_helical)
        return firn_fail(err, FIRN_BAD_INPUT, "--%s cannot be combined with --helical_rise",
                         not_helical);
    if (settings->empty_share + settings->junk_share > 1)
        return firn_fail(err, FIRN_BAD_INPUT, "--empty %g and --junk %g add up to more than 1",
                         settings->empty_share, settings->junk_share);
    if (settings->no_ctf &&
        (settings->defocus_error_angstrom > 0 || settings->fourth_order_rad > 0))
        return firn_fail(err, FIRN_BAD_INPUT, "--%s cannot be combined with --no_ctf",
                         settings->fourth_order_rad > 0 ? "fourth_order" : "defocus_error");
    return check_tilts(settings, err);
}

static firn_status settle(firn_simulation *settings, const firn_specimen *specimen, firn_error *err)
{
    settings->box_px = specimen->box_px;
    settings->pixel_angstrom = specimen->pixel_angstrom;
    settings->class_count = specimen->class_count;
    if (settings->reference_lowpass_angstrom == 0)
        settings->reference_lowpass_angstrom = REFERENCE_LOWPASS_PX * settings->pixel_angstrom;
    /* Every optics group gets a micrograph. */
    if (settings->per_micrograph > settings->particle_count / settings->optics_count)
        settings->per_micrograph = (int)(settings->particle_count / settings->optics_count);
    if (5 * settings->shift_px > settings->box_px)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--shift %g is above a fifth of the box of %d pixels; lower it",
                         settings->shift_px, settings->box_px);
    if (settings->micrographs && firn_truth_micrograph_px(settings) > FIRN_LARGEST_BOX)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--micrographs would be %d pixels wide, and the limit is %d; lower "
                         "--per_micrograph",
                         firn_truth_micrograph_px(settings), FIRN_LARGEST_BOX);
    return FIRN_OK;
}

static firn_status reserve(const simulator *run, int64_t image_count, thread_scratch *own,
                           firn_error *err)
{
    if (!own->work)
        FIRN_TRY(firn_camera_allocate_work(&run->camera, &own->work, err));
    return FIRN_RESIZE(own->images, image_count * run->settings.box_px * run->settings.box_px, err);
}

static firn_status measure_view(void *context, int64_t view, int thread, firn_error *err)
{
    simulator *run = context;
    thread_scratch *own = &run->scratch[thread];
    if (reserve(run, 1, own, err) != FIRN_OK)
        return firn_fail(err, FIRN_NO_MEMORY, "out of memory for the threads' images; lower --j");
    int64_t id = view * run->settings.per_micrograph; /* each its own defocus */
    firn_camera_expose(&run->camera, id, &run->classes[0], 1, false, own->work, own->images);
    size_t pixels = (size_t)run->settings.box_px * (size_t)run->settings.box_px;
    run->variances[view] = pow(firn_pixels_measure(own->images, NULL, pixels).deviation, 2);
    return FIRN_OK;
}

/* Always from the same views, so that a larger set starts with the images of a smaller one. */
static firn_status calibrate(simulator *run, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(run->scratch, omp_get_max_threads(), err));
    FIRN_TRY(firn_tasks_run(CALIBRATION_VIEWS, omp_get_max_threads(), measure_view, run, err));
    double variance = 0;
    for (int view = 0; view < CALIBRATION_VIEWS; view++)
        variance += run->variances[view] / CALIBRATION_VIEWS;
    run->gain = (float)sqrt(run->settings.snr / variance);
    if (!isfinite(run->gain) || run->gain == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "the specimen gives images without usable contrast");
    return FIRN_OK;
}

static firn_status prepare(simulator *run, firn_error *err)
{
    firn_specimen *specimen = &run->specimen;
    FIRN_TRY(firn_truth_read_shares(&run->settings, err));
    FIRN_TRY(firn_specimen_create(&run->settings, specimen, err));
    FIRN_TRY(settle(&run->settings, specimen, err));
    for (int k = 0; k < specimen->class_count; k++)
        FIRN_TRY(firn_motion_split(&run->settings, specimen, k, &run->classes[k], err));
    if (run->settings.belt_angstrom > 0)
        FIRN_TRY(firn_belt_start(&run->settings, specimen, &run->belt, err));
    FIRN_TRY(
        firn_camera_start(&run->settings, run->belt.body ? &run->belt : NULL, &run->camera, err));
    return calibrate(run, err);
}

static firn_status write_map(const simulator *run, firn_simulated_path path, const float *map,
                             firn_error *err)
{
    return firn_mrc_write_map_at(path.text, map, run->settings.box_px, run->settings.pixel_angstrom,
                                 run->specimen.origin, err);
}

static firn_status write_core_mask(const simulator *run, firn_error *err)
{
    float *mask = NULL;
    firn_status status = firn_belt_mask_core(&run->belt, &mask, err);
    if (status == FIRN_OK)
        status = write_map(run, firn_simulated_path_of(&run->settings, "core_mask.mrc"), mask, err);
    free(mask);
    return status;
}

static firn_status write_motion_masks(const simulator *run, firn_error *err)
{
    float *mask = NULL;
    FIRN_TRY(FIRN_ALLOCATE(mask, firn_specimen_voxels(&run->specimen), err));
    firn_status status = FIRN_OK;
    for (int turning = 0; turning < 2 && status == FIRN_OK; turning++) {
        firn_motion_mask(run->settings.box_px, turning, mask);
        status = write_map(
            run,
            firn_simulated_path_of(&run->settings, "%s_mask.mrc", turning ? "turning" : "resting"),
            mask, err);
    }
    free(mask);
    return status;
}

static firn_status write_maps(simulator *run, firn_error *err)
{
    const firn_simulation *settings = &run->settings;
    firn_specimen *specimen = &run->specimen;
    for (int k = 0; k < specimen->class_count; k++) {
        for (int64_t i = 0; i < firn_specimen_voxels(specimen); i++)
            specimen->maps[k][i] *= run->gain;
        FIRN_TRY(write_map(run, firn_simulated_path_of(settings, "truth_%d.mrc", k + 1),
                           specimen->maps[k], err));
        if (run->belt.body) /* for the reference only */
            firn_belt_add_mean(&run->belt, run->gain, specimen->maps[k]);
    }
    if (run->belt.body)
        FIRN_TRY(write_core_mask(run, err));
    if (settings->motion_deg > 0)
        FIRN_TRY(write_motion_masks(run, err));
    float *reference = NULL;
    firn_status status = firn_specimen_blur(specimen, specimen->class_count,
                                            settings->reference_lowpass_angstrom, &reference, err);
    if (status == FIRN_OK)
        status = write_map(run, firn_simulated_path_of(settings, "reference.mrc"), reference, err);
    free(reference);
    return status;
}

static firn_status write_micrograph(const simulator *run, int64_t micrograph, const float *images,
                                    int count, firn_complex *work, firn_error *err)
{
    const firn_simulation *settings = &run->settings;
    firn_simulated_name name = firn_truth_micrograph_name(settings, micrograph, ".mrc");
    int64_t side = firn_truth_micrograph_px(settings);
    float *values = NULL;
    FIRN_TRY(
        FIRN_ALLOCATE(values, side * side + (int64_t)settings->box_px * settings->box_px, err));
    firn_micrograph_compose(&run->camera, micrograph, images, count, work, values + side * side,
                            values);
    firn_status status =
        firn_mrc_write_stack(firn_simulated_path_of(settings, "%s", name.text).text, values,
                             (int)side, 1, settings->pixel_angstrom, err);
    free(values);
    FIRN_TRY(status);
    name = firn_truth_micrograph_name(settings, micrograph, FIRN_SIMULATED_PICKS);
    return firn_micrograph_write_picks(settings, micrograph, count,
                                       firn_simulated_path_of(settings, "%s", name.text).text, err);
}

static firn_status write_stack(void *context, int64_t micrograph, int thread, firn_error *err)
{
    simulator *run = context;
    const firn_simulation *settings = &run->settings;
    FIRN_TRY(reserve(run, settings->per_micrograph, &run->scratch[thread], err));
    firn_complex *work = run->scratch[thread].work;
    float *images = run->scratch[thread].images;
    int64_t first = micrograph * settings->per_micrograph, count = 0;
    for (; count < settings->per_micrograph && first + count < settings->particle_count; count++) {
        FIRN_TRY(firn_pipeline_check_stop(err));
        firn_truth truth = firn_truth_draw(settings, first + count);
        firn_camera_expose(&run->camera, first + count,
                           truth.class_number ? &run->classes[truth.class_number - 1] : NULL,
                           run->gain * (float)truth.signal, settings->noise != FIRN_NOISE_NONE,
                           work, images + count * settings->box_px * settings->box_px);
        firn_progress_add(&run->progress, 1);
    }
    if (settings->micrographs)
        FIRN_TRY(write_micrograph(run, micrograph, images, (int)count, work, err));
    const firn_mrc_layout layout = {settings->box_px, settings->box_px,
                                    (int)count,       settings->pixel_angstrom,
                                    .is_stack = true, .float16 = settings->float16};
    return firn_mrc_write(firn_simulated_path_of(settings, FIRN_SIMULATED_STACK, micrograph).text,
                          images, &layout, err);
}

static int count_threads(int64_t stack_count, int64_t stack_pixels)
{
    double stack_bytes = (double)stack_pixels * sizeof(float);
    double fitting = STACK_MEMORY_SHARE * (double)firn_host_memory_bytes() / stack_bytes;
    return (int)fmin(fmin(omp_get_max_threads(), (double)stack_count), fmax(1, fitting));
}

/* Each thread makes and writes whole stacks, so that waiting for the disk overlaps with work. */
static firn_status write_stacks(simulator *run, firn_error *err)
{
    const firn_simulation *settings = &run->settings;
    int64_t stack_count = firn_truth_micrograph_count(settings);
    int64_t pixels = (int64_t)settings->per_micrograph * settings->box_px * settings->box_px;

    firn_progress_start(&run->progress, "Simulating images", settings->particle_count);
    firn_status status =
        firn_tasks_run(stack_count, count_threads(stack_count, pixels), write_stack, run, err);
    firn_progress_finish(&run->progress);
    return status;
}

static firn_status simulate(simulator *run, firn_error *err)
{
    const firn_simulation *settings = &run->settings;
    FIRN_TRY(firn_simulation_check_folder(settings, err));
    FIRN_TRY(check_settings(settings, err));
    FIRN_TRY(prepare(run, err));
    FIRN_TRY(firn_simulation_claim_folder(settings, err));
    FIRN_TRY(write_maps(run, err));
    if (settings->tilt_count > 0) {
        FIRN_TRY(firn_tilt_images_write(&run->camera, run->classes, run->gain, err));
        FIRN_TRY(firn_optimisation_set_write(
            firn_simulated_path_of(settings, "optimisation_set.star").text, "particles.star",
            "tomograms.star", NULL, err));
    } else {
        FIRN_TRY(write_stacks(run, err));
    }
    if (settings->micrographs && settings->tilt_count == 0) {
        FIRN_TRY(firn_micrographs_write_pick_list(
            settings, firn_simulated_path_of(settings, "coordinates.star").text, err));
        FIRN_TRY(firn_micrographs_write_list(
            settings, firn_simulated_path_of(settings, "micrographs_ctf.star").text, err));
    }
    FIRN_TRY(firn_simulation_write_particles(settings, false, err));
    firn_log_line(" Wrote %" PRId64 " particles of %d class%s, box %d at %g A a pixel, to '%s'",
                  settings->particle_count, settings->class_count,
                  settings->class_count == 1 ? "" : "es", settings->box_px,
                  settings->pixel_angstrom,
                  firn_simulated_path_of(settings, "particles.star").text);
    return FIRN_OK;
}

firn_status firn_simulate(const firn_simulation *simulation, firn_error *err)
{
    int callers_threads = omp_get_max_threads();
    if (simulation->common.thread_count > 0)
        omp_set_num_threads(simulation->common.thread_count);
    simulator run = {.settings = *simulation};
    firn_status status = simulate(&run, err);
    for (int t = 0; run.scratch && t < omp_get_max_threads(); t++) {
        free(run.scratch[t].work);
        free(run.scratch[t].images);
    }
    free(run.scratch);
    firn_camera_release(&run.camera);
    free(run.belt.body);
    for (int k = 0; k < run.specimen.class_count; k++) {
        firn_fourier_free(run.classes[k].resting);
        firn_fourier_free(run.classes[k].turning);
    }
    firn_specimen_free(&run.specimen);
    omp_set_num_threads(callers_threads);
    return status;
}
