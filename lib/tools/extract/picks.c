#include "tools/extract/picks.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/offenders.h"
#include "geometry/rotation.h"
#include "io/stack.h"
#include "tools/common/names.h"
#include "tools/extract/coordinates.h"

static const char *const coordinate_labels[2] = {"rlnCoordinateX", "rlnCoordinateY"};
static const char *const origin_labels[2] = {"rlnOriginXAngst", "rlnOriginYAngst"};

static firn_status find_by_suffix(firn_picks *picks, firn_error *err)
{
    const char *folder = picks->settings->coordinate_folder;
    const char *suffix = picks->settings->coordinate_suffix;
    bool beside = !folder || strcmp(folder, "ASINPUT") == 0;
    int missing = 0;
    for (int m = 0; m < picks->micrographs.count; m++) {
        const char *name = firn_micrograph_name(&picks->micrographs, m);
        char **path = &picks->paths[m];
        FIRN_TRY(beside ? firn_format(path, err, "%.*s%s", (int)firn_length_without_extension(name),
                                      name, suffix)
                        : firn_format(path, err, "%s%s%s%s", folder,
                                      firn_ends_with(folder, "/") ? "" : "/",
                                      firn_key_set_text(&picks->micrographs.stems, m), suffix));
        if (firn_file_exists(*path))
            continue;
        if (missing++ == 0)
            firn_error_set(err, "'%s'", *path);
        free(*path);
        *path = NULL;
    }
    if (missing == picks->micrographs.count) {
        firn_error_context(err, "no micrograph has a file of picks; correct --coord_dir and "
                                "--coord_suffix. The first would be");
        return FIRN_BAD_INPUT;
    }
    if (missing > 0)
        firn_log_warning("%d of %d micrographs have no file of picks; the first would be %s",
                         missing, picks->micrographs.count, err->message);
    return FIRN_OK;
}

static firn_status find_in_list(firn_picks *picks, const firn_table *list, firn_error *err)
{
    const char *list_path = picks->settings->coordinate_list;
    const char *const *names = list ? firn_table_texts(list, "rlnMicrographName") : NULL;
    if (!names)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' needs the columns rlnMicrographName and rlnMicrographCoordinates",
                         list_path);
    const char *const *files = firn_table_texts(list, "rlnMicrographCoordinates");
    firn_offenders offenders = {0};
    firn_error first_missing;
    int found = 0, moved = 0, missing = 0;
    for (int64_t row = 0; row < firn_table_row_count(list); row++) {
        int m = 0;
        bool beside_star = false;
        FIRN_TRY(firn_micrographs_find(&picks->micrographs, names[row], &m, err));
        if (m < 0)
            continue;
        if (picks->paths[m])
            firn_offenders_add(&offenders, "line %" PRId64 ": '%s' is listed twice",
                               firn_table_line(list, row), names[row]);
        else if (firn_locate_file(files[row], list_path, &picks->paths[m], &beside_star,
                                  missing == 0 ? &first_missing : err))
            missing++;
        found++;
        moved += beside_star;
    }
    FIRN_TRY(firn_offenders_report(&offenders, err, "'%s' must be corrected", list_path));
    if (missing > 0 && missing == found)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "none of the files of picks in '%s' is there: %.4000s", list_path,
                         first_missing.message);
    if (missing > 0)
        firn_log_warning("%d of %d micrographs are skipped, because their files of picks in '%s' "
                         "are missing. The first: %s",
                         missing, found, list_path, first_missing.message);
    if (moved > 0)
        firn_log_note("%d files of picks were found from the folder of '%s'", moved, list_path);
    if (found < picks->micrographs.count)
        firn_log_note("'%s' has no picks for %d of the %d micrographs", list_path,
                      picks->micrographs.count - found, picks->micrographs.count);
    if (found < firn_table_row_count(list))
        firn_log_note("%" PRId64 " micrographs of '%s' are left out, because '%s' lacks them",
                      firn_table_row_count(list) - found, list_path, picks->micrographs.path);
    return FIRN_OK;
}

/* A counting sort, which keeps the order of each micrograph's rows. */
static firn_status sort_rows(firn_picks *picks, firn_error *err)
{
    const char *const *names = firn_table_texts(picks->table, "rlnMicrographName");
    int64_t row_count = firn_table_row_count(picks->table);
    int count = picks->micrographs.count, m = 0;
    FIRN_TRY(FIRN_TAKE(&picks->pool, picks->starts, count + 2, err));
    FIRN_TRY(FIRN_TAKE(&picks->pool, picks->rows, row_count, err));
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t row = 0; row < row_count; row++) {
            if (row == 0 || names[row] != names[row - 1])
                FIRN_TRY(firn_micrographs_find(&picks->micrographs, names[row], &m, err));
            if (m >= 0 && pass == 0)
                picks->starts[m + 2]++;
            else if (m >= 0)
                picks->rows[picks->starts[m + 1]++] = row;
        }
        for (int i = 1; pass == 0 && i < count + 2; i++)
            picks->starts[i] += picks->starts[i - 1];
    }
    int64_t lost = row_count - picks->starts[count];
    if (lost == row_count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has none of the micrographs of '%s'; they must have the same names, "
                         "but for the job folder and extension, and the first are '%s' and '%s'",
                         picks->micrographs.path, picks->table_path,
                         firn_micrograph_name(&picks->micrographs, 0), names[0]);
    if (lost > 0)
        firn_log_warning("%" PRId64 " of %" PRId64 " particles are left out, because '%s' lacks "
                         "their micrographs",
                         lost, row_count, picks->micrographs.path);
    return FIRN_OK;
}

static firn_status load_table(firn_picks *picks, firn_error *err)
{
    const char *path = picks->table_path = picks->settings->coordinate_list;
    FIRN_TRY(firn_coordinates_read(path, &picks->settings->helix,
                                   firn_micrograph_pixel_angstrom(&picks->micrographs, 0),
                                   &picks->table, err));
    if (firn_table_row_count(picks->table) == 0 ||
        !firn_table_has(picks->table, "rlnMicrographName"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--coord_list '%s' has no picks with their micrographs' names, under "
                         "image_name or rlnMicrographName; for a file for each micrograph, give "
                         "--coord_suffix",
                         path);
    return sort_rows(picks, err);
}

static firn_status find_files(firn_picks *picks, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(picks->paths, picks->micrographs.count, err));
    if (picks->settings->coordinate_suffix)
        return find_by_suffix(picks, err);
    if (!firn_coordinates_are_star(picks->settings->coordinate_list))
        return load_table(picks, err);
    firn_star *star = NULL;
    FIRN_TRY(firn_star_read(picks->settings->coordinate_list, &star, err));
    const firn_table *list = firn_block_with_label(star, "rlnMicrographCoordinates");
    firn_status status = !list && firn_block_with_label(star, coordinate_labels[0])
                             ? load_table(picks, err)
                             : find_in_list(picks, list, err);
    firn_star_free(star);
    return status;
}

static firn_status load_particles(firn_picks *picks, firn_error *err)
{
    bool has_optics = false;
    picks->table_path = picks->settings->particles_path;
    FIRN_TRY(firn_old_particles_load(picks->settings, &picks->micrographs, &picks->particles,
                                     &has_optics, err));
    picks->keeps_optics = has_optics && !picks->settings->micrograph_ctfs;
    if (!has_optics)
        firn_log_note("'%s' does not describe the microscope, so the optics groups are those of "
                      "the micrographs",
                      picks->table_path);
    FIRN_TRY(firn_table_copy(picks->particles->table, &picks->table, err));
    return sort_rows(picks, err);
}

/* The pixel size of the micrographs of each optics group of the old particles; 0 if it has none. */
static firn_status match_groups(const firn_picks *picks, double *pixel_angstrom, firn_error *err)
{
    for (int m = 0; m < picks->micrographs.count; m++) {
        double pixel = firn_micrograph_pixel_angstrom(&picks->micrographs, m);
        for (int64_t i = picks->starts[m]; i < picks->starts[m + 1]; i++) {
            int g = picks->particles->optics_group[picks->rows[i]];
            if (pixel_angstrom[g] != 0 && fabs(pixel_angstrom[g] - pixel) > 1e-6)
                return firn_fail(err, FIRN_BAD_INPUT,
                                 "optics group %d of '%s' has micrographs of %g and of %g A a "
                                 "pixel; split the group",
                                 g + 1, picks->particles->path, pixel_angstrom[g], pixel);
            pixel_angstrom[g] = pixel;
        }
    }
    return FIRN_OK;
}

static void describe_images(const firn_extract_settings *settings, const double *pixel_angstrom,
                            firn_table *optics)
{
    bool marked = settings->premultiply || firn_table_has(optics, "rlnCtfDataAreCtfPremultiplied");
    for (int64_t g = 0; g < firn_table_row_count(optics); g++) {
        int box = firn_finished_box(&settings->finish, settings->box_px);
        if (pixel_angstrom[g] > 0)
            firn_table_set_real(
                optics, "rlnImagePixelSize", g,
                firn_finished_pixel(&settings->finish, settings->box_px, pixel_angstrom[g]));
        firn_table_set_integer(optics, "rlnImageSize", g, box);
        firn_table_set_integer(optics, "rlnImageDimensionality", g, 2);
        if (marked)
            firn_table_set_integer(optics, "rlnCtfDataAreCtfPremultiplied", g,
                                   settings->premultiply);
    }
    firn_table_remove(optics, "rlnCtfDataArePhaseFlipped");
    for (int64_t g = 0; settings->phase_flip && g < firn_table_row_count(optics); g++)
        firn_table_set_integer(optics, "rlnCtfDataArePhaseFlipped", g, 1);
    firn_table_remove(optics, "rlnCtfDataAreCtfCorrected");
    firn_table_remove(optics, "rlnMicrographPixelSize");
}

static firn_status make_optics(firn_picks *picks, firn_error *err)
{
    const firn_table *old = picks->keeps_optics
                                ? firn_star_find(picks->particles->document, "optics")
                                : picks->micrographs.optics;
    FIRN_TRY(firn_table_copy(old, &picks->optics, err));
    double *matched = NULL;
    FIRN_TRY(FIRN_TAKE(&picks->pool, matched, firn_table_row_count(old), err));
    if (picks->keeps_optics)
        FIRN_TRY(match_groups(picks, matched, err));
    describe_images(picks->settings,
                    picks->keeps_optics ? matched : firn_table_reals(old, "rlnMicrographPixelSize"),
                    picks->optics);
    return firn_table_check(picks->optics, err);
}

firn_status firn_picks_open(const firn_extract_settings *settings, firn_picks *picks,
                            firn_error *err)
{
    *picks = (firn_picks){.settings = settings};
    FIRN_TRY(firn_micrographs_read(settings->micrographs_path, &picks->micrographs, err));
    FIRN_TRY(settings->particles_path ? load_particles(picks, err) : find_files(picks, err));
    return make_optics(picks, err);
}

void firn_picks_release(firn_picks *picks)
{
    for (int m = 0; picks->paths && m < picks->micrographs.count; m++)
        free(picks->paths[m]);
    free(picks->paths);
    firn_pool_release(&picks->pool);
    firn_particles_free(picks->particles);
    firn_table_free(picks->table);
    firn_table_free(picks->optics);
    firn_micrographs_release(&picks->micrographs);
    *picks = (firn_picks){0};
}

/* Whole pixels go into the coordinate, and the rest stays in the origin. */
static void recentre(const firn_picks *picks, int64_t id, double pixel_angstrom, int64_t row,
                     firn_table *table)
{
    const firn_particles *old = picks->particles;
    const double *centre = picks->settings->centre_px;
    double scale = picks->settings->reference_pixel_angstrom;
    if (scale <= 0)
        scale = firn_particle_geometry(old, id)->pixel_angstrom;
    firn_matrix a =
        firn_euler_to_matrix((firn_euler){old->rot_deg[id], old->tilt_deg[id], old->psi_deg[id]});
    firn_vector seen = firn_matrix_apply(&a, (firn_vector){centre[0], centre[1], centre[2]});
    const double offset_px[2] = {(old->origin_x_angstrom[id] - scale * seen.x) / pixel_angstrom,
                                 (old->origin_y_angstrom[id] - scale * seen.y) / pixel_angstrom};
    for (int axis = 0; axis < 2; axis++) {
        double whole = round(offset_px[axis]);
        firn_table_set_real(table, coordinate_labels[axis], row,
                            firn_table_reals(old->table, coordinate_labels[axis])[id] - whole);
        firn_table_set_real(table, origin_labels[axis], row,
                            pixel_angstrom * (offset_px[axis] - whole));
    }
}

static firn_status take_rows(const firn_picks *picks, int m, firn_table **out, firn_error *err)
{
    const int64_t *rows = picks->rows + picks->starts[m];
    int64_t count = picks->starts[m + 1] - picks->starts[m];
    double pixel_angstrom = firn_micrograph_pixel_angstrom(&picks->micrographs, m);
    FIRN_TRY(firn_table_copy(picks->table, out, err));
    FIRN_TRY(firn_table_select_rows(*out, rows, count, err));
    for (int64_t row = 0; row < count; row++) {
        if (picks->settings->recentre)
            recentre(picks, rows[row], pixel_angstrom, row, *out);
        for (int axis = 0; axis < 2 && picks->settings->reset_offsets; axis++)
            firn_table_set_real(*out, origin_labels[axis], row, 0);
    }
    return firn_table_check(*out, err);
}

/* The name in a file of one micrograph's picks may be that of a denoised or binned copy. */
static const char *const *several_names(const firn_table *table)
{
    const char *const *names = firn_table_texts(table, "rlnMicrographName");
    for (int64_t row = 1; names && row < firn_table_row_count(table); row++)
        if (strcmp(names[row], names[0]) != 0)
            return names;
    return NULL;
}

static firn_status list_wanted(const firn_picks *picks, int micrograph, const firn_table *table,
                               int64_t *rows, int64_t *count, firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    const char *const *names = picks->table ? NULL : several_names(table);
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        if (names && !firn_micrograph_is_named(&picks->micrographs, micrograph, names[row]))
            continue;
        double merit = INFINITY;
        int64_t type = settings->selection_type;
        if (settings->least_merit != FIRN_ANY_MERIT)
            FIRN_TRY(firn_table_get_real(table, "rlnAutopickFigureOfMerit", row, &merit, err));
        if (settings->selection_type > 0)
            FIRN_TRY(firn_table_get_integer(table, "rlnParticleSelectionType", row, &type, err));
        if (merit > settings->least_merit && type == settings->selection_type)
            rows[(*count)++] = row;
    }
    return FIRN_OK;
}

static firn_status keep_wanted(const firn_picks *picks, int micrograph, firn_table *table,
                               firn_error *err)
{
    int64_t *rows = NULL, count = 0;
    FIRN_TRY(FIRN_ALLOCATE(rows, firn_table_row_count(table), err));
    firn_status status = list_wanted(picks, micrograph, table, rows, &count, err);
    if (status == FIRN_OK)
        status = firn_table_select_rows(table, rows, count, err);
    free(rows);
    return status;
}

firn_status firn_picks_of(const firn_picks *picks, int micrograph, firn_table **out,
                          firn_error *err)
{
    const firn_extract_settings *settings = picks->settings;
    const char *path = picks->table ? picks->table_path : picks->paths[micrograph];
    *out = NULL;
    if (!path)
        return FIRN_OK;
    FIRN_TRY(picks->table
                 ? take_rows(picks, micrograph, out, err)
                 : firn_coordinates_read(
                       path, &settings->helix,
                       firn_micrograph_pixel_angstrom(&picks->micrographs, micrograph), out, err));
    FIRN_TRY_IN(keep_wanted(picks, micrograph, *out, err), err, "choosing among the picks of '%s'",
                path);
    for (int axis = 0; axis < 2; axis++) {
        double *values = NULL;
        FIRN_TRY(firn_table_edit_reals(*out, coordinate_labels[axis], &values, err));
        for (int64_t row = 0; row < firn_table_row_count(*out); row++)
            values[row] += settings->bias_px[axis];
    }
    return firn_table_rename(*out, "images", err);
}
