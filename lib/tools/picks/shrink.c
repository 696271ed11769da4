#include "tools/picks/shrink.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "base/sort.h"
#include "io/mrc.h"
#include "io/pixels.h"
#include "tools/common/names.h"
#include "tools/common/tasks.h"
#include "tools/extract/finisher.h"
#include "tools/picks/options.h"

#define SETTINGS firn_shrink_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    FIRN_PICKS_OPTIONS,
    {.name = "new_angpix", REAL(pixel_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .default_help = "1/32 of the diameter, up to 8", .help = "Pixel size of the copies"},
    {.name = "max_particles", INTEGER64(most_particles), .unit = "count", .default_help = "all",
     .range = "[1, inf)", .help = "Take only so many, evenly from the whole set"},
    FIRN_PICKS_REMEDIES,
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_shrink_command = {
    .name = "firn_shrink",
    .summary = "Makes small, normalised copies of extracted particles, for quick 2D classes and "
               "initial models. It writes particles.star and particles.mrcs.",
    .example =
        "--i Extract/particles.star --o Small/ --particle_diameter 200 --max_particles 10000",
    .options = options};

firn_map_grid firn_small_grid(firn_map_grid given, double diameter_angstrom, double pixel_angstrom)
{
    const double pixels_across = 32, coarsest_angstrom = 8, widest_diameters = 1.6;
    const double least_gain = 1.15; /* a smaller one is not worth a copy */
    if (pixel_angstrom <= 0) {
        pixel_angstrom = fmin(diameter_angstrom / pixels_across, coarsest_angstrom);
        if (pixel_angstrom < least_gain * given.pixel_angstrom)
            pixel_angstrom = given.pixel_angstrom;
    }
    pixel_angstrom = fmax(pixel_angstrom, given.pixel_angstrom);
    double extent = given.box_px * given.pixel_angstrom;
    double wanted = fmin(extent, widest_diameters * diameter_angstrom);
    int box_px = (int)fmax(8, 2 * round(wanted / pixel_angstrom / 2));
    if (least_gain * box_px > given.box_px && pixel_angstrom == given.pixel_angstrom)
        return given;
    return (firn_map_grid){box_px, fmin(pixel_angstrom, extent / box_px)};
}

enum { BATCH = 1024 };

typedef struct {
    firn_image_resampler **resamplers; /* [geometry], made at their first use */
    firn_finisher finisher;
    float *image;
} thread_tools;

typedef struct {
    const firn_shrink_settings *settings;
    firn_views views;
    firn_map_grid grid;
    firn_finish_settings finish;
    int64_t count, first, *ids; /* the sample, in the order of the stacks */
    thread_tools *tools;
    float *batch;
    double *deviations; /* [sample]: of each copy's background, before it is normalised */
    char *stack_path, *table_path;
    firn_mrc_writer *writer;
} shrinking;

static firn_status shrink_image(void *context, int64_t index, int thread, firn_error *err)
{
    const shrinking *job = context;
    thread_tools *tools = &job->tools[thread];
    int64_t id = job->ids[job->first + index],
            pixels = (int64_t)job->grid.box_px * job->grid.box_px;
    const firn_geometry *geometry = firn_particle_geometry(job->views.particles, id);
    firn_image_resampler **resampler = &tools->resamplers[firn_view_geometry(&job->views, id)];
    if (!*resampler)
        FIRN_TRY(
            firn_image_resampler_create((firn_map_grid){geometry->box_px, geometry->pixel_angstrom},
                                        job->grid, resampler, err));
    FIRN_TRY(firn_images_read(job->views.images, id, true, tools->image, err));
    firn_image_resampler_apply(*resampler, tools->image, tools->image);
    job->deviations[job->first + index] =
        firn_pixels_measure(tools->image, tools->finisher.background, (size_t)pixels)
            .marked_deviation;
    memcpy(job->batch + index * pixels,
           firn_finisher_apply(&tools->finisher, tools->image, (firn_draw_key){0}),
           (size_t)pixels * sizeof *job->batch);
    return FIRN_OK;
}

static firn_status make_tools(shrinking *job, firn_error *err)
{
    const firn_particles *particles = job->views.particles;
    firn_pool *pool = &job->views.pool;
    int64_t box_px = job->grid.box_px, largest_px = box_px;
    for (int g = 0; g < particles->geometry_count; g++)
        largest_px = (int64_t)fmax((double)largest_px, particles->geometries[g].box_px);
    double radius_px = job->settings->picks.diameter_angstrom / (2 * job->grid.pixel_angstrom);
    job->finish =
        (firn_finish_settings){.normalise = true,
                               .keep_ramp = true,
                               .background_radius_px = fmin(radius_px, (double)box_px / 2 - 1)};
    FIRN_TRY(FIRN_TAKE(pool, job->batch, BATCH * box_px * box_px, err));
    FIRN_TRY(FIRN_TAKE(pool, job->deviations, job->count, err));
    FIRN_TRY(FIRN_TAKE(pool, job->tools, job->settings->common.thread_count, err));
    for (int t = 0; t < job->settings->common.thread_count; t++) {
        thread_tools *tools = &job->tools[t];
        FIRN_TRY(FIRN_TAKE(pool, tools->resamplers, particles->geometry_count, err));
        FIRN_TRY(FIRN_TAKE(pool, tools->image, largest_px * largest_px, err));
        FIRN_TRY(firn_finisher_start(&job->finish, (int)box_px, false, &tools->finisher, err));
    }
    return FIRN_OK;
}

static firn_status write_stack(shrinking *job, firn_error *err)
{
    firn_mrc_layout layout = {.nx = job->grid.box_px,
                              .ny = job->grid.box_px,
                              .pixel_angstrom = job->grid.pixel_angstrom,
                              .is_stack = true};
    FIRN_TRY(firn_mrc_writer_open(job->stack_path, &layout, &job->writer, err));
    firn_progress progress;
    firn_progress_start(&progress, "Shrinking", job->count);
    for (; job->first < job->count; job->first += BATCH) {
        int length = (int)fmin(BATCH, (double)(job->count - job->first));
        FIRN_TRY(firn_pipeline_check_stop(err));
        firn_status status =
            firn_tasks_run(length, job->settings->common.thread_count, shrink_image, job, err);
        FIRN_TRY(firn_images_explain(job->views.images, status, err));
        FIRN_TRY(firn_mrc_writer_append(job->writer, job->batch, length, err));
        firn_progress_add(&progress, length);
    }
    firn_progress_finish(&progress);
    firn_mrc_writer *writer = job->writer;
    job->writer = NULL;
    return firn_mrc_writer_commit(writer, err);
}

static firn_status write_table(const shrinking *job, firn_error *err)
{
    const firn_particles *particles = job->views.particles;
    firn_table *table = particles->table, *optics = firn_star_find(particles->document, "optics");
    FIRN_TRY(firn_table_select_rows(table, job->ids, job->count, err));
    bool has_originals = firn_table_has(table, "rlnImageOriginalName");
    for (int64_t row = 0; row < job->count; row++) {
        if (!has_originals)
            firn_table_set_text(table, "rlnImageOriginalName", row,
                                firn_table_texts(table, "rlnImageName")[row]);
        firn_name_image(table, "rlnImageName", row, row, job->stack_path);
    }
    firn_table_remove(table, "rlnNormCorrection");
    firn_table_remove(table, "rlnReconstructImageName");
    firn_sort_reals(job->deviations, job->count);
    for (int g = 0; g < particles->optics_count; g++) {
        firn_table_set_real(optics, FIRN_SHRINK_DIVISOR_LABEL, g, job->deviations[job->count / 2]);
        firn_table_set_integer(optics, "rlnImageSize", g, job->grid.box_px);
        firn_table_set_real(optics, "rlnImagePixelSize", g, job->grid.pixel_angstrom);
    }
    firn_picks_locate_mtfs(particles);
    return firn_star_write(particles->document, job->table_path, err);
}

static firn_status shrink(shrinking *job, firn_error *err)
{
    const firn_shrink_settings *settings = job->settings;
    firn_views *views = &job->views;
    const char *slash = !*settings->folder || firn_ends_with(settings->folder, "/") ? "" : "/";
    char *skipped_path = NULL;
    FIRN_TRY(firn_pool_format(&views->pool, &skipped_path, err, "%s%sskipped.star",
                              settings->folder, slash));
    FIRN_TRY(firn_pool_format(&views->pool, &job->table_path, err, "%s%sparticles.star",
                              settings->folder, slash));
    FIRN_TRY(firn_pool_format(&views->pool, &job->stack_path, err, "%s%sparticles.mrcs",
                              settings->folder, slash));
    FIRN_TRY(firn_folder_prepare_for(job->table_path, err));
    FIRN_TRY(firn_picks_open_views(&settings->picks, skipped_path, views, err));
    FIRN_TRY(firn_views_guard(views, job->table_path, NULL, 0, err));
    FIRN_TRY(firn_views_guard(views, job->stack_path, NULL, 0, err));

    const firn_particles *particles = views->particles;
    const firn_geometry *geometry = firn_views_first_geometry(views);
    job->grid = firn_small_grid((firn_map_grid){geometry->box_px, geometry->pixel_angstrom},
                                settings->picks.diameter_angstrom, settings->pixel_angstrom);
    int64_t wanted = settings->most_particles > 0 ? settings->most_particles : particles->count;
    FIRN_TRY(FIRN_TAKE(&views->pool, job->ids, particles->count, err));
    for (int64_t i = 0; i < particles->count; i++)
        if (firn_sample_holds(i, particles->count, wanted))
            job->ids[job->count++] = particles->file_order[i];
    FIRN_TRY(make_tools(job, err));
    FIRN_TRY(write_stack(job, err));
    FIRN_TRY(write_table(job, err));
    firn_backgrounds backgrounds = firn_images_backgrounds(views->images);
    firn_images_report_backgrounds(views->images, &backgrounds, true);
    firn_log_line(" Wrote %" PRId64 " of %" PRId64 " particles to '%s', with box %d at %.4g A",
                  job->count, particles->count, job->table_path, job->grid.box_px,
                  job->grid.pixel_angstrom);
    return FIRN_OK;
}

static firn_status run(void *context, firn_error *err)
{
    firn_shrink_settings *settings = context;
    firn_optics_options_resolve(&settings->common, &settings->picks.particles);
    shrinking job = {.settings = settings};
    firn_status status = shrink(&job, err);
    firn_mrc_writer_discard(job.writer);
    for (int t = 0; job.tools && t < settings->common.thread_count; t++) {
        for (int g = 0; job.tools[t].resamplers && g < job.views.particles->geometry_count; g++)
            firn_image_resampler_free(job.tools[t].resamplers[g]);
        firn_finisher_release(&job.tools[t].finisher);
    }
    firn_views_close(&job.views);
    return status;
}

const firn_program firn_shrink_program = {
    .run = run, .output_is_folder = true, .results = "skipped[.]star"};
