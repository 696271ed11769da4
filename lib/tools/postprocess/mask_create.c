#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/host_memory.h"
#include "io/pixels.h"
#include "tools/images/frame.h"
#include "tools/postprocess/files.h"
#include "tools/postprocess/settings.h"
#include "volume/envelope.h"
#include "volume/filter.h"

enum { LOWPASS_EDGE_SHELLS = 2 };

static firn_status check(const firn_mask_settings *s, firn_error *err)
{
    const char *inputs[FIRN_COMBINATION_COUNT + 1] = {s->map_path};
    int second_count = 0;
    for (int i = 0; i < FIRN_COMBINATION_COUNT; i++) {
        inputs[i + 1] = s->second_paths[i];
        second_count += s->second_paths[i] != NULL;
    }
    if (second_count > 1)
        return firn_fail(err, FIRN_BAD_INPUT, "give only one of --and, --or, --and_not, --or_not");
    if (s->draws_shell == (s->map_path != NULL))
        return firn_fail(err, FIRN_BAD_INPUT, "give either a map with --i, or --denovo");
    if (s->draws_shell && s->box_px < 1)
        return firn_fail(err, FIRN_BAD_INPUT, "--denovo needs --box_size");
    if (s->draws_shell && s->inner_radius_px > s->outer_radius_px)
        return firn_fail(err, FIRN_BAD_INPUT, "--inner_radius %g is above --outer_radius %g",
                         s->inner_radius_px, s->outer_radius_px);
    if (s->draws_shell &&
        (second_count > 0 || s->extension_px != 0 || s->lowpass_angstrom > 0 || s->helix))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--lowpass, --extend_inimask, --helix and a second map apply to a mask "
                         "made from --i, not to --denovo");
    if (s->helix && (s->helix_fraction < 0.1 || s->helix_fraction > 0.9))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--z_percentage %g: give a fraction of the box from 0.1 to 0.9",
                         s->helix_fraction);
    return firn_output_prepare(s->output_path, inputs, FIRN_COMBINATION_COUNT + 1, err);
}

/* ---- Oblong maps are worked on as cubes ---- */

static firn_extent extent_of(const firn_mrc *map)
{
    return (firn_extent){map->nx, map->ny, map->nz};
}

static firn_extent cube_around(firn_extent extent)
{
    int box = extent.nx > extent.ny ? extent.nx : extent.ny;
    box = extent.nz > box ? extent.nz : box;
    return (firn_extent){box, box, box};
}

/* The faces are repeated outwards. That adds no step for a filter to ring at, and changes no
 * distance within the map. */
static firn_status reframe(firn_extent to, firn_mrc *map, firn_error *err)
{
    if (firn_extent_equal(extent_of(map), to))
        return FIRN_OK;
    float *values = NULL;
    FIRN_TRY(FIRN_ALLOCATE(values, (int64_t)firn_extent_count(to), err));
    firn_frame_window_repeating(map->values, extent_of(map), to, values);
    free(map->values);
    map->values = values;
    map->nx = to.nx, map->ny = to.ny, map->nz = to.nz;
    return FIRN_OK;
}

/* ---- The steps ---- */

static firn_status lowpass(double resolution_angstrom, firn_mrc *map, firn_error *err)
{
    firn_filter filter;
    FIRN_TRY(firn_filter_start(map->nx, 3, &filter, err));
    firn_filter_lowpass(&filter,
                        firn_nearest_shell(map->nx, map->pixel_angstrom, resolution_angstrom),
                        LOWPASS_EDGE_SHELLS);
    firn_status status = firn_filter_map(&filter, map->values, err);
    firn_filter_release(&filter);
    return status;
}

/* Unlike a single map's, these comparisons are strict, as RELION's are. */
static int64_t combine(firn_combination how, double threshold, const float *second, int64_t count,
                       float *values)
{
    bool both = how == FIRN_COMBINE_AND || how == FIRN_COMBINE_AND_NOT;
    bool negated = how == FIRN_COMBINE_AND_NOT || how == FIRN_COMBINE_OR_NOT;
    int64_t ones = 0;
#pragma omp parallel for reduction(+ : ones)
    for (int64_t i = 0; i < count; i++) {
        bool a = values[i] > threshold, b = negated ? second[i] < threshold : second[i] > threshold;
        bool set = both ? a && b : a || b;
        values[i] = set ? 1 : 0;
        ones += set;
    }
    return ones;
}

static firn_status read_second(const firn_mask_settings *s, const char *path, const firn_mrc *map,
                               firn_mrc *second, firn_error *err)
{
    FIRN_TRY(firn_mrc_read_oblong_map(path, true, second, err));
    if (!firn_extent_equal(extent_of(second), extent_of(map)))
        return firn_fail(
            err, FIRN_BAD_INPUT, "'%s' has box %d x %d x %d, but '%s' has box %d x %d x %d", path,
            second->nx, second->ny, second->nz, s->map_path, map->nx, map->ny, map->nz);
    firn_map_frame frame = firn_mrc_frame(map), other = frame;
    other.origin = second->origin;
    firn_origin_compare(path, &other, s->map_path, &frame);
    return FIRN_OK;
}

static firn_status binarise(const firn_mask_settings *s, firn_mrc *map, firn_error *err)
{
    int64_t count = (int64_t)firn_extent_count(extent_of(map)), ones = 0;
    firn_pixel_statistics range = firn_pixels_measure(map->values, NULL, (size_t)count);
    firn_combination how = 0;
    while (how < FIRN_COMBINATION_COUNT && !s->second_paths[how])
        how++;
    if (how == FIRN_COMBINATION_COUNT) {
        ones = firn_mask_threshold(s->threshold, count, map->values);
    } else {
        firn_mrc second = {0};
        firn_status status = read_second(s, s->second_paths[how], map, &second, err);
        if (status == FIRN_OK)
            ones = combine(how, s->threshold, second.values, count, map->values);
        firn_mrc_free(&second);
        FIRN_TRY(status);
    }
    if (ones == 0)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "the mask would be empty: no voxel passes --ini_threshold %g%s. The values "
            "of '%s'%s run from %g to %g",
            s->threshold, how < FIRN_COMBINATION_COUNT ? " and the second map" : "", s->map_path,
            s->lowpass_angstrom > 0 ? ", after --lowpass," : "", range.minimum, range.maximum);
    firn_log_line(" %.2f%% of the box passes the threshold of %g",
                  100 * (double)ones / (double)count, s->threshold);
    return FIRN_OK;
}

static firn_status mask_from_map(const firn_mask_settings *s, firn_mrc *map, firn_error *err)
{
    FIRN_TRY(firn_mrc_read_oblong_map(s->map_path, false, map, err));
    firn_extent own = extent_of(map), cube = cube_around(own);
    FIRN_TRY(firn_host_memory_check_maps("making the mask", 2, cube.nx, err));
    FIRN_TRY(firn_choose_pixel_size(s->map_path, map, s->pixel_angstrom,
                                    s->lowpass_angstrom > 0 ? "--lowpass" : NULL,
                                    &map->pixel_angstrom, err));
    if (s->lowpass_angstrom > 0) {
        FIRN_TRY(reframe(cube, map, err));
        FIRN_TRY(lowpass(s->lowpass_angstrom, map, err));
        FIRN_TRY(reframe(own, map, err));
    }
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(binarise(s, map, err));
    FIRN_TRY(reframe(cube, map, err));
    FIRN_TRY(firn_mask_grow(cube.nx, s->extension_px, s->edge_px, map->values, err));
    if (s->helix)
        firn_mask_keep_central_sections(cube.nx, s->helix_fraction * ((double)own.nz / cube.nz),
                                        s->edge_px, map->values);
    return reframe(own, map, err);
}

static firn_status draw_shell(const firn_mask_settings *s, firn_mrc *mask, firn_error *err)
{
    if (s->pixel_angstrom <= 0)
        firn_log_warning("without --angpix, the mask's header gets a pixel size of 1 A");
    *mask = (firn_mrc){s->box_px, s->box_px, s->box_px,
                       s->pixel_angstrom > 0 ? s->pixel_angstrom : 1, .values = NULL};
    FIRN_TRY(firn_host_memory_check_maps("drawing the mask", 1, s->box_px, err));
    FIRN_TRY(FIRN_ALLOCATE(mask->values, firn_cube(s->box_px), err));
    firn_mask_draw_shell(s->box_px, s->centre_px, s->inner_radius_px, s->outer_radius_px,
                         s->edge_px, mask->values);
    return FIRN_OK;
}

static firn_status finish(const firn_mask_settings *s, firn_mrc *mask, firn_error *err)
{
    int64_t count = (int64_t)firn_extent_count(extent_of(mask));
    if (s->invert)
        firn_mask_invert(count, mask->values);
    double sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += mask->values[i];
    const char *causes =
        s->draws_shell ? "the radii and the centre" : "--ini_threshold and --extend_inimask";
    if (sum == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "the mask '%s' would be empty; check %s",
                         s->output_path, causes);
    if (sum == (double)count)
        firn_log_warning("the mask is 1 everywhere; check %s", causes);
    FIRN_TRY(firn_pipeline_check_stop(err));
    firn_mrc_layout layout = {mask->nx,
                              mask->ny,
                              mask->nz,
                              mask->pixel_angstrom,
                              .origin = mask->origin,
                              .voxel = mask->voxel};
    FIRN_TRY(firn_mrc_write(s->output_path, mask->values, &layout, err));
    firn_log_line(" Wrote %s, which covers %.2f%% of the box", s->output_path,
                  100 * sum / (double)count);
    return FIRN_OK;
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_mask_settings *settings = args;
    FIRN_TRY(check(settings, err));
    firn_mrc mask = {0};
    firn_status status = settings->draws_shell ? draw_shell(settings, &mask, err)
                                               : mask_from_map(settings, &mask, err);
    if (status == FIRN_OK)
        status = finish(settings, &mask, err);
    firn_mrc_free(&mask);
    return status;
}

const firn_program firn_mask_create_program = {.run = run_program};
