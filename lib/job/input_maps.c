#include "job/input_maps.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "io/image_file.h"
#include "io/mrc_header.h"
#include "io/pixels.h"
#include "job/checkpoint/checkpoint.h"
#include "job/checkpoint/root_files.h"
#include "star/star.h"
#include "volume/mask_file.h"

enum { MASK_COUNT = 3, MOST_CLASSES = 999 /* as for --K */ };

/* As in RELION, the name tells a stack from a map. The number of its images, or 0 for a map; a file
 * that cannot be read is left for its reader to report. */
static int count_images(const char *path)
{
    if (firn_image_name_parse(path).numbered)
        return 1;
    firn_mrc_layout layout;
    firn_image_file *file = NULL;
    firn_error ignored;
    bool opened = firn_image_file_open(path, &layout, &file, &ignored) == FIRN_OK;
    firn_image_file_close(file);
    return opened && layout.is_stack ? layout.nz : 0;
}

/* A map in bytes or counts may stand on a level that dwarfs its features. The solvent of any other
 * is within a fraction of a standard deviation of zero. */
static void remove_level(const char *path, bool planar, firn_mrc *map)
{
    enum { MOST_DEVIATIONS = 3 };
    int box = map->nx, depth = planar ? 1 : box;
    int64_t count = firn_map_value_count(box, planar);
    firn_pixel_statistics all = firn_pixels_measure(map->values, NULL, (size_t)count);
    if (all.deviation == 0 || fabs(all.mean) <= MOST_DEVIATIONS * all.deviation)
        return;
    double sum = 0, corner_count = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t x = i % box - box / 2, y = i / box % box - box / 2, z = i / box / box - depth / 2;
        bool corner = 4 * (x * x + y * y + z * z) >= (int64_t)box * box;
        sum += corner ? map->values[i] : 0;
        corner_count += corner;
    }
    float level = (float)(sum / corner_count);
    for (int64_t i = 0; i < count; i++)
        map->values[i] -= level;
    firn_log_note("the solvent of '%s' lies at %g, which is subtracted", path, level);
}

firn_status firn_input_reference_read(const firn_settings *settings, const char *path,
                                      firn_map_grid model, bool planar, float **map,
                                      firn_map_origin *origin, firn_error *err)
{
    firn_mrc mrc;
    FIRN_TRY(firn_root_spare_input(settings->output_root, path, err));
    FIRN_TRY(firn_map_file_read(path, planar, false, &mrc, err));
    *map = mrc.values;
    if (!settings->keep_grey_scale)
        remove_level(path, planar, &mrc);
    if (settings->reference_pixel_angstrom > 0)
        mrc.pixel_angstrom = settings->reference_pixel_angstrom;
    firn_map_grid grid = firn_map_file_grid(path, &mrc, model);
    if (origin)
        *origin = firn_map_file_origin(mrc.origin, grid, model);
    if (firn_map_grids_equal(grid, model))
        return FIRN_OK;
    if (!settings->trust_reference_size)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' has box %d at %g A a pixel, but the particles have box %d at %g A. "
                         "Give --trust_ref_size to resample it, or --ref_angpix if its header is "
                         "wrong",
                         path, grid.box_px, grid.pixel_angstrom, model.box_px,
                         model.pixel_angstrom);
    firn_log_note("resampling the reference '%s' from box %d at %g A a pixel to box %d at %g A",
                  path, grid.box_px, grid.pixel_angstrom, model.box_px, model.pixel_angstrom);
    return firn_map_file_move(path, grid, model, planar, map, err);
}

static firn_status read_references(const firn_settings *settings, const char *const *paths,
                                   int count, firn_map_grid grid, firn_input_maps *maps,
                                   firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(maps->references, count, err));
    maps->reference_count = count;
    maps->planar = count_images(paths[0]) > 0;
    for (int i = 0; i < count; i++)
        FIRN_TRY(firn_input_reference_read(settings, paths[i], grid, maps->planar,
                                           &maps->references[i],
                                           i == 0 && !maps->planar ? &maps->origin : NULL, err));
    return FIRN_OK;
}

/* Half sets that start from a pair of half maps stay independent beyond --ini_high. */
static firn_status read_map_or_halves(const firn_settings *settings, firn_map_grid grid,
                                      firn_input_maps *maps, firn_error *err)
{
    const char *path = settings->reference_path, *paths[2] = {path, path};
    char *twin = NULL;
    FIRN_TRY(firn_format(&twin, err, "%s", path));
    char *digit =
        settings->split_halves && maps->class_count == 1 ? firn_name_other_half(twin) : NULL;
    bool paired = digit && firn_file_exists(twin);
    if (paired) {
        paths[*digit - '1'] = twin;
        firn_log_note("half set 1 starts from '%s', and half set 2 from '%s'", paths[0], paths[1]);
    } else if (digit) {
        firn_log_note("'%s' does not exist, so both half sets start from '%s'", twin, path);
    }
    firn_status status = read_references(settings, paths, paired ? 2 : 1, grid, maps, err);
    free(twin);
    return status;
}

static firn_status adopt_class_count(const firn_settings *settings, int count,
                                     firn_input_maps *maps, firn_error *err)
{
    if ((settings->split_halves || settings->auto_classify) && count > 1)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' lists %d references, but %s takes one",
                         settings->reference_path, count,
                         settings->auto_classify ? "--auto_classify" : "auto-refinement");
    if (count > MOST_CLASSES)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' lists %d references, but the limit is %d classes",
                         settings->reference_path, count, MOST_CLASSES);
    if (settings->class_count > 1 && settings->class_count != count)
        firn_log_note("'%s' lists %d references, which overrides --K %d", settings->reference_path,
                      count, settings->class_count);
    maps->class_count = count;
    return FIRN_OK;
}

/* Each image is a class. */
static firn_status read_stack(const firn_settings *settings, int count, firn_map_grid grid,
                              firn_input_maps *maps, firn_error *err)
{
    FIRN_TRY(adopt_class_count(settings, count, maps, err));
    FIRN_TRY(FIRN_ALLOCATE(maps->references, count, err));
    maps->reference_count = count;
    maps->planar = true;
    firn_status status = FIRN_OK;
    for (int i = 0; status == FIRN_OK && i < count; i++) {
        char *path = NULL;
        FIRN_TRY(firn_format(&path, err, "%d@%s", i + 1, settings->reference_path));
        status =
            firn_input_reference_read(settings, path, grid, true, &maps->references[i], NULL, err);
        free(path);
    }
    return status;
}

static firn_status allocate_references(int box_px, firn_input_maps *maps, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(maps->references, maps->reference_count, err));
    for (int i = 0; i < maps->reference_count; i++)
        FIRN_TRY(
            FIRN_ALLOCATE(maps->references[i], firn_map_value_count(box_px, maps->planar), err));
    return FIRN_OK;
}

/* Takes the first block that lists references, so a model file serves too. */
static firn_status read_listed_references(const firn_settings *settings, const firn_star *star,
                                          firn_map_grid grid, firn_input_maps *maps,
                                          firn_error *err)
{
    for (int b = 0; b < firn_star_block_count(star); b++) {
        const firn_table *table = firn_star_block(star, b);
        int64_t count = firn_table_row_count(table);
        if (!firn_table_has(table, "rlnReferenceImage") || count == 0 || count > INT_MAX)
            continue;
        FIRN_TRY(adopt_class_count(settings, (int)count, maps, err));
        return read_references(settings, firn_table_texts(table, "rlnReferenceImage"), (int)count,
                               grid, maps, err);
    }
    return firn_fail(err, FIRN_BAD_INPUT, "'%s' lists no map under rlnReferenceImage",
                     settings->reference_path);
}

static firn_status read_reference_option(const firn_settings *settings, firn_map_grid grid,
                                         firn_input_maps *maps, firn_error *err)
{
    const char *path = settings->reference_path;
    maps->class_count = settings->class_count;
    if (!firn_ends_with(path, ".star") && !firn_ends_with(path, ".star.gz")) {
        int image_count = count_images(path);
        return image_count > 1 ? read_stack(settings, image_count, grid, maps, err)
                               : read_map_or_halves(settings, grid, maps, err);
    }
    firn_star *star = NULL;
    FIRN_TRY(firn_root_spare_input(settings->output_root, path, err));
    FIRN_TRY(firn_star_read(path, &star, err));
    firn_status status = read_listed_references(settings, star, grid, maps, err);
    firn_star_free(star);
    return status;
}

static float **mask_of(firn_input_maps *maps, int index)
{
    float **const masks[MASK_COUNT] = {&maps->solvent_mask, &maps->second_mask,
                                       &maps->lowpass_mask};
    return masks[index];
}

static firn_status read_masks(const firn_settings *settings, firn_map_grid grid,
                              firn_input_maps *maps, firn_error *err)
{
    const char *const flags[MASK_COUNT] = {"solvent_mask", "solvent_mask2", "lowpass_mask"};
    const char *const paths[MASK_COUNT] = {
        settings->solvent_mask_path, settings->solvent_mask2_path, settings->lowpass_mask_path};
    bool adjusted[MASK_COUNT] = {false};
    const firn_mask_target target = {.grid = grid,
                                     .planar = maps->planar,
                                     .map_path =
                                         settings->checkpoint ? settings->checkpoint->models[0].path
                                         : settings->engine.from_scratch ? NULL
                                                                         : settings->reference_path,
                                     .origin = maps->origin};
    for (int i = 0; i < MASK_COUNT; i++) {
        if (paths[i])
            FIRN_TRY(firn_root_spare_input(settings->output_root, paths[i], err));
        firn_status status =
            paths[i] ? firn_mask_read(paths[i], target, mask_of(maps, i), &adjusted[i], err)
                     : FIRN_OK;
        if (status != FIRN_OK) {
            firn_error_context(err, "--%s", flags[i]);
            return status;
        }
    }
    maps->mask_adjusted = adjusted[0];
    return FIRN_OK;
}

firn_status firn_input_maps_read(const firn_settings *settings, firn_map_grid grid,
                                 firn_input_maps *maps, firn_error *err)
{
    if (settings->checkpoint) { /* which has the references */
        maps->planar = settings->checkpoint->planar;
        FIRN_TRY(firn_checkpoint_read_origin(settings->checkpoint, &maps->origin, err));
        return read_masks(settings, grid, maps, err);
    }
    if (settings->engine.from_scratch) {
        maps->planar = !settings->denovo;
        maps->class_count = maps->reference_count = settings->class_count;
        FIRN_TRY(allocate_references(grid.box_px, maps, err));
        return read_masks(settings, grid, maps, err);
    }
    firn_status status = read_reference_option(settings, grid, maps, err);
    if (status != FIRN_OK) {
        firn_error_context(err, "--ref");
        return status;
    }
    maps->from_one_map = maps->reference_count < maps->class_count;
    return read_masks(settings, grid, maps, err);
}

firn_status firn_input_maps_match_leader(firn_team *team, int box_px, firn_input_maps *maps,
                                         firn_error *err)
{
    int counts[4 + MASK_COUNT] = {maps->class_count, maps->reference_count, maps->from_one_map,
                                  maps->planar};
    for (int i = 0; i < MASK_COUNT; i++)
        counts[4 + i] = *mask_of(maps, i) != NULL;
    team->broadcast(team, FIRN_LEADER, counts, sizeof counts);
    if (firn_team_leads(team))
        return FIRN_OK;
    maps->class_count = counts[0];
    maps->reference_count = counts[1];
    maps->from_one_map = counts[2];
    maps->planar = counts[3];
    FIRN_TRY(allocate_references(box_px, maps, err));
    for (int i = 0; i < MASK_COUNT; i++) {
        float **mask = mask_of(maps, i);
        if (counts[4 + i])
            FIRN_TRY(FIRN_ALLOCATE(*mask, firn_map_value_count(box_px, maps->planar), err));
    }
    return FIRN_OK;
}

void firn_input_maps_share_masks(firn_team *team, int box_px, firn_input_maps *maps)
{
    size_t bytes = (size_t)firn_map_value_count(box_px, maps->planar) * sizeof(float);
    for (int i = 0; i < MASK_COUNT; i++)
        if (*mask_of(maps, i))
            team->broadcast(team, FIRN_LEADER, *mask_of(maps, i), bytes);
}

void firn_input_maps_drop_references(firn_input_maps *maps)
{
    for (int i = 0; maps->references && i < maps->reference_count; i++)
        free(maps->references[i]);
    free((void *)maps->references);
    maps->references = NULL;
}

void firn_input_maps_release(firn_input_maps *maps)
{
    firn_input_maps_drop_references(maps);
    for (int i = 0; i < MASK_COUNT; i++)
        free(*mask_of(maps, i));
    *maps = (firn_input_maps){0};
}
