#include "methods/helix/helix.h"

/* A limit is met by a value that was rounded to six decimals in a file. */
#define ROUNDING 1e-6

#define LEAST_RADIUS_PX 2

/* Far finer than any filament, and the work of symmetrising grows as the rise shrinks. */
#define LEAST_RISE_PX 0.001

firn_helix_options firn_helix_in_effect(const firn_helix_options *options)
{
    firn_helix_options used = *options;
    if (!firn_helix_has_symmetry(options)) {
        used.initial = (firn_helix){0};
        used.central_share = 0;
        used.asu_count = 1;
        used.search = false;
    }
    if (!used.search) {
        firn_helix fixed = used.initial;
        used.twist_deg = (firn_helix_range){fixed.twist_deg, fixed.twist_deg, 0};
        used.rise_angstrom = (firn_helix_range){fixed.rise_angstrom, fixed.rise_angstrom, 0};
    }
    return used;
}

double firn_helix_default_diameter_angstrom(int box_px, double pixel_angstrom, double edge_px)
{
    return 0.9 * (0.05 * box_px < edge_px ? box_px - 2 * edge_px : box_px) * pixel_angstrom;
}

static firn_status check_diameter(const char *flag, double diameter_angstrom,
                                  const firn_helix_box *box, firn_error *err)
{
    double least = 2 * LEAST_RADIUS_PX * box->pixel_angstrom;
    double most = 2 * (box->box_px / 2 - 1) * box->pixel_angstrom;
    if (diameter_angstrom >= least - ROUNDING && diameter_angstrom <= most + ROUNDING)
        return FIRN_OK;
    if (diameter_angstrom <= 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--helix needs a %s between %g and %g A", flag, least,
                         most);
    return firn_fail(err, FIRN_BAD_INPUT,
                     "%s %g does not suit a helix in a box of %d pixels of %g A; give between %g "
                     "and %g",
                     flag, diameter_angstrom, box->box_px, box->pixel_angstrom, least, most);
}

static firn_status check_diameters(const firn_helix_options *options, const firn_helix_box *box,
                                   firn_error *err)
{
    double inner = options->inner_diameter_angstrom, outer = options->outer_diameter_angstrom;
    double widest_inner = outer - 2 * LEAST_RADIUS_PX * box->pixel_angstrom;
    FIRN_TRY(check_diameter("--particle_diameter", box->diameter_angstrom, box, err));
    FIRN_TRY(check_diameter("--helical_outer_diameter", outer, box, err));
    if (outer > box->diameter_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_outer_diameter %g is more than the --particle_diameter of %g",
                         outer, box->diameter_angstrom);
    if (inner > 0 && inner > widest_inner + ROUNDING)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_inner_diameter %g leaves a wall of less than %d pixels inside "
                         "--helical_outer_diameter %g; give at most %g",
                         inner, LEAST_RADIUS_PX, outer, widest_inner);
    return FIRN_OK;
}

static firn_status check_range(const char *name, firn_helix_range range, double initial,
                               firn_error *err)
{
    if (range.least <= initial && initial <= range.most)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "--helical_symmetry_search needs --helical_%s_initial (%g) to lie between "
                     "--helical_%s_min (%g) and --helical_%s_max (%g)",
                     name, initial, name, range.least, name, range.most);
}

static firn_status check_helix(const firn_helix_options *used, const firn_helix_box *box,
                               firn_error *err)
{
    firn_helix_range twist = used->twist_deg, rise = used->rise_angstrom;
    FIRN_TRY(check_range("twist", twist, used->initial.twist_deg, err));
    FIRN_TRY(check_range("rise", rise, used->initial.rise_angstrom, err));
    if (twist.least < -360 || twist.most > 360)
        return firn_fail(err, FIRN_BAD_INPUT, "--helical_twist_%s %g is not within +-360 degrees",
                         !used->search      ? "initial"
                         : twist.most > 360 ? "max"
                                            : "min",
                         twist.most > 360 ? twist.most : twist.least);
    if (rise.least < LEAST_RISE_PX * box->pixel_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_rise_%s %g must be positive, at least %g A; a left-handed "
                         "helix has a negative twist, and a tube without a known helix needs "
                         "--ignore_helical_symmetry",
                         used->search ? "min" : "initial", rise.least,
                         LEAST_RISE_PX * box->pixel_angstrom);
    return FIRN_OK;
}

/* The slab must hold two rises and fit the particle's sphere, and the copies must fit the box. */
static firn_status check_slab(const firn_helix_options *used, const firn_helix_box *box,
                              firn_error *err)
{
    double side = box->box_px * box->pixel_angstrom, rise = used->rise_angstrom.most;
    double outer = used->outer_diameter_angstrom, share = used->central_share;
    double least = 2 * rise / side;
    double most = sqrt(box->diameter_angstrom * box->diameter_angstrom - outer * outer) / side;
    if (least > most + ROUNDING)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "two rises of %g A of a filament %g A wide do not fit a "
                         "--particle_diameter of %g; it must be at least %g",
                         rise, outer, box->diameter_angstrom, ceil(hypot(outer, 2 * rise)));
    if (share < least - ROUNDING || share > most + ROUNDING)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_z_percentage %g must be between %g, to hold two rises, and %g, "
                         "to stay inside the particle's sphere",
                         share, least, most);
    double most_units = 2 * floor((1 - share) * side / (2 * rise) + ROUNDING) + 1;
    if (used->asu_count < 1 || used->asu_count > most_units)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_nr_asu %d must be between 1 and %g for a rise of %g A and "
                         "--helical_z_percentage %g in this box",
                         used->asu_count, most_units, rise, share);
    return FIRN_OK;
}

static firn_status check_priors(const firn_helix_options *options, const firn_symmetry *symmetry,
                                double sigma_rot_deg, double sigma_tilt_deg, firn_error *err)
{
    FIRN_TRY(firn_symmetry_require_plain(symmetry, "a helix", err));
    if (symmetry->family != 'C' && symmetry->family != 'D')
        return firn_fail(err, FIRN_BAD_INPUT, "--sym %s: a helix can only have Cn or Dn symmetry",
                         symmetry->name);
    if (sigma_rot_deg > 0 && sigma_tilt_deg <= 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helix with --sigma_rot %g needs a positive --sigma_tilt too",
                         sigma_rot_deg);
    if (options->sigma_distance > 0 && options->start_count < 1)
        return firn_fail(err, FIRN_BAD_INPUT, "--helical_nstart %d must be at least 1",
                         options->start_count);
    return FIRN_OK;
}

firn_status firn_helix_check(const firn_helix_options *options, const firn_helix_box *box,
                             const firn_symmetry *symmetry, double sigma_rot_deg,
                             double sigma_tilt_deg, firn_error *err)
{
    firn_helix_options used = firn_helix_in_effect(options);
    firn_volume_grid origin_alone = {.box_px = box->box_px, .padding = 1};
    float gain = 0;
    FIRN_TRY(check_priors(options, symmetry, sigma_rot_deg, sigma_tilt_deg, err));
    FIRN_TRY(check_diameters(options, box, err));
    FIRN_TRY(firn_helix_axial_gains(options->excluded_angstrom, origin_alone, box->pixel_angstrom,
                                    &gain, err));
    if (!firn_helix_has_symmetry(options))
        return FIRN_OK;
    FIRN_TRY(check_helix(&used, box, err));
    return check_slab(&used, box, err);
}
