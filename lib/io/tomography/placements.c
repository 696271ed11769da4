#include "io/tomography/placements.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/offenders.h"
#include "base/text.h"
#include "io/tomography/columns.h"

static const firn_number_column centred_columns[3] = {
    {"rlnCenteredCoordinateXAngst", -1e7, 1e7, NAN},
    {"rlnCenteredCoordinateYAngst", -1e7, 1e7, NAN},
    {"rlnCenteredCoordinateZAngst", -1e7, 1e7, NAN},
};
static const firn_number_column corner_columns[3] = {
    {"rlnCoordinateX", -1e6, 1e6, NAN},
    {"rlnCoordinateY", -1e6, 1e6, NAN},
    {"rlnCoordinateZ", -1e6, 1e6, NAN},
};
static const firn_number_column axes_columns[3] = {
    {"rlnTomoSubtomogramRot", -1e6, 1e6, 0},
    {"rlnTomoSubtomogramTilt", -1e6, 1e6, 0},
    {"rlnTomoSubtomogramPsi", -1e6, 1e6, 0},
};

firn_matrix firn_placement_axes(const firn_table *table, int64_t row)
{
    double angles[3];
    firn_number_columns_read(table, axes_columns, 3, row, angles);
    return firn_euler_to_matrix((firn_euler){angles[0], angles[1], angles[2]});
}

void firn_placement_set_position(firn_table *table, int64_t row, firn_vector position)
{
    const double values[3] = {position.x, position.y, position.z};
    for (int i = 0; i < 3; i++)
        firn_table_set_real(table, centred_columns[i].label, row, values[i]);
}

void firn_placement_set_axes(firn_table *table, int64_t row, firn_euler axes)
{
    const double values[3] = {axes.rot_deg, axes.tilt_deg, axes.psi_deg};
    for (int i = 0; i < 3; i++)
        firn_table_set_real(table, axes_columns[i].label, row, values[i]);
}

void firn_placement_set_visible(firn_table *table, int64_t row, const bool *visible,
                                int frame_count)
{
    char flags[2 * FIRN_MOST_TILTS + 2] = "[";
    for (int f = 0; f < frame_count; f++) {
        flags[2 * f + 1] = visible[f] ? '1' : '0';
        flags[2 * f + 2] = f + 1 < frame_count ? ',' : ']';
    }
    firn_table_set_text(table, "rlnTomoVisibleFrames", row, flags);
}

firn_status firn_star_mark_tilt_stacks(firn_star *document, firn_error *err)
{
    firn_table *general = firn_star_find(document, "general");
    if (!general) {
        FIRN_TRY(firn_table_create_pairs("general", &general, err));
        FIRN_TRY(firn_star_insert(document, 0, general, err));
    }
    firn_table_put_integer(general, "rlnTomoSubTomosAre2DStacks", 1);
    return firn_star_check(document, err);
}

static firn_status find_series(const firn_table *table, const firn_tomograms *tomograms,
                               firn_placement *placements, firn_error *err)
{
    const char *const *names = firn_table_texts(table, "rlnTomoName");
    if (!names)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the particles lack rlnTomoName, so they belong to no tilt series");
    firn_offenders offenders = {0};
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        bool repeats = row > 0 && strcmp(names[row], names[row - 1]) == 0;
        placements[row].series =
            repeats ? placements[row - 1].series : firn_tomograms_find(tomograms, names[row]);
        if (placements[row].series < 0 && !repeats)
            firn_offenders_add(&offenders, "line %" PRId64 ": '%s'", firn_table_line(table, row),
                               names[row]);
    }
    return firn_offenders_report(&offenders, err,
                                 "tilt series are missing from '%s'; give the tomogram set of "
                                 "these particles, or remove their rows",
                                 tomograms->path);
}

/* WarpTools counts coordinates in pixels of the stacks. Another program may have converted them,
 * and they would then lie far outside their tomograms. */
static bool counts_image_pixels(const firn_table *table, const firn_tomograms *tomograms,
                                const double *image_pixel_angstrom,
                                const firn_placement *placements)
{
    int64_t binned = 0, outside = 0;
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        const firn_tilt_series *series = &tomograms->series[placements[row].series];
        double binning = image_pixel_angstrom[row] / series->pixel_angstrom, place[3];
        if (!series->from_warp || fabs(binning - 1) < 1e-3)
            continue;
        firn_number_columns_read(table, corner_columns, 3, row, place);
        bool inside = true;
        for (int axis = 0; axis < 3; axis++)
            inside = inside && place[axis] * binning < 1.1 * series->size_px[axis];
        binned++;
        outside += !inside;
    }
    return 10 * outside < binned;
}

firn_status firn_placements_read(const firn_table *table, const firn_tomograms *tomograms,
                                 const double *image_pixel_angstrom, firn_placement *placements,
                                 firn_error *err)
{
    bool centred = firn_table_has(table, centred_columns[0].label) ||
                   !firn_table_has(table, corner_columns[0].label);
    const firn_number_column *columns = centred ? centred_columns : corner_columns;
    FIRN_TRY(find_series(table, tomograms, placements, err));
    FIRN_TRY(firn_number_columns_check(table, columns, 3, err));
    FIRN_TRY(firn_number_columns_check(table, axes_columns, 3, err));
    bool binned = !centred && image_pixel_angstrom &&
                  counts_image_pixels(table, tomograms, image_pixel_angstrom, placements);
    if (binned)
        firn_log_note("the coordinates are taken in pixels of the particles' stacks, as WarpTools "
                      "writes them, and not of the tilt series");
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        const firn_tilt_series *series = &tomograms->series[placements[row].series];
        double unit =
            binned && series->from_warp ? image_pixel_angstrom[row] : series->pixel_angstrom;
        double x[3];
        firn_number_columns_read(table, columns, 3, row, x);
        for (int axis = 0; !centred && axis < 3; axis++)
            x[axis] = unit * x[axis] - series->pixel_angstrom * series->size_px[axis] / 2;
        placements[row].position = (firn_vector){x[0], x[1], x[2]};
        placements[row].axes = firn_placement_axes(table, row);
    }
    return FIRN_OK;
}

firn_vector firn_placement_centre(const firn_placement *placement, firn_vector origin_angstrom)
{
    firn_vector x = placement->position, o = firn_matrix_apply(&placement->axes, origin_angstrom);
    return (firn_vector){x.x - o.x, x.y - o.y, x.z - o.z};
}

firn_status firn_placements_name(firn_table *table, const firn_tomograms *tomograms,
                                 const firn_placement *placements, firn_error *err)
{
    if (firn_table_has(table, "rlnTomoParticleName"))
        return FIRN_OK;
    int64_t *counts = NULL;
    FIRN_TRY(FIRN_ALLOCATE(counts, tomograms->count, err));
    firn_text name = {0};
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        int32_t series = placements[row].series;
        name.length = 0;
        firn_text_printf(&name, "%s/%" PRId64, tomograms->series[series].name, ++counts[series]);
        firn_table_set_text(table, "rlnTomoParticleName", row, firn_text_string(&name));
    }
    firn_status status = firn_text_check(&name, err);
    firn_text_free(&name);
    free(counts);
    return status == FIRN_OK ? firn_table_check(table, err) : status;
}
