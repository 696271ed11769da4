/* firn_flex_analyse, from its input to its selection. */
#include "tools/flex/analysis.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "io/stack.h"
#include "methods/bodies/files.h"
#include "report/folder/files.h"
#include "tools/common/names.h"

/* ---- Input ---- */

/* A job's maps lie beside its model, also if its folder has moved. */
static firn_status locate_map(const char *name, const char *model_path, char **path,
                              firn_error *err)
{
    bool beside = false;
    firn_job_path near = firn_job_named_file(model_path, name);
    return near.text[0] ? firn_format(path, err, "%s", near.text)
                        : firn_locate_file(name, model_path, path, &beside, err);
}

static firn_status read_map(firn_flex_analysis *self, const firn_table *rows, int b,
                            firn_mask_target *target, firn_error *err)
{
    const char *name = NULL;
    char *path = NULL;
    firn_mrc map = {0};
    FIRN_TRY(firn_table_get_text(rows, "rlnReferenceImage", b, &name, err));
    FIRN_TRY(locate_map(name, self->settings->model_path, &path, err));
    firn_status status = firn_map_file_read(path, false, true, &map, err);
    free(path);
    FIRN_TRY(status);
    self->maps[b] = map.values;
    target->origin = self->origin = map.origin;
    if (map.nx != target->grid.box_px)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has box %d, not %d", name, map.nx,
                         target->grid.box_px);
    return FIRN_OK;
}

static firn_status read_grid(const firn_star *model, firn_map_grid *grid, firn_error *err)
{
    firn_table *general = NULL;
    int64_t box_px = 0;
    FIRN_TRY(firn_star_require(model, "model_general", &general, err));
    FIRN_TRY(firn_table_get_integer(general, "rlnOriginalImageSize", 0, &box_px, err));
    FIRN_TRY(firn_table_get_real(general, "rlnPixelSize", 0, &grid->pixel_angstrom, err));
    if (box_px < 2 || box_px > FIRN_LARGEST_BOX || !(grid->pixel_angstrom > 0))
        return firn_fail(err, FIRN_BAD_INPUT, "a box of %" PRId64 " pixels of %g A is not possible",
                         box_px, grid->pixel_angstrom);
    grid->box_px = (int)box_px;
    return FIRN_OK;
}

static firn_status read_maps(firn_flex_analysis *self, const firn_star *model, firn_error *err)
{
    const firn_flex_settings *settings = self->settings;
    const firn_table *rows = firn_star_find(model, "model_bodies");
    int64_t count = rows ? firn_table_row_count(rows) : 0;
    if (count < 2 || count > FIRN_MOST_BODIES)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' is not the _model.star file of a multi-body refinement",
                         settings->model_path);
    firn_mask_target target = {.map_path = settings->model_path};
    FIRN_TRY_IN(read_grid(model, &target.grid, err), err, "'%s'", settings->model_path);
    FIRN_TRY(FIRN_TAKE(&self->pool, self->maps, FIRN_MOST_BODIES, err));
    for (int b = 0; b < count; b++)
        FIRN_TRY_IN(read_map(self, rows, b, &target, err), err, "'%s'", settings->model_path);
    FIRN_TRY(firn_bodies_read(settings->bodies_path, target, &self->bodies, err));
    return firn_bodies_check_count(&self->bodies, settings->bodies_path, count,
                                   settings->model_path, err);
}

static firn_status read_poses(firn_flex_analysis *self, firn_error *err)
{
    const char *path = self->settings->data_path, *image = NULL;
    FIRN_TRY(firn_star_read(path, &self->data, err));
    FIRN_TRY_IN(firn_star_require(self->data, "particles", &self->particles, err), err, "'%s'",
                path);
    self->count = firn_table_row_count(self->particles);
    if (self->count < self->width)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has %" PRId64 " particles, but %d bodies need at least %d", path,
                         self->count, self->bodies.count, self->width);
    FIRN_TRY_IN(firn_table_get_text(self->particles, "rlnImageName", 0, &image, err), err, "'%s'",
                path);
    FIRN_TRY(FIRN_TAKE(&self->pool, self->consensus, self->count, err));
    FIRN_TRY(FIRN_TAKE(&self->pool, self->poses, self->bodies.count * self->count, err));
    FIRN_TRY_IN(firn_poses_read(self->particles, self->consensus, err), err, "'%s'", path);
    return firn_body_poses_read(self->data, path, self->bodies.count, self->particles, self->poses,
                                err);
}

static firn_status read_input(firn_flex_analysis *self, firn_error *err)
{
    const firn_flex_settings *settings = self->settings;
    firn_star *model = NULL;
    FIRN_TRY(firn_star_read_start(settings->model_path, 2, &model, err));
    firn_status status = read_maps(self, model, err);
    firn_star_free(model);
    FIRN_TRY(status);
    self->width = FIRN_BODY_COORDINATES * self->bodies.count;
    bool too_many = settings->makes_maps && settings->movie_count > self->width;
    if (too_many || settings->selected_component > self->width)
        return firn_fail(err, FIRN_BAD_INPUT, "--%s %d: %d bodies have only %d components",
                         too_many ? "k" : "select_eigenvalue",
                         too_many ? settings->movie_count : settings->selected_component,
                         self->bodies.count, self->width);
    FIRN_TRY(read_poses(self, err));
    if (settings->makes_maps && settings->frame_count > self->count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--maps_per_movie %d: '%s' has only %" PRId64 " particles",
                         settings->frame_count, settings->data_path, self->count);
    return FIRN_OK;
}

/* ---- Results ---- */

/* Says what the components explain, and gives the number of those that get a movie. */
static int count_movies(const firn_flex_analysis *self)
{
    const firn_flex_settings *settings = self->settings;
    double explained = 0;
    int count = 0;
    for (int k = 0; k < self->width; k++) {
        firn_log_line("  + Component %d explains %f%% of variance.", k + 1, 100 * self->shares[k]);
        if (settings->movie_count > 0 ? k < settings->movie_count
                                      : explained < settings->variance_share) {
            explained += self->shares[k];
            count++;
        }
    }
    firn_log_line(" The first %d eigenvectors explain %f %% of the variance in the data.", count,
                  100 * explained);
    return settings->makes_maps ? count : 0;
}

static firn_status name_selection(firn_flex_analysis *self, char **path, firn_error *err)
{
    const firn_flex_settings *settings = self->settings;
    char least[32] = "", greatest[32] = "";
    if (settings->least_score > -FIRN_NO_SCORE_LIMIT)
        snprintf(least, sizeof least, "_min%ld", lround(settings->least_score));
    if (settings->greatest_score < FIRN_NO_SCORE_LIMIT)
        snprintf(greatest, sizeof greatest, "_max%ld", lround(settings->greatest_score));
    FIRN_TRY(firn_pool_format(&self->pool, path, err, "%s_eval%03d_select%s%s.star",
                              settings->output_root, settings->selected_component, least,
                              greatest));
    if (firn_file_is_same(*path, settings->data_path))
        return firn_fail(err, FIRN_BAD_INPUT, "the selection would replace the input '%s'", *path);
    return FIRN_OK;
}

static firn_status find_selection(firn_flex_analysis *self, int64_t **rows, int64_t *count,
                                  firn_error *err)
{
    const firn_flex_settings *settings = self->settings;
    const double *scores = self->scores + (settings->selected_component - 1) * self->count;
    double least = INFINITY, greatest = -INFINITY;
    FIRN_TRY(FIRN_TAKE(&self->pool, *rows, self->count, err));
    for (int64_t id = 0; id < self->count; id++) {
        least = fmin(least, scores[id]);
        greatest = fmax(greatest, scores[id]);
        if (scores[id] > settings->least_score && scores[id] < settings->greatest_score)
            (*rows)[(*count)++] = id;
    }
    if (*count > 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "no particle of '%s' lies between --select_eigenvalue_min %g and "
                     "--select_eigenvalue_max %g: the scores along component %d run from %g to %g",
                     settings->data_path, settings->least_score, settings->greatest_score,
                     settings->selected_component, least, greatest);
}

/* Comes last, since it takes the other rows out of the table. */
static firn_status write_selection(firn_flex_analysis *self, const int64_t *rows, int64_t count,
                                   firn_error *err)
{
    char *path = NULL;
    FIRN_TRY(name_selection(self, &path, err));
    firn_body_poses_remove(self->data);
    FIRN_TRY(firn_table_select_rows(self->particles, rows, count, err));
    FIRN_TRY(firn_star_write(self->data, path, err));
    firn_log_line(" Written out %" PRId64 " selected particles in %s", count, path);
    return FIRN_OK;
}

static firn_status analyse(firn_flex_analysis *self, firn_error *err)
{
    const char *root = self->settings->output_root;
    FIRN_TRY(read_input(self, err));
    FIRN_TRY(firn_flex_find_components(self, err));
    int64_t *rows = NULL, row_count = 0;
    if (self->settings->selected_component > 0)
        FIRN_TRY(find_selection(self, &rows, &row_count, err));
    int movie_count = count_movies(self);
    FIRN_TRY(firn_folder_prepare_for(root, err));
    FIRN_TRY(firn_bodies_write_masks(&self->bodies, root, self->origin, err));
    FIRN_TRY(firn_flex_write_tables(self, err));
    FIRN_TRY(firn_flex_write_plots(self, err));
    for (int k = 0; k < movie_count; k++) {
        firn_log_line(" Making the maps along component %d: %s_component%03d_binNNN.mrc", k + 1,
                      root, k + 1);
        FIRN_TRY(firn_flex_write_movie(self, k, movie_count, err));
    }
    FIRN_TRY(firn_flex_write_page(self, err));
    firn_log_line(" See %s_report.html", root);
    return rows ? write_selection(self, rows, row_count, err) : FIRN_OK;
}

/* The work is light, so the leader does it alone. */
static firn_status run(void *untyped, firn_error *err)
{
    const firn_flex_settings *settings = untyped;
    const firn_rule rules[] = {
        {!settings->analyses, "there is nothing to do: add --PCA_orient"},
        {settings->least_score >= settings->greatest_score && settings->selected_component > 0,
         "--select_eigenvalue_min must be below --select_eigenvalue_max"},
        {settings->selected_component < 1 && (settings->least_score > -FIRN_NO_SCORE_LIMIT ||
                                              settings->greatest_score < FIRN_NO_SCORE_LIMIT),
         "--select_eigenvalue_min and --select_eigenvalue_max need a component: add "
         "--select_eigenvalue"},
        {0},
    };
    FIRN_TRY(firn_rules_check(rules, err));
    static const char *const of_maps[] = {"k", "v", "maps_per_movie"};
    for (size_t i = 0; !settings->makes_maps && i < sizeof of_maps / sizeof *of_maps; i++)
        if (firn_option_given(settings->common.parsed, of_maps[i]))
            firn_log_note("--%s makes no maps without --do_maps", of_maps[i]);
    if (!firn_team_leads(settings->common.team))
        return FIRN_OK;
    firn_flex_analysis self = {.settings = settings};
    firn_status status = analyse(&self, err);
    for (int b = 0; self.maps && b < FIRN_MOST_BODIES; b++)
        free(self.maps[b]);
    firn_bodies_release(&self.bodies);
    firn_star_free(self.data);
    firn_text_free(&self.movies);
    firn_pool_release(&self.pool);
    return status;
}

/* A later selection leaves the movies where they are. */
static const char *name_results(const void *untyped)
{
    const firn_flex_settings *settings = untyped;
    return settings->makes_maps ? "_component[0-9]{3,}_(bin[0-9]{3,}[.]mrc|histogram[.]eps)" : NULL;
}

const firn_program firn_flex_analyse_program = {.run = run, .name_results = name_results};
