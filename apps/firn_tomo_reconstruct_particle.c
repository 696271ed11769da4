/* Maps from tilt series. */
#include "tools/tomography/settings.h"

int main(int argc, char **argv)
{
    firn_tomo_settings settings = {0};
    return firn_program_main(&firn_tomo_reconstruct_command, &firn_tomo_reconstruct_program,
                             &settings, argc, argv);
}
