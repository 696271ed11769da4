/* Kernels that read and write padded volumes by trilinear interpolation.
 *
 * Each first locates a run of pixels with vector arithmetic, and then visits them. Two voxels that
 * are neighbours in x are one load, which beats a hardware gather. */
#ifndef FIRN_CPU_KERNELS_TRILINEAR_H
#define FIRN_CPU_KERNELS_TRILINEAR_H

#include "cpu/kernels.h"
#include "cpu/kernels/simd.h"

typedef struct {
    _Alignas(64) int32_t voxel[FIRN_TILE];          /* the lowest corner, counted from the origin */
    float x[FIRN_TILE], y[FIRN_TILE], z[FIRN_TILE]; /* the way from there, 0 to 1 */
    int32_t mirrored[FIRN_TILE]; /* a sign bit where the Friedel mate stands in */
} cells;

typedef struct {
    int32_t y, z; /* in voxels */
} strides;

INLINE strides strides_of(firn_volume_grid grid)
{
    return (strides){grid.reach + 1, (grid.reach + 1) * (2 * grid.reach + 1)};
}

INLINE void locate(floats x, floats y, floats z, strides step, int at, cells *found)
{
    ints mirrored = sign_bits(x);
    x = flip(x, mirrored);
    y = flip(y, mirrored);
    z = flip(z, mirrored);
    floats x0 = round_down(x), y0 = round_down(y), z0 = round_down(z);
    /* An offset within one plane of the volume is exact in single precision. */
    ints voxel = to_ints(x0 + y0 * (float)step.y) + to_ints(z0) * step.z;
    memcpy(found->voxel + at, &voxel, sizeof voxel);
    memcpy(found->mirrored + at, &mirrored, sizeof mirrored);
    store(found->x + at, x - x0);
    store(found->y + at, y - y0);
    store(found->z + at, z - z0);
}

INLINE void locate_tile(const firn_tile_place *place, const firn_axes *axes, cells *found)
{
    const firn_axes a = *axes;
    const firn_tile_place p = *place;
    strides step = strides_of(p.grid);
    for (int i = 0; i < p.length; i += LANES) {
        floats u = load(p.qx + i), v = load(p.qy + i);
        locate(u * a.x[0] + v * a.y[0], u * a.x[1] + v * a.y[1], u * a.x[2] + v * a.y[2], step, i,
               found);
    }
}

INLINE floats between(floats from, floats to, floats way)
{
    return from + (to - from) * way;
}

/* For one pixel of each quad: the values at its two x, interpolated in y and z. */
INLINE floats read_edges(const firn_complex *origin, strides step, const int32_t *voxel, floats y,
                         floats z)
{
    const float *corner[QUADS];
    UNROLLED
    for (int i = 0; i < QUADS; i++)
        corner[i] = &origin[voxel[4 * i]].re;
    int64_t up = 2 * (int64_t)step.y, back = 2 * (int64_t)step.z;
    return between(between(load_quads(corner, 0), load_quads(corner, up), y),
                   between(load_quads(corner, back), load_quads(corner, back + up), y), z);
}

INLINE void interpolate(const firn_complex *origin, strides step, const cells *found, int at,
                        float *re, float *im)
{
    floats x = load(found->x + at), y = load(found->y + at), z = load(found->z + at);
    const int32_t *voxel = found->voxel + at;
    floats edges[4] = {
        read_edges(origin, step, voxel, SHUFFLE(y, y, 0, 0, 0, 0), SHUFFLE(z, z, 0, 0, 0, 0)),
        read_edges(origin, step, voxel + 1, SHUFFLE(y, y, 1, 1, 1, 1), SHUFFLE(z, z, 1, 1, 1, 1)),
        read_edges(origin, step, voxel + 2, SHUFFLE(y, y, 2, 2, 2, 2), SHUFFLE(z, z, 2, 2, 2, 2)),
        read_edges(origin, step, voxel + 3, SHUFFLE(y, y, 3, 3, 3, 3), SHUFFLE(z, z, 3, 3, 3, 3))};
    transpose(edges);
    ints mirrored;
    memcpy(&mirrored, found->mirrored + at, sizeof mirrored);
    store(re, between(edges[0], edges[2], x));
    store(im, flip(between(edges[1], edges[3], x), mirrored));
}

static void fetch(const firn_complex *reference, const firn_tile_place *place,
                  const firn_axes *axes, firn_complex_tile *slice)
{
    const firn_complex *origin = reference + firn_volume_index(place->grid, 0, 0, 0);
    strides step = strides_of(place->grid);
    cells found;
    locate_tile(place, axes, &found);
    for (int i = 0, length = place->length; i < length; i += LANES)
        interpolate(origin, step, &found, i, slice->re + i, slice->im + i);
}

/* The value of its own pixel in each lane, where `width` consecutive items share a pixel. */
INLINE floats by_pixel(const float *values, int item, int width)
{
    floats value = splat(values[item / width]);
    if (LANES <= width)
        return value;
    ints lane = {EACH_QUAD(0, 1, 2, 3)};
    return choose(lane < width, value, splat(values[item / width + 1]));
}

/* Fetches the items [pixel][orientation] for `width` orientations. Each block of items is written
 * as its real parts and then its imaginary parts. */
INLINE void fetch_together(int width, int block, const firn_complex *reference,
                           const firn_tile_place *place, const firn_axes *axes, float *values)
{
    enum { MOST_PARTS = FIRN_LANES < FIRN_OCTET ? FIRN_OCTET / LANES : 1 };
    const firn_complex *origin = reference + firn_volume_index(place->grid, 0, 0, 0);
    strides step = strides_of(place->grid);
    int parts = width > LANES ? width / LANES : 1, items = place->length * width;
    floats along_x[MOST_PARTS][3] = {0}, along_y[MOST_PARTS][3] = {0};
    for (int i = 0; i < parts * LANES; i++) {
        for (int axis = 0; axis < 3; axis++) {
            along_x[i / LANES][axis][i % LANES] = axes[i % width].x[axis];
            along_y[i / LANES][axis][i % LANES] = axes[i % width].y[axis];
        }
    }
    cells found;
    for (int first = 0; first < items; first += FIRN_TILE) {
        unsigned count = items - first < FIRN_TILE ? items - first : FIRN_TILE;
        const float *qx = place->qx + first / width, *qy = place->qy + first / width;
        for (unsigned i = 0; i < count; i += LANES) {
            floats u = by_pixel(qx, i, width), v = by_pixel(qy, i, width);
            const floats *x = along_x[i / LANES % parts], *y = along_y[i / LANES % parts];
            locate(u * x[0] + v * y[0], u * x[1] + v * y[1], u * x[2] + v * y[2], step, i, &found);
        }
        for (unsigned i = 0; i < count; i += LANES) {
            float *re = values + 2 * (int64_t)first + 2 * i - i % block;
            interpolate(origin, step, &found, i, re, re + block);
        }
    }
}

static void fetch_panel(const firn_complex *reference, const firn_tile_place *place,
                        const firn_axes *axes, float *panel)
{
    fetch_together(LANES, LANES, reference, place, axes, panel);
}

static void fetch_strip(const firn_complex *reference, const firn_tile_place *place,
                        const firn_axes *axes, firn_pair_values *slices)
{
    fetch_together(FIRN_OCTET, 2 * FIRN_OCTET, reference, place, axes, (float *)slices);
}

/* Two voxels of sums that are neighbours in x. */
typedef float voxel_pair __attribute__((vector_size(32), aligned(16), may_alias));

typedef struct {
    _Alignas(64) quad edge[FIRN_TILE][2]; /* a pixel's terms, shared between its two x */
    float share[4][FIRN_TILE];            /* of the four edges of its cell */
} deposits;

INLINE void share_out(const cells *found, int at, firn_sum_tile *tile, deposits *out)
{
    floats x = load(found->x + at), y = load(found->y + at), z = load(found->z + at);
    ints mirrored;
    memcpy(&mirrored, found->mirrored + at, sizeof mirrored);
    floats re = load(tile->data.re + at), im = flip(load(tile->data.im + at), mirrored);
    floats weight = load(tile->weight + at), zero = splat(0);
    store(tile->data.re + at, zero);
    store(tile->data.im + at, zero);
    store(tile->weight + at, zero);
    UNROLLED
    for (int side = 0; side < 2; side++) {
        floats share = side ? x : 1 - x;
        floats terms[4] = {re * share, im * share, weight * share, zero};
        transpose(terms);
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            out->edge[at + lane][side] = quad_of(terms[lane % 4], lane / 4);
    }
    store(out->share[0] + at, (1 - y) * (1 - z));
    store(out->share[1] + at, y * (1 - z));
    store(out->share[2] + at, (1 - y) * z);
    store(out->share[3] + at, y * z);
}

static void scatter(const firn_tile_place *place, const firn_axes *axes, firn_sum_tile *tile,
                    firn_sum *sums)
{
    firn_sum *origin = sums + firn_volume_index(place->grid, 0, 0, 0);
    strides step = strides_of(place->grid);
    int length = place->length;
    cells found;
    deposits ready;
    locate_tile(place, axes, &found);
    for (int i = 0; i < length; i += LANES)
        share_out(&found, i, tile, &ready);
    /* Neighbouring pixels overlap in part, and a load that overlaps a recent store in part must
     * wait for it. Taking every eighth pixel in turn keeps them apart. */
    for (int start = 0; start < 8; start++) {
        for (int i = start; i < length; i += 8) {
            firn_sum *corner = origin + found.voxel[i];
            voxel_pair edge = *(const voxel_pair *)ready.edge[i];
            *(voxel_pair *)corner += edge * ready.share[0][i];
            *(voxel_pair *)(corner + step.y) += edge * ready.share[1][i];
            *(voxel_pair *)(corner + step.z) += edge * ready.share[2][i];
            *(voxel_pair *)(corner + step.z + step.y) += edge * ready.share[3][i];
        }
    }
}

#endif
