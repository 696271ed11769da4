/* Opening a link between devices, and checking it before any result depends on it. */
#ifndef FIRN_PARALLEL_LINK_H
#define FIRN_PARALLEL_LINK_H

#include "backend/backend.h"
#include "parallel/team.h"

/* Collective. Links the workers' devices, and compares sums over the link with the team's own. On
 * failure the link is closed, and the message says why. device is NULL on a leader that has
 * followers, and otherwise has a link. */
FIRN_NODISCARD firn_status firn_link_open(firn_team *team, firn_device *device, firn_error *err);

#endif
