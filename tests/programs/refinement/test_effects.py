"""The compared jobs depend on each option and optics value, so that none can be ignored unseen."""

from dataclasses import replace

import pytest

from support import comparison, jobs
from support.cases import CASES
from support.edits import drop_column
from support.options import OPTIONS

# By case: the options without which it has another result.
DECISIVE = {
    "global": "ini_high incr_size ctf norm zero_mask flatten_solvent particle_diameter",
    "classes": "tau2_fudge solvent_mask sym",
    "local": "sigma_ang",
    "halves": "low_resol_join_halves",
    "correlation": "firstiter_cc",
    "aberrations": "scale",
    "tilt_prior": "sigma_tilt sigma_psi",
    "rot_prior": "sigma_rot healpix_order",
    "single_pass": "oversampling offset_range offset_step",
    "oversampling_2": "maxsig",
    "narrowed_search": "psi_step limit_tilt adaptive_fraction coarse_size",
    "limited_resolution": "strict_highres_exp fix_sigma_offset",
    "unpadded": "pad fix_sigma_noise",
    "uncorrected": "ctf_uncorrected_ref ctf_intact_first_peak",
    "odd_box": "only_flip_phases",
    "always_correlation": "always_cc",
    "given_poses": "skip_align",
    "focused": "solvent_mask",
    "given_angles": "skip_rotate offset",
    "second_mask": "solvent_mask2 no_norm",
    "filtered_region": "lowpass_mask maskedge",
    "relaxed": "relax_sym",
    "bimodal": "bimodal_psi",
    "top_views": "limit_tilt strict_lowres_exp perturb",
    "gridding": "dont_skip_gridding",
    "coarsened": "allow_coarser_sampling",
    "hastened": "auto_ignore_angles auto_resol_angles",
    "flipped": "ctf_phase_flipped no_scale",
    "tube": "helical_inner_diameter helical_keep_tilt_prior_fixed",
    "screw": """helical_twist_initial helical_nr_asu helical_z_percentage helical_offset_step
        helical_inner_diameter""",
    "excluded_band": "helical_exclude_resols",
    "screw_search": "helical_symmetry_search",
    "smoothing": "helical_sigma_distance",
    "eight_starts": "helical_nstart",
    "screw_halves": "auto_local_healpix_order",
}
# By case: block and label of the columns without which it has another result.
COLUMNS = {
    "aberrations": """optics/EvenZernike optics/OddZernike optics/MagMat01 particles/PhaseShift
        particles/CtfBfactor particles/CtfScalefactor""",
    "tilt_and_mtf": "optics/BeamTiltX optics/BeamTiltY optics/MtfFileName",
    "premultiplied": "optics/CtfDataAreCtfPremultiplied",
    "tilt_prior": "particles/AngleTiltPrior particles/AnglePsiPrior particles/NormCorrection",
    "known_polarity": "particles/AnglePsiFlipRatio",
}


def pairs(table):
    return [(name, item) for name, items in table.items() for item in items.split()]


@pytest.mark.parametrize(("name", "flag"), pairs(DECISIVE))
def test_an_option_has_an_effect(projects, usual_run, name, flag):
    case = (CASES | OPTIONS)[name]
    words = replace(case, without=f"{case.without} --{flag}").words
    run = jobs.run_firn(projects(name), f"without_{flag}", words).succeeded()
    assert comparison.job_violations(case, run, usual_run(name))


@pytest.mark.parametrize(("name", "column"), pairs(COLUMNS))
def test_a_column_has_an_effect(tmp_path, usual_run, name, column):
    case = replace((CASES | OPTIONS)[name], iterations=1)
    drop_column(*column.split("/"))(case.write(tmp_path))
    run = jobs.run_firn(tmp_path, "job", case.words).succeeded()
    assert comparison.job_violations(case, run, usual_run(name))
