/* Classification, initial models and auto-refinement. */
#include "job/settings/table.h"
#include "tools/refine/refine.h"

int main(int argc, char **argv)
{
    firn_refine_args args = {0};
    return firn_program_main(&firn_refine_command, &firn_refine_program, &args, argc, argv);
}
