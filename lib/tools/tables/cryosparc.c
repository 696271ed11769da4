#include "tools/tables/cryosparc.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "geometry/rotation.h"
#include "tools/tables/dataset.h"

#define DEG_PER_RAD (1 / FIRN_RAD_PER_DEG)

typedef struct {
    firn_cs_dataset dataset;
    const char *path;
    int64_t count;
    firn_star *document;
    firn_table *table;
    double *scratch; /* a value for each row */
    firn_text text;
} conversion;

/* A column of reals: one item of a field, times a factor. */
static firn_status convert_reals(conversion *c, const char *field, int item, double factor,
                                 const char *label, firn_error *err)
{
    double *values = NULL;
    FIRN_TRY(firn_table_edit_reals(c->table, label, &values, err));
    FIRN_TRY(firn_cs_numbers(&c->dataset, field, item, values, err));
    for (int64_t row = 0; row < c->count; row++)
        values[row] *= factor;
    return FIRN_OK;
}

/* The same, times one item of a field that holds sizes. */
static firn_status convert_product(conversion *c, const char *field, int item,
                                   const char *size_field, int size_item, const char *label,
                                   firn_error *err)
{
    double *values = NULL;
    FIRN_TRY(convert_reals(c, field, item, 1, label, err));
    FIRN_TRY(firn_table_edit_reals(c->table, label, &values, err));
    FIRN_TRY(firn_cs_numbers(&c->dataset, size_field, size_item, c->scratch, err));
    for (int64_t row = 0; row < c->count; row++) {
        if (c->scratch[row] <= 0 && values[row] != 0)
            return firn_fail(err, FIRN_BAD_INPUT, "'%s', row %" PRId64 ": %s is %g, so %s is lost",
                             c->path, row + 1, size_field, c->scratch[row], field);
        values[row] *= c->scratch[row];
    }
    return FIRN_OK;
}

/* cryoSPARC counts from 0, and RELION from 1. */
static firn_status convert_ordinals(conversion *c, const char *field, const char *label,
                                    firn_error *err)
{
    int64_t *values = NULL;
    FIRN_TRY(firn_table_edit_integers(c->table, label, &values, err));
    FIRN_TRY(firn_cs_numbers(&c->dataset, field, 0, c->scratch, err));
    for (int64_t row = 0; row < c->count; row++)
        values[row] = (int64_t)c->scratch[row] + 1;
    return FIRN_OK;
}

/* With numbers, as images of stacks. */
static firn_status convert_paths(conversion *c, const char *field, const double *numbers,
                                 const char *label, firn_error *err)
{
    for (int64_t row = 0; row < c->count; row++) {
        c->text.length = 0;
        if (numbers)
            firn_text_printf(&c->text, "%06" PRId64 "@", (int64_t)numbers[row] + 1);
        FIRN_TRY(firn_cs_append_path(&c->dataset, field, row, &c->text, err));
        firn_table_set_text(c->table, label, row, c->text.bytes);
    }
    return FIRN_OK;
}

static firn_status convert_images(conversion *c, firn_error *err)
{
    FIRN_TRY(firn_cs_numbers(&c->dataset, "blob/idx", 0, c->scratch, err));
    FIRN_TRY(convert_paths(c, "blob/path", c->scratch, "rlnImageName", err));
    if (firn_cs_has(&c->dataset, "location/micrograph_path"))
        FIRN_TRY(convert_paths(c, "location/micrograph_path", NULL, "rlnMicrographName", err));
    if (!firn_cs_has(&c->dataset, "location/center_x_frac"))
        return FIRN_OK;
    const char *shape = "location/micrograph_shape"; /* rows, then columns */
    FIRN_TRY(convert_product(c, "location/center_x_frac", 0, shape, 1, "rlnCoordinateX", err));
    return convert_product(c, "location/center_y_frac", 0, shape, 0, "rlnCoordinateY", err);
}

static firn_status convert_ctf(conversion *c, firn_error *err)
{
    if (!firn_cs_has(&c->dataset, "ctf/df1_A")) {
        firn_log_warning("'%s' has no CTF values; its job's passthrough file may, so give that "
                         "with --passthrough",
                         c->path);
        return FIRN_OK;
    }
    FIRN_TRY(convert_reals(c, "ctf/df1_A", 0, 1, "rlnDefocusU", err));
    FIRN_TRY(convert_reals(c, "ctf/df2_A", 0, 1, "rlnDefocusV", err));
    FIRN_TRY(convert_reals(c, "ctf/df_angle_rad", 0, DEG_PER_RAD, "rlnDefocusAngle", err));
    if (firn_cs_has(&c->dataset, "ctf/phase_shift_rad"))
        FIRN_TRY(convert_reals(c, "ctf/phase_shift_rad", 0, DEG_PER_RAD, "rlnPhaseShift", err));
    if (firn_cs_has(&c->dataset, "ctf/bfactor"))
        FIRN_TRY(convert_reals(c, "ctf/bfactor", 0, 1, "rlnCtfBfactor", err));
    /* An unset scale is 0. */
    if (firn_cs_differs(&c->dataset, "ctf/scale", 1) &&
        firn_cs_differs(&c->dataset, "ctf/scale", 0))
        FIRN_TRY(convert_reals(c, "ctf/scale", 0, 1, "rlnCtfScalefactor", err));
    return FIRN_OK;
}

/* A pose is an axis whose length is an angle. That rotation takes image to map coordinates. */
static firn_status convert_orientations(conversion *c, firn_error *err)
{
    static const char *const labels[] = {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"};
    double *columns[3];
    for (int i = 0; i < 3; i++) {
        FIRN_TRY(firn_table_edit_reals(c->table, labels[i], &columns[i], err));
        FIRN_TRY(firn_cs_numbers(&c->dataset, "alignments3D/pose", i, columns[i], err));
    }
    for (int64_t row = 0; row < c->count; row++) {
        firn_vector axis = {columns[0][row], columns[1][row], columns[2][row]};
        double angle_rad = sqrt(firn_vector_dot(axis, axis));
        firn_matrix a =
            angle_rad > 1e-12 ? firn_axis_rotation(axis, -angle_rad) : firn_matrix_identity();
        firn_euler angles = firn_matrix_to_euler(&a);
        columns[0][row] = angles.rot_deg;
        columns[1][row] = angles.tilt_deg;
        columns[2][row] = angles.psi_deg;
    }
    return FIRN_OK;
}

static firn_status convert_halves(conversion *c, firn_error *err)
{
    /* Jobs that keep no half sets leave the field at 0. */
    if (firn_cs_differs(&c->dataset, "alignments3D/split", 0))
        return convert_ordinals(c, "alignments3D/split", "rlnRandomSubset", err);
    firn_log_note("'%s' has no half sets; a refinement will draw them", c->path);
    return FIRN_OK;
}

static firn_status convert_alignments(conversion *c, firn_error *err)
{
    static const struct {
        const char *shift, *pixel, *class_index;
    } kinds[] = {{"alignments2D/shift", "alignments2D/psize_A", "alignments2D/class"},
                 {"alignments3D/shift", "alignments3D/psize_A", "alignments3D/class"}};
    bool in_3d = firn_cs_has(&c->dataset, "alignments3D/pose");
    if (in_3d) {
        FIRN_TRY(convert_orientations(c, err));
        FIRN_TRY(convert_halves(c, err));
    } else if (firn_cs_has(&c->dataset, "alignments2D/pose")) {
        FIRN_TRY(convert_reals(c, "alignments2D/pose", 0, DEG_PER_RAD, "rlnAnglePsi", err));
    } else {
        return FIRN_OK;
    }
    /* Shifts are in the pixels of the job that found them, which may have had other images. */
    const char *pixel =
        firn_cs_differs(&c->dataset, kinds[in_3d].pixel, 0) ? kinds[in_3d].pixel : "blob/psize_A";
    FIRN_TRY(convert_product(c, kinds[in_3d].shift, 0, pixel, 0, "rlnOriginXAngst", err));
    FIRN_TRY(convert_product(c, kinds[in_3d].shift, 1, pixel, 0, "rlnOriginYAngst", err));
    if (firn_cs_has(&c->dataset, kinds[in_3d].class_index))
        FIRN_TRY(convert_ordinals(c, kinds[in_3d].class_index, "rlnClassNumber", err));
    return FIRN_OK;
}

/* ---- Optics groups: the rows that agree in all of these fields ---- */

static const struct {
    const char *field, *label;
    bool needed;
} optics_fields[] = {
    {"ctf/exp_group_id", NULL, false},
    {"blob/psize_A", "rlnImagePixelSize", true},
    {"blob/shape", "rlnImageSize", true},
    {"ctf/accel_kv", "rlnVoltage", false},
    {"ctf/cs_mm", "rlnSphericalAberration", false},
    {"ctf/amp_contrast", "rlnAmplitudeContrast", false},
};
enum { OPTICS_COUNT = sizeof optics_fields / sizeof *optics_fields };

typedef struct {
    double values[OPTICS_COUNT];
    int64_t row;
} optics_key;

static int compare_keys(const void *first, const void *second)
{
    const optics_key *a = first, *b = second;
    for (int i = 0; i < OPTICS_COUNT; i++)
        if (a->values[i] != b->values[i])
            return a->values[i] < b->values[i] ? -1 : 1;
    return 0;
}

static void describe_group(const conversion *c, const optics_key *key, firn_table *optics,
                           int64_t group)
{
    char name[32];
    (void)snprintf(name, sizeof name, "opticsGroup%" PRId64, group + 1);
    firn_table_set_text(optics, "rlnOpticsGroupName", group, name);
    firn_table_set_integer(optics, "rlnOpticsGroup", group, group + 1);
    for (int i = 0; i < OPTICS_COUNT; i++) {
        const char *label = optics_fields[i].label;
        if (!label || !firn_cs_has(&c->dataset, optics_fields[i].field))
            continue;
        if (firn_label_find(label)->type == FIRN_STAR_INTEGER)
            firn_table_set_integer(optics, label, group, (int64_t)key->values[i]);
        else
            firn_table_set_real(optics, label, group, key->values[i]);
    }
    firn_table_set_integer(optics, "rlnImageDimensionality", group, 2);
}

/* Groups are numbered in the order of their exposure groups. */
static firn_status group_rows(conversion *c, optics_key *keys, firn_error *err)
{
    for (int i = 0; i < OPTICS_COUNT; i++) {
        if (!optics_fields[i].needed && !firn_cs_has(&c->dataset, optics_fields[i].field))
            continue;
        FIRN_TRY(firn_cs_numbers(&c->dataset, optics_fields[i].field, 0, c->scratch, err));
        for (int64_t row = 0; row < c->count; row++) {
            keys[row].values[i] = c->scratch[row];
            keys[row].row = row;
        }
    }
    qsort(keys, (size_t)c->count, sizeof *keys, compare_keys);

    int64_t *numbers = NULL, group_count = 0;
    FIRN_TRY(firn_table_edit_integers(c->table, "rlnOpticsGroup", &numbers, err));
    for (int64_t i = 0; i < c->count; i++) {
        optics_key key = keys[i];
        if (group_count == 0 || compare_keys(&key, &keys[group_count - 1]) != 0)
            keys[group_count++] = key;
        numbers[key.row] = group_count;
    }
    firn_table *optics = NULL;
    FIRN_TRY(firn_table_create_loop("optics", group_count, &optics, err));
    for (int64_t group = 0; group < group_count; group++)
        describe_group(c, &keys[group], optics, group);
    return firn_star_insert(c->document, 0, optics, err);
}

static firn_status convert_optics(conversion *c, firn_error *err)
{
    optics_key *keys = NULL;
    FIRN_TRY(FIRN_ALLOCATE(keys, c->count, err));
    firn_status status = group_rows(c, keys, err);
    free(keys);
    return status;
}

static void warn_of_omissions(const conversion *c)
{
    static const char *const aberrations = "refine the CTF again";
    static const char *const classes = "for the poses, convert the file of one class";
    const char *const omitted[][2] = {
        {"ctf/shift_A", aberrations},
        {"ctf/tilt_A", aberrations},
        {"ctf/trefoil_A", aberrations},
        {"ctf/tetra_A", aberrations},
        {"ctf/anisomag", aberrations},
        {"alignments_class_0/pose", classes},
        {"alignments3D_multi/pose", classes},
        {"filament/filament_uid", "a helical refinement needs the segments extracted again"},
    };
    for (size_t i = 0; i < sizeof omitted / sizeof *omitted; i++)
        if (firn_cs_differs(&c->dataset, omitted[i][0], 0))
            firn_log_warning("'%s': %s is not converted; %s", c->path, omitted[i][0],
                             omitted[i][1]);
    if (firn_cs_differs(&c->dataset, "blob/sign", -1))
        firn_log_warning("'%s': blob/sign is not -1, so the images may be dark on light; firn and "
                         "RELION need them light on dark",
                         c->path);
}

static firn_status convert(conversion *c, firn_error *err)
{
    c->count = c->dataset.row_count;
    if (c->count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no particles", c->path);
    FIRN_TRY(FIRN_ALLOCATE(c->scratch, c->count, err));
    FIRN_TRY(firn_star_create(&c->document, err));
    c->table = firn_star_add_loop(c->document, "particles", c->count);
    FIRN_TRY(firn_star_check(c->document, err));
    FIRN_TRY(convert_images(c, err));
    FIRN_TRY(convert_optics(c, err));
    FIRN_TRY(convert_alignments(c, err));
    FIRN_TRY(convert_ctf(c, err));
    warn_of_omissions(c);
    return firn_star_check(c->document, err);
}

firn_status firn_cryosparc_read(const char *const *paths, int path_count, firn_star **out,
                                firn_error *err)
{
    conversion c = {.path = paths[0]};
    firn_status status = firn_cs_open(paths, path_count, &c.dataset, err);
    if (status == FIRN_OK)
        status = convert(&c, err);
    firn_cs_release(&c.dataset);
    firn_text_free(&c.text);
    free(c.scratch);
    if (status != FIRN_OK)
        firn_star_free(c.document);
    *out = status == FIRN_OK ? c.document : NULL;
    return status;
}
