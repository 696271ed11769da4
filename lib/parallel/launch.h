/* What the environment says about the launcher that started this process. */
#ifndef FIRN_PARALLEL_LAUNCH_H
#define FIRN_PARALLEL_LAUNCH_H

#include "parallel/team.h"

typedef struct {
    const char *name;   /* as "Open MPI's mpirun"; NULL without a launcher */
    const char *remedy; /* for processes that have not found each other; may be NULL */
    int copies, index;  /* the processes that it started, and which of them this is */
} firn_launch;

firn_launch firn_launch_find(void);

/* Fails if the launcher started several processes and this one is alone in its team: each would do
 * the whole job. All of them fail, but the others wait two seconds so that the first can speak
 * before the launcher ends it; *is_echo tells them to say nothing. */
FIRN_NODISCARD firn_status firn_launch_check(const char *program, const firn_team *team,
                                             bool *is_echo, firn_error *err);

#endif
