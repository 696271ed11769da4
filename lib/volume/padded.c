#include "volume/padded.h"

#include <string.h>

#include "volume/shells.h"
#include "volume/weights_math.h"

static firn_status set_up(firn_volume_grid grid, firn_padded *p, firn_error *err)
{
    int box = grid.box_px, dimensions = firn_grid_dimensions(grid);
    int radius = grid.padding * (box / 2), count = firn_squared_radius_count(box, dimensions);
    FIRN_TRY(FIRN_ALLOCATE(p->half_shell, radius * radius + 1, err));
    for (int i = 0; i <= radius * radius; i++)
        p->half_shell[i] = (uint16_t)(2 * sqrt(i) / grid.padding);
    FIRN_TRY(FIRN_ALLOCATE(p->inverse_taper, count, err));
    FIRN_TRY(FIRN_ALLOCATE(p->corner_gain, count, err));
    for (int i = 0; i < count; i++) {
        p->inverse_taper[i] = 1 / firn_interpolation_taper(sqrtf((float)i), grid);
        p->corner_gain[i] = firn_soft_step(sqrtf((float)i), (float)box / 2, FIRN_CORNER_EDGE_PX);
    }
    return firn_fourier_create_padded(box, grid.padding * box, dimensions, &p->fourier, err);
}

firn_status firn_padded_create(firn_volume_grid grid, firn_padded **out, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_status status = set_up(grid, *out, err);
    if (status != FIRN_OK) {
        firn_padded_free(*out);
        *out = NULL;
    }
    return status;
}

void firn_padded_free(firn_padded *padded)
{
    if (!padded)
        return;
    firn_fourier_free(padded->fourier);
    free(padded->half_shell);
    free(padded->inverse_taper);
    free(padded->corner_gain);
    free(padded);
}

size_t firn_padded_work_bytes(firn_volume_grid grid)
{
    size_t transform = firn_fourier_work_bytes(grid.box_px, firn_grid_ball(grid));
    size_t copy_of_sums = firn_volume_voxels(grid) * sizeof(firn_sum);
    return transform > copy_of_sums ? transform : copy_of_sums;
}

typedef struct {
    const firn_padded *padded;
    firn_volume_grid grid;
    const firn_complex *source;
    firn_complex *target;
} grid_rows;

static void store_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const grid_rows *g = context;
    firn_complex *to = g->target + firn_host_index(g->grid, 0, y, z);
    float scale = 1 / (float)(g->grid.box_px * g->grid.box_px);
    for (int x = 0; x < count; x++)
        to[x] = firn_complex_scaled(row[x], scale);
    memset(to + count, 0, (size_t)(g->grid.reach + 1 - count) * sizeof *to);
}

firn_status firn_padded_analyse(firn_padded *padded, const float *map, bool for_slices,
                                firn_volume_grid grid, firn_complex *coefficients, firn_error *err)
{
#pragma omp parallel for schedule(static) if (!grid.planar)
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        if (row.length == 0)
            memset(coefficients + row.first, 0, (size_t)(grid.reach + 1) * sizeof *coefficients);
    }
    return firn_fourier_forward_to(padded->fourier, map, for_slices ? padded->inverse_taper : NULL,
                                   firn_grid_ball(grid), store_row,
                                   &(grid_rows){.grid = grid, .target = coefficients}, err);
}

/* The mean of the map, weighted by 1 - corner_gain. */
static float corner_mean(const firn_padded *padded, int box, int depth, const float *map)
{
    int centre = box / 2;
    double sum = 0, weight = 0;
#pragma omp parallel for ordered schedule(static, 1) if (depth > 1)
    for (int section = 0; section < depth; section++) {
        double own_sum = 0, own_weight = 0;
        for (int y = -centre, z = section - depth / 2; y < box - centre; y++) {
            const float *gain = padded->corner_gain + y * y + z * z;
            const float *row = map + ((size_t)section * box + (size_t)(y + centre)) * box;
            for (int x = firn_row_length(centre * centre - 1, y, z); x <= centre; x++) {
                double share = 1 - gain[x * x];
                bool mirrored = x > 0 && centre + x < box;
                own_sum += share * (row[centre - x] + (mirrored ? row[centre + x] : 0));
                own_weight += mirrored ? 2 * share : share;
            }
        }
#pragma omp ordered
        {
            sum += own_sum;
            weight += own_weight;
        }
    }
    return weight > 0 ? (float)(sum / weight) : 0;
}

/* The voxel at r from the centre becomes gain times its value plus offset, both indexed by r^2. */
typedef struct {
    float gain, offset;
} radial_step;

firn_status firn_padded_synthesise_from(firn_padded *padded, firn_volume_grid grid,
                                        firn_row_visitor *fill, const void *context, bool tapered,
                                        float *map, firn_error *err)
{
    FIRN_TRY(
        firn_fourier_inverse_from(padded->fourier, firn_grid_ball(grid), fill, context, map, err));
    int box = grid.box_px, centre = box / 2, depth = grid.planar ? 1 : box;
    int count = firn_squared_radius_count(box, firn_grid_dimensions(grid));
    float mean = corner_mean(padded, box, depth, map);
    radial_step *steps = NULL;
    FIRN_TRY(FIRN_ALLOCATE(steps, count, err));
    for (int i = 0; i < count; i++) {
        float kept = padded->corner_gain[i];
        float scale = (float)(box * box) * (tapered ? padded->inverse_taper[i] : 1);
        steps[i] = (radial_step){kept * scale, (1 - kept) * mean * scale};
    }
#pragma omp parallel for schedule(static) if (depth > 1)
    for (int line = 0; line < box * depth; line++) {
        int y = line % box - centre, z = line / box - depth / 2;
        const radial_step *row_steps = steps + y * y + z * z;
        float *row = map + (size_t)line * box + centre;
        for (int x = -centre; x < box - centre; x++)
            row[x] = row[x] * row_steps[x * x].gain + row_steps[x * x].offset;
    }
    free(steps);
    return FIRN_OK;
}

static void load_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const grid_rows *g = context;
    memcpy(row, g->source + firn_host_index(g->grid, 0, y, z), (size_t)count * sizeof *row);
}

firn_status firn_padded_synthesise(firn_padded *padded, firn_volume_grid grid,
                                   const firn_complex *coefficients, float *map, firn_error *err)
{
    return firn_padded_synthesise_from(padded, grid, load_row,
                                       &(grid_rows){.grid = grid, .source = coefficients}, false,
                                       map, err);
}

static void add_power(const void *context, int y, int z, int count, double *bins)
{
    const grid_rows *g = context;
    const firn_complex *row = g->source + firn_host_index(g->grid, 0, y, z);
    const uint16_t *half_shell = g->padded->half_shell + y * y + z * z;
    for (int x = 0; x < count; x++) {
        double *bin = bins + 2 * firn_shell_of(half_shell[x * x]);
        bin[0] += firn_power_of(row[x]);
        bin[1] += 2; /* real components */
    }
}

void firn_padded_power(const firn_padded *padded, firn_volume_grid grid,
                       const firn_complex *coefficients, double *power)
{
    firn_average_rows(firn_grid_ball(grid), add_power,
                      &(grid_rows){padded, grid, .source = coefficients}, grid.box_px / 2 + 1,
                      power);
}

typedef struct {
    firn_volume_grid grid;
    const float *weights;
    firn_complex *coefficients;
} weighing;

static void weigh_row(const void *context, int y, int z, int count, double *bins)
{
    const weighing *w = context;
    firn_complex *row = w->coefficients + firn_host_index(w->grid, 0, y, z);
    for (int x = 0; x < count; x++) {
        float weight = firn_weight_at(w->weights, w->grid, x, y, z);
        double *bin = bins + 2 * firn_padded_shell(x * x + y * y + z * z, w->grid.padding);
        row[x] = firn_complex_scaled(row[x], weight);
        bin[0] += firn_power_of(row[x]);
        bin[1] += weight;
    }
}

void firn_padded_weigh(firn_volume_grid grid, const float *weights, firn_complex *coefficients,
                       double *power)
{
    int shell_count = grid.box_px / 2 + 1;
    double bins[shell_count][2];
    firn_sum_rows(firn_grid_ball(grid), weigh_row, &(weighing){grid, weights, coefficients},
                  2 * shell_count, (double *)bins);
    for (int j = 0; j < shell_count; j++)
        power[j] = firn_weighted_power(bins[j][0], bins[j][1]);
}

void firn_padded_filter(firn_volume_grid grid, const firn_reference_filter *filter,
                        firn_complex *coefficients)
{
    int hole = filter->zero_radius < grid.radius ? filter->zero_radius : grid.radius;
#pragma omp parallel for schedule(static, 16) if (!grid.planar)
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        firn_complex *values = coefficients + row.first;
        float gain = filter->axial_gain ? filter->axial_gain[abs(row.z)] : 1;
        int first = hole < 0 ? 0 : firn_row_length(hole * hole, row.y, row.z);
        memset(values, 0, (size_t)first * sizeof *values);
        for (int x = first; gain != 1 && x < row.length; x++)
            values[x] = firn_complex_scaled(values[x], gain);
    }
}
