#include "base/options.h"
#include "base/version.h"

#include "tests/base/capture.h"

typedef struct {
    const char *input, *mask, *symmetry, *gpu;
    int classes, format;
    int64_t seed;
    double limit_angstrom, fraction;
    bool ctf;
} arguments;

static const firn_option options[] = {
    {.section = "Input"},
    {.name = "i", FIRN_PATH(arguments, input), .required = true, .help = "Particles"},
    {.name = "solvent_mask", FIRN_PATH(arguments, mask), .help = "Mask"},
    {.name = "sym", FIRN_TEXT(arguments, symmetry), .default_text = "C1", .help = "Group"},
    {.section = "Search"},
    {.name = "K", FIRN_INTEGER(arguments, classes), .default_text = "1", .range = "[1, inf)"},
    {.name = "random_seed", FIRN_INTEGER64(arguments, seed), .default_help = "the time"},
    {.name = "ini_high",
     FIRN_REAL(arguments, limit_angstrom),
     .unit = "angstrom",
     .default_text = "-1",
     .help = "Low-pass filter on the reference. Choose it so coarse that "
             "the reference cannot put its own detail into the map, which would bias the result"},
    {.name = "fraction", FIRN_REAL(arguments, fraction), .range = "(0, 1]", .help = "Share"},
    {.name = "format",
     FIRN_CHOICE(arguments, format),
     .choices = "float32|float16",
     .default_text = "float32",
     .help = "Pixels"},
    {.name = "ctf", FIRN_SWITCH(arguments, ctf), .help = "Correct the CTF"},
    {.name = "gpu", FIRN_OPTIONAL_TEXT(arguments, gpu), .help = "Devices"},
    {.name = "pool", FIRN_IGNORED_VALUE, .note = "batches are sized automatically"},
    {.name = "blush", FIRN_UNSUPPORTED_SWITCH, .help = "Neural network"},
    {.name = "tilt", FIRN_UNSUPPORTED_VALUE, .default_text = "-91", .note = "select by hand"},
    {0},
};

static const firn_command command = {"demo", "Shows options.", "--i a.star", options};

typedef struct {
    arguments args;
    firn_parsed parsed;
    firn_error err;
} outcome;

/* What parsing prints goes to the file "log". */
static firn_status parse_words(outcome *out, char *const *words)
{
    int count = 0;
    while (words[count])
        count++;
    out->args = (arguments){0};
    capture standard = start_capture(stdout, "log");
    firn_status status =
        firn_options_parse(&command, count, words, &out->args, &out->parsed, &out->err);
    if (status == FIRN_OK)
        firn_options_answer(&out->parsed);
    end_capture(standard);
    return status;
}

#define parse(out, ...) parse_words(out, (char *const[]){"demo", __VA_ARGS__, NULL})

static void defaults_fill_what_is_not_given(void **state)
{
    (void)state;
    outcome o;
    assert_ok(parse(&o, "--i", "a b.star"), &o.err);
    assert_int_equal(FIRN_REQUEST_RUN, o.parsed.request);
    assert_string_equal("a b.star", o.args.input);
    assert_string_equal("C1", o.args.symmetry);
    assert_int_equal(1, o.args.classes);
    assert_close(o.args.limit_angstrom, -1, 0);
    assert_true(!o.args.mask && !o.args.gpu && !o.args.ctf);
    assert_false(firn_option_given(&o.parsed, "K"));
    firn_test_assert_file_holds("log", "");
}

static void every_type_is_stored(void **state)
{
    (void)state;
    outcome o;
    assert_ok(parse(&o, "--ctf", "--K", "4", "--random_seed", "-5000000000", "--ini_high", "-2.5e1",
                    "--fraction", "1", "--format", "float16", "--sym", "D7", "--solvent_mask",
                    "None", "--i", "a"),
              &o.err);
    assert_true(o.args.ctf);
    assert_int_equal(4, o.args.classes);
    assert_true(o.args.seed == -5000000000);
    assert_close(o.args.limit_angstrom, -25, 0);
    assert_close(o.args.fraction, 1, 0);
    assert_int_equal(1, o.args.format);
    assert_string_equal("D7", o.args.symmetry);
    assert_null(o.args.mask);
    assert_string_equal("-2.5e1", firn_option_given_text(&o.parsed, "ini_high"));
}

static void true_may_follow_a_switch(void **state)
{
    (void)state;
    char *const spellings[] = {"true", "True", "TRUE"};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        outcome o;
        assert_ok(parse(&o, "--ctf", spellings[i], "--i", "false"), &o.err);
        assert_true(o.args.ctf);
        assert_string_equal("", firn_option_given_text(&o.parsed, "ctf"));
        assert_string_equal("false", o.args.input);
    }
}

static void an_optional_value_may_be_absent_or_empty(void **state)
{
    (void)state;
    outcome o;
    assert_ok(parse(&o, "--i", "a", "--gpu"), &o.err);
    assert_string_equal("", o.args.gpu);
    assert_ok(parse(&o, "--gpu", "--i", "a"), &o.err);
    assert_string_equal("", o.args.gpu);
    assert_ok(parse(&o, "--gpu", "", "--i", "a"), &o.err);
    assert_string_equal("", o.args.gpu);
    assert_ok(parse(&o, "--gpu", "6:7", "--i", "a"), &o.err);
    assert_string_equal("6:7", o.args.gpu);
}

static void repeated_and_ignored_options_get_a_note(void **state)
{
    (void)state;
    outcome o;
    assert_ok(parse(&o, "--i", "a", "--K", "2", "--pool", "30", "--K", "3"), &o.err);
    assert_int_equal(3, o.args.classes);
    firn_test_assert_file_holds(
        "log", " Note: --K is given more than once; the last value, '3', is used.\n"
               " Note: --pool is ignored: batches are sized automatically\n");
}

static void faults_name_the_option_and_its_value(void **state)
{
    (void)state;
    static char *const cases[][3] = {
        {"--K", "2.5", "--K '2.5': the value must be a whole number"},
        {"--K", "0", "--K 0: the value must be at least 1"},
        {"--K", "3000000000", "--K 3000000000: the value is too large"},
        {"--K", NULL, "--K needs a value"},
        {"--sym", "--ctf", "--sym needs a value"},
        {"--ini_high", "4O", "--ini_high '4O': the value must be a number"},
        {"--ini_high", "nan", "--ini_high 'nan': the value must be a number"},
        {"--ini_high", "", "--ini_high '': the value must be a number"},
        {"--fraction", "0", "--fraction 0: the value must be above 0"},
        {"--fraction", "1.01", "--fraction 1.01: the value must be at most 1"},
        {"--format", "float", "--format 'float': the value must be one of float32|float16"},
        {"--i", "", "--i is required: Particles"},
        {"--ctf", "yes", "unexpected word 'yes' after '--ctf'"},
        {"--k", "2", "unknown option --k; did you mean --K?"},
        {"--ini_hihg", "40", "unknown option --ini_hihg; did you mean --ini_high?"},
        {"--solvent", "m.mrc", "unknown option --solvent; did you mean --solvent_mask?"},
        {"--ini-high", "40", "unknown option --ini-high; did you mean --ini_high?"},
        {"--smy", "C2", "unknown option --smy; did you mean --sym?"},
        {"--x", "2", "unknown option --x; leave it out"},
        {"--form_at_once", NULL, "unknown option --form_at_once; leave it out"},
        {"--memory_per_thread", "4", "unknown option --memory_per_thread; leave it out"},
        {"--ctf", "false", "--ctf false: a switch is on whenever it is named"},
        {"--blush", "FALSE", "--blush FALSE: a switch is on whenever it is named"},
        {"-ctf", NULL, "unknown option -ctf; did you mean --ctf?"},
        {"--K=2", NULL, "--K=2: write the value as the next word, as in --K 2"},
        {"--blush", NULL, "--blush is not supported yet: leave it out"},
        {"--tilt", "30", "--tilt 30 is not supported yet: select by hand"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        outcome o;
        assert_fails(parse(&o, "--i", "a", cases[i][0], cases[i][1]), &o.err, cases[i][2]);
        if (strstr(o.err.message, "in all)"))
            firn_test_fail("one mistake is reported as several: %s", o.err.message);
    }
}

static void an_unsupported_option_may_restate_its_default(void **state)
{
    (void)state;
    outcome o;
    assert_ok(parse(&o, "--i", "a", "--tilt", "-91.0"), &o.err);
}

static void all_faults_are_reported_and_good_values_still_stored(void **state)
{
    (void)state;
    outcome o;
    assert_int_equal(FIRN_BAD_INPUT, parse(&o, "--K", "x", "--nonsense", "--sym", "O"));
    assert_contains(o.err.message, "demo --help");
    assert_contains(o.err.message, "(3 in all)");
    assert_string_equal("O", o.args.symmetry);
}

static void help_lists_options_within_the_line_width(void **state)
{
    (void)state;
    outcome o;
    assert_ok(parse(&o, NULL), &o.err);
    assert_int_equal(FIRN_REQUEST_HELP, o.parsed.request);
    assert_ok(parse(&o, "--K", "x", "-h"), &o.err);
    char *help = firn_test_read_text("log");
    assert_contains(help, "\nSearch:\n");
    assert_contains(help, "--ini_high <angstrom>");
    assert_contains(help, "Particles (required)");
    assert_contains(help, "(default: the time)");
    assert_contains(help, "Not supported yet. Neural network");
    for (char *line = strtok(help, "\n"); line; line = strtok(NULL, "\n"))
        assert_in_range(strlen(line), 1, 100);
    free(help);
}

static void markdown_and_version_are_printed_on_request(void **state)
{
    (void)state;
    outcome o;
    assert_ok(parse(&o, "--help_markdown"), &o.err);
    char *page = firn_test_read_text("log");
    assert_contains(page, "\n## Search\n");
    assert_contains(page, "\n| `--format <float32\\|float16>` | float32 | Pixels |\n");
    assert_contains(page, "\n| `--fraction <number>` |  | Share; in (0, 1] |\n");
    free(page);
    assert_ok(parse(&o, "--version"), &o.err);
    char expected[512];
    snprintf(expected, sizeof expected,
             "demo: firn version %s\nCommit: %s\nBackends: %s\nMPI: %s\n", FIRN_VERSION,
             firn_build_commit, firn_build_backends, firn_build_mpi);
    firn_test_assert_file_holds("log", expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_fill_what_is_not_given),
        cmocka_unit_test(every_type_is_stored),
        cmocka_unit_test(true_may_follow_a_switch),
        cmocka_unit_test(an_optional_value_may_be_absent_or_empty),
        cmocka_unit_test(repeated_and_ignored_options_get_a_note),
        cmocka_unit_test(faults_name_the_option_and_its_value),
        cmocka_unit_test(an_unsupported_option_may_restate_its_default),
        cmocka_unit_test(all_faults_are_reported_and_good_values_still_stored),
        cmocka_unit_test(help_lists_options_within_the_line_width),
        cmocka_unit_test(markdown_and_version_are_printed_on_request),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
