"""Small jobs with options that the reference does not model. RELION itself is their oracle."""

from .cases import HALVES, Case, small
from .edits import drop_column
from .filaments import Filaments

POSED = small(symmetry="c2", classes=2, posed=True, count=32)
UNSHIFTED = "--offset_range 0 --oversampling 0 --fix_sigma_offset"
# The radii are not whole pixels: RELION clears the voxels that lie exactly on them.
HELIX = "--helix --helical_outer_diameter 57 --maskedge 4 --sigma_tilt 8 --sigma_psi 10"
TUBE = f"{HELIX} --ignore_helical_symmetry"
SCREW = f"{HELIX} --helical_twist_initial 50 --helical_rise_initial 13"
SMOOTHED = f"{SCREW} --helical_sigma_distance 0.8 --firstiter_cc"
# In symmetry mode RELION turns the best offset by the psi of whichever sample led before the best.
# Its origins are the searched ones only under correlation, where a single sample counts.
ORIGINS = ("share of other poses",)
SEARCH = """--helical_symmetry_search --helical_twist_initial 47 --helical_twist_min 44
    --helical_twist_max 56 --helical_twist_inistep 2 --helical_rise_initial 12.5
    --helical_rise_min 12 --helical_rise_max 14 --helical_rise_inistep 0.1"""


def without_priors(project):
    """RELION 3.1 centres a local search on them, and RELION 5 and firn do not."""
    for label in ("AngleTiltPrior", "AnglePsiPrior"):
        drop_column("particles", label)(project)


_CASES = (
    Case("given_poses", POSED, "--ref classes.star --skip_align", 2),
    Case(
        "focused",
        POSED,
        "--ref classes.star --skip_align --solvent_mask lobe.mrc --tau2_fudge 20 --sym c1",
        2,
    ),
    Case("given_angles", POSED, "--ref classes.star --skip_rotate --offset_step 1 --offset 4", 2),
    Case("second_mask", small(), "--solvent_mask mask.mrc --solvent_mask2 lobe.mrc --no_norm"),
    Case("filtered_region", small(), "--lowpass_mask lobe.mrc --lowpass 30 --maskedge 3"),
    # Side views: near a pole RELION weighs a direction that is its neighbour's mate otherwise.
    Case(
        "relaxed",
        Filaments(symmetry="c3", posed=True),
        "--sym c1 --relax_sym c3 --sigma_ang 12",
        edit=without_priors,
    ),
    Case("relaxed_only", small(symmetry="c4", posed=True), "--sym c1 --relax_sym c4"),
    Case("bimodal", Filaments(), "--sigma_tilt 8 --sigma_psi 10 --bimodal_psi"),
    Case("top_views", small(), "--limit_tilt -40 --strict_lowres_exp 40"),
    # Iterative gridding amplifies rounding errors where views are sparse or there is no signal.
    Case(
        "gridding",
        small(classes=2, count=100, posed=True),
        "--ref classes.star --skip_align --dont_skip_gridding",
        without="--ini_high",
        map_leeway=5,
    ),
    Case("gridded_halves", small(), f"{HALVES} --dont_skip_gridding", map_leeway=5),
    Case(
        "coarsened",
        small(classes=2, contrast=0.05, count=12),
        """--ref classes.star --healpix_order 2 --offset_step 1 --maxsig 20
        --allow_coarser_sampling""",
    ),
    Case(
        "hastened",
        small(count=32, contrast=1),
        f"{HALVES} --healpix_order 0 --auto_ignore_angles --auto_resol_angles "
        "--ini_high 24 --particle_diameter 80",
        2,
    ),
    Case("flipped", small(optics=("magnified", "tilted")), "--ctf_phase_flipped --no_scale"),
    # RELION takes a shift as a fraction of the first group's box, whatever the image's.
    Case("smaller_box", small(optics=("magnified", "smaller")), UNSHIFTED),
    Case(
        "tube",
        Filaments(classes=2, symmetry="c3"),
        f"{TUBE} --ref classes.star --helical_inner_diameter 17 --helical_keep_tilt_prior_fixed",
        2,
    ),
    Case("local_tube", Filaments(posed=True), f"{TUBE} --sigma_rot 12", 2),
    Case("known_polarity", Filaments(flip_ratio=0.005), f"{TUBE} --solvent_mask mask.mrc"),
    Case("likely_polarity", Filaments(flip_ratio=0.2, contrast=0.1), TUBE, relion=False),
    Case(
        "screw",
        Filaments(),
        f"""{SCREW} --helical_nr_asu 3 --helical_z_percentage 0.4 --helical_inner_diameter 17
        --helical_offset_step 3 --firstiter_cc""",
        2,
        not_in_relion=ORIGINS,
    ),
    Case("dihedral_screw", Filaments(symmetry="d2"), f"{SCREW} --helical_nr_asu 2 --firstiter_cc"),
    Case(
        "local_screw",
        Filaments(posed=True),
        f"{SCREW} --sigma_rot 12 --firstiter_cc",
        2,
        not_in_relion=ORIGINS,
    ),
    Case("given_screw", Filaments(posed=True), f"{SCREW} --skip_align"),
    Case(
        "excluded_band",
        Filaments(count=10),
        f"{TUBE} --helical_exclude_resols 40,22",
        not_in_relion=("signal spectra", "SSNR", "completeness, absolute", "maps"),
    ),
    Case(
        "screw_search", Filaments(contrast=1), f"{SCREW} {SEARCH} --firstiter_cc", 2, relion=False
    ),
    Case("smoothing", Filaments(), SMOOTHED),
    # RELION adds a turn to the twist of the strands, where firn takes the nearest to zero.
    Case("eight_starts", Filaments(), f"{SMOOTHED} --helical_nstart 8", relion=False),
    Case(
        "screw_halves",
        Filaments(count=40, posed=True),
        f"{SCREW} {HALVES} --auto_local_healpix_order 1 --helical_keep_tilt_prior_fixed",
        not_in_relion=ORIGINS,
    ),
)
OPTIONS = {case.name: case.with_flags("--perturb 0") for case in _CASES}
