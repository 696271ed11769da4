#include "tools/program/team_check.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "parallel/versions.h"

typedef struct {
    firn_team *team;
    firn_transfer_kind transfer;
    void *values; /* floats in a reduce, otherwise doubles */
    size_t count, bytes;
    double seconds;
} trial;

const char *firn_transfer_name(firn_transfer_kind transfer)
{
    static const char *const names[FIRN_TRANSFER_COUNT] = {"broadcast", "sum", "reduce", "gather"};
    return names[transfer];
}

bool firn_transfer_applies(const firn_team *team, firn_transfer_kind transfer)
{
    return team->size > (transfer == FIRN_TRANSFER_REDUCE ? 2 : 1);
}

/* Small whole numbers, which add up exactly in any order. They have no period, so a piece in the
 * wrong place shows. A rank's value is its weight times this. */
static double pattern(size_t index)
{
    return (double)(1 + (((uint64_t)index * UINT64_C(0x9e3779b97f4a7c15)) >> 56));
}

static int weight_of(int rank)
{
    return 1 + rank % 13;
}

static int total_weight(int first_rank, int end_rank)
{
    int total = 0;
    for (int rank = first_rank; rank < end_rank; rank++)
        total += weight_of(rank);
    return total;
}

static void fill(const trial *t)
{
    int weight = weight_of(t->team->rank);
    for (size_t i = 0; i < t->count; i++) {
        if (t->transfer == FIRN_TRANSFER_REDUCE)
            ((float *)t->values)[i] = (float)(weight * pattern(i));
        else
            ((double *)t->values)[i] = weight * pattern(i);
    }
}

static firn_status verify(const trial *t, int weight, firn_error *err)
{
    for (size_t i = 0; i < t->count; i++) {
        double found = t->transfer == FIRN_TRANSFER_REDUCE ? ((float *)t->values)[i]
                                                           : ((double *)t->values)[i];
        if (found != weight * pattern(i))
            return firn_fail(err, FIRN_IO_ERROR,
                             "MPI has corrupted a %s of %s: value %zu is %g instead of %g. Use "
                             "another version of MPI or another transport, as in mpirun --mca pml "
                             "ob1 --mca btl self,vader,tcp, and test it with firn_doctor",
                             firn_transfer_name(t->transfer),
                             firn_describe_bytes((double)t->bytes).text, i, found,
                             weight * pattern(i));
    }
    return FIRN_OK;
}

static firn_status gather(trial *t, firn_error *err)
{
    firn_team *team = t->team;
    firn_status status = FIRN_OK;
    if (!firn_team_leads(team))
        team->send(team, FIRN_LEADER, t->values, t->bytes);
    for (int rank = 1; firn_team_leads(team) && rank < team->size; rank++) {
        double start_s = firn_clock_seconds();
        team->receive(team, rank, t->values, t->bytes);
        t->seconds += firn_clock_seconds() - start_s;
        if (status != FIRN_OK)
            continue;
        status = verify(t, weight_of(rank), err);
        if (status != FIRN_OK)
            firn_error_context(err, "from rank %d", rank);
    }
    return status;
}

static firn_status run(trial *t, firn_error *err)
{
    firn_team *team = t->team;
    double start_s = firn_clock_seconds();
    int weight = 0; /* of the result; 0 if this rank gets none */
    if (t->transfer == FIRN_TRANSFER_GATHER)
        return gather(t, err);
    if (t->transfer == FIRN_TRANSFER_BROADCAST) {
        team->broadcast(team, FIRN_LEADER, t->values, t->bytes);
        weight = weight_of(FIRN_LEADER);
    } else if (t->transfer == FIRN_TRANSFER_SUM) {
        team->sum(team, t->values, t->count);
        weight = total_weight(0, team->size);
    } else if (firn_team_works(team)) {
        team->sum_to_worker(team, team->size - 1, t->values, t->count);
        if (team->rank == team->size - 1)
            weight = total_weight(firn_team_first_worker(team), team->size);
    }
    FIRN_TRY(team->agree(team, "timing a transfer", FIRN_OK, err));
    t->seconds = firn_clock_seconds() - start_s;
    return weight > 0 ? verify(t, weight, err) : FIRN_OK;
}

firn_status firn_transfer_check(firn_team *team, firn_transfer_kind transfer, size_t bytes,
                                double *seconds, firn_error *err)
{
    trial t = {.team = team, .transfer = transfer, .bytes = bytes - bytes % sizeof(double)};
    t.count = t.bytes / (transfer == FIRN_TRANSFER_REDUCE ? sizeof(float) : sizeof(double));
    char stage[96];
    snprintf(stage, sizeof stage, "checking a %s of %s", firn_transfer_name(transfer),
             firn_describe_bytes((double)t.bytes).text);
    team->enter(team, stage);

    t.values = firn_allocate((int64_t)t.bytes, 1, err);
    if (t.values)
        fill(&t);
    firn_status status = team->agree(team, stage, firn_allocation_status(t.values), err);
    if (status == FIRN_OK && t.values)
        status = team->agree(team, stage, run(&t, err), err);
    free(t.values);
    *seconds = t.seconds;
    return status;
}

/* Too large to bypass MPI, and to be sent without a handshake. */
enum { QUICK_BYTES = 320 << 10 };

firn_status firn_team_check_software(firn_team *team, firn_error *err)
{
    if (!team->built_with)
        return FIRN_OK;
    firn_status status = firn_mpi_check_loaded(team->built_with, team->runs_with, err);
    FIRN_TRY(team->agree(team, "checking MPI's version", status, err));
    char software[128];
    snprintf(software, sizeof software, "firn %s with %s", FIRN_VERSION, team->runs_with);
    return firn_team_check_same(team, "their software", software, err);
}

firn_status firn_team_check_quickly(firn_team *team, firn_error *err)
{
    if (team->size == 1)
        return FIRN_OK;
    FIRN_TRY(firn_team_check_software(team, err));
    if (firn_mpi_check_known_faults(team->runs_with, err) != FIRN_OK)
        firn_log_warning("%s", err->message);
    for (firn_transfer_kind transfer = 0; transfer < FIRN_TRANSFER_COUNT; transfer++) {
        double seconds = 0;
        if (firn_transfer_applies(team, transfer))
            FIRN_TRY(firn_transfer_check(team, transfer, QUICK_BYTES, &seconds, err));
    }
    team->enter(team, "reading the input");
    return FIRN_OK;
}
