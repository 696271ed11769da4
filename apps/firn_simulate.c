/* Particles with known poses and classes. */
#include "tools/program/program.h"
#include "tools/simulate/settings.h"

static firn_status run(void *simulation, firn_error *err)
{
    return firn_simulate(simulation, err);
}

int main(int argc, char **argv)
{
    firn_simulation simulation = {0};
    return firn_program_main(&firn_simulate_command, &(firn_program){.run = run}, &simulation, argc,
                             argv);
}
