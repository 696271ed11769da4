/* Which files a set has, and writing them side by side. */
#include "job/output/set.h"

#include <assert.h>
#include <errno.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/first_failure.h"
#include "io/mrc.h"
#include "io/tomography/optimisation_set.h"
#include "methods/gradient/method.h"
#include "methods/gradient/moment_files.h"
#include "methods/states/findings.h"

/* Writers mostly wait for the disk, so there may be more of them than cores. */
enum { MOST_WRITERS = 12 };

/* ---- Names ---- */

static bool is_result(firn_file_kind kind)
{
    return kind == FIRN_FILE_DATA || kind == FIRN_FILE_MODEL || kind == FIRN_FILE_MAP ||
           kind == FIRN_FILE_AVERAGES || kind == FIRN_FILE_UNFILTERED_MAP ||
           kind == FIRN_FILE_OPTIMISATION_SET;
}

int firn_set_half_count(const firn_output_set *set)
{
    return set->model->schedule.converged ? 1 : set->model->shape.half_count;
}

firn_set_path firn_set_file_path(const firn_output_set *set, firn_set_file file)
{
    static const struct {
        bool of_half, of_class;
        const char *ending;
    } kinds[] = {
        [FIRN_FILE_MAP] = {true, true, ".mrc"},
        [FIRN_FILE_UNFILTERED_MAP] = {true, true, "_unfil.mrc"},
        [FIRN_FILE_DATA] = {false, false, "_data.star"},
        [FIRN_FILE_MODEL] = {true, false, "_model.star"},
        [FIRN_FILE_SAMPLING] = {false, false, "_sampling.star"},
        [FIRN_FILE_ANGLES] = {true, true, "_angdist.bild"},
        [FIRN_FILE_OPTIMISER] = {false, false, "_optimiser.star"},
        [FIRN_FILE_OPTIMISATION_SET] = {false, false, "_optimisation_set.star"},
        [FIRN_FILE_AVERAGES] = {false, false, "_classes.mrcs"},
        [FIRN_FILE_UNMASKED_AVERAGES] = {false, false, "_unmasked_classes.mrcs"},
        [FIRN_FILE_FIRST_MOMENT] = {false, false, "_1moment"},
        [FIRN_FILE_SECOND_MOMENT] = {false, false, "_2moment"},
    };
    const firn_model_shape *shape = &set->model->shape;
    char iteration[24] = "", half[24] = "", class_name[24] = "", moment[24] = "";
    if (file.kind == FIRN_FILE_FIRST_MOMENT || file.kind == FIRN_FILE_SECOND_MOMENT)
        snprintf(moment, sizeof moment, firn_shape_is_2d(shape) ? ".mrcs" : "%03d.mrc",
                 file.half * shape->class_count + file.class_index + 1);
    if (!set->model->schedule.converged && file.kind != FIRN_FILE_UNMASKED_AVERAGES &&
        !(set->fixed_names && is_result(file.kind)))
        snprintf(iteration, sizeof iteration, "_it%03d", set->model->schedule.iteration);
    if (kinds[file.kind].of_half &&
        (firn_set_half_count(set) == 2 || file.kind == FIRN_FILE_UNFILTERED_MAP))
        snprintf(half, sizeof half, "_half%d", file.half + 1);
    if (kinds[file.kind].of_class)
        snprintf(class_name, sizeof class_name, "_%s%03d", firn_set_noun(set, false),
                 file.class_index + 1);

    firn_set_path path;
    snprintf(path.text, sizeof path.text, "%s%s%s%s%s%s", set->settings->output_root, iteration,
             half, class_name, kinds[file.kind].ending, moment);
    return path;
}

/* NULL if the set has none. Those of an automatic classification are results, and no part of its
 * checkpoint. */
static const float *unfiltered_map(const firn_output_set *set, int half, int class_index)
{
    const firn_findings *findings = firn_findings_of(set->model);
    return findings && set->fixed_names ? findings->half_maps[class_index][half]
           : half < set->model->shape.half_count
               ? set->model->halves[half].classes[class_index].unfiltered
               : NULL;
}

/* All but the optimiser file, the slowest first. Gives their number; files may be NULL. */
static int list_files(const firn_output_set *set, firn_set_member *files)
{
    int half_count = firn_set_half_count(set), class_count = set->model->shape.class_count;
    bool planar = firn_shape_is_2d(&set->model->shape), gradient = set->settings->gradient.enabled;
    const struct {
        firn_file_kind kind;
        int half_count, class_count;
    } kinds[] = {
        {FIRN_FILE_DATA, 1, 1},
        {FIRN_FILE_MAP, planar ? 0 : half_count, class_count},
        {FIRN_FILE_FIRST_MOMENT, gradient ? 2 - planar : 0, planar ? 1 : class_count},
        {FIRN_FILE_SECOND_MOMENT, gradient, planar ? 1 : class_count},
        {FIRN_FILE_AVERAGES, planar, 1},
        {FIRN_FILE_UNMASKED_AVERAGES, set->model->halves[0].classes[0].unmasked != NULL, 1},
        {FIRN_FILE_UNFILTERED_MAP, 2, class_count},
        {FIRN_FILE_MODEL, half_count, 1},
        {FIRN_FILE_SAMPLING, 1, 1},
        {FIRN_FILE_OPTIMISATION_SET, set->model->shape.has_tilts, 1},
        {FIRN_FILE_ANGLES, set->settings->engine.skip_rotate || planar || gradient ? 0 : half_count,
         class_count},
    };
    int count = 0;
    for (size_t k = 0; k < sizeof kinds / sizeof kinds[0]; k++)
        for (int half = 0; half < kinds[k].half_count; half++)
            for (int c = 0; c < kinds[k].class_count; c++) {
                if (set->fixed_names && !is_result(kinds[k].kind))
                    continue;
                firn_set_file file = {kinds[k].kind, half, c};
                if (file.kind == FIRN_FILE_UNFILTERED_MAP && !unfiltered_map(set, half, c))
                    continue;
                if (files)
                    files[count] = (firn_set_member){set, .file = file};
                count++;
            }
    return count;
}

/* ---- Writing ---- */

static firn_status write_averages(const firn_model *model, bool unmasked, const char *path,
                                  firn_error *err)
{
    const firn_model_shape *shape = &model->shape;
    int64_t pixels = firn_shape_voxels(shape);
    float *stack = NULL;
    FIRN_TRY(FIRN_ALLOCATE(stack, pixels * shape->class_count, err));
    for (int c = 0; c < shape->class_count; c++) {
        const firn_class_model *class = &model->halves[0].classes[c];
        memcpy(stack + c * pixels, unmasked ? class->unmasked : class->map,
               (size_t)pixels * sizeof *stack);
    }
    firn_status status = firn_mrc_write_stack(path, stack, shape->box_px, shape->class_count,
                                              shape->pixel_angstrom, err);
    free(stack);
    return status;
}

static firn_status write_moments(const firn_model *model, firn_set_file file, const char *path,
                                 firn_error *err)
{
    const firn_model_shape *shape = &model->shape;
    bool first = file.kind == FIRN_FILE_FIRST_MOMENT;
    return firn_moments_write(path, &firn_gradient_moments_of(model)[file.class_index],
                              firn_shape_is_2d(shape) ? shape->class_count : 1,
                              first ? file.half : FIRN_SECOND_MOMENT,
                              first && firn_shape_is_2d(shape) ? 2 : 1, shape->pixel_angstrom, err);
}

static firn_status write_content(const firn_output_set *set, firn_set_file file, const char *path,
                                 firn_error *err)
{
    const firn_model *model = set->model;
    const firn_model_shape *shape = &model->shape;
    switch (file.kind) {
    case FIRN_FILE_MAP:
        return firn_mrc_write_map_at(path, model->halves[file.half].classes[file.class_index].map,
                                     shape->box_px, shape->pixel_angstrom, shape->origin, err);
    case FIRN_FILE_UNFILTERED_MAP:
        return firn_mrc_write_map_at(path, unfiltered_map(set, file.half, file.class_index),
                                     shape->box_px, shape->pixel_angstrom, shape->origin, err);
    case FIRN_FILE_AVERAGES:
    case FIRN_FILE_UNMASKED_AVERAGES:
        return write_averages(model, file.kind == FIRN_FILE_UNMASKED_AVERAGES, path, err);
    case FIRN_FILE_FIRST_MOMENT:
    case FIRN_FILE_SECOND_MOMENT:
        return write_moments(model, file, path, err);
    case FIRN_FILE_DATA:
        return firn_set_write_data(set, path, err);
    case FIRN_FILE_MODEL:
        return firn_set_write_model(set, file.half, path, err);
    case FIRN_FILE_SAMPLING:
        return firn_set_write_sampling(set, path, err);
    case FIRN_FILE_OPTIMISATION_SET:
        return firn_optimisation_set_write(
            path, firn_set_file_path(set, (firn_set_file){.kind = FIRN_FILE_DATA}).text,
            set->particles->options.tomograms_path, set->particles->options.trajectories_path, err);
    default:
        assert(file.kind == FIRN_FILE_ANGLES);
        return firn_set_write_angles(set, file.half, file.class_index, path, err);
    }
}

/* The files that several threads take one by one. */
typedef struct {
    const firn_output_set *set;
    firn_set_member *files;
    int count;
    atomic_int next;
    firn_first_failure failure;
} work_list;

static void *write_listed_files(void *context)
{
    work_list *list = context;
    firn_error err;
    firn_writer_set_flushing(list->set->flush);
    for (int i = list->next++; i < list->count && list->failure.status == FIRN_OK;
         i = list->next++) {
        /* Only a long particle table is worth more threads than its writer. */
        firn_set_file file = list->files[i].file;
        omp_set_num_threads(file.kind == FIRN_FILE_DATA ? list->set->settings->engine.thread_count
                                                        : 1);

        const firn_output_set *set = list->files[i].set;
        firn_set_path path = firn_set_file_path(set, file);
        firn_writer_set_digest(&list->files[i].digest);
        firn_first_failure_note(&list->failure, i, write_content(set, file, path.text, &err), &err);
        firn_writer_set_digest(NULL);
    }
    return NULL;
}

/* The calling thread writes too, so a thread that cannot be started only costs time. */
static firn_status write_files(const firn_output_set *set, firn_set_member *files, int count,
                               double *bytes, firn_error *err)
{
    work_list list = {.set = set, .files = files, .count = count, .failure.err = err};
    pthread_t helpers[MOST_WRITERS - 1];
    int helper_count = 0;
    while (helper_count < count - 1 && helper_count < MOST_WRITERS - 1 &&
           pthread_create(&helpers[helper_count], NULL, write_listed_files, &list) == 0)
        helper_count++;
    write_listed_files(&list);
    for (int i = 0; i < helper_count; i++)
        pthread_join(helpers[i], NULL);
    for (int i = 0; i < count; i++)
        *bytes += (double)files[i].digest.bytes;
    return list.failure.status;
}

static bool ends_classification(const firn_output_set *set)
{
    const firn_schedule *schedule = &set->model->schedule;
    return !set->settings->auto_refine && !schedule->converged &&
           firn_settings_ends_with(set->settings, set->model);
}

firn_status firn_set_write(const firn_output_set *set, double *bytes, firn_error *err)
{
    /* That of an earlier run would vouch for a mixture of old and new files. */
    firn_set_path path = firn_set_file_path(set, (firn_set_file){.kind = FIRN_FILE_OPTIMISER});
    if (unlink(path.text) != 0 && errno != ENOENT)
        return firn_fail(err, FIRN_IO_ERROR, "cannot replace '%s': %s", path.text, strerror(errno));

    /* Copies, not links: a result that a user edits in place must not damage the checkpoint. */
    firn_output_set results = *set;
    results.fixed_names = true;
    firn_set_member *files = NULL;
    FIRN_TRY(FIRN_ALLOCATE(files, list_files(set, NULL) + list_files(&results, NULL), err));
    int count = list_files(set, files);
    int copy_count = ends_classification(set) ? list_files(&results, files + count) : 0;
    firn_status status = write_files(set, files, count + copy_count, bytes, err);
    if (status == FIRN_OK)
        status = firn_set_write_optimiser(set, files, count, err);
    free(files);
    return status;
}
