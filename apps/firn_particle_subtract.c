#include "tools/program/options.h"
#include "tools/reconstruct/settings.h"

#define SETTINGS firn_subtract_options
#define COORDINATE(field)                                                                          \
    REAL(point_px.field), .unit = "pixels", .default_text = "9999", .range = "[-9999, 9999]"

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i", PATH(optimiser_path), .unit = "STAR",
     .help = "The _optimiser.star of a 3D classification, refinement or multi-body refinement"},
    {.name = "mask", PATH(mask_path), .unit = "MRC", .help = "The density to keep; without it, the whole map is subtracted"},
    {.name = "o", PATH(folder), .unit = "folder", .default_text = "Subtract/",
     .help = "Gets particles_subtracted.star, and the stacks in Particles/"},
    {.name = "data", PATH(particles_path), .unit = "STAR",
     .help = "Particles to take in place of the optimiser's"},
    {.name = "ignore_class", SWITCH(ignore_class), .help = "Subtract class 1 from every particle"},
    {.name = "ignore_missing_scales", SWITCH(ignore_missing_scales),
     .help = "Take 1 for a group's scale or a norm correction that --data lacks"},
    {.name = "float16", SWITCH(float16), .help = "Write 16-bit floats"},
    {.name = "skip_bad_images", SWITCH(skip_bad_images),
     .help = "Leave out images that are not finite, are constant or have an extreme outlier, and "
             "list them in particles_skipped.star"},
    {.name = "allow_opposite_contrast", SWITCH(allow_opposite_contrast),
     .help = "Subtract although stacks have the opposite contrast to the map"},
    {.name = "revert", PATH(reverted_path), .unit = "STAR",
     .help = "Subtract nothing, but give these particles their old images, in original.star"},
    {.name = "keep_origins", SWITCH(keep_origins),
     .help = "With --revert: leave the origins as they are, even if the images were centred anew"},
    {.name = "ssnr", FIRN_UNSUPPORTED_SWITCH, .help = "The images' spectral signal-to-noise ratio"},

    {.section = "For values that the particles' file lacks"},
    {.name = "angpix", REAL(particles.pixel_angstrom), .unit = "angstrom",
     .range = "(0, inf)", .help = "Pixel size of the images"},
    FIRN_OPTICS_OPTIONS,

    {.section = "Centring"},
    {.name = "recenter_on_mask", SWITCH(centre_on_mask),
     .help = "Centre the images on the mask's centre of mass"},
    {.name = "center_x", COORDINATE(x),
     .help = "Or on this point, counted from the map's centre; 9999 for none"},
    {.name = "center_y", COORDINATE(y), .help = "Its y"},
    {.name = "center_z", COORDINATE(z), .help = "Its z"},
    {.name = "new_box", INTEGER(box_px), .unit = "pixels", .default_text = "-1",
     .help = "Crop the images to this even size; -1 keeps theirs"},

    FIRN_TEAM_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_particle_subtract",
    .summary = "Subtracts from each particle the projection of its map outside a mask.",
    .example = "--i Refine3D/job010/run_optimiser.star --mask domain.mrc --o Subtract/job011/ "
               "--recenter_on_mask --new_box 128",
    .options = options};

int main(int argc, char **argv)
{
    firn_subtract_options settings = {0};
    return firn_program_main(&command, &firn_particle_subtract_program, &settings, argc, argv);
}
