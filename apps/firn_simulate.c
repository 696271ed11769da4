/* Particles with known poses and classes. */
#include <stdlib.h>

#include "simulate/simulate.h"

int main(int argc, char **argv)
{
    firn_simulation simulation = {0};
    firn_parsed parsed;
    firn_error err;
    firn_status status =
        firn_options_parse(&firn_simulate_command, argc, argv, &simulation, &parsed, &err);
    if (status == FIRN_OK && !firn_options_answer(&parsed))
        status = firn_simulate(&simulation, &err);
    if (status == FIRN_OK)
        return EXIT_SUCCESS;
    fprintf(stderr, "ERROR: %s\n", err.message);
    return EXIT_FAILURE;
}
