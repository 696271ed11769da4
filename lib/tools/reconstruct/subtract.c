#include <inttypes.h>

#include "base/log.h"
#include "io/particles/recentring.h"
#include "tools/common/names.h"
#include "tools/images/frame.h"
#include "tools/reconstruct/settings.h"
#include "tools/reconstruct/stacks.h"
#include "tools/reconstruct/subtract_model.h"
#include "volume/mask_file.h"

typedef struct {
    const firn_subtract_options *options;
    firn_team *team;
    firn_subtract_model model;
    firn_views views;
    float *mask;
    bool centres;
    firn_vector centre_angstrom;
    char *table_path, *skipped_path;
    char **stack_paths; /* this rank's, by optics group */
    firn_queue queue;
} job;

/* ---- Images ---- */

typedef struct {
    int x_px, y_px;                /* the image moves by this */
    double x_angstrom, y_angstrom; /* the origin that remains */
} recentring;

static recentring recentre(const job *j, int64_t id)
{
    const firn_particles *particles = j->views.particles;
    recentring r = {0, 0, particles->origin_x_angstrom[id], particles->origin_y_angstrom[id]};
    if (!j->centres)
        return r;
    double pixel_angstrom = firn_particle_geometry(particles, id)->pixel_angstrom;
    firn_matrix orientation = firn_view_orientation(&j->views, id);
    firn_vector seen = firn_matrix_apply(&orientation, j->centre_angstrom);
    r.x_px = (int)round((r.x_angstrom - seen.x) / pixel_angstrom);
    r.y_px = (int)round((r.y_angstrom - seen.y) / pixel_angstrom);
    r.x_angstrom -= seen.x + r.x_px * pixel_angstrom;
    r.y_angstrom -= seen.y + r.y_px * pixel_angstrom;
    return r;
}

static int wrapped(int index, int box)
{
    return (index % box + box) % box;
}

static firn_status render(void *context, int64_t id, firn_thread_scratch *scratch, float *image,
                          firn_error *err)
{
    const job *j = context;
    const firn_particles *particles = j->views.particles;
    const firn_optics_group *optics = &particles->optics[particles->optics_group[id]];
    int box = optics->geometry.box_px, side = j->options->box_px > 0 ? j->options->box_px : box;
    firn_prediction how = {
        .scale = j->model.scale[id], .squared_ctf = optics->premultiplied, .aberrated = true};
    FIRN_TRY(firn_images_read(j->views.images, id, true, scratch->image, err));
    firn_subtract_model_predict(&j->model, &j->views, scratch, id, how);
    firn_prediction_compare(&j->views, scratch, id);

    recentring r = recentre(j, id);
    float intensity = j->model.intensity[id];
    int margin = box / 2 - side / 2, first = wrapped(margin - r.x_px, box);
    int before_edge = box - first < side ? box - first : side;
    for (int y = 0; y < side; y++, image += side) {
        int row = wrapped(y + margin - r.y_px, box) * box;
        const float *seen = scratch->image + row, *predicted = scratch->other_image + row;
        for (int x = 0; x < before_edge; x++)
            image[x] = intensity * seen[first + x] - predicted[first + x];
        for (int x = before_edge; x < side; x++)
            image[x] = intensity * seen[first + x - box] - predicted[first + x - box];
    }
    return FIRN_OK;
}

/* ---- Input ---- */

static firn_status read_mask(job *j, firn_mask_target *target, firn_error *err)
{
    const firn_subtract_options *options = j->options;
    firn_map_grid grid = {j->model.shape.box_px, j->model.shape.pixel_angstrom};
    *target = (firn_mask_target){.grid = grid, .map_path = j->model.checkpoint->models[0].path};
    FIRN_TRY(firn_checkpoint_read_origin(j->model.checkpoint, &target->origin, err));
    if (options->mask_path)
        FIRN_TRY(firn_mask_read(options->mask_path, *target, &j->mask, NULL, err));
    j->centres =
        options->centre_on_mask || options->centre_on_point || j->model.checkpoint->of_bodies;
    if (!options->centre_on_mask && !options->centre_on_point)
        return FIRN_OK;
    firn_extent cube = {grid.box_px, grid.box_px, grid.box_px};
    firn_vector c =
        options->centre_on_mask ? firn_frame_centre_of_mass(j->mask, cube) : options->point_px;
    /* Doppio reads this line. */
    firn_log_line(" + The subtracted particles will be re-centred on projections of 3D-coordinate: "
                  "(%g , %g , %g)",
                  c.x, c.y, c.z);
    j->centre_angstrom = (firn_vector){c.x * grid.pixel_angstrom, c.y * grid.pixel_angstrom,
                                       c.z * grid.pixel_angstrom};
    return FIRN_OK;
}

static firn_status name_stack(job *j, int rank, int group, char **path, firn_error *err)
{
    if (j->team->size == 1)
        return firn_pool_format(&j->views.pool, path, err,
                                "%sParticles/subtracted_opticsgroup%d.mrcs", j->options->folder,
                                group + 1);
    return firn_pool_format(&j->views.pool, path, err,
                            "%sParticles/subtracted_rank%d_opticsgroup%d.mrcs", j->options->folder,
                            rank + 1, group + 1);
}

static firn_status name_outputs(job *j, firn_error *err)
{
    const firn_particles *particles = j->views.particles;
    const char *const inputs[] = {j->options->mask_path, j->options->optimiser_path};
    const char *folder = j->options->folder;
    FIRN_TRY(firn_pool_format(&j->views.pool, &j->table_path, err, "%sparticles_subtracted.star",
                              folder));
    FIRN_TRY(firn_views_guard(&j->views, j->table_path, inputs, 2, err));
    if (j->options->skip_bad_images)
        FIRN_TRY(firn_pool_format(&j->views.pool, &j->skipped_path, err, "%sparticles_skipped.star",
                                  folder));
    FIRN_TRY(FIRN_TAKE(&j->views.pool, j->stack_paths, particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++) {
        int box = particles->optics[g].geometry.box_px;
        if (particles->optics_sizes[g] > 0 && j->options->box_px > box)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--new_box %d is larger than the box of optics group %d in '%s', %d",
                             j->options->box_px, g + 1, particles->path, box);
        FIRN_TRY(name_stack(j, j->team->rank, g, &j->stack_paths[g], err));
        FIRN_TRY(firn_views_guard(&j->views, j->stack_paths[g], inputs, 2, err));
    }
    return firn_folder_prepare_for(j->stack_paths[0], err);
}

static firn_status start(job *j, firn_error *err)
{
    const firn_subtract_options *options = j->options;
    const firn_team *team = j->team;
    firn_views *views = &j->views;
    const char *path = options->particles_path;
    FIRN_TRY(firn_subtract_model_open(options->optimiser_path, !path && firn_team_leads(team),
                                      &j->model, err));
    firn_particles_options wanted = options->particles;
    wanted.need_ctf = j->model.ctf_mode.enabled;
    FIRN_TRY(firn_particles_load(path ? path : j->model.checkpoint->data_path, &wanted,
                                 &views->particles, err));
    FIRN_TRY(firn_particles_require_angles(views->particles, err));
    firn_mask_target target;
    FIRN_TRY(read_mask(j, &target, err));
    FIRN_TRY(name_outputs(j, err));
    views->keep_grey_scale = !firn_record_normalises(&j->model.checkpoint->record);
    views->allow_opposite_contrast = options->allow_opposite_contrast;
    FIRN_TRY(firn_views_open_images(views, j->skipped_path, firn_team_leads(team), err));
    if (j->model.checkpoint->of_bodies)
        FIRN_TRY(firn_subtracted_bodies_open(j->model.checkpoint, target, j->mask, views->particles,
                                             &j->model.bodies, err));
    FIRN_TRY(firn_subtract_model_assign(&j->model, views->particles, options->ignore_class,
                                        options->ignore_missing_scales, err));
    firn_padded_shape whole = j->model.shape; /* the maps alone set the limit of the slices */
    whole.size = whole.box_px / 2 * 2;
    FIRN_TRY(firn_views_aim(views, whole, j->model.ctf_mode, err));
    FIRN_TRY(firn_queue_make(views, FIRN_BY_OPTICS_GROUP, &j->queue, err));
    int64_t first = firn_queue_start(&j->queue, team->rank, team->size);
    int64_t end = firn_queue_start(&j->queue, team->rank + 1, team->size);
    return firn_subtract_model_project(&j->model, j->mask, j->queue.ids + first, end - first, err);
}

/* ---- The table, on the leader ---- */

static firn_status name_images(job *j, int rank, firn_table *table, firn_error *err)
{
    const firn_queue *queue = &j->queue;
    int64_t end = firn_queue_start(queue, rank + 1, j->team->size);
    for (int64_t i = firn_queue_start(queue, rank, j->team->size); i < end;) {
        char *path = NULL;
        FIRN_TRY(name_stack(j, rank, queue->kinds[i], &path, err));
        for (int64_t first = i; i < end && queue->kinds[i] == queue->kinds[first]; i++)
            firn_name_image(table, "rlnImageName", queue->ids[i], i - first, path);
    }
    return FIRN_OK;
}

/* With the record that lets --revert and a re-extraction find the particles again. */
static firn_status move_origins(const job *j, firn_table *table, firn_error *err)
{
    const firn_particles *particles = j->views.particles;
    double *record[FIRN_RECENTRING_VALUES];
    FIRN_TRY(firn_recentring_columns(table, false, record, err));
    for (int64_t id = 0; id < particles->count; id++) {
        recentring r = recentre(j, id);
        double pixel_angstrom = firn_particle_geometry(particles, id)->pixel_angstrom;
        firn_table_set_real(table, "rlnOriginXAngst", id, r.x_angstrom);
        firn_table_set_real(table, "rlnOriginYAngst", id, r.y_angstrom);
        record[0][id] += r.x_px * pixel_angstrom;
        record[1][id] += r.y_px * pixel_angstrom;
        record[2][id] += j->centre_angstrom.x;
        record[3][id] += j->centre_angstrom.y;
        record[4][id] += j->centre_angstrom.z;
    }
    return FIRN_OK;
}

static firn_status write_table(job *j, firn_error *err)
{
    const firn_particles *particles = j->views.particles;
    firn_table *table = particles->table, *optics = firn_star_find(particles->document, "optics");
    const char *const *names = firn_table_texts(table, "rlnImageName");
    for (int64_t id = 0; id < particles->count; id++)
        firn_table_set_text(table, "rlnImageOriginalName", id, names[id]);
    FIRN_TRY(firn_recentring_inherit(table, err));
    if (j->centres)
        FIRN_TRY(move_origins(j, table, err));
    for (int rank = 0; rank < j->team->size; rank++)
        FIRN_TRY(name_images(j, rank, table, err));
    for (int g = 0; j->options->box_px > 0 && g < particles->optics_count; g++)
        firn_table_set_integer(optics, "rlnImageSize", g, j->options->box_px);
    FIRN_TRY(firn_star_write(particles->document, j->table_path, err));
    /* Doppio reads this line. */
    firn_log_line(" + Saved STAR file with %" PRId64 " subtracted particles in %s",
                  particles->count, j->table_path);
    return FIRN_OK;
}

/* RELION's value for a coordinate that is not given. */
#define NO_COORDINATE 9999

static firn_status check(firn_subtract_options *options, firn_error *err)
{
    int given = (options->point_px.x != NO_COORDINATE) + (options->point_px.y != NO_COORDINATE) +
                (options->point_px.z != NO_COORDINATE);
    options->centre_on_point = given > 0;
    const firn_rule rules[] = {
        {!options->optimiser_path, "--i is required, unless --revert is given"},
        {options->centre_on_mask && !options->mask_path, "--recenter_on_mask needs --mask"},
        {given == 1 || given == 2, "give all of --center_x, --center_y and --center_z, or none"},
        {given > 0 && options->centre_on_mask,
         "give either --recenter_on_mask or a point to centre on"},
        {options->box_px > 0 && options->box_px % 2 != 0, "--new_box must be even"},
        {0},
    };
    return firn_rules_check(rules, err);
}

static firn_status subtract(firn_subtract_options *options, firn_team *team, firn_error *err)
{
    FIRN_TRY(check(options, err));
    job j = {.options = options, .team = team};
    firn_status status = team->agree(team, "reading the input", start(&j, err), err);
    firn_stack_plan plan = {.views = &j.views,
                            .paths = j.stack_paths,
                            .table_path = j.table_path,
                            .box_px = options->box_px,
                            .float16 = options->float16,
                            .context = &j,
                            .render = render};
    if (status == FIRN_OK)
        status = firn_write_stacks(&plan, &j.queue, "Subtracting", team, err);
    if (status == FIRN_OK && firn_team_leads(team))
        status = write_table(&j, err);
    free(j.mask);
    firn_views_close(&j.views);
    firn_subtract_model_release(&j.model);
    return status;
}

static const char *name_results(const void *untyped)
{
    const firn_subtract_options *options = untyped;
    return options->reverted_path ? NULL : "particles_(subtracted|skipped)[.]star";
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_subtract_options *options = args;
    firn_team *team = options->common.team;
    const char *given = options->folder ? options->folder : ".";
    char *folder = NULL;
    firn_optics_options_resolve(&options->common, &options->particles);
    firn_status status =
        firn_format(&folder, err, "%s%s", given, firn_ends_with(given, "/") ? "" : "/");
    status = team->agree(team, "starting", status, err);
    options->folder = folder;
    if (status == FIRN_OK && !options->reverted_path)
        status = subtract(options, team, err);
    else if (status == FIRN_OK && firn_team_leads(team))
        status = firn_subtract_revert(options->reverted_path, folder, options->keep_origins, err);
    free(folder);
    return status;
}

const firn_program firn_particle_subtract_program = {
    .run = run_program, .output_is_folder = true, .name_results = name_results};
