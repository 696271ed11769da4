#include "geometry/symmetry.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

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

/* Fills the operators with all products of two generators. */
static void generate(firn_symmetry *symmetry, firn_matrix first, firn_matrix second)
{
    const firn_matrix generators[] = {first, second};
    int count = 1;
    symmetry->operators[0] = firn_matrix_identity();
    for (int known = 0; known < count; known++) {
        for (int g = 0; g < 2; g++) {
            firn_matrix product = firn_matrix_product(&symmetry->operators[known], &generators[g]);
            int i = 0;
            while (i < count &&
                   firn_matrix_difference(&product, &symmetry->operators[i]) > SAME_OPERATOR)
                i++;
            assert(i < symmetry->order);
            if (i == count)
                symmetry->operators[count++] = product;
        }
    }
    assert(count == symmetry->order);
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

typedef struct {
    char family;
    long number; /* -1 if the name has none */
    const char *suffix;
} group_name;

static group_name split_name(const char *name)
{
    group_name parts = {(char)toupper((unsigned char)name[0]), -1, name[0] ? name + 1 : name};
    if (isdigit((unsigned char)*parts.suffix)) {
        char *end = NULL;
        parts.number = strtol(parts.suffix, &end, 10);
        parts.suffix = end;
    }
    return parts;
}

static bool has_mirrors(group_name parts)
{
    if (parts.family == 'S')
        return parts.number > 0 && !parts.suffix[0];
    return parts.family && strchr("CDTOI", parts.family) && strlen(parts.suffix) == 1 &&
           strchr("sivhd", tolower((unsigned char)parts.suffix[0]));
}

/* 0 if there is no such group. */
static int order_of(group_name parts)
{
    bool is_fold = parts.number >= 1 && parts.number <= FIRN_LARGEST_FOLD;
    if (parts.suffix[0])
        return 0;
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

static firn_status refuse(const char *name, group_name parts, firn_error *err)
{
    const char *cause = "is not a point group";
    if (has_mirrors(parts))
        cause = "has mirror or inversion operators, which are not supported";
    else if (strpbrk(name, "./"))
        cause = "looks like a symmetry file, and those are not supported";
    return firn_fail(err, FIRN_BAD_INPUT,
                     "symmetry '%s' %s; use Cn or Dn (n from 1 to %d), T, O, I, or I1 to I4", name,
                     cause, FIRN_LARGEST_FOLD);
}

firn_status firn_symmetry_create(const char *name, firn_symmetry **out, firn_error *err)
{
    *out = NULL;
    group_name parts = split_name(name);
    int order = order_of(parts), number = (int)parts.number;
    if (order == 0)
        return refuse(name, parts, err);

    firn_symmetry *symmetry =
        firn_allocate(1, sizeof *symmetry + (size_t)order * sizeof(firn_matrix), err);
    if (!symmetry)
        return FIRN_NO_MEMORY;
    firn_matrix *operators = (firn_matrix *)(symmetry + 1);
    *symmetry = (firn_symmetry){
        .name = {parts.family}, .family = parts.family, .order = order, .operators = operators};
    if (number > 0)
        snprintf(symmetry->name + 1, sizeof symmetry->name - 1, "%hu", (unsigned short)number);

    if (parts.family == 'T')
        make_tetrahedral(symmetry);
    else if (parts.family == 'O')
        make_octahedral(symmetry);
    else if (parts.family == 'I')
        make_icosahedral(symmetry, number < 0 ? 2 : number);
    else
        make_axial(symmetry, number);
    for (int i = 0; i < order; i++)
        snap_to_integers(&operators[i]);
    *out = symmetry;
    return FIRN_OK;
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
double firn_orientation_distance_deg(const firn_symmetry *symmetry, const firn_matrix *a,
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
