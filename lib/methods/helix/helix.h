/* What a helical job asks for, and the limits that it must keep.
 *
 * The filament's axis is z. A helix with twist t and rise h is unchanged by the screw
 * S(x, y, z) = (x cos t - y sin t, x sin t + y cos t, z + h): a positive twist is right-handed.
 * The method is that of He and Scheres 2017, J. Struct. Biol. 198, 163. The functions of this
 * library keep no state and print nothing. */
#ifndef FIRN_METHODS_HELIX_HELIX_H
#define FIRN_METHODS_HELIX_HELIX_H

#include "backend/backend.h"
#include "geometry/symmetry.h"

typedef struct {
    double twist_deg, rise_angstrom;
} firn_helix;

/* Equal limits fix the parameter. A first step that is not positive means the default. */
typedef struct {
    double least, most, first_step;
} firn_helix_range;

/* The flags as typed. */
typedef struct {
    bool enabled;                   /* --helix */
    bool ignore_symmetry;           /* --ignore_helical_symmetry */
    double inner_diameter_angstrom; /* --helical_inner_diameter; not positive for a solid rod */
    double outer_diameter_angstrom; /* --helical_outer_diameter */
    firn_helix initial;             /* --helical_twist_initial, --helical_rise_initial */
    int asu_count;                  /* --helical_nr_asu */
    double central_share;           /* --helical_z_percentage, as a fraction */
    bool search;                    /* --helical_symmetry_search */
    firn_helix_range twist_deg;     /* --helical_twist_min, _max, _inistep */
    firn_helix_range rise_angstrom; /* --helical_rise_min, _max, _inistep */
    double offset_step_angstrom;    /* --helical_offset_step; not positive for none */
    double sigma_distance;          /* --helical_sigma_distance; not positive for no smoothing */
    int start_count;                /* --helical_nstart */
    bool keep_tilt_prior;           /* --helical_keep_tilt_prior_fixed */
    const char *excluded_angstrom;  /* --helical_exclude_resols; NULL or "" for none */
} firn_helix_options;

/* The maps of a job. They are box_px^3 floats, x fastest, centred on voxel box_px / 2. */
typedef struct {
    int box_px;
    double pixel_angstrom;
    double diameter_angstrom; /* of the particle, with the default filled in */
    double edge_px;           /* of all masks */
} firn_helix_box;

/* Whether offsets follow the filament's frame and maps get helical symmetry. */
static inline bool firn_helix_has_symmetry(const firn_helix_options *options)
{
    return options->enabled && !options->ignore_symmetry;
}

/* The options as they are used and recorded: without symmetry, there is one asymmetric unit, no
 * search, and twist, rise and central share are 0; without a search, the limits are the initial
 * values. The other functions accept either form. */
firn_helix_options firn_helix_in_effect(const firn_helix_options *options);

/* The n of Cn or Dn. */
static inline int firn_helix_axial_fold(const firn_symmetry *symmetry)
{
    return symmetry->family == 'D' ? symmetry->order / 2 : symmetry->order;
}

/* The particle diameter where none is given. */
double firn_helix_default_diameter_angstrom(int box_px, double pixel_angstrom, double edge_px);

/* Checks the options of a helical job with 3D references. An error names the flag, its value and
 * what would fit. The rest of this library takes options that have passed. */
FIRN_NODISCARD firn_status firn_helix_check(const firn_helix_options *options,
                                            const firn_helix_box *box,
                                            const firn_symmetry *symmetry, double sigma_rot_deg,
                                            double sigma_tilt_deg, firn_error *err);

/* ---- What a helical job asks of a backend's transforms ---- */

/* Fills the asu_count - 1 screws of add_copies: the powers of the helix's screw from
 * -((asu_count - 1) / 2) upwards, less the identity. */
void firn_helix_screws(firn_helix helix, int asu_count, double pixel_angstrom, firn_screw *screws);

/* Fills gains, 0 to grid.reach, for firn_reference_filter.axial_gain. The text is pairs of
 * resolutions, the larger first, with commas between all numbers. The unpadded layers along z
 * that lie within a pair get 0, but the first and the last of them 1/2. Other text is an error. */
FIRN_NODISCARD firn_status firn_helix_axial_gains(const char *excluded_angstrom,
                                                  firn_volume_grid grid, double pixel_angstrom,
                                                  float *gains, firn_error *err);

#endif
