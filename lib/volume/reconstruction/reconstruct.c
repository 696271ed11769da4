/* From sums to Fourier coefficients: the prior, and the two ways to undo the weights. */
#include "volume/reconstruction/sums.h"
#include "volume/shells.h"

/* What the voxels of half a shell have in common. */
typedef struct {
    double tau2;  /* of one padded voxel */
    float prior;  /* what is added to W; negative where that depends on W */
    float lowest; /* the floor of the regularised weight: a thousandth of its band's mean */
    int shell;
    int band; /* floor(r / padding), with the rim in the last band */
} layer;

/* Sums with their prior. */
typedef struct {
    firn_volume_grid grid;
    const firn_voxel *sums;
    const uint16_t *half_shell;
    layer *layers;  /* by half shell */
    float *factors; /* of the iterative compensation; only those at r < radius count */
} posterior;

static float regularised(const layer *l, float weight)
{
    return l->prior >= 0 ? weight + l->prior
                         : firn_regularised_weight(weight, l->tau2, l->shell, 1);
}

/* Four bins for each number: the sum of regularised weights and the count of that band, and then
 * the count of voxels that outweigh the prior and that of all voxels in that shell. */
static void add_regularised(const void *context, int y, int z, int count, double *bins)
{
    const posterior *p = context;
    const firn_voxel *row = p->sums + firn_host_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        double *by_band = bins + 4 * l->band, *by_shell = bins + 4 * l->shell + 2;
        by_band[0] += regularised(l, row[x][2]);
        by_band[1] += 1;
        by_shell[0] += l->tau2 * row[x][2] >= 1;
        by_shell[1] += 1;
    }
}

static void load_divided_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const posterior *p = context;
    const firn_voxel *sums = p->sums + firn_host_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    /* The next row is a whole section away, too far for the processor to foresee. */
    const firn_voxel *next = p->sums + firn_host_index(p->grid, 0, y, z + !p->grid.planar);
    for (int x = 0; x < count; x += 4)
        __builtin_prefetch(next + x);
    int rim = p->grid.radius * p->grid.radius - y * y - z * z;
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        float weight = x * x < rim ? regularised(l, sums[x][2]) : sums[x][2];
        weight = weight > l->lowest ? weight : l->lowest;
        row[x] = firn_weighted_mean(sums[x], weight);
    }
}

/* Fills p->layers, which has room for box + 1. */
static void describe_layers(const posterior *p, const double *tau2, double *completeness)
{
    int last_shell = p->grid.radius / p->grid.padding, shell_count = p->grid.box_px / 2 + 1;
    for (int i = 0; i <= 2 * last_shell; i++) {
        layer *l = &p->layers[i];
        *l = (layer){.shell = firn_shell_of(i),
                     .band = (i > 0 && i == 2 * last_shell ? i - 1 : i) / 2};
        if (tau2) {
            l->tau2 = firn_grid_oversampling(p->grid) * tau2[l->shell];
            l->prior = l->tau2 > 0 ? firn_regularised_weight(0, l->tau2, l->shell, 1) : -1;
        }
    }
    double bins[shell_count][4];
    firn_sum_rows(firn_grid_inner_ball(p->grid), add_regularised, p, 4 * shell_count,
                  (double *)bins);
    for (int i = 0; i <= 2 * last_shell; i++) {
        const double *band = bins[p->layers[i].band];
        p->layers[i].lowest =
            band[1] > 0 ? (float)(band[0] / band[1] / FIRN_WEIGHT_FLOOR_DIVISOR) : 0;
    }
    for (int j = 0; completeness && j < shell_count; j++)
        completeness[j] = bins[j][3] > 0 ? bins[j][2] / bins[j][3] : 0;
}

void firn_sums_completeness(const firn_padded *padded, firn_volume_grid grid, const firn_sum *sums,
                            const double *tau2, double *completeness)
{
    layer layers[grid.box_px + 1];
    posterior p = {grid, (const firn_voxel *)sums, padded->half_shell, layers, NULL};
    describe_layers(&p, tau2, completeness);
}

/* ---- Iterative gridding: see FIRN_GRIDDING_ROUNDS ---- */

/* How many voxels of a row have r < radius. */
static int inner_length(const posterior *p, int y, int z)
{
    return firn_row_length(p->grid.radius * p->grid.radius - 1, y, z);
}

static void load_compensated_weights(const void *context, int y, int z, int count,
                                     firn_complex *row)
{
    const posterior *p = context;
    size_t first = firn_host_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    int inner = inner_length(p, y, z);
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        float weight = regularised(l, p->sums[first + x][2]);
        row[x] = (firn_complex){x < inner ? p->factors[first + x] * weight : 0, 0};
    }
}

static void divide_factors(const void *context, int y, int z, int count, firn_complex *convolved)
{
    const posterior *p = context;
    float *factors = p->factors + firn_host_index(p->grid, 0, y, z);
    for (int x = 0; x < count; x++) {
        float modulus = (float)sqrt(firn_power_of(convolved[x]));
        factors[x] /= modulus > FIRN_GRIDDING_FLOOR ? modulus : FIRN_GRIDDING_FLOOR;
    }
}

static void load_compensated_row(const void *context, int y, int z, int count, firn_complex *row)
{
    const posterior *p = context;
    size_t first = firn_host_index(p->grid, 0, y, z);
    int inner = inner_length(p, y, z);
    for (int x = 0; x < count; x++) {
        firn_voxel value = p->sums[first + x] * (x < inner ? p->factors[first + x] : 0);
        row[x] = (firn_complex){value[0], value[1]};
    }
}

/* The real-space side of the convolution with the blob. */
typedef struct {
    firn_fourier *fourier;
    firn_buffer values;
    float *blob; /* by r^2 */
} convolution;

static firn_status compensate_density(double class_weight, convolution *c, posterior *p,
                                      firn_error *err)
{
    firn_volume_grid grid = p->grid;
    int side = 2 * grid.reach + 1, dimensions = firn_grid_dimensions(grid);
    int count = firn_squared_radius_count(side, dimensions);
    FIRN_TRY(FIRN_ALLOCATE(p->factors, firn_host_voxels(grid), err));
#pragma omp parallel for schedule(static) if (!grid.planar)
    for (int64_t i = 0; i < firn_host_voxels(grid); i++)
        p->factors[i] = (float)(1 / class_weight);
    FIRN_TRY(firn_buffer_reserve(&c->values, firn_host_row_count(grid), side * sizeof(float), err));
    FIRN_TRY(FIRN_ALLOCATE(c->blob, count, err));
    for (int i = 0; i < count; i++)
        c->blob[i] = firn_blob_transform(sqrtf((float)i), grid);
    FIRN_TRY(firn_fourier_create_padded(side, side, dimensions, &c->fourier, err));
    firn_ball ball = firn_fourier_ball(c->fourier, grid.radius * grid.radius);
    for (int round = 0; round < FIRN_GRIDDING_ROUNDS; round++) {
        FIRN_TRY(firn_fourier_inverse_from(c->fourier, ball, load_compensated_weights, p,
                                           c->values.memory, err));
        FIRN_TRY(firn_fourier_forward_to(c->fourier, c->values.memory, c->blob, ball,
                                         divide_factors, p, err));
    }
    return FIRN_OK;
}

firn_status firn_sums_reconstruct(firn_padded *padded, firn_volume_grid grid, const firn_sum *sums,
                                  const double *tau2, double gridding_weight, float *map,
                                  double *completeness, firn_error *err)
{
    layer layers[grid.box_px + 1];
    posterior p = {grid, (const firn_voxel *)sums, padded->half_shell, layers, NULL};
    describe_layers(&p, tau2, completeness);
    firn_status status = FIRN_OK;
    if (gridding_weight > 0) {
        convolution c = {0};
        firn_buffer_release(&padded->fourier->work); /* makes room for the convolution's own */
        status = compensate_density(gridding_weight, &c, &p, err);
        firn_fourier_free(c.fourier);
        firn_buffer_release(&c.values);
        free(c.blob);
    }
    if (status == FIRN_OK)
        status = firn_padded_synthesise_from(
            padded, grid, p.factors ? load_compensated_row : load_divided_row, &p, true, map, err);
    free(p.factors);
    return status;
}
