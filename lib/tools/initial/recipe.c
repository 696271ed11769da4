#include "tools/initial/recipe.h"

#include <stdio.h>

#include "geometry/symmetry.h"
#include "io/mrc.h"
#include "job/settings/table.h"
#include "tools/align/settings.h"
#include "tools/initial/starts.h"
#include "tools/picks/shrink.h"
#include "tools/refine/refine.h"
#include "tools/select/select.h"
#include "volume/cube.h"

const firn_step_program firn_select_step = {&firn_select_command, &firn_select_program,
                                            .settings_bytes = sizeof(firn_select_args)};
const firn_step_program firn_refine_step = {&firn_refine_command, &firn_refine_program,
                                            sizeof(firn_refine_args), .has_team = true,
                                            .resumes = true};
const firn_step_program firn_align_symmetry_step = {&firn_align_symmetry_command,
                                                    &firn_align_symmetry_program,
                                                    .settings_bytes = sizeof(firn_align_settings)};
static const firn_step_program shrink_step = {&firn_shrink_command, &firn_shrink_program,
                                              .settings_bytes = sizeof(firn_shrink_settings)};

static firn_status check_settings(firn_recipe_settings *settings, firn_error *err)
{
    firn_optics_options_resolve(&settings->common, &settings->picks.particles);
    settings->picks.particles.need_ctf = true;
    if (settings->most_starts == 0)
        settings->most_starts = (int)fmin(4 * settings->least_starts, FIRN_MOST_STARTS);
    if (settings->most_starts < settings->least_starts)
        return firn_fail(err, FIRN_BAD_INPUT, "--max_starts %d is below --starts %d",
                         settings->most_starts, settings->least_starts);
    firn_symmetry *group = NULL;
    FIRN_TRY_IN(firn_symmetry_create(settings->symmetry ? settings->symmetry : "C1", &group, err),
                err, "--sym");
    firn_status status = firn_symmetry_require_plain(group, "an initial model", err);
    settings->group_order = group->order;
    snprintf(settings->group_name.text, sizeof settings->group_name.text, "%.31s", group->name);
    firn_symmetry_free(group);
    return status;
}

static firn_status study_picks(const firn_recipe_settings *settings, const firn_steps *steps,
                               const char *copy_path, firn_picks_summary *picks, firn_error *err)
{
    enum { FEWEST_PARTICLES = 50 };
    firn_views views = {0};
    firn_status status = firn_picks_open_views(
        &settings->picks, firn_steps_path(steps, "skipped.star").text, &views, err);
    if (status == FIRN_OK)
        status = firn_picks_summarise(&views, picks, err);
    if (status == FIRN_OK && picks->count < FEWEST_PARTICLES)
        status = firn_fail(err, FIRN_BAD_INPUT,
                           "'%s' has %d particles, and no structure can be found in fewer than %d",
                           settings->picks.path, (int)picks->count, FEWEST_PARTICLES);
    if (status == FIRN_OK && copy_path)
        status = firn_picks_write(&views, copy_path, err);
    firn_views_close(&views);
    return status;
}

firn_status firn_recipe_open(firn_recipe_settings *settings, firn_steps *steps,
                             const char *copy_path, firn_picks_summary *picks, firn_error *err)
{
    firn_status status = check_settings(settings, err);
    if (status == FIRN_OK && firn_team_leads(settings->common.team))
        status = study_picks(settings, steps, copy_path, picks, err);
    FIRN_TRY(firn_steps_share(steps, status, picks, sizeof *picks, err));
    steps->images = picks->checksum;
    return FIRN_OK;
}

firn_status firn_recipe_shrink(const firn_recipe_settings *settings, firn_steps *steps,
                               const char *particles_path, firn_error *err)
{
    firn_step step = firn_step_begin(steps, &shrink_step, "Small");
    firn_step_input(&step, "--i", particles_path);
    firn_step_output(&step, "--o", "");
    firn_step_flags(&step, "--particle_diameter %g --max_particles %d",
                    settings->picks.diameter_angstrom, FIRN_SMALL_SAMPLE);
    if (particles_path == settings->picks.path)
        firn_step_forward(&step, (const char *const[]){"skip_bad_images", "angpix", "voltage", "cs",
                                                       "amplitude_contrast", NULL});
    firn_step_forward(&step, (const char *const[]){"trust_defocus", NULL});
    return firn_step_run(&step, "particles.mrcs", err);
}

firn_status firn_recipe_enlarge(const firn_steps *steps, const char *small_path, firn_map_grid grid,
                                const char *path, firn_error *err)
{
    firn_star *star = NULL;
    firn_table *optics = NULL;
    firn_mrc small = {0};
    float *map = NULL;
    double divisor = 0;
    firn_status status =
        firn_star_read_start(firn_steps_path(steps, "Small/particles.star").text, 1, &star, err);
    if (status == FIRN_OK)
        status = firn_star_require(star, "optics", &optics, err);
    if (status == FIRN_OK)
        status = firn_table_get_real(optics, FIRN_SHRINK_DIVISOR_LABEL, 0, &divisor, err);
    if (status == FIRN_OK)
        status = firn_mrc_read_map(small_path, false, &small, err);
    if (status == FIRN_OK)
        status = firn_map_resample(small.values, (firn_map_grid){small.nx, small.pixel_angstrom},
                                   grid, &map, err);
    if (status == FIRN_OK) {
        /* A projection adds up more voxels now. */
        float gain = (float)(divisor * grid.pixel_angstrom / small.pixel_angstrom);
        for (int64_t i = 0; i < firn_cube(grid.box_px); i++)
            map[i] *= gain;
        status = firn_mrc_write_map_at(path, map, grid.box_px, grid.pixel_angstrom,
                                       (firn_map_origin){0}, err);
    }
    free(map);
    firn_mrc_free(&small);
    firn_star_free(star);
    return status;
}

void firn_recipe_begin_refinement(const firn_recipe_settings *settings, firn_step *step,
                                  const char *particles_path, int seed)
{
    firn_step_input(step, "--i", particles_path);
    firn_step_output(step, "--o", "run");
    firn_step_flags(step,
                    "--ctf --particle_diameter %g --flatten_solvent --zero_mask --random_seed %d",
                    settings->picks.diameter_angstrom, seed);
    firn_step_forward(step, (const char *const[]){"trust_defocus", NULL});
}

firn_status firn_recipe_run(firn_step *step, const char *result, firn_error *err)
{
    firn_step_forward_resources(
        step, (const char *const[]){"gpu", "max_memory", "max_gpu_memory", "scratch_dir", NULL});
    if (step->kind == &firn_refine_step) /* an iteration may take less time than a disk's flush */
        firn_step_flags(step, "--flush_interval 60");
    return firn_step_run(step, result, err);
}
