#include "cpu/spreading.h"

#include "base/alloc.h"

/* A patch is a square of pixels, which the plane's curve lists together. */
enum { PATCH_SIDE = 8 };

/* Bricks are no smaller than this share of the volume's radius. Smaller ones would read their
 * margins more often, and larger ones would leave the cache and share out badly. */
enum { BRICKS_PER_RADIUS = 6 };

/* Within a brick, patches are sorted by cell, so that what they touch stays in the nearest caches.
 */
enum { CELLS_PER_SIDE = 4, CELL_COUNT = CELLS_PER_SIDE * CELLS_PER_SIDE * CELLS_PER_SIDE };

/* Bricks of one colour have the same parity along each axis. */
enum { COLOUR_COUNT = 8 };

typedef struct {
    int32_t first, length;
    float x, y; /* its centre, in padded voxels */
} patch_outline;

typedef struct {
    int32_t slice, patch;
} piece;

typedef struct {
    const firn_plane *plane;
    const firn_slice_terms *slices;
    int slice_count, patch_count;
    patch_outline *patches;
    float side; /* of a brick */
    int reach;  /* bricks run from 0 along x, and from -reach along y and z, to reach */
    int brick_count;
    int32_t *cell_of; /* [slice][patch] */
    int64_t *ends;    /* [brick][cell], in pieces */
    piece *pieces;
} layout;

static bool same_square(const firn_plane *plane, int a, int b)
{
    return floorf(plane->kx[a] / PATCH_SIDE) == floorf(plane->kx[b] / PATCH_SIDE) &&
           floorf(plane->ky[a] / PATCH_SIDE) == floorf(plane->ky[b] / PATCH_SIDE);
}

/* Gives the distance of the farthest pixel from the centre. */
static float centre_patch(const firn_plane *plane, patch_outline *patch)
{
    const float *x = plane->qx + patch->first, *y = plane->qy + patch->first;
    float farthest = 0;
    for (int i = 0; i < patch->length; i++) {
        patch->x += x[i] / (float)patch->length;
        patch->y += y[i] / (float)patch->length;
    }
    for (int i = 0; i < patch->length; i++)
        farthest = fmaxf(farthest, hypotf(x[i] - patch->x, y[i] - patch->y));
    return farthest;
}

static firn_status cut_patches(firn_volume_grid grid, layout *l, firn_error *err)
{
    const firn_plane *plane = l->plane;
    FIRN_TRY(FIRN_ALLOCATE(l->patches, plane->count, err));
    for (int i = 0; i < plane->count; i++) {
        if (plane->insert[i] == 0)
            continue;
        if (i == 0 || plane->insert[i - 1] == 0 || !same_square(plane, i - 1, i))
            l->patches[l->patch_count++].first = i;
        l->patches[l->patch_count - 1].length++;
    }
    float radius = (float)grid.radius, farthest = 0, lift = 0;
    for (int p = 0; p < l->patch_count; p++)
        farthest = fmaxf(farthest, centre_patch(plane, &l->patches[p]));
    for (int s = 0; s < l->slice_count; s++)
        lift = fmaxf(lift, fabsf(l->slices[s].curvature) * radius * radius);
    /* What two patches write must not meet across the brick between them. */
    l->side = fmaxf(2 * (farthest + lift + 2), radius / BRICKS_PER_RADIUS);
    l->reach = (int)(radius / l->side) + 1;
    l->brick_count = (l->reach + 1) * (2 * l->reach + 1) * (2 * l->reach + 1);
    return FIRN_OK;
}

/* Gives brick * CELL_COUNT + cell. A patch near the plane x = 0 also writes to its Friedel mate's
 * side, so there each brick is one with its mate. */
static int32_t find_cell(const layout *l, const firn_slice_axes *axes, const patch_outline *patch)
{
    float at[3];
    for (int k = 0; k < 3; k++)
        at[k] = (patch->x * axes->x[k] + patch->y * axes->y[k]) * (CELLS_PER_SIDE / l->side);
    /* Counted from the first brick along y and z, whose middle one is centred on the axis. */
    int width = 2 * l->reach + 1, last = width * CELLS_PER_SIDE - 1;
    float middle = (float)(last + 1) / 2;
    int x = (int)fabsf(at[0]), y = (int)(middle + at[1]), z = (int)(middle + at[2]);
    bool before_middle = z / CELLS_PER_SIDE * width + y / CELLS_PER_SIDE < width * width / 2;
    if (x < CELLS_PER_SIDE ? before_middle : at[0] < 0) {
        y = last - y;
        z = last - z;
    }
    int brick =
        (z / CELLS_PER_SIDE * width + y / CELLS_PER_SIDE) * (l->reach + 1) + x / CELLS_PER_SIDE;
    int cell = (z % CELLS_PER_SIDE * CELLS_PER_SIDE + y % CELLS_PER_SIDE) * CELLS_PER_SIDE +
               x % CELLS_PER_SIDE;
    return brick * CELL_COUNT + cell;
}

static int colour_of(const layout *l, int brick)
{
    int row = brick / (l->reach + 1), width = 2 * l->reach + 1;
    return brick % (l->reach + 1) % 2 + row % width % 2 * 2 + row / width % 2 * 4;
}

static firn_status sort_pieces(layout *l, firn_error *err)
{
    int64_t count = (int64_t)l->slice_count * l->patch_count;
    FIRN_TRY(FIRN_ALLOCATE(l->cell_of, count, err));
    FIRN_TRY(FIRN_ALLOCATE(l->pieces, count, err));
    FIRN_TRY(FIRN_ALLOCATE(l->ends, l->brick_count * CELL_COUNT + 1, err));
#pragma omp parallel for schedule(static)
    for (int64_t s = 0; s < l->slice_count; s++)
        for (int p = 0; p < l->patch_count; p++)
            l->cell_of[s * l->patch_count + p] = find_cell(l, &l->slices[s].axes, &l->patches[p]);
    for (int64_t i = 0; i < count; i++)
        l->ends[l->cell_of[i] + 1]++;
    for (int i = 0; i < l->brick_count * CELL_COUNT; i++)
        l->ends[i + 1] += l->ends[i];
    const int32_t *cell = l->cell_of;
    for (int s = 0; s < l->slice_count; s++)
        for (int p = 0; p < l->patch_count; p++)
            l->pieces[l->ends[*cell++]++] = (piece){s, p};
    return FIRN_OK;
}

static firn_patch patch_of(const layout *l, piece which)
{
    const firn_slice_terms *slice = &l->slices[which.slice];
    int first = l->patches[which.patch].first;
    return (firn_patch){.qx = l->plane->qx + first,
                        .qy = l->plane->qy + first,
                        .re = slice->re + first,
                        .im = slice->im + first,
                        .weight = slice->weight + first,
                        .length = l->patches[which.patch].length,
                        .curvature = slice->curvature};
}

static void fill_brick(const firn_kernels *kernels, const layout *l, int brick,
                       firn_volume_grid grid, firn_sum *sums)
{
    int64_t end = l->ends[(brick + 1) * CELL_COUNT - 1];
    for (int64_t i = brick > 0 ? l->ends[brick * CELL_COUNT - 1] : 0; i < end; i++) {
        firn_patch next = patch_of(l, l->pieces[i + 1 < end ? i + 1 : i]);
        for (int at = 0; at <= next.length; at += 16) {
            __builtin_prefetch(next.re + at);
            __builtin_prefetch(next.im + at);
            __builtin_prefetch(next.weight + at);
        }
        firn_patch patch = patch_of(l, l->pieces[i]);
        kernels->spread(grid, &patch, &l->slices[l->pieces[i].slice].axes, sums);
    }
}

firn_status firn_spread_slices(const firn_kernels *kernels, const firn_plane *plane,
                               const firn_slice_terms *slices, int slice_count,
                               firn_volume_grid grid, firn_sum *sums, firn_error *err)
{
    layout l = {.plane = plane, .slices = slices, .slice_count = slice_count};
    firn_status status = cut_patches(grid, &l, err);
    if (status == FIRN_OK)
        status = sort_pieces(&l, err);
    for (int colour = 0; colour < COLOUR_COUNT && status == FIRN_OK; colour++) {
#pragma omp parallel for schedule(dynamic)
        for (int brick = 0; brick < l.brick_count; brick++)
            if (colour_of(&l, brick) == colour)
                fill_brick(kernels, &l, brick, grid, sums);
    }
    free(l.patches);
    free(l.cell_of);
    free(l.ends);
    free(l.pieces);
    return status;
}
