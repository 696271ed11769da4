#include "tools/align/settings.h"

int main(int argc, char **argv)
{
    firn_align_maps_settings settings = {0};
    return firn_program_main(&firn_align_maps_command, &firn_align_maps_program, &settings, argc,
                             argv);
}
