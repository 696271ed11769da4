/* One file as an optimisation set, and as tomograms, particles and trajectories at once. */
#include "io/particles/tilt_stacks.h"
#include "io/tomography/optimisation_set.h"
#include "tests/fuzz/fuzz.h"

static void check_observations(const firn_particles *particles, const char *path)
{
    for (int64_t id = 0; id < particles->count; id++) {
        int count = firn_observation_count(particles, id);
        firn_fuzz_expect(count >= 1, "a particle has an observation", path);
        firn_vector origin = {particles->origin_x_angstrom[id], particles->origin_y_angstrom[id],
                              particles->origin_z_angstrom[id]};
        for (int k = 0; k < count; k++) {
            firn_observation seen = firn_particle_observation(particles, id, k, origin);
            firn_fuzz_expect(seen.frame < firn_particle_series(particles, id)->frame_count &&
                                 isfinite(seen.projection.m[0][0] + seen.ctf.xx + seen.ctf.scale +
                                          seen.dose_per_angstrom2),
                             "an observation is finite, and of a frame that exists", path);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = firn_fuzz_file(bytes, size);
    firn_error err;
    firn_tomo_files files;
    if (firn_tomo_files_find(path, NULL, NULL, NULL, &files, &err) != FIRN_OK)
        firn_fuzz_expect_named(path, &err);
    firn_tomo_files_release(&files);

    firn_particles *particles = NULL;
    const firn_particles_options options = {
        .need_ctf = true, .tomograms_path = path, .trajectories_path = path};
    if (firn_particles_load(path, &options, &particles, &err) == FIRN_OK)
        check_observations(particles, path);
    else
        firn_fuzz_expect_named(path, &err);
    firn_particles_free(particles);
    return 0;
}
