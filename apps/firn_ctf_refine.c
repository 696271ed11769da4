/* Defoci, aberrations and magnification, refined against the half maps of a refinement. */
#include "tools/ctf_refine/job.h"
#include "tools/program/options.h"

#define SETTINGS firn_ctf_refine_job
#define LOWEST(fit, text)                                                                          \
    REAL(request.fit.band.lowest_angstrom), .unit = "angstrom", .default_text = (text),            \
                                            .range = "(0, inf)"
#define GAP(fit, end)                                                                              \
    REAL(request.fit.band.gap_angstrom[end]), .unit = "angstrom", .default_text = "-1"

/* clang-format off */
static const firn_option options[] = {
    {.section = "Files"},
    {.name = "i", PATH(particles_path), .required = true, .unit = "STAR",
     .help = "Particles with poses and half sets: the _data.star of an auto-refinement"},
    {.name = "f", PATH(maps.star_path), .required = true, .unit = "STAR",
     .help = "The STAR file of a post-processing job, with the FSC and the names of the maps"},
    {.name = "o", PATH(output_folder), .required = true, .unit = "folder/",
     .help = "Gets particles_ctf_refine.star and logfile.pdf"},
    {.name = "m1", PATH(maps.half_paths[0]), .unit = "MRC", .default_help = "from --f",
     .help = "Unfiltered map of the first half"},
    {.name = "m2", PATH(maps.half_paths[1]), .unit = "MRC", .default_help = "from --f",
     .help = "Unfiltered map of the second half"},
    {.name = "mask", PATH(maps.mask_path), .unit = "MRC", .default_help = "from --f",
     .help = "Soft mask for both maps"},
    {.name = "angpix_ref", REAL(maps.pixel_angstrom), .unit = "angstrom",
     .default_help = "from the header", .help = "Pixel size of the maps"},
    {.name = "pad", INTEGER(padding), .unit = "factor", .default_text = "2", .range = "[1, 3]",
     .help = "Padding of the maps' transforms"},
    FIRN_HALVES_OPTION,
    {.name = "skip_bad_images", SWITCH(skip_bad_images),
     .help = "Leave out images that are not finite, constant or have extreme outliers, and list "
             "them in particles_ctf_refine_skipped.star"},
    {.name = "allow_opposite_contrast", SWITCH(allow_opposite_contrast),
     .help = "Go on although some stacks have the opposite contrast"},

    {.section = "Defocus"},
    {.name = "fit_defocus", SWITCH(fit_defocus),
     .help = "Fit the values that --fit_mode names"},
    {.name = "fit_mode", TEXT(fit_mode), .unit = "letters", .default_text = "fpmfm",
     .help = "One letter each for phase shift, defocus, astigmatism, Cs, and B-factor with scale: "
             "p by particle, m by micrograph, f fixed"},
    {.name = "kmin_defocus", LOWEST(defocus, "30"), .help = "Lowest resolution of that fit"},
    {.name = "defocus_spread", REAL(request.defocus.spread_angstrom), .unit = "angstrom",
     .default_help = "estimated from the images", .range = "[10, 100000]",
     .help = "Standard deviation of the particles' true defoci about the listed ones"},
    {.name = "no_defocus_prior", SWITCH(no_prior),
     .help = "Give each particle the defocus that fits best, however little its image says"},
    {.name = "bf_range", REAL(request.defocus.range_angstrom), .unit = "angstrom",
     .default_text = "2000", .range = "[1, 20000]",
     .help = "How far the search in defocus reaches to either side"},
    {.name = "bf_only", SWITCH(search_only),
     .help = "Fit each particle's defocus and nothing else, whatever --fit_mode says"},
    {.name = "max_defocus_iters", INTEGER(request.defocus.iteration_limit), .unit = "count",
     .default_text = "100", .range = "[0, inf)", .help = "Most steps of a descent"},

    {.section = "B-factors"},
    {.name = "fit_bfacs", SWITCH(fit_bfactors),
     .help = "Fit a B-factor and a scale to each particle. rlnCtfBfactor gets B less --bfac_min_B"},
    {.name = "bfac_per_mg", SWITCH(bfactors_by_micrograph),
     .help = "Fit them to each micrograph instead"},
    {.name = "bfac_min_B", REAL(request.envelope.lowest_angstrom2), .unit = "angstrom^2",
     .default_text = "-30", .range = "[-1000, 10000]", .help = "Lowest B-factor"},
    {.name = "bfac_max_B", REAL(request.envelope.highest_angstrom2), .unit = "angstrom^2",
     .default_text = "300", .range = "[-1000, 10000]", .help = "Highest B-factor"},
    {.name = "bfac_min_scale", REAL(request.envelope.least_scale), .unit = "factor",
     .default_text = "0.2", .range = "[0, 1000]", .help = "Lowest scale"},
    {.name = "kmin_bfac", LOWEST(envelope, "30"), .help = "Lowest resolution of that fit"},

    {.section = "Beam tilt and odd aberrations"},
    {.name = "fit_beamtilt", SWITCH(request.odd.wanted),
     .help = "Fit the beam tilt of each optics group"},
    {.name = "odd_aberr_max_n", INTEGER(request.odd.order), .unit = "order", .default_text = "0",
     .range = "[0, 9]", .help = "From 3, also fit odd Zernike terms up to this order; 3 is trefoil"},
    {.name = "kmin_tilt", LOWEST(odd, "20"), .help = "Lowest resolution of that fit"},
    {.name = "xr0_t", GAP(odd, 0),
     .help = "One edge of a ring to leave out of it, such as a strong layer line; -1 for none"},
    {.name = "xr1_t", GAP(odd, 1), .help = "The other edge"},

    {.section = "Even aberrations"},
    {.name = "fit_aberr", SWITCH(request.even.wanted),
     .help = "Fit the even Zernike terms of each optics group"},
    {.name = "even_aberr_max_n", INTEGER(request.even.order), .unit = "order", .default_text = "4",
     .range = "[0, 8]", .help = "Their highest order"},
    {.name = "kmin_aberr", LOWEST(even, "20"), .help = "Lowest resolution of that fit"},
    {.name = "xr0_a", GAP(even, 0), .help = "One edge of a ring to leave out of it; -1 for none"},
    {.name = "xr1_a", GAP(even, 1), .help = "The other edge"},

    {.section = "Anisotropic magnification"},
    {.name = "fit_aniso", SWITCH(request.magnification.wanted),
     .help = "Fit the magnification matrix of each optics group"},
    {.name = "kmin_mag", LOWEST(magnification, "20"), .help = "Lowest resolution of that fit"},
    {.name = "keep_astig", SWITCH(request.magnification.keep_defocus),
     .help = "Leave the defoci as they are. Otherwise they change so that the Thon rings stay"},
    {.name = "part_astig", SWITCH(request.magnification.own_astigmatism),
     .help = "Work that change out for each particle's astigmatism, not for its micrograph's"},

    {.section = "For values that the particles' file lacks"},
    {.name = "angpix", REAL(particles.pixel_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .help = "Pixel size of the images"},
    FIRN_OPTICS_OPTIONS,

    {.section = "RELION's other options"},
    {.name = "only_do_unfinished", FIRN_IGNORED_SWITCH,
     .help = "There are no intermediate files, so everything is fitted again"},
    {.name = "bf0", FIRN_IGNORED_SWITCH, .help = "A search in defocus always comes first"},
    {.name = "bf1", FIRN_IGNORED_SWITCH, .help = "Another always follows the descent"},
    {.name = "legacy_astig", FIRN_UNSUPPORTED_SWITCH, .help = "RELION 3.0's fit of astigmatism",
     .note = "--fit_mode fppff fits each particle's astigmatism"},
    {.name = "ctf_pad", FIRN_UNSUPPORTED_SWITCH, .help = "CTFs computed in a larger box"},
    {.name = "a1", FIRN_UNSUPPORTED_VALUE, .help = "A map for the amplitudes of the first half"},
    {.name = "a2", FIRN_UNSUPPORTED_VALUE, .help = "The same for the second half"},
    {.name = "min_MG", FIRN_UNSUPPORTED_VALUE, .default_text = "0", .help = "First micrograph",
     .note = "select the particles beforehand"},
    {.name = "max_MG", FIRN_UNSUPPORTED_VALUE, .default_text = "-1", .help = "Last micrograph",
     .note = "select the particles beforehand"},
    {.name = "diag", FIRN_UNSUPPORTED_SWITCH, .help = "Diagnostic images"},
    {.name = "debug", FIRN_UNSUPPORTED_SWITCH, .help = "Files for debugging"},

    FIRN_TEAM_OPTIONS,
    {.name = "gpu", FIRN_OPTIONAL_TEXT(SETTINGS, gpu), .unit = "ids", .default_help = "the CPU",
     .help = "Run on a GPU, named as for firn_refine. Every rank takes one, the first too"},
    {.name = "verb", INTEGER(common.verbosity), .unit = "level", .default_text = "1",
     .range = "[0, inf)", .help = "0 prints only warnings and errors"},
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_ctf_refine",
    .summary = "Refines the particles' defoci and B-factors, and the optics groups' beam tilt, "
               "higher aberrations and magnification, against the half maps of a refinement. Any "
               "of the fits may be combined in one job.",
    .example = "--i Refine3D/job019/run_data.star --f PostProcess/job021/postprocess.star "
               "--o CtfRefine/job022/ --fit_aniso --fit_beamtilt --odd_aberr_max_n 3 --fit_aberr "
               "--fit_defocus --fit_mode fpmff",
    .options = options};

int main(int argc, char **argv)
{
    firn_ctf_refine_job settings = {0};
    return firn_program_main(&command, &firn_ctf_refine_program, &settings, argc, argv);
}
