#include "tools/doctor/quick.h"

#include <stdio.h>

#include "base/log.h"
#include "parallel/versions.h"
#include "tools/doctor/transfers.h"

/* Too large to bypass MPI, and to be sent without a handshake. */
enum { QUICK_BYTES = 320 << 10 };

firn_status firn_doctor_check_software(firn_team *team, firn_error *err)
{
    if (!team->built_with)
        return FIRN_OK;
    firn_status status = firn_mpi_check_loaded(team->built_with, team->runs_with, err);
    FIRN_TRY(team->agree(team, "checking MPI's version", status, err));
    char software[128];
    snprintf(software, sizeof software, "firn %s with %s", FIRN_VERSION, team->runs_with);
    return firn_team_check_same(team, "their software", software, err);
}

firn_status firn_doctor_check_quickly(firn_team *team, firn_error *err)
{
    if (team->size == 1)
        return FIRN_OK;
    FIRN_TRY(firn_doctor_check_software(team, err));
    if (firn_mpi_check_known_faults(team->runs_with, err) != FIRN_OK)
        firn_log_warning("%s", err->message);
    for (firn_transfer_kind transfer = 0; transfer < FIRN_TRANSFER_COUNT; transfer++) {
        double seconds = 0;
        if (firn_transfer_applies(team, transfer))
            FIRN_TRY(firn_transfer_check(team, transfer, QUICK_BYTES, &seconds, err));
    }
    team->enter(team, "reading the input");
    return FIRN_OK;
}
