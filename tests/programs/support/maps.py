"""Generated maps for the programs that work on whole maps, and the ways such programs must fail."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import jobs


def real_maps() -> Path:
    folder = Path(os.environ.get("FIRN_TEST_DATA", "")).resolve() / "maps"
    if not (folder / "betagal_half1.mrc").exists():
        pytest.skip("FIRN_TEST_DATA does not name a folder with maps/betagal_half1.mrc")
    return folder


def blobs(box: int, centres: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussians of height 1. The rows of centres are x, y, z from voxel box // 2."""
    axis = np.arange(box) - box // 2
    x, y, z = np.exp(-((axis - centres.T[..., None]) ** 2) / (2 * sigma**2))
    return np.einsum("nz,ny,nx->zyx", z, y, x, optimize=True)


def scattered(count: int, radius: float, seed: int) -> np.ndarray:
    """Points spread evenly through a ball."""
    generator = np.random.default_rng(seed)
    directions = generator.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    return directions * radius * generator.random((count, 1)) ** (1 / 3)


def shells(box: int) -> np.ndarray:
    """The shell of each coefficient of rfftn."""
    k = np.fft.fftfreq(box, 1 / box)
    squared = k[:, None, None] ** 2 + k[:, None] ** 2 + np.arange(box // 2 + 1) ** 2
    return np.round(np.sqrt(squared)).astype(int)


def fsc(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b, index = np.fft.rfftn(first), np.fft.rfftn(second), shells(len(first)).ravel()
    cross, own, other = (
        np.bincount(index, (u * v.conj()).real.ravel())[: len(first) // 2 + 1]
        for u, v in ((a, b), (a, a), (b, b))
    )
    return cross / np.sqrt(own * other)


def assert_refused(outcome: jobs.Outcome, *parts: str) -> None:
    assert (outcome.status, outcome.markers) == (1, ["FAILURE"]), outcome.stderr
    assert outcome.stderr.count("ERROR") == 1
    for part in parts:
        assert part in outcome.stderr
    assert not list(outcome.folder.glob("*.mrc"))


def check_abort(project: Path, program: str, words: list) -> None:
    """The words must write into the folder `aborted`."""
    (project / "aborted").mkdir()
    (project / "aborted" / "RELION_JOB_ABORT_NOW").touch()
    outcome = jobs.run_companion(project, "aborted", program, words)
    assert (outcome.status, outcome.markers) == (2, ["ABORTED"]), outcome.stderr
    assert not list(outcome.folder.glob("*.mrc"))


def check_full_disk(project: Path, program: str, words: list) -> None:
    """The words must write into the folder `full`, which does not exist yet."""
    result = subprocess.run(
        [jobs.firn_program(program), *map(str, words)],
        cwd=project,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert result.returncode == 1
    assert "full/" in result.stderr and "File too large" in result.stderr
    assert not list((project / "full").iterdir())
