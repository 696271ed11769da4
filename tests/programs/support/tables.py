"""Small particle files, and running the programs that edit them."""

import gzip
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from . import jobs, star

ANGLES = ("AngleRot", "AngleTilt", "AnglePsi")


def optics(**changes: list) -> dict:
    return {
        "OpticsGroupName": ["first", "second"],
        "OpticsGroup": [1, 2],
        "ImagePixelSize": [2.0, 4.0],
        "ImageSize": [8, 8],
        "ImageDimensionality": [2, 2],
        "Voltage": [300.0, 200.0],
        "SphericalAberration": [2.7, 2.7],
        "AmplitudeContrast": [0.1, 0.1],
    } | changes


def particles(count: int, seed: int, stack: str = "a.mrcs") -> dict:
    rng = np.random.default_rng(seed)
    ranges = {
        "CoordinateX": (0, 200),
        "CoordinateY": (0, 200),
        "AngleRot": (-180, 180),
        "AngleTilt": (5, 175),
        "AnglePsi": (-180, 180),
        "OriginXAngst": (-9, 9),
        "OriginYAngst": (-9, 9),
        "DefocusU": (9000, 20000),
        "DefocusV": (9000, 20000),
        "DefocusAngle": (0, 180),
    }
    return {
        "ImageName": [f"{i + 1:06}@{stack}" for i in range(count)],
        "MicrographName": [f"mic{i}.mrc" for i in rng.integers(0, 3, count)],
        "OpticsGroup": list(rng.integers(1, 3, count)),
        "ClassNumber": list(rng.integers(1, 6, count)),
    } | {label: list(rng.uniform(*ends, count).round(3)) for label, ends in ranges.items()}


def run(
    folder: Path, *words: object, program: str = "firn_star_handler", limits: dict | None = None
):
    """`limits` maps resources, such as resource.RLIMIT_FSIZE, to their values."""

    def impose() -> None:
        for kind, value in (limits or {}).items():
            resource.setrlimit(kind, (value, value))

    find = jobs.firn_program if program.startswith("firn_") else jobs.relion_program
    return subprocess.run(
        [find(program), *map(str, words)],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=jobs.TIMEOUT_SECONDS,
        preexec_fn=impose if limits else None,
    )


def edit(folder: Path, *words: object, program: str = "firn_star_handler") -> dict[str, star.Table]:
    """The blocks that a call writes."""
    done = run(folder, *words, "--o", "edited.star", program=program)
    assert done.returncode == 0, done.stderr
    return star.read(folder / "edited.star")


def assert_refused(folder: Path, words: list, *phrases: str, **how) -> None:
    """One error that holds the phrases, and no file changed."""

    def files() -> dict:
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    done = run(folder, *words, **how)
    assert (done.returncode, done.stderr.count("ERROR")) == (1, 1), done.stderr
    for phrase in phrases:
        assert phrase in done.stderr
    assert files() == before


def assert_same(ours: star.Table, theirs: star.Table, tolerance: float = 0) -> None:
    assert list(ours) == list(theirs)
    for label in ours:
        if ours[label] != theirs[label]:
            np.testing.assert_allclose(
                ours.reals(label), theirs.reals(label), rtol=0, atol=tolerance, err_msg=label
            )


def real_formats() -> Path:
    folder = Path(os.environ.get("FIRN_TEST_DATA", "absent")) / "formats"
    if not folder.is_dir():
        pytest.skip("the real files are absent; name their folder in FIRN_TEST_DATA")
    return folder


def unpacked(path: Path, folder: Path) -> Path:
    copy = folder / f"plain_{path.name.removesuffix('.gz')}"
    copy.write_bytes(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    )
    return copy
