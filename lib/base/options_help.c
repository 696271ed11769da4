/* The printing part of options.h: an option table as each kind of help, and --version. */
#include "base/options.h"

#include <string.h>

#include "base/log.h"
#include "base/version.h"

enum { HELP_COLUMN = 34, LINE_WIDTH = 100, ENTRY_CAPACITY = 2048 };

/* An option as every kind of help shows it, in plain text. */
typedef struct {
    char usage[256]; /* "--limit <angstrom>" */
    char meaning[ENTRY_CAPACITY];
    const char *usual; /* the default; may be NULL */
} help_entry;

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

static void describe(const firn_option *option, help_entry *out)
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

/* ---- --help ---- */

/* Prints words from the given column on, wrapping to the indent, and returns the new column. */
static int print_wrapped(const char *text, int column, int indent)
{
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " \n");
        if (*text == '\n' || (column > indent && column + 1 + length > LINE_WIDTH)) {
            putchar('\n');
            column = 0;
        }
        if (length > 0) {
            int gap = column < indent ? indent - column : column > 0;
            column += printf("%*s%.*s", gap, "", length, text);
        }
        text += length ? length : 1;
    }
    return column;
}

static void print_help_entry(const firn_option *option)
{
    help_entry e;
    describe(option, &e);
    int column = printf("  %s", e.usage);
    if (column > HELP_COLUMN - 2) {
        putchar('\n');
        column = 0;
    }
    column = print_wrapped(e.meaning, column, HELP_COLUMN);
    char tail[ENTRY_CAPACITY] = "";
    if (option->required)
        snprintf(tail, sizeof tail, "(required)");
    else if (e.usual)
        snprintf(tail, sizeof tail, "(default: %s)", e.usual);
    print_wrapped(tail, column, HELP_COLUMN);
    putchar('\n');
}

static void print_help(const firn_command *command)
{
    printf("Usage: %s [options]\n\n", command->name);
    print_wrapped(command->summary, 0, 0);
    putchar('\n');
    if (command->example) {
        int column = printf("\nExample:\n  %s", command->name) - (int)strlen("\nExample:\n");
        print_wrapped(command->example, column, 4);
        putchar('\n');
    }
    if (!command->options->section)
        fputs("\nOptions:\n", stdout);
    for (const firn_option *option = command->options; option->name || option->section; option++) {
        if (option->section)
            printf("\n%s:\n", option->section);
        if (option->name)
            print_help_entry(option);
    }
    printf("\n  %-*s%s\n  %-*s%s\n", HELP_COLUMN - 2, "--help, --help_markdown",
           "Print this text, plain or as Markdown", HELP_COLUMN - 2, "--version",
           "Print the version, commit and backends");
}

/* ---- The reference page, in Markdown ---- */

static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            putchar('\\');
        putchar(*text == '\n' ? ' ' : *text);
    }
}

static void print_markdown_entry(const firn_option *option)
{
    help_entry e;
    describe(option, &e);
    fputs("| `", stdout);
    print_escaped(e.usage, "|");
    fputs("` | ", stdout);
    print_escaped(option->required ? "required" : e.usual ? e.usual : "", "|<*");
    fputs(" | ", stdout);
    print_escaped(e.meaning, "|<*");
    fputs(" |\n", stdout);
}

static void print_markdown(const firn_command *command)
{
    printf("# %s\n\n%s\n\n", command->name, command->summary);
    if (command->example)
        printf("```sh\n%s %s\n```\n\n", command->name, command->example);
    printf("This page is the output of `%s --help_markdown`.\n", command->name);
    for (const firn_option *option = command->options; option->name || option->section; option++) {
        if (option->section || option == command->options)
            printf("\n## %s\n\n| Option | Default | Meaning |\n|---|---|---|\n",
                   option->section ? option->section : "Options");
        if (option->name)
            print_markdown_entry(option);
    }
}

/* ---- The manual page ---- */

/* The first `length` bytes, as text that starts no request and that a shell can take back. */
static void print_roff(const char *text, size_t length)
{
    fputs("\\&", stdout);
    for (size_t i = 0; i < length && text[i]; i++) {
        if (text[i] == '\\')
            fputs("\\e", stdout);
        else if (text[i] == '-')
            fputs("\\-", stdout);
        else if (text[i] == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(text[i] == '\n' ? ' ' : text[i]);
    }
}

static void print_roff_line(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_roff(text, strlen(text));
    printf("%s\n", after);
}

static size_t first_sentence_length(const char *text)
{
    size_t length = 0;
    while (text[length] && !(text[length] == '.' && strchr(" \n", text[length + 1])))
        length++;
    return length;
}

static void print_manual_entry(const firn_option *option)
{
    help_entry entry;
    describe(option, &entry);
    print_roff_line(".TP\n\\fB", entry.usage, "\\fR");
    print_roff_line("", entry.meaning, "");
    if (option->required)
        fputs("(required)\n", stdout);
    else if (entry.usual)
        print_roff_line("(default: ", entry.usual, ")");
}

static void print_manual(const firn_command *command)
{
    const char *name = command->name;
    printf(".TH %s 1 \"\" \"firn %s\"\n.nh\n.ad l\n.SH NAME\n%s \\- ", name, FIRN_VERSION, name);
    print_roff(command->summary, first_sentence_length(command->summary));
    printf("\n.SH SYNOPSIS\n.B %s\n[options]\n", name);
    print_roff_line(".SH DESCRIPTION\n", command->summary, "");
    if (command->example) {
        printf(".SH EXAMPLE\n%s\n", name);
        print_roff_line("", command->example, "");
    }
    fputs(".SH OPTIONS\n", stdout);
    for (const firn_option *option = command->options; option->name || option->section; option++) {
        if (option->section)
            print_roff_line(".SS\n", option->section, "");
        if (option->name)
            print_manual_entry(option);
    }
    fputs(".SH SEE ALSO\nThe manual, in share/doc/firn of the installation.\n", stdout);
}

/* ---- Completion ---- */

static void print_value_case(const firn_option *option)
{
    switch (option->type) {
    case FIRN_OPTION_SWITCH:
    case FIRN_OPTION_OPTIONAL_TEXT:
        return;
    case FIRN_OPTION_TEXT:
    case FIRN_OPTION_PATH:
        printf("    --%s) compopt -o default; return ;;\n", option->name);
        return;
    case FIRN_OPTION_CHOICE:
        printf("    --%s) words='", option->name);
        for (const char *letter = option->choices; *letter; letter++)
            putchar(*letter == '|' ? ' ' : *letter);
        fputs("' ;;\n", stdout);
        return;
    default:
        printf("    --%s) return ;;\n", option->name);
    }
}

static void print_completion(const firn_command *command)
{
    const firn_option *option;
    printf("_%s() {\n    COMPREPLY=()\n    local words='--help --version", command->name);
    for (option = command->options; option->name || option->section; option++)
        if (option->name && option->support == FIRN_OPTION_WORKS)
            printf(" --%s", option->name);
    fputs("'\n    case $3 in\n", stdout);
    for (option = command->options; option->name || option->section; option++)
        if (option->name && option->support == FIRN_OPTION_WORKS)
            print_value_case(option);
    printf("    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
           "    ((${#COMPREPLY[@]})) || compopt -o default\n}\ncomplete -F _%s %s\n",
           command->name, command->name);
}

bool firn_options_answer(const firn_parsed *parsed)
{
    if (firn_log_get_level() == FIRN_LOG_ALL) {
        if (parsed->request == FIRN_REQUEST_HELP)
            print_help(parsed->command);
        else if (parsed->request == FIRN_REQUEST_MARKDOWN)
            print_markdown(parsed->command);
        else if (parsed->request == FIRN_REQUEST_MANUAL)
            print_manual(parsed->command);
        else if (parsed->request == FIRN_REQUEST_COMPLETION)
            print_completion(parsed->command);
        else if (parsed->request == FIRN_REQUEST_VERSION)
            printf("%s: firn version %s\nCommit: %s\nBackends: %s\nMPI: %s\n",
                   parsed->command->name, FIRN_VERSION, firn_build_commit, firn_build_backends,
                   firn_build_mpi);
    }
    return parsed->request != FIRN_REQUEST_RUN;
}
