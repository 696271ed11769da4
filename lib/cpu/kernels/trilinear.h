/* Kernels that read and write padded volumes by trilinear interpolation.
 *
 * Each locates a run of pixels with vector arithmetic, and visits them in a loop of its own, which
 * is short enough for many cache misses to overlap. Two values of a reference that are neighbours
 * in x are one load into a quad, which beats a hardware gather. */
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

INLINE void prefetch_rows(rows r, int64_t offset)
{
    __builtin_prefetch(r.near + offset);
    __builtin_prefetch(r.up + offset);
    __builtin_prefetch(r.back + offset);
    __builtin_prefetch(r.far + offset);
}

/* Pixels pass between lanes and quads by transposition. This is the place of a lane's quad. */
INLINE int quad_place(int lane)
{
    return lane % 4 * QUADS + lane / 4;
}

/* A pixel in each quad, at its two x: the value, and its slopes along y and z. */
typedef struct {
    floats value, along_y, along_z;
} edge;

/* Of the pixels from `at` on, those that are this item of their quad. */
INLINE edge read_edge(rows r, const cells *found, int at, int item)
{
    const int32_t *voxel = found->voxel + at + item;
    floats y = repeat_item(load(found->y + at), item), z = repeat_item(load(found->z + at), item);
    floats near = gather_quads(r.near, voxel), rise = gather_quads(r.up, voxel) - near;
    floats back = gather_quads(r.back, voxel), back_rise = gather_quads(r.far, voxel) - back;
    near += rise * y;
    floats depth = back + back_rise * y - near;
    return (edge){near + depth * z, rise + (back_rise - rise) * z, depth};
}

INLINE void read_pixels(rows r, const cells *found, int at, float *re, float *im)
{
    floats v[4];
    UNROLLED
    for (int item = 0; item < 4; item++)
        v[item] = read_edge(r, found, at, item).value;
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
    locate_tile(place, axes, &found);
    rows volume = rows_of(reference, place->grid, sizeof *reference);
    for (int i = 0; i < length; i += LANES)
        read_pixels(volume, &found, i, slice->re + i, slice->im + i);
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
            read_pixels(volume, &found, i, re, re + block);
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

INLINE floats along_row(const char *row, int64_t offset, float x)
{
    floats left = load((const float *)(row + offset));
    return left + (load((const float *)(row + offset + sizeof(firn_class_voxel))) - left) * x;
}

INLINE void prefetch_class_cell(rows r, int64_t voxel)
{
    prefetch_rows(r, voxel * (int64_t)sizeof(firn_class_voxel));
    prefetch_rows(r, (voxel + 1) * (int64_t)sizeof(firn_class_voxel));
}

static void fetch_classes(const firn_class_voxel *references, const firn_tile_place *place,
                          const firn_slice_axes *axes, firn_pair_values *slices)
{
    enum { RUN = FIRN_LANES < FIRN_OCTET ? LANES : FIRN_OCTET, AHEAD = 24 };
    int length = place->length;
    cells found;
    locate_tile(place, axes, &found);
    rows r = rows_of(references, place->grid, sizeof *references);
    for (int i = 0; i < AHEAD && i < length; i++)
        prefetch_class_cell(r, found.voxel[i]);
    for (int i = 0; i < length; i++) {
        if (i + AHEAD < length)
            prefetch_class_cell(r, found.voxel[i + AHEAD]);
        float x = found.x[i], *to = (float *)&slices[i / 2] + i % 2 * FIRN_OCTET;
        UNROLLED
        for (int first = 0; first < 2 * FIRN_OCTET; first += LANES) {
            int64_t offset = found.voxel[i] * (int64_t)sizeof *references + 4 * first;
            floats near = along_row(r.near, offset, x), back = along_row(r.back, offset, x);
            near += (along_row(r.up, offset, x) - near) * found.y[i];
            back += (along_row(r.far, offset, x) - back) * found.y[i];
            ints imaginary = (ints){EACH_QUAD(0, 1, 2, 3)} + first >= FIRN_OCTET;
            floats value = flip(near + (back - near) * found.z[i], imaginary & found.mirrored[i]);
            UNROLLED
            for (int at = first; at < first + LANES; at += RUN)
                memcpy(to + at + at / FIRN_OCTET * FIRN_OCTET, (float *)&value + at - first,
                       RUN * sizeof(float));
        }
    }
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

INLINE void deposit(char *row, quad left, quad right, float share)
{
#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
    float *both = (float *)row;
    _mm256_storeu_ps(both, _mm256_loadu_ps(both) + _mm256_set_m128(right, left) * share);
#else
    store_quad(row, load_quad(row) + left * share);
    store_quad(row + sizeof(firn_sum), load_quad(row + sizeof(firn_sum)) + right * share);
#endif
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

/* Neighbouring pixels share voxels, and a load that overlaps a recent store only in part has to
 * wait for it. So neighbours are not taken in turn. */
INLINE void deposit_all(rows r, const cells *found, const deposits *ready, int length)
{
    int64_t at = 0;
    for (; at + LANES <= length; at += LANES) {
        UNROLLED
        for (int i = 0; i < LANES; i++)
            deposit_pixel(r, found, ready, at, i % QUADS * 4 + i / QUADS);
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
    for (int i = 0; i < p.length; i++)
        prefetch_rows(r, found.voxel[i] * (int64_t)sizeof *sums);
    deposit_all(r, &found, &ready, p.length);
}

#endif
