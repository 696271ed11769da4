/* The results of post-processing. */
#include <math.h>

#include "report/columns.h"
#include "report/page/parts.h"

static double general_number(const firn_job *job, const char *label)
{
    return job->postprocess ? firn_number_of(firn_star_find(job->postprocess, "general"), label, 0)
                            : NAN;
}

void firn_page_postprocess_figures(const firn_job *job, firn_text *page)
{
    double resolution = general_number(job, "rlnFinalResolution");
    double b_factor = general_number(job, "rlnBfactorUsedForSharpening");
    double fit = general_number(job, "rlnCorrelationFitGuinierPlot");
    const firn_table *fsc = job->postprocess ? firn_star_find(job->postprocess, "fsc") : NULL;
    bool masked = fsc && firn_table_has(fsc, "rlnFourierShellCorrelationMaskedMaps");
    double randomised = masked ? general_number(job, "rlnRandomiseFrom") : NAN;
    if (resolution > 0)
        firn_page_resolution_figure(
            job, resolution, masked ? "FSC 0.143, mask-corrected" : "FSC 0.143, unmasked", page);
    if (job->local.median_angstrom > 0)
        firn_page_figure(page, "Local resolution",
                         firn_page_angstrom(job->local.median_angstrom).text,
                         "median; from %s to %s", firn_page_angstrom(job->local.best_angstrom).text,
                         firn_page_angstrom(job->local.worst_angstrom).text);
    if (isfinite(b_factor))
        firn_page_figure(page, "B-factor", firn_page_number("%.1f Å²", b_factor).text, "%s",
                         isfinite(fit)   ? firn_page_number("fitted; correlation %.2f", fit).text
                         : b_factor == 0 ? "not sharpened"
                                         : "as given");
    if (randomised > 0)
        firn_page_figure(page, "Random phases", firn_page_angstrom(randomised).text,
                         "and beyond, to test the mask");
}

static void append_fsc(const firn_job *job, firn_text *page)
{
    static const firn_page_curve curves[FIRN_PAGE_CURVES] = {
        {"rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps", "Random phases",
         FIRN_SERIES_DASHED, 4},
        {"rlnFourierShellCorrelationUnmaskedMaps", "Unmasked", FIRN_SERIES_DASHED, 3},
        {"rlnFourierShellCorrelationMaskedMaps", "Masked", FIRN_SERIES_DASHED, 2},
        {"rlnFourierShellCorrelationCorrected", "Corrected", FIRN_SERIES_LINE, 1},
    };
    double angstrom = general_number(job, "rlnFinalResolution");
    firn_phrase resolution = firn_page_angstrom(angstrom);
    const firn_guide guides[] = {{"0.143", false, 0.143}, {resolution.text, true, 1 / angstrom}};
    firn_page_curves(firn_star_find(job->postprocess, "fsc"), "rlnResolution", curves, 0, -2,
                     (firn_chart){.title = "FSC between the half maps",
                                  .x = {.label = "Resolution (Å)", .scale = FIRN_SCALE_RESOLUTION},
                                  .y = {.label = "FSC", .low = -0.1, .high = 1.02},
                                  .guides = guides,
                                  .guide_count = 2},
                     page);
}

static void append_guinier(const firn_job *job, firn_text *page)
{
    static const firn_page_curve curves[FIRN_PAGE_CURVES] = {
        {"rlnLogAmplitudesOriginal", "Original", FIRN_SERIES_LINE, FIRN_CHART_GREY},
        {"rlnLogAmplitudesMTFCorrected", "MTF-corrected", FIRN_SERIES_DASHED, 3},
        {"rlnLogAmplitudesWeighted", "FSC-weighted", FIRN_SERIES_LINE, 2},
        {"rlnLogAmplitudesSharpened", "Sharpened", FIRN_SERIES_LINE, 1},
    };
    firn_page_curves(firn_star_find(job->postprocess, "guinier"), "rlnResolutionSquared", curves, 1,
                     -50,
                     (firn_chart){.title = "Guinier plot",
                                  .x = {.label = "Resolution (Å), on a scale of 1/d²",
                                        .scale = FIRN_SCALE_RESOLUTION_SQUARED},
                                  .y = {.label = "ln amplitude"}},
                     page);
}

void firn_page_postprocess_charts(const firn_job *job, firn_text *page)
{
    if (job->postprocess) {
        append_fsc(job, page);
        append_guinier(job, page);
    }
    firn_series bars = {.kind = FIRN_SERIES_BARS,
                        .count = FIRN_LOCAL_BINS,
                        .x = job->local.bin_angstrom,
                        .y = job->local.bin_percent};
    if (job->local.median_angstrom > 0)
        firn_page_chart(page, "Spread of local resolution",
                        &(firn_chart){.x = {.label = "Local resolution (Å)"},
                                      .y = {.label = "% of the particle's voxels"},
                                      .series = &bars,
                                      .series_count = 1});
}

void firn_page_local_resolution(const firn_job *job, firn_text *page)
{
    const firn_local_pictures *local = &job->local;
    if (local->surface.length == 0)
        return;
    firn_text_printf(page, "<section class=\"card\"><h2>Local resolution</h2>"
                           "<div class=\"pictures\">\n");
    firn_page_strip(page, "Surface", "", &local->surface);
    firn_page_strip(page, "Central slices", "", &local->slices);
    firn_text_printf(page, "</div>\n");
    firn_phrase best = firn_page_angstrom(local->best_angstrom);
    firn_phrase middle = firn_page_angstrom((local->best_angstrom + local->worst_angstrom) / 2);
    firn_phrase worst = firn_page_angstrom(local->worst_angstrom);
    firn_page_colour_key(page, FIRN_RAMP_BLUE_RED,
                         (const char *const[]){best.text, middle.text, worst.text});
    firn_text_printf(page, "</section>\n");
}
