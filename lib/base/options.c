/* The parsing half of options.h. */
#include "base/options.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/number.h"
#include "base/offenders.h"

typedef struct {
    const firn_option *options;
    void *args;
    firn_parsed *parsed; /* NULL while values are only applied */
    firn_offenders faults;
    bool repeated[FIRN_MAX_OPTIONS];
} parser;

static int count_rows(const firn_option *options)
{
    int count = 0;
    while (options[count].name || options[count].section)
        count++;
    assert(count <= FIRN_MAX_OPTIONS);
    return count;
}

int firn_option_row(const firn_option *options, const char *name, size_t length)
{
    for (int row = 0, count = count_rows(options); row < count; row++) {
        const char *known = options[row].name;
        if (known && strncmp(known, name, length) == 0 && known[length] == '\0')
            return row;
    }
    return -1;
}

static bool has_dashes(const char *word)
{
    return word[0] == '-' && word[1] == '-';
}

/* The row that a word such as "--iter" names, or -1. */
static int find_word(const firn_option *options, const char *word)
{
    return has_dashes(word) ? firn_option_row(options, word + 2, strlen(word + 2)) : -1;
}

/* ---- Unknown words ---- */

static void reject_word(parser *p, const char *word, const char *previous)
{
    const char *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    const char *nearest = firn_option_nearest(p->options, name);
    if (name == word)
        firn_offenders_add(&p->faults, "unexpected word '%s' after '%s'", word, previous);
    else if (name[length] == '=' && firn_option_row(p->options, name, length) >= 0)
        firn_offenders_add(&p->faults, "%s: write the value as the next word, as in --%.*s %s",
                           word, (int)length, name, name + length + 1);
    else if (nearest)
        firn_offenders_add(&p->faults, "unknown option %s; did you mean --%s?", word, nearest);
    else
        firn_offenders_add(&p->faults, "unknown option %s; leave it out", word);
}

/* ---- Values ---- */

static double parse_bound(const char *text, size_t length)
{
    for (; *text == ' '; length--)
        text++;
    if (strncmp(text, "inf", length) == 0)
        return INFINITY;
    if (strncmp(text, "-inf", length) == 0)
        return -INFINITY;
    double bound = 0;
    bool valid = firn_parse_real(text, length, &bound);
    assert(valid);
    return bound;
}

static bool check_range(parser *p, const firn_option *option, const char *text, double value)
{
    if (!option->range)
        return true;
    const char *start = option->range, *comma = strchr(start, ','), *end = strpbrk(start, ")]");
    assert(comma && end && (*start == '(' || *start == '['));
    double low = parse_bound(start + 1, (size_t)(comma - start - 1));
    double high = parse_bound(comma + 1, (size_t)(end - comma - 1));
    if (*start == '[' ? value < low : value <= low)
        firn_offenders_add(&p->faults, "--%s %s: the value must be %s %.12g", option->name, text,
                           *start == '[' ? "at least" : "above", low);
    else if (*end == ']' ? value > high : value >= high)
        firn_offenders_add(&p->faults, "--%s %s: the value must be %s %.12g", option->name, text,
                           *end == ']' ? "at most" : "below", high);
    else
        return true;
    return false;
}

static void store_integer(parser *p, const firn_option *option, const char *text, void *field)
{
    int64_t value = 0;
    if (!firn_parse_integer(text, strlen(text), &value))
        firn_offenders_add(&p->faults, "--%s '%s': the value must be a whole number", option->name,
                           text);
    else if (!check_range(p, option, text, (double)value))
        return;
    else if (option->type == FIRN_OPTION_INTEGER64)
        *(int64_t *)field = value;
    else if (value < INT_MIN || value > INT_MAX)
        firn_offenders_add(&p->faults, "--%s %s: the value is too large", option->name, text);
    else
        *(int *)field = (int)value;
}

static void store_real(parser *p, const firn_option *option, const char *text, double *field)
{
    double value = 0;
    if (!firn_parse_real(text, strlen(text), &value))
        firn_offenders_add(&p->faults, "--%s '%s': the value must be a number", option->name, text);
    else if (check_range(p, option, text, value))
        *field = value;
}

static void store_choice(parser *p, const firn_option *option, const char *text, int *field)
{
    const char *choice = option->choices;
    for (int position = 0; *choice; position++) {
        size_t length = strcspn(choice, "|");
        if (strncmp(choice, text, length) == 0 && text[length] == '\0') {
            *field = position;
            return;
        }
        choice += length + (choice[length] == '|');
    }
    firn_offenders_add(&p->faults, "--%s '%s': the value must be one of %s", option->name, text,
                       option->choices);
}

static void store(parser *p, const firn_option *option, const char *text)
{
    void *field = (char *)p->args + option->offset;
    switch (option->type) {
    case FIRN_OPTION_SWITCH:
        *(bool *)field = true;
        break;
    case FIRN_OPTION_INTEGER:
    case FIRN_OPTION_INTEGER64:
        store_integer(p, option, text, field);
        break;
    case FIRN_OPTION_REAL:
        store_real(p, option, text, field);
        break;
    case FIRN_OPTION_PATH:
        *(const char **)field = *text && strcmp(text, "None") != 0 ? text : NULL;
        break;
    case FIRN_OPTION_TEXT:
    case FIRN_OPTION_OPTIONAL_TEXT:
        *(const char **)field = text;
        break;
    case FIRN_OPTION_CHOICE:
        store_choice(p, option, text, field);
        break;
    }
}

static bool equals_default(const firn_option *option, const char *text)
{
    const char *usual = option->default_text;
    if (!usual || option->type == FIRN_OPTION_SWITCH)
        return false;
    double value = 0, usual_value = 0;
    if (firn_parse_real(text, strlen(text), &value) &&
        firn_parse_real(usual, strlen(usual), &usual_value))
        return value == usual_value;
    return strcmp(text, usual) == 0 || (!*text && strcmp(usual, "None") == 0);
}

/* ---- The command line ---- */

static firn_request request_in(const char *word)
{
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        return FIRN_REQUEST_HELP;
    if (strcmp(word, "--help_markdown") == 0)
        return FIRN_REQUEST_MARKDOWN;
    if (strcmp(word, "--help_manual") == 0)
        return FIRN_REQUEST_MANUAL;
    if (strcmp(word, "--help_completion") == 0)
        return FIRN_REQUEST_COMPLETION;
    return strcmp(word, "--version") == 0 ? FIRN_REQUEST_VERSION : FIRN_REQUEST_RUN;
}

/* Notes the option in a row and returns whether it takes the next word, which may be NULL. */
static bool take_option(parser *p, int row, const char *next)
{
    const firn_option *option = &p->options[row];
    bool takes_next = false;
    if (option->type == FIRN_OPTION_OPTIONAL_TEXT) {
        takes_next = next && !has_dashes(next);
    } else if (option->type == FIRN_OPTION_SWITCH) {
        if (next && strcasecmp(next, "false") == 0) {
            firn_offenders_add(&p->faults,
                               "--%s %s: a switch is on whenever it is named, in RELION too; to "
                               "turn it off, leave out both words",
                               option->name, next);
            p->parsed->denies_a_switch = true;
            return true;
        }
        takes_next = next && strcasecmp(next, "true") == 0;
    } else {
        /* Taking a known option as the value would silently drop that option. */
        if (!next || find_word(p->options, next) >= 0) {
            firn_offenders_add(&p->faults, "--%s needs a value", option->name);
            return false;
        }
        takes_next = true;
    }
    p->repeated[row] = p->parsed->given[row] != NULL;
    p->parsed->given[row] = takes_next && option->type != FIRN_OPTION_SWITCH ? next : "";
    return takes_next;
}

static void scan_words(parser *p, const firn_command *command, int argc, char *const *argv)
{
    *p->parsed = (firn_parsed){.command = command,
                               .request = argc > 1 ? FIRN_REQUEST_RUN : FIRN_REQUEST_HELP};
    for (int i = 1; i < argc; i++) {
        assert(argv[i]);
        const char *next = i + 1 < argc ? argv[i + 1] : NULL;
        int row = find_word(p->options, argv[i]);
        if (row >= 0) {
            i += take_option(p, row, next);
        } else if (request_in(argv[i]) != FIRN_REQUEST_RUN) {
            p->parsed->request = request_in(argv[i]);
        } else {
            reject_word(p, argv[i], argv[i - 1]);
            /* The value of an unknown option is not a second fault. */
            i += argv[i][0] == '-' && next && !has_dashes(next);
        }
    }
}

static bool is_refused(const firn_option *option, const char *given)
{
    return option->support == FIRN_OPTION_UNSUPPORTED && given && !equals_default(option, given);
}

static void apply_option(parser *p, const firn_option *option, const char *given)
{
    if (is_refused(option, given))
        firn_offenders_add(
            &p->faults, "--%s%s%s is not supported yet: %s", option->name, *given ? " " : "", given,
            option->note ? option->note : "leave it out, or run this job with RELION");
    if (option->support != FIRN_OPTION_WORKS)
        return;

    if (option->default_text && option->type != FIRN_OPTION_SWITCH)
        store(p, option, option->default_text);
    if (given)
        store(p, option, given);
    bool is_unset = !given || (option->type == FIRN_OPTION_PATH &&
                               !*(const char **)((char *)p->args + option->offset));
    if (option->required && is_unset)
        firn_offenders_add(&p->faults, "--%s is required: %s", option->name, option->help);
}

static void apply_options(parser *p, const firn_parsed *parsed)
{
    for (int row = 0, count = count_rows(p->options); row < count; row++)
        if (p->options[row].name)
            apply_option(p, &p->options[row], parsed->given[row]);
}

static void log_notes(const parser *p)
{
    for (int row = 0, count = count_rows(p->options); row < count; row++) {
        const firn_option *option = &p->options[row];
        const char *given = p->parsed->given[row];
        if (p->repeated[row] && option->type == FIRN_OPTION_SWITCH)
            firn_log_note("--%s is given more than once.", option->name);
        else if (p->repeated[row])
            firn_log_note("--%s is given more than once; the last value, '%s', is used.",
                          option->name, given);
        if (given && option->support == FIRN_OPTION_IGNORED && option->note)
            firn_log_note("--%s is ignored: %s", option->name, option->note);
    }
}

firn_status firn_options_parse(const firn_command *command, int argc, char *const *argv, void *args,
                               firn_parsed *parsed, firn_error *err)
{
    parser p = {.options = command->options, .args = args, .parsed = parsed};
    scan_words(&p, command, argc, argv);
    apply_options(&p, parsed);
    if (parsed->request != FIRN_REQUEST_RUN)
        return FIRN_OK;
    FIRN_TRY(firn_offenders_report(
        &p.faults, err, "bad command line (%s --help lists the options):", command->name));
    log_notes(&p);
    return FIRN_OK;
}

firn_status firn_options_apply(const firn_parsed *parsed, void *args, firn_error *err)
{
    parser p = {.options = parsed->command->options, .args = args};
    apply_options(&p, parsed);
    return firn_offenders_report(&p.faults, err, "bad options:");
}

void firn_options_scan(const firn_command *command, int argc, char *const *argv,
                       firn_parsed *parsed)
{
    parser p = {.options = command->options, .parsed = parsed};
    scan_words(&p, command, argc, argv);
}

const firn_option *firn_options_unsupported(const firn_parsed *parsed)
{
    const firn_option *options = parsed->command->options;
    for (int row = 0, count = count_rows(options); row < count; row++)
        if (is_refused(&options[row], parsed->given[row]))
            return &options[row];
    return NULL;
}

const firn_option *firn_options_better_in_relion(const firn_parsed *parsed)
{
    const firn_option *options = parsed->command->options;
    for (int row = 0, count = count_rows(options); row < count; row++)
        if (options[row].better_in_relion && parsed->given[row])
            return &options[row];
    return NULL;
}

const char *firn_option_given_text(const firn_parsed *parsed, const char *name)
{
    int row = firn_option_row(parsed->command->options, name, strlen(name));
    assert(row >= 0);
    return parsed->given[row];
}

bool firn_option_given(const firn_parsed *parsed, const char *name)
{
    return firn_option_given_text(parsed, name) != NULL;
}
