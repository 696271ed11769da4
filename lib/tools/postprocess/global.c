#include "base/log.h"
#include "base/pipeline.h"
#include "tools/postprocess/steps.h"
#include "volume/correlation.h"
#include "volume/mask.h"

/* The share of the box that RELION takes the noise of a reconstruction to fill. */
#define NOISY_SHARE 0.476
#define DALTON_PER_CUBIC_ANGSTROM 0.81
#define SUSPECT_RANDOMISED_FSC 0.1

typedef struct {
    firn_fsc_curves curves;
    int first_random_shell, last_shell;
    double signal_ratios[2]; /* by the mask's volume and by the mass; 0 if unknown */
    firn_cones unmasked_cones, masked_cones;
    firn_sharpening sharpening;
} findings;

static firn_status choose_random_shell(const firn_post_job *job, findings *f, firn_error *err)
{
    const firn_postprocess_settings *s = job->settings;
    if (s->randomise_from_angstrom > 0)
        return firn_post_random_shell(job, "randomize_at_A", s->randomise_from_angstrom,
                                      &f->first_random_shell, err);
    for (int j = 1; j <= job->grid.box_px / 2; j++) {
        if (f->curves.unmasked[j] < s->randomise_below_fsc) {
            f->first_random_shell = j;
            return FIRN_OK;
        }
    }
    return firn_fail(err, FIRN_BAD_INPUT,
                     "the FSC of '%s' and '%s' never drops below --randomize_at_fsc %g; check "
                     "that they are independent, and give --randomize_at_A",
                     job->half_paths[0], job->half_paths[1], s->randomise_below_fsc);
}

static firn_status measure_cones(const firn_correlator *correlator, firn_cones *cones,
                                 firn_error *err)
{
    return firn_cones_measure(firn_correlator_transform(correlator, 0),
                              firn_correlator_transform(correlator, 1),
                              firn_correlator_box(correlator) / 2, cones, err);
}

static firn_status correlate(const firn_post_job *job, firn_correlator *correlator,
                             float *randomised[2], findings *f, firn_error *err)
{
    const float *const halves[2] = {job->halves[0], job->halves[1]};
    const firn_fsc_curves *c = &f->curves;
    int nyquist = job->grid.box_px / 2;
    FIRN_TRY(firn_correlate_maps(correlator, halves, NULL, nyquist, c->unmasked, err));
    FIRN_TRY(firn_post_check_halves(job, c->unmasked, err));
    FIRN_TRY(measure_cones(correlator, &f->unmasked_cones, err));
    if (!job->mask)
        return FIRN_OK;
    FIRN_TRY(choose_random_shell(job, f, err));
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_post_randomise_phases(job, f->first_random_shell, randomised, err));
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_correlate_maps(correlator, (const float *const[2]){randomised[0], randomised[1]},
                                 job->mask, nyquist, c->randomised, err));
    FIRN_TRY(firn_correlate_maps(correlator, halves, job->mask, nyquist, c->masked, err));
    firn_curves_correct(job->grid.box_px, f->first_random_shell, c);
    return measure_cones(correlator, &f->masked_cones, err);
}

static void find_resolution(const firn_post_job *job, findings *f)
{
    firn_fsc_curves *c = &f->curves;
    int box = job->grid.box_px, unmasked_shell = firn_curve_last_shell(box, c->unmasked);
    f->last_shell = firn_curve_last_shell(box, c->corrected);
    if (unmasked_shell > f->last_shell && !job->settings->forces_mask) {
        firn_log_warning("the FSC reaches %.2f A without the mask but only %.2f A with it, so the "
                         "unmasked one is used. Check the mask, or give --force_mask",
                         firn_shell_angstrom(job->grid, unmasked_shell),
                         firn_shell_angstrom(job->grid, f->last_shell));
        c->corrected = c->unmasked;
        f->last_shell = unmasked_shell;
    } else if (job->mask && c->randomised[f->last_shell] > SUSPECT_RANDOMISED_FSC) {
        firn_log_warning("with random phases the mask alone gives an FSC of %.2f at the final "
                         "resolution; use a wider, softer mask",
                         c->randomised[f->last_shell]);
    }
}

static void find_signal_ratios(const firn_post_job *job, double ratios[2])
{
    int64_t count = firn_cube(job->grid.box_px), inside = 0;
    for (int64_t i = 0; job->mask && i < count; i++)
        inside += job->mask[i] > 0.5f;
    double mass_dalton = 1000 * job->settings->mass_kilodalton;
    double box_dalton = DALTON_PER_CUBIC_ANGSTROM * pow(firn_shell_angstrom(job->grid, 1), 3);
    ratios[0] = inside > 0 ? NOISY_SHARE * (double)count / (double)inside : 0;
    ratios[1] = mass_dalton > 0 ? NOISY_SHARE * box_dalton / mass_dalton : 0;
}

static firn_status measure(firn_post_job *job, findings *f, firn_error *err)
{
    int shell_count = job->grid.box_px / 2 + 1;
    firn_fsc_curves *c = &f->curves;
    FIRN_TRY(FIRN_TAKE(&job->pool, c->unmasked, shell_count, err));
    c->corrected = c->unmasked;
    if (job->mask) {
        FIRN_TRY(FIRN_TAKE(&job->pool, c->masked, shell_count, err));
        FIRN_TRY(FIRN_TAKE(&job->pool, c->randomised, shell_count, err));
        FIRN_TRY(FIRN_TAKE(&job->pool, c->corrected, shell_count, err));
    }
    firn_correlator *correlator = NULL;
    FIRN_TRY(firn_correlator_create(job->grid.box_px, &correlator, err));
    float *randomised[2] = {NULL, NULL};
    firn_status status = correlate(job, correlator, randomised, f, err);
    free(randomised[0]);
    free(randomised[1]);
    firn_correlator_free(correlator);
    FIRN_TRY(status);
    find_resolution(job, f);
    find_signal_ratios(job, f->signal_ratios);
    return FIRN_OK;
}

static void fill_general(const firn_post_job *job, const findings *f, firn_table *t)
{
    const firn_postprocess_settings *s = job->settings;
    firn_table_put_real(t, "rlnFinalResolution", firn_shell_angstrom(job->grid, f->last_shell));
    firn_table_put_real(t, "rlnBfactorUsedForSharpening", f->sharpening.b_angstrom2);
    firn_table_put_text(t, "rlnUnfilteredMapHalf1", job->half_paths[0]);
    firn_table_put_text(t, "rlnUnfilteredMapHalf2", job->half_paths[1]);
    firn_table_put_text(t, "rlnPostprocessedMap", job->paths[FIRN_POST_MAP]);
    if (s->mass_kilodalton > 0) {
        firn_table_put_real(t, "rlnMolecularWeight", s->mass_kilodalton);
        firn_table_put_real(t, "rlnParticleBoxFractionMolecularWeight", f->signal_ratios[1]);
    }
    if (job->mask) {
        firn_table_put_real(t, "rlnParticleBoxFractionSolventMask", f->signal_ratios[0]);
        firn_table_put_text(t, "rlnMaskName", job->mask_path);
        firn_table_put_real(t, "rlnRandomiseFrom",
                            firn_shell_angstrom(job->grid, f->first_random_shell));
        firn_table_put_text(t, "rlnPostprocessedMapMasked", job->paths[FIRN_POST_MASKED_MAP]);
    }
    if (s->fits_b_factor) {
        firn_table_put_real(t, "rlnFittedSlopeGuinierPlot", f->sharpening.slope);
        firn_table_put_real(t, "rlnFittedInterceptGuinierPlot", f->sharpening.intercept);
        firn_table_put_real(t, "rlnCorrelationFitGuinierPlot", f->sharpening.correlation);
    }
}

/* Within the mask if the resolution is. The noise is always unmasked, since a mask spreads it. */
static firn_status add_directions(firn_post_job *job, const findings *f, firn_error *err)
{
    bool masked = f->curves.corrected != f->curves.unmasked;
    firn_direction_findings directions = {.cones = masked ? &f->masked_cones : &f->unmasked_cones,
                                          .pixel_angstrom = job->grid.pixel_angstrom,
                                          .masked = masked};
    if (masked) {
        double *by_mask = NULL;
        FIRN_TRY(FIRN_TAKE(&job->pool, by_mask, job->grid.box_px / 2 + 1, err));
        for (int j = 0; j <= job->grid.box_px / 2; j++)
            by_mask[j] = firn_curves_by_mask(f->first_random_shell, &f->curves, j);
        directions.mask_fsc = by_mask;
    }
    FIRN_TRY(firn_post_read_views(job, &directions, err));
    if (!directions.from_poses)
        FIRN_TRY(firn_cones_coverage(&f->unmasked_cones, f->last_shell, &directions.coverage, err));
    return firn_directions_add_blocks(&directions, job->star, err);
}

/* Uses up the halves. */
static firn_status write_maps(firn_post_job *job, firn_error *err)
{
    int64_t count = firn_cube(job->grid.box_px);
    for (int h = 0; job->settings->writes_halves && h < 2; h++) {
        float *half = job->halves[h];
        FIRN_TRY(firn_filter_map(&job->filter, half, err));
        FIRN_TRY(firn_post_write_map(job, FIRN_POST_HALF1 + h, half, err));
        if (job->mask) {
            firn_mask_multiply(job->mask, count, half, half);
            FIRN_TRY(firn_post_write_map(job, FIRN_POST_MASKED_HALF1 + h, half, err));
        }
    }
    FIRN_TRY(firn_post_write_auto_mask(job, err));
    FIRN_TRY(firn_post_write_map(job, FIRN_POST_MAP, job->map, err));
    if (!job->mask)
        return FIRN_OK;
    firn_mask_multiply(job->mask, count, job->map, job->halves[0]);
    return firn_post_write_map(job, FIRN_POST_MASKED_MAP, job->halves[0], err);
}

/* RELION's polishing and CTF refinement of tilt series take their references from here. */
static firn_status write_set(const firn_post_job *job, firn_error *err)
{
    if (!job->set)
        return FIRN_OK;
    firn_table *block = firn_star_block(job->set, 0);
    firn_table_put_text(block, "rlnTomoReferenceMap1File", job->half_paths[0]);
    firn_table_put_text(block, "rlnTomoReferenceMap2File", job->half_paths[1]);
    if (job->mask_path)
        firn_table_put_text(block, "rlnTomoReferenceMaskFile", job->mask_path);
    firn_table_put_text(block, "rlnTomoReferenceFscFile", job->paths[FIRN_POST_STAR]);
    return firn_star_write(job->set, job->paths[FIRN_POST_SET], err);
}

static void log_result(const firn_post_job *job, const findings *f)
{
    int shell = f->last_shell;
    const double *fsc = f->curves.corrected;
    double angstrom = firn_shell_angstrom(job->grid, shell), crossing = shell;
    if (shell < job->grid.box_px / 2)
        crossing += (fsc[shell] - FIRN_FSC_THRESHOLD) / (fsc[shell] - fsc[shell + 1]);
    else
        firn_log_note("the FSC stays above %g up to Nyquist; smaller pixels may show more",
                      FIRN_FSC_THRESHOLD);
    if (!job->mask)
        firn_log_note("without a mask, the solvent's noise makes the resolution look worse than it "
                      "is; add --auto_mask, or give a --mask");
    firn_log_line("  + apply b-factor of:             %g", f->sharpening.b_angstrom2);
    if (job->settings->interpolates)
        firn_log_line("  + FINAL RESOLUTION:              %g (%g)", angstrom,
                      firn_shell_angstrom(job->grid, crossing));
    else
        firn_log_line("  + FINAL RESOLUTION:              %g", angstrom);
}

static firn_status run(firn_post_job *job, findings *f, firn_error *err)
{
    FIRN_TRY(measure(job, f, err));
    FIRN_TRY(firn_post_end_stage(job, "correlate", err));

    FIRN_TRY(firn_post_start_star(job, &job->star, err));
    firn_table *general = firn_star_add_pairs(job->star, "general");
    firn_curves_add_block(&f->curves, job->grid, f->signal_ratios, "fsc", job->star);
    FIRN_TRY(firn_sharpen(job, f->curves.corrected, &f->sharpening, err));
    fill_general(job, f, general);
    FIRN_TRY(add_directions(job, f, err));
    FIRN_TRY(firn_post_end_stage(job, "sharpen", err));

    FIRN_TRY(write_maps(job, err));
    FIRN_TRY(firn_post_write_curve(job, f->curves.corrected, err));
    FIRN_TRY(firn_post_write_plots(job, err));
    FIRN_TRY(firn_star_write(job->star, job->paths[FIRN_POST_STAR], err));
    FIRN_TRY(write_set(job, err));
    firn_directions_log(job->star);
    log_result(job, f);
    return firn_post_end_stage(job, "write", err);
}

firn_status firn_post_global(firn_post_job *job, firn_error *err)
{
    findings f = {0};
    firn_status status = run(job, &f, err);
    firn_cones_release(&f.unmasked_cones);
    firn_cones_release(&f.masked_cones);
    return status;
}
