/* Defoci, aberrations and magnification, refined against the half maps of a refinement. */
#include <string.h>

#include "apps/particle_options.h"
#include "apps/program.h"
#include "base/log.h"
#include "tools/ctf_refine/job.h"

/* The limits of B in --fit_mode, where RELION has none. */
#define WIDEST_BFACTOR_ANGSTROM2 500

typedef struct {
    firn_ctf_refine_job job;
    bool fit_defocus, search_only, no_prior, fit_bfactors, bfactors_by_micrograph;
    const char *fit_mode;
    int verbosity;
    firn_common_args common;
} arguments;

#define REAL(field) FIRN_REAL(arguments, job.field)
#define INTEGER(field) FIRN_INTEGER(arguments, job.field)
#define SWITCH(field) FIRN_SWITCH(arguments, job.field)
#define PATH(field) FIRN_PATH(arguments, job.field)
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
    FIRN_HALVES_OPTION(arguments),
    {.name = "skip_bad_images", SWITCH(skip_bad_images),
     .help = "Leave out images that are not finite, constant or have extreme outliers, and list "
             "them in particles_ctf_refine_skipped.star"},
    {.name = "allow_opposite_contrast", SWITCH(allow_opposite_contrast),
     .help = "Go on although some stacks have the opposite contrast"},

    {.section = "Defocus"},
    {.name = "fit_defocus", FIRN_SWITCH(arguments, fit_defocus),
     .help = "Fit the values that --fit_mode names"},
    {.name = "fit_mode", FIRN_TEXT(arguments, fit_mode), .unit = "letters", .default_text = "fpmfm",
     .help = "One letter each for phase shift, defocus, astigmatism, Cs, and B-factor with scale: "
             "p by particle, m by micrograph, f fixed"},
    {.name = "kmin_defocus", LOWEST(defocus, "30"), .help = "Lowest resolution of that fit"},
    {.name = "defocus_spread", REAL(request.defocus.spread_angstrom), .unit = "angstrom",
     .default_help = "estimated from the images", .range = "[10, 100000]",
     .help = "Standard deviation of the particles' true defoci about the listed ones"},
    {.name = "no_defocus_prior", FIRN_SWITCH(arguments, no_prior),
     .help = "Give each particle the defocus that fits best, however little its image says"},
    {.name = "bf_range", REAL(request.defocus.range_angstrom), .unit = "angstrom",
     .default_text = "2000", .range = "[1, 20000]",
     .help = "How far the search in defocus reaches to either side"},
    {.name = "bf_only", FIRN_SWITCH(arguments, search_only),
     .help = "Fit each particle's defocus and nothing else, whatever --fit_mode says"},
    {.name = "max_defocus_iters", INTEGER(request.defocus.iteration_limit), .unit = "count",
     .default_text = "100", .range = "[0, inf)", .help = "Most steps of a descent"},

    {.section = "B-factors"},
    {.name = "fit_bfacs", FIRN_SWITCH(arguments, fit_bfactors),
     .help = "Fit a B-factor and a scale to each particle. rlnCtfBfactor gets B less --bfac_min_B"},
    {.name = "bfac_per_mg", FIRN_SWITCH(arguments, bfactors_by_micrograph),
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
    FIRN_OPTICS_OPTIONS(arguments),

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

    FIRN_TEAM_OPTIONS(arguments),
    {.name = "verb", FIRN_INTEGER(arguments, verbosity), .unit = "level", .default_text = "1",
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

static firn_status choose_scopes(const arguments *args, firn_ctf_request *request, firn_error *err)
{
    if (strlen(args->fit_mode) != 5 || strspn(args->fit_mode, "fpm") != 5)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--fit_mode %s: it takes five letters, each f, p or m", args->fit_mode);
    const char *mode = !args->fit_defocus ? "fffff" : args->search_only ? "fpfff" : args->fit_mode;
    request->defocus.phase_shift = (unsigned char)mode[0];
    request->defocus.defocus = (unsigned char)mode[1];
    request->defocus.astigmatism = (unsigned char)mode[2];
    request->defocus.spherical_aberration = (unsigned char)mode[3];

    firn_ctf_envelope_request *envelope = &request->envelope;
    if (envelope->lowest_angstrom2 > envelope->highest_angstrom2)
        return firn_fail(err, FIRN_BAD_INPUT, "--bfac_min_B %g is above --bfac_max_B %g",
                         envelope->lowest_angstrom2, envelope->highest_angstrom2);
    envelope->scope = args->bfactors_by_micrograph ? FIRN_CTF_BY_MICROGRAPH : FIRN_CTF_BY_PARTICLE;
    envelope->offset_angstrom2 = -envelope->lowest_angstrom2;
    if (!args->fit_bfactors)
        *envelope = (firn_ctf_envelope_request){.scope = (unsigned char)mode[4],
                                                .band = request->defocus.band,
                                                .lowest_angstrom2 = -WIDEST_BFACTOR_ANGSTROM2,
                                                .highest_angstrom2 = WIDEST_BFACTOR_ANGSTROM2,
                                                .least_scale = envelope->least_scale};
    if (strcmp(mode, "fffff") == 0 && !args->fit_bfactors && !request->odd.wanted &&
        !request->even.wanted && !request->magnification.wanted)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "there is nothing to fit; give --fit_defocus with a p or an m in "
                         "--fit_mode, --fit_bfacs, --fit_beamtilt, --fit_aberr or --fit_aniso");
    return FIRN_OK;
}

static firn_status run(void *context, const firn_parsed *parsed, firn_team *team, firn_error *err)
{
    arguments *args = context;
    firn_ctf_refine_job *job = &args->job;
    if (args->verbosity == 0 && firn_team_leads(team))
        firn_log_set_level(FIRN_LOG_WARNINGS);
    if (args->no_prior && firn_option_given(parsed, "defocus_spread"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "give --defocus_spread or --no_defocus_prior, not both");
    if (args->no_prior)
        job->request.defocus.spread_angstrom = -1;
    job->particles.need_ctf = true;
    firn_optics_options_resolve(parsed, &job->particles);
    FIRN_TRY(choose_scopes(args, &job->request, err));
    return firn_ctf_refine_run(job, team, err);
}

/* The pictures stay, since Doppio runs its three kinds of fit in one folder and shows them all. */
static const char *name_results(const void *untyped)
{
    (void)untyped;
    return "particles_ctf_refine(_skipped)?[.]star|logfile[.]pdf";
}

int main(int argc, char **argv)
{
    arguments args = {.common.output_is_folder = true, .common.name_results = name_results};
    return firn_program_main(&(firn_program){&command, &args, &args.common, run}, argc, argv);
}
