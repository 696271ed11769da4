/* Kernels that read and write padded volumes by trilinear interpolation.
 *
 * Each locates a run of pixels with vector arithmetic, and visits them in a loop of its own, which
 * is short enough for many cache misses to overlap. Two values of a reference that are neighbours
 * in x are one load, which beats a hardware gather. */
#ifndef FIRN_CPU_KERNELS_TRILINEAR_H
#define FIRN_CPU_KERNELS_TRILINEAR_H

#include "cpu/kernels/kernels.h"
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

INLINE ints mirrored_at(const cells *found, int at)
{
    ints mirrored;
    memcpy(&mirrored, found->mirrored + at, sizeof mirrored);
    return mirrored;
}

INLINE void locate_tile(const firn_tile_place *place, const firn_slice_axes *axes, cells *found)
{
    const firn_slice_axes a = *axes;
    const firn_tile_place p = *place;
    strides step = strides_of(p.grid);
    for (int i = 0; i < p.length; i += LANES) {
        floats u = load(p.qx + i), v = load(p.qy + i);
        locate(u * a.x[0] + v * a.y[0], u * a.x[1] + v * a.y[1], u * a.x[2] + v * a.y[2], step, i,
               found);
    }
}

/* The four rows of voxels that a cell touches, as seen from the origin's cell. */
typedef struct {
    char *near, *up, *back, *far;
} rows;

INLINE rows rows_of(const void *volume, firn_volume_grid grid, int64_t voxel_bytes)
{
    strides step = strides_of(grid);
    char *origin = (char *)volume + (int64_t)firn_volume_index(grid, 0, 0, 0) * voxel_bytes;
    rows r = {origin, origin + step.y * voxel_bytes, origin + step.z * voxel_bytes,
              origin + (step.y + step.z) * voxel_bytes};
    /* Left to itself the compiler adds the strides again for every pixel. */
    __asm__("" : "+r"(r.up), "+r"(r.back), "+r"(r.far));
    return r;
}

/* Pixels pass between lanes and quads by transposition. This is the place of a lane's quad. */
INLINE int quad_place(int lane)
{
    return lane % 4 * QUADS + lane / 4;
}

/* For each pixel, the values at its two x, interpolated in y and z. */
INLINE void read_edges(rows r, const cells *found, int count, quad *edges)
{
    for (int64_t at = 0; at < count; at += LANES) {
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            int64_t offset = found->voxel[at + lane] * (int64_t)sizeof(firn_complex);
            quad near = load_quad(r.near + offset), back = load_quad(r.back + offset);
            near += (load_quad(r.up + offset) - near) * found->y[at + lane];
            back += (load_quad(r.far + offset) - back) * found->y[at + lane];
            edges[at + quad_place(lane)] = near + (back - near) * found->z[at + lane];
        }
    }
}

INLINE void finish_edges(const quad *edges, const cells *found, int at, float *re, float *im)
{
    const float *from = (const float *)(edges + at);
    floats v[4] = {load(from), load(from + LANES), load(from + 2 * LANES), load(from + 3 * LANES)};
    transpose(v);
    floats x = load(found->x + at);
    store(re, v[0] + (v[2] - v[0]) * x);
    store(im, flip(v[1] + (v[3] - v[1]) * x, mirrored_at(found, at)));
}

static void fetch(const firn_complex *reference, const firn_tile_place *place,
                  const firn_slice_axes *axes, firn_complex_tile *slice)
{
    int length = place->length;
    cells found;
    _Alignas(64) quad edges[FIRN_TILE];
    locate_tile(place, axes, &found);
    read_edges(rows_of(reference, place->grid, sizeof *reference), &found, length, edges);
    for (int i = 0; i < length; i += LANES)
        finish_edges(edges, &found, i, slice->re + i, slice->im + i);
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
                           const firn_tile_place *place, const firn_slice_axes *axes, float *values)
{
    enum { MOST_PARTS = FIRN_LANES < FIRN_OCTET ? FIRN_OCTET / LANES : 1 };
    rows volume = rows_of(reference, place->grid, sizeof *reference);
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
    _Alignas(64) quad edges[FIRN_TILE];
    for (int first = 0; first < items; first += FIRN_TILE) {
        unsigned count = items - first < FIRN_TILE ? items - first : FIRN_TILE;
        const float *qx = place->qx + first / width, *qy = place->qy + first / width;
        for (unsigned i = 0; i < count; i += LANES) {
            floats u = by_pixel(qx, i, width), v = by_pixel(qy, i, width);
            const floats *x = along_x[i / LANES % parts], *y = along_y[i / LANES % parts];
            locate(u * x[0] + v * y[0], u * x[1] + v * y[1], u * x[2] + v * y[2], step, i, &found);
        }
        read_edges(volume, &found, count, edges);
        for (unsigned i = 0; i < count; i += LANES) {
            float *re = values + 2 * (int64_t)first + 2 * i - i % block;
            finish_edges(edges, &found, i, re, re + block);
        }
    }
}

static void fetch_panel(const firn_complex *reference, const firn_tile_place *place,
                        const firn_slice_axes *axes, float *panel)
{
    fetch_together(LANES, LANES, reference, place, axes, panel);
}

static void fetch_strip(const firn_complex *reference, const firn_tile_place *place,
                        const firn_slice_axes *axes, firn_pair_values *slices)
{
    fetch_together(FIRN_OCTET, 2 * FIRN_OCTET, reference, place, axes, (float *)slices);
}

typedef struct {
    _Alignas(64) quad terms[FIRN_TILE]; /* as firn_sum, in the order of quad_place */
    float share[4][FIRN_TILE];          /* of the four rows */
} deposits;

INLINE void share_out(const cells *found, int at, floats re, floats im, floats weight,
                      deposits *out)
{
    floats y = load(found->y + at), z = load(found->z + at);
    floats terms[4] = {re, flip(im, mirrored_at(found, at)), weight, splat(0)};
    transpose(terms);
    UNROLLED
    for (int i = 0; i < 4; i++)
        store((float *)(out->terms + at) + i * LANES, terms[i]);
    store(out->share[0] + at, (1 - y) * (1 - z));
    store(out->share[1] + at, y * (1 - z));
    store(out->share[2] + at, (1 - y) * z);
    store(out->share[3] + at, y * z);
}

/* Voxels are written one by one. Neighbouring pixels share some, and a load that overlapped a
 * recent store only in part would have to wait for it. */
INLINE void deposit(char *row, quad left, quad right, float share)
{
    store_quad(row, load_quad(row) + left * share);
    store_quad(row + sizeof(firn_sum), load_quad(row + sizeof(firn_sum)) + right * share);
}

INLINE void deposit_pixel(rows r, const cells *found, const deposits *ready, int64_t at, int lane)
{
    int64_t i = at + lane, offset = found->voxel[i] * (int64_t)sizeof(firn_sum);
    quad terms = ready->terms[at + quad_place(lane)];
    quad right = terms * found->x[i], left = terms - right;
    deposit(r.near + offset, left, right, ready->share[0][i]);
    deposit(r.up + offset, left, right, ready->share[1][i]);
    deposit(r.back + offset, left, right, ready->share[2][i]);
    deposit(r.far + offset, left, right, ready->share[3][i]);
}

INLINE void deposit_all(rows r, const cells *found, const deposits *ready, int length)
{
    int64_t at = 0;
    for (; at + LANES <= length; at += LANES) {
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            deposit_pixel(r, found, ready, at, lane);
    }
    for (int lane = 0; at + lane < length; lane++)
        deposit_pixel(r, found, ready, at, lane);
}

static void scatter(const firn_tile_place *place, const firn_slice_axes *axes, firn_sum_tile *tile,
                    firn_sum *sums)
{
    int length = place->length;
    cells found;
    deposits ready;
    locate_tile(place, axes, &found);
    for (int i = 0; i < length; i += LANES) {
        share_out(&found, i, load(tile->data.re + i), load(tile->data.im + i),
                  load(tile->weight + i), &ready);
        store(tile->data.re + i, splat(0));
        store(tile->data.im + i, splat(0));
        store(tile->weight + i, splat(0));
    }
    deposit_all(rows_of(sums, place->grid, sizeof *sums), &found, &ready, length);
}

static void spread(firn_volume_grid grid, const firn_patch *patch, const firn_slice_axes *axes,
                   firn_sum *sums)
{
    const firn_slice_axes a = *axes;
    const firn_patch p = *patch;
    float beam[3];
    for (int k = 0; k < 3; k++)
        beam[k] = a.x[(k + 1) % 3] * a.y[(k + 2) % 3] - a.x[(k + 2) % 3] * a.y[(k + 1) % 3];
    float limit = p.curvature != 0 ? (float)grid.radius * (float)grid.radius : INFINITY;
    cells found;
    deposits ready;
    for (int i = 0; i < p.length; i += LANES) {
        floats u = load(p.qx + i), v = load(p.qy + i), q2 = u * u + v * v, w = q2 * p.curvature;
        floats kept = choose(q2 + w * w <= limit, splat(1), splat(0));
        w *= kept;
        locate(u * a.x[0] + v * a.y[0] + w * beam[0], u * a.x[1] + v * a.y[1] + w * beam[1],
               u * a.x[2] + v * a.y[2] + w * beam[2], strides_of(grid), i, &found);
        share_out(&found, i, kept * load(p.re + i), kept * load(p.im + i),
                  kept * load(p.weight + i), &ready);
    }
    rows r = rows_of(sums, grid, sizeof *sums);
    for (int i = 0; i < p.length; i++) {
        int64_t offset = found.voxel[i] * (int64_t)sizeof *sums;
        __builtin_prefetch(r.near + offset, 1);
        __builtin_prefetch(r.up + offset, 1);
        __builtin_prefetch(r.back + offset, 1);
        __builtin_prefetch(r.far + offset, 1);
    }
    deposit_all(r, &found, &ready, p.length);
}

#endif
