/* A map and half maps of aligned particles, straight from their tilt series. */
#include <assert.h>
#include <inttypes.h>

#include "base/log.h"
#include "io/host_memory.h"
#include "parallel/hosts.h"
#include "tools/common/names.h"
#include "tools/tomography/maps.h"

typedef struct {
    firn_tomo_project project;
    firn_symmetry *symmetry;
    firn_volume_grid grid;
    int32_t *half; /* [row], from 0 */
    int half_count;
    firn_voxel_sum *sums[2];
    double image_count;
    firn_pool pool;
} reconstruction;

/* Copies of a particle are found as a refinement finds them, but rows need no images for that. */
static firn_status load_rows(const firn_tomo_project *project, firn_particles **out,
                             firn_error *err)
{
    firn_star *copy = NULL;
    FIRN_TRY(firn_star_copy(project->document, &copy, err));
    firn_table *table = firn_star_find(copy, "particles");
    for (int64_t row = 0; row < project->count; row++) {
        firn_name_image(table, "rlnImageName", row, row, "none");
        firn_placement_set_position(table, row, project->placements[row].position);
    }
    firn_status status = firn_star_mark_tilt_stacks(copy, err);
    if (status != FIRN_OK) {
        firn_star_free(copy);
        return status;
    }
    const firn_geometry *grid = &project->optics->optics[project->optics_rows[0]].geometry;
    const firn_particles_options options = {.diameter_angstrom =
                                                grid->box_px * grid->pixel_angstrom / 2,
                                            .rows_only = true,
                                            .keep_halves = project->settings->keep_halves};
    return firn_particles_adopt(copy, project->files.particles, &options, out, err);
}

static firn_status take_halves(reconstruction *job, const firn_particles *rows, firn_error *err)
{
    int64_t counts[3] = {0};
    for (int64_t row = 0; row < rows->count; row++) {
        counts[rows->half[row] == 1 || rows->half[row] == 2 ? rows->half[row] : 0]++;
        job->half[row] = rows->half[row] == 2;
    }
    if (counts[0] > 0 && counts[0] < rows->count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': rlnRandomSubset of %" PRId64 " of %" PRId64
                         " particles is neither 1 nor 2; give all a half set, or remove the column",
                         rows->path, counts[0], rows->count);
    job->half_count = counts[1] > 0 && counts[2] > 0 ? 2 : 1;
    for (int64_t row = 0; job->half_count == 1 && row < rows->count; row++)
        job->half[row] = 0;
    return FIRN_OK;
}

static firn_status find_halves(reconstruction *job, firn_error *err)
{
    const firn_tomo_project *project = &job->project;
    FIRN_TRY(FIRN_TAKE(&job->pool, job->half, project->count, err));
    job->half_count = 1;
    if (!firn_table_has(project->table, "rlnRandomSubset"))
        return FIRN_OK;
    firn_particles *rows = NULL;
    FIRN_TRY(load_rows(project, &rows, err));
    firn_status status = firn_particles_gather_copies(rows, err);
    if (status == FIRN_OK)
        status = take_halves(job, rows, err);
    firn_particles_free(rows);
    return status;
}

static firn_status check_particles(const firn_tomo_project *project, firn_error *err)
{
    const firn_optics_group *groups = project->optics->optics;
    double pixel_angstrom = groups[project->optics_rows[0]].geometry.pixel_angstrom, place[2];
    int64_t unseen = 0;
    for (int64_t row = 0; row < project->count; row++) {
        double own = groups[project->optics_rows[row]].geometry.pixel_angstrom;
        if (fabs(own / pixel_angstrom - 1) > 1e-3)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s': line %" PRId64
                             ": the binned pixel is %g A, but %g A for the first particle; "
                             "reconstruct tilt series of one pixel size at a time",
                             project->files.particles, firn_table_line(project->table, row), own,
                             pixel_angstrom);
        bool seen = false;
        for (int f = 0;
             !seen && f < project->tomograms->series[project->placements[row].series].frame_count;
             f++)
            seen = firn_tomo_project_find(project, row, f, project->settings->box_px, place);
        unseen += !seen;
    }
    if (unseen == project->count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no particle of '%s' lies within a tilt image; check the unit of its "
                         "coordinates, --b and --bin",
                         project->files.particles);
    if (unseen > 0)
        firn_log_note("%" PRId64 " of %" PRId64
                      " particles are left out, because no image shows their whole box",
                      unseen, project->count);
    if (!firn_table_has(project->table, "rlnAngleRot") &&
        !firn_table_has(project->table, "rlnTomoSubtomogramRot"))
        firn_log_note(
            "the particles have no angles, so all are taken in the orientation of their tomograms");
    return FIRN_OK;
}

static firn_status prepare(reconstruction *job, firn_error *err)
{
    const firn_tomo_settings *settings = job->project.settings;
    FIRN_TRY(firn_symmetry_create(settings->symmetry_name, &job->symmetry, err));
    FIRN_TRY(check_particles(&job->project, err));
    FIRN_TRY(find_halves(job, err));
    job->grid = firn_volume_grid_for(settings->box_px, 1, settings->box_px);
    double voxels = (double)firn_host_voxels(job->grid);
    double sums_bytes = voxels * job->half_count * sizeof(firn_voxel_sum);
    FIRN_TRY(firn_host_memory_check("the reconstruction",
                                    firn_hosts_ranks_here(settings->common.team) * sums_bytes +
                                        2 * voxels * sizeof(firn_sum),
                                    "use a smaller --b, or fewer ranks with more threads", err));
    for (int h = 0; h < job->half_count; h++)
        FIRN_TRY(FIRN_TAKE(&job->pool, job->sums[h], firn_host_voxels(job->grid), err));
    return FIRN_OK;
}

/* The GUI lists an optimisation set among the results. */
static firn_status write_results(reconstruction *job, firn_error *err)
{
    const firn_tomo_project *project = &job->project;
    for (int h = 0; job->half_count == 2 && h < 2; h++)
        FIRN_TRY(firn_tilt_maps_write(project, job->symmetry, job->grid, job->sums[h],
                                      h ? "half2" : "half1", err));
    for (int64_t i = 0; job->half_count == 2 && i < firn_host_voxels(job->grid); i++) {
        firn_voxel_sum *sum = &job->sums[0][i], more = job->sums[1][i];
        *sum = (firn_voxel_sum){sum->re + more.re, sum->im + more.im, sum->weight + more.weight};
    }
    FIRN_TRY(firn_tilt_maps_write(project, job->symmetry, job->grid, job->sums[0], "merged", err));
    char *path = NULL;
    FIRN_TRY(firn_pool_format(&job->pool, &path, err, "%soptimisation_set.star", project->folder));
    if (!project->settings->set_path || !firn_file_is_same(path, project->settings->set_path))
        FIRN_TRY(firn_optimisation_set_write(path, project->files.particles,
                                             project->files.tomograms, project->files.trajectories,
                                             err));
    firn_log_line(" Wrote '%smerged.mrc'%s, from %.0f images", project->folder,
                  job->half_count == 2 ? " and its half maps" : "", job->image_count);
    return FIRN_OK;
}

static firn_status run(firn_tomo_settings *settings, reconstruction *job, firn_error *err)
{
    firn_team *team = settings->common.team;
    FIRN_TRY(firn_tomo_project_open(settings, &job->project, err));
    team->enter(team, "back-projecting");
    firn_status status = prepare(job, err);
    if (status == FIRN_OK)
        status = firn_tilt_sums_insert(&job->project, job->half, job->grid, job->sums,
                                       &job->image_count, err);
    FIRN_TRY(team->agree(team, "back-projecting", status, err));
    assert(job->sums[0]); /* the ranks agree on success only if each has succeeded */
    team->sum(team, &job->image_count, 1);
    for (int h = 0; h < job->half_count; h++)
        team->sum(team, (double *)job->sums[h], 3 * (size_t)firn_host_voxels(job->grid));
    team->enter(team, "making the maps");
    return firn_team_leads(team) ? write_results(job, err) : FIRN_OK;
}

firn_status firn_tomo_reconstruct(void *settings, firn_error *err)
{
    reconstruction job = {0};
    firn_status status = run(settings, &job, err);
    firn_symmetry_free(job.symmetry);
    firn_pool_release(&job.pool);
    firn_tomo_project_release(&job.project);
    return status;
}
