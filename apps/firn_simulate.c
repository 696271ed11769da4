/* Particles with known poses and classes. */
#include "apps/program.h"
#include "tools/simulate/simulate.h"

static firn_status run(void *args, const firn_parsed *parsed, firn_team *team, firn_error *err)
{
    (void)parsed;
    (void)team;
    return firn_simulate(args, err);
}

int main(int argc, char **argv)
{
    firn_simulation simulation = {0};
    firn_common_args common = {0};
    return firn_program_main(&(firn_program){&firn_simulate_command, &simulation, &common, run},
                             argc, argv);
}
