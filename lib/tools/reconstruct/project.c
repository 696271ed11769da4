#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "io/mrc.h"
#include "tools/reconstruct/project_noise.h"
#include "tools/reconstruct/project_views.h"
#include "tools/reconstruct/settings.h"
#include "tools/reconstruct/stack_feeder.h"
#include "volume/mask.h"
#include "volume/mask_file.h"

typedef struct {
    const firn_project_options *options;
    firn_mrc map;
    float *mask;
    firn_views views;
    firn_projector *projector;
    const float **noise_weights; /* [particle], or NULL */
    char *stack_path, *table_path, *skipped_path;
    firn_queue queue, reading; /* the order of the output, and that of the stacks which are read */
    firn_feeder *feeder;
    firn_pool pool;
} job;

static firn_status name_outputs(job *j, firn_error *err)
{
    const firn_project_options *options = j->options;
    const char *root = options->output;
    const char *const inputs[] = {options->map_path, options->mask_path, options->noise_model_path};
    if (options->views_path || options->random_count > 0) {
        FIRN_TRY(firn_format(&j->stack_path, err, "%s.mrcs", root));
        FIRN_TRY(firn_format(&j->table_path, err, "%s.star", root));
        FIRN_TRY(firn_views_guard(&j->views, j->table_path, inputs, 3, err));
    } else {
        bool named = firn_ends_with(root, ".mrc") || firn_ends_with(root, ".mrcs");
        FIRN_TRY(firn_format(&j->stack_path, err, "%s%s", root, named ? "" : ".mrc"));
    }
    if (options->skip_bad_images)
        FIRN_TRY(firn_format(&j->skipped_path, err, "%s_skipped.star", root));
    FIRN_TRY(firn_views_guard(&j->views, j->stack_path, inputs, 3, err));
    return firn_folder_prepare_for(root, err);
}

static bool has_higher_optics(const firn_views *views)
{
    for (int g = 0; g < views->particles->optics_count; g++) {
        const double(*m)[2] = views->particles->optics[g].geometry.magnification;
        if (views->groups[g].correction || m[0][0] != 1 || m[0][1] != 0 || m[1][0] != 0 ||
            m[1][1] != 1)
            return true;
    }
    return false;
}

static firn_status read_input(job *j, firn_error *err)
{
    const firn_project_options *options = j->options;
    FIRN_TRY(firn_mrc_read_map(options->map_path, true, &j->map, err));
    if (j->map.nx < 2)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has only one voxel", options->map_path);
    firn_map_grid grid = {j->map.nx, j->map.pixel_angstrom};
    FIRN_TRY(firn_project_list_views(options, &grid, &j->views, err));
    FIRN_TRY(name_outputs(j, err));
    j->views.allow_opposite_contrast = options->allow_opposite_contrast;
    if (options->subtract_from_images)
        FIRN_TRY(firn_views_open_images(&j->views, j->skipped_path, true, err));
    if (options->noise_model_path)
        FIRN_TRY(firn_noise_read(options->noise_model_path, j->views.particles, &j->pool,
                                 &j->noise_weights, err));
    if (options->mask_path) {
        firn_mask_target target = {.grid = grid,
                                   .alias_pixel_angstrom = j->map.pixel_angstrom,
                                   .map_path = options->map_path,
                                   .origin = j->map.origin};
        FIRN_TRY(firn_mask_read(options->mask_path, target, &j->mask, NULL, err));
        firn_mask_multiply(j->mask, (int64_t)grid.box_px * grid.box_px * grid.box_px, j->map.values,
                           j->map.values);
    }
    firn_padded_shape shape = firn_padded_shape_for(grid.box_px, grid.pixel_angstrom,
                                                    options->padding, options->limit_angstrom);
    j->views.unmagnified_slices = !options->all_optics;
    FIRN_TRY(firn_views_aim(&j->views, shape, options->ctf_mode, err));
    if (!options->all_optics && has_higher_optics(&j->views))
        firn_log_note(
            "as in RELION, the projections have no magnification, odd aberrations or MTF, "
            "though the optics groups do; --all_optics applies them");
    return firn_projector_create(j->map.values, shape, &j->projector, err);
}

static firn_status render(void *context, int64_t id, firn_bench *bench, float *image,
                          firn_error *err)
{
    const job *j = context;
    const firn_project_options *options = j->options;
    int box = firn_particle_geometry(j->views.particles, id)->box_px;
    firn_bench_predict(bench, j->projector, id,
                       (firn_prediction){.scale = 1,
                                         .squared_ctf = options->squared_ctf,
                                         .aberrated = options->all_optics});
    if (options->subtract_from_images) {
        FIRN_TRY(firn_images_read(j->views.images, id, true, bench->image, err));
        firn_bench_compare(bench, id);
        for (int i = 0; i < box * box; i++)
            image[i] = bench->image[i] - bench->other_image[i];
    } else {
        memcpy(image, bench->other_image, (size_t)box * (size_t)box * sizeof *image);
    }
    uint32_t seed = (uint32_t)options->seed;
    if (j->noise_weights)
        firn_noise_add_coloured(seed, id, j->noise_weights[id], box, bench, image);
    else if (options->noise_deviation > 0)
        firn_noise_add_white(seed, id, (float)options->noise_deviation, box, image);
    return FIRN_OK;
}

static firn_status write_images(job *j, firn_team *team, firn_error *err)
{
    const firn_particles *particles = j->views.particles;
    char **paths = NULL;
    FIRN_TRY(FIRN_TAKE(&j->pool, paths, particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++)
        paths[g] = j->stack_path;
    firn_stack_plan plan = {.views = &j->views,
                            .paths = paths,
                            .table_path = j->table_path,
                            .float16 = j->options->float16,
                            .context = j,
                            .render = render};
    FIRN_TRY(firn_queue_make(particles, FIRN_BY_LINE, &j->queue, err));
    if (j->options->subtract_from_images) {
        int64_t *places = NULL;
        FIRN_TRY(firn_views_match_grey_scale(&j->views, j->projector, err));
        FIRN_TRY(firn_queue_make(particles, FIRN_BY_GEOMETRY, &j->reading, err));
        FIRN_TRY(FIRN_TAKE(&j->pool, places, j->queue.count, err));
        for (int64_t place = 0; place < j->queue.count; place++)
            places[j->queue.ids[place]] = place;
        plan.places = places;
    }
    FIRN_TRY(firn_stack_feeder_open(&plan, &j->feeder, err));
    return firn_feed_queue(&j->views, plan.places ? &j->reading : &j->queue, "Projecting", team,
                           j->feeder, err);
}

static firn_status write_table(const job *j, firn_error *err)
{
    const firn_particles *particles = j->views.particles;
    FIRN_TRY(firn_table_select_rows(particles->table, j->queue.ids, j->queue.count, err));
    for (int64_t row = 0; row < j->queue.count; row++)
        FIRN_TRY(firn_name_image(particles->table, row, row, j->stack_path, err));
    firn_table *optics = firn_star_find(particles->document, "optics");
    bool flipped = j->views.ctf_mode.enabled && j->views.ctf_mode.phase_flipped;
    for (int g = 0; flipped && g < particles->optics_count; g++)
        firn_table_set_integer(optics, "rlnCtfDataArePhaseFlipped", g, 1);
    return firn_star_write(particles->document, j->table_path, err);
}

static firn_status check(const firn_project_options *options, firn_error *err)
{
    bool has_view = options->angles.rot_deg != 0 || options->angles.tilt_deg != 0 ||
                    options->angles.psi_deg != 0 || options->origin_x_px != 0 ||
                    options->origin_y_px != 0;
    int noise_count = (options->noise_deviation > 0) + (options->noise_model_path != NULL);
    const firn_rule rules[] = {
        {!options->output, "--o needs a name"},
        {has_view + (options->views_path != NULL) + (options->random_count > 0) > 1,
         "give only one of --ang, --nr_uniform, and the angles and shifts of a single view"},
        {!options->views_path && (options->ctf_mode.enabled || options->subtract_from_images),
         "--ctf, --ctf2 and --subtract_exp need the particles of --ang"},
        {options->origin_deviation_angstrom > 0 && options->random_count <= 0,
         "--sigma_offset is only for --nr_uniform"},
        {options->add_noise && noise_count != 1,
         "--add_noise needs either --white_noise or --model_noise"},
        {!options->add_noise && noise_count > 0,
         "--white_noise and --model_noise need --add_noise"},
        {0},
    };
    return firn_rules_check(rules, err);
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_project_options *options = args;
    firn_team *team = options->common.team;
    firn_optics_options_resolve(&options->common, &options->particles);
    options->ctf_mode.enabled |= options->squared_ctf;
    FIRN_TRY(check(options, err));

    job j = {.options = options};
    firn_status status = read_input(&j, err);
    firn_mrc_free(&j.map);
    free(j.mask);
    if (status == FIRN_OK)
        status = write_images(&j, team, err);
    if (status == FIRN_OK && j.table_path)
        status = write_table(&j, err);
    if (status == FIRN_OK)
        firn_log_line(" Wrote %" PRId64 " image%s to '%s'", j.queue.count,
                      j.queue.count == 1 ? "" : "s", j.table_path ? j.table_path : j.stack_path);
    if (j.feeder)
        j.feeder->free(j.feeder);
    firn_queue_release(&j.queue);
    firn_queue_release(&j.reading);
    firn_projector_free(j.projector);
    firn_views_close(&j.views);
    firn_pool_release(&j.pool);
    free(j.stack_path);
    free(j.table_path);
    free(j.skipped_path);
    return status;
}

const firn_program firn_project_program = {.run = run_program, .results = "_skipped[.]star"};
