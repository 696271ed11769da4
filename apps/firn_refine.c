/* 3D classification and auto-refinement in one process. */
#include "apps/refine_job.h"

int main(int argc, char **argv)
{
    firn_job_begin(argc, argv);
    firn_team team = firn_team_of_one();
    return firn_job_run("firn_refine", argc, argv, &team);
}
