#include "tools/picks/shrink.h"

int main(int argc, char **argv)
{
    firn_shrink_settings settings = {0};
    return firn_program_main(&firn_shrink_command, &firn_shrink_program, &settings, argc, argv);
}
