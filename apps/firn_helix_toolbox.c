#include "tools/helix/settings.h"
#include "tools/program/options.h"

#define SETTINGS firn_toolbox_settings

/* clang-format off */
#define MODE(text) {.name = (text), FIRN_UNSUPPORTED_SWITCH, .help = "Left to RELION"}
#define IDLE(text) {.name = (text), FIRN_IGNORED_SWITCH, .help = "Only for those modes"}
#define VALUE(text) {.name = (text), FIRN_IGNORED_VALUE, .help = "Only for those modes"}

static const firn_option options[] = {
    {.section = "Modes: give one"},
    {.name = "cylinder", SWITCH(modes[FIRN_TOOLBOX_CYLINDER]),
     .help = "Draw a soft cylinder or tube, as a first reference or a mask"},
    {.name = "simulate_helix", SWITCH(modes[FIRN_TOOLBOX_SIMULATE]),
     .help = "Draw a helix of soft balls"},
    {.name = "impose", SWITCH(modes[FIRN_TOOLBOX_IMPOSE]),
     .help = "Impose a twist and a rise on a map, from its central part"},
    {.name = "search", SWITCH(modes[FIRN_TOOLBOX_SEARCH]),
     .help = "Find the twist and the rise of a map"},
    {.name = "spherical_mask", SWITCH(modes[FIRN_TOOLBOX_SPHERICAL_MASK]),
     .help = "Multiply a map by a soft sphere"},
    {.name = "central_mask", SWITCH(modes[FIRN_TOOLBOX_CENTRAL_MASK]),
     .help = "Keep the central part of a map along z"},
    {.name = "function_help", SWITCH(shows_usage), .help = "Only list the mode's options"},

    {.section = "Maps"},
    {.name = "i", PATH(map_path), .unit = "map", .help = "Map to read"},
    {.name = "o", TEXT(output_path), .unit = "map",
     .help = "Map to write; its folder is created if missing"},
    {.name = "boxdim", INTEGER(box.box_px), .unit = "pixels", .range = "[8, 4096]",
     .help = "Box of a new map"},
    {.name = "angpix", REAL(box.pixel_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .default_help = "from the header, or 1 for a new map", .help = "Pixel size"},
    {.name = "cyl_outer_diameter", REAL(helix.outer_diameter_angstrom), .unit = "angstrom",
     .help = "Diameter of the tube; simulated subunits have their centres on it"},
    {.name = "cyl_inner_diameter", REAL(helix.inner_diameter_angstrom), .unit = "angstrom",
     .default_text = "-1", .default_help = "none",
     .help = "Diameter of its hollow; for polar subunits, of their wide end"},
    {.name = "sphere_percentage", REAL(sphere_share), .unit = "fraction", .default_text = "0.9",
     .range = "(0, 1]", .help = "Diameter of the spherical mask, as a share of the box"},
    {.name = "z_percentage", REAL(helix.central_share), .unit = "fraction", .default_text = "0.3",
     .range = "(0, 1)", .help = "Length of the central part, as a share of the box"},
    {.name = "width", REAL(box.edge_px), .unit = "pixels", .default_text = "5",
     .range = "(0, 4096]", .help = "Width of the soft edges"},

    {.section = "The helix"},
    {.name = "rise", REAL(helix.initial.rise_angstrom), .unit = "angstrom", .help = "Rise"},
    {.name = "twist", REAL(helix.initial.twist_deg), .unit = "degrees", .range = "[-360, 360]",
     .help = "Twist; positive is right-handed"},
    {.name = "rise_min", REAL(helix.rise_angstrom.least), .unit = "angstrom",
     .help = "Smallest rise of the search"},
    {.name = "rise_max", REAL(helix.rise_angstrom.most), .unit = "angstrom", .help = "Largest rise"},
    {.name = "rise_inistep", REAL(helix.rise_angstrom.first_step), .unit = "angstrom",
     .default_help = "1%", .help = "First step in rise, if below 1% of the rise"},
    {.name = "twist_min", REAL(helix.twist_deg.least), .unit = "degrees", .range = "[-360, 360]",
     .help = "Smallest twist of the search"},
    {.name = "twist_max", REAL(helix.twist_deg.most), .unit = "degrees", .range = "[-360, 360]",
     .help = "Largest twist"},
    {.name = "twist_inistep", REAL(helix.twist_deg.first_step), .unit = "degrees",
     .default_help = "1", .help = "First step in twist"},
    {.name = "verb", SWITCH(is_verbose), .help = "Also print how well the best helix fits"},
    {.name = "subunit_diameter", REAL(subunit_angstrom), .unit = "angstrom",
     .help = "Diameter of a simulated subunit"},
    {.name = "sym_Cn", INTEGER(fold), .unit = "n", .default_text = "1", .range = "[1, 1000]",
     .help = "Simulated subunits at each height"},
    {.name = "polar", SWITCH(is_polar),
     .help = "Let the cylinder, or each subunit, taper along z, so that its ends differ"},
    {.name = "topbottom_ratio", REAL(narrowing), .unit = "fraction", .default_text = "0.5",
     .range = "[0, 1]", .help = "Width of the narrow end over that of the wide one"},
    FIRN_COMMON_OPTIONS,

    {.section = "RELION's other modes, which a relion_ link hands over"},
    {.name = "seam_nr_filaments", FIRN_UNSUPPORTED_VALUE, .unit = "count", .default_text = "-1",
     .help = "Marking the seam of a simulated microtubule"},
    MODE("check"), MODE("cut_out"), MODE("interpo"), MODE("norm"), MODE("pdb_helix"),
    MODE("remove_bad_ctf"), MODE("remove_bad_tilt"), MODE("remove_bad_psi"), MODE("select_3dtomo"),
    MODE("simulate_segments"), MODE("sort_tube_id"), MODE("average_au_2d"), MODE("combine_gctf"),
    MODE("coords_emn2rln"), MODE("coords_xim2rln"), MODE("divide"), MODE("extract_emn"),
    MODE("extract_rln"), MODE("extract_xim"), MODE("impose_fourier"), MODE("init_tilt"),
    MODE("merge"), MODE("set_xmipp_origin"), MODE("debug"),
    IDLE("3d_tomo"), IDLE("bimodal"), IDLE("center_pdb"), IDLE("ignore_helical_symmetry"),
    IDLE("search_sym"), IDLE("segments"),
    VALUE("ang"), VALUE("bin"), VALUE("ctf_fom_min"), VALUE("df_min"), VALUE("df_max"),
    VALUE("EPA_lowest_res"), VALUE("i1"), VALUE("i2"), VALUE("i_root"), VALUE("i1_root"),
    VALUE("i2_root"), VALUE("nr_asu"), VALUE("nr_outfiles"), VALUE("nr_subunits"),
    VALUE("nr_tubes"), VALUE("o_root"), VALUE("psi_max_dev"), VALUE("random_seed"),
    VALUE("sigma_offset"), VALUE("sigma_psi"), VALUE("sigma_tilt"), VALUE("tilt_max_dev"),
    VALUE("white_noise"), VALUE("xdim"), VALUE("ydim"),
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_helix_toolbox",
    .summary = "Makes references and masks for helices, and imposes or finds their symmetry.",
    .example = "--cylinder --o cylinder.mrc --boxdim 300 --angpix 1.1 --cyl_outer_diameter 200",
    .options = options};

int main(int argc, char **argv)
{
    firn_toolbox_settings settings = {0};
    return firn_program_main(&command, &firn_helix_toolbox_program, &settings, argc, argv);
}
