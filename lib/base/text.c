#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

firn_status firn_format(char **out, firn_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(out, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return FIRN_OK;
    *out = NULL;
    return firn_fail(err, FIRN_NO_MEMORY, "out of memory");
}

bool firn_text_reserve(firn_text *text, size_t more)
{
    if (text->failed)
        return false;
    if (text->bytes && more < text->capacity - text->length)
        return true;
    size_t capacity = 2 * (text->length + more) + 64;
    char *bytes = more < SIZE_MAX / 8 ? realloc(text->bytes, capacity) : NULL;
    if (!bytes) {
        text->failed = true;
        return false;
    }
    bytes[text->length] = '\0';
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void firn_text_append(firn_text *text, const char *bytes, size_t length)
{
    if (!firn_text_reserve(text, length))
        return;
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void firn_text_vprintf(firn_text *text, const char *format, va_list arguments)
{
    va_list trial;
    va_copy(trial, arguments);
    int length = vsnprintf(NULL, 0, format, trial);
    va_end(trial);
    if (length < 0)
        text->failed = true;
    else if (firn_text_reserve(text, (size_t)length))
        text->length +=
            vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
}

void firn_text_printf(firn_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    firn_text_vprintf(text, format, arguments);
    va_end(arguments);
}

void firn_text_append_shell_word(firn_text *text, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && word[strspn(word, plain)] == '\0') {
        firn_text_printf(text, "%s", word);
        return;
    }
    firn_text_append(text, "'", 1);
    for (const char *c = word; *c; c++) {
        if (*c == '\'')
            firn_text_printf(text, "'\\''");
        else if (*c == '\n' || *c == '\r')
            firn_text_printf(text, "'$'\\%c''", *c == '\n' ? 'n' : 'r');
        else
            firn_text_append(text, c, 1);
    }
    firn_text_append(text, "'", 1);
}

const char *firn_text_string(const firn_text *text)
{
    return text->bytes ? text->bytes : "";
}

firn_status firn_text_check(const firn_text *text, firn_error *err)
{
    return text->failed ? firn_fail(err, FIRN_NO_MEMORY, "out of memory") : FIRN_OK;
}

void firn_text_free(firn_text *text)
{
    free(text->bytes);
    *text = (firn_text){0};
}

firn_phrase firn_describe_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    enum { LAST_UNIT = sizeof units / sizeof *units - 1 };
    int unit = 0;
    for (; fabs(bytes) >= 1024 && unit < LAST_UNIT; unit++)
        bytes /= 1024;
    firn_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return phrase;
}

firn_phrase firn_describe_duration(double seconds)
{
    firn_phrase phrase;
    int whole = (int)lround(fmin(seconds, 1e9));
    if (whole < 60)
        snprintf(phrase.text, sizeof phrase.text, "%.*f s", seconds < 10 ? 2 : 0, seconds);
    else if (whole < 3600)
        snprintf(phrase.text, sizeof phrase.text, "%d min %02d s", whole / 60, whole % 60);
    else
        snprintf(phrase.text, sizeof phrase.text, "%d h %02d min", whole / 3600, whole / 60 % 60);
    return phrase;
}

bool firn_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool firn_cut_suffix(char *text, const char *suffix)
{
    bool has = firn_ends_with(text, suffix);
    if (has)
        text[strlen(text) - strlen(suffix)] = '\0';
    return has;
}
