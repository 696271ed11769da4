/* 3D classification and auto-refinement on any number of MPI ranks. */
#include "apps/refine_job.h"
#include "mpi/mpi_team.h"

int main(int argc, char **argv)
{
    firn_job_begin(argc, argv);
    firn_mpi_options options = {.timeout_s = firn_mpi_find_timeout(argc, argv),
                                .on_broken = firn_job_report_broken};
    firn_team *team = NULL;
    firn_error err;
    firn_status status = firn_mpi_open(&options, &team, &err);
    if (status != FIRN_OK) {
        firn_job_report_broken(status, &err);
        return 1;
    }
    int exit_code = firn_job_run("firn_refine_mpi", argc, argv, team);
    firn_mpi_close(team);
    return exit_code;
}
