#include "tools/extract/coordinates.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/number.h"
#include "tools/common/names.h"
#include "tools/extract/pick_lines.h"

static const char *const coordinate_labels[2] = {"rlnCoordinateX", "rlnCoordinateY"};

typedef struct {
    const firn_filament_settings *helix;
    double pixel_angstrom;
    firn_pick_list list;
} pick_file;

/* ---- From rows to a table ---- */

/* Whole pixels, as in RELION, for the formats that it reads. */
static double centre_px(firn_pick_format format, const double *fields, int axis)
{
    if (format == FIRN_PICKS_CRYOLO)
        return fields[axis] + fields[2 + axis] / 2;
    return trunc(fields[axis]) + (format == FIRN_PICKS_EMAN ? trunc(fields[2 + axis] / 2) : 0);
}

static firn_status tabulate(const firn_pick_list *list, firn_table **out, firn_error *err)
{
    bool scored = true;
    for (int64_t row = 0; row < list->count; row++)
        scored = scored && list->lines[row].has_score;
    FIRN_TRY(firn_table_create_loop("images", list->count, out, err));
    for (int64_t row = 0; row < list->count; row++) {
        const firn_pick_line *line = &list->lines[row];
        for (int axis = 0; axis < 2; axis++)
            firn_table_set_real(*out, coordinate_labels[axis], row,
                                centre_px(list->format, line->fields, axis));
        if (scored)
            firn_table_set_real(*out, "rlnAutopickFigureOfMerit", row, line->score);
        if (line->micrograph)
            firn_table_set_text(*out, "rlnMicrographName", row, line->micrograph);
    }
    return firn_table_check(*out, err);
}

/* What every format must meet. */
static firn_status check_rows(const pick_file *file, firn_error *err)
{
    const firn_pick_list *list = &file->list;
    bool below_one = list->count > 1, fractional = false;
    for (int64_t row = 0; row < list->count; row++) {
        const firn_pick_line *line = &list->lines[row];
        for (int axis = 0; axis < 2; axis++) {
            double value = line->fields[axis];
            if (!isfinite(centre_px(list->format, line->fields, axis)))
                return firn_fail(err, FIRN_BAD_INPUT, "line %" PRId64 ": %s is not a finite number",
                                 line->line, coordinate_labels[axis]);
            below_one = below_one && value >= 0 && value <= 1;
            fractional = fractional || value != trunc(value);
        }
        if (list->format == FIRN_PICKS_EMAN && !file->helix->tubes && row > 0 &&
            line[-1].fields[4] == -1 && line->fields[4] == -2)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 " ends a tube; give --helix --helical_tubes",
                             line->line);
        if (file->helix->enabled && line->micrograph &&
            strcmp(line->micrograph, list->lines->micrograph) != 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 " is of a second micrograph; filaments need a file "
                             "for each",
                             line->line);
    }
    if (below_one && fractional)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "all coordinates lie between 0 and 1; multiply such fractions by the "
                         "micrograph's width and height");
    return FIRN_OK;
}

static firn_status convert_rows(const pick_file *file, firn_table **out, firn_error *err)
{
    const firn_pick_list *list = &file->list;
    FIRN_TRY(check_rows(file, err));
    if (!file->helix->enabled || list->count == 0)
        return tabulate(list, out, err);
    if (list->format == FIRN_PICKS_CRYOLO)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "crYOLO's .cbox is read only for single particles; for filaments, give "
                         "its files of start and end points, or its segmented .box files");
    return firn_filaments_make(list->lines, list->count, list->format, file->helix,
                               file->pixel_angstrom, out, err);
}

/* ---- STAR files ---- */

static firn_status list_relion_rows(const firn_table *table, firn_pick_list *list, firn_error *err)
{
    const double *x = firn_table_reals(table, coordinate_labels[0]);
    const double *y = firn_table_reals(table, coordinate_labels[1]);
    const char *const *names = firn_table_texts(table, "rlnMicrographName");
    if (!y)
        return firn_fail(err, FIRN_BAD_INPUT, "the column rlnCoordinateY is missing");
    for (int64_t row = 0; row < list->count; row++)
        list->lines[row] = (firn_pick_line){.fields = {x[row], y[row]},
                                            .line = firn_table_line(table, row),
                                            .micrograph = names ? names[row] : NULL};
    return FIRN_OK;
}

/* crYOLO writes <NA> where a column does not apply. */
static bool optional_number(const firn_table *table, const char *label, int64_t row, double *value)
{
    const char *const *texts = firn_table_texts(table, label);
    return texts && firn_parse_real(texts[row], strlen(texts[row]), value);
}

static firn_status list_cryolo_rows(const firn_table *table, firn_pick_list *list, firn_error *err)
{
    static const char *const labels[] = {"CoordinateX", "CoordinateY", "Width", "Height"};
    for (int64_t row = 0; row < list->count; row++) {
        firn_pick_line *line = &list->lines[row];
        line->line = firn_table_line(table, row);
        for (int i = 0; i < 4; i++)
            if (!optional_number(table, labels[i], row, &line->fields[i]))
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "line %" PRId64 ": crYOLO's box needs a number under _%s",
                                 line->line, labels[i]);
        double z = 0;
        if (optional_number(table, "CoordinateZ", row, &z) && z != 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "line %" PRId64 ": crYOLO's pick has a z; tomograms are not supported",
                             line->line);
        line->has_score = optional_number(table, "Confidence", row, &line->score);
    }
    return FIRN_OK;
}

/* *found stays NULL if the file is a picker's that found nothing. */
static firn_status find_picks(const firn_star *star, const firn_table **found, firn_error *err)
{
    bool has_heading = false, has_other_rows = false;
    for (int b = 0; b < firn_star_block_count(star); b++) {
        const firn_table *block = firn_star_block(star, b);
        bool has_rows = firn_table_row_count(block) > 0 && firn_table_column_count(block) > 0;
        if (!firn_table_has(block, coordinate_labels[0]) && !firn_table_has(block, "CoordinateX")) {
            has_other_rows |= has_rows && !firn_table_has(block, "cbox_format_version");
            continue;
        }
        has_heading = true;
        if (has_rows && *found)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "both data_%s and data_%s hold picks; join them, or remove one",
                             firn_table_name(*found), firn_table_name(block));
        *found = has_rows ? block : *found;
    }
    return has_other_rows && !has_heading
               ? firn_fail(err, FIRN_BAD_INPUT, "the column rlnCoordinateX is missing")
               : FIRN_OK;
}

static firn_status convert_star(pick_file *file, const firn_star *star, firn_table **out,
                                firn_error *err)
{
    const firn_table *table = NULL;
    firn_pick_list *list = &file->list;
    FIRN_TRY(find_picks(star, &table, err));
    if (!table)
        return convert_rows(file, out, err);
    bool relions = firn_table_has(table, coordinate_labels[0]);
    list->format = relions ? FIRN_PICKS_CENTRES : FIRN_PICKS_CRYOLO;
    list->count = firn_table_row_count(table);
    FIRN_TRY(FIRN_ALLOCATE(list->lines, list->count, err));
    FIRN_TRY(relions ? list_relion_rows(table, list, err) : list_cryolo_rows(table, list, err));
    if (!relions || file->helix->tubes)
        return convert_rows(file, out, err);
    FIRN_TRY(check_rows(file, err));
    FIRN_TRY(firn_table_copy(table, out, err));
    return file->helix->enabled
               ? firn_filaments_complete(file->helix, file->pixel_angstrom, *out, err)
               : FIRN_OK;
}

/* ---- Files ---- */

static bool has_extension(const char *path, const char *extension)
{
    const char *own = path + firn_length_without_extension(path);
    return strncasecmp(own, extension, strlen(extension)) == 0;
}

static char *after_byte_order_mark(char *text)
{
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

/* Pickers leave a file that is empty, or holds only comments, where they find nothing. */
static bool is_star(const char *path, const char *text)
{
    bool named = has_extension(path, ".star");
    for (; *(text += strspn(text, " \t\r\n")); text += strcspn(text, "\r\n"))
        if ((named && *text != '#') || strncasecmp(text, "loop_", 5) == 0 ||
            strncasecmp(text, "_cbox_", 6) == 0)
            return true;
    return false;
}

bool firn_coordinates_are_star(const char *path)
{
    char *text = NULL;
    size_t size = 0;
    firn_error ignored;
    bool answer = firn_file_read(path, &text, &size, &ignored) != FIRN_OK ||
                  is_star(path, after_byte_order_mark(text));
    free(text);
    return answer;
}

static firn_status convert_text(pick_file *file, char *text, size_t size, firn_table **out,
                                firn_error *err)
{
    if (strlen(text) != size)
        return firn_fail(err, FIRN_BAD_INPUT, "it is not plain text; save it as ASCII or UTF-8");
    FIRN_TRY(firn_pick_text_read(after_byte_order_mark(text), file->helix, &file->list, err));
    return convert_rows(file, out, err);
}

firn_status firn_coordinates_read(const char *path, const firn_filament_settings *helix,
                                  double pixel_angstrom, firn_table **out, firn_error *err)
{
    *out = NULL;
    pick_file file = {.list.format = has_extension(path, ".box")    ? FIRN_PICKS_EMAN
                                     : has_extension(path, ".cbox") ? FIRN_PICKS_CRYOLO
                                                                    : FIRN_PICKS_CENTRES,
                      .helix = helix,
                      .pixel_angstrom = pixel_angstrom};
    firn_star *star = NULL;
    char *text = NULL;
    size_t size = 0;
    FIRN_TRY(firn_file_read(path, &text, &size, err));
    firn_status status = FIRN_OK;
    if (is_star(path, after_byte_order_mark(text)))
        status = firn_star_read(path, &star, err);
    if (status == FIRN_OK) {
        status =
            star ? convert_star(&file, star, out, err) : convert_text(&file, text, size, out, err);
        if (status != FIRN_OK)
            firn_error_context(err, "'%s'", path);
    }
    if (status != FIRN_OK) {
        firn_table_free(*out);
        *out = NULL;
    }
    firn_star_free(star);
    free(file.list.lines);
    free(text);
    return status;
}
