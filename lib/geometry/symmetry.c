#include "geometry/symmetry.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"

#define GOLDEN_RATIO 1.61803398874989484820

/* Distinct operators differ by far more than this, and rounding errors are far smaller. */
#define SAME_OPERATOR 1e-9

static const firn_vector x_axis = {1, 0, 0}, y_axis = {0, 1, 0}, z_axis = {0, 0, 1};

static firn_matrix fold_about(int fold, firn_vector axis)
{
    return firn_axis_rotation(axis, 2 * FIRN_PI / fold);
}

static void add_wall(firn_symmetry *symmetry, double x, double y, double z)
{
    double length = sqrt(x * x + y * y + z * z);
    symmetry->walls[symmetry->wall_count++] = (firn_vector){x / length, y / length, z / length};
}

/* Walls that keep rot within 180 / fold degrees of the middle. */
static void add_wedge(firn_symmetry *symmetry, int fold, double middle_rad)
{
    double low = middle_rad - FIRN_PI / fold, high = middle_rad + FIRN_PI / fold;
    if (fold > 1)
        add_wall(symmetry, -sin(low), cos(low), 0);
    if (fold > 2)
        add_wall(symmetry, sin(high), -cos(high), 0);
}

static void make_axial(firn_symmetry *symmetry, int fold)
{
    bool dihedral = symmetry->family == 'D';
    firn_matrix flip = fold_about(2, x_axis);
    for (int i = 0; i < fold; i++) {
        symmetry->operators[i] = firn_axis_rotation(z_axis, -2 * FIRN_PI * i / fold);
        if (dihedral)
            symmetry->operators[fold + i] = firn_matrix_product(&symmetry->operators[i], &flip);
    }
    add_wedge(symmetry, fold, dihedral ? FIRN_PI / 2 : 0);
    if (dihedral)
        add_wall(symmetry, 0, 0, 1);
}

static void generate(firn_symmetry *symmetry, firn_matrix first, firn_matrix second)
{
    int count = firn_generate_group((firn_matrix[]){first, second}, 2, SAME_OPERATOR,
                                    symmetry->order, symmetry->operators);
    assert(count == symmetry->order);
    (void)count;
}

static void make_tetrahedral(firn_symmetry *symmetry)
{
    generate(symmetry, fold_about(3, z_axis), fold_about(2, (firn_vector){0, sqrt(2), 1}));
    add_wall(symmetry, -1, 0, 0);
    add_wall(symmetry, sqrt(3), 1, sqrt(8));
    add_wall(symmetry, 1, sqrt(3), 0);
}

static void make_octahedral(firn_symmetry *symmetry)
{
    generate(symmetry, fold_about(4, z_axis), fold_about(3, (firn_vector){1, 1, 1}));
    add_wall(symmetry, 0, -1, 1);
    add_wall(symmetry, 1, 1, 0);
    add_wall(symmetry, -1, 1, 0);
}

/* The four settings are I2, which has two-fold axes along x, y and z, turned about y. */
static void make_icosahedral(firn_symmetry *symmetry, int setting)
{
    const double g = GOLDEN_RATIO, to_five_fold = atan(1 / g);
    const double turns_rad[] = {-FIRN_PI / 2, 0, -to_five_fold, to_five_fold};
    firn_matrix turn = firn_axis_rotation(y_axis, turns_rad[setting - 1]);
    generate(symmetry, fold_about(5, firn_matrix_apply(&turn, (firn_vector){1, 0, g})),
             fold_about(3, firn_matrix_apply(&turn, (firn_vector){0, 1, g * g})));
    if (setting == 4) {
        add_wall(symmetry, -1, 0, -g);
        add_wall(symmetry, 1 / g, sqrt(1 + g * g), 2 * g);
        add_wall(symmetry, 1 / g, -sqrt(1 + g * g), 2 * g);
        return;
    }
    add_wall(symmetry, 0, 1, 0);
    add_wall(symmetry, 1, -g, 1 / g);
    add_wall(symmetry, -1, -g, 1 / g);
    for (int i = 0; i < symmetry->wall_count; i++)
        symmetry->walls[i] = firn_matrix_apply(&turn, symmetry->walls[i]);
}

/* Makes the elements that should be 0 or +-1 exactly so. */
static void snap_to_integers(firn_matrix *a)
{
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            if (fabs(a->m[i][j] - round(a->m[i][j])) < 1e-14)
                a->m[i][j] = round(a->m[i][j]) + 0.0;
}

/* ---- Named groups ---- */

typedef struct {
    char family;
    long number; /* -1 if the name has none */
    char suffix; /* in lower case; 0 for none, and '?' for a longer one */
} group_name;

static group_name split_name(const char *name)
{
    group_name parts = {(char)toupper((unsigned char)name[0]), -1, 0};
    const char *rest = name[0] ? name + 1 : name;
    if (isdigit((unsigned char)*rest)) {
        char *end = NULL;
        parts.number = strtol(rest, &end, 10);
        rest = end;
    }
    parts.suffix = (char)(rest[0] && rest[1] ? '?' : tolower((unsigned char)rest[0]));
    return parts;
}

/* Of the group without the suffix; 0 if there is none. */
static int order_of(group_name parts)
{
    bool is_fold = parts.number >= 1 && parts.number <= FIRN_LARGEST_FOLD;
    switch (parts.family) {
    case 'C':
        return is_fold ? (int)parts.number : 0;
    case 'D':
        return is_fold ? 2 * (int)parts.number : 0;
    case 'T':
        return parts.number < 0 ? 12 : 0;
    case 'O':
        return parts.number < 0 ? 24 : 0;
    case 'I':
        return parts.number != 0 && parts.number <= 4 ? 60 : 0;
    default:
        return 0;
    }
}

/* Leaves in *parts the name of a group's rotations, and gives an operator that is none of them.
 * False if the name is of no such group. */
static bool split_off_mirror(group_name *parts, firn_matrix *mirror)
{
    const firn_matrix across_z = firn_mirror(z_axis);
    char family = parts->family, suffix = parts->suffix;
    bool is_axial = family == 'C' || family == 'D';
    *mirror = firn_inversion;
    if (family == 'C' && parts->number < 0 && (suffix == 'i' || suffix == 's')) {
        *parts = (group_name){'C', 1, 0};
        *mirror = suffix == 's' ? across_z : firn_inversion;
        return true;
    }
    if (family == 'S' && !suffix && parts->number % 2 == 0)
        *parts = (group_name){'C', parts->number / 2, 0};
    if (order_of(*parts) == 0)
        return false;
    if (family == 'S' || (family == 'D' && (suffix == 'v' || suffix == 'd'))) {
        firn_matrix turn = fold_about(2 * (int)parts->number, z_axis);
        *mirror = firn_matrix_product(&turn, &across_z);
    } else if (family == 'C' && suffix == 'v') {
        *mirror = firn_mirror(y_axis);
    } else if (family == 'T' && suffix == 'd') {
        *mirror = firn_mirror((firn_vector){1, sqrt(3), 0});
    } else if (suffix != 'h') {
        return false;
    } else if (is_axial) {
        *mirror = across_z;
    }
    return true;
}

/* With room for twice `order` operators, and for their walls. */
static firn_status allocate(int order, firn_symmetry **out, firn_error *err)
{
    size_t each = 2 * sizeof(firn_matrix) + sizeof(firn_vector);
    firn_symmetry *symmetry = *out = firn_allocate(1, sizeof **out + (size_t)order * each, err);
    if (!symmetry)
        return FIRN_NO_MEMORY;
    firn_matrix *operators = (firn_matrix *)(symmetry + 1);
    *symmetry = (firn_symmetry){.order = order,
                                .full_order = order,
                                .operators = operators,
                                .walls = (firn_vector *)(operators + 2 * order)};
    return FIRN_OK;
}

/* The symmetry has the order of that group. */
static void make_rotations(group_name parts, firn_symmetry *symmetry)
{
    symmetry->family = parts.family;
    symmetry->wall_count = 0;
    if (parts.family == 'T')
        make_tetrahedral(symmetry);
    else if (parts.family == 'O')
        make_octahedral(symmetry);
    else if (parts.family == 'I')
        make_icosahedral(symmetry, parts.number < 0 ? 2 : (int)parts.number);
    else
        make_axial(symmetry, (int)parts.number);
}

static void add_mirrored(const firn_matrix *mirror, firn_symmetry *symmetry)
{
    for (int i = 0; i < symmetry->order; i++)
        symmetry->operators[symmetry->full_order++] =
            firn_matrix_product(&symmetry->operators[i], mirror);
}

static firn_status create_named(const char *name, firn_symmetry **out, firn_error *err)
{
    group_name parts = split_name(name);
    firn_matrix mirror;
    bool has_mirror = parts.suffix || parts.family == 'S';
    if (has_mirror ? !split_off_mirror(&parts, &mirror) : order_of(parts) == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "symmetry '%s' is not a point group, and there is no such file; use Cn or "
                         "Dn (n from 1 to %d), T, O, I or I1 to I4, or with mirrors Ci, Cs, Cnv, "
                         "Cnh, Sn (n even), Dnv, Dnh, Td, Th, Oh, Ih or I1h to I4h",
                         name, FIRN_LARGEST_FOLD);
    FIRN_TRY(allocate(order_of(parts), out, err));
    make_rotations(parts, *out);
    if (has_mirror)
        add_mirrored(&mirror, *out);
    return FIRN_OK;
}

/* ---- Groups from files ---- */

/* Takes the exact rotations and the asymmetric unit of the named group that has these, if any. */
static bool adopt_named(const firn_matrix *rotations, firn_symmetry *symmetry)
{
    const double typed_error = 2e-3;
    int order = symmetry->order;
    const group_name names[] = {{'C', order, 0}, {'D', order / 2, 0}, {'T', -1, 0}, {'O', -1, 0},
                                {'I', 1, 0},     {'I', 2, 0},         {'I', 3, 0},  {'I', 4, 0}};
    for (size_t n = 0; n < sizeof names / sizeof *names; n++) {
        if (order_of(names[n]) != order)
            continue;
        make_rotations(names[n], symmetry);
        int i = 0;
        while (i < order &&
               firn_find_matrix(symmetry->operators, order, &rotations[i], typed_error) < order)
            i++;
        if (i == order)
            return true;
    }
    return false;
}

/* The unit holds the directions that are nearer to some point off all axes than to its mates. */
static void adopt_any(const firn_matrix *rotations, firn_symmetry *symmetry)
{
    const firn_vector point = {0.2718281828, 0.3141592654, 0.9096229};
    symmetry->family = 0;
    symmetry->wall_count = 0;
    memcpy(symmetry->operators, rotations, (size_t)symmetry->order * sizeof *rotations);
    for (int i = 1; i < symmetry->order; i++) {
        firn_vector mate = firn_matrix_apply(&rotations[i], point);
        add_wall(symmetry, point.x - mate.x, point.y - mate.y, point.z - mate.z);
    }
}

static firn_status create_from_file(const char *path, firn_symmetry **out, firn_error *err)
{
    firn_generated_group group = {0};
    firn_status status = firn_generated_group_read(path, &group, err);
    if (status == FIRN_OK)
        status = allocate(group.rotation_count, out, err);
    if (status == FIRN_OK) {
        if (!adopt_named(group.operators, *out))
            adopt_any(group.operators, *out);
        if (group.count > group.rotation_count)
            add_mirrored(&group.operators[group.rotation_count], *out);
    }
    free(group.operators);
    return status;
}

bool firn_symmetry_is_file(const char *name)
{
    struct stat info;
    return stat(name, &info) == 0 && S_ISREG(info.st_mode);
}

firn_status firn_symmetry_create(const char *name, firn_symmetry **out, firn_error *err)
{
    *out = NULL;
    bool is_file = firn_symmetry_is_file(name);
    FIRN_TRY(is_file ? create_from_file(name, out, err) : create_named(name, out, err));
    firn_symmetry *symmetry = *out;
    snprintf(symmetry->name, sizeof symmetry->name, "%s", name);
    for (char *letter = symmetry->name; !is_file && *letter; letter++)
        *letter = (char)(letter == symmetry->name ? toupper : tolower)((unsigned char)*letter);
    for (int i = 0; i < symmetry->full_order; i++)
        snap_to_integers(&symmetry->operators[i]);
    return FIRN_OK;
}

firn_status firn_symmetry_require_plain(const firn_symmetry *symmetry, const char *work,
                                        firn_error *err)
{
    if (symmetry->family && symmetry->full_order == symmetry->order)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--sym %s: %s needs one of the groups Cn, Dn, T, O, I and I1 to I4, without "
                     "mirrors",
                     symmetry->name, work);
}

/* A projection does not change if the beam's axis is reversed. */
firn_matrix firn_symmetry_mate(const firn_symmetry *symmetry, int index, const firn_matrix *a)
{
    firn_matrix mate = firn_matrix_product(a, &symmetry->operators[index]);
    for (int i = 0; index >= symmetry->order && i < 3; i++)
        mate.m[2][i] = -mate.m[2][i];
    return mate;
}

void firn_symmetry_free(firn_symmetry *symmetry)
{
    free(symmetry);
}

double firn_symmetry_depth(const firn_symmetry *symmetry, firn_vector direction)
{
    double depth = 1;
    for (int i = 0; i < symmetry->wall_count; i++) {
        double height = firn_vector_dot(symmetry->walls[i], direction);
        depth = height < depth ? height : depth;
    }
    return depth;
}

firn_matrix firn_symmetry_fold(const firn_symmetry *symmetry, const firn_matrix *a)
{
    firn_matrix best = *a;
    double best_depth = firn_symmetry_depth(symmetry, firn_matrix_row(a, 2));
    for (int i = 1; i < symmetry->order && best_depth < 0; i++) {
        firn_matrix mate = firn_matrix_product(a, &symmetry->operators[i]);
        double depth = firn_symmetry_depth(symmetry, firn_matrix_row(&mate, 2));
        if (depth > best_depth) {
            best = mate;
            best_depth = depth;
        }
    }
    return best;
}

static double sum_of_row_angles(const firn_matrix *a, const firn_matrix *b, const firn_matrix *turn)
{
    firn_matrix mate = firn_matrix_product(b, turn);
    double sum = 0;
    for (int row = 0; row < 3; row++)
        sum += firn_vector_angle_rad(firn_matrix_row(a, row), firn_matrix_row(&mate, row));
    return sum;
}

static double elementwise_dot(const firn_matrix *a, const firn_matrix *b)
{
    return firn_vector_dot(firn_matrix_row(a, 0), firn_matrix_row(b, 0)) +
           firn_vector_dot(firn_matrix_row(a, 1), firn_matrix_row(b, 1)) +
           firn_vector_dot(firn_matrix_row(a, 2), firn_matrix_row(b, 2));
}

/* The trace t of the relative rotation costs nine products for each operator, and the sum of the
 * three angles is at least 2 sqrt(3 - t). So the angles are needed only for the operator with the
 * largest trace, and for the few that the bound does not then rule out. */
static double distance_by_rotations(const firn_symmetry *symmetry, const firn_matrix *a,
                                    const firn_matrix *b)
{
    firn_matrix b_transposed = firn_matrix_transpose(b);
    firn_matrix relative = firn_matrix_product(&b_transposed, a);
    double traces[2 * FIRN_LARGEST_FOLD];
    int nearest = 0;
    for (int i = 0; i < symmetry->order; i++) {
        traces[i] = elementwise_dot(&relative, &symmetry->operators[i]);
        nearest = traces[i] > traces[nearest] ? i : nearest;
    }
    double least = sum_of_row_angles(a, b, &symmetry->operators[nearest]);
    for (int i = 0; i < symmetry->order; i++)
        if (i != nearest && 4 * (3 - traces[i]) < least * least)
            least = fmin(least, sum_of_row_angles(a, b, &symmetry->operators[i]));
    return least / 3 / FIRN_RAD_PER_DEG;
}

double firn_orientation_distance_deg(const firn_symmetry *symmetry, const firn_matrix *a,
                                     const firn_matrix *b)
{
    double least = distance_by_rotations(symmetry, a, b);
    if (symmetry->full_order == symmetry->order)
        return least;
    firn_matrix mirrored = firn_symmetry_mate(symmetry, symmetry->order, b);
    return fmin(least, distance_by_rotations(symmetry, a, &mirrored));
}
