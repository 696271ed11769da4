#include "tools/initial/initial_model.h"

int main(int argc, char **argv)
{
    firn_recipe_settings settings = {0};
    return firn_program_main(&firn_initial_model_command, &firn_initial_model_program, &settings,
                             argc, argv);
}
