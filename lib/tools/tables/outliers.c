/* Images whose statistics stand out. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/offenders.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "base/sort.h"
#include "io/image_file.h"
#include "io/stack.h"
#include "tools/tables/operations.h"

/* The file of the latest row, which the next is likely to share. */
typedef struct {
    char *name;
    firn_image_file *file;
    firn_mrc_layout layout;
    float *section;
    bool noted_folder;
} open_file;

static void close_file(open_file *open)
{
    firn_image_file_close(open->file);
    free(open->name);
    free(open->section);
    *open = (open_file){.noted_folder = open->noted_folder};
}

static firn_status switch_file(open_file *open, firn_image_name name, const char *star_path,
                               firn_error *err)
{
    if (open->name && strlen(open->name) == name.path_length &&
        memcmp(open->name, name.path, name.path_length) == 0)
        return FIRN_OK;
    close_file(open);
    FIRN_TRY(firn_format(&open->name, err, "%.*s", (int)name.path_length, name.path));
    char *path = NULL;
    bool beside_star = false;
    FIRN_TRY(firn_locate_file(open->name, star_path, &path, &beside_star, err));
    if (beside_star && !open->noted_folder)
        firn_log_note("images are found from the folder of '%s'", star_path);
    open->noted_folder |= beside_star;
    firn_status status = firn_image_file_open(path, &open->layout, &open->file, err);
    free(path);
    FIRN_TRY(status);
    return FIRN_ALLOCATE(open->section, (int64_t)open->layout.nx * open->layout.ny, err);
}

static firn_status measure_image(open_file *open, const char *text, const char *star_path,
                                 firn_pixel_statistics *total, firn_error *err)
{
    firn_image_name name = firn_image_name_parse(text);
    FIRN_TRY(switch_file(open, name, star_path, err));
    if (name.numbered && (name.number < 1 || name.number > open->layout.nz))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has no image %" PRId64 ": they are numbered from 1 to %d",
                         open->name, name.number, open->layout.nz);
    int first = name.numbered ? (int)name.number - 1 : 0;
    size_t size = (size_t)open->layout.nx * (size_t)open->layout.ny;
    *total = (firn_pixel_statistics){.finite = true};
    for (int z = 0; z < (name.numbered ? 1 : open->layout.nz) && total->finite; z++) {
        FIRN_TRY(firn_image_file_read(open->file, first + z, 1, open->section, err));
        firn_pixel_statistics own = firn_pixels_measure(open->section, NULL, size);
        *total = own.finite ? firn_pixels_merge(total, (size_t)z * size, &own, size) : own;
    }
    return FIRN_OK;
}

typedef struct {
    firn_image_name name;
    int64_t row;
} place;

static int compare_places(const void *left, const void *right)
{
    const firn_image_name *a = &((const place *)left)->name, *b = &((const place *)right)->name;
    int order = strcmp(a->path, b->path);
    return order ? order : FIRN_ORDER(a->number, b->number);
}

/* Marks the images that are not finite. Reads them in the order of their files. */
static firn_status measure_images(const firn_table_file *file, const char *const *names,
                                  double *means, double *deviations, bool *marks, firn_error *err)
{
    int64_t count = firn_table_row_count(file->table);
    place *places = NULL;
    FIRN_TRY(FIRN_ALLOCATE(places, count, err));
    for (int64_t row = 0; row < count; row++)
        places[row] = (place){firn_image_name_parse(names[row]), row};
    qsort(places, (size_t)count, sizeof *places, compare_places);
    firn_progress progress;
    firn_progress_start(&progress, "Measuring images", count);
    open_file open = {0};
    firn_offenders spoilt = {0};
    firn_status status = FIRN_OK;
    for (int64_t i = 0; i < count && status == FIRN_OK; i++) {
        int64_t row = places[i].row;
        firn_pixel_statistics statistics = {0};
        status = measure_image(&open, names[row], file->path, &statistics, err);
        if (status != FIRN_OK) {
            firn_error_context(err, "'%s', line %" PRId64, file->path,
                               firn_table_line(file->table, row));
            break;
        }
        means[row] = statistics.mean;
        deviations[row] = statistics.deviation;
        marks[row] = !statistics.finite;
        if (marks[row])
            firn_offenders_add(&spoilt, "%s", names[row]);
        firn_progress_add(&progress, 1);
        status = firn_pipeline_check_stop(err);
    }
    firn_progress_finish(&progress);
    close_file(&open);
    free(places);
    firn_error report;
    if (firn_offenders_report(&spoilt, &report, "images that are not finite are discarded:"))
        firn_log_warning("%s", report.message);
    return status;
}

typedef struct {
    double mean, deviation;
} spread;

static spread spread_of(const double *values, const bool *excluded, int64_t count)
{
    double n = 0, mean = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) /* Welford's method: equal values give exactly 0 */
        if (!excluded[i]) {
            double step = values[i] - mean;
            mean += step / ++n;
            squares += step * (values[i] - mean);
        }
    return (spread){mean, sqrt(squares / fmax(n, 1))};
}

/* Doppio reads these lines by RELION's words. */
static void log_statistics(const spread usual[2], const bool *marks, int64_t count)
{
    int64_t discarded = 0;
    for (int64_t row = 0; row < count; row++)
        discarded += marks[row];
    for (int k = 0; k < 2; k++)
        firn_log_line(" Mean and deviation of the %s Image value = [ %g , %g ]",
                      k == 0 ? "average" : "stddev ", usual[k].mean, usual[k].deviation);
    firn_log_line(" Discarded %" PRId64 " of %" PRId64 " images", discarded, count);
}

firn_status firn_mark_outliers(const firn_table_file *file, const char *label, double deviations,
                               bool *marks, firn_error *err)
{
    const char *const *names = NULL;
    FIRN_TRY(firn_input_texts(file, label, &names, err));
    int64_t count = firn_table_row_count(file->table);
    double *values = NULL; /* the means, then the deviations */
    FIRN_TRY(FIRN_ALLOCATE(values, 2 * count, err));
    firn_status status = measure_images(file, names, values, values + count, marks, err);
    if (status == FIRN_OK) {
        const spread usual[2] = {spread_of(values, marks, count),
                                 spread_of(values + count, marks, count)};
        for (int k = 0; k < 2; k++)
            for (int64_t row = 0; row < count; row++)
                marks[row] |=
                    fabs(values[k * count + row] - usual[k].mean) > deviations * usual[k].deviation;
        log_statistics(usual, marks, count);
    }
    free(values);
    return status;
}
