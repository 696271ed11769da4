/* firn_select: particles by their class, their probability or a component. */
#include "tools/select/select.h"

int main(int argc, char **argv)
{
    firn_select_args settings = {0};
    return firn_program_main(&firn_select_command, &firn_select_program, &settings, argc, argv);
}
