#include "parallel/launch.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

static const char srun_name[] = "Slurm's srun";

/* In order: a launcher inside an allocation also passes on the variables of srun. */
static const struct {
    const char *mark, *size, *rank, *name, *remedy;
} launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "Open MPI's mpirun",
     NULL},
    {"MPI_LOCALNRANKS", "PMI_SIZE", "PMI_RANK", "the mpirun of MPICH or Intel MPI", NULL},
    {"SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", srun_name,
     "use srun --mpi=pmix, or mpirun within the allocation"},
    {"PMI_SIZE", "PMI_SIZE", "PMI_RANK", "a launcher with PMI", NULL},
};

static int number_in(const char *variable)
{
    const char *value = getenv(variable);
    return value ? (int)strtol(value, NULL, 10) : 0;
}

firn_launch firn_launch_find(void)
{
    for (size_t i = 0; i < sizeof launchers / sizeof launchers[0]; i++) {
        /* srun --pty gives a shell, and the programs typed there are on their own. */
        bool is_shell = launchers[i].name == srun_name && getenv("SLURM_PTY_PORT");
        if (getenv(launchers[i].mark) && !is_shell)
            return (firn_launch){launchers[i].name, launchers[i].remedy,
                                 number_in(launchers[i].size), number_in(launchers[i].rank)};
    }
    return (firn_launch){.copies = 1};
}

firn_status firn_launch_check(const char *program, const firn_team *team, bool *is_echo,
                              firn_error *err)
{
    firn_launch launch = firn_launch_find();
    *is_echo = false;
    /* srun is also a way to run unrelated jobs side by side. */
    if (team->size > 1 || launch.copies <= 1 || (launch.name == srun_name && !team->built_with))
        return FIRN_OK;

    *is_echo = launch.index > 0;
    if (*is_echo)
        firn_sleep(2);
    if (!team->built_with)
        firn_error_set(err,
                       "this program has no MPI; leave mpirun out, or run %s_mpi if there is one",
                       program);
    else
        firn_error_set(err, "firn was built with %s; %s", team->built_with,
                       launch.remedy ? launch.remedy
                                     : "put the mpirun of that MPI first on PATH, or build firn "
                                       "again with the other");
    firn_error_context(err, "%s started %d independent copies of %s", launch.name, launch.copies,
                       program);
    return FIRN_BAD_INPUT;
}
