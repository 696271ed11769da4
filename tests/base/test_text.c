#include "base/text.h"

#include <spawn.h>
#include <sys/wait.h>

#include "tests/support/draws.h"
#include "tests/support/files.h"

static void text_grows_to_hold_what_is_appended(void **state)
{
    (void)state;
    firn_error err;
    firn_text text = {0};
    assert_string_equal("", firn_text_string(&text));
    char expected[8000] = "";
    for (int i = 0, length = 0; i < 1000; i++) {
        firn_text_printf(&text, "%d", i);
        firn_text_append(&text, ", ignored", 2);
        length += sprintf(expected + length, "%d, ", i);
    }
    assert_ok(firn_text_check(&text, &err), &err);
    assert_string_equal(expected, firn_text_string(&text));
    assert_int_equal(strlen(expected), text.length);
    firn_text_free(&text);
}

static void reserving_leaves_a_valid_string(void **state)
{
    (void)state;
    for (size_t size = 1; size < 5000; size *= 3) {
        firn_text text = {0};
        assert_true(firn_text_reserve(&text, size));
        assert_string_equal("", firn_text_string(&text));
        memset(text.bytes, 'x', size); /* for the next round to find */
        firn_text_free(&text);
    }
}

static void an_impossible_size_is_remembered(void **state)
{
    (void)state;
    firn_error err;
    firn_text text = {0};
    firn_text_printf(&text, "kept");
    assert_false(firn_text_reserve(&text, SIZE_MAX / 2));
    firn_text_printf(&text, "dropped");
    assert_string_equal("kept", firn_text_string(&text));
    assert_fails(firn_text_check(&text, &err), &err, "out of memory");
    firn_text_free(&text);
}

static void a_shell_reads_quoted_words_back(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 1};
    firn_text command = {0}, expected = {0};
    firn_text_printf(&command, "printf '<%%s>' >words");
    for (int i = 0; i < 300; i++) {
        char word[8];
        firn_test_word(&draws, "q7 '\"\\$*?#~{,}=\t\n\r\xc3", word, sizeof word);
        firn_text_append(&command, " ", 1);
        firn_text_append_shell_word(&command, word);
        firn_text_printf(&expected, "<%s>", word);
    }
    assert_null(strpbrk(firn_text_string(&command), "\r\n"));

    pid_t shell = 0;
    int status = -1;
    char *arguments[] = {"bash", "-c", command.bytes, NULL};
    assert_int_equal(0, posix_spawnp(&shell, "bash", NULL, NULL, arguments, environ));
    assert_int_equal(shell, waitpid(shell, &status, 0));
    assert_int_equal(0, status);
    firn_test_assert_file_holds("words", firn_text_string(&expected));
    firn_text_free(&command);
    firn_text_free(&expected);
}

static void plain_words_are_not_quoted(void **state)
{
    (void)state;
    firn_text text = {0};
    firn_text_append_shell_word(&text, "1@Class3D/job001/run_it025.mrc:mrcs");
    assert_string_equal("1@Class3D/job001/run_it025.mrc:mrcs", firn_text_string(&text));
    firn_text_free(&text);
}

static void sizes_and_durations_read_naturally(void **state)
{
    (void)state;
    assert_string_equal("512 B", firn_describe_bytes(512).text);
    assert_string_equal("1.0 KiB", firn_describe_bytes(1024).text);
    assert_string_equal("1.5 GiB", firn_describe_bytes(1.5 * (1 << 30)).text);
    assert_string_equal("0.42 s", firn_describe_duration(0.42).text);
    assert_string_equal("59 s", firn_describe_duration(59.4).text);
    assert_string_equal("1 min 00 s", firn_describe_duration(59.6).text);
    assert_string_equal("3 min 05 s", firn_describe_duration(185).text);
    assert_string_equal("2 h 10 min", firn_describe_duration(7800).text);
}

static void suffixes_are_recognised(void **state)
{
    (void)state;
    assert_true(firn_ends_with("a.mrcs", ".mrcs"));
    assert_true(firn_ends_with("a", ""));
    assert_false(firn_ends_with("a.mrcs", ".mrc"));
    assert_false(firn_ends_with("mrc", ".mrc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_grows_to_hold_what_is_appended),
        cmocka_unit_test(reserving_leaves_a_valid_string),
        cmocka_unit_test(an_impossible_size_is_remembered),
        firn_test_in_folder(a_shell_reads_quoted_words_back),
        cmocka_unit_test(plain_words_are_not_quoted),
        cmocka_unit_test(sizes_and_durations_read_naturally),
        cmocka_unit_test(suffixes_are_recognised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
