"""The small data sets of the regression runs. firn_simulate makes them, always from one seed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.formats import Array, read_star, write_mrc, write_star
from bench.geometry import ANGLES, ORIGINS
from bench.specimens import PHANTOM, SCREW
from bench.workloads import Data

from .machine import Machine

DATA = Path(__file__).resolve().parents[2] / "data"
BOX = 32
TWIST_DEG, RISE_A = 66, 14


@dataclass(frozen=True)
class DataSet:
    name: str
    data: Data
    flags: str
    per_micrograph: int = 50


SINGLE = DataSet(
    "single", Data(PHANTOM, 1, 300, BOX, 4, 100, 0.2, "C4"), "--micrographs --optics_groups 2"
)
MIXTURE = DataSet("mixture", Data(PHANTOM, 2, 300, BOX, 4, 100, 0.4, "C4"), "")
STRONG = DataSet("strong", Data(PHANTOM, 1, 400, BOX, 4, 100, 0.5, "C4"), "")
CLEAN = DataSet("clean", Data(PHANTOM, 1, 20, BOX, 4, 100, 1), "--noise none --no_ctf")
HELIX = DataSet(
    "helix",
    Data(SCREW, 1, 120, BOX, 4, 116, 0.4),
    f"--helical_rise {RISE_A} --helical_twist {TWIST_DEG} --per_filament 10",
)
MEMBRANE = DataSet("membrane", Data(PHANTOM, 1, 300, BOX, 5, 135, 0.2), "--belt 44")
ABERRATED = DataSet(
    "aberrated",
    Data(PHANTOM, 1, 200, BOX, 1.6, 42, 0.4, "D2"),
    "--map specimen.mrc --ref_lowpass 5 --defocus_error 300 --beam_tilt 1.5 --hide_optics",
)
MOVING = DataSet("moving", Data(PHANTOM, 1, 200, BOX, 4, 110, 2), "--motion 40")
SERIES = "--tilts 9 --tilt_step 12 --micrographs"
TILTS = DataSet("tilts", Data(PHANTOM, 1, 60, BOX, 4, 100, 0.3, "C4", tilts=9), SERIES, 15)
CLEAN_TILTS = DataSet(
    "clean_tilts",
    Data(PHANTOM, 1, 6, BOX, 4, 100, 1, tilts=9),
    f"{SERIES} --noise none",
    per_micrograph=1,
)


def sphere(share: float) -> Array:
    """A soft mask that ends at this share of the box from its middle."""
    radius = np.sqrt(((np.indices((BOX,) * 3) - BOX // 2) ** 2).sum(0))
    return np.asarray(np.clip((share * BOX - radius) / (0.1 * BOX), 0, 1))


def simulate(dataset: DataSet, machine: Machine, folder: Path) -> None:
    """Adds sphere.mrc, a mask, and posed.star: the particles with true poses and half sets."""
    data = dataset.data
    write_mrc(folder / "sphere.mrc", sphere(0.45), data.angpix)
    if dataset is ABERRATED:
        # Detail up to Nyquist lets few images show their CTFs. NumPy never changes RandomState.
        specimen = np.random.RandomState(1).normal(size=(BOX,) * 3) * sphere(0.35)
        write_mrc(folder / "specimen.mrc", specimen, data.angpix)
    flags = (
        f"--o . --particles {data.particles} --classes {data.states} --box {BOX} --snr {data.snr}"
        f" --angpix {data.angpix} --sym {data.symmetry} --per_micrograph {dataset.per_micrograph}"
        " --shift 1"
    )
    command = machine.command("simulate", f"{flags} {dataset.flags}")
    machine.execute(command, folder, folder / "simulate.out")

    blocks, truth = (read_star(folder / name) for name in ("particles.star", "truth.star"))
    labels = [*ANGLES, *ORIGINS, *(["rlnOriginZAngst"] if data.tilts else [])]
    blocks["particles"] |= {label: truth["particles"][label] for label in labels}
    blocks["particles"]["rlnRandomSubset"] = 1 + np.arange(data.particles) % 2
    write_star(folder / "posed.star", blocks)
