"""The jobs that find a continuous motion: the upper half of the specimen turns about z."""

import numpy as np

from bench.formats import Array, read_star, write_star
from bench.score import Figures

from . import datasets
from .machine import LAYOUTS
from .run import Job, Run


def agreement(run: Run, images: Array, places: Array) -> Figures:
    """Of the particles' places along the first component with their true angles."""
    truth = run.true_particles()
    angle = dict(zip(truth["rlnImageName"], truth["firnMotionAngle"].astype(float)))
    correlation = np.corrcoef([angle[image] for image in images], places.astype(float))[0, 1]
    return {"correlation_with_angle": abs(float(correlation))}


def common_flags(run: Run) -> str:
    return f"--i posed.star --particle_diameter {run.dataset.data.diameter}"


def variability(run: Run) -> Figures:
    run.firn("variability", f"{common_flags(run)} --o {run.out}/run --k 1 --random_seed {run.seed}")
    found = read_star(run.output("run_data.star"))["particles"]
    return agreement(run, found["rlnImageName"], found["firnComponent1"])


def flex_analyse(run: Run) -> Figures:
    """After a multi-body refinement, which runs in the same layout."""
    grid = "--healpix_order 3 --auto_local_healpix_order 3 --offset_range 1 --offset_step 1"
    run.prepare(
        "refine",
        f"{common_flags(run)} --o {run.out}/consensus --ref reference.mrc --ini_high 15 {grid}"
        f" --auto_refine --split_random_halves --ctf --zero_mask --random_seed {run.seed}",
    )
    bodies = {
        "rlnBodyMaskName": np.array(["resting_mask.mrc", "turning_mask.mrc"]),
        "rlnBodyRotateRelativeTo": np.array([2, 1]),
        "rlnBodySigmaAngles": np.array([15, 15]),
        "rlnBodySigmaOffsetAngst": np.array([3, 3]),
    }
    write_star(run.output("bodies.star"), {"": bodies})
    run.firn(
        "refine",
        f"--continue {run.out}/consensus_optimiser.star --multibody_masks {run.out}/bodies.star"
        f" --o {run.out}/run --reconstruct_subtracted_bodies --solvent_correct_fsc {grid}",
    )
    run.prepare(
        "flex_analyse",
        f"--PCA_orient --model {run.out}/run_model.star --data {run.out}/run_data.star"
        f" --bodies {run.out}/bodies.star --o {run.out}/main --write_pca_projections",
    )
    rows = np.loadtxt(run.output("main_projections_along_eigenvectors_all_particles.txt"), str)
    return agreement(run, rows[:, 0], rows[:, 1])


JOBS = {
    "variability": Job(variability, datasets.MOVING, LAYOUTS),
    "flex_analyse": Job(flex_analyse, datasets.MOVING, LAYOUTS),
}
