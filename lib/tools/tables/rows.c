#include "tools/tables/rows.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "io/particles/copies.h"
#include "tools/tables/neighbours.h"
#include "tools/tables/poses.h"

firn_status firn_mark_range(const firn_sheet *sheet, const char *label, double lowest,
                            double highest, bool *marks, firn_error *err)
{
    double *values = NULL;
    firn_status status = firn_sheet_scores(sheet, label, &values, err);
    int64_t undefined_count = 0;
    for (int64_t row = 0; status == FIRN_OK && row < firn_table_row_count(sheet->table); row++) {
        marks[row] = isfinite(values[row]) && values[row] >= lowest && values[row] <= highest;
        undefined_count += !isfinite(values[row]);
    }
    if (undefined_count > 0)
        firn_log_note("%" PRId64 " rows are dropped because their %s is nan or inf",
                      undefined_count, label);
    free(values);
    return status;
}

firn_status firn_mark_substring(const firn_sheet *sheet, const char *label, const char *part,
                                bool *marks, firn_error *err)
{
    const char *const *texts = NULL;
    FIRN_TRY(firn_sheet_texts(sheet, label, &texts, err));
    for (int64_t row = 0; row < firn_table_row_count(sheet->table); row++)
        marks[row] = strstr(texts[row], part);
    return FIRN_OK;
}

/* In pixels of the micrographs. */
static firn_status find_centres(const firn_sheet *sheet, double micrograph_pixel_angstrom,
                                const double *image_pixel_angstrom, firn_points *centres,
                                firn_error *err)
{
    static const char *const labels[] = {"rlnCoordinateX", "rlnCoordinateY", "rlnCoordinateZ"};
    for (int axis = 0; axis < 2 + firn_table_has(sheet->table, labels[2]); axis++) {
        FIRN_TRY(firn_sheet_numbers(sheet, labels[axis], &centres->axes[axis], err));
        firn_origin_column column = firn_origin_column_of(sheet, axis);
        FIRN_TRY(firn_sheet_require_finite(sheet, column.label, err));
        const double *origins = firn_table_reals(sheet->table, column.label);
        const double *units = column.in_pixels ? image_pixel_angstrom : NULL;
        for (int64_t row = 0; origins && row < centres->count; row++)
            centres->axes[axis][row] -=
                origins[row] * (units ? units[row] : 1) / micrograph_pixel_angstrom;
    }
    firn_key_set names = {0};
    firn_status status =
        firn_sheet_classify(sheet, "rlnMicrographName", &names, &centres->groups, err);
    firn_key_set_free(&names);
    return status;
}

firn_status firn_mark_duplicates(const firn_sheet *sheet, double distance_angstrom,
                                 double micrograph_pixel_angstrom, bool *marks, firn_error *err)
{
    firn_points centres = {.count = firn_table_row_count(sheet->table)};
    if (centres.count == 0)
        return FIRN_OK;
    double *pixels = NULL;
    firn_status status = FIRN_OK;
    const char *label = sheet->optics ? firn_micrograph_pixel_label(sheet->optics) : NULL;
    if (micrograph_pixel_angstrom <= 0 && label && firn_table_row_count(sheet->optics) > 0) {
        micrograph_pixel_angstrom = fmax(firn_table_reals(sheet->optics, label)[0], 0);
        firn_log_note("coordinates are taken to be in pixels of %g A, the %s; --image_angpix gives "
                      "another size",
                      micrograph_pixel_angstrom, label);
    }
    if (micrograph_pixel_angstrom <= 0 || firn_origin_column_of(sheet, 0).in_pixels ||
        firn_origin_column_of(sheet, 1).in_pixels || firn_origin_column_of(sheet, 2).in_pixels)
        status = firn_sheet_pixels(sheet, &pixels, err);
    if (status == FIRN_OK && pixels && micrograph_pixel_angstrom <= 0) {
        micrograph_pixel_angstrom = pixels[0];
        firn_log_note("coordinates are taken to be in the images' pixels, of %g A; if the images "
                      "were rescaled, give the micrographs' pixel size with --image_angpix",
                      pixels[0]);
    }
    if (status == FIRN_OK)
        status = find_centres(sheet, micrograph_pixel_angstrom, pixels, &centres, err);
    if (status == FIRN_OK)
        status = firn_mark_neighbours(&centres, &centres,
                                      distance_angstrom / micrograph_pixel_angstrom, marks, err);
    firn_points_release(&centres);
    free(pixels);
    return status;
}

/* Texts become groups, in which all points coincide. */
static firn_status make_points(const firn_sheet *sheet, const char *const labels[3], bool as_text,
                               firn_key_set *texts, firn_points *points, firn_error *err)
{
    points->count = firn_table_row_count(sheet->table);
    if (as_text)
        return firn_sheet_classify(sheet, labels[0], texts, &points->groups, err);
    for (int axis = 0; axis < 3 && labels[axis]; axis++)
        FIRN_TRY(firn_sheet_scores(sheet, labels[axis], &points->axes[axis], err));
    return FIRN_OK;
}

firn_status firn_mark_matches(const firn_sheet sheets[2], const char *const labels[3],
                              double distance, bool *const marks[2], firn_error *err)
{
    const firn_label *known = firn_label_find(labels[0]);
    bool as_text = !labels[1] && (known ? known->type == FIRN_STAR_TEXT : distance == 0);
    firn_key_set texts = {0};
    firn_points points[2] = {0};
    firn_status status = FIRN_OK;
    for (int i = 0; i < 2 && status == FIRN_OK; i++)
        status = make_points(&sheets[i], labels, as_text, &texts, &points[i], err);
    for (int i = 0; i < 2 && status == FIRN_OK; i++)
        status = firn_mark_neighbours(&points[i], &points[1 - i], distance, marks[i], err);
    firn_points_release(&points[0]);
    firn_points_release(&points[1]);
    firn_key_set_free(&texts);
    return status;
}
