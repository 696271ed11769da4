/* Runs under mpirun. The linker's --wrap makes the library call itself by the first argument, and
 * the second names the level of thread support that firn must then ask for. */
#include <stdio.h>
#include <string.h>

#include "mpi/mpi_team.h"

/* As Open MPI and MPICH number them. */
static const char *const levels[] = {"single", "funneled", "serialized", "multiple"};

static const char *banner;
static int asked = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names */
int __real_MPI_Init_thread(int *argc, char ***argv, int required, int *provided);
int __wrap_MPI_Init_thread(int *argc, char ***argv, int required, int *provided);
int __wrap_MPI_Get_library_version(char *version, int *length);

int __wrap_MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    asked = required;
    return __real_MPI_Init_thread(argc, argv, required, provided);
}

int __wrap_MPI_Get_library_version(char *version, int *length)
{
    *length = snprintf(version, 64, "%s", banner);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

int main(int argc, char **argv)
{
    firn_team *team = NULL;
    firn_error err;
    banner = argv[1];
    if (argc < 3 || firn_mpi_open(&(firn_mpi_options){0}, &team, &err) != FIRN_OK)
        return 1;
    firn_mpi_close(team);
    printf("%s was asked for the level %s\n", banner, asked >= 0 ? levels[asked] : "none");
    return asked >= 0 && strcmp(levels[asked], argv[2]) == 0 ? 0 : 1;
}
