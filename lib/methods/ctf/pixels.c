#include "methods/ctf/pixels.h"

#include "base/alloc.h"

static int whole_blocks(int count)
{
    return (count + FIRN_OBSERVED_BLOCK - 1) / FIRN_OBSERVED_BLOCK * FIRN_OBSERVED_BLOCK;
}

static firn_status allocate_pixels(firn_group_pixels *pixels, int64_t capacity, firn_error *err)
{
    firn_observed_pixels *list = &pixels->list;
    float **reals[] = {&list->kx, &list->ky, &list->qx,      &list->qy,
                       &list->sx, &list->sy, &list->even_rad};
    int32_t **integers[] = {&pixels->shell, &list->source, &list->cell};
    size_t real_count = sizeof reals / sizeof *reals;
    size_t integer_count = sizeof integers / sizeof *integers;
    float *next = pixels->by_pixel =
        firn_allocate_aligned(capacity, (real_count + integer_count + 2) * sizeof(float), err);
    FIRN_TRY(firn_allocation_status(next));
    for (size_t i = 0; i < real_count; i++, next += capacity)
        *reals[i] = next;
    for (size_t i = 0; i < integer_count; i++, next += capacity)
        *integers[i] = (int32_t *)next;
    list->correction = (firn_complex *)next;
    return FIRN_OK;
}

/* Leaves out the pixels whose slopes would reach beyond the map's transform. */
static void choose_pixels(firn_group_pixels *pixels, firn_padded_shape shape, int shell_count,
                          const firn_plane *plane, const firn_optics_tables *tables)
{
    firn_observed_pixels *list = &pixels->list;
    float norm = 1 / ((float)plane->box_px * (float)plane->box_px);
    for (int from = 0; from < plane->predicted_count; from++) {
        float radius = hypotf(plane->qx[from], plane->qy[from]) / (float)shape.padding;
        int shell = (int)(radius + 0.5f), source = plane->source[from], i = list->count;
        if (shell < 1 || shell >= shell_count ||
            radius + 2 * FIRN_SLOPE_STEP > (float)shape.size / 2)
            continue;
        firn_complex factor =
            tables->correction ? tables->correction[source] : (firn_complex){1, 0};
        pixels->shell[i] = shell;
        list->source[i] = source;
        list->kx[i] = plane->kx[from];
        list->ky[i] = plane->ky[from];
        list->qx[i] = plane->qx[from];
        list->qy[i] = plane->qy[from];
        list->sx[i] = plane->sx[from];
        list->sy[i] = plane->sy[from];
        list->even_rad[i] = tables->even_aberration_rad ? tables->even_aberration_rad[source] : 0;
        list->correction[i] = firn_complex_scaled(factor, norm);
        list->count++;
    }
    list->box_px = plane->box_px;
    list->length = whole_blocks(list->count);
}

static double squared_frequency(const firn_observed_pixels *list, int i)
{
    return (double)list->sx[i] * list->sx[i] + (double)list->sy[i] * list->sy[i];
}

/* At the end of the search in defocus, the phase varies by a quarter of a radian within a ring. */
static void sort_into_rings(firn_group_pixels *pixels, double range_angstrom)
{
    firn_observed_pixels *list = &pixels->list;
    double factor = FIRN_PI * firn_wavelength_angstrom(pixels->optics->voltage_kv);
    double highest = 0, sums[FIRN_MOST_RINGS] = {0};
    int counts[FIRN_MOST_RINGS] = {0};
    for (int i = 0; i < list->count; i++)
        highest = fmax(highest, (float)(factor * squared_frequency(list, i)));
    int rings = (int)fmin(fmax(64, 4 * highest * range_angstrom), FIRN_MOST_RINGS);
    pixels->ring_count = rings;
    list->ring_pitch = whole_blocks(rings);
    list->ring_depth = 1;
    for (int i = 0; i < list->count; i++) {
        float phase = (float)(factor * squared_frequency(list, i));
        int ring = (int)fmin(phase / highest * rings, rings - 1);
        list->cell[i] = counts[ring]++ * list->ring_pitch + ring;
        sums[ring] += phase;
        if (counts[ring] > list->ring_depth)
            list->ring_depth = counts[ring];
    }
    for (int r = 0; r < rings; r++)
        pixels->ring_phase_rad[r] =
            (float)(counts[r] > 0 ? sums[r] / counts[r] : highest * (r + 0.5) / rings);
}

static firn_status fill_cells(firn_group_pixels *pixels, firn_error *err)
{
    firn_observed_pixels *list = &pixels->list;
    int64_t cells = (int64_t)list->ring_depth * list->ring_pitch;
    list->cell_sx = pixels->by_cell = firn_allocate_aligned(cells, 3 * sizeof(float), err);
    FIRN_TRY(firn_allocation_status(list->cell_sx));
    list->cell_sy = list->cell_sx + cells;
    list->cell_even_rad = list->cell_sy + cells;
    for (int i = 0; i < list->count; i++) {
        list->cell_sx[list->cell[i]] = list->sx[i];
        list->cell_sy[list->cell[i]] = list->sy[i];
        list->cell_even_rad[list->cell[i]] = list->even_rad[i];
    }
    return FIRN_OK;
}

firn_status firn_group_pixels_list(const firn_particles *particles, int group,
                                   firn_padded_shape shape, int shell_count, double range_angstrom,
                                   firn_group_pixels *out, firn_error *err)
{
    *out = (firn_group_pixels){.group = group, .optics = &particles->optics[group]};
    firn_plane *plane = NULL;
    firn_optics_tables tables;
    FIRN_TRY(
        firn_optics_tables_create(particles->optics, particles->optics_count, group, &tables, err));
    firn_status status = firn_padded_plane(shape, &out->optics->geometry, &plane, err);
    if (status == FIRN_OK)
        status = allocate_pixels(out, whole_blocks(plane->predicted_count), err);
    if (status == FIRN_OK) {
        choose_pixels(out, shape, shell_count, plane, &tables);
        sort_into_rings(out, range_angstrom);
        status = fill_cells(out, err);
    }
    firn_plane_free(plane);
    firn_optics_tables_free(&tables);
    return status;
}

void firn_group_pixels_release(firn_group_pixels *pixels)
{
    free(pixels->by_cell);
    free(pixels->by_pixel);
    *pixels = (firn_group_pixels){0};
}
