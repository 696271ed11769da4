#include <inttypes.h>

#include "base/alloc.h"
#include "io/host_memory.h"
#include "io/particles/particles.h"
#include "tools/tables/operations.h"

static const char *const angle_labels[] = {"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"};
static const char *const prior_labels[] = {"rlnAngleRotPrior", "rlnAngleTiltPrior",
                                           "rlnAnglePsiPrior"};

firn_origin_column firn_origin_column_of(const firn_table_file *file, int axis)
{
    static const char *const labels[][2] = {{"rlnOriginXAngst", "rlnOriginX"},
                                            {"rlnOriginYAngst", "rlnOriginY"},
                                            {"rlnOriginZAngst", "rlnOriginZ"}};
    bool in_pixels = !firn_table_has(file->table, labels[axis][0]) &&
                     firn_table_has(file->table, labels[axis][1]);
    return (firn_origin_column){labels[axis][in_pixels], in_pixels};
}

static firn_status require_angles(const firn_table_file *file, firn_error *err)
{
    for (int i = 0; i < 3; i++) {
        FIRN_TRY(firn_input_require(file, angle_labels[i], err));
        FIRN_TRY(firn_input_require_finite(file, angle_labels[i], err));
    }
    return FIRN_OK;
}

/* Orientations in a table, whose neighbouring rows often share one. */
typedef struct {
    const double *angles[3];
    int64_t row;
    firn_matrix matrix;
} orientations;

static orientations orientations_of(const firn_table *table)
{
    orientations all = {.row = -1};
    for (int i = 0; i < 3; i++)
        all.angles[i] = firn_table_reals(table, angle_labels[i]);
    return all;
}

static const firn_matrix *orientation(orientations *all, int64_t row)
{
    bool known = all->row >= 0;
    for (int i = 0; i < 3 && known; i++)
        known = all->angles[i][row] == all->angles[i][all->row];
    if (!known)
        all->matrix = firn_euler_to_matrix(
            (firn_euler){all->angles[0][row], all->angles[1][row], all->angles[2][row]});
    all->row = row;
    return &all->matrix;
}

/* Centres row r on points[r % point_count]. Volumes, which have a third origin, move along it. */
static firn_status move_origins(firn_table_file *file, const firn_vector *points, int point_count,
                                bool points_in_pixels, firn_error *err)
{
    firn_table *table = file->table;
    int axis_count = 2 + firn_table_has(table, firn_origin_column_of(file, 2).label);
    double *origins[3] = {0}, *pixels = NULL;
    bool in_pixels[3] = {0}, converts = false;
    for (int axis = 0; axis < axis_count; axis++) {
        firn_origin_column column = firn_origin_column_of(file, axis);
        FIRN_TRY(firn_input_require_finite(file, column.label, err));
        FIRN_TRY(firn_table_edit_reals(table, column.label, &origins[axis], err));
        in_pixels[axis] = column.in_pixels;
        converts |= column.in_pixels != points_in_pixels;
    }
    firn_status status = converts ? firn_input_pixels(file, &pixels, err) : FIRN_OK;
    orientations all = orientations_of(table);
    for (int64_t row = 0; status == FIRN_OK && row < firn_table_row_count(table); row++) {
        const firn_matrix *a = orientation(&all, row);
        for (int axis = 0; axis < axis_count; axis++) {
            double shift = firn_vector_dot(firn_matrix_row(a, axis), points[row % point_count]);
            if (pixels && in_pixels[axis] != points_in_pixels)
                shift = points_in_pixels ? shift * pixels[row] : shift / pixels[row];
            origins[axis][row] -= shift;
        }
    }
    free(pixels);
    return status;
}

firn_status firn_poses_recentre(firn_table_file *file, firn_vector point_px, firn_error *err)
{
    FIRN_TRY(require_angles(file, err));
    return move_origins(file, &point_px, 1, true, err);
}

static firn_status check_optics_groups(const firn_table_file *file, firn_error *err)
{
    int64_t *rows = NULL;
    firn_status status = file->optics ? firn_input_optics_rows(file, &rows, err) : FIRN_OK;
    free(rows);
    return status;
}

static firn_status repeat_rows(firn_table_file *file, int copies, firn_error *err)
{
    FIRN_TRY(check_optics_groups(file, err));
    FIRN_TRY(require_angles(file, err));
    int64_t count = firn_table_row_count(file->table) * copies, *rows = NULL;
    if (count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no particles", file->path);
    double needed = (double)count * sizeof(double) * (firn_table_column_count(file->table) + 2);
    double available = (double)firn_host_memory_bytes();
    if (needed > available)
        return firn_fail(err, FIRN_NO_MEMORY,
                         "expanding '%s' to %" PRId64 " rows needs %s of memory, but there are %s; "
                         "split the file first",
                         file->path, count, firn_describe_bytes(needed).text,
                         firn_describe_bytes(available).text);
    FIRN_TRY(FIRN_ALLOCATE(rows, count, err));
    for (int64_t i = 0; i < count; i++)
        rows[i] = i / copies;
    firn_status status = firn_table_select_rows(file->table, rows, count, err);
    free(rows);
    return status;
}

/* NULL if the file has no such prior. */
static firn_status edit_prior(firn_table_file *file, int angle, double **priors, firn_error *err)
{
    *priors = NULL;
    if (!firn_table_has(file->table, prior_labels[angle]))
        return FIRN_OK;
    FIRN_TRY(firn_input_require_finite(file, prior_labels[angle], err));
    return firn_table_edit_reals(file->table, prior_labels[angle], priors, err);
}

/* Without this a local search would bring all mates back to one pose. Every row still has its
 * original's angles, which stand in for absent priors. */
static firn_status turn_priors(firn_table_file *file, const firn_symmetry *symmetry,
                               firn_error *err)
{
    double *priors[3] = {0};
    const orientations all = orientations_of(file->table);
    for (int a = 0; a < 3; a++)
        FIRN_TRY(edit_prior(file, a, &priors[a], err));
    if (!priors[0] && !priors[1] && !priors[2])
        return FIRN_OK;
    for (int64_t row = 0; row < firn_table_row_count(file->table); row++) {
        if (row % symmetry->full_order == 0)
            continue;
        bool given[3];
        double old[3];
        for (int a = 0; a < 3; a++) {
            given[a] = priors[a] && priors[a][row] != FIRN_NO_PRIOR;
            old[a] = given[a] ? priors[a][row] : all.angles[a][row];
        }
        firn_matrix prior = firn_euler_to_matrix((firn_euler){old[0], old[1], old[2]});
        firn_matrix mate = firn_symmetry_mate(symmetry, (int)(row % symmetry->full_order), &prior);
        firn_euler euler = firn_matrix_to_euler(&mate);
        const double turned[3] = {euler.rot_deg, euler.tilt_deg, euler.psi_deg};
        for (int a = 0; a < 3; a++)
            if (given[a])
                priors[a][row] = turned[a];
    }
    return FIRN_OK;
}

firn_status firn_poses_expand(firn_table_file *file, const firn_symmetry *symmetry, firn_error *err)
{
    FIRN_TRY(repeat_rows(file, symmetry->full_order, err));
    FIRN_TRY(turn_priors(file, symmetry, err));
    double *angles[3];
    for (int i = 0; i < 3; i++)
        FIRN_TRY(firn_table_edit_reals(file->table, angle_labels[i], &angles[i], err));
    int64_t count = firn_table_row_count(file->table);
#pragma omp parallel for schedule(static)
    for (int64_t first = 0; first < count; first += symmetry->full_order) {
        firn_matrix a = firn_euler_to_matrix(
            (firn_euler){angles[0][first], angles[1][first], angles[2][first]});
        for (int i = 1; i < symmetry->full_order; i++) {
            firn_matrix mate = firn_symmetry_mate(symmetry, i, &a);
            firn_euler euler = firn_matrix_to_euler(&mate);
            angles[0][first + i] = euler.rot_deg;
            angles[1][first + i] = euler.tilt_deg;
            angles[2][first + i] = euler.psi_deg;
        }
    }
    return FIRN_OK;
}

firn_status firn_poses_expand_helix(firn_table_file *file, const firn_helical_places *places,
                                    firn_error *err)
{
    FIRN_TRY(repeat_rows(file, places->count, err));
    firn_vector *points = NULL;
    FIRN_TRY(FIRN_ALLOCATE(points, places->count, err));
    for (int i = 0; i < places->count; i++)
        points[i].z = (places->first + i * places->step) * places->rise_angstrom;
    firn_status status = move_origins(file, points, places->count, false, err);
    free(points);
    FIRN_TRY(status);

    double *rot_deg = NULL, *prior_deg = NULL;
    FIRN_TRY(firn_table_edit_reals(file->table, "rlnAngleRot", &rot_deg, err));
    FIRN_TRY(edit_prior(file, 0, &prior_deg, err));
    for (int64_t row = 0; row < firn_table_row_count(file->table); row++) {
        double turn_deg =
            (places->first + (double)(row % places->count) * places->step) * places->twist_deg;
        rot_deg[row] -= turn_deg;
        if (prior_deg && prior_deg[row] != FIRN_NO_PRIOR)
            prior_deg[row] -= turn_deg;
    }
    return FIRN_OK;
}
