/* Lays a chart out and draws it on a canvas. */
#include <math.h>
#include <string.h>

#include "report/plot/canvas.h"
#include "report/plot/chart_axis.h"
#include "report/plot/ramp.h"

enum { FONT = 13, LEGEND_ROW = 18, LEGEND_ROWS = 3, KEY_WIDTH = 16, SHADES = 16 };

static const firn_ink text_ink = {0x000000, FIRN_INK_TEXT, 0};
static const firn_ink faint_ink = {0x555555, FIRN_INK_FAINT, 0};
static const firn_ink grid_ink = {0xE2E2E2, FIRN_INK_GRID, 0};

typedef struct {
    const firn_chart *chart;
    const firn_canvas *canvas;
    firn_text *text;
    firn_frame frame;
    firn_ticks x, y;
} drawing;

static firn_ink series_ink(const firn_chart *chart, int index)
{
    static const uint32_t palette[FIRN_CHART_COLOURS] = {0x2470C8, 0xE8821E, 0x1FA074, 0xD2455A,
                                                         0x8A63C8, 0x3FB4D8, 0xC9A818, 0xD878B4,
                                                         0x94684A, 0x7C9A38};
    int colour = chart->series[index].colour;
    if (colour < 0)
        return (firn_ink){.rgb = 0x8C949E};
    int number = (colour ? colour - 1 : index) % FIRN_CHART_COLOURS;
    return (firn_ink){.rgb = palette[number], .number = number + 1};
}

static double place_x(const drawing *d, double x)
{
    return d->frame.left +
           (x - d->x.low) / (d->x.high - d->x.low) * (d->frame.right - d->frame.left);
}

static double place_y(const drawing *d, double y)
{
    return d->frame.bottom -
           (y - d->y.low) / (d->y.high - d->y.low) * (d->frame.bottom - d->frame.top);
}

static void draw_segment(const drawing *d, firn_pen pen, firn_frame ends)
{
    d->canvas->begin(d->text, pen);
    d->canvas->point(d->text, ends.left, ends.top, false);
    d->canvas->point(d->text, ends.right, ends.bottom, true);
    d->canvas->end(d->text, pen);
}

/* Shrinks words that are wider than the room. */
static void draw_words(const drawing *d, double x, double y, firn_lettering style, double room,
                       const char *words)
{
    if (!words || !*words)
        return;
    style.size = fmin(style.size, fmax(5, floor(room / firn_lettering_width(words, 1))));
    d->canvas->write(d->text, x, y, style, words);
}

/* Returns the legend's height. Entries beyond its last row are left out. */
static double draw_legend(const drawing *d, double top)
{
    double x = d->frame.left;
    int rows = 0;
    for (int s = 0; s < d->chart->series_count; s++) {
        const firn_series *series = &d->chart->series[s];
        if (!series->name)
            continue;
        double width = KEY_WIDTH + 6 + firn_lettering_width(series->name, FONT);
        if (rows == 0 || x + width > d->frame.right) {
            if (rows == LEGEND_ROWS)
                break;
            rows++;
            x = d->frame.left;
        }
        double y = top + (rows - 0.5) * LEGEND_ROW;
        bool line = series->kind < FIRN_SERIES_POINTS;
        firn_pen pen = {series_ink(d->chart, s), line ? 2 : 8, series->kind == FIRN_SERIES_DASHED};
        draw_segment(d, pen, (firn_frame){x + (line ? 0 : 11), y, x + KEY_WIDTH - !line * 4, y});
        draw_words(d, x + KEY_WIDTH + 5, y + 4.5, (firn_lettering){.ink = text_ink, .size = FONT},
                   d->frame.right - x - KEY_WIDTH, series->name);
        x += width + 14;
    }
    return rows * LEGEND_ROW;
}

static void draw_axes(const drawing *d)
{
    const firn_frame *f = &d->frame;
    firn_pen grid = {.ink = grid_ink, .width = 1};
    firn_lettering style = {.ink = faint_ink, .size = FONT, .anchor = 0.5};
    for (int i = 0; i < d->x.count; i++) {
        double x = place_x(d, d->x.values[i]);
        draw_segment(d, grid, (firn_frame){x, f->top, x, f->bottom + 4});
        draw_words(d, x, f->bottom + 18, style, 50, d->x.labels[i].text);
    }
    draw_words(d, (f->left + f->right) / 2, f->bottom + 37, style, f->right - f->left,
               d->chart->x.label);
    style.anchor = 1;
    for (int i = 0; i < d->y.count; i++) {
        double y = place_y(d, d->y.values[i]);
        draw_segment(d, grid, (firn_frame){f->left - 4, y, f->right, y});
        draw_words(d, f->left - 7, y + 4.5, style, f->left - 24, d->y.labels[i].text);
    }
    style.anchor = 0.5;
    style.upward = true;
    draw_words(d, 14, (f->top + f->bottom) / 2, style, f->bottom - f->top, d->chart->y.label);
    draw_segment(d, (firn_pen){.ink = faint_ink, .width = 1},
                 (firn_frame){f->left, f->bottom, f->right, f->bottom});
}

static bool is_finite(const firn_series *series, int64_t i)
{
    return i >= 0 && i < series->count && isfinite(series->x[i]) && isfinite(series->y[i]);
}

/* A line, or with a pen that fills, the area below it. */
static void draw_curve(const drawing *d, const firn_series *series, firn_pen pen)
{
    bool area = pen.width == 0;
    d->canvas->begin(d->text, pen);
    for (int64_t i = 0; i < series->count; i++) {
        if (!is_finite(series, i))
            continue;
        double x = place_x(d, series->x[i]), y = place_y(d, series->y[i]);
        if (!is_finite(series, i - 1))
            d->canvas->point(d->text, x, area ? place_y(d, 0) : y, false);
        d->canvas->point(d->text, x, y, true);
        if (area && !is_finite(series, i + 1))
            d->canvas->point(d->text, x, place_y(d, 0), true);
    }
    d->canvas->end(d->text, pen);
}

static void draw_bars(const drawing *d, const firn_series *series, firn_pen pen)
{
    double half = 0.44 * firn_bar_spacing(series), base = place_y(d, 0);
    d->canvas->begin(d->text, pen);
    for (int64_t i = 0; i < series->count; i++) {
        if (!is_finite(series, i))
            continue;
        double left = place_x(d, series->x[i] - half), right = place_x(d, series->x[i] + half);
        d->canvas->point(d->text, left, base, false);
        d->canvas->point(d->text, left, place_y(d, series->y[i]), true);
        d->canvas->point(d->text, right, place_y(d, series->y[i]), true);
        d->canvas->point(d->text, right, base, true);
    }
    d->canvas->end(d->text, pen);
}

/* Each cell of 2 x 2 points shows the last dot that falls in it, which bounds the file's size. */
static void draw_dots(const drawing *d, const firn_series *series, firn_pen pen)
{
    enum { COLUMNS = FIRN_CANVAS_WIDTH / 2, ROWS = FIRN_CANVAS_HEIGHT / 2 };
    struct {
        uint8_t shade, within; /* from 1; the quarters of a point in x and in y */
    } cells[ROWS * COLUMNS];
    memset(cells, 0, sizeof cells);
    for (int64_t i = 0; i < series->count; i++) {
        double x = 4 * place_x(d, series->x[i]) + 0.5, y = 4 * place_y(d, series->y[i]) + 0.5;
        if (!(x >= 0 && x < 8 * COLUMNS && y >= 0 && y < 8 * ROWS))
            continue;
        int cell = (int)y / 8 * COLUMNS + (int)x / 8;
        double shade = series->shade ? fmin(fmax(series->shade[i], 0), 1) : 0;
        cells[cell].shade = (uint8_t)(1 + lround(shade * (SHADES - 1)));
        cells[cell].within = (uint8_t)((int)y % 8 * 8 + (int)x % 8);
    }
    for (int shade = 0; shade < (series->shade ? SHADES : 1); shade++) {
        if (series->shade)
            pen.ink =
                (firn_ink){.rgb = firn_ramp_rgb(FIRN_RAMP_DARK_LIGHT, shade / (SHADES - 1.0))};
        d->canvas->begin(d->text, pen);
        for (int cell = 0; cell < ROWS * COLUMNS; cell++) {
            if (cells[cell].shade != shade + 1)
                continue;
            int x = cell % COLUMNS * 8 + cells[cell].within % 8;
            int y = cell / COLUMNS * 8 + cells[cell].within / 8;
            d->canvas->point(d->text, x / 4.0, y / 4.0, false);
            d->canvas->point(d->text, x / 4.0 + 0.1, y / 4.0, true);
        }
        d->canvas->end(d->text, pen);
    }
}

static void draw_series(const drawing *d, int index)
{
    const firn_series *series = &d->chart->series[index];
    firn_ink ink = series_ink(d->chart, index);
    if (series->kind == FIRN_SERIES_BARS)
        draw_bars(d, series, (firn_pen){.ink = ink});
    else if (series->kind == FIRN_SERIES_AREA)
        draw_curve(d, series, (firn_pen){.ink = ink});
    else if (series->kind == FIRN_SERIES_POINTS)
        draw_dots(d, series, (firn_pen){.ink = ink, .width = series->count > 500 ? 3 : 5});
    else if (series->kind == FIRN_SERIES_DASHED)
        draw_curve(d, series, (firn_pen){.ink = ink, .width = 1.5, .dashed = true});
    else
        draw_curve(d, series, (firn_pen){.ink = ink, .width = 2});
    if (series->kind == FIRN_SERIES_MARKED)
        draw_dots(d, series, (firn_pen){.ink = ink, .width = 5.5});
}

static void draw_guide(const drawing *d, const firn_guide *guide)
{
    const firn_frame *f = &d->frame;
    const firn_ticks *ticks = guide->vertical ? &d->x : &d->y;
    if (!(guide->value >= ticks->low && guide->value <= ticks->high))
        return;
    firn_pen pen = {.ink = faint_ink, .width = 1, .dashed = true};
    firn_lettering style = {.ink = text_ink, .size = FONT};
    double room = (f->right - f->left) / 2;
    if (guide->vertical) {
        double x = place_x(d, guide->value);
        style.anchor = guide->label && x + firn_lettering_width(guide->label, FONT) + 5 > f->right;
        draw_segment(d, pen, (firn_frame){x, f->top, x, f->bottom});
        draw_words(d, x + (style.anchor ? -5 : 5), (f->top + f->bottom) / 2 - 30, style, room,
                   guide->label);
    } else {
        double y = place_y(d, guide->value);
        draw_segment(d, pen, (firn_frame){f->left, y, f->right, y});
        draw_words(d, f->left + 5, y < f->top + 16 ? y + 15 : y - 5, style, room, guide->label);
    }
}

void firn_chart_draw(const firn_chart *chart, const firn_canvas *canvas, firn_text *text)
{
    drawing d = {.chart = chart, .canvas = canvas, .text = text};
    d.frame = (firn_frame){.right = FIRN_CANVAS_WIDTH - 16, .bottom = FIRN_CANVAS_HEIGHT - 44};
    firn_chart_ticks(chart, true, d.frame.bottom - 40, &d.y);
    double widest = 16;
    for (int i = 0; i < d.y.count; i++)
        widest = fmax(widest, firn_lettering_width(d.y.labels[i].text, FONT));
    d.frame.left = ceil(30 + fmin(widest, 60));
    firn_chart_ticks(chart, false, d.frame.right - d.frame.left, &d.x);

    draw_words(&d, FIRN_CANVAS_WIDTH / 2.0, 20,
               (firn_lettering){.ink = text_ink, .size = FONT + 2, .anchor = 0.5},
               FIRN_CANVAS_WIDTH - 16, chart->title);
    double top = chart->title ? 28 : 0;
    d.frame.top = top + draw_legend(&d, top) + 10;
    draw_axes(&d);
    canvas->clip(text, &(firn_frame){d.frame.left - 3, d.frame.top - 3, d.frame.right + 3,
                                     d.frame.bottom + 3});
    for (int s = 0; s < chart->series_count; s++)
        draw_series(&d, s);
    canvas->clip(text, NULL);
    for (int g = 0; g < chart->guide_count; g++)
        draw_guide(&d, &chart->guides[g]);
}
