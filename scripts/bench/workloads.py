"""The benchmark's data sets and the command line run on each."""

from __future__ import annotations

from dataclasses import dataclass, replace

from . import experiments
from .specimens import BARREL, FILAMENT, RATCHET, RIBOSOME, TRIMER, TUBE, Specimen


@dataclass(frozen=True)
class Data:
    specimen: Specimen | experiments.Experiment
    states: int
    particles: int
    box: int
    angpix: float
    diameter: float
    snr: float  # signal variance over noise variance, over the whole box
    symmetry: str = "C1"
    empty: float = 0  # share of the images that hold only noise
    intact_first_peak: bool = False  # the reference is as a job with that flag would leave it
    shares: tuple[float, ...] = ()  # of the states; equal if not given
    signal_spread: float = 0  # deviation of the logarithm of each particle's signal
    half_floats: bool = False
    tilts: int = 0  # images of each particle in a tilt series; the snr is then that of the first

    @property
    def simulated(self) -> bool:
        return isinstance(self.specimen, Specimen)

    @property
    def helical(self) -> bool:
        return isinstance(self.specimen, Specimen) and self.specimen.helical

    @property
    def name(self) -> str:
        name = self.specimen.name + (f"-{self.tilts}tilts" if self.tilts else "")
        return f"{name}-{self.states}-{self.particles}-{self.box}-{self.snr:g}-{self.empty:g}"


@dataclass(frozen=True)
class Workload:
    data: Data
    flags: str
    on_gpu: bool = False

    @property
    def splits_halves(self) -> bool:
        return "--split_random_halves" in self.flags

    @property
    def makes_initial_model(self) -> bool:
        return "--denovo_3dref" in self.flags

    def scaled(self, factor: float) -> Workload:
        """The experimental sets have a fixed size."""
        if not self.data.simulated:
            return self
        particles = max(1, round(self.data.particles * factor))
        return replace(self, data=replace(self.data, particles=particles))


BASIC = "--dont_combine_weights_via_disc --ctf --flatten_solvent --zero_mask --oversampling 1"
ALIGN = f"{BASIC} --pad 2 --norm --scale --offset_range 5 --offset_step 2"
CLASS2D = f"{ALIGN} --tau2_fudge 2 --psi_step 12 --iter 10"
# The line of RELION's GUI, but for half its iterations and without --auto_sampling.
INITIAL_MODEL = (
    f"{BASIC} --grad --denovo_3dref --iter 100 --K 1 --pad 1 --healpix_order 1 --offset_range 6"
    " --offset_step 2 --tau2_fudge 4"
)
COMMON = f"{ALIGN} --ref reference.mrc --healpix_order 2"
CLASS3D = f"{COMMON} --firstiter_cc --ini_high 40 --tau2_fudge 4"
AUTO = (
    f"{COMMON} --firstiter_cc --auto_refine --split_random_halves --auto_local_healpix_order 4"
    " --low_resol_join_halves 40"
)
REFINE = f"{AUTO} --ini_high 40"
AUTO_CLASSIFY = "--ref reference.mrc --ini_high 40 --ctf --auto_classify"
# Classification that is handed the true maps and poses: more than a search for states could know.
FROM_TRUTH = (
    f"{BASIC} --pad 2 --norm --scale --i truth.star --ref truths.star --skip_align --tau2_fudge 4"
    " --iter 6"
)
PRIORS = "--helix --helical_keep_tilt_prior_fixed --sigma_tilt 5 --sigma_psi 3.33333 --sigma_rot 0"
CLASSIFY_TUBES = (
    f"{COMMON} {PRIORS} --ini_high 40 --skip_gridding --ctf_intact_first_peak --tau2_fudge 4 --K 3"
    " --helical_inner_diameter 390 --helical_outer_diameter 520 --ignore_helical_symmetry --iter 12"
)
REFINE_FILAMENT = (
    f"{AUTO} {PRIORS} --ini_high 20 --helical_outer_diameter 190 --helical_nr_asu 1"
    " --helical_z_percentage 0.3 --helical_twist_initial 65.5 --helical_rise_initial 14.2"
    " --helical_symmetry_search --helical_twist_min 64.5 --helical_twist_max 67"
    " --helical_rise_min 13.3 --helical_rise_max 14.9"
)

BETAGAL = Data(experiments.BETAGAL, 1, 720, 64, 3.54, 200, float("nan"), "D2")
SMALL_MIXTURE = Data(RIBOSOME, 3, 900, 64, 6.0, 300, 0.3)
MIXTURE = Data(RIBOSOME, 4, 5000, 256, 1.5, 300, 0.03)
SINGLE = replace(MIXTURE, states=1)
TUBES = Data(TUBE, 3, 1200, 96, 8.0, 600, 0.2, "C14", intact_first_peak=True)
FERRITIN = Data(experiments.APOFERRITIN, 1, 1366, 64, 3.0, 144, float("nan"), "O")
SHARES = (0.35, 0.25, 0.2, 0.1, 0.06, 0.04)
STATES = Data(RIBOSOME, 6, 30000, 128, 3.0, 300, 0.1, empty=0.15, shares=SHARES, signal_spread=0.2)
FEW_STATES = replace(STATES, particles=5000, box=48, angpix=8.0, snr=0.8)
ONE_STATE = replace(FEW_STATES, states=1, shares=(1.0,))
MOTION = Data(RATCHET, 9, 3000, 64, 6.0, 300, 0.08, shares=(1 / 9,) * 9, signal_spread=0.2)
# The sizes of EMPIAR-10028, on which RELION is usually timed, and of EMPIAR-10097.
RIBOSOMES = replace(
    STATES,
    particles=105000,
    box=360,
    angpix=1.34,
    diameter=360,
    snr=0.03,
    empty=0,
    half_floats=True,
)
TRIMERS = Data(TRIMER, 1, 130000, 256, 1.31, 180, 0.005, "C3", signal_spread=0.2, half_floats=True)
TILTED = Data(RIBOSOME, 1, 20000, 96, 4.0, 300, 0.01, half_floats=True, tilts=41)
FEW_TILTED = replace(TILTED, particles=300, box=48, angpix=8.0, snr=0.05, tilts=21)
TOMOGRAMS = "--tomograms tomograms.star"
CLASSIFY_TILTED = f"{TOMOGRAMS} {CLASS3D.replace('fudge 4', 'fudge 1')} --K 3 --iter 10"

WORKLOADS = {
    "full-refine": Workload(RIBOSOMES, REFINE, on_gpu=True),
    "full-small": Workload(TRIMERS, f"{AUTO} --ini_high 20", on_gpu=True),
    "full-class3d": Workload(
        RIBOSOMES, f"{CLASS3D.replace('high 40', 'high 60')} --K 6 --iter 25", on_gpu=True
    ),
    "full-class2d": Workload(
        RIBOSOMES, f"{ALIGN} --tau2_fudge 2 --psi_step 6 --K 200 --iter 25", on_gpu=True
    ),
    "gpu-states": Workload(STATES, f"{CLASS3D} --K 8 --iter 25", on_gpu=True),
    "gpu-states-fine": Workload(
        STATES, f"{CLASS3D.replace('order 2', 'order 3')} --K 12 --iter 10", on_gpu=True
    ),
    "cpu-states": Workload(FEW_STATES, f"{CLASS3D} --K 8 --iter 25"),
    "full-states-auto": Workload(RIBOSOMES, AUTO_CLASSIFY, on_gpu=True),
    "gpu-states-auto": Workload(STATES, AUTO_CLASSIFY, on_gpu=True),
    "cpu-states-auto": Workload(FEW_STATES, AUTO_CLASSIFY),
    "cpu-one-state-auto": Workload(ONE_STATE, AUTO_CLASSIFY),
    "full-states-ceiling": Workload(RIBOSOMES, f"{FROM_TRUTH} --ini_high 8", on_gpu=True),
    "gpu-states-ceiling": Workload(STATES, f"{FROM_TRUTH} --ini_high 10", on_gpu=True),
    "cpu-states-ceiling": Workload(FEW_STATES, f"{FROM_TRUTH} --ini_high 20"),
    "cpu-motion-ceiling": Workload(MOTION, f"{FROM_TRUTH} --ini_high 14 --iter 1"),
    "cpu-motion": Workload(MOTION, REFINE),
    "real-ferritin": Workload(FERRITIN, f"{AUTO} --ini_high 20"),
    "real-refine": Workload(BETAGAL, REFINE),
    "real-initial": Workload(BETAGAL, INITIAL_MODEL),
    "cpu-class2d": Workload(SMALL_MIXTURE, f"{CLASS2D} --K 12"),
    "cpu-initial": Workload(replace(SMALL_MIXTURE, states=1, particles=3000), INITIAL_MODEL),
    "cpu-class3d": Workload(SMALL_MIXTURE, f"{CLASS3D} --K 3 --iter 10"),
    "cpu-refine": Workload(Data(BARREL, 1, 1000, 96, 2.8, 220, 0.05, "D7"), REFINE),
    "cpu-tube": Workload(TUBES, CLASSIFY_TUBES),
    "cpu-filament": Workload(Data(FILAMENT, 1, 1000, 80, 4.0, 280, 0.1), REFINE_FILAMENT),
    "cpu-tomo": Workload(FEW_TILTED, f"{TOMOGRAMS} {REFINE}"),
    "cpu-tomo-class3d": Workload(replace(FEW_TILTED, states=3), CLASSIFY_TILTED),
    "gpu-tomo": Workload(TILTED, f"{TOMOGRAMS} {REFINE}", on_gpu=True),
    "gpu-tomo-class3d": Workload(replace(TILTED, states=3), CLASSIFY_TILTED, on_gpu=True),
    "gpu-class2d": Workload(MIXTURE, f"{CLASS2D} --K 50", on_gpu=True),
    "gpu-class3d": Workload(MIXTURE, f"{CLASS3D} --K 4 --iter 12", on_gpu=True),
    "gpu-refine": Workload(SINGLE, REFINE, on_gpu=True),
    "gpu-tube": Workload(
        replace(TUBES, particles=4000, box=256, angpix=3.0, snr=0.04), CLASSIFY_TUBES, on_gpu=True
    ),
    "gpu-weak": Workload(
        replace(MIXTURE, snr=0.01, empty=0.3), f"{CLASS3D} --K 4 --iter 12", on_gpu=True
    ),
    "gpu-large-box": Workload(
        replace(SINGLE, box=512, angpix=0.75, snr=0.0075), REFINE, on_gpu=True
    ),
}
