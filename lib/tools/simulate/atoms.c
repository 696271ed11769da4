#include "tools/simulate/atoms.h"

#include "base/alloc.h"
#include "base/random.h"
#include "tools/simulate/spectrum.h"

enum {
    LOBES_IN_BALL = 14,
    FEWEST_LOBES = 2,
    CANDIDATES = 4,
    COIL_STEPS = 1500,
    BUNDLE_HELICES = 24
};

firn_status firn_cloud_add(firn_cloud *cloud, firn_atom atom, firn_error *err)
{
    if (cloud->count == cloud->capacity) {
        FIRN_TRY(FIRN_RESIZE(cloud->atoms, 2 * cloud->capacity + 1024, err));
        cloud->capacity = 2 * cloud->capacity + 1024;
    }
    cloud->atoms[cloud->count++] = atom;
    return FIRN_OK;
}

/* a + factor b */
static firn_vector moved(firn_vector a, double factor, firn_vector b)
{
    return (firn_vector){a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z};
}

static double distance(firn_vector a, firn_vector b)
{
    firn_vector difference = moved(a, -1, b);
    return sqrt(firn_vector_dot(difference, difference));
}

/* Uses up two of the key's numbers. */
static firn_vector draw_direction(firn_draw_key key, uint32_t *index)
{
    double rot_deg = 360 * firn_random_uniform(key, (*index)++);
    double tilt_deg = acos(2 * firn_random_uniform(key, (*index)++) - 1) / FIRN_RAD_PER_DEG;
    return firn_viewing_direction(rot_deg, tilt_deg);
}

/* The best of a few tries at keeping away from the earlier lobes. */
static firn_vector place_lobe(const firn_vector *earlier, int count, double reach)
{
    firn_draw_key key = {0, FIRN_DRAW_PHANTOM, 0, count};
    uint32_t index = 0;
    firn_vector best = {0, 0, 0};
    double best_gap = -1;
    for (int i = 0; i < CANDIDATES; i++) {
        double radius = reach * (0.4 + 0.6 * firn_random_uniform(key, index++)), gap = INFINITY;
        firn_vector place = moved((firn_vector){0, 0, 0}, radius, draw_direction(key, &index));
        for (int j = 0; j < count; j++)
            gap = fmin(gap, distance(place, earlier[j]));
        if (gap > best_gap) {
            best = place;
            best_gap = gap;
        }
    }
    return best;
}

/* A stiff random walk inside a ball has detail at every scale, as a folded chain does. */
static firn_status add_coil(firn_vector centre, double radius, int lobe, firn_cloud *cloud,
                            firn_error *err)
{
    firn_draw_key key = {0, FIRN_DRAW_PHANTOM, 1, lobe};
    uint32_t index = 0;
    firn_vector at = centre, heading = draw_direction(key, &index), origin = {0, 0, 0};
    for (int step = 0; step < COIL_STEPS;) {
        heading = moved(heading, 0.4, draw_direction(key, &index));
        heading = moved(origin, 1 / distance(heading, origin), heading);
        firn_vector next = moved(at, radius / 20, heading);
        if (distance(next, centre) > radius) {
            heading = draw_direction(key, &index);
            continue;
        }
        at = next;
        FIRN_TRY(firn_cloud_add(cloud, (firn_atom){at, 1}, err));
        step++;
    }
    return FIRN_OK;
}

firn_status firn_cloud_make_phantom(double radius_angstrom, int symmetry_order, firn_cloud *cloud,
                                    firn_error *err)
{
    int count = (LOBES_IN_BALL + symmetry_order - 1) / symmetry_order;
    count = count < FEWEST_LOBES ? FEWEST_LOBES : count;
    double size = radius_angstrom * cbrt((double)LOBES_IN_BALL / (count * symmetry_order));
    firn_vector centres[LOBES_IN_BALL];
    for (int lobe = 0; lobe < count; lobe++) {
        double radius = size * (0.36 - 0.06 * (lobe % 3));
        centres[lobe] = place_lobe(centres, lobe, radius_angstrom - radius);
        FIRN_TRY(add_coil(centres[lobe], radius, lobe, cloud, err));
    }
    return FIRN_OK;
}

/* Each residue has four atoms in the main chain, and a side chain of up to eight. */
static firn_status add_alpha_helix(firn_vector middle, firn_draw_key key, firn_cloud *cloud,
                                   firn_error *err)
{
    const double rise_angstrom = 1.5, turn_rad = 100 * FIRN_RAD_PER_DEG;
    uint32_t index = 0;
    firn_vector about = draw_direction(key, &index);
    firn_matrix lean = firn_axis_rotation(about, 0.4 * firn_random_uniform(key, index++));
    int first = -12 - (int)(6 * firn_random_uniform(key, index++));
    int last = 12 + (int)(22 * firn_random_uniform(key, index++));
    double start_rad = 2 * FIRN_PI * firn_random_uniform(key, index++);
    for (int residue = first; residue <= last; residue++) {
        int atom_count = 4 + (int)(9 * firn_random_uniform(key, index++));
        for (int i = 0; i < atom_count; i++) {
            double along = residue + (i < 4 ? i / 4.0 : 0), angle = start_rad + along * turn_rad;
            double radius = i < 4 ? 1.9 : 3.3 + 0.35 * (i - 4);
            firn_vector at = {radius * cos(angle), radius * sin(angle), along * rise_angstrom};
            at = moved(at, i < 4 ? 0.4 : 1.2, draw_direction(key, &index));
            at = moved(middle, 1, firn_matrix_apply(&lean, at));
            FIRN_TRY(firn_cloud_add(cloud, (firn_atom){at, 1}, err));
        }
    }
    return FIRN_OK;
}

/* The axes lie like the seeds of a sunflower, about 10 A apart. */
firn_status firn_cloud_make_bundle(firn_cloud *cloud, firn_error *err)
{
    for (int h = 0; h < BUNDLE_HELICES; h++) {
        double radius = 5.6 * sqrt(h + 0.5), angle = h * FIRN_PI * (3 - sqrt(5));
        FIRN_TRY(add_alpha_helix((firn_vector){radius * cos(angle), radius * sin(angle), 0},
                                 (firn_draw_key){0, FIRN_DRAW_PHANTOM, 2, h}, cloud, err));
    }
    return FIRN_OK;
}

firn_status firn_cloud_add_helix(const firn_cloud *subunit, double radius_angstrom,
                                 firn_helix helix, double reach_angstrom, firn_cloud *cloud,
                                 firn_error *err)
{
    double size = firn_cloud_radius_angstrom(subunit, (firn_vector){0, 0, 0});
    int most = (int)((reach_angstrom + size) / helix.rise_angstrom);
    for (int j = -most; j <= most; j++) {
        firn_matrix turn =
            firn_axis_rotation((firn_vector){0, 0, 1}, j * helix.twist_deg * FIRN_RAD_PER_DEG);
        firn_vector place = {radius_angstrom, 0, j * helix.rise_angstrom};
        for (int64_t i = 0; i < subunit->count; i++) {
            firn_atom atom = subunit->atoms[i];
            atom.position_angstrom =
                firn_matrix_apply(&turn, moved(atom.position_angstrom, 1, place));
            if (fabs(atom.position_angstrom.z) < reach_angstrom)
                FIRN_TRY(firn_cloud_add(cloud, atom, err));
        }
    }
    return FIRN_OK;
}

firn_vector firn_cloud_centre(const firn_cloud *cloud)
{
    firn_vector centre = {0, 0, 0};
    for (int64_t i = 0; i < cloud->count; i++)
        centre = moved(centre, 1 / (double)cloud->count, cloud->atoms[i].position_angstrom);
    return centre;
}

double firn_cloud_radius_angstrom(const firn_cloud *cloud, firn_vector centre)
{
    double radius = 0;
    for (int64_t i = 0; i < cloud->count; i++)
        radius = fmax(radius, distance(cloud->atoms[i].position_angstrom, centre));
    return radius;
}

static bool spread(firn_vector voxel, double weight, int box_px, float *map)
{
    if (fmin(voxel.x, fmin(voxel.y, voxel.z)) < 0 ||
        fmax(voxel.x, fmax(voxel.y, voxel.z)) >= box_px - 1)
        return false;
    for (int corner = 0; corner < 8; corner++) {
        int x = (int)voxel.x + (corner & 1), y = (int)voxel.y + (corner >> 1 & 1);
        int z = (int)voxel.z + (corner >> 2);
        map[((int64_t)z * box_px + y) * box_px + x] +=
            (float)(weight * (1 - fabs(voxel.x - x)) * (1 - fabs(voxel.y - y)) *
                    (1 - fabs(voxel.z - z)));
    }
    return true;
}

static double atom_in_solvent(double radius, double side_angstrom)
{
    double s2 = radius * radius / (side_angstrom * side_angstrom);
    return exp(-80 * s2 / 4) * (1 - 0.7 * exp(-250 * s2 / 4));
}

firn_status firn_cloud_density(const firn_cloud *cloud, firn_vector centre, int box_px,
                               double pixel_angstrom, float *map, int64_t *outside_count,
                               firn_error *err)
{
    int middle = box_px / 2;
    *outside_count = 0;
    for (int64_t i = 0; i < cloud->count; i++) {
        firn_vector voxel = moved((firn_vector){middle, middle, middle}, 1 / pixel_angstrom,
                                  moved(cloud->atoms[i].position_angstrom, -1, centre));
        *outside_count += !spread(voxel, cloud->atoms[i].weight, box_px, map);
    }
    return firn_map_filter_radially(map, box_px, atom_in_solvent, box_px * pixel_angstrom, err);
}
