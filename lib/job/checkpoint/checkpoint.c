/* Opening a checkpoint, and making sure that it is whole. */
#include "job/checkpoint/checkpoint.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/earlier_files.h"
#include "base/offenders.h"
#include "geometry/directions.h"
#include "methods/bodies/files.h"
#include "methods/gradient/moment_files.h"
#include "volume/map_file.h"

/* Those without which the job would have to be guessed. Each list ends with NULL. */
static const char *const optimiser_labels[] = {"rlnModelStarFile",
                                               "rlnExperimentalDataStarFile",
                                               "rlnOrientSamplingStarFile",
                                               "rlnCurrentIteration",
                                               "rlnNumberOfIterations",
                                               "rlnDoSplitRandomHalves",
                                               "rlnAdaptiveOversampleOrder",
                                               "rlnRandomSeed",
                                               "rlnParticleDiameter",
                                               "rlnDoAutoRefine",
                                               "rlnHasConverged",
                                               "rlnDoCorrectCtf",
                                               "rlnFixSigmaOffsetEstimates",
                                               NULL};
static const char *const model_labels[] = {"rlnOriginalImageSize",
                                           "rlnCurrentResolution",
                                           "rlnPixelSize",
                                           "rlnNrClasses",
                                           "rlnNrGroups",
                                           "rlnTau2FudgeFactor",
                                           "rlnNormCorrectionAverage",
                                           "rlnSigmaOffsetsAngst",
                                           "rlnAveragePmax",
                                           NULL};
static const char *const sampling_labels[] = {"rlnPsiStep", "rlnOffsetRange", "rlnOffsetStep",
                                              "rlnSamplingPerturbFactor", NULL};

/* ---- Values ---- */

double firn_checkpoint_number(const firn_checkpoint_file *file, const char *label, double otherwise)
{
    int column = file->general ? firn_table_find(file->general, label) : -1;
    if (column < 0 || firn_table_type(file->general, column) == FIRN_STAR_TEXT)
        return otherwise;
    if (firn_table_type(file->general, column) == FIRN_STAR_INTEGER)
        return (double)firn_table_integers(file->general, label)[0];
    return firn_table_reals(file->general, label)[0];
}

firn_status firn_checkpoint_block(const firn_checkpoint_file *file, const char *stem, int index,
                                  int64_t row_count, firn_table **table, firn_error *err)
{
    char name[64];
    snprintf(name, sizeof name, index < 0 ? "%s" : "%s_%d", stem, index + 1);
    *table = firn_star_find(file->star, name);
    if (!*table)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no block data_%s; is it cut short?",
                         file->path, name);
    if (firn_table_row_count(*table) != row_count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s': block data_%s has %" PRId64 " rows instead of %" PRId64, file->path,
                         name, firn_table_row_count(*table), row_count);
    return FIRN_OK;
}

firn_status firn_checkpoint_class_block(const firn_checkpoint *checkpoint, int half,
                                        const char *prefix, int index, int64_t row_count,
                                        firn_table **table, firn_error *err)
{
    char stem[48];
    snprintf(stem, sizeof stem, "%s%s", prefix, firn_class_noun(checkpoint->of_bodies, index < 0));
    return firn_checkpoint_block(&checkpoint->models[half], stem, index, row_count, table, err);
}

static firn_status get_count(const firn_checkpoint_file *file, const char *label, int least,
                             int most, int *count, firn_error *err)
{
    double value = firn_checkpoint_number(file, label, least);
    if (value < least || value > most)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s': %s is %g, but must be from %d to %d",
                         file->path, label, value, least, most);
    *count = (int)value;
    return FIRN_OK;
}

/* ---- Members ---- */

/* firn's members lie beside the optimiser file, so a folder may move. RELION's are looked for
 * under their full names first, unless a later job has taken those over. Any may have been gzipped.
 */
static firn_status locate(const firn_checkpoint *checkpoint, const char *name, char **path,
                          firn_error *err)
{
    const char *optimiser = checkpoint->optimiser.path;
    int first = checkpoint->record.format > 0 || firn_file_was_moved_aside(optimiser) ? 2 : 0;
    for (int attempt = first; attempt <= 4; attempt++) {
        int place = attempt == 4 ? first : attempt;
        bool beside = place >= 2;
        FIRN_TRY(firn_format(
            path, err, "%.*s%s%s", beside ? (int)firn_path_folder_length(optimiser) : 0, optimiser,
            name + (beside ? firn_path_folder_length(name) : 0), place % 2 ? ".gz" : ""));
        if (firn_file_exists(*path))
            return FIRN_OK;
        firn_error_set(err, "'%s' is missing", *path);
        free(*path);
        *path = NULL;
    }
    return FIRN_BAD_INPUT;
}

static firn_status locate_member(const firn_checkpoint *checkpoint, const char *label, char **path,
                                 firn_error *err)
{
    const char *name = NULL;
    if (firn_table_get_text(checkpoint->optimiser.general, label, 0, &name, err) == FIRN_OK)
        return locate(checkpoint, name, path, err);
    firn_error_context(err, "'%s'", checkpoint->optimiser.path);
    return FIRN_BAD_INPUT;
}

static firn_status read_file(const char *block, const char *const *labels,
                             firn_checkpoint_file *file, firn_error *err)
{
    FIRN_TRY(firn_star_read(file->path, &file->star, err));
    FIRN_TRY(firn_checkpoint_block(file, block, -1, 1, &file->general, err));
    for (; *labels; labels++)
        if (!firn_table_has(file->general, *labels))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' lacks _%s: it is cut short, or from before RELION 3.1",
                             file->path, *labels);
    return FIRN_OK;
}

/* Finds what a class's entry names or, with `later` above 0, that many images or numbered maps
 * further on. */
static firn_status locate_of_class(const firn_checkpoint *checkpoint, int half, const char *label,
                                   int class_index, int later, char **path, firn_error *err)
{
    const firn_checkpoint_file *model = &checkpoint->models[half];
    firn_table *classes = NULL;
    const char *name = NULL;
    FIRN_TRY(firn_checkpoint_class_block(checkpoint, half, "model_", -1, checkpoint->class_count,
                                         &classes, err));
    if (firn_table_get_text(classes, label, class_index, &name, err) != FIRN_OK) {
        firn_error_context(err, "'%s'", model->path);
        return FIRN_BAD_INPUT;
    }
    char *other = NULL;
    firn_status status = FIRN_OK;
    size_t digits = strspn(name, "0123456789");
    if (checkpoint->planar && digits > 0 && digits < 10 && name[digits] == '@') {
        FIRN_TRY(locate(checkpoint, name + digits + 1, &other, err));
        status = firn_format(path, err, "%ld@%s", strtol(name, NULL, 10) + later, other);
    } else if (later > 0) {
        int stem = (int)fmax(0, (double)strlen(name) - (double)strlen("001.mrc"));
        FIRN_TRY(firn_format(&other, err, "%.*s%03d.mrc", stem, name, class_index + 1 + later));
        status = locate(checkpoint, other, path, err);
    } else {
        status = locate(checkpoint, name, path, err);
    }
    free(other);
    return status;
}

firn_status firn_checkpoint_read_moments(const firn_checkpoint *checkpoint, int class_index,
                                         firn_volume_grid kind, firn_moments *moments,
                                         firn_error *err)
{
    firn_status status = FIRN_OK;
    for (int part = 0; status == FIRN_OK && part <= FIRN_SECOND_MOMENT; part++) {
        char *path = NULL;
        FIRN_TRY(locate_of_class(checkpoint, 0,
                                 part == FIRN_SECOND_MOMENT ? "rlnGradMoment2" : "rlnGradMoment1",
                                 class_index, part == 1 ? checkpoint->class_count : 0, &path, err));
        status = firn_moments_read(path, kind, part, moments, err);
        free(path);
    }
    return status;
}

firn_status firn_checkpoint_read_map(const firn_checkpoint *checkpoint, int half, int class_index,
                                     firn_mrc *map, firn_error *err)
{
    const firn_checkpoint_file *model = &checkpoint->models[half];
    char *path = NULL;
    *map = (firn_mrc){0};
    FIRN_TRY(locate_of_class(checkpoint, half, "rlnReferenceImage", class_index, 0, &path, err));
    firn_status status = firn_map_file_read(path, checkpoint->planar, true, map, err);
    if (status == FIRN_OK && map->nx != checkpoint->box_px) {
        status = firn_fail(err, FIRN_BAD_INPUT, "'%s' has box %d, but '%s' has %d", path, map->nx,
                           model->path, checkpoint->box_px);
        firn_mrc_free(map);
    }
    free(path);
    return status;
}

firn_status firn_checkpoint_read_origin(const firn_checkpoint *checkpoint, firn_map_origin *origin,
                                        firn_error *err)
{
    firn_mrc map;
    FIRN_TRY(firn_checkpoint_read_map(checkpoint, 0, 0, &map, err));
    *origin = map.origin;
    firn_mrc_free(&map);
    return FIRN_OK;
}

/* ---- Verifying ---- */

static firn_status compare(const firn_checkpoint *checkpoint, const firn_recorded_file *file,
                           firn_error *err)
{
    char *path = NULL;
    firn_digest found;
    FIRN_TRY(locate(checkpoint, file->name, &path, err));
    firn_status status = firn_file_digest(path, &found, err);
    if (status == FIRN_OK && found.bytes != file->digest.bytes)
        status = firn_fail(err, FIRN_BAD_INPUT, "'%s' %s: it has %" PRId64 " bytes, not %" PRId64,
                           path, found.bytes < file->digest.bytes ? "is cut short" : "was altered",
                           found.bytes, file->digest.bytes);
    else if (status == FIRN_OK && found.checksum != file->digest.checksum)
        status = firn_fail(err, FIRN_BAD_INPUT, "'%s' was altered: its checksum differs", path);
    free(path);
    return status;
}

static firn_status verify_digests(const firn_checkpoint *checkpoint, firn_error *err)
{
    firn_offenders faults = {0};
    for (int i = 0; i < checkpoint->record.file_count; i++) {
        firn_status status = compare(checkpoint, &checkpoint->record.files[i], err);
        if (status == FIRN_BAD_INPUT)
            firn_offenders_add(&faults, "%s", err->message);
        else if (status != FIRN_OK)
            return status;
    }
    return firn_offenders_report(&faults, err, "its files are not as they were written:");
}

static firn_status verify_particle_count(const firn_checkpoint *checkpoint, firn_error *err)
{
    int64_t counted = 0, count = 0;
    for (int h = 0; h < checkpoint->half_count; h++) {
        const firn_checkpoint_file *model = &checkpoint->models[h];
        int group_count = 0;
        firn_table *groups = NULL;
        FIRN_TRY(get_count(model, "rlnNrGroups", 1, INT_MAX, &group_count, err));
        FIRN_TRY(firn_checkpoint_block(model, "model_groups", -1, group_count, &groups, err));
        for (int g = 0; g < group_count; g++, counted += count)
            FIRN_TRY(firn_table_get_integer(groups, "rlnGroupNrParticles", g, &count, err));
    }
    firn_checkpoint_file data = {.path = checkpoint->data_path};
    firn_table *particles = NULL;
    FIRN_TRY(firn_star_read(data.path, &data.star, err));
    firn_status status = firn_checkpoint_block(&data, "particles", -1, counted, &particles, err);
    if (status != FIRN_OK && particles)
        firn_error_set(err, "'%s' has %" PRId64 " particles, but the model counts %" PRId64,
                       data.path, firn_table_row_count(particles), counted);
    firn_star_free(data.star);
    return status;
}

/* A model file ends with the weights of the directions that the sampling file ends with. Jobs that
 * skip the rotations list other directions. */
static firn_status verify_lengths(const firn_checkpoint *checkpoint, firn_error *err)
{
    const firn_table *directions = firn_star_find(checkpoint->sampling.star, "sampling_directions");
    bool aligns = firn_checkpoint_number(&checkpoint->optimiser, "rlnDoSkipAlign", 0) == 0 &&
                  firn_checkpoint_number(&checkpoint->optimiser, "rlnDoSkipRotate", 0) == 0;
    for (int h = 0; h < checkpoint->half_count; h++) {
        for (int c = 0; c < checkpoint->class_count; c++) {
            firn_mrc map;
            FIRN_TRY(firn_checkpoint_read_map(checkpoint, h, c, &map, err));
            firn_mrc_free(&map);
            if (checkpoint->planar)
                continue;
            firn_table *weights = NULL;
            int64_t count = directions ? firn_table_row_count(directions) : 0;
            firn_status status = firn_checkpoint_class_block(checkpoint, h, "model_pdf_orient_", c,
                                                             count, &weights, err);
            if (!weights || (aligns && firn_table_row_count(weights) < count))
                return status;
        }
    }
    return verify_particle_count(checkpoint, err);
}

/* ---- The checkpoint ---- */

firn_status firn_checkpoint_open(const char *path, firn_checkpoint **out, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(*out, 1, err));
    firn_checkpoint *checkpoint = *out;
    firn_checkpoint_file *optimiser = &checkpoint->optimiser;
    FIRN_TRY(firn_format(&optimiser->path, err, "%s", path));
    FIRN_TRY(firn_record_read(path, &checkpoint->record, err));
    FIRN_TRY(read_file("optimiser_general", optimiser_labels, optimiser, err));
    FIRN_TRY(
        get_count(optimiser, "rlnCurrentIteration", -1, INT_MAX - 1, &checkpoint->iteration, err));
    checkpoint->converged =
        checkpoint->iteration < 0 || firn_checkpoint_number(optimiser, "rlnHasConverged", 0) != 0;
    checkpoint->half_count =
        firn_checkpoint_number(optimiser, "rlnDoSplitRandomHalves", 0) != 0 ? 2 : 1;
    return FIRN_OK;
}

static firn_status check_shape(firn_checkpoint *checkpoint, firn_error *err)
{
    const firn_checkpoint_file *model = &checkpoint->models[0];
    int order = 0;
    checkpoint->planar = firn_checkpoint_number(model, "rlnReferenceDimensionality", 3) == 2;
    FIRN_TRY(get_count(&checkpoint->sampling, "rlnHealpixOrder", 0, FIRN_LARGEST_HEALPIX_ORDER,
                       &order, err));
    checkpoint->of_bodies = firn_checkpoint_number(model, "rlnNrBodies", 1) > 1;
    FIRN_TRY(get_count(model, checkpoint->of_bodies ? "rlnNrBodies" : "rlnNrClasses", 1,
                       INT_MAX / 2, &checkpoint->class_count, err));
    return get_count(model, "rlnOriginalImageSize", 1, FIRN_LARGEST_BOX, &checkpoint->box_px, err);
}

firn_status firn_checkpoint_load(firn_checkpoint *checkpoint, bool verify, firn_error *err)
{
    if (verify)
        FIRN_TRY(verify_digests(checkpoint, err));
    FIRN_TRY(locate_member(checkpoint, "rlnExperimentalDataStarFile", &checkpoint->data_path, err));
    FIRN_TRY(
        locate_member(checkpoint, "rlnOrientSamplingStarFile", &checkpoint->sampling.path, err));
    FIRN_TRY(read_file("sampling_general", sampling_labels, &checkpoint->sampling, err));
    for (int h = 0; h < checkpoint->half_count; h++) {
        firn_checkpoint_file *model = &checkpoint->models[h];
        FIRN_TRY(locate_member(checkpoint, h == 0 ? "rlnModelStarFile" : "rlnModelStarFile2",
                               &model->path, err));
        FIRN_TRY(read_file("model_general", model_labels, model, err));
    }
    FIRN_TRY(check_shape(checkpoint, err));
    /* A program that does not write this state has only the exhaustive search. */
    if (isnan(firn_record_number(&checkpoint->record, "off_grid", NAN)))
        firn_stored_add(&checkpoint->record.stored, "exhaustive", "");
    if (checkpoint->record.format > 0)
        return FIRN_OK;
    firn_checkpoint_derive_options(checkpoint);
    bool is_usable = !firn_checkpoint_foreign_kind(checkpoint);
    return verify && is_usable ? verify_lengths(checkpoint, err) : FIRN_OK;
}

const char *firn_checkpoint_foreign_kind(const firn_checkpoint *checkpoint)
{
    const firn_checkpoint_file *model = &checkpoint->models[0];
    if (checkpoint->planar && checkpoint->half_count == 2)
        return "a 2D refinement of half sets";
    if (checkpoint->half_count == 2 &&
        firn_checkpoint_number(&checkpoint->optimiser, "rlnDoGradientRefine", 0) != 0)
        return "a gradient refinement of half sets";
    return firn_checkpoint_number(model, "rlnDataDimensionality", 2) != 2
               ? "a job on 3D subtomograms"
               : NULL;
}

void firn_checkpoint_free(firn_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    firn_checkpoint_file *const files[] = {&checkpoint->optimiser, &checkpoint->sampling,
                                           &checkpoint->models[0], &checkpoint->models[1]};
    for (size_t i = 0; i < sizeof files / sizeof files[0]; i++) {
        firn_star_free(files[i]->star);
        free(files[i]->path);
    }
    free(checkpoint->data_path);
    firn_record_release(&checkpoint->record);
    free(checkpoint);
}

bool firn_settings_normalise_images(const firn_settings *settings)
{
    return settings->checkpoint ? firn_record_normalises(&settings->checkpoint->record)
                                : !settings->keep_grey_scale;
}
