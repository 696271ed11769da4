#include "methods/gradient/blobs.h"

#include <string.h>

#include "base/alloc.h"

enum { BLOBS_OF_EACH_SIGN = 40, BLOB_COUNT = 2 * BLOBS_OF_EACH_SIGN };

/* A blob's profile along each axis, [axis][position], whose product is the blob. */
typedef struct {
    float height;
    float *profiles;
} blob;

static int depth_of(const firn_blob_field *field)
{
    return field->dimensions == 3 ? field->box_px : 1;
}

static double deviation_of(const float *values, int64_t count)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += values[i];
        squares += (double)values[i] * values[i];
    }
    return sqrt(fmax(0, squares / (double)count - pow(sum / (double)count, 2)));
}

/* In pixels from the corner of the box, and inside it. */
static double draw_position(const firn_blob_field *field, firn_draw_key key, int number, int axis)
{
    uint32_t index = (uint32_t)(3 * number + axis);
    if (field->along_filament && axis == (field->dimensions == 3 ? 2 : 0))
        return (field->box_px - 1) * firn_random_uniform(key, index);
    double spread_px = field->diameter_px / (field->dimensions == 3 ? 6 : 7);
    double position = field->box_px / 2 + spread_px * firn_random_normal_pair(key, index).re;
    return fmin(fmax(position, 0), field->box_px - 1);
}

static void place_blob(const firn_blob_field *field, firn_draw_key key, int number,
                       const float *values, blob *b)
{
    const double farthest = 4; /* in widths, where a blob is down to 1e-7 */
    int64_t box = field->box_px, index = 0, stride = 1;
    b->profiles[2 * box] = 1;
    for (int axis = 0; axis < field->dimensions; axis++, stride *= box) {
        double position = draw_position(field, key, number, axis);
        index += stride * llround(position);
        for (int i = 0; i < box; i++) {
            double distance = 10 * fabs(i - position) / field->diameter_px;
            b->profiles[axis * box + i] =
                distance < farthest ? (float)exp(-distance * distance) : 0;
        }
    }
    b->height = fabsf(values[index]) * (number < BLOBS_OF_EACH_SIGN ? 1 : -0.5f);
}

static void draw_blobs(const firn_blob_field *field, const blob *blobs, float *values)
{
    int64_t box = field->box_px;
#pragma omp parallel for schedule(static, 16) if (field->dimensions == 3)
    for (int64_t line = 0; line < box * depth_of(field); line++) {
        float *row = values + line * box;
        memset(row, 0, (size_t)box * sizeof *row);
        for (const blob *b = blobs; b < blobs + BLOB_COUNT; b++) {
            float height =
                b->height * b->profiles[box + line % box] * b->profiles[2 * box + line / box];
            for (int64_t x = 0; height != 0 && x < box; x++)
                row[x] += height * b->profiles[x];
        }
    }
}

firn_status firn_blobs_substitute(const firn_blob_field *field, firn_draw_key key, float *values,
                                  firn_error *err)
{
    int64_t box = field->box_px, count = box * box * depth_of(field);
    blob blobs[BLOB_COUNT];
    float *profiles = NULL;
    FIRN_TRY(FIRN_ALLOCATE(profiles, 3 * box * BLOB_COUNT, err));
    for (int number = 0; number < BLOB_COUNT; number++) {
        blobs[number].profiles = profiles + 3 * box * number;
        place_blob(field, key, number, values, &blobs[number]);
    }
    double wanted = deviation_of(values, count);
    draw_blobs(field, blobs, values);
    free(profiles);
    double found = deviation_of(values, count);
    for (int64_t i = 0; found > 0 && i < count; i++)
        values[i] *= (float)(wanted / found);
    return FIRN_OK;
}
