/* Runs under mpirun with three ranks. The last rank commits the fault that the argument names, and
 * CTest reads the one message. */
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
    if (strcmp(fault, "deaf") == 0 || strcmp(fault, "stalled") == 0)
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
    firn_mpi_options options = {.timeout_s = strcmp(fault, "stalled") == 0 ? 1 : timeout_s,
                                .on_broken = print_broken};
    firn_team *team = NULL;
    firn_error err;
    if (firn_mpi_open(&options, &team, &err) != FIRN_OK)
        return 1;
    team->enter(team, "the trial");
    if (team->agree(team, "entering", FIRN_OK, &err) != FIRN_OK)
        return 1;
    if (team->rank == (strcmp(fault, "leader") == 0 ? FIRN_LEADER : team->size - 1))
        misbehave(team, fault);
    char bytes[10] = "";
    team->broadcast(team, FIRN_LEADER, bytes, sizeof bytes);
    if (firn_team_leads(team))
        puts("finished");
    firn_mpi_close(team);
    return 0;
}
