#include "methods/class2d/average.h"

#include <assert.h>

#include "base/alloc.h"

/* padding^3 for a map, and padding^2 for an image. */
static double voxels_per_cell(firn_volume_grid grid)
{
    return grid.padding * grid.padding * (grid.planar ? 1 : grid.padding);
}

void firn_sums_add_mates(firn_volume_grid grid, firn_sum *sums)
{
    int64_t last = firn_host_row_count(grid) - 1;
    for (int64_t number = 0; number < last / 2; number++) {
        firn_sum *here = sums + number * (grid.reach + 1);
        firn_sum *mate = sums + (last - number) * (grid.reach + 1);
        *here =
            (firn_sum){here->re + mate->re, here->im - mate->im, here->weight + mate->weight, 0};
        *mate = (firn_sum){here->re, -here->im, here->weight, 0};
    }
}

/* The shell means, over r < radius, of W; or, given a prior, of whether W outweighs it. */
static firn_status inner_means(firn_volume_grid grid, const firn_sum *sums, const double *tau2,
                               double *means, firn_error *err)
{
    int shells = grid.box_px / 2 + 1;
    double *bins = NULL, cell = voxels_per_cell(grid);
    FIRN_TRY(FIRN_ALLOCATE(bins, (int64_t)2 * shells, err));
#pragma omp parallel for schedule(static, 16) reduction(+ : bins[:2 * shells]) if (!grid.planar)
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.inner; x++) {
            int shell = firn_host_shell(grid, row, x);
            double weight = sums[row.first + x].weight;
            bins[shell] += tau2 ? cell * tau2[shell] * weight >= 1 : weight;
            bins[shells + shell]++;
        }
    }
    for (int j = 0; j < shells; j++)
        means[j] = bins[shells + j] > 0 ? bins[j] / bins[shells + j] : 0;
    free(bins);
    return FIRN_OK;
}

firn_status firn_sums_variance(firn_volume_grid grid, const firn_sum *sums, double *variance,
                               firn_error *err)
{
    FIRN_TRY(inner_means(grid, sums, NULL, variance, err));
    for (int j = 0; j <= grid.box_px / 2; j++)
        if (variance[j] != 0)
            variance[j] = 1 / (voxels_per_cell(grid) * variance[j]);
    return FIRN_OK;
}

firn_status firn_sums_completeness(firn_volume_grid grid, const firn_sum *sums, const double *tau2,
                                   double *completeness, firn_error *err)
{
    return inner_means(grid, sums, tau2, completeness, err);
}

void firn_sums_regularise(firn_volume_grid grid, const double *tau2, firn_sum *sums)
{
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.inner; x++) {
            int shell = firn_host_shell(grid, row, x);
            float *weight = &sums[row.first + x].weight;
            *weight =
                firn_regularised_weight(*weight, voxels_per_cell(grid) * tau2[shell], shell, 1);
        }
    }
}

/* floor(r / padding), with the rim in the last band. */
static int band_of(firn_volume_grid grid, firn_host_row row, int x)
{
    double radius = sqrt(firn_host_squared_radius(row, x));
    return (int)fmin(radius, grid.radius - 1) / grid.padding;
}

/* A weight is at least a thousandth of its band's mean. */
firn_status firn_sums_divide(firn_volume_grid grid, const firn_sum *sums,
                             firn_complex *coefficients, firn_error *err)
{
    struct {
        double sum, count;
    } *bands = NULL;
    FIRN_TRY(FIRN_ALLOCATE(bands, grid.box_px / 2 + 1, err));
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.inner; x++) {
            int band = band_of(grid, row, x);
            bands[band].sum += sums[row.first + x].weight;
            bands[band].count++;
        }
    }
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.length; x++) {
            int band = band_of(grid, row, x);
            firn_sum sum = sums[row.first + x];
            float weight = fmaxf(sum.weight, (float)(bands[band].sum / bands[band].count / 1000));
            coefficients[row.first + x] = weight > 0
                                              ? (firn_complex){sum.re / weight, sum.im / weight}
                                              : (firn_complex){0, 0};
        }
    }
    free(bands);
    return FIRN_OK;
}

/* ---- Iterative gridding ---- */

typedef struct {
    firn_volume_grid grid; /* of the convolution */
    firn_padded *convolver;
    float *factors, *blob, *image;
} gridding;

static firn_status start_gridding(firn_volume_grid grid, double class_weight, gridding *g,
                                  firn_error *err)
{
    int64_t side = g->grid.box_px;
    FIRN_TRY(FIRN_ALLOCATE(g->factors, firn_host_voxels(grid), err));
    FIRN_TRY(FIRN_ALLOCATE(g->blob, side * side, err));
    FIRN_TRY(FIRN_ALLOCATE(g->image, side * side, err));
    for (int number = 0; number < firn_host_row_count(grid); number++) {
        firn_host_row row = firn_host_row_at(grid, number);
        for (int x = 0; x < row.inner; x++)
            g->factors[row.first + x] = (float)(1 / class_weight);
    }
    for (int64_t i = 0; i < side * side; i++) {
        int64_t x = i % side - grid.reach, y = i / side - grid.reach;
        g->blob[i] = firn_blob_transform(sqrtf((float)(x * x + y * y)), grid);
    }
    return FIRN_OK;
}

static firn_status improve_factors(const gridding *g, const firn_sum *sums, firn_complex *work,
                                   firn_error *err)
{
    int64_t count = firn_host_voxels(g->grid), pixels = (int64_t)g->grid.box_px * g->grid.box_px;
    for (int64_t i = 0; i < count; i++)
        work[i] = (firn_complex){g->factors[i] * sums[i].weight, 0};
    FIRN_TRY(firn_padded_synthesise(g->convolver, g->grid, work, g->image, err));
    for (int64_t i = 0; i < pixels; i++)
        g->image[i] *= g->blob[i];
    FIRN_TRY(firn_padded_analyse(g->convolver, g->image, false, g->grid, work, err));
    for (int64_t i = 0; i < count; i++)
        g->factors[i] /= fmaxf(FIRN_GRIDDING_FLOOR, hypotf(work[i].re, work[i].im));
    return FIRN_OK;
}

firn_status firn_sums_compensate(firn_volume_grid grid, const firn_sum *sums, double class_weight,
                                 firn_padded *convolver, firn_complex *coefficients,
                                 firn_error *err)
{
    assert(grid.planar);
    gridding g = {.grid = firn_gridding_grid(grid), .convolver = convolver};
    firn_status status = start_gridding(grid, class_weight, &g, err);
    for (int round = 0; status == FIRN_OK && round < FIRN_GRIDDING_ROUNDS; round++)
        status = improve_factors(&g, sums, coefficients, err);
    for (int64_t i = 0; status == FIRN_OK && i < firn_host_voxels(grid); i++)
        coefficients[i] = (firn_complex){g.factors[i] * sums[i].re, g.factors[i] * sums[i].im};
    free(g.factors);
    free(g.blob);
    free(g.image);
    return status;
}
