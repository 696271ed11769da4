/* Which versions of MPI and CUDA work together, and which are known to fail. Pure functions. */
#ifndef FIRN_PARALLEL_VERSIONS_H
#define FIRN_PARALLEL_VERSIONS_H

#include <stdbool.h>

#include "base/error.h"

/* The members of a family can stand in for each other. */
typedef enum { FIRN_OTHER_MPI, FIRN_OPEN_MPI, FIRN_MPICH_FAMILY } firn_mpi_family;

typedef struct {
    firn_mpi_family family;
    int major, minor, patch;
    bool is_preview; /* as "4.1.7a1" or "5.0.0rc2", which come before that release */
    char text[64];   /* as "Open MPI 4.1.4", which parses to the same */
} firn_mpi_version;

/* Takes the text of MPI_Get_library_version or of mpirun --version. */
firn_mpi_version firn_mpi_version_parse(const char *banner);

/* Open MPI before 4.1.7, and 5.0.0 to 5.0.3, tell UCX that only one thread will ever call unless
 * they are asked for MPI_THREAD_MULTIPLE. UCX then omits the flushes that a change of thread needs,
 * and may corrupt messages (Open MPI's pull request 12577). */
bool firn_mpi_ignores_serialized(const char *library);

/* Each of these gives FIRN_OK, or a failure that says what is wrong and what to do. */

/* The library that was loaded against the one of the build. */
FIRN_NODISCARD firn_status firn_mpi_check_loaded(const char *built, const char *loaded,
                                                 firn_error *err);

/* A launcher against the library. */
FIRN_NODISCARD firn_status firn_mpi_check_launcher(const char *launcher, const char *library,
                                                   firn_error *err);

/* Against the releases with known faults. These depend on the network, so a failure is a warning.
 */
FIRN_NODISCARD firn_status firn_mpi_check_known_faults(const char *library, firn_error *err);

/* Versions as CUDA gives them: 12040 for 12.4, and 0 for no driver. */
FIRN_NODISCARD firn_status firn_cuda_check_driver(int driver, int toolkit, firn_error *err);

#endif
