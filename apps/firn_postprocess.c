#include "tools/postprocess/settings.h"

int main(int argc, char **argv)
{
    firn_postprocess_settings settings = {0};
    return firn_program_main(&firn_postprocess_command, &firn_postprocess_program, &settings, argc,
                             argv);
}
