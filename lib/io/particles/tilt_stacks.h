/* Particles that are stacks of tilt images: each is a list of observations.
 *
 * Observation k of a particle with orientation A and 3D origin o shows the map under
 * projection * A, at the 2D origin that the first two rows of projection * o give. Its transfer
 * function is the CTF times firn_dose_weight. The optics group says whether the image was already
 * multiplied by that. firn_images gives the images in the same order. */
#ifndef FIRN_IO_PARTICLES_TILT_STACKS_H
#define FIRN_IO_PARTICLES_TILT_STACKS_H

#include "io/particles/particles.h"
#include "io/tomography/placements.h"
#include "optics/dose_math.h"

struct firn_tilt_stacks {
    const firn_tomograms *tomograms;
    firn_placement *placements; /* [id] */
    /* Observations are numbered through all particles: first[id] + k. first[count] is the total. */
    int64_t *first;
    uint16_t *frames;      /* of each observation, in its series; they rise within a particle */
    int most_observations; /* of one particle */
};

typedef struct {
    int frame;
    firn_matrix projection; /* A_f A_s */
    firn_ctf ctf;           /* at the particle's depth; zeroed unless the set has_ctf */
    float dose_per_angstrom2, bfactor_per_dose; /* for firn_dose_weight */
} firn_observation;

/* At least 1, and 1 for a single particle. */
static inline int firn_observation_count(const firn_particles *particles, int64_t id)
{
    const firn_tilt_stacks *tilts = particles->tilts;
    return tilts ? (int)(tilts->first[id + 1] - tilts->first[id]) : 1;
}

static inline const firn_tilt_series *firn_particle_series(const firn_particles *particles,
                                                           int64_t id)
{
    return &particles->tilts->tomograms->series[particles->tilts->placements[id].series];
}

/* The place of an observation in a stack of so many images. WarpTools keeps the invisible ones. */
static inline int firn_observation_section(const firn_particles *particles, int64_t id, int k,
                                           int section_count)
{
    const firn_tilt_stacks *tilts = particles->tilts;
    if (!tilts)
        return particles->image_index[id];
    bool has_all = section_count == firn_particle_series(particles, id)->frame_count;
    return has_all ? tilts->frames[tilts->first[id] + k] : k;
}

/* For a set with tilts; pure. The origin only moves the depth, and with it the defocus. */
firn_observation firn_particle_observation(const firn_particles *particles, int64_t id, int k,
                                           firn_vector origin_angstrom);

/* The same at the origin 0, for any set: a single particle has one, without a dose. */
static inline firn_observation firn_observation_of(const firn_particles *particles, int64_t id,
                                                   int k)
{
    if (particles->tilts)
        return firn_particle_observation(particles, id, k, (firn_vector){0});
    return (firn_observation){.projection = firn_matrix_identity(), .ctf = particles->ctf[id]};
}

/* At a frequency in 1/angstrom, without aberrations. */
static inline float firn_observation_transfer(const firn_observation *seen, firn_ctf_mode mode,
                                              float sx, float sy)
{
    float ctf = firn_ctf_value(&seen->ctf, mode, sx, sy, 0);
    if (!mode.enabled || seen->dose_per_angstrom2 == 0)
        return ctf;
    return ctf *
           firn_dose_weight(seen->dose_per_angstrom2, seen->bfactor_per_dose, sx * sx + sy * sy);
}

/* The particle that has the observation of this number. */
int64_t firn_observation_owner(const firn_particles *particles, int64_t observation);

/* Fails, naming --trust_defocus, if most frames of a series have defoci that are negative or look
 * like micrometres. */
FIRN_NODISCARD firn_status firn_tomograms_check_defoci(const firn_tomograms *tomograms,
                                                       firn_error *err);

/* Fails unless the microscope and pixel size of each row's optics group are those of its series.
 * optics_rows gives the row of the optics table for each of the count placements. */
FIRN_NODISCARD firn_status firn_tomograms_check_optics(const firn_tomograms *tomograms,
                                                       const firn_placement *placements,
                                                       const int64_t *optics_rows, int64_t count,
                                                       const firn_table *optics, firn_error *err);

#endif
