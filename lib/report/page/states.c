/* What a 3D classification has found about its classes: the tree of an automatic one's splits, and
 * the classes that have stayed empty or alike. */
#include <math.h>

#include "methods/states/verdict.h"
#include "report/page/parts.h"

static void append_outcome(const firn_job *job, int index, firn_text *page)
{
    const firn_findings *findings = &job->findings;
    const firn_state_node *node = &findings->nodes[index];
    if (node->merged_into != FIRN_NO_NODE) {
        firn_text_printf(page, "Joined group %d: too like it, or too small", node->merged_into + 1);
        return;
    }
    if (node->class_index < 0) {
        firn_text_printf(page, "Split");
        return;
    }
    const firn_job_class *figures = &firn_job_latest(job)->classes[node->class_index];
    firn_text_printf(page, "<b style=\"color:var(--c%d)\">Class %d</b>, %s: ",
                     node->class_index % FIRN_CHART_COLOURS + 1, node->class_index + 1,
                     firn_page_angstrom(figures->resolution_angstrom).text);
    firn_text_printf(page, "%s",
                     node->chance > 0 && node->settled_count > 0 ? "no split repeats"
                     : node->failed_count > 0  ? "it varies, but has no distinct parts"
                     : node->settled_count > 0 ? "too few particles to split"
                     : job->state == FIRN_JOB_RUNNING
                         ? "still to be tried"
                         : "not tried, for the job had reached a limit");
}

static void append_evidence(const firn_state_node *node, firn_text *page)
{
    const double values[] = {node->correlation, node->chance, node->separation};
    for (int i = 0; i < 3; i++) {
        bool is_known = i < 2 ? node->chance > 0 : node->separation > 0;
        firn_text_printf(
            page, "<span>%s</span>",
            firn_page_number(i < 2 ? "%.2f" : "%.1f", is_known ? values[i] : NAN).text);
    }
}

/* Depth first. Children come after their parents in the list. */
static void append_groups(const firn_job *job, firn_text *page)
{
    const firn_findings *findings = &job->findings;
    int stack[FIRN_MOST_NODES] = {0}, depths[FIRN_MOST_NODES] = {0};
    for (int height = 1; height > 0;) {
        int index = stack[--height];
        const firn_state_node *node = &findings->nodes[index];
        firn_text_printf(page, "<i style=\"margin-left:%.1fem\">%sGroup %d</i><span>%s</span>",
                         1.2 * fmax(depths[index] - 1, 0), index > 0 ? "└ " : "", index + 1,
                         firn_page_count(llround(fmin(node->particle_count, 1e15))).text);
        append_evidence(node, page);
        firn_text_printf(page, "<p>");
        append_outcome(job, index, page);
        firn_text_printf(page, "</p>\n");
        for (int child = findings->node_count - 1; child > index; child--) {
            if (findings->nodes[child].parent != index)
                continue;
            depths[child] = depths[index] + 1;
            stack[height++] = child;
        }
    }
}

static void append_tree(const firn_job *job, firn_text *page)
{
    firn_text_printf(page, "<section class=\"card\"><h2>How the classes were found</h2>\n");
    if (job->findings.node_count == 0) {
        firn_text_printf(page, "<p>The particles are being aligned to one map.</p></section>\n");
        return;
    }
    firn_text_printf(page, "<div class=\"wide\"><div class=\"tree\"><small></small>"
                           "<small>Particles</small><small>Correlation</small><small>Chance</small>"
                           "<small>Separation</small><small></small>\n");
    append_groups(job, page);
    if (job->findings.has_junk) {
        double share = firn_job_latest(job)->classes[job->class_count - 1].share;
        firn_text_printf(page,
                         "<i>Junk</i><span>%s</span><span></span><span></span><span></span><p><b "
                         "style=\"color:var(--c%d)\">Class %d</b>: images that match no map "
                         "better than chance</p>\n",
                         firn_page_count(llround(share * (double)job->particle_count)).text,
                         (job->class_count - 1) % FIRN_CHART_COLOURS + 1, job->class_count);
    }
    firn_text_printf(
        page,
        "</div></div>\n<p class=\"note\">Each half of a group is asked on its own how its "
        "particles vary. The group splits if the two answers correlate beyond chance, and if "
        "its parts lie apart. Separation is in deviations of one image's noise: at 2, a sixth "
        "of the particles go to the wrong part, and at 4, one in forty.</p></section>\n");
}

static void append_verdicts(const firn_job *job, firn_text *page)
{
    const firn_job_iteration *now = firn_job_latest(job);
    firn_text lines = {0};
    for (int c = 0; c < job->class_count; c++) {
        const firn_job_class *figures = &now->classes[c];
        if (firn_share_is_emptied(figures->share, job->class_count))
            firn_text_printf(&lines, "<p>Class %d is %sempty.</p>\n", c + 1,
                             figures->share > 0 ? "nearly " : "");
        else if (figures->alike_class > 0)
            firn_text_printf(&lines, "<p>Class %d is like class %d.</p>\n", c + 1,
                             figures->alike_class);
    }
    if (lines.length > 0)
        firn_text_printf(page,
                         "<section class=\"card\"><h2>Classes that add nothing</h2>\n%s<p "
                         "class=\"note\">The particles may have fewer states than classes. "
                         "<code>--auto_classify</code> finds their number.</p></section>\n",
                         firn_text_string(&lines));
    page->failed |= lines.failed;
    firn_text_free(&lines);
}

void firn_page_states(const firn_job *job, firn_text *page)
{
    if (job->kind != FIRN_JOB_CLASSES_3D || !firn_job_latest(job))
        return;
    if (job->finds_states)
        append_tree(job, page);
    else
        append_verdicts(job, page);
}
