/* The maps and tables of firn_variability. */
#include <string.h>

#include "base/pipeline.h"
#include "io/mrc.h"
#include "tools/common/names.h"
#include "tools/variability/state.h"
#include "volume/envelope.h"
#include "volume/map_file.h"

/* The mask holds the places where the deviation, smoothed to this resolution or that of the job,
 * reaches this share of its maximum. */
#define MASK_RESOLUTION_ANGSTROM 20.0
#define MASK_LEVEL 0.35

static firn_status name_component(firn_variability *v, int component, int frame, char **path,
                                  firn_error *err)
{
    const char *root = v->job->output_root;
    return frame < 0
               ? firn_pool_format(&v->pool, path, err, "%s_component%03d.mrc", root, component + 1)
               : firn_pool_format(&v->pool, path, err, "%s_component%03d_frame%03d.mrc", root,
                                  component + 1, frame + 1);
}

/* ---- Maps ---- */

static firn_status write_at(const firn_variability *v, const char *path, const float *map, int box,
                            firn_error *err)
{
    firn_map_grid model = {v->data.box_px, v->data.pixel_angstrom};
    firn_map_grid own = {box, model.pixel_angstrom * model.box_px / box};
    FIRN_TRY(firn_pipeline_check_stop(err));
    return firn_mrc_write_map_at(path, map, box, own.pixel_angstrom,
                                 firn_map_file_origin(v->origin, model, own), err);
}

static firn_status write_map(firn_variability *v, const char *ending, const float *map,
                             firn_error *err)
{
    char *path = NULL;
    FIRN_TRY(firn_pool_format(&v->pool, &path, err, "%s%s", v->job->output_root, ending));
    return write_at(v, path, map, v->data.box_px, err);
}

/* A frame stays small if that saves room, but has the grey level of the other maps. */
static firn_status write_frame(firn_variability *v, int component, int frame, float *work,
                               firn_error *err)
{
    const float *small = v->series.maps + frame * v->set.voxel_count;
    int box = (int)firn_least(v->set.box_px, v->data.box_px);
    char *path = NULL;
    FIRN_TRY(name_component(v, component, frame, &path, err));
    if (box < v->set.box_px)
        FIRN_TRY(firn_aligned_enlarge(&v->set, small, work, err));
    for (int64_t i = 0; box == v->set.box_px && i < v->set.voxel_count; i++)
        work[i] = small[i] * (float)box / (float)v->data.box_px;
    return write_at(v, path, work, box, err);
}

firn_status firn_variability_write_series(firn_variability *v, int component, firn_error *err)
{
    float *work = NULL;
    firn_status status = FIRN_ALLOCATE(work, v->set.voxel_count, err);
    for (int frame = 0; status == FIRN_OK && frame < v->series.count; frame++)
        status = write_frame(v, component, frame, work, err);
    free(work);
    memcpy(v->frame_coordinates[component], v->series.coordinates, sizeof v->series.coordinates);
    return status;
}

typedef struct {
    int64_t voxels; /* of the model's box */
    float *map, *variance;
} map_work;

/* Components that do not repeat are noise, and enter the variance only if all are such. */
static firn_status write_component(firn_variability *v, int component, const map_work *w,
                                   firn_error *err)
{
    char *path = NULL;
    FIRN_TRY(firn_aligned_enlarge(&v->set, v->found.joined + component * v->set.voxel_count, w->map,
                                  err));
    if (v->found.evidence[component].repeats || firn_variability_repeat_count(v) == 0) {
#pragma omp parallel for
        for (int64_t i = 0; i < w->voxels; i++)
            w->variance[i] += w->map[i] * w->map[i];
    }
    FIRN_TRY(name_component(v, component, -1, &path, err));
    return write_at(v, path, w->map, v->data.box_px, err);
}

static firn_status write_mask(firn_variability *v, const float *deviation, float *mask,
                              firn_error *err)
{
    double length = firn_variability_resolution(v, 1), pixel = v->data.pixel_angstrom;
    double shell = fmin(length / MASK_RESOLUTION_ANGSTROM, v->population.last_shell / 2.0);
    double margin_px = fmax(length / shell / 3 / pixel, 1.5);
    firn_outline outline = {v->data.box_px, shell,     v->data.box_px / 2.0,
                            MASK_LEVEL,     margin_px, fmax(margin_px, 3)};
    FIRN_TRY(firn_mask_outline(&outline, deviation, mask, err));
    return write_map(v, "_variance_mask.mrc", mask, err);
}

static firn_status write_maps(firn_variability *v, const map_work *w, firn_error *err)
{
    FIRN_TRY(firn_aligned_enlarge(&v->set, v->mean.map, w->map, err));
    FIRN_TRY(write_map(v, "_mean.mrc", w->map, err));
    for (int j = 0; j < v->job->component_count; j++)
        FIRN_TRY(write_component(v, j, w, err));
    FIRN_TRY(write_map(v, "_variance.mrc", w->variance, err));
    float *deviation = w->variance;
#pragma omp parallel for
    for (int64_t i = 0; i < w->voxels; i++)
        deviation[i] = sqrtf(w->variance[i]);
    bool has_mask = firn_variability_repeat_count(v) > 0;
    if (has_mask)
        FIRN_TRY(write_mask(v, deviation, w->map, err));
    return firn_variability_draw_variance(v, deviation, has_mask ? w->map : NULL, err);
}

firn_status firn_variability_write_maps(firn_variability *v, firn_error *err)
{
    map_work w = {.voxels = firn_map_value_count(v->data.box_px, false)};
    firn_buffer buffer = {0};
    FIRN_TRY(firn_buffer_reserve(&buffer, 2 * w.voxels, sizeof(float), err));
    w.map = buffer.memory;
    w.variance = w.map + w.voxels;
    firn_status status = write_maps(v, &w, err);
    firn_buffer_release(&buffer);
    return status;
}

/* ---- Tables ---- */

static firn_status describe_components(firn_variability *v, firn_star *star, firn_error *err)
{
    int count = v->job->component_count, frame_count = v->job->frame_count;
    firn_table *components = firn_star_add_loop(star, "components", count);
    firn_table *frames = firn_star_add_loop(star, "frames", (int64_t)count * frame_count);
    for (int j = 0, row = 0; j < count; j++) {
        const firn_component_evidence *evidence = &v->found.evidence[j];
        char *path = NULL;
        FIRN_TRY(name_component(v, j, -1, &path, err));
        firn_table_set_integer(components, "firnComponentNumber", j, j + 1);
        firn_table_set_text(components, "rlnReferenceImage", j, path);
        firn_table_set_real(components, "firnSignalToNoise", j, evidence->signal);
        firn_table_set_real(components, "firnHalfCorrelation", j, evidence->correlation);
        firn_table_set_real(components, "firnChanceCorrelation", j, evidence->chance);
        firn_table_set_integer(components, "firnRepeats", j, evidence->repeats);
        for (int frame = 0; frame < frame_count; frame++, row++) {
            FIRN_TRY(name_component(v, j, frame, &path, err));
            firn_table_set_integer(frames, "firnComponentNumber", row, j + 1);
            firn_table_set_text(frames, "rlnReferenceImage", row, path);
            firn_table_set_real(frames, "firnCoordinate", row, v->frame_coordinates[j][frame]);
        }
    }
    return FIRN_OK;
}

static firn_status write_table(firn_variability *v, const firn_star *star, const char *ending,
                               firn_error *err)
{
    char *path = NULL;
    FIRN_TRY(firn_pool_format(&v->pool, &path, err, "%s%s", v->job->output_root, ending));
    return firn_star_write(star, path, err);
}

/* Columns of an earlier analysis go, also those beyond this one's components. */
static firn_status add_columns(const firn_variability *v, firn_error *err)
{
    firn_particles *particles = v->data.particles;
    firn_subset subset = v->population.subset;
    int64_t *halves = NULL;
    FIRN_TRY(firn_table_edit_integers(particles->table, "rlnRandomSubset", &halves, err));
    for (int64_t id = 0; id < particles->count; id++)
        halves[id] = particles->half[id];
    for (int j = 0; j < FIRN_MOST_COMPONENTS; j++) {
        double *column = NULL;
        firn_phrase label = firn_component_label(j);
        firn_table_remove(particles->table, label.text);
        if (j >= v->job->component_count)
            continue;
        FIRN_TRY(firn_table_edit_reals(particles->table, label.text, &column, err));
        for (int64_t i = 0; i < subset.count; i++)
            column[subset.ids[i]] = v->found.coordinates[i * v->found.count + j];
    }
    return FIRN_OK;
}

firn_status firn_variability_write_tables(firn_variability *v, firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_status status = describe_components(v, star, err);
    if (status == FIRN_OK)
        status = write_table(v, star, "_components.star", err);
    firn_star_free(star);
    FIRN_TRY(status);
    FIRN_TRY(add_columns(v, err));
    return write_table(v, v->data.particles->document, "_data.star", err);
}
