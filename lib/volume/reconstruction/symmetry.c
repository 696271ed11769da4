/* Point-group symmetry and helical symmetry of the sums.
 *
 * The operators that take rows of voxels to rows form a subgroup H, and trilinear interpolation
 * commutes with them. So the sum over H is taken first, without interpolation; then one operator of
 * each coset is interpolated; and only for one row of each orbit under H, which the others copy.
 * That is the plain sum over the group at 1 / |H|^2 of its cost. */
#include <string.h>

#include "base/alloc.h"
#include "volume/reconstruction/sums.h"

/* The largest H is the group 4/mmm about x. */
enum { MAX_ROW_MAPS = 16 };

/* A turn is applied to a patch of this many voxels and rows at a time, which reads the same cache
 * lines again while they are near. */
enum { RUN = 64, PATCH_ROWS = 8 };

/* Operators that are tabulated to six decimals are still recognised. */
#define SAME_ELEMENT 2e-5

/* Two voxels that are neighbours in x. */
typedef float voxel_pair __attribute__((vector_size(32), aligned(16), may_alias));

/* Takes the row (y, z) to (yy y + yz z, zy y + zz z); an operator that reverses x conjugates. */
typedef struct {
    int yy, yz, zy, zz;
    firn_voxel sign;
} row_map;

typedef struct {
    float m[3][3];
    bool planar;      /* keeps sections whole, so that z needs no interpolation */
    double rad_per_z; /* the phase ramp of a screw's shift */
} turn;

typedef struct {
    row_map row_maps[MAX_ROW_MAPS]; /* H, the identity first */
    int row_map_count;
    turn *turns; /* one operator of each other coset H g */
    int turn_count;
} factored_group;

static const firn_voxel SAME = {1, 1, 1, 1}, CONJUGATE = {1, -1, 1, 1};
static const firn_matrix IDENTITY = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

static bool is_whole(double element)
{
    return fabs(element - round(element)) < SAME_ELEMENT;
}

/* Whether a b^T is in H. */
static bool same_coset(const firn_matrix *a, const firn_matrix *b)
{
    for (int i = 0; i < 3; i++) {
        for (int k = 0; k < 3; k++) {
            double element =
                a->m[i][0] * b->m[k][0] + a->m[i][1] * b->m[k][1] + a->m[i][2] * b->m[k][2];
            if (!is_whole(element) || (i + k == 0 && fabs(element) < 0.5))
                return false;
        }
    }
    return true;
}

static row_map row_map_of(const firn_matrix *a)
{
    double side = a->m[0][0];
    return (row_map){(int)lround(side * a->m[1][1]), (int)lround(side * a->m[1][2]),
                     (int)lround(side * a->m[2][1]), (int)lround(side * a->m[2][2]),
                     side > 0 ? SAME : CONJUGATE};
}

static turn turn_of(const firn_matrix *a)
{
    turn t = {.planar = fabs(a->m[2][0]) + fabs(a->m[2][1]) < SAME_ELEMENT};
    for (int i = 0; i < 9; i++)
        t.m[i / 3][i % 3] = (float)a->m[i / 3][i % 3];
    for (int k = 0; t.planar && k < 3; k++)
        t.m[2][k] = roundf(t.m[2][k]);
    return t;
}

/* The identity alone, with room for this many turns. */
static firn_status begin_group(int count, factored_group *group, firn_error *err)
{
    *group = (factored_group){.row_maps = {row_map_of(&IDENTITY)}, .row_map_count = 1};
    return FIRN_ALLOCATE(group->turns, count, err);
}

static firn_status factor_group(const firn_matrix *operators, int count, factored_group *group,
                                firn_error *err)
{
    FIRN_TRY(begin_group(count, group, err));
    for (int g = 0; g < count; g++) {
        bool known = same_coset(&operators[g], &IDENTITY);
        if (known && group->row_map_count < MAX_ROW_MAPS)
            group->row_maps[group->row_map_count++] = row_map_of(&operators[g]);
        for (int earlier = 0; earlier < g && !known; earlier++)
            known = same_coset(&operators[g], &operators[earlier]);
        if (!known)
            group->turns[group->turn_count++] = turn_of(&operators[g]);
    }
    if (group->row_map_count * (group->turn_count + 1) == count + 1)
        return FIRN_OK;
    /* The operators are no union of whole cosets, so take each alone. */
    group->row_map_count = 1;
    for (group->turn_count = 0; group->turn_count < count; group->turn_count++)
        group->turns[group->turn_count] = turn_of(&operators[group->turn_count]);
    return FIRN_OK;
}

/* Finds where H takes a row, and says whether that row is the first of them. */
static bool leads_orbit(const factored_group *group, firn_volume_grid grid, int y, int z,
                        size_t *rows)
{
    for (int h = 0; h < group->row_map_count; h++) {
        const row_map *map = &group->row_maps[h];
        rows[h] = firn_volume_index(grid, 0, map->yy * y + map->yz * z, map->zy * y + map->zz * z);
        if (rows[h] < rows[0])
            return false;
    }
    return true;
}

/* The sum over H of the rows of an orbit, written to all of them. `to` may be `from`. */
static void fold_rows(const factored_group *group, const size_t *rows, int count,
                      const firn_voxel *from, firn_voxel *to)
{
    for (int x = 0; x < count; x++) {
        firn_voxel sum = from[rows[0] + x];
        for (int h = 1; h < group->row_map_count; h++)
            sum += from[rows[h] + x] * group->row_maps[h].sign;
        for (int h = 0; h < group->row_map_count; h++)
            to[rows[h] + x] = sum * group->row_maps[h].sign;
    }
}

static void fold(firn_volume_grid grid, const factored_group *group, int radius,
                 const firn_voxel *from, firn_voxel *to)
{
#pragma omp parallel for schedule(dynamic)
    for (int z = -grid.reach; z <= grid.reach; z++) {
        for (int y = -grid.reach; y <= grid.reach; y++) {
            size_t rows[MAX_ROW_MAPS];
            int count = firn_row_length(radius * radius, y, z);
            if (count > 0 && leads_orbit(group, grid, y, z, rows))
                fold_rows(group, rows, count <= grid.reach ? count : grid.reach + 1, from, to);
        }
    }
}

/* Adds one turned copy of the volume, B times phase, to the voxels first ... first + count - 1 of a
 * row. */
FIRN_WIDE_CLONES static void add_turned(const turn *t, firn_volume_grid grid,
                                        const firn_voxel *volume, int first, int count, int y,
                                        int z, firn_complex phase, firn_voxel *restrict sums)
{
    int row_size = grid.reach + 1;
    ptrdiff_t section_size = (ptrdiff_t)row_size * (2 * grid.reach + 1);
    float start[3], sign[RUN], fraction[3][RUN];
    int cell[3][RUN];
    for (int axis = 0; axis < 3; axis++)
        start[axis] = t->m[axis][1] * (float)y + t->m[axis][2] * (float)z;
    for (int i = 0; i < count; i++)
        sign[i] = start[0] + t->m[0][0] * (float)(first + i) < 0 ? -1.0f : 1.0f;
    for (int axis = 0; axis < 3; axis++) {
        for (int i = 0; i < count; i++) {
            float position = sign[i] * (start[axis] + t->m[axis][0] * (float)(first + i));
            int whole = (int)position;
            cell[axis][i] = whole - ((float)whole > position);
            fraction[axis][i] = position - (float)cell[axis][i];
        }
    }
    firn_voxel straight = {phase.re, phase.re, 1, 1}, crossed = {-phase.im, phase.im, 0, 0};
    bool shifted = t->rad_per_z != 0;
    const firn_voxel *origin = volume + firn_volume_index(grid, 0, 0, 0);
    for (int i = 0; i < count; i++) {
        const firn_voxel *corner =
            origin + cell[2][i] * section_size + cell[1][i] * row_size + cell[0][i];
        voxel_pair near = *(const voxel_pair *)corner;
        voxel_pair far = *(const voxel_pair *)(corner + row_size);
        if (!t->planar) {
            corner += section_size;
            near += (*(const voxel_pair *)corner - near) * fraction[2][i];
            far += (*(const voxel_pair *)(corner + row_size) - far) * fraction[2][i];
        }
        near += (far - near) * fraction[1][i];
        firn_voxel left = {near[0], near[1], near[2], near[3]};
        firn_voxel right = {near[4], near[5], near[6], near[7]};
        firn_voxel value =
            (left + (right - left) * fraction[0][i]) * (sign[i] < 0 ? CONJUGATE : SAME);
        if (shifted)
            value =
                value * straight + (firn_voxel){value[1], value[0], value[2], value[3]} * crossed;
        sums[i] += value;
    }
}

/* The part of a row that lies in a patch. */
typedef struct {
    int y, count;
    size_t rows[MAX_ROW_MAPS];
    firn_voxel sums[RUN];
} patch_row;

static void symmetrise_patch(const factored_group *group, firn_volume_grid grid,
                             const firn_voxel *folded, int x, int y, int z, firn_voxel *sums)
{
    patch_row patch[PATCH_ROWS], *end = patch;
    for (int i = 0; i < PATCH_ROWS; i++) {
        int rest = firn_row_length(grid.radius * grid.radius, y + i, z) - x;
        if (rest <= 0 || !leads_orbit(group, grid, y + i, z, end->rows))
            continue;
        end->y = y + i;
        end->count = rest < RUN ? rest : RUN;
        memcpy(end->sums, folded + firn_volume_index(grid, x, y + i, z),
               (size_t)end->count * sizeof *sums);
        end++;
    }
    for (int g = 0; g < group->turn_count && patch < end; g++) {
        firn_complex phase = firn_phasor(group->turns[g].rad_per_z * z);
        for (patch_row *row = patch; row < end; row++)
            add_turned(&group->turns[g], grid, folded, x, row->count, row->y, z, phase, row->sums);
    }
    for (const patch_row *row = patch; row < end; row++) {
        for (int h = 0; h < group->row_map_count; h++) {
            for (int i = 0; i < row->count; i++)
                sums[row->rows[h] + x + i] = row->sums[i] * group->row_maps[h].sign;
        }
    }
}

static firn_status symmetrise(firn_padded *padded, firn_volume_grid grid,
                              const factored_group *group, firn_voxel *sums, firn_error *err)
{
    if (group->turn_count == 0) {
        fold(grid, group, grid.radius, sums, sums);
        return FIRN_OK;
    }
    firn_buffer *work = &padded->fourier->work;
    FIRN_TRY(firn_buffer_reserve(work, (int64_t)firn_volume_voxels(grid), sizeof *sums, err));
    firn_voxel *folded = work->memory;
    fold(grid, group, grid.radius + 2, sums, folded); /* corners lie up to sqrt(3) further out */
#pragma omp parallel for schedule(dynamic)
    for (int z = -grid.radius; z <= grid.radius; z++) {
        for (int x = 0; x <= grid.radius; x += RUN) {
            for (int y = -grid.radius; y <= grid.radius; y += PATCH_ROWS)
                symmetrise_patch(group, grid, folded, x, y, z, sums);
        }
    }
    return FIRN_OK;
}

firn_status firn_sums_symmetrise(firn_padded *padded, firn_volume_grid grid,
                                 const firn_matrix *operators, int operator_count, firn_sum *sums,
                                 firn_error *err)
{
    if (operator_count == 0)
        return FIRN_OK;
    factored_group group;
    firn_status status = factor_group(operators, operator_count, &group, err);
    if (status == FIRN_OK)
        status = symmetrise(padded, grid, &group, (firn_voxel *)sums, err);
    free(group.turns);
    return status;
}

firn_status firn_sums_add_copies(firn_padded *padded, firn_volume_grid grid,
                                 const firn_screw *screws, int screw_count, firn_sum *sums,
                                 firn_error *err)
{
    if (screw_count == 0)
        return FIRN_OK;
    factored_group group;
    FIRN_TRY(begin_group(screw_count, &group, err));
    for (; group.turn_count < screw_count; group.turn_count++) {
        const firn_screw *screw = &screws[group.turn_count];
        turn *t = &group.turns[group.turn_count];
        *t = turn_of(&screw->turn);
        t->rad_per_z = 2 * FIRN_PI * screw->shift_z_px / (grid.padding * grid.box_px);
    }
    firn_status status = symmetrise(padded, grid, &group, (firn_voxel *)sums, err);
    free(group.turns);
    return status;
}
