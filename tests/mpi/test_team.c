/* Runs under mpirun. Every rank runs every test, with pieces so small that all transfers split. */
#include "mpi/mpi_team.h"
#include "tests/support/support.h"

enum { PIECE_BYTES = 1000, LONGEST = 5000 };

/* Around the ends of a piece, and of what fits an envelope. */
static const size_t lengths[] = {0, 1, 125, 999, 1000, 1001, 1024, 1025, LONGEST};
enum { LENGTH_COUNT = sizeof lengths / sizeof lengths[0] };

static firn_team *team;

/* One byte more than the length, which a transfer must leave alone. */
static void fill(unsigned char *bytes, size_t length, int rank)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (unsigned char)(i % 251 + rank);
    bytes[length] = (unsigned char)team->rank;
}

static void assert_from(const unsigned char *bytes, size_t length, int rank)
{
    unsigned char expected[LONGEST + 1];
    fill(expected, length, rank);
    assert_memory_equal(expected, bytes, length + 1);
}

static void a_broadcast_reaches_all_from_any_root(void **state)
{
    (void)state;
    unsigned char bytes[LONGEST + 1];
    for (int root = 0; root < team->size; root++) {
        for (int i = 0; i < LENGTH_COUNT; i++) {
            fill(bytes, lengths[i], team->rank);
            team->broadcast(team, root, bytes, lengths[i]);
            assert_from(bytes, lengths[i], root);
        }
    }
}

static void all_ranks_get_the_same_sums(void **state)
{
    (void)state;
    static double values[LONGEST], leaders[LONGEST];
    for (int i = 0; i < LENGTH_COUNT; i++) {
        for (size_t k = 0; k < lengths[i]; k++)
            values[k] = 0.1 * (double)k * (team->rank + 1);
        team->sum(team, values, lengths[i]);
        for (size_t k = 0; k < lengths[i]; k++)
            assert_close(values[k], 0.05 * (double)k * team->size * (team->size + 1), 1e-9);
        memcpy(leaders, values, sizeof leaders);
        team->broadcast(team, FIRN_LEADER, leaders, sizeof leaders);
        assert_memory_equal(leaders, values, lengths[i] * sizeof *values);
    }
}

static void workers_sum_without_the_leader(void **state)
{
    (void)state;
    static float values[LONGEST];
    int first = firn_team_first_worker(team), total = 0;
    for (int rank = first; rank < team->size; rank++)
        total += rank + 1;
    for (int root = first; root < team->size && firn_team_works(team); root++) {
        for (int i = 0; i < LENGTH_COUNT; i++) {
            for (size_t k = 0; k < lengths[i]; k++)
                values[k] = (float)(k * (team->rank + 1));
            team->sum_to_worker(team, root, values, lengths[i]);
            for (size_t k = 0; k < lengths[i] && team->rank == root; k++)
                assert_close(values[k], (double)(k * total), 0);
        }
    }
}

static void the_leader_answers_whoever_asks(void **state)
{
    (void)state;
    unsigned char bytes[LONGEST + 1];
    for (int i = 0; i < LENGTH_COUNT && team->size > 1; i++) {
        size_t length = lengths[i];
        fill(bytes, length, team->rank);
        if (firn_team_works(team)) {
            team->send(team, FIRN_LEADER, bytes, length);
            assert_int_equal(FIRN_LEADER, team->receive(team, FIRN_LEADER, bytes, length));
            assert_from(bytes, length, 100 + team->rank);
            continue;
        }
        int senders = 0;
        for (int count = 1; count < team->size; count++) {
            int sender = team->receive(team, FIRN_ANY_RANK, bytes, length);
            assert_from(bytes, length, sender);
            senders |= 1 << sender;
        }
        assert_int_equal((1 << team->size) - 2, senders);
        for (int rank = 1; rank < team->size; rank++) {
            fill(bytes, length, 100 + rank);
            team->send(team, rank, bytes, length);
        }
    }
}

static void all_ranks_learn_of_the_first_failure(void **state)
{
    (void)state;
    firn_error err;
    assert_ok(team->agree(team, "testing", FIRN_OK, &err), &err);
    for (int first = 0; first < team->size; first++) {
        firn_status own = team->rank < first ? FIRN_ABORTED : FIRN_IO_ERROR;
        firn_error_set(&err, "fault %d", team->rank);
        assert_int_equal(FIRN_IO_ERROR, team->agree(team, "testing", own, &err));
        char expected[32];
        snprintf(expected, sizeof expected, "fault %d", first);
        assert_contains(err.message, expected);
        snprintf(expected, sizeof expected, "rank %d on ", first);
        assert_true(first == FIRN_LEADER || strstr(err.message, expected));
    }
    firn_status own = team->rank == team->size - 1 ? FIRN_ABORTED : FIRN_OK;
    assert_int_equal(FIRN_ABORTED, team->agree(team, "testing", own, &err));
}

static void print_broken(const firn_error *err)
{
    printf("broken: %s\n", err->message);
    fflush(stdout);
}

/* With an argument, the ranks name different sizes, which must end the job. */
int main(int argc, char **argv)
{
    (void)argv;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broadcast_reaches_all_from_any_root),
        cmocka_unit_test(all_ranks_get_the_same_sums),
        cmocka_unit_test(workers_sum_without_the_leader),
        cmocka_unit_test(the_leader_answers_whoever_asks),
        cmocka_unit_test(all_ranks_learn_of_the_first_failure),
    };
    const firn_mpi_options options = {.piece_bytes = PIECE_BYTES, .on_broken = print_broken};
    firn_error err;
    if (firn_mpi_open(&options, &team, &err) != FIRN_OK) {
        print_broken(&err);
        return 1;
    }
    if (argc > 1)
        team->broadcast(team, FIRN_LEADER, err.message, 10 + team->rank);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    firn_mpi_close(team);
    return failures;
}
