/* The _sampling.star file: the coarse grid of an iteration. */
#include "job/output/set.h"

#include "geometry/directions.h"
#include "methods/helix/state.h"

static firn_status write_general(const firn_output_set *set, firn_writer *writer, firn_error *err)
{
    const firn_sampling *sampling = &set->model->sampling;
    const firn_sampling_steps *steps = &sampling->steps, *original = &sampling->original;
    const firn_axial_grid *axial = firn_axial_grid_of(set->model);
    bool planar = firn_shape_is_2d(&set->model->shape);
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *table = firn_star_add_pairs(star, "sampling_general");
    firn_table_put_integer(table, "rlnIs3DSampling", !planar);
    firn_table_put_integer(table, "rlnIs3DTranslationalSampling", set->model->shape.has_tilts);
    if (!planar) {
        firn_table_put_integer(table, "rlnHealpixOrder", steps->healpix_order);
        firn_table_put_text(table, "rlnSymmetryGroup", set->settings->symmetry);
        firn_table_put_real(table, "rlnTiltAngleLimit", set->settings->engine.tilt_limit_deg);
    }
    firn_table_put_real(table, "rlnPsiStep", steps->psi_step_deg);
    firn_table_put_real(table, "rlnOffsetRange", steps->offset_range_angstrom);
    firn_table_put_real(table, "rlnOffsetStep", steps->offset_step_angstrom);
    firn_table_put_real(table, "rlnHelicalOffsetStep",
                        axial && axial->step_angstrom > 0 ? axial->step_angstrom : -1);
    firn_table_put_real(table, "rlnSamplingPerturbInstance", sampling->perturbation);
    firn_table_put_real(table, "rlnSamplingPerturbFactor", set->settings->engine.perturbation);
    firn_table_put_integer(table, "rlnHealpixOrderOriginal",
                           planar ? set->settings->engine.healpix_order : original->healpix_order);
    firn_table_put_real(table, "rlnPsiStepOriginal", original->psi_step_deg);
    firn_table_put_real(table, "rlnOffsetRangeOriginal", original->offset_range_angstrom);
    firn_table_put_real(table, "rlnOffsetStepOriginal", original->offset_step_angstrom);
    firn_status status = firn_star_write_to(star, writer, err);
    firn_star_free(star);
    return status;
}

static firn_status fill_directions(const firn_model *model, firn_table *table, firn_error *err)
{
    double *rot_deg = NULL, *tilt_deg = NULL;
    FIRN_TRY(firn_table_edit_reals(table, "rlnAngleRot", &rot_deg, err));
    FIRN_TRY(firn_table_edit_reals(table, "rlnAngleTilt", &tilt_deg, err));
    const firn_directions list = {.healpix_order = model->sampling.steps.healpix_order,
                                  .count = model->direction_count,
                                  .pixels = model->direction_pixel};
    for (int32_t d = 0; d < list.count; d++) {
        firn_euler angles = firn_directions_angles(&list, d);
        rot_deg[d] = angles.rot_deg;
        tilt_deg[d] = angles.tilt_deg;
    }
    return FIRN_OK;
}

static firn_status refresh_directions(const firn_model *model, firn_direction_text *directions,
                                      firn_error *err)
{
    if (directions->text.length > 0 &&
        directions->healpix_order == model->sampling.steps.healpix_order)
        return FIRN_OK;
    firn_text_free(&directions->text);
    directions->healpix_order = model->sampling.steps.healpix_order;

    firn_table *table = NULL;
    FIRN_TRY(firn_table_create_loop("sampling_directions", model->direction_count, &table, err));
    firn_status status = fill_directions(model, table, err);
    if (status == FIRN_OK)
        status = firn_table_format(table, &directions->text, err);
    firn_table_free(table);
    return status;
}

firn_status firn_set_write_sampling(const firn_output_set *set, const char *path, firn_error *err)
{
    firn_writer *writer = NULL;
    FIRN_TRY(firn_writer_open(path, &writer, err));
    firn_status status = write_general(set, writer, err);
    if (firn_shape_is_2d(&set->model->shape))
        return firn_writer_end(writer, status, err);
    if (status == FIRN_OK)
        status = refresh_directions(set->model, set->directions, err);
    if (status == FIRN_OK) {
        firn_star_write_heading(writer, "sampling_directions");
        firn_writer_write(writer, set->directions->text.bytes, set->directions->text.length);
    }
    return firn_writer_end(writer, status, err);
}
