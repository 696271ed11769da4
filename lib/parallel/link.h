/* Opening a link between devices, and checking it before any result depends on it. */
#ifndef FIRN_PARALLEL_LINK_H
#define FIRN_PARALLEL_LINK_H

#include "backend/backend.h"
#include "parallel/team.h"

/* Collective. Links the workers' devices, and compares sums over the link with the team's own. On
 * failure the message says why, and the caller gives the link up. device is NULL on a leader that
 * has followers, and otherwise has a link. */
FIRN_NODISCARD firn_status firn_link_open(firn_team *team, firn_device *device, firn_error *err);

/* Closes a link that has failed to open. A device for which this fails is of no more use. */
FIRN_NODISCARD firn_status firn_link_give_up(firn_team *team, firn_device *device, firn_error *err);

/* For sums over an open link. By then the team has named a rank that is dead or frozen. */
static inline double firn_link_patience_s(const firn_team *team)
{
    return 2 * team->timeout_s;
}

#endif
