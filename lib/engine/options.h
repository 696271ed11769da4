/* What a refinement asks of the engine, whatever its methods.
 *
 * Most fields come from the flag that is named beside them; docs/options.md describes those. A
 * length or a resolution that was not given is 0. Methods may change the engine's own copy when
 * they are added. */
#ifndef FIRN_ENGINE_OPTIONS_H
#define FIRN_ENGINE_OPTIONS_H

#include <stdbool.h>

typedef struct {
    int iteration_count; /* --iter */
    int thread_count;    /* --j */

    /* Model and masks. */
    bool from_scratch;               /* the job began without --ref */
    double tau2_fudge;               /* --tau2_fudge */
    double initial_lowpass_angstrom; /* --ini_high */
    bool first_iteration_cc;         /* --firstiter_cc */
    bool always_cc;                  /* --always_cc */
    int mask_edge_px;                /* --maskedge, with its default filled in */
    bool zero_mask;                  /* --zero_mask */
    bool flatten_solvent;            /* --flatten_solvent */
    double lowpass_angstrom;         /* --lowpass */
    bool center_classes;             /* --center_classes */
    bool iterative_gridding;         /* --dont_skip_gridding */
    int padding;                     /* --pad: 1, 2 or 3 */

    /* Corrections. */
    bool ctf_uncorrected_reference; /* --ctf_uncorrected_ref; false without --ctf */
    bool correct_norm;              /* --norm, and not --no_norm */
    bool correct_scale;             /* --scale, and not --no_scale */
    bool fix_sigma_noise;           /* --fix_sigma_noise */
    bool fix_sigma_offset;          /* --fix_sigma_offset */

    /* Search. Steps are those before oversampling. */
    int healpix_order;      /* --healpix_order */
    double psi_step_deg;    /* --psi_step; 0 for its default */
    double offset_range_px; /* --offset_range; may be 0 */
    double offset_step_px;  /* --offset_step */
    double offset_range_x_angstrom,
        offset_range_y_angstrom;   /* --offset_range_x, _y: both or none */
    int oversampling;              /* --oversampling: 0, 1 or 2; 0 with skip_rotate */
    double adaptive_fraction;      /* --adaptive_fraction */
    int max_significant;           /* --maxsig; 0 for no cap */
    double perturbation;           /* --perturb; 0 with skip_rotate */
    bool local_search;             /* some sigma below is positive */
    double sigma_rot_deg;          /* --sigma_rot or --sigma_ang; 0 leaves the angle free */
    double sigma_tilt_deg;         /* --sigma_tilt or --sigma_ang */
    double sigma_psi_deg;          /* --sigma_psi or --sigma_ang */
    bool bimodal_psi;              /* --bimodal_psi */
    int relax_order;               /* --relax_sym Cn: n, or 0; implies local_search */
    bool exhaustive;               /* --exhaustive */
    bool skip_align;               /* --skip_align */
    bool skip_rotate;              /* --skip_rotate or --skip_align */
    bool skip_maximize;            /* --skip_maximize */
    bool fast_subsets;             /* --fast_subsets */
    double tilt_limit_deg;         /* --limit_tilt; off unless its magnitude is below 90 */
    double highres_limit_angstrom; /* --strict_highres_exp */
    double lowres_limit_angstrom;  /* --strict_lowres_exp */
    int coarse_size_px;            /* --coarse_size: even; 0 for no cap */
    int size_increment;            /* --incr_size, in shells */

    /* How the sampling changes. At most one of the first two is set. */
    bool allow_coarser_sampling;  /* --allow_coarser_sampling */
    bool auto_sampling;           /* --auto_sampling: finer whenever the resolution stalls */
    int auto_local_healpix_order; /* --auto_local_healpix_order */
    bool auto_ignore_angles;      /* --auto_ignore_angles */
    bool auto_resolution_angles;  /* --auto_resol_angles */
    double finest_step_deg;       /* --maximum_angular_sampling: a step below it is fine enough */
    double coarsest_step_deg;     /* --minimum_angular_sampling: a step above it never is */
    bool keeps_sigma_tilt;        /* a search that turns local keeps the given width in tilt */

    /* No flag sets these; methods do. */
    bool stays_global;           /* automatic sampling stops short of the local order */
    bool resolution_may_recover; /* the resolution lies beyond a dip in the SSNR, if it recovers */
    int size_limit_px, alignment_limit_px; /* of the current and the alignment size; 0 for none */
    double tube_radius_angstrom; /* images are also masked to a band along their psi; 0 for none */
} firn_engine_options;

#endif
