/* Reading a _model.star file back. */
#include "job/restore.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "methods/helix/state.h"

/* ---- Classes ---- */

/* RELION writes inf or nan in some statistics of an empty class. */
static double cell(const firn_table *table, const char *label, int64_t row)
{
    const double *values = firn_table_reals(table, label);
    return values && isfinite(values[row]) ? values[row] : 0;
}

static firn_status require(const firn_checkpoint_file *file, const firn_table *table,
                           const char *label, firn_error *err)
{
    if (firn_table_has(table, label))
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "'%s': block data_%s lacks _%s", file->path,
                     firn_table_name(table), label);
}

static firn_status read_spectra(const firn_checkpoint *checkpoint, int half, int class_index,
                                int shell_count, firn_class_model *class, firn_error *err)
{
    const firn_checkpoint_file *file = &checkpoint->models[half];
    firn_table *table = NULL;
    FIRN_TRY(firn_checkpoint_class_block(checkpoint, half, "model_", class_index, shell_count,
                                         &table, err));
    FIRN_TRY(require(file, table, "rlnSsnrMap", err));
    for (int shell = 0; shell < shell_count; shell++) {
        class->ssnr[shell] = cell(table, "rlnSsnrMap", shell);
        class->fsc[shell] = cell(table, "rlnGoldStandardFsc", shell);
        class->completeness[shell] = cell(table, "rlnFourierCompleteness", shell);
        class->sigma2[shell] = cell(table, "rlnReferenceSigma2", shell);
        class->tau2[shell] = cell(table, "rlnReferenceTau2", shell);
    }
    return FIRN_OK;
}

static firn_status read_classes(const firn_checkpoint *checkpoint, int h,
                                const firn_model_shape *shape, firn_half_model *half,
                                firn_helix *helices, firn_error *err)
{
    const firn_checkpoint_file *file = &checkpoint->models[h];
    firn_table *table = NULL;
    FIRN_TRY(firn_checkpoint_class_block(checkpoint, h, "model_", -1, checkpoint->class_count,
                                         &table, err));
    FIRN_TRY(require(file, table, "rlnClassDistribution", err));
    double total = 0;
    for (int c = 0; c < checkpoint->class_count; c++) {
        firn_class_summary *summary = &half->classes[c].summary;
        summary->weight = fmax(0, cell(table, "rlnClassDistribution", c));
        summary->accuracy_deg = cell(table, "rlnAccuracyRotations", c);
        summary->accuracy_angstrom = cell(table, "rlnAccuracyTranslationsAngst", c);
        summary->resolution_angstrom = cell(table, "rlnEstimatedResolution", c);
        summary->completeness = cell(table, "rlnOverallFourierCompleteness", c);
        summary->mean_offset = (firn_offset){cell(table, "rlnClassPriorOffsetX", c),
                                             cell(table, "rlnClassPriorOffsetY", c)};
        if (helices && cell(table, "rlnHelicalRise", c) > 0)
            helices[c] =
                (firn_helix){cell(table, "rlnHelicalTwist", c), cell(table, "rlnHelicalRise", c)};
        total += summary->weight;
        FIRN_TRY(read_spectra(checkpoint, h, c, shape->shell_count, &half->classes[c], err));
    }
    return total > 0 ? FIRN_OK
                     : firn_fail(err, FIRN_BAD_INPUT, "'%s': all classes are empty", file->path);
}

/* ---- Scale groups ---- */

/* The file's groups, which the particles' rlnGroupNumber counts from 1. */
typedef struct {
    int count;
    const int64_t *numbers; /* [particle] */
} file_groups;

static firn_status read_scales(const firn_checkpoint_file *file, const firn_particles *particles,
                               file_groups *groups, firn_half_model *half, firn_error *err)
{
    firn_table *table = NULL;
    groups->count = (int)fmax(0, fmin(firn_checkpoint_number(file, "rlnNrGroups", 0), INT_MAX));
    groups->numbers = firn_table_integers(particles->table, "rlnGroupNumber");
    FIRN_TRY(firn_checkpoint_block(file, "model_groups", -1, groups->count, &table, err));
    FIRN_TRY(require(file, table, "rlnGroupScaleCorrection", err));
    if (!groups->numbers)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' lacks the column rlnGroupNumber",
                         particles->path);
    const double *scales = firn_table_reals(table, "rlnGroupScaleCorrection");
    for (int64_t id = 0; id < particles->count; id++) {
        int64_t number = groups->numbers[id];
        if (number < 1 || number > groups->count)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s', line %" PRId64 ": group %" PRId64 " is not in '%s'",
                             particles->path, particles->line[id], number, file->path);
        half->group_scale[particles->scale_group[id]] =
            scales[number - 1] > 0 ? scales[number - 1] : 1;
    }
    return FIRN_OK;
}

/* ---- Noise ---- */

/* Points spectra[n - 1] at the values of each block stem_n that holds a spectrum. Groups without
 * particles have no block, or one of zeros. One pass, since there may be very many blocks. */
static firn_status find_spectra(const firn_checkpoint_file *file, const char *stem, int count,
                                int shell_count, const double **spectra, firn_error *err)
{
    for (int b = 0; b < firn_star_block_count(file->star); b++) {
        firn_table *table = firn_star_block(file->star, b);
        const char *name = firn_table_name(table);
        size_t length = strlen(stem);
        if (strncasecmp(name, stem, length) != 0 || name[length] != '_')
            continue;
        long number = strtol(name + length + 1, NULL, 10);
        if (number < 1 || number > count || firn_table_row_count(table) == 0)
            continue;
        FIRN_TRY(firn_checkpoint_block(file, name, -1, shell_count, &table, err));
        FIRN_TRY(require(file, table, "rlnSigma2Noise", err));
        const double *values = firn_table_reals(table, "rlnSigma2Noise");
        spectra[number - 1] = values[0] > 0 || values[1] > 0 ? values : NULL;
    }
    return FIRN_OK;
}

/* Sums of spectra by optics group; the last row is that of all. */
typedef struct {
    int group_count, shell_count;
    double *sums, *weights;
} noise_sums;

static void add_spectrum(noise_sums *noise, int optics_group, const double *spectrum, double weight)
{
    const int rows[] = {optics_group, noise->group_count};
    for (int i = 0; spectrum && i < 2; i++) {
        noise->weights[rows[i]] += weight;
        for (int shell = 0; shell < noise->shell_count; shell++)
            noise->sums[(int64_t)rows[i] * noise->shell_count + shell] += weight * spectrum[shell];
    }
}

/* RELION 3.1 has a spectrum for each scale group: an optics group gets its particles' mean. */
static void add_by_particle(const firn_particles *particles, const firn_model *model, int half,
                            const file_groups *groups, const double *const *spectra,
                            noise_sums *noise)
{
    for (int64_t first = 0, end = 0; first < particles->count; first = end) {
        double weight = 0;
        for (; end < particles->count && groups->numbers[end] == groups->numbers[first] &&
               particles->optics_group[end] == particles->optics_group[first];
             end++)
            weight += model->half_of[end] == half;
        add_spectrum(noise, particles->optics_group[first], spectra[groups->numbers[first] - 1],
                     weight);
    }
}

/* A group without a spectrum gets the mean, and a shell without power that of its neighbour. */
static void finish_noise(const noise_sums *noise, double *spectra)
{
    for (int g = 0; g < noise->group_count; g++) {
        int row = noise->weights[g] > 0 ? g : noise->group_count;
        const double *sums = noise->sums + (int64_t)row * noise->shell_count;
        double *spectrum = spectra + (int64_t)g * noise->shell_count, last = sums[1];
        for (int shell = 0; shell < noise->shell_count; shell++) {
            last = sums[shell] > 0 ? sums[shell] : last;
            spectrum[shell] = last / noise->weights[row];
        }
    }
}

static firn_status sum_noise(const firn_checkpoint_file *file, const firn_particles *particles,
                             const firn_model *model, int half, const file_groups *groups,
                             const double **spectra, noise_sums *noise, firn_error *err)
{
    int optics_count = noise->group_count, shell_count = noise->shell_count;
    FIRN_TRY(FIRN_ALLOCATE(noise->sums, (optics_count + (int64_t)1) * shell_count, err));
    FIRN_TRY(FIRN_ALLOCATE(noise->weights, optics_count + (int64_t)1, err));
    double stored_count = firn_checkpoint_number(file, "rlnNrOpticsGroups", optics_count);
    if (stored_count != optics_count)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has %g optics groups, but '%s' has %d",
                         file->path, stored_count, particles->path, optics_count);
    FIRN_TRY(find_spectra(file, "model_optics_group", optics_count, shell_count, spectra, err));
    for (int g = 0; g < optics_count; g++)
        add_spectrum(noise, g, spectra[g], 1);
    if (noise->weights[optics_count] == 0) {
        FIRN_TRY(find_spectra(file, "model_group", groups->count, shell_count, spectra, err));
        add_by_particle(particles, model, half, groups, spectra, noise);
    }
    if (noise->weights[optics_count] == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no noise spectrum", file->path);
    return FIRN_OK;
}

static firn_status read_noise(const firn_checkpoint_file *file, const firn_particles *particles,
                              const file_groups *groups, int half, firn_model *model,
                              firn_error *err)
{
    noise_sums noise = {.group_count = model->shape.optics_group_count,
                        .shell_count = model->shape.shell_count};
    const double **spectra = NULL;
    FIRN_TRY(FIRN_ALLOCATE(spectra, (int64_t)noise.group_count + groups->count, err));
    firn_status status = sum_noise(file, particles, model, half, groups, spectra, &noise, err);
    if (status == FIRN_OK)
        finish_noise(&noise, model->halves[half].noise);
    free((void *)spectra);
    free(noise.sums);
    free(noise.weights);
    return status;
}

firn_status firn_checkpoint_restore_half(const firn_checkpoint *checkpoint,
                                         const firn_particles *particles, int half,
                                         firn_model *model, firn_error *err)
{
    const firn_checkpoint_file *file = &checkpoint->models[half];
    firn_half_model *own = &model->halves[half];
    own->norm_average = firn_checkpoint_number(file, "rlnNormCorrectionAverage", 1);
    own->sigma_offset_angstrom = firn_checkpoint_number(file, "rlnSigmaOffsetsAngst", 0);
    own->log_likelihood = firn_checkpoint_number(file, "rlnLogLikelihood", 0);
    own->average_pmax = firn_checkpoint_number(file, "rlnAveragePmax", 0);
    if (own->norm_average <= 0)
        own->norm_average = 1;
    file_groups groups = {0};
    FIRN_TRY(read_classes(checkpoint, half, &model->shape, own,
                          half == 0 ? firn_helices_of(model) : NULL, err));
    FIRN_TRY(read_scales(file, particles, &groups, own, err));
    return read_noise(file, particles, &groups, half, model, err);
}
