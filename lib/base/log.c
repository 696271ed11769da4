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
static char kept_warnings[FIRN_KEPT_WARNING_BYTES];

void firn_log_set_level(firn_log_level level)
{
    current_level = level;
}

firn_log_level firn_log_get_level(void)
{
    return current_level;
}

/* A failed write is not reported: a job should outlive its log. */
FIRN_PRINTF(3, 0)
static void emit(FILE *stream, const char *prefix, const char *format, va_list arguments,
                 bool transient)
{
    pthread_mutex_lock(&output_lock);
    if (transient_shown) {
        fputs(ERASE_LINE, stdout);
        if (stream != stdout)
            fflush(stdout);
    }
    transient_shown = transient;
    line_count++;
    fputs(prefix, stream);
    vfprintf(stream, format, arguments);
    if (!transient)
        fputc('\n', stream);
    fflush(stream);
    pthread_mutex_unlock(&output_lock);
}

void firn_log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (current_level == FIRN_LOG_ALL)
        emit(stdout, "", format, arguments, false);
    va_end(arguments);
}

void firn_log_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (current_level == FIRN_LOG_ALL)
        emit(stdout, " Note: ", format, arguments, false);
    va_end(arguments);
}

FIRN_PRINTF(1, 0) static void keep_warning(const char *format, va_list arguments)
{
    char warning[FIRN_ERROR_CAPACITY];
    vsnprintf(warning, sizeof warning, format, arguments);
    pthread_mutex_lock(&output_lock);
    size_t length = strlen(kept_warnings);
    snprintf(kept_warnings + length, sizeof kept_warnings - length, "WARNING: %s\n", warning);
    pthread_mutex_unlock(&output_lock);
}

void firn_log_warning(const char *format, ...)
{
    if (current_level == FIRN_LOG_NOTHING)
        return;
    va_list arguments, copy;
    va_start(arguments, format);
    va_copy(copy, arguments);
    emit(stderr, "WARNING: ", format, arguments, false);
    keep_warning(format, copy);
    va_end(copy);
    va_end(arguments);
}

void firn_log_copy_warnings(char text[FIRN_KEPT_WARNING_BYTES])
{
    pthread_mutex_lock(&output_lock);
    memcpy(text, kept_warnings, sizeof kept_warnings);
    pthread_mutex_unlock(&output_lock);
}

long firn_log_line_count(void)
{
    return line_count;
}

bool firn_log_is_terminal(void)
{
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
        emit(stdout, "", format, arguments, true);
    va_end(arguments);
}
