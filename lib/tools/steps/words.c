/* Putting a step's command line together. */
#include <stdio.h>
#include <string.h>

#include "tools/steps/steps.h"

firn_path firn_steps_path(const firn_steps *steps, const char *format, ...)
{
    firn_path path;
    bool lacks_slash = *steps->folder && !firn_ends_with(steps->folder, "/");
    int length =
        snprintf(path.text, sizeof path.text, "%s%s", steps->folder, lacks_slash ? "/" : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + length, sizeof path.text - (size_t)length, format, arguments);
    va_end(arguments);
    return path;
}

static void add_word(firn_step *step, const char *word)
{
    firn_text_append(&step->words, word, strlen(word) + 1);
}

firn_step firn_step_begin(firn_steps *steps, const firn_step_program *kind, const char *name, ...)
{
    firn_step step = {.steps = steps, .kind = kind};
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(step.name.text, sizeof step.name.text, name, arguments);
    va_end(arguments);
    return step;
}

void firn_step_input(firn_step *step, const char *option, const char *path)
{
    add_word(step, option);
    step->inputs[step->input_count++] = step->words.length;
    add_word(step, path);
}

void firn_step_output(firn_step *step, const char *option, const char *name)
{
    add_word(step, option);
    add_word(step, firn_steps_path(step->steps, "%s/%s", step->name.text, name).text);
}

void firn_step_flags(firn_step *step, const char *format, ...)
{
    size_t start = step->words.length;
    va_list arguments;
    va_start(arguments, format);
    firn_text_vprintf(&step->words, format, arguments);
    va_end(arguments);
    add_word(step, "");
    for (size_t i = start; i < step->words.length; i++)
        if (step->words.bytes[i] == ' ')
            step->words.bytes[i] = '\0';
}

void firn_step_forward(firn_step *step, const char *const *names)
{
    for (; *names; names++) {
        const char *value = firn_option_given_text(step->steps->common->parsed, *names);
        if (value)
            firn_step_flags(step, "--%s", *names);
        if (value && *value)
            add_word(step, value);
    }
}

void firn_step_forward_resources(firn_step *step, const char *const *names)
{
    if (step->counted == 0)
        step->counted = step->words.length;
    firn_step_forward(step, names);
}
