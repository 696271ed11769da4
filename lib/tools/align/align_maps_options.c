#include "tools/align/settings.h"
#include "tools/program/options.h"

#define SETTINGS firn_align_maps_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i", PATH(map_path), .required = true, .unit = "map", .help = "Map to move"},
    {.name = "ref", PATH(reference_path), .required = true, .unit = "map",
     .help = "Map to lay it on; its box and pixel size may differ"},
    {.name = "o", TEXT(output_path), .unit = "map", .default_text = "aligned.mrc",
     .help = "Aligned map, on the reference's grid. The motion and the FSC go to the same name "
             "with _fit.star"},
    {.name = "angpix", REAL(pixel_angstrom), .unit = "angstrom", .default_help = "from the header",
     .range = "[-1, inf)", .help = "Pixel size of the map"},
    {.name = "ref_angpix", REAL(reference_pixel_angstrom), .unit = "angstrom",
     .default_help = "from the header", .range = "[-1, inf)", .help = "That of the reference"},
    {.name = "mask", PATH(mask_path), .unit = "map",
     .help = "Soft mask on the reference, within which the correlation and the FSC are taken"},

    {.section = "Search"},
    {.name = "keep_hand", SWITCH(keeps_hand), .help = "Do not try the mirror image"},
    {.name = "local", SWITCH(local),
     .help = "Only improve the way that the maps lie now, as for the classes of one job"},
    {.name = "maxres", REAL(finest_angstrom), .unit = "angstrom", .default_help = "no limit",
     .range = "[-1, inf)", .help = "Finest detail that the search uses"},
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_align_maps_command = {
    .name = "firn_align_maps",
    .summary = "Turns, shifts and if need be mirrors a map onto another, and reports how well they "
               "agree.",
    .example = "--i Refine3D/job013/run_class001.mrc --ref published.mrc --o aligned.mrc",
    .options = options};
