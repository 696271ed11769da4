#include "volume/alignment/radial.h"

#include "base/alloc.h"

firn_vector firn_map_centre_of_mass(const float *map, int box_px, double *radius_px)
{
    int middle = box_px / 2;
    double mass = 0, squares = 0;
    firn_vector sum = {0};
    for (int row = 0; row < box_px * box_px; row++) {
        int y = row % box_px - middle, z = row / box_px - middle;
        for (int x = -middle; x < box_px - middle; x++, map++) {
            double weight = *map > 0 ? (double)*map * *map : 0;
            sum = (firn_vector){sum.x + weight * x, sum.y + weight * y, sum.z + weight * z};
            squares += weight * (x * x + y * y + z * z);
            mass += weight;
        }
    }
    *radius_px = box_px / 4.0;
    if (mass == 0)
        return sum;
    firn_vector centre = {sum.x / mass, sum.y / mass, sum.z / mass};
    *radius_px = sqrt(fmax(squares / mass - firn_vector_dot(centre, centre), 1));
    return centre;
}

/* Whole pixels would leave ripples of a thin shell among its features. */
enum { RINGS_PER_PX = 4 };

/* In rings, for each voxel of a row. */
static void find_radii(int box, firn_vector centre, int row, float *radii)
{
    int middle = box / 2, y = row % box - middle, z = row / box - middle;
    float across = (float)(pow(y - centre.y, 2) + pow(z - centre.z, 2));
    for (int x = 0; x < box; x++) {
        float along = (float)(x - middle) - (float)centre.x;
        radii[x] = RINGS_PER_PX * sqrtf(along * along + across);
    }
}

typedef struct {
    double level, weight;
} ring;

static void find_levels(const float *map, int box, firn_vector centre, int ring_count, float *radii,
                        ring *rings)
{
    for (int row = 0; row < box * box; row++, map += box) {
        find_radii(box, centre, row, radii);
        for (int x = 0; x < box; x++) {
            int i = (int)radii[x];
            if (i + 1 >= ring_count)
                continue;
            double share = radii[x] - (float)i;
            rings[i].level += (1 - share) * map[x];
            rings[i].weight += 1 - share;
            rings[i + 1].level += share * map[x];
            rings[i + 1].weight += share;
        }
    }
    for (int i = 0; i < ring_count; i++)
        rings[i].level /= rings[i].weight > 0 ? rings[i].weight : 1;
}

firn_status firn_map_features(const float *map, int box_px, firn_vector centre_px, double reach_px,
                              float *features, firn_error *err)
{
    float end = (float)(RINGS_PER_PX * fmax(reach_px, 0)), *radii = NULL;
    int ring_count = (int)end + 3;
    ring *rings = NULL;
    FIRN_TRY(FIRN_ALLOCATE(radii, box_px, err));
    firn_status status = FIRN_ALLOCATE(rings, ring_count, err);
    if (status == FIRN_OK)
        find_levels(map, box_px, centre_px, ring_count, radii, rings);
    for (int row = 0; status == FIRN_OK && row < box_px * box_px; row++) {
        find_radii(box_px, centre_px, row, radii);
        for (int x = 0; x < box_px; x++, map++, features++) {
            if (radii[x] >= end) {
                *features = 0;
                continue;
            }
            int i = (int)radii[x];
            double share = radii[x] - (float)i;
            *features = (float)(*map - (1 - share) * rings[i].level - share * rings[i + 1].level);
        }
    }
    free(radii);
    free(rings);
    return status;
}

/* The shift of the round part that best explains the features, by least squares. */
static firn_vector explaining_shift(const float *map, const float *features, int box)
{
    const int64_t strides[3] = {1, box, (int64_t)box * box};
    double cross[3] = {0}, squares = 0;
    for (int64_t i = strides[2]; i < (box - 1) * strides[2]; i++) {
        for (int axis = 0; features[i] != 0 && axis < 3; axis++) {
            int64_t next = i + strides[axis], last = i - strides[axis];
            if (features[next] == 0 || features[last] == 0)
                continue;
            double slope = (map[next] - features[next] - map[last] + features[last]) / 2;
            cross[axis] += slope * features[i];
            squares += slope * slope;
        }
    }
    double factor = squares > 0 ? -3 / squares : 0;
    return (firn_vector){factor * cross[0], factor * cross[1], factor * cross[2]};
}

firn_status firn_map_find_roundest(const float *map, int box_px, double reach_px, float *features,
                                   firn_vector *centre_px, firn_error *err)
{
    enum { MOST_STEPS = 3 };
    double length = INFINITY;
    for (int step = 0; step < MOST_STEPS && length > 0.1; step++) {
        FIRN_TRY(firn_map_features(map, box_px, *centre_px, reach_px, features, err));
        firn_vector s = explaining_shift(map, features, box_px), c = *centre_px;
        length = sqrt(firn_vector_dot(s, s));
        double share = 1 / fmax(length, 1);
        *centre_px = (firn_vector){c.x + share * s.x, c.y + share * s.y, c.z + share * s.z};
    }
    return FIRN_OK;
}

double firn_values_correlation(const float *a, const float *b, const float *weights, int64_t count)
{
    double n = 0, sum_a = 0, sum_b = 0, aa = 0, bb = 0, ab = 0;
#pragma omp simd reduction(+ : n, sum_a, sum_b, aa, bb, ab)
    for (int64_t i = 0; i < count; i++) {
        double w = weights ? weights[i] : 1;
        n += w;
        sum_a += w * a[i];
        sum_b += w * b[i];
        aa += w * a[i] * a[i];
        bb += w * b[i] * b[i];
        ab += w * a[i] * b[i];
    }
    double spreads = (n * aa - sum_a * sum_a) * (n * bb - sum_b * sum_b);
    return spreads > 0 ? (n * ab - sum_a * sum_b) / sqrt(spreads) : 0;
}
