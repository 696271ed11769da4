#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "io/image_file.h"
#include "io/particles/particles.h"
#include "io/particles/recentring.h"
#include "io/stack.h"
#include "tools/common/names.h"
#include "tools/reconstruct/queue.h"
#include "tools/reconstruct/settings.h"

/* ---- Whether subtracted images still lie where their originals do, as their common noise tells
 * ---- */

enum { SAMPLE_SIZE = 25 };

/* Common noise gives nearly 1. Unrelated noise gives 0, give or take 2 / box. */
static const double least_correlation = 0.25;

static firn_status read_image(const char *text, const char *star_path, firn_mrc *image,
                              firn_error *err)
{
    firn_image_name name = firn_image_name_parse(text);
    char *stack = NULL, *path = NULL;
    bool beside_star = false;
    firn_image_file *file = NULL;
    firn_mrc_layout layout = {0};
    int64_t number = name.numbered ? name.number : 1;
    firn_status status = firn_format(&stack, err, "%.*s", (int)name.path_length, name.path);
    if (status == FIRN_OK)
        status = firn_locate_file(stack, star_path, &path, &beside_star, err);
    if (status == FIRN_OK)
        status = firn_image_file_open(path, &layout, &file, err);
    if (status == FIRN_OK && (number < 1 || number > layout.nz || layout.nx != layout.ny))
        status = FIRN_BAD_INPUT;
    image->nx = layout.nx;
    if (status == FIRN_OK)
        status = FIRN_ALLOCATE(image->values, (int64_t)layout.nx * layout.ny, err);
    if (status == FIRN_OK)
        status = firn_image_file_read(file, (int)number - 1, 1, image->values, err);
    firn_image_file_close(file);
    free(path);
    free(stack);
    return status;
}

/* Differences between neighbours hold the noise, and little of the particle. */
static double detail(const firn_mrc *image, int side, int x, int y)
{
    int box = image->nx, margin = box / 2 - side / 2;
    const float *pixel = image->values + (int64_t)(y + margin) * box + x + margin;
    return (double)pixel[0] - pixel[1] - pixel[box] + pixel[box + 1];
}

static double correlate_detail(const firn_mrc *first, const firn_mrc *second)
{
    int side = first->nx < second->nx ? first->nx : second->nx;
    double product = 0, first_power = 0, second_power = 0;
    for (int y = 0; y < side - 1; y++) {
        for (int x = 0; x < side - 1; x++) {
            double a = detail(first, side, x, y), b = detail(second, side, x, y);
            product += a * b;
            first_power += a * a;
            second_power += b * b;
        }
    }
    return first_power * second_power > 0 ? product / sqrt(first_power * second_power) : 1;
}

/* Compares rlnImageName with rlnImageOriginalName in a sample of the rows. Either image may be
 * cropped about its centre. Those that cannot be read are not counted. */
static void count_displaced_images(const firn_particles *particles, int *compared, int *displaced)
{
    const char *const *names = firn_table_texts(particles->table, "rlnImageName");
    const char *const *others = firn_table_texts(particles->table, "rlnImageOriginalName");
    *compared = *displaced = 0;
    for (int64_t id = 0; id < particles->count; id += 1 + particles->count / SAMPLE_SIZE) {
        firn_mrc image = {0}, other = {0};
        firn_error ignored;
        if (read_image(names[id], particles->path, &image, &ignored) == FIRN_OK &&
            read_image(others[id], particles->path, &other, &ignored) == FIRN_OK) {
            ++*compared;
            *displaced += correlate_detail(&image, &other) < least_correlation;
        }
        free(image.values);
        free(other.values);
    }
}

/* ---- The table ---- */

/* Without their boxes, the optics groups take those of the original stacks. */
static firn_status exchange_names(firn_star *document, firn_error *err)
{
    firn_table *table = NULL;
    for (int b = 0; b < firn_star_block_count(document); b++) {
        firn_table *block = firn_star_block(document, b);
        firn_table_remove(block, "rlnImageSize");
        if (firn_table_has(block, "rlnImageName") && firn_table_has(block, "rlnImageOriginalName"))
            table = block;
    }
    if (!table)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it lacks the column rlnImageOriginalName; give subtracted particles");
    const char *parked = "firnParkedName";
    FIRN_TRY(firn_table_rename_column(table, "rlnImageName", parked, err));
    FIRN_TRY(firn_table_rename_column(table, "rlnImageOriginalName", "rlnImageName", err));
    return firn_table_rename_column(table, parked, "rlnImageOriginalName", err);
}

static firn_status load_originals(const char *path, firn_views *views, firn_error *err)
{
    firn_star *document = NULL;
    FIRN_TRY(firn_star_read(path, &document, err));
    firn_status status = exchange_names(document, err);
    if (status == FIRN_OK)
        return firn_particles_adopt(document, path, &(firn_particles_options){0}, &views->particles,
                                    err);
    firn_error_context(err, "--revert '%s'", path);
    firn_star_free(document);
    return status;
}

/* Poses may have been refined since, so the map's old centre is projected by the present ones. */
static firn_status restore_origins(const firn_views *views, firn_error *err)
{
    const firn_particles *particles = views->particles;
    double *present[FIRN_RECENTRING_VALUES], *original[FIRN_RECENTRING_VALUES];
    FIRN_TRY(firn_recentring_columns(particles->table, false, present, err));
    FIRN_TRY(firn_recentring_columns(particles->table, true, original, err));
    for (int64_t id = 0; id < particles->count; id++) {
        double moved[FIRN_RECENTRING_VALUES];
        for (int i = 0; i < FIRN_RECENTRING_VALUES; i++) {
            double value = present[i][id];
            moved[i] = value - original[i][id];
            present[i][id] = original[i][id];
            original[i][id] = value;
        }
        firn_matrix orientation = firn_view_orientation(views, id);
        firn_vector seen =
            firn_matrix_apply(&orientation, (firn_vector){moved[2], moved[3], moved[4]});
        firn_table_set_real(particles->table, "rlnOriginXAngst", id,
                            particles->origin_x_angstrom[id] + moved[0] + seen.x);
        firn_table_set_real(particles->table, "rlnOriginYAngst", id,
                            particles->origin_y_angstrom[id] + moved[1] + seen.y);
    }
    return firn_table_check(particles->table, err);
}

static firn_status fit_origins(const firn_views *views, firn_error *err)
{
    if (firn_recentring_is_recorded(views->particles->table))
        return restore_origins(views, err);
    int compared = 0, displaced = 0;
    count_displaced_images(views->particles, &compared, &displaced);
    if (2 * displaced > compared)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--revert '%s': %d of %d images do not lie on their originals, so the "
                         "subtraction centred them anew, but left no record of it. Subtract again "
                         "with firn_particle_subtract, or give --keep_origins and align the "
                         "particles again with a wide --offset_range",
                         views->particles->path, displaced, compared);
    if (compared == 0)
        firn_log_note("the subtracted images cannot be read; the origins are kept, which is right "
                      "unless RELION or an older firn centred the images anew");
    return FIRN_OK;
}

static firn_status write_originals(firn_views *views, const char *folder, firn_error *err)
{
    firn_queue queue;
    char *path = NULL;
    FIRN_TRY(firn_pool_format(&views->pool, &path, err, "%soriginal.star", folder));
    FIRN_TRY(firn_views_guard(views, path, NULL, 0, err));
    FIRN_TRY(firn_folder_prepare_for(path, err));
    FIRN_TRY(firn_queue_make(views, FIRN_BY_LINE, &queue, err));
    FIRN_TRY(firn_table_select_rows(views->particles->table, queue.ids, queue.count, err));
    FIRN_TRY(firn_star_write(views->particles->document, path, err));
    firn_log_line(" Wrote '%s'", path);
    return FIRN_OK;
}

firn_status firn_subtract_revert(const char *particles_path, const char *folder, bool keep_origins,
                                 firn_error *err)
{
    firn_views views = {0};
    firn_status status = load_originals(particles_path, &views, err);
    if (status == FIRN_OK && !keep_origins)
        status = fit_origins(&views, err);
    if (status == FIRN_OK)
        status = write_originals(&views, folder, err);
    firn_views_close(&views);
    return status;
}
