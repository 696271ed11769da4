#include "tools/extract/coordinates.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/number.h"
#include "tools/extract/filaments.h"
#include "tools/images/names.h"

typedef struct {
    firn_pick_format format;
    const firn_filament_settings *helix;
    double pixel_angstrom;
    firn_pick_line *lines;
    int64_t count;
} pick_file;

static const char separators[] = " \t\r,()";

/* Reads the numbers at the start of a line. False if other text comes before the last field. */
static bool parse_fields(const char *text, firn_pick_line *line)
{
    line->field_count = 0;
    memset(line->fields, 0, sizeof line->fields);
    for (text += strspn(text, separators); *text && line->field_count < FIRN_PICK_FIELDS;) {
        size_t length = strcspn(text, separators);
        if (!firn_parse_real(text, length, &line->fields[line->field_count]))
            return false;
        line->field_count++;
        text += length + strspn(text + length, separators);
    }
    return true;
}

/* `latest` carries the filament from line to line. */
static firn_status take_line(pick_file *file, const char *text, firn_pick_line *latest,
                             firn_error *err)
{
    text += strspn(text, " \t\r");
    bool eman = file->format == FIRN_PICKS_EMAN, filaments = file->helix->enabled;
    if (filaments && eman && strncmp(text, "#helix:", strlen("#helix:")) == 0) {
        if (!parse_fields(text + strlen("#helix:"), latest) || latest->field_count < 4)
            return firn_fail(err, FIRN_BAD_INPUT, "'#helix:' must be followed by two points");
        const double *ends = latest->fields;
        latest->filament_psi_deg = firn_filament_psi_deg(ends[2] - ends[0], ends[3] - ends[1]);
        latest->heading_count++;
        return FIRN_OK;
    }
    if (*text == '\0' || *text == '#')
        return FIRN_OK;
    bool numeric = parse_fields(text, latest);
    bool may_be_heading = !eman && (file->count == 0 || file->helix->tubes);
    if (may_be_heading && latest->field_count == 0 && !strchr("+-.0123456789", *text)) {
        latest->heading_count++;
        return FIRN_OK;
    }
    int needed = eman && !filaments ? 4 : 2;
    /* "1,200.5 300" must not pass as three numbers. */
    if (latest->field_count < needed || strchr(text, ',') || (!numeric && filaments))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it must start with %d numbers, separated by spaces, but is '%.60s'",
                         needed, text);
    if ((file->count & (file->count - 1)) == 0)
        FIRN_TRY(FIRN_RESIZE(file->lines, 2 * file->count + 1, err));
    file->lines[file->count++] = *latest;
    return FIRN_OK;
}

static firn_status take_lines(pick_file *file, char *text, size_t size, firn_error *err)
{
    if (strlen(text) != size)
        return firn_fail(err, FIRN_BAD_INPUT, "it is not plain text; save it as ASCII or UTF-8");
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3;
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    firn_pick_line latest = {0};
    for (const char *line; (line = strsep(&text, line_end));) {
        latest.line++;
        firn_status status = take_line(file, line, &latest, err);
        if (status != FIRN_OK) {
            firn_error_context(err, "line %" PRId64, latest.line);
            return status;
        }
    }
    return FIRN_OK;
}

/* Whole pixels, as in RELION. */
static firn_status tabulate(const pick_file *file, firn_table **out, firn_error *err)
{
    FIRN_TRY(firn_table_create_loop("images", file->count, out, err));
    for (int64_t row = 0; row < file->count; row++) {
        const double *fields = file->lines[row].fields;
        for (int axis = 0; axis < 2; axis++) {
            double half = file->format == FIRN_PICKS_EMAN ? trunc(fields[2 + axis] / 2) : 0;
            firn_table_set_real(*out, axis ? "rlnCoordinateY" : "rlnCoordinateX", row,
                                trunc(fields[axis]) + half);
        }
    }
    return firn_table_check(*out, err);
}

static firn_status convert_text(pick_file *file, char *text, size_t size, firn_table **out,
                                firn_error *err)
{
    FIRN_TRY(take_lines(file, text, size, err));
    return file->helix->enabled ? firn_filaments_make(file->lines, file->count, file->format,
                                                      file->helix, file->pixel_angstrom, out, err)
                                : tabulate(file, out, err);
}

static firn_status convert_star(pick_file *file, const firn_star *star, firn_table **out,
                                firn_error *err)
{
    const firn_table *table = firn_block_with_label(star, "rlnCoordinateX");
    bool empty = true;
    for (int b = 0; b < firn_star_block_count(star); b++)
        empty = empty && (firn_table_row_count(firn_star_block(star, b)) == 0 ||
                          firn_table_column_count(firn_star_block(star, b)) == 0);
    if (empty || (table && firn_table_row_count(table) == 0))
        return firn_table_create_loop("images", 0, out, err);
    if (!table || !firn_table_has(table, "rlnCoordinateY"))
        return firn_fail(err, FIRN_BAD_INPUT, "the column rlnCoordinate%c is missing",
                         table ? 'Y' : 'X');
    if (!file->helix->tubes) {
        FIRN_TRY(firn_table_copy(table, out, err));
        return file->helix->enabled
                   ? firn_filaments_complete(file->helix, file->pixel_angstrom, *out, err)
                   : FIRN_OK;
    }
    file->count = firn_table_row_count(table);
    FIRN_TRY(FIRN_ALLOCATE(file->lines, file->count, err));
    const double *x = firn_table_reals(table, "rlnCoordinateX");
    const double *y = firn_table_reals(table, "rlnCoordinateY");
    for (int64_t row = 0; row < file->count; row++)
        file->lines[row] =
            (firn_pick_line){.fields = {x[row], y[row]}, .line = firn_table_line(table, row)};
    return firn_filaments_make(file->lines, file->count, file->format, file->helix,
                               file->pixel_angstrom, out, err);
}

firn_status firn_coordinates_read(const char *path, const firn_filament_settings *helix,
                                  double pixel_angstrom, firn_table **out, firn_error *err)
{
    *out = NULL;
    const char *extension = path + firn_length_without_extension(path);
    pick_file file = {.format = strncmp(extension, ".star", 5) == 0  ? FIRN_PICKS_STAR
                                : strncmp(extension, ".box", 4) == 0 ? FIRN_PICKS_EMAN
                                                                     : FIRN_PICKS_XIMDISP,
                      .helix = helix,
                      .pixel_angstrom = pixel_angstrom};
    firn_star *star = NULL;
    char *text = NULL;
    size_t size = 0;
    FIRN_TRY(firn_file_read(path, &text, &size, err));
    firn_status status = FIRN_OK;
    /* Pickers leave an empty file where they find nothing. */
    if (file.format == FIRN_PICKS_STAR && strspn(text, " \t\r\n") < size)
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
    free(file.lines);
    free(text);
    return status;
}
