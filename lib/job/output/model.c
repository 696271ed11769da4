/* The _model.star file of one half set, or of all particles. */
#include "job/output/set.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "methods/bodies/state.h"
#include "methods/helix/state.h"
#include "methods/states/files.h"

typedef struct {
    char text[48];
} block_name;

static block_name numbered(const char *stem, int index)
{
    block_name name;
    snprintf(name.text, sizeof name.text, "%.32s_%d", stem, index + 1);
    return name;
}

/* The block of one class or body or, with an index of -1, that of all. */
static block_name of_classes(const firn_output_set *set, const char *prefix, int index)
{
    block_name stem;
    snprintf(stem.text, sizeof stem.text, "%s%s", prefix, firn_set_noun(set, index < 0));
    return index < 0 ? stem : numbered(stem.text, index);
}

/* RELION's six decimals leave four digits of a variance near 0.001. These always have seven. */
static void set_variances(firn_table *table, const char *label, const double *values, int count)
{
    for (int shell = 0; shell < count; shell++) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.6e", values[shell]);
        firn_table_set_real(table, label, shell, strtod(digits, NULL));
    }
    firn_table_keep_digits(table, label);
}

static void set_shells(firn_table *table, const firn_model_shape *shape)
{
    for (int shell = 0; shell < shape->shell_count; shell++) {
        firn_table_set_integer(table, "rlnSpectralIndex", shell, shell);
        firn_table_set_real(table, "rlnResolution", shell,
                            shell / (shape->box_px * shape->pixel_angstrom));
    }
}

/* ---- The blocks before the noise ---- */

static void put_helix(const firn_helix_options *helix, firn_table *table)
{
    firn_table_put_integer(table, "rlnNrHelicalAsymUnits", helix->asu_count);
    firn_table_put_real(table, "rlnHelicalTwistMin", helix->twist_deg.least);
    firn_table_put_real(table, "rlnHelicalTwistMax", helix->twist_deg.most);
    firn_table_put_real(table, "rlnHelicalTwistInitialStep", helix->twist_deg.first_step);
    firn_table_put_real(table, "rlnHelicalRiseMin", helix->rise_angstrom.least);
    firn_table_put_real(table, "rlnHelicalRiseMax", helix->rise_angstrom.most);
    firn_table_put_real(table, "rlnHelicalRiseInitialStep", helix->rise_angstrom.first_step);
}

static void add_general(const firn_output_set *set, const firn_half_model *half, firn_star *star)
{
    const firn_model *model = set->model;
    const firn_model_shape *shape = &model->shape;
    const firn_sampling *sampling = &model->sampling;
    firn_table *table = firn_star_add_pairs(star, "model_general");
    firn_table_put_integer(table, "rlnReferenceDimensionality", shape->dimensions);
    firn_table_put_integer(table, "rlnDataDimensionality", 2);
    firn_table_put_integer(table, "rlnOriginalImageSize", shape->box_px);
    firn_table_put_real(table, "rlnCurrentResolution",
                        firn_model_resolution_angstrom(model, model->schedule.resolution_shell));
    firn_table_put_integer(table, "rlnCurrentImageSize", model->schedule.current_size);
    firn_table_put_real(table, "rlnPaddingFactor", set->settings->engine.padding);
    firn_table_put_integer(table, "rlnIsHelix", set->settings->helix.enabled);
    if (set->settings->helix.enabled)
        put_helix(&set->settings->helix, table);
    firn_table_put_integer(table, "rlnFourierSpaceInterpolator", 1); /* trilinear */
    firn_table_put_integer(table, "rlnMinRadiusNnInterpolation", 10);
    firn_table_put_real(table, "rlnPixelSize", shape->pixel_angstrom);
    firn_table_put_integer(table, "rlnNrClasses", firn_bodies_of(model) ? 1 : shape->class_count);
    firn_table_put_integer(table, "rlnNrBodies", firn_bodies_of(model) ? shape->class_count : 1);
    firn_table_put_integer(table, "rlnNrGroups", shape->scale_group_count);
    firn_table_put_integer(table, "rlnNrOpticsGroups", shape->optics_group_count);
    firn_table_put_real(table, "rlnTau2FudgeFactor", firn_settings_fudge(set->settings, model));
    firn_table_put_real(table, "rlnNormCorrectionAverage", half->norm_average);
    firn_table_put_real(table, "rlnSigmaOffsetsAngst", half->sigma_offset_angstrom);
    firn_table_put_integer(table, "rlnOrientationalPriorMode", sampling->local);
    firn_table_put_real(table, "rlnSigmaPriorRotAngle", sampling->sigma_rot_deg);
    firn_table_put_real(table, "rlnSigmaPriorTiltAngle", sampling->sigma_tilt_deg);
    firn_table_put_real(table, "rlnSigmaPriorPsiAngle", sampling->sigma_psi_deg);
    firn_table_put_real(table, "rlnLogLikelihood", half->log_likelihood);
    firn_table_put_real(table, "rlnAveragePmax", half->average_pmax);
}

/* In 2D, a class is an image of the file. */
static void set_name(const firn_output_set *set, const char *label, firn_set_file file,
                     firn_table *table)
{
    firn_set_path path = firn_set_file_path(set, file);
    char image[sizeof path.text + 16];
    snprintf(image, sizeof image, "%06d@%s", file.class_index + 1, path.text);
    firn_table_set_text(table, label, file.class_index,
                        firn_shape_is_2d(&set->model->shape) ? image : path.text);
}

static void set_body(const firn_body *body, int row, firn_table *table)
{
    firn_table_set_real(table, "rlnClassDistribution", row, 1);
    firn_table_set_real(table, "rlnBodyRotateDirectionX", row, -body->axes.m[2][0]);
    firn_table_set_real(table, "rlnBodyRotateDirectionY", row, -body->axes.m[2][1]);
    firn_table_set_real(table, "rlnBodyRotateDirectionZ", row, -body->axes.m[2][2]);
    firn_table_set_integer(table, "rlnBodyKeepFixed", row, body->fixed);
}

static void add_classes(const firn_output_set *set, int half, firn_star *star)
{
    int count = set->model->shape.class_count;
    bool planar = firn_shape_is_2d(&set->model->shape);
    bool has_alike = false;
    for (int c = 0; c < count; c++)
        has_alike |= set->model->halves[half].classes[c].summary.alike_class > 0;
    firn_table *table = firn_star_add_loop(star, of_classes(set, "model_", -1).text, count);
    for (int c = 0; c < count; c++) {
        const firn_class_summary *summary = &set->model->halves[half].classes[c].summary;
        set_name(set, "rlnReferenceImage",
                 (firn_set_file){planar ? FIRN_FILE_AVERAGES : FIRN_FILE_MAP, half, c}, table);
        if (set->settings->gradient.enabled) {
            set_name(set, "rlnGradMoment1", (firn_set_file){FIRN_FILE_FIRST_MOMENT, 0, c}, table);
            set_name(set, "rlnGradMoment2", (firn_set_file){FIRN_FILE_SECOND_MOMENT, 0, c}, table);
        }
        firn_table_set_real(table, "rlnClassDistribution", c, summary->weight);
        firn_table_set_real(table, "rlnAccuracyRotations", c, summary->accuracy_deg);
        firn_table_set_real(table, "rlnAccuracyTranslationsAngst", c, summary->accuracy_angstrom);
        firn_table_set_real(table, "rlnEstimatedResolution", c, summary->resolution_angstrom);
        firn_table_set_real(table, "rlnOverallFourierCompleteness", c, summary->completeness);
        if (firn_bodies_of(set->model))
            set_body(&firn_bodies_of(set->model)->items[c], c, table);
        if (has_alike)
            firn_table_set_integer(table, "firnAlikeClass", c, summary->alike_class);
        if (planar) {
            firn_table_set_real(table, "rlnClassPriorOffsetX", c, summary->mean_offset.x_angstrom);
            firn_table_set_real(table, "rlnClassPriorOffsetY", c, summary->mean_offset.y_angstrom);
        }
        if (!set->settings->helix.enabled)
            continue;
        firn_table_set_real(table, "rlnHelicalRise", c,
                            firn_helix_of_class(set->model, c).rise_angstrom);
        firn_table_set_real(table, "rlnHelicalTwist", c,
                            firn_helix_of_class(set->model, c).twist_deg);
    }
}

static void add_class_spectra(const firn_output_set *set, int half, int class_index,
                              firn_star *star)
{
    const firn_model *model = set->model;
    const firn_class_model *spectra = &model->halves[half].classes[class_index];
    int count = model->shape.shell_count;
    firn_table *table =
        firn_star_add_loop(star, of_classes(set, "model_", class_index).text, count);
    set_shells(table, &model->shape);
    for (int shell = 0; shell < count; shell++) {
        firn_table_set_real(table, "rlnAngstromResolution", shell,
                            firn_model_resolution_angstrom(model, shell));
        firn_table_set_real(table, "rlnSsnrMap", shell, spectra->ssnr[shell]);
        firn_table_set_real(table, "rlnGoldStandardFsc", shell, spectra->fsc[shell]);
        firn_table_set_real(table, "rlnFourierCompleteness", shell, spectra->completeness[shell]);
    }
    set_variances(table, "rlnReferenceSigma2", spectra->sigma2, count);
    set_variances(table, "rlnReferenceTau2", spectra->tau2, count);
}

static void add_groups(const firn_output_set *set, const firn_half_model *half, firn_star *star)
{
    int count = set->model->shape.scale_group_count;
    firn_table *table = firn_star_add_loop(star, "model_groups", count);
    for (int g = 0; g < count; g++) {
        firn_table_set_integer(table, "rlnGroupNumber", g, g + 1);
        firn_table_set_text(table, "rlnGroupName", g, set->particles->scale_group_names[g]);
        firn_table_set_integer(table, "rlnGroupNrParticles", g, half->group_particle_count[g]);
        firn_table_set_real(table, "rlnGroupScaleCorrection", g, half->group_scale[g]);
    }
}

static firn_status write_summary(const firn_output_set *set, int half, firn_writer *writer,
                                 firn_error *err)
{
    const firn_model *model = set->model;
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    add_general(set, &model->halves[half], star);
    add_classes(set, half, star);
    for (int c = 0; c < model->shape.class_count; c++)
        add_class_spectra(set, half, c, star);
    add_groups(set, &model->halves[half], star);
    if (firn_findings_of(model))
        firn_findings_add_to_model(model, star);
    firn_status status = firn_star_write_to(star, writer, err);
    firn_star_free(star);
    return status;
}

/* ---- Noise ---- */

static firn_status format_noise(const firn_model *model, int half, int optics_group,
                                firn_text *text, firn_error *err)
{
    int count = model->shape.shell_count;
    firn_table *table = NULL;
    FIRN_TRY(firn_table_create_loop(numbered("model_optics_group", optics_group).text, count,
                                    &table, err));
    set_shells(table, &model->shape);
    set_variances(table, "rlnSigma2Noise", model->halves[half].noise + (size_t)optics_group * count,
                  count);
    firn_status status = firn_table_format(table, text, err);
    firn_table_free(table);
    return status;
}

static void write_block(firn_writer *writer, block_name name, const firn_text *text)
{
    firn_star_write_heading(writer, name.text);
    firn_writer_write(writer, text->bytes, text->length);
}

/* RELION 4 and 5 read a spectrum for each optics group, and RELION 3.1 one for each scale group.
 * There may be tens of thousands of those, so they repeat the text of their optics group. */
static firn_status write_noise(const firn_output_set *set, int half, firn_writer *writer,
                               firn_error *err)
{
    const firn_model_shape *shape = &set->model->shape;
    const firn_particles *particles = set->particles;
    firn_text *spectra = NULL;
    FIRN_TRY(FIRN_ALLOCATE(spectra, shape->optics_group_count, err));
    int32_t *optics_of_group = NULL;
    firn_status status = FIRN_ALLOCATE(optics_of_group, shape->scale_group_count, err);
    for (int o = 0; o < shape->optics_group_count && status == FIRN_OK; o++)
        status = format_noise(set->model, half, o, &spectra[o], err);

    if (status == FIRN_OK) {
        for (int64_t id = particles->count - 1; id >= 0; id--) /* the first particle decides */
            optics_of_group[particles->scale_group[id]] = particles->optics_group[id];
        for (int o = 0; o < shape->optics_group_count; o++)
            write_block(writer, numbered("model_optics_group", o), &spectra[o]);
        for (int g = 0; g < shape->scale_group_count; g++)
            write_block(writer, numbered("model_group", g), &spectra[optics_of_group[g]]);
    }
    for (int o = 0; o < shape->optics_group_count; o++)
        firn_text_free(&spectra[o]);
    free(spectra);
    free(optics_of_group);
    return status;
}

/* ---- Directions ---- */

static firn_status write_direction_weights(const firn_output_set *set, int half, int class_index,
                                           firn_writer *writer, firn_error *err)
{
    const firn_model *model = set->model;
    size_t count = model->direction_count;
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *table = firn_star_add_loop(
        star, of_classes(set, "model_pdf_orient_", class_index).text, model->direction_count);
    double *weights = NULL;
    firn_status status = firn_star_check(star, err);
    if (status == FIRN_OK)
        status = firn_table_edit_reals(table, "rlnOrientationDistribution", &weights, err);
    if (status == FIRN_OK) {
        memcpy(weights, model->halves[half].direction_weight + class_index * count,
               count * sizeof *weights);
        status = firn_star_write_to(star, writer, err);
    }
    firn_star_free(star);
    return status;
}

firn_status firn_set_write_model(const firn_output_set *set, int half, const char *path,
                                 firn_error *err)
{
    firn_writer *writer = NULL;
    FIRN_TRY(firn_writer_open(path, &writer, err));
    firn_status status = write_summary(set, half, writer, err);
    if (status == FIRN_OK)
        status = write_noise(set, half, writer, err);
    int listed_count = firn_shape_is_2d(&set->model->shape) ? 0 : set->model->shape.class_count;
    for (int c = 0; c < listed_count && status == FIRN_OK; c++)
        status = write_direction_weights(set, half, c, writer, err);
    return firn_writer_end(writer, status, err);
}
