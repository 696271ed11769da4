/* What differs between MPI libraries. Private to mpi/; all of it works before MPI starts. */
#ifndef FIRN_MPI_LIBRARY_H
#define FIRN_MPI_LIBRARY_H

#include <stdbool.h>

/* Static texts, as in "Open MPI 4.1.4". */
const char *firn_mpi_library_built(void);
const char *firn_mpi_library_loaded(void);

/* Whether a launcher that this library can talk to has started the process. */
bool firn_mpi_library_is_launched(void);

/* Overrides the settings that can only do harm. */
void firn_mpi_library_prepare(void);

#endif
