/* The charts of a classification or refinement. */
#include <math.h>
#include <stddef.h>

#include "report/page/parts.h"

enum { MOST_SERIES = 40, MOST_POINTS = 256 };

/* The curves of one chart at a time. Longer runs and spectra are thinned out evenly. */
typedef struct {
    const firn_job *job;
    firn_text *page;
    int count, point_count;
    int source[MOST_POINTS]; /* each point's iteration or shell, as an index */
    double x[MOST_POINTS], y[MOST_SERIES][MOST_POINTS];
    firn_phrase names[MOST_SERIES];
    firn_series series[MOST_SERIES];
    firn_chart_axis axis;
} curve_set;

static void begin(curve_set *s, int length, firn_chart_axis axis)
{
    s->count = 0;
    s->axis = axis;
    s->point_count = length < MOST_POINTS ? length : MOST_POINTS;
    for (int i = 0; i < s->point_count; i++)
        s->source[i] = i == 0 ? 0 : (int)((int64_t)i * (length - 1) / (s->point_count - 1));
}

static void begin_iterations(curve_set *s)
{
    const firn_job *job = s->job;
    double last = fmax(job->last_iteration, firn_job_latest(job)->number);
    double first = fmin(job->iterations[0].number, last - 1);
    begin(s, job->iteration_count,
          (firn_chart_axis){"Iteration", FIRN_SCALE_WHOLE, fmax(first, 0), fmax(last, 1)});
    for (int i = 0; i < s->point_count; i++)
        s->x[i] = job->iterations[s->source[i]].number;
}

static void begin_shells(curve_set *s)
{
    begin(s, firn_job_shell_count(s->job),
          (firn_chart_axis){"Resolution (Å)", FIRN_SCALE_RESOLUTION, 0,
                            0.5 / s->job->pixel_angstrom});
    for (int i = 0; i < s->point_count; i++)
        s->x[i] = s->source[i] / (s->job->box_px * s->job->pixel_angstrom);
}

/* Gives the values to fill in. The name is a format for the number, or NULL. */
static double *add_series(curve_set *s, firn_series_kind kind, int colour, const char *name,
                          int number)
{
    int index = s->count++;
    s->names[index] = firn_page_number(name ? name : "%.0f", number);
    if (kind == FIRN_SERIES_MARKED && s->point_count > 30)
        kind = FIRN_SERIES_LINE;
    s->series[index] = (firn_series){
        name ? s->names[index].text : NULL, kind, colour, s->point_count, s->x, s->y[index], NULL};
    return s->y[index];
}

/* Leaves out a chart with no course to show. */
static void finish(curve_set *s, const char *title, firn_chart_axis y, const firn_guide *guides,
                   int guide_count)
{
    bool has_points = false;
    for (int k = 0; k < s->count; k++)
        for (int i = 0; i < s->point_count; i++)
            has_points |= isfinite(s->y[k][i]) != 0;
    if (has_points && s->point_count > 1)
        firn_page_chart(s->page, title,
                        &(firn_chart){NULL, s->axis, y, s->series, s->count, guides, guide_count});
}

static const firn_job_iteration *iteration_at(const curve_set *s, int point)
{
    return &s->job->iterations[s->source[point]];
}

static bool has_colours_for_classes(const firn_job *job)
{
    return job->class_count <= FIRN_CHART_COLOURS;
}

static const char *class_name(const firn_job *job)
{
    const char *name = job->of_bodies ? "Body %.0f" : "Class %.0f";
    return job->class_count == 1 ? NULL : job->class_count <= 4 ? name : "%.0f";
}

/* The top of an axis from zero for the curves so far. */
static double top_of(const curve_set *s)
{
    double top = 0;
    for (int k = 0; k < s->count; k++)
        for (int i = 0; i < s->point_count; i++)
            top = fmax(top, s->y[k][i]);
    return top > 0 ? 1.06 * top : 1;
}

static void draw_resolution(curve_set *s)
{
    const firn_job *job = s->job;
    begin_iterations(s);
    bool by_class = job->class_count > 1 && has_colours_for_classes(job) &&
                    (job->kind == FIRN_JOB_CLASSES_3D || job->of_bodies);
    for (int c = 0; c < (by_class ? job->class_count : 1); c++) {
        double *y =
            add_series(s, FIRN_SERIES_MARKED, c + 1, by_class ? class_name(job) : NULL, c + 1);
        for (int i = 0; i < s->point_count; i++)
            y[i] = 1 / (by_class ? iteration_at(s, i)->classes[c].resolution_angstrom
                                 : iteration_at(s, i)->resolution_angstrom);
    }
    firn_guide nyquist = {"Nyquist", false, 0.5 / job->pixel_angstrom};
    finish(s,
           firn_job_latest(job)->joined ? "Resolution <small>at FSC 0.5; the last at 0.143</small>"
                                        : "Resolution",
           (firn_chart_axis){.label = "Resolution (Å)", .scale = FIRN_SCALE_RESOLUTION}, &nyquist,
           1);
}

/* Stacked, with the first class on top. Of many classes, neighbours share a band. */
static void draw_shares(curve_set *s)
{
    const firn_job *job = s->job;
    int band = (job->class_count + MOST_SERIES - 1) / MOST_SERIES;
    begin_iterations(s);
    for (int first = 0; first < job->class_count; first += band) {
        double *y = add_series(s, FIRN_SERIES_AREA, 0,
                               has_colours_for_classes(job) ? class_name(job) : NULL, first + 1);
        for (int i = 0; i < s->point_count; i++) {
            y[i] = 0;
            for (int c = first; c < job->class_count; c++)
                y[i] += 100 * iteration_at(s, i)->classes[c].share;
        }
    }
    finish(s, "Class shares", (firn_chart_axis){.label = "% of particles", .high = 100}, NULL, 0);
}

/* offset is that of a double in firn_job_iteration. */
static void add_figure(curve_set *s, const char *name, size_t offset, double factor)
{
    double *y = add_series(s, FIRN_SERIES_MARKED, 0, name, 0);
    for (int i = 0; i < s->point_count; i++)
        y[i] = factor * *(const double *)((const char *)iteration_at(s, i) + offset);
}

static void draw_class_changes(curve_set *s)
{
    begin_iterations(s);
    add_figure(s, NULL, offsetof(firn_job_iteration, class_change), 100);
    finish(s, "Particles that changed class",
           (firn_chart_axis){.label = "% of particles", .high = top_of(s)}, NULL, 0);
}

static void draw_angles(curve_set *s)
{
    begin_iterations(s);
    add_figure(s, "Mean change", offsetof(firn_job_iteration, change_deg), 1);
    add_figure(s, "Estimated accuracy", offsetof(firn_job_iteration, accuracy_deg), 1);
    /* The first change is from angles that may be arbitrary, and would flatten the rest. */
    for (int i = 0; i < s->point_count && s->x[i] <= 1; i++)
        s->y[0][i] = NAN;
    finish(s, "Angles", (firn_chart_axis){.label = "Degrees", .high = top_of(s)}, NULL, 0);
}

static void draw_certainty(curve_set *s)
{
    begin_iterations(s);
    add_figure(s, NULL, offsetof(firn_job_iteration, average_pmax), 1);
    finish(s, "Certainty of the assignments",
           (firn_chart_axis){.label = "Mean best probability", .high = 1}, NULL, 0);
}

static void draw_likelihood(curve_set *s)
{
    begin_iterations(s);
    add_figure(s, NULL, offsetof(firn_job_iteration, log_likelihood), 1e-6);
    finish(s, "Log-likelihood <small>comparable only at one image size</small>",
           (firn_chart_axis){.label = "Millions"}, NULL, 0);
}

static void draw_helix(curve_set *s, bool twist)
{
    begin_iterations(s);
    for (int c = 0; c < s->job->class_count && c < FIRN_CHART_COLOURS; c++) {
        double *y = add_series(s, FIRN_SERIES_MARKED, 0, class_name(s->job), c + 1);
        for (int i = 0; i < s->point_count; i++) {
            const firn_job_class *figures = &iteration_at(s, i)->classes[c];
            y[i] = twist ? figures->twist_deg : figures->rise_angstrom;
        }
    }
    finish(s, twist ? "Helical twist" : "Helical rise",
           (firn_chart_axis){.label = twist ? "Degrees" : "Å"}, NULL, 0);
}

/* Shells beyond the size in use hold zeros, or RELION's floor of 0.001. */
static void add_fsc(curve_set *s, const firn_job_iteration *iteration, int body,
                    firn_series_kind kind, int colour)
{
    int end = firn_job_shell_count(s->job);
    const double *fsc = iteration->fsc + (ptrdiff_t)body * end;
    while (end > 0 && fabs(fsc[end - 1]) <= 0.001)
        end--;
    if (end < 2 || iteration->number == 0)
        return;
    double *y = s->job->of_bodies
                    ? add_series(s, kind, colour, class_name(s->job), body + 1)
                    : add_series(s, kind, colour, "Iteration %.0f", iteration->number);
    for (int i = 0; i < s->point_count; i++)
        y[i] = s->source[i] <= end ? fsc[s->source[i]] : NAN;
}

static void draw_fsc(curve_set *s)
{
    const firn_job *job = s->job;
    const firn_job_iteration *now = firn_job_latest(job);
    begin_shells(s);
    if (job->iteration_count > 4 && !job->of_bodies)
        add_fsc(s, &job->iterations[job->iteration_count / 4], 0, FIRN_SERIES_DASHED,
                FIRN_CHART_GREY);
    if (job->iteration_count > 1 && !job->of_bodies)
        add_fsc(s, &job->iterations[(job->iteration_count - 1) / 2], 0, FIRN_SERIES_DASHED, 2);
    for (int b = 0; b < firn_job_fsc_count(job) && b < FIRN_CHART_COLOURS; b++)
        add_fsc(s, now, b, FIRN_SERIES_LINE, b + 1);
    firn_phrase resolution = firn_page_angstrom(now->resolution_angstrom);
    const firn_guide guides[] = {{"0.143", false, 0.143},
                                 {"0.5", false, 0.5},
                                 {resolution.text, true, 1 / now->resolution_angstrom}};
    finish(s, "FSC between the half maps",
           (firn_chart_axis){.label = "FSC", .low = -0.1, .high = 1.02}, guides, 3);
}

static void draw_signal(curve_set *s)
{
    const firn_job *job = s->job;
    if (!has_colours_for_classes(job) || firn_job_latest(job)->number == 0)
        return;
    begin_shells(s);
    for (int c = 0; c < job->class_count; c++) {
        double *y = add_series(s, FIRN_SERIES_LINE, 0, class_name(job), c + 1);
        for (int i = 0; i < s->point_count; i++) {
            double ssnr = job->ssnr[c * firn_job_shell_count(job) + s->source[i]];
            y[i] = ssnr > 1e-3 && i > 0 ? log10(ssnr) : NAN;
        }
    }
    finish(s, "Signal to noise", (firn_chart_axis){.label = "log₁₀ SSNR"},
           &(firn_guide){"SSNR = 1", false, 0}, 1);
}

void firn_page_progress_charts(const firn_job *job, firn_text *page)
{
    curve_set *s = &(curve_set){.job = job, .page = page};
    draw_resolution(s);
    if (job->class_count > 1 && !job->of_bodies) {
        draw_shares(s);
        draw_class_changes(s);
    } else {
        (job->kind == FIRN_JOB_REFINEMENT ? draw_fsc : draw_signal)(s);
        draw_angles(s);
    }
}

void firn_page_detail_charts(const firn_job *job, firn_text *page)
{
    curve_set *s = &(curve_set){.job = job, .page = page};
    if (job->class_count == 1 && job->pictures && job->pictures->views.length > 0) {
        firn_text_printf(page, "<section class=\"card\">");
        firn_page_views(page, &job->pictures->views);
        firn_text_printf(page, "</section>\n");
    }
    draw_likelihood(s);
    if (job->class_count > 1 && job->kind != FIRN_JOB_CLASSES_2D)
        draw_signal(s);
    else
        draw_certainty(s);
    if (job->class_count > 1 && !job->of_bodies)
        draw_angles(s);
    else if (job->class_count == 1 && job->kind == FIRN_JOB_REFINEMENT)
        draw_signal(s);
    draw_helix(s, true);
    draw_helix(s, false);
}
