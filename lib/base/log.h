/* What a program tells its user while it runs.
 *
 * Each call writes one whole line (give no final newline) and flushes it, so any thread may log.
 * Only warnings go to stderr: a clean run leaves it empty. Errors are not logged; they travel up
 * to main. */
#ifndef FIRN_BASE_LOG_H
#define FIRN_BASE_LOG_H

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

typedef enum {
    FIRN_LOG_ALL,      /* the default */
    FIRN_LOG_WARNINGS, /* no lines, notes or progress */
    FIRN_LOG_NOTHING,  /* for ranks that would only repeat the leader */
} firn_log_level;

/* Holds for the whole process. */
void firn_log_set_level(firn_log_level level);
firn_log_level firn_log_get_level(void);

/* The text as it is, on stdout. */
FIRN_PRINTF(1, 2) void firn_log_line(const char *format, ...);

/* " Note: text" on stdout: a choice made for the user that needs no action. */
FIRN_PRINTF(1, 2) void firn_log_note(const char *format, ...);

/* "WARNING: text" on stderr: the results may not be what the user wants. */
FIRN_PRINTF(1, 2) void firn_log_warning(const char *format, ...);

enum { FIRN_KEPT_WARNING_BYTES = 16384 };

/* Copies the start of what firn_log_warning has printed so far, for the job's page. */
void firn_log_copy_warnings(char text[FIRN_KEPT_WARNING_BYTES]);

/* The log of a job that runs within another. */
typedef struct firn_inner_log {
    FILE *lines, *warnings; /* take the place of stdout and stderr */
    /* Private. */
    struct firn_inner_log *outer;
    char kept_warnings[FIRN_KEPT_WARNING_BYTES];
} firn_inner_log;

/* Between these calls, which may be nested, everything goes to the inner log. It stays in place. */
void firn_log_enter(firn_inner_log *inner);
void firn_log_leave(void);

/* A line on stdout itself, whatever log has been entered. */
FIRN_PRINTF(1, 2) void firn_log_aloud(const char *format, ...);

/* Of all kinds, printed so far outside inner logs. */
long firn_log_line_count(void);

/* Whether stdout is a terminal that can redraw a line. */
bool firn_log_is_terminal(void);

/* On such a terminal, shows a line that the next output replaces; elsewhere does nothing. */
FIRN_PRINTF(1, 2) void firn_log_transient(const char *format, ...);

#endif
