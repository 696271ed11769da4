#include "tools/align/settings.h"
#include "tools/program/options.h"

#define SETTINGS firn_align_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i", PATH(input_path), .required = true, .unit = "file",
     .help = "Map to align, or a _model.star, of whose classes the most symmetric is taken"},
    {.name = "i2", PATH(second_path), .unit = "map",
     .default_help = "with --sym auto, the other half of a map whose name has half1 or half2",
     .help = "The other half map; their mean is then aligned"},
    {.name = "select_largest_class", SWITCH(selects_largest_class),
     .help = "Take the class with the most particles instead"},
    {.name = "select_highest_resol", SWITCH(selects_finest_class),
     .help = "Take the class with the finest resolution instead"},
    {.name = "sym", TEXT(symmetry), .required = true, .unit = "group",
     .help = "Point group: Cn, Dn, T, O, I, or I1 to I4; C1 copies the map, and auto finds the "
             "group that the map supports"},
    {.name = "o", TEXT(output_path), .unit = "map", .default_text = "aligned.mrc",
     .help = "Map to write; its folder is created if missing"},
    {.name = "apply_sym", SWITCH(symmetrises), .help = "Also impose the symmetry"},
    {.name = "force_sym", SWITCH(forces_symmetry),
     .help = "Impose it even on a map that correlates with its copies by less than 0.5"},
    {.name = "angpix", REAL(pixel_angstrom), .unit = "angstrom", .default_help = "from the header",
     .range = "[-1, inf)", .help = "Pixel size of the map"},

    {.section = "Search"},
    {.name = "keep_centre", SWITCH(keeps_centre),
     .help = "Look only for axes through the centre of the box"},
    {.name = "no_recentre", SWITCH(keeps_centre), .help = "Doppio's name for that"},
    {.name = "only_rot", SWITCH(only_about_z), .help = "Turn the map about z alone"},
    {.name = "box_size", INTEGER(working_box_px), .unit = "pixels", .default_text = "64",
     .range = "[8, 4096]", .help = "A larger map is shrunk to this for the search"},
    {.name = "maxres", REAL(finest_angstrom), .unit = "angstrom", .default_help = "no limit",
     .range = "[-1, inf)", .help = "Finest detail that the search uses"},
    {.name = "nr_uniform", INTEGER(trial_count), .unit = "count", .default_text = "400",
     .range = "[1, inf)", .help = "Trial orientations; more are taken if the group needs them"},
    {.name = "local_search_step", REAL(first_step_deg), .unit = "degrees", .default_text = "2",
     .range = "(0, 90]", .help = "First step of the search around the best trials"},
    {.name = "local_search_range", FIRN_IGNORED_VALUE,
     .help = "That search goes on for as long as it gains"},
    {.name = "pad", FIRN_IGNORED_VALUE, .help = "The map is turned in real space"},
    {.name = "r_min_nn", FIRN_IGNORED_VALUE, .help = "Only for --NN"},
    {.name = "NN", FIRN_IGNORED_SWITCH, .help = "Interpolation is always trilinear"},
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_align_symmetry_command = {
    .name = "firn_align_symmetry",
    .summary = "Centres a map and turns it so that its symmetry axes lie where refinement expects "
               "them.",
    .example = "--i InitialModel/job010/run_it200_model.star --select_largest_class --sym D2 "
               "--apply_sym --o InitialModel/job010/initial_model.mrc",
    .options = options};
