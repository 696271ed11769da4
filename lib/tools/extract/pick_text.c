#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/number.h"
#include "io/mrc.h"
#include "tools/extract/pick_cells.h"
#include "tools/extract/pick_lines.h"

#define NAME_COLUMNS "put a line that names the columns, as 'x y score', above the rows"

typedef struct {
    const firn_filament_settings *helix;
    firn_pick_list *list;
    firn_pick_line latest; /* carries the filament from line to line */

    firn_pick_columns columns;
    enum { NO_HEADING, COMMENT_HEADING, HEADING } heading;
    int64_t title_line; /* the first line of other text that no heading has followed yet */

    /* Set by the first row. */
    int cell_count;
    bool has_row_labels; /* a first column without a name, as R writes */
    double next_label;

    /* A point in "1.240" may separate thousands, unless another coordinate has a decimal one. */
    int64_t thousands_line;
    bool has_decimals;
} reader;

static bool has_corners(const reader *r)
{
    return r->list->format == FIRN_PICKS_EMAN || r->list->format == FIRN_PICKS_CRYOLO;
}

static bool has_eman_segments(const reader *r)
{
    return r->list->format == FIRN_PICKS_EMAN && r->helix->enabled && !r->helix->tubes;
}

/* ---- Rows ---- */

static firn_status take_number(const firn_pick_cells *cells, int index, firn_pick_line *line,
                               firn_error *err)
{
    if (firn_pick_cell_number(cells, index, &line->fields[line->field_count++]))
        return FIRN_OK;
    if (index >= cells->count || !*cells->texts[index])
        return firn_fail(err, FIRN_BAD_INPUT, "column %d needs a number, but is empty", index + 1);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "column %d must be a number, as 1200.5, but is '%.60s'; correct or remove "
                     "the row",
                     index + 1, cells->texts[index]);
}

static firn_status take_coordinate(reader *r, const firn_pick_cells *cells, int index,
                                   firn_error *err)
{
    FIRN_TRY(take_number(cells, index, &r->latest, err));
    const char *text = cells->texts[index], *point = strchr(text, '.');
    double value = r->latest.fields[r->latest.field_count - 1];
    bool may_be_thousands = point && strlen(point) == 4 && strspn(point + 1, "0123456789") == 3 &&
                            value >= 1 && 1000 * value <= FIRN_LARGEST_MICROGRAPH;
    if (may_be_thousands && r->thousands_line == 0)
        r->thousands_line = r->latest.line;
    r->has_decimals |= point && !may_be_thousands;
    return FIRN_OK;
}

/* Rows that are one cell longer than the heading start with a label, or end in an unnamed value. */
static firn_status check_row_length(reader *r, const firn_pick_cells *cells, firn_error *err)
{
    int named = r->columns.count;
    double first = NAN;
    bool numeric = firn_pick_cell_number(cells, 0, &first);
    if (r->list->count == 0) {
        r->has_row_labels = cells->filled_count == named + 1 &&
                            (cells->first_is_quoted || (numeric && (first == 0 || first == 1)));
        r->next_label = first;
        bool ends_unnamed = numeric && first != trunc(first) && cells->filled_count > named;
        r->cell_count = r->has_row_labels || ends_unnamed ? cells->filled_count : named;
    }
    if (cells->count >= r->cell_count && cells->filled_count <= r->cell_count &&
        (!r->has_row_labels || cells->first_is_quoted || first == r->next_label++))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "it has %d columns, but the heading names %d; give each column a name and "
                     "each row a value for it",
                     cells->filled_count, named);
}

static firn_status take_named_row(reader *r, const firn_pick_cells *cells, firn_error *err)
{
    FIRN_TRY(check_row_length(r, cells, err));
    const int *places = r->columns.places, offset = r->has_row_labels;
    firn_pick_line *line = &r->latest;
    FIRN_TRY(take_coordinate(r, cells, places[FIRN_PICK_X] + offset, err));
    FIRN_TRY(take_coordinate(r, cells, places[FIRN_PICK_Y] + offset, err));
    if (has_corners(r) && !has_eman_segments(r)) {
        FIRN_TRY(take_number(cells, places[FIRN_PICK_WIDTH] + offset, line, err));
        FIRN_TRY(take_number(cells, places[FIRN_PICK_HEIGHT] + offset, line, err));
        line->field_count +=
            firn_pick_cell_number(cells, places[FIRN_PICK_HEIGHT] + offset + 1, &line->fields[4]);
    } else if (r->helix->enabled && !r->helix->tubes && places[FIRN_PICK_ANGLE] >= 0) {
        FIRN_TRY(take_number(cells, places[FIRN_PICK_ANGLE] + offset, line, err));
    }
    if (places[FIRN_PICK_SCORE] >= 0)
        line->has_score =
            firn_pick_cell_number(cells, places[FIRN_PICK_SCORE] + offset, &line->score);
    if (places[FIRN_PICK_MICROGRAPH] < 0)
        return FIRN_OK;
    line->micrograph = cells->texts[places[FIRN_PICK_MICROGRAPH] + offset];
    return *line->micrograph ? FIRN_OK
                             : firn_fail(err, FIRN_BAD_INPUT, "it has no micrograph's name");
}

/* Without a heading, tabs may only serve to align the columns. */
static void close_gaps(firn_pick_cells *cells)
{
    int count = 0;
    for (int i = 0; i < cells->count; i++)
        if (*cells->texts[i])
            cells->texts[count++] = cells->texts[i];
    cells->count = cells->filled_count = count;
}

static firn_status take_unnamed_row(reader *r, const firn_pick_cells *cells, firn_error *err)
{
    firn_pick_line *line = &r->latest;
    int needed = has_corners(r) && !has_eman_segments(r) ? 4 : 2;
    FIRN_TRY(take_coordinate(r, cells, 0, err));
    FIRN_TRY(take_coordinate(r, cells, 1, err));
    while (line->field_count < needed)
        FIRN_TRY(take_number(cells, line->field_count, line, err));
    while (line->field_count < FIRN_PICK_FIELDS &&
           firn_pick_cell_number(cells, line->field_count, &line->fields[line->field_count]))
        line->field_count++;
    line->has_score = r->list->format == FIRN_PICKS_CRYOLO && line->field_count > 4;
    line->score = line->fields[4];
    if (r->list->count == 0) {
        r->cell_count = cells->filled_count;
        if (line->fields[0] == 0 && line->fields[1] == 1 &&
            (line->field_count == 2 || line->fields[2] == 2))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "it may be a pick or the numbers of the columns; " NAME_COLUMNS);
    }
    /* EMAN's fifth column is optional in each row. */
    bool optional = r->list->format == FIRN_PICKS_EMAN && needed == 4 && cells->filled_count <= 5 &&
                    r->cell_count <= 5 && line->fields[4] <= 0;
    if (cells->filled_count == r->cell_count || optional)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "it has %d columns, but the first row has %d",
                     cells->filled_count, r->cell_count);
}

static firn_status take_row(reader *r, firn_pick_cells *cells, firn_error *err)
{
    firn_pick_list *list = r->list;
    FIRN_TRY(r->heading == NO_HEADING ? take_unnamed_row(r, cells, err)
                                      : take_named_row(r, cells, err));
    if (has_corners(r) && !has_eman_segments(r) &&
        (r->latest.fields[2] < 0 || r->latest.fields[3] < 0))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "a box is 'x y width height', but the size is negative");
    FIRN_TRY(FIRN_GROW(list->lines, list->count, err));
    list->lines[list->count++] = r->latest;
    return FIRN_OK;
}

/* ---- Headings ---- */

static firn_status check_heading(reader *r, firn_error *err)
{
    const firn_pick_columns *columns = &r->columns;
    bool sized = columns->places[FIRN_PICK_WIDTH] >= 0 && columns->places[FIRN_PICK_HEIGHT] >= 0;
    if (columns->repeats)
        return firn_fail(err, FIRN_BAD_INPUT, "two columns are named as x, or as y; rename one");
    if (columns->names_centres && !has_eman_segments(r))
        r->list->format = FIRN_PICKS_CENTRES;
    else if (has_corners(r) ? !sized && !has_eman_segments(r) : sized)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "x and y may be corners or centres; for corners, name the file .box and "
                         "the columns x, y, width and height; for centres, name the columns "
                         "center_x and center_y");
    return FIRN_OK;
}

static firn_status take_heading(reader *r, const firn_pick_columns *columns, firn_error *err)
{
    if (r->list->count > 0) /* tables were joined */
        return r->heading != NO_HEADING && columns->count == r->columns.count &&
                       memcmp(columns->places, r->columns.places, sizeof columns->places) == 0
                   ? FIRN_OK
                   : firn_fail(err, FIRN_BAD_INPUT, "this heading does not fit the rows above it");
    r->columns = *columns;
    r->heading = HEADING;
    r->title_line = 0;
    return check_heading(r, err);
}

static firn_status take_filament_ends(reader *r, const char *text, firn_error *err)
{
    static const char separators[] = " \t\r,()";
    double ends[4];
    for (int i = 0; i < 4; i++) {
        text += strspn(text, separators);
        size_t length = strcspn(text, separators);
        if (!firn_parse_real(text, length, &ends[i]))
            return firn_fail(err, FIRN_BAD_INPUT, "'#helix:' must be followed by two points");
        text += length;
    }
    r->latest.filament_psi_deg = firn_pick_psi_deg(ends[2] - ends[0], ends[3] - ends[1]);
    r->latest.heading_count++;
    return FIRN_OK;
}

/* NumPy writes its heading as a comment. */
static firn_status take_comment(reader *r, char *text, firn_error *err)
{
    if (strncasecmp(text, "helix:", strlen("helix:")) == 0) {
        if (!r->helix->enabled)
            return firn_fail(err, FIRN_BAD_INPUT, "these are helical segments; give --helix");
        if (!r->helix->tubes && r->list->count == 0)
            r->list->format = FIRN_PICKS_EMAN;
        return take_filament_ends(r, text + strlen("helix:"), err);
    }
    firn_pick_cells cells;
    firn_pick_columns columns;
    if (r->list->count == 0 && r->heading != HEADING &&
        firn_pick_cells_split(text, &cells, err) == FIRN_OK &&
        firn_pick_columns_find(&cells, &columns)) {
        r->columns = columns;
        r->heading = COMMENT_HEADING;
    }
    return FIRN_OK;
}

/* ---- Lines ---- */

/* A spreadsheet's failed cell starts like a comment. */
static bool is_comment(const char *text)
{
    static const char *const failures[] = {"#N/A",    "#VALUE!", "#REF!",
                                           "#DIV/0!", "#NUM!",   "#NAME?"};
    for (size_t i = 0; i < sizeof failures / sizeof *failures; i++)
        if (strncmp(text, failures[i], strlen(failures[i])) == 0)
            return false;
    return *text == '#';
}

static bool starts_tube(const reader *r, const char *text)
{
    return r->helix->tubes && !has_corners(r) && strncasecmp(text, "box", 3) == 0 &&
           text[3 + strspn(text + 3, " \t\r0123456789")] == '\0';
}

static firn_status take_cells(reader *r, firn_pick_cells *cells, firn_error *err)
{
    firn_pick_columns columns;
    double value = 0;
    bool has_number = false;
    for (int i = 0; i < cells->count && !has_number; i++)
        has_number = firn_pick_cell_number(cells, i, &value);
    if (!has_number && firn_pick_columns_find(cells, &columns))
        return take_heading(r, &columns, err);
    if (r->list->count == 0 && r->heading == COMMENT_HEADING) {
        r->heading = has_number && cells->filled_count == r->columns.count ? HEADING : NO_HEADING;
        FIRN_TRY(r->heading == HEADING ? check_heading(r, err) : FIRN_OK);
    }
    if (r->heading == NO_HEADING && cells->by_tabs)
        close_gaps(cells);
    if (r->heading == NO_HEADING && r->list->count == 0 &&
        !strchr("+-.0123456789", *cells->texts[0])) {
        r->title_line = r->title_line ? r->title_line : r->latest.line;
        return FIRN_OK;
    }
    return take_row(r, cells, err);
}

static firn_status take_line(reader *r, char *line, firn_error *err)
{
    char *text = line + strspn(line, " \t\r");
    if (is_comment(text))
        return take_comment(r, text + 1, err);
    if (starts_tube(r, text)) {
        r->list->format = FIRN_PICKS_OUTLINES;
        r->latest.heading_count++;
        r->heading = NO_HEADING;
        return FIRN_OK;
    }
    char *remark = strstr(text, " # ");
    if (remark)
        *remark = '\0';
    firn_pick_cells cells;
    FIRN_TRY(firn_pick_cells_split(line, &cells, err));
    return cells.filled_count == 0 ? FIRN_OK : take_cells(r, &cells, err);
}

/* ---- What unnamed columns may be ---- */

/* Whole numbers that rise far more slowly than the x of sorted picks would, as after a selection of
 * numbered rows. */
static bool starts_with_index(const firn_pick_list *list, int needed)
{
    const firn_pick_line *first = list->lines, *last = first + list->count - 1;
    bool rises = list->count >= 3;
    for (const firn_pick_line *line = first; line <= last; line++) {
        double step = line == first ? 1 : line->fields[0] - line[-1].fields[0];
        if (line->field_count <= needed || line->fields[0] != trunc(line->fields[0]) || step < 0 ||
            (needed == 4 && line->fields[3] != line->fields[4]))
            return false;
        rises = rises && step > 0;
    }
    return last->fields[0] - first->fields[0] <= 4 * (double)(list->count - 1) &&
           (rises || first->fields[0] == 0 || first->fields[0] == 1);
}

static bool ends_with_size(const firn_pick_list *list)
{
    double size = list->lines->fields[2];
    for (const firn_pick_line *line = list->lines; line < list->lines + list->count; line++)
        if (line->fields[2] != size || line->fields[3] != size)
            return false;
    return size > 1;
}

static firn_status check_unnamed_columns(const reader *r, firn_error *err)
{
    const firn_pick_list *list = r->list;
    bool plain = list->format == FIRN_PICKS_CENTRES;
    int needed = has_corners(r) && !has_eman_segments(r) ? 4 : 2 + (plain && r->helix->enabled);
    const char *doubt = NULL;
    if (starts_with_index(list, needed))
        doubt = "the first column may be x or the row's number; " NAME_COLUMNS;
    else if (plain && ends_with_size(list))
        doubt = "the rows may be corners and sizes; if so name the file .box, and "
                "otherwise " NAME_COLUMNS;
    else if (plain && r->helix->tubes)
        doubt = "the rows may be ends or corners of tubes; put the line 'x y' above pairs of ends, "
                "or 'Box N' above each four corners";
    return doubt ? firn_fail(err, FIRN_BAD_INPUT, "line %" PRId64 ": %s", list->lines->line, doubt)
                 : FIRN_OK;
}

firn_status firn_pick_text_read(char *text, const firn_filament_settings *helix,
                                firn_pick_list *list, firn_error *err)
{
    reader r = {.helix = helix, .list = list};
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    for (char *line; (line = strsep(&text, line_end)) && !(r.title_line && list->count > 0);) {
        r.latest = (firn_pick_line){.line = r.latest.line + 1,
                                    .heading_count = r.latest.heading_count,
                                    .filament_psi_deg = r.latest.filament_psi_deg};
        FIRN_TRY_IN(take_line(&r, line, err), err, "line %" PRId64, r.latest.line);
    }
    if (r.title_line)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "line %" PRId64 " is neither a row of numbers nor a heading that names x "
                         "and y in pixels; correct it, start it with '#', or " NAME_COLUMNS,
                         r.title_line);
    if (r.thousands_line && !r.has_decimals)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "line %" PRId64 ": the point in its coordinate may separate thousands or "
                         "decimals; write 1240 without one, and 1.240 as 1.2400",
                         r.thousands_line);
    return r.heading == NO_HEADING && list->count > 0 ? check_unnamed_columns(&r, err) : FIRN_OK;
}
