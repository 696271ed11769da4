/* The block data_global of a tomogram set, and where the tables of its series are. */
#include <inttypes.h>
#include <string.h>

#include "base/offenders.h"
#include "io/stack.h"
#include "io/tomography/columns.h"
#include "io/tomography/series.h"
#include "star/star.h"

enum { VOLTAGE, CS, CONTRAST, PIXEL, SIZE, HAND = SIZE + 3, SLOPE, BFACTOR, FRAMES, COLUMN_COUNT };
static const firn_number_column columns[COLUMN_COUNT] = {
    {"rlnVoltage", 1, 10000, NAN},
    {"rlnSphericalAberration", -100, 100, NAN},
    {"rlnAmplitudeContrast", 0, 1, NAN},
    {"rlnTomoTiltSeriesPixelSize", 0.001, 10000, NAN},
    {"rlnTomoSizeX", 1, 1e6, NAN},
    {"rlnTomoSizeY", 1, 1e6, NAN},
    {"rlnTomoSizeZ", 1, 1e6, NAN},
    {"rlnTomoHand", -1, 1, NAN},
    {"rlnTomoDefocusSlope", -100, 100, 1},
    {"rlnCtfBfactorPerElectronDose", -1e4, 1e4, 0},
    {"rlnTomoFrameCount", 0, FIRN_MOST_TILTS, 0},
};

static firn_status read_block(const firn_star *star, const char *path, bool alone, firn_pool *pool,
                              firn_tilt_series *series, firn_error *err)
{
    firn_table *table = firn_star_find(star, series->name);
    if (!table && alone && firn_star_block_count(star) == 1 &&
        firn_table_name(firn_star_block(star, 0))[0] == '\0')
        table = firn_star_block(star, 0);
    if (!table)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no block data_%s with its frames", path,
                         series->name);
    firn_status status = firn_frames_read(table, pool, series, err);
    if (status != FIRN_OK && alone)
        firn_error_context(err, "'%s'", path);
    return status;
}

static firn_status read_own_file(firn_tomograms *set, const char *name, firn_tilt_series *series,
                                 firn_error *err)
{
    char *path = NULL;
    bool beside_set = false;
    firn_star *star = NULL;
    FIRN_TRY(firn_locate_file(name, set->path, &path, &beside_set, err));
    firn_status status = firn_star_read(path, &star, err);
    if (status == FIRN_OK)
        status = read_block(star, path, true, &set->pool, series, err);
    firn_star_free(star);
    free(path);
    return status;
}

static firn_status read_series(firn_tomograms *set, const firn_star *star, const firn_table *global,
                               int row, firn_error *err)
{
    firn_tilt_series *series = &set->series[row];
    double v[COLUMN_COUNT];
    firn_number_columns_read(global, columns, COLUMN_COUNT, row, v);
    series->voltage_kv = v[VOLTAGE];
    series->spherical_aberration_mm = v[CS];
    series->amplitude_contrast = v[CONTRAST];
    series->pixel_angstrom = v[PIXEL];
    for (int axis = 0; axis < 3; axis++)
        series->size_px[axis] = (int)v[SIZE + axis];
    series->hand = v[HAND];
    series->defocus_slope = v[SLOPE];
    series->bfactor_per_dose = v[BFACTOR];
    if (fabs(series->hand) != 1)
        return firn_fail(err, FIRN_BAD_INPUT, "rlnTomoHand is %g, but must be 1 or -1", v[HAND]);
    FIRN_TRY(
        firn_copy_cell(global, "rlnOpticsGroupName", row, &set->pool, &series->optics_name, err));
    FIRN_TRY(
        firn_copy_cell(global, "rlnTomoTiltSeriesName", row, &set->pool, &series->stack_name, err));
    const char *const *files = firn_table_texts(global, "rlnTomoTiltSeriesStarFile");
    FIRN_TRY(files ? read_own_file(set, files[row], series, err)
                   : read_block(star, set->path, false, &set->pool, series, err));
    if (series->stack_name && v[FRAMES] > 0 && v[FRAMES] != series->frame_count)
        return firn_fail(err, FIRN_BAD_INPUT, "rlnTomoFrameCount is %g, but its table has %d rows",
                         v[FRAMES], series->frame_count);
    return FIRN_OK;
}

static int compare_names(const void *left, const void *right, void *context)
{
    const firn_tilt_series *series = context;
    return strcmp(series[*(const int *)left].name, series[*(const int *)right].name);
}

static firn_status read_names(firn_tomograms *set, const firn_table *global, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&set->pool, set->series, set->count, err));
    FIRN_TRY(FIRN_TAKE(&set->pool, set->by_name, set->count, err));
    for (int s = 0; s < set->count; s++) {
        FIRN_TRY(firn_copy_cell(global, "rlnTomoName", s, &set->pool, &set->series[s].name, err));
        set->series[s].line = firn_table_line(global, s);
        set->by_name[s] = s;
    }
    qsort_r(set->by_name, (size_t)set->count, sizeof *set->by_name, compare_names, set->series);
    firn_offenders offenders = {0};
    for (int i = 1; i < set->count; i++) {
        const firn_tilt_series *a = &set->series[set->by_name[i - 1]];
        const firn_tilt_series *b = &set->series[set->by_name[i]];
        if (strcmp(a->name, b->name) == 0)
            firn_offenders_add(&offenders, "lines %" PRId64 " and %" PRId64 ": '%s'", a->line,
                               b->line, a->name);
    }
    return firn_offenders_report(&offenders, err, "tilt series need an rlnTomoName of their own");
}

static firn_status read_set(firn_tomograms *set, const firn_star *star, firn_error *err)
{
    const firn_table *global = firn_star_find(star, "global");
    if (!global || !firn_table_has(global, "rlnTomoName"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it is no tomogram set, which has rlnTomoName in a block data_global");
    if (firn_table_row_count(global) < 1 || firn_table_row_count(global) > INT32_MAX)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_global has no tilt series");
    set->count = (int)firn_table_row_count(global);
    FIRN_TRY(firn_number_columns_check(global, columns, COLUMN_COUNT, err));
    FIRN_TRY(read_names(set, global, err));
    firn_offenders offenders = {0};
    for (int s = 0; s < set->count; s++) {
        firn_status status = read_series(set, star, global, s, err);
        if (status == FIRN_OK)
            continue;
        firn_error_context(err, "line %" PRId64 ": tilt series '%s'", set->series[s].line,
                           set->series[s].name);
        if (status != FIRN_BAD_INPUT || (offenders.count == 0 && strchr(err->message, '\n')))
            return status; /* it is a list already */
        firn_offenders_add(&offenders, "%.*s", (int)strcspn(err->message, "\n"), err->message);
    }
    return firn_offenders_report(&offenders, err,
                                 "tilt series cannot be read; correct them, or run from the folder "
                                 "that their paths start from");
}

firn_status firn_tomograms_load(const char *path, firn_tomograms **out, firn_error *err)
{
    firn_tomograms *set = NULL;
    firn_star *star = NULL;
    char *own_path = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(set, 1, err));
    firn_status status = FIRN_TAKE(&set->pool, own_path, (int64_t)strlen(path) + 1, err);
    if (status == FIRN_OK) {
        set->path = memcpy(own_path, path, strlen(path) + 1);
        status = firn_star_read(path, &star, err);
    }
    if (status == FIRN_OK && (status = read_set(set, star, err)) != FIRN_OK)
        firn_error_context(err, "'%s'", path);
    firn_star_free(star);
    if (status == FIRN_OK)
        *out = set;
    else
        firn_tomograms_free(set);
    return status;
}

void firn_tomograms_free(firn_tomograms *tomograms)
{
    if (tomograms)
        firn_pool_release(&tomograms->pool);
    free(tomograms);
}

int firn_tomograms_find(const firn_tomograms *tomograms, const char *name)
{
    for (int low = 0, high = tomograms->count; low < high;) {
        int middle = low + (high - low) / 2, place = tomograms->by_name[middle];
        int order = strcmp(name, tomograms->series[place].name);
        if (order == 0)
            return place;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return -1;
}
