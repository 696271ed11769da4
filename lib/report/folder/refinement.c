/* The iterations and pictures of a classification or refinement, from its files. */
#include "report/folder/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "io/mrc.h"
#include "methods/states/files.h"
#include "report/columns.h"
#include "report/folder/files.h"
#include "report/plot/chart.h"
#include "report/views.h"

enum { MOST_CLASSES = 100000, MOST_RUNS = 20 };

/* A fault of one file is a warning, and the page goes without it. */
static firn_status excuse(firn_status status, const firn_error *err)
{
    if (status != FIRN_BAD_INPUT && status != FIRN_IO_ERROR && status != FIRN_NUMERIC_ERROR)
        return status;
    firn_log_warning("the page leaves out a file: %s", err->message);
    return FIRN_OK;
}

/* Leaves *star NULL if the set has no such file. */
static firn_status read_member(const char *stem, const char *ending, int block_count,
                               firn_star **star, firn_error *err)
{
    firn_job_path path = firn_job_file(stem, ending);
    *star = NULL;
    return path.text[0] ? excuse(firn_star_read_start(path.text, block_count, star, err), err)
                        : FIRN_OK;
}

static const firn_table *block_of(const firn_star *star, const char *name)
{
    return star ? firn_star_find(star, name) : NULL;
}

/* ---- Iterations ---- */

/* The first model gives the job its shape, which the others must share. */
static const firn_table *classes_of(const firn_star *model)
{
    const firn_table *bodies = block_of(model, "model_bodies");
    return bodies ? bodies : block_of(model, "model_classes");
}

static firn_status take_shape(const firn_star *model, const char *path, firn_job *job,
                              firn_error *err)
{
    const firn_table *general = block_of(model, "model_general");
    double box_px = firn_number_of(general, "rlnOriginalImageSize", 0);
    double pixel_angstrom = firn_number_of(general, "rlnPixelSize", 0);
    int64_t class_count = firn_rows_of(classes_of(model));
    if (!(box_px >= 2 && box_px <= FIRN_LARGEST_BOX && pixel_angstrom > 0) || class_count < 1 ||
        class_count > MOST_CLASSES)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' gives no box, pixel size and classes", path);
    job->finds_states = firn_number_of(general, "firnIsAligned", 0) >= 0;
    job->findings = (firn_findings){0};
    if (job->box_px == box_px && job->finds_states)
        FIRN_TRY(firn_job_set_class_count(job, (int)class_count, err));
    bool of_bodies = block_of(model, "model_bodies") != NULL;
    if (job->box_px > 0 &&
        (job->box_px != box_px || job->class_count != class_count || job->of_bodies != of_bodies))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has another box or number of classes than the job's other models",
                         path);
    job->box_px = (int)box_px;
    job->pixel_angstrom = pixel_angstrom;
    job->class_count = (int)class_count;
    job->of_bodies = of_bodies;
    if (job->kind == FIRN_JOB_CLASSIFICATION)
        job->kind = firn_number_of(general, "rlnReferenceDimensionality", 0) == 2
                        ? FIRN_JOB_CLASSES_2D
                        : FIRN_JOB_CLASSES_3D;
    return FIRN_OK;
}

static void take_model(const firn_star *model, firn_job *job, firn_job_iteration *iteration)
{
    const firn_table *general = block_of(model, "model_general");
    const firn_table *classes = classes_of(model);
    iteration->resolution_angstrom = firn_number_of(general, "rlnCurrentResolution", 0);
    iteration->average_pmax = firn_number_of(general, "rlnAveragePmax", 0);
    iteration->log_likelihood = firn_number_of(general, "rlnLogLikelihood", 0);
    iteration->image_size_px = firn_number_of(general, "rlnCurrentImageSize", 0);
    int shell_count = firn_job_shell_count(job);
    for (int c = 0; c < job->class_count; c++) {
        iteration->classes[c] = (firn_job_class){
            firn_number_of(classes, "rlnClassDistribution", c),
            firn_number_of(classes, "rlnEstimatedResolution", c),
            firn_number_of(classes, "rlnAccuracyRotations", c),
            firn_number_of(classes, "rlnAccuracyTranslationsAngst", c),
            firn_number_of(classes, "rlnHelicalTwist", c),
            firn_number_of(classes, "rlnHelicalRise", c),
            (int)fmin(fmax(firn_number_of(classes, "firnAlikeClass", c), 0), job->class_count)};
        char name[32];
        snprintf(name, sizeof name, job->of_bodies ? "model_body_%d" : "model_class_%d", c + 1);
        const firn_table *spectra = block_of(model, name);
        for (int shell = 0; shell < shell_count && shell < firn_rows_of(spectra); shell++) {
            job->ssnr[c * shell_count + shell] = firn_number_of(spectra, "rlnSsnrMap", shell);
            if (c < firn_job_fsc_count(job))
                iteration->fsc[c * shell_count + shell] =
                    firn_number_of(spectra, "rlnGoldStandardFsc", shell);
        }
    }
}

static void take_optimiser(const firn_table *table, firn_job *job, firn_job_iteration *iteration)
{
    iteration->change_deg = firn_number_of(table, "rlnChangesOptimalOrientations", 0);
    iteration->change_angstrom = firn_number_of(table, "rlnChangesOptimalOffsets", 0);
    iteration->class_change = firn_number_of(table, "rlnChangesOptimalClasses", 0);
    if (!table)
        return;
    if (isnan(firn_number_of(table, "rlnOverallAccuracyTranslationsAngst", 0)))
        iteration->change_angstrom *= job->pixel_angstrom; /* before RELION 3.1 */
    if (firn_number_of(table, "rlnDoAutoRefine", 0) > 0 && job->kind == FIRN_JOB_CLASSES_3D)
        job->kind = FIRN_JOB_REFINEMENT;
    double last = firn_number_of(table, "rlnNumberOfIterations", 0);
    job->last_iteration =
        job->kind != FIRN_JOB_REFINEMENT && !job->finds_states && last > 0 && last < 1e6 ? (int)last
                                                                                         : 0;
    job->diameter_angstrom = firn_number_of(table, "rlnParticleDiameter", 0);
    job->helical = firn_number_of(table, "rlnDoHelicalRefine", 0) > 0;
    job->masked_fsc = firn_number_of(table, "rlnDoSolventFscCorrection", 0) > 0;
    firn_text_free(&job->mask_name);
    firn_text_printf(&job->mask_name, "%s", firn_text_of(table, "rlnSolventMaskName", 0));
    firn_text_free(&job->name);
    firn_text_printf(&job->name, "%s", firn_text_of(table, "rlnOutputRootName", 0));
}

/* Only the top of a model is read: its later blocks can be huge. */
static firn_status read_set(const firn_saved_set *set, bool is_last, firn_job *job, firn_error *err)
{
    const firn_job_iteration *previous = firn_job_latest(job);
    bool joined = set->number == FIRN_FINAL_SET;
    int number = !joined ? set->number : previous ? previous->number + 1 : 1;
    int spectra_count =
        is_last ? FIRN_MOST_STATES + 3 : 1; /* the findings follow those of the classes */
    firn_job_path path = firn_saved_set_model(set->stem);
    firn_star *model = NULL, *optimiser = NULL;
    firn_job_iteration *iteration = NULL;
    firn_status status = firn_star_read_start(path.text, 2 + spectra_count, &model, err);
    if (status == FIRN_OK)
        status = take_shape(model, path.text, job, err);
    if (status == FIRN_OK && is_last)
        status = firn_findings_read(model, path.text, job->class_count, &job->findings, err);
    if (status == FIRN_OK)
        status = read_member(set->stem, "_optimiser.star", 1, &optimiser, err);
    if (status == FIRN_OK)
        status = firn_job_add_iteration(job, number, &iteration, err);
    if (status == FIRN_OK) {
        iteration->joined = joined;
        if (job->kind == FIRN_JOB_CLASSES_3D && (joined || strstr(path.text, "_half1_model.star")))
            job->kind = FIRN_JOB_REFINEMENT;
        take_model(model, job, iteration);
        take_optimiser(block_of(optimiser, "optimiser_general"), job, iteration);
        firn_job_complete_iteration(job, iteration);
    }
    firn_star_free(model);
    firn_star_free(optimiser);
    return status;
}

/* The checkpoint that a set's run continued, if it can be found. */
static firn_job_path continued_from(const firn_saved_set *set)
{
    static const char option[] = "--continue ";
    firn_heading heading = firn_saved_set_heading(set);
    char *name = strstr(heading.arguments, option);
    if (!name)
        return (firn_job_path){""};
    name += strlen(option);
    bool quoted = *name == '\'';
    name += quoted;
    name[strcspn(name, quoted ? "'" : " ")] = '\0';
    return firn_job_project_file(set->stem, name);
}

firn_status firn_job_read_sets(const firn_saved_sets *list, firn_job *job, firn_error *err)
{
    /* The runs that led here under other names, the latest first. */
    firn_saved_sets earlier[MOST_RUNS] = {0};
    const firn_saved_sets *runs[MOST_RUNS] = {list};
    int run_count = 1;
    firn_status status = FIRN_OK;
    for (; status == FIRN_OK && run_count < MOST_RUNS; run_count++) {
        const firn_saved_sets *later = runs[run_count - 1];
        firn_job_path path = later->count > 0 && later->sets[0].number > 0
                                 ? continued_from(&later->sets[0])
                                 : (firn_job_path){""};
        if (!path.text[0])
            break;
        runs[run_count] = &earlier[run_count];
        status = excuse(firn_saved_sets_find(path.text, &earlier[run_count], err), err);
    }
    for (int r = run_count - 1; r >= 0; r--) {
        for (int i = 0; i < runs[r]->count && status == FIRN_OK; i++) {
            const firn_saved_set *set = &runs[r]->sets[i];
            status = excuse(read_set(set, i == runs[r]->count - 1, job, err), err);
            firn_heading heading = firn_saved_set_heading(set);
            firn_job_add_heading(job, &heading, "refine");
        }
        firn_saved_sets_release(&earlier[r]);
    }
    /* No label of RELION's tells of that mask. */
    job->masked_fsc |= strstr(firn_text_string(&job->commands), " --auto_mask") != NULL;
    return status;
}

firn_status firn_job_read_history(const char *optimiser_path, firn_job *job, firn_error *err)
{
    firn_saved_sets list = {0};
    firn_status status = firn_saved_sets_find(optimiser_path, &list, err);
    if (status == FIRN_OK)
        status = firn_job_read_sets(&list, job, err);
    firn_saved_sets_release(&list);
    return status;
}

/* ---- Pictures ---- */

/* name is a map, or "3@stack". */
static firn_status draw_class(const char *stem, const char *name, int class_index, firn_job *job,
                              firn_error *err)
{
    firn_job_path file = firn_job_named_image(stem, name);
    const char *path = file.text;
    if (!*path)
        return FIRN_OK;
    firn_mrc map;
    firn_status status = firn_mrc_read(path, &map, err);
    int depth = job->kind == FIRN_JOB_CLASSES_2D ? 1 : job->box_px;
    if (status == FIRN_OK && (map.nx != job->box_px || map.ny != job->box_px || map.nz != depth))
        status = firn_fail(err, FIRN_BAD_INPUT, "'%s' has %d x %d x %d values, not %d x %d x %d",
                           path, map.nx, map.ny, map.nz, job->box_px, job->box_px, depth);
    if (status == FIRN_OK)
        status = firn_job_draw_class(job, class_index, map.values, err);
    firn_mrc_free(&map);
    return status;
}

typedef struct {
    const double *rot_deg, *tilt_deg;
    const int64_t *class_number;
} view_columns;

static firn_view view_in_table(const void *source, int64_t row)
{
    const view_columns *columns = source;
    int64_t number = columns->class_number ? columns->class_number[row] : 1;
    firn_view view = {NAN, NAN, number > 0 ? number - 1 : -1};
    if (columns->rot_deg && columns->tilt_deg) {
        view.rot_deg = columns->rot_deg[row];
        view.tilt_deg = columns->tilt_deg[row];
    }
    return view;
}

static firn_status read_particles(const char *stem, firn_job *job, firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(read_member(stem, "_sampling.star", 1, &star, err));
    const char *group = firn_text_of(block_of(star, "sampling_general"), "rlnSymmetryGroup", 0);
    if (*group)
        firn_job_set_symmetry(job, group);
    firn_star_free(star);

    FIRN_TRY(read_member(stem, "_data.star", INT_MAX, &star, err));
    if (!star)
        return FIRN_OK;
    const firn_table *table = firn_star_find(star, "particles");
    table = table ? table : firn_star_block(star, firn_star_block_count(star) - 1);
    job->particle_count = firn_table_row_count(table);
    view_columns columns = {firn_table_reals(table, "rlnAngleRot"),
                            firn_table_reals(table, "rlnAngleTilt"),
                            firn_table_integers(table, "rlnClassNumber")};
    if (columns.class_number)
        firn_job_count_classes(job, view_in_table, &columns,
                               firn_job_file(stem, "_data.star").text);
    firn_status status = firn_job_draw_views(job, view_in_table, &columns, err);
    firn_star_free(star);
    return status;
}

static firn_status read_mask(const char *stem, firn_job *job, firn_error *err)
{
    firn_job_path path = firn_job_project_file(stem, firn_text_string(&job->mask_name));
    if (!path.text[0] || job->kind == FIRN_JOB_CLASSES_2D || job->shown_px > 0)
        return FIRN_OK;
    return excuse(firn_job_read_mask(job, path.text, err), err);
}

firn_status firn_job_read_views(const char *root, firn_job *job, firn_error *err)
{
    const firn_job_iteration *latest = firn_job_latest(job);
    return latest && latest->joined ? read_member(root, "_views.star", 3, &job->views, err)
                                    : FIRN_OK;
}

firn_status firn_job_read_pictures(const char *root, firn_job *job, firn_error *err)
{
    const firn_job_iteration *latest = firn_job_latest(job);
    firn_job_path stem;
    if (latest->joined)
        snprintf(stem.text, sizeof stem.text, "%s", root);
    else
        snprintf(stem.text, sizeof stem.text, "%s_it%03d", root, latest->number);
    firn_job_path path = firn_saved_set_model(stem.text);
    if (!path.text[0])
        return FIRN_OK;
    FIRN_TRY(read_mask(stem.text, job, err));
    firn_star *model = NULL;
    FIRN_TRY(firn_star_read_start(path.text, 2, &model, err));
    const firn_table *classes = classes_of(model);
    firn_status status = firn_job_clear_pictures(job, err);
    for (int c = 0; c < job->class_count && status == FIRN_OK; c++) {
        status = draw_class(stem.text, firn_text_of(classes, "rlnReferenceImage", c), c, job, err);
        bool shares_damaged_stack = status != FIRN_OK && job->kind == FIRN_JOB_CLASSES_2D;
        status = excuse(status, err);
        if (shares_damaged_stack)
            break;
    }
    firn_star_free(model);
    FIRN_TRY(status);
    FIRN_TRY(firn_job_finish_pictures(job, err));
    return read_particles(stem.text, job, err);
}
