#include "io/particles/tilt_stacks.h"

#include <inttypes.h>
#include <string.h>

#include "base/offenders.h"
#include "io/particles/steps.h"
#include "star/vector.h"

firn_observation firn_particle_observation(const firn_particles *particles, int64_t id, int k,
                                           firn_vector origin_angstrom)
{
    const firn_tilt_stacks *tilts = particles->tilts;
    const firn_placement *placement = &tilts->placements[id];
    const firn_tilt_series *series = firn_particle_series(particles, id);
    int frame = tilts->frames[tilts->first[id] + k];
    firn_observation observation = {
        .frame = frame,
        .projection = firn_matrix_product(&series->frames[frame].rotation, &placement->axes),
        .dose_per_angstrom2 = (float)series->frames[frame].dose_per_angstrom2,
        .bfactor_per_dose = (float)series->bfactor_per_dose,
    };
    if (particles->has_ctf) {
        firn_defocus defocus =
            firn_frame_defocus(series, frame, firn_placement_centre(placement, origin_angstrom));
        observation.ctf = firn_ctf_make(&particles->optics[particles->optics_group[id]], &defocus);
    }
    return observation;
}

int64_t firn_observation_owner(const firn_particles *particles, int64_t observation)
{
    int64_t low = 0, high = particles->count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(particles->tilts->first[middle] <= observation ? &low : &high) = middle;
    }
    return low;
}

firn_status firn_tomograms_check_defoci(const firn_tomograms *tomograms, firn_error *err)
{
    firn_offenders offenders = {0};
    for (int s = 0; s < tomograms->count; s++) {
        const firn_tilt_series *series = &tomograms->series[s];
        int tiny = 0, negative = 0;
        for (int f = 0; f < series->frame_count; f++) {
            const firn_defocus *own = &series->frames[f].defocus;
            tiny += firn_defocus_is_tiny(own->defocus_u_angstrom, own->defocus_v_angstrom);
            negative += own->defocus_u_angstrom + own->defocus_v_angstrom < 0;
        }
        if (2 * tiny > series->frame_count || negative == series->frame_count)
            firn_offenders_add(
                &offenders, "line %" PRId64 ": those of '%s' %s", series->line, series->name,
                2 * tiny > series->frame_count ? "look like micrometres" : "are negative");
    }
    return firn_offenders_report(&offenders, err,
                                 "'%s': rlnDefocusU and rlnDefocusV must be in angstrom, with "
                                 "underfocus positive; convert them, or give --trust_defocus",
                                 tomograms->path);
}

firn_status firn_tomograms_check_optics(const firn_tomograms *tomograms,
                                        const firn_placement *placements,
                                        const int64_t *optics_rows, int64_t count,
                                        const firn_table *optics, firn_error *err)
{
    const char *const *labels = firn_series_optics_labels;
    int64_t *checked = NULL; /* each series' latest optics row, from 1 */
    FIRN_TRY(FIRN_ALLOCATE(checked, tomograms->count, err));
    firn_offenders offenders = {0};
    for (int64_t row = 0; row < count; row++) {
        const firn_tilt_series *series = &tomograms->series[placements[row].series];
        int64_t group = optics_rows[row];
        if (checked[placements[row].series] == group + 1)
            continue;
        checked[placements[row].series] = group + 1;
        for (int c = 0; c < FIRN_SERIES_OPTICS_COUNT; c++) {
            double own = firn_series_optics_value(series, c);
            const double *values = firn_table_reals(optics, labels[c]);
            if (values && !(fabs(values[group] - own) <= 0.001))
                firn_offenders_add(&offenders, "line %" PRId64 ": %s is %g, but %g for '%s'",
                                   firn_table_line(optics, group), labels[c], values[group], own,
                                   series->name);
        }
    }
    free(checked);
    return firn_offenders_report(&offenders, err,
                                 "optics groups disagree with their tilt series in '%s'; give the "
                                 "tomogram set of these particles, or correct the values",
                                 tomograms->path);
}

/* Appends the frames whose flag is set. The error gives the cause alone. */
static firn_status read_flags(const char *text, const firn_tilt_series *series, uint16_t *frames,
                              int64_t *end, firn_error *err)
{
    double flags[FIRN_MOST_TILTS];
    int count = 0;
    int64_t start = *end;
    bool valid = firn_star_parse_vector(text, FIRN_MOST_TILTS, flags, &count);
    for (int f = 0; valid && f < count; f++)
        valid = flags[f] == 0 || flags[f] == 1;
    if (!valid)
        return firn_fail(err, FIRN_BAD_INPUT, "'%.200s' is no list such as [0,1,1]", text);
    if (count != series->frame_count)
        return firn_fail(err, FIRN_BAD_INPUT, "%d flags, but tilt series '%s' has %d frames", count,
                         series->name, series->frame_count);
    for (int f = 0; f < count; f++)
        if (flags[f] != 0)
            frames[(*end)++] = (uint16_t)f;
    return *end > start ? FIRN_OK : firn_fail(err, FIRN_BAD_INPUT, "no frame is visible");
}

static firn_status read_visible_frames(firn_particles *particles, firn_error *err)
{
    firn_tilt_stacks *tilts = particles->tilts;
    const char *const *texts = firn_table_texts(particles->table, "rlnTomoVisibleFrames");
    if (!texts)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the particles lack rlnTomoVisibleFrames; give those of an extraction");
    int64_t room = 0, end = 0;
    for (int64_t id = 0; id < particles->count; id++)
        room += firn_least(firn_particle_series(particles, id)->frame_count,
                           (int64_t)strlen(texts[id]));
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, tilts->first, particles->count + 1, err));
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, tilts->frames, room, err));
    firn_offenders offenders = {0};
    for (int64_t id = 0; id < particles->count; id++) {
        if (read_flags(texts[id], firn_particle_series(particles, id), tilts->frames, &end, err))
            firn_offenders_add(&offenders, "line %" PRId64 ": %s", particles->line[id],
                               err->message);
        tilts->first[id + 1] = end;
        tilts->most_observations =
            (int)firn_most(tilts->most_observations, firn_observation_count(particles, id));
    }
    return firn_offenders_report(&offenders, err,
                                 "rlnTomoVisibleFrames does not fit the frames of '%s'; give the "
                                 "tomogram set of the extraction, or remove these rows",
                                 tilts->tomograms->path);
}

static firn_status place(firn_particles *particles, firn_pool *work, firn_error *err)
{
    firn_tilt_stacks *tilts = particles->tilts;
    double *pixel_angstrom = NULL;
    int64_t *optics_rows = NULL;
    FIRN_TRY(FIRN_TAKE(work, pixel_angstrom, particles->count, err));
    FIRN_TRY(FIRN_TAKE(work, optics_rows, particles->count, err));
    for (int64_t id = 0; id < particles->count; id++) {
        pixel_angstrom[id] = firn_particle_geometry(particles, id)->pixel_angstrom;
        optics_rows[id] = particles->optics_group[id];
    }
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, tilts->placements, particles->count, err));
    FIRN_TRY(firn_placements_read(particles->table, tilts->tomograms, pixel_angstrom,
                                  tilts->placements, err));
    return firn_tomograms_check_optics(tilts->tomograms, tilts->placements, optics_rows,
                                       particles->count,
                                       firn_star_find(particles->document, "optics"), err);
}

firn_status firn_particles_read_tilts(firn_particles *particles, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&particles->row_arrays, particles->tilts, 1, err));
    particles->tilts->tomograms = particles->tomograms;
    firn_pool work = {0};
    firn_status status = place(particles, &work, err);
    firn_pool_release(&work);
    return status == FIRN_OK ? read_visible_frames(particles, err) : status;
}

/* The stacks were cut along the trajectories, so these are only checked. */
static firn_status check_trajectories(const firn_particles *particles, firn_error *err)
{
    const firn_placement *placements = particles->tilts->placements;
    firn_table *named = NULL;
    FIRN_TRY(firn_table_copy(particles->table, &named, err));
    firn_status status = firn_placements_name(named, particles->tomograms, placements, err);
    if (status == FIRN_OK)
        status = firn_trajectories_read(particles->options.trajectories_path, named,
                                        particles->tomograms, placements, NULL, NULL, err);
    firn_table_free(named);
    return status;
}

firn_status firn_particles_finish_tilts(firn_particles *particles, firn_error *err)
{
    const char *trajectories = particles->options.trajectories_path;
    if (trajectories && trajectories[0] != '\0')
        FIRN_TRY(check_trajectories(particles, err));
    if (!particles->has_ctf)
        return FIRN_OK;
    if (!particles->options.trust_defocus)
        FIRN_TRY(firn_tomograms_check_defoci(particles->tomograms, err));
    return firn_particles_find_hands(particles, err);
}
