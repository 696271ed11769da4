#include "volume/reconstruction/sums.h"

#include "volume/shells.h"

void firn_sums_add_mates(firn_volume_grid grid, firn_sum *sums)
{
    int64_t last = firn_host_row_count(grid) - 1;
#pragma omp parallel for schedule(static) if (!grid.planar)
    for (int64_t number = 0; number < last / 2; number++) {
        firn_sum *here = sums + number * (grid.reach + 1);
        firn_sum *mate = sums + (last - number) * (grid.reach + 1);
        *here =
            (firn_sum){here->re + mate->re, here->im - mate->im, here->weight + mate->weight, 0};
        *mate = (firn_sum){here->re, -here->im, here->weight, 0};
    }
}

void firn_sums_join(firn_volume_grid grid, int shell, firn_sum *first, firn_sum *second)
{
    firn_voxel *a = (firn_voxel *)first, *b = (firn_voxel *)second;
    int radius = grid.padding * shell, reach = radius < grid.reach ? radius : grid.reach;
#pragma omp parallel for schedule(dynamic)
    for (int z = -reach; z <= reach; z++) {
        for (int y = -reach; y <= reach; y++) {
            int count = firn_row_length(radius * radius, y, z);
            size_t row = firn_volume_index(grid, 0, y, z);
            for (int x = 0; x < count && x <= reach; x++)
                a[row + x] = b[row + x] = (a[row + x] + b[row + x]) * 0.5f;
        }
    }
}

typedef struct {
    const firn_padded *padded;
    firn_volume_grid grid;
    const firn_voxel *sums, *other_sums;
} measured_sums;

static void add_weights(const void *context, int y, int z, int count, double *bins)
{
    const measured_sums *m = context;
    const firn_voxel *row = m->sums + firn_host_index(m->grid, 0, y, z);
    const uint16_t *half_shell = m->padded->half_shell + y * y + z * z;
    for (int x = 0; x < count; x++) {
        double *bin = bins + 2 * firn_shell_of(half_shell[x * x]);
        bin[0] += row[x][2];
        bin[1] += 1;
    }
}

void firn_sums_mean_weights(const firn_padded *padded, firn_volume_grid grid, const firn_sum *sums,
                            double *weights)
{
    measured_sums m = {padded, grid, (const firn_voxel *)sums, NULL};
    firn_average_rows(firn_grid_inner_ball(grid), add_weights, &m, grid.box_px / 2 + 1, weights);
}

void firn_sums_variance(const firn_padded *padded, firn_volume_grid grid, const firn_sum *sums,
                        double *variance)
{
    firn_sums_mean_weights(padded, grid, sums, variance);
    for (int j = 0; j <= grid.box_px / 2; j++)
        if (variance[j] != 0)
            variance[j] = 1 / (firn_grid_oversampling(grid) * variance[j]);
}

/* Here the row is one of the unpadded grid. */
static void add_products(const void *context, int qy, int qz, int count, double *bins)
{
    const measured_sums *m = context;
    firn_volume_grid grid = m->grid;
    firn_padded_span ys = firn_padded_span_of(qy, grid, -grid.reach),
                     zs = firn_padded_span_of(qz, grid, -grid.reach);
    for (int qx = 0; qx < count; qx++) {
        firn_padded_span xs = firn_padded_span_of(qx, grid, 0);
        firn_voxel first = {0}, second = {0};
        for (int z = zs.first; z <= zs.last; z++) {
            for (int y = ys.first; y <= ys.last; y++) {
                size_t row = firn_volume_index(grid, 0, y, z);
                for (int x = xs.first; x <= xs.last; x++) {
                    first += m->sums[row + x];
                    second += m->other_sums[row + x];
                }
            }
        }
        firn_fsc_add(firn_weighted_mean(first, first[2]), firn_weighted_mean(second, second[2]),
                     bins + FIRN_FSC_BINS * firn_shell(qx * qx + qy * qy + qz * qz));
    }
}

void firn_sums_correlate(firn_volume_grid grid, const firn_sum *first, const firn_sum *second,
                         double *fsc)
{
    measured_sums m = {NULL, grid, (const firn_voxel *)first, (const firn_voxel *)second};
    int radius = grid.radius / grid.padding, shell_count = grid.box_px / 2 + 1;
    double bins[FIRN_FSC_BINS * shell_count];
    firn_sum_rows((firn_ball){radius * radius, -radius, radius, false}, add_products, &m,
                  FIRN_FSC_BINS * shell_count, bins);
    firn_fsc_from_bins(bins, FIRN_FSC_BINS, shell_count, fsc);
}
