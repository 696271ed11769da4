"""Multi-body refinement of the ribosome's subunits, and the analysis of their motions.

firn makes the consensus, and every program that is compared continues from that.
"""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .datasets import in_own_process
from .formats import Array, read_mrc, read_star, write_mrc, write_star
from .jobs import firn_command, split_command, time_job, time_process
from .score import Figures, resolution_to_truth, shell_correlation
from .specimens import RATCHET, ribosome
from .workloads import WORKLOADS, Data, Workload

SIGMA_ANGLES_DEG, SIGMA_OFFSET_ANGSTROM = 10.0, 6.0


@dataclass(frozen=True)
class Bodies:
    consensus: Workload
    count: int  # 2 for the subunits; 3 with the small one in two parts

    def scaled(self, factor: float) -> Bodies:
        return replace(self, consensus=self.consensus.scaled(factor))


BODY_WORKLOADS = {
    "cpu-bodies": Bodies(WORKLOADS["cpu-motion"], 2),
    "full-bodies": Bodies(WORKLOADS["full-refine"], 3),
}


def split_atoms(model: Path | None, count: int) -> list[Array]:
    """The large subunit, and the small one whole or cut across its long axis."""
    atoms, small = ribosome(model)
    if count == 2:
        return [atoms[~small], atoms[small]]
    centred = atoms[small] - atoms[small].mean(0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    head = along > np.quantile(along, 0.65)
    return [atoms[~small], atoms[small][~head], atoms[small][head]]


def write_masks(bodies: Bodies, sources: Path | None, folder: Path) -> None:
    """Each is 1 out to about 6 A from the atoms, and falls to 0 over the next 20."""
    from .simulate import density, filtered, squared_frequency, to_host, xp

    data = bodies.consensus.data
    model = sources / RATCHET.model if sources else None
    blur = xp.exp(-2 * (np.pi * 7) ** 2 * squared_frequency(data.box, data.angpix))
    for number, atoms in enumerate(split_atoms(model, bodies.count), 1):
        smooth = filtered(density(atoms, data), blur)
        soft = filtered((smooth > 0.02 * smooth.max()).astype(xp.float32), blur)
        mask = to_host(xp.clip(1.2 * soft - 0.1, 0, 1))
        write_mrc(folder / f"body{number}_of_{bodies.count}.mrc", mask, data.angpix)


def prepare_bodies(bodies: Bodies, sources: Path | None, folder: Path, threads: int) -> Path:
    """Makes the masks and the consensus, and gives the last optimiser file with half sets."""
    if not (folder / f"body{bodies.count}_of_{bodies.count}.mrc").exists():
        in_own_process(write_masks, bodies, sources, folder)
    job = folder / "job-consensus"
    if not (job / "run_optimiser.star").exists():
        time_job(firn_command(bodies.consensus, threads), bodies.consensus, job, 1)
    return max(job.glob("run_it*_optimiser.star"))


def run_bodies(
    command: list[str], bodies: Bodies, consensus: Path, job: Path, is_relion: bool
) -> Figures:
    """With the flags of RELION's GUI. RELION multiplies the offsets of a new job by the pixel size
    once too often, and divides the width of their prior by it, so its numbers undo that."""
    shutil.rmtree(job, ignore_errors=True)
    job.mkdir()
    data, numbers = bodies.consensus.data, np.arange(1, bodies.count + 1)
    unit = data.angpix if is_relion else 1
    table = {
        "rlnBodyMaskName": np.array([f"body{n}_of_{bodies.count}.mrc" for n in numbers]),
        "rlnBodyRotateRelativeTo": np.where(numbers == 1, 2, numbers - 1),
        "rlnBodySigmaAngles": np.full(bodies.count, SIGMA_ANGLES_DEG),
        "rlnBodySigmaOffsetAngst": np.full(bodies.count, SIGMA_OFFSET_ANGSTROM * unit),
    }
    write_star(job / "bodies.star", {"": table})
    flags = (
        f"--continue {consensus.relative_to(job.parent)} --o {job.name}/run --solvent_correct_fsc"
        f" --multibody_masks {job.name}/bodies.star --oversampling 1 --healpix_order 4"
        f" --auto_local_healpix_order 4 --offset_range {3 / unit:g} --offset_step {1.5 / unit:g}"
        " --reconstruct_subtracted_bodies --pad 2 --dont_combine_weights_via_disc"
    )
    figures = time_process(command + flags.split(), job.parent, job / "run.out")
    return figures | analyse_bodies(bodies, consensus, job)


def analyse_bodies(bodies: Bodies, consensus: Path, job: Path) -> Figures:
    flags = (
        f"--PCA_orient --model {job.name}/run_model.star --data {job.name}/run_data.star"
        f" --bodies {job.name}/bodies.star --o {job.name}/analyse --do_maps --k 3"
        " --write_pca_projections"
    )
    analysis = time_process(
        split_command(f"firn_flex_analyse {flags}"), job.parent, job / "analyse.out"
    )
    scores = in_own_process(score_bodies, bodies, consensus.parent, job)
    return {"analysis_seconds": analysis["seconds"]} | scores


def masked_figures(name: str, volume: Array, truth: Array, mask: Array, data: Data) -> Figures:
    return {
        f"{name}_to_truth_A": resolution_to_truth(volume * mask, truth * mask, data),
        f"{name}_mean_FSC": float(shell_correlation(volume * mask, truth * mask)[1:].mean()),
    }


def score_bodies(bodies: Bodies, consensus: Path, job: Path) -> Figures:
    """Body 2 and the consensus are compared with the main state, within that body's mask."""
    data, folder = bodies.consensus.data, job.parent
    turns = data.specimen == RATCHET
    truth = read_mrc(folder / f"truth_{data.states // 2 + 1 if turns else 1}.mrc")
    mask = read_mrc(folder / f"body2_of_{bodies.count}.mrc")
    last = max(job.glob("run_it*_data.star")).name.removesuffix("_data.star")
    figures: Figures = {"iterations": int(last.removeprefix("run_it"))}
    figures |= masked_figures("body_2", read_mrc(job / "run_body002.mrc"), truth, mask, data)
    figures |= masked_figures(
        "consensus", read_mrc(consensus / "run_class001.mrc"), truth, mask, data
    )
    if turns:
        particles = read_star(folder / "truth.star")["particles"]
        names, states = particles["rlnImageName"], particles["rlnClassNumber"].astype(int)
        state = dict(zip(names, states, strict=True))
        path = job / "analyse_projections_along_eigenvectors_all_particles.txt"
        rows = [line.split() for line in path.read_text().splitlines()]
        pairs = np.array([(state[row[0]], float(row[1])) for row in rows])
        figures["component_1_with_angle"] = abs(float(np.corrcoef(pairs.T)[0, 1]))
    return figures
