#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static _Atomic firn_log_level current_level = FIRN_LOG_ALL;
static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static bool transient_shown;
static atomic_long line_count;
static firn_inner_log outermost;
static firn_inner_log *_Atomic current = &outermost; /* changes under the lock */

void firn_log_set_level(firn_log_level level)
{
    current_level = level;
}

firn_log_level firn_log_get_level(void)
{
    return current_level;
}

void firn_log_enter(firn_inner_log *inner)
{
    pthread_mutex_lock(&output_lock);
    inner->kept_warnings[0] = '\0';
    inner->outer = current;
    current = inner;
    pthread_mutex_unlock(&output_lock);
}

void firn_log_leave(void)
{
    pthread_mutex_lock(&output_lock);
    current = current->outer;
    pthread_mutex_unlock(&output_lock);
}

typedef enum { LINE, WARNING, TRANSIENT, ALOUD } line_kind;

static FILE *stream_for(line_kind kind)
{
    if (current != &outermost && kind != ALOUD && kind != TRANSIENT)
        return kind == WARNING ? current->warnings : current->lines;
    if (transient_shown) {
        fputs(ERASE_LINE, stdout);
        fflush(stdout);
    }
    transient_shown = kind == TRANSIENT;
    line_count++;
    return kind == WARNING ? stderr : stdout;
}

/* A failed write is not reported: a job should outlive its log. */
FIRN_PRINTF(3, 0)
static void emit(line_kind kind, const char *prefix, const char *format, va_list arguments)
{
    pthread_mutex_lock(&output_lock);
    FILE *stream = stream_for(kind);
    fputs(prefix, stream);
    vfprintf(stream, format, arguments);
    if (kind != TRANSIENT)
        fputc('\n', stream);
    fflush(stream);
    pthread_mutex_unlock(&output_lock);
}

void firn_log_aloud(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (current_level == FIRN_LOG_ALL)
        emit(ALOUD, "", format, arguments);
    va_end(arguments);
}

void firn_log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (current_level == FIRN_LOG_ALL)
        emit(LINE, "", format, arguments);
    va_end(arguments);
}

void firn_log_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (current_level == FIRN_LOG_ALL)
        emit(LINE, " Note: ", format, arguments);
    va_end(arguments);
}

FIRN_PRINTF(1, 0) static void keep_warning(const char *format, va_list arguments)
{
    char warning[FIRN_ERROR_CAPACITY];
    vsnprintf(warning, sizeof warning, format, arguments);
    pthread_mutex_lock(&output_lock);
    char *kept = current->kept_warnings;
    size_t length = strlen(kept);
    snprintf(kept + length, FIRN_KEPT_WARNING_BYTES - length, "WARNING: %s\n", warning);
    pthread_mutex_unlock(&output_lock);
}

void firn_log_warning(const char *format, ...)
{
    if (current_level == FIRN_LOG_NOTHING)
        return;
    va_list arguments, copy;
    va_start(arguments, format);
    va_copy(copy, arguments);
    emit(WARNING, "WARNING: ", format, arguments);
    keep_warning(format, copy);
    va_end(copy);
    va_end(arguments);
}

void firn_log_copy_warnings(char text[FIRN_KEPT_WARNING_BYTES])
{
    pthread_mutex_lock(&output_lock);
    memcpy(text, current->kept_warnings, FIRN_KEPT_WARNING_BYTES);
    pthread_mutex_unlock(&output_lock);
}

long firn_log_line_count(void)
{
    return line_count;
}

bool firn_log_is_terminal(void)
{
    if (current != &outermost)
        return false;
    /* Open MPI gives every rank a pseudo-terminal, even when its own output goes to a file. */
    if (!isatty(STDOUT_FILENO) || getenv("OMPI_COMM_WORLD_RANK"))
        return false;
    const char *kind = getenv("TERM");
    return kind && strcmp(kind, "dumb") != 0;
}

void firn_log_transient(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (current_level == FIRN_LOG_ALL && firn_log_is_terminal())
        emit(TRANSIENT, "", format, arguments);
    va_end(arguments);
}
