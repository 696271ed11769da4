/* How a classification or refinement is going, in figures. */
#include <math.h>
#include <stdio.h>

#include "report/page/parts.h"

static void append_resolution(const firn_job *job, firn_text *page)
{
    const firn_job_iteration *now = firn_job_latest(job);
    const char *criterion = job->class_count > 1 ? "of the best class" : "by signal to noise";
    if (now->number == 0)
        criterion = "at the start";
    else if (job->kind == FIRN_JOB_REFINEMENT && now->joined)
        criterion = job->masked_fsc ? "FSC 0.143, masked" : "FSC 0.143, unmasked";
    else if (job->kind == FIRN_JOB_REFINEMENT)
        criterion = "FSC 0.5 of the half maps";
    firn_page_resolution_figure(job, now->resolution_angstrom, criterion, page);
}

static void append_iteration(const firn_job *job, firn_text *page)
{
    const firn_job_iteration *now = firn_job_latest(job);
    firn_phrase value;
    if (job->last_iteration > 0) {
        snprintf(value.text, sizeof value.text, "%d of %d", now->number, job->last_iteration);
        firn_page_figure(page, "Iteration", value.text,
                         "<span class=\"bar\"><span style=\"width:%.1f%%\"></span></span>",
                         100.0 * now->number / job->last_iteration);
    } else {
        firn_page_figure(page, "Iteration", firn_page_count(now->number).text, "%s",
                         now->joined                        ? "converged"
                         : job->kind != FIRN_JOB_REFINEMENT ? ""
                         : job->state == FIRN_JOB_FINISHED  ? "<em>did not converge</em>"
                                                            : "not converged yet");
    }
}

void firn_page_refinement_figures(const firn_job *job, firn_text *page)
{
    const firn_job_iteration *now = firn_job_latest(job);
    if (!now)
        return;
    append_resolution(job, page);
    append_iteration(job, page);
    if (job->of_bodies) {
        firn_page_figure(page, "Bodies", firn_page_count(job->class_count).text, "%s",
                         "the resolution is the best one's");
    } else if (job->class_count > 1) {
        int used = 0;
        for (int c = 0; c < job->class_count; c++)
            used += now->classes[c].share >= 0.1 / job->class_count;
        firn_phrase value;
        snprintf(value.text, sizeof value.text, "%d of %d", used, job->class_count);
        firn_page_figure(page, "Classes in use", value.text, "with %.2g%% or more",
                         10.0 / job->class_count);
    }
    if (isfinite(now->class_change))
        firn_page_figure(page, "Changed class",
                         firn_page_number("%.1f%%", 100 * now->class_change).text,
                         "in this iteration");
    else if (isfinite(now->accuracy_deg))
        firn_page_figure(page, "Accuracy", firn_page_number("%.2f°", now->accuracy_deg).text,
                         "and %s in shifts", firn_page_angstrom(now->accuracy_angstrom).text);
    if (isfinite(now->log_likelihood))
        firn_page_figure(page, "Log-likelihood",
                         firn_page_number("%.4g", 1e-6 * now->log_likelihood).text,
                         "million, at %s px", firn_page_number("%.0f", now->image_size_px).text);
    if (job->particle_count > 0)
        firn_page_figure(page, "Particles", firn_page_count(job->particle_count).text, "%s",
                         job->helical ? "helical segments" : "");
    if (job->symmetry.text[0] && job->kind != FIRN_JOB_CLASSES_2D)
        firn_page_figure(page, "Symmetry", job->symmetry.text, "%s",
                         isfinite(now->classes[0].rise_angstrom) ? "and helical" : "");
}

void firn_page_iteration_table(const firn_job *job, firn_text *page)
{
    firn_text_printf(page, "<details class=\"card\"><summary><h2>All iterations</h2></summary>"
                           "<div class=\"wide\"><table>\n<tr><th>Iteration<th>Resolution"
                           "<th>Angular accuracy<th>Shift accuracy<th>Change of angles"
                           "<th>Change of shifts<th>Changed class<th>Mean best "
                           "probability<th>Image size<th>Log-likelihood\n");
    for (int i = job->iteration_count - 1; i >= 0; i--) {
        const firn_job_iteration *row = &job->iterations[i];
        firn_text_printf(page, "<tr><td>%d<td>%s<td>%s<td>%s<td>%s<td>%s<td>%s<td>%s<td>%s<td>%s\n",
                         row->number, firn_page_angstrom(row->resolution_angstrom).text,
                         firn_page_number("%.2f°", row->accuracy_deg).text,
                         firn_page_angstrom(row->accuracy_angstrom).text,
                         firn_page_number("%.2f°", row->change_deg).text,
                         firn_page_angstrom(row->change_angstrom).text,
                         firn_page_number("%.1f%%", 100 * row->class_change).text,
                         firn_page_number("%.3f", row->average_pmax).text,
                         firn_page_number("%.0f", row->image_size_px).text,
                         firn_page_number("%.7g", row->log_likelihood).text);
    }
    firn_text_printf(page, "</table></div></details>\n");
}
