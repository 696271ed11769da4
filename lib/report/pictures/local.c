/* A map in the colours of its local resolution. */
#include <math.h>

#include "base/alloc.h"
#include "base/sort.h"
#include "report/pictures/pictures.h"
#include "report/plot/chart.h"
#include "report/plot/ramp.h"

typedef struct {
    firn_miniature map, resolution, mask;
    float level;
} miniatures;

static bool is_counted(const miniatures *m, int voxel)
{
    bool inside = m->mask.values ? m->mask.values[voxel] > 0.5f : m->map.values[voxel] > m->level;
    return inside && m->resolution.values[voxel] > 0 && m->resolution.values[voxel] < 999;
}

/* From an even sample of the voxels. Leaves the median 0 if none counts. */
static firn_status find_figures(const miniatures *m, firn_local_pictures *out, firn_error *err)
{
    enum { SAMPLE = 20000 };
    int voxels = m->map.side * m->map.side * m->map.side, total = 0, count = 0;
    for (int i = 0; i < voxels; i++)
        total += is_counted(m, i);
    if (total == 0)
        return FIRN_OK;
    double *values = NULL;
    FIRN_TRY(FIRN_ALLOCATE(values, SAMPLE, err));
    for (int i = 0, seen = 0; i < voxels; i++)
        if (is_counted(m, i) && seen++ % (total / SAMPLE + 1) == 0)
            values[count++] = m->resolution.values[i];
    firn_sort_reals(values, count);
    out->best_angstrom = values[count / 50];
    out->median_angstrom = values[count / 2];
    out->worst_angstrom = values[count - 1 - count / 50];
    firn_chart_histogram(values, count, FIRN_LOCAL_BINS, out->bin_angstrom, out->bin_percent);
    for (int bin = 0; bin < FIRN_LOCAL_BINS; bin++)
        out->bin_percent[bin] *= 100.0 / count;
    free(values);
    return FIRN_OK;
}

static firn_status append_coloured(const firn_surface *strip, const miniatures *m,
                                   const firn_local_pictures *range, firn_text *address,
                                   firn_error *err)
{
    int count = FIRN_TILES * strip->side * strip->side;
    double span = fmax(range->worst_angstrom - range->best_angstrom, 1e-3);
    uint8_t *pixels = NULL;
    FIRN_TRY(FIRN_ALLOCATE(pixels, (int64_t)3 * count, err));
    for (int i = 0; i < count; i++) {
        if (strip->light[i] == 0)
            continue;
        float angstrom = m->resolution.values[strip->voxel[i]];
        uint32_t rgb = 0x707070;
        if (angstrom > 0)
            rgb = firn_ramp_rgb(FIRN_RAMP_BLUE_RED, (angstrom - range->best_angstrom) / span);
        for (int c = 0; c < 3; c++)
            pixels[3 * i + c] = (uint8_t)((rgb >> (16 - 8 * c) & 255) * strip->light[i] / 255);
    }
    firn_status status = firn_picture_append(
        &(firn_picture){FIRN_TILES * strip->side, strip->side, 3, pixels}, address, err);
    free(pixels);
    return status;
}

/* Refills a strip with the central slices, which are bright where the map is above the level. */
static void cut_slices(const miniatures *m, firn_surface *strip)
{
    int side = strip->side = m->map.side;
    for (int tile = 0; tile < FIRN_TILES; tile++) {
        firn_sight sight = firn_tile_sight(tile, side);
        ptrdiff_t plane = sight.origin + (sight.away > 0 ? side / 2 : (side - 1) / 2) * sight.away;
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++) {
                int pixel = (y * FIRN_TILES + tile) * side + x;
                strip->voxel[pixel] = (int32_t)(plane + x * sight.right + y * sight.down);
                float share = 1.5f * m->map.values[strip->voxel[pixel]] / m->level - 0.5f;
                strip->light[pixel] = (uint8_t)(255 * fminf(fmaxf(share, 0), 1));
            }
    }
}

static firn_status draw(const miniatures *m, firn_local_pictures *out, firn_error *err)
{
    FIRN_TRY(find_figures(m, out, err));
    if (out->median_angstrom == 0)
        return FIRN_OK;
    firn_surface strip;
    firn_status status = firn_miniature_surface(&m->map, m->level, 200, &strip, err);
    if (status == FIRN_OK)
        status = append_coloured(&strip, m, out, &out->surface, err);
    if (status == FIRN_OK) {
        cut_slices(m, &strip);
        status = append_coloured(&strip, m, out, &out->slices, err);
    }
    free(strip.light);
    free(strip.voxel);
    return status;
}

firn_status firn_draw_local_resolution(const firn_map_window *map, const float *resolution_angstrom,
                                       const float *mask, firn_local_pictures *pictures,
                                       firn_error *err)
{
    miniatures m = {0};
    firn_map_window other = *map;
    firn_status status = firn_miniature_create(map, &m.map, err);
    other.values = resolution_angstrom;
    if (status == FIRN_OK)
        status = firn_miniature_create(&other, &m.resolution, err);
    other.values = mask;
    if (status == FIRN_OK && mask)
        status = firn_miniature_create(&other, &m.mask, err);
    if (status == FIRN_OK) {
        m.level = firn_miniature_level(&m.map);
        status = draw(&m, pictures, err);
    }
    free(m.map.values);
    free(m.resolution.values);
    free(m.mask.values);
    return status;
}

void firn_local_pictures_release(firn_local_pictures *pictures)
{
    firn_text_free(&pictures->surface);
    firn_text_free(&pictures->slices);
}
