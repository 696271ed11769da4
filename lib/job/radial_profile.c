#include "job/radial_profile.h"

#include "io/particles/tilt_stacks.h"

/* Down to this resolution no usual CTF has changed its sign, and picks are centred well enough. */
#define LIMIT_ANGSTROM 40.0

/* Steps are a quarter of a shell. */
enum { FEWEST_SHELLS = 4, MOST_SHELLS = 12, STEPS_PER_SHELL = 4 };

enum { MAP_RING_COUNT = 4 * FIRN_RING_COUNT, CTF_SAMPLE = 256 };

static double box_angstrom(const firn_model_shape *shape)
{
    return shape->box_px * shape->pixel_angstrom;
}

firn_radial_profile firn_radial_profile_of_image(const firn_model_shape *shape,
                                                 const firn_particles *particles, int64_t id, int k,
                                                 const float *image)
{
    const firn_geometry *geometry = firn_particle_geometry(particles, id);
    int box = geometry->box_px, middle = box / 2;
    firn_vector origin = {particles->origin_x_angstrom[id], particles->origin_y_angstrom[id], 0};
    if (particles->tilts) {
        firn_matrix projection = firn_observation_of(particles, id, k).projection;
        origin.z = particles->origin_z_angstrom[id];
        origin = firn_matrix_apply(&projection, origin);
    }
    double centre_x = middle - origin.x / geometry->pixel_angstrom;
    double centre_y = middle - origin.y / geometry->pixel_angstrom;
    double rings_per_px = 2 * FIRN_RING_COUNT * geometry->pixel_angstrom / box_angstrom(shape);
    firn_radial_profile profile = {0};
    for (int y = 0; y < box; y++) {
        for (int x = 0; x < box; x++) {
            double dx = x - centre_x, dy = y - centre_y;
            double ring = rings_per_px * sqrt(dx * dx + dy * dy);
            if (ring < FIRN_RING_COUNT) {
                profile.sums[(int)ring] += image[y * box + x];
                profile.areas[(int)ring]++;
            }
        }
    }
    return profile;
}

/* The mass above the solvent's level at each distance from the centre. A helix is first projected
 * along x. */
static void weigh_rings(const firn_model_shape *shape, bool helical, const float *map,
                        double *masses)
{
    int box = shape->box_px, depth = firn_shape_is_2d(shape) ? 1 : box;
    double sums[MAP_RING_COUNT + 1] = {0}, counts[MAP_RING_COUNT + 1] = {0};
#pragma omp parallel for reduction(+ : sums, counts)
    for (int line = 0; line < depth * box; line++) {
        int y = line % box - box / 2, z = line / box - depth / 2;
        for (int i = 0; i < box; i++) {
            int x = helical ? 0 : i - box / 2;
            int ring = (int)(2 * MAP_RING_COUNT * sqrt(x * x + y * y + z * z) / box);
            ring = ring < MAP_RING_COUNT ? ring : MAP_RING_COUNT;
            sums[ring] += map[(int64_t)line * box + i];
            counts[ring]++;
        }
    }
    double level = sums[MAP_RING_COUNT] / counts[MAP_RING_COUNT];
    for (int ring = 0; ring < MAP_RING_COUNT; ring++)
        masses[ring] = sums[ring] - level * counts[ring];
}

static double mean_ctf(const firn_particles *particles, firn_ctf_mode mode, double per_angstrom)
{
    int64_t count = particles->count < CTF_SAMPLE ? particles->count : CTF_SAMPLE;
    float s = (float)(per_angstrom * sqrt(0.5));
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t id = i * particles->count / count;
        firn_observation seen =
            firn_observation_of(particles, id, (int)(i % firn_observation_count(particles, id)));
        double value = firn_observation_transfer(&seen, mode, s, s);
        sum += particles->optics[particles->optics_group[id]].premultiplied ? value * value : value;
    }
    return sum / (double)count;
}

/* A Hankel transform there and back, with lengths in units of the box. */
firn_radial_profile firn_radial_profile_of_map(const firn_model_shape *shape,
                                               const firn_particles *particles,
                                               firn_ctf_mode ctf_mode, bool helical,
                                               const float *map)
{
    double masses[MAP_RING_COUNT];
    weigh_rings(shape, helical, map, masses);
    double shells = fmin(fmax(box_angstrom(shape) / LIMIT_ANGSTROM, FEWEST_SHELLS), MOST_SHELLS);
    bool flat = firn_shape_is_2d(shape) || helical;
    firn_radial_profile profile = {0};
    for (int step = 0; step < (int)(shells * STEPS_PER_SHELL); step++) {
        double shell = (step + 0.5) / STEPS_PER_SHELL, value = 0;
        for (int ring = 0; ring < MAP_RING_COUNT; ring++) {
            double phase = FIRN_PI * shell * (ring + 0.5) / MAP_RING_COUNT;
            value += masses[ring] * (flat ? j0(phase) : sin(phase) / phase);
        }
        value *= mean_ctf(particles, ctf_mode, shell / box_angstrom(shape)) * 2 * FIRN_PI * shell /
                 (STEPS_PER_SHELL * (double)shape->box_px * shape->box_px);
        for (int ring = 0; ring < FIRN_RING_COUNT; ring++) {
            profile.sums[ring] += value * j0(FIRN_PI * shell * (ring + 0.5) / FIRN_RING_COUNT);
            profile.areas[ring] = 1;
        }
    }
    return profile;
}

void firn_radial_profile_add(const firn_radial_profile *term, firn_radial_profile *sum)
{
    for (int ring = 0; ring < FIRN_RING_COUNT; ring++) {
        sum->sums[ring] += term->sums[ring];
        sum->areas[ring] += term->areas[ring];
    }
}

firn_profile_fit firn_radial_profile_fit(const firn_radial_profile *seen,
                                         const firn_radial_profile *model)
{
    double area = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;
    for (int ring = 0; ring < FIRN_RING_COUNT; ring++) {
        double weight = seen->areas[ring];
        if (weight == 0 || model->areas[ring] == 0)
            continue;
        double given = model->sums[ring] / model->areas[ring], found = seen->sums[ring] / weight;
        area += weight;
        x += weight * given;
        y += weight * found;
        xx += weight * given * given;
        xy += weight * given * found;
        yy += weight * found * found;
    }
    if (area == 0)
        return (firn_profile_fit){0};
    xx -= x * x / area;
    xy -= x * y / area;
    yy -= y * y / area;
    return xx > 0 && yy > 0 ? (firn_profile_fit){xy / xx, xy / sqrt(xx * yy)}
                            : (firn_profile_fit){0};
}
