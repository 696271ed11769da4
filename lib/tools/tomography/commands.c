/* The options of both programs, and the jobs that they leave to RELION. */
#include "base/log.h"
#include "io/tomography/optimisation_set.h"
#include "io/tomography/series.h"
#include "tools/program/handover.h"
#include "tools/program/options.h"
#include "tools/tomography/settings.h"

#define SETTINGS firn_tomo_settings

/* clang-format off */
#define SHARED_OPTIONS                                                                             \
    {.section = "Files"},                                                                          \
    {.name = "i", PATH(set_path), .unit = "STAR", .help = "Optimisation set"},                     \
    {.name = "p", PATH(particles_path), .unit = "STAR", .help = "Particles, in place of the set's"}, \
    {.name = "t", PATH(tomograms_path), .unit = "STAR", .help = "Tomograms, in place of the set's"}, \
    {.name = "mot", PATH(trajectories_path), .unit = "STAR",                                       \
     .help = "Trajectories, in place of the set's"},                                               \
    {.name = "o", PATH(folder), .required = true, .unit = "folder", .help = "Gets the results"},   \
    {.section = "Cutting out"},                                                                    \
    {.name = "b", INTEGER(box_px), .required = true, .unit = "pixels", .range = "[4, 4096]",       \
     .help = "Box in which the CTF is applied, after binning"},                                    \
    {.name = "crop", INTEGER(crop_px), .unit = "pixels", .default_text = "-1",                     \
     .range = "[-1, 4096]", .help = "Box of the results; -1 is --b"},                              \
    {.name = "bin", REAL(binning), .unit = "factor", .default_text = "1", .range = "[1, 100]",     \
     .help = "Pixel of the results, in pixels of the tilt series"},                                \
    {.name = "no_ctf", SWITCH(no_ctf), .help = "Apply neither CTFs nor dose weights"},             \
    {.name = "no_circle_crop", SWITCH(no_circle), .help = "Do not fade each image to a circle"},   \
    {.name = "trust_defocus", SWITCH(trust_defocus),                                               \
     .help = "Accept defoci that look like micrometres, or are all negative"},                     \
    {.name = "whiten", FIRN_UNSUPPORTED_SWITCH, .help = "Flatten the noise's spectrum"},           \
    {.name = "theme", FIRN_IGNORED_VALUE, .unit = "name", .help = "The log has one style"},        \
    {.name = "list_themes", FIRN_UNSUPPORTED_SWITCH, .help = "List RELION's styles of log"}

#define FOR_VOLUMES(flag, kind) {.name = (flag), kind, .help = "For 3D pseudo-subtomograms"}

static const firn_option extraction_options[] = {
    SHARED_OPTIONS,
    {.section = "Stacks"},
    {.name = "stack2d", SWITCH(stack2d),
     .help = "Write a stack of tilt images for each particle; firn makes nothing else"},
    {.name = "max_dose", REAL(most_dose), .unit = "e/A^2", .default_text = "-1",
     .help = "Leave out images that follow a higher dose; -1 takes all"},
    {.name = "min_frames", INTEGER(fewest_frames), .unit = "count", .default_text = "1",
     .help = "Leave out particles that fewer images show"},
    {.name = "no_ic", SWITCH(keep_contrast), .help = "Do not invert the contrast"},
    {.name = "dont_apply_offsets", SWITCH(keep_offsets),
     .help = "Cut at the coordinates and keep the origins, and do not centre the particles"},
    {.name = "apply_orientations", SWITCH(apply_orientations),
     .help = "Make each particle's orientation that of its axes, and its angles zero"},
    {.name = "float16", SWITCH(float16), .help = "Write 16-bit floats (MRC mode 12)"},
    {.name = "only_do_unfinished", SWITCH(only_unfinished),
     .help = "Keep the tilt series that an earlier run has finished from the same settings and inputs"},
    {.name = "circle_precrop", FIRN_UNSUPPORTED_SWITCH, .help = "Fade to a circle before the CTF"},
    {.name = "grid_precorr", FIRN_UNSUPPORTED_SWITCH, .help = "Correct images for interpolation"},
    {.name = "real_subtomo", FIRN_UNSUPPORTED_SWITCH, .help = "Cut volumes out of tomograms"},
    {.name = "sum", FIRN_UNSUPPORTED_SWITCH, .help = "Add up all particles"},
    {.name = "no_writing", FIRN_UNSUPPORTED_SWITCH, .help = "Write only that sum"},
    {.name = "diag", FIRN_UNSUPPORTED_SWITCH, .help = "Write diagnostic files"},
    FOR_VOLUMES("multi", FIRN_UNSUPPORTED_SWITCH), FOR_VOLUMES("ctf", FIRN_UNSUPPORTED_SWITCH),
    FOR_VOLUMES("div", FIRN_UNSUPPORTED_SWITCH), FOR_VOLUMES("nrm", FIRN_UNSUPPORTED_SWITCH),
    FOR_VOLUMES("no_comb", FIRN_UNSUPPORTED_SWITCH), FOR_VOLUMES("no_center", FIRN_UNSUPPORTED_SWITCH),
    FOR_VOLUMES("cone_weight", FIRN_UNSUPPORTED_SWITCH), FOR_VOLUMES("cone_angle", FIRN_UNSUPPORTED_VALUE),
    FOR_VOLUMES("cone_sig0", FIRN_UNSUPPORTED_VALUE), FOR_VOLUMES("SNR", FIRN_UNSUPPORTED_VALUE),
    FOR_VOLUMES("taper", FIRN_UNSUPPORTED_VALUE), FOR_VOLUMES("env", FIRN_UNSUPPORTED_VALUE),
    FOR_VOLUMES("cutoff_fract", FIRN_UNSUPPORTED_VALUE),
    FIRN_TEAM_OPTIONS,
    {0},
};

static const firn_option reconstruction_options[] = {
    SHARED_OPTIONS,
    {.section = "Map"},
    {.name = "sym", TEXT(symmetry_name), .unit = "group", .default_text = "C1", .help = "Point group"},
    {.name = "SNR", REAL(snr), .unit = "ratio", .default_text = "-1",
     .help = "Signal-to-noise ratio of a Wiener filter; -1 filters nothing, as post-processing needs"},
    {.name = "taper", REAL(taper_px), .unit = "pixels", .default_text = "10", .range = "[0, 4096]",
     .help = "Width over which the map fades to a ball"},
    {.name = "cutoff_fract", REAL(least_dose_weight), .unit = "weight", .default_text = "0.01",
     .range = "[0, 1)", .help = "Leave out an image's frequencies whose dose weight is no higher"},
    {.name = "keep_halves", SWITCH(keep_halves),
     .help = "Keep half sets that separate copies of a particle"},
    {.name = "nr_helical_asu", FIRN_UNSUPPORTED_VALUE, .unit = "count", .default_text = "1",
     .help = "Helical symmetry"},
    {.name = "helical_rise", FIRN_IGNORED_VALUE, .unit = "angstrom", .help = "Only for that"},
    {.name = "helical_twist", FIRN_IGNORED_VALUE, .unit = "degrees", .help = "Only for that"},
    {.name = "no_recon", FIRN_UNSUPPORTED_SWITCH, .help = "Make no map"},
    {.name = "j_in", FIRN_IGNORED_VALUE, .unit = "threads", .help = "All threads share one volume"},
    {.name = "j_out", FIRN_IGNORED_VALUE, .unit = "threads", .help = "All threads share one volume"},
    {.name = "mem", FIRN_IGNORED_VALUE, .unit = "GB", .help = "All threads share one volume"},
    {.name = "no_backup", FIRN_IGNORED_SWITCH, .help = "No partial sums are written"},
    {.name = "only_do_unfinished", FIRN_IGNORED_SWITCH, .help = "No partial sums are written",
     .note = "the map is made from all tilt series again"},
    FIRN_TEAM_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_tomo_subtomo_command = {
    .name = "firn_tomo_subtomo",
    .summary =
        "Cuts each particle out of the images of its tilt series, and writes them as a stack "
        "for refinement.",
    .example = "--i optimisation_set.star --o Extract/ --b 192 --crop 96 --bin 4 --max_dose 50 "
               "--stack2d --float16",
    .options = extraction_options,
};

const firn_command firn_tomo_reconstruct_command = {
    .name = "firn_tomo_reconstruct_particle",
    .summary = "Makes a map, and half maps, of aligned particles straight from their tilt series.",
    .example = "--i Refine3D/run_optimisation_set.star --o Reconstruct/ --b 256 --crop 128 --bin 2",
    .options = reconstruction_options,
};

/* Files that cannot be read are left for the job to report. */
static bool has_deformations(const firn_parsed *parsed)
{
    firn_tomo_files files;
    firn_tomograms *set = NULL;
    firn_error ignored;
    firn_log_level level = firn_log_get_level();
    firn_log_set_level(FIRN_LOG_NOTHING);
    bool deformed = false;
    if (firn_tomo_files_find(
            firn_option_given_text(parsed, "i"), firn_option_given_text(parsed, "p"),
            firn_option_given_text(parsed, "t"), NULL, &files, &ignored) == FIRN_OK &&
        firn_tomograms_load(files.tomograms, &set, &ignored) == FIRN_OK)
        for (int s = 0; s < set->count; s++)
            deformed = deformed || set->series[s].deformed;
    firn_log_set_level(level);
    firn_tomograms_free(set);
    firn_tomo_files_release(&files);
    return deformed;
}

static firn_status hand_over(const firn_command *command, int argc, char *const *argv,
                             firn_error *err)
{
    firn_parsed parsed;
    firn_options_scan(command, argc, argv, &parsed);
    FIRN_TRY(firn_hand_over_options(command, argc, argv, err));
    if (!firn_may_hand_over(&parsed, argc, argv))
        return FIRN_OK;
    if (command == &firn_tomo_subtomo_command && !firn_option_given(&parsed, "stack2d"))
        return firn_hand_over("3D pseudo-subtomograms", argc, argv, err);
    return has_deformations(&parsed)
               ? firn_hand_over("2D deformations of tilt images", argc, argv, err)
               : FIRN_OK;
}

static firn_status hand_over_extraction(int argc, char *const *argv, firn_error *err)
{
    return hand_over(&firn_tomo_subtomo_command, argc, argv, err);
}

static firn_status hand_over_reconstruction(int argc, char *const *argv, firn_error *err)
{
    return hand_over(&firn_tomo_reconstruct_command, argc, argv, err);
}

const firn_program firn_tomo_subtomo_program = {
    .run = firn_tomo_extract, .output_is_folder = true, .hand_over = hand_over_extraction};

const firn_program firn_tomo_reconstruct_program = {
    .run = firn_tomo_reconstruct,
    .output_is_folder = true,
    .results = "(data_|weight_)?(half1|half2|merged)(_full)?\\.mrc|optimisation_set\\.star",
    .hand_over = hand_over_reconstruction};
