"""One run of one job, and the measures that jobs share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.alignment import frequencies
from bench.formats import Array, Table, read_mrc, read_star
from bench.score import Figures, shell_correlation

from .datasets import BOX, DataSet, sphere
from .machine import Machine


@dataclass(frozen=True)
class Run:
    """Programs start in `folder`, which holds the data set, and write into its subfolder `out`."""

    machine: Machine
    layout: str
    seed: int
    dataset: DataSet
    folder: Path
    out: str

    def firn(self, name: str, flags: str) -> None:
        """The program under test, in this run's layout."""
        self._execute(self.machine.command(name, flags, self.layout))

    def prepare(self, name: str, flags: str) -> None:
        """Any other program, always serial."""
        self._execute(self.machine.command(name, flags))

    def _execute(self, command: list[str]) -> None:
        self.machine.execute(command, self.folder, self.output("log.txt"))

    def output(self, name: str) -> Path:
        return self.folder / self.out / name

    def true_map(self) -> Array:
        return read_mrc(self.folder / "truth_1.mrc")

    def true_particles(self) -> Table:
        return read_star(self.folder / "truth.star")["particles"]

    def images(self, table: Path) -> Array:
        names = [name.split("@") for name in read_star(table)["particles"]["rlnImageName"]]
        stacks = {stack: read_mrc(self.folder / stack) for stack in {name[1] for name in names}}
        return np.array([stacks[stack][int(number) - 1] for number, stack in names])


@dataclass(frozen=True)
class Job:
    measure: Callable[[Run], Figures]
    dataset: DataSet
    layouts: tuple[str, ...]


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def relative_error(found: Array, truth: Array) -> float:
    return rms(found - truth) / rms(truth)


def map_error(found: Array, truth: Array) -> float:
    """Below Nyquist, where the programs work."""
    inside = np.linalg.norm(frequencies(BOX, 3), axis=-1) < BOX // 2 - 1
    difference, whole = (np.abs(np.fft.rfftn(v)[inside]) for v in (found - truth, truth))
    return rms(difference) / rms(whole)


def fsc_deficit(found: Array, truth: Array, shells: int = BOX // 2) -> float:
    """1 less the mean FSC within a sphere. Filters and the grey scale hardly change it."""
    return float(1 - shell_correlation(found * sphere(0.45), truth * sphere(0.45))[:shells].mean())


def map_figures(path: Path, truth: Array) -> Figures:
    found = read_mrc(path)
    return {"fsc_deficit": fsc_deficit(found, truth), "map_error": map_error(found, truth)}


def ctf_figures(path: Path, truth_path: Path) -> Figures:
    def values(blocks: dict[str, Table]) -> tuple[Array, Array]:
        particles, optics = blocks["particles"], blocks["optics"]
        defocus = np.mean([particles[f"rlnDefocus{axis}"].astype(float) for axis in "UV"], axis=0)
        tilt = np.array([optics[f"rlnBeamTilt{axis}"].astype(float) for axis in "XY"])
        return defocus[np.argsort(particles["rlnImageName"])], tilt

    (defocus, tilt), (true_defocus, true_tilt) = (values(read_star(p)) for p in (path, truth_path))
    return {
        "defocus_error_A": rms(defocus - true_defocus),
        "beam_tilt_error_mrad": float(np.linalg.norm(tilt - true_tilt)),
    }
