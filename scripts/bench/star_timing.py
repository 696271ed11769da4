"""How long firn takes to read, write and load a large particle file."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .datasets import BenchmarkError, in_own_process
from .formats import loop_heading
from .jobs import split_command
from .score import Figures

PARTICLES = 1_000_000
PER_MICROGRAPH = 200

OPTICS = {
    "rlnOpticsGroup": "1",
    "rlnImagePixelSize": "1.1",
    "rlnImageSize": "256",
    "rlnVoltage": "300",
    "rlnSphericalAberration": "2.7",
    "rlnAmplitudeContrast": "0.1",
}
# The 26 columns of a refined set, with the ranges of their values.
NAMES = ["rlnImageName", "rlnMicrographName"]
INTEGERS = {
    "rlnOpticsGroup": (1, 2),
    "rlnClassNumber": (1, 5),
    "rlnGroupNumber": (1, 5000),
    "rlnNrOfSignificantSamples": (1, 300),
    "rlnRandomSubset": (1, 3),
}
REALS = {
    "rlnCoordinateX": (0, 5760),
    "rlnCoordinateY": (0, 4092),
    "rlnAutopickFigureOfMerit": (0, 20),
    "rlnCtfMaxResolution": (3, 6),
    "rlnCtfFigureOfMerit": (0, 0.3),
    "rlnDefocusU": (8000, 25000),
    "rlnDefocusV": (8000, 25000),
    "rlnDefocusAngle": (-90, 90),
    "rlnCtfBfactor": (0, 0),
    "rlnCtfScalefactor": (1, 1),
    "rlnPhaseShift": (0, 0),
    "rlnAngleRot": (-180, 180),
    "rlnAngleTilt": (0, 180),
    "rlnAnglePsi": (-180, 180),
    "rlnOriginXAngst": (-10, 10),
    "rlnOriginYAngst": (-10, 10),
    "rlnNormCorrection": (0.5, 0.9),
    "rlnLogLikeliContribution": (2e5, 3e5),
    "rlnMaxValueProbDistribution": (0, 1),
}


def as_relion_writes(value: float) -> str:
    style = "e" if value and not 0.001 <= abs(value) <= 100000 else "f"
    return f"{value:12.{5 if value < 0 else 6}{style}}"


def write_particles(path: Path, count: int) -> None:
    """The numbers repeat after 20,011 rows, which keeps Python quick."""
    rng = np.random.default_rng(1)
    period = min(count, 20011)
    columns = [[f"{v:12d}" for v in rng.integers(*ends, period)] for ends in INTEGERS.values()]
    columns += [
        [as_relion_writes(v) for v in rng.uniform(*ends, period)] for ends in REALS.values()
    ]
    numbers = [" ".join(row) for row in zip(*columns, strict=True)]
    with path.open("w") as file:
        file.write(loop_heading("optics", list(OPTICS)) + " ".join(OPTICS.values()) + "\n")
        file.write(loop_heading("particles", [*NAMES, *INTEGERS, *REALS]))
        for row in range(count):
            micrograph, slot = divmod(row, PER_MICROGRAPH)
            name = f"Movies/20240101_{micrograph:05d}_frameImage"
            file.write(
                f"{slot + 1:06d}@Extract/job012/{name}.mrcs MotionCorr/job002/{name}.mrc"
                f" {numbers[row % period]} \n"
            )


def time_star(work: Path, scale: float) -> Figures:
    """The file is read from the page cache. The wall time of writing includes the disk's flush."""
    command = split_command("firn_star_timing")
    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        path = Path(folder) / "in.star"
        in_own_process(write_particles, path, max(1, round(PARTICLES * scale)))
        with path.open() as file:
            os.fsync(file.fileno())  # so that the disk is idle again
        timing = subprocess.run(
            [*command, "--i", "in.star", "--o", "out.star"],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        if timing.returncode:
            raise BenchmarkError(timing.stderr.strip())
        return {"file_MB": path.stat().st_size / 1e6, **json.loads(timing.stdout)}
