/* How aligned particles differ from their mean: principal components, and maps along them. */
#include "tools/program/options.h"
#include "tools/variability/settings.h"

#define SETTINGS firn_variability_job

/* clang-format off */
static const firn_option options[] = {
    {.section = "Files"},
    {.name = "i", PATH(particles_path), .unit = "STAR",
     .help = "Particles with poses: the _data.star of a refinement; required without --ios"},
    {.name = "ios", PATH(optimisation_set_path), .unit = "STAR",
     .help = "For tilt stacks: the _optimisation_set.star of a refinement"},
    {.name = "tomograms", PATH(tomograms_path), .unit = "STAR",
     .default_help = "from --ios, or from the optimisation set beside --i",
     .help = "The tilt series that those particles come from"},
    {.name = "o", PATH(output_root), .required = true, .unit = "root",
     .help = "Start of the names of the output files, such as Variability/run"},
    {.name = "mask", PATH(mask_path), .unit = "MRC", .default_help = "a sphere",
     .help = "Soft mask about the part whose changes are sought"},
    {.name = "resume", SWITCH(resume),
     .help = "Go on from the checkpoint under --o, if there is one"},

    {.section = "Analysis"},
    {.name = "k", INTEGER(component_count), .unit = "count", .default_text = "3",
     .range = "[1, 12]", .help = "Components to find"},
    {.name = "resolution", REAL(resolution_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .default_help = "8, or coarser if the images or a box over 512 angstrom call for it",
     .help = "Finest detail that is used"},
    {.name = "particle_diameter", REAL(diameter_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .default_help = "that of the refinement, or else 80% of the box",
     .help = "Diameter of the sphere that stands in for --mask"},
    {.name = "sym", TEXT(symmetry), .unit = "group", .default_text = "C1",
     .help = "Seek only changes that keep this point group"},
    {.name = "frames", INTEGER(frame_count), .unit = "count", .default_text = "9",
     .range = "[2, 32]", .help = "Maps in the series along each component"},
    {.name = "iter", INTEGER(iteration_count), .unit = "count", .default_text = "18",
     .range = "[1, 999]", .help = "Iterations"},
    {.name = "random_seed", INTEGER(random_seed), .unit = "number", .default_text = "1",
     .range = "[0, inf)", .help = "For the start, and for half sets if the file has none"},

    {.section = "Images"},
    {.name = "ctf", FIRN_IGNORED_SWITCH, .help = "The CTF is always used, unless --no_ctf is given"},
    {.name = "no_ctf", SWITCH(no_ctf), .help = "The images have no CTF"},
    {.name = "ctf_phase_flipped", SWITCH(ctf_phase_flipped),
     .help = "The images are already phase-flipped"},
    {.name = "ctf_intact_first_peak", SWITCH(ctf_intact_first_peak),
     .help = "Take the CTF for 1 up to its first peak"},
    FIRN_HALVES_OPTION,
    {.name = "skip_bad_images", SWITCH(skip_bad_images),
     .help = "Leave out images that are not finite, constant or have extreme outliers, and list "
             "them in ROOT_skipped.star"},
    {.name = "allow_opposite_contrast", SWITCH(allow_opposite_contrast),
     .help = "Go on although some stacks have the opposite contrast"},

    {.section = "For values that the particles' file lacks"},
    {.name = "angpix", REAL(particles.pixel_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .help = "Pixel size of the images"},
    FIRN_OPTICS_OPTIONS,

    FIRN_TEAM_OPTIONS,
    {.name = "gpu", FIRN_OPTIONAL_TEXT(SETTINGS, gpu), .unit = "ids", .default_help = "the CPU",
     .help = "Run on GPUs, named as for firn_refine. Every rank takes some, the first too"},
    {.name = "verb", INTEGER(common.verbosity), .unit = "level", .default_text = "1",
     .range = "[0, inf)", .help = "0 prints only warnings and errors"},
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_variability",
    .summary = "Finds how refined particles differ from their mean map: the principal components "
               "of that variability, each particle's place along them, and a series of maps along "
               "each. It says which components repeat between the half sets.",
    .example = "--i Refine3D/job019/run_data.star --o Variability/run --k 3 --resolution 8",
    .options = options};

int main(int argc, char **argv)
{
    firn_variability_job settings = {0};
    return firn_program_main(&command, &firn_variability_program, &settings, argc, argv);
}
