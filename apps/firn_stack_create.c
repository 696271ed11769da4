#include "tools/images/stack_create.h"
#include "tools/program/options.h"

#define SETTINGS firn_stack_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i", PATH(particles_path), .required = true, .unit = "STAR",
     .help = "The images, under rlnImageName"},
    {.name = "o", TEXT(output_root), .unit = "root", .default_text = "output",
     .help = "Writes ROOT.mrcs and ROOT.star; the folder is created if missing"},
    {.name = "split_per_micrograph", SWITCH(splits),
     .help = "Write ROOT_MICROGRAPH.mrcs for each rlnMicrographName"},
    {.name = "apply_rounded_offsets_only", SWITCH(centres),
     .help = "Shift each image by the whole pixels of its origin, and keep the rest in the table"},
    {.name = "apply_transformation", SWITCH(aligns),
     .help = "Shift and turn each image by its origin and rlnAnglePsi. This blurs it, and leaves "
             "its astigmatism and aberrations wrong"},
    {.name = "float16", SWITCH(float16), .help = "Write 16-bit floats (MRC mode 12)"},
    {.name = "ignore_optics", FIRN_IGNORED_SWITCH,
     .help = "The table keeps its layout, with or without optics groups"},
    {.name = "one_by_one", FIRN_IGNORED_SWITCH, .help = "Memory never grows with the stack"},
    {.name = "spider_format", FIRN_UNSUPPORTED_SWITCH, .help = "SPIDER stacks"},
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_stack_create",
    .summary = "Copies the images that a STAR file lists into one stack, in the order of its rows.",
    .example = "--i Select/job012/particles.star --o export/particles",
    .options = options};

int main(int argc, char **argv)
{
    firn_stack_settings settings = {0};
    return firn_program_main(&command, &firn_stack_create_program, &settings, argc, argv);
}
