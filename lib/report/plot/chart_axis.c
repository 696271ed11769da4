#include "report/plot/chart_axis.h"

#include <math.h>
#include <stdio.h>

/* Larger values are drawn beyond the edge, so that no difference overflows. */
#define LARGEST 1e100

double firn_bar_spacing(const firn_series *series)
{
    if (series->count < 2)
        return 1;
    double span = fabs(series->x[series->count - 1] - series->x[0]);
    return span > 0 && span < LARGEST ? span / (double)(series->count - 1) : 1;
}

static void include(firn_ticks *ticks, double value)
{
    ticks->low = fmin(ticks->low, fmax(value, -LARGEST));
    ticks->high = fmax(ticks->high, fmin(value, LARGEST));
}

static void find_data_range(const firn_chart *chart, bool vertical, firn_ticks *ticks)
{
    ticks->low = LARGEST;
    ticks->high = -LARGEST;
    for (int s = 0; s < chart->series_count; s++) {
        const firn_series *series = &chart->series[s];
        bool bars = series->kind == FIRN_SERIES_BARS;
        double margin = bars && !vertical ? firn_bar_spacing(series) / 2 : 0;
        if (vertical && (bars || series->kind == FIRN_SERIES_AREA))
            include(ticks, 0);
        for (int64_t i = 0; i < series->count; i++) {
            if (!isfinite(series->x[i]) || !isfinite(series->y[i]))
                continue;
            double value = vertical ? series->y[i] : series->x[i];
            include(ticks, value - margin);
            include(ticks, value + margin);
        }
    }
    if (ticks->low > ticks->high)
        ticks->low = ticks->high = 0;
}

/* The smallest of 1, 2 and 5 times a power of ten that is no less than rough. */
static double round_step(double rough)
{
    double power = pow(10, floor(log10(rough))), lead = rough / power;
    return power * (lead < 1.001 ? 1 : lead < 2.001 ? 2 : lead < 5.001 ? 5 : 10);
}

static void add_linear_ticks(firn_ticks *ticks, double step)
{
    double largest = fmax(fabs(ticks->low), fabs(ticks->high));
    int decimals = (int)fmax(0, -floor(log10(step) + 0.01));
    int digits = (int)fmax(1, floor(log10(largest)) - floor(log10(step) + 0.01) + 1);
    double first = ceil(ticks->low / step - 1e-6);
    for (int i = 0; i < FIRN_MAX_TICKS && (first + i) * step <= ticks->high + 1e-6 * step; i++) {
        double value = (first + i) * step + 0.0; /* never -0 */
        char *label = ticks->labels[i].text;
        if (largest < 1e7 && decimals <= 5)
            snprintf(label, sizeof(firn_phrase), "%.*f", decimals, value);
        else
            snprintf(label, sizeof(firn_phrase), "%.*g", digits < 12 ? digits : 12, value);
        ticks->values[ticks->count++] = value;
    }
}

/* Adds a tick at a resolution, if it keeps that gap to the others. */
static void offer_resolution(firn_ticks *ticks, double angstrom, double power, double gap)
{
    double value = pow(angstrom, -power);
    if (value < ticks->low || value > ticks->high * (1 + 1e-6) || ticks->count == FIRN_MAX_TICKS)
        return;
    for (int i = 0; i < ticks->count; i++)
        if (fabs(value - ticks->values[i]) < gap)
            return;
    int place = ticks->count++;
    for (; place > 0 && ticks->values[place - 1] > value; place--) {
        ticks->values[place] = ticks->values[place - 1];
        ticks->labels[place] = ticks->labels[place - 1];
    }
    ticks->values[place] = value;
    snprintf(ticks->labels[place].text, sizeof(firn_phrase), "%g", angstrom);
}

/* Rounder numbers get their places first. */
static void add_resolution_ticks(firn_ticks *ticks, double power, double gap)
{
    static const double leads[] = {1,   2,   5,   3,   4,   1.5, 7,   6,   8,   2.5, 1.2, 9,
                                   3.5, 1.8, 1.4, 1.6, 4.5, 2.2, 2.8, 1.1, 1.3, 1.7, 1.9};
    static const double decades[] = {10, 1, 100, 1000, 0.1};
    for (size_t l = 0; l < sizeof leads / sizeof *leads; l++)
        for (size_t d = 0; d < sizeof decades / sizeof *decades; d++)
            offer_resolution(ticks, leads[l] * decades[d], power, gap);
    if (ticks->count >= 3 || !(ticks->low > 0))
        return;
    /* A narrow range has few of those. */
    double finest = pow(ticks->high, -1 / power), coarsest = pow(ticks->low, -1 / power);
    double step = round_step(fmax(coarsest - finest, 1e-4 * finest) / 6);
    ticks->count = 0;
    for (int i = 0; i < 8; i++)
        offer_resolution(ticks, (ceil(finest / step) + i) * step, power, gap);
}

void firn_chart_ticks(const firn_chart *chart, bool vertical, double length, firn_ticks *ticks)
{
    const firn_chart_axis *axis = vertical ? &chart->y : &chart->x;
    bool given = axis->low < axis->high && axis->low > -LARGEST && axis->high < LARGEST;
    *ticks = (firn_ticks){.low = axis->low, .high = axis->high};
    if (!given)
        find_data_range(chart, vertical, ticks);
    if (ticks->high - ticks->low <= 1e-9 * fabs(ticks->high) + 1 / LARGEST) {
        bool unit = fabs(ticks->high) < 1e6 / LARGEST || axis->scale == FIRN_SCALE_WHOLE;
        double margin = fmax(unit, 0.1 * fabs(ticks->high));
        ticks->low = ticks->low == 0 ? 0 : ticks->low - margin;
        ticks->high += margin;
    }
    double span = ticks->high - ticks->low;
    if (axis->scale == FIRN_SCALE_RESOLUTION || axis->scale == FIRN_SCALE_RESOLUTION_SQUARED) {
        if (vertical && !given) {
            ticks->low = fmax(ticks->low - 0.1 * span, fmin(ticks->low, 0));
            ticks->high += 0.1 * span;
        }
        add_resolution_ticks(ticks, axis->scale == FIRN_SCALE_RESOLUTION ? 1 : 2,
                             span * (vertical ? 26 : 34) / length);
        return;
    }
    double step = round_step(span * (vertical ? 30 : 48) / length);
    if (axis->scale == FIRN_SCALE_WHOLE)
        step = fmax(step, 1);
    if (vertical && !given) {
        ticks->low = step * floor(ticks->low / step + 1e-6);
        ticks->high = step * ceil(ticks->high / step - 1e-6);
    }
    add_linear_ticks(ticks, step);
}

void firn_chart_histogram(const double *values, int64_t count, int bin_count, double *centres,
                          double *heights)
{
    firn_series series = {.count = count, .x = values, .y = values};
    firn_ticks range;
    find_data_range(&(firn_chart){.series = &series, .series_count = 1}, false, &range);
    double width = (range.high - range.low) / bin_count;
    if (!(width > 0)) {
        width = 1;
        range.low -= floor(bin_count / 2.0) + 0.5;
    }
    for (int bin = 0; bin < bin_count; bin++) {
        centres[bin] = range.low + (bin + 0.5) * width;
        heights[bin] = 0;
    }
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            heights[(int)fmax(0, fmin((values[i] - range.low) / width, bin_count - 1))]++;
}
