#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/offenders.h"
#include "io/particles/particles.h"
#include "io/particles/recentring.h"
#include "tools/tables/operations.h"

#define NAME "rlnOpticsGroupName"
#define NUMBER "rlnOpticsGroup"

static firn_status convert_layout(firn_table_file *file, firn_error *err)
{
    if (!firn_table_has(file->table, "rlnImageName"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has no optics table, but other files have; add one, or join only "
                         "the rows with --ignore_optics",
                         file->path);
    const firn_particles_options options = {.pixel_angstrom = file->pixel_angstrom};
    firn_particles *particles = NULL;
    firn_star *old = file->document;
    file->document = NULL;
    FIRN_TRY(firn_particles_adopt(old, file->path, &options, &particles, err));
    firn_status status = firn_star_copy(particles->document, &file->document, err);
    firn_particles_free(particles);
    FIRN_TRY(status);
    file->table = firn_star_find(file->document, "particles");
    file->optics = firn_star_find(file->document, "optics");
    return FIRN_OK;
}

/* What the absence of a column means, or NULL if it means that the value is unknown. */
static const char *neutral_value(const char *label)
{
    static const char *const values[][2] = {
        {"rlnBeamTiltX", "0"},
        {"rlnBeamTiltY", "0"},
        {"rlnOddZernike", "[0,0,0,0,0,0]"},
        {"rlnEvenZernike", "[0,0,0,0,0,0,0,0,0]"},
        {"rlnMagMat00", "1"},
        {"rlnMagMat01", "0"},
        {"rlnMagMat10", "0"},
        {"rlnMagMat11", "1"},
        {"rlnCtfDataAreCtfPremultiplied", "0"},
        {"rlnCtfDataAreCtfCorrected", "0"},
        {"rlnCtfDataArePhaseFlipped", "0"},
        {"rlnPhaseShift", "0"},
        {"rlnCtfBfactor", "0"},
        {"rlnCtfScalefactor", "1"},
    };
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        if (strcasecmp(label, values[i][0]) == 0)
            return values[i][1];
    return firn_recentring_has_label(label) ? "0" : NULL;
}

/* Whether the label is the one that the file has, or would have, for an origin. */
static bool is_origin(const firn_table_file *file, const char *label)
{
    for (int axis = 0; axis < 2; axis++)
        if (strcasecmp(label, firn_origin_column_of(file, axis).label) == 0)
            return true;
    return false;
}

/* Gives a column to all of the views, or takes it from all. */
static firn_status settle_column(firn_table_file *views, int count, const char *label,
                                 firn_error *err)
{
    const char *lacking = NULL;
    for (int i = 0; i < count; i++) {
        const char *value = is_origin(&views[i], label) ? "0" : neutral_value(label);
        if (firn_table_has(views[i].table, label))
            continue;
        if (value)
            FIRN_TRY(firn_column_fill(&views[i], label, value, err));
        else if (strcasecmp(label, "rlnImageOriginalName") == 0 &&
                 firn_table_has(views[i].table, "rlnImageName")) /* so that copies stay known */
            FIRN_TRY(firn_column_copy(&views[i], label, "rlnImageName", err));
        else
            lacking = views[i].path;
    }
    if (lacking && strncasecmp(label, "rlnOriginX", strlen("rlnOriginX")) == 0 &&
        !strcasestr(label, "Prior"))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "'%s' lacks the column %s: some files have origins in pixels and others in "
            "angstrom; convert them with --add_column and --operate",
            lacking, label);
    if (lacking)
        firn_log_warning("the column %s is dropped, because '%s' lacks it", label, lacking);
    for (int i = 0; lacking && i < count; i++)
        firn_table_remove(views[i].table, label);
    return FIRN_OK;
}

/* Appends the tables, or the optics tables, to the first. */
static firn_status join_tables(firn_table_file *files, int count, bool optics, firn_pool *pool,
                               firn_error *err)
{
    firn_table_file *views = NULL;
    FIRN_TRY(FIRN_TAKE(pool, views, count, err));
    firn_key_set labels = {0};
    firn_status status = FIRN_OK;
    for (int i = 0; i < count; i++) {
        firn_table *table = optics ? files[i].optics : files[i].table;
        views[i] = (firn_table_file){.path = files[i].path, .table = table};
        for (int c = 0, number = 0; c < firn_table_column_count(table) && status == FIRN_OK; c++) {
            const char *label = firn_table_label(table, c);
            status = firn_key_set_add(&labels, label, strlen(label), &number, err);
        }
    }
    for (int32_t c = 0; c < labels.count && status == FIRN_OK; c++)
        status = settle_column(views, count, firn_key_set_text(&labels, c), err);
    for (int i = 1; i < count && status == FIRN_OK; i++)
        status = firn_table_append_rows(views[0].table, views[i].table, err);
    firn_key_set_free(&labels);
    return status;
}

/* ---- Optics groups ---- */

/* Numbers a file's groups from first + 1, and names those that have no name. */
static firn_status offset_groups(firn_table_file *file, int64_t first, firn_error *err)
{
    int64_t *places = NULL, *numbers = NULL;
    firn_status status = firn_input_optics_rows(file, &places, err);
    if (status == FIRN_OK)
        status = firn_table_edit_integers(file->table, NUMBER, &numbers, err);
    for (int64_t row = 0; status == FIRN_OK && row < firn_table_row_count(file->table); row++)
        numbers[row] = first + places[row] + 1;
    free(places);
    FIRN_TRY(status);
    bool named = firn_table_has(file->optics, NAME);
    for (int64_t g = 0; g < firn_table_row_count(file->optics); g++) {
        char name[32];
        (void)snprintf(name, sizeof name, "opticsGroup%" PRId64, g + 1);
        if (!named)
            firn_table_set_text(file->optics, NAME, g, name);
        firn_table_set_integer(file->optics, NUMBER, g, 0); /* so that equal groups are equal */
    }
    return firn_table_check(file->optics, err);
}

/* Numbers count as far as RELION writes them. */
static void describe_row(const firn_table *table, int64_t row, firn_text *text)
{
    text->length = 0;
    for (int c = 0; c < firn_table_column_count(table); c++) {
        const char *label = firn_table_label(table, c);
        if (firn_table_type(table, c) == FIRN_STAR_TEXT)
            firn_text_printf(text, "%s\n", firn_table_texts(table, label)[row]);
        else if (firn_table_type(table, c) == FIRN_STAR_REAL)
            firn_text_printf(text, "%.6f\n", firn_table_reals(table, label)[row] + 0.0);
        else
            firn_text_printf(text, "%" PRId64 "\n", firn_table_integers(table, label)[row]);
    }
}

/* Keeps the first of equal groups, and gives each former row its place among those kept. */
static firn_status merge_groups(firn_table *optics, int32_t *places, int64_t *kept, firn_error *err)
{
    firn_key_set distinct = {0};
    firn_text text = {0};
    firn_status status = FIRN_OK;
    for (int64_t g = 0; g < firn_table_row_count(optics) && status == FIRN_OK; g++) {
        int32_t known = distinct.count;
        describe_row(optics, g, &text);
        status = firn_text_check(&text, err);
        if (status == FIRN_OK)
            status = firn_key_set_add(&distinct, text.bytes, text.length, &places[g], err);
        if (distinct.count > known)
            kept[known] = g;
    }
    if (status == FIRN_OK && distinct.count < firn_table_row_count(optics))
        firn_log_note("optics groups that agree in name and values are joined; to keep data sets "
                      "apart, give their groups other names first");
    if (status == FIRN_OK)
        status = firn_table_select_rows(optics, kept, distinct.count, err);
    firn_key_set_free(&distinct);
    firn_text_free(&text);
    return status;
}

static firn_status name_groups(firn_table *optics, firn_error *err)
{
    firn_key_set taken = {0};
    firn_text name = {0};
    firn_status status = FIRN_OK;
    for (int32_t g = 0; g < firn_table_row_count(optics) && status == FIRN_OK; g++) {
        const char *given = firn_table_texts(optics, NAME)[g];
        name.length = 0;
        firn_text_printf(&name, "%s", given);
        for (int32_t place = 0; (status = firn_text_check(&name, err)) == FIRN_OK;) {
            status = firn_key_set_add(&taken, name.bytes, name.length, &place, err);
            if (status != FIRN_OK || place == g)
                break;
            firn_text_printf(&name, "_%d", g + 1);
        }
        if (status == FIRN_OK && strcmp(name.bytes, given) != 0) {
            firn_log_warning("optics groups named %s differ in their values; group %d becomes %s",
                             given, g + 1, name.bytes);
            firn_table_set_text(optics, NAME, g, name.bytes);
        }
        firn_table_set_integer(optics, NUMBER, g, g + 1);
    }
    firn_key_set_free(&taken);
    firn_text_free(&name);
    return status == FIRN_OK ? firn_table_check(optics, err) : status;
}

static firn_status settle_groups(firn_table_file *file, firn_pool *pool, firn_error *err)
{
    int32_t *places = NULL;
    int64_t *kept = NULL, *numbers = NULL, count = firn_table_row_count(file->optics);
    FIRN_TRY(FIRN_TAKE(pool, places, count, err));
    FIRN_TRY(FIRN_TAKE(pool, kept, count, err));
    FIRN_TRY(merge_groups(file->optics, places, kept, err));
    FIRN_TRY(firn_table_edit_integers(file->table, NUMBER, &numbers, err));
    for (int64_t row = 0; row < firn_table_row_count(file->table); row++)
        numbers[row] = places[numbers[row] - 1] + 1;
    return name_groups(file->optics, err);
}

/* Moves the files that have rows to the front, and counts them. */
static int gather_full_files(firn_table_file *files, int count)
{
    int full_count = 0;
    for (int i = 0; i < count; i++) {
        firn_table_file file = files[i];
        if (firn_table_row_count(file.table) == 0) {
            firn_log_note("'%s' has no rows", file.path);
            continue;
        }
        files[i] = files[full_count];
        files[full_count++] = file;
    }
    return full_count;
}

firn_status firn_tables_combine(firn_table_file *files, int count, firn_pool *pool, firn_error *err)
{
    count = gather_full_files(files, count);
    bool has_optics = false;
    for (int i = 0; i < count; i++)
        has_optics = has_optics || files[i].optics;
    int64_t group_count = 0;
    for (int i = 0; has_optics && i < count; i++) {
        if (!files[i].optics)
            FIRN_TRY(convert_layout(&files[i], err));
        if (firn_table_has(files[i].table, "rlnImageName") !=
            firn_table_has(files[0].table, "rlnImageName"))
            return firn_fail(err, FIRN_BAD_INPUT, "only one of '%s' and '%s' holds particles",
                             files[0].path, files[i].path);
        FIRN_TRY(offset_groups(&files[i], group_count, err));
        group_count += firn_table_row_count(files[i].optics);
    }
    FIRN_TRY(join_tables(files, count, false, pool, err));
    if (count > 0 && firn_table_column_count(files[0].table) == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' and the other files have no column in common",
                         files[0].path);
    if (!has_optics)
        return FIRN_OK;
    FIRN_TRY(join_tables(files, count, true, pool, err));
    return settle_groups(&files[0], pool, err);
}

firn_status firn_rows_warn_of_repeats(const firn_table_file *file, const char *label,
                                      firn_error *err)
{
    firn_key_set texts = {0};
    int32_t *numbers = NULL, seen = 0;
    firn_offenders repeats = {0};
    firn_status status = firn_input_classify(file, label, &texts, &numbers, err);
    for (int64_t row = 0; status == FIRN_OK && row < firn_table_row_count(file->table); row++) {
        if (numbers[row] == seen)
            seen++;
        else
            firn_offenders_add(&repeats, "%s", firn_key_set_text(&texts, numbers[row]));
    }
    firn_error report;
    if (firn_offenders_report(&repeats, &report,
                              "rows repeat the %s of another; all are kept:", label))
        firn_log_warning("%s", report.message);
    firn_key_set_free(&texts);
    free(numbers);
    return status;
}
