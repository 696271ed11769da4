/* The table of one tilt series, and the geometry of its frames. */
#include "io/tomography/series.h"

#include <inttypes.h>
#include <string.h>

#include "base/offenders.h"
#include "io/tomography/columns.h"
#include "star/vector.h"

enum { DEFOCUS_U, DEFOCUS_V, DEFOCUS_ANGLE, PHASE_SHIFT, BFACTOR, SCALE, DOSE, OPTICS_COUNT };
static const firn_number_column optics_columns[OPTICS_COUNT] = {
    {"rlnDefocusU", -1e7, 1e7, NAN},           {"rlnDefocusV", -1e7, 1e7, NAN},
    {"rlnDefocusAngle", -1e6, 1e6, NAN},       {"rlnPhaseShift", -1e6, 1e6, 0},
    {"rlnCtfBfactor", -1e6, 1e6, 0},           {"rlnCtfScalefactor", -1e6, 1e6, 1},
    {"rlnMicrographPreExposure", 0, 1e5, NAN},
};

enum { X_TILT, Y_TILT, Z_ROTATION, X_SHIFT, Y_SHIFT, ANGLE_COUNT };
static const firn_number_column angle_columns[ANGLE_COUNT] = {
    {"rlnTomoXTilt", -1e6, 1e6, 0},         {"rlnTomoYTilt", -1e6, 1e6, NAN},
    {"rlnTomoZRot", -1e6, 1e6, NAN},        {"rlnTomoXShiftAngst", -1e7, 1e7, NAN},
    {"rlnTomoYShiftAngst", -1e7, 1e7, NAN},
};

static const char *const matrix_labels[3] = {"rlnTomoProjX", "rlnTomoProjY", "rlnTomoProjZ"};

const char *const firn_series_optics_labels[FIRN_SERIES_OPTICS_COUNT] = {
    "rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast", "rlnTomoTiltSeriesPixelSize"};

double firn_series_optics_value(const firn_tilt_series *series, int label)
{
    const double values[FIRN_SERIES_OPTICS_COUNT] = {
        series->voltage_kv, series->spherical_aberration_mm, series->amplitude_contrast,
        series->pixel_angstrom};
    return values[label];
}

firn_matrix firn_tilt_rotation(double x_tilt_deg, double y_tilt_deg, double z_rotation_deg)
{
    firn_matrix about_y_and_z = firn_euler_to_matrix((firn_euler){0, -y_tilt_deg, -z_rotation_deg});
    firn_matrix about_x = firn_axis_rotation((firn_vector){1, 0, 0}, x_tilt_deg * FIRN_RAD_PER_DEG);
    return firn_matrix_product(&about_y_and_z, &about_x);
}

void firn_frame_project(const firn_tilt_series *series, int frame, const int image_px[2],
                        firn_vector position, double place_px[2])
{
    const firn_tilt_frame *own = &series->frames[frame];
    for (int axis = 0; axis < 2; axis++) {
        int start = series->shifts_from_centre ? image_px[axis] / 2 : 0;
        place_px[axis] = start + own->centre_px[axis] +
                         firn_vector_dot(firn_matrix_row(&own->rotation, axis), position) /
                             series->pixel_angstrom;
    }
}

firn_defocus firn_frame_defocus(const firn_tilt_series *series, int frame, firn_vector position)
{
    const firn_tilt_frame *own = &series->frames[frame];
    double change = series->hand * series->defocus_slope *
                    firn_vector_dot(firn_matrix_row(&own->rotation, 2), position);
    firn_defocus defocus = own->defocus;
    defocus.defocus_u_angstrom += change;
    defocus.defocus_v_angstrom += change;
    return defocus;
}

/* The shifts are those of voxel size / 2, which lies half a voxel from the centre of an odd size.
 */
static firn_status read_angles(const firn_table *table, firn_tilt_series *series, firn_error *err)
{
    if (!firn_table_has(table, "rlnTomoYTilt"))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "it has neither rlnTomoYTilt nor rlnTomoProjX; align the tilt series first");
    FIRN_TRY(firn_number_columns_check(table, angle_columns, ANGLE_COUNT, err));
    const int *size = series->size_px;
    firn_vector rest = {size[0] % 2 / 2.0, size[1] % 2 / 2.0, size[2] % 2 / 2.0};
    series->shifts_from_centre = true;
    for (int f = 0; f < series->frame_count; f++) {
        firn_tilt_frame *frame = &series->frames[f];
        double values[ANGLE_COUNT];
        firn_number_columns_read(table, angle_columns, ANGLE_COUNT, f, values);
        frame->rotation = firn_tilt_rotation(values[X_TILT], values[Y_TILT], values[Z_ROTATION]);
        for (int axis = 0; axis < 2; axis++)
            frame->centre_px[axis] = values[X_SHIFT + axis] / series->pixel_angstrom +
                                     firn_vector_dot(firn_matrix_row(&frame->rotation, axis), rest);
    }
    return FIRN_OK;
}

/* Alignments fit a magnification, and some a slight stretch. */
static bool is_nearly_orthogonal(const firn_matrix *a)
{
    firn_matrix transposed = firn_matrix_transpose(a), identity = firn_matrix_identity();
    firn_matrix product = firn_matrix_product(a, &transposed);
    return firn_matrix_difference(&product, &identity) < 0.25;
}

static firn_status read_matrices(const firn_table *table, firn_tilt_series *series, firn_error *err)
{
    const int *size = series->size_px;
    firn_vector centre = {size[0] / 2.0, size[1] / 2.0, size[2] / 2.0};
    firn_offenders offenders = {0};
    series->from_warp = true;
    for (int f = 0; f < series->frame_count; f++) {
        firn_tilt_frame *frame = &series->frames[f];
        int64_t before = offenders.count;
        for (int axis = 0; axis < 3; axis++) {
            const char *text = NULL;
            double row[4] = {0};
            int count = 0;
            FIRN_TRY(firn_table_get_text(table, matrix_labels[axis], f, &text, err));
            if (!firn_star_parse_vector(text, 4, row, &count) || count != 4 ||
                fmax(fmax(fabs(row[0]), fabs(row[1])), fmax(fabs(row[2]), fabs(row[3]))) > 1e7)
                firn_offenders_add(&offenders, "line %" PRId64 ": %s is '%s'",
                                   firn_table_line(table, f), matrix_labels[axis], text);
            for (int i = 0; i < 3; i++)
                frame->rotation.m[axis][i] = row[i];
            if (axis < 2)
                frame->centre_px[axis] =
                    row[3] + firn_vector_dot(firn_matrix_row(&frame->rotation, axis), centre);
            series->from_warp = series->from_warp && row[3] == 0;
        }
        if (offenders.count == before && !is_nearly_orthogonal(&frame->rotation))
            firn_offenders_add(&offenders, "line %" PRId64 ": the matrix is no rotation",
                               firn_table_line(table, f));
    }
    return firn_offenders_report(&offenders, err,
                                 "rlnTomoProjX, Y and Z must be the rows of a rotation with a "
                                 "shift, each as in [1,0,0,512.5]");
}

firn_status firn_frames_read(const firn_table *table, firn_pool *pool, firn_tilt_series *series,
                             firn_error *err)
{
    int64_t count = firn_table_row_count(table);
    if (count < 1 || count > FIRN_MOST_TILTS)
        return firn_fail(err, FIRN_BAD_INPUT, "it has %" PRId64 " frames, but needs 1 to %d", count,
                         FIRN_MOST_TILTS);
    FIRN_TRY(firn_number_columns_check(table, optics_columns, OPTICS_COUNT, err));
    FIRN_TRY(FIRN_TAKE(pool, series->frames, count, err));
    series->frame_count = (int)count;
    const char *const *deformations = firn_table_texts(table, "rlnTomoDeformationCoefficients");
    for (int f = 0; f < series->frame_count; f++) {
        firn_tilt_frame *frame = &series->frames[f];
        double v[OPTICS_COUNT];
        firn_number_columns_read(table, optics_columns, OPTICS_COUNT, f, v);
        frame->defocus = (firn_defocus){v[DEFOCUS_U],   v[DEFOCUS_V], v[DEFOCUS_ANGLE],
                                        v[PHASE_SHIFT], v[BFACTOR],   v[SCALE]};
        frame->dose_per_angstrom2 = v[DOSE];
        series->deformed |= deformations && strpbrk(deformations[f], "123456789");
        if (!series->stack_name)
            FIRN_TRY(firn_copy_cell(table, "rlnMicrographName", f, pool, &frame->image_name, err));
    }
    return firn_table_has(table, matrix_labels[0]) ? read_matrices(table, series, err)
                                                   : read_angles(table, series, err);
}
