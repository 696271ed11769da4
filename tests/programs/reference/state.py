"""What an iteration starts from and what it yields."""

import argparse
from dataclasses import dataclass

import numpy as np

from .geometry import orientation_distance
from .optics import CtfMode, Defocus, Optics

Settings = argparse.Namespace

SWITCHES = """ctf ctf_intact_first_peak ctf_phase_flipped only_flip_phases ctf_uncorrected_ref norm
    no_norm scale no_scale zero_mask flatten_solvent firstiter_cc always_cc fix_sigma_noise
    fix_sigma_offset split_random_halves auto_refine auto_ignore_angles auto_resol_angles"""
DEFAULTS = {
    "ref": "",
    "K": 1,
    "sym": "c1",
    "pad": 2,
    "random_seed": 0,
    "tau2_fudge": 1.0,
    "ini_high": 0.0,
    "particle_diameter": 0.0,
    "maskedge": 5,
    "solvent_mask": "",
    "offset": 10.0,
    "oversampling": 1,
    "adaptive_fraction": 0.999,
    "maxsig": 0,
    "coarse_size": 0,
    "incr_size": 10,
    "strict_highres_exp": 0.0,
    "sigma_ang": 0.0,
    "sigma_rot": 0.0,
    "sigma_tilt": 0.0,
    "sigma_psi": 0.0,
    "auto_local_healpix_order": 4,
    "low_resol_join_halves": 0.0,
}


def parse_settings(words: list[str]) -> Settings:
    """The flags that the reference knows, as attributes. The sampling file gives the grid."""
    settings = Settings(**{name: f"--{name}" in words for name in SWITCHES.split()}, **DEFAULTS)
    for flag, value in zip(words, words[1:], strict=False):
        if flag.startswith("--") and flag[2:] in DEFAULTS:
            setattr(settings, flag[2:], type(DEFAULTS[flag[2:]])(value))
    settings.norm &= not settings.no_norm
    settings.scale &= not settings.no_scale
    settings.ctf_mode = CtfMode(
        settings.ctf,
        settings.ctf_intact_first_peak,
        settings.ctf_phase_flipped,
        settings.only_flip_phases,
    )
    return settings


@dataclass(frozen=True)
class Particle:
    row: int
    name: str
    image: np.ndarray
    optics_group: int
    group: int
    half: int
    defocus: Defocus
    angles: np.ndarray
    origin: np.ndarray  # angstrom
    prior_angles: np.ndarray
    prior_origin: np.ndarray
    norm: float
    class_index: int
    best_weight: float
    significant_count: int
    log_likelihood: float


def same_poses(first: list[Particle], second: list[Particle], symmetry: str) -> np.ndarray:
    """Whether class, orientation and origin agree, to the precision of a STAR file."""

    def both(name: str) -> list[np.ndarray]:
        return [np.array([getattr(p, name) for p in particles]) for particles in (first, second)]

    same = orientation_distance(*both("angles"), symmetry) < 0.01
    same &= np.abs(np.subtract(*both("origin"))).max(axis=1) < 0.001
    return same & np.equal(*both("class_index"))


@dataclass(frozen=True)
class Reference:
    """One class of one half set. Spectra are by shell."""

    volume: np.ndarray
    weight: float
    direction_weights: np.ndarray
    ssnr: np.ndarray
    tau2: np.ndarray
    sigma2: np.ndarray
    fsc: np.ndarray
    completeness: np.ndarray
    mean_offset: np.ndarray  # of a 2D class


@dataclass(frozen=True)
class Model:
    """One half set, or all particles."""

    box: int
    pixel: float
    classes: list[Reference]
    noise: np.ndarray  # [optics group, shell]
    scales: np.ndarray  # by group
    norm_average: float
    sigma_offset: float
    resolution_shell: int
    current_size: int
    log_likelihood: float
    average_pmax: float

    @property
    def rank(self) -> int:
        return self.classes[0].volume.ndim


@dataclass(frozen=True)
class State:
    iteration: int
    optics: list[Optics]
    particles: list[Particle]
    models: list[Model]
    size_increment: int
    high_fsc_at_limit: bool
    unfiltered_halves: tuple[np.ndarray, ...] = ()  # after the last iteration of auto-refinement
