#include "tests/backend/cube.h"

enum { MOST_LAYERS = 128 };

extent map_extent(int box_px)
{
    int low = -(box_px / 2), high = low + box_px - 1;
    return (extent){{low, low, low}, {high, high, high}};
}

extent image_extent(int box_px)
{
    extent span = map_extent(box_px);
    span.low[2] = span.high[2] = 0;
    return span;
}

extent grid_extent(firn_volume_grid grid)
{
    int depth = firn_volume_depth(grid);
    return (extent){{0, -grid.reach, -depth}, {grid.reach, grid.reach, depth}};
}

static size_t side_of(extent span, int axis)
{
    return (size_t)span.high[axis] - (size_t)span.low[axis] + 1;
}

cube cube_of_zeros(extent span)
{
    size_t size = side_of(span, 0) * side_of(span, 1) * side_of(span, 2);
    return (cube){span, size, SCRATCH(double complex, size)};
}

cube cube_copy(cube c)
{
    cube copy = cube_of_zeros(c.span);
    memcpy(copy.values, c.values, c.size * sizeof *c.values);
    return copy;
}

cube cube_from_floats(extent span, const float *values)
{
    cube c = cube_of_zeros(span);
    for (size_t i = 0; i < c.size; i++)
        c.values[i] = values[i];
    return c;
}

float *cube_real_parts(cube c)
{
    float *values = SCRATCH(float, c.size);
    for (size_t i = 0; i < c.size; i++)
        values[i] = (float)creal(c.values[i]);
    return values;
}

bool cube_contains(cube c, int x, int y, int z)
{
    const int *low = c.span.low, *high = c.span.high;
    return x >= low[0] && x <= high[0] && y >= low[1] && y <= high[1] && z >= low[2] &&
           z <= high[2];
}

double complex *cube_at(cube c, int x, int y, int z)
{
    assert_that(cube_contains(c, x, y, z));
    const int *low = c.span.low;
    size_t row = (z - low[2]) * side_of(c.span, 1) + (y - low[1]);
    return &c.values[row * side_of(c.span, 0) + (x - low[0])];
}

static cube transform_axis(cube c, int axis, extent wanted, int length, int sign)
{
    double complex *roots = SCRATCH(double complex, length);
    for (int i = 0; i < length; i++)
        roots[i] = cexp(sign * 2 * FIRN_PI * I * i / length);
    extent span = c.span;
    span.low[axis] = wanted.low[axis];
    span.high[axis] = wanted.high[axis];
    size_t stride = (axis > 0 ? side_of(span, 0) : 1) * (axis > 1 ? side_of(span, 1) : 1);
    cube result = cube_of_zeros(span);
    FOR_VOXELS (result, x, y, z) {
        int start[3] = {x, y, z}, k = start[axis];
        start[axis] = c.span.low[axis];
        const double complex *value = cube_at(c, start[0], start[1], start[2]);
        double complex sum = 0;
        for (int r = c.span.low[axis]; r <= c.span.high[axis]; r++, value += stride)
            sum += *value * roots[(k * r % length + length) % length];
        *cube_at(result, x, y, z) = sum;
    }
    return result;
}

cube cube_transform(cube c, extent wanted, int length, int sign)
{
    for (int axis = 0; axis < 3; axis++)
        c = transform_axis(c, axis, wanted, length, sign);
    return c;
}

typedef struct {
    bool mirrored;
    double complex *corners[8];
    double weights[8];
} cell;

static cell cell_around(cube c, firn_vector point)
{
    cell result = {.mirrored = point.x < 0};
    double sign = result.mirrored ? -1 : 1;
    double position[3] = {sign * point.x, sign * point.y, sign * point.z};
    int lower[3] = {(int)floor(position[0]), (int)floor(position[1]), (int)floor(position[2])};
    for (int corner = 0; corner < 8; corner++) {
        int index[3];
        result.weights[corner] = 1;
        for (int axis = 0; axis < 3; axis++) {
            index[axis] = lower[axis] + (corner >> axis & 1);
            result.weights[corner] *= 1 - fabs(position[axis] - index[axis]);
        }
        result.corners[corner] = cube_at(c, index[0], index[1], index[2]);
    }
    return result;
}

double complex cube_read(cube c, firn_vector point)
{
    cell around = cell_around(c, point);
    double complex sum = 0;
    for (int corner = 0; corner < 8; corner++)
        sum += around.weights[corner] * *around.corners[corner];
    return around.mirrored ? conj(sum) : sum;
}

void cube_spread(cube c, firn_vector point, double complex value)
{
    cell around = cell_around(c, point);
    for (int corner = 0; corner < 8; corner++)
        *around.corners[corner] += around.weights[corner] * (around.mirrored ? conj(value) : value);
}

typedef struct {
    double count, power, error, largest_error;
    int x, y, z; /* of the largest error */
} layer;

void check_cube(const char *what, cube actual, cube expected, double tolerance, double floor)
{
    layer *layers = SCRATCH(layer, MOST_LAYERS), *worst = layers;
    double mean_power = 0, worst_ratio = -1;
    FOR_VOXELS (expected, x, y, z) {
        layer *l = &layers[lround(length_of(x, y, z) / 2)];
        double complex value = *cube_at(expected, x, y, z);
        double error = squared_modulus(*cube_at(actual, x, y, z) - value);
        error = isnan(error) ? INFINITY : error;
        if (error >= l->largest_error)
            *l = (layer){l->count, l->power, l->error, error, x, y, z};
        l->count++;
        l->error += error;
        l->power += squared_modulus(value);
        mean_power += squared_modulus(value) / (double)expected.size;
    }
    for (layer *l = layers; l < layers + MOST_LAYERS; l++) {
        double power = fmax(l->power, floor * floor * mean_power * l->count);
        double ratio = l->error > 0 ? sqrt(l->error / power) : 0;
        if (l->count > 0 && ratio > worst_ratio) {
            worst_ratio = ratio;
            worst = l;
        }
    }
    double complex got = *cube_at(actual, worst->x, worst->y, worst->z);
    double complex wanted = *cube_at(expected, worst->x, worst->y, worst->z);
    check_close(worst_ratio, 0, tolerance,
                "%s: voxel (%d, %d, %d) is %.7g%+.7gi for %.7g%+.7gi; relative error near r = %d",
                what, worst->x, worst->y, worst->z, creal(got), cimag(got), creal(wanted),
                cimag(wanted), 2 * (int)(worst - layers));
}
