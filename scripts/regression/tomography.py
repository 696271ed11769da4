"""The jobs on tilt series."""

import numpy as np

from bench.formats import read_mrc, read_star
from bench.score import Figures

from . import datasets
from .datasets import BOX
from .machine import LAYOUTS
from .refinements import ANGLE, LOCAL, ORIGIN, refine, scored
from .run import Job, Run, fsc_deficit, relative_error

TOMOGRAMS = "tomograms.star"


def tomo_subtomo(run: Run) -> Figures:
    """Against the stacks that firn_simulate makes without cutting them out."""
    run.firn(
        "tomo_subtomo",
        f"--p truth.star --t {TOMOGRAMS} --o {run.out}/ --b {BOX} --stack2d --no_circle_crop"
        " --dont_apply_offsets",
    )
    found, truth = (
        np.array([read_mrc(run.folder / name) for name in table["rlnImageName"]])
        for table in (read_star(run.output("particles.star"))["particles"], run.true_particles())
    )
    return {"image_error": relative_error(found, truth)}


def tomo_reconstruct_particle(run: Run) -> Figures:
    flags = f"--p posed.star --t {TOMOGRAMS} --o {run.out}/ --b {BOX}"
    run.firn("tomo_reconstruct_particle", f"{flags} --sym {run.dataset.data.symmetry}")
    return {"fsc_deficit": fsc_deficit(read_mrc(run.output("merged.mrc")), run.true_map())}


def tilt_stacks(run: Run) -> Figures:
    grid = "--healpix_order 2 --auto_local_healpix_order 2"
    refine(run, f"{LOCAL} --tomograms {TOMOGRAMS} --ini_high 20 {grid}")
    return scored(run, ANGLE, ORIGIN, "resolution_to_truth_A")


JOBS = {
    "tomo_subtomo": Job(tomo_subtomo, datasets.CLEAN_TILTS, LAYOUTS[:2]),
    "tomo_reconstruct_particle": Job(tomo_reconstruct_particle, datasets.TILTS, LAYOUTS[:2]),
    "tilt_stacks": Job(tilt_stacks, datasets.TILTS, LAYOUTS),
}
