#include "tools/program/options.h"
#include "tools/postprocess/settings.h"

#define SETTINGS firn_postprocess_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i", PATH(half_paths[0]), .required = true, .unit = "map",
     .help = "One unfiltered half map"},
    {.name = "i2", PATH(half_paths[1]), .unit = "map",
     .default_help = "the first with half1 and half2 exchanged in its name", .help = "The other"},
    {.name = "o", TEXT(output_root), .unit = "root", .default_text = "postprocess",
     .help = "Prefix of the output files; its folder is created if missing"},
    {.name = "angpix", REAL(pixel_angstrom), .unit = "angstrom", .default_help = "from the header",
     .range = "[-1, inf)", .help = "Pixel size of the half maps"},
    {.name = "half_maps", SWITCH(writes_halves),
     .help = "Also write each half, filtered like their mean"},
    {.name = "verb", INTEGER(common.verbosity), .unit = "level", .default_text = "1",
     .help = "0 prints only warnings and errors"},

    {.section = "Resolution"},
    {.name = "mask", PATH(mask_path), .unit = "map",
     .help = "Soft mask around the particle; with --locres it selects voxels for the histogram"},
    {.name = "force_mask", SWITCH(forces_mask),
     .help = "Keep the masked FSC even if the unmasked one reaches further"},
    {.name = "trust_half_maps", SWITCH(trusts_halves),
     .help = "Go on even if the FSC shows that they are copies of one map, or unrelated"},
    {.name = "randomize_at_fsc", REAL(randomise_below_fsc), .unit = "FSC", .default_text = "0.8",
     .range = "[-1, 1]", .help = "Randomise phases from where the unmasked FSC drops below this"},
    {.name = "randomize_at_A", REAL(randomise_from_angstrom), .unit = "angstrom",
     .range = "[-1, inf)", .help = "Randomise them from this resolution instead"},
    {.name = "random_seed", INTEGER(seed), .unit = "number", .default_text = "0",
     .help = "Seed of those phases; a negative one is taken from the clock"},
    {.name = "interpolate", SWITCH(interpolates),
     .help = "Also print the resolution at which the FSC crosses 0.143 between two shells"},
    {.name = "molweight", REAL(mass_kilodalton), .unit = "kDa", .range = "[-1, inf)",
     .help = "Ordered mass of the particle, for one more curve in the STAR file"},

    {.section = "Sharpening, in this order"},
    {.name = "mtf", PATH(mtf_path), .unit = "STAR",
     .help = "Modulation transfer function of the detector, to divide by"},
    {.name = "mtf_angpix", REAL(mtf_pixel_angstrom), .unit = "angstrom",
     .default_help = "the map's", .range = "[-1, inf)", .help = "Pixel size of the movies"},
    {.name = "skip_fsc_weighting", SWITCH(skips_weighting),
     .help = "Do not weight the shells by their FSC"},
    {.name = "auto_bfac", SWITCH(fits_b_factor), .help = "Fit the B-factor to the Guinier plot"},
    {.name = "autob_lowres", REAL(fit_coarsest_angstrom), .unit = "angstrom", .default_text = "10",
     .range = "(0, inf)", .help = "Coarsest resolution in that fit"},
    {.name = "autob_highres", REAL(fit_finest_angstrom), .unit = "angstrom", .default_text = "0",
     .range = "[0, inf)", .help = "Finest resolution in it"},
    {.name = "adhoc_bfac", REAL(b_angstrom2), .unit = "angstrom^2", .default_text = "0",
     .help = "B-factor to apply instead; a negative one sharpens"},
    {.name = "low_pass", REAL(lowpass_angstrom), .unit = "angstrom", .default_text = "0",
     .help = "Low-pass filter; 0 for none, and negative for the resolution found"},
    {.name = "filter_edge_width", INTEGER(edge_shells), .unit = "shells", .default_text = "2",
     .range = "[0, 4096]", .help = "Width of its raised cosine"},

    {.section = "Local resolution"},
    {.name = "locres", SWITCH(local.enabled),
     .help = "Estimate the resolution within spheres, and filter the map by it"},
    {.name = "locres_sampling", REAL(local.spacing), .unit = "angstrom", .default_text = "25",
     .range = "(0, inf)", .help = "Distance between the spheres"},
    {.name = "locres_maskrad", REAL(local.radius), .unit = "angstrom", .default_text = "-1",
     .default_help = "half that distance", .range = "[-1, inf)", .help = "Their radius"},
    {.name = "locres_edgwidth", REAL(local.edge), .unit = "angstrom", .default_text = "-1",
     .default_help = "that distance", .range = "[-1, inf)", .help = "Width of their soft edge"},
    {.name = "locres_randomize_at", REAL(local.randomise_from), .unit = "angstrom",
     .default_text = "25", .range = "(0, inf)", .help = "Randomise phases from this resolution"},
    {.name = "locres_minres", REAL(local.coarsest), .unit = "angstrom", .default_text = "50",
     .range = "(0, inf)", .help = "Coarsest resolution to report"},

    {.section = "Other options of RELION"},
    {.name = "ampl_corr", FIRN_UNSUPPORTED_SWITCH,
     .help = "Amplitude correlation and phase residuals, on renormalised half maps"},
    {.name = "ios", FIRN_UNSUPPORTED_VALUE, .help = "Optimisation set of tomography"},
    {.name = "auto_mask", FIRN_UNSUPPORTED_SWITCH, .help = "A mask from a threshold",
     .note = "make one with firn_mask_create, and give it as --mask"},
    {.name = "inimask_threshold", FIRN_IGNORED_VALUE, .help = "Only for --auto_mask"},
    {.name = "extend_inimask", FIRN_IGNORED_VALUE, .help = "Only for --auto_mask"},
    {.name = "width_mask_edge", FIRN_IGNORED_VALUE, .help = "Only for --auto_mask"},
    FIRN_TEAM_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_postprocess_command = {
    .name = "firn_postprocess",
    .summary =
        "Finds the resolution of two half maps, overall or locally, and sharpens their mean.",
    .example = "--i Refine3D/job013/run_half1_class001_unfil.mrc --mask MaskCreate/job014/mask.mrc "
               "--o PostProcess/job015/postprocess --auto_bfac",
    .options = options};
