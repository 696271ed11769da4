#include "methods/regularisers/local_operators.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/offenders.h"

enum { NUMBER_COUNT = 6, MOST_ROWS = 10000 };

static const char *const labels[] = {"rlnAngleRot",     "rlnAngleTilt",    "rlnAnglePsi",
                                     "rlnOriginXAngst", "rlnOriginYAngst", "rlnOriginZAngst",
                                     "rlnMaskName"};

static bool are_same(const firn_local_operator *a, const firn_local_operator *b)
{
    const double same_element = 1e-5, same_angstrom = 1e-3;
    firn_vector s = a->shift_angstrom, t = b->shift_angstrom;
    return firn_matrix_difference(&a->turn, &b->turn) < same_element &&
           fabs(s.x - t.x) + fabs(s.y - t.y) + fabs(s.z - t.z) < same_angstrom;
}

static firn_status append(firn_local_group *group, firn_local_operator added, firn_error *err)
{
    FIRN_TRY(FIRN_GROW(group->operators, group->count, err));
    group->operators[group->count++] = added;
    return FIRN_OK;
}

static firn_status find_group(firn_local_groups *groups, const char *mask_path, int *index,
                              firn_error *err)
{
    for (*index = 0; *index < groups->count; ++*index)
        if (strcmp(groups->groups[*index].mask_path, mask_path) == 0)
            return FIRN_OK;
    FIRN_TRY(FIRN_GROW(groups->groups, groups->count, err));
    groups->groups[groups->count++] = (firn_local_group){.mask_path = mask_path};
    return append(&groups->groups[*index], (firn_local_operator){.turn = firn_matrix_identity()},
                  err);
}

static firn_status add_row(const firn_table *table, int64_t row, firn_local_groups *groups,
                           firn_offenders *faults, firn_error *err)
{
    const double furthest_angstrom = 1e6;
    double v[NUMBER_COUNT];
    for (int i = 0; i < NUMBER_COUNT; i++)
        FIRN_TRY(firn_table_get_real(table, labels[i], row, &v[i], err));
    firn_local_operator added = {firn_euler_to_matrix((firn_euler){v[0], v[1], v[2]}),
                                 {v[3], v[4], v[5]}};
    int index = 0, known = 0;
    FIRN_TRY(find_group(groups, firn_table_texts(table, "rlnMaskName")[row], &index, err));
    firn_local_group *group = &groups->groups[index];
    while (known < group->count && !are_same(&added, &group->operators[known]))
        known++;
    if (!(fabs(v[3]) + fabs(v[4]) + fabs(v[5]) < furthest_angstrom))
        firn_offenders_add(faults, "line %" PRId64 ": the shift leaves any box",
                           firn_table_line(table, row));
    if (known == group->count)
        return append(group, added, err);
    if (known > 0)
        firn_offenders_add(faults, "line %" PRId64 ": repeats an operator of '%s'",
                           firn_table_line(table, row), group->mask_path);
    return FIRN_OK;
}

static firn_status read_table(const char *path, const firn_table *table, firn_local_groups *groups,
                              firn_error *err)
{
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++)
        if (!table || !firn_table_has(table, labels[i]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' lacks the column %s; it must be a STAR file with rlnMaskName, "
                             "three angles, and origins in angstrom along x, y and z",
                             path, labels[i]);
    int64_t count = firn_table_row_count(table);
    if (count < 1 || count > MOST_ROWS)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' lists %" PRId64 " operators, and needs 1 to %d",
                         path, count, MOST_ROWS);
    firn_offenders faults = {0};
    for (int64_t row = 0; row < count; row++)
        FIRN_TRY_IN(add_row(table, row, groups, &faults, err), err, "'%s'", path);
    for (int i = 0; i < groups->count; i++)
        if (groups->groups[i].count == 1)
            firn_offenders_add(&faults, "'%s' has no operator but the identity",
                               groups->groups[i].mask_path);
    return firn_offenders_report(&faults, err, "'%s' has faulty operators:", path);
}

firn_status firn_local_groups_read(const char *path, firn_local_groups *groups, firn_error *err)
{
    FIRN_TRY(firn_star_read(path, &groups->star, err));
    const firn_table *table =
        firn_star_block_count(groups->star) > 0 ? firn_star_block(groups->star, 0) : NULL;
    return read_table(path, table, groups, err);
}

void firn_local_groups_release(firn_local_groups *groups)
{
    for (int i = 0; i < groups->count; i++)
        free(groups->groups[i].operators);
    free(groups->groups);
    firn_star_free(groups->star);
    *groups = (firn_local_groups){0};
}
