#include "tools/auto/reviews.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "io/mrc.h"
#include "report/columns.h"
#include "report/directions.h"
#include "report/folder/folder.h"
#include "report/page/parts.h"
#include "tools/initial/page.h"
#include "tools/select/select.h"
#include "volume/alignment/point_group.h"

typedef struct {
    char text[128];
} sentence;

FIRN_PRINTF(1, 2) static sentence say(const char *format, ...)
{
    sentence said;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(said.text, sizeof said.text, format, arguments);
    va_end(arguments);
    return said;
}

static firn_status read_job(const firn_project *project, const char *step, firn_job *job,
                            firn_error *err)
{
    char *root = NULL;
    firn_status status =
        firn_job_read(firn_steps_path(&project->steps, "%s/", step).text, job, &root, err);
    free(root);
    return status;
}

/* ---- 2D classes ---- */

static void append_averages(const firn_job *job, const firn_selection_outcome *outcome, bool kept,
                            firn_text *page)
{
    firn_text_printf(page, "<h2>2D classes that %s</h2><div class=\"gallery\">\n",
                     kept ? "look like particles" : "do not");
    for (int c = 0; c < outcome->class_count && c < job->class_count; c++) {
        const firn_class_quality *class = &outcome->classes[c];
        if (outcome->kept[c] != kept || class->particle_count == 0 || !job->pictures ||
            job->pictures[c].average.length == 0)
            continue;
        firn_text_printf(page,
                         "<figure><img alt=\"Class %d\" src=\"%s\"><i>%d</i><figcaption><b>%s</b>"
                         "score %.2f</figcaption><small>%s</small></figure>\n",
                         c + 1, job->pictures[c].average.bytes, c + 1,
                         firn_page_count(class->particle_count).text, class->score,
                         kept ? "" : class->weakness);
    }
    firn_text_printf(page, "</div>\n");
}

static void report_averages(firn_project *project, const firn_job *job,
                            const firn_selection_outcome *outcome, bool selects)
{
    int good = 0, filled = 0;
    for (int c = 0; c < outcome->class_count; c++) {
        good += outcome->kept[c];
        filled += outcome->classes[c].particle_count > 0;
    }
    firn_project_decide(
        project, "Junk in 2D", "Class2D",
        say("Make the initial model from %s of %s picks",
            selects ? firn_page_count(outcome->kept_count).text : "all",
            firn_page_count(outcome->particle_count).text)
            .text,
        "%d of %d classes show one body of the usual mass in a clean background.%s", good, filled,
        selects ? " The other picks get a second chance in 3D." : " They hold too few to go by.");
    firn_text_printf(&project->evidence, "<section class=\"card\">");
    if (good > 0)
        append_averages(job, outcome, true, &project->evidence);
    if (good < filled)
        append_averages(job, outcome, false, &project->evidence);
    firn_text_printf(&project->evidence, "</section>\n");
}

firn_status firn_review_averages(firn_project *project, bool *selects, firn_error *err)
{
    enum { FEWEST = 100 };
    const double least_share = 0.1;
    firn_path folder = firn_steps_path(&project->steps, "Class2D/");
    firn_select_options wish = {.input = folder.text, .automatic = true, .least_score = 0.5};
    firn_selection_outcome outcome = {0};
    firn_job job = {0};
    firn_log_level level = firn_log_get_level();
    firn_log_set_level(FIRN_LOG_NOTHING); /* the step that follows has the same in its log */
    firn_status status = firn_select_particles(&wish, &outcome, err);
    firn_log_set_level(level);
    if (status == FIRN_OK || (status == FIRN_BAD_INPUT && outcome.kept))
        status = read_job(project, "Class2D", &job, err);
    *selects =
        (double)outcome.kept_count >= fmax(FEWEST, least_share * (double)outcome.particle_count);
    if (status == FIRN_OK)
        report_averages(project, &job, &outcome, *selects);
    firn_job_release(&job);
    firn_selection_outcome_release(&outcome);
    return status;
}

/* ---- Starts ---- */

static void report_starts(firn_project *project, const firn_star *star)
{
    const firn_table *general = firn_star_find(star, "starts_general");
    const firn_table *starts = firn_star_find(star, "starts");
    int count = (int)firn_rows_of(starts), rival = 1;
    int agreeing = (int)firn_number_of(general, "firnAgreeingStarts", 0);
    while (firn_number_of(starts, "firnAgreement", rival) >= FIRN_LEAST_AGREEMENT)
        rival++;
    sentence others = say(" The likeliest of another shape is behind by %.1f in log-likelihood a "
                          "particle.",
                          -firn_number_of(starts, "firnRelativeLogLikelihood", rival));
    firn_project_decide(project, "Initial model", "InitialModel",
                        agreeing > 1
                            ? say("Take start %.0f", firn_number_of(starts, "firnStart", 0)).text
                            : "Take none",
                        "Of %d independent starts, %d found the same structure as the likeliest.%s",
                        count, agreeing - 1, agreeing < count && agreeing > 1 ? others.text : "");
    firn_starts_append_table(star, "InitialModel/", &project->evidence);

    double with = firn_number_of(general, "firnMatch", 0);
    double without = firn_number_of(general, "firnMatchWithoutSymmetry", 0);
    bool is_doubtful = firn_symmetry_is_doubtful(with, without);
    if (is_doubtful)
        project->doubt = "Doubtful symmetry";
    if (isfinite(without) && agreeing > 1)
        firn_project_decide(
            project, "Symmetry", "InitialModel",
            say("Impose %s, as given", project->symmetry.text).text,
            "The particles match the initial model by %.1f deviations of the noise, "
            "and one made without symmetry by %.1f.%s",
            with, without, is_doubtful ? " So it may be wrong." : "");
}

void firn_review_starts(firn_project *project)
{
    firn_star *star = NULL;
    firn_error absent;
    if (firn_star_read(firn_steps_path(&project->steps, "InitialModel/starts.star").text, &star,
                       &absent) == FIRN_OK)
        report_starts(project, star);
    firn_star_free(star);
}

/* ---- States ---- */

static firn_status report_states(firn_project *project, const firn_job *job,
                                 const firn_table *classes, int *main_class, firn_error *err)
{
    int64_t junk_count = 0;
    firn_text others = {0};
    int state_count = 0;
    *main_class = 0;
    for (int c = 0; job->pictures && c < job->class_count; c++) {
        int64_t count = job->pictures[c].particle_count;
        if (firn_number_of(classes, "firnIsJunk", c) > 0) {
            junk_count += count;
            continue;
        }
        state_count++;
        firn_text_printf(&others, "%s%s", state_count > 1 ? ", " : "", firn_page_count(count).text);
        if (count > project->kept_count) {
            project->kept_count = count;
            *main_class = c + 1;
        }
    }
    firn_project_decide(project, "Junk in 3D", "Class3D",
                        say("Set %s of %s picks aside", firn_page_count(junk_count).text,
                            firn_page_count(project->picks.count).text)
                            .text,
                        "%s",
                        junk_count > 0 ? "They fit no state as well as they fit a class of junk."
                                       : "No class of junk was found.");
    if (state_count == 1)
        firn_project_decide(
            project, "States", "Class3D",
            say("Refine all %s particles", firn_page_count(project->kept_count).text).text,
            "No way of splitting them repeats between the half sets.");
    else if (state_count > 1)
        firn_project_decide(project, "States", "Class3D", say("Refine class %d", *main_class).text,
                            "It is the largest of %d states whose differences repeat between the "
                            "half sets. Their particles number %s.",
                            state_count, firn_text_string(&others));
    firn_text_free(&others);
    if (*main_class == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "no structure was found: all picks are junk");
    return FIRN_OK;
}

firn_status firn_review_states(firn_project *project, int *main_class, firn_error *err)
{
    firn_job job = {0};
    firn_star *model = NULL;
    firn_status status = firn_star_read(
        firn_steps_path(&project->steps, "Class3D/run_model.star").text, &model, err);
    if (status == FIRN_OK)
        status = read_job(project, "Class3D", &job, err);
    if (status == FIRN_OK)
        status =
            report_states(project, &job, firn_star_find(model, "model_classes"), main_class, err);
    firn_job_release(&job);
    firn_star_free(model);
    return status;
}

/* ---- The refined map ---- */

static firn_status read_general(const firn_project *project, const char *refinement,
                                const char *label, double *value, firn_error *err)
{
    firn_star *model = NULL;
    FIRN_TRY(firn_star_read_start(
        firn_steps_path(&project->steps, "%s/run_model.star", refinement).text, 1, &model, err));
    *value = firn_number_of(firn_star_find(model, "model_general"), label, 0);
    firn_star_free(model);
    return FIRN_OK;
}

firn_status firn_review_refinement(firn_project *project, double start_angstrom, firn_error *err)
{
    const double least_gain = 1.25; /* the halves are independent only beyond their common start */
    const firn_match *match = &project->match;
    FIRN_TRY(read_general(project, project->refinement, "rlnCurrentResolution",
                          &project->resolution_angstrom, err));
    double angstrom = fmax(project->resolution_angstrom, match->features_angstrom);
    FIRN_TRY(
        firn_match_measure(firn_steps_path(&project->steps, "%s/run", project->refinement).text,
                           project->settings->picks.diameter_angstrom, &project->match, err));
    bool is_noise = match->whole < FIRN_LEAST_MATCH;
    bool is_round = match->features < FIRN_LEAST_MATCH_OF_FEATURES;
    bool has_gained = least_gain * angstrom <= start_angstrom;
    firn_project_decide(
        project, "Check", project->refinement,
        is_noise || is_round || !has_gained ? "Reject the map" : "Accept the map",
        "The half maps started from %.0f Å, and what is not round in them agrees to %.1f Å (%.1f "
        "is needed). A quarter of the "
        "particles match the other half's map by %.1f deviations of the noise (%.1f are needed), "
        "and what is not round in it by %.1f (%.1f).",
        start_angstrom, angstrom, start_angstrom / least_gain, match->whole, FIRN_LEAST_MATCH,
        match->features, FIRN_LEAST_MATCH_OF_FEATURES);
    if (is_noise)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no structure was found: the images match the refined map by only %.1f "
                         "deviations of the noise, and %.1f are needed. Noise that was picked with "
                         "a template, or aligned to a reference, gives such a map and a good FSC",
                         match->whole, FIRN_LEAST_MATCH);
    if (is_round)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no structure was found: the particles match little but the refined map's "
                         "round outline, so its features may be invented. %s",
                         !project->settings->symmetry        ? "A round particle needs its --sym"
                         : project->settings->reference_path ? "Check --sym and --ref"
                                                             : "Check --sym, or try more --starts");
    if (!has_gained)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no structure was found: the refinement started from %.0f A and reached "
                         "only %.1f A, which cannot show that the map is right. It may need more "
                         "particles%s",
                         start_angstrom, angstrom,
                         project->settings->symmetry ? "" : ", or its --sym");
    return FIRN_OK;
}

firn_status firn_review_symmetry(firn_project *project, bool wants_approximate, firn_groups *groups,
                                 firn_error *err)
{
    firn_mrc halves[2] = {0};
    firn_point_group found = {0};
    firn_status status = FIRN_OK;
    for (int h = 0; status == FIRN_OK && h < 2; h++)
        status =
            firn_mrc_read_map(firn_steps_path(&project->steps, "%s/run_half%d_class001_unfil.mrc",
                                              project->refinement, h + 1)
                                  .text,
                              false, &halves[h], err);
    if (status == FIRN_OK)
        status = firn_point_group_find((const float *const[]){halves[0].values, halves[1].values},
                                       (firn_map_grid){halves[0].nx, halves[0].pixel_angstrom}, 0,
                                       &found, err);
    firn_mrc_free(&halves[0]);
    firn_mrc_free(&halves[1]);
    FIRN_TRY(status);
    bool is_open = wants_approximate && found.approximate.order > 1;
    snprintf(groups->strong.text, sizeof groups->strong.text, "%s",
             found.strong ? found.group.name : "C1");
    snprintf(groups->approximate.text, sizeof groups->approximate.text, "%s",
             is_open ? found.approximate.name : "");
    firn_project_decide(project, "Symmetry", NULL,
                        is_open ? say("Test %s further", found.approximate.name).text
                                : say("Impose %s", found.strong ? found.group.name : "none").text,
                        "%s", found.verdict);
    return FIRN_OK;
}

firn_status firn_review_rival(firn_project *project, const char *refinement, bool *is_better,
                              firn_error *err)
{
    double first = 0, second = 0;
    FIRN_TRY(read_general(project, project->refinement, "rlnLogLikelihood", &first, err));
    FIRN_TRY(read_general(project, refinement, "rlnLogLikelihood", &second, err));
    *is_better = second > first;
    firn_project_decide(
        project, "Near symmetry", refinement,
        *is_better ? "Go on with the second refinement" : "Keep the first refinement",
        "The second had no symmetry either, but started from the symmetric map. Its "
        "log-likelihood is %s by %.2f a particle.",
        *is_better ? "higher" : "lower", fabs(second - first) / (double)project->kept_count);
    return FIRN_OK;
}

firn_status firn_review_sharpening(firn_project *project, firn_error *err)
{
    FIRN_TRY(read_job(project, "PostProcess", &project->sharpened, err));
    const firn_star *star = project->sharpened.postprocess;
    const firn_table *general = star ? firn_star_find(star, "general") : NULL;
    double angstrom = firn_number_of(general, "rlnFinalResolution", 0);
    bool is_at_limit = angstrom < 2.1 * project->picks.grid.pixel_angstrom;
    const char *views = firn_directions_verdict(star);
    if (views)
        firn_project_decide(project, "Views", "PostProcess", views, "%s",
                            firn_text_of(firn_star_find(star, "views"), "firnViewsSummary", 0));
    if (views && !project->doubt && strcmp(views, "Strongly preferred") == 0)
        project->doubt = "Preferred views";
    firn_project_decide(
        project, "Resolution", "PostProcess", say("%.2f Å", angstrom).text,
        "That is where the FSC falls to 0.143 within a mask around the map's outline, corrected "
        "for "
        "the mask.%s The map is sharpened with B = %.0f. %s",
        is_at_limit ? " It is the limit of the pixels: extract with finer ones to go further." : "",
        firn_number_of(general, "rlnBfactorUsedForSharpening", 0),
        project->settings->reference_path
            ? "It has the hand of the reference."
            : "It may be the mirror image, which no projection can tell.");
    return FIRN_OK;
}
