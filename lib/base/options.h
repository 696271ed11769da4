/* Command lines. One table of options yields parsing, --help, a Markdown reference page, a manual
 * page and bash completion.
 *
 *     static const firn_option options[] = {
 *         {.section = "Input"},
 *         {.name = "map", FIRN_PATH(my_args, map_path), .required = true, .help = "Map (MRC)"},
 *         {.name = "limit", FIRN_REAL(my_args, limit_angstrom), .unit = "angstrom",
 *          .default_text = "8", .range = "(0, inf)", .help = "Finest detail to keep"},
 *         {.name = "pool", FIRN_IGNORED_VALUE, .help = "Batches are sized automatically"},
 *         {.name = "blush", FIRN_UNSUPPORTED_SWITCH, .help = "Neural-network regularisation"},
 *         {0},
 *     };
 *
 * The rules are RELION's: names are case-sensitive and never abbreviated, a value is the next
 * word even if it starts with "-", "true" may follow a switch, and the last of a repeated option
 * wins (with a note). Unlike there, an unknown option, a bad value or "false" after a switch is an
 * error. */
#ifndef FIRN_BASE_OPTIONS_H
#define FIRN_BASE_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

typedef enum {
    FIRN_OPTION_SWITCH,        /* bool */
    FIRN_OPTION_INTEGER,       /* int */
    FIRN_OPTION_INTEGER64,     /* int64_t */
    FIRN_OPTION_REAL,          /* double, always finite */
    FIRN_OPTION_TEXT,          /* const char *, pointing into argv or at the default */
    FIRN_OPTION_PATH,          /* the same; "" and RELION's "None" give NULL */
    FIRN_OPTION_OPTIONAL_TEXT, /* the same; "" if the next word is absent or starts with "--" */
    FIRN_OPTION_CHOICE,        /* int or enum: the value's position in choices */
} firn_option_type;

typedef enum {
    FIRN_OPTION_WORKS,
    FIRN_OPTION_IGNORED,     /* accepted, since it cannot change results */
    FIRN_OPTION_UNSUPPORTED, /* an error, unless the value given equals the default */
} firn_option_support;

typedef struct {
    const char *section; /* a row with only this starts a section of the help */
    const char *name;    /* without the dashes */
    firn_option_type type;
    size_t offset;
    firn_option_support support;
    bool required;
    bool better_in_relion;    /* ignored here, so a relion_ link hands the job over if it can */
    const char *default_text; /* parsed like the user's text; without it the field is not set */
    const char *default_help; /* for a default that the program works out: "from the header" */
    const char *unit;         /* stands for the value in the help, as "angstrom" or "count" */
    const char *range;        /* an interval, as "[0, 1]", "(0, inf)" or "[-1, 8)" */
    const char *choices;      /* as "float32|float16" */
    const char *help;
    const char *note; /* logged if an ignored option is given; the remedy for an unsupported one */
} firn_option;

/* Each of these records a field's type and offset, and does not compile for another type. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type name cannot take parentheses */
#define FIRN_OPTION_FIELD(kind, c_type, args, field)                                               \
    .type = (kind), .offset = _Generic(((args *)0)->field, c_type : offsetof(args, field))
/* NOLINTEND(bugprone-macro-parentheses) */
#define FIRN_SWITCH(args, field) FIRN_OPTION_FIELD(FIRN_OPTION_SWITCH, bool, args, field)
#define FIRN_INTEGER(args, field) FIRN_OPTION_FIELD(FIRN_OPTION_INTEGER, int, args, field)
#define FIRN_INTEGER64(args, field) FIRN_OPTION_FIELD(FIRN_OPTION_INTEGER64, int64_t, args, field)
#define FIRN_REAL(args, field) FIRN_OPTION_FIELD(FIRN_OPTION_REAL, double, args, field)
#define FIRN_TEXT(args, field) FIRN_OPTION_FIELD(FIRN_OPTION_TEXT, const char *, args, field)
#define FIRN_PATH(args, field) FIRN_OPTION_FIELD(FIRN_OPTION_PATH, const char *, args, field)
#define FIRN_OPTIONAL_TEXT(args, field)                                                            \
    FIRN_OPTION_FIELD(FIRN_OPTION_OPTIONAL_TEXT, const char *, args, field)
#define FIRN_CHOICE(args, field) .type = FIRN_OPTION_CHOICE, .offset = offsetof(args, field)

/* Options that are known but fill no field. */
#define FIRN_IGNORED_SWITCH .type = FIRN_OPTION_SWITCH, .support = FIRN_OPTION_IGNORED
#define FIRN_IGNORED_VALUE .type = FIRN_OPTION_TEXT, .support = FIRN_OPTION_IGNORED
#define FIRN_UNSUPPORTED_SWITCH .type = FIRN_OPTION_SWITCH, .support = FIRN_OPTION_UNSUPPORTED
#define FIRN_UNSUPPORTED_VALUE .type = FIRN_OPTION_TEXT, .support = FIRN_OPTION_UNSUPPORTED
#define FIRN_UNSUPPORTED_ANY .type = FIRN_OPTION_OPTIONAL_TEXT, .support = FIRN_OPTION_UNSUPPORTED

enum { FIRN_MAX_OPTIONS = 512 }; /* rows of one table */

typedef struct {
    const char *name;           /* of the program */
    const char *summary;        /* a sentence or paragraph */
    const char *example;        /* arguments of a typical call; may be NULL */
    const firn_option *options; /* ends with {0} */
} firn_command;

typedef enum {
    FIRN_REQUEST_RUN,
    FIRN_REQUEST_HELP,       /* --help, -h or no arguments */
    FIRN_REQUEST_MARKDOWN,   /* --help_markdown */
    FIRN_REQUEST_MANUAL,     /* --help_manual */
    FIRN_REQUEST_COMPLETION, /* --help_completion */
    FIRN_REQUEST_VERSION,    /* --version */
} firn_request;

/* What a command line held. Borrows the command and argv; needs no release. */
typedef struct {
    const firn_command *command;
    firn_request request;
    bool denies_a_switch;                /* "false" follows one */
    const char *given[FIRN_MAX_OPTIONS]; /* by row; as firn_option_given_text */
} firn_parsed;

/* Fills the fields of args, which the caller has zeroed or preset, from the defaults and
 * argv[1...]. Reports all faults in one error, and even then fills every field that it can, so
 * that the caller can still find --pipeline_control. Logs notes. A request for help or the
 * version always succeeds. */
FIRN_NODISCARD firn_status firn_options_parse(const firn_command *command, int argc,
                                              char *const *argv, void *args, firn_parsed *parsed,
                                              firn_error *err);

/* The second half of that, without its notes, for a caller that has changed parsed->given. */
FIRN_NODISCARD firn_status firn_options_apply(const firn_parsed *parsed, void *args,
                                              firn_error *err);

/* The first half, which never fails and prints nothing: only finds what was given. */
void firn_options_scan(const firn_command *command, int argc, char *const *argv,
                       firn_parsed *parsed);

/* The first option given that is not supported, or NULL. */
const firn_option *firn_options_unsupported(const firn_parsed *parsed);

const firn_option *firn_options_better_in_relion(const firn_parsed *parsed); /* the same */

/* The row of the option whose name is the first `length` bytes, or -1. */
int firn_option_row(const firn_option *options, const char *name, size_t length);

/* If help or the version was asked for, prints it on stdout (unless the log is silenced) and
 * returns true: main should then exit with 0. */
bool firn_options_answer(const firn_parsed *parsed);

/* Whether the user gave an option. The name must be in the table. */
bool firn_option_given(const firn_parsed *parsed, const char *name);

/* The value as the user last wrote it; "" for a switch and NULL if not given. */
const char *firn_option_given_text(const firn_parsed *parsed, const char *name);

/* A name that differs from `typed` by a slip of the keyboard, or the only one that starts with it,
 * in whole words. Otherwise NULL: a user who follows a far-fetched suggestion runs another job. */
const char *firn_option_nearest(const firn_option *options, const char *typed);

#endif
