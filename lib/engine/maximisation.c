#include "engine/maximisation.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/reconstruction.h"
#include "engine/schedule.h"
#include "engine/search_plan.h"
#include "engine/spectra.h"
#include "methods/gradient/host_classes.h"
#include "methods/gradient/method.h"
#include "methods/helix/method.h"
#include "parallel/exchange.h"

/* ---- Parameters ---- */

static firn_changes changes_of(const firn_model *model, const firn_iteration *step)
{
    firn_totals all = {0};
    for (int h = 0; h < model->shape.half_count; h++)
        firn_totals_add(&all, step->sums[h].totals);
    return firn_totals_changes(&all);
}

static void join_statistics(firn_model *model, firn_iteration *step)
{
    firn_statistics_add(&step->sums[0], &step->sums[1]);
    for (int g = 0; g < model->shape.scale_group_count; g++)
        model->halves[0].group_particle_count[g] += model->halves[1].group_particle_count[g];
}

static firn_status update_parameters(const firn_refinement *job, firn_iteration *step,
                                     int model_count, firn_error *err)
{
    const firn_settings *settings = job->settings;
    firn_model *model = job->model;
    bool finds_grey_scale = settings->engine.first_iteration_cc && model->schedule.iteration == 1;
    firn_updates updates = {.noise = !settings->engine.fix_sigma_noise && !step->correlation,
                            .norm = settings->engine.correct_norm,
                            .scale = settings->engine.correct_scale &&
                                     model->shape.scale_group_count > 1 && !finds_grey_scale,
                            .offset = !settings->engine.fix_sigma_offset,
                            .keep_directions = settings->engine.skip_rotate,
                            .premultiplied = job->data.premultiplied,
                            .correlation = step->correlation,
                            .class_offsets = firn_has_class_offsets(job),
                            .memory = model->schedule.descends && model->schedule.subset_size > 0
                                          ? settings->gradient.memory
                                          : 0};
    firn_schedule_record_changes(settings, changes_of(model, step), model);
    if (model->schedule.converged)
        join_statistics(model, step);
    for (int h = 0; h < model_count; h++)
        FIRN_TRY(firn_statistics_update(&step->sums[h], updates, model, &model->halves[h], err));
    return FIRN_OK;
}

/* ---- Room for the results ---- */

/* Neither the bank of the last maps nor that of the last files. */
static int free_bank(const firn_refinement *job)
{
    int bank = 0;
    while (bank == job->bank || bank == job->saved_bank)
        bank++;
    return bank;
}

static firn_status find_unmasked(const firn_refinement *job, firn_iteration *step, firn_error *err)
{
    int class_count = job->model->shape.class_count;
    FIRN_TRY(FIRN_ALLOCATE(step->unmasked, class_count, err));
    for (int c = 0; c < class_count; c++)
        FIRN_TRY(
            firn_map_store_get(job->maps, job->bank, class_count + c, &step->unmasked[c], err));
    return FIRN_OK;
}

/* The last iteration of an auto-refinement makes three maps, and takes one from the other bank. */
static firn_status find_maps(firn_refinement *job, firn_targets *to, firn_error *err)
{
    const firn_model *model = job->model;
    int class_count = model->shape.class_count, bank = job->bank;
    FIRN_TRY(FIRN_ALLOCATE(to->maps, (int64_t)to->model_count * class_count, err));
    for (int slot = 0; slot < to->model_count * class_count; slot++)
        if (model->halves[0].classes[slot % class_count].summary.weight > 0 ||
            model->schedule.descends)
            FIRN_TRY(firn_map_store_get(job->maps, bank, slot, &to->maps[slot], err));
    for (int h = 0; job->settings->solvent_correct_fsc && h < 2; h++) {
        FIRN_TRY(firn_map_store_get(job->maps, bank, 2 + h, &to->compared[h], err));
        to->unfiltered[h] = to->compared[h];
    }
    if (model->schedule.converged) {
        FIRN_TRY(firn_map_store_get(job->maps, 1 - bank, 0, &to->unfiltered[0], err));
        FIRN_TRY(firn_map_store_get(job->maps, bank, 1, &to->unfiltered[1], err));
    }
    if (!job->output)
        return FIRN_OK;
    firn_refinement_charge(job, FIRN_COST_MAXIMISE);
    firn_status status = firn_output_wait(job->output, model->schedule.converged ? 0 : 1, err);
    firn_refinement_charge(job, FIRN_COST_WRITE_WAIT);
    return status;
}

static firn_status prepare(firn_refinement *job, firn_iteration *step, firn_targets *to,
                           firn_error *err)
{
    const firn_model_shape *shape = &job->model->shape;
    to->model_count = job->model->schedule.converged ? 1 : shape->half_count;
    FIRN_TRY(firn_gradient_job_prepare(job, step, err));
    FIRN_TRY(update_parameters(job, step, to->model_count, err));
    FIRN_TRY(FIRN_ALLOCATE(to->fits, (int64_t)shape->class_count * to->model_count, err));
    FIRN_TRY(FIRN_ALLOCATE(to->prior, shape->shell_count, err));
    if (job->data.premultiplied && shape->half_count == 1) {
        FIRN_TRY(FIRN_ALLOCATE(to->ssnr_gain, shape->shell_count, err));
        firn_statistics_mean_transfer(&step->sums[0], shape->box_px, to->ssnr_gain);
    }
    job->bank = free_bank(job);
    if (firn_refinement_keeps_unmasked(job))
        FIRN_TRY(find_unmasked(job, step, err));
    return find_maps(job, to, err);
}

/* ---- Reconstruction, on a class's owner ---- */

static firn_status reconstruct_own_classes(firn_refinement *job, const firn_iteration *step,
                                           const firn_targets *to, firn_error *err)
{
    if (job->model->shape.planar || job->model->schedule.descends)
        return firn_host_classes_make(job, step, to, err);
    for (int c = 0; c < job->model->shape.class_count; c++)
        if (to->maps[c] && firn_exchange_owner(job->exchange, c) == job->team->rank)
            FIRN_TRY(firn_reconstruct_class(job, step, to, c, err));
    return FIRN_OK;
}

/* ---- The new model, on every rank ---- */

static void empty_class(const firn_refinement *job, firn_class_model *class)
{
    size_t length = (size_t)FIRN_CLASS_SPECTRUM_COUNT * job->model->shape.shell_count;
    class->map = firn_map_store_zeros(job->maps);
    class->unmasked = firn_refinement_keeps_unmasked(job) ? class->map : NULL;
    memset(class->ssnr, 0, length * sizeof *class->ssnr);
}

/* Collective. */
static void publish_classes(const firn_refinement *job, const firn_iteration *step,
                            const firn_targets *to)
{
    firn_model *model = job->model;
    int class_count = model->shape.class_count;
    for (int slot = 0; slot < to->model_count * class_count; slot++) {
        firn_class_model *class = &model->halves[slot / class_count].classes[slot % class_count];
        int owner = firn_exchange_owner(job->exchange, slot % class_count);
        if (to->maps[slot]) {
            firn_refinement_share_spectra(job, owner, class);
            firn_map_store_publish(job->maps, owner, to->maps[slot]);
            class->map = to->maps[slot];
            if (step->unmasked) {
                firn_map_store_publish(job->maps, owner, step->unmasked[slot]);
                class->unmasked = step->unmasked[slot];
            }
        } else {
            empty_class(job, class);
        }
        firn_spectra_summarise(model, class);
    }
    for (int h = 0; h < 2 && to->unfiltered[h]; h++) {
        firn_map_store_publish(job->maps, firn_exchange_owner(job->exchange, 0), to->unfiltered[h]);
        model->unfiltered_maps[h] = to->unfiltered[h];
    }
}

/* Collective. */
static void publish_helices(const firn_refinement *job, const firn_targets *to)
{
    for (int c = 0; job->model->shape.helical && job->settings->helix.search &&
                    c < job->model->shape.class_count;
         c++) {
        firn_helix_fit *fits = to->fits + (int64_t)c * to->model_count;
        if (!to->maps[c])
            continue;
        job->team->broadcast(job->team, firn_exchange_owner(job->exchange, c), fits,
                             (size_t)to->model_count * sizeof *fits);
        firn_helix_job_adopt(job, c, fits, to->model_count);
    }
}

static void copy_first_class(firn_model *model)
{
    firn_half_model *half = &model->halves[0];
    int class_count = model->shape.class_count;
    half->classes[0].summary.weight = 1.0 / class_count;
    for (int32_t d = 0; d < model->direction_count; d++)
        half->direction_weight[d] /= class_count;
    for (int64_t c = 1; c < class_count; c++) {
        firn_model_copy_class(&model->shape, &half->classes[0], &half->classes[c]);
        memcpy(half->direction_weight + c * model->direction_count, half->direction_weight,
               (size_t)model->direction_count * sizeof *half->direction_weight);
    }
}

static void note_emptied_classes(const firn_model *model, const firn_iteration *step)
{
    firn_text numbers = {0};
    for (int c = 0; c < model->shape.class_count; c++)
        if (step->searched[c] && model->halves[0].classes[c].summary.weight == 0)
            firn_text_printf(&numbers, " %d", c + 1);
    if (numbers.length > 0)
        firn_log_note("these classes have lost all their particles and stay empty:%s",
                      firn_text_string(&numbers));
    firn_text_free(&numbers);
}

static firn_status maximise(firn_refinement *job, firn_iteration *step, firn_targets *to,
                            firn_error *err)
{
    firn_status status = prepare(job, step, to, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_MAXIMISE, "updating parameters", status, err));
    FIRN_TRY(firn_refinement_add_sums(job, err));
    firn_gradient_job_gather(job, step);
    status = reconstruct_own_classes(job, step, to, err);
    FIRN_TRY(firn_refinement_agree(job, FIRN_COST_MAXIMISE, "reconstruction", status, err));

    publish_classes(job, step, to);
    publish_helices(job, to);
    if (step->single_class)
        copy_first_class(job->model);
    note_emptied_classes(job->model, step);
    firn_schedule_update_resolution(job->settings, job->model);
    firn_refinement_charge(job, job->team->size > 1 ? FIRN_COST_EXCHANGE : FIRN_COST_MAXIMISE);
    if (!job->model->shape.helical)
        return FIRN_OK;
    status = firn_helix_job_refresh(job, err);
    return firn_refinement_agree(job, FIRN_COST_MAXIMISE, "refreshing the priors", status, err);
}

firn_status firn_maximise(firn_refinement *job, firn_iteration *step, firn_error *err)
{
    firn_targets to = {0};
    firn_status status = maximise(job, step, &to, err);
    free((void *)to.maps);
    free(to.fits);
    free(to.prior);
    free(to.ssnr_gain);
    return status;
}
