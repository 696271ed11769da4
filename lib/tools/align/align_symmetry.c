#include <strings.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/host_memory.h"
#include "report/columns.h"
#include "star/star.h"
#include "tools/align/settings.h"
#include "tools/images/density.h"
#include "tools/postprocess/files.h"
#include "volume/alignment/axes.h"
#include "volume/alignment/point_group.h"
#include "volume/alignment/trials.h"
#include "volume/map_file.h"

#define POOR_CORRELATION 0.5

typedef struct {
    const firn_align_settings *settings;
    firn_symmetry *group;
    firn_star *model;
    const char *map_path;
    char *second_path;
    firn_mrc map, second;
    float *small, *aligned;
    firn_matrix *turns;
} job;

static firn_status read_map(job *j, const char *path, firn_error *err)
{
    const firn_align_settings *s = j->settings;
    j->map_path = path;
    firn_mrc_free(&j->map);
    FIRN_TRY(firn_mrc_read_map(path, false, &j->map, err));
    FIRN_TRY(firn_host_memory_check_maps("turning the map", 2, j->map.nx, err));
    return firn_choose_pixel_size(path, &j->map, s->pixel_angstrom,
                                  s->finest_angstrom > 0 ? "--maxres" : NULL,
                                  &j->map.pixel_angstrom, err);
}

/* The centre comes back in the map's own pixels. */
static firn_status find_axes(job *j, firn_axes *axes, firn_error *err)
{
    const firn_align_settings *s = j->settings;
    firn_map_grid full = {j->map.nx, j->map.pixel_angstrom}, working = full;
    double side_angstrom = full.box_px * full.pixel_angstrom;
    if (full.box_px < FIRN_SMALLEST_ALIGNED_BOX)
        return firn_fail(err, FIRN_BAD_INPUT, "box %d is too small", full.box_px);
    free(j->small);
    j->small = NULL;
    if (s->working_box_px < full.box_px) {
        working = (firn_map_grid){s->working_box_px, side_angstrom / s->working_box_px};
        FIRN_TRY(firn_map_resample(j->map.values, full, working, &j->small, err));
    }
    firn_axes_search search = {
        .group = j->group,
        .least_trial_count = s->trial_count,
        .first_step_deg = s->first_step_deg,
        .finest_shell = s->finest_angstrom > 0 ? side_angstrom / s->finest_angstrom : INFINITY,
        .only_about_z = s->only_about_z,
        .keeps_centre = s->keeps_centre};
    FIRN_TRY(
        firn_axes_find(j->small ? j->small : j->map.values, working.box_px, &search, axes, err));
    double scale = (double)full.box_px / working.box_px;
    axes->centre_px = firn_vector_scaled(axes->centre_px, scale);
    return FIRN_OK;
}

static firn_status search(job *j, firn_axes *axes, firn_error *err)
{
    firn_status status = j->group->order > 1 ? find_axes(j, axes, err) : FIRN_OK;
    if (status == FIRN_BAD_INPUT)
        firn_error_context(err, "'%s'", j->map_path);
    return status;
}

/* Larger is better. An emptied class has no map to search, and no resolution. */
static firn_status judge_class(job *j, const firn_table *classes, int64_t k, double *merit,
                               firn_error *err)
{
    const firn_align_settings *s = j->settings;
    FIRN_TRY(firn_table_get_real(classes, "rlnClassDistribution", k, merit, err));
    if (*merit <= 0 || firn_class_is_junk(classes, k)) {
        *merit = -INFINITY;
    } else if (s->selects_finest_class) {
        FIRN_TRY(firn_table_get_real(classes, "rlnEstimatedResolution", k, merit, err));
        *merit = -*merit;
    } else if (!s->selects_largest_class && j->group->order > 1) {
        const char *path = NULL;
        firn_axes axes = {0};
        FIRN_TRY(firn_table_get_text(classes, "rlnReferenceImage", k, &path, err));
        FIRN_TRY(read_map(j, path, err));
        FIRN_TRY(search(j, &axes, err));
        firn_log_line(" %s: correlation %.3f with its copies", path, axes.correlation);
        *merit = axes.correlation;
    }
    return FIRN_OK;
}

static firn_status choose_class(job *j, const char **path, firn_error *err)
{
    firn_table *classes = NULL;
    FIRN_TRY(firn_star_require(j->model, "model_classes", &classes, err));
    int count = (int)firn_table_row_count(classes), chosen = 0;
    if (count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "data_model_classes has no rows");
    FIRN_TRY(firn_table_get_text(classes, "rlnReferenceImage", 0, path, err));
    const char *const *paths = firn_table_texts(classes, "rlnReferenceImage");
    FIRN_TRY(firn_output_prepare(j->settings->output_path, paths, count, err));
    double best = -INFINITY;
    for (int k = 0; count > 1 && k < count; k++) {
        double merit = 0;
        FIRN_TRY(judge_class(j, classes, k, &merit, err));
        if (merit > best) {
            best = merit;
            chosen = k;
        }
    }
    *path = paths[chosen];
    firn_log_line(" Taking class %d of %d: %s", chosen + 1, count, *path);
    return FIRN_OK;
}

static firn_status choose_map(job *j, const char **path, firn_error *err)
{
    const firn_align_settings *s = j->settings;
    *path = s->input_path;
    if (s->selects_largest_class && s->selects_finest_class)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "give only one of --select_largest_class and --select_highest_resol");
    FIRN_TRY(firn_output_prepare(s->output_path, path, 1, err));
    if (!firn_ends_with(*path, ".star") && !firn_ends_with(*path, ".star.gz"))
        return FIRN_OK;
    FIRN_TRY(firn_star_read(*path, &j->model, err));
    firn_status status = choose_class(j, path, err);
    if (status == FIRN_BAD_INPUT)
        firn_error_context(err, "'%s'", s->input_path);
    return status;
}

/* Doppio reads the angles from the log, by RELION's words. */
static void describe(const job *j, const firn_axes *axes)
{
    firn_matrix orientation = firn_matrix_transpose(&axes->turn);
    firn_euler angles = firn_matrix_to_euler(&orientation);
    firn_log_line(" Centre: x = %.2f, y = %.2f, z = %.2f pixels from that of the box",
                  axes->centre_px.x, axes->centre_px.y, axes->centre_px.z);
    firn_log_line(" The refined solution is ROT = %.2f TILT = %.2f PSI = %.2f", angles.rot_deg,
                  angles.tilt_deg, angles.psi_deg);
    firn_log_line(" Correlation with the copies under %s: %.3f", j->group->name, axes->correlation);
}

/* Turning a map loses nothing, but averaging it with unlike copies makes a false one. The
 * class of an initial model is only a rough start, and the GUI's line for it takes no override. */
static firn_status check_symmetry(const job *j, const firn_axes *axes, firn_error *err)
{
    if (axes->correlation >= POOR_CORRELATION)
        return FIRN_OK;
    if (j->settings->symmetrises && !j->settings->forces_symmetry && !j->model)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' shows little %s symmetry: its correlation with its copies is %.2f. "
                         "Check --sym and the map, or give --force_sym to impose it anyway",
                         j->map_path, j->group->name, axes->correlation);
    firn_log_warning("'%s' shows little %s symmetry: its correlation with its copies is %.2f",
                     j->map_path, j->group->name, axes->correlation);
    return FIRN_OK;
}

/* Each copy is interpolated once, straight from the input. */
static firn_status turn_map(job *j, const firn_axes *axes, firn_error *err)
{
    int box = j->map.nx, count = j->settings->symmetrises ? j->group->order : 1;
    FIRN_TRY(FIRN_ALLOCATE(j->turns, count, err));
    FIRN_TRY(FIRN_ALLOCATE(j->aligned, firn_cube(box), err));
    for (int g = 0; g < count; g++)
        j->turns[g] = firn_matrix_product(&axes->turn, &j->group->operators[g]);
    return firn_map_symmetrise("Turning the map", j->map.values, box, j->turns, count,
                               axes->centre_px, j->aligned, err);
}

static firn_status read_second_half(job *j, bool guesses, firn_error *err)
{
    const firn_align_settings *s = j->settings;
    if (!s->second_path && !guesses)
        return FIRN_OK;
    FIRN_TRY(
        firn_format(&j->second_path, err, "%s", s->second_path ? s->second_path : j->map_path));
    if (!s->second_path &&
        (!firn_name_other_half(j->second_path) || access(j->second_path, F_OK) != 0))
        return FIRN_OK;
    FIRN_TRY(firn_output_prepare(s->output_path, (const char *const[]){j->second_path}, 1, err));
    FIRN_TRY(firn_mrc_read_map(j->second_path, false, &j->second, err));
    firn_log_line(" Half maps: %s and %s", j->map_path, j->second_path);
    const firn_mrc halves[2] = {j->map, j->second};
    return firn_halves_check((const char *const[2]){j->map_path, j->second_path}, halves,
                             s->pixel_angstrom <= 0 && j->second.pixel_angstrom > 0, err);
}

static void take_mean(job *j)
{
    for (int64_t i = 0; j->second.values && i < firn_cube(j->map.nx); i++)
        j->map.values[i] = (j->map.values[i] + j->second.values[i]) / 2;
    firn_mrc_free(&j->second);
}

static void log_evidence(const firn_point_group *found)
{
    static const char *const words[] = {[FIRN_SYMMETRY_ABSENT] = "absent",
                                        [FIRN_SYMMETRY_APPROXIMATE] = "approximate",
                                        [FIRN_SYMMETRY_HOLDS] = "holds"};
    if (found->tried_count > 0)
        firn_log_line(" Group  Agreement of its copies");
    for (int i = 0; i < found->tried_count; i++) {
        const firn_group_evidence *e = &found->tried[i];
        firn_log_line(" %-5s  %5.2f +- %.2f  %s", e->name, e->agreement.value, e->agreement.error,
                      words[e->support]);
    }
    firn_log_line(" %s", found->verdict);
    firn_log_line(" Point group: %s", found->group.name);
}

/* Leaves the group and its axes as if that group had been given. */
static firn_status find_group(job *j, firn_axes *axes, firn_error *err)
{
    const firn_align_settings *s = j->settings;
    firn_point_group found;
    const float *const halves[2] = {j->map.values, j->second.values};
    FIRN_TRY_IN(firn_point_group_find(halves, (firn_map_grid){j->map.nx, j->map.pixel_angstrom},
                                      s->finest_angstrom, &found, err),
                err, "'%s'", j->map_path);
    log_evidence(&found);
    if (s->symmetrises && !s->forces_symmetry && found.group.order > 1 && !found.strong)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the evidence for %s is not strong. To impose it anyway, give --sym %s or "
                         "--force_sym",
                         found.group.name, found.group.name);
    firn_symmetry_free(j->group);
    FIRN_TRY(firn_symmetry_create(found.group.name, &j->group, err));
    firn_map_motion back = firn_map_motion_inverse(&found.group.motion);
    *axes =
        (firn_axes){back.matrix, firn_vector_scaled(back.shift_angstrom, 1 / j->map.pixel_angstrom),
                    found.group.agreement.value};
    return FIRN_OK;
}

static firn_status run(job *j, firn_error *err)
{
    const firn_align_settings *s = j->settings;
    bool finds_group = strcasecmp(s->symmetry, "auto") == 0;
    if (finds_group && (s->only_about_z || s->keeps_centre))
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "--sym auto searches all axes and centres; leave out --only_rot and --keep_centre");
    FIRN_TRY_IN(firn_symmetry_create(finds_group ? "C1" : s->symmetry, &j->group, err), err,
                "--sym");
    FIRN_TRY(firn_symmetry_require_plain(j->group, "the search for axes", err));
    const char *path = NULL;
    firn_axes axes = {0};
    FIRN_TRY(choose_map(j, &path, err));
    FIRN_TRY(read_map(j, path, err));
    FIRN_TRY(read_second_half(j, finds_group, err));
    if (finds_group)
        FIRN_TRY(find_group(j, &axes, err));
    take_mean(j);
    if (!finds_group)
        FIRN_TRY(search(j, &axes, err));
    if (j->group->order > 1) {
        describe(j, &axes);
        FIRN_TRY(check_symmetry(j, &axes, err));
        FIRN_TRY(turn_map(j, &axes, err));
    }
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_mrc_write_map_at(s->output_path, j->aligned ? j->aligned : j->map.values,
                                   j->map.nx, j->map.pixel_angstrom, j->map.origin, err));
    firn_log_line(" Wrote %s", s->output_path);
    return FIRN_OK;
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_align_settings *settings = args;
    job j = {.settings = settings};
    firn_status status = run(&j, err);
    firn_symmetry_free(j.group);
    firn_star_free(j.model);
    free(j.second_path);
    firn_mrc_free(&j.map);
    firn_mrc_free(&j.second);
    free(j.small);
    free(j.aligned);
    free(j.turns);
    return status;
}

const firn_program firn_align_symmetry_program = {.run = run_program};
