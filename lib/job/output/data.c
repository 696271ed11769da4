/* The _data.star file: the input's blocks and columns, with each particle's best sample. */
#include "job/output/set.h"

#include <stddef.h>
#include <string.h>

#include "methods/bodies/state.h"
#include "methods/ctf/method.h"
#include "methods/helix/state.h"
#include "methods/states/files.h"

const char *const firn_first_origin_labels[2] = {"firnFirstOriginX", "firnFirstOriginY"};

/* offset is that of a double in firn_assignment. */
static firn_status fill_real(const firn_model *model, const char *label, size_t offset,
                             firn_table *table, firn_error *err)
{
    double *values = NULL;
    FIRN_TRY(firn_table_edit_reals(table, label, &values, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++)
        memcpy(&values[id], (const char *)&model->assignments[id] + offset, sizeof values[id]);
    return FIRN_OK;
}

#define FILL_REAL(label, field)                                                                    \
    FIRN_TRY(fill_real(model, label, offsetof(firn_assignment, field), table, err))

static firn_status fill_poses(const firn_model *model, firn_table *table, firn_error *err)
{
    FILL_REAL("rlnAngleRot", rot_deg);
    FILL_REAL("rlnAngleTilt", tilt_deg);
    FILL_REAL("rlnAnglePsi", psi_deg);
    FILL_REAL("rlnOriginXAngst", origin_x_angstrom);
    FILL_REAL("rlnOriginYAngst", origin_y_angstrom);
    if (model->shape.has_tilts)
        FILL_REAL("rlnOriginZAngst", origin_z_angstrom);

    /* Before the first iteration a particle keeps the class of the input, or 0. */
    int64_t *classes = NULL;
    FIRN_TRY(firn_table_edit_integers(table, "rlnClassNumber", &classes, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++)
        if (model->assignments[id].class_index >= 0)
            classes[id] = model->assignments[id].class_index + 1;
    FILL_REAL("rlnNormCorrection", norm_correction);
    return FIRN_OK;
}

static firn_status fill_posteriors(const firn_model *model, firn_table *table, firn_error *err)
{
    FILL_REAL("rlnLogLikeliContribution", log_likelihood);
    FILL_REAL("rlnMaxValueProbDistribution", max_probability);
    int64_t *counts = NULL;
    FIRN_TRY(firn_table_edit_integers(table, "rlnNrOfSignificantSamples", &counts, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++)
        counts[id] = model->assignments[id].significant_count;
    return FIRN_OK;
}

static firn_status fill_particles(const firn_output_set *set, firn_table *table, firn_error *err)
{
    const firn_model *model = set->model;
    int64_t *groups = NULL, *halves = NULL;
    FIRN_TRY(firn_table_edit_integers(table, "rlnGroupNumber", &groups, err));
    FIRN_TRY(fill_poses(model, table, err));
    if (model->shape.half_count == 2 || set->settings->auto_classify)
        FIRN_TRY(firn_table_edit_integers(table, "rlnRandomSubset", &halves, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        groups[id] = set->particles->scale_group[id] + 1;
        if (halves)
            halves[id] = set->particles->half[id];
    }
    if (model->schedule.converged)
        firn_table_remove(table, FIRN_DEFOCUS_CHANGE_LABEL);
    for (int axis = 0; model->schedule.converged && axis < 2; axis++)
        firn_table_remove(table, firn_first_origin_labels[axis]);
    if (firn_findings_of(model))
        FIRN_TRY(firn_findings_add_to_particles(model, table, err));
    else if (model->schedule.iteration > 0)
        firn_table_remove(table, FIRN_CLASS_PROBABILITY_LABEL);
    if (firn_segments_of(model))
        FIRN_TRY(firn_segments_write(firn_segments_of(model), &set->settings->helix, table, err));
    return model->schedule.iteration > 0 ? fill_posteriors(model, table, err) : FIRN_OK;
}

firn_status firn_set_write_data(const firn_output_set *set, const char *path, firn_error *err)
{
    firn_star *star = NULL;
    firn_table *table = NULL;
    FIRN_TRY(firn_star_copy(set->particles->document, &star, err));
    firn_status status =
        firn_star_require(star, firn_table_name(set->particles->table), &table, err);
    if (status == FIRN_OK)
        status = fill_particles(set, table, err);
    firn_body_poses_remove(star);
    if (status == FIRN_OK && firn_bodies_of(set->model))
        status = firn_body_poses_write(firn_body_poses_of(set->model),
                                       set->model->shape.class_count, table, star, err);
    if (status == FIRN_OK)
        status = firn_star_write(star, path, err);
    firn_star_free(star);
    return status;
}
