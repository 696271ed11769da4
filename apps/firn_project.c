#include "tools/program/options.h"
#include "tools/reconstruct/settings.h"

#define SETTINGS firn_project_options

/* clang-format off */
static const firn_option options[] = {
    {.section = "Map and output"},
    {.name = "i", PATH(map_path), .unit = "MRC", .required = true, .help = "The map to project"},
    {.name = "o", PATH(output), .unit = "root", .default_text = "proj",
     .help = "Many views go to ROOT.mrcs and ROOT.star, and a single one to this MRC file"},
    {.name = "angpix", REAL(pixel_angstrom), .unit = "angstrom", .default_text = "-1",
     .help = "Pixel size of the map; -1 for the first optics group's, or else the header's"},
    {.name = "mask", PATH(mask_path), .unit = "MRC", .help = "Multiply the map by this first"},
    {.name = "maxres", REAL(limit_angstrom), .unit = "angstrom", .default_text = "-1",
     .help = "Finest detail to keep; -1 for Nyquist"},
    {.name = "pad", INTEGER(padding), .unit = "factor", .default_text = "2", .range = "[1, 4]",
     .help = "Oversampling of the Fourier transform"},
    {.name = "float16", SWITCH(float16), .help = "Write 16-bit floats"},

    {.section = "One view"},
    {.name = "rot", REAL(angles.rot_deg), .unit = "degrees", .default_text = "0",
     .help = "First Euler angle"},
    {.name = "tilt", REAL(angles.tilt_deg), .unit = "degrees", .default_text = "0",
     .help = "Second Euler angle"},
    {.name = "psi", REAL(angles.psi_deg), .unit = "degrees", .default_text = "0",
     .help = "Third Euler angle"},
    {.name = "xoff", REAL(origin_x_px), .unit = "pixels", .default_text = "0",
     .help = "Origin along x: the projection moves the other way"},
    {.name = "yoff", REAL(origin_y_px), .unit = "pixels", .default_text = "0",
     .help = "Origin along y"},

    {.section = "Many views"},
    {.name = "ang", PATH(views_path), .unit = "STAR",
     .help = "Angles, origins and CTFs; the rows need not name images"},
    {.name = "nr_uniform", INTEGER(random_count), .unit = "count", .default_text = "-1",
     .help = "Draw this many views, uniformly at random"},
    {.name = "sigma_offset", REAL(origin_deviation_angstrom), .unit = "angstrom",
     .default_text = "0", .range = "[0, inf)", .help = "Standard deviation of their origins"},
    {.name = "ctf", SWITCH(ctf_mode.enabled), .help = "Multiply by each row's CTF"},
    {.name = "ctf2", SWITCH(squared_ctf), .help = "Multiply by its square"},
    {.name = "ctf_phase_flip", SWITCH(ctf_mode.phase_flipped), .help = "Take the CTF's modulus"},
    {.name = "ctf_intact_first_peak", SWITCH(ctf_mode.intact_first_peak),
     .help = "Take the CTF as 1 up to its first peak"},
    FIRN_OPTICS_OPTIONS,
    {.name = "all_optics", SWITCH(all_optics),
     .help = "Also apply the optics groups' magnification, beam tilt, odd aberrations and MTF"},
    {.name = "subtract_exp", SWITCH(subtract_from_images),
     .help = "Write each row's image less its projection"},
    {.name = "skip_bad_images", SWITCH(skip_bad_images),
     .help = "With that, leave out images that are not finite, are constant or have an extreme "
             "outlier, and list them in ROOT_skipped.star"},
    {.name = "allow_opposite_contrast", SWITCH(allow_opposite_contrast),
     .help = "Subtract although stacks have the opposite contrast to the map"},

    {.section = "Noise"},
    {.name = "add_noise", SWITCH(add_noise),
     .help = "Add Gaussian noise, of one of the next two kinds"},
    {.name = "white_noise", REAL(noise_deviation), .unit = "deviation", .default_text = "0",
     .range = "[0, 1e15]", .help = "White, with this standard deviation in each pixel"},
    {.name = "model_noise", PATH(noise_model_path), .unit = "STAR",
     .help = "With the spectra of this _model.star"},
    {.name = "random_seed", INTEGER(seed), .unit = "number", .default_text = "1",
     .range = "[0, inf)", .help = "Seed of the noise and of random views"},

    {.section = "Not supported"},
    {.name = "r_min_nn", FIRN_UNSUPPORTED_VALUE, .default_text = "10",
     .help = "The radius from which --NN applies"},
    {.name = "NN", FIRN_UNSUPPORTED_SWITCH, .help = "Nearest-neighbour interpolation"},
    {.name = "3d_rot", FIRN_UNSUPPORTED_SWITCH, .help = "Turned volumes in place of images"},
    {.name = "zoff", FIRN_UNSUPPORTED_VALUE, .default_text = "0", .help = "Their shift along z"},
    {.name = "simulate", FIRN_UNSUPPORTED_SWITCH,
     .help = "New projections on the noise of real images", .note = "see firn_simulate"},
    {.name = "adjust_simulation_SNR", FIRN_UNSUPPORTED_VALUE, .default_text = "1",
     .help = "Their strength"},
    {.name = "ang_simulate", FIRN_UNSUPPORTED_VALUE, .help = "Their views"},
    {.name = "ignore_particle_name", FIRN_IGNORED_SWITCH, .help = "That column is never used"},

    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_project",
    .summary = "Projects a map along one view, the views of a STAR file, or random ones.",
    .example = "--i map.mrc --o projections --ang Refine3D/job010/run_data.star --ctf",
    .options = options};

int main(int argc, char **argv)
{
    firn_project_options settings = {0};
    return firn_program_main(&command, &firn_project_program, &settings, argc, argv);
}
