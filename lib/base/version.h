/* What this build was made from, beside FIRN_VERSION. version.cmake writes the definitions. */
#ifndef FIRN_BASE_VERSION_H
#define FIRN_BASE_VERSION_H

extern const char firn_build_commit[];   /* "unknown" outside a git checkout */
extern const char firn_build_backends[]; /* as "CPU, CUDA 13.0.88 for 80-real 90" */
extern const char firn_build_mpi[];      /* as "Open MPI v4.1.4", or "none" */

#endif
