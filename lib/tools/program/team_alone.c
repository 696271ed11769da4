#include "tools/program/program.h"

const char firn_program_suffix[] = "";

firn_status firn_program_open_team(int argc, char *const *argv, firn_team **out, firn_error *err)
{
    static firn_team alone;
    (void)argc, (void)argv, (void)err;
    alone = firn_team_of_one();
    *out = &alone;
    return FIRN_OK;
}

void firn_program_close_team(firn_team *team)
{
    (void)team;
}
