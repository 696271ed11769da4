#include "tools/select/classification.h"

#include <stdio.h>
#include <string.h>

#include "base/pipeline.h"
#include "report/columns.h"

static firn_status find_last_set(const char *path, firn_classification *out, firn_error *err)
{
    firn_job_path start = firn_job_path_with_slash(path);
    firn_saved_sets list = {0};
    firn_status status = firn_saved_sets_find(start.text, &list, err);
    if (status == FIRN_OK && list.count > 0) {
        snprintf(out->stem.text, sizeof out->stem.text, "%s", list.sets[list.count - 1].stem);
        out->particles = firn_job_file(out->stem.text, "_data.star");
    }
    firn_saved_sets_release(&list);
    if (!out->particles.text[0]) /* a job without iterations, such as firn_variability */
        out->particles = firn_job_file(start.text, firn_ends_with(start.text, "/") ? "run_data.star"
                                                                                   : "_data.star");
    if (status == FIRN_OK && !out->particles.text[0])
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' is neither a file of particles nor a job that has a *_data.star",
                         path);
    return status;
}

firn_status firn_classification_find(const char *path, firn_classification *out, firn_error *err)
{
    *out = (firn_classification){0};
    firn_job_path name;
    snprintf(name.text, sizeof name.text, "%s", path);
    firn_cut_suffix(name.text, ".gz");
    if (!firn_ends_with(name.text, ".star") &&
        (firn_ends_with(firn_job_path_with_slash(path).text, "/") || !firn_file_exists(path)))
        return find_last_set(path, out, err);
    snprintf(out->particles.text, sizeof out->particles.text, "%s", path);
    bool is_data = firn_ends_with(name.text, "_data.star");
    if (!firn_cut_set_ending(name.text) || (!is_data && !firn_file_exists(path)))
        return FIRN_OK;
    out->stem = name;
    if (!is_data)
        out->particles = firn_job_file(name.text, "_data.star");
    if (!out->particles.text[0])
        return firn_fail(err, FIRN_BAD_INPUT, "the particles of '%s' are missing: '%s_data.star'",
                         path, name.text);
    return FIRN_OK;
}

firn_status firn_classification_open(firn_classification *job, const char *purpose, firn_error *err)
{
    firn_job_path path = job->stem.text[0] ? firn_saved_set_model(job->stem.text) : job->stem;
    if (!path.text[0])
        return firn_fail(err, FIRN_BAD_INPUT,
                         "%s needs the classes, and there is no *_model.star that belongs to '%s'; "
                         "give a classification's folder or its *_data.star",
                         purpose, job->particles.text);
    FIRN_TRY(firn_star_read_start(path.text, 2, &job->model, err));
    job->classes = firn_star_find(job->model, "model_classes");
    job->class_count = (int)firn_rows_of(job->classes);
    const firn_table *general = firn_star_find(job->model, "model_general");
    job->dimensions = firn_number_of(general, "rlnReferenceDimensionality", 0) == 2 ? 2 : 3;
    if (firn_star_find(job->model, "model_bodies"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "%s needs classes, but '%s' has bodies; select along their motions with "
                         "firn_flex_analyse --select_eigenvalue",
                         purpose, path.text);
    if (job->class_count == 0 || !firn_table_has(job->classes, "rlnReferenceImage"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' lists no rlnReferenceImage in a block data_model_classes",
                         path.text);
    return FIRN_OK;
}

firn_status firn_classification_read(const firn_classification *job, int class_index, firn_mrc *out,
                                     firn_error *err)
{
    const char *name = firn_text_of(job->classes, "rlnReferenceImage", class_index);
    firn_job_path path = firn_job_named_image(job->stem.text, name);
    *out = (firn_mrc){0};
    if (!path.text[0])
        return firn_fail(err, FIRN_BAD_INPUT, "class %d is '%s', which is not beside '%s'",
                         class_index + 1, name, job->particles.text);
    FIRN_TRY(firn_mrc_read(path.text, out, err));
    if (out->nx < 8 || out->ny != out->nx || out->nz != (job->dimensions == 2 ? 1 : out->nx))
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has %d x %d x %d values, so it is no %dD class",
                         path.text, out->nx, out->ny, out->nz, job->dimensions);
    for (int64_t i = 0; i < (int64_t)out->nx * out->ny * out->nz; i++)
        if (!isfinite(out->values[i]))
            return firn_fail(err, FIRN_BAD_INPUT, "'%s' has values that are not finite", path.text);
    return FIRN_OK;
}

/* NAN if the job does not tell. */
static firn_status read_diameter(const firn_classification *job, double *diameter_px,
                                 firn_error *err)
{
    firn_job_path whole;
    firn_star *optimiser = NULL;
    *diameter_px = NAN;
    FIRN_TRY(firn_saved_set_find_whole(job->stem.text, &whole, err));
    if (!whole.text[0])
        return FIRN_OK;
    firn_job_path path = firn_job_file(whole.text, "_optimiser.star");
    FIRN_TRY(firn_star_read_start(path.text, 1, &optimiser, err));
    *diameter_px =
        firn_number_of(firn_star_find(optimiser, "optimiser_general"), "rlnParticleDiameter", 0) /
        firn_number_of(firn_star_find(job->model, "model_general"), "rlnPixelSize", 0);
    firn_star_free(optimiser);
    return FIRN_OK;
}

firn_status firn_classification_judge(const firn_classification *job, firn_class_quality *classes,
                                      firn_error *err)
{
    double diameter_px = NAN;
    FIRN_TRY(read_diameter(job, &diameter_px, err));
    for (int c = 0; c < job->class_count; c++) {
        double angstrom = firn_number_of(job->classes, "rlnEstimatedResolution", c);
        classes[c].resolution_angstrom = angstrom > 0 ? angstrom : NAN;
        if (classes[c].particle_count == 0)
            continue;
        FIRN_TRY(firn_pipeline_check_stop(err));
        firn_mrc mrc;
        firn_status status = firn_classification_read(job, c, &mrc, err);
        firn_class_image image = {mrc.values, mrc.nx, job->dimensions, diameter_px};
        if (status == FIRN_OK)
            status = firn_appearance_measure(&image, &classes[c].looks, err);
        firn_mrc_free(&mrc);
        FIRN_TRY(status);
    }
    firn_classes_score(classes, job->class_count, job->dimensions);
    return FIRN_OK;
}

void firn_classification_release(firn_classification *job)
{
    firn_star_free(job->model);
    job->model = NULL;
}
