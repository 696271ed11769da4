/* 3D classification and auto-refinement on any number of MPI ranks. */
#include "apps/refine_job.h"
#include "mpi/mpi_team.h"

int main(int argc, char **argv)
{
    firn_job_begin(argc, argv);
    firn_mpi_options options = {.on_broken = firn_job_report_broken};
    firn_team *team = NULL;
    firn_error err;
    if (firn_mpi_open(&options, &team, &err) != FIRN_OK) {
        firn_job_report_broken(&err);
        return 1;
    }
    int exit_code = firn_job_run("firn_refine_mpi", argc, argv, team);
    firn_mpi_close(team);
    return exit_code;
}
