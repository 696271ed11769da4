"""The small jobs on which firn, RELION and the reference are compared."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from reference.state import Settings, parse_settings

from .edits import nothing
from .specimen import Specimen

COMMON = """--i particles.star --ref class1.mrc --ini_high 20 --incr_size 3 --ctf --norm --scale
    --zero_mask --flatten_solvent --healpix_order 1 --offset_range 2 --offset_step 2
    --random_seed 1 --keep_grey_scale --dont_check_norm --dont_combine_weights_via_disc
    --exhaustive"""
HALVES = "--auto_refine --split_random_halves --low_resol_join_halves 40"


@dataclass(frozen=True)
class Case:
    name: str
    specimen: Specimen
    flags: str = ""  # these override COMMON
    iterations: int = 1  # 0 for an auto-refinement to convergence
    without: str = ""  # flags of COMMON to leave out
    # RELION 3.1 is an oracle only with a magnification matrix, --zero_mask, one group in each
    # optics group, and no random split into classes.
    relion: bool = True
    not_in_relion: tuple[str, ...] = ()  # quantities that 3.1 defines otherwise
    map_leeway: float = 1  # a factor on the tolerance of maps, between two programs
    edit: Callable[[Path], object] = nothing  # applied to the specimen's files

    @property
    def words(self) -> list[str]:
        text = f"{COMMON} --particle_diameter {self.specimen.diameter:g}"
        text += f" --sym {self.specimen.symmetry} {self.flags}"
        if self.iterations:
            text += f" --{'auto_iter_max' if 'auto_refine' in text else 'iter'} {self.iterations}"
        flags = {flag.split()[0]: flag.split()[1:] for flag in text.split("--")[1:]}
        kept = [name for name in flags if f"--{name}" not in self.without.split()]
        return [word for name in kept for word in (f"--{name}", *flags[name])]

    @property
    def settings(self) -> Settings:
        return parse_settings(self.words)

    def with_flags(self, flags: str) -> "Case":
        return replace(self, flags=f"{self.flags} {flags}")

    def with_specimen(self, **changes: object) -> "Case":
        return replace(self, specimen=replace(self.specimen, **changes))

    def write(self, project: Path) -> Path:
        self.specimen.write(project)
        self.edit(project)
        return project


def small(**changes: object) -> Specimen:
    return replace(Specimen(count=24, symmetry="d2", optics=("magnified",)), **changes)


CASES = {
    case.name: case
    for case in (
        Case("global", small(symmetry="c1"), iterations=2),
        Case(
            "classes",
            small(classes=2, count=32),
            "--ref classes.star --tau2_fudge 4 --solvent_mask mask.mrc",
            iterations=2,
        ),
        Case(
            "local",
            small(symmetry="c2", classes=2, posed=True),
            "--ref classes.star --healpix_order 2 --sigma_ang 8",
            iterations=2,
        ),
        Case("halves", small(symmetry="c3", count=32), HALVES, iterations=2),
        Case("correlation", small(), "--firstiter_cc --offset_range 5", iterations=2),
        Case("aberrations", small(optics=("magnified", "aberrated")), iterations=2),
        Case("tilt_and_mtf", small(optics=("mtf", "tilted"))),
        Case(
            "premultiplied",
            small(optics=("premultiplied",)),
            not_in_relion=("SSNR", "size and resolution, absolute"),
        ),
        Case(
            "mixed_sizes",
            small(optics=("magnified", "finer", "smaller")),
            iterations=2,
            relion=False,
        ),
        Case("tilt_prior", small(posed=True, priors=True), "--sigma_tilt 8 --sigma_psi 12"),
        Case("rot_prior", small(posed=True, priors=True), "--sigma_rot 8"),
        Case("single_pass", small(), "--oversampling 0 --offset_range 5 --offset_step 1"),
        Case("oversampling_2", small(count=12), "--oversampling 2 --maxsig 5"),
        Case(
            "narrowed_search",
            small(symmetry="c4"),
            "--psi_step 25 --limit_tilt 30 --adaptive_fraction 0.99 --coarse_size 10",
        ),
        Case("limited_resolution", small(), "--strict_highres_exp 20 --fix_sigma_offset"),
        Case("unpadded", small(symmetry="t"), "--pad 1 --incr_size 10 --fix_sigma_noise"),
        Case("uncorrected", small(), "--ctf_uncorrected_ref --ctf_intact_first_peak", 2),
        Case("bare", small(), without="--ctf --norm --scale --flatten_solvent --ini_high"),
        Case(
            "noise_fill",
            small(optics=("plain", "plain"), micrographs=3, count=36),
            "--incr_size 10",
            iterations=2,
            without="--zero_mask",
            relion=False,
        ),
        Case(
            "class_split",
            small(optics=("plain",), classes=3, count=36),
            "--K 3 --firstiter_cc --tau2_fudge 4",
            iterations=3,
            relion=False,
        ),
        Case(
            "odd_box",
            small(optics=("plain",), box=21, symmetry="d3"),
            "--incr_size 10 --only_flip_phases",
            iterations=2,
            relion=False,
        ),
        Case("always_correlation", small(), "--always_cc", iterations=2, relion=False),
        Case(
            "convergence",
            small(box=20, pixel=5.0, symmetry="d3", contrast=1.0, count=40),
            f"{HALVES} --firstiter_cc --auto_local_healpix_order 2 --auto_ignore_angles",
            iterations=0,
        ),
    )
}

# For tests that need a job to run, whatever it computes.
TINY = Case(
    "tiny",
    small(box=16, pixel=6.0, optics=("plain",), micrographs=2),
    "--maxsig 20",
    without="--exhaustive",
)
