#include "methods/variability/rigid.h"

#include "base/math.h"
#include "methods/linear.h"

enum { COUNT = FIRN_RIGID_CHANGE_COUNT };

/* By differences between neighbours, which is close enough where a map has most of its power. */
static void describe_voxel(int box, const float *voxel, const int place[3], float *changes)
{
    float *slopes = changes + 2, *turns = changes + 5;
    changes[0] = *voxel;
    for (ptrdiff_t axis = 0, step = 1; axis < 3; axis++, step *= box) {
        changes[1] += voxel[step] + voxel[-step] - 2 * *voxel;
        slopes[axis] = voxel[step] - voxel[-step];
    }
    for (int axis = 0; axis < 3; axis++) {
        int next = (axis + 1) % 3, middle = box / 2;
        turns[axis] = (float)(place[axis] - middle) * slopes[next] -
                      (float)(place[next] - middle) * slopes[axis];
    }
}

/* Of each change with the values of a map, which lie `stride` apart. */
FIRN_WIDE_CLONES
static void multiply_section(const firn_rigid_changes *changes, const float *map, int64_t stride,
                             int64_t z, double *sums)
{
    int64_t box = changes->box_px;
    for (int64_t first = z * box * box; first < (z + 1) * box * box; first += box) {
        float row[COUNT] = {0};
        for (int64_t i = first; i < first + box; i++) {
#pragma omp simd
            for (int c = 0; c < COUNT; c++)
                row[c] += map[i * stride] * changes->values[i * COUNT + c];
        }
        for (int c = 0; c < COUNT; c++)
            sums[c] += row[c];
    }
}

static void multiply(const firn_rigid_changes *changes, const float *map, int64_t stride,
                     double *products)
{
    int box = changes->box_px;
    double sections[box][COUNT];
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        for (int c = 0; c < COUNT; c++)
            sections[z][c] = 0;
        multiply_section(changes, map, stride, z, sections[z]);
    }
    for (int c = 0; c < COUNT; c++) {
        products[c] = 0;
        for (int z = 0; z < box; z++)
            products[c] += sections[z][c];
    }
}

firn_status firn_rigid_changes_make(int box_px, const float *map, firn_pool *pool,
                                    firn_rigid_changes *changes, firn_error *err)
{
    int64_t box = changes->box_px = box_px;
    FIRN_TRY(FIRN_TAKE(pool, changes->values, box * box * box * COUNT, err));
#pragma omp parallel for
    for (int z = 1; z < box_px - 1; z++) {
        for (int y = 1; y < box_px - 1; y++) {
            for (int x = 1; x < box_px - 1; x++) {
                int64_t i = (z * box + y) * box + x;
                describe_voxel(box_px, map + i, (int[]){x, y, z}, changes->values + i * COUNT);
            }
        }
    }
    for (int64_t c = 0; c < COUNT; c++)
        multiply(changes, changes->values + c, COUNT, changes->products + c * COUNT);
    return FIRN_OK;
}

static float fitted(const firn_rigid_changes *changes, const float *amounts, int64_t voxel)
{
    float sum = 0;
    for (int c = 0; c < COUNT; c++)
        sum += amounts[c] * changes->values[voxel * COUNT + c];
    return sum;
}

static void solve(const double *matrix, const double *products, float *amounts)
{
    double fit[COUNT];
    firn_solve_normal(COUNT, matrix, products, fit);
    for (int c = 0; c < COUNT; c++)
        amounts[c] = (float)fit[c];
}

void firn_rigid_changes_remove(const firn_rigid_changes *changes, float *map)
{
    double products[COUNT];
    float amounts[COUNT];
    int64_t box = changes->box_px;
    multiply(changes, map, 1, products);
    solve(changes->products, products, amounts);
#pragma omp parallel for
    for (int64_t i = 0; i < box * box * box; i++)
        map[i] -= fitted(changes, amounts, i);
}

/* Least squares with Cauchy's weights, on a sample of the voxels. */
void firn_rigid_changes_confine(const firn_rigid_changes *changes, const float *mask, float *map)
{
    enum { ROUNDS = 12, SAMPLE_COUNT = 100000 };
    int64_t box = changes->box_px, count = box * box * box, step = count / SAMPLE_COUNT | 1;
    double variance = 0;
    float amounts[COUNT] = {0};
    for (int64_t i = 0; i < count; i++)
        variance += (double)map[i] * map[i] / (double)count;
    for (int round = 0; round < ROUNDS && variance > 0; round++) {
        double matrix[COUNT * COUNT] = {0}, products[COUNT] = {0};
        for (int64_t i = 0; i < count; i += step) {
            const float *values = changes->values + i * COUNT;
            double rest = map[i] - fitted(changes, amounts, i),
                   weight = 1 / (variance + rest * rest);
            for (int c = 0; c < COUNT; c++) {
                products[c] += weight * values[c] * map[i];
                for (int d = 0; d <= c; d++)
                    matrix[c * COUNT + d] += weight * values[c] * values[d];
            }
        }
        solve(matrix, products, amounts);
    }
    for (int64_t i = 0; i < count; i++)
        map[i] -= mask[i] * fitted(changes, amounts, i);
}
