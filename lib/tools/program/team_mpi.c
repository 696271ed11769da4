#include "mpi/mpi_team.h"
#include "tools/program/outcome.h"
#include "tools/program/program.h"

const char firn_program_suffix[] = "_mpi";

static void report_broken(firn_status status, const firn_error *err)
{
    firn_outcome_report(status, err);
}

firn_status firn_program_open_team(int argc, char *const *argv, firn_team **out, firn_error *err)
{
    firn_mpi_options options = {.timeout_s = firn_mpi_find_timeout(argc, argv),
                                .on_broken = report_broken};
    return firn_mpi_open(&options, out, err);
}

void firn_program_close_team(firn_team *team)
{
    firn_mpi_close(team);
}
