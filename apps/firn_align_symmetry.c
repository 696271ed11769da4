#include "tools/align/settings.h"

int main(int argc, char **argv)
{
    firn_align_settings settings = {0};
    return firn_program_main(&firn_align_symmetry_command, &firn_align_symmetry_program, &settings,
                             argc, argv);
}
