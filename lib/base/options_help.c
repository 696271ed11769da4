/* The printing half of options.h: --help, the reference page and --version. */
#include "base/options.h"

#include <string.h>

#include "base/log.h"
#include "base/options_entry.h"
#include "base/version.h"

enum { HELP_COLUMN = 34, LINE_WIDTH = 100 };

static const char *value_name(const firn_option *option)
{
    if (option->type == FIRN_OPTION_CHOICE)
        return option->choices;
    if (option->unit)
        return option->unit;
    switch (option->type) {
    case FIRN_OPTION_INTEGER:
    case FIRN_OPTION_INTEGER64:
        return "n";
    case FIRN_OPTION_REAL:
        return "number";
    case FIRN_OPTION_PATH:
        return "file";
    default:
        return "value";
    }
}

void firn_option_describe(const firn_option *option, firn_option_entry *out)
{
    if (option->type == FIRN_OPTION_SWITCH)
        snprintf(out->usage, sizeof out->usage, "--%s", option->name);
    else if (option->type == FIRN_OPTION_OPTIONAL_TEXT)
        snprintf(out->usage, sizeof out->usage, "--%s [%s]", option->name, value_name(option));
    else
        snprintf(out->usage, sizeof out->usage, "--%s <%s>", option->name, value_name(option));

    const char *state = option->support == FIRN_OPTION_IGNORED       ? "Ignored. "
                        : option->support == FIRN_OPTION_UNSUPPORTED ? "Not supported yet. "
                                                                     : "";
    const char *help = option->help ? option->help : option->note ? option->note : "";
    snprintf(out->meaning, sizeof out->meaning, "%s%s%s%s", state, help,
             option->range ? "; in " : "", option->range ? option->range : "");

    out->usual = option->default_help ? option->default_help : option->default_text;
    if (option->support != FIRN_OPTION_WORKS || (out->usual && !*out->usual))
        out->usual = NULL;
}

/* Prints words from the given column on, wrapping to the indent, and returns the new column. */
static int print_wrapped(const char *text, int column, int indent, FILE *stream)
{
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " \n");
        if (*text == '\n' || (column > indent && column + 1 + length > LINE_WIDTH)) {
            fputc('\n', stream);
            column = 0;
        }
        if (length > 0) {
            int gap = column < indent ? indent - column : column > 0;
            column += fprintf(stream, "%*s%.*s", gap, "", length, text);
        }
        text += length ? length : 1;
    }
    return column;
}

static void print_help_entry(const firn_option *option, FILE *stream)
{
    firn_option_entry e;
    firn_option_describe(option, &e);
    int column = fprintf(stream, "  %s", e.usage);
    if (column > HELP_COLUMN - 2) {
        fputc('\n', stream);
        column = 0;
    }
    column = print_wrapped(e.meaning, column, HELP_COLUMN, stream);
    char tail[FIRN_ENTRY_CAPACITY] = "";
    if (option->required)
        snprintf(tail, sizeof tail, "(required)");
    else if (e.usual)
        snprintf(tail, sizeof tail, "(default: %s)", e.usual);
    print_wrapped(tail, column, HELP_COLUMN, stream);
    fputc('\n', stream);
}

void firn_options_print_help(const firn_command *command, FILE *stream)
{
    fprintf(stream, "Usage: %s [options]\n\n", command->name);
    print_wrapped(command->summary, 0, 0, stream);
    fputc('\n', stream);
    if (command->example) {
        int column =
            fprintf(stream, "\nExample:\n  %s", command->name) - (int)strlen("\nExample:\n");
        print_wrapped(command->example, column, 4, stream);
        fputc('\n', stream);
    }
    if (!command->options->section)
        fputs("\nOptions:\n", stream);
    for (const firn_option *option = command->options; option->name || option->section; option++) {
        if (option->section)
            fprintf(stream, "\n%s:\n", option->section);
        if (option->name)
            print_help_entry(option, stream);
    }
    fprintf(stream, "\n  %-*s%s\n  %-*s%s\n", HELP_COLUMN - 2, "--help, --help_markdown",
            "Print this text, plain or as Markdown", HELP_COLUMN - 2, "--version",
            "Print the version, commit and backends");
}

static void print_escaped(const char *text, const char *special, FILE *stream)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            fputc('\\', stream);
        fputc(*text == '\n' ? ' ' : *text, stream);
    }
}

static void print_markdown_entry(const firn_option *option, FILE *stream)
{
    firn_option_entry e;
    firn_option_describe(option, &e);
    fputs("| `", stream);
    print_escaped(e.usage, "|", stream);
    fputs("` | ", stream);
    print_escaped(option->required ? "required" : e.usual ? e.usual : "", "|<*", stream);
    fputs(" | ", stream);
    print_escaped(e.meaning, "|<*", stream);
    fputs(" |\n", stream);
}

void firn_options_print_markdown(const firn_command *command, FILE *stream)
{
    fprintf(stream, "# %s\n\n%s\n\n", command->name, command->summary);
    if (command->example)
        fprintf(stream, "```sh\n%s %s\n```\n\n", command->name, command->example);
    fprintf(stream, "This page is the output of `%s --help_markdown`.\n", command->name);
    for (const firn_option *option = command->options; option->name || option->section; option++) {
        if (option->section || option == command->options)
            fprintf(stream, "\n## %s\n\n| Option | Default | Meaning |\n|---|---|---|\n",
                    option->section ? option->section : "Options");
        if (option->name)
            print_markdown_entry(option, stream);
    }
}

bool firn_options_answer(const firn_parsed *parsed)
{
    if (firn_log_get_level() == FIRN_LOG_ALL) {
        if (parsed->request == FIRN_REQUEST_HELP)
            firn_options_print_help(parsed->command, stdout);
        else if (parsed->request == FIRN_REQUEST_MARKDOWN)
            firn_options_print_markdown(parsed->command, stdout);
        else if (parsed->request == FIRN_REQUEST_MANUAL)
            firn_options_print_manual(parsed->command, stdout);
        else if (parsed->request == FIRN_REQUEST_COMPLETION)
            firn_options_print_completion(parsed->command, stdout);
        else if (parsed->request == FIRN_REQUEST_VERSION)
            printf("%s: firn version %s\nCommit: %s\nBackends: %s\nMPI: %s\n",
                   parsed->command->name, FIRN_VERSION, firn_build_commit, firn_build_backends,
                   firn_build_mpi);
    }
    return parsed->request != FIRN_REQUEST_RUN;
}
