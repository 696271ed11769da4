"""A particle whose upper half turns about z, with a consensus refinement to start from."""

from pathlib import Path

import numpy as np

from reference.geometry import euler_matrix

from . import jobs, maps, mrc, star, truth

PIXEL = 5.0
CONSENSUS = "consensus/run_optimiser.star"
# The flags of RELION's GUI, but for a coarser grid.
FLAGS = """--multibody_masks bodies.star --solvent_correct_fsc --oversampling 1 --healpix_order 3
    --auto_local_healpix_order 3 --offset_range 2 --offset_step 1.5 --pad 2 --j 1
    --reconstruct_subtracted_bodies"""
MASKS = ["lower.mrc", "upper.mrc"]
COLUMNS = {
    "BodyMaskName": MASKS,
    "BodyRotateRelativeTo": [2, 1],
    "BodySigmaAngles": [10, 15],
    "BodySigmaOffsetAngst": [4, 4],
}


def write_bodies(project: Path, name: str = "bodies.star", **changes: object) -> None:
    """None takes a column out."""
    columns = {label: rows for label, rows in (COLUMNS | changes).items() if rows is not None}
    star.write(project / name, {"": columns})


def write_project(project: Path, count: int, flags: str = "") -> Path:
    places = np.moveaxis(np.indices((24, 24, 24))[::-1], 0, -1) - 12
    volume = np.zeros((24, 24, 24))
    for body, middle in enumerate(([-1, 0, -4], [0, 1, 4])):
        flat = np.array([1, 1, 0.3])
        volume += maps.blobs(24, maps.scattered(25, 7, body) * flat + middle, 0.7)
        distance = np.linalg.norm((places - middle) / [1, 1, 0.45], axis=-1)
        mrc.write(project / MASKS[body], np.clip((11.5 - distance) / 3, 0, 1), PIXEL)
    mrc.write(project / "specimen.mrc", volume, PIXEL)
    words = f"--o . --map specimen.mrc --box 24 --particles {count} --motion 30 --snr 2 --shift 0.7"
    words += f" --per_micrograph {count // 3} --defocus_max 12000 --ref_lowpass 15 --j 1 {flags}"
    jobs.run_companion(project, "simulation", "firn_simulate", words.split()).succeeded()
    # RELION sorts the particles by micrograph, so these are in another order.
    lines = (project / "truth.star").read_text().splitlines()
    rows = [line for line in lines if "@" in line]
    rest = [line for line in lines if "@" not in line]
    (project / "truth.star").write_text(
        "\n".join(rest).rstrip() + "\n" + "\n".join(rows[::-1]) + "\n"
    )
    words = """--i truth.star --ref reference.mrc --auto_refine --split_random_halves --ctf --norm
        --scale --zero_mask --flatten_solvent --particle_diameter 105 --healpix_order 3
        --auto_local_healpix_order 3 --offset_range 1 --offset_step 1 --random_seed 1 --j 1"""
    jobs.run_firn(project, "consensus", words.split()).succeeded()
    write_bodies(project)
    return project


def refine(project: Path, name: str, flags: str = "", **how: object) -> jobs.Outcome:
    """The flags override the usual ones."""
    text = f"--continue {CONSENSUS} {FLAGS} {flags}"
    given = {flag.split()[0]: flag.split()[1:] for flag in text.split("--")[1:]}
    words = [word for flag, values in given.items() for word in (f"--{flag}", *values)]
    return jobs.run_firn(project, name, words, **how)


def centre(project: Path, body: int) -> np.ndarray:
    """Of a body's mask, as x, y and z in whole voxels from the centre of the box."""
    mask = mrc.read(project / MASKS[body])
    places = np.indices(mask.shape)[::-1] - len(mask) // 2
    return np.round((places * mask).sum((1, 2, 3)) / mask.sum())


def turns(project: Path, blocks: dict[str, star.Table], body: int) -> np.ndarray:
    """The body's turn in each particle, in the frame of the consensus."""
    e = centre(project, body) - centre(project, 1 - body)
    e /= np.linalg.norm(e)
    q = np.array([0, e[2], -e[1]]) / np.hypot(e[1], e[2])
    axes = np.array([np.cross(q, e), q, e])
    relative = euler_matrix(*truth.angles(blocks[f"images_body_{body + 1}"]).T)
    return axes.T @ euler_matrix(0, -90, 0) @ relative @ axes


def twist_deg(project: Path, blocks: dict[str, star.Table]) -> np.ndarray:
    """How far the second body has turned against the first, about z."""
    between = turns(project, blocks, 0).transpose(0, 2, 1) @ turns(project, blocks, 1)
    return np.degrees(np.arctan2(between[:, 1, 0], between[:, 0, 0]))
