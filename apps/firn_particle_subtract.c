#include <stdlib.h>

#include "apps/particle_options.h"
#include "apps/program.h"
#include "apps/rules.h"
#include "base/text.h"
#include "tools/reconstruct/subtract.h"

/* RELION's value for a coordinate that is not given. */
#define NO_COORDINATE 9999

typedef struct {
    firn_subtract_options job;
    const char *reverted_path;
    bool keep_origins;
    firn_common_args common;
} arguments;

#define SWITCH(field) FIRN_SWITCH(arguments, job.field)
#define PATH(field) FIRN_PATH(arguments, job.field)
#define COORDINATE(field)                                                                          \
    FIRN_REAL(arguments, job.point_px.field), .unit = "pixels", .default_text = "9999",            \
                                              .range = "[-9999, 9999]"

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "i", PATH(optimiser_path), .unit = "STAR",
     .help = "The _optimiser.star of a 3D classification or refinement"},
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
    {.name = "revert", FIRN_PATH(arguments, reverted_path), .unit = "STAR",
     .help = "Subtract nothing, but give these particles their old images, in original.star"},
    {.name = "keep_origins", FIRN_SWITCH(arguments, keep_origins),
     .help = "With --revert: leave the origins as they are, even if the images were centred anew"},
    {.name = "ssnr", FIRN_UNSUPPORTED_SWITCH, .help = "The images' spectral signal-to-noise ratio"},

    {.section = "For values that the particles' file lacks"},
    {.name = "angpix", FIRN_REAL(arguments, job.particles.pixel_angstrom), .unit = "angstrom",
     .range = "(0, inf)", .help = "Pixel size of the images"},
    FIRN_OPTICS_OPTIONS(arguments),

    {.section = "Centring"},
    {.name = "recenter_on_mask", SWITCH(centre_on_mask),
     .help = "Centre the images on the mask's centre of mass"},
    {.name = "center_x", COORDINATE(x),
     .help = "Or on this point, counted from the map's centre; 9999 for none"},
    {.name = "center_y", COORDINATE(y), .help = "Its y"},
    {.name = "center_z", COORDINATE(z), .help = "Its z"},
    {.name = "new_box", FIRN_INTEGER(arguments, job.box_px), .unit = "pixels", .default_text = "-1",
     .help = "Crop the images to this even size; -1 keeps theirs"},

    FIRN_TEAM_OPTIONS(arguments),
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_particle_subtract",
    .summary = "Subtracts from each particle the projection of its map outside a mask.",
    .example = "--i Refine3D/job010/run_optimiser.star --mask domain.mrc --o Subtract/job011/ "
               "--recenter_on_mask --new_box 128",
    .options = options};

static firn_status subtract(firn_subtract_options *job, firn_team *team, firn_error *err)
{
    int given = (job->point_px.x != NO_COORDINATE) + (job->point_px.y != NO_COORDINATE) +
                (job->point_px.z != NO_COORDINATE);
    job->centre_on_point = given > 0;
    const firn_rule rules[] = {
        {!job->optimiser_path, "--i is required, unless --revert is given"},
        {job->centre_on_mask && !job->mask_path, "--recenter_on_mask needs --mask"},
        {given == 1 || given == 2, "give all of --center_x, --center_y and --center_z, or none"},
        {given > 0 && job->centre_on_mask,
         "give either --recenter_on_mask or a point to centre on"},
        {job->box_px > 0 && job->box_px % 2 != 0, "--new_box must be even"},
        {0},
    };
    FIRN_TRY(firn_rules_check(rules, err));
    return firn_subtract(job, team, err);
}

static firn_status run(void *untyped, const firn_parsed *parsed, firn_team *team, firn_error *err)
{
    arguments *args = untyped;
    const char *given = args->job.folder ? args->job.folder : ".";
    char *folder = NULL;
    firn_optics_options_resolve(parsed, &args->job.particles);
    firn_status status =
        firn_format(&folder, err, "%s%s", given, firn_ends_with(given, "/") ? "" : "/");
    status = team->agree(team, "starting", status, err);
    args->job.folder = folder;
    if (status == FIRN_OK && !args->reverted_path)
        status = subtract(&args->job, team, err);
    else if (status == FIRN_OK && firn_team_leads(team))
        status = firn_subtract_revert(args->reverted_path, folder, args->keep_origins, err);
    free(folder);
    return status;
}

static const char *name_results(const void *untyped)
{
    const arguments *args = untyped;
    return args->reverted_path ? NULL : "particles_(subtracted|skipped)[.]star";
}

int main(int argc, char **argv)
{
    arguments args = {.common.output_is_folder = true, .common.name_results = name_results};
    return firn_program_main(&(firn_program){&command, &args, &args.common, run}, argc, argv);
}
