#include "mpi/library.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "parallel/versions.h"

#ifdef OPEN_MPI
static const bool is_open_mpi = true;
#else
static const bool is_open_mpi = false;
#endif

const char *firn_mpi_library_built(void)
{
    static char text[64];
#if defined(OPEN_MPI)
    snprintf(text, sizeof text, "Open MPI %d.%d.%d", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
             OMPI_RELEASE_VERSION);
#elif defined(I_MPI_VERSION)
    snprintf(text, sizeof text, "Intel MPI %s", I_MPI_VERSION);
#elif defined(MPICH_VERSION)
    snprintf(text, sizeof text, "MPICH %s", MPICH_VERSION);
#else
    snprintf(text, sizeof text, "MPI %d.%d", MPI_VERSION, MPI_SUBVERSION);
#endif
    return text;
}

const char *firn_mpi_library_loaded(void)
{
    /* Room for the longest that any library writes, since it need not be the one of mpi.h. */
    static char banner[8192 + MPI_MAX_LIBRARY_VERSION_STRING];
    static firn_mpi_version version;
    int length = 0;
    MPI_Get_library_version(banner, &length);
    version = firn_mpi_version_parse(banner);
    return version.text;
}

/* Under another launcher MPI_Init takes seconds, only to run alone or to abort with a page of
 * text. MPI_LOCALNRANKS marks Hydra, the launcher of MPICH and its relatives. */
bool firn_mpi_library_is_launched(void)
{
    if (!is_open_mpi)
        return getenv("PMI_RANK") || getenv("PMIX_RANK") || getenv("SLURM_STEP_ID");
    return getenv("OMPI_COMM_WORLD_SIZE") ||
           ((getenv("PMIX_RANK") || getenv("PMI_RANK")) && !getenv("MPI_LOCALNRANKS"));
}

/* No device buffer reaches MPI. Open MPI's support for them would load the driver into a job on
 * the CPU, and a build without that support refuses to start if it is asked for. */
void firn_mpi_library_prepare(void)
{
    unsetenv("OMPI_MCA_mpi_cuda_support");
    setenv("OMPI_MCA_opal_cuda_support", "0", 1);
}
