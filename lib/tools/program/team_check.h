/* Whether the ranks can work together: their software, and each of the team's ways to move data,
 * tried on values that every rank can predict. */
#ifndef FIRN_TOOLS_PROGRAM_TEAM_CHECK_H
#define FIRN_TOOLS_PROGRAM_TEAM_CHECK_H

#include "parallel/team.h"

typedef enum {
    FIRN_TRANSFER_BROADCAST, /* from the leader */
    FIRN_TRANSFER_SUM,       /* of doubles, for all ranks */
    FIRN_TRANSFER_REDUCE,    /* of floats, to the last worker */
    FIRN_TRANSFER_GATHER,    /* a message from each follower to the leader */
    FIRN_TRANSFER_COUNT,
} firn_transfer_kind;

const char *firn_transfer_name(firn_transfer_kind transfer);

/* Whether the team has enough ranks for it to move anything. */
bool firn_transfer_applies(const firn_team *team, firn_transfer_kind transfer);

/* Collective. Moves a buffer of `bytes`, rounded down to whole doubles, and checks every value. A
 * gather moves that much from each follower. *seconds gets the time of the transfer alone. */
FIRN_NODISCARD firn_status firn_transfer_check(firn_team *team, firn_transfer_kind transfer,
                                               size_t bytes, double *seconds, firn_error *err);

/* Collective. Every rank has loaded an MPI that suits its build, and all have the same firn and the
 * same MPI. */
FIRN_NODISCARD firn_status firn_team_check_software(firn_team *team, firn_error *err);

/* Collective. That, a warning of an MPI with known faults, and small checked transfers. Does
 * nothing for a team of one. */
FIRN_NODISCARD firn_status firn_team_check_quickly(firn_team *team, firn_error *err);

#endif
