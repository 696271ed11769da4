#include "tests/backend/plain_volumes.h"

plain_sums empty_sums(firn_volume_grid grid)
{
    return (plain_sums){grid, cube_of_zeros(grid_extent(grid)), cube_of_zeros(grid_extent(grid))};
}

plain_sums read_device_sums(firn_device *device, firn_sums *handle, firn_volume_grid grid)
{
    firn_sum *voxels = SCRATCH(firn_sum, firn_volume_voxels(grid));
    ON_DEVICE(device, read_sums, handle, 0, firn_volume_voxels(grid), voxels);
    return sums_from_voxels(grid, voxels);
}

plain_sums sums_from_voxels(firn_volume_grid grid, const firn_sum *voxels)
{
    plain_sums sums = empty_sums(grid);
    FOR_VOXELS (sums.data, x, y, z) {
        firn_sum voxel = voxels[firn_volume_index(grid, x, y, z)];
        *cube_at(sums.data, x, y, z) = voxel.re + (double)voxel.im * I;
        *cube_at(sums.weight, x, y, z) = voxel.weight;
    }
    return sums;
}

void write_device_sums(firn_device *device, firn_sums *handle, plain_sums sums)
{
    firn_sum *voxels = SCRATCH(firn_sum, sums.data.size);
    FOR_VOXELS (sums.data, x, y, z) {
        double complex data = *cube_at(sums.data, x, y, z);
        voxels[firn_volume_index(sums.grid, x, y, z)] =
            (firn_sum){(float)creal(data), (float)cimag(data),
                       (float)creal(*cube_at(sums.weight, x, y, z)), 0};
    }
    device->backend->clear_sums(device, handle);
    ON_DEVICE(device, add_to_sums, handle, 0, sums.data.size, voxels);
}

void check_sums(const char *what, plain_sums actual, plain_sums expected, double tolerance)
{
    char name[160];
    snprintf(name, sizeof name, "%s, B", what);
    check_cube(name, actual.data, expected.data, tolerance, 0.1);
    snprintf(name, sizeof name, "%s, W", what);
    check_cube(name, actual.weight, expected.weight, tolerance, 0.1);
}

double plain_soft_step(double radius, double start, double width)
{
    if (radius < start || radius >= start + width)
        return radius < start;
    return 0.5 + 0.5 * cos(FIRN_PI * (radius - start) / width);
}

void plain_fade_into_mean(cube values, double radius_px, double edge_px)
{
    double complex sum = 0;
    double weight = 0;
    FOR_VOXELS (values, x, y, z) {
        double outside = 1 - plain_soft_step(length_of(x, y, z), radius_px, edge_px);
        sum += outside * *cube_at(values, x, y, z);
        weight += outside;
    }
    FOR_VOXELS (values, x, y, z) {
        double outside = 1 - plain_soft_step(length_of(x, y, z), radius_px, edge_px);
        if (outside > 0)
            *cube_at(values, x, y, z) += outside * (sum / weight - *cube_at(values, x, y, z));
    }
}

static void undo_taper(cube map, firn_volume_grid grid)
{
    FOR_VOXELS (map, x, y, z) {
        double angle = FIRN_PI * length_of(x, y, z) / (grid.padding * grid.box_px);
        if (angle > 0)
            *cube_at(map, x, y, z) /= pow(sin(angle) / angle, 2);
    }
}

/* Within the radius, with the Nyquist frequency counted as positive. */
static bool in_ball(firn_volume_grid grid, int x, int y, int z)
{
    int length = grid.padding * grid.box_px;
    return length_of(x, y, z) <= grid.radius && 2 * y > -length && 2 * z > -length;
}

static int shell_at(firn_volume_grid grid, int x, int y, int z)
{
    return (int)lround(length_of(x, y, z) / grid.padding);
}

typedef struct {
    double *means, *counts;
} averages;

static averages averages_for(firn_volume_grid grid)
{
    return (averages){SCRATCH(double, grid.box_px / 2 + 1), SCRATCH(double, grid.box_px / 2 + 1)};
}

static void include(averages a, int shell, double value)
{
    a.means[shell] += (value - a.means[shell]) / ++a.counts[shell];
}

cube plain_reference(firn_volume_grid grid, const float *map)
{
    cube corrected = cube_from_floats(map_extent(grid.box_px), map);
    undo_taper(corrected, grid);
    cube reference = cube_transform(corrected, grid_extent(grid), grid.padding * grid.box_px, -1);
    FOR_VOXELS (reference, x, y, z)
        *cube_at(reference, x, y, z) *= in_ball(grid, x, y, z) / pow(grid.box_px, 2);
    return reference;
}

double *plain_power(firn_volume_grid grid, cube reference)
{
    averages power = averages_for(grid);
    FOR_VOXELS (reference, x, y, z) {
        if (in_ball(grid, x, y, z))
            include(power, shell_at(grid, x, y, z),
                    squared_modulus(*cube_at(reference, x, y, z)) / 2);
    }
    return power.means;
}

cube plain_filter(cube map, const firn_map_filter *filter)
{
    cube result = cube_copy(map);
    if (filter->lowpass_shell > 0) {
        int box = map.span.high[0] - map.span.low[0] + 1;
        cube spectrum = cube_transform(map, map.span, box, -1);
        FOR_VOXELS (spectrum, x, y, z) {
            double gain = plain_soft_step(length_of(x, y, z), filter->lowpass_shell - 1, 2);
            *cube_at(spectrum, x, y, z) *= gain / pow(box, 3);
        }
        result = cube_transform(spectrum, map.span, box, 1);
    }
    const float *mask = filter->mask;
    FOR_VOXELS (result, x, y, z) {
        if (filter->flatten)
            *cube_at(result, x, y, z) *=
                mask ? *mask++
                     : plain_soft_step(length_of(x, y, z), filter->radius_px, filter->edge_px);
    }
    return result;
}

cube plain_filter_reference(cube reference, const firn_reference_filter *filter)
{
    cube result = cube_copy(reference);
    FOR_VOXELS (result, x, y, z) {
        if (filter->axial_gain)
            *cube_at(result, x, y, z) *= filter->axial_gain[abs(z)];
        if (length_of(x, y, z) <= filter->zero_radius)
            *cube_at(result, x, y, z) = 0;
    }
    return result;
}

plain_sums plain_add_copies(plain_sums sums, const firn_screw *screws, int screw_count)
{
    plain_sums result = {sums.grid, cube_copy(sums.data), cube_copy(sums.weight)};
    int length = sums.grid.padding * sums.grid.box_px;
    FOR_VOXELS (sums.data, x, y, z) {
        for (int s = 0; s < screw_count && length_of(x, y, z) <= sums.grid.radius; s++) {
            firn_vector from = firn_matrix_apply(&screws[s].turn, (firn_vector){x, y, z});
            double complex phase = cexp(2 * FIRN_PI * I * z * screws[s].shift_z_px / length);
            *cube_at(result.data, x, y, z) += phase * cube_read(sums.data, from);
            *cube_at(result.weight, x, y, z) += cube_read(sums.weight, from);
        }
    }
    return result;
}

static cube with_mates(cube values)
{
    cube mated = cube_copy(values);
    FOR_VOXELS (values, x, y, z) {
        if (x == 0 && (y != 0 || z != 0))
            *cube_at(mated, 0, y, z) += conj(*cube_at(values, 0, -y, -z));
    }
    return mated;
}

plain_sums plain_complete(plain_sums sums, const firn_matrix *operators, int operator_count)
{
    firn_screw *screws = SCRATCH(firn_screw, operator_count);
    for (int g = 0; g < operator_count; g++)
        screws[g].turn = operators[g];
    plain_sums mated = {sums.grid, with_mates(sums.data), with_mates(sums.weight)};
    return plain_add_copies(mated, screws, operator_count);
}

static cube unpadded_quotient(plain_sums sums)
{
    double padding = sums.grid.padding;
    plain_sums totals = empty_sums(sums.grid);
    FOR_VOXELS (sums.data, x, y, z) {
        int qx = (int)lround(x / padding), qy = (int)lround(y / padding);
        int qz = (int)lround(z / padding);
        *cube_at(totals.data, qx, qy, qz) += *cube_at(sums.data, x, y, z);
        *cube_at(totals.weight, qx, qy, qz) += *cube_at(sums.weight, x, y, z);
    }
    for (size_t i = 0; i < totals.data.size; i++) {
        double weight = creal(totals.weight.values[i]);
        totals.data.values[i] *= weight > 0 ? 1 / weight : 0;
    }
    return totals.data;
}

double *plain_correlate(plain_sums first, plain_sums second)
{
    firn_volume_grid grid = first.grid;
    cube a = unpadded_quotient(first), b = unpadded_quotient(second);
    averages cross = averages_for(grid), a_power = averages_for(grid), b_power = averages_for(grid);
    FOR_VOXELS (a, x, y, z) {
        if (length_of(x, y, z) * grid.padding > grid.radius)
            continue;
        int shell = (int)lround(length_of(x, y, z));
        include(cross, shell, creal(*cube_at(a, x, y, z) * conj(*cube_at(b, x, y, z))));
        include(a_power, shell, squared_modulus(*cube_at(a, x, y, z)));
        include(b_power, shell, squared_modulus(*cube_at(b, x, y, z)));
    }
    for (int j = 0; j <= grid.box_px / 2; j++) {
        double norm = sqrt(a_power.means[j] * b_power.means[j]);
        cross.means[j] = j == 0 ? 1 : norm > 0 ? cross.means[j] / norm : 0;
    }
    return cross.means;
}

double *plain_mean_weights(plain_sums sums)
{
    averages weights = averages_for(sums.grid);
    FOR_VOXELS (sums.weight, x, y, z) {
        if (length_of(x, y, z) < sums.grid.radius)
            include(weights, shell_at(sums.grid, x, y, z), creal(*cube_at(sums.weight, x, y, z)));
    }
    return weights.means;
}

double *plain_completeness(plain_sums sums, const double *tau2)
{
    averages shares = averages_for(sums.grid);
    FOR_VOXELS (sums.weight, x, y, z) {
        int j = shell_at(sums.grid, x, y, z);
        double weight = creal(*cube_at(sums.weight, x, y, z));
        if (length_of(x, y, z) < sums.grid.radius)
            include(shares, j, pow(sums.grid.padding, 3) * tau2[j] * weight >= 1);
    }
    return shares.means;
}

static double regularised_at(plain_sums sums, const double *tau2, int x, int y, int z)
{
    int j = shell_at(sums.grid, x, y, z);
    double weight = creal(*cube_at(sums.weight, x, y, z));
    if (!tau2 || j < 5 || length_of(x, y, z) >= sums.grid.radius)
        return weight;
    return weight + (tau2[j] > 0 ? 1 / (pow(sums.grid.padding, 3) * tau2[j]) : 1000 / weight);
}

static int band_at(firn_volume_grid grid, int x, int y, int z)
{
    return (int)fmin(length_of(x, y, z), grid.radius - 1) / grid.padding;
}

static cube inverse_weights(plain_sums sums, const double *tau2)
{
    firn_volume_grid grid = sums.grid;
    averages bands = averages_for(grid);
    FOR_VOXELS (sums.data, x, y, z) {
        if (length_of(x, y, z) < grid.radius)
            include(bands, band_at(grid, x, y, z), regularised_at(sums, tau2, x, y, z));
    }
    cube factors = cube_of_zeros(sums.data.span);
    FOR_VOXELS (factors, x, y, z) {
        double weight =
            fmax(regularised_at(sums, tau2, x, y, z), bands.means[band_at(grid, x, y, z)] / 1000);
        *cube_at(factors, x, y, z) = weight > 0 ? 1 / weight : 0;
    }
    return factors;
}

/* I_3/2(z) / z^3/2 from its power series, but for a constant factor. */
static double blob_transform(double frequency)
{
    double z_squared = 15 * 15 - pow(2 * FIRN_PI * 3.8 * frequency, 2), term = 1, sum = 1;
    for (int k = 1; k < 40; k++) {
        term *= z_squared / (4 * k * (k + 1.5));
        sum += term;
    }
    return frequency < 0.5 ? sum : 0;
}

/* The real part of the Fourier series of a half space, whose other half are the Friedel mates. */
static cube real_series(cube half, int box, int length)
{
    cube counted = cube_copy(half);
    FOR_VOXELS (counted, x, y, z)
        *cube_at(counted, x, y, z) *= x == 0 || 2 * x == length ? 1 : 2;
    cube series = cube_transform(counted, map_extent(box), length, 1);
    for (size_t i = 0; i < series.size; i++)
        series.values[i] = creal(series.values[i]);
    return series;
}

/* v / Omega after ten rounds. */
static cube compensation(plain_sums sums, const double *tau2, double class_weight)
{
    firn_volume_grid grid = sums.grid;
    int side = 2 * grid.radius + 3;
    cube v = cube_of_zeros(sums.data.span), density = cube_copy(v);
    cube blob = cube_of_zeros(map_extent(side));
    FOR_VOXELS (v, x, y, z)
        *cube_at(v, x, y, z) = length_of(x, y, z) < grid.radius;
    FOR_VOXELS (blob, x, y, z)
        *cube_at(blob, x, y, z) = blob_transform(length_of(x, y, z) / (grid.padding * grid.box_px));
    double scale = 1 / (blob_transform(0) * pow(side, 3));
    for (int round = 0; round < 10; round++) {
        FOR_VOXELS (v, x, y, z) {
            *cube_at(density, x, y, z) =
                *cube_at(v, x, y, z) * regularised_at(sums, tau2, x, y, z) / class_weight;
        }
        cube product = real_series(density, side, side);
        for (size_t i = 0; i < product.size; i++)
            product.values[i] *= scale * blob.values[i];
        cube convolved = cube_transform(product, v.span, side, -1);
        for (size_t i = 0; i < v.size; i++)
            v.values[i] /= fmax(1e-6, cabs(convolved.values[i]));
    }
    for (size_t i = 0; i < v.size; i++)
        v.values[i] /= class_weight;
    return v;
}

cube plain_reconstruct(plain_sums sums, const double *tau2, double gridding_weight)
{
    firn_volume_grid grid = sums.grid;
    int box = grid.box_px;
    cube spectrum = gridding_weight > 0 ? compensation(sums, tau2, gridding_weight)
                                        : inverse_weights(sums, tau2);
    FOR_VOXELS (spectrum, x, y, z)
        *cube_at(spectrum, x, y, z) *= in_ball(grid, x, y, z) * *cube_at(sums.data, x, y, z);
    cube map = real_series(spectrum, box, grid.padding * box);
    for (size_t i = 0; i < map.size; i++)
        map.values[i] /= pow(grid.padding, 3) * box;
    plain_fade_into_mean(map, box / 2.0, 3);
    undo_taper(map, grid);
    return map;
}
