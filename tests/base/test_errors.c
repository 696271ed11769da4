/* Messages, lists of offenders and failed allocations. */
#include "base/alloc.h"
#include "base/offenders.h"
#include "tests/support/support.h"

static void context_goes_in_front(void **state)
{
    (void)state;
    firn_error err;
    assert_int_equal(FIRN_IO_ERROR, firn_fail(&err, FIRN_IO_ERROR, "ends after %d sections", 97));
    firn_error_context(&err, "loading '%s'", "100%s.mrc");
    firn_error_context(&err, "rank %d", 2);
    assert_string_equal("rank 2: loading '100%s.mrc': ends after 97 sections", err.message);
}

static void overlong_messages_are_cut(void **state)
{
    (void)state;
    firn_error err;
    firn_error_set(&err, "cause%*s", 2 * FIRN_ERROR_CAPACITY, "");
    firn_error_context(&err, "context%*s", 2 * FIRN_ERROR_CAPACITY, "");
    assert_int_equal(FIRN_ERROR_CAPACITY - 1, strlen(err.message));
    assert_contains(err.message, "context");
    assert_contains(err.message, ": cause");
}

static void offenders_are_listed_up_to_twenty_with_their_total(void **state)
{
    (void)state;
    firn_error err;
    firn_offenders offenders = {0};
    assert_ok(firn_offenders_report(&offenders, &err, "bad:"), &err);

    firn_offenders_add(&offenders, "line %d", 1);
    assert_int_equal(FIRN_BAD_INPUT, firn_offenders_report(&offenders, &err, "bad:"));
    assert_string_equal("bad:\n  line 1", err.message);

    firn_offenders_add(&offenders, "line %d", 2);
    assert_fails(firn_offenders_report(&offenders, &err, "bad:"), &err, "line 2\n  (2 in all)");

    for (int line = 3; line <= 1000; line++)
        firn_offenders_add(&offenders, "line %d", line);
    assert_fails(firn_offenders_report(&offenders, &err, "bad:"), &err,
                 "line 20\n  (the first 20 of 1000 in all)");
}

static void long_offenders_keep_their_start_and_end(void **state)
{
    (void)state;
    firn_error err;
    firn_offenders offenders = {0};
    for (int line = 1; line <= 25; line++)
        firn_offenders_add(&offenders, "line %d: %0*d is missing", line, 4000, 0);
    assert_fails(firn_offenders_report(&offenders, &err, "%*s", 5000, ""), &err, "line 20: 000");
    assert_contains(err.message, "000 is missing\n  (the first 20 of 25 in all)");
}

static void allocations_are_zeroed_and_aligned(void **state)
{
    (void)state;
    firn_error err;
    for (int count = 0; count < 200; count += 33) {
        double *plain = NULL, *aligned = NULL;
        assert_ok(FIRN_ALLOCATE(plain, count, &err), &err);
        assert_ok(FIRN_ALLOCATE_ALIGNED(aligned, count, &err), &err);
        assert_int_equal(0, (uintptr_t)aligned % 64);
        for (int i = 0; i < count; i++) {
            assert_true(plain[i] == 0 && aligned[i] == 0);
            plain[i] = aligned[i] = 1; /* for the next round to find, if it is not cleared */
        }
        free(plain);
        free(aligned);
    }
}

static void impossible_sizes_are_errors(void **state)
{
    (void)state;
    firn_error err;
    const int64_t counts[] = {-1, INT64_MAX, INT64_C(1) << 61}; /* the last wraps to 0 bytes */
    for (int i = 0; i < 3; i++) {
        double *values = NULL;
        assert_fails(FIRN_ALLOCATE(values, counts[i], &err), &err, "out of memory");
        assert_fails(FIRN_ALLOCATE_ALIGNED(values, counts[i], &err), &err, "out of memory");
        assert_ok(FIRN_ALLOCATE(values, 1, &err), &err);
        values[0] = 7;
        assert_fails(FIRN_RESIZE(values, counts[i], &err), &err, "out of memory");
        assert_close(values[0], 7, 0);
        free(values);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_goes_in_front),
        cmocka_unit_test(overlong_messages_are_cut),
        cmocka_unit_test(offenders_are_listed_up_to_twenty_with_their_total),
        cmocka_unit_test(long_offenders_keep_their_start_and_end),
        cmocka_unit_test(allocations_are_zeroed_and_aligned),
        cmocka_unit_test(impossible_sizes_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
