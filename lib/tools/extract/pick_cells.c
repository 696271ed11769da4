#include "tools/extract/pick_cells.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

static const char blanks[] = " \r";

static char find_separator(const char *line)
{
    for (const char *separator = "\t;,"; *separator; separator++) {
        bool quoted = false;
        for (const char *c = line; *c; c++) {
            quoted ^= *c == '"';
            if (*c == *separator && !quoted)
                return *separator;
        }
    }
    return ' ';
}

/* People who type a table mix tabs and spaces between its numbers. */
static bool is_all_numbers(const char *text, const char *end)
{
    double value = 0;
    for (size_t length; text < end; text += length + strspn(text + length, blanks)) {
        length = strcspn(text, " \r\t");
        if (!firn_parse_real(text, length, &value))
            return false;
    }
    return true;
}

/* Ends the cell that starts at *text, and returns what follows its separator, or NULL. */
static char *end_plain_cell(char *text, char separator)
{
    char *end = separator == ' ' ? text + strcspn(text, blanks) : strchrnul(text, separator);
    if (separator == '\t' && is_all_numbers(text, end)) {
        char *word_end = text + strcspn(text, " \r\t");
        if (word_end + strspn(word_end, blanks) < end)
            end = word_end;
    }
    char *next = *end ? end + 1 : NULL;
    while (end > text && strchr(blanks, end[-1]))
        end--;
    *end = '\0';
    return next;
}

static firn_status end_quoted_cell(char *opening, char separator, char **next, firn_error *err)
{
    for (char *c = opening; (c = strchr(c + 1, *opening));) {
        char *after = separator == ' ' ? c + 1 : c + 1 + strspn(c + 1, blanks);
        if (*after != '\0' && *after != separator && *after != '\r')
            continue;
        *next = *after ? after + 1 : NULL;
        *c = '\0';
        return FIRN_OK;
    }
    return firn_fail(err, FIRN_BAD_INPUT, "a quote is not closed");
}

firn_status firn_pick_cells_split(char *line, firn_pick_cells *cells, firn_error *err)
{
    char separator = find_separator(line);
    cells->count = cells->filled_count = 0;
    cells->by_tabs = separator == '\t';
    cells->first_is_quoted = false;
    for (char *next = line; next;) {
        char *text = next + strspn(next, blanks);
        if (separator == ' ' && *text == '\0')
            break;
        if (cells->count == FIRN_MOST_PICK_CELLS)
            return firn_fail(err, FIRN_BAD_INPUT, "it has over %d columns", FIRN_MOST_PICK_CELLS);
        if (*text == '"' || *text == '\'') {
            FIRN_TRY(end_quoted_cell(text++, separator, &next, err));
            cells->first_is_quoted |= cells->count == 0;
        } else {
            next = end_plain_cell(text, separator);
        }
        cells->texts[cells->count++] = text;
        if (*text)
            cells->filled_count = cells->count;
    }
    return FIRN_OK;
}

bool firn_pick_cell_number(const firn_pick_cells *cells, int index, double *value)
{
    return index >= 0 && index < cells->count &&
           firn_parse_real(cells->texts[index], strlen(cells->texts[index]), value);
}

enum { NAME_CAPACITY = 40 };

/* Between spaces: the letters and digits in lower case, less RELION's prefix and a unit of pixels.
 * Any other unit leaves a name that is not known. */
static void simplify(const char *text, char word[NAME_CAPACITY + 2])
{
    char name[NAME_CAPACITY] = "";
    size_t length = 0;
    for (; *text && length < NAME_CAPACITY - 1; text++)
        if (isalnum((unsigned char)*text) || (unsigned char)*text > 127)
            name[length++] = (char)tolower((unsigned char)*text);
    static const char *const units[] = {"pixels", "pixel", "pix", "px"};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        firn_cut_suffix(name, units[i]);
    (void)snprintf(word, NAME_CAPACITY + 2, " %s ", strncmp(name, "rln", 3) ? name : name + 3);
}

bool firn_pick_columns_find(const firn_pick_cells *cells, firn_pick_columns *columns)
{
    static const char *const names[FIRN_PICK_ROLE_COUNT] = {
        [FIRN_PICK_X] = " x xcoord xcoordinate coordx coordinatex xpos xposition posx positionx "
                        "xcenter xcentre centerx centrex ",
        [FIRN_PICK_Y] = " y ycoord ycoordinate coordy coordinatey ypos yposition posy positiony "
                        "ycenter ycentre centery centrey ",
        [FIRN_PICK_WIDTH] = " width w boxwidth xsize ",
        [FIRN_PICK_HEIGHT] = " height h boxheight ysize ",
        [FIRN_PICK_ANGLE] = " psi angle density ", /* the last is Ximdisp's third column */
        [FIRN_PICK_SCORE] = " score confidence fom autopickfigureofmerit ",
        [FIRN_PICK_MICROGRAPH] = " imagename micrograph micrographname ",
    };
    *columns = (firn_pick_columns){.count = cells->filled_count};
    memset(columns->places, -1, sizeof columns->places);
    for (int i = 0; i < cells->filled_count; i++) {
        char word[NAME_CAPACITY + 2];
        simplify(cells->texts[i], word);
        for (int role = 0; role < FIRN_PICK_ROLE_COUNT; role++) {
            if (!strstr(names[role], word))
                continue;
            columns->repeats |= role <= FIRN_PICK_Y && columns->places[role] >= 0;
            columns->names_centres |= role == FIRN_PICK_X && strstr(word, "cent");
            columns->places[role] = i;
        }
    }
    return columns->places[FIRN_PICK_X] >= 0 && columns->places[FIRN_PICK_Y] >= 0;
}
