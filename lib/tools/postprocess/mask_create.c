#include "tools/postprocess/mask_create.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "io/host_memory.h"
#include "tools/postprocess/files.h"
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

static firn_status binarise(const firn_mask_settings *s, firn_mrc *map, int64_t *ones,
                            firn_error *err)
{
    firn_combination how = 0;
    while (how < FIRN_COMBINATION_COUNT && !s->second_paths[how])
        how++;
    if (how == FIRN_COMBINATION_COUNT) {
        *ones = firn_mask_threshold(s->threshold, firn_cube(map->nx), map->values);
        return FIRN_OK;
    }
    firn_mrc second;
    FIRN_TRY(firn_mrc_read_map(s->second_paths[how], true, &second, err));
    firn_status status = FIRN_OK;
    if (second.nx == map->nx)
        *ones = combine(how, s->threshold, second.values, firn_cube(map->nx), map->values);
    else
        status = firn_fail(err, FIRN_BAD_INPUT, "'%s' has box %d, but '%s' has box %d",
                           s->second_paths[how], second.nx, s->map_path, map->nx);
    firn_mrc_free(&second);
    return status;
}

static firn_status mask_from_map(const firn_mask_settings *s, firn_mrc *map, firn_error *err)
{
    FIRN_TRY(firn_mrc_read_map(s->map_path, false, map, err));
    FIRN_TRY(firn_host_memory_check_maps("making the mask", 2, map->nx, err));
    FIRN_TRY(firn_choose_pixel_size(s->map_path, map, s->pixel_angstrom,
                                    s->lowpass_angstrom > 0 ? "--lowpass" : NULL,
                                    &map->pixel_angstrom, err));
    if (s->lowpass_angstrom > 0)
        FIRN_TRY(lowpass(s->lowpass_angstrom, map, err));
    FIRN_TRY(firn_pipeline_check_stop(err));
    int64_t ones = 0;
    FIRN_TRY(binarise(s, map, &ones, err));
    firn_log_line(" %.2f%% of the box passes the threshold of %g",
                  100 * (double)ones / (double)firn_cube(map->nx), s->threshold);
    FIRN_TRY(firn_mask_grow(map->nx, s->extension_px, s->edge_px, map->values, err));
    if (s->helix)
        firn_mask_keep_central_sections(map->nx, s->helix_fraction, s->edge_px, map->values);
    return FIRN_OK;
}

static firn_status draw_shell(const firn_mask_settings *s, firn_mrc *mask, firn_error *err)
{
    if (s->pixel_angstrom <= 0)
        firn_log_warning("without --angpix, the mask's header gets a pixel size of 1 A");
    *mask = (firn_mrc){s->box_px, s->box_px, s->box_px,
                       s->pixel_angstrom > 0 ? s->pixel_angstrom : 1, NULL};
    FIRN_TRY(firn_host_memory_check_maps("drawing the mask", 1, s->box_px, err));
    FIRN_TRY(FIRN_ALLOCATE(mask->values, firn_cube(s->box_px), err));
    firn_mask_draw_shell(s->box_px, s->centre_px, s->inner_radius_px, s->outer_radius_px,
                         s->edge_px, mask->values);
    return FIRN_OK;
}

static firn_status finish(const firn_mask_settings *s, firn_mrc *mask, firn_error *err)
{
    int64_t count = firn_cube(mask->nx);
    if (s->invert)
        firn_mask_invert(count, mask->values);
    double sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += mask->values[i];
    if (sum == 0 || sum == (double)count)
        firn_log_warning("the mask is %d everywhere; check %s", sum > 0,
                         s->draws_shell ? "the radii" : "--ini_threshold and --extend_inimask");
    FIRN_TRY(firn_pipeline_check_stop(err));
    FIRN_TRY(firn_mrc_write_map(s->output_path, mask->values, mask->nx, mask->pixel_angstrom, err));
    firn_log_line(" Wrote %s, which covers %.2f%% of the box", s->output_path,
                  100 * sum / (double)count);
    return FIRN_OK;
}

firn_status firn_mask_create(const firn_mask_settings *settings, firn_error *err)
{
    FIRN_TRY(check(settings, err));
    firn_mrc mask = {0};
    firn_status status = settings->draws_shell ? draw_shell(settings, &mask, err)
                                               : mask_from_map(settings, &mask, err);
    if (status == FIRN_OK)
        status = finish(settings, &mask, err);
    firn_mrc_free(&mask);
    return status;
}
