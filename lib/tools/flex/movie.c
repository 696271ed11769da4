/* The maps along a component: the bodies at the mean poses of equally many particles each. */
#include "tools/flex/analysis.h"

#include <string.h>

#include "base/alloc.h"
#include "base/pipeline.h"
#include "base/sort.h"
#include "io/mrc.h"
#include "report/page/movie.h"
#include "tools/common/names.h"
#include "volume/map_file.h"

typedef struct {
    firn_pool pool;
    double *sorted; /* the scores */
    float *map, *coverage, *moved_map, *moved_mask;
    firn_map_window miniatures; /* of all frames, for the page */
    float *miniature_values;
} movie;

static void add_body(const firn_flex_analysis *self, int b, const double *coordinates, movie *m)
{
    const firn_body *body = &self->bodies.items[b];
    int box = self->bodies.grid.box_px;
    int64_t area = (int64_t)box * box;
    firn_matrix turn =
        firn_body_turn(body, (firn_euler){coordinates[0], coordinates[1], coordinates[2]});
    firn_vector shift = {coordinates[3], coordinates[4], coordinates[5]};
#pragma omp parallel for
    for (int z = 0; z < box; z++) {
        firn_flex_move_section(self->maps[b], box, &turn, body->centre_px, shift, z, m->moved_map);
        firn_flex_move_section(body->mask, box, &turn, body->centre_px, shift, z, m->moved_mask);
        for (int64_t i = z * area; i < (z + 1) * area; i++) {
            m->map[i] = (b > 0 ? m->map[i] : 0) + m->moved_map[i] * m->moved_mask[i];
            m->coverage[i] = (b > 0 ? m->coverage[i] : 0) + m->moved_mask[i];
            if (b == self->bodies.count - 1 && m->coverage[i] > 1)
                m->map[i] /= m->coverage[i];
        }
    }
}

static void make_frame(const firn_flex_analysis *self, int component, double score, movie *m)
{
    const double *vector = self->vectors + (ptrdiff_t)component * self->width;
    for (int b = 0, at = 0; b < self->bodies.count; b++) {
        double coordinates[FIRN_BODY_COORDINATES];
        for (int i = 0; i < FIRN_BODY_COORDINATES; i++, at++)
            coordinates[i] = (self->mean[at] + score * vector[at]) / self->weights[at];
        add_body(self, b, coordinates, m);
    }
}

/* As in RELION the last frame takes the remainder, unless rounding would leave it nothing. */
static double mean_score(const double *sorted, int64_t count, int frame, int frame_count)
{
    int64_t size = llround((double)count / frame_count);
    size -= size * (frame_count - 1) >= count;
    int64_t first = frame * size, end = frame == frame_count - 1 ? count : first + size;
    double sum = 0;
    for (int64_t i = first; i < end; i++)
        sum += sorted[i];
    return sum / (double)(end - first);
}

static firn_status keep_miniature(int box_px, int frame, int frame_count, movie *m, firn_error *err)
{
    firn_miniature small = {0};
    firn_map_window *all = &m->miniatures;
    FIRN_TRY(firn_miniature_create(&(firn_map_window){m->map, box_px, box_px, all->class_count},
                                   &small, err));
    int64_t voxels = firn_map_value_count(small.side, false);
    firn_status status =
        frame == 0 ? FIRN_TAKE(&m->pool, m->miniature_values, frame_count * voxels, err) : FIRN_OK;
    if (status == FIRN_OK)
        memcpy(m->miniature_values + frame * voxels, small.values, (size_t)voxels * sizeof(float));
    *all = (firn_map_window){m->miniature_values, small.side, small.side, all->class_count};
    free(small.values);
    return status;
}

static firn_status write_frames(firn_flex_analysis *self, int component, movie *m, firn_error *err)
{
    const firn_flex_settings *settings = self->settings;
    firn_map_grid grid = self->bodies.grid;
    float **const cubes[] = {&m->map, &m->coverage, &m->moved_map, &m->moved_mask};
    for (size_t i = 0; i < sizeof cubes / sizeof *cubes; i++)
        FIRN_TRY(FIRN_TAKE(&m->pool, *cubes[i], firn_map_value_count(grid.box_px, false), err));
    FIRN_TRY(FIRN_TAKE(&m->pool, m->sorted, self->count, err));
    memcpy(m->sorted, self->scores + component * self->count, (size_t)self->count * sizeof(double));
    firn_sort_reals(m->sorted, self->count);
    for (int frame = 0; frame < settings->frame_count; frame++) {
        char *path = NULL;
        FIRN_TRY(firn_pipeline_check_stop(err));
        make_frame(self, component,
                   mean_score(m->sorted, self->count, frame, settings->frame_count), m);
        FIRN_TRY(firn_pool_format(&m->pool, &path, err, "%s_component%03d_bin%03d.mrc",
                                  settings->output_root, component + 1, frame + 1));
        FIRN_TRY(firn_mrc_write_map_at(path, m->map, grid.box_px, grid.pixel_angstrom, self->origin,
                                       err));
        FIRN_TRY(keep_miniature(grid.box_px, frame, settings->frame_count, m, err));
    }
    return FIRN_OK;
}

static firn_status add_card(firn_flex_analysis *self, int component, const movie *m,
                            firn_error *err)
{
    firn_text_printf(
        &self->movies,
        "<section class=\"card class\"><div class=\"head\"><h2>Component %d</h2>"
        "<b class=\"end\">%.1f%% of the variance</b></div>\n<div class=\"pictures\">\n",
        component + 1, 100 * self->shares[component]);
    FIRN_TRY(firn_page_movie(&self->movies, &m->miniatures, self->settings->frame_count, err));
    firn_text_printf(&self->movies, "</div></section>\n");
    return firn_text_check(&self->movies, err);
}

firn_status firn_flex_write_movie(firn_flex_analysis *self, int component, int movie_count,
                                  firn_error *err)
{
    enum { MOST_SHOWN = 6 };
    movie m = {.miniatures.class_count = (int)firn_least(movie_count, MOST_SHOWN)};
    firn_status status = write_frames(self, component, &m, err);
    if (status == FIRN_OK && self->settings->frame_count > 1 && component < MOST_SHOWN)
        status = add_card(self, component, &m, err);
    firn_pool_release(&m.pool);
    return status;
}
