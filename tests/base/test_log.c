/* The log and progress reports. Time is moved by setting a stage's start back. */
#include "base/log.h"

#include "base/progress.h"
#include "tests/base/capture.h"

static void assert_level_gives(firn_log_level level, const char *out, const char *errors)
{
    capture standard = start_capture(stdout, "out"), error = start_capture(stderr, "errors");
    firn_log_set_level(level);
    firn_log_line("line %d", 1);
    firn_log_note("note %d", 2);
    firn_log_warning("warning %d", 3);
    firn_log_transient("for terminals only");
    firn_log_set_level(FIRN_LOG_ALL);
    end_capture(standard);
    end_capture(error);
    firn_test_assert_file_holds("out", out);
    firn_test_assert_file_holds("errors", errors);
}

static void only_warnings_go_to_stderr_and_levels_silence(void **state)
{
    (void)state;
    assert_level_gives(FIRN_LOG_ALL, "line 1\n Note: note 2\n", "WARNING: warning 3\n");
    assert_level_gives(FIRN_LOG_WARNINGS, "", "WARNING: warning 3\n");
    assert_level_gives(FIRN_LOG_NOTHING, "", "");
}

static void lines_of_threads_stay_whole(void **state)
{
    (void)state;
    enum { LINES = 2000 };
    capture standard = start_capture(stdout, "out");
#pragma omp parallel for num_threads(4)
    for (int i = 0; i < LINES; i++)
        firn_log_note("%s", "whole");
    end_capture(standard);

    char *text = firn_test_read_text("out");
    int count = 0;
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"), count++)
        assert_string_equal(" Note: whole", line);
    assert_int_equal(LINES, count);
    free(text);
}

/* A stage of 100 items, of which a quarter are done after the given time. */
static void run_stage(double quarter_s)
{
    firn_progress progress;
    firn_progress_start(&progress, "Expectation", 100);
    progress.start_s -= quarter_s;
    firn_progress_add(&progress, 25);
    firn_progress_set(&progress, 100);
    firn_progress_finish(&progress);
}

static void a_log_file_gets_plain_lines_of_slow_stages_only(void **state)
{
    (void)state;
    capture standard = start_capture(stdout, "out");
    run_stage(0);
    run_stage(3601);
    end_capture(standard);
    firn_test_assert_file_holds("out", " Expectation: 25% after 1 h 00 min, about 3 h 00 min left\n"
                                       " Expectation: done after 1 h 00 min\n");
}

static void a_terminal_gets_a_bar_that_the_next_line_erases(void **state)
{
    (void)state;
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0 || grantpt(terminal) != 0 || unlockpt(terminal) != 0)
        skip();
    setenv("TERM", "xterm", 1);
    capture standard = start_capture(stdout, ptsname(terminal));
    run_stage(3601);
    end_capture(standard);

    char shown[1024] = "";
    ssize_t length = 0, received = 0;
    while ((received = read(terminal, shown + length, sizeof shown - 1 - length)) > 0)
        length += received;
    close(terminal);
    assert_contains(shown, " Expectation [######..................] 25%, about 3 h 00 min left");
    assert_contains(shown, "\r\033[K Expectation: done after 1 h 00 min\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_warnings_go_to_stderr_and_levels_silence),
        cmocka_unit_test(lines_of_threads_stay_whole),
        cmocka_unit_test(a_log_file_gets_plain_lines_of_slow_stages_only),
        cmocka_unit_test(a_terminal_gets_a_bar_that_the_next_line_erases),
    };
    return cmocka_run_group_tests(tests, firn_test_enter_folder, firn_test_leave_folder);
}
