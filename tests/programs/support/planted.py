"""Particles with CTF errors that their STAR file does not list, and how far a file is from them."""

import subprocess
from pathlib import Path

import numpy as np

from reference.optics import _zernike_sum
from support import jobs, maps, mrc, star

BOX, ANGPIX, WAVELENGTH = 32, 1.6, 0.01968762
ERRORS = "--defocus_error 300 --beam_tilt 0.5 --anisotropy 1 --hide_optics"
# Local searches about the true poses.
REFINE = """--ref reference.mrc --sym D2 --particle_diameter 42 --maskedge 3 --ini_high 5 --ctf
    --auto_refine --split_random_halves --flatten_solvent --zero_mask --healpix_order 3
    --auto_local_healpix_order 3 --offset_range 1 --offset_step 1 --random_seed 1 --j 1"""
POSES = ("AngleRot", "AngleTilt", "AnglePsi", "OriginXAngst", "OriginYAngst")


def sphere(share: float) -> np.ndarray:
    radius = np.sqrt(((np.indices((BOX,) * 3) - BOX // 2) ** 2).sum(0))
    return np.clip((share * BOX - radius) / (0.1 * BOX), 0, 1)


def simulate(project: Path, flags: str) -> Path:
    """A specimen with detail up to Nyquist, which lets few small images tell much.

    Gives particles.star the true poses, and both files their half sets. Adds mask.mrc.
    """
    specimen = maps.blobs(BOX, maps.scattered(300, 0.3 * BOX, seed=1), 0.45)
    solvent = sphere(0.35)
    mrc.write(
        project / "specimen.mrc", specimen - specimen.sum() / solvent.sum() * solvent * 0.8, ANGPIX
    )
    mrc.write(project / "mask.mrc", sphere(0.45), ANGPIX)
    command = [jobs.firn_program("firn_simulate"), "--o", project, "--j", "1", "--shift", "0.5"]
    command += ["--map", project / "specimen.mrc", "--sym", "D2", "--ref_lowpass", "5"]
    command += flags.split()
    subprocess.run(command, check=True, capture_output=True)
    truth, listed = (star.read(project / name) for name in ("truth.star", "particles.star"))
    halves = [str(1 + row % 2) for row in range(truth["particles"].row_count)]
    truth["particles"]["RandomSubset"] = halves
    listed["particles"] |= {label: truth["particles"][label] for label in (*POSES, "RandomSubset")}
    star.write(project / "truth.star", truth)
    star.write(project / "particles.star", listed)
    return project


def matrices(optics: star.Table) -> np.ndarray:
    entries = [optics.reals(f"MagMat{i}{j}", float(i == j)) for i in (0, 1) for j in (0, 1)]
    return np.stack(entries, 1).reshape(-1, 2, 2)


def tilts(optics: star.Table) -> np.ndarray:
    return np.stack([optics.reals("BeamTiltX", 0), optics.reals("BeamTiltY", 0)], 1)


def zernike_phases(optics: star.Table, label: str, s: np.ndarray) -> np.ndarray:
    """By group and frequency."""
    lists = (text[1:-1].split(",") for text in optics.get(label, ["[0]"] * optics.row_count))
    return np.array([_zernike_sum(s, np.array(c, float), int("Odd" in label)) for c in lists])


def even_defoci(optics: star.Table) -> np.ndarray:
    """The defocus matrix that best stands for each group's even aberrations, up to 4 angstrom."""
    s = np.outer(np.sqrt(np.linspace(0, 1, 9)) / 4, np.exp(1j * np.arange(12) * np.pi / 12)).ravel()
    squares = np.stack([s.real**2, s.real * s.imag, s.real * s.imag, s.imag**2], 1)
    phases = zernike_phases(optics, "EvenZernike", np.stack([s.real, s.imag], 1))
    return -(np.linalg.pinv(np.pi * WAVELENGTH * squares) @ phases.T).T.reshape(-1, 2, 2)


def rings(blocks: dict[str, star.Table]) -> np.ndarray:
    """Each particle's defocus matrix as its image shows it, with its group's share in it."""
    table = blocks["particles"]
    u, v, angle = (table.reals(f"Defocus{part}") for part in ("U", "V", "Angle"))
    along, across = ((u - v) / 2 * part(np.radians(2 * angle)) for part in (np.cos, np.sin))
    own = np.stack([(u + v) / 2 + along, across, across, (u + v) / 2 - along], 1).reshape(-1, 2, 2)
    group = table.integers("OpticsGroup") - 1
    m = matrices(blocks["optics"])[group]
    return m.transpose(0, 2, 1) @ (own + even_defoci(blocks["optics"])[group]) @ m


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def errors(path: Path, truth_path: Path) -> dict[str, float]:
    """Root mean squares in angstrom, mrad and per cent."""
    found, truth = star.read(path), star.read(truth_path)
    assert found["particles"]["ImageName"] == truth["particles"]["ImageName"]
    z = rings(found) - rings(truth)
    left = matrices(found["optics"]) @ np.linalg.inv(matrices(truth["optics"]))
    return {
        "defocus": rms((z[:, 0, 0] + z[:, 1, 1]) / 2),
        "astigmatism": rms(np.hypot((z[:, 0, 0] - z[:, 1, 1]) / 2, z[:, 0, 1])),
        "tilt": rms(np.linalg.norm(tilts(found["optics"]) - tilts(truth["optics"]), axis=1)),
        "anisotropy": 100 * rms(np.diff(np.linalg.svd(left, compute_uv=False))),
    }


def write_postprocess(path: Path, halves: list[str], fsc: np.ndarray) -> None:
    """As much of a post-processing job's STAR file as a CTF refinement reads."""
    shells = {"SpectralIndex": range(len(fsc)), "FourierShellCorrelationCorrected": fsc}
    star.write(path, {"fsc": shells})
    labels = ("UnfilteredMapHalf1", "UnfilteredMapHalf2", "MaskName")
    pairs = zip(labels, [*halves, "mask.mrc"], strict=True)
    general = "".join(f"_rln{label} {name}\n" for label, name in pairs)
    path.write_text(f"data_general\n\n{general}\n{path.read_text()}")
