#include "tools/auto/auto.h"

int main(int argc, char **argv)
{
    firn_recipe_settings settings = {0};
    return firn_program_main(&firn_auto_command, &firn_auto_program, &settings, argc, argv);
}
