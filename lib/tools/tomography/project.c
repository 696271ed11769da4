#include "tools/tomography/project.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/offenders.h"
#include "base/pipeline.h"
#include "io/mrc_header.h"
#include "io/particles/key_set.h"
#include "io/particles/tilt_stacks.h"
#include "tools/common/names.h"
#include "tools/tomography/tilt_images.h"

const char *const firn_pose_labels[7] = {
    "rlnAngleRot",     "rlnAngleTilt",    "rlnAnglePsi", "rlnOriginXAngst",
    "rlnOriginYAngst", "rlnOriginZAngst", NULL};

static double pose_value(const firn_table *table, int column, int64_t row)
{
    const double *values = firn_table_reals(table, firn_pose_labels[column]);
    return values ? values[row] : 0;
}

firn_euler firn_row_angles(const firn_table *table, int64_t row)
{
    return (firn_euler){pose_value(table, 0, row), pose_value(table, 1, row),
                        pose_value(table, 2, row)};
}

firn_vector firn_row_origin(const firn_table *table, int64_t row)
{
    return (firn_vector){pose_value(table, 3, row), pose_value(table, 4, row),
                         pose_value(table, 5, row)};
}

bool firn_tomo_project_owns(const firn_tomo_project *project, int series)
{
    const firn_team *team = project->settings->common.team;
    return series % team->size == team->rank &&
           project->starts[series + 1] > project->starts[series];
}

int64_t firn_tomo_project_own_count(const firn_tomo_project *project)
{
    int64_t count = 0;
    for (int s = 0; s < project->tomograms->count; s++)
        count +=
            firn_tomo_project_owns(project, s) ? project->starts[s + 1] - project->starts[s] : 0;
    return count;
}

bool firn_tomo_project_find(const firn_tomo_project *project, int64_t row, int frame, int box_px,
                            double place_px[2])
{
    int series = project->placements[row].series;
    firn_vector y = project->centres[row];
    firn_vector m = project->motions ? project->motions[row][frame] : (firn_vector){0};
    firn_frame_project(&project->tomograms->series[series], frame, project->image_px[series],
                       (firn_vector){y.x + m.x, y.y + m.y, y.z + m.z}, place_px);
    return firn_frame_holds(project->image_px[series], place_px,
                            project->settings->binning * box_px / 2);
}

static firn_status group_by_series(firn_tomo_project *p, firn_error *err)
{
    int64_t *next = NULL;
    FIRN_TRY(FIRN_TAKE(&p->pool, p->by_series, p->count, err));
    FIRN_TRY(FIRN_TAKE(&p->pool, p->starts, p->tomograms->count + 1, err));
    FIRN_TRY(FIRN_TAKE(&p->pool, next, p->tomograms->count, err));
    for (int64_t row = 0; row < p->count; row++)
        p->starts[p->placements[row].series + 1]++;
    for (int s = 0; s < p->tomograms->count; s++) {
        next[s] = p->starts[s];
        p->starts[s + 1] += p->starts[s];
    }
    for (int64_t row = 0; row < p->count; row++)
        p->by_series[next[p->placements[row].series]++] = row;
    return FIRN_OK;
}

static firn_status place_particles(firn_tomo_project *p, firn_error *err)
{
    p->table = firn_star_find(p->document, "particles");
    p->table = p->table ? p->table : firn_block_with_label(p->document, "rlnTomoName");
    if (!p->table || firn_table_row_count(p->table) == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "it has no particles with an rlnTomoName");
    if (strcmp(firn_table_name(p->table), "global") == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "it is a tomogram set, not a table of particles");
    FIRN_TRY(firn_table_rename(p->table, "particles", err));
    for (int axis = 0; axis < 3; axis++) {
        const char *in_pixels = (const char *[]){"rlnOriginX", "rlnOriginY", "rlnOriginZ"}[axis];
        if (firn_table_has(p->table, in_pixels) &&
            !firn_table_has(p->table, firn_pose_labels[3 + axis]))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "%s is in pixels of an unknown size; convert it to %s", in_pixels,
                             firn_pose_labels[3 + axis]);
    }
    p->count = firn_table_row_count(p->table);
    FIRN_TRY(FIRN_TAKE(&p->pool, p->placements, p->count, err));
    FIRN_TRY(FIRN_TAKE(&p->pool, p->centres, p->count, err));
    FIRN_TRY(firn_placements_read(p->table, p->tomograms, NULL, p->placements, err));
    FIRN_TRY(firn_placements_name(p->table, p->tomograms, p->placements, err));
    FIRN_TRY(firn_table_require_finite(p->table, firn_pose_labels, NULL, err));
    bool moves = !p->settings->keep_offsets || p->settings->apply_orientations;
    for (int64_t row = 0; row < p->count; row++)
        p->centres[row] = firn_placement_centre(
            &p->placements[row], moves ? firn_row_origin(p->table, row) : (firn_vector){0});
    return group_by_series(p, err);
}

/* One group for each rlnOpticsGroupName of the tomograms, or else for each tomogram. */
static firn_status invent_optics(firn_tomo_project *p, firn_key_set *names, firn_error *err)
{
    int32_t *groups = NULL;
    firn_table *optics = NULL;
    FIRN_TRY(FIRN_TAKE(&p->pool, groups, p->tomograms->count, err));
    for (int s = 0; s < p->tomograms->count; s++) {
        const firn_tilt_series *series = &p->tomograms->series[s];
        const char *name = series->optics_name ? series->optics_name : series->name;
        FIRN_TRY(firn_key_set_add(names, name, strlen(name), &groups[s], err));
    }
    FIRN_TRY(firn_table_create_loop("optics", names->count, &optics, err));
    FIRN_TRY(
        firn_star_insert(p->document, firn_star_find(p->document, "general") ? 1 : 0, optics, err));
    for (int s = p->tomograms->count - 1; s >= 0; s--) {
        for (int c = 0; c < FIRN_SERIES_OPTICS_COUNT; c++)
            firn_table_set_real(optics, firn_series_optics_labels[c], groups[s],
                                firn_series_optics_value(&p->tomograms->series[s], c));
        firn_table_set_integer(optics, "rlnOpticsGroup", groups[s], groups[s] + 1);
        firn_table_set_text(optics, "rlnOpticsGroupName", groups[s],
                            firn_key_set_text(names, groups[s]));
    }
    for (int64_t row = 0; row < p->count; row++)
        firn_table_set_integer(p->table, "rlnOpticsGroup", row,
                               groups[p->placements[row].series] + 1);
    return firn_star_check(p->document, err);
}

/* Gives every group the values of its first series, where the table has none, and the results' box.
 */
static firn_status describe_results(const firn_tomo_project *p, firn_table *optics, firn_error *err)
{
    const firn_tomo_settings *settings = p->settings;
    const char *const *labels = firn_series_optics_labels;
    for (int c = 0; c < FIRN_SERIES_OPTICS_COUNT; c++) {
        if (firn_table_has(optics, labels[c]))
            continue;
        for (int64_t g = 0; g < firn_table_row_count(optics); g++)
            firn_table_set_real(optics, labels[c], g,
                                firn_series_optics_value(&p->tomograms->series[0], c));
        for (int64_t row = p->count - 1; row >= 0; row--)
            firn_table_set_real(
                optics, labels[c], p->optics_rows[row],
                firn_series_optics_value(&p->tomograms->series[p->placements[row].series], c));
    }
    FIRN_TRY(firn_table_check(optics, err));
    FIRN_TRY(firn_tomograms_check_optics(p->tomograms, p->placements, p->optics_rows, p->count,
                                         optics, err));
    for (int64_t g = 0; g < firn_table_row_count(optics); g++) {
        double pixel_angstrom =
            settings->binning * firn_table_reals(optics, "rlnTomoTiltSeriesPixelSize")[g];
        firn_table_set_integer(optics, "rlnCtfDataAreCtfPremultiplied", g, !settings->no_ctf);
        firn_table_set_integer(optics, "rlnImageDimensionality", g, 2);
        firn_table_set_real(optics, "rlnTomoSubtomogramBinning", g, settings->binning);
        firn_table_set_real(optics, "rlnImagePixelSize", g, pixel_angstrom);
        firn_table_set_integer(optics, "rlnImageSize", g, firn_tomo_crop_px(settings));
    }
    return firn_table_check(optics, err);
}

/* Windows count the row at Nyquist as a negative frequency. */
static void reverse_nyquist_row(const firn_optics_group *group, firn_optics_tables *tables)
{
    const double(*m)[2] = group->geometry.magnification;
    int box = group->geometry.box_px, y = box / 2, width = y + 1;
    double side = box * group->geometry.pixel_angstrom;
    for (int x = 0; box % 2 == 0 && x < width; x++) {
        double sx = (m[0][0] * x - m[0][1] * y) / side, sy = (m[1][0] * x - m[1][1] * y) / side;
        if (tables->even_aberration_rad)
            tables->even_aberration_rad[y * width + x] = (float)firn_even_phase_rad(group, sx, sy);
        if (tables->correction)
            tables->correction[y * width + x] = firn_phasor(-firn_odd_phase_rad(group, sx, sy));
    }
}

/* Reads the groups as those of a set with one particle. Refinement corrects for MTFs. */
static firn_status read_groups(firn_tomo_project *p, const firn_table *optics, firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *copy = firn_star_add_copy(star, optics),
               *one = firn_star_add_loop(star, "particles", 1);
    for (int64_t g = 0; g < firn_table_row_count(optics); g++)
        firn_table_set_integer(copy, "rlnOpticsGroup", g, g + 1);
    firn_table_set_text(one, "rlnImageName", 0, "none");
    firn_table_set_integer(one, "rlnOpticsGroup", 0, 1);
    firn_status status = firn_star_check(star, err);
    if (status != FIRN_OK) {
        firn_star_free(star);
        return status;
    }
    firn_table_remove(copy, "rlnMtfFileName");
    FIRN_TRY(firn_particles_adopt(star, p->files.particles, &(firn_particles_options){0},
                                  &p->optics, err));
    FIRN_TRY(FIRN_TAKE(&p->pool, p->tables, p->optics->optics_count, err));
    for (int g = 0; g < p->optics->optics_count; g++) {
        firn_optics_group working = p->optics->optics[g];
        working.geometry.box_px = p->settings->box_px;
        FIRN_TRY(firn_optics_tables_create(&working, 1, 0, &p->tables[g], err));
        reverse_nyquist_row(&working, &p->tables[g]);
    }
    return FIRN_OK;
}

static firn_status settle_optics(firn_tomo_project *p, firn_error *err)
{
    firn_key_set names = {0};
    firn_status status =
        firn_star_find(p->document, "optics") ? FIRN_OK : invent_optics(p, &names, err);
    firn_key_set_free(&names);
    FIRN_TRY(status);
    firn_table *optics = firn_star_find(p->document, "optics");
    FIRN_TRY(firn_find_optics_rows(p->table, optics, &p->optics_rows, err));
    return describe_results(p, optics, err);
}

static firn_status check_series(const firn_tomo_project *p, firn_error *err)
{
    for (int s = 0; s < p->tomograms->count; s++) {
        const firn_tilt_series *series = &p->tomograms->series[s];
        if (p->starts[s + 1] > p->starts[s] && (series->from_warp || series->deformed))
            return firn_fail(
                err, FIRN_BAD_INPUT, "'%s': line %" PRId64 ": tilt series '%s' has %s",
                p->tomograms->path, series->line, series->name,
                series->from_warp
                    ? "matrices without shifts, as WarpTools writes them for refinement alone; "
                      "extract and reconstruct with WarpTools"
                    : "2D deformations, which firn does not apply; use RELION for this job");
    }
    bool checks = !p->settings->no_ctf && !p->settings->trust_defocus;
    return checks ? firn_tomograms_check_defoci(p->tomograms, err) : FIRN_OK;
}

/* Gives sizes[series] for this rank's series. */
static firn_status measure_images(const firn_tomo_project *p, double (*sizes)[2], firn_error *err)
{
    firn_offenders offenders = {0};
    for (int s = 0; s < p->tomograms->count; s++) {
        int size[2] = {0};
        FIRN_TRY(firn_pipeline_check_stop(err));
        if (firn_tomo_project_owns(p, s) &&
            firn_tilt_images_inspect(p->tomograms, s, size, NULL, err) != FIRN_OK)
            firn_offenders_add(&offenders, "%s", err->message);
        sizes[s][0] = size[0];
        sizes[s][1] = size[1];
    }
    return firn_offenders_report(&offenders, err,
                                 "'%s': tilt images are missing or cannot be used; restore them, "
                                 "or run from the folder that their paths start from",
                                 p->tomograms->path);
}

static firn_status check_settings(const firn_tomo_settings *settings, firn_error *err)
{
    int crop_px = firn_tomo_crop_px(settings);
    if (crop_px > settings->box_px)
        return firn_fail(err, FIRN_BAD_INPUT, "--crop %d is above --b %d", crop_px,
                         settings->box_px);
    if (settings->binning * settings->box_px > FIRN_LARGEST_MICROGRAPH / 2.0)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "--b %d with --bin %g is wider than any tilt image; --b counts binned pixels",
            settings->box_px, settings->binning);
    return FIRN_OK;
}

static firn_status read_files(firn_tomo_project *p, double (**sizes)[2], firn_error *err)
{
    const firn_tomo_settings *settings = p->settings;
    FIRN_TRY(check_settings(settings, err));
    FIRN_TRY(firn_tomo_files_find(settings->set_path, settings->particles_path,
                                  settings->tomograms_path, settings->trajectories_path, &p->files,
                                  err));
    FIRN_TRY(firn_tomograms_load(p->files.tomograms, &p->tomograms, err));
    FIRN_TRY(firn_star_read(p->files.particles, &p->document, err));
    FIRN_TRY_IN(place_particles(p, err), err, "'%s'", p->files.particles);
    FIRN_TRY(check_series(p, err));
    FIRN_TRY_IN(settle_optics(p, err), err, "'%s'", p->files.particles);
    FIRN_TRY(read_groups(p, firn_star_find(p->document, "optics"), err));
    if (p->files.trajectories) {
        FIRN_TRY(FIRN_TAKE(&p->pool, p->motions, p->count, err));
        FIRN_TRY(firn_trajectories_read(p->files.trajectories, p->table, p->tomograms,
                                        p->placements, &p->pool, p->motions, err));
    }
    FIRN_TRY(FIRN_TAKE(&p->pool, p->image_px, p->tomograms->count, err));
    FIRN_TRY(FIRN_TAKE(&p->pool, *sizes, p->tomograms->count, err));
    FIRN_TRY(measure_images(p, *sizes, err));
    FIRN_TRY(firn_pool_format(&p->pool, &p->folder, err, "%s%s", settings->folder,
                              firn_ends_with(settings->folder, "/") ? "" : "/"));
    return firn_folder_prepare_for(p->folder, err);
}

firn_status firn_tomo_project_open(firn_tomo_settings *settings, firn_tomo_project *project,
                                   firn_error *err)
{
    static const char stage[] = "checking the tilt series";
    firn_team *team = settings->common.team;
    double(*sizes)[2] = NULL;
    double binning = round(settings->binning * settings->box_px) / settings->box_px;
    if (fabs(binning / settings->binning - 1) > 1e-5)
        firn_log_note(
            "--bin %g is taken as %g, so that --b %d covers whole pixels of the tilt images",
            settings->binning, binning, settings->box_px);
    settings->binning = binning;
    project->settings = settings;
    team->enter(team, stage);
    FIRN_TRY(team->agree(team, stage, read_files(project, &sizes, err), err));
    assert(sizes); /* the ranks agree on success only if each has succeeded */
    team->sum(team, sizes[0], 2 * (size_t)project->tomograms->count);
    for (int s = 0; s < project->tomograms->count; s++)
        for (int axis = 0; axis < 2; axis++)
            project->image_px[s][axis] = (int)sizes[s][axis];
    return FIRN_OK;
}

void firn_tomo_project_release(firn_tomo_project *project)
{
    for (int g = 0; project->tables && g < project->optics->optics_count; g++)
        firn_optics_tables_free(&project->tables[g]);
    firn_particles_free(project->optics);
    free(project->optics_rows);
    firn_star_free(project->document);
    firn_tomograms_free(project->tomograms);
    firn_tomo_files_release(&project->files);
    firn_pool_release(&project->pool);
}
