#include "tools/tomography/stack_list.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "tools/common/names.h"

enum { SET, PARTICLES, MOTION, FILE_COUNT };
static const char *const file_names[FILE_COUNT] = {"optimisation_set.star", "particles.star",
                                                   "motion.star"};

static firn_status name_files(const firn_tomo_project *project, firn_pool *pool,
                              char *paths[FILE_COUNT], firn_error *err)
{
    for (int i = 0; i < FILE_COUNT; i++)
        FIRN_TRY(firn_pool_format(pool, &paths[i], err, "%s%s", project->folder, file_names[i]));
    return FIRN_OK;
}

static const firn_tilt_series *series_of(const firn_tomo_project *project, int64_t row)
{
    return &project->tomograms->series[project->placements[row].series];
}

bool firn_stack_has_frame(const firn_tomo_project *project, int64_t row, int frame)
{
    const firn_tomo_settings *settings = project->settings;
    double place[2], dose = series_of(project, row)->frames[frame].dose_per_angstrom2;
    return (settings->most_dose <= 0 || dose <= settings->most_dose) &&
           firn_tomo_project_find(project, row, frame, firn_tomo_crop_px(settings), place);
}

static bool is_kept(const firn_tomo_project *project, int64_t row)
{
    int count = 0;
    for (int f = 0; f < series_of(project, row)->frame_count; f++)
        count += firn_stack_has_frame(project, row, f);
    return count >= firn_most(project->settings->fewest_frames, 1);
}

static bool climbs_out(const char *path)
{
    return strncmp(path, "../", 3) == 0 || strstr(path, "/../");
}

/* Rows with one name, as after a symmetry expansion, may be cut at different places. So each
 * gets a stack of its own. */
static firn_status name_stack(const firn_tomo_project *project, int64_t row, firn_key_set *taken,
                              firn_stack_list *list, int64_t *repeated, firn_error *err)
{
    const char *const *names = firn_table_texts(project->table, "rlnTomoParticleName");
    const char *series = strchr(names[0], '/') ? "" : series_of(project, row)->name;
    int32_t known = taken->count, number = -1;
    char *path = NULL, suffix[32] = "";
    for (int copy = 1; number != known; copy++) {
        if (copy > 1)
            (void)snprintf(suffix, sizeof suffix, "_copy%d", copy);
        FIRN_TRY(firn_pool_format(&list->pool, &path, err, "%sSubtomograms/%s%s%s%s_stack2d.mrcs",
                                  project->folder, series, *series ? "/" : "", names[row], suffix));
        FIRN_TRY(firn_key_set_add(taken, path, strlen(path), &number, err));
    }
    if (climbs_out(path + strlen(project->folder)))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "'%s': line %" PRId64
            ": the stack would be '%s'; take '..' out of rlnTomoName and rlnTomoParticleName",
            project->files.particles, firn_table_line(project->table, row), path);
    *repeated += suffix[0] != '\0';
    list->paths[row] = path;
    list->count++;
    return FIRN_OK;
}

static firn_status spare_inputs(const firn_tomo_project *project, firn_pool *pool, firn_error *err)
{
    const char *const inputs[] = {project->settings->set_path, project->files.particles,
                                  project->files.tomograms, project->files.trajectories};
    char *paths[FILE_COUNT];
    FIRN_TRY(name_files(project, pool, paths, err));
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        for (int f = 0; f < FILE_COUNT; f++)
            if (inputs[i] && firn_file_is_same(inputs[i], paths[f]))
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "--o %s would replace the input '%s'; choose another folder",
                                 project->settings->folder, inputs[i]);
    return FIRN_OK;
}

firn_status firn_stack_list_make(const firn_tomo_project *project, firn_stack_list *list,
                                 firn_error *err)
{
    const firn_tomo_settings *settings = project->settings;
    FIRN_TRY(spare_inputs(project, &list->pool, err));
    FIRN_TRY(FIRN_TAKE(&list->pool, list->paths, project->count, err));
    firn_key_set taken = {0};
    firn_status status = FIRN_OK;
    int64_t repeated = 0;
    for (int64_t row = 0; row < project->count && status == FIRN_OK; row++)
        if (is_kept(project, row))
            status = name_stack(project, row, &taken, list, &repeated, err);
    firn_key_set_free(&taken);
    FIRN_TRY(status);
    if (list->count == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no particle of '%s' lies within enough tilt images; check the unit of "
                         "its coordinates, and --crop, --bin, --max_dose and --min_frames",
                         project->files.particles);
    if (list->count < project->count)
        firn_log_note("%" PRId64 " of %" PRId64
                      " particles are left out, because the images that show their whole box are "
                      "fewer than --min_frames %d",
                      project->count - list->count, project->count,
                      (int)firn_most(settings->fewest_frames, 1));
    if (repeated > 0)
        firn_log_note("%" PRId64 " rows repeat the rlnTomoParticleName of another, so their "
                      "stacks' names have _copy and a number",
                      repeated);
    return FIRN_OK;
}

firn_status firn_stack_list_remove_files(const firn_tomo_project *project, firn_stack_list *list,
                                         firn_error *err)
{
    char *paths[FILE_COUNT];
    FIRN_TRY(name_files(project, &list->pool, paths, err));
    for (int i = 0; i < FILE_COUNT; i++)
        FIRN_TRY(firn_remove_output(paths[i], err));
    return FIRN_OK;
}

static void describe_row(firn_tomo_project *project, int64_t row, const char *path)
{
    const firn_tomo_settings *settings = project->settings;
    firn_table *table = project->table;
    bool visible[FIRN_MOST_TILTS];
    int frame_count = series_of(project, row)->frame_count;
    for (int f = 0; f < frame_count; f++)
        visible[f] = firn_stack_has_frame(project, row, f);
    firn_placement_set_visible(table, row, visible, frame_count);
    firn_table_set_text(table, "rlnImageName", row, path);
    if (settings->apply_orientations) {
        firn_matrix own = firn_euler_to_matrix(firn_row_angles(table, row));
        firn_matrix axes = firn_matrix_product(&project->placements[row].axes, &own);
        firn_placement_set_axes(table, row, firn_matrix_to_euler(&axes));
    }
    for (int c = settings->apply_orientations ? 0 : settings->keep_offsets ? 6 : 3; c < 6; c++)
        firn_table_set_real(table, firn_pose_labels[c], row, 0);
    firn_placement_set_position(table, row, project->centres[row]);
}

static firn_status write_motion(const firn_tomo_project *project, const int64_t *rows,
                                int64_t count, const char *path, firn_error *err)
{
    const char *const *names = firn_table_texts(project->table, "rlnTomoParticleName");
    firn_star *star = NULL;
    firn_key_set written = {0};
    FIRN_TRY(firn_star_create(&star, err));
    firn_table_put_integer(firn_star_add_pairs(star, "general"), "rlnParticleNumber", count);
    firn_status status = FIRN_OK;
    for (const int64_t *row = rows; row < rows + count && status == FIRN_OK; row++) {
        int32_t known = written.count, number = 0;
        status = firn_key_set_add(&written, names[*row], strlen(names[*row]), &number, err);
        int frame_count = number == known ? series_of(project, *row)->frame_count : 0;
        firn_table *block =
            frame_count > 0 ? firn_star_add_loop(star, names[*row], frame_count) : NULL;
        for (int f = 0; f < frame_count; f++) {
            firn_vector m = project->motions[*row][f];
            for (int axis = 0; axis < 3; axis++)
                firn_table_set_real(block, firn_pose_labels[3 + axis], f,
                                    (const double[3]){m.x, m.y, m.z}[axis]);
        }
    }
    if (status == FIRN_OK)
        status = firn_star_write(star, path, err);
    firn_key_set_free(&written);
    firn_star_free(star);
    return status;
}

firn_status firn_stack_list_write(firn_tomo_project *project, firn_stack_list *list,
                                  firn_error *err)
{
    static const char *const outdated[] = {"rlnCoordinateX", "rlnCoordinateY", "rlnCoordinateZ",
                                           "rlnCtfImage"};
    char *paths[FILE_COUNT];
    int64_t *rows = NULL, count = 0;
    FIRN_TRY(name_files(project, &list->pool, paths, err));
    FIRN_TRY(FIRN_TAKE(&list->pool, rows, list->count, err));
    bool unchanged = list->count == project->count;
    for (int64_t i = 0; i < project->count; i++) {
        int64_t row = project->by_series[i];
        unchanged = unchanged && row == i;
        if (!list->paths[row])
            continue;
        describe_row(project, row, list->paths[row]);
        rows[count++] = row;
    }
    /* Trajectories may be matched by their order. */
    const char *trajectories =
        project->motions && !unchanged ? paths[MOTION] : project->files.trajectories;
    if (trajectories == paths[MOTION])
        FIRN_TRY(write_motion(project, rows, count, trajectories, err));
    for (size_t i = 0; i < sizeof outdated / sizeof *outdated; i++)
        firn_table_remove(project->table, outdated[i]);
    FIRN_TRY(firn_table_check(project->table, err));
    FIRN_TRY(firn_table_select_rows(project->table, rows, count, err));
    FIRN_TRY(firn_star_mark_tilt_stacks(project->document, err));
    FIRN_TRY(firn_star_write(project->document, paths[PARTICLES], err));
    FIRN_TRY(firn_optimisation_set_write(paths[SET], paths[PARTICLES], project->files.tomograms,
                                         trajectories, err));
    firn_log_line(" Wrote %" PRId64 " tilt stacks of box %d, which '%s' lists", count,
                  firn_tomo_crop_px(project->settings), paths[SET]);
    return FIRN_OK;
}
