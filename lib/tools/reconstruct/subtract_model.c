#include "tools/reconstruct/subtract_model.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/offenders.h"
#include "base/pipeline.h"
#include "io/particles/key_set.h"

static bool is_set(const firn_subtract_model *model, const char *label)
{
    return firn_checkpoint_number(&model->checkpoint->optimiser, label, 0) != 0;
}

static firn_status read_shape(firn_subtract_model *model, firn_error *err)
{
    const firn_checkpoint_file *file = &model->checkpoint->models[0];
    int box = model->checkpoint->box_px;
    double pixel_angstrom = firn_checkpoint_number(file, "rlnPixelSize", 0);
    double padding = firn_checkpoint_number(file, "rlnPaddingFactor", 2);
    double size = firn_checkpoint_number(file, "rlnCurrentImageSize", box);
    if (pixel_angstrom <= 0 || padding != round(padding) || padding < 1 || padding > 4 ||
        size < 2 || box < 2)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': cannot project with rlnPixelSize %g, rlnPaddingFactor %g and "
                         "rlnCurrentImageSize %g",
                         file->path, pixel_angstrom, padding, size);
    model->shape =
        (firn_padded_shape){box, pixel_angstrom, (int)padding, (int)fmin(size, box) / 2 * 2};
    return FIRN_OK;
}

firn_status firn_subtract_model_open(const char *optimiser_path, bool verify,
                                     firn_subtract_model *model, firn_error *err)
{
    FIRN_TRY(firn_checkpoint_open(optimiser_path, &model->checkpoint, err));
    FIRN_TRY_IN(firn_checkpoint_load(model->checkpoint, verify, err), err, "'%s'", optimiser_path);
    const char *kind = firn_checkpoint_foreign_kind(model->checkpoint);
    if (firn_checkpoint_number(&model->checkpoint->models[0], "rlnReferenceDimensionality", 3) != 3)
        kind = "a 2D classification";
    if (kind)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' is from %s; give the optimiser file of a 3D classification or "
                         "refinement of single particles",
                         optimiser_path, kind);
    model->ctf_mode =
        (firn_ctf_mode){.enabled = is_set(model, "rlnDoCorrectCtf"),
                        .intact_first_peak = is_set(model, "rlnDoIgnoreCtfUntilFirstPeak"),
                        .phase_flipped = is_set(model, "rlnCtfDataArePhaseFlipped"),
                        .only_flip_phases = is_set(model, "rlnDoOnlyFlipCtfPhases")};
    return read_shape(model, err);
}

/* ---- Particles ---- */

static firn_status find_names(const char *const *names, int64_t count,
                              const firn_particles *particles, firn_key_set *known, int32_t *rows,
                              firn_error *err)
{
    int32_t number = 0;
    for (int64_t row = 0; row < count; row++) {
        FIRN_TRY(firn_key_set_add(known, names[row], strlen(names[row]), &number, err));
        if (number != row)
            return firn_fail(err, FIRN_BAD_INPUT, "the group '%s' is listed twice", names[row]);
    }
    for (int g = 0; g < particles->scale_group_count; g++) {
        rows[g] = -1;
        for (const char *name = particles->scale_group_names[g]; name && rows[g] < 0;) {
            FIRN_TRY(firn_key_set_add(known, name, strlen(name), &number, err));
            rows[g] = number < count ? number : -1;
            name = strchr(name, '/');
            name = name ? name + 1 : NULL;
        }
    }
    return FIRN_OK;
}

firn_status firn_match_groups(const firn_star *model, const firn_particles *particles,
                              int32_t *rows, firn_error *err)
{
    firn_table *groups = NULL;
    FIRN_TRY(firn_star_require(model, "model_groups", &groups, err));
    const char *const *names = firn_table_texts(groups, "rlnGroupName");
    if (!names)
        return firn_fail(err, FIRN_BAD_INPUT, "block data_model_groups lacks rlnGroupName");
    int64_t count = firn_table_row_count(groups);
    if (count == 1 && particles->scale_group_count == 1) { /* programs name a lone group freely */
        rows[0] = 0;
        return FIRN_OK;
    }
    firn_key_set known = {0};
    firn_status status = find_names(names, count, particles, &known, rows, err);
    firn_key_set_free(&known);
    return status;
}

static firn_status assign_slots(firn_subtract_model *model, const firn_particles *particles,
                                bool ignore_class, firn_error *err)
{
    const firn_checkpoint *checkpoint = model->checkpoint;
    int class_count = checkpoint->class_count;
    if (!ignore_class && class_count > 1 && !particles->class_number)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "'%s' lacks the column rlnClassNumber; --ignore_class takes class 1 for all",
            particles->path);
    firn_offenders offenders = {0};
    for (int64_t id = 0; id < particles->count; id++) {
        int class = ignore_class || !particles->class_number ? 1 : particles->class_number[id];
        int half = checkpoint->half_count == 2 ? particles->half[id] : 1;
        if (class < 1 || class > class_count)
            firn_offenders_add(&offenders,
                               "line %" PRId64
                               ": rlnClassNumber %d is not from 1 to %d (see --ignore_class)",
                               particles->line[id], class, class_count);
        else if (half != 1 && half != 2)
            firn_offenders_add(&offenders, "line %" PRId64 ": rlnRandomSubset is not 1 or 2",
                               particles->line[id]);
        else
            model->slot[id] = (half - 1) * class_count + class - 1;
    }
    return firn_offenders_report(&offenders, err, "'%s': rows have no map in '%s'", particles->path,
                                 checkpoint->optimiser.path);
}

static firn_status assign_scales(firn_subtract_model *model, const firn_particles *particles,
                                 int half, int32_t *rows, int64_t *unknown_count, firn_error *err)
{
    const firn_star *star = model->checkpoint->models[half].star;
    FIRN_TRY(firn_match_groups(star, particles, rows, err));
    const firn_table *groups = firn_star_find(star, "model_groups");
    for (int64_t id = 0; id < particles->count; id++) {
        int row = rows[particles->scale_group[id]];
        double scale = 1;
        if (model->slot[id] / model->checkpoint->class_count != half)
            continue;
        if (row >= 0)
            FIRN_TRY(firn_table_get_real(groups, "rlnGroupScaleCorrection", row, &scale, err));
        *unknown_count += row < 0;
        model->scale[id] = scale > 0 ? (float)scale : 1;
    }
    return FIRN_OK;
}

static firn_status read_scales(firn_subtract_model *model, const firn_particles *particles,
                               bool may_lack, firn_error *err)
{
    int32_t *rows = NULL;
    int64_t unknown_count = 0;
    FIRN_TRY(FIRN_TAKE(&model->pool, rows, particles->scale_group_count, err));
    for (int half = 0; half < model->checkpoint->half_count; half++)
        FIRN_TRY_IN(assign_scales(model, particles, half, rows, &unknown_count, err), err, "'%s'",
                    model->checkpoint->models[half].path);
    if (unknown_count == 0 || may_lack)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "%" PRId64
                     " particles of '%s' are in groups that the refinement did not have, "
                     "so too much or too little would be subtracted; give particles of that "
                     "refinement, or --ignore_missing_scales to take their scale as 1",
                     unknown_count, particles->path);
}

firn_status firn_subtract_model_assign(firn_subtract_model *model, const firn_particles *particles,
                                       bool ignore_class, bool ignore_missing_scales,
                                       firn_error *err)
{
    const firn_checkpoint *checkpoint = model->checkpoint;
    FIRN_TRY(FIRN_TAKE(&model->pool, model->slot, particles->count, err));
    FIRN_TRY(FIRN_TAKE(&model->pool, model->intensity, particles->count, err));
    FIRN_TRY(FIRN_TAKE(&model->pool, model->scale, particles->count, err));
    FIRN_TRY(assign_slots(model, particles, ignore_class || checkpoint->of_bodies, err));
    bool normalises = is_set(model, "rlnDoCorrectNorm");
    if (normalises && !firn_table_has(particles->table, "rlnNormCorrection")) {
        if (!ignore_missing_scales)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' lacks the column rlnNormCorrection, so too much or too little "
                             "would be subtracted; give particles of the refinement, or "
                             "--ignore_missing_scales to take it as 1",
                             particles->path);
        normalises = false;
    }
    if (normalises)
        FIRN_TRY(firn_table_require_finite(
            particles->table, (const char *[]){"rlnNormCorrection", NULL}, particles->path, err));
    double averages[2] = {1, 1};
    for (int half = 0; half < checkpoint->half_count; half++)
        averages[half] =
            firn_checkpoint_number(&checkpoint->models[half], "rlnNormCorrectionAverage", 1);
    for (int64_t id = 0; id < particles->count; id++) {
        double average = averages[model->slot[id] / checkpoint->class_count];
        model->intensity[id] = normalises ? (float)(average / particles->norm_correction[id]) : 1;
        model->scale[id] = 1;
    }
    return is_set(model, "rlnDoCorrectScale")
               ? read_scales(model, particles, ignore_missing_scales, err)
               : FIRN_OK;
}

/* ---- Maps ---- */

static firn_status make_projector(firn_subtract_model *model, const float *mask, int slot,
                                  firn_error *err)
{
    int class_count = model->checkpoint->class_count;
    firn_mrc map;
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_checkpoint_read_map(model->checkpoint, slot / class_count, slot % class_count,
                                      &map, err));
    int64_t count = firn_map_value_count(map.nx, false);
    float *centred = NULL;
    firn_status status =
        model->checkpoint->of_bodies ? FIRN_ALLOCATE(centred, count, err) : FIRN_OK;
    if (centred)
        firn_body_reference(&model->bodies.bodies, slot % class_count, model->bodies.kept,
                            map.values, mask, centred);
    for (int64_t i = 0; mask && !centred && i < count; i++)
        map.values[i] *= 1 - mask[i];
    if (status == FIRN_OK)
        status = firn_projector_create(centred ? centred : map.values, model->shape,
                                       &model->projectors[slot], err);
    free(centred);
    firn_mrc_free(&map);
    return status;
}

static int slot_count(const firn_subtract_model *model)
{
    return model->checkpoint->half_count * model->checkpoint->class_count;
}

firn_status firn_subtract_model_project(firn_subtract_model *model, const float *mask,
                                        const int64_t *ids, int64_t count, firn_error *err)
{
    FIRN_TRY(FIRN_TAKE(&model->pool, model->projectors, slot_count(model), err));
    int part_count = model->checkpoint->of_bodies ? model->checkpoint->class_count : 1;
    for (int64_t i = 0; i < count; i++)
        for (int slot = model->slot[ids[i]]; slot < model->slot[ids[i]] + part_count; slot++)
            if (!model->projectors[slot])
                FIRN_TRY(make_projector(model, mask, slot, err));
    return FIRN_OK;
}

void firn_subtract_model_predict(const firn_subtract_model *model, const firn_views *views,
                                 firn_thread_scratch *scratch, int64_t id, firn_prediction how)
{
    firn_projector *const *projectors = model->projectors + model->slot[id];
    if (model->checkpoint->of_bodies)
        firn_subtracted_bodies_predict(&model->bodies, views, scratch, projectors, id, how);
    else
        firn_predict(views, scratch, *projectors, id, how);
}

void firn_subtract_model_release(firn_subtract_model *model)
{
    for (int slot = 0; model->projectors && slot < slot_count(model); slot++)
        firn_projector_free(model->projectors[slot]);
    firn_subtracted_bodies_release(&model->bodies);
    firn_pool_release(&model->pool);
    firn_checkpoint_free(model->checkpoint);
    *model = (firn_subtract_model){0};
}
