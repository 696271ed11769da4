/* The atoms of PDB and mmCIF files. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/number.h"
#include "tools/simulate/atoms.h"

#define LARGEST_COORDINATE_ANGSTROM 1e6
#define SPACE " \t\r"

typedef struct {
    const char *text;
    size_t length; /* 0 for a value that is absent */
} field;

enum { X, Y, Z, OCCUPANCY, ELEMENT, RESIDUE, MODEL, FIELD_COUNT };

static const char *const cif_names[FIELD_COUNT] = {
    "Cartn_x",     "Cartn_y",       "Cartn_z",           "occupancy",
    "type_symbol", "label_comp_id", "pdbx_PDB_model_num"};

/* Lines of a text, which is cut at their ends. */
typedef struct {
    char *rest;
    int64_t number;
} lines;

static char *next_line(lines *file)
{
    file->number += file->rest != NULL;
    return strsep(&file->rest, "\n");
}

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool equals(field value, const char *word)
{
    return value.length == strlen(word) && starts_with(value.text, word);
}

static firn_status add_atom(const field fields[FIELD_COUNT], firn_cloud *cloud, firn_error *err)
{
    double numbers[OCCUPANCY + 1] = {[OCCUPANCY] = 1};
    for (int f = X; f <= OCCUPANCY; f++) {
        field value = fields[f];
        if (f == OCCUPANCY && (value.length == 0 || equals(value, "?") || equals(value, ".")))
            continue;
        if (value.length == 0)
            return firn_fail(err, FIRN_BAD_INPUT, "the atom lacks a coordinate");
        if (!firn_parse_real(value.text, value.length, &numbers[f]) ||
            fabs(numbers[f]) > LARGEST_COORDINATE_ANGSTROM)
            return firn_fail(err, FIRN_BAD_INPUT, "'%.*s' is not %s", (int)value.length, value.text,
                             f == OCCUPANCY ? "an occupancy" : "a coordinate");
    }
    if (equals(fields[ELEMENT], "H") || equals(fields[ELEMENT], "D") ||
        equals(fields[RESIDUE], "HOH") || numbers[OCCUPANCY] <= 0)
        return FIRN_OK;
    return firn_cloud_add(
        cloud, (firn_atom){{numbers[X], numbers[Y], numbers[Z]}, numbers[OCCUPANCY]}, err);
}

/* Columns are counted from 1, as in the format's description. */
static field pdb_columns(const char *line, size_t line_length, size_t first, size_t last)
{
    if (line_length < last)
        return (field){line, 0};
    while (first <= last && line[first - 1] == ' ')
        first++;
    while (last >= first && line[last - 1] == ' ')
        last--;
    return (field){line + first - 1, last + 1 - first};
}

static firn_status read_pdb(lines *file, firn_cloud *cloud, firn_error *err)
{
    for (const char *line; (line = next_line(file)) && !starts_with(line, "ENDMDL");) {
        if (!starts_with(line, "ATOM") && !starts_with(line, "HETATM"))
            continue;
        size_t length = strcspn(line, "\r");
        const field fields[FIELD_COUNT] = {
            [X] = pdb_columns(line, length, 31, 38),
            [Y] = pdb_columns(line, length, 39, 46),
            [Z] = pdb_columns(line, length, 47, 54),
            [OCCUPANCY] = pdb_columns(line, length, 55, 60),
            [ELEMENT] = pdb_columns(line, length, 77, 78),
            [RESIDUE] = pdb_columns(line, length, 18, 20),
        };
        FIRN_TRY(add_atom(fields, cloud, err));
    }
    return FIRN_OK;
}

/* The next value of a line; false at its end. A quote closes only before a space. */
static bool next_cif_value(const char **cursor, field *value)
{
    const char *start = *cursor + strspn(*cursor, SPACE), *end = start + 1;
    if (*start == '\0' || *start == '#')
        return false;
    if (*start == '"' || *start == '\'') {
        while (*end && !(*end == *start && strchr(SPACE, end[1])))
            end++;
        *value = (field){start + 1, (size_t)(end - start - 1)};
        *cursor = *end ? end + 1 : end;
    } else {
        *value = (field){start, strcspn(start, SPACE)};
        *cursor = start + value->length;
    }
    return true;
}

typedef struct {
    int column_count, columns[FIELD_COUNT]; /* from 1; 0 for one that is absent */
    int filled;                             /* values so far of a row, which may span lines */
    field row[FIELD_COUNT], first_model;
} atom_loop;

static void add_cif_label(atom_loop *loop, const char *name)
{
    loop->column_count++;
    for (int f = 0; f < FIELD_COUNT; f++)
        if (equals((field){name, strcspn(name, SPACE)}, cif_names[f]))
            loop->columns[f] = loop->column_count;
}

static firn_status add_cif_values(atom_loop *loop, const char *line, firn_cloud *cloud,
                                  firn_error *err)
{
    for (field value; next_cif_value(&line, &value);) {
        loop->filled++;
        for (int f = 0; f < FIELD_COUNT; f++)
            if (loop->columns[f] == loop->filled)
                loop->row[f] = value;
        if (loop->filled < loop->column_count)
            continue;
        loop->filled = 0;
        field model = loop->row[MODEL];
        if (!loop->first_model.text)
            loop->first_model = model;
        if (!model.text || (model.length == loop->first_model.length &&
                            memcmp(model.text, loop->first_model.text, model.length) == 0))
            FIRN_TRY(add_atom(loop->row, cloud, err));
    }
    return FIRN_OK;
}

static firn_status read_cif(lines *file, firn_cloud *cloud, firn_error *err)
{
    atom_loop loop = {0};
    for (const char *line; (line = next_line(file));) {
        line += strspn(line, SPACE);
        if (starts_with(line, "_atom_site."))
            add_cif_label(&loop, line + strlen("_atom_site."));
        else if (loop.column_count == 0)
            continue;
        else if (line[0] == '_' || starts_with(line, "loop_") || starts_with(line, "data_"))
            break;
        else
            FIRN_TRY(add_cif_values(&loop, line, cloud, err));
    }
    if (loop.filled > 0)
        return firn_fail(err, FIRN_BAD_INPUT, "the last atom has %d of %d values", loop.filled,
                         loop.column_count);
    return FIRN_OK;
}

firn_status firn_cloud_read(const char *path, firn_cloud *cloud, firn_error *err)
{
    char *text = NULL;
    size_t size = 0;
    FIRN_TRY(firn_file_read(path, &text, &size, err));
    lines file = {text, 0};
    firn_status status =
        strstr(text, "_atom_site.") ? read_cif(&file, cloud, err) : read_pdb(&file, cloud, err);
    free(text);
    if (status != FIRN_OK)
        firn_error_context(err, "'%s': line %" PRId64, path, file.number);
    else if (cloud->count == 0)
        status = firn_fail(err, FIRN_BAD_INPUT,
                           "'%s' has no atoms; a model must be a PDB or mmCIF file", path);
    return status;
}
