#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "geometry/rotation.h"
#include "tools/tables/dataset.h"

/* The fields' prefixes. The last is followed by the class. */
typedef enum { PLANAR, SINGLE, STACKED, NUMBERED } alignment_kind;
static const char *const prefixes[] = {"alignments2D", "alignments3D", "alignments3D_multi",
                                       "alignments_class_"};

typedef struct {
    const firn_cs_dataset *dataset;
    const char *path;
    firn_table *table;
    int64_t count;
    double y_sign;
    alignment_kind kind;
    int class_count;          /* with an alignment of their own */
    int *best;                /* among those, for each row */
    double *values, *scratch; /* for each row */
} alignments;

typedef struct {
    char text[64];
} field_name;

static field_name name_of(alignment_kind kind, int class_index, const char *field)
{
    field_name name;
    if (kind == NUMBERED)
        (void)snprintf(name.text, sizeof name.text, "%s%d/%s", prefixes[kind], class_index, field);
    else
        (void)snprintf(name.text, sizeof name.text, "%s/%s", prefixes[kind], field);
    return name;
}

static firn_status read_class(const alignments *a, int k, const char *field, int item, int width,
                              firn_error *err)
{
    field_name name = name_of(a->kind, k, field);
    bool stacked = a->kind == STACKED && firn_cs_item_count(a->dataset, name.text) > width;
    return firn_cs_numbers(a->dataset, name.text, stacked ? k * width + item : item, a->scratch,
                           err);
}

/* One of the `width` items of a field, for each row's likeliest class. */
static firn_status read_item(const alignments *a, const char *field, int item, int width,
                             double *values, firn_error *err)
{
    for (int k = 0; k < a->class_count; k++) {
        FIRN_TRY(read_class(a, k, field, item, width, err));
        for (int64_t row = 0; row < a->count; row++)
            values[row] = a->best[row] == k ? a->scratch[row] : values[row];
    }
    return FIRN_OK;
}

static bool is_set(const alignments *a, const char *field)
{
    return firn_cs_differs(a->dataset, name_of(a->kind, 0, field).text, 0);
}

/* A passthrough file may hold the alignments of earlier jobs, so the first file with any counts. */
static bool choose_kind(alignments *a)
{
    int first = a->dataset->file_count;
    for (alignment_kind kind = SINGLE; kind <= NUMBERED; kind++) {
        int file = firn_cs_file_with(a->dataset, name_of(kind, 0, "pose").text);
        a->kind = file < first ? kind : a->kind;
        first = file < first ? file : first;
    }
    return firn_cs_has(a->dataset, name_of(a->kind, 0, "pose").text);
}

static firn_status choose_classes(alignments *a, firn_error *err)
{
    if (a->kind == STACKED)
        a->class_count =
            (int)fmax(1, (double)firn_cs_item_count(a->dataset, "alignments3D_multi/pose") / 3);
    while (a->kind == NUMBERED &&
           firn_cs_has(a->dataset, name_of(a->kind, a->class_count, "pose").text))
        a->class_count++;
    for (int k = 0; a->class_count > 1 && k < a->class_count; k++) {
        FIRN_TRY(read_class(a, k, "class_posterior", 0, 1, err));
        for (int64_t row = 0; row < a->count; row++) {
            if (k > 0 && a->scratch[row] <= a->values[row])
                continue;
            a->values[row] = a->scratch[row];
            a->best[row] = k;
        }
    }
    if (a->class_count > 1)
        firn_log_note("'%s' has alignments to %d classes; each particle takes its likeliest",
                      a->path, a->class_count);
    return FIRN_OK;
}

/* A pose is an axis whose length is an angle. That rotation takes image to map coordinates. Half a
 * turn about the image's x axis gives the mirrored projection of the same map. */
static firn_status convert_orientations(const alignments *a, firn_error *err)
{
    static const char *const labels[] = {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"};
    double *columns[3];
    for (int i = 0; i < 3; i++) {
        FIRN_TRY(firn_table_edit_reals(a->table, labels[i], &columns[i], err));
        FIRN_TRY(read_item(a, "pose", i, 3, columns[i], err));
    }
    for (int64_t row = 0; row < a->count; row++) {
        firn_vector axis = {columns[0][row], columns[1][row], columns[2][row]};
        double angle_rad = sqrt(firn_vector_dot(axis, axis));
        firn_matrix turn =
            angle_rad > 1e-12 ? firn_axis_rotation(axis, -angle_rad) : firn_matrix_identity();
        for (int i = 0; i < 3; i++) {
            turn.m[1][i] *= a->y_sign;
            turn.m[2][i] *= a->y_sign;
        }
        firn_euler angles = firn_matrix_to_euler(&turn);
        columns[0][row] = angles.rot_deg;
        columns[1][row] = angles.tilt_deg;
        columns[2][row] = angles.psi_deg;
    }
    return FIRN_OK;
}

static firn_status convert_turns(const alignments *a, firn_error *err)
{
    FIRN_TRY(read_item(a, "pose", 0, 1, a->values, err));
    for (int64_t row = 0; row < a->count; row++)
        firn_table_set_real(a->table, "rlnAnglePsi", row,
                            a->y_sign * a->values[row] / FIRN_RAD_PER_DEG);
    return FIRN_OK;
}

/* cryoSPARC counts from 0, and RELION from 1. */
static firn_status convert_ordinals(const alignments *a, const char *field, const char *label,
                                    firn_error *err)
{
    FIRN_TRY(read_item(a, field, 0, 1, a->values, err));
    for (int64_t row = 0; row < a->count; row++)
        firn_table_set_integer(a->table, label, row, (int64_t)a->values[row] + 1);
    return FIRN_OK;
}

static firn_status convert_halves(const alignments *a, firn_error *err)
{
    /* Jobs that keep no half sets leave the field at 0. */
    if (is_set(a, "split"))
        return convert_ordinals(a, "split", "rlnRandomSubset", err);
    firn_log_note("'%s' has no half sets; a refinement will draw them", a->path);
    return FIRN_OK;
}

/* Shifts are in the pixels of the job that found them, which may have had other images. */
static firn_status convert_shifts(const alignments *a, firn_error *err)
{
    bool own = is_set(a, "psize_A");
    FIRN_TRY(own ? read_item(a, "psize_A", 0, 1, a->values, err)
                 : firn_cs_numbers(a->dataset, "blob/psize_A", 0, a->values, err));
    for (int axis = 0; axis < 2; axis++) {
        double *origins = NULL;
        FIRN_TRY(firn_table_edit_reals(a->table, axis ? "rlnOriginYAngst" : "rlnOriginXAngst",
                                       &origins, err));
        FIRN_TRY(read_item(a, "shift", axis, 2, origins, err));
        for (int64_t row = 0; row < a->count; row++) {
            if (a->values[row] <= 0 && origins[row] != 0)
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "'%s', row %" PRId64 ": %s/psize_A is %g, so the shift is lost",
                                 a->path, row + 1, own ? prefixes[a->kind] : "blob",
                                 a->values[row]);
            origins[row] *= a->values[row] * (axis ? a->y_sign : 1);
        }
    }
    return FIRN_OK;
}

static firn_status convert(alignments *a, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(a->best, a->count, err));
    FIRN_TRY(FIRN_ALLOCATE(a->values, a->count, err));
    FIRN_TRY(FIRN_ALLOCATE(a->scratch, a->count, err));
    FIRN_TRY(choose_classes(a, err));
    FIRN_TRY(a->kind == PLANAR ? convert_turns(a, err) : convert_orientations(a, err));
    if (a->kind != PLANAR)
        FIRN_TRY(convert_halves(a, err));
    FIRN_TRY(convert_shifts(a, err));
    for (int64_t row = 0; a->kind > SINGLE && row < a->count; row++)
        firn_table_set_integer(a->table, "rlnClassNumber", row, a->best[row] + 1);
    if (a->kind <= SINGLE && firn_cs_has(a->dataset, name_of(a->kind, 0, "class").text))
        FIRN_TRY(convert_ordinals(a, "class", "rlnClassNumber", err));
    return firn_table_check(a->table, err);
}

firn_status firn_cs_convert_poses(const firn_cs_dataset *dataset, bool upside_down,
                                  firn_table *table, firn_error *err)
{
    alignments a = {.dataset = dataset,
                    .path = dataset->files[0].npy.path,
                    .table = table,
                    .count = dataset->row_count,
                    .y_sign = upside_down ? -1 : 1,
                    .kind = PLANAR,
                    .class_count = 1};
    firn_status status = choose_kind(&a) ? convert(&a, err) : FIRN_OK;
    free(a.best);
    free(a.values);
    free(a.scratch);
    return status;
}
