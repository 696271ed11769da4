#include "report/job.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "io/mrc.h"
#include "volume/resample.h"

static void drop_iterations(firn_job *job, int from_number)
{
    while (job->iteration_count > 0 && firn_job_latest(job)->number >= from_number) {
        job->iteration_count--;
        free(job->iterations[job->iteration_count].classes);
        free(job->iterations[job->iteration_count].fsc);
    }
}

firn_status firn_job_add_iteration(firn_job *job, int number, firn_job_iteration **out,
                                   firn_error *err)
{
    int shell_count = firn_job_shell_count(job);
    drop_iterations(job, number);
    free(job->ssnr);
    FIRN_TRY(FIRN_ALLOCATE(job->ssnr, (int64_t)job->class_count * shell_count, err));
    FIRN_TRY(FIRN_RESIZE(job->iterations, job->iteration_count + 1, err));
    firn_job_iteration *added = &job->iterations[job->iteration_count];
    *added = (firn_job_iteration){.number = number};
    FIRN_TRY(FIRN_ALLOCATE(added->classes, job->class_count, err));
    if (FIRN_ALLOCATE(added->fsc, (int64_t)firn_job_fsc_count(job) * shell_count, err) != FIRN_OK) {
        free(added->classes);
        return FIRN_NO_MEMORY;
    }
    job->iteration_count++;
    *out = added;
    return FIRN_OK;
}

static void keep_between(double *value, double low, double high)
{
    if (!(*value >= low && *value <= high))
        *value = NAN;
}

void firn_job_complete_iteration(const firn_job *job, firn_job_iteration *iteration)
{
    const double least = 1e-6, most = iteration->number > 0 ? 998 : -1;
    keep_between(&iteration->resolution_angstrom, least, 998);
    iteration->accuracy_deg = iteration->accuracy_angstrom = NAN;
    keep_between(&iteration->average_pmax, least, most);
    if (iteration->number == 0 || iteration->log_likelihood == 0)
        iteration->log_likelihood = NAN;
    keep_between(&iteration->change_deg, 0, most);
    keep_between(&iteration->change_angstrom, 0, most);
    keep_between(&iteration->class_change, 0,
                 job->class_count > 1 && !job->of_bodies ? fmin(1, most) : -1);
    for (int c = 0; c < job->class_count; c++) {
        firn_job_class *figures = &iteration->classes[c];
        figures->share = fmin(fmax(figures->share, 0), 1);
        keep_between(&figures->resolution_angstrom, least, figures->share > 0 ? most : -1);
        keep_between(&figures->accuracy_deg, least, most);
        keep_between(&figures->accuracy_angstrom, least, most);
        iteration->accuracy_deg = fmin(iteration->accuracy_deg, figures->accuracy_deg);
        iteration->accuracy_angstrom =
            fmin(iteration->accuracy_angstrom, figures->accuracy_angstrom);
        if (!(figures->rise_angstrom > 0))
            figures->twist_deg = figures->rise_angstrom = NAN;
    }
}

static void free_pictures(firn_job *job)
{
    for (int c = 0; job->pictures && c < job->class_count; c++)
        firn_class_pictures_release(&job->pictures[c]);
    free(job->pictures);
    job->pictures = NULL;
    firn_text_free(&job->particles_path);
}

firn_status firn_job_set_class_count(firn_job *job, int count, firn_error *err)
{
    if (count == job->class_count)
        return FIRN_OK;
    free_pictures(job);
    for (int i = 0; i < job->iteration_count && count > job->class_count; i++) {
        FIRN_TRY(FIRN_RESIZE(job->iterations[i].classes, count, err));
        for (int c = job->class_count; c < count; c++)
            job->iterations[i].classes[c] = (firn_job_class){0, NAN, NAN, NAN, NAN, NAN, 0};
    }
    job->class_count = count;
    job->shown_px = 0; /* the mask is sampled like the maps, so it has to be read again */
    return FIRN_OK;
}

firn_status firn_job_clear_pictures(firn_job *job, firn_error *err)
{
    free_pictures(job);
    job->pictured_iteration = job->iteration_count ? firn_job_latest(job)->number : 0;
    return FIRN_ALLOCATE(job->pictures, job->class_count, err);
}

firn_map_window firn_job_window(const firn_job *job, const float *values)
{
    firn_map_window window = {values, job->box_px, job->box_px, job->class_count};
    double wanted_px = 1.1 * job->diameter_angstrom / job->pixel_angstrom;
    if (job->shown_px > 0)
        window.shown_px = job->shown_px;
    else if (!job->helical && wanted_px >= 16 && wanted_px < job->box_px)
        window.shown_px = (int)wanted_px;
    return window;
}

firn_status firn_job_take_mask(firn_job *job, const float *mask, firn_error *err)
{
    firn_map_window window = firn_job_window(job, mask);
    if (job->kind == FIRN_JOB_POSTPROCESS)
        window.shown_px = job->box_px - job->box_px / 5; /* it has no diameter */
    firn_mask_pictures_release(&job->mask);
    firn_status status = firn_draw_mask(&window, &job->mask, err);
    job->shown_px = window.shown_px;
    return status;
}

firn_status firn_job_read_mask(firn_job *job, const char *path, firn_error *err)
{
    firn_mrc mask;
    float *resampled = NULL;
    FIRN_TRY(firn_mrc_read_map(path, true, &mask, err));
    firn_status status = FIRN_OK;
    if (mask.nx != job->box_px && mask.pixel_angstrom > 0 && job->pixel_angstrom > 0)
        status =
            firn_map_resample(mask.values, (firn_map_grid){mask.nx, mask.pixel_angstrom},
                              (firn_map_grid){job->box_px, job->pixel_angstrom}, &resampled, err);
    if (resampled || mask.nx == job->box_px)
        status = firn_job_take_mask(job, resampled ? resampled : mask.values, err);
    free(resampled);
    firn_mrc_free(&mask);
    return status;
}

firn_status firn_job_draw_class(firn_job *job, int class_index, const float *values,
                                firn_error *err)
{
    firn_map_window window = firn_job_window(job, values);
    firn_class_pictures *pictures = &job->pictures[class_index];
    const firn_job_iteration *latest = firn_job_latest(job);
    pictures->sketch.share = latest ? latest->classes[class_index].share : 1;
    if (job->kind == FIRN_JOB_CLASSES_2D)
        return firn_sketch_average(&window, pictures, err);
    return firn_sketch_map(&window, &job->mask, pictures, err);
}

firn_status firn_job_finish_pictures(firn_job *job, firn_error *err)
{
    return firn_draw_sketches(job->pictures, job->class_count,
                              firn_job_classifies(job) ? &job->base_class : NULL, err);
}

void firn_job_set_symmetry(firn_job *job, const char *name)
{
    snprintf(job->symmetry.text, sizeof job->symmetry.text, "%.12s", name);
    job->symmetry.text[0] = (char)toupper((unsigned char)name[0]);
}

void firn_job_add_time(firn_job *job, const char *stage, double seconds)
{
    firn_phrase name;
    snprintf(name.text, sizeof name.text, "%s", stage);
    int s = 0;
    while (s < job->stage_count && strcmp(job->stages[s].name.text, name.text) != 0)
        s++;
    if (s == FIRN_JOB_MAX_STAGES || !(seconds >= 0 && seconds < 1e9))
        return;
    if (s == job->stage_count)
        job->stages[job->stage_count++] = (firn_job_stage){name, 0};
    job->stages[s].seconds += seconds;
}

double firn_job_seconds(const firn_job *job)
{
    double sum = 0;
    for (int s = 0; s < job->stage_count; s++)
        sum += job->stages[s].seconds;
    return sum;
}

void firn_job_add_command(firn_job *job, int argument_count, char *const *arguments)
{
    for (int i = 0; i < argument_count; i++) {
        const char *word = arguments[i];
        firn_text_append_shell_word(&job->commands,
                                    i ? word : word + firn_path_folder_length(word));
        firn_text_append(&job->commands, i + 1 < argument_count ? " " : "\n", 1);
    }
}

void firn_job_end(firn_job *job, firn_status outcome, const char *message)
{
    job->state = outcome == FIRN_OK        ? FIRN_JOB_FINISHED
                 : outcome == FIRN_ABORTED ? FIRN_JOB_ABORTED
                                           : FIRN_JOB_FAILED;
    if (outcome != FIRN_OK && message)
        firn_text_printf(&job->message, "%s", message);
}

void firn_job_release(firn_job *job)
{
    firn_text_free(&job->name);
    firn_text_free(&job->program);
    firn_text_free(&job->commands);
    firn_text_free(&job->message);
    firn_text_free(&job->warnings);
    firn_text_free(&job->own_results);
    drop_iterations(job, 0);
    free(job->iterations);
    free(job->ssnr);
    free_pictures(job);
    firn_text_free(&job->mask_name);
    firn_mask_pictures_release(&job->mask);
    firn_star_free(job->postprocess);
    firn_star_free(job->views);
    firn_local_pictures_release(&job->local);
    *job = (firn_job){0};
}
