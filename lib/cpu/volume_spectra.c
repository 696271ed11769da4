/* Sums by shell, and the spectra of back-projected sums. */
#include <string.h>

#include "cpu/volume_state.h"
#include "volume/image_math.h"

firn_status firn_volumes_sum_rows(firn_volumes *volumes, int squared_radius, int term_count,
                                  firn_row_terms *add_row, const void *context,
                                  const double **totals, firn_error *err)
{
    int reach = firn_row_length(squared_radius, 0, 0) - 1;
    int section_count = reach < 0 ? 0 : 2 * reach + 1;
    /* The totals, then the bins of each section, in whole cache lines. */
    size_t size = ((size_t)(volumes->box_px / 2 + 1) * term_count + 7) / 8 * 8;
    FIRN_TRY(firn_buffer_reserve(&volumes->work, section_count + 1, size * sizeof(double), err));
    double *all = volumes->work.memory;
#pragma omp parallel for schedule(dynamic) num_threads(volumes->thread_count)
    for (int z = -reach; z <= reach; z++) {
        double *bins = all + (size_t)(z + reach + 1) * size;
        memset(bins, 0, size * sizeof *bins);
        int half_height = firn_row_length(squared_radius, 0, z) - 1;
        for (int y = -half_height; y <= half_height; y++)
            add_row(context, y, z, firn_row_length(squared_radius, y, z), bins);
    }
    memset(all, 0, size * sizeof *all);
    for (int section = 1; section <= section_count; section++) {
        for (size_t i = 0; i < size; i++)
            all[i] += all[section * size + i];
    }
    *totals = all;
    return FIRN_OK;
}

firn_status firn_volumes_average_rows(firn_volumes *volumes, int squared_radius,
                                      firn_row_terms *add_row, const void *context, double *means,
                                      firn_error *err)
{
    const double *totals = NULL;
    FIRN_TRY(firn_volumes_sum_rows(volumes, squared_radius, 2, add_row, context, &totals, err));
    for (int j = 0; j <= volumes->box_px / 2; j++)
        means[j] = totals[2 * j + 1] > 0 ? totals[2 * j] / totals[2 * j + 1] : 0;
    return FIRN_OK;
}

typedef struct {
    const firn_volumes *volumes;
    const firn_voxel *sums, *other_sums;
} measured_sums;

static void add_weights(const void *context, int y, int z, int count, double *bins)
{
    const measured_sums *m = context;
    const firn_voxel *row = m->sums + firn_volume_index(m->volumes->grid, 0, y, z);
    const uint16_t *half_shell = m->volumes->half_shell + y * y + z * z;
    for (int x = 0; x < count; x++) {
        double *bin = bins + 2 * firn_shell_of(half_shell[x * x]);
        bin[0] += row[x][2];
        bin[1] += 1;
    }
}

firn_status firn_volumes_mean_weights(firn_volumes *volumes, int slot, double *weights,
                                      firn_error *err)
{
    measured_sums m = {volumes, firn_volumes_gather_sums(volumes, slot), NULL};
    int radius = volumes->grid.radius;
    return firn_volumes_average_rows(volumes, radius * radius - 1, add_weights, &m, weights, err);
}

/* The padded indices that round to q, with halves away from zero. */
typedef struct {
    int first, last;
} padded_span;

static padded_span span_of(int q, firn_volume_grid grid, int lowest)
{
    int inward = grid.padding / 2, outward = (grid.padding - 1) / 2;
    int first = q * grid.padding - (q > 0 ? inward : outward);
    int last = q * grid.padding + (q < 0 ? inward : outward);
    return (padded_span){first > lowest ? first : lowest, last < grid.reach ? last : grid.reach};
}

/* Here the row is one of the unpadded grid. */
static void add_products(const void *context, int qy, int qz, int count, double *bins)
{
    const measured_sums *m = context;
    firn_volume_grid grid = m->volumes->grid;
    padded_span ys = span_of(qy, grid, -grid.reach), zs = span_of(qz, grid, -grid.reach);
    for (int qx = 0; qx < count; qx++) {
        padded_span xs = span_of(qx, grid, 0);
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
        firn_complex a = firn_weighted_mean(first, first[2]);
        firn_complex b = firn_weighted_mean(second, second[2]);
        double *bin = bins + 3 * firn_shell(qx * qx + qy * qy + qz * qz);
        bin[0] += (double)a.re * b.re + (double)a.im * b.im;
        bin[1] += (double)a.re * a.re + (double)a.im * a.im;
        bin[2] += (double)b.re * b.re + (double)b.im * b.im;
    }
}

firn_status firn_volumes_correlate_sums(firn_volumes *volumes, int slot, int other_slot,
                                        double *fsc, firn_error *err)
{
    measured_sums m = {volumes, firn_volumes_gather_sums(volumes, slot),
                       firn_volumes_gather_sums(volumes, other_slot)};
    int radius = volumes->grid.radius / volumes->padding;
    const double *totals = NULL;
    FIRN_TRY(firn_volumes_sum_rows(volumes, radius * radius, 3, add_products, &m, &totals, err));
    for (int j = 0; j <= volumes->box_px / 2; j++) {
        double norm = sqrt(totals[3 * j + 1] * totals[3 * j + 2]);
        fsc[j] = norm > 0 ? totals[3 * j] / norm : 0;
    }
    fsc[0] = 1;
    return FIRN_OK;
}
