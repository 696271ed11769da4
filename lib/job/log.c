#include "job/log.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "methods/bodies/files.h"
#include "methods/bodies/state.h"
#include "methods/helix/state.h"
#include "methods/states/findings.h"

static double resolution_angstrom(const firn_model *model)
{
    return firn_model_resolution_angstrom(model, model->schedule.resolution_shell);
}

static void warn_of_diameter(const firn_model_shape *shape)
{
    double box_angstrom = shape->box_px * shape->pixel_angstrom;
    if (shape->diameter_angstrom > box_angstrom)
        firn_log_warning(
            "--particle_diameter %g does not suit a box of %g Angstroms: check that it "
            "is in Angstroms, and check the pixel size",
            shape->diameter_angstrom, box_angstrom);
}

static void note_tiny_groups(const firn_model *model)
{
    enum { FEW_PARTICLES = 5 };
    int tiny_count = 0;
    for (int g = 0; g < model->shape.scale_group_count; g++) {
        int64_t count = 0;
        for (int half = 0; half < model->shape.half_count; half++)
            count += model->halves[half].group_particle_count[g];
        tiny_count += count < FEW_PARTICLES;
    }
    if (tiny_count > 0)
        firn_log_note("%d of %d scale groups have fewer than %d particles, so their scales are "
                      "noisy; all are kept within bounds around the median",
                      tiny_count, model->shape.scale_group_count, FEW_PARTICLES);
}

void firn_refine_log_start(const firn_settings *settings, const firn_model *model)
{
    const firn_model_shape *shape = &model->shape;
    if (settings->bodies_path)
        firn_log_line(" Multi-body refinement: bodies= %d symmetry= %s", shape->class_count,
                      settings->symmetry);
    else if (settings->auto_refine)
        firn_log_line(" 3D auto-refinement: symmetry= %s", settings->symmetry);
    else if (settings->auto_classify)
        firn_log_line(" Automatic 3D classification: symmetry= %s", settings->symmetry);
    else if (firn_shape_is_2d(shape))
        firn_log_line(" 2D classification: classes= %d iterations= %d", shape->class_count,
                      settings->engine.iteration_count);
    else
        firn_log_line(" %s: classes= %d iterations= %d symmetry= %s",
                      settings->denovo ? "Initial model" : "3D classification", shape->class_count,
                      settings->engine.iteration_count, settings->symmetry);
    firn_log_line(" Particles= %" PRId64 " optics groups= %d scale groups= %d",
                  shape->particle_count, shape->optics_group_count, shape->scale_group_count);
    if (settings->engine.correct_scale)
        note_tiny_groups(model);
    if (shape->half_count == 2) {
        int64_t second = 0;
        for (int64_t id = 0; id < shape->particle_count; id++)
            second += model->half_of[id];
        firn_log_line(" Half sets= %" PRId64 " and %" PRId64 " particles",
                      shape->particle_count - second, second);
    }
    firn_log_line(" Box= %d pixels of %g Angstroms; mask diameter= %g Angstroms; seed= %" PRIu32,
                  shape->box_px, shape->pixel_angstrom, shape->diameter_angstrom, model->seed);
    firn_log_line(" CurrentResolution= %g Angstroms", resolution_angstrom(model));
    warn_of_diameter(shape);
}

static void log_sampling(const firn_settings *settings, const firn_model *model, int shift_count)
{
    const firn_sampling *sampling = &model->sampling;
    const firn_schedule *schedule = &model->schedule;
    const char *prefix = settings->auto_refine ? "Auto-refine: " : "";
    firn_log_line(" %sAngular step= %g degrees; local searches= %s", prefix,
                  firn_sampling_fine_step_deg(&settings->engine, &model->sampling),
                  sampling->local ? "true" : "false");
    firn_log_line(" %sOffset search range= %g Angstroms; offset step= %g Angstroms", prefix,
                  sampling->steps.offset_range_angstrom,
                  ldexp(sampling->steps.offset_step_angstrom, -settings->engine.oversampling));
    firn_log_line(" Coarse grid: directions= %" PRId32 " psi= %.0f shifts= %d%s; image sizes: "
                  "coarse= %d fine= %d current= %d",
                  model->direction_count, 360 / sampling->steps.psi_step_deg, shift_count,
                  model->shape.has_tilts ? " in the central plane of a ball" : "",
                  schedule->coarse_size, schedule->alignment_size, schedule->current_size);
}

void firn_refine_log_expectation(const firn_settings *settings, const firn_model *model,
                                 const firn_iteration *step)
{
    const firn_schedule *schedule = &model->schedule;
    firn_log_line("%s", "");
    if (settings->auto_refine)
        firn_log_line(" Auto-refine: Iteration= %d", schedule->iteration);
    if (schedule->converged)
        firn_log_line(" Auto-refine: Refinement has converged; this last iteration uses all shells "
                      "and joins the halves");
    if (schedule->accuracy_deg != FIRN_UNMEASURED && step->reviews)
        firn_log_line(" Auto-refine: Estimated accuracy angles= %g degrees; offsets= %g Angstroms",
                      schedule->accuracy_deg, schedule->accuracy_angstrom);
    log_sampling(settings, model, step->offsets->count);
    if (step->modes.insert_residual) {
        firn_gradient_schedule gradient = firn_settings_gradient(settings, &model->shape);
        firn_log_line(
            " Gradient optimisation iteration %d of %d with %" PRId64 " particles (Step size %.2g)",
            schedule->iteration, settings->engine.iteration_count,
            schedule->subset_size > 0 ? schedule->subset_size : model->shape.particle_count,
            firn_gradient_step(&gradient, schedule->iteration));
        return;
    }
    if (schedule->subset_size > 0)
        firn_log_line(" Subset= %" PRId64 " particles", schedule->subset_size);
    if (settings->auto_refine || settings->auto_classify)
        firn_log_line(" Expectation iteration %d", schedule->iteration);
    else
        firn_log_line(" Expectation iteration %d of %d", schedule->iteration,
                      settings->engine.iteration_count);
}

static void log_classes(const firn_model *model)
{
    const firn_class_model *classes = model->halves[0].classes;
    firn_text shares = {0}, resolutions = {0};
    for (int c = 0; c < model->shape.class_count; c++) {
        firn_text_printf(&shares, " %.3f", classes[c].summary.weight);
        firn_text_printf(&resolutions, " %.2f", classes[c].summary.resolution_angstrom);
    }
    if (!firn_bodies_of(model))
        firn_log_line(" Class shares=%s; changed class= %.3f", firn_text_string(&shares),
                      model->schedule.changes.class_share);
    firn_log_line(" %s resolutions=%s Angstroms", firn_bodies_of(model) ? "Body" : "Class",
                  firn_text_string(&resolutions));
    firn_text_free(&shares);
    firn_text_free(&resolutions);
}

void firn_refine_log_maximisation(const firn_settings *settings, const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    firn_log_line(" CurrentResolution= %g Angstroms; average Pmax= %.3f",
                  resolution_angstrom(model), model->halves[0].average_pmax);
    if (model->shape.class_count > 1)
        log_classes(model);
    for (int c = 0;
         firn_segments_of(model) && settings->helix.search && c < model->shape.class_count; c++) {
        const firn_helix *helix = &firn_helices_of(model)[c];
        firn_log_line(" Class %d: helical twist= %g degrees; rise= %g Angstroms", c + 1,
                      helix->twist_deg, helix->rise_angstrom);
    }
    if (!settings->auto_refine) {
        firn_log_line(" Changes in angles= %g degrees; in offsets= %g Angstroms",
                      schedule->changes.orientation_deg, schedule->changes.offset_angstrom);
        return;
    }
    firn_log_line(" Auto-refine: Resolution= %g (no gain for %d iter)", resolution_angstrom(model),
                  schedule->iterations_without_gain);
    if (model->sampling.off_grid)
        firn_log_line(
            " Auto-refine: Off the grid: the FSC summed over shells is %.2f, up by %.1f%%",
            schedule->fsc_sum, 100 * schedule->fsc_gain);
    firn_log_line(" Auto-refine: Changes in angles= %g degrees; in offsets= %g Angstroms (settled "
                  "for %d iter)",
                  schedule->changes.orientation_deg, schedule->changes.offset_angstrom,
                  schedule->iterations_without_change);
}

static void warn_unconverged(const firn_settings *settings, const firn_model *model)
{
    const firn_schedule *schedule = &model->schedule;
    firn_text reasons = {0};
    bool on_grid = !model->sampling.off_grid;
    if (!schedule->fine_enough && !on_grid)
        firn_text_printf(&reasons, "; particles may still find better poses");
    if (!schedule->fine_enough && on_grid)
        firn_text_printf(&reasons, "; the angular step of %g degrees is not yet fine enough",
                         firn_sampling_fine_step_deg(&settings->engine, &model->sampling));
    if (schedule->iterations_without_gain < 1)
        firn_text_printf(&reasons, "; the resolution is still improving");
    if (on_grid && schedule->iterations_without_change < 1 && !settings->engine.auto_ignore_angles)
        firn_text_printf(&reasons, "; the poses are still changing");
    if (reasons.length == 0)
        firn_text_printf(&reasons, "; the next iteration would have been the last");
    firn_log_warning("the refinement reached --auto_iter_max %d before it converged, so there are "
                     "no final files%s",
                     settings->auto_iteration_limit, firn_text_string(&reasons));
    firn_text_free(&reasons);
}

static void log_findings(const firn_model *model)
{
    for (int c = 0; c < model->shape.class_count; c++) {
        const firn_class_summary *summary = &model->halves[0].classes[c].summary;
        firn_log_line(
            " Class %d: %.0f particles (%.1f%%), gold-standard resolution %.1f Angstroms%s", c + 1,
            summary->weight * (double)model->shape.particle_count, 100 * summary->weight,
            summary->resolution_angstrom, c == firn_state_count(model) ? "; this is the junk" : "");
    }
}

void firn_refine_log_end(const firn_settings *settings, const firn_model *model,
                         firn_ledger *ledger)
{
    const char *root = settings->output_root;
    firn_log_line("%s", "");
    if (model->schedule.converged) {
        const char *noun = firn_class_noun(settings->bodies_path != NULL, false);
        for (int c = 1; c <= model->shape.class_count; c++) {
            firn_log_line(" Auto-refine: + Final map: %s_%s%03d.mrc", root, noun, c);
            firn_log_line(" Auto-refine: + Unfiltered half maps: %s_half1_%s%03d_unfil.mrc and "
                          "%s_half2_%s%03d_unfil.mrc",
                          root, noun, c, root, noun, c);
        }
        firn_log_line(" Auto-refine: + Final particles and model: %s_data.star and %s_model.star",
                      root, root);
        firn_log_line(" Auto-refine: + Final resolution (%s masking) is: %g",
                      settings->solvent_correct_fsc ? "already with" : "without",
                      resolution_angstrom(model));
    } else if (firn_settings_abort_is_due(settings, model)) {
        firn_log_line(" Current resolution %g exceeds --abort_at_resolution %g; to go on, continue "
                      "from %s_it%03d_optimiser.star with --forget abort_at_resolution",
                      resolution_angstrom(model), settings->abort_angstrom, root,
                      model->schedule.iteration);
    } else if (settings->auto_refine) {
        warn_unconverged(settings, model);
    } else {
        if (firn_findings_of(model))
            log_findings(model);
        firn_log_line(" Classification has finished: see %s%s_model.star and %s_data.star", root,
                      model->shape.half_count == 2 ? "_half1" : "", root);
    }
    firn_refine_log_totals(ledger);
}
