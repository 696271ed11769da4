#include "tools/program/options.h"
#include "tools/simulate/settings.h"

#define SETTINGS firn_simulation

/* clang-format off */
static const firn_option options[] = {
    {.section = "Output"},
    {.name = "o", PATH(folder), .required = true, .unit = "folder",
     .help = "Folder for the particles, the truth and a starting reference"},
    {.name = "micrographs", SWITCH(micrographs),
     .help = "Also write micrographs that hold the particles, with their CTFs and coordinates"},

    {.section = "Specimen"},
    {.name = "map", PATH(map_paths), .unit = "files",
     .help = "MRC map, or one for each class with commas between"},
    {.name = "model", PATH(model_paths), .unit = "files",
     .help = "PDB or mmCIF model, or one for each class. Without a map or a model, the specimen "
             "is a built-in phantom"},
    {.name = "box", INTEGER(box_px), .unit = "pixels", .range = "[8, 4096]",
     .default_help = "fits the specimen; 64 for the phantom", .help = "Width of the images"},
    {.name = "angpix", REAL(pixel_angstrom), .unit = "angstrom", .range = "[0.1, 1000]",
     .default_help = "fits the box, else the map's, else 4", .help = "Pixel size"},
    {.name = "sym", TEXT(symmetry_name), .unit = "group", .default_text = "C1",
     .help = "Point group, over which the specimen is averaged"},
    {.name = "classes", INTEGER(class_count), .unit = "count", .range = "[1, 64]",
     .default_help = "one for each file",
     .help = "Classes. From a single specimen, each after the first lacks a different lobe"},
    {.name = "ref_lowpass", REAL(reference_lowpass_angstrom), .unit = "angstrom",
     .range = "(0, inf)", .default_help = "5 pixels",
     .help = "Resolution of the starting reference"},

    {.section = "Helices"},
    {.name = "helical_rise", REAL(rise_angstrom), .unit = "angstrom", .range = "[0.1, 10000]",
     .default_help = "no helix",
     .help = "Rise of a helix along z. The particles become segments of filaments, with priors"},
    {.name = "helical_twist", REAL(twist_deg), .unit = "degrees", .default_text = "0",
     .range = "[-360, 360]", .help = "Twist of that helix; positive is right-handed"},
    {.name = "per_filament", INTEGER(per_filament), .unit = "count", .default_text = "20",
     .range = "[1, 100000]", .help = "Most segments in a filament"},

    {.section = "Membrane proteins"},
    {.name = "belt", REAL(belt_angstrom), .unit = "angstrom", .range = "[20, 200]",
     .default_help = "no belt",
     .help = "Thickness along z of a detergent belt that differs for every particle; 44 is usual"},
    {.name = "belt_contrast", REAL(belt_contrast), .unit = "ratio", .default_text = "0.8",
     .range = "[0, 10]", .help = "Contrast of the belt's head groups; that of the protein is 1"},

    {.section = "Particles"},
    {.name = "particles", INTEGER64(particle_count), .unit = "count", .default_text = "1000",
     .range = "[1, 1000000000]", .help = "Number of images"},
    {.name = "per_micrograph", INTEGER(per_micrograph), .unit = "count", .default_text = "200",
     .range = "[1, 100000]", .help = "Most images in a micrograph, and so in a stack"},
    {.name = "snr", REAL(snr), .unit = "ratio", .default_text = "0.05",
     .range = "[0.000001, 1000000]",
     .help = "Variance of the first class's signal over the whole box; that of the noise is 1"},
    {.name = "noise", CHOICE(noise), .choices = "ice|white|none", .default_text = "ice",
     .help = "Kind of noise; ice has twice the power at low resolution"},
    {.name = "empty", REAL(empty_share), .unit = "share", .default_text = "0", .range = "[0, 1]",
     .help = "Chance that an image holds only noise"},
    {.name = "shift", REAL(shift_px), .unit = "pixels", .default_text = "1.5", .range = "[0, inf)",
     .help = "Standard deviation of the origins along each axis"},

    {.section = "Optics"},
    {.name = "no_ctf", SWITCH(no_ctf), .help = "Apply and list no CTF"},
    {.name = "voltage", REAL(voltage_kv), .unit = "kV", .default_text = "300",
     .range = "[1, 10000]", .help = "Acceleration voltage"},
    {.name = "cs", REAL(spherical_aberration_mm), .unit = "mm", .default_text = "2.7",
     .range = "[0, 100]", .help = "Spherical aberration"},
    {.name = "amplitude_contrast", REAL(amplitude_contrast), .unit = "share", .default_text = "0.1",
     .range = "[0, 1]", .help = "Amplitude contrast"},
    {.name = "defocus_min", REAL(lowest_defocus_angstrom), .unit = "angstrom",
     .default_text = "8000", .range = "[0, 1000000]", .help = "Lowest defocus of a micrograph"},
    {.name = "defocus_max", REAL(highest_defocus_angstrom), .unit = "angstrom",
     .default_text = "25000", .range = "[0, 1000000]", .help = "Highest defocus of a micrograph"},
    {.name = "optics_groups", INTEGER(optics_count), .unit = "count", .default_text = "1",
     .range = "[1, 100000]", .help = "Optics groups, which micrographs take in turn"},
    {.name = "beam_tilt", REAL(beam_tilt_mrad), .unit = "mrad", .default_text = "0",
     .range = "[0, 100]", .help = "Beam tilt, in another direction for each optics group"},
    {.name = "anisotropy", REAL(anisotropy_percent), .unit = "percent", .default_text = "0",
     .range = "[0, 20]",
     .help = "Difference between the highest and lowest magnification, along other axes for each "
             "optics group"},
    {.name = "trefoil", REAL(trefoil_rad), .unit = "radians", .default_text = "0",
     .range = "[0, 100]",
     .help = "Largest phase of a trefoil at Nyquist, turned otherwise for each optics group"},
    {.name = "fourth_order", REAL(fourth_order_rad), .unit = "radians", .default_text = "0",
     .range = "[0, 100]",
     .help = "Largest phase at Nyquist of a fourth-order aberration, half spherical and half "
             "fourfold"},
    {.name = "hide_optics", SWITCH(hide_optics),
     .help = "List beam tilt, anisotropy, trefoil and fourth order in truth.star only"},
    {.name = "defocus_error", REAL(defocus_error_angstrom), .unit = "angstrom", .default_text = "0",
     .range = "[0, 100000]",
     .help = "Standard deviation of each particle's true defocus about the listed one"},

    {.section = "Running"},
    {.name = "seed", INTEGER(seed), .unit = "number", .default_text = "1", .range = "[0, inf)",
     .help = "Seed of poses, classes, defoci and noise"},
    {.name = "j", INTEGER(common.thread_count), .unit = "count", .range = "[1, 1024]",
     .default_help = "all cores", .help = "Threads"},
    {.name = "pipeline_control", PATH(common.pipeline_control), .unit = "folder/",
     .help = "Where RELION's pipeline looks for the exit marker, and leaves a request to abort"},
    {0},
};
/* clang-format on */

const firn_command firn_simulate_command = {
    .name = "firn_simulate",
    .summary = "Simulates particle images with known poses and classes, from maps, atomic models "
               "or a built-in phantom.",
    .example = "--o sim --particles 2000 --box 64 --angpix 4 --sym C4 --classes 2",
    .options = options,
};
