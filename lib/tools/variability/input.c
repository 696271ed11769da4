/* Reading the particles and the mask, and choosing what the options leave open. */
#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/log.h"
#include "job/dataset.h"
#include "job/first_survey.h"
#include "parallel/hosts.h"
#include "tools/common/names.h"
#include "tools/variability/state.h"
#include "volume/mask_file.h"

#define USUAL_RESOLUTION_ANGSTROM 8.0
#define USUAL_DIAMETER_OF_BOX 0.8

enum { USUAL_MOST_SHELLS = 64, LEAST_SHELLS = 4, LEAST_OF_HALF = 10 };

/* New maps overlay the refinement's or, without that, the mask. */
static void look_up_origin(firn_variability *v, const char **map_path)
{
    const char *path = v->refined_map_path;
    firn_mrc_header header;
    firn_error ignored;
    const char *source = path ? path : v->job->mask_path;
    if (!source || firn_mrc_read_large(source, &header, NULL, &ignored) != FIRN_OK)
        return;
    int box = v->data.box_px;
    double pixel = header.pixel_angstrom[0];
    firn_map_frame frame = firn_cube_frame(
        header.columns, firn_pixel_is_placeholder(pixel) ? v->data.pixel_angstrom : pixel,
        header.origin);
    v->origin = firn_origin_resized(&frame, (int[]){box, box, box}, v->data.pixel_angstrom);
    *map_path = path;
}

/* ---- Particles ---- */

static firn_status open_particles(firn_variability *v, firn_error *err)
{
    const firn_variability_job *job = v->job;
    firn_settings settings = {.particles_path = job->particles_path,
                              .tomograms_path = job->tomograms_path,
                              .output_root = job->output_root,
                              .particles = job->particles,
                              .particle_diameter_angstrom = v->diameter_angstrom,
                              .ctf_phase_flipped = v->phase_flipped,
                              .ctf_intact_first_peak = job->ctf_intact_first_peak,
                              .split_halves = true,
                              .random_seed = job->random_seed,
                              .skip_bad_images = job->skip_bad_images,
                              .engine.thread_count = omp_get_max_threads(),
                              .max_memory_bytes = -1,
                              .processes_on_host = firn_hosts_ranks_here(job->common.team)};
    bool leads = firn_team_leads(job->common.team);
    FIRN_TRY(firn_dataset_open(&settings, leads, &v->data, err));
    FIRN_TRY(firn_particles_require_angles(v->data.particles, err));
    return leads && !job->allow_opposite_contrast ? firn_survey_stacks(&v->data, err) : FIRN_OK;
}

static firn_status list_particles(firn_variability *v, firn_error *err)
{
    const firn_particles *p = v->data.particles;
    uint8_t *half_of = NULL;
    int64_t in_second = 0;
    bool has_views = false;
    FIRN_TRY(FIRN_TAKE(&v->pool, half_of, p->count, err));
    FIRN_TRY(FIRN_TAKE(&v->pool, v->poses, p->count, err));
    for (int64_t id = 0; id < p->count; id++) {
        in_second += half_of[id] = (uint8_t)(p->half[id] - 1);
        has_views |= p->rot_deg[id] != p->rot_deg[0] || p->tilt_deg[id] != p->tilt_deg[0];
        v->poses[id] =
            (firn_assignment){.rot_deg = p->rot_deg[id],
                              .tilt_deg = p->tilt_deg[id],
                              .psi_deg = p->psi_deg[id],
                              .origin_x_angstrom = p->origin_x_angstrom[id],
                              .origin_y_angstrom = p->origin_y_angstrom[id],
                              .origin_z_angstrom = p->tilts ? p->origin_z_angstrom[id] : 0,
                              .norm_correction = p->norm_correction[id]};
    }
    if (firn_least(in_second, p->count - in_second) < LEAST_OF_HALF)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has %" PRId64 " and %" PRId64 " particles in its half sets; each "
                         "needs at least %d, and thousands to show a motion",
                         p->path, p->count - in_second, in_second, LEAST_OF_HALF);
    if (!has_views)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': all particles have the same rlnAngleRot and rlnAngleTilt; give the "
                         "_data.star file of a 3D refinement",
                         p->path);
    /* In the order of the files, which is the fastest to read. */
    v->population.subset = (firn_subset){p->count, p->file_order};
    v->population.half_of = half_of;
    return FIRN_OK;
}

/* ---- The region and the resolution ---- */

static firn_status choose_resolution(firn_variability *v, firn_error *err)
{
    double wanted = v->job->resolution_angstrom, length = firn_variability_resolution(v, 1);
    double shell = round(length / (wanted > 0 ? wanted : USUAL_RESOLUTION_ANGSTROM));
    int nyquist = v->data.box_px / 2;
    if (wanted == 0)
        shell = fmax(fmin(shell, USUAL_MOST_SHELLS), LEAST_SHELLS);
    if (shell < LEAST_SHELLS)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--resolution %g is too coarse for a box of %g A; give at most %g", wanted,
                         length, floor(length / LEAST_SHELLS));
    if (wanted > 0 && shell > nyquist)
        firn_log_note("--resolution %g is finer than the images hold, so %.3g A is used", wanted,
                      length / nyquist);
    v->population.last_shell = (int)fmin(shell, nyquist);
    return FIRN_OK;
}

static firn_status choose_region(firn_variability *v, firn_error *err)
{
    const firn_variability_job *job = v->job;
    double length = firn_variability_resolution(v, 1);
    double least = 2 * firn_variability_resolution(v, v->population.last_shell);
    firn_mask_target target = {.grid = {v->data.box_px, v->data.pixel_angstrom}};
    look_up_origin(v, &target.map_path);
    target.origin = v->origin;
    if (job->diameter_angstrom > 0 && job->diameter_angstrom < least)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--particle_diameter %g leaves no room for detail of %.3g A; give the "
                         "diameter in angstrom, or a finer --resolution",
                         job->diameter_angstrom, least / 2);
    if (v->diameter_angstrom == 0 && !job->mask_path)
        firn_log_note("without --particle_diameter or --mask, changes are sought within %.0f A",
                      USUAL_DIAMETER_OF_BOX * length);
    if (job->diameter_angstrom > length)
        firn_log_note("--particle_diameter %g is beyond the box, so %g A is used",
                      job->diameter_angstrom, length);
    v->diameter_angstrom = v->diameter_angstrom > 0 ? fmin(v->diameter_angstrom, length)
                                                    : USUAL_DIAMETER_OF_BOX * length;
    return job->mask_path ? firn_mask_read(job->mask_path, target, &v->given_mask, NULL, err)
                          : FIRN_OK;
}

firn_status firn_variability_read(firn_variability *v, firn_error *err)
{
    FIRN_TRY_IN(firn_symmetry_create(v->job->symmetry, &v->symmetry, err), err, "--sym");
    FIRN_TRY(firn_symmetry_require_plain(v->symmetry, "an analysis of variability", err));
    v->population.symmetry = v->symmetry;
    FIRN_TRY(firn_variability_ask_refinement(v, err));
    FIRN_TRY(open_particles(v, err));
    FIRN_TRY(list_particles(v, err));
    FIRN_TRY(firn_variability_check_views(v, err));
    FIRN_TRY(choose_resolution(v, err));
    return choose_region(v, err);
}
