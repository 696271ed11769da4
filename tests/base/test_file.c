#include "base/file.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/support/draws.h"
#include "tests/support/files.h"

enum { NOISE_BYTES = 1 << 19 };

static char noise[NOISE_BYTES];

static int fill_noise(void **state)
{
    (void)state;
    firn_test_draws draws = {.seed = 1};
    for (size_t i = 0; i < NOISE_BYTES; i += sizeof(uint64_t)) {
        uint64_t bits = firn_test_bits(&draws);
        memcpy(noise + i, &bits, sizeof bits);
    }
    return 0;
}

static firn_writer *open_writer(const char *path)
{
    firn_error err;
    firn_writer *writer = NULL;
    assert_ok(firn_writer_open(path, &writer, &err), &err);
    return writer;
}

static void assert_file_holds_noise(const char *path, size_t expected_size)
{
    firn_error err;
    char *bytes = NULL;
    size_t size = 0;
    assert_ok(firn_file_read(path, &bytes, &size, &err), &err);
    assert_int_equal(expected_size, size);
    assert_memory_equal(noise, bytes, size);
    assert_int_equal('\0', bytes[size]);
    free(bytes);
}

static void pieces_of_any_size_arrive_in_order(void **state)
{
    (void)state;
    firn_error err;
    firn_test_draws draws = {.seed = 2};
    for (int trial = 0; trial < 5; trial++) {
        firn_writer *writer = open_writer("out");
        size_t size = 0;
        while (size + (1 << 17) <= NOISE_BYTES) {
            size_t piece = firn_test_below(&draws, 2 << firn_test_below(&draws, 17));
            firn_writer_write(writer, noise + size, piece);
            size += piece;
        }
        assert_ok(firn_writer_commit(writer, &err), &err);
        assert_file_holds_noise("out", size);
    }
}

static void printed_text_crosses_the_buffer_and_can_be_patched(void **state)
{
    (void)state;
    firn_error err;
    static char expected[200000];
    firn_writer *writer = open_writer("out");
    for (int i = 0, length = 0; i < 1000; i++) {
        int width = i == 900 ? 70000 : 99;
        firn_writer_printf(writer, "%*d\n", width, i);
        length += sprintf(expected + length, "%*d\n", width, i);
    }
    firn_writer_patch(writer, 1, "#", 1);
    expected[1] = '#';
    assert_ok(firn_writer_commit(writer, &err), &err);
    firn_test_assert_file_holds("out", expected);
}

static void a_file_changes_only_at_the_commit(void **state)
{
    (void)state;
    firn_error err;
    firn_test_write_text("out", "old");
    firn_writer *discarded = open_writer("out"), *committed = open_writer("out");
    firn_writer_write(discarded, noise + 1, NOISE_BYTES - 1);
    firn_writer_write(committed, noise, NOISE_BYTES);
    firn_writer_discard(discarded);
    firn_test_assert_file_holds("out", "old");
    assert_ok(firn_writer_commit(committed, &err), &err);
    assert_file_holds_noise("out", NOISE_BYTES);
    assert_int_equal(1, firn_test_count_files("."));
}

static void a_file_whose_content_fails_is_named_and_left_as_it_was(void **state)
{
    (void)state;
    firn_error err;
    firn_test_write_text("out", "old");
    firn_writer *writer = open_writer("out");
    firn_writer_write(writer, noise, NOISE_BYTES);
    firn_status status = firn_fail(&err, FIRN_NUMERIC_ERROR, "a value is not finite");
    assert_int_equal(FIRN_NUMERIC_ERROR, firn_writer_end(writer, status, &err));
    assert_contains(err.message, "writing 'out': a value is not finite");
    firn_test_assert_file_holds("out", "old");
    assert_int_equal(1, firn_test_count_files("."));
}

static void a_killed_process_leaves_the_old_file(void **state)
{
    (void)state;
    firn_test_write_text("out", "old");
    pid_t child = fork();
    assert_that(child >= 0);
    if (child == 0) {
        firn_error err;
        firn_writer *writer = NULL;
        if (firn_writer_open("out", &writer, &err) != FIRN_OK)
            _exit(1);
        firn_writer_write(writer, noise, NOISE_BYTES);
        raise(SIGKILL);
    }
    int status = 0;
    assert_int_equal(child, waitpid(child, &status, 0));
    assert_true(WIFSIGNALED(status));
    firn_test_assert_file_holds("out", "old");
}

static void a_failed_write_is_reported_and_leaves_the_old_file(void **state)
{
    (void)state;
    firn_test_write_text("out", "old");
    /* The small write fails only when the commit empties the buffer. */
    const size_t sizes[] = {2000, NOISE_BYTES};
    for (int i = 0; i < 2; i++) {
        firn_error err;
        firn_writer *writer = open_writer("out");
        rlim_t usual = firn_test_limit_file_size(1000);
        firn_writer_write(writer, noise, sizes[i]);
        firn_status so_far = firn_writer_check(writer, &err);
        firn_status status = firn_writer_commit(writer, &err);
        firn_test_limit_file_size(usual);

        assert_int_equal(i == 0 ? FIRN_OK : FIRN_IO_ERROR, so_far);
        assert_int_equal(FIRN_IO_ERROR, status);
        assert_string_equal("cannot write 'out': File too large", err.message);
        firn_test_assert_file_holds("out", "old");
        assert_int_equal(1, firn_test_count_files("."));
    }
}

static void files_are_as_safe_without_flushing(void **state)
{
    firn_writer_set_flushing(false);
    a_file_changes_only_at_the_commit(state);
    a_failed_write_is_reported_and_leaves_the_old_file(state);
    firn_writer_set_flushing(true);
}

static void a_failure_is_not_forgotten_when_space_returns(void **state)
{
    (void)state;
    firn_error err;
    firn_writer *writer = open_writer("out");
    rlim_t usual = firn_test_limit_file_size(1000);
    firn_writer_write(writer, noise, NOISE_BYTES);
    firn_test_limit_file_size(usual);
    firn_writer_write(writer, noise, NOISE_BYTES);
    firn_writer_patch(writer, NOISE_BYTES, "x", 1);
    assert_fails(firn_writer_commit(writer, &err), &err, "File too large");
    assert_int_equal(0, firn_test_count_files("."));
}

static void unwritable_places_are_named(void **state)
{
    (void)state;
    firn_error err;
    assert_fails(firn_file_write("absent/out", "x", 1, &err), &err,
                 "cannot write 'absent/out': No such file");
    assert_int_equal(0, mkfifo("pipe", 0600));
    assert_fails(firn_file_write("pipe", "x", 1, &err), &err, "'pipe': it exists and is not");

    firn_writer *writer = open_writer("late");
    assert_ok(firn_folder_create("late", &err), &err);
    assert_fails(firn_writer_commit(writer, &err), &err, "cannot write 'late': Is a directory");
    assert_int_equal(2, firn_test_count_files("."));
}

static void the_longest_name_can_be_written(void **state)
{
    (void)state;
    firn_error err;
    char name[256];
    snprintf(name, sizeof name, "%0255d", 1);
    assert_ok(firn_file_write(name, "x", 1, &err), &err);
    firn_test_assert_file_holds(name, "x");
}

static void folders_are_made_with_their_parents(void **state)
{
    (void)state;
    firn_error err;
    for (int repeat = 0; repeat < 2; repeat++)
        assert_ok(firn_folder_prepare_for("Class3D//job 1/run", &err), &err);
    assert_int_equal(0, firn_test_count_files("Class3D/job 1"));
    assert_ok(firn_folder_prepare_for("run", &err), &err);
    assert_int_equal(1, firn_test_count_files("."));

    firn_test_write_text("plain", "");
    assert_fails(firn_folder_prepare_for("plain/job/run", &err), &err,
                 "folder 'plain': a file of that name is in the way");
}

static void plain_and_gzipped_files_read_the_same(void **state)
{
    (void)state;
    const size_t sizes[] = {0, 1, 32767, 32768, 65536, NOISE_BYTES};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        firn_test_write_bytes("plain", noise, sizes[i]);
        firn_test_write_gzipped("packed", noise, sizes[i]);
        assert_file_holds_noise("plain", sizes[i]);
        assert_file_holds_noise("packed", sizes[i]);
    }
}

static void assert_unreadable(const char *path, const char *message)
{
    firn_error err;
    char *bytes = NULL;
    size_t size = 0;
    assert_fails(firn_file_read(path, &bytes, &size, &err), &err, message);
    assert_null(bytes);
}

static void unreadable_files_are_named(void **state)
{
    (void)state;
    assert_unreadable("absent", "cannot open 'absent': No such file");
    assert_unreadable(".", "cannot read '.': Is a directory");
}

static void cut_or_damaged_gzip_data_are_errors(void **state)
{
    (void)state;
    /* At a power of two the data end just as a buffer fills. */
    for (size_t size = 1 << 15; size <= NOISE_BYTES; size *= 2) {
        struct stat info;
        firn_test_write_gzipped("packed", noise, size);
        assert_int_equal(0, stat("packed", &info));
        for (off_t lost = 1; lost < info.st_size - 2; lost *= 3) {
            assert_int_equal(0, truncate("packed", info.st_size - lost));
            assert_unreadable("packed", "'packed': its gzip data are cut short");
        }
    }
    firn_test_write_gzipped("packed", noise, NOISE_BYTES);
    FILE *file = fopen("packed", "r+b");
    assert_that(file);
    assert_int_equal(0, fseek(file, 5000, SEEK_SET));
    fputs("damage", file);
    assert_int_equal(0, fclose(file));
    assert_unreadable("packed", "'packed': its gzip data are damaged");
}

static void append_to(const char *path, const char *mode, const void *bytes, size_t size)
{
    gzFile file = gzopen(path, mode);
    assert_that(file);
    assert_int_equal(size, gzwrite(file, bytes, (unsigned)size));
    assert_int_equal(Z_OK, gzclose(file));
}

static void every_gzip_member_counts_and_only_zeros_may_follow(void **state)
{
    (void)state;
    static const char zeros[40000];
    for (size_t first = 32700; first < 32800; first++) { /* ends around the edge of a buffer */
        firn_test_write_gzipped("packed", noise, first);
        append_to("packed", "ab", noise + first, 1000);
        assert_file_holds_noise("packed", first + 1000);
    }
    firn_test_write_gzipped("packed", noise, 1000);
    append_to("packed", "abT", zeros, sizeof zeros);
    assert_file_holds_noise("packed", 1000);
    append_to("packed", "abT", "more rows", 9);
    assert_unreadable("packed", "'packed': its gzip data are damaged");
}

static void a_pipe_is_read_like_a_file(void **state)
{
    (void)state;
    int ends[2];
    char path[32];
    assert_int_equal(0, pipe(ends));
    assert_int_equal(4000, write(ends[1], noise, 4000));
    close(ends[1]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    assert_file_holds_noise(path, 4000);
    close(ends[0]);
}

static void holes_count_as_zeros_in_a_digest(void **state)
{
    (void)state;
    firn_error err;
    firn_digest kept, found;
    firn_writer_set_digest(&kept);
    firn_writer *writer = open_writer("sparse");
    firn_writer_set_digest(NULL);
    for (size_t size = 1; size < NOISE_BYTES; size *= 7) {
        firn_writer_skip(writer, size);
        firn_writer_write(writer, noise, size);
    }
    assert_ok(firn_writer_commit(writer, &err), &err);
    assert_ok(firn_file_digest("sparse", &found, &err), &err);
    assert_int_equal(found.bytes, kept.bytes);
    assert_int_equal(found.checksum, kept.checksum);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(pieces_of_any_size_arrive_in_order),
        firn_test_in_folder(printed_text_crosses_the_buffer_and_can_be_patched),
        firn_test_in_folder(a_file_changes_only_at_the_commit),
        firn_test_in_folder(a_file_whose_content_fails_is_named_and_left_as_it_was),
        firn_test_in_folder(a_killed_process_leaves_the_old_file),
        firn_test_in_folder(a_failed_write_is_reported_and_leaves_the_old_file),
        firn_test_in_folder(files_are_as_safe_without_flushing),
        firn_test_in_folder(a_failure_is_not_forgotten_when_space_returns),
        firn_test_in_folder(holes_count_as_zeros_in_a_digest),
        firn_test_in_folder(unwritable_places_are_named),
        firn_test_in_folder(the_longest_name_can_be_written),
        firn_test_in_folder(folders_are_made_with_their_parents),
        firn_test_in_folder(plain_and_gzipped_files_read_the_same),
        firn_test_in_folder(unreadable_files_are_named),
        firn_test_in_folder(cut_or_damaged_gzip_data_are_errors),
        firn_test_in_folder(every_gzip_member_counts_and_only_zeros_may_follow),
        firn_test_in_folder(a_pipe_is_read_like_a_file),
    };
    return cmocka_run_group_tests(tests, fill_noise, NULL);
}
