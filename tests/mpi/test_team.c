/* Runs under mpirun. Every rank runs every test, with pieces so small that all transfers split. */
#include <sys/mman.h>

#include "mpi/mpi_team.h"
#include "tests/support/draws.h"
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

enum { PARTS = 60, PART_FLOATS = PIECE_BYTES / sizeof(float), MOST_RANKS = 8 };

typedef struct {
    firn_sum_part parts[PARTS];
    bool senders[PARTS][MOST_RANKS];
    float totals[PARTS][PART_FLOATS];
} parts_trial;

static float term_of(int rank, int64_t part, size_t k)
{
    return (float)((1 << rank) * (1 + part + 7 * (int64_t)k));
}

static firn_sum_part describe(void *trial, int64_t part)
{
    return ((parts_trial *)trial)->parts[part];
}

static void fill_part(void *trial, int64_t part, void *values)
{
    for (size_t k = 0; k < describe(trial, part).count; k++)
        ((float *)values)[k] = term_of(team->rank, part, k);
}

static void take_part(void *trial, int64_t part, const void *values)
{
    for (size_t k = 0; k < describe(trial, part).count; k++)
        ((parts_trial *)trial)->totals[part][k] += ((const float *)values)[k];
}

/* First come more short parts than a round holds. */
static void each_part_has_its_own_senders_and_root(void **state)
{
    (void)state;
    static parts_trial t;
    int workers = firn_team_worker_count(team);
    firn_test_draws draws = {.seed = 1};
    if (workers < 2 || !firn_team_works(team))
        return;
    for (int p = 0; p < PARTS; p++) {
        size_t count = p < 24 ? (size_t)p % 3 : p % 4 ? (size_t)p * 37 % PART_FLOATS : PART_FLOATS;
        t.parts[p] = (firn_sum_part){count, 1 + p / 2 % workers, t.senders[p]};
        for (int rank = 1; rank < team->size; rank++)
            t.senders[p][rank] = firn_test_below(&draws, 4) > 0;
    }
    team->sum_parts(team,
                    &(firn_sum_parts){PARTS, PIECE_BYTES, 1, &t, describe, fill_part, take_part});
    for (int p = 0; p < PARTS; p++) {
        for (size_t k = 0; k < t.parts[p].count; k++) {
            float expected = 0;
            for (int rank = 1; rank < team->size && team->rank == t.parts[p].root; rank++)
                expected += t.senders[p][rank] && rank != team->rank ? term_of(rank, p, k) : 0;
            assert_close(t.totals[p][k], expected, 0);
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

static void all_ranks_learn_of_a_different_text(void **state)
{
    (void)state;
    firn_error err;
    assert_ok(firn_team_check_same(team, "the size", "12", &err), &err);
    firn_status status =
        firn_team_check_same(team, "the size", team->rank == 1 ? "14" : "12", &err);
    assert_int_equal(team->size > 1 ? FIRN_BAD_INPUT : FIRN_OK, status);
    if (team->size > 1)
        assert_contains(err.message, "disagree on the size: this one has '14' and the leader '12'");
}

static void the_ranks_of_a_host_share_memory_or_none_does(void **state)
{
    (void)state;
    const size_t bytes = (size_t)5 << 30; /* never touched, but for its end */
    unsigned char *memory = team->share(team, bytes);
    assert_int_equal(team->size > 1 && !getenv("FIRN_MPI_FAULT"), memory != NULL);
    if (!memory)
        return;
    unsigned char *marks = memory + bytes - team->size;
    assert_int_equal(0, marks[team->rank]++);
    firn_error err;
    assert_ok(team->agree(team, "marking", FIRN_OK, &err), &err);
    for (int rank = 0; rank < team->size; rank++)
        assert_int_equal(team->host[rank] == team->host[team->rank], marks[rank]);
    assert_ok(team->agree(team, "reading", FIRN_OK, &err), &err);

    int root = team->size - 1;
    if (team->rank == root)
        fill(memory, LONGEST, root);
    team->publish(team, root, memory, LONGEST);
    for (int i = 0; i < LONGEST; i++)
        assert_int_equal(memory[i], (unsigned char)(i % 251 + root));
    assert_int_equal(0, munmap(memory, bytes));
}

static void print_broken(firn_status status, const firn_error *err)
{
    (void)status;
    printf("broken: %s\n", err->message);
    fflush(stdout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broadcast_reaches_all_from_any_root),
        cmocka_unit_test(all_ranks_get_the_same_sums),
        cmocka_unit_test(workers_sum_without_the_leader),
        cmocka_unit_test(each_part_has_its_own_senders_and_root),
        cmocka_unit_test(the_leader_answers_whoever_asks),
        cmocka_unit_test(all_ranks_learn_of_the_first_failure),
        cmocka_unit_test(all_ranks_learn_of_a_different_text),
        cmocka_unit_test(the_ranks_of_a_host_share_memory_or_none_does),
    };
    const firn_mpi_options options = {.piece_bytes = PIECE_BYTES, .on_broken = print_broken};
    firn_error err;
    if (firn_mpi_open(&options, &team, &err) != FIRN_OK) {
        print_broken(FIRN_IO_ERROR, &err);
        return 1;
    }
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    firn_mpi_close(team);
    return failures;
}
