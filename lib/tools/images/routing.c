#include "tools/images/routing.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/sort.h"
#include "io/mrc_header.h"
#include "tools/common/names.h"

static bool adds_images(const firn_handler_settings *settings)
{
    return settings->average || settings->first_frame > 0 || settings->last_frame > 0 ||
           settings->frames_per_sum > 0;
}

bool firn_handler_reports(const firn_handler_settings *settings)
{
    return settings->statistics || settings->centre_of_mass || settings->power ||
           settings->operand_names[FIRN_CORRELATE];
}

static firn_status order_results(const firn_handler_settings *settings, const firn_listing *listing,
                                 firn_routing *routing, firn_error *err)
{
    int64_t first = settings->first_frame > 0 ? settings->first_frame : 1;
    int64_t last = settings->last_frame > 0 ? settings->last_frame : listing->count;
    int64_t count = last - first + 1, step = adds_images(settings) ? count : 1;
    if (settings->frames_per_sum > 0)
        step = settings->frames_per_sum;
    if (last > listing->count || count < 1 || step > count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--avg_first, --avg_last and --avg_bin must fit the %" PRId64
                         " images of '%s', which count from 1",
                         listing->count, listing->name);
    if (count % step != 0)
        firn_log_note("the last %" PRId64 " images fill no bin, and are left out", count % step);
    routing->images_per_result = step;
    routing->result_count = count / step;
    FIRN_TRY(FIRN_TAKE(&routing->pool, routing->order, routing->result_count, err));
    FIRN_TRY(FIRN_TAKE(&routing->pool, routing->sequence, routing->result_count, err));
    for (int64_t r = 0; r < routing->result_count; r++) {
        routing->order[r] = first - 1 + r * step;
        routing->sequence[r] = r;
    }
    return FIRN_OK;
}

static firn_status start_files(firn_routing *routing, int32_t count, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&routing->pool, routing->paths, count, err));
    routing->file_count = count;
    return FIRN_TAKE(&routing->pool, routing->file_sizes, count, err);
}

/* "a.mrcs.gz" becomes "a_suffix.mrcs". */
static firn_status insert_suffix(const char *path, const char *suffix, firn_pool *pool, char **out,
                                 firn_error *err)
{
    int stem = (int)firn_length_without_extension(path);
    int extension = (int)strlen(path + stem) - (firn_ends_with(path, ".gz") ? 3 : 0);
    return firn_pool_format(pool, out, err, "%.*s_%s%.*s", stem, path, suffix, extension,
                            path + stem);
}

/* A counting sort by file. */
static firn_status route_by_file(const char *suffix, const firn_listing *listing,
                                 firn_routing *routing, firn_error *err)
{
    if (strchr(suffix, '/'))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "with a STAR file, --o is a suffix for each file's name or a name that "
                         "ends in .mrcs, but not '%s'",
                         suffix);
    FIRN_TRY(start_files(routing, listing->file_names.count, err));
    for (int32_t f = 0; f < routing->file_count; f++)
        FIRN_TRY(
            insert_suffix(listing->files[f].path, suffix, &routing->pool, &routing->paths[f], err));
    int64_t *next = NULL;
    FIRN_TRY(FIRN_TAKE(&routing->pool, next, routing->file_count, err));
    for (int64_t i = 0; i < listing->count; i++)
        routing->file_sizes[listing->images[i].file]++;
    for (int32_t f = 1; f < routing->file_count; f++)
        next[f] = next[f - 1] + routing->file_sizes[f - 1];
    for (int64_t i = 0; i < listing->count; i++)
        routing->order[next[listing->images[i].file]++] = i;
    return FIRN_OK;
}

static firn_status route_to_one(const char *path, firn_routing *routing, firn_error *err)
{
    if (firn_file_format_of(path) == FIRN_FORMAT_NONE)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--o '%s' has no known format; end it in .mrc, .mrcs, .map, .tif or .png",
                         path);
    FIRN_TRY(start_files(routing, 1, err));
    routing->file_sizes[0] = routing->result_count;
    return firn_pool_format(&routing->pool, &routing->paths[0], err, "%s", path);
}

typedef struct {
    firn_listed_image image;
    int64_t result;
} source;

static int compare_sources(const void *left, const void *right)
{
    const source *a = left, *b = right;
    if (a->image.file != b->image.file)
        return a->image.file > b->image.file ? 1 : -1;
    if (a->image.section != b->image.section)
        return a->image.section > b->image.section ? 1 : -1;
    return FIRN_ORDER(a->result, b->result);
}

static firn_status follow_stacks(const firn_listing *listing, firn_routing *routing,
                                 firn_error *err)
{
    source *sources = NULL;
    FIRN_TRY(FIRN_ALLOCATE(sources, routing->result_count, err));
    for (int64_t r = 0; r < routing->result_count; r++)
        sources[r] = (source){listing->images[routing->order[r]], r};
    source *first = sources;
    for (int32_t f = 0; f < routing->file_count; first += routing->file_sizes[f++])
        if (firn_file_format_of(routing->paths[f]) == FIRN_FORMAT_MRC)
            qsort(first, (size_t)routing->file_sizes[f], sizeof *first, compare_sources);
    for (int64_t r = 0; r < routing->result_count; r++)
        routing->sequence[r] = sources[r].result;
    free(sources);
    return FIRN_OK;
}

static firn_status protect_inputs(const firn_handler_settings *settings,
                                  const firn_listing *listing, firn_routing *routing,
                                  firn_key_set *files, firn_error *err)
{
    int32_t number = 0;
    for (int32_t f = 0; f < listing->file_names.count; f++)
        FIRN_TRY(firn_number_file(files, listing->files[f].path, &number, err));
    for (int i = 0; i < FIRN_OPERAND_COUNT; i++) {
        if (!settings->operand_names[i])
            continue;
        firn_image_name name = firn_image_name_parse(settings->operand_names[i]);
        char *path = NULL;
        FIRN_TRY(
            firn_pool_format(&routing->pool, &path, err, "%.*s", (int)name.path_length, name.path));
        FIRN_TRY(firn_number_file(files, path, &number, err));
    }
    for (int32_t f = 0; f < routing->file_count; f++) {
        FIRN_TRY(firn_claim_output_file(files, routing->paths[f], err));
        if (settings->style.float16 && firn_file_format_of(routing->paths[f]) > FIRN_FORMAT_MRC)
            return firn_fail(err, FIRN_BAD_INPUT, "--float16 is for MRC files, not for '%s'",
                             routing->paths[f]);
    }
    return FIRN_OK;
}

static firn_status plan_star(const char *output, const firn_listing *listing, firn_routing *routing,
                             firn_error *err)
{
    FIRN_TRY(insert_suffix(listing->name, output + firn_path_folder_length(output), &routing->pool,
                           &routing->star_path, err));
    FIRN_TRY(firn_folder_prepare_for(routing->star_path, err));
    if (!listing->optics)
        return FIRN_OK;
    FIRN_TRY(
        FIRN_TAKE(&routing->pool, routing->described, firn_table_row_count(listing->optics), err));
    return firn_table_copy(listing->optics, &routing->optics, err);
}

firn_status firn_routing_make(const firn_handler_settings *settings, const firn_listing *listing,
                              firn_routing *routing, firn_error *err)
{
    *routing = (firn_routing){0};
    FIRN_TRY(order_results(settings, listing, routing, err));
    const char *output = settings->output;
    if (!output)
        return FIRN_OK;
    bool keeps_rows = listing->document && !adds_images(settings);
    FIRN_TRY(keeps_rows && !firn_ends_with(output, ".mrcs")
                 ? route_by_file(output, listing, routing, err)
                 : route_to_one(output, routing, err));
    if (keeps_rows && !firn_handler_reports(settings))
        FIRN_TRY(follow_stacks(listing, routing, err));
    firn_key_set files = {0};
    firn_status status = protect_inputs(settings, listing, routing, &files, err);
    firn_key_set_free(&files);
    return status == FIRN_OK && keeps_rows ? plan_star(output, listing, routing, err) : status;
}

void firn_routing_release(firn_routing *routing)
{
    firn_pool_release(&routing->pool);
    firn_table_free(routing->optics);
    *routing = (firn_routing){0};
}

firn_status firn_routing_record(firn_routing *routing, const firn_listing *listing, int64_t image,
                                const firn_density *result, firn_error *err)
{
    firn_table *optics = routing->optics;
    int64_t g = optics ? listing->optics_rows[image] : 0;
    if (!optics || routing->described[g])
        return FIRN_OK;
    routing->described[g] = true;
    if (firn_table_has(optics, listing->pixel_label) && result->pixel_angstrom > 0)
        firn_table_set_real(optics, listing->pixel_label, g, result->pixel_angstrom);
    if (firn_table_has(optics, "rlnImageSize"))
        firn_table_set_integer(optics, "rlnImageSize", g, result->extent.nx);
    return firn_table_check(optics, err);
}

static firn_status rename_rows(const firn_routing *routing, firn_listing *listing, firn_error *err)
{
    const int64_t *image = routing->order;
    for (int32_t f = 0; f < routing->file_count; f++) {
        const char *path = routing->paths[f];
        for (int64_t i = 1; i <= routing->file_sizes[f]; i++, image++) {
            bool numbered =
                listing->images[*image].section != FIRN_WHOLE_FILE || routing->file_sizes[f] > 1;
            if (numbered)
                firn_name_image(listing->table, listing->label, *image, i - 1, path);
            else
                firn_table_set_text(listing->table, listing->label, *image, path);
        }
    }
    return firn_table_check(listing->table, err);
}

firn_status firn_routing_write_star(const firn_routing *routing, firn_listing *listing,
                                    firn_error *err)
{
    if (!routing->star_path)
        return FIRN_OK;
    FIRN_TRY(rename_rows(routing, listing, err));
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    for (int b = 0; b < firn_star_block_count(listing->document); b++) {
        const firn_table *block = firn_star_block(listing->document, b);
        firn_star_add_copy(star, block == listing->optics ? routing->optics : block);
    }
    firn_status status = firn_star_write(star, routing->star_path, err);
    firn_star_free(star);
    if (status == FIRN_OK)
        firn_log_line(" Wrote %s", routing->star_path);
    return status;
}
