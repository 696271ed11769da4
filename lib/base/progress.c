#include "base/progress.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

enum { BAR_WIDTH = 24 };

static const double REDRAW_S = 0.25;
static const double FIRST_LINE_S = 10;
static const double LONGEST_SILENCE_S = 45;

void firn_progress_start(firn_progress *progress, const char *label, int64_t total)
{
    progress->label = label;
    progress->total = total;
    progress->start_s = firn_clock_seconds();
    progress->done = 0;
    progress->next_report_s = firn_log_is_terminal() ? REDRAW_S : FIRST_LINE_S;
    progress->shown = false;
}

static void show(const firn_progress *progress, double elapsed_s, bool as_bar)
{
    int64_t done = progress->done;
    double fraction = progress->total > 0 ? fmin(1, (double)done / (double)progress->total) : 0;
    int percent = (int)(100 * fraction);
    char left[64] = "";
    if (fraction > 0)
        snprintf(left, sizeof left, ", about %s left",
                 firn_describe_duration(elapsed_s * (1 - fraction) / fraction).text);

    if (as_bar) {
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '.', BAR_WIDTH);
        memset(bar, '#', (size_t)(BAR_WIDTH * fraction));
        firn_log_transient(" %s [%s] %d%%%s", progress->label, bar, percent, left);
    } else {
        firn_log_line(" %s: %d%% after %s%s", progress->label, percent,
                      firn_describe_duration(elapsed_s).text, left);
    }
}

static void report_if_due(firn_progress *progress)
{
    double elapsed_s = firn_clock_seconds() - progress->start_s;
    double due_s = progress->next_report_s;
    if (elapsed_s < due_s)
        return;
    bool as_bar = firn_log_is_terminal();
    double next_s = elapsed_s + (as_bar ? REDRAW_S : fmin(2 * elapsed_s, LONGEST_SILENCE_S));
    /* Of the threads that find a report due, one wins. */
    if (!atomic_compare_exchange_strong(&progress->next_report_s, &due_s, next_s))
        return;
    progress->shown = true;
    show(progress, elapsed_s, as_bar);
}

void firn_progress_add(firn_progress *progress, int64_t count)
{
    progress->done += count;
    report_if_due(progress);
}

void firn_progress_set(firn_progress *progress, int64_t done)
{
    progress->done = done;
    report_if_due(progress);
}

void firn_progress_finish(firn_progress *progress)
{
    if (progress->shown)
        firn_log_line(" %s: %s after %s", progress->label,
                      progress->done < progress->total ? "stopped" : "done",
                      firn_describe_duration(firn_clock_seconds() - progress->start_s).text);
}
