#include "tools/helix/shapes.h"

static double radius_px(const firn_toolbox_settings *s, double diameter_angstrom)
{
    return fmax(0, diameter_angstrom) / (2 * s->box.pixel_angstrom);
}

void firn_draw_cylinder(const firn_toolbox_settings *s, float *map)
{
    int box = s->box.box_px, centre = box / 2;
    float edge = (float)s->box.edge_px, sphere = (float)radius_px(s, s->box.diameter_angstrom);
    double inner = radius_px(s, s->helix.inner_diameter_angstrom);
    double widest = radius_px(s, s->helix.outer_diameter_angstrom);
    double slope = s->is_polar ? (1 - s->narrowing) * (widest - inner) / box : 0;
#pragma omp parallel for schedule(static, 16)
    for (int row = 0; row < box * box; row++) {
        int y = row % box - centre, z = row / box - centre;
        float outer = (float)(widest - slope * (z + centre));
        for (int x = -centre; x < box - centre; x++) {
            float rho = sqrtf((float)(x * x + y * y));
            float wall = rho < inner ? firn_soft_step((float)inner - rho, 0, edge)
                                     : firn_soft_step(rho, outer, edge);
            if (wall > 0)
                map[(int64_t)row * box + centre + x] =
                    wall * firn_soft_step(sqrtf((float)(x * x + y * y + z * z)), sphere, edge);
        }
    }
}

/* At a distance from the subunit's own axis, and a height above its centre. As in RELION, a cone's
 * width goes by whole sections. */
static float subunit_at(const firn_toolbox_settings *s, double radius, double rho, double height)
{
    float distance = (float)sqrt(rho * rho + height * height);
    if (!s->is_polar)
        return firn_soft_step(distance, 0, (float)radius);
    double share = (1 + s->narrowing) / 2 + (1 - s->narrowing) * round(height) / (2 * radius);
    double width = share * radius_px(s, s->helix.inner_diameter_angstrom);
    if (distance > radius)
        return 0;
    return firn_soft_step((float)rho, 0, (float)width) *
           firn_soft_step((float)fabs(height), 0, (float)(2 * radius));
}

static void draw_subunit(const firn_toolbox_settings *s, double angle_rad, double height,
                         float *section)
{
    int box = s->box.box_px, centre = box / 2;
    double radius = radius_px(s, s->subunit_angstrom);
    double ring = radius_px(s, s->helix.outer_diameter_angstrom);
    double at_x = centre + ring * cos(angle_rad), at_y = centre + ring * sin(angle_rad);
    for (int y = (int)fmax(0, at_y - radius); y <= fmin(box - 1, at_y + radius); y++) {
        for (int x = (int)fmax(0, at_x - radius); x <= fmin(box - 1, at_x + radius); x++) {
            double rho = sqrt((x - at_x) * (x - at_x) + (y - at_y) * (y - at_y));
            section[y * box + x] = fmaxf(section[y * box + x], subunit_at(s, radius, rho, height));
        }
    }
}

/* As in RELION, the helix ends with the last subunit whose centre is not above the box. */
void firn_draw_subunits(const firn_toolbox_settings *s, float *map)
{
    int box = s->box.box_px, centre = box / 2;
    double radius = radius_px(s, s->subunit_angstrom);
    double rise = s->helix.initial.rise_angstrom / s->box.pixel_angstrom;
    double lowest = floor(-centre / rise), highest = floor((box - 1 - centre) / rise);
#pragma omp parallel for schedule(dynamic)
    for (int z = -centre; z < box - centre; z++) {
        int last = (int)fmin(highest, floor((z + radius) / rise));
        for (int n = (int)fmax(lowest, ceil((z - radius) / rise)); n <= last; n++)
            for (int copy = 0; copy < s->fold; copy++)
                draw_subunit(
                    s, (n * s->helix.initial.twist_deg + 360.0 * copy / s->fold) * FIRN_RAD_PER_DEG,
                    z - n * rise, map + (int64_t)(z + centre) * box * box);
    }
}
