/* firn_particle_symmetry_expand: a row for each particle and each of its symmetry mates. */
#include "tools/program/options.h"
#include "tools/tables/settings.h"

#define SETTINGS firn_expand_args

/* clang-format off */
static const firn_option options[] = {
    {.section = "Files"},
    {.name = "i", PATH(input), .required = true, .help = "Particles with poses (STAR or .cs)"},
    {.name = "o", TEXT(output), .unit = "path", .default_text = "expanded.star",
     .help = "STAR file to write"},
    {.name = "ignore_optics", SWITCH(reading.table_alone),
     .help = "Use and write only the block of particles"},
    {.section = "Symmetry"},
    {.name = "sym", TEXT(symmetry), .unit = "group", .default_text = "C1",
     .help = "Point group: Cn, Dn, T, O, I, I1 to I4"},
    {.name = "helix", SWITCH(helix), .help = "Expand along a helix instead"},
    {.name = "twist", REAL(twist_deg), .unit = "degrees", .default_text = "0",
     .range = "[-360, 360]", .help = "Turn between subunits"},
    {.name = "rise", REAL(rise_angstrom), .unit = "angstrom", .default_text = "0",
     .range = "[-100000, 100000]", .help = "Distance between subunits"},
    {.name = "asu", INTEGER(subunit_count), .unit = "count", .default_text = "1",
     .range = "[1, 10000]", .help = "Subunits in each segment, and so its number of rows"},
    {.name = "frac_sampling", INTEGER(fraction_count), .unit = "count", .default_text = "1",
     .range = "[1, 10000]", .help = "Or the number of steps within one subunit"},
    {.name = "frac_range", REAL(fraction_range), .unit = "subunits", .default_text = "0.5",
     .range = "[0.001, 100]", .help = "How far those steps reach either way"},
    {.name = "angpix", REAL(reading.pixel_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .default_help = "from the file", .help = "Pixel size, for an old file with origins in pixels"},
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_particle_symmetry_expand",
    .summary =
        "Repeats each particle once for each operator of a point group, or each subunit of a "
        "helix, with the pose that brings that copy into place.",
    .example = "--i Refine3D/job010/run_data.star --o expanded.star --sym D7",
    .options = options,
};

int main(int argc, char **argv)
{
    firn_expand_args settings = {0};
    return firn_program_main(&command, &firn_particle_symmetry_expand_program, &settings, argc,
                             argv);
}
