/* The helical flags: from what was typed to firn_helical_settings. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/number.h"
#include "refine/settings_table.h"

enum { TUBE_MASK_EDGE_PX = 10 };

static firn_status parse_bands(const char *text, firn_helical_settings *helix, firn_error *err)
{
    int count = 0;
    bool valid = true;
    for (const char *at = text; valid && at && *at; count++) {
        size_t length = strcspn(at, ",");
        double value = 0;
        valid = count < 2 * FIRN_MOST_EXCLUDED_BANDS && firn_parse_real(at, length, &value) &&
                value > 0 &&
                (count % 2 == 0 || value < helix->excluded_bands_angstrom[count / 2][0]);
        if (valid)
            helix->excluded_bands_angstrom[count / 2][count % 2] = value;
        at += length + (at[length] == ',');
    }
    if (!valid || count % 2 != 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_exclude_resols %s: expected up to %d pairs of resolutions in "
                         "angstrom, the larger first, as in 5,4.5",
                         text, FIRN_MOST_EXCLUDED_BANDS);
    helix->excluded_band_count = count / 2;
    return FIRN_OK;
}

/* The part of the typed values that has an effect. */
static firn_helical_settings select_values(const firn_refine_flags *flags)
{
    const firn_helical_settings *typed = &flags->settings.helical;
    firn_helical_settings helix = {.start_count = 1, .asymmetric_unit_count = 1};
    if (!typed->on)
        return helix;
    helix.on = true;
    helix.outer_diameter_angstrom = fmax(typed->outer_diameter_angstrom, 0);
    helix.inner_diameter_angstrom = fmax(typed->inner_diameter_angstrom, 0);
    helix.keep_tilt_prior = typed->keep_tilt_prior;
    helix.sigma_distance_boxes = fmax(typed->sigma_distance_boxes, 0);
    helix.start_count = typed->start_count;
    if (flags->ignore_helical_symmetry)
        return helix;
    helix.symmetric = true;
    helix.twist_deg = typed->twist_deg;
    helix.rise_angstrom = typed->rise_angstrom;
    helix.asymmetric_unit_count = typed->asymmetric_unit_count;
    helix.central_fraction = typed->central_fraction;
    helix.offset_step_angstrom = fmax(typed->offset_step_angstrom, 0);
    if (!typed->search)
        return helix;
    helix.search = true;
    helix.twist_min_deg = typed->twist_min_deg;
    helix.twist_max_deg = typed->twist_max_deg;
    helix.twist_step_deg = fmax(typed->twist_step_deg, 0);
    helix.rise_min_angstrom = typed->rise_min_angstrom;
    helix.rise_max_angstrom = typed->rise_max_angstrom;
    helix.rise_step_angstrom = fmax(typed->rise_step_angstrom, 0);
    return helix;
}

static firn_status check_bounds(const char *name, double low, double initial, double high,
                                firn_error *err)
{
    if (low <= initial && initial <= high)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--helical_%s_initial %g: must lie between --helical_%s_min %g and "
                     "--helical_%s_max %g",
                     name, initial, name, low, name, high);
}

static firn_status check_symmetry(const firn_helical_settings *helix, firn_error *err)
{
    if (helix->rise_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helix needs a positive --helical_rise_initial, or else "
                         "--ignore_helical_symmetry");
    if (helix->central_fraction <= 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--helical_z_percentage 0: must be above 0");
    if (!helix->search)
        return FIRN_OK;
    FIRN_TRY(
        check_bounds("twist", helix->twist_min_deg, helix->twist_deg, helix->twist_max_deg, err));
    FIRN_TRY(check_bounds("rise", helix->rise_min_angstrom, helix->rise_angstrom,
                          helix->rise_max_angstrom, err));
    if (helix->rise_min_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_symmetry_search needs a positive --helical_rise_min");
    return FIRN_OK;
}

static firn_status check_tube(const firn_settings *settings, firn_error *err)
{
    const firn_helical_settings *helix = &settings->helical;
    double outer = helix->outer_diameter_angstrom;
    if (outer == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--helix needs --helical_outer_diameter");
    if (helix->inner_diameter_angstrom >= outer)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_inner_diameter %g: must be below --helical_outer_diameter %g",
                         helix->inner_diameter_angstrom, outer);
    if (settings->particle_diameter_angstrom > 0 && outer > settings->particle_diameter_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_outer_diameter %g: may not exceed --particle_diameter %g",
                         outer, settings->particle_diameter_angstrom);
    if (settings->sigma_rot_deg > 0 && settings->sigma_tilt_deg == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--sigma_rot %g: with --helix it needs --sigma_tilt",
                         settings->sigma_rot_deg);
    return FIRN_OK;
}

/* The GUI sends the flags of the symmetry also where it is ignored, so those draw no note. */
static void note_idle_flags(const firn_parsed *parsed)
{
    for (const firn_option *row = parsed->command->options; row->name || row->section; row++)
        if (row->name && strstr(row->name, "helical") && firn_option_given(parsed, row->name))
            firn_log_note("--%s has no effect without --helix", row->name);
}

firn_status firn_settings_resolve_helix(const firn_refine_flags *flags, const firn_parsed *parsed,
                                        firn_settings *settings, firn_error *err)
{
    settings->helical = select_values(flags);
    if (!settings->helical.on) {
        note_idle_flags(parsed);
        return FIRN_OK;
    }
    if (!firn_option_given(parsed, "maskedge"))
        settings->mask_edge_px = TUBE_MASK_EDGE_PX;
    FIRN_TRY(parse_bands(flags->excluded_bands, &settings->helical, err));
    FIRN_TRY(check_tube(settings, err));
    return settings->helical.symmetric ? check_symmetry(&settings->helical, err) : FIRN_OK;
}
