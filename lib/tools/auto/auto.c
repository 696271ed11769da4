#include "tools/auto/auto.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "io/mrc.h"
#include "tools/auto/reviews.h"
#include "tools/initial/initial_model.h"
#include "tools/picks/options.h"
#include "tools/postprocess/settings.h"
#include "tools/select/select.h"

#define SETTINGS firn_recipe_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    FIRN_PICKS_OPTIONS,
    {.name = "sym", TEXT(symmetry), .unit = "group",
     .default_help = "what the map supports, on strong evidence",
     .help = "Point group: Cn, Dn, T, O, I, or I1 to I4"},
    {.name = "ref", PATH(reference_path), .unit = "map", .default_help = "an initial model is made",
     .help = "A rough map to start from, of any box and grey scale; with --sym, on its axes"},
    FIRN_RECIPE_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_auto_command = {
    .name = "firn_auto",
    .summary =
        "Takes unsorted picks to a sharpened map. It removes junk, makes and compares initial "
        "models, sorts the states, refines the main one and checks it. report.html gives "
        "each decision with its reason.",
    .example = "--i Extract/particles.star --o Auto/ --particle_diameter 200 --sym D2 --gpu",
    .options = options};

static const firn_step_program initial_model_step = {
    &firn_initial_model_command, &firn_initial_model_program, sizeof(firn_recipe_settings),
    .has_team = true};
static const firn_step_program postprocess_step = {
    &firn_postprocess_command, &firn_postprocess_program,
    .settings_bytes = sizeof(firn_postprocess_settings)};

static bool leads(const firn_project *project)
{
    return firn_team_leads(project->settings->common.team);
}

static firn_path path_of(const firn_project *project, const char *name)
{
    return firn_steps_path(&project->steps, "%s", name);
}

/* Coarse enough to keep the reference's errors out, and to leave the FSC something to prove. */
static double start_angstrom(const firn_project *project)
{
    return round(fmax(project->settings->picks.diameter_angstrom / 8,
                      4 * project->picks.grid.pixel_angstrom));
}

/* ---- From picks to a reference ---- */

static firn_status classify_views(firn_project *project, firn_error *err)
{
    const firn_recipe_settings *settings = project->settings;
    double count = fmin((double)project->picks.count, FIRN_SMALL_SAMPLE);
    firn_step step = firn_step_begin(&project->steps, &firn_refine_step, "Class2D");
    firn_recipe_begin_refinement(settings, &step, path_of(project, "Small/particles.star").text,
                                 settings->seed);
    firn_step_flags(&step,
                    "--K %.0f --iter 20 --tau2_fudge 2 --center_classes --psi_step 12 --maskedge 2 "
                    "--offset_range 3 --offset_step 1.5 --maxsig 30",
                    fmin(fmax(count / 100, 8), 50));
    return firn_recipe_run(&step, "run_data.star", err);
}

static firn_status remove_junk(firn_project *project, firn_path *particles, firn_error *err)
{
    firn_steps *steps = &project->steps;
    bool selects = false;
    FIRN_TRY(
        firn_recipe_shrink(project->settings, steps, path_of(project, "picks.star").text, err));
    FIRN_TRY(classify_views(project, err));
    firn_status status = leads(project) ? firn_review_averages(project, &selects, err) : FIRN_OK;
    FIRN_TRY(firn_steps_share(steps, status, &selects, sizeof selects, err));
    *particles = path_of(project, selects ? "Select2D/particles.star" : "Small/particles.star");
    if (!selects)
        return FIRN_OK;
    firn_step step = firn_step_begin(steps, &firn_select_step, "Select2D");
    firn_step_input(&step, "--i", path_of(project, "Class2D/run_data.star").text);
    firn_step_output(&step, "--o", "particles.star");
    firn_step_flags(&step, "--auto");
    return firn_step_run(&step, "particles.star", err);
}

static firn_status make_initial_model(firn_project *project, firn_error *err)
{
    firn_path particles;
    FIRN_TRY(remove_junk(project, &particles, err));
    firn_step step = firn_step_begin(&project->steps, &initial_model_step, "InitialModel");
    firn_step_input(&step, "--i", particles.text);
    firn_step_output(&step, "--o", "");
    firn_step_forward(&step,
                      (const char *const[]){"particle_diameter", "sym", "starts", "max_starts",
                                            "random_seed", "trust_defocus", NULL});
    firn_status status = firn_recipe_run(&step, "initial_model.mrc", err);
    if (leads(project))
        firn_review_starts(project);
    if (leads(project) && status == FIRN_OK)
        status = firn_recipe_enlarge(
            &project->steps, path_of(project, "InitialModel/initial_model.mrc").text,
            project->picks.grid, path_of(project, "reference.mrc").text, err);
    return firn_steps_share(&project->steps, status, NULL, 0, err);
}

/* ---- From a reference to half maps ---- */

static firn_step begin_from_map(firn_project *project, const char *name, const char *particles_path,
                                const char *map_path)
{
    firn_step step = firn_step_begin(&project->steps, &firn_refine_step, "%s", name);
    firn_recipe_begin_refinement(project->settings, &step, particles_path, project->settings->seed);
    firn_step_input(&step, "--ref", map_path);
    firn_step_flags(&step, "--ini_high %g --sym %s --norm --scale", start_angstrom(project),
                    project->symmetry.text);
    return step;
}

/* Of all the picks: 2D classes lose rare views, and have only seen a sample. */
static firn_status sort_states(firn_project *project, const char *map_path, firn_error *err)
{
    firn_step step =
        begin_from_map(project, "Class3D", path_of(project, "picks.star").text, map_path);
    firn_step_flags(&step, "--auto_classify --trust_ref_size");
    FIRN_TRY(firn_recipe_run(&step, "run_data.star", err));
    int main_class = 0;
    firn_status status = leads(project) ? firn_review_states(project, &main_class, err) : FIRN_OK;
    FIRN_TRY(firn_steps_share(&project->steps, status, &main_class, sizeof main_class, err));

    step = firn_step_begin(&project->steps, &firn_select_step, "Select3D");
    firn_step_input(&step, "--i", path_of(project, "Class3D/run_data.star").text);
    firn_step_output(&step, "--o", "particles.star");
    firn_step_output(&step, "--o_map", "map.mrc");
    firn_step_flags(&step, "--classes %d", main_class);
    return firn_step_run(&step, "particles.star", err);
}

/* The particles are a table of one step, and the reference is the map.mrc of another. */
static firn_status refine(firn_project *project, const char *name, const char *particles_step,
                          const char *table, const char *map_step, firn_error *err)
{
    firn_step step = begin_from_map(
        project, name, firn_steps_path(&project->steps, "%s/%s", particles_step, table).text,
        firn_steps_path(&project->steps, "%s/map.mrc", map_step).text);
    firn_step_flags(&step,
                    "--auto_refine --split_random_halves --low_resol_join_halves %g --nonuniform "
                    "--auto_mask%s",
                    fmax(40, start_angstrom(project)),
                    project->picks.has_whole_ctfs ? " --refine_ctf" : "");
    return firn_recipe_run(&step, "run_half2_class001_unfil.mrc", err);
}

/* Makes a refinement the one that counts, unless the particles do not support its map. */
static firn_status check(firn_project *project, const char *refinement, firn_error *err)
{
    project->refinement = refinement;
    firn_status status =
        leads(project) ? firn_review_refinement(project, start_angstrom(project), err) : FIRN_OK;
    return firn_steps_share(&project->steps, status, &project->resolution_angstrom,
                            sizeof project->resolution_angstrom, err);
}

static void take_halves(const firn_project *project, firn_step *step)
{
    for (int half = 1; half <= 2; half++)
        firn_step_input(step, half == 1 ? "--i" : "--i2",
                        firn_steps_path(&project->steps, "%s/run_half%d_class001_unfil.mrc",
                                        project->refinement, half)
                            .text);
}

/* ---- Symmetry ---- */

static firn_status find_axes(firn_project *project, const char *name, const char *group,
                             const char *flags, firn_error *err)
{
    firn_step step = firn_step_begin(&project->steps, &firn_align_symmetry_step, "%s", name);
    take_halves(project, &step);
    firn_step_output(&step, "--o", "map.mrc");
    firn_step_flags(&step, "--sym %s%s", group, flags);
    return firn_step_run(&step, "map.mrc", err);
}

static firn_status find_groups(firn_project *project, const char *name, bool wants_approximate,
                               firn_groups *groups, firn_error *err)
{
    FIRN_TRY(find_axes(project, name, "auto", "", err));
    firn_status status =
        leads(project) ? firn_review_symmetry(project, wants_approximate, groups, err) : FIRN_OK;
    return firn_steps_share(&project->steps, status, groups, sizeof *groups, err);
}

/* Without its symmetry, a symmetric particle's views crowd into a few of their equivalents, which
 * distorts the map. A start from the symmetric map spreads them again, while a part that really
 * lacks the symmetry grows back. */
static firn_status refine_from_symmetric(firn_project *project, const char *group, bool *is_better,
                                         firn_error *err)
{
    FIRN_TRY(find_axes(project, "Symmetrised", group, " --apply_sym --force_sym", err));
    FIRN_TRY(refine(project, "RefineAgain", "Refine3D", "run_data.star", "Symmetrised", err));
    firn_status status =
        leads(project) ? firn_review_rival(project, "RefineAgain", is_better, err) : FIRN_OK;
    return firn_steps_share(&project->steps, status, is_better, sizeof *is_better, err);
}

/* After a refinement, since a coarse map would also support a symmetry that is only approximate. */
static firn_status find_symmetry(firn_project *project, firn_error *err)
{
    firn_groups groups = {0};
    bool is_better = false;
    FIRN_TRY(find_groups(project, "Symmetry", true, &groups, err));
    if (groups.approximate.text[0])
        FIRN_TRY(refine_from_symmetric(project, groups.approximate.text, &is_better, err));
    if (is_better) {
        FIRN_TRY(check(project, "RefineAgain", err));
        FIRN_TRY(find_groups(project, "SymmetryAgain", false, &groups, err));
    }
    project->symmetry = groups.strong;
    if (strcmp(project->symmetry.text, "C1") == 0)
        return FIRN_OK;
    FIRN_TRY(refine(project, "RefineSymmetric", project->refinement, "run_data.star",
                    is_better ? "SymmetryAgain" : "Symmetry", err));
    return check(project, "RefineSymmetric", err);
}

/* ---- The results ---- */

static firn_status sharpen(firn_project *project, firn_error *err)
{
    firn_step step = firn_step_begin(&project->steps, &postprocess_step, "PostProcess");
    take_halves(project, &step);
    firn_step_output(&step, "--o", "postprocess");
    firn_step_flags(&step, "--auto_mask --auto_bfac --autob_lowres %g",
                    fmax(10, round(2 * project->resolution_angstrom)));
    return firn_step_run(&step, "postprocess.star", err);
}

static firn_status copy_result(const firn_project *project, const char *step, const char *name,
                               const char *new_name, firn_error *err)
{
    char *bytes = NULL;
    size_t size = 0;
    FIRN_TRY(firn_file_read(firn_steps_path(&project->steps, "%s/%s", step, name).text, &bytes,
                            &size, err));
    firn_status status = firn_file_write(path_of(project, new_name).text, bytes, size, err);
    free(bytes);
    return status;
}

/* map.mrc comes last, so that it stands for all. */
static firn_status deliver(firn_project *project, firn_error *err)
{
    const char *last = project->refinement;
    FIRN_TRY(firn_review_sharpening(project, err));
    FIRN_TRY(copy_result(project, last, "run_data.star", "particles.star", err));
    FIRN_TRY(copy_result(project, last, "run_half1_class001_unfil.mrc", "half1.mrc", err));
    FIRN_TRY(copy_result(project, last, "run_half2_class001_unfil.mrc", "half2.mrc", err));
    FIRN_TRY(copy_result(project, "PostProcess", "postprocess_automask.mrc", "mask.mrc", err));
    FIRN_TRY(copy_result(project, "PostProcess", "postprocess.mrc", "map.mrc", err));
    firn_log_line(" Wrote '%s'. See '%s'", path_of(project, "map.mrc").text,
                  path_of(project, "report.html").text);
    return FIRN_OK;
}

static firn_status solve(firn_project *project, firn_error *err)
{
    firn_recipe_settings *settings = project->settings;
    firn_path model = path_of(project, "reference.mrc");
    FIRN_TRY(firn_recipe_open(settings, &project->steps, path_of(project, "picks.star").text,
                              &project->picks, err));
    project->symmetry = settings->group_name;
    if (!settings->reference_path)
        FIRN_TRY(make_initial_model(project, err));
    else if (leads(project))
        firn_project_decide(
            project, "Initial model", NULL, "Take the given reference",
            "'%s' is filtered to %g Å, so all finer detail comes from the particles.",
            settings->reference_path, start_angstrom(project));
    FIRN_TRY(sort_states(project, settings->reference_path ? settings->reference_path : model.text,
                         err));
    FIRN_TRY(refine(project, "Refine3D", "Select3D", "particles.star", "Select3D", err));
    FIRN_TRY(check(project, "Refine3D", err));
    if (!settings->symmetry)
        FIRN_TRY(find_symmetry(project, err));
    FIRN_TRY(sharpen(project, err));
    return firn_steps_share(&project->steps, leads(project) ? deliver(project, err) : FIRN_OK, NULL,
                            0, err);
}

static void announce(void *project)
{
    firn_project_publish(project, (firn_steps_page){0});
}

static firn_status run(void *context, firn_error *err)
{
    firn_recipe_settings *settings = context;
    firn_project project = {.settings = settings};
    firn_status status =
        firn_steps_open(&settings->common, settings->folder,
                        "(map|half[12]|mask)[.]mrc|particles[.]star", &project.steps, err);
    if (status == FIRN_OK) {
        project.steps.announce = announce;
        project.steps.context = &project;
        status = solve(&project, err);
        if (leads(&project))
            firn_project_publish(
                &project,
                (firn_steps_page){.has_ended = true, .outcome = status, .message = err->message});
    }
    firn_project_release(&project);
    return status;
}

const firn_program firn_auto_program = {.run = run, .output_is_folder = true};
