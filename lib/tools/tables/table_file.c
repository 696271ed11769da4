#include "tools/tables/table_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/number.h"
#include "base/offenders.h"
#include "base/pipeline.h"
#include "io/particles/particles.h"
#include "tools/tables/cryosparc.h"
#include "tools/tables/npy.h"

static firn_status read_document(const char *const *paths, int path_count,
                                 firn_cryosparc_options options, firn_star **out, firn_error *err)
{
    if (path_count > 1 || firn_npy_is_file(paths[0]))
        return firn_cryosparc_read(paths, path_count, options, out, err);
    if (options.upside_down)
        return firn_fail(err, FIRN_BAD_INPUT, "--upside_down needs a .cs file, not '%s'", paths[0]);
    return firn_star_read_for_editing(paths[0], out, err);
}

static firn_table *usual_table(const firn_star *document)
{
    firn_table *table = NULL;
    static const char *const names[] = {"particles", "micrographs", "movies"};
    for (size_t i = 0; i < sizeof names / sizeof *names && !table; i++)
        table = firn_star_find(document, names[i]);
    for (int b = 0; b < firn_star_block_count(document) && !table; b++) {
        firn_table *block = firn_star_block(document, b);
        if (firn_table_is_loop(block) && strcasecmp(firn_table_name(block), "optics") != 0)
            table = block;
    }
    return table ? table : firn_star_block(document, 0);
}

firn_status firn_table_file_drop_other_blocks(firn_table_file *file, firn_error *err)
{
    firn_star *alone = NULL;
    FIRN_TRY(firn_star_create(&alone, err));
    file->table = firn_star_add_copy(alone, file->table);
    firn_star_free(file->document);
    file->document = alone;
    file->optics = NULL;
    return firn_star_check(alone, err);
}

firn_status firn_table_file_open(const char *const *paths, int path_count,
                                 const firn_table_options *options, firn_table_file *file,
                                 firn_error *err)
{
    const char *path = paths[0];
    *file = (firn_table_file){.path = path, .pixel_angstrom = options->pixel_angstrom};
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(read_document(paths, path_count, options->cryosparc, &file->document, err));
    file->table = options->table_name ? firn_star_find(file->document, options->table_name)
                                      : usual_table(file->document);
    if (!file->table)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no block data_%s", path,
                         options->table_name);
    if (options->table_alone) {
        if (firn_star_block_count(file->document) > 1)
            firn_log_note("only block data_%s of '%s' is kept, as --ignore_optics asks",
                          firn_table_name(file->table), file->path);
        FIRN_TRY(firn_table_file_drop_other_blocks(file, err));
    }
    firn_table *optics = firn_star_find(file->document, "optics");
    file->optics = optics == file->table ? NULL : optics;
    return FIRN_OK;
}

void firn_table_file_close(firn_table_file *file)
{
    firn_star_free(file->document);
    *file = (firn_table_file){0};
}

firn_status firn_input_require(const firn_table_file *file, const char *label, firn_error *err)
{
    if (firn_table_has(file->table, label))
        return FIRN_OK;
    firn_text labels = {0};
    for (int i = 0; i < firn_table_column_count(file->table); i++)
        firn_text_printf(&labels, " %s", firn_table_label(file->table, i));
    firn_error_set(err, "'%s': block data_%s lacks the column %s; it has%.4000s", file->path,
                   firn_table_name(file->table), label,
                   labels.length ? firn_text_string(&labels) : " none");
    firn_text_free(&labels);
    return FIRN_BAD_INPUT;
}

static bool parse_number(const char *text, bool must_be_finite, double *value)
{
    return firn_parse_real(text, strlen(text), value) ||
           (!must_be_finite && firn_star_parse_undefined(text, strlen(text), value));
}

static firn_status copy_numbers(const firn_table_file *file, const char *label, bool must_be_finite,
                                double **values, firn_error *err)
{
    const firn_table *table = file->table;
    FIRN_TRY(firn_input_require(file, label, err));
    int64_t count = firn_table_row_count(table);
    FIRN_TRY(FIRN_ALLOCATE(*values, count, err));
    firn_star_type type = firn_table_type(table, firn_table_find(table, label));
    const double *reals = type == FIRN_STAR_REAL ? firn_table_reals(table, label) : NULL;
    const int64_t *integers = type == FIRN_STAR_INTEGER ? firn_table_integers(table, label) : NULL;
    const char *const *texts = type == FIRN_STAR_TEXT ? firn_table_texts(table, label) : NULL;
    firn_offenders offenders = {0};
    for (int64_t row = 0; row < count; row++) {
        if (reals)
            (*values)[row] = reals[row];
        else if (integers)
            (*values)[row] = firn_star_integer_as_real(integers[row]);
        else if (texts && !parse_number(texts[row], must_be_finite, &(*values)[row]))
            firn_offenders_add(&offenders, "line %" PRId64 ": '%s'", firn_table_line(table, row),
                               texts[row]);
    }
    return firn_offenders_report(&offenders, err, "'%s': %s must hold numbers for this", file->path,
                                 label);
}

firn_status firn_input_require_finite(const firn_table_file *file, const char *label,
                                      firn_error *err)
{
    return firn_table_require_finite(file->table, (const char *[]){label, NULL}, file->path, err);
}

firn_status firn_input_numbers(const firn_table_file *file, const char *label, double **values,
                               firn_error *err)
{
    FIRN_TRY(copy_numbers(file, label, true, values, err));
    return firn_input_require_finite(file, label, err);
}

firn_status firn_input_scores(const firn_table_file *file, const char *label, double **values,
                              firn_error *err)
{
    return copy_numbers(file, label, false, values, err);
}

firn_status firn_input_optics_rows(const firn_table_file *file, int64_t **rows, firn_error *err)
{
    FIRN_TRY_IN(firn_find_optics_rows(file->table, file->optics, rows, err), err, "'%s'",
                file->path);
    return FIRN_OK;
}

/* Gives each row the size in row rows[row] of a table, or in its own. False if it has none. */
static bool find_pixels(const firn_table *table, const int64_t *rows, int64_t count,
                        double *pixel_angstrom)
{
    const double *given = firn_table_reals(table, "rlnImagePixelSize");
    const double *detector_um = firn_table_reals(table, "rlnDetectorPixelSize");
    const double *magnification = firn_table_reals(table, "rlnMagnification");
    if (!given && !(detector_um && magnification))
        return false;
    for (int64_t row = 0; row < count; row++) {
        int64_t at = rows ? rows[row] : row;
        pixel_angstrom[row] = given ? given[at] : 1e4 * detector_um[at] / magnification[at];
    }
    return true;
}

firn_status firn_input_pixels(const firn_table_file *file, double **pixel_angstrom, firn_error *err)
{
    int64_t count = firn_table_row_count(file->table), *rows = NULL;
    FIRN_TRY(FIRN_ALLOCATE(*pixel_angstrom, count, err));
    firn_status status = file->optics ? firn_input_optics_rows(file, &rows, err) : FIRN_OK;
    bool found = status == FIRN_OK && find_pixels(file->optics ? file->optics : file->table, rows,
                                                  count, *pixel_angstrom);
    free(rows);
    FIRN_TRY(status);
    if (!found && file->pixel_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no rlnImagePixelSize; give --angpix",
                         file->path);
    for (int64_t row = 0; row < count; row++) {
        double *size = &(*pixel_angstrom)[row];
        if (!found || (file->pixel_angstrom > 0 && !file->optics))
            *size = file->pixel_angstrom;
        if (!(*size > 0 && isfinite(*size)))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s', line %" PRId64 ": the pixel size is %g; correct it", file->path,
                             firn_table_line(file->table, row), *size);
    }
    return FIRN_OK;
}

firn_status firn_input_texts(const firn_table_file *file, const char *label,
                             const char *const **texts, firn_error *err)
{
    FIRN_TRY(firn_input_require(file, label, err));
    if (firn_table_type(file->table, firn_table_find(file->table, label)) != FIRN_STAR_TEXT)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': %s holds numbers, but this needs text",
                         file->path, label);
    *texts = firn_table_texts(file->table, label);
    return FIRN_OK;
}

firn_status firn_input_classify(const firn_table_file *file, const char *label, firn_key_set *known,
                                int32_t **numbers, firn_error *err)
{
    const char *const *texts = NULL;
    FIRN_TRY(firn_input_texts(file, label, &texts, err));
    FIRN_TRY(FIRN_ALLOCATE(*numbers, firn_table_row_count(file->table), err));
    for (int64_t row = 0; row < firn_table_row_count(file->table); row++)
        FIRN_TRY(firn_key_set_add(known, texts[row], strlen(texts[row]), &(*numbers)[row], err));
    return FIRN_OK;
}
