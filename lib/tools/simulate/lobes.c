/* Classes from one map, each without another lobe. Positions are in voxels from the centre. */
#include <string.h>

#include "base/alloc.h"
#include "tools/simulate/specimen.h"

#define BODY_LEVEL 0.25f /* of the blurred map's maximum */
#define LOBE_SHARE 0.7   /* of the radius of gyration, for one lobe in a whole asymmetric map */

static firn_vector position_of(int64_t index, int box_px)
{
    int x = (int)(index % box_px), y = (int)(index / box_px % box_px);
    int z = (int)(index / box_px / box_px), centre = box_px / 2;
    return (firn_vector){x - centre, y - centre, z - centre};
}

static double distance(firn_vector a, firn_vector b)
{
    return sqrt(pow(a.x - b.x, 2) + pow(a.y - b.y, 2) + pow(a.z - b.z, 2));
}

/* Zeroes the blurred map outside the specimen's body, and gives that body's radius of gyration. */
static double isolate_body(float *blurred, int64_t voxels, int box_px)
{
    float highest = 0;
    for (int64_t i = 0; i < voxels; i++)
        highest = fmaxf(highest, blurred[i]);
    double count = 0, squares = 0;
    for (int64_t i = 0; i < voxels; i++) {
        if (blurred[i] <= BODY_LEVEL * highest) {
            blurred[i] = 0;
            continue;
        }
        firn_vector at = position_of(i, box_px);
        count++;
        squares += firn_vector_dot(at, at);
    }
    return count > 0 ? sqrt(squares / count) : 0;
}

/* A dense place, far from the centre and from the lobes that earlier classes lack. */
static firn_vector choose_site(const float *body, int64_t voxels, int box_px,
                               const firn_vector *taken, int taken_count)
{
    firn_vector best = {0, 0, 0};
    double best_score = 0;
    for (int64_t i = 0; i < voxels; i++) {
        if (body[i] == 0)
            continue;
        firn_vector at = position_of(i, box_px);
        double gap = sqrt(firn_vector_dot(at, at));
        for (int t = 0; t < taken_count && body[i] * gap > best_score; t++)
            gap = fmin(gap, distance(at, taken[t]));
        if (body[i] * gap > best_score) {
            best_score = body[i] * gap;
            best = at;
        }
    }
    return best;
}

static void remove_ball(float *map, int box_px, firn_vector site, double radius)
{
    const double coordinates[3] = {site.x, site.y, site.z};
    const float edge = 2;
    int low[3], high[3], centre = box_px / 2;
    for (int axis = 0; axis < 3; axis++) {
        low[axis] = (int)fmax(0, centre + coordinates[axis] - radius - edge);
        high[axis] = (int)fmin(box_px - 1, centre + coordinates[axis] + radius + edge);
    }
    for (int z = low[2]; z <= high[2]; z++)
        for (int y = low[1]; y <= high[1]; y++)
            for (int x = low[0]; x <= high[0]; x++) {
                double gap = distance((firn_vector){x - centre, y - centre, z - centre}, site);
                map[((int64_t)z * box_px + y) * box_px + x] *=
                    1 - firn_soft_step((float)gap, (float)radius - edge / 2, edge);
            }
}

static firn_status make_classes(firn_specimen *specimen, const firn_symmetry *symmetry, float *body,
                                firn_vector *taken, firn_error *err)
{
    int box_px = specimen->box_px, taken_count = 0;
    int64_t voxels = firn_specimen_voxels(specimen);
    double radius = LOBE_SHARE * isolate_body(body, voxels, box_px) / cbrt(symmetry->order);
    if (radius == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the map has no positive density from which to remove lobes");
    for (int k = 1; k < specimen->class_count; k++) {
        FIRN_TRY(FIRN_ALLOCATE(specimen->maps[k], voxels, err));
        memcpy(specimen->maps[k], specimen->maps[0], (size_t)voxels * sizeof(float));
        firn_vector site = choose_site(body, voxels, box_px, taken, taken_count);
        for (int g = 0; g < symmetry->order; g++) {
            taken[taken_count] = firn_matrix_apply(&symmetry->operators[g], site);
            remove_ball(specimen->maps[k], box_px, taken[taken_count++], radius);
        }
    }
    return FIRN_OK;
}

firn_status firn_specimen_remove_lobes(firn_specimen *specimen, const firn_symmetry *symmetry,
                                       firn_error *err)
{
    float *body = NULL;
    firn_vector *taken = NULL;
    double side_angstrom = specimen->box_px * specimen->pixel_angstrom;
    firn_status status = firn_specimen_blur(specimen, 1, side_angstrom / 10, &body, err);
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(taken, (int64_t)specimen->class_count * symmetry->order, err);
    if (status == FIRN_OK)
        status = make_classes(specimen, symmetry, body, taken, err);
    free(body);
    free(taken);
    return status;
}
