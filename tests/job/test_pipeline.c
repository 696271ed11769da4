#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/output_root.h"
#include "base/pipeline.h"
#include "tests/support/files.h"

static firn_error err;

/* The first letters of the exit markers in job/. */
static void assert_markers(const char *expected)
{
    char found[4];
    snprintf(found, sizeof found, "%s%s%s",
             firn_file_exists("job/RELION_JOB_EXIT_SUCCESS") ? "S" : "",
             firn_file_exists("job/RELION_JOB_EXIT_FAILURE") ? "F" : "",
             firn_file_exists("job/RELION_JOB_EXIT_ABORTED") ? "A" : "");
    assert_string_equal(expected, found);
}

static void each_outcome_leaves_one_marker_and_its_exit_code(void **state)
{
    (void)state;
    const struct {
        firn_status outcome;
        const char *marker;
        int exit_code;
    } cases[] = {{FIRN_BAD_INPUT, "F", 1},
                 {FIRN_OK, "S", 0},
                 {FIRN_ABORTED, "A", 2},
                 {FIRN_IO_ERROR, "F", 1}};
    firn_pipeline_begin("job/");
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_ok(firn_pipeline_write_marker(cases[i].outcome, &err), &err);
        assert_markers(cases[i].marker);
        assert_int_equal(cases[i].exit_code, firn_pipeline_exit_code(cases[i].outcome));
    }
    firn_pipeline_clear_markers();
    assert_markers("");
}

static void the_control_is_a_prefix_and_may_be_absent(void **state)
{
    (void)state;
    firn_pipeline_begin(NULL);
    assert_ok(firn_pipeline_write_marker(FIRN_OK, &err), &err);
    assert_false(firn_file_exists("RELION_JOB_EXIT_SUCCESS"));

    firn_pipeline_begin("job");
    assert_ok(firn_pipeline_write_marker(FIRN_OK, &err), &err);
    assert_true(firn_file_exists("jobRELION_JOB_EXIT_SUCCESS"));

    firn_test_write_text("file", "");
    firn_pipeline_begin("file/");
    assert_fails(firn_pipeline_write_marker(FIRN_OK, &err), &err, "file/RELION_JOB_EXIT_SUCCESS");
}

static void the_last_control_is_found_in_a_wrong_line(void **state)
{
    (void)state;
    char *words[] = {"firn_refine", "--pipeline_control", "a/",
                     "--typo",      "--pipeline_control", "b/"};
    assert_string_equal("b/", firn_pipeline_find_control(6, words));
    assert_string_equal("a/", firn_pipeline_find_control(5, words));
    assert_null(firn_pipeline_find_control(2, words));
}

static void an_abort_request_stops_the_job_and_stays(void **state)
{
    (void)state;
    assert_ok(firn_folder_create("job", &err), &err);
    firn_test_write_text("job/RELION_JOB_ABORT_NOW", "");
    firn_pipeline_begin("job/");
    firn_pipeline_clear_markers();
    assert_int_equal(FIRN_ABORTED, firn_pipeline_check_stop(&err));
    assert_int_equal(FIRN_ABORTED, firn_pipeline_check_stop(&err));
    assert_ok(firn_pipeline_write_marker(FIRN_ABORTED, &err), &err);
    assert_true(firn_file_exists("job/RELION_JOB_ABORT_NOW"));
}

static void signals_are_requests_to_stop(void **state)
{
    (void)state;
    assert_ok(firn_folder_create("job", &err), &err);
    firn_pipeline_begin("job/");
    assert_ok(firn_pipeline_check_stop(&err), &err);
    raise(SIGINT);
    assert_fails(firn_pipeline_check_stop(&err), &err, "SIGINT");
    assert_markers("");

    firn_pipeline_begin("job/");
    firn_pipeline_mark_signals_at_once(true);
    raise(SIGTERM);
    assert_markers("A");
    assert_fails(firn_pipeline_check_stop(&err), &err, "SIGTERM");
}

static void a_restartable_job_leaves_no_marker_after_a_signal(void **state)
{
    (void)state;
    assert_ok(firn_folder_create("job", &err), &err);
    setenv("FIRN_RESTARTABLE", "1", 1);
    firn_pipeline_begin("job/");
    unsetenv("FIRN_RESTARTABLE");
    firn_pipeline_mark_signals_at_once(true);
    raise(SIGTERM);
    assert_ok(firn_pipeline_write_marker(FIRN_ABORTED, &err), &err);
    assert_ok(firn_pipeline_write_marker(FIRN_IO_ERROR, &err), &err);
    assert_markers("");
    assert_ok(firn_pipeline_write_marker(FIRN_OK, &err), &err);
    assert_markers("S");
}

static void a_crash_leaves_the_failure_marker(void **state)
{
    (void)state;
    assert_ok(firn_folder_create("job", &err), &err);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        firn_pipeline_begin("job/");
        abort();
    }
    int status = 0;
    assert_int_equal(child, waitpid(child, &status, 0));
    assert_true(WIFSIGNALED(status));
    assert_markers("F");
}

static void one_job_at_a_time_holds_a_root(void **state)
{
    (void)state;
    firn_root_claim first, second;
    bool busy = true;
    assert_ok(firn_root_claim_take("new/job/run", &first, &busy, &err), &err);
    assert_false(busy);
    assert_fails(firn_root_claim_take("new/job/run", &second, &busy, &err), &err, "a running job");
    assert_true(busy);
    assert_ok(firn_root_claim_take("new/job/other", &second, &busy, &err), &err);
    firn_root_claim_release(&second);
    firn_root_claim_release(&first);
    assert_ok(firn_root_claim_take("new/job/run", &second, &busy, &err), &err);
    firn_root_claim_release(&second);
    assert_int_equal(0, rmdir("new/job")); /* nothing is left in it */

    firn_test_write_text("file", "");
    assert_fails(firn_root_claim_take("file/run", &first, &busy, &err), &err, "--o file/run");
    assert_false(busy);
}

/* A lock that is never released stands for that of a dead host on NFS. */
static void a_requeued_job_takes_over_its_own_lock_and_no_other(void **state)
{
    (void)state;
    firn_root_claim dead, claim, third;
    firn_error err;
    bool busy = false;
    setenv("SLURM_JOB_ID", "7", 1);
    unsetenv("SLURM_RESTART_COUNT");
    assert_ok(firn_root_claim_take("run", &dead, &busy, &err), &err);
    assert_fails(firn_root_claim_take("run", &claim, &busy, &err), &err, "a running job");
    setenv("SLURM_RESTART_COUNT", "1", 1);
    setenv("SLURM_JOB_ID", "8", 1);
    assert_fails(firn_root_claim_take("run", &claim, &busy, &err), &err, "a running job");
    setenv("SLURM_JOB_ID", "7", 1);
    assert_ok(firn_root_claim_take("run", &claim, &busy, &err), &err);
    firn_root_claim_release(&dead);
    unsetenv("SLURM_RESTART_COUNT");
    assert_fails(firn_root_claim_take("run", &third, &busy, &err), &err, "a running job");

    unsetenv("SLURM_JOB_ID");
    const char signature[] = "lost\n9.server\nlost\n";
    assert_true(ftruncate(claim.lock_file, 0) == 0 &&
                pwrite(claim.lock_file, signature, sizeof signature - 1, 0) > 0);
    assert_fails(firn_root_claim_take("run", &third, &busy, &err), &err,
                 "If that host has died, remove '.run.lock'");
    setenv("PBS_JOBID", "9.server", 1);
    assert_ok(firn_root_claim_take("run", &third, &busy, &err), &err);
    unsetenv("PBS_JOBID");
    firn_root_claim_release(&claim);
    firn_root_claim_release(&third);
    assert_false(firn_file_exists(".run.lock"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        firn_test_in_folder(each_outcome_leaves_one_marker_and_its_exit_code),
        firn_test_in_folder(the_control_is_a_prefix_and_may_be_absent),
        firn_test_in_folder(the_last_control_is_found_in_a_wrong_line),
        firn_test_in_folder(an_abort_request_stops_the_job_and_stays),
        firn_test_in_folder(signals_are_requests_to_stop),
        firn_test_in_folder(a_restartable_job_leaves_no_marker_after_a_signal),
        firn_test_in_folder(a_crash_leaves_the_failure_marker),
        firn_test_in_folder(one_job_at_a_time_holds_a_root),
        firn_test_in_folder(a_requeued_job_takes_over_its_own_lock_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
