/* What an installation makes of an option table: a manual page and bash completion. */
#include "base/options.h"

#include <string.h>

#include "base/options_entry.h"

/* ---- The manual page ---- */

/* The first `length` bytes, as text that starts no request and that a shell can take back. */
static void print_roff(const char *text, size_t length, FILE *stream)
{
    fputs("\\&", stream);
    for (size_t i = 0; i < length && text[i]; i++) {
        if (text[i] == '\\')
            fputs("\\e", stream);
        else if (text[i] == '-')
            fputs("\\-", stream);
        else if (text[i] == '\'')
            fputs("\\(aq", stream);
        else
            fputc(text[i] == '\n' ? ' ' : text[i], stream);
    }
}

static void print_roff_line(const char *before, const char *text, const char *after, FILE *stream)
{
    fputs(before, stream);
    print_roff(text, strlen(text), stream);
    fprintf(stream, "%s\n", after);
}

static size_t first_sentence_length(const char *text)
{
    size_t length = 0;
    while (text[length] && !(text[length] == '.' && strchr(" \n", text[length + 1])))
        length++;
    return length;
}

static void print_manual_entry(const firn_option *option, FILE *stream)
{
    firn_option_entry entry;
    firn_option_describe(option, &entry);
    print_roff_line(".TP\n\\fB", entry.usage, "\\fR", stream);
    print_roff_line("", entry.meaning, "", stream);
    if (option->required)
        fputs("(required)\n", stream);
    else if (entry.usual)
        print_roff_line("(default: ", entry.usual, ")", stream);
}

void firn_options_print_manual(const firn_command *command, FILE *stream)
{
    const char *name = command->name;
    fprintf(stream, ".TH %s 1 \"\" \"firn %s\"\n.nh\n.ad l\n.SH NAME\n%s \\- ", name, FIRN_VERSION,
            name);
    print_roff(command->summary, first_sentence_length(command->summary), stream);
    fprintf(stream, "\n.SH SYNOPSIS\n.B %s\n[options]\n", name);
    print_roff_line(".SH DESCRIPTION\n", command->summary, "", stream);
    if (command->example) {
        fprintf(stream, ".SH EXAMPLE\n%s\n", name);
        print_roff_line("", command->example, "", stream);
    }
    fputs(".SH OPTIONS\n", stream);
    for (const firn_option *option = command->options; option->name || option->section; option++) {
        if (option->section)
            print_roff_line(".SS\n", option->section, "", stream);
        if (option->name)
            print_manual_entry(option, stream);
    }
    fputs(".SH SEE ALSO\nThe manual, in share/doc/firn of the installation.\n", stream);
}

/* ---- Completion ---- */

static void print_value_case(const firn_option *option, FILE *stream)
{
    switch (option->type) {
    case FIRN_OPTION_SWITCH:
    case FIRN_OPTION_OPTIONAL_TEXT:
        return;
    case FIRN_OPTION_TEXT:
    case FIRN_OPTION_PATH:
        fprintf(stream, "    --%s) compopt -o default; return ;;\n", option->name);
        return;
    case FIRN_OPTION_CHOICE:
        fprintf(stream, "    --%s) words='", option->name);
        for (const char *letter = option->choices; *letter; letter++)
            fputc(*letter == '|' ? ' ' : *letter, stream);
        fputs("' ;;\n", stream);
        return;
    default:
        fprintf(stream, "    --%s) return ;;\n", option->name);
    }
}

void firn_options_print_completion(const firn_command *command, FILE *stream)
{
    const firn_option *option;
    fprintf(stream, "_%s() {\n    COMPREPLY=()\n    local words='--help --version", command->name);
    for (option = command->options; option->name || option->section; option++)
        if (option->name && option->support == FIRN_OPTION_WORKS)
            fprintf(stream, " --%s", option->name);
    fputs("'\n    case $3 in\n", stream);
    for (option = command->options; option->name || option->section; option++)
        if (option->name && option->support == FIRN_OPTION_WORKS)
            print_value_case(option, stream);
    fprintf(stream,
            "    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
            "    ((${#COMPREPLY[@]})) || compopt -o default\n}\ncomplete -F _%s %s\n",
            command->name, command->name);
}
