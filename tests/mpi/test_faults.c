/* Runs under mpirun with three ranks. The last rank commits the fault that the argument names, and
 * CTest reads the one message. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/pipeline.h"
#include "mpi/mpi_team.h"

static const double timeout_s = 2;

static void print_broken(firn_status status, const firn_error *err)
{
    printf("%s: %s\n", status == FIRN_ABORTED ? "aborted" : "broken", err->message);
    fflush(stdout);
}

static void sleep_for(double seconds)
{
    for (double end_s = firn_clock_seconds() + seconds; firn_clock_seconds() < end_s;)
        firn_sleep(0.1);
}

/* As the thread that is left inside NCCL does, if less greedily. */
static void *spin(void *unused)
{
    for (double end_s = firn_clock_seconds() + 100; firn_clock_seconds() < end_s; firn_sleep(0.02))
        for (double busy_s = firn_clock_seconds() + 0.002; firn_clock_seconds() < busy_s;)
            continue;
    return unused;
}

static firn_sum_part describe(void *context, int64_t part)
{
    (void)context, (void)part;
    return (firn_sum_part){.count = 100, .root = 1};
}

static void fill_or_freeze(void *context, int64_t part, void *values)
{
    (void)context;
    memset(values, 0, 100 * sizeof(float));
    if (part == 5)
        raise(SIGSTOP);
}

static void ignore(void *context, int64_t part, const void *values)
{
    (void)context, (void)part, (void)values;
}

static void misbehave(firn_team *team, const char *fault)
{
    char bytes[16] = "";
    if (strcmp(fault, "slow") == 0)
        sleep_for(2.5 * timeout_s);
    if (strcmp(fault, "frozen") == 0 || strcmp(fault, "leader") == 0)
        raise(SIGSTOP);
    if (strcmp(fault, "dead") == 0)
        raise(SIGKILL);
    if (strcmp(fault, "deaf") == 0)
        raise(SIGTERM);
    pthread_t thread;
    bool spins = strcmp(fault, "spinning") == 0 && pthread_create(&thread, NULL, spin, NULL) == 0;
    if (spins)
        team->discount_other_threads(team);
    if (strcmp(fault, "deaf") == 0 || strcmp(fault, "stalled") == 0 || spins)
        sleep_for(100);
    if (strcmp(fault, "size") == 0)
        team->broadcast(team, FIRN_LEADER, bytes, 11);
    if (strcmp(fault, "step") == 0)
        team->broadcast(team, 1, bytes, 10);
}

int main(int argc, char **argv)
{
    const char *fault = argc > 1 ? argv[1] : "";
    firn_pipeline_begin(NULL);
    bool stalls = strcmp(fault, "stalled") == 0 || strcmp(fault, "spinning") == 0;
    firn_mpi_options options = {.timeout_s = stalls ? 1 : timeout_s, .on_broken = print_broken};
    firn_team *team = NULL;
    firn_error err;
    if (firn_mpi_open(&options, &team, &err) != FIRN_OK)
        return 1;
    team->enter(team, "the trial");
    if (team->agree(team, "entering", FIRN_OK, &err) != FIRN_OK)
        return 1;
    if (team->rank == (strcmp(fault, "leader") == 0 ? FIRN_LEADER : team->size - 1))
        misbehave(team, fault);
    if (strcmp(fault, "midway") == 0 && firn_team_works(team))
        team->sum_parts(team,
                        &(firn_sum_parts){10, 400, 1, NULL, describe, fill_or_freeze, ignore});
    char bytes[10] = "";
    team->broadcast(team, FIRN_LEADER, bytes, sizeof bytes);
    if (firn_team_leads(team))
        puts("finished");
    firn_mpi_close(team);
    return 0;
}
