/* Progress through a long stage.
 *
 * A terminal shows a bar with the time left. A log file gets a plain line after 10 s, after 30 s
 * and then every 45 s, so a quick stage adds nothing to it. Lines are written by the calls below,
 * so call one of them every few seconds, even with no new work done.
 *
 * A firn_progress lives on the caller's stack and needs no release. Any thread may update it. */
#ifndef FIRN_BASE_PROGRESS_H
#define FIRN_BASE_PROGRESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *label;
    int64_t total;
    double start_s;
    _Atomic int64_t done;
    _Atomic double next_report_s; /* since the start */
    atomic_bool shown;
} firn_progress;

/* Borrows label, such as "Expectation", until the finish. */
void firn_progress_start(firn_progress *progress, const char *label, int64_t total);

/* Counts further finished items. */
void firn_progress_add(firn_progress *progress, int64_t count);

/* Sets the number of finished items. */
void firn_progress_set(firn_progress *progress, int64_t done);

/* Writes a closing line with the time taken, if any progress was shown. */
void firn_progress_finish(firn_progress *progress);

#endif
