#include "apps/particle_options.h"
#include "apps/program.h"
#include "apps/refine_ranks.h"
#include "apps/rules.h"
#include "base/log.h"
#include "job/dataset.h"
#include "parallel/placement.h"
#include "tools/reconstruct/reconstruct.h"

typedef struct {
    firn_reconstruct_options job;
    const char *gpu;
    bool skip_gridding;
    int verbosity;
    firn_common_args common;
} arguments;

#define SWITCH(field) FIRN_SWITCH(arguments, job.field)
#define INTEGER(field) FIRN_INTEGER(arguments, job.field)
#define REAL(field) FIRN_REAL(arguments, job.field)
#define PATH(field) FIRN_PATH(arguments, job.field)

/* clang-format off */
static const firn_option options[] = {
    {.section = "Particles and map"},
    {.name = "i", PATH(particles_path), .unit = "STAR", .required = true,
     .help = "Particles with angles and origins"},
    {.name = "o", PATH(output_path), .unit = "MRC", .default_text = "relion.mrc",
     .help = "The map to write"},
    {.name = "sym", FIRN_TEXT(arguments, job.symmetry), .unit = "group", .default_text = "c1",
     .help = "Point group"},
    {.name = "subset", INTEGER(half), .unit = "half", .default_text = "-1",
     .help = "1 or 2 takes only that half set, and any other value both"},
    FIRN_HALVES_OPTION(arguments),
    {.name = "class", INTEGER(class_number), .unit = "number", .default_text = "-1",
     .help = "Take only this class; -1 takes all"},
    {.name = "maxres", REAL(limit_angstrom), .unit = "angstrom", .default_text = "-1",
     .help = "Finest detail to keep; -1 for Nyquist"},
    {.name = "pad", INTEGER(padding), .unit = "factor", .default_text = "2", .range = "[1, 4]",
     .help = "Oversampling of the Fourier transform"},
    {.name = "angpix", REAL(pixel_angstrom), .unit = "angstrom", .default_text = "-1",
     .help = "Pixel size of the map, and of images that have none; -1 for that of the first "
             "optics group"},
    {.name = "newbox", INTEGER(box_px), .unit = "pixels", .default_text = "-1", .range = "[-1, 4096]",
     .help = "Box of the map; -1 for that of the first optics group"},
    {.name = "fsc", PATH(fsc_path), .unit = "STAR",
     .help = "Regularise with this curve of the half maps, as a refinement does its final map"},
    {.name = "subtract", PATH(subtracted_path), .unit = "MRC",
     .help = "Take this map's projections off the images, and insert the rest without CTF weights"},
    {.name = "fom_weighting", SWITCH(weigh_by_merit),
     .help = "Weigh each particle by its rlnParticleFigureOfMerit"},
    {.name = "skip_gridding", FIRN_SWITCH(arguments, skip_gridding),
     .help = "Divide the sums by their weights, which is the default"},
    {.name = "dont_skip_gridding", SWITCH(iterative_gridding),
     .help = "Compensate the weights in ten rounds, as RELION 3.1 does by default"},
    {.name = "skip_bad_images", SWITCH(skip_bad_images),
     .help = "Leave out images that are not finite, are constant or have an extreme outlier, and "
             "list them in MAP_skipped.star"},
    {.name = "allow_opposite_contrast", SWITCH(allow_opposite_contrast),
     .help = "Subtract although stacks have the opposite contrast to the map"},
    {.name = "keep_grey_scale", SWITCH(keep_grey_scale), .help = "Do not normalise images"},

    {.section = "CTF"},
    {.name = "ctf", SWITCH(ctf_mode.enabled),
     .help = "Correct for the CTF, the aberrations and the MTF"},
    {.name = "ctf_intact_first_peak", SWITCH(ctf_mode.intact_first_peak),
     .help = "Take the CTF as 1 up to its first peak"},
    {.name = "ctf_phase_flipped", SWITCH(ctf_mode.phase_flipped),
     .help = "The images' phases are flipped already"},
    {.name = "only_flip_phases", SWITCH(ctf_mode.only_flip_phases),
     .help = "Correct the CTF's sign, and not its amplitude"},
    FIRN_OPTICS_OPTIONS(arguments),

    {.section = "Helices"},
    {.name = "nr_helical_asu", INTEGER(asu_count), .unit = "count", .default_text = "1",
     .range = "[0, 10000]", .help = "Subunits by which each segment is inserted"},
    {.name = "helical_rise", REAL(helix.rise_angstrom), .unit = "angstrom", .default_text = "0",
     .range = "[-1000000, 1000000]", .help = "Rise from one subunit to the next"},
    {.name = "helical_twist", REAL(helix.twist_deg), .unit = "degrees", .default_text = "0",
     .range = "[-360, 360]", .help = "Twist between them; positive is right-handed"},

    {.section = "Ewald sphere"},
    {.name = "ewald", SWITCH(ewald), .help = "Correct for the sphere's curvature; implies --ctf"},
    {.name = "mask_diameter", REAL(sphere.mask_diameter_angstrom), .unit = "angstrom",
     .default_text = "-1", .help = "Diameter of the mask that separates the sidebands"},
    {.name = "width_mask_edge", INTEGER(sphere.mask_edge_px), .unit = "pixels",
     .default_text = "3", .range = "[0, 4096]", .help = "Soft edge of that mask"},
    {.name = "reverse_curvature", SWITCH(sphere.reversed),
     .help = "Curve the other way, for a map of the other hand"},
    {.name = "sectors", INTEGER(sphere.sector_count), .unit = "count", .default_text = "2",
     .range = "[1, 180]", .help = "Wedges of the half plane that are masked one by one"},
    {.name = "skip_mask", SWITCH(sphere.skip_mask), .help = "Do not mask the sidebands"},
    {.name = "skip_weighting", SWITCH(sphere.skip_weighting),
     .help = "Weigh by the squared CTF, and not by the sidebands' overlap"},

    {.section = "Not supported"},
    {.name = "img", FIRN_UNSUPPORTED_VALUE, .help = "A prefix for the images' paths"},
    {.name = "r_min_nn", FIRN_UNSUPPORTED_VALUE, .default_text = "10",
     .help = "The radius from which --NN applies"},
    {.name = "NN", FIRN_UNSUPPORTED_SWITCH, .help = "Nearest-neighbour insertion"},
    {.name = "blob_r", FIRN_UNSUPPORTED_VALUE, .default_text = "1.9",
     .help = "Radius of the gridding blob"},
    {.name = "blob_m", FIRN_UNSUPPORTED_VALUE, .default_text = "0", .help = "Order of that blob"},
    {.name = "blob_a", FIRN_UNSUPPORTED_VALUE, .default_text = "15", .help = "Taper of that blob"},
    {.name = "iter", FIRN_UNSUPPORTED_VALUE, .default_text = "10", .help = "Rounds of gridding"},
    {.name = "refdim", FIRN_UNSUPPORTED_VALUE, .default_text = "3",
     .help = "Dimensions of the result"},
    {.name = "angular_error", FIRN_UNSUPPORTED_VALUE, .default_text = "0",
     .help = "Random errors in the angles"},
    {.name = "shift_error", FIRN_UNSUPPORTED_VALUE, .default_text = "0",
     .help = "Random errors in the origins"},
    {.name = "3d_rot", FIRN_UNSUPPORTED_SWITCH, .help = "Averaging of volumes"},
    {.name = "reconstruct_ctf", FIRN_UNSUPPORTED_VALUE, .default_text = "-1",
     .help = "A volume of the CTFs"},
    {.name = "ctf2", FIRN_UNSUPPORTED_SWITCH, .help = "The same of their squares"},
    {.name = "normalised_subtomo", FIRN_UNSUPPORTED_SWITCH, .help = "For subtomograms"},
    {.name = "skip_subtomo_multi", FIRN_UNSUPPORTED_SWITCH, .help = "For subtomograms"},
    {.name = "ctf3d_not_squared", FIRN_UNSUPPORTED_SWITCH, .help = "For subtomograms"},
    {.name = "reconstruct_noise", FIRN_UNSUPPORTED_VALUE, .help = "A map of simulated noise"},
    {.name = "read_weights", FIRN_UNSUPPORTED_SWITCH, .help = "Weights from a file for each stack"},
    {.name = "external_reconstruct", FIRN_UNSUPPORTED_SWITCH,
     .help = "Handing the sums to another program"},
    {.name = "write_debug_output", FIRN_UNSUPPORTED_SWITCH, .help = "Writing the sums"},
    {.name = "debug", FIRN_UNSUPPORTED_VALUE, .help = "Reading such sums"},
    {.name = "debug_ori_size", FIRN_UNSUPPORTED_VALUE, .default_text = "1", .help = "Their box"},
    {.name = "debug_size", FIRN_UNSUPPORTED_VALUE, .default_text = "1", .help = "Their size"},

    FIRN_TEAM_OPTIONS(arguments),
    {.name = "gpu", FIRN_OPTIONAL_TEXT(arguments, gpu), .unit = "ids", .default_help = "the CPU",
     .help = "Run on GPUs, named as for firn_refine; here the first rank takes one too"},
    {.name = "verb", FIRN_INTEGER(arguments, verbosity), .unit = "level", .default_text = "1",
     .range = "[0, inf)", .help = "0 prints only warnings and errors"},
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_reconstruct",
    .summary = "Reconstructs a map from particles whose angles and origins are known.",
    .example = "--i Refine3D/job010/run_data.star --o half1.mrc --subset 1 --ctf --sym D2",
    .options = options};

static firn_status check(const arguments *args, firn_error *err)
{
    const firn_reconstruct_options *job = &args->job;
    const firn_ewald_options *sphere = &job->sphere;
    const firn_rule rules[] = {
        {!job->output_path, "--o needs the name of a map"},
        {args->skip_gridding && job->iterative_gridding,
         "--skip_gridding and --dont_skip_gridding contradict each other"},
        {job->asu_count > 1 && job->helix.rise_angstrom == 0 && job->helix.twist_deg == 0,
         "--nr_helical_asu needs --helical_rise and --helical_twist"},
        {job->ewald && sphere->mask_diameter_angstrom <= 0 &&
             !(sphere->skip_mask && sphere->skip_weighting),
         "--ewald needs --mask_diameter, which is about that of the particle"},
        {job->ewald && job->ctf_mode.phase_flipped,
         "--ewald needs the images as they were recorded, and not --ctf_phase_flipped"},
        {job->ewald && job->subtracted_path, "--subtract does not go with --ewald"},
        {job->box_px > 0 && job->box_px < FIRN_SMALLEST_BOX, "--newbox must be at least 8"},
        {args->gpu && (job->ewald || job->subtracted_path),
         "--ewald and --subtract run only on the CPU; leave out --gpu"},
        {0},
    };
    FIRN_TRY(firn_rules_check(rules, err));
    return args->gpu ? firn_placement_check(args->gpu, err) : FIRN_OK;
}

static firn_status run(void *untyped, const firn_parsed *parsed, firn_team *team, firn_error *err)
{
    arguments *args = untyped;
    firn_optics_options_resolve(parsed, &args->job.particles);
    FIRN_TRY(check(args, err));
    args->job.ctf_mode.enabled |= args->job.ewald;
    if (args->verbosity == 0 && firn_team_leads(team))
        firn_log_set_level(FIRN_LOG_WARNINGS);
    firn_ranks_request request = {
        .gpu = args->gpu, .thread_count = args->common.thread_count, .leader_works = true};
    firn_ranks *ranks = NULL;
    firn_device *device = NULL;
    FIRN_TRY(firn_ranks_place(&request, team, &ranks, err));
    firn_device_opener opener = firn_ranks_device_opener(ranks);
    firn_status status =
        team->agree(team, "opening the devices", opener.open(opener.context, &device, err), err);
    if (status == FIRN_OK)
        status = firn_reconstruct(&args->job, team, device, err);
    if (device)
        device->backend->close(device);
    firn_ranks_free(ranks);
    return status;
}

static const char *name_results(const void *untyped)
{
    (void)untyped;
    return "_skipped[.]star";
}

int main(int argc, char **argv)
{
    arguments args = {.common.name_results = name_results,
                      .common.results_replace_extension = true};
    return firn_program_main(&(firn_program){&command, &args, &args.common, run}, argc, argv);
}
