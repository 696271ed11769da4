#include "report/pictures/miniature.h"

#include <math.h>

#include "base/alloc.h"

firn_sight firn_tile_sight(int tile, int side)
{
    ptrdiff_t x = 1, y = side, z = y * side, last = side - 1;
    if (tile == 0)
        return (firn_sight){last * (y + z), x, -y, -z};
    return tile == 1 ? (firn_sight){last * z, x, -z, y} : (firn_sight){last * (x + z), y, -z, -x};
}

firn_sampled_axis firn_sample_window(const firn_map_window *window, int most_px)
{
    int step = (window->shown_px + most_px - 1) / most_px, side = window->shown_px / step;
    return (firn_sampled_axis){side, step, window->box_px / 2 - side * step / 2};
}

firn_status firn_miniature_create(const firn_map_window *map, firn_miniature *out, firn_error *err)
{
    const double voxels_of_a_page = 2.7e6;
    firn_sampled_axis axis =
        firn_sample_window(map, (int)fmax(48, cbrt(voxels_of_a_page / map->class_count)));
    size_t side = axis.side, box = map->box_px, step = axis.step, first = axis.first + step / 2;
    out->side = axis.side;
    FIRN_TRY(FIRN_ALLOCATE(out->values, (int64_t)(side * side * side), err));
    float *to = out->values;
    for (size_t z = 0; z < side; z++)
        for (size_t y = 0; y < side; y++) {
            const float *row = map->values + ((first + z * step) * box + first + y * step) * box;
            for (size_t x = 0; x < side; x++)
                *to++ = row[first + x * step];
        }
    return FIRN_OK;
}

void firn_miniature_project(const firn_miniature *map, float *pixels)
{
    ptrdiff_t side = map->side, width = FIRN_TILES * side;
    const float *row = map->values;
    for (ptrdiff_t z = 0; z < side; z++)
        for (ptrdiff_t y = 0; y < side; y++, row += side) {
            float *along_z = pixels + (side - 1 - y) * width;
            float *along_y = pixels + (side - 1 - z) * width + side, sum = 0;
#pragma omp simd reduction(+ : sum)
            for (ptrdiff_t x = 0; x < side; x++) {
                along_z[x] += row[x];
                along_y[x] += row[x];
                sum += row[x];
            }
            along_y[side + y] = sum;
        }
}

/* Two voxels of an axis, and the share of the second. */
typedef struct {
    size_t first, second;
    float share;
} tap;

static tap tap_at(const firn_map_window *map, int index, double step)
{
    int start = map->box_px / 2 - map->shown_px / 2, last = map->box_px - 1;
    double place = start + (index + 0.5) * step - 0.5;
    if (step >= 2)
        return (tap){(size_t)lround(place - step / 4), (size_t)lround(place + step / 4), 0.5f};
    return (tap){(size_t)place, (size_t)fmin(place + 1, last), (float)(place - floor(place))};
}

static float mix(const float *row, tap x)
{
    return row[x.first] + x.share * (row[x.second] - row[x.first]);
}

firn_status firn_miniature_interpolate(const firn_map_window *map, firn_miniature *out,
                                       firn_error *err)
{
    enum { LEAST_SIDE = 40, MOST_SIDE = 96 };
    const double voxels_of_a_page = 1.2e6;
    double wanted = fmin(fmax(cbrt(voxels_of_a_page / map->class_count), LEAST_SIDE), MOST_SIDE);
    int side = out->side = (int)fmin(wanted, map->shown_px);
    FIRN_TRY(FIRN_ALLOCATE(out->values, (int64_t)side * side * side, err));
    tap taps[MOST_SIDE];
    for (int i = 0; i < side; i++)
        taps[i] = tap_at(map, i, (double)map->shown_px / side);
    size_t box = map->box_px;
    float *to = out->values;
    for (const tap *z = taps; z < taps + side; z++)
        for (const tap *y = taps; y < taps + side; y++, to += side)
            for (int corner = 0; corner < 4; corner++) {
                size_t section = corner / 2 ? z->second : z->first;
                const float *row =
                    map->values + (section * box + (corner % 2 ? y->second : y->first)) * box;
                float share =
                    (corner / 2 ? z->share : 1 - z->share) * (corner % 2 ? y->share : 1 - y->share);
                for (int x = 0; x < side && share > 0; x++)
                    to[x] += share * mix(row, taps[x]);
            }
    return FIRN_OK;
}

/* ---- The level ---- */

enum { LEVELS = 128 };

/* The split with the largest variance between its two sides (Otsu's method). */
static int best_split(const double *counts)
{
    double total = 0, moment = 0, below = 0, moment_below = 0, best = 0;
    for (int bin = 0; bin < LEVELS; bin++) {
        total += counts[bin];
        moment += bin * counts[bin];
    }
    int split = LEVELS / 2;
    for (int bin = 0; bin < LEVELS && below + counts[bin] < total; bin++) {
        below += counts[bin];
        moment_below += bin * counts[bin];
        double gap = moment_below * total - moment * below;
        if (below > 0 && gap * gap > best * below * (total - below)) {
            best = gap * gap / (below * (total - below));
            split = bin + 1;
        }
    }
    return split;
}

float firn_miniature_level(const firn_miniature *map)
{
    int count = map->side * map->side * map->side, step = count > 1 << 18 ? 37 : 1;
    float top = 0;
    for (int i = 0; i < count; i += step)
        top = map->values[i] > top ? map->values[i] : top;
    if (!(top > 1e-30f && top < 1e30f))
        return INFINITY;
    double counts[LEVELS] = {0}, negative_count = 0, negative_power = 0;
    for (int i = 0; i < count; i += step) {
        float value = map->values[i];
        counts[value > 0 ? (int)(value / top * (LEVELS - 1)) : 0]++;
        negative_count += value < 0;
        negative_power += value < 0 ? (double)value * value : 0;
    }
    /* In a sharpened map most voxels are noise, which the negative ones measure. */
    double noise = sqrt(negative_power / fmax(negative_count, 1));
    return (float)fmax((double)top * best_split(counts) / LEVELS, fmin(3.5 * noise, 0.5 * top));
}

/* ---- The surface ---- */

/* For each tile, row and column, the depth of the first voxel above the level, or the side. */
static void find_depths(const firn_miniature *map, float level, int16_t *depths)
{
    int side = map->side, last = side - 1, area = side * side;
    for (int i = 0; i < FIRN_TILES * area; i++)
        depths[i] = (int16_t)side;
    const float *row = map->values;
    for (int z = 0; z < side; z++)
        for (int y = 0; y < side; y++, row += side) {
            int16_t *from_z = &depths[(ptrdiff_t)(last - y) * side];
            int16_t *from_y = &depths[area + (last - z) * side];
            int nearest_x = -1;
#pragma omp simd reduction(max : nearest_x)
            for (int x = 0; x < side; x++) {
                bool inside = row[x] > level;
                int16_t depth_y = (int16_t)(inside ? y : side);
                int inside_x = inside ? x : -1;
                from_z[x] = (int16_t)(inside ? last - z : from_z[x]);
                from_y[x] = (int16_t)(depth_y < from_y[x] ? depth_y : from_y[x]);
                nearest_x = inside_x > nearest_x ? inside_x : nearest_x;
            }
            depths[2 * area + (last - z) * side + y] = (int16_t)(last - nearest_x);
        }
}

/* A line of sight between four columns of voxels. */
typedef struct {
    const float *corner;
    firn_sight sight;
    float across, along; /* its place between them, to the right and down */
} ray;

static float ray_value(const ray *r, ptrdiff_t offset)
{
    const float *upper = r->corner + offset, *lower = upper + r->sight.down;
    float a = upper[0] + r->across * (upper[r->sight.right] - upper[0]);
    float b = lower[0] + r->across * (lower[r->sight.right] - lower[0]);
    return a + r->along * (b - a);
}

/* Of the surface a share of a voxel before that depth, lit from the upper left. */
static float brightness(const ray *r, int depth, float before)
{
    const ptrdiff_t axes[] = {r->sight.right, r->sight.down, r->sight.away};
    ptrdiff_t inner = depth * r->sight.away, outer = inner - r->sight.away;
    float slope[3], length = 1e-30f;
    for (int a = 0; a < 3; a++) {
        slope[a] = (1 - before) * (ray_value(r, inner + axes[a]) - ray_value(r, inner - axes[a])) +
                   before * (ray_value(r, outer + axes[a]) - ray_value(r, outer - axes[a]));
        length += slope[a] * slope[a];
    }
    float facing = (0.36f * slope[0] + 0.48f * slope[1] + 0.8f * slope[2]) / sqrtf(length);
    return facing > 0 ? 0.2f + 0.8f * facing : 0.2f;
}

/* column and row are in voxels, at least one from the edge. Gives the light, or 0 for a miss. */
static uint8_t trace(const firn_miniature *map, float level, firn_sight sight,
                     const int16_t *depths, float column, float row, int32_t *voxel)
{
    int side = map->side, u = (int)column, v = (int)row, depth = side;
    for (int corner = 0; corner < 4; corner++) {
        int first = depths[(v + corner / 2) * side + u + corner % 2];
        depth = first < depth ? first : depth;
    }
    ptrdiff_t start = sight.origin + u * sight.right + v * sight.down;
    ray r = {map->values + start, sight, column - (float)u, row - (float)v};
    for (depth = depth < 2 ? 2 : depth; depth < side - 1; depth++) {
        float value = ray_value(&r, depth * sight.away);
        if (!(value > level))
            continue;
        float previous = ray_value(&r, (depth - 1) * sight.away);
        *voxel = (int32_t)(start + depth * sight.away);
        if (previous > level) /* cut open by the window */
            return 200;
        float before = (value - level) / (value - previous);
        float haze = 1.25f - 0.95f * ((float)depth - before) / (float)side;
        float light = 255 * haze * brightness(&r, depth, before);
        return light < 255 ? (uint8_t)light : 255;
    }
    return 0;
}

firn_status firn_miniature_surface(const firn_miniature *map, float level, int least_px,
                                   firn_surface *out, firn_error *err)
{
    int side = map->side > least_px ? map->side : least_px, area = map->side * map->side;
    *out = (firn_surface){.side = side};
    FIRN_TRY(FIRN_ALLOCATE(out->light, (int64_t)FIRN_TILES * side * side, err));
    FIRN_TRY(FIRN_ALLOCATE(out->voxel, (int64_t)FIRN_TILES * side * side, err));
    int16_t *depths = NULL;
    FIRN_TRY(FIRN_ALLOCATE(depths, (int64_t)FIRN_TILES * area, err));
    find_depths(map, level, depths);
    float scale = (float)map->side / (float)side, end = (float)map->side - 2;
    for (int tile = 0; tile < FIRN_TILES; tile++) {
        firn_sight sight = firn_tile_sight(tile, map->side);
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++) {
                float column = ((float)x + 0.5f) * scale - 0.5f;
                float row = ((float)y + 0.5f) * scale - 0.5f;
                int pixel = (y * FIRN_TILES + tile) * side + x;
                if (column >= 1 && column < end && row >= 1 && row < end)
                    out->light[pixel] = trace(map, level, sight, &depths[(ptrdiff_t)tile * area],
                                              column, row, &out->voxel[pixel]);
            }
    }
    free(depths);
    return FIRN_OK;
}
