#include "methods/bodies/body.h"

#include <stdlib.h>
#include <string.h>

/* ---- Poses ---- */

firn_matrix firn_body_axes(firn_vector outward)
{
    double length = sqrt(firn_vector_dot(outward, outward));
    firn_vector e = {-1, 0, 0}, q = {0, 1, 0};
    if (length > 0)
        e = (firn_vector){outward.x / length, outward.y / length, outward.z / length};
    double across = hypot(e.y, e.z);
    if (across > 1e-9)
        q = (firn_vector){0, e.z / across, -e.y / across};
    return (firn_matrix){{{q.y * e.z - q.z * e.y, q.z * e.x - q.x * e.z, q.x * e.y - q.y * e.x},
                          {q.x, q.y, q.z},
                          {e.x, e.y, e.z}}};
}

/* The relative angles have the matrix rest M axes^T. */
static firn_matrix rest_of(const firn_body *body)
{
    firn_matrix upright = firn_euler_to_matrix(FIRN_BODY_AT_REST.angles);
    return firn_matrix_product(&upright, &body->axes);
}

firn_matrix firn_body_turn(const firn_body *body, firn_euler angles)
{
    firn_matrix rest = rest_of(body), back = firn_matrix_transpose(&rest);
    firn_matrix relative = firn_euler_to_matrix(angles);
    firn_matrix turned = firn_matrix_product(&relative, &body->axes);
    return firn_matrix_product(&back, &turned);
}

firn_euler firn_body_angles(const firn_body *body, const firn_matrix *turn)
{
    firn_matrix rest = rest_of(body), back = firn_matrix_transpose(&body->axes);
    firn_matrix turned = firn_matrix_product(&rest, turn);
    firn_matrix relative = firn_matrix_product(&turned, &back);
    return firn_matrix_to_euler(&relative);
}

firn_matrix firn_body_orientation(const firn_body *body, const firn_particle_pose *consensus,
                                  const firn_particle_pose *own)
{
    firn_matrix a = firn_euler_to_matrix(consensus->angles),
                turn = firn_body_turn(body, own->angles);
    return firn_matrix_product(&a, &turn);
}

firn_offset firn_body_origin(const firn_bodies *bodies, int index, const firn_geometry *image,
                             const firn_particle_pose *consensus, const firn_particle_pose *own,
                             firn_vector point_px)
{
    const firn_body *body = &bodies->items[index];
    firn_vector c = body->centre_px, arm = {point_px.x - c.x, point_px.y - c.y, point_px.z - c.z};
    if (firn_vector_dot(arm, arm) > 0) {
        firn_matrix turn = firn_body_turn(body, own->angles);
        arm = firn_matrix_apply(&turn, arm);
    }
    firn_matrix a = firn_euler_to_matrix(consensus->angles);
    firn_vector seen = firn_matrix_apply(&a, (firn_vector){c.x + arm.x, c.y + arm.y, c.z + arm.z});
    const double(*stretch)[2] = image->magnification;
    double x = bodies->grid.pixel_angstrom * (stretch[0][0] * seen.x + stretch[1][0] * seen.y);
    double y = bodies->grid.pixel_angstrom * (stretch[0][1] * seen.x + stretch[1][1] * seen.y);
    return (firn_offset){consensus->origin_x_angstrom + own->origin_x_angstrom - x,
                         consensus->origin_y_angstrom + own->origin_y_angstrom - y};
}

firn_shift firn_body_centring_px(const firn_bodies *bodies, int index, const firn_geometry *image,
                                 const firn_particle_pose *consensus, const firn_particle_pose *own)
{
    firn_offset origin =
        firn_body_origin(bodies, index, image, consensus, own, bodies->items[index].centre_px);
    return (firn_shift){(float)(origin.x_angstrom / image->pixel_angstrom),
                        (float)(origin.y_angstrom / image->pixel_angstrom)};
}

/* ---- Maps ---- */

static float share_at(const firn_bodies *bodies, int index, int aligned, int64_t voxel)
{
    const firn_body *all = bodies->items;
    float share = all[index].mask[voxel], total = 0;
    if (bodies->share_overlaps) {
        for (int b = 0; b < bodies->count; b++)
            total += all[b].mask[voxel];
        return share / fmaxf(1, total);
    }
    for (int b = 0; b < bodies->count && index != aligned; b++)
        if (b == aligned || b < index)
            share *= 1 - all[b].mask[voxel];
    return share;
}

static bool is_inside(int position, int box_px)
{
    return position >= 0 && position < box_px;
}

void firn_body_reference(const firn_bodies *bodies, int index, int aligned, const float *map,
                         const float *spared, float *reference)
{
    const firn_body *body = &bodies->items[index];
    int box = bodies->grid.box_px;
    int cx = (int)body->centre_px.x, cy = (int)body->centre_px.y, cz = (int)body->centre_px.z;
#pragma omp parallel for collapse(2) schedule(static, 64)
    for (int z = 0; z < box; z++) {
        for (int y = 0; y < box; y++) {
            float *row = reference + ((int64_t)z * box + y) * box;
            memset(row, 0, (size_t)box * sizeof *row);
            if (!is_inside(y + cy, box) || !is_inside(z + cz, box))
                continue;
            int64_t first = ((int64_t)(z + cz) * box + y + cy) * box + cx;
            for (int64_t x = firn_most(0, -cx); x < firn_least(box, box - cx); x++)
                if (body->mask[first + x] > 0)
                    row[x] = share_at(bodies, index, aligned, first + x) *
                             (map ? map[first + x] : 1) * (spared ? 1 - spared[first + x] : 1);
        }
    }
}

/* Moves `count` items of `length` values each by `steps` items, and fills up with zeros. */
static void slide(float *values, int count, int64_t length, int steps)
{
    int64_t lost = firn_least(abs(steps), count) * length, kept = count * length - lost;
    memmove(values + (steps > 0 ? lost : 0), values + (steps > 0 ? 0 : lost),
            (size_t)kept * sizeof *values);
    memset(values + (steps > 0 ? 0 : kept), 0, (size_t)lost * sizeof *values);
}

void firn_body_move_back(const firn_bodies *bodies, int index, float *map)
{
    firn_vector c = bodies->items[index].centre_px;
    int box = bodies->grid.box_px;
    int64_t area = (int64_t)box * box;
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        slide(map + z * area, box, box, (int)c.y);
        for (int y = 0; y < box; y++)
            slide(map + z * area + (int64_t)y * box, box, 1, (int)c.x);
    }
    slide(map, box, area, (int)c.z);
}
