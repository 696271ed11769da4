#include "tools/ctf_refine/plots.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "report/plot/chart.h"

enum { POINTS = 60, DIRECTIONS = 4, DRAWN_MICROGRAPHS = 50 };
enum { MOST_PAGES = 10 + 2 * FIRN_CTF_DRAWN_GROUPS + DRAWN_MICROGRAPHS };

typedef struct {
    char title[200];
    firn_series series[DIRECTIONS];
    double *numbers;
} page;

typedef struct {
    const firn_ctf_input *input;
    int count;
    firn_chart charts[MOST_PAGES];
    page pages[MOST_PAGES];
    firn_status status;
    firn_error *err;
} book;

/* A page with one series, whose x and y are the first two of so many columns. NULL on failure. */
static page *add_page(book *b, firn_chart chart, firn_series_kind kind, int64_t length, int columns)
{
    page *p = &b->pages[b->count];
    if (b->status == FIRN_OK)
        b->status = FIRN_ALLOCATE(p->numbers, length * columns, b->err);
    if (b->status != FIRN_OK)
        return NULL;
    snprintf(p->title, sizeof p->title, "%s", chart.title);
    p->series[0] =
        (firn_series){.kind = kind, .count = length, .x = p->numbers, .y = p->numbers + length};
    chart.title = p->title;
    chart.series = p->series;
    chart.series_count += chart.series_count == 0;
    b->charts[b->count++] = chart;
    return p;
}

static void draw_fsc(book *b)
{
    static const firn_guide least = {"Least that is used", false, FIRN_CTF_LEAST_FSC};
    int shells = b->input->box_px / 2 + 1;
    page *p = add_page(b,
                       (firn_chart){.title = "FSC of the half maps",
                                    .x = {"Resolution (Å)", FIRN_SCALE_RESOLUTION},
                                    .y = {"Corrected FSC"},
                                    .guides = &least,
                                    .guide_count = 1},
                       FIRN_SERIES_LINE, shells, 2);
    for (int j = 0; p && j < shells; j++) {
        p->numbers[j] = j / (b->input->box_px * b->input->pixel_angstrom);
        p->numbers[shells + j] = b->input->fsc[j];
    }
}

/* ---- Particles ---- */

static void draw_histogram(book *b, const char *title, const char *label, const double *values)
{
    page *p = add_page(b, (firn_chart){.title = title, .x = {label}, .y = {"Particles"}},
                       FIRN_SERIES_BARS, POINTS, 2);
    if (p)
        firn_chart_histogram(values, b->input->particles->count, POINTS, p->numbers,
                             p->numbers + POINTS);
}

static void draw_column(book *b, const char *title, const char *label)
{
    draw_histogram(b, title, label, firn_table_reals(b->input->particles->table, label));
}

static void draw_micrograph(book *b, const char *name, int64_t first, int64_t count)
{
    const firn_table *table = b->input->particles->table;
    const double *u = firn_table_reals(table, "rlnDefocusU") + first;
    const double *v = firn_table_reals(table, "rlnDefocusV") + first;
    page *p = add_page(b, (firn_chart){.title = name, .x = {"x (pixels)"}, .y = {"y (pixels)"}},
                       FIRN_SERIES_POINTS, count, 3);
    if (!p)
        return;
    double low = INFINITY, high = -INFINITY, *shade = p->numbers + 2 * count;
    for (int64_t i = 0; i < count; i++) {
        shade[i] = (u[i] + v[i]) / 2;
        low = fmin(low, shade[i]);
        high = fmax(high, shade[i]);
    }
    for (int64_t i = 0; i < count; i++)
        shade[i] = high > low ? (shade[i] - low) / (high - low) : 0;
    p->series[0].x = firn_table_reals(table, "rlnCoordinateX") + first;
    p->series[0].y = firn_table_reals(table, "rlnCoordinateY") + first;
    p->series[0].shade = shade;
    snprintf(p->title, sizeof p->title, "%s: defocus %.0f (blue) to %.0f Å",
             name + firn_path_folder_length(name), low, high);
}

static void draw_micrographs(book *b)
{
    const firn_particles *particles = b->input->particles;
    const char *const *names = firn_table_texts(particles->table, "rlnMicrographName");
    if (!names || !firn_table_has(particles->table, "rlnCoordinateX") ||
        !firn_table_has(particles->table, "rlnCoordinateY"))
        return;
    int64_t end = 0;
    for (int drawn = 0; drawn < DRAWN_MICROGRAPHS && end < particles->count; drawn++) {
        int64_t first = end;
        while (end < particles->count && strcmp(names[end], names[first]) == 0)
            end++;
        draw_micrograph(b, names[first], first, end - first);
    }
}

/* ---- Optics groups ---- */

static void draw_phases(book *b, int g, bool odd)
{
    static const char *const names[DIRECTIONS] = {"Along x", "At 45°", "Along y", "At 135°"};
    const firn_ctf_input *input = b->input;
    const firn_optics_group *group = &input->particles->optics[g];
    int last = input->box_px / 2;
    while (last > 1 && input->fsc[last] < FIRN_CTF_LEAST_FSC)
        last--;
    page *p = add_page(b,
                       (firn_chart){.title = "",
                                    .x = {"Resolution (Å)", FIRN_SCALE_RESOLUTION},
                                    .y = {"Phase (radians)"},
                                    .series_count = DIRECTIONS},
                       FIRN_SERIES_LINE, POINTS, 1 + DIRECTIONS);
    if (!p)
        return;
    snprintf(p->title, sizeof p->title, "%s of optics group %d",
             odd ? "Beam tilt and odd aberrations" : "Even aberrations", g + 1);
    for (int d = 0; d < DIRECTIONS; d++) {
        double *phases = p->numbers + (1 + d) * POINTS, angle = d * FIRN_PI / DIRECTIONS;
        p->series[d] =
            (firn_series){.name = names[d], .count = POINTS, .x = p->numbers, .y = phases};
        for (int i = 0; i < POINTS; i++) {
            double s = last / (input->box_px * input->pixel_angstrom) * i / (POINTS - 1);
            p->numbers[i] = s;
            phases[i] = (odd ? firn_odd_phase_rad : firn_even_phase_rad)(group, s * cos(angle),
                                                                         s * sin(angle));
        }
    }
}

static void draw_groups(book *b, bool tilts)
{
    const firn_particles *particles = b->input->particles;
    int count = particles->optics_count;
    firn_chart tilt = {
        .title = "Beam tilt of the optics groups", .x = {"x (mrad)"}, .y = {"y (mrad)"}};
    firn_chart stretch = {.title = "Anisotropic magnification",
                          .x = {"Optics group", FIRN_SCALE_WHOLE},
                          .y = {"Anisotropy (%)"}};
    page *p = add_page(b, tilts ? tilt : stretch, tilts ? FIRN_SERIES_POINTS : FIRN_SERIES_BARS,
                       count, 2);
    for (int g = 0; p && g < count; g++) {
        const firn_optics_group *group = &particles->optics[g];
        p->numbers[g] = tilts ? group->beam_tilt_x_mrad : g + 1;
        p->numbers[count + g] =
            tilts ? group->beam_tilt_y_mrad : 100 * firn_ctf_stretch(&group->geometry).anisotropy;
    }
}

static void draw(const firn_ctf_request *request, book *b)
{
    draw_fsc(b);
    if (request->magnification.wanted)
        draw_groups(b, false);
    if (request->odd.wanted)
        draw_groups(b, true);
    for (int g = 0; g < b->input->particles->optics_count && g < FIRN_CTF_DRAWN_GROUPS; g++) {
        if (request->odd.wanted)
            draw_phases(b, g, true);
        if (request->even.wanted)
            draw_phases(b, g, false);
    }
    if (request->defocus.phase_shift != FIRN_CTF_FIXED)
        draw_column(b, "Phase shifts", "rlnPhaseShift");
    if (request->defocus.spherical_aberration != FIRN_CTF_FIXED)
        draw_column(b, "Spherical aberrations", "rlnSphericalAberration");
    if (request->envelope.scope != FIRN_CTF_FIXED) {
        draw_column(b, "B-factors", "rlnCtfBfactor");
        draw_column(b, "Scales", "rlnCtfScalefactor");
    }
    if (request->defocus.defocus != FIRN_CTF_FIXED) {
        draw_histogram(b, "Changes of defocus", "Change (Å)", b->input->defocus_change_angstrom);
        draw_micrographs(b);
    }
}

firn_status firn_ctf_write_plots(const firn_ctf_request *request, const firn_ctf_input *input,
                                 const char *path, firn_error *err)
{
    book *b = NULL;
    FIRN_TRY(FIRN_ALLOCATE(b, 1, err));
    b->input = input;
    b->err = err;
    draw(request, b);
    firn_status status = b->status;
    if (status == FIRN_OK)
        status = firn_charts_write_pdf(b->charts, b->count, path, err);
    for (int i = 0; i < b->count; i++)
        free(b->pages[i].numbers);
    free(b);
    return status;
}
