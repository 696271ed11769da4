/* From sums to Fourier coefficients: the prior, and the two ways to undo the weights. */
#include "base/alloc.h"
#include "cpu/volume_state.h"

/* What the voxels of half a shell have in common. */
typedef struct {
    double tau2;
    float prior;  /* what is added to W; negative where that depends on W */
    float lowest; /* the floor of the regularised weight */
    int shell, band;
} layer;

/* The sums of one slot with their prior. */
typedef struct {
    firn_volume_grid grid;
    const firn_voxel *sums;
    const uint16_t *half_shell;
    layer *layers;  /* by half shell */
    float *factors; /* of the iterative compensation, over Omega; only those at r < radius count */
} posterior;

static float regularised(const layer *l, float weight, int padding)
{
    return l->prior >= 0 ? weight + l->prior
                         : firn_regularised_weight(weight, l->tau2, l->shell, padding);
}

static void add_regularised(const void *context, int y, int z, int count, double *bins)
{
    const posterior *p = context;
    const firn_voxel *row = p->sums + firn_volume_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    double padding_cubed = p->grid.padding * p->grid.padding * p->grid.padding;
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        double *by_band = bins + 4 * l->band, *by_shell = bins + 4 * l->shell + 2;
        by_band[0] += regularised(l, row[x][2], p->grid.padding);
        by_band[1] += 1;
        by_shell[0] += padding_cubed * l->tau2 * row[x][2] >= 1;
        by_shell[1] += 1;
    }
}

static void load_divided_row(void *context, int y, int z, int count, firn_complex *row)
{
    const posterior *p = context;
    const firn_voxel *sums = p->sums + firn_volume_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    /* The next row is a whole section away, too far for the processor to foresee. */
    const firn_voxel *next = p->sums + firn_volume_index(p->grid, 0, y, z + 1);
    for (int x = 0; x < count; x += 4)
        __builtin_prefetch(next + x);
    int rim = p->grid.radius * p->grid.radius - y * y - z * z, padding = p->grid.padding;
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        float weight = x * x < rim ? regularised(l, sums[x][2], padding) : sums[x][2];
        weight = weight > l->lowest ? weight : l->lowest;
        row[x] = firn_weighted_mean(sums[x], weight);
    }
}

static firn_status describe_layers(firn_volumes *volumes, const double *tau2, posterior *p,
                                   double *completeness, firn_error *err)
{
    int radius = p->grid.radius, padding = p->grid.padding, last_shell = radius / padding;
    FIRN_TRY(FIRN_ALLOCATE(p->layers, 2 * last_shell + 1, err));
    for (int i = 0; i <= 2 * last_shell; i++) {
        layer *l = &p->layers[i];
        l->shell = firn_shell_of(i);
        l->band = firn_band_of(i > 0 && i == 2 * last_shell ? i - 1 : i);
        l->tau2 = tau2 ? tau2[l->shell] : 0;
        if (tau2)
            l->prior = l->tau2 > 0 ? firn_regularised_weight(0, l->tau2, l->shell, padding) : -1;
    }
    const double *totals = NULL;
    FIRN_TRY(
        firn_volumes_sum_rows(volumes, radius * radius - 1, 4, add_regularised, p, &totals, err));
    for (int i = 0; i <= 2 * last_shell; i++) {
        const double *band = totals + 4 * p->layers[i].band;
        p->layers[i].lowest = band[1] > 0 ? (float)(band[0] / band[1] / 1000) : 0;
    }
    for (int j = 0; completeness && j <= volumes->box_px / 2; j++)
        completeness[j] = totals[4 * j + 3] > 0 ? totals[4 * j + 2] / totals[4 * j + 3] : 0;
    return FIRN_OK;
}

/* How many voxels of a row have r < radius. */
static int inner_length(const posterior *p, int y, int z)
{
    return firn_row_length(p->grid.radius * p->grid.radius - 1, y, z);
}

static void load_compensated_weights(void *context, int y, int z, int count, firn_complex *row)
{
    const posterior *p = context;
    size_t first = firn_volume_index(p->grid, 0, y, z);
    const uint16_t *half_shell = p->half_shell + y * y + z * z;
    int inner = inner_length(p, y, z);
    for (int x = 0; x < count; x++) {
        const layer *l = &p->layers[half_shell[x * x]];
        float weight = regularised(l, p->sums[first + x][2], p->grid.padding);
        row[x] = (firn_complex){x < inner ? p->factors[first + x] * weight : 0, 0};
    }
}

static void divide_factors(void *context, int y, int z, int count, const firn_complex *convolved)
{
    const posterior *p = context;
    float *factors = p->factors + firn_volume_index(p->grid, 0, y, z);
    for (int x = 0; x < count; x++) {
        double re = convolved[x].re, im = convolved[x].im;
        float modulus = (float)sqrt(re * re + im * im);
        factors[x] /= modulus > FIRN_GRIDDING_FLOOR ? modulus : FIRN_GRIDDING_FLOOR;
    }
}

static void load_compensated_row(void *context, int y, int z, int count, firn_complex *row)
{
    const posterior *p = context;
    size_t first = firn_volume_index(p->grid, 0, y, z);
    int inner = inner_length(p, y, z);
    for (int x = 0; x < count; x++) {
        firn_voxel value = p->sums[first + x] * (x < inner ? p->factors[first + x] : 0);
        row[x] = (firn_complex){value[0], value[1]};
    }
}

/* The real-space side of the convolution with the blob. */
typedef struct {
    firn_volume_transform *transform;
    firn_buffer cube;
    float *blob; /* by r^2, with the scale of both transforms */
} convolution;

static firn_status open_convolution(const firn_volumes *volumes, convolution *c, firn_error *err)
{
    int side = 2 * volumes->grid.reach + 1, count = firn_squared_radius_count(side);
    int64_t voxels = (int64_t)side * side * side;
    FIRN_TRY(firn_buffer_reserve(&c->cube, voxels, sizeof(float), err));
    FIRN_TRY(FIRN_ALLOCATE(c->blob, count, err));
    for (int i = 0; i < count; i++)
        c->blob[i] = firn_blob_transform(sqrtf((float)i), volumes->grid) / (float)voxels;
    return firn_volume_transform_create(side, side, volumes->thread_count, &c->transform, err);
}

static firn_status compensate_density(firn_volumes *volumes, double class_weight, posterior *p,
                                      firn_error *err)
{
    size_t voxels = firn_volume_voxels(p->grid);
    FIRN_TRY(FIRN_ALLOCATE(p->factors, (int64_t)voxels, err));
#pragma omp parallel for schedule(static) num_threads(volumes->thread_count)
    for (size_t i = 0; i < voxels; i++)
        p->factors[i] = (float)(1 / class_weight);
    convolution c = {0};
    firn_status status = open_convolution(volumes, &c, err);
    for (int round = 0; round < FIRN_GRIDDING_ROUNDS && status == FIRN_OK; round++) {
        status = firn_volume_inverse(c.transform, p->grid.radius, load_compensated_weights, p,
                                     c.cube.memory, &volumes->work, err);
        if (status == FIRN_OK)
            status = firn_volume_forward(c.transform, c.cube.memory, c.blob, p->grid.radius,
                                         divide_factors, p, &volumes->work, err);
    }
    firn_volume_transform_free(c.transform);
    firn_buffer_release(&c.cube);
    free(c.blob);
    return status;
}

firn_status firn_volumes_sum_series(firn_volumes *volumes, int slot, const double *tau2,
                                    double gridding_weight, float *map, double *completeness,
                                    firn_error *err)
{
    posterior p = {.grid = volumes->grid,
                   .sums = firn_volumes_gather_sums(volumes, slot),
                   .half_shell = volumes->half_shell};
    firn_status status = describe_layers(volumes, tau2, &p, completeness, err);
    if (status == FIRN_OK && gridding_weight > 0)
        status = compensate_density(volumes, gridding_weight, &p, err);
    if (status == FIRN_OK)
        status = firn_volume_inverse(volumes->padded, p.grid.radius,
                                     p.factors ? load_compensated_row : load_divided_row, &p, map,
                                     &volumes->work, err);
    free(p.factors);
    free(p.layers);
    return status;
}
