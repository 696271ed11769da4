#include "job/input_priors.h"

#include "base/alloc.h"
#include "io/mrc.h"
#include "io/spectrum_file.h"
#include "job/checkpoint/root_files.h"
#include "job/output/set.h"
#include "volume/weights_math.h"

static firn_status read_tau2(const firn_settings *settings, int shell_count, double **tau2,
                             firn_error *err)
{
    static const char *const labels[] = {"rlnReferenceTau2", NULL};
    int found = 0;
    double sum = 0;
    FIRN_TRY(firn_root_spare_input(settings->output_root, settings->tau_path, err));
    FIRN_TRY(FIRN_ALLOCATE(*tau2, shell_count, err));
    FIRN_TRY(firn_spectrum_read(settings->tau_path, labels, shell_count, *tau2, &found, err));
    for (int j = 0; j < shell_count; j++)
        sum += (*tau2)[j] = isnan((*tau2)[j]) ? 0 : settings->engine.tau2_fudge * (*tau2)[j];
    if (sum == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': rlnReferenceTau2 is 0 in every shell",
                         settings->tau_path);
    return FIRN_OK;
}

static firn_status read_fourier_weights(const char *path, const firn_model_shape *shape,
                                        float **weights, firn_error *err)
{
    const float rounding = 1e-3f;
    firn_volume_grid grid = firn_shape_grid(shape, 1, shape->box_px);
    int box = shape->box_px, depth = grid.planar ? 1 : box;
    firn_mrc mrc;
    FIRN_TRY(firn_mrc_read(path, &mrc, err));
    *weights = mrc.values;
    if (mrc.nx != box / 2 + 1 || mrc.ny != box || mrc.nz != depth)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has %d x %d x %d values, but the half transform of this job's "
                         "references has %d x %d x %d",
                         path, mrc.nx, mrc.ny, mrc.nz, box / 2 + 1, box, depth);
    bool any = false;
    for (size_t i = 0; i < firn_weight_count(grid); i++) {
        if (!(mrc.values[i] >= -rounding && mrc.values[i] <= 1 + rounding))
            return firn_fail(err, FIRN_BAD_INPUT, "'%s' has the weight %g; all must be from 0 to 1",
                             path, mrc.values[i]);
        any |= mrc.values[i] > 0;
    }
    return any ? FIRN_OK : firn_fail(err, FIRN_BAD_INPUT, "'%s' is all zero", path);
}

static firn_status centre_origin_prior(const firn_settings *settings, int axis,
                                       firn_particles *particles, firn_error *err)
{
    const char *label = firn_first_origin_labels[axis];
    double **prior =
        axis == 0 ? &particles->origin_x_prior_angstrom : &particles->origin_y_prior_angstrom;
    const double *origins = axis == 0 ? particles->origin_x_angstrom : particles->origin_y_angstrom;
    bool fills = settings->engine.offset_range_x_angstrom > 0 && !*prior;
    bool is_kept = settings->checkpoint && firn_table_has(particles->table, label);
    if (fills)
        FIRN_TRY(FIRN_TAKE(&particles->row_arrays, *prior, particles->count, err));
    for (int64_t id = 0; fills && id < particles->count; id++) {
        (*prior)[id] = origins[id];
        if (is_kept)
            FIRN_TRY(firn_table_get_real(particles->table, label, id, *prior + id, err));
    }
    firn_table_remove(particles->table, label); /* a file's is text */
    for (int64_t id = 0; fills && id < particles->count; id++)
        firn_table_set_real(particles->table, label, id, (*prior)[id]);
    return firn_table_check(particles->table, err);
}

firn_status firn_input_priors_read(const firn_settings *settings, firn_engine *engine,
                                   firn_input_priors *priors, firn_error *err)
{
    const firn_model_shape *shape = &engine->model->shape;
    if (settings->tau_path)
        FIRN_TRY_IN(read_tau2(settings, shape->shell_count, &priors->tau2, err), err, "--tau");
    if (settings->fourier_mask_path)
        FIRN_TRY_IN(
            read_fourier_weights(settings->fourier_mask_path, shape, &priors->fourier_weights, err),
            err, "--fourier_mask");
    engine->fixed_tau2 = priors->tau2;
    engine->fourier_weights = priors->fourier_weights;
    for (int axis = 0; axis < 2; axis++)
        FIRN_TRY(centre_origin_prior(settings, axis, engine->data.particles, err));
    return FIRN_OK;
}

void firn_input_priors_release(firn_input_priors *priors)
{
    free(priors->tau2);
    free(priors->fourier_weights);
    *priors = (firn_input_priors){0};
}
