#include "geometry/generators.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/number.h"

enum { MOST_GENERATORS = 120, MOST_ROTATIONS = 2 * FIRN_LARGEST_FOLD };

const firn_matrix firn_inversion = {{{-1, 0, 0}, {0, -1, 0}, {0, 0, -1}}};

firn_matrix firn_mirror(firn_vector normal)
{
    firn_matrix half_turn = firn_axis_rotation(normal, FIRN_PI);
    return firn_matrix_product(&half_turn, &firn_inversion);
}

int firn_find_matrix(const firn_matrix *matrices, int count, const firn_matrix *wanted,
                     double tolerance)
{
    int i = 0;
    while (i < count && (fabs(matrices[i].m[0][0] - wanted->m[0][0]) > tolerance ||
                         firn_matrix_difference(&matrices[i], wanted) > tolerance))
        i++;
    return i;
}

int firn_generate_group(const firn_matrix *generators, int count, double tolerance, int room,
                        firn_matrix *operators)
{
    int found = 1;
    operators[0] = firn_matrix_identity();
    for (int known = 0; known < found; known++) {
        for (int g = 0; g < count; g++) {
            firn_matrix product = firn_matrix_product(&operators[known], &generators[g]);
            if (firn_find_matrix(operators, found, &product, tolerance) < found)
                continue;
            if (found == room)
                return -1;
            operators[found++] = product;
        }
    }
    return found;
}

/* ---- Files ---- */

typedef struct {
    int count, highest_fold;
    firn_matrix matrices[MOST_GENERATORS];
} generator_list;

/* An axis, scaled so that its length neither overflows nor vanishes. */
static bool parse_axis(const double *numbers, firn_vector *axis)
{
    double largest = fmax(fabs(numbers[0]), fmax(fabs(numbers[1]), fabs(numbers[2])));
    if (largest > 0)
        *axis = (firn_vector){numbers[0] / largest, numbers[1] / largest, numbers[2] / largest};
    return largest > 0;
}

/* Cuts the line up. */
static firn_status parse_line(char *line, generator_list *list, firn_error *err)
{
    static const char blanks[] = " \t\r";
    enum { MOST_NUMBERS = 4 };
    char *rest = NULL;
    line[strcspn(line, "#;")] = '\0';
    const char *keyword = strtok_r(line, blanks, &rest), *word = NULL;
    if (!keyword)
        return FIRN_OK;
    double v[MOST_NUMBERS] = {0};
    int count = 0;
    while ((word = strtok_r(NULL, blanks, &rest)) && count < MOST_NUMBERS &&
           firn_parse_real(word, strlen(word), &v[count]))
        count++;
    if (list->count == MOST_GENERATORS)
        return firn_fail(err, FIRN_BAD_INPUT, "over %d generators", MOST_GENERATORS);

    firn_vector axis;
    firn_matrix *added = &list->matrices[list->count++];
    bool is_fold = v[0] >= 1 && v[0] <= FIRN_LARGEST_FOLD && v[0] == floor(v[0]);
    if (!word && count == 0 && strcasecmp(keyword, "inversion") == 0) {
        *added = firn_inversion;
    } else if (!word && count == 3 && strcasecmp(keyword, "mirror_plane") == 0 &&
               parse_axis(v, &axis)) {
        *added = firn_mirror(axis);
    } else if (!word && count == 4 && strcasecmp(keyword, "rot_axis") == 0 && is_fold &&
               parse_axis(v + 1, &axis)) {
        *added = firn_axis_rotation(axis, -2 * FIRN_PI / v[0]);
        list->highest_fold = (int)fmax(list->highest_fold, v[0]);
    } else {
        return firn_fail(err, FIRN_BAD_INPUT,
                         "expected 'rot_axis N X Y Z', 'mirror_plane X Y Z' or 'inversion', with a "
                         "whole N from 1 to %d and a direction that is not zero",
                         FIRN_LARGEST_FOLD);
    }
    return FIRN_OK;
}

static firn_status parse_text(const char *path, char *text, size_t size, generator_list *list,
                              firn_error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strlen(text) != size)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' is not a text file", path);
    text += strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    for (long number = 1; text; number++)
        FIRN_TRY_IN(parse_line(strsep(&text, "\n"), list, err), err, "'%s', line %ld", path,
                    number);
    return list->count > 0 ? FIRN_OK
                           : firn_fail(err, FIRN_BAD_INPUT, "'%s' lists no generator", path);
}

static bool is_rotation(const firn_matrix *a)
{
    const double(*m)[3] = a->m;
    firn_vector cross = {m[0][1] * m[1][2] - m[0][2] * m[1][1],
                         m[0][2] * m[1][0] - m[0][0] * m[1][2],
                         m[0][0] * m[1][1] - m[0][1] * m[1][0]};
    return firn_vector_dot(cross, firn_matrix_row(a, 2)) > 0;
}

/* Axes are typed with few digits, and their errors add up in products. */
static firn_status close_group(const char *path, const generator_list *list,
                               firn_generated_group *group, firn_error *err)
{
    double tolerance = fmin(0.01, 1.0 / list->highest_fold);
    firn_matrix *all = group->operators;
    group->count =
        firn_generate_group(list->matrices, list->count, tolerance, 2 * MOST_ROTATIONS, all);
    for (int i = 0; i < group->count; i++) {
        firn_matrix next = all[i];
        if (!is_rotation(&next))
            continue;
        memmove(all + group->rotation_count + 1, all + group->rotation_count,
                (size_t)(i - group->rotation_count) * sizeof *all);
        all[group->rotation_count++] = next;
    }
    if (group->rotation_count > MOST_ROTATIONS ||
        (group->count != group->rotation_count && group->count != 2 * group->rotation_count))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the generators in '%s' form no point group of up to %d rotations; check "
                         "the angles between their axes, and give them with four decimals",
                         path, MOST_ROTATIONS);
    return FIRN_OK;
}

firn_status firn_generated_group_read(const char *path, firn_generated_group *group,
                                      firn_error *err)
{
    generator_list list = {.highest_fold = 1};
    char *text = NULL;
    size_t size = 0;
    *group = (firn_generated_group){0};
    FIRN_TRY(firn_file_read(path, &text, &size, err));
    firn_status status = parse_text(path, text, size, &list, err);
    free(text);
    FIRN_TRY(status);
    FIRN_TRY(FIRN_ALLOCATE(group->operators, 2 * MOST_ROTATIONS, err));
    return close_group(path, &list, group, err);
}
