#include "tools/postprocess/settings.h"
#include "tools/program/options.h"

#define SETTINGS firn_mask_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "From a map, in this order"},
    {.name = "i", PATH(map_path), .unit = "map", .help = "Map to threshold"},
    {.name = "o", TEXT(output_path), .unit = "map", .default_text = "mask.mrc",
     .help = "Mask to write; its folder is created if missing"},
    {.name = "angpix", REAL(pixel_angstrom), .unit = "angstrom", .default_help = "from the header",
     .range = "[-1, inf)", .help = "Pixel size, for the filter and for the mask's header"},
    {.name = "lowpass", REAL(lowpass_angstrom), .unit = "angstrom", .default_help = "none",
     .range = "[-1, inf)", .help = "Low-pass filter on the map"},
    {.name = "ini_threshold", REAL(threshold), .unit = "value", .default_text = "0.01",
     .help = "Voxels at or above this start inside"},
    {.name = "and", PATH(second_paths[FIRN_COMBINE_AND]), .unit = "map",
     .help = "Keep only the voxels that are above the threshold in this map too"},
    {.name = "or", PATH(second_paths[FIRN_COMBINE_OR]), .unit = "map",
     .help = "Add the voxels that are above the threshold in this map"},
    {.name = "and_not", PATH(second_paths[FIRN_COMBINE_AND_NOT]), .unit = "map",
     .help = "Keep only the voxels that are below the threshold in this map"},
    {.name = "or_not", PATH(second_paths[FIRN_COMBINE_OR_NOT]), .unit = "map",
     .help = "Add the voxels that are below the threshold in this map"},
    {.name = "extend_inimask", REAL(extension_px), .unit = "pixels", .default_text = "0",
     .help = "Add the voxels closer than this to the mask; a negative value shrinks it"},
    {.name = "width_soft_edge", REAL(edge_px), .unit = "pixels", .default_text = "0",
     .range = "[0, inf)", .help = "Width of a raised cosine outside the mask"},
    {.name = "helix", SWITCH(helix), .help = "Keep only the central part along z"},
    {.name = "z_percentage", REAL(helix_fraction), .unit = "fraction", .default_text = "0.3",
     .help = "Length of that part, from 0.1 to 0.9 of the box"},
    {.name = "invert", SWITCH(invert), .help = "Write 1 minus the mask"},

    {.section = "Without a map"},
    {.name = "denovo", SWITCH(draws_shell),
     .help = "Draw a ball or a hollow sphere; --width_soft_edge and --invert apply"},
    {.name = "box_size", INTEGER(box_px), .unit = "pixels",
     .range = "[-1, 4096]", .help = "Side of its box"},
    {.name = "inner_radius", REAL(inner_radius_px), .unit = "pixels", .default_text = "0",
     .range = "[0, inf)", .help = "Where the mask begins"},
    {.name = "outer_radius", REAL(outer_radius_px), .unit = "pixels", .default_text = "99999",
     .range = "[0, inf)", .help = "Where it ends"},
    {.name = "center_x", REAL(centre_px.x), .unit = "pixels", .default_text = "0",
     .help = "Its centre along x, from the centre of the box"},
    {.name = "center_y", REAL(centre_px.y), .unit = "pixels", .default_text = "0",
     .help = "The same along y"},
    {.name = "center_z", REAL(centre_px.z), .unit = "pixels", .default_text = "0",
     .help = "The same along z"},
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_mask_create",
    .summary = "Makes a soft mask around the density of a map, or draws a sphere.",
    .example = "--i Refine3D/job013/run_class001.mrc --o MaskCreate/job014/mask.mrc --lowpass 15 "
               "--ini_threshold 0.01 --extend_inimask 3 --width_soft_edge 6",
    .options = options};

int main(int argc, char **argv)
{
    firn_mask_settings settings = {0};
    return firn_program_main(&command, &firn_mask_create_program, &settings, argc, argv);
}
