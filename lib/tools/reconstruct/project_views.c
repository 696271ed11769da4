#include "base/log.h"
#include "tools/common/names.h"
#include "tools/reconstruct/settings.h"
#include "volume/map_file.h"

/* Stands for the stack of rows that name no image. */
#define NO_STACK "(none)"

static void set_pose(firn_table *table, int64_t row, firn_euler angles, double x_angstrom,
                     double y_angstrom)
{
    firn_table_set_real(table, "rlnAngleRot", row, angles.rot_deg);
    firn_table_set_real(table, "rlnAngleTilt", row, angles.tilt_deg);
    firn_table_set_real(table, "rlnAnglePsi", row, angles.psi_deg);
    firn_table_set_real(table, "rlnOriginXAngst", row, x_angstrom);
    firn_table_set_real(table, "rlnOriginYAngst", row, y_angstrom);
    firn_table_set_integer(table, "rlnOpticsGroup", row, 1);
}

static void draw_pose(const firn_project_options *options, firn_table *table, int64_t row)
{
    firn_draw_key key = {(uint32_t)options->seed, FIRN_DRAW_SIMULATED_PARTICLE, 0, row};
    firn_euler angles = {360 * firn_random_uniform(key, 0) - 180,
                         acos(2 * firn_random_uniform(key, 1) - 1) / FIRN_RAD_PER_DEG,
                         360 * firn_random_uniform(key, 2) - 180};
    firn_complex origin = firn_random_normal_pair(key, 3);
    set_pose(table, row, angles, options->origin_deviation_angstrom * origin.re + 0.0,
             options->origin_deviation_angstrom * origin.im + 0.0); /* adding 0 makes -0 plain 0 */
}

/* The microscope is only there so that other programs take the file. */
static firn_status make_up_views(const firn_project_options *options, double pixel_angstrom,
                                 firn_star **document, firn_error *err)
{
    FIRN_TRY(firn_star_create(document, err));
    firn_table *optics = firn_star_add_loop(*document, "optics", 1);
    firn_table_set_integer(optics, "rlnOpticsGroup", 0, 1);
    firn_table_set_text(optics, "rlnOpticsGroupName", 0, "optics1");
    firn_table_set_real(optics, "rlnVoltage", 0, 300);
    firn_table_set_real(optics, "rlnSphericalAberration", 0, 2.7);
    int count = options->random_count;
    firn_table *table = firn_star_add_loop(*document, "particles", count > 0 ? count : 1);
    for (int row = 0; row < count; row++)
        draw_pose(options, table, row);
    if (count <= 0)
        set_pose(table, 0, options->angles, options->origin_x_px * pixel_angstrom,
                 options->origin_y_px * pixel_angstrom);
    return firn_star_check(*document, err);
}

/* Views need no images, which the rows of a particle file name. */
static firn_status complete_views(firn_star *document, firn_error *err)
{
    firn_table *table = firn_star_find(document, "particles");
    for (int b = 0; !table && b < firn_star_block_count(document); b++) {
        firn_table *block = firn_star_block(document, b);
        if (firn_table_has(block, "rlnAngleRot") || firn_table_has(block, "rlnAngleTilt") ||
            firn_table_has(block, "rlnAnglePsi"))
            table = block;
    }
    if (!table)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it has no table of rlnAngleRot, rlnAngleTilt and rlnAnglePsi");
    bool named = firn_table_has(table, "rlnImageName");
    for (int64_t row = 0; !named && row < firn_table_row_count(table); row++)
        firn_name_image(table, "rlnImageName", row, row, NO_STACK);
    return firn_star_check(document, err);
}

static void move_to_grid(firn_particles *particles, firn_map_grid grid)
{
    firn_table *optics = firn_star_find(particles->document, "optics");
    for (int g = 0; g < particles->optics_count; g++) {
        firn_geometry *own = &particles->optics[g].geometry;
        if (own->box_px == grid.box_px && own->pixel_angstrom == grid.pixel_angstrom)
            continue;
        firn_log_note("optics group %d has box %d at %g A a pixel; its projections have the map's, "
                      "%d at %g A",
                      g + 1, own->box_px, own->pixel_angstrom, grid.box_px, grid.pixel_angstrom);
        own->box_px = grid.box_px;
        own->pixel_angstrom = grid.pixel_angstrom;
        particles->geometries[particles->geometry_of_optics[g]] = *own;
        firn_table_set_integer(optics, "rlnImageSize", g, grid.box_px);
        firn_table_set_real(optics, "rlnImagePixelSize", g, grid.pixel_angstrom);
    }
}

static firn_status check_one_grid(const firn_views *views, firn_error *err)
{
    const firn_particles *particles = views->particles;
    int box_px = firn_views_first_geometry(views)->box_px;
    for (int g = 0; g < particles->optics_count; g++)
        if (particles->optics_sizes[g] > 0 && particles->optics[g].geometry.box_px != box_px)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--subtract_exp writes one stack, but '%s' has images of box %d and "
                             "%d; split it by optics group",
                             particles->path, box_px, particles->optics[g].geometry.box_px);
    return FIRN_OK;
}

static firn_status load_views(const firn_project_options *options, firn_map_grid grid,
                              firn_views *views, firn_error *err)
{
    const char *path = options->views_path;
    firn_star *document = NULL;
    firn_status status = path ? firn_star_read(path, &document, err)
                              : make_up_views(options, grid.pixel_angstrom, &document, err);
    if (status == FIRN_OK && !options->subtract_from_images &&
        (status = complete_views(document, err)) != FIRN_OK && path)
        firn_error_context(err, "'%s'", path);
    if (status != FIRN_OK) {
        firn_star_free(document);
        return status;
    }
    firn_particles_options wanted = options->particles;
    wanted.need_ctf = options->ctf_mode.enabled;
    wanted.box_px = options->subtract_from_images ? 0 : grid.box_px;
    wanted.pixel_angstrom = firn_gives_pixel_size(document) ? 0 : grid.pixel_angstrom;
    FIRN_TRY(firn_particles_adopt(document, path ? path : "the views on the command line", &wanted,
                                  &views->particles, err));
    if (options->subtract_from_images)
        return firn_particles_require_angles(views->particles, err);
    if (!views->particles->has_angles)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' lacks the columns rlnAngleRot, rlnAngleTilt and rlnAnglePsi; give "
                         "the _data.star of a 3D classification or refinement",
                         views->particles->path);
    return FIRN_OK;
}

firn_status firn_project_list_views(const firn_project_options *options, firn_map_grid *grid,
                                    firn_views *views, firn_error *err)
{
    double in_header = grid->pixel_angstrom;
    bool given = options->pixel_angstrom > 0;
    if (given)
        grid->pixel_angstrom = options->pixel_angstrom;
    if (grid->pixel_angstrom <= 0 && !options->views_path) {
        firn_log_warning("'%s' has no pixel size in its header; taking 1 A, for want of --angpix",
                         options->map_path);
        grid->pixel_angstrom = 1;
    }
    FIRN_TRY(load_views(options, *grid, views, err));
    if (!given)
        grid->pixel_angstrom = firn_views_first_geometry(views)->pixel_angstrom;
    bool differs = !given && in_header > 0 &&
                   fabs(in_header - grid->pixel_angstrom) > FIRN_PIXEL_TOLERANCE_ANGSTROM;
    if (differs && options->subtract_from_images && in_header != 1) /* 1 is a placeholder */
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has %g A a pixel in its header, but the images have %g A; give the "
                         "map's true pixel size as --angpix",
                         options->map_path, in_header, grid->pixel_angstrom);
    if (differs)
        firn_log_warning(
            "'%s' has %g A a pixel in its header, but is taken to have the first optics "
            "group's %g A; give --angpix if the header is right",
            options->map_path, in_header, grid->pixel_angstrom);
    if (options->subtract_from_images)
        return check_one_grid(views, err);
    move_to_grid(views->particles, *grid);
    return FIRN_OK;
}
