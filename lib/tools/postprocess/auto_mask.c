/* The outline of a refinement's --auto_mask, drawn about the mean of two unfiltered half maps.
 * Those have noise at all frequencies and a solvent that need not be zero, which the threshold
 * allows for. */
#include "base/log.h"
#include "tools/postprocess/steps.h"
#include "volume/alignment/motion.h"
#include "volume/envelope.h"

/* The threshold stays this many standard deviations above the noise. If that would take it beyond
 * a share of the peak, and so cut into the particle, the map is blurred further. */
#define NOISE_DEVIATIONS 5
#define HIGHEST_LEVEL 0.3
enum { COARSEST_SHELL = 3 };

/* Of the resolution of the outline. A sharper edge correlates at the resolution of a poor map. */
#define LEAST_EDGE_SHARE (2.0 / 3)

static void choose_widths(const firn_post_job *job, firn_outline *outline)
{
    outline->edge_px =
        fmax(outline->edge_px, LEAST_EDGE_SHARE * outline->box_px / outline->lowpass_shell);

    const firn_postprocess_settings *s = job->settings;
    if (firn_option_given(s->common.parsed, "extend_inimask"))
        outline->extension_px = s->auto_mask.extension_px;
    if (firn_option_given(s->common.parsed, "width_mask_edge"))
        outline->edge_px = s->auto_mask.edge_px;
}

/* Leaves the low-passed mean of the halves in the mask, and gives the deviation of its noise if
 * asked. */
static firn_status blur(firn_post_job *job, double shell, double *noise, firn_error *err)
{
    int box = job->grid.box_px;
    int64_t count = firn_cube(box);
    firn_fourier *fourier = NULL;
    FIRN_TRY(firn_fourier_create(box, 3, &fourier, err));
    float *values = job->mask;
    for (int sign = noise ? -1 : 1; sign <= 1; sign += 2) {
#pragma omp parallel for simd
        for (int64_t i = 0; i < count; i++)
            values[i] = (job->halves[0][i] + (float)sign * job->halves[1][i]) / 2;
        firn_fourier_forward_lowpass(fourier, values, shell);
        firn_fourier_inverse(fourier, values);
        if (sign > 0)
            continue;
        /* Half maps may be cleared outside the particle's sphere, so only the middle counts. */
        firn_outline_keep_sphere(box, box / 3.0, values);
        double squares = 0;
        for (int64_t i = 0; i < count; i++)
            squares += (double)values[i] * values[i];
        *noise = sqrt(squares / (4 * FIRN_PI / 3 * pow(box / 3.0, 3)));
    }
    firn_fourier_free(fourier);
    return FIRN_OK;
}

static firn_status cut_at_given(firn_post_job *job, double shell, double *threshold,
                                firn_error *err)
{
    FIRN_TRY(blur(job, shell, NULL, err));
    int64_t count = firn_cube(job->grid.box_px);
    float lowest = INFINITY, highest = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        lowest = job->mask[i] < lowest ? job->mask[i] : lowest;
        highest = job->mask[i] > highest ? job->mask[i] : highest;
    }
    *threshold = job->settings->auto_mask.threshold;
    int64_t inside = firn_mask_threshold(*threshold, count, job->mask);
    if (inside > 0 && inside < count)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--inimask_threshold %g would leave %s in the mask: the low-passed mean of "
                     "the half maps runs from %g to %g. Give a value between those, or none",
                     *threshold, inside ? "the whole box" : "nothing", lowest, highest);
}

static firn_status cut_at_chosen(firn_post_job *job, firn_outline *outline, double *threshold,
                                 firn_error *err)
{
    int64_t count = firn_cube(outline->box_px);
    float *values = job->mask, solvent = 0, peak = 0;
    double noise = 0;
    for (;;) {
        FIRN_TRY(blur(job, outline->lowpass_shell, &noise, err));
        solvent = firn_map_solvent_level(values, outline->box_px);
#pragma omp parallel for simd
        for (int64_t i = 0; i < count; i++)
            values[i] -= solvent;
        peak = firn_outline_keep_sphere(outline->box_px, outline->radius_px, values);
        if (NOISE_DEVIATIONS * noise <= HIGHEST_LEVEL * peak ||
            outline->lowpass_shell <= COARSEST_SHELL)
            break;
        outline->lowpass_shell = floor(0.85 * outline->lowpass_shell);
    }
    if (peak <= NOISE_DEVIATIONS * noise)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--auto_mask finds no density above the noise in '%s' and '%s'; check "
                         "the half maps, or give --inimask_threshold or a --mask",
                         job->half_paths[0], job->half_paths[1]);
    double level = fmax(firn_outline_threshold(outline, peak), NOISE_DEVIATIONS * noise);
    firn_mask_threshold(level, count, values);
    *threshold = solvent + level;
    return FIRN_OK;
}

firn_status firn_post_make_auto_mask(firn_post_job *job, firn_error *err)
{
    firn_outline outline = firn_outline_choose(job->grid, INFINITY, job->grid.box_px / 2.0);
    outline.lowpass_shell = round(outline.lowpass_shell); /* as firn_mask_create filters */
    double threshold = 0, volume = 0;
    FIRN_TRY(FIRN_ALLOCATE(job->mask, firn_cube(outline.box_px), err));
    if (firn_option_given(job->settings->common.parsed, "inimask_threshold"))
        FIRN_TRY(cut_at_given(job, outline.lowpass_shell, &threshold, err));
    else
        FIRN_TRY(cut_at_chosen(job, &outline, &threshold, err));
    choose_widths(job, &outline);
    FIRN_TRY(firn_mask_grow(outline.box_px, outline.extension_px, outline.edge_px, job->mask, err));
    int64_t count = firn_cube(outline.box_px);
    for (int64_t i = 0; i < count; i++)
        volume += job->mask[i];
    if (volume == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "with --extend_inimask %g the mask would be empty",
                         outline.extension_px);
    firn_log_line(" Mask: the mean of the halves at %.1f A, with --inimask_threshold %g "
                  "--extend_inimask %g --width_mask_edge %g, fills %.1f%% of the box",
                  firn_shell_angstrom(job->grid, outline.lowpass_shell), threshold,
                  outline.extension_px, outline.edge_px, 100 * volume / (double)count);
    return firn_post_end_stage(job, "mask", err);
}

firn_status firn_post_write_auto_mask(const firn_post_job *job, firn_error *err)
{
    if (!job->paths[FIRN_POST_AUTO_MASK])
        return FIRN_OK;
    return firn_post_write_map(job, FIRN_POST_AUTO_MASK, job->mask, err);
}
