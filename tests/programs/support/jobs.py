"""Runs firn or RELION in a project folder, as RELION's pipeliner would."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

SOURCE_ROOT = Path(__file__).resolve().parents[3]
# Only there to end a hung job. Raise it for an emulated or instrumented build.
TIMEOUT_SECONDS = float(os.environ.get("FIRN_TEST_TIMEOUT", "600"))
LAUNCHER = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n")
# These make RELION 3.1 do what firn and RELION 5 do by default.
RELION_DEFAULTS = ("--ctf_corrected_ref", "--skip_gridding")
FIRN_ONLY = ("--keep_grey_scale", "--exhaustive")


def firn_program(name: str) -> str:
    path = Path(os.environ.get("FIRN_BIN", SOURCE_ROOT / "build" / "bin")).resolve() / name
    if name.endswith("_mpi") and not (path.exists() and shutil.which("mpirun")):
        pytest.skip("firn was built without MPI, or mpirun is missing")
    assert path.exists(), f"{path} is missing: build firn, or name its folder in FIRN_BIN"
    return str(path)


def faulty_program(name: str) -> str:
    """The copy of an MPI program that obeys FIRN_MPI_FAULT: see tests/mpi/faulty_team.c."""
    path = Path(firn_program(name)).parents[1] / "tests" / "mpi" / f"faulty_{name}"
    assert path.exists(), f"{path} is missing: build the target {path.name}"
    return str(path)


@cache
def _relion_version() -> str:
    if not shutil.which("relion_refine"):
        return ""
    return subprocess.run(["relion_refine", "--version"], capture_output=True, text=True).stdout


def relion_program(name: str) -> str:
    if "version: 3.1" not in _relion_version():
        pytest.skip("RELION 3.1 is not on PATH")
    return name


def relion5_program(name: str) -> str:
    path = Path(os.environ.get("FIRN_TEST_RELION5", "absent")).resolve() / name
    if not path.exists():
        pytest.skip(f"FIRN_TEST_RELION5 does not name a folder with RELION 5's {name}")
    return str(path)


@dataclass(frozen=True)
class Outcome:
    """A finished job. Its files are `project/name/run_*`."""

    project: Path
    name: str
    status: int
    stdout: str
    stderr: str

    @property
    def folder(self) -> Path:
        return self.project / self.name

    @property
    def markers(self) -> list[str]:
        return sorted(path.name.split("_")[-1] for path in self.folder.glob("RELION_JOB_EXIT_*"))

    def stem(self, iteration: int | None = None) -> str:
        """Without an iteration, the end of an auto-refinement."""
        return f"{self.name}/run" + ("" if iteration is None else f"_it{iteration:03}")

    def succeeded(self) -> "Outcome":
        assert (self.status, self.markers) == (0, ["SUCCESS"]), self.stdout[-2000:] + self.stderr
        return self


class Job:
    """A running program."""

    def __init__(
        self, project: Path, name: str, command: list[str], environment: Mapping[str, str]
    ) -> None:
        self.project, self.name, self.folder = project, name, project / name
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "run.out").open("w") as out, (self.folder / "run.err").open("w") as err:
            self.process = subprocess.Popen(
                [*command, "--pipeline_control", f"{name}/"],
                cwd=project,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    def wait(self) -> Outcome:
        try:
            status = self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.terminate()
        out, err = (
            (self.folder / log).read_text(errors="replace") for log in ("run.out", "run.err")
        )
        return Outcome(self.project, self.name, status, out, err)


def start_firn(
    project: Path,
    name: str,
    words: list[str],
    ranks: int = 0,
    environment: Mapping[str, str] | None = None,
) -> Job:
    """Zero ranks means the program without MPI."""
    program = [firn_program("firn_refine")]
    if ranks:
        program = [*LAUNCHER, str(ranks), firn_program("firn_refine_mpi")]
    return Job(project, name, [*program, "--o", f"{name}/run", *words], environment or {})


def run_firn(
    project: Path,
    name: str,
    words: list[str],
    ranks: int = 0,
    environment: Mapping[str, str] | None = None,
) -> Outcome:
    return start_firn(project, name, words, ranks, environment).wait()


def run_companion(project: Path, name: str, program: str, words: list, ranks: int = 0) -> Outcome:
    """Runs a whole name, as "firn_project" or "relion_project", with the job folder `name`."""
    find = firn_program if program.startswith("firn_") else relion_program
    command = [*LAUNCHER, str(ranks), find(f"{program}_mpi")] if ranks else [find(program)]
    return Job(project, name, [*command, *map(str, words)], {}).wait()


def run_relion(project: Path, name: str, words: list[str], ranks: int = 0) -> Outcome:
    """Takes firn's flags. Half sets get the three ranks that RELION needs for them."""
    program = [relion_program("relion_refine")]
    if ranks or "--split_random_halves" in words:
        program = [*LAUNCHER, str(ranks or 3), relion_program("relion_refine_mpi")]
    words = [*RELION_DEFAULTS, *(word for word in words if word not in FIRN_ONLY)]
    if "--ctf_uncorrected_ref" in words:
        words = [word for word in words if not word.endswith("corrected_ref")]
    if "--dont_skip_gridding" in words:
        words = [word for word in words if not word.endswith("skip_gridding")]
    return Job(project, name, [*program, "--o", f"{name}/run", *words], {}).wait()
