#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/log.h"
#include "io/mrc.h"
#include "tools/common/names.h"
#include "tools/reconstruct/prediction.h"
#include "tools/reconstruct/settings.h"
#include "tools/reconstruct/stacks.h"
#include "tools/reconstruct/subtract_model.h"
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
} job;

/* ---- Gaussian noise: white, or with the spectra of a refinement's model file ---- */

typedef struct {
    const firn_star *model;
    const firn_particles *particles;
    firn_pool *pool;
    bool by_optics;       /* as from RELION 4 on; before, spectra belong to scale groups */
    int32_t *model_group; /* [scale group] */
    float **spectra;      /* [optics or scale group], made at first use */
} noise_reader;

static firn_status copy_spectrum(const noise_reader *r, int number, int box_px, float **weights,
                                 firn_error *err)
{
    char name[64];
    firn_table *table = NULL;
    snprintf(name, sizeof name, "%s_%d", r->by_optics ? "model_optics_group" : "model_group",
             number);
    FIRN_TRY(firn_star_require(r->model, name, &table, err));
    const double *variances = firn_table_reals(table, "rlnSigma2Noise");
    if (!variances || firn_table_row_count(table) != box_px / 2 + 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "block data_%s lacks the %d values of rlnSigma2Noise for a box of %d",
                         name, box_px / 2 + 1, box_px);
    FIRN_TRY(FIRN_TAKE(r->pool, *weights, box_px / 2 + 1, err));
    for (int j = 0; j <= box_px / 2; j++)
        (*weights)[j] = variances[j] > 0 ? (float)(1 / variances[j]) : 0;
    return FIRN_OK;
}

static firn_status find_spectra(noise_reader *r, const float **weights, firn_error *err)
{
    const firn_particles *p = r->particles;
    FIRN_TRY(
        FIRN_TAKE(r->pool, r->spectra, r->by_optics ? p->optics_count : p->scale_group_count, err));
    FIRN_TRY(FIRN_TAKE(r->pool, r->model_group, p->scale_group_count, err));
    if (!r->by_optics)
        FIRN_TRY(firn_match_groups(r->model, p, r->model_group, err));
    for (int64_t id = 0; id < p->count; id++) {
        int own = r->by_optics ? p->optics_group[id] : p->scale_group[id];
        int index = r->by_optics ? own : r->model_group[own];
        if (index < 0)
            return firn_fail(err, FIRN_BAD_INPUT, "it lacks the group '%s' of '%s', line %" PRId64,
                             p->scale_group_names[own], p->path, p->line[id]);
        if (!r->spectra[own])
            FIRN_TRY(copy_spectrum(r, index + 1, firn_particle_geometry(p, id)->box_px,
                                   &r->spectra[own], err));
        weights[id] = r->spectra[own];
    }
    return FIRN_OK;
}

/* The result, [particle], points to 1 / sigma^2 for each shell of its images. It lies in the pool.
 */
static firn_status read_noise(const char *model_path, const firn_particles *particles,
                              firn_pool *pool, const float ***weights, firn_error *err)
{
    firn_star *model = NULL;
    FIRN_TRY(FIRN_TAKE(pool, *weights, particles->count, err));
    FIRN_TRY(firn_star_read(model_path, &model, err));
    const firn_table *general = firn_star_find(model, "model_general");
    noise_reader reader = {.model = model,
                           .particles = particles,
                           .pool = pool,
                           .by_optics = general && firn_table_has(general, "rlnNrOpticsGroups")};
    firn_status status = find_spectra(&reader, *weights, err);
    if (status != FIRN_OK)
        firn_error_context(err, "--model_noise '%s'", model_path);
    firn_star_free(model);
    return status;
}

/* Both add to an image. Their draws depend only on the seed and the id. */
static void add_white_noise(uint32_t seed, int64_t id, float deviation, int box_px, float *image)
{
    firn_draw_key key = {seed, FIRN_DRAW_SIMULATED_NOISE, 0, id};
    int count = box_px * box_px;
    for (int i = 0; i < count; i += 2) {
        firn_complex pair = firn_random_normal_pair(key, (uint32_t)i / 2);
        image[i] += deviation * pair.re;
        if (i + 1 < count)
            image[i + 1] += deviation * pair.im;
    }
}

static void add_coloured_noise(uint32_t seed, int64_t id, const float *weights, const firn_fft *fft,
                               firn_thread_scratch *scratch, float *image)
{
    int box_px = fft->length, width = box_px / 2 + 1;
    for (int i = 0; i < box_px * width; i++)
        scratch->spectrum[i] = firn_noise_fill(seed, id, weights, i % width,
                                               firn_frequency(i / width, box_px), box_px);
    firn_fft_inverse(fft, scratch->spectrum, scratch->other_image);
    for (int i = 0; i < box_px * box_px; i++)
        image[i] += scratch->other_image[i];
}

/* ---- The job ---- */

static firn_status name_outputs(job *j, firn_error *err)
{
    const firn_project_options *options = j->options;
    const char *root = options->output;
    const char *const inputs[] = {options->map_path, options->mask_path, options->noise_model_path};
    if (options->views_path || options->random_count > 0) {
        FIRN_TRY(firn_pool_format(&j->views.pool, &j->stack_path, err, "%s.mrcs", root));
        FIRN_TRY(firn_pool_format(&j->views.pool, &j->table_path, err, "%s.star", root));
        FIRN_TRY(firn_views_guard(&j->views, j->table_path, inputs, 3, err));
    } else {
        bool named = firn_ends_with(root, ".mrc") || firn_ends_with(root, ".mrcs");
        FIRN_TRY(firn_pool_format(&j->views.pool, &j->stack_path, err, "%s%s", root,
                                  named ? "" : ".mrc"));
    }
    if (options->skip_bad_images)
        FIRN_TRY(firn_pool_format(&j->views.pool, &j->skipped_path, err, "%s_skipped.star", root));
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
        FIRN_TRY(read_noise(options->noise_model_path, j->views.particles, &j->views.pool,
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

static firn_status render(void *context, int64_t id, firn_thread_scratch *scratch, float *image,
                          firn_error *err)
{
    const job *j = context;
    const firn_project_options *options = j->options;
    int box = firn_particle_geometry(j->views.particles, id)->box_px;
    firn_predict(&j->views, scratch, j->projector, id,
                 (firn_prediction){.scale = 1,
                                   .squared_ctf = options->squared_ctf,
                                   .aberrated = options->all_optics});
    if (options->subtract_from_images) {
        FIRN_TRY(firn_images_read(j->views.images, id, true, scratch->image, err));
        firn_prediction_compare(&j->views, scratch, id);
        for (int i = 0; i < box * box; i++)
            image[i] = scratch->image[i] - scratch->other_image[i];
    } else {
        memcpy(image, scratch->other_image, (size_t)box * (size_t)box * sizeof *image);
    }
    uint32_t seed = (uint32_t)options->seed;
    if (j->noise_weights)
        add_coloured_noise(seed, id, j->noise_weights[id], firn_view_fft(&j->views, id), scratch,
                           image);
    else if (options->noise_deviation > 0)
        add_white_noise(seed, id, (float)options->noise_deviation, box, image);
    return FIRN_OK;
}

static firn_status write_images(job *j, firn_team *team, firn_error *err)
{
    const firn_particles *particles = j->views.particles;
    char **paths = NULL;
    FIRN_TRY(FIRN_TAKE(&j->views.pool, paths, particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++)
        paths[g] = j->stack_path;
    firn_stack_plan plan = {.views = &j->views,
                            .paths = paths,
                            .table_path = j->table_path,
                            .float16 = j->options->float16,
                            .context = j,
                            .render = render};
    FIRN_TRY(firn_queue_make(&j->views, FIRN_BY_LINE, &j->queue, err));
    if (j->options->subtract_from_images) {
        int64_t *places = NULL;
        firn_views_match_grey_scale(&j->views, j->projector);
        FIRN_TRY(firn_queue_make(&j->views, FIRN_BY_GEOMETRY, &j->reading, err));
        FIRN_TRY(FIRN_TAKE(&j->views.pool, places, j->queue.count, err));
        for (int64_t place = 0; place < j->queue.count; place++)
            places[j->queue.ids[place]] = place;
        plan.places = places;
    }
    return firn_write_stacks(&plan, plan.places ? &j->reading : &j->queue, "Projecting", team, err);
}

static firn_status write_table(const job *j, firn_error *err)
{
    const firn_particles *particles = j->views.particles;
    FIRN_TRY(firn_table_select_rows(particles->table, j->queue.ids, j->queue.count, err));
    for (int64_t row = 0; row < j->queue.count; row++)
        firn_name_image(particles->table, "rlnImageName", row, row, j->stack_path);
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
    firn_projector_free(j.projector);
    firn_views_close(&j.views);
    return status;
}

const firn_program firn_project_program = {.run = run_program, .results = "_skipped[.]star"};
