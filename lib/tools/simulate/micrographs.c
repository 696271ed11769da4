#include "tools/simulate/micrographs.h"

/* Negates an image into the micrograph, as far as it fits. */
static void paste(const float *image, int box_px, int left, int top, int side, float *values)
{
    for (int y = 0; y < box_px && top + y < side; y++)
        for (int x = 0; x < box_px && left + x < side; x++)
            values[(int64_t)(top + y) * side + left + x] = -image[y * box_px + x];
}

void firn_micrograph_compose(const firn_simulation *simulation, const firn_camera *camera,
                             int64_t micrograph, const float *images, int count, firn_complex *work,
                             float *tile, float *values)
{
    int box = simulation->box_px, side = firn_truth_micrograph_px(simulation);
    int across = (side - 1) / box + 1;
    for (int t = 0; t < across * across; t++) {
        int64_t id = -1 - (micrograph * across * across + t); /* that of no particle */
        firn_camera_expose(camera, id, NULL, 0, simulation->noise != FIRN_NOISE_NONE, work, tile);
        paste(tile, box, t % across * box, t / across * box, side, values);
    }
    for (int64_t i = 0; i < count; i++) {
        firn_truth truth = firn_truth_draw(simulation, micrograph * simulation->per_micrograph + i);
        paste(images + i * box * box, box, truth.x_px - box / 2, truth.y_px - box / 2, side,
              values);
    }
}

static firn_status finish(firn_star *star, const char *path, firn_error *err)
{
    firn_status status = firn_star_write(star, path, err);
    firn_star_free(star);
    return status;
}

firn_status firn_micrograph_write_picks(const firn_simulation *simulation, int64_t micrograph,
                                        int count, const char *path, firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *table = firn_star_add_loop(star, "", count);
    for (int i = 0; i < count; i++) {
        firn_truth truth = firn_truth_draw(simulation, micrograph * simulation->per_micrograph + i);
        firn_table_set_real(table, "rlnCoordinateX", i, truth.x_px);
        firn_table_set_real(table, "rlnCoordinateY", i, truth.y_px);
    }
    return finish(star, path, err);
}

firn_status firn_micrographs_write_list(const firn_simulation *simulation, const char *path,
                                        firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    firn_table *optics = firn_truth_add_microscopes(simulation, !simulation->hide_optics, star);
    for (int g = 0; g < simulation->optics_count; g++) {
        firn_table_set_real(optics, "rlnMicrographOriginalPixelSize", g,
                            simulation->pixel_angstrom);
        firn_table_set_real(optics, "rlnMicrographPixelSize", g, simulation->pixel_angstrom);
    }
    int64_t count = firn_truth_micrograph_count(simulation);
    firn_table *table = firn_star_add_loop(star, "micrographs", count);
    for (int64_t m = 0; m < count; m++) {
        firn_truth first = firn_truth_draw(simulation, m * simulation->per_micrograph);
        firn_truth_set_micrograph(simulation, &first, false, m, table);
    }
    return finish(star, path, err);
}

firn_status firn_micrographs_write_pick_list(const firn_simulation *simulation, const char *path,
                                             firn_error *err)
{
    firn_star *star = NULL;
    FIRN_TRY(firn_star_create(&star, err));
    int64_t count = firn_truth_micrograph_count(simulation);
    firn_table *table = firn_star_add_loop(star, "coordinate_files", count);
    for (int64_t m = 0; m < count; m++) {
        firn_table_set_text(table, "rlnMicrographName", m,
                            firn_truth_micrograph_name(simulation, m, ".mrc").text);
        firn_table_set_text(table, "rlnMicrographCoordinates", m,
                            firn_truth_micrograph_name(simulation, m, FIRN_SIMULATED_PICKS).text);
    }
    return finish(star, path, err);
}
