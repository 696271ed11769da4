#include <inttypes.h>
#include <omp.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "io/pixels.h"
#include "tools/common/names.h"
#include "tools/common/tasks.h"
#include "tools/images/density.h"
#include "tools/images/routing.h"
#include "tools/images/settings.h"

/* Small images are edited in batches of at most this many for each thread, and this many values. */
enum { IMAGES_PER_THREAD = 8, BATCH_VALUES = 1 << 23 };

/* Doppio reads the centre of each class average from the log. */
enum { MOST_LOGGED_CENTRES = 1000 };

typedef struct {
    int64_t result, image; /* its numbers in the routing and in the listing */
    firn_density density;
    double listed_pixel_angstrom; /* before --angpix */
    firn_edit_findings findings;
} slot;

typedef struct {
    const firn_handler_settings *settings;
    firn_edits edits;
    firn_map_origin operand_origins[FIRN_OPERAND_COUNT];
    firn_listing listing;
    firn_routing routing;
    int thread_count;
    firn_editor *editors;
    slot *slots;
    double *sums;
    firn_image_output output;
    int32_t next_file;
    int64_t first_result, next_first_result; /* of the open file, and of the next */
    bool warned_of_pixel, warned_of_division;
    firn_progress progress;
} handling;

static firn_status read_finite(const firn_handler_settings *settings, firn_listing *listing,
                               int64_t image, firn_density *density, firn_error *err)
{
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_listing_read(listing, image, density, err));
    firn_extent extent = density->extent;
    size_t count = firn_extent_count(extent), width = (size_t)extent.nx;
    float *values = density->values;
    for (size_t i = 0; settings->replace_non_finite && i < count; i++)
        values[i] = isfinite(values[i]) ? values[i] : (float)settings->replacement;
    if (firn_pixels_measure(values, NULL, count).finite)
        return FIRN_OK;
    size_t at = firn_pixels_find_non_finite(values, count);
    if (at == count) /* only large, which a threshold or a factor may be about to cure */
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s': the value at (%zu, %zu, %zu) is not finite (%g); --remove_nan replaces "
                     "such values",
                     firn_listing_describe(listing, image), at % width,
                     at / width % (size_t)extent.ny, at / width / (size_t)extent.ny, values[at]);
}

static firn_status read_operand(const firn_handler_settings *settings, const char *name,
                                firn_density *operand, firn_map_origin *origin, firn_error *err)
{
    firn_listing listing;
    firn_status status = firn_listing_open(name, &listing, err);
    if (status == FIRN_OK && listing.count != 1)
        status = firn_fail(err, FIRN_BAD_INPUT,
                           "'%s' holds %" PRId64 " images; choose one, as in '1@%s'", name,
                           listing.count, name);
    if (status == FIRN_OK) {
        *origin = listing.files[listing.images[0].file].layout.origin;
        status = read_finite(settings, &listing, 0, operand, err);
    }
    firn_listing_release(&listing);
    return status;
}

static firn_status check_request(const firn_handler_settings *s, const firn_edits *edits,
                                 firn_error *err)
{
    int colour_count = 0;
    for (int i = 0; i < FIRN_COLOURS_COUNT; i++)
        colour_count += s->style.colours[i];
    bool reports = firn_handler_reports(s);
    const firn_rule rules[] = {
        {!s->output && (!reports || firn_edits_any(edits)),
         "give --o, or only ask for reports such as --stats"},
        {edits->constants[FIRN_DIVIDE] == 0, "--divide_constant must not be 0"},
        {edits->highest < edits->lowest, "--threshold_above is less than --threshold_below"},
        {edits->fit_subtracted && !s->operand_names[FIRN_SUBTRACT],
         "--optimise_scale_subtract needs --subtract"},
        {s->operand_names[FIRN_SCALE_MASK] && !edits->fit_subtracted,
         "--mask_optimise_subtract needs --optimise_scale_subtract"},
        {colour_count > 1, "give only one scheme of colours"},
        {0},
    };
    return firn_rules_check(rules, err);
}

static firn_status prepare(handling *job, firn_error *err)
{
    const firn_handler_settings *settings = job->settings;
    if (settings->symmetry_name)
        FIRN_TRY(firn_symmetry_create(settings->symmetry_name, &job->edits.symmetry, err));
    for (int i = 0; i < FIRN_OPERAND_COUNT; i++)
        if (settings->operand_names[i])
            FIRN_TRY(read_operand(settings, settings->operand_names[i], &job->edits.operands[i],
                                  &job->operand_origins[i], err));
    FIRN_TRY(check_request(settings, &job->edits, err));
    FIRN_TRY(firn_listing_open(settings->input, &job->listing, err));
    FIRN_TRY(firn_routing_make(settings, &job->listing, &job->routing, err));
    FIRN_TRY(FIRN_ALLOCATE(job->editors, job->thread_count, err));
    return FIRN_ALLOCATE(job->slots, (int64_t)job->thread_count * IMAGES_PER_THREAD, err);
}

/* The density holds the first image, and gets the sum or the mean. */
static firn_status add_up(handling *job, int64_t first, firn_density *density, firn_error *err)
{
    firn_extent extent = density->extent;
    size_t count = firn_extent_count(extent);
    int64_t image_count = job->routing.images_per_result;
    FIRN_TRY(FIRN_RESIZE(job->sums, (int64_t)count, err));
    for (size_t i = 0; i < count; i++)
        job->sums[i] = density->values[i];
    for (int64_t image = first + 1; image < first + image_count; image++) {
        FIRN_TRY(read_finite(job->settings, &job->listing, image, density, err));
        if (!firn_extent_equal(density->extent, extent))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' differs in size from the images that it is to be added to",
                             firn_listing_describe(&job->listing, image));
        for (size_t i = 0; i < count; i++)
            job->sums[i] += density->values[i];
        firn_progress_add(&job->progress, 1);
    }
    double scale = job->settings->average ? 1 / (double)image_count : 1;
    for (size_t i = 0; i < count; i++)
        density->values[i] = (float)(scale * job->sums[i]);
    return FIRN_OK;
}

static firn_status report(handling *job, int64_t image, const firn_density *density,
                          firn_error *err)
{
    const firn_handler_settings *settings = job->settings;
    const firn_density *other = &job->edits.operands[FIRN_CORRELATE];
    if (settings->statistics)
        firn_print_statistics(firn_listing_describe(&job->listing, image), density);
    if (settings->centre_of_mass)
        firn_print_centre_of_mass(firn_listing_describe(&job->listing, image), density);
    if (settings->power)
        FIRN_TRY(firn_print_spectrum(density, NULL, err));
    FIRN_TRY(firn_operand_check(other, density, err));
    return other->values ? firn_print_spectrum(density, other, err) : FIRN_OK;
}

static const firn_mrc_layout *layout_of(const handling *job, int64_t image)
{
    return &job->listing.files[job->listing.images[image].file].layout;
}

/* Maps are combined voxel for voxel. A map that only lends its amplitudes may lie anywhere. */
static void compare_origins(handling *job, const slot *item)
{
    firn_map_frame frame = firn_layout_frame(layout_of(job, item->image));
    for (int i = 0; item->density.extent.nz > 1 && i < FIRN_OPERAND_COUNT; i++) {
        firn_map_frame other = frame;
        other.origin = job->operand_origins[i];
        if (job->settings->operand_names[i] && i != FIRN_AMPLITUDES)
            firn_origin_compare(job->settings->operand_names[i], &other,
                                firn_listing_describe(&job->listing, item->image), &frame);
    }
}

static firn_status fill_slot(handling *job, int64_t result, slot *item, firn_error *err)
{
    int64_t image = job->routing.order[result];
    item->result = result;
    item->image = image;
    FIRN_TRY(read_finite(job->settings, &job->listing, image, &item->density, err));
    if (job->routing.images_per_result > 1)
        FIRN_TRY(add_up(job, image, &item->density, err));
    compare_origins(job, item);
    item->listed_pixel_angstrom = item->density.pixel_angstrom;
    if (job->settings->pixel_angstrom > 0)
        item->density.pixel_angstrom = job->settings->pixel_angstrom;
    firn_status status = report(job, image, &item->density, err);
    if (status != FIRN_OK)
        firn_error_context(err, "'%s'", firn_listing_describe(&job->listing, image));
    firn_progress_add(&job->progress, 1);
    return status;
}

static firn_status edit_slot(void *context, int64_t index, int thread, firn_error *err)
{
    handling *job = context;
    slot *item = &job->slots[index];
    firn_status status = firn_edit(&job->edits, &job->editors[thread], item->image, &item->density,
                                   &item->findings, err);
    if (status != FIRN_OK && status != FIRN_ABORTED) {
#pragma omp critical(firn_listing_description)
        firn_error_context(err, "'%s'", firn_listing_describe(&job->listing, item->image));
    }
    return status;
}

static void tell_findings(handling *job, const slot *item)
{
    const firn_edits *edits = &job->edits;
    firn_vector centre = item->findings.centre_of_mass_px;
    if (edits->fit_subtracted)
        firn_log_line(" Optimised scale = %g", item->findings.subtracted_scale);
    if (edits->centre_mass && job->routing.result_count <= MOST_LOGGED_CENTRES)
        firn_log_line(" Center of mass: x= %g y= %g z= %g", centre.x, centre.y, centre.z);
    if (item->findings.zero_divisors > 0 && !job->warned_of_division) {
        firn_log_warning("%" PRId64
                         " values of '%s' are zero, so the quotient is set to zero there",
                         item->findings.zero_divisors, job->settings->operand_names[FIRN_DIVIDE]);
        job->warned_of_division = true;
    }
    double asked = edits->new_pixel_angstrom, met = item->density.pixel_angstrom;
    if (asked > 0 && fabs(met - asked) > 1e-3 * asked && !job->warned_of_pixel) {
        firn_log_warning("the pixel size becomes %g A and not %g A, because the box must be a "
                         "whole, even number",
                         met, asked);
        job->warned_of_pixel = true;
    }
}

/* The input's header, with the origin and voxels at which the edited density overlays it. */
static firn_mrc_layout place_result(const handling *job, const slot *item)
{
    const firn_handler_settings *settings = job->settings;
    const firn_density *density = &item->density;
    firn_mrc_layout layout = *layout_of(job, item->image);
    firn_map_frame from = firn_layout_frame(&layout);
    int size_px[3] = {density->extent.nx, density->extent.ny, density->extent.nz};
    bool is_map = size_px[2] > 1;
    if (!is_map)
        size_px[2] = from.size_px[2];
    bool rescaled = job->edits.new_pixel_angstrom > 0;
    if (rescaled && settings->pixel_angstrom > 0)
        from.pixel_angstrom = settings->pixel_angstrom;
    double new_pixel_angstrom = settings->header_pixel_angstrom > 0
                                    ? settings->header_pixel_angstrom
                                    : density->pixel_angstrom;
    layout.origin =
        firn_origin_resized(&from, size_px, rescaled ? new_pixel_angstrom : from.pixel_angstrom);
    if (!is_map || settings->header_pixel_angstrom > 0)
        layout.voxel = (firn_voxel_shape){0};
    return layout;
}

static firn_status write_result(handling *job, slot *item, firn_error *err)
{
    const firn_handler_settings *settings = job->settings;
    firn_density *density = &item->density;
    tell_findings(job, item);
    firn_mrc_layout source = place_result(job, item);
    if (settings->header_pixel_angstrom > 0)
        density->pixel_angstrom = settings->header_pixel_angstrom;
    else if (job->edits.new_pixel_angstrom <= 0 && item->listed_pixel_angstrom > 0)
        density->pixel_angstrom = item->listed_pixel_angstrom;
    if (!job->output.path) {
        int32_t f = job->next_file++;
        job->first_result = job->next_first_result;
        job->next_first_result += job->routing.file_sizes[f];
        FIRN_TRY(firn_image_output_open(job->routing.paths[f], &settings->style, density,
                                        job->routing.file_sizes[f], &source, &job->output, err));
    }
    FIRN_TRY(firn_image_output_write(&job->output, item->result - job->first_result, density, err));
    return firn_routing_record(&job->routing, &job->listing, item->image, density, err);
}

static firn_status work_through(handling *job, firn_error *err)
{
    const firn_routing *routing = &job->routing;
    int most = job->thread_count > 1 ? job->thread_count * IMAGES_PER_THREAD : 1;
    firn_progress_start(&job->progress, "Images",
                        routing->result_count * routing->images_per_result);
    for (int64_t done = 0; done < routing->result_count;) {
        int count = 0;
        for (size_t values = 0;
             count < most && values < BATCH_VALUES && done < routing->result_count;
             count++, done++) {
            FIRN_TRY(fill_slot(job, routing->sequence[done], &job->slots[count], err));
            values += firn_extent_count(job->slots[count].density.extent);
        }
        if (routing->file_count == 0)
            continue;
        FIRN_TRY(firn_tasks_run(count, job->thread_count, edit_slot, job, err));
        FIRN_TRY(firn_pipeline_check_stop(err));
        for (int i = 0; i < count; i++)
            FIRN_TRY(write_result(job, &job->slots[i], err));
    }
    firn_progress_finish(&job->progress);
    return firn_routing_write_star(routing, &job->listing, err);
}

/* A name without an extension is a suffix, which jobs on different files may share. */
static const char *name_output(const void *args)
{
    const char *output = ((const firn_handler_settings *)args)->output;
    return output && output[firn_length_without_extension(output)] ? output : NULL;
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_handler_settings *settings = args;
    if (settings->edits.filter_axis > 3) /* in lower case */
        settings->edits.filter_axis -= 3;
    handling job = {
        .settings = settings, .edits = settings->edits, .thread_count = omp_get_max_threads()};
    firn_status status = prepare(&job, err);
    if (status == FIRN_OK)
        status = work_through(&job, err);

    firn_image_output_discard(&job.output);
    for (int i = 0; job.slots && i < job.thread_count * IMAGES_PER_THREAD; i++)
        firn_density_release(&job.slots[i].density);
    for (int i = 0; job.editors && i < job.thread_count; i++)
        firn_editor_release(&job.editors[i]);
    for (int i = 0; i < FIRN_OPERAND_COUNT; i++)
        firn_density_release(&job.edits.operands[i]);
    free(job.slots);
    free(job.editors);
    free(job.sums);
    firn_symmetry_free(job.edits.symmetry);
    firn_routing_release(&job.routing);
    firn_listing_release(&job.listing);
    return status;
}

const firn_program firn_image_handler_program = {.run = run_program, .name_output = name_output};
