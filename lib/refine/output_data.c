/* The _data.star file: the input's blocks and columns, with each particle's best sample. */
#include "refine/output_set.h"

#include <stddef.h>
#include <string.h>

static firn_status fill_reals(const firn_model *model, firn_table *table, firn_error *err)
{
    static const struct {
        const char *label;
        size_t offset;
    } columns[] = {
        {"rlnAngleRot", offsetof(firn_assignment, rot_deg)},
        {"rlnAngleTilt", offsetof(firn_assignment, tilt_deg)},
        {"rlnAnglePsi", offsetof(firn_assignment, psi_deg)},
        {"rlnOriginXAngst", offsetof(firn_assignment, origin_x_angstrom)},
        {"rlnOriginYAngst", offsetof(firn_assignment, origin_y_angstrom)},
        {"rlnNormCorrection", offsetof(firn_assignment, norm_correction)},
        {"rlnLogLikeliContribution", offsetof(firn_assignment, log_likelihood)},
        {"rlnMaxValueProbDistribution", offsetof(firn_assignment, max_probability)},
    };
    for (size_t c = 0; c < sizeof columns / sizeof columns[0]; c++) {
        double *values = NULL;
        FIRN_TRY(firn_table_edit_reals(table, columns[c].label, &values, err));
        for (int64_t id = 0; id < model->shape.particle_count; id++)
            memcpy(&values[id], (const char *)&model->assignments[id] + columns[c].offset,
                   sizeof values[id]);
    }
    return FIRN_OK;
}

static firn_status fill_particles(const firn_output_set *set, firn_table *table, firn_error *err)
{
    const firn_model *model = set->model;
    int64_t *groups = NULL, *classes = NULL, *significant_counts = NULL, *halves = NULL;
    FIRN_TRY(firn_table_edit_integers(table, "rlnGroupNumber", &groups, err));
    FIRN_TRY(fill_reals(model, table, err));
    FIRN_TRY(firn_table_edit_integers(table, "rlnClassNumber", &classes, err));
    FIRN_TRY(
        firn_table_edit_integers(table, "rlnNrOfSignificantSamples", &significant_counts, err));
    if (model->shape.half_count == 2)
        FIRN_TRY(firn_table_edit_integers(table, "rlnRandomSubset", &halves, err));

    for (int64_t id = 0; id < model->shape.particle_count; id++) {
        groups[id] = set->particles->scale_group[id] + 1;
        classes[id] = model->assignments[id].class_index + 1;
        significant_counts[id] = model->assignments[id].significant_count;
        if (halves)
            halves[id] = model->half_of[id] + 1;
    }
    return FIRN_OK;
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
    if (status == FIRN_OK)
        status = firn_star_write(star, path, err);
    firn_star_free(star);
    return status;
}
