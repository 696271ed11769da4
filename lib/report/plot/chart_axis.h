/* The range and the ticks of a chart's axis. */
#ifndef FIRN_REPORT_PLOT_CHART_AXIS_H
#define FIRN_REPORT_PLOT_CHART_AXIS_H

#include "report/plot/chart.h"

enum { FIRN_MAX_TICKS = 24 };

typedef struct {
    double low, high; /* finite, and low < high */
    int count;
    double values[FIRN_MAX_TICKS]; /* rising, within the range */
    firn_phrase labels[FIRN_MAX_TICKS];
} firn_ticks;

/* Finds round ticks that leave room for their labels on an axis of that length, in points. */
void firn_chart_ticks(const firn_chart *chart, bool vertical, double length, firn_ticks *ticks);

/* The distance between the bars of a series. */
double firn_bar_spacing(const firn_series *series);

#endif
