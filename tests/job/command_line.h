/* Settings from a line of text, for the tests. */
#ifndef FIRN_TESTS_JOB_COMMAND_LINE_H
#define FIRN_TESTS_JOB_COMMAND_LINE_H

#include "job/settings/settings.h"
#include "tests/support/support.h"

/* Holds the words that the settings borrow. */
typedef struct {
    char text[2048];
    char *words[128];
    firn_settings settings;
    firn_error err;
} command_line;

/* Words are split at spaces. Within one, "~" stands for a space; alone it is the empty word. */
static inline firn_status parse_line(command_line *line, const char *text)
{
    snprintf(line->text, sizeof line->text, "firn_refine %s", text);
    int count = 0;
    for (char *word = strtok(line->text, " "); word; word = strtok(NULL, " ")) {
        if (strcmp(word, "~") == 0)
            word[0] = '\0';
        for (char *tilde = strchr(word, '~'); tilde; tilde = strchr(tilde, '~'))
            *tilde = ' ';
        line->words[count++] = word;
    }
    bool answered = false;
    firn_status status = firn_settings_parse("firn_refine", count, line->words, &line->settings,
                                             &answered, &line->err);
    assert_false(answered);
    return status;
}

#endif
